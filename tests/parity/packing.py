"""Records that share a row or a micro-batch, against transformers on each record alone."""

import copy
import hashlib
import json
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

import adapters
import reference
import stagecoach_command
from checks import Check, equal, within_limit
from reference import NOT_SCORED, Row
from specimens import POSITIONS, SPECIMENS, VOCABULARY
from stagecoach_command import Options, TrainingRun
from tolerances import LOSS_TOLERANCE, NORM_TOLERANCE, scalar_distance, weight_distances, worst

FAMILIES = {
    "GPT-2": "GPT-2",
    "BERT": "BERT",
    "Llama": "Llama, with biases",
    "Qwen2": "Qwen2, rope_parameters, split",
    "Qwen3": "Qwen3, rope_parameters",
}

RECORDS = 40
RATE = 1.0  # so that a weight's change is its gradient, and stands well above its rounding

# An epoch in one step, which is the same gradient however the records are put into rows.
ONE_STEP = {"optimizer": "sgd", "lr": RATE, "clip": 0, "epochs": 1, "batch-size": RECORDS}

# For each, all layouts must give the same bytes.
PLAIN_LAYOUTS: list[Options] = [
    {"pp": 1, "threads": 1},
    {"pp": 1, "threads": 3, "recompute": "always"},
    {"pp": 2, "schedule": "1f1b", "recompute": "selective"},
    {"pp": 2, "schedule": "zbv"},
    {"pp": 3, "schedule": "gpipe", "recompute": "except-last"},
]
EXACT_LAYOUTS: list[Options] = [
    {"exact": True, "pp": 1, "dp": 1},
    {"exact": True, "pp": 1, "dp": 2, "shard": "full"},
    {"exact": True, "pp": 2, "dp": 3, "shard": "grad-op"},
]


def uneven_records() -> list[Row]:
    """One fills a row, one has no target, and each other has a label on its first token, which
    only a causal model's target across two records would score."""
    chance = random.Random(0)
    lengths = [POSITIONS, 2, 9]
    lengths += [2 + int(chance.expovariate(1 / 16)) % 45 for _ in range(RECORDS - len(lengths))]
    records = []
    for length in lengths:
        ids = chance.choices(range(VOCABULARY), k=length)
        middle = [chance.choice([NOT_SCORED, token, token]) for token in ids[1:-1]]
        records.append(Row(ids, [ids[0], *middle, ids[-1]]))
    records[2] = Row(records[2].input_ids, [NOT_SCORED] * lengths[2])
    return records


def join(records: Sequence[Row]) -> dict[str, list[int]]:
    return {
        "input_ids": [token for record in records for token in record.input_ids],
        "labels": [label for record in records for label in record.labels],
        "position_ids": [at for record in records for at in range(len(record.input_ids))],
    }


def write_packed(path: Path, records: Sequence[Row]) -> int:
    """Fill rows in order, and mark their records in both of the usual ways. Gives the rows."""
    rows: list[list[Row]] = [[]]
    for record in records:
        if sum(len(each.input_ids) for each in [*rows[-1], record]) > POSITIONS:
            rows.append([])
        rows[-1].append(record)
    lines = [join(row) for row in rows]
    for line, row in zip(lines[::2], rows[::2], strict=True):
        line["seq_lengths"] = [len(record.input_ids) for record in row]
        del line["position_ids"]
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return len(rows)


@dataclass(frozen=True)
class Trained:
    """What one step reported, and the model after it."""

    loss: float
    grad_norm: float
    model: nn.Module


def summed_loss(model: nn.Module, records: Sequence[Row], masked: bool) -> Tensor:
    """Of records in one row. Each has its own positions and targets, but sees all the others."""
    row = {key: torch.tensor([values]) for key, values in join(records).items()}
    labels = row.pop("labels")[0]
    # Without a mask, transformers would find the records from their positions.
    logits = model(**row, attention_mask=torch.ones_like(row["input_ids"])).logits[0]
    if not masked:
        logits, labels = logits[:-1], labels.where(row["position_ids"][0] > 0, NOT_SCORED)[1:]
    return nn.functional.cross_entropy(logits, labels, ignore_index=NOT_SCORED, reduction="sum")


def step(start: nn.Module, rows: Sequence[Sequence[Row]], targets: int, masked: bool) -> Trained:
    model = copy.deepcopy(start)
    loss = torch.stack([summed_loss(model, row, masked) for row in rows]).sum() / targets
    loss.backward()
    norm = nn.utils.clip_grad_norm_(model.parameters(), torch.inf)
    torch.optim.SGD(model.parameters(), lr=RATE).step()
    return Trained(loss.item(), norm.item(), model)


