"""Measures each process's peak resident memory under mpirun, from start-up to the saved model."""

import argparse
import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import ours
from report import MIB, Target, print_table, print_targets
from workloads import Workload

# The fewest blocks of width 768 that have 100 million parameters over bytes.
WORKLOAD = Workload(15, 768, 12, 256, 64, 4, warmup_steps=0, timed_steps=2)
LAYOUT = {"pp": 2, "dp": 2, "shard": "full", "threads": 1}
RANKS = 4
TARGET_SHARE = 0.35

MPIRUN = ["mpirun", "-n", str(RANKS), "--oversubscribe", "--bind-to", "none"]

# Runs a rank under GNU time, which writes its peak in KiB to a file named for the rank.
MEASURED = ["sh", "-c", 'exec env time -f %M -o "$0/$OMPI_COMM_WORLD_RANK" "$@"']


def measure_ranks(workload: Workload) -> list[tuple[int, int]]:
    """Return each rank's planned and resident bytes."""
    as_root = ["--allow-run-as-root"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory() as folder:
        run = ours.train(workload, LAYOUT, [*MPIRUN, *as_root, *MEASURED, folder])
        return [
            (memory["planned_bytes"], int(Path(folder, str(rank)).read_text()) * 1024)
            for rank, memory in enumerate(run.report["ranks"])
        ]


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench resident", description=__doc__)
    parser.add_argument("--blocks", type=int, default=WORKLOAD.layers, help="of the model")
    workload = replace(WORKLOAD, layers=parser.parse_args().blocks)

    alone = ours.train(workload, {"pp": 1, "threads": 1})
    whole = alone.peak_resident_bytes
    ranks = measure_ranks(workload)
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
    return print_targets([Target(claim, share < TARGET_SHARE)])


if __name__ == "__main__":
    sys.exit(main())
