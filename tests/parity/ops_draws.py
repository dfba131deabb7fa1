"""Seeded random arguments for ops."""

import random
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor

Shape = Sequence[int]
Arguments = Sequence[object]
T = TypeVar("T")

SHORT = (1, 2, 3, 5)
LONG = (4, 7, 16, 17, 33, 67, 130)  # on both sides of a vector, a warp and a tile
IGNORE = -100


class Draw:
    """Real tensors come in `dtype`. The same seed gives the same shapes in every dtype."""

    def __init__(self, seed: str, dtype: torch.dtype) -> None:
        self.random = random.Random(seed)
        self.generator = torch.Generator().manual_seed(self.random.getrandbits(63))
        self.dtype = dtype

    def choice(self, *options: T) -> T:
        return self.random.choice(options)

    def shape(
        self, least_axes: int = 0, most_axes: int = 4, *, may_be_empty: bool = False
    ) -> Shape:
        """One of its axes is long."""
        sizes = [self.choice(*SHORT) for _ in range(self.random.randint(least_axes, most_axes))]
        if sizes:
            empty = may_be_empty and self.random.random() < 0.1
            sizes[self.random.randrange(len(sizes))] = 0 if empty else self.choice(*LONG)
        return sizes

    def part_of(self, shape: Shape) -> Shape:
        """A shape that broadcasts to this one."""
        first = self.choice(0, self.random.randint(0, len(shape)))
        return [self.choice(size, size, 1) for size in shape[first:]]

    def axis(self, shape: Shape) -> int:
        return self.random.randrange(-len(shape), len(shape))

    # ---- Tensors

    def normal(self, shape: Shape, deviation: float = 1) -> Tensor:
        return (deviation * torch.randn(shape, generator=self.generator)).to(self.dtype)

    def positive(self, shape: Shape) -> Tensor:
        return (0.25 + 4 * torch.rand(shape, generator=self.generator)).to(self.dtype)

    def nonzero(self, shape: Shape) -> Tensor:
        return torch.where(self.mask(shape).bool(), 1, -1) * self.positive(shape)

    def steps(self, shape: Shape) -> Tensor:
        """Multiples of a half from -2 to 2, which meet each other and the kinks of functions."""
        return (torch.randint(-4, 5, shape, generator=self.generator) / 2).to(self.dtype)

    def edges(self, shape: Shape) -> Tensor:
        edges = torch.tensor([0, -0.0, 1, -1, 2, -0.5, torch.inf, -torch.inf, torch.nan])
        return edges[torch.randint(len(edges), shape, generator=self.generator)].to(self.dtype)

    def indices(self, shape: Shape, limit: int) -> Tensor:
        dtype = self.choice(torch.int32, torch.int64)
        return torch.randint(limit, shape, generator=self.generator).to(dtype)

    def mask(self, shape: Shape) -> Tensor:
        return torch.randint(2, shape, generator=self.generator).to(torch.uint8)

    def numbers(self, *shapes: Shape) -> list[Tensor]:
        """Tensors of one dtype: mostly reals, with or without ties, and sometimes integers."""
        make = self.choice(self.normal, self.normal, self.steps, None)
        if make:
            return [make(shape) for shape in shapes]
        dtype = self.choice(torch.int32, torch.int64)
        return [(2 * self.steps(shape)).to(dtype) for shape in shapes]


# ---- The arguments that several ops take


def real(d: Draw) -> Arguments:
    return [d.choice(d.normal, d.steps)(d.shape(may_be_empty=True)) * 2]


def positive(d: Draw) -> Arguments:
    return [d.positive(d.shape(may_be_empty=True))]


def number(d: Draw) -> Arguments:
    return d.numbers(d.shape(may_be_empty=True))


def shapes_that_broadcast(d: Draw, count: int) -> list[Shape]:
    shape = d.shape(may_be_empty=True)
    return [d.part_of(shape) for _ in range(count)]


def two_numbers(d: Draw) -> Arguments:
    return d.numbers(*shapes_that_broadcast(d, 2))


def or_edges(usual: Callable[[Draw], Arguments], count: int = 1) -> Callable[[Draw], Arguments]:
    """Now and then, so many tensors of zeros, infinities and NaN take the usual ones' place."""

    def draw(d: Draw) -> Arguments:
        return usual(d) if d.choice(True, True, False) else [d.edges([130]) for _ in range(count)]

    return draw


