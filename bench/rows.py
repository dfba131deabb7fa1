"""Holds the time for a token against its arithmetic, as rows grow to 4,096 tokens."""

import argparse
import sys
from dataclasses import replace
from functools import partial

from race import Contender, count_of_rounds, measure_ours, run_round
from report import MIB, Target, print_table, print_targets
from workloads import WORKLOADS, Workload

LENGTHS = (256, 1024, 4096)
LAYOUT = {"pp": 1, "dp": 1, "threads": 2}  # one row is a whole step at the longest
ALLOWED_EXCESS = 0.1


def workload_of(length: int) -> Workload:
    """`small`, with as many tokens in a step at every length."""
    rows = LENGTHS[-1] // length
    return replace(
        WORKLOADS["small"], seq_len=length, micro_batches=rows, warmup_steps=1, timed_steps=3
    )


def needed_flops(workload: Workload) -> int:
    """For each token. Causal attention has half the scores, in two products and five back."""
    weights = 12 * workload.layers * workload.width**2 + workload.width * workload.vocab
    return 6 * weights + 7 * workload.layers * workload.width * workload.seq_len


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench rows", description=__doc__)
    parser.add_argument("--rounds", type=count_of_rounds, default=3, help="runs at each length")
    rounds = parser.parse_args().rounds
    workloads = [workload_of(length) for length in LENGTHS]
    runs = [Contender(f"{w.seq_len:,}", partial(measure_ours, w, LAYOUT)) for w in workloads]
    for index in range(rounds):
        run_round("small", runs, index)

    times = [runs[0].speed() / run.speed() for run in runs]
    needs = [needed_flops(workload) / needed_flops(workloads[0]) for workload in workloads]
    print_table(
        ["tokens a row", "tokens/s", "time a token", "arithmetic a token", "peak MiB"],
        [
            [
                run.name,
                f"{run.speed():,.0f}",
                f"{time:.2f}",
                f"{need:.2f}",
                f"{run.resident_bytes() / MIB:,.0f}",
            ]
            for run, time, need in zip(runs, times, needs, strict=True)
        ],
    )
    excess = times[-1] / needs[-1] - 1
    claim = f"time grows {excess:+.1%} beyond the arithmetic, of {ALLOWED_EXCESS:.0%} allowed"
    return print_targets([Target(claim, excess <= ALLOWED_EXCESS)])


if __name__ == "__main__":
    sys.exit(main())
