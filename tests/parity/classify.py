"""The task classify, against transformers' classes for sequence classification, and PEFT's."""

import json
import random
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import peft
import torch
from tokenizers import processors
from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification, AutoTokenizer, PreTrainedTokenizerFast

import adapters
import consumer
import stagecoach_command
import versions
from checks import Check, Oracle, equal, within_limit
from families import SGD
from mesh import ADAMW
from recipes import BATCH_ROWS, BATCHES, Recipe
from specimens import BERT, GPT2, LLAMA, POSITIONS, SPECIMENS, TIED, Specimen, byte_pairs
from stagecoach_command import Options
from tolerances import LOSS_TOLERANCE, scalar_distance

Record = dict[str, Any]

NAMES = ["bad", "fair", "good"]
LAYOUT = {"device": "cpu", "pp": 2, "dp": 2}
SHARDED = {"shard": "full", "recompute": "always"}
END, FIRST, SEPARATOR = "<|endoftext|>", "[CLS]", "[SEP]"
END_ID = byte_pairs().get_vocab_size()
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
SCORE_TOLERANCE = 1e-4  # of a logit that reaches 11


def head(kind: str, settings: Record, labels: Sequence[str], padding: int = END_ID) -> Specimen:
    more = {"id2label": dict(enumerate(labels)), "pad_token_id": padding}
    return Specimen(f"{kind}ForSequenceClassification", {**settings, **more})


WITH_HEADS = {
    "BERT": head("Bert", BERT, NAMES),
    "BERT, a score": head("Bert", BERT, ["LABEL_0"]),
    "GPT-2": head("GPT2", GPT2, NAMES),
    "Llama, a score": head("Llama", LLAMA, ["LABEL_0"]),
    "Qwen3, tied": head("Qwen3", {**LLAMA, **TIED, "head_dim": 10}, NAMES),
}
WITHOUT_HEADS = [
    "BERT",
    "BERT, as first published",
    "GPT-2, as first published",
    "Llama 3, rope_parameters",
]


def save(specimen: Specimen, folder: Path) -> None:
    """With BERT's frame, or an end of text and no padding token, as GPT-2's tokenizer has."""
    specimen.save(folder)
    tokenizer = byte_pairs()
    tokenizer.add_special_tokens([END, FIRST, SEPARATOR])
    roles: dict[str, Any] = {"eos_token": END, "model_input_names": ["input_ids", "attention_mask"]}
    if specimen.kind.startswith("Bert"):
        tokenizer.post_processor = processors.BertProcessing(
            (SEPARATOR, END_ID + 2), (FIRST, END_ID + 1)
        )
        roles = {"pad_token": END, "cls_token": FIRST, "sep_token": SEPARATOR}
        roles["model_input_names"] = ["input_ids", "token_type_ids", "attention_mask"]
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, **roles).save_pretrained(folder)


def make_records(*, scores: bool) -> list[Record]:
    """Some are pairs, some are too long, one ends in padding, and labels come in both spellings."""
    chance = random.Random(0)

    def text() -> str:
        return " ".join(
            chance.choices(["night", "mail", "coach", "inn", "é"], k=chance.randint(1, 9))
        )

    records: list[Record] = []
    for index in range(18):
        label = chance.gauss() if scores else NAMES[index % 3] if index % 2 else index % 3
        records.append(
            {"text": text(), "label": label} | ({"text_pair": text()} if index % 3 else {})
        )
    records[3]["text"] = f"the inn{END}"
    return records


def write(path: Path, records: Sequence[Record]) -> Path:
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


def load(folder: Path) -> Any:  # noqa: ANN401
    model, report = AutoModelForSequenceClassification.from_pretrained(
        folder, dtype=torch.float64, output_loading_info=True
    )
    if complaints := {kind: keys for kind, keys in report.items() if keys}:
        raise SystemExit(f"transformers does not load {folder} cleanly: {complaints}")
    return model.eval()


@dataclass
class Scorer:
    """Batches records as transformers' own example does, with padding."""

    tokenizer: Any

    def __post_init__(self) -> None:
        self.tokenizer.pad_token = self.tokenizer.pad_token or END

    def run(self, model: nn.Module, records: Sequence[Record]) -> tuple[Any, Tensor]:
        rows = [
            self.tokenizer(
                each["text"], each.get("text_pair"), truncation=True, max_length=POSITIONS
            )
            for each in records
        ]
        labels = [NAMES.index(x) if x in NAMES else x for x in (each["label"] for each in records)]
        targets = torch.tensor(
            labels, dtype=torch.float64 if isinstance(labels[0], float) else None
        )
        return model(**self.tokenizer.pad(rows, return_tensors="pt"), labels=targets), targets

    def loss(self, model: nn.Module, records: Sequence[Record]) -> Tensor:
        loss: Tensor = self.run(model, records)[0].loss
        return loss

    def accuracy(self, model: nn.Module, records: Sequence[Record]) -> float:
        output, targets = self.run(model, records)
        return float((output.logits.argmax(-1) == targets).double().mean())


