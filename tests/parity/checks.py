"""The verdicts that every comparison gives, and the ones that several of them share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import reference
import stagecoach_command
from recipes import Recipe
from reference import Row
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


def compare_training(
    name: str, ours: TrainingRun, start: Path, rows: Sequence[Row], recipe: Recipe
) -> Iterator[Check]:
    """Train `start` in PyTorch, and hold our steps and our export against that."""
    model = reference.load(start, surplus_allowed=True)
    before = {key: weights.detach().clone() for key, weights in model.named_parameters()}
    steps = reference.train(model, rows, recipe)
    for metric, tolerance in (("loss", LOSS_TOLERANCE), ("grad_norm", NORM_TOLERANCE)):
        found = [step[metric] for step in ours.steps]
        expected = [getattr(step, metric) for step in steps]
        yield within_limit(f"{name}: {metric}", scalar_distance(found, expected, tolerance))

    distances = weight_distances(reference.load(ours.model), model, before, recipe.steps)
    farthest = max(distances, key=distances.__getitem__)
    yield within_limit(f"{name}: weights", worst([*distances.values()]), f"in {farthest}")


def compare_evaluation(options: Options, start: Path, rows: Sequence[Row]) -> Iterator[Check]:
    ours = stagecoach_command.run("eval", options).report
    model = reference.load(start, surplus_allowed=True)
    loss = reference.mean_loss(model, rows).item()
    yield within_limit("eval: loss", scalar_distance([ours["loss"]], [loss], LOSS_TOLERANCE))
    yield equal("eval: tokens", ours["tokens"], reference.count_targets(model, rows))


def continue_greedily(options: Options, prompt: str, count: int) -> list[int]:
    sampling = {"prompt": prompt, "max-new-tokens": count, "temperature": 0}
    return list(stagecoach_command.run("generate", {**options, **sampling}).report["ids"])
