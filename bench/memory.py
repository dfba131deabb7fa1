"""Measures the memory that activations take, by schedule, recomputation and micro-batch count."""

import argparse
import sys
from dataclasses import dataclass, replace

import ours
from report import MIB, Target, print_table, print_targets
from workloads import WORKLOADS

WORKLOAD = replace(WORKLOADS["small"], warmup_steps=0, timed_steps=2)
MICRO_BATCH_COUNTS = (4, 8, 16, 32)
TARGET_SAVING = 4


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


def main() -> int:
    argparse.ArgumentParser(prog="scripts/bench memory", description=__doc__).parse_args()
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
    return print_targets(targets)


if __name__ == "__main__":
    sys.exit(main())
