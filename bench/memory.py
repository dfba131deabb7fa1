"""Measures activations under each schedule, and what recomputation saves and costs."""

import argparse
import sys
from dataclasses import dataclass, replace
from functools import partial

import ours
from race import Contender, count_of_rounds, measure_ours, run_round
from report import MIB, Target, print_table, print_targets
from workloads import WORKLOADS

WORKLOAD = replace(WORKLOADS["small"], warmup_steps=0, timed_steps=2)
MICRO_BATCH_COUNTS = (4, 8, 16, 32)
TARGET_SAVING = 4

TWELVE_BLOCKS = replace(WORKLOADS["small"], layers=12, vocab=256, micro_batches=4, warmup_steps=1)
ONE_RANK = {"pp": 1, "dp": 1, "threads": 1}
# For each mode: the share of the activations that it may keep, and the time that it may add.
ALLOWED = {"selective": (0.7, 0.1), "always": (0.25, 0.4)}


@dataclass(frozen=True)
class Usage:
    """Bytes, over both ranks."""

    schedule: str
    recompute: str
    micro_batches: int
    activations: int
    allocated: int
    resident: int

    def cells(self) -> list[str]:
        sizes = (f"{size / MIB:,.1f}" for size in (self.activations, self.allocated, self.resident))
        return [self.schedule, self.recompute, str(self.micro_batches), *sizes]


def measure(schedule: str, recompute: str, micro_batches: int) -> Usage:
    print(f"{schedule}, recompute {recompute}, {micro_batches} micro-batches", file=sys.stderr)
    layout = {"pp": 2, "threads": 1, "schedule": schedule, "recompute": recompute}
    run = ours.train(replace(WORKLOAD, micro_batches=micro_batches), layout)
    activations, allocated = (
        sum(rank[key] for rank in run.report["ranks"]) for key in ("activation_bytes", "peak_bytes")
    )
    return Usage(
        schedule, recompute, micro_batches, activations, allocated, run.peak_resident_bytes
    )


def compare_schedules() -> list[Target]:
    steady = [measure("1f1b", "never", count) for count in MICRO_BATCH_COUNTS]
    kept, *recomputed = (
        measure("gpipe", recompute, WORKLOAD.micro_batches)
        for recompute in ("never", "except-last", "always")
    )
    print_table(
        ["schedule", "recompute", "micro-batches", "activation MiB", "allocated MiB", "peak MiB"],
        [usage.cells() for usage in (*steady, kept, *recomputed)],
    )

    growth = max(usage.activations for usage in steady) - steady[0].activations
    targets = [Target(f"1f1b: activations grow by {growth:,} bytes, of 0 wanted", growth == 0)]
    for usage in recomputed:
        saving = kept.activations / usage.activations
        claim = f"gpipe, {usage.recompute}: {saving:.1f} times less, of {TARGET_SAVING} wanted"
        targets.append(Target(claim, saving >= TARGET_SAVING))
    return targets


def compare_on_one_rank(rounds: int) -> list[Target]:
    layouts = {mode: {**ONE_RANK, "recompute": mode} for mode in ("never", *ALLOWED)}
    runs = [
        Contender(mode, partial(measure_ours, TWELVE_BLOCKS, layout))
        for mode, layout in layouts.items()
    ]
    for index in range(rounds):
        run_round("12 blocks", runs, index)
    sizes = [
        ours.plan(TWELVE_BLOCKS, layout)["ranks"][0]["activation_bytes"]
        for layout in layouts.values()
    ]

    rows, targets = [], []
    for run, size in zip(runs, sizes, strict=True):
        kept, added = size / sizes[0], runs[0].speed() / run.speed() - 1
        memory = [f"{size / MIB:,.1f}", f"{kept:.1%}", f"{run.resident_bytes() / MIB:,.1f}"]
        rows.append([run.name, *memory, f"{run.speed():,.0f}", f"{added:+.1%}"])
        if run.name in ALLOWED:
            most_kept, most_added = ALLOWED[run.name]
            claim = (
                f"one rank, {run.name}: keeps {kept:.1%} for {added:+.1%} time, "
                f"of {most_kept:.0%} and {most_added:+.0%} allowed"
            )
            targets.append(Target(claim, kept <= most_kept and added <= most_added))
    print_table(["recompute", "activation MiB", "kept", "peak MiB", "tokens/s", "time"], rows)
    return targets


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench memory", description=__doc__)
    parser.add_argument("--rounds", type=count_of_rounds, default=3, help="timed runs of each mode")
    rounds = parser.parse_args().rounds
    return print_targets([*compare_schedules(), *compare_on_one_rank(rounds)])


if __name__ == "__main__":
    sys.exit(main())
