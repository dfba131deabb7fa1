"""Times --tp 2 beside one core and PyTorch's tensor parallelism, on a batch of one row of `small`.

Then it holds a rank's memory to the degree and to the plan.
"""

import argparse
import importlib.metadata
import sys
from dataclasses import replace
from functools import partial

import ours
from machine import keep_to_cores
from race import COLUMNS, Contender, Sample, ask_peer, count_of_rounds, measure_ours, run_round
from report import MIB, Target, print_table, print_targets
from stagecoach_command import Options
from workloads import WORKLOADS

WORKLOAD = replace(WORKLOADS["small"], micro_batches=1, warmup_steps=3, timed_steps=12)
ONE_RANK: Options = {"pp": 1, "dp": 1, "threads": 1}

TARGET_SPEEDUP = 1.7  # over one core
TARGET_RATIO = 1.3  # over PyTorch's fastest mode

# What a rank may hold beyond its share, for the norms, the positions and one layer's whole input.
MEMORY_SLACK = 1.15
DEGREES = (1, 2, 4)


def measure_peer(*flags: str) -> Sample:
    steps = ["--warmup", str(WORKLOAD.warmup_steps), "--steps", str(WORKLOAD.timed_steps)]
    return ask_peer("torch_tp", ["--workload", "small", "--rows", "1", "--tied", *steps, *flags])


def compare_speeds(rounds: int, compiles: bool) -> list[Target]:
    torch = f"PyTorch {importlib.metadata.version('torch')}"
    modes: list[list[str]] = [[], ["--sequence-parallel"]]
    modes += [[*mode, "--compile"] for mode in modes if compiles]
    peers = [Contender(" ".join([torch, "tp", *m]), partial(measure_peer, *m)) for m in modes]
    two = Contender("stagecoach --tp 2", partial(measure_ours, WORKLOAD, {**ONE_RANK, "tp": 2}))
    one = Contender("stagecoach on one core", partial(measure_ours, WORKLOAD, ONE_RANK))
    exact = Contender(
        "stagecoach --tp 2 --exact",
        partial(measure_ours, WORKLOAD, {**ONE_RANK, "tp": 2, "exact": True}),
    )
    for index in range(rounds):
        run_round("small", [one, two, exact, *peers], index)

    fastest = max(peer.speed() for peer in peers)
    print_table(COLUMNS, [["small", *each.cells(fastest)] for each in (two, exact, one, *peers)])
    speedup, ratio = two.speed() / one.speed(), two.speed() / fastest
    return [
        Target(
            f"--tp 2 is {speedup:.2f} times one core, of {TARGET_SPEEDUP} wanted",
            speedup >= TARGET_SPEEDUP,
        ),
        Target(
            f"--tp 2 is {ratio:.2f} times PyTorch's, of {TARGET_RATIO} wanted",
            ratio >= TARGET_RATIO,
        ),
    ]


def compare_memory() -> list[Target]:
    """With eight heads, so that every degree divides them."""
    workload = replace(WORKLOAD, heads=8, warmup_steps=1, timed_steps=1)
    kinds = ("weight_bytes", "activation_bytes", "planned_bytes", "peak_bytes")
    held = {}
    for tp in DEGREES:
        ranks = ours.train(workload, {**ONE_RANK, "tp": tp, "recompute": "never"}).report["ranks"]
        held[tp] = {kind: max(rank[kind] for rank in ranks) for kind in kinds}
    print_table(
        ("tp", "weights MiB", "activations MiB", "planned MiB", "peak MiB"),
        [[str(tp), *(f"{held[tp][kind] / MIB:,.1f}" for kind in kinds)] for tp in DEGREES],
    )
    worst = max(held[tp][kind] * tp / held[1][kind] for tp in DEGREES for kind in kinds[:2])
    return [
        Target(
            f"a rank has {worst:.2f} times its share of weights or activations, of {MEMORY_SLACK}",
            worst <= MEMORY_SLACK,
        ),
        Target(
            "no rank takes more than was planned",
            all(each["peak_bytes"] <= each["planned_bytes"] for each in held.values()),
        ),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench tensor_parallel", description=__doc__)
    parser.add_argument("--rounds", type=count_of_rounds, default=5, help="runs of each contender")
    parser.add_argument("--compile", action="store_true", help="also try PyTorch's modes compiled")
    options = parser.parse_args()
    keep_to_cores(2)
    return print_targets(compare_speeds(options.rounds, options.compile) + compare_memory())


if __name__ == "__main__":
    sys.exit(main())
