"""LoRA against PEFT: from the adapters that it saves, and back through the ones that we do."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import peft
import torch
from safetensors.torch import load_file
from transformers import GenerationConfig

import exports
import families
import reference
import stagecoach_command
from checks import Check, Oracle, continue_greedily, equal, within_limit
from families import SGD, ragged_rows
from recipes import BATCHES, Recipe
from reference import Row
from specimens import SPECIMENS, VOCABULARY, Specimen, byte_pairs
from stagecoach_command import Options
from tolerances import EPSILON, LOSS_TOLERANCE, scalar_distance, worst

Adapted: TypeAlias = Any  # a PeftModel, which takes most of its attributes from its base

ADAMW = replace(families.ADAMW, clip=0.05)  # an adapter has a smaller gradient
LAYOUT = {"device": "cpu", "pp": 2, "dp": 2}
TIED, UNTIED = "SmolLM2, rope_theta, tied, BF16", "Llama, with biases"
AUTO_CLASSES: dict[object, object] = {
    None: peft.AutoPeftModel,
    "CAUSAL_LM": peft.AutoPeftModelForCausalLM,
    "SEQ_2_SEQ_LM": peft.AutoPeftModelForSeq2SeqLM,
}
FAMILIES = [
    "GPT-2, as first published",
    "GPT-2, common key names, untied, F16",
    UNTIED,
    "Qwen2.5, rope_theta, tied and stored as the head, BF16",
    "Qwen3, rope_parameters",
    "BERT",
    "BERT, untied, split F16",
]


@dataclass(frozen=True)
class Adapter:
    """One that PEFT makes, from the settings of its LoraConfig."""

    base: str  # a specimen
    settings: Mapping[str, object] = field(default_factory=dict)
    vocabulary: int = VOCABULARY  # that the base is resized to first
    dtype: torch.dtype = torch.float32  # of its file


SOME_TOKENS = {"trainable_token_indices": [7, 200, 31]}
NEW_TOKENS = {"trainable_token_indices": [VOCABULARY, VOCABULARY + 1]}
BOTH_TABLES = {"modules_to_save": ["embed_tokens", "lm_head"]}
ADAPTERS = {
    **{name: Adapter(name) for name in FAMILIES},
    "a regex, rank-stabilized": Adapter(
        TIED, {"target_modules": r".*\.\d\.self_attn\.(q|v)_proj", "use_rslora": True}
    ),
    "in BF16": Adapter(TIED, SOME_TOKENS, dtype=torch.bfloat16),
    "in F16": Adapter(UNTIED, dtype=torch.float16),
    "a list, in one block": Adapter(
        TIED, {"target_modules": ["k_proj", "mlp.up_proj"], "layers_to_transform": 1}
    ),
    "a whole name, beside a list in one block": Adapter(
        TIED,
        {"target_modules": ["model.layers.0.mlp.up_proj", "k_proj"], "layers_to_transform": 1},
    ),
    "with layers left out": Adapter(
        "BERT", {"target_modules": ["dense"], "exclude_modules": ["attention.output.dense"]}
    ),
    "tokens of a tied head": Adapter(TIED, SOME_TOKENS),
    "tokens of BERT": Adapter("BERT", SOME_TOKENS),
    "tokens of both tables": Adapter(
        UNTIED, {"trainable_token_indices": {"embed_tokens": [7, 200], "lm_head": [31]}}
    ),
    "new tokens of a tied head": Adapter(TIED, NEW_TOKENS, VOCABULARY + 2),
    "resized tables": Adapter(UNTIED, vocabulary=VOCABULARY + 3),
    "whole tables, which unties them": Adapter(TIED, BOTH_TABLES, VOCABULARY + 2),
    "a whole embedding beside its tied head": Adapter(TIED, {"modules_to_save": ["embed_tokens"]}),
    "whole tables that stay tied, and a norm": Adapter(
        TIED, {"modules_to_save": ["embed_tokens", "model.norm"], "ensure_weight_tying": True}
    ),
}


def load(folder: Path, vocabulary: int | None = None) -> Adapted:
    """In float64, and trainable. Ends the program if a key is missing or unexpected."""
    config = peft.PeftConfig.from_pretrained(str(folder))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", "Unexpected keyword|Found missing adapter keys")
        if vocabulary:  # which AutoPeftModel can take only from a tokenizer
            base = reference.load(Path(str(config.base_model_name_or_path)), surplus_allowed=True)
            base.resize_token_embeddings(vocabulary, mean_resizing=False)
            model: Any = peft.PeftModel.from_pretrained(base, folder, is_trainable=True)
        else:
            kind: Any = AUTO_CLASSES[config.task_type]
            model = kind.from_pretrained(str(folder), is_trainable=True, dtype=torch.float64)
    tensors = load_file(folder / "adapter_model.safetensors")
    report: Any = peft.set_peft_model_state_dict(model, tensors)
    if report.unexpected_keys and (folder / "adapter_base.json").exists():  # its own have some
        raise SystemExit(f"PEFT has no place for {report.unexpected_keys} of {folder}")
    return model.eval()


def save(adapter: Adapter, base: Path, folder: Path) -> None:
    """With B and all else that it trains far from their first values."""
    model = reference.load(base, surplus_allowed=True, dtype=torch.float32)
    if adapter.vocabulary != VOCABULARY:
        model.resize_token_embeddings(adapter.vocabulary, mean_resizing=False)
    task = {"bert": None, "t5": "SEQ_2_SEQ_LM"}.get(model.config.model_type, "CAUSAL_LM")
    settings: Any = {"r": 3, "lora_alpha": 5, "target_modules": "all-linear", **adapter.settings}
    with warnings.catch_warnings(action="ignore"):
        adapted = peft.get_peft_model(model, peft.LoraConfig(task_type=task, **settings))
        for parameter in adapted.parameters():
            parameter.data += 0.1 * parameter.requires_grad * torch.randn_like(parameter)
        adapted.to(adapter.dtype).save_pretrained(str(folder))


def compare_loss(name: str, options: Options, theirs: float) -> Check:
    ours = stagecoach_command.run("eval", options).report["loss"]
    return within_limit(name, scalar_distance([ours], [theirs], LOSS_TOLERANCE))


def merge(run: Path) -> Path:
    merged = run.parent / f"{run.name} merged"
    stagecoach_command.run("export", {"model": run, "merge": True, "out": merged})
    return merged


class Comparison:
    def __init__(self, folder: Path, adapter: Adapter, base: Specimen) -> None:
        self.folder, self.base, self.start = folder, folder / "base", folder / "start"
        base.save(self.base)
        save(adapter, self.base, self.start)
        self.resized = adapter.vocabulary if adapter.vocabulary != VOCABULARY else None
        self.rows = ragged_rows()
        # The last token is a new one, where there are any.
        ids = [3, adapter.vocabulary - 1, 7, 200, 31, adapter.vocabulary - 2, 31]
        self.rows[1] = Row(ids, ids)
        data = reference.write_records(folder / "rows.jsonl", self.rows)
        self.options = {"data": data, **BATCHES, **LAYOUT}

    def loss(self, model: Adapted) -> float:
        return reference.mean_loss(model, self.rows).item()

    def compare_training(self, name: str, recipe: Recipe, changes: Options) -> Iterator[Check]:
        options = {**self.options, "model": self.start, **recipe.options(), **changes}
        ours = stagecoach_command.train(self.folder / name, options)
        oracle = Oracle(load(self.start, self.resized), self.rows, recipe)
        exported = load(ours.model, self.resized)
        yield from oracle.compare(name, ours, exported, frozen_too=False)
        scoring = {**self.options, "model": ours.model}
        yield compare_loss(f"{name}: PEFT's loss of ours", scoring, self.loss(exported))

    def compare_merging(self, run: Path) -> Iterator[Check]:
        adapted = load(run / "model", self.resized)
        loss, merged = self.loss(adapted), reference.load(merge(run), surplus_allowed=True)
        distance = scalar_distance([self.loss(merged)], [loss], LOSS_TOLERANCE)
        yield within_limit("merged: loss", distance)
        with warnings.catch_warnings(action="ignore"):
            theirs = adapted.merge_and_unload().state_dict()
        shares = [
            float((weights - theirs[key]).abs().max() / (4 * EPSILON * theirs[key].abs().max()))
            for key, weights in merged.requires_grad_(False).named_parameters()
        ]
        yield within_limit("merged: weights", worst(shares))

    def compare_generation(self, layout: Options) -> Check:
        prompt, count, tokenizer = "night mail", 16, byte_pairs()
        model = load(self.start, self.resized)
        unspellable = range(tokenizer.get_vocab_size(), self.resized or VOCABULARY)
        ids = torch.tensor([tokenizer.encode(prompt).ids])
        whole = model.generate(
            input_ids=ids, do_sample=False, max_new_tokens=count, suppress_tokens=[*unspellable]
        )
        ours = continue_greedily({"model": self.start, **layout}, prompt, count)
        return equal("generate", ours, whole[0, ids.shape[1] :].tolist())

    def compare_new_adapter(self) -> Iterator[Check]:
        """It starts as its base, and PEFT scores it as we do."""
        options = {**self.options, "model": self.base, "lora-rank": 5, **ADAMW.options()}
        ours = stagecoach_command.train(self.folder / "new", options)
        base = reference.load(self.base, surplus_allowed=True)
        first = reference.mean_loss(base, self.rows[: BATCHES["batch-size"]]).item()
        distance = scalar_distance([ours.steps[0]["loss"]], [first], LOSS_TOLERANCE)
        yield within_limit("new: first loss", distance)
        scoring = {**self.options, "model": ours.model}
        yield compare_loss("new: PEFT's loss of ours", scoring, self.loss(load(ours.model)))

    def compare_quantized(self) -> Iterator[Check]:
        """transformers finds in the merged model the loss that we find on the quantized base."""
        for name in ("nf4", "int8"):
            options = {**self.options, "model": self.start, "quantize": name, **SGD.options()}
            ours = stagecoach_command.train(self.folder / name, options)
            merged = reference.load(merge(self.folder / name), surplus_allowed=True)
            scoring = {**self.options, "model": ours.model}
            yield compare_loss(f"{name}: merged loss", scoring, self.loss(merged))


def checks(folder: Path, adapter: Adapter) -> Iterator[Check]:
    comparison = Comparison(folder, adapter, SPECIMENS[adapter.base])
    start = load(comparison.start, comparison.resized)
    scoring = {**comparison.options, "model": comparison.start}
    yield compare_loss("eval", scoring, comparison.loss(start))
    yield from comparison.compare_training("SGD", SGD, {})
    yield from comparison.compare_training("AdamW", ADAMW, {"shard": "full"})
    yield from comparison.compare_merging(folder / "AdamW")
    if not reference.is_masked(start.config.model_type):
        yield comparison.compare_generation(LAYOUT)
    if adapter == Adapter(adapter.base):
        yield from comparison.compare_new_adapter()
        yield from comparison.compare_quantized()


def marker_checks(folder: Path, specimen: Specimen, template: str) -> Iterator[Check]:
    """A base with no rows to spare learns a chat's markers, and PEFT finds them in the adapter."""
    tokenizer = byte_pairs()
    size = tokenizer.get_vocab_size()
    replace(specimen, settings={**specimen.settings, "vocab_size": size}).save(folder / "base")
    chats = [exports.chat(*pair) for pair in exports.ANSWERS.items()]
    data = exports.write_chats(folder / "chats.jsonl", chats)
    given = {"model": folder / "base", "data": data, "chat-template": template, "device": "cpu"}
    options = {"lora-rank": 8, "steps": 150, "lr": 2e-2, "dropout": 0, "batch-size": 4, "pp": 2}
    run = stagecoach_command.train(folder / "run", {**given, **options})

    tensors = load_file(run.model / "adapter_model.safetensors")
    rows = {len(tensor) for name, tensor in tensors.items() if ".lora_" not in name}
    model = load(run.model)
    yield equal("only the new rows are saved", rows, {model.config.vocab_size - size})
    settings = GenerationConfig.from_pretrained(run.model, max_new_tokens=8)
    chatting = {"model": run.model, "device": "cpu", "chat": True}
    for question in ("coach", "inn"):
        asked = {"model": run.model, "chat": True, "text": question}
        prompt = stagecoach_command.run("tokenize", asked).report["ids"]
        whole = model.generate(input_ids=torch.tensor([prompt]), generation_config=settings)
        reply = continue_greedily(chatting, question, 8)
        expected = [*tokenizer.encode(exports.ANSWERS[question]).ids, reply[-1]]
        yield equal(f"the reply to {question}", (reply, reply[-1] >= size), (expected, True))
        yield equal("the same in PEFT", whole[0, len(prompt) :].tolist(), reply)
    ids = [*prompt, *reply]
    text = reference.write_records(folder / "ids.jsonl", [Row(ids, ids)])
    loss = reference.mean_loss(model, [Row(ids, ids)]).item()
    for name, source in (("adapter", run.model), ("merged", merge(folder / "run"))):
        yield compare_loss(f"{name}: loss", {"model": source, "data": text, "device": "cpu"}, loss)
