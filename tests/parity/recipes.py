"""The ways of training that are compared."""

import math
from dataclasses import asdict, dataclass
from typing import Literal

STEPS = 5
ROW_TOKENS = 24
BATCH_ROWS = 7
MICRO_BATCH_ROWS = 3  # so that a step's micro-batches have 3, 3 and 1 rows


@dataclass(frozen=True)
class Recipe:
    """Options of `stagecoach train`, under their own names."""

    optimizer: Literal["sgd", "adamw"]
    lr: float
    lr_schedule: Literal["constant", "linear", "cosine"] = "constant"
    warmup_steps: int = 0
    min_lr: float = 0
    weight_decay: float = 0
    clip: float = 0
    momentum: float = 0
    betas: tuple[float, float] = (0.8, 0.95)

    # Adam divides a gradient by its own size. Where the true one is 0, as for the keys' bias, the
    # usual 1e-8 would turn rounding noise into a step, in PyTorch as much as here.
    eps: float = 1e-4

    def options(self) -> dict[str, object]:
        unused = {"sgd": ("betas", "eps"), "adamw": ("momentum",)}[self.optimizer]
        values = asdict(self) | {"betas": ",".join(map(str, self.betas))}
        return {name.replace("_", "-"): values[name] for name in values if name not in unused}

    def rate_at(self, step: int) -> float:
        """The schedule as include/stagecoach/optimizer.h defines it. Steps count from 1."""
        if step <= self.warmup_steps:
            return self.lr * step / self.warmup_steps
        done = (step - 1 - self.warmup_steps) / (STEPS - self.warmup_steps)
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
