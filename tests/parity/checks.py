"""The verdicts that every comparison gives, and the ones that several of them share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

import consumer
import reference
import stagecoach_command
import versions
from recipes import Recipe
from reference import Loss, Row
from specimens import copy_decoder_bias
from stagecoach_command import Options, TrainingRun
from tolerances import LOSS_TOLERANCE, NORM_TOLERANCE, scalar_distance, weight_distances, worst


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str = ""


def within_limit(name: str, distance: float, where: str = "") -> Check:
    return Check(name, distance <= 1, f"{distance:.2f} of the limit {where}".rstrip())


def equal(name: str, ours: object, theirs: object, detail: str = "") -> Check:
    return Check(name, ours == theirs, detail if ours == theirs else f"{ours}, not {theirs}")


class Oracle:
    """A model that PyTorch has trained, which any number of our runs can be held against."""

    def __init__(
        self,
        model: nn.Module,
        rows: Sequence[Any],
        recipe: Recipe,
        loss: Loss = reference.mean_loss,
    ) -> None:
        self.model = model
        self.before = {key: weights.detach().clone() for key, weights in model.named_parameters()}
        self.steps = reference.train(model, rows, recipe, loss)
        copy_decoder_bias(model)

    def compare(
        self, name: str, ours: TrainingRun, exported: nn.Module, *, frozen_too: bool = True
    ) -> Iterator[Check]:
        for metric, tolerance in (("loss", LOSS_TOLERANCE), ("grad_norm", NORM_TOLERANCE)):
            found = [step[metric] for step in ours.steps]
            expected = [getattr(step, metric) for step in self.steps]
            yield within_limit(f"{name}: {metric}", scalar_distance(found, expected, tolerance))

        distances = weight_distances(exported, self.model, self.before, len(self.steps))
        keys = [key for key, w in self.model.named_parameters() if frozen_too or w.requires_grad]
        farthest = max(keys, key=distances.__getitem__)
        distance = worst([distances[key] for key in keys])
        yield within_limit(f"{name}: weights", distance, f"in {farthest}")


def compare_training(
    name: str, ours: TrainingRun, start: Path, rows: Sequence[Row], recipe: Recipe
) -> Iterator[Check]:
    """Train `start` in PyTorch, and hold our steps and our export against that."""
    oracle = Oracle(reference.load(start, surplus_allowed=True), rows, recipe)
    return oracle.compare(name, ours, reference.load(ours.model, surplus_allowed=True))


def compare_evaluation(options: Options, start: Path, rows: Sequence[Row]) -> Iterator[Check]:
    ours = stagecoach_command.run("eval", options).report
    model = reference.load(start, surplus_allowed=True)
    loss = reference.mean_loss(model, rows).item()
    yield within_limit("eval: loss", scalar_distance([ours["loss"]], [loss], LOSS_TOLERANCE))
    yield equal("eval: tokens", ours["tokens"], reference.count_targets(model, rows))


def compare_export(name: str, export: Path, tolerance: float = LOSS_TOLERANCE) -> Iterator[Check]:
    """From a text to its loss, with nothing but the export's own files."""
    text = "The night mail,\n\n12 miles"
    ids = stagecoach_command.run("tokenize", {"model": export, "text": text}).report["ids"]
    data = reference.write_records(export.parent / "text.jsonl", [Row(ids, ids)])
    options = {"model": export, "data": data, "device": "cpu", "pp": 1}
    loss = stagecoach_command.run("eval", options).report["loss"]
    for version, theirs in versions.ask(consumer.score_text, export, text):
        yield equal(f"{name}: ids in {version}", ids, theirs["ids"])
        distance = scalar_distance([loss], [theirs["loss"]], tolerance)
        yield within_limit(f"{name}: loss in {version}", distance)


def continue_greedily(options: Options, prompt: str, count: int) -> list[int]:
    sampling = {"prompt": prompt, "max-new-tokens": count, "temperature": 0}
    return list(stagecoach_command.run("generate", {**options, **sampling}).report["ids"])
