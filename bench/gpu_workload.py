"""What both sides train on a GPU."""

import array
import itertools
import random
from pathlib import Path

from workloads import Workload

GPT2 = Workload(12, 768, 12, 50257, 1024, 16, warmup_steps=2, timed_steps=6, micro_batch_size=16)
REHEARSAL = Workload(2, 32, 2, 257, 16, 4, warmup_steps=1, timed_steps=2, micro_batch_size=2)


def draw_tokens(workload: Workload) -> "array.array[int]":
    """One step's tokens and one more, by Zipf's law, since repeats cost an embedding time."""
    ranks = range(workload.vocab)
    weights = list(itertools.accumulate(1 / (rank + 1) for rank in ranks))
    count = workload.tokens_per_step + 1
    return array.array("H", random.Random(0).choices(ranks, cum_weights=weights, k=count))


def write_tokens(folder: Path, workload: Workload) -> Path:
    """Write them for every step, in llm.c's format."""
    tokens = draw_tokens(workload) * (workload.warmup_steps + workload.timed_steps)
    header = array.array("i", [20240520, 1, len(tokens), *[0] * 253])
    path = folder / "tokens.bin"
    path.write_bytes(header.tobytes() + tokens.tobytes())
    return path
