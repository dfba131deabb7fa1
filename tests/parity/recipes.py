"""The ways of training that are compared."""

import math
from dataclasses import asdict, dataclass
from typing import Literal

BATCH_ROWS = 7
MICRO_BATCH_ROWS = 3  # so that a step's micro-batches have 3, 3 and 1 rows
BATCHES = {"batch-size": BATCH_ROWS, "micro-batch-size": MICRO_BATCH_ROWS}


@dataclass(frozen=True)
class Recipe:
    """Options of `stagecoach train`, under their own names."""

    optimizer: Literal["sgd", "adamw", "muon"]
    lr: float
    steps: int = 5
    lr_schedule: Literal["constant", "linear", "cosine"] = "constant"
    warmup_steps: int = 0
    min_lr: float = 0
    weight_decay: float = 0
    clip: float = 0
    momentum: float = 0
    betas: tuple[float, float] = (0.8, 0.95)
    freeze: str | None = None

    # Adam divides a gradient by its own size. Where the true one is 0, as for the keys' bias, the
    # usual 1e-8 would turn rounding noise into a step, in PyTorch as much as here.
    eps: float = 1e-4

    def options(self) -> dict[str, object]:
        unused = ("betas", "eps") if self.optimizer == "sgd" else ("momentum",)
        values = asdict(self) | {"betas": ",".join(map(str, self.betas))}
        given = [name for name in values if name not in unused and values[name] is not None]
        fixed = {**BATCHES, "no-shuffle": True, "dropout": 0}
        return {name.replace("_", "-"): values[name] for name in given} | fixed

    def rate_at(self, step: int) -> float:
        """The schedule as include/stagecoach/optimizer.h defines it. Steps count from 1."""
        if step <= self.warmup_steps:
            return self.lr * step / self.warmup_steps
        done = (step - 1 - self.warmup_steps) / (self.steps - self.warmup_steps)
        height = {"constant": 1, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}
        return self.min_lr + (self.lr - self.min_lr) * height[self.lr_schedule]


RECIPES = {
    # Adam and clipping would both hide a gradient of the wrong scale.
    "plain SGD": Recipe("sgd", lr=0.03),
    "SGD, momentum": Recipe("sgd", lr=0.02, lr_schedule="linear", momentum=0.9, weight_decay=0.1),
    "AdamW, clipped": Recipe(
        "adamw",
        lr=2e-3,
        lr_schedule="cosine",
        warmup_steps=2,
        min_lr=2e-4,
        weight_decay=0.1,
        clip=0.25,
    ),
}
