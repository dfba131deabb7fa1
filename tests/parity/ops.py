"""Holds each op's values and gradients against PyTorch's in float64, on seeded random arguments."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from checks import Check, equal, within_limit
from ops_draws import Arguments, Draw
from ops_runner import Runner, declarations
from ops_table import OPS, Op
from stagecoach_tokenizer import RefusedError
from tolerances import OP_TOLERANCE, tensor_distance

COVERED = ("elementwise.h", "reduction.h", "indexing.h")  # every function of these has an entry
PRECISIONS = {"f32": torch.float32, "bf16": torch.bfloat16}
CASES = 32


def widen(argument: object) -> object:
    if isinstance(argument, Tensor) and argument.is_floating_point():
        return argument.double().requires_grad_()
    return argument


def describe(arguments: Arguments) -> str:
    return ", ".join(
        f"{each.dtype}{list(each.shape)}" if isinstance(each, Tensor) else str(each)
        for each in arguments
    ).replace("torch.", "")


def promised_dtype(op: Op, arguments: Arguments, theirs: Tensor, real: torch.dtype) -> torch.dtype:
    """A dtype among the arguments comes first. Truth is u8, and indices into reals are i32."""
    if named := [each for each in arguments if isinstance(each, torch.dtype)]:
        return named[0]
    if theirs.dtype == torch.bool:
        return torch.uint8
    if theirs.is_floating_point():
        return op.dtype or real
    tensors = [each for each in arguments if isinstance(each, Tensor)]
    return torch.int32 if any(each.is_floating_point() for each in tensors) else theirs.dtype


def distances(
    runner: Runner, device: str, name: str, op: Op, d: Draw
) -> Iterator[tuple[float, str]]:
    """One case: how far each result and gradient lies from PyTorch's, and which it is."""
    arguments = op.draw(d)
    wide = [widen(each) for each in arguments]
    given = op.oracle(*wide)
    results = [given] if isinstance(given, Tensor) else list(given)
    dtypes = [promised_dtype(op, arguments, each, d.dtype) for each in results]
    dy = d.normal(results[0].shape).to(dtypes[0]) if results[0].requires_grad else None
    if dy is not None:
        results[0].backward(dy.double())

    case = f"{name}({describe(arguments)})"
    try:
        ours = runner.run(name, arguments, dy, device)
    except RefusedError as error:
        yield torch.inf, f"{case}, which fails: {error}"
        return
    for i, (own, theirs) in enumerate(zip(ours.results, results, strict=True)):
        if (own.dtype, own.shape) != (dtypes[i], theirs.shape):
            yield torch.inf, f"result {i} of {case}, which is {describe([own])}"
            return
        noise = 0 if op.exact or not own.is_floating_point() else op.noise * OP_TOLERANCE
        yield tensor_distance(own, theirs.detach(), noise), f"result {i} of {case}"

    # In 16 bits, a gradient is made of values that were rounded on the way.
    noise = max(op.noise * OP_TOLERANCE, torch.finfo(d.dtype).eps / 2)
    for i, (gradient, x) in enumerate(zip(ours.gradients, wide, strict=True)):
        if isinstance(x, Tensor) and x.requires_grad:
            expected = torch.zeros_like(x) if x.grad is None else x.grad
            found = torch.zeros_like(x) if gradient is None else gradient
            terms = results[0].numel() / max(x.numel(), 1)
            yield tensor_distance(found, expected, noise, terms), f"gradient {i} of {case}"


def compare(runner: Runner, device: str, name: str, op: Op, precision: str) -> Check:
    draws = (Draw(f"{name} {case}", PRECISIONS[precision]) for case in range(CASES))
    distance, where = max(each for d in draws for each in distances(runner, device, name, op, d))
    return within_limit(f"{name}: {precision} on the {device}", distance, f"in {where}")


def spoilt(op: Op, share: float) -> dict[str, Op]:
    """Oracles whose values alone, or whose gradients alone, are off by a share."""

    def values(*arguments: object) -> Tensor:
        y = op.oracle(*arguments)
        assert isinstance(y, Tensor)
        return y + share * y.detach()

    def gradients(*arguments: object) -> Tensor:
        y = op.oracle(*arguments)
        assert isinstance(y, Tensor)
        return y + share * (y - y.detach())

    return {"values": replace(op, oracle=values), "gradients": replace(op, oracle=gradients)}


def without_entry(names: Sequence[str]) -> list[str]:
    return [f"stc_{name}" for name in names if name not in OPS]


def checks(_folder: Path) -> Iterator[Check]:
    runner = Runner()
    for header in COVERED:
        names = list(declarations(header))
        yield Check(f"{header} declares ops", bool(names))
        yield equal(f"ops of {header} that ops_table.py lacks", without_entry(names), [])
    for device in runner.devices():
        for precision in PRECISIONS:
            for name, op in OPS.items():
                yield compare(runner, device, name, op, precision)

    for precision, share in (("f32", 2e-5), ("bf16", 0.03)):
        for what, op in spoilt(OPS["batched_matmul"], share).items():
            control = compare(runner, "CPU", "batched_matmul", op, precision)
            yield Check(f"control: {precision} {what} off by {share:g} fail", not control.passed)
