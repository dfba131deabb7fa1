"""What PyTorch and transformers compute from a folder that we exported.

They compute in float64, so that any distance from them is our rounding alone, and does not depend
on which BLAS PyTorch uses.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import cast

import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM

from recipes import BATCH_ROWS, ROW_TOKENS, STEPS, Recipe

NOT_SCORED = -100


@dataclass(frozen=True)
class Step:
    loss: float
    grad_norm: float


def load(folder: Path) -> nn.Module:
    """The model with dropout off. Ends the program unless every tensor finds its place."""
    loaded = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float64, output_loading_info=True
    )
    model, report = cast(tuple[nn.Module, dict[str, object]], loaded)
    if complaints := {kind: keys for kind, keys in report.items() if keys}:
        raise SystemExit(f"transformers does not load {folder} cleanly: {complaints}")
    return model.eval()


def cut_into_rows(text: bytes) -> Tensor:
    """(rows, ROW_TOKENS + 1): neighbours share a token, and the last row is padded."""
    starts = range(0, len(text) - 1, ROW_TOKENS)
    rows = [torch.tensor(list(text[start : start + ROW_TOKENS + 1])) for start in starts]
    return nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=NOT_SCORED)


def mean_loss(model: nn.Module, rows: Tensor) -> Tensor:
    # Attention is causal, so no scored token sees the padding.
    logits = model(rows[:, :-1].clamp(min=0)).logits
    return nn.functional.cross_entropy(logits.mT, rows[:, 1:], ignore_index=NOT_SCORED)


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


def train(model: nn.Module, text: bytes, recipe: Recipe) -> list[Step]:
    """Take each batch whole, with no micro-batches and no stages."""
    rows = cut_into_rows(text)
    batches = torch.arange(STEPS * BATCH_ROWS).view(STEPS, BATCH_ROWS) % len(rows)
    optimizer = make_optimizer(model, recipe)
    steps = []
    for step, batch in enumerate(batches, start=1):
        optimizer.zero_grad()
        loss = mean_loss(model, rows[batch])
        torch.autograd.backward(loss)
        norm = nn.utils.clip_grad_norm_(model.parameters(), recipe.clip or torch.inf).item()
        if norm <= recipe.clip:
            raise SystemExit(f"a norm of {norm} is not clipped at {recipe.clip}; lower the limit")
        for group in optimizer.param_groups:
            group["lr"] = recipe.rate_at(step)
        optimizer.step()
        steps.append(Step(loss.item(), norm))
    return steps


def continue_greedily(model: nn.Module, prompt: bytes, count: int) -> list[int]:
    ids = list(prompt)
    for _ in range(count):
        ids.append(int(model(torch.tensor([ids])).logits[0, -1].argmax()))
    return ids[len(prompt) :]
