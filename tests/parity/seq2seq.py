"""T5 and Flan-T5 on sources and targets of ragged lengths, small and with published weights."""

import json
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import processors

import adapters
import consumer
import reference
import stagecoach_command
import versions
from checks import (
    Check,
    Oracle,
    compare_evaluation,
    compare_training,
    continue_greedily,
    equal,
    within_limit,
)
from families import ADAMW, SGD
from recipes import BATCHES
from reference import NOT_SCORED, Row
from specimens import PADDING, VOCABULARY, Config, Specimen, Tensors, byte_pairs
from stagecoach_command import Options
from tolerances import LOSS_TOLERANCE, scalar_distance

KIND = "T5ForConditionalGeneration"
LAYOUT = {"device": "cpu", "pp": 2, "dp": 2}
PAIRS = [
    ("translate English to German: The night coach left the inn.", "Die Kutsche fuhr ab."),
    ("summarize: " + "The mail  went by road, 12 miles at a stage. " * 14, "the mail " * 12),
    ("Is a horse faster than a wheel?", "no"),
]

# ---- The specimens ----

# Rows are longer than the greatest distance, and heads are wider than the model.
T5 = {
    "d_model": 20,
    "d_kv": 7,
    "d_ff": 52,
    "num_heads": 4,
    "num_layers": 2,
    "relative_attention_num_buckets": 12,
    "relative_attention_max_distance": 24,
    "layer_norm_epsilon": 1e-2,
    "initializer_factor": 0.7,
    "pad_token_id": PADDING,
    "decoder_start_token_id": 9,
}
FLAN = {
    **T5,
    "num_decoder_layers": 3,
    "feed_forward_proj": "gated-gelu",
    "tie_word_embeddings": False,
}
DERIVED_KEYS = {"scale_decoder_outputs", "tie_word_embeddings", "dense_act_fn", "is_gated_act"}


def as_first_published(config: Config) -> Config:
    return {key: config[key] for key in config.keys() - DERIVED_KEYS - {"num_decoder_layers"}}


def as_flan_was_published(config: Config) -> Config:
    return {key: config[key] for key in config.keys() - DERIVED_KEYS} | {
        "tie_word_embeddings": False
    }


def with_copies_for_shared(tensors: Tensors) -> Tensors:
    shared = tensors.pop("shared.weight")
    unused = "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"
    copies = ("encoder.embed_tokens.weight", "decoder.embed_tokens.weight", "lm_head.weight")
    return tensors | dict.fromkeys(copies, shared) | {unused: torch.zeros(12, 4)}


def with_small_shared(tensors: Tensors) -> Tensors:
    """Otherwise a tied head would only ever repeat its input."""
    return tensors | {"shared.weight": 0.2 * tensors["shared.weight"]}


def with_own_head(tensors: Tensors) -> Tensors:
    """Version 5 ties every fresh T5's head."""
    return tensors | {"lm_head.weight": 0.3 * torch.randn_like(tensors["shared.weight"])}


PUBLISHED = {
    "T5": Specimen(KIND, T5, respell_config=as_first_published, respell_tensors=with_small_shared),
    "Flan-T5": Specimen(
        KIND, FLAN, respell_config=as_flan_was_published, respell_tensors=with_own_head
    ),
}
SPELLINGS = {
    "as version 5 saves T5": Specimen(KIND, T5),
    "as version 5 saves Flan-T5": Specimen(KIND, FLAN, respell_tensors=with_own_head),
    "tied and not scaled": Specimen(KIND, FLAN),
    "copies in place of shared": Specimen(KIND, T5, respell_tensors=with_copies_for_shared),
    "gated SiLU, BF16": Specimen(KIND, {**T5, "feed_forward_proj": "gated-silu"}, torch.bfloat16),
}


def save(specimen: Specimen, folder: Path) -> Path:
    """With a tokenizer that ends a text as T5's does."""
    specimen.save(folder)
    tokenizer = byte_pairs()
    tokenizer.add_special_tokens(["</s>"])
    end = [("</s>", tokenizer.token_to_id("</s>"))]
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=end)
    saved = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="</s>")
    saved.save_pretrained(folder)
    return folder


# ---- The data ----


def ragged_rows() -> list[Row]:
    """Step 3 runs on into the next epoch, and step 1 has a micro-batch with nothing to score."""
    chance = random.Random(0)
    lengths = [(chance.randrange(2, 70), chance.randrange(2, 20)) for _ in range(14)]
    tokens = [*range(VOCABULARY), *[0, PADDING] * 10]
    rows = []
    for source, target in [(70, 1), (1, 33), (9, 9), (5, 3), *lengths]:
        labels = chance.choices([*tokens, *[NOT_SCORED] * 60], k=target)
        rows.append(Row(chance.choices(tokens, k=source), labels))
    rows[6] = Row(rows[6].input_ids, [NOT_SCORED] * len(rows[6].labels))
    return rows


