"""What PyTorch and transformers compute from a model's folder.

They compute in float64 wherever transformers lets them, so that a distance from them is mostly our
rounding, and does not depend on which BLAS PyTorch uses.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from consumer import auto_class
from recipes import BATCH_ROWS, Recipe

NOT_SCORED = -100
PASSED_THROUGH = ("bert.pooler.", "cls.seq_relationship.")  # an export keeps them, for other heads

Loss = Callable[[nn.Module, Sequence[Any]], Tensor]  # of a batch of rows


@dataclass(frozen=True)
class Row:
    """As transformers takes it: a causal model shifts the labels, and only T5's do not line up."""

    input_ids: list[int]
    labels: list[int]


@dataclass(frozen=True)
class Step:
    loss: float
    grad_norm: float


def is_masked(model_type: str) -> bool:
    return model_type == "bert"


def load(
    folder: Path, *, surplus_allowed: bool = False, dtype: torch.dtype = torch.float64
) -> PreTrainedModel:
    """The model with dropout off. Ends the program if a tensor is missing, misshapen or surplus."""
    kind = auto_class(folder)
    model, report = kind.from_pretrained(folder, dtype=dtype, output_loading_info=True)
    surplus = [key for key in report["unexpected_keys"] if not key.startswith(PASSED_THROUGH)]
    report["unexpected_keys"] = [] if surplus_allowed else surplus
    if complaints := {kind: keys for kind, keys in report.items() if keys}:
        raise SystemExit(f"transformers does not load {folder} cleanly: {complaints}")
    return cast(PreTrainedModel, model.eval())


def cut_into_rows(tokens: Sequence[int], length: int) -> list[Row]:
    """Rows of `length` targets, and a shorter tail. Neighbours share a token."""
    starts = range(0, len(tokens) - 1, length)
    return [Row(ids, ids) for ids in (list(tokens[at : at + length + 1]) for at in starts)]


def write_records(path: Path, rows: Sequence[Row]) -> Path:
    path.write_text("".join(f"{json.dumps(asdict(row))}\n" for row in rows))
    return path


def padded(rows: Sequence[Sequence[int]], padding: int) -> Tensor:
    tensors = [torch.tensor(row) for row in rows]
    return nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=padding)


def mean_loss(model: nn.Module, rows: Sequence[Row]) -> Tensor:
    loss: Tensor = model(
        input_ids=padded([row.input_ids for row in rows], 0),
        attention_mask=padded([[1] * len(row.input_ids) for row in rows], 0),
        labels=padded([row.labels for row in rows], NOT_SCORED),
    ).loss
    return loss


def count_targets(model: PreTrainedModel, rows: Sequence[Row]) -> int:
    first = 0 if is_masked(model.config.model_type) or model.config.is_encoder_decoder else 1
    return sum(label != NOT_SCORED for row in rows for label in row.labels[first:])


def make_optimizer(model: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    matrices = [parameter for parameter in model.parameters() if parameter.dim() >= 2]
    vectors = [parameter for parameter in model.parameters() if parameter.dim() < 2]
    groups = [
        {"params": matrices, "weight_decay": recipe.weight_decay},
        {"params": vectors, "weight_decay": 0},
    ]
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=recipe.momentum)
    return torch.optim.AdamW(groups, betas=recipe.betas, eps=recipe.eps)


def train(
    model: nn.Module, rows: Sequence[Any], recipe: Recipe, loss_of: Loss = mean_loss
) -> list[Step]:
    """Take each batch whole, with no micro-batches and no stages."""
    for name, parameter in model.named_parameters():
        if recipe.freeze and fnmatchcase(name, recipe.freeze):
            parameter.requires_grad_(False)
    optimizer = make_optimizer(model, recipe)
    steps = []
    for step in range(1, recipe.steps + 1):
        places = range((step - 1) * BATCH_ROWS, step * BATCH_ROWS)
        optimizer.zero_grad()
        loss = loss_of(model, [rows[place % len(rows)] for place in places])
        torch.autograd.backward(loss)
        norm = nn.utils.clip_grad_norm_(model.parameters(), recipe.clip or torch.inf).item()
        if norm <= recipe.clip:
            raise SystemExit(f"a norm of {norm} is not clipped at {recipe.clip}; lower the limit")
        for group in optimizer.param_groups:
            group["lr"] = recipe.rate_at(step)
        optimizer.step()
        steps.append(Step(loss.item(), norm))
    return steps


def continue_greedily(
    model: PreTrainedModel, prompt: Sequence[int], count: int, banned: Sequence[int] = ()
) -> list[int]:
    ids = torch.tensor([list(prompt)])
    whole = cast(Any, model).generate(
        ids,
        attention_mask=torch.ones_like(ids),
        do_sample=False,
        max_new_tokens=count,
        suppress_tokens=list(banned) or None,
    )
    return list(whole[0, len(prompt) :].tolist())
