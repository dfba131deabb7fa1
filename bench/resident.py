"""Measures peak resident memory beside the plan, from start-up to the saved model."""

import argparse
import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import ours
from report import MIB, Target, print_table, print_targets
from stagecoach_command import Options
from workloads import Workload

# The fewest blocks of width 768 that have 100 million parameters over bytes.
WORKLOAD = Workload(15, 768, 12, 256, 64, 4, warmup_steps=0, timed_steps=2)
LAYOUT = {"pp": 2, "dp": 2, "shard": "full", "threads": 1}
RANKS = 4
TARGET_SHARE = 0.35

# So narrow that its tensors take 7 MiB, and all else shows.
DEEP = Workload(32, 16, 2, 256, 8, 4, warmup_steps=0, timed_steps=2)
FEW, MANY, MOST = 4, 256, 4096
PIPELINE = {"pp": 2, "dp": 1, "threads": 1, "schedule": "1f1b", "recompute": "never"}
ALLOWED_GROWTH = 0.10
ALLOWED_OVER_PLAN = 0.05
ALLOWED_CONSTANT = 32 * MIB  # the code and MPI

MPIRUN = ["mpirun", "--oversubscribe", "--bind-to", "none"]

# Runs a rank under GNU time, which writes its peak in KiB to a file named for the rank.
MEASURED = ["sh", "-c", 'exec env time -f %M -o "$0/$OMPI_COMM_WORLD_RANK" "$@"']


def measure_ranks(workload: Workload, layout: Options, ranks: int) -> list[tuple[int, int]]:
    """Return each rank's planned and resident bytes."""
    as_root = ["--allow-run-as-root"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory() as folder:
        launcher = [*MPIRUN, "-n", str(ranks), *as_root, *MEASURED, folder]
        run = ours.train(workload, layout, launcher)
        return [
            (memory["planned_bytes"], int(Path(folder, str(rank)).read_text()) * 1024)
            for rank, memory in enumerate(run.report["ranks"])
        ]


def measure_threads(workload: Workload, layout: Options) -> tuple[int, int]:
    """Return the planned bytes of all ranks, and the resident bytes of their process."""
    run = ours.train(workload, layout)
    return sum(rank["planned_bytes"] for rank in run.report["ranks"]), run.peak_resident_bytes


def measure_growth(layout: dict[str, object], ranks: int) -> list[tuple[int, int]]:
    """Return the largest process at each count of micro-batches. With no ranks they are threads."""
    replicas = layout["dp"]
    assert isinstance(replicas, int)
    workloads = [replace(DEEP, micro_batches=count * replicas) for count in (FEW, MANY, MOST)]
    if not ranks:
        return [measure_threads(workload, layout) for workload in workloads]
    return [
        max(measure_ranks(workload, layout, ranks), key=lambda usage: usage[1])
        for workload in workloads
    ]


def compare_micro_batches() -> list[Target]:
    steady = {
        "1f1b, threads": measure_growth(PIPELINE, 0),
        "1f1b, mpirun": measure_growth(PIPELINE, 2),
        "1f1b, FSDP, threads": measure_growth({**PIPELINE, "dp": 2, "shard": "full"}, 0),
    }
    gpipe = {**PIPELINE, "schedule": "gpipe", "recompute": "always"}
    others = {
        "zbv, threads": measure_growth({**PIPELINE, "schedule": "zbv"}, 0),
        "gpipe, recomputing, mpirun": measure_growth(gpipe, 2),
        "gpipe, recomputing, threads": measure_growth(gpipe, 0),
    }
    print("Peak MiB of the largest process, with its plan's in brackets\n")
    print_table(
        ["micro-batches", *(f"{count:,}" for count in (FEW, MANY, MOST))],
        [
            [name, *(f"{resident / MIB:,.1f} ({planned / MIB:,.1f})" for planned, resident in row)]
            for name, row in (steady | others).items()
        ],
    )
    growth = max(many[1] / few[1] - 1 for few, many, _ in steady.values())
    rows = (steady | others).values()
    excess = max(most[1] - (1 + ALLOWED_OVER_PLAN) * most[0] for *_, most in rows)
    return [
        Target(
            f"under 1F1B, {MANY} micro-batches take {growth:.1%} more than {FEW}, "
            f"of {ALLOWED_GROWTH:.0%} allowed",
            growth <= ALLOWED_GROWTH,
        ),
        Target(
            f"{MOST:,} take {excess / MIB:.1f} MiB more than the plan and {ALLOWED_OVER_PLAN:.0%}, "
            f"of {ALLOWED_CONSTANT // MIB} allowed",
            excess <= ALLOWED_CONSTANT,
        ),
    ]


def compare_ranks(workload: Workload) -> list[Target]:
    alone = ours.train(workload, {"pp": 1, "threads": 1})
    whole = alone.peak_resident_bytes
    ranks = measure_ranks(workload, LAYOUT, RANKS)
    processes = {
        "one rank": (alone.report["ranks"][0]["planned_bytes"], whole),
        **{f"rank {rank} of {RANKS}": usage for rank, usage in enumerate(ranks)},
    }
    print(f"{alone.report['model']['parameters']:,} parameters\n")
    print_table(
        ["process", "planned MiB", "peak MiB", "share"],
        [
            [name, f"{planned / MIB:,.0f}", f"{resident / MIB:,.0f}", f"{resident / whole:.1%}"]
            for name, (planned, resident) in processes.items()
        ],
    )
    share = max(resident for _, resident in ranks) / whole
    claim = f"the largest process has {share:.1%} of one rank's, under {TARGET_SHARE:.0%} wanted"
    return [Target(claim, share < TARGET_SHARE)]


def main() -> int:
    parts = ["ranks", "micro-batches"]
    parser = argparse.ArgumentParser(prog="scripts/bench resident", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--blocks", type=int, default=WORKLOAD.layers, help="of the model in ranks")
    options = parser.parse_args()
    targets = []
    if "ranks" in options.parts:
        targets += compare_ranks(replace(WORKLOAD, layers=options.blocks))
    if "micro-batches" in options.parts:
        targets += compare_micro_batches()
    return print_targets(targets)


if __name__ == "__main__":
    sys.exit(main())