class Comparison:
    def __init__(self, folder: Path, specimen: Specimen) -> None:
        self.folder, self.start = folder, folder / "start"
        save(specimen, self.start)
        self.scores = specimen.settings.get("id2label") == {0: "LABEL_0"}
        self.records = make_records(scores=self.scores)
        self.options = {"data": write(folder / "records.jsonl", self.records), **BATCHES, **LAYOUT}
        self.scorer = Scorer(PreTrainedTokenizerFast.from_pretrained(self.start))

    def train(self, name: str, options: Options) -> stagecoach_command.TrainingRun:
        return stagecoach_command.train(
            self.folder / name, {"model": self.start, **self.options, **options}
        )

    def compare_evaluation(self, name: str, source: Path, model: nn.Module) -> Iterator[Check]:
        ours = stagecoach_command.run("eval", {"model": source, **self.options}).report
        loss = self.scorer.loss(model, self.records).item()
        yield within_limit(f"{name}: loss", scalar_distance([ours["loss"]], [loss], LOSS_TOLERANCE))
        if not self.scores:
            theirs = self.scorer.accuracy(model, self.records)
            yield equal(f"{name}: accuracy", round(ours["accuracy"], 6), round(theirs, 6))

    def compare_training(self, name: str, recipe: Recipe, changes: Options) -> Iterator[Check]:
        ours = self.train(name, {**recipe.options(), **changes})
        if not self.scores:
            theirs = self.scorer.accuracy(load(self.start), self.records[:BATCH_ROWS])
            yield equal(f"{name}: accuracy", round(ours.steps[0]["accuracy"], 6), round(theirs, 6))
        oracle = Oracle(load(self.start), self.records, recipe, self.scorer.loss)
        yield from oracle.compare(name, ours, load(ours.model))

    def compare_export(self, export: Path) -> Iterator[Check]:
        """A padded batch, with nothing but the export's own files."""
        records = [
            each for each in self.records if "text_pair" not in each and len(each["text"]) < 40
        ]
        data = write(self.folder / "short.jsonl", records)
        ours = stagecoach_command.run(
            "eval", {"model": export, "data": data, "device": "cpu"}
        ).report
        for version, theirs in versions.ask(consumer.classify, export, records):
            yield equal(f"export: missing in {version}", theirs["missing"], [])
            distance = scalar_distance([ours["loss"]], [theirs["loss"]], LOSS_TOLERANCE)
            yield within_limit(f"export: loss in {version}", distance)

    def compare_adapter(self) -> Iterator[Check]:
        """PEFT saves no labels, so it is told how many there are."""
        lora = {"lora-rank": 3, "labels": ",".join(NAMES), "steps": 3, "lr": 1e-2}
        run = self.train("adapter", lora)
        with warnings.catch_warnings(action="ignore"):
            warnings.filterwarnings("error", "Unexpected keyword|Found missing adapter keys")
            adapted: Any = peft.AutoPeftModelForSequenceClassification.from_pretrained(
                str(run.model), num_labels=len(NAMES), pad_token_id=END_ID, dtype=torch.float64
            )
        yield from self.compare_evaluation("adapter", run.model, adapted.eval())
        yield from self.compare_evaluation(
            "merged", run.model, load(adapters.merge(run.model.parent))
        )
        adapted.float().save_pretrained(self.folder / "saved by PEFT")
        named = {"labels": lora["labels"]}
        theirs, ours = (
            stagecoach_command.run("eval", {"model": source, **self.options, **named}).report[
                "loss"
            ]
            for source in (self.folder / "saved by PEFT", run.model)
        )
        yield equal("adapter: as PEFT saves it again", theirs, ours)


def checks(folder: Path, specimen: Specimen) -> Iterator[Check]:
    comparison = Comparison(folder, specimen)
    yield from comparison.compare_evaluation("eval", comparison.start, load(comparison.start))
    yield from comparison.compare_training(
        "SGD", replace(SGD, lr=0.003), {"recompute": "selective"}
    )
    yield from comparison.compare_training("AdamW", ADAMW, SHARDED)
    yield from comparison.compare_export(folder / "AdamW/model")


def fresh_head_checks(folder: Path, name: str) -> Iterator[Check]:
    """The labels' names come from the data, and the backbone from the source."""
    comparison = Comparison(folder, SPECIMENS[name])
    named = [{**each, "label": NAMES[index % 3]} for index, each in enumerate(comparison.records)]
    data = write(folder / "named.jsonl", named)
    export = comparison.train("run", {"data": data, "steps": 1, "lr": 0}).model
    ours = AutoModelForSequenceClassification.from_pretrained(export)
    theirs = AutoModelForSequenceClassification.from_pretrained(comparison.start)
    yield equal("labels", list(ours.config.id2label.values()), NAMES)
    changed = [
        key
        for key, weights in theirs.base_model.named_parameters()
        if not weights.equal(ours.base_model.get_parameter(key))
    ]
    is_masked_lm = name == "BERT"  # which has no pooler
    yield equal("backbone", changed, ["pooler.dense.weight"] * is_masked_lm)
    yield from comparison.compare_export(export)
    yield from comparison.compare_adapter()


def reranker_checks(folder: Path) -> Iterator[Check]:
    """With its own score as the label, a pair's loss is the square of our distance from that."""
    question = "How many people live in Berlin?"
    passages = [
        "Berlin had 3.5 million inhabitants in 2019.",
        "Berlin is well known for its museums.",
        "The night coach left the inn. " * 120,  # more than its 512 positions
    ]
    snapshot = stagecoach_command.download(RERANKER)
    tokenizer: Any = AutoTokenizer.from_pretrained(snapshot)
    model = AutoModelForSequenceClassification.from_pretrained(snapshot).eval()
    for passage in passages:
        with torch.no_grad():
            inputs = tokenizer(question, passage, truncation=True, return_tensors="pt")
            score = model(**inputs).logits.item()
        data = write(
            folder / "pair.jsonl", [{"text": question, "text_pair": passage, "label": score}]
        )
        options = {"model": RERANKER, "data": data, "device": "cpu", "pp": 2}
        distance = stagecoach_command.run("eval", options).report["loss"] ** 0.5
        yield within_limit(f"a score of {score:.5f}", distance / SCORE_TOLERANCE)
