"""How far we may lie from the reference. A distance is a share of its limit: at most 1."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

EPSILON = torch.finfo(torch.float32).eps  # 1.2e-7
SMALLEST = torch.finfo(torch.float32).tiny  # so that a zero which stays one is no 0 / 0

# A loss or a norm sums many terms, whose roundings mostly cancel. A norm is of gradients, which
# have been through the model twice.
LOSS_TOLERANCE = 8 * EPSILON
NORM_TOLERANCE = 32 * EPSILON

# One element of a gradient is a sum over the batch whose terms cancel, so its error is relative to
# the tensor's large elements and not to itself.
UPDATE_TOLERANCE = 256 * EPSILON

# One op in f32 may sum a hundred terms, or call a function that is good to a few units.
OP_TOLERANCE = 8 * EPSILON


def worst(shares: list[float]) -> float:
    """Unlike max(), this lets no NaN through."""
    return torch.tensor(shares).max().item()


def scalar_distance(ours: list[float], theirs: list[float], tolerance: float) -> float:
    return worst([abs(a - b) / (tolerance * abs(b)) for a, b in zip(ours, theirs, strict=True)])


def tensor_distance(ours: Tensor, theirs: Tensor, noise: float, terms: float = 1) -> float:
    """The worst element of an op's result, which is never NaN.

    An element may be off by its own rounding, and by `noise` times the size of what may have
    cancelled in it: the tensor's largest element, plus the sum of `terms` numbers of about 1.
    What is not finite must be the same on both sides.
    """
    rounding = torch.finfo(ours.dtype).eps / 2 if ours.is_floating_point() else 0
    found, expected = ours.detach().double(), theirs.double()
    if not found.numel():
        return 0
    largest = expected.nan_to_num(0, 0, 0).abs().max()
    limit = rounding * expected.abs() + noise * (largest + max(terms, 1) ** 0.5) + SMALLEST
    same = (found == expected) | (found.isnan() & expected.isnan())
    shares = ((found - expected).abs() / limit).nan_to_num(torch.inf, torch.inf)
    return float(shares.masked_fill(same, 0).max())


def weight_distances(
    ours: nn.Module, theirs: nn.Module, start: Mapping[str, Tensor], steps: int
) -> dict[str, float]:
    """The worst element of each tensor.

    A few steps hardly move a weight, so a limit relative to the weight would pass a wrong gradient.
    This one is relative to the tensor's largest change, plus the rounding of each step's store.
    """

    def distance(name: str, expected: Tensor) -> float:
        # Softmax ignores BERT's key bias, whose gradient is rounding alone. It is measured by the
        # query's, as in GPT-2, where the two are one tensor.
        gauge = name.replace(".key.bias", ".query.bias")
        change = (theirs.get_parameter(gauge) - start[gauge]).abs().max()
        limit = UPDATE_TOLERANCE * change + steps * EPSILON * expected.abs() + SMALLEST
        return float(((ours.get_parameter(name) - expected).abs() / limit).max().item())

    return {name: distance(name, expected) for name, expected in theirs.named_parameters()}