def write_padded(path: Path, rows: Sequence[Row]) -> Path:
    """As a collator leaves them, with padding on either side of the source."""

    def record(row: Row, before: int, after: int) -> dict[str, list[int]]:
        return {
            "input_ids": [0] * before + row.input_ids + [0] * after,
            "attention_mask": [0] * before + [1] * len(row.input_ids) + [0] * after,
            "labels": row.labels + [NOT_SCORED] * after,
        }

    lines = [json.dumps(record(row, at % 2, at % 3)) for at, row in enumerate(rows)]
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def write_pairs(path: Path) -> Path:
    lines = [json.dumps({"prompt": prompt, "completion": reply}) for prompt, reply in PAIRS]
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


# ---- The checks ----


def compare_texts(
    name: str, model: Path, data: Path, tolerance: float = LOSS_TOLERANCE
) -> Iterator[Check]:
    """From texts to their loss, with nothing but the model's own files. One of each is cut."""
    options = {"model": model, "data": data, "seq-len": 20, "source-len": 150, **LAYOUT}
    ours = stagecoach_command.run("eval", options).report["loss"]
    for version, theirs in versions.ask(consumer.score_pairs, model, PAIRS, 150, 20):
        distance = scalar_distance([ours], [theirs], tolerance)
        yield within_limit(f"{name}: loss in {version}", distance, f"({ours:.7f})")


def compare_generation(model: Path, layout: Options, prompt: str, count: int) -> Check:
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(model)
    theirs: Any = reference.load(model)
    whole = theirs.generate(
        torch.tensor([tokenizer.encode(prompt)]),
        do_sample=False,
        use_cache=False,  # version 5 sizes it by the encoder's layers
        max_new_tokens=count,
        eos_token_id=tokenizer.eos_token_id,
        suppress_tokens=[*range(len(tokenizer), theirs.config.vocab_size)],
    )
    ours = continue_greedily({"model": model, **layout}, prompt, count)
    return equal("generate", ours, whole[0, 1:].tolist(), repr(tokenizer.decode(ours)))


def checks(folder: Path, specimen: Specimen) -> Iterator[Check]:
    start, rows = save(specimen, folder / "start"), ragged_rows()
    data = write_padded(folder / "rows.jsonl", rows)
    options = {"model": start, "data": data, **BATCHES, **LAYOUT}
    yield from compare_evaluation(options, start, rows)
    for name, recipe, changes in (
        ("SGD, recomputed", SGD, {"recompute": "always", "shard": "grad-op"}),
        ("AdamW, sharded", replace(ADAMW, clip=0.1), {"shard": "full"}),
        ("tp and cp", SGD, {"tp": 2, "cp": 2, "dp": 1, "recompute": "selective"}),
    ):
        ours = stagecoach_command.train(folder / "run", {**options, **recipe.options(), **changes})
        yield from compare_training(name, ours, start, rows, recipe)
    export = folder / "run/model"
    for version, missing in versions.ask(consumer.missing_weights, export, "AutoModelForSeq2SeqLM"):
        yield equal(f"export: missing in {version}", missing, [])
    yield from compare_texts("export", export, write_pairs(folder / "pairs.jsonl"))
    yield compare_generation(start, {**LAYOUT, "dp": 1, "tp": 2}, PAIRS[0][0], 30)


def spelling_checks(folder: Path) -> Iterator[Check]:
    rows = ragged_rows()
    options = {"data": reference.write_records(folder / "rows.jsonl", rows), "device": "cpu"}
    recipe = replace(SGD, steps=1)
    for name, specimen in SPELLINGS.items():
        start = save(specimen, folder / name)
        ours = stagecoach_command.train(
            folder / "run", {"model": start, **options, **recipe.options()}
        )
        yield from compare_training(name, ours, start, rows, recipe)


def lora_checks(folder: Path) -> Iterator[Check]:
    base, start, rows = save(PUBLISHED["Flan-T5"], folder / "base"), folder / "start", ragged_rows()
    adapters.save(adapters.Adapter("Flan-T5"), base, start)
    options = {"data": reference.write_records(folder / "rows.jsonl", rows), **BATCHES, **LAYOUT}
    ours = stagecoach_command.train(folder / "run", {**options, "model": start, **SGD.options()})
    oracle, exported = Oracle(adapters.load(start), rows, SGD), adapters.load(ours.model)
    yield from oracle.compare("LoRA", ours, exported, frozen_too=False)
    losses = [
        reference.mean_loss(model, rows).item()
        for model in (reference.load(adapters.merge(folder / "run")), exported)
    ]
    yield within_limit("merged: loss", scalar_distance(losses[:1], losses[1:], LOSS_TOLERANCE))


REAL_MODELS = ("google-t5/t5-small", "google/flan-t5-small")
REAL_LOSS_SHARE = 1e-5


def real_checks(folder: Path, name: str) -> Iterator[Check]:
    snapshot, data = stagecoach_command.download(name), write_pairs(folder / "pairs.jsonl")
    yield from compare_texts("published", snapshot, data, REAL_LOSS_SHARE)
    for prompt, _ in PAIRS[:2]:
        yield compare_generation(snapshot, {**LAYOUT, "dp": 1}, prompt, 40)
    options = {"model": name, "data": data, "steps": 3, "batch-size": 3, "lr": 1e-4, **LAYOUT}
    export = stagecoach_command.train(folder / "run", options).model
    yield from compare_texts("fine-tuned", export, data, REAL_LOSS_SHARE)