def digest(run: TrainingRun) -> str:
    files = sorted(run.model.glob("*.safetensors"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


class Comparison:
    def __init__(self, folder: Path, start: Path, load: Callable[[Path], nn.Module]) -> None:
        self.folder, self.load, self.start = folder, load, load(start)
        self.options = {"model": start, "device": "cpu", "seq-len": POSITIONS}
        self.records = uneven_records()
        data = reference.write_records(folder / "records.jsonl", self.records)
        self.packed_rows = write_packed(folder / "packed.jsonl", self.records)
        self.ways: dict[str, Options] = {
            "by default": {"data": data},
            "micro-batches of 3": {"data": data, "micro-batch-size": 3},
            "--pack": {"data": data, "pack": True},
            "packed beforehand": {"data": folder / "packed.jsonl"},
        }

    def train(self, options: Options) -> TrainingRun:
        return stagecoach_command.train(self.folder / "run", {**self.options, **options})

    def step(self, options: Options) -> tuple[TrainingRun, Trained]:
        run = self.train({**ONE_STEP, "pp": 2, **options})
        (metrics,) = run.steps
        return run, Trained(metrics["loss"], metrics["grad_norm"], self.load(run.model))

    def compare(self, name: str, ours: Trained, theirs: Trained) -> Iterator[Check]:
        distance = scalar_distance([ours.loss], [theirs.loss], LOSS_TOLERANCE)
        yield within_limit(f"{name}: loss", distance)
        distance = scalar_distance([ours.grad_norm], [theirs.grad_norm], NORM_TOLERANCE)
        yield within_limit(f"{name}: grad_norm", distance)
        before = dict(self.start.named_parameters())
        distances = weight_distances(ours.model, theirs.model, before, steps=1)
        farthest = max(distances, key=distances.__getitem__)
        yield within_limit(f"{name}: gradient", worst([*distances.values()]), f"in {farthest}")

    def count_targets(self, masked: bool) -> int:
        labels = [label for each in self.records for label in each.labels[0 if masked else 1 :]]
        return len(labels) - labels.count(NOT_SCORED)

    def compare_with_each_alone(self, masked: bool) -> Iterator[Check]:
        targets = self.count_targets(masked)
        alone = [[record] for record in self.records]
        theirs = step(self.start, alone, targets, masked)
        rows = {}
        for name, way in self.ways.items():
            run, ours = self.step({**way, "dropout": 0})
            rows[name] = run.report["data"]["rows"]
            yield equal(f"{name}: targets", run.steps[0]["tokens"], targets)
            yield from self.compare(name, ours, theirs)
        yield Check("--pack: rows", rows["--pack"] <= self.packed_rows, str(rows["--pack"]))
        yield equal("packed beforehand: rows", rows["packed beforehand"], self.packed_rows)

        # A small mistake: in one row of two records, attention crosses between them.
        one_leak = [alone[0], alone[2], alone[1] + alone[3], *alone[4:]]
        *_, same = self.compare("", ours, step(self.start, one_leak, targets, masked))
        yield Check("attention across two records is caught", not same.passed, same.detail)

    def compare_dropout(self, dropout: Options) -> Iterator[Check]:
        """A record draws the same, whichever others lie beside it."""
        way = self.ways["by default"]
        _, ours = self.step({**way, **dropout})
        _, singly = self.step({**way, **dropout, "micro-batch-size": 1})
        yield from self.compare("dropout, as one at a time", ours, singly)
        _, without = self.step({**way, "dropout": 0})
        *_, same = self.compare("", ours, without)
        yield Check("dropout changes the gradient", not same.passed, same.detail)

    def compare_layouts(self, dropout: Options) -> Iterator[Check]:
        """The last step of each epoch is short, and the second epoch has another order."""
        for name, way in self.ways.items():
            rows = 14 if "pack" in name else 34
            options = {**way, **dropout, "batch-size": rows, "epochs": 2, "lr": 1e-2}
            for kind, layouts in (("layouts", PLAIN_LAYOUTS), ("--exact", EXACT_LAYOUTS)):
                first, *others = (digest(self.train({**options, **each})) for each in layouts)
                differing = [
                    each for each, d in zip(layouts[1:], others, strict=True) if d != first
                ]
                yield equal(f"{name}: same bytes, {kind}", differing, [], first)

    def checks(self, *, masked: bool, dropout: Options) -> Iterator[Check]:
        yield from self.compare_with_each_alone(masked)
        yield from self.compare_dropout(dropout)
        yield from self.compare_layouts(dropout)


def checks(folder: Path, specimen: str) -> Iterator[Check]:
    SPECIMENS[specimen].save(folder / "start")
    masked = SPECIMENS[specimen].kind.endswith("MaskedLM")
    comparison = Comparison(folder, folder / "start", reference.load)
    return comparison.checks(masked=masked, dropout={"dropout": 0.2})


def lora_checks(folder: Path) -> Iterator[Check]:
    SPECIMENS[adapters.TIED].save(folder / "base")
    adapters.save(adapters.Adapter(adapters.TIED), folder / "base", folder / "start")
    comparison = Comparison(folder, folder / "start", adapters.load)
    return comparison.checks(masked=False, dropout={"dropout": 0.2, "lora-dropout": 0.2})