def along_axis(d: Draw) -> tuple[Tensor, int]:
    """Some are half masked, and some have a few entries that are no numbers."""
    shape = d.shape(1)
    x = d.choice(d.normal, d.steps)(shape) * 2
    chance, filler = d.choice((0, 0.0), (0, 0.0), (0.5, -torch.inf), (0.05, torch.nan))
    return x.masked_fill(torch.rand(shape, generator=d.generator) < chance, filler), d.axis(shape)


def reduction(d: Draw) -> Arguments:
    return *along_axis(d), d.choice(False, True)


# ---- Those of one op each


def quotient(d: Draw) -> Arguments:
    a, b = shapes_that_broadcast(d, 2)
    return d.normal(a), d.nonzero(b)


def two_of_one_shape(d: Draw) -> Arguments:
    shape = d.shape(may_be_empty=True)
    return d.normal(shape, 2), d.normal(shape)


def where(d: Draw) -> Arguments:
    mask, a, b = shapes_that_broadcast(d, 3)
    return d.mask(mask), *d.choice(d.numbers(a, b), [d.edges(a), d.edges(b)])


def broadcast(d: Draw) -> Arguments:
    shape = d.shape(0, 6, may_be_empty=True)
    return d.numbers(d.part_of(shape), shape)


def cast(d: Draw) -> Arguments:
    x = d.choice(d.mask(d.shape()), *d.numbers(d.shape(may_be_empty=True)))
    integers = [] if x.is_floating_point() else [torch.uint8, torch.int32, torch.int64]
    return x, d.choice(torch.float32, torch.float64, d.dtype, *integers)


def clamp(d: Draw) -> Arguments:
    bounds = d.choice((-1, 1), (0, torch.inf), (-torch.inf, 2), (1, 1), (1, -1))
    return *or_edges(number)(d), *bounds


def power(d: Draw) -> Arguments:
    exponent = d.choice(0, 1, 2, 3, 4, -1, -2, 0.5, -0.5, 0.25, 1.5, -1.75)
    x = or_edges(lambda d: [d.nonzero(d.shape(may_be_empty=True))])(d)
    return *x, exponent


def top_k(d: Draw) -> Arguments:
    x, axis = along_axis(d)
    return x, d.random.randint(1, x.shape[axis]), axis


def cross_entropy(d: Draw) -> Arguments:
    shape = d.shape(1)
    targets = d.indices(shape[:-1], shape[-1])
    ignored = targets.masked_fill((d.mask(shape[:-1]) & d.mask(shape[:-1])).bool(), IGNORE)
    probabilities = d.normal(shape).softmax(-1)
    logits, smoothing = d.normal(shape, 2), d.choice(0, 0.1, 1)
    if smoothing < 1 and d.choice(False, False, True):
        logits[..., 1::3] = -torch.inf
    return logits, d.choice(ignored, probabilities), smoothing


def permute(d: Draw) -> Arguments:
    shape = d.shape(0, 6, may_be_empty=True)
    order = d.random.sample(range(len(shape)), len(shape))
    return *d.numbers(shape), [d.choice(axis, axis - len(shape)) for axis in order]


def transpose(d: Draw) -> Arguments:
    shape = d.shape(1, 5, may_be_empty=True)
    return *d.numbers(shape), d.axis(shape), d.axis(shape)


def scatter(d: Draw) -> Arguments:
    """Now and then an operand is longer than the indices."""
    shape = d.shape(1)
    axis = d.axis(shape)
    longer = [[size + d.choice(0, 0, 0, 1) for size in shape] for _ in range(2)]
    longer[0][axis] = d.choice(*SHORT, *LONG)
    x, source = d.numbers(*longer)
    return x, axis, d.indices(shape, x.shape[axis]), source


def matmul(d: Draw) -> Arguments:
    leading = [d.choice(*SHORT) for _ in range(3)]
    m, k, n = (d.choice(*SHORT, *LONG) for _ in range(3))
    a = d.choice([k], *3 * [[*d.part_of(leading), m, k]])
    b = d.choice([k], *3 * [[*d.part_of(leading), k, n]])
    return d.normal(a), d.normal(b)
