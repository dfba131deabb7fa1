"""Holds --optimizer muon against torch.optim.Muon, with AdamW for all but the blocks' matrices.

Muon's iteration is in bf16, so one rounding that falls the other way moves a whole update by some
thousandths. The limits therefore come from PyTorch itself. Muon divides by the norm, so gradients
that are all k times as large should give the same update, and differ only in how they are rounded.
We may lie MARGIN times as far from PyTorch as such runs do.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import reference
import stagecoach_command
from checks import Check, within_limit
from families import ragged_rows
from recipes import BATCH_ROWS, Recipe
from reference import Row
from specimens import Specimen
from tolerances import LOSS_TOLERANCE, worst

RECIPE = Recipe("muon", lr=2e-3, steps=3, lr_schedule="cosine", weight_decay=0.1, clip=0.25)
FACTORS = (1.1, 1.3, 1.7)
MARGIN = 2

LAYOUTS: dict[str, dict[str, object]] = {
    "sharded": {"pp": 2, "dp": 2, "shard": "full", "recompute": "never"},
    "recomputed": {"pp": 2, "dp": 2, "shard": "none", "recompute": "always"},
}
MISTAKES: dict[str, dict[str, object]] = {
    "a coefficient that is 1% off": {"ns_coefficients": (3.41, -4.775, 2.0315)},
    "a momentum of 0.85": {"momentum": 0.85},
    "plain momentum": {"nesterov": False},
    "one iteration fewer": {"ns_steps": 4},
}


@dataclass(frozen=True)
class Trained:
    losses: list[float]
    weights: dict[str, Tensor]


def is_block_matrix(name: str, weight: Tensor) -> bool:
    return weight.dim() == 2 and re.search(r"\.\d+\.", name) is not None


def weights_of(model: nn.Module) -> dict[str, Tensor]:
    return {name: weight.detach() for name, weight in model.named_parameters()}


@dataclass(frozen=True)
class Torch:
    start: Path
    rows: Sequence[Row]
    settings: dict[str, Any]  # of torch.optim.Muon
    rate_factor: float
    gradient_factor: float = 1

    def train(self) -> Trained:
        model = reference.load(self.start)
        named = list(model.named_parameters())
        matrices = [weight for name, weight in named if is_block_matrix(name, weight)]
        rest = nn.ParameterList(
            weight for name, weight in named if not is_block_matrix(name, weight)
        )
        muon = torch.optim.Muon(matrices, weight_decay=RECIPE.weight_decay, **self.settings)
        adamw = reference.make_optimizer(rest, RECIPE)
        losses = []
        for step in range(1, RECIPE.steps + 1):
            places = range((step - 1) * BATCH_ROWS, step * BATCH_ROWS)
            model.zero_grad()
            loss = reference.mean_loss(model, [self.rows[at % len(self.rows)] for at in places])
            torch.autograd.backward(loss)
            nn.utils.clip_grad_norm_(model.parameters(), RECIPE.clip)
            for weight in matrices:
                assert weight.grad is not None
                weight.grad *= self.gradient_factor
            for optimizer, factor in ((muon, self.rate_factor), (adamw, 1)):
                for group in optimizer.param_groups:
                    group["lr"] = factor * RECIPE.rate_at(step)
                optimizer.step()
            losses.append(loss.item())
        return Trained(losses, weights_of(model))


class Oracle:
    def __init__(self, run: Torch) -> None:
        self.expected = run.train()
        rounded = [replace(run, gradient_factor=factor).train() for factor in FACTORS]
        self.loss_limit = MARGIN * max(map(self.loss_error, rounded))
        errors = [self.weight_errors(each) for each in rounded]
        self.limits = {name: MARGIN * max(each[name] for each in errors) for name in errors[0]}

    def loss_error(self, found: Trained) -> float:
        return worst([abs(a - b) for a, b in zip(found.losses, self.expected.losses, strict=True)])

    def weight_errors(self, found: Trained) -> dict[str, float]:
        """The norm for each of Muon's matrices, and one for all of AdamW's weights together."""
        errors = {"the rest": 0.0}
        for name, expected in self.expected.weights.items():
            error = float((found.weights[name] - expected).norm())
            if is_block_matrix(name, expected):
                errors[name] = error
            else:
                errors["the rest"] = (errors["the rest"] ** 2 + error**2) ** 0.5
        return errors

    def farthest(self, found: Trained) -> tuple[float, str]:
        shares = {name: e / self.limits[name] for name, e in self.weight_errors(found).items()}
        return worst(list(shares.values())), max(shares, key=shares.__getitem__)

    def compare(self, name: str, ours: Trained) -> Iterator[Check]:
        first = self.expected.losses[0]  # which no update has touched
        yield within_limit(f"{name}: first loss", abs(ours.losses[0] / first - 1) / LOSS_TOLERANCE)
        yield within_limit(f"{name}: losses", self.loss_error(ours) / self.loss_limit)
        distance, where = self.farthest(ours)
        yield within_limit(f"{name}: weights", distance, f"in {where}")


def checks(folder: Path, specimen: Specimen, scaling: str) -> Iterator[Check]:
    start, rows = folder / "start", ragged_rows()
    specimen.save(start)
    data = reference.write_records(folder / "rows.jsonl", rows)
    options = RECIPE.options() | {"model": start, "data": data, "device": "cpu"}
    factor = 10 if scaling == "original" else 1
    if scaling == "original":  # the other is the default
        options |= {"muon-scaling": scaling, "muon-lr-factor": factor}
    run = Torch(start, rows, {"adjust_lr_fn": scaling}, factor)
    oracle = Oracle(run)
    for name, layout in LAYOUTS.items():
        ours = stagecoach_command.train(folder / name, options | layout)
        losses = [step["loss"] for step in ours.steps]
        yield from oracle.compare(name, Trained(losses, weights_of(reference.load(ours.model))))
    for name, mistake in MISTAKES.items():
        distance, _ = oracle.farthest(replace(run, settings=run.settings | mistake).train())
        yield Check(f"control: {name} fails", distance > 1, f"{distance:.2f} of the limit")
