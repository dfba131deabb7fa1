"""A few steps at real sizes in bf16, held against PyTorch's from the same weights and batches.

The reference is PyTorch in fp32. How far bf16 must stray from it depends on the model and on the
tensor, so that is measured: PyTorch runs in bf16 too, and we may stray MARGIN times as far.
"""

import math
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
import transformers
from torch import Tensor
from transformers import PreTrainedModel

import pytorch_steps
import stagecoach_command
from gpu_cases import make_parser, run_cases
from gpu_workload import GpuWorkload, require_cudnn
from pytorch_steps import Result, Weights
from real_models import (
    BERT,
    GPT2,
    LLAMA_BLOCK,
    UNEVEN,
    Record,
    draw_records,
    has_documents,
    write_data,
)

# The optimizer is plain SGD, since Adam and clipping would hide a gradient of the wrong scale.
STEPS = 3
RATE = 0.003

# At a stable rate, the queries' and keys' weights move little more than fp32 rounds them. So a
# single step at this rate shows each gradient in full.
GRADIENT_RATE = 1.0

# Two sound runs in bf16 round at different places, but about as often, and a tensor's norm averages
# those roundings. So their errors are of one size.
MARGIN = 3
LOSS_ROUNDING = 2.0**-9  # half a unit in bf16's last place, at least, as a share of the loss
WEIGHT_ROUNDING = 2.0**-23  # of the fp32 master weights, over the steps, as a share of their norm

KEY_WEIGHTS = ("c_attn.weight:key", "k_proj.weight", "key.weight")


@dataclass(frozen=True)
class Error:
    name: str
    size: float
    limit: float
    change: float  # how far the reference moved

    @property
    def share(self) -> float:
        return self.size / self.limit if math.isfinite(self.size + self.limit) else math.inf

    def __str__(self) -> str:
        return f"{self.share:.2f} of the limit in {self.name}"


def compared_tensors(weights: Weights) -> dict[str, Tensor]:
    """Views of the weights, with matrices as (out, in) where they are projections to heads."""
    tensors: dict[str, Tensor] = {}
    for name, tensor in weights.items():
        if name.endswith("c_attn.weight"):
            # The values' gradient is far the largest of the three, and would hide the others.
            parts = zip(("query", "key", "value"), tensor.T.chunk(3), strict=True)
            tensors |= {f"{name}:{role}": part for role, part in parts}
        elif not name.endswith(".key.bias"):  # softmax ignores it, so its gradient is only rounding
            tensors[name] = tensor
    return tensors


@dataclass(frozen=True)
class Reference:
    start: Weights
    fp32: Result
    bf16: Result
    device: str  # where tensors are compared, one at a time

    def loss_errors(self, losses: Sequence[float]) -> Iterator[Error]:
        expected = self.fp32.losses
        theirs = max(abs(a - b) for a, b in zip(self.bf16.losses, expected, strict=True))
        for step, (loss, wanted) in enumerate(zip(losses, expected, strict=True), 1):
            limit = MARGIN * theirs + LOSS_ROUNDING * wanted
            yield Error(f"step {step}", abs(loss - wanted), limit, abs(wanted - expected[0]))

    def weight_errors(self, weights: Weights) -> Iterator[Error]:
        actual, theirs, start = map(compared_tensors, (weights, self.bf16.weights, self.start))
        for name, tensor in compared_tensors(self.fp32.weights).items():
            wanted = tensor.to(self.device)
            size, their_size, change = (
                norm(other[name].to(self.device) - wanted) for other in (actual, theirs, start)
            )
            yield Error(name, size, MARGIN * their_size + WEIGHT_ROUNDING * norm(wanted), change)


def norm(tensor: Tensor) -> float:
    return float(torch.linalg.vector_norm(tensor, dtype=torch.float64))


def worst(errors: Iterable[Error]) -> Error:
    return max(errors, key=lambda error: error.share)


def halve_a_heads_key_gradient(workload: GpuWorkload, gradients: Weights) -> None:
    """A fault in the last key head of the first block, as from a wrong cut of attention by head."""
    heads = workload.config.get("num_key_value_heads", workload.config["num_attention_heads"])
    tensors = compared_tensors(gradients)
    name = next(name for name in tensors if name.endswith(KEY_WEIGHTS))
    tensors[name].chunk(heads)[-1].mul_(0.5)


def train_ours(
    model: PreTrainedModel, workload: GpuWorkload, records: Sequence[Record], rate: float
) -> Result:
    with tempfile.TemporaryDirectory() as name:
        model.save_pretrained(Path(name, "start"))
        options = {
            **workload.options(),
            "model": Path(name, "start"),
            "data": write_data(workload, Path(name), records),
            "no-shuffle": True,
            "steps": len(records) // workload.rows_per_step,
            "optimizer": "sgd",
            "lr": rate,
            "lr-schedule": "constant",
            "weight-decay": 0,
            "clip": 0,
            "dropout": 0,
        }
        torch.cuda.empty_cache()
        run = stagecoach_command.train(Path(name, "run"), options)
        require_cudnn(run.report, has_documents(workload))
        trained = type(model).from_pretrained(run.model, dtype=torch.float32)
        weights = {key: tensor.detach().clone() for key, tensor in trained.named_parameters()}
    return Result([step["loss"] for step in run.steps], weights)


def matches_pytorch(
    workload: GpuWorkload, *, steps: int, rate: float, device: str, with_control: bool = False
) -> str:
    model = pytorch_steps.create_model(workload, device)
    records = draw_records(workload, steps)
    ours = train_ours(model, workload, records, rate)

    train = partial(pytorch_steps.train, model, workload, records, rate)
    start = {name: parameter.detach().cpu() for name, parameter in model.named_parameters()}
    reference = Reference(start, train(torch.float32), train(torch.bfloat16), device)

    errors = list(reference.weight_errors(ours.weights))
    loss, weight = worst(reference.loss_errors(ours.losses)), worst(errors)
    limits = sorted(error.limit / error.change for error in errors if error.change)
    passed = loss.share <= 1 and weight.share <= 1
    lines = [
        f"at a rate of {rate:g}",
        f"losses {rounded(ours.losses)}, and PyTorch's {rounded(reference.fp32.losses)}: {loss}",
        f"weights: {sum(error.share > 1 for error in errors)} of {len(errors)} differ; {weight}",
        f"a limit is {limits[len(limits) // 2]:.1%} of its tensor's change at the median, "
        f"and {limits[-1]:.1%} at most",
    ]
    if with_control:
        faulty = train(torch.bfloat16, partial(halve_a_heads_key_gradient, workload))
        control = worst(reference.weight_errors(faulty.weights))
        passed &= control.share > 1
        lines.append(f"a planted fault, which must be over it: {control}")
    found = "\n    ".join(lines)
    if not passed:
        raise SystemExit(found)
    return found


def rounded(losses: Sequence[float]) -> str:
    return " ".join(f"{loss:.4f}" for loss in losses)


def main() -> int:
    rehearse = make_parser(__doc__).parse_args().rehearse
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_float32_matmul_precision("highest")
    workloads = [w.for_dry_run() if rehearse else w for w in (GPT2, LLAMA_BLOCK, UNEVEN, BERT)]
    compare = partial(matches_pytorch, device="cpu" if rehearse else "cuda")
    gradients = partial(compare, steps=1, rate=GRADIENT_RATE, with_control=True)
    training = partial(compare, steps=STEPS, rate=RATE)
    return run_cases(partial(case, each) for each in workloads for case in (gradients, training))


if __name__ == "__main__":
    sys.exit(main())
