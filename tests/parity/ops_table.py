"""What PyTorch has for each of our ops, and how to draw arguments for it."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

import ops_draws as draws
from ops_draws import Arguments, Draw


@dataclass(frozen=True)
class Op:
    """Both sides get the same arguments, in the order of the header and without the graph.

    PyTorch gets reals as float64. A tensor may stand for an `stc_type` or for host memory.
    """

    oracle: Callable[..., Tensor | tuple[Tensor, ...]]
    draw: Callable[[Draw], Arguments]
    exact: bool = False  # its results have no error but their one rounding
    noise: float = 1  # times the usual limit in f32
    dtype: torch.dtype | None = None  # of a real result, if that is not its operands'


def clamp(x: Tensor, low: float, high: float) -> Tensor:
    """A bound that is a float would make PyTorch's integers floats."""
    if x.is_floating_point():
        return x.clamp(low, high)
    return x.clamp(None if low == -torch.inf else low, None if high == torch.inf else high)


def top_k(x: Tensor, k: int, axis: int) -> tuple[Tensor, ...]:
    """torch.topk promises no order among equals."""
    return tuple(each.narrow(axis, 0, k) for each in x.sort(dim=axis, descending=True, stable=True))


def cross_entropy_each(logits: Tensor, targets: Tensor, smoothing: float) -> Tensor:
    rows = logits.reshape(-1, logits.shape[-1])
    flat = targets.reshape(rows.shape) if targets.is_floating_point() else targets.flatten().long()
    losses = functional.cross_entropy(rows, flat, reduction="none", label_smoothing=smoothing)
    return losses.reshape(logits.shape[:-1])


def scatter_add(x: Tensor, axis: int, indices: Tensor, source: Tensor) -> Tensor:
    """PyTorch takes a longer source too, but has no gradient for it."""
    return x.scatter_add(axis, indices.long(), source[tuple(map(slice, indices.shape))])


# By the function's name without `stc_`.
OPS = {
    # graph.h and elementwise.h
    "add": Op(torch.add, draws.two_numbers, exact=True),
    "subtract": Op(torch.subtract, draws.two_numbers, exact=True),
    "multiply": Op(torch.multiply, draws.two_numbers, exact=True),
    "divide": Op(torch.divide, draws.or_edges(draws.quotient, 2), exact=True),
    "maximum": Op(torch.maximum, draws.or_edges(draws.two_numbers, 2), exact=True),
    "minimum": Op(torch.minimum, draws.or_edges(draws.two_numbers, 2), exact=True),
    "less": Op(torch.less, draws.or_edges(draws.two_numbers, 2)),
    "less_equal": Op(torch.less_equal, draws.or_edges(draws.two_numbers, 2)),
    "greater": Op(torch.greater, draws.or_edges(draws.two_numbers, 2)),
    "greater_equal": Op(torch.greater_equal, draws.or_edges(draws.two_numbers, 2)),
    "equal": Op(torch.eq, draws.or_edges(draws.two_numbers, 2)),
    "not_equal": Op(torch.ne, draws.or_edges(draws.two_numbers, 2)),
    "where": Op(lambda mask, a, b: torch.where(mask.bool(), a, b), draws.where, exact=True),
    "broadcast_to": Op(lambda x, like: x.expand(like.shape), draws.broadcast, exact=True),
    "scalar_like": Op(
        lambda x, number: torch.tensor(number, dtype=x.dtype),
        lambda d: [*draws.number(d), d.choice(0, -100, 3)],
        exact=True,
    ),
    "cast": Op(
        lambda x, dtype: x.double() if dtype.is_floating_point else x.to(dtype),
        draws.cast,
        exact=True,
    ),
    "negate": Op(torch.negative, draws.or_edges(draws.number), exact=True),
    "abs": Op(torch.abs, draws.or_edges(draws.number), exact=True),
    "sign": Op(torch.sign, draws.or_edges(draws.number), exact=True),
    "clamp": Op(clamp, draws.clamp, exact=True),
    "scale": Op(torch.multiply, lambda d: [*draws.real(d), d.choice(0, -0.3, 7)]),
    "power": Op(torch.pow, draws.power),
    "exp": Op(torch.exp, draws.or_edges(draws.real)),
    "log": Op(torch.log, draws.or_edges(draws.positive)),
    "sqrt": Op(torch.sqrt, draws.or_edges(draws.positive), exact=True),
    "log_sigmoid": Op(functional.logsigmoid, draws.or_edges(draws.real)),
    "relu": Op(torch.relu, draws.real, exact=True),
    "gelu": Op(functional.gelu, draws.real),
    "gelu_tanh": Op(lambda x: functional.gelu(x, approximate="tanh"), draws.real),
    "silu": Op(functional.silu, draws.real),
    "sigmoid": Op(torch.sigmoid, draws.real),
    "tanh": Op(torch.tanh, draws.real),
    "swiglu": Op(lambda gate, up: functional.silu(gate) * up, draws.two_of_one_shape),
    # reduction.h
    "softmax": Op(torch.softmax, draws.along_axis),
    "log_softmax": Op(torch.log_softmax, draws.along_axis),
    "sum_over": Op(torch.sum, draws.reduction),
    "mean_over": Op(torch.mean, draws.reduction),
    "max_over": Op(lambda *given: torch.max(*given).values, draws.reduction, exact=True),
    "argmax": Op(torch.argmax, draws.reduction),
    "top_k": Op(top_k, draws.top_k, exact=True),
    "cross_entropy_each": Op(cross_entropy_each, draws.cross_entropy, dtype=torch.float32),
    # indexing.h
    "permute": Op(torch.permute, draws.permute, exact=True),
    "transpose": Op(torch.transpose, draws.transpose, exact=True),
    "gather": Op(
        lambda x, axis, at: x.gather(axis, at.long()), lambda d: draws.scatter(d)[:3], exact=True
    ),
    "scatter_add": Op(scatter_add, draws.scatter),
    "constant": Op(lambda _, data: data.detach(), lambda d: 2 * [*draws.number(d)], exact=True),
    # ops.h
    # An output is one chain of up to some thousand terms, whose error grows with its length.
    "batched_matmul": Op(torch.matmul, draws.matmul, noise=4),
}
