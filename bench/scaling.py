"""Grows one size of a job at a time, and holds time and memory against what the job needs."""

import argparse
import os
import random
import statistics
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import ours
import stagecoach_command
from report import MIB, Target, print_table, print_targets
from workloads import Workload

MOST_EXCESS = 1.25
FLOAT = 4
LETTERS = bytes(ord("a") + byte % 26 for byte in range(256))


@dataclass(frozen=True)
class Job:
    """A GPT-2 under 1F1B, with one thread for each rank."""

    layers: int = 4
    width: int = 128
    seq_len: int = 128
    micro_batches: int = 8
    ranks: int = 2
    replicas: int = 1
    data_bytes: int = 2 * MIB

    def workload(self) -> Workload:
        sizes = (self.layers, self.width, 4, 256, self.seq_len, self.micro_batches)
        return Workload(*sizes, warmup_steps=1, timed_steps=3)

    def needed_time(self) -> float:
        """The operations of a token, over the cores that the schedule can keep busy."""
        masked = self.layers * 6 * self.width * self.seq_len
        rounds = self.micro_batches / self.replicas
        busy = self.replicas * self.ranks * rounds / (rounds + self.ranks - 1)
        cores = min(busy, len(os.sched_getaffinity(0)))
        return (sum(self.workload().unit_flops()) - masked) / cores

    def needed_bytes(self) -> float:
        """Each replica's weights, packs and gradients, AdamW's state, and what is in flight."""
        parameters = (12 * self.layers * self.width + 256 + self.seq_len) * self.width
        rounds = self.micro_batches // self.replicas
        in_flight = statistics.mean(min(rank + 1, rounds) for rank in range(self.ranks))
        saved = in_flight * self.seq_len * self.layers * 16 * self.width
        return FLOAT * (self.replicas * (3 * parameters + saved) + 2 * parameters)


EMPTY = Job(layers=1, width=8, seq_len=8)
DEEP = Job(layers=10, micro_batches=40)
WIDE = Job(micro_batches=80, ranks=1, replicas=2)
SHORT = Job(layers=2, seq_len=256, micro_batches=4)
GROWTHS = {  # the size that grows, and the job before and after
    "layers": ("layers", Job(), 40),
    "micro-batches": ("micro_batches", Job(), 80),
    "ranks": ("ranks", DEEP, 20),
    "replicas": ("replicas", WIDE, 20),
    "data": ("data_bytes", Job(data_bytes=20_000_000), 200_000_000),
    "tokens": ("seq_len", SHORT, 4096),
}


@dataclass(frozen=True)
class Usage:
    token_seconds: float
    other_seconds: float  # before the first step and after the last
    resident_bytes: float


def measure(job: Job) -> Usage:
    workload = job.workload()
    with tempfile.TemporaryDirectory() as name:
        options = ours.options_for(workload, Path(name))
        block = random.Random(0).randbytes(MIB).translate(LETTERS)
        with Path(str(options["data"])).open("wb") as data:
            for written in range(0, job.data_bytes, MIB):
                data.write(block[: job.data_bytes - written])
        layout = {"pp": job.ranks, "dp": job.replicas, "threads": 1, "schedule": "1f1b"}
        # A child of ours starts with our own peak, which is more than a small run's.
        record = Path(name, "usage")
        timed = ["time", "--format=%e %M", f"--output={record}"]
        run = stagecoach_command.train(Path(name, "run"), {**options, **layout}, timed)
        seconds, kibibytes = map(float, record.read_text().split())
    steps = [step["seconds"] for step in run.steps]
    step = statistics.median(steps[workload.warmup_steps :])
    return Usage(step / workload.tokens_per_step, seconds - sum(steps), 1024 * kibibytes)


def compare(name: str, rounds: int, floor: float) -> tuple[list[str], Target]:
    print(name, file=sys.stderr)
    size, small, grown = GROWTHS[name]
    large = replace(small, **{size: grown})
    pairs = [(measure(small), measure(large)) for _ in range(rounds)]
    slower = statistics.median(b.token_seconds / a.token_seconds for a, b in pairs)
    larger = statistics.median(
        (b.resident_bytes - floor) / (a.resident_bytes - floor) for a, b in pairs
    )
    others = (
        statistics.median(usage.other_seconds for usage in side)
        for side in zip(*pairs, strict=True)
    )
    time_need = large.needed_time() / small.needed_time()
    memory_need = large.needed_bytes() / small.needed_bytes()
    row = [
        f"{name}, {getattr(small, size):,} to {grown:,}",
        *(f"{ratio:.2f}" for ratio in (slower, time_need, larger, memory_need)),
        " to ".join(f"{seconds:.2f}" for seconds in others),
    ]
    excesses = slower / time_need, larger / memory_need
    claim = "{}: time grows {:.2f} and memory {:.2f} times as much as the need, of {}"
    return row, Target(claim.format(name, *excesses, MOST_EXCESS), max(excesses) <= MOST_EXCESS)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench scaling", description=__doc__)
    parser.add_argument("--grow", nargs="+", choices=GROWTHS, default=list(GROWTHS))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    floor = measure(EMPTY).resident_bytes
    rows, targets = zip(
        *(compare(name, options.rounds, floor) for name in options.grow), strict=True
    )
    print_table(["growth", "time per token", "need", "memory", "need", "other seconds"], rows)
    return print_targets(targets)


if __name__ == "__main__":
    sys.exit(main())
