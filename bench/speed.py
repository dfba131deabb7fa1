"""Times Stagecoach and PyTorch in turn on the same work, with two compute threads each."""

import argparse
import importlib.metadata
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import ours
from report import MIB, Target, print_table, print_targets
from stagecoach_command import Options, run_program
from workloads import WORKLOADS

PEER = Path(__file__).with_name("torch_peer.py")
PIPELINES = ("gpipe", "1f1b", "interleaved", "zbv")
OTHER_MODES = ("single", "ddp", "fsdp")

# Our --pp 2 over PyTorch's fastest pipeline.
TARGET_RATIOS = {"tiny": 1.5, "small": 1.0}


@dataclass(frozen=True)
class Sample:
    tokens_per_second: float  # of the run's median step
    resident_bytes: int


def measure_ours(workload_name: str, layout: Options) -> Sample:
    workload = WORKLOADS[workload_name]
    run = ours.train(workload, layout)
    seconds = statistics.median(step["seconds"] for step in run.steps[workload.warmup_steps :])
    return Sample(workload.tokens_per_step / seconds, run.peak_resident_bytes)


def measure_peer(workload_name: str, mode: str) -> Sample:
    workload = WORKLOADS[workload_name]
    flags = ["--workload", workload_name, "--mode", mode, "--tied"]
    if mode == "single":
        flags += ["--threads", "2"]
    # Updating the embedding row by row can pay only where a step leaves rows untouched.
    if mode not in ("ddp", "fsdp") and workload.vocab > workload.tokens_per_step:
        flags.append("--sparse-embedding")
    report = run_program([sys.executable, str(PEER), *flags]).report
    return Sample(report["tokens_per_s"], report["peak_rss_mib"] * MIB)


@dataclass
class Contender:
    name: str
    measure: Callable[[], Sample]
    samples: list[Sample] = field(default_factory=list)

    def speed(self) -> float:
        return statistics.median(sample.tokens_per_second for sample in self.samples)

    def cells(self, baseline: float) -> list[str]:
        speeds = [sample.tokens_per_second for sample in self.samples]
        return [
            self.name,
            f"{self.speed():,.0f}",
            f"{min(speeds):,.0f} to {max(speeds):,.0f}",
            f"{self.speed() / baseline:.2f}",
            f"{max(sample.resident_bytes for sample in self.samples) / MIB:,.0f}",
        ]


def race(workload: str, contenders: list[Contender], rounds: int) -> None:
    """Alternate, and turn the order round each time, so that a drifting machine favours nobody."""
    for index in range(rounds):
        for contender in reversed(contenders) if index % 2 else contenders:
            print(f"{workload}, round {index + 1} of {rounds}: {contender.name}", file=sys.stderr)
            contender.samples.append(contender.measure())


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench speed", description=__doc__)
    add = parser.add_argument
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(TARGET_RATIOS))
    add("--rounds", type=int, default=3, help="runs of each contender")
    add("--also", nargs="+", choices=OTHER_MODES, default=[], help="more of PyTorch's modes")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    return options


def main() -> int:
    options = parse_options()
    torch = f"PyTorch {importlib.metadata.version('torch')}"
    rows, targets = [], []
    for workload in options.workloads:
        staged, threaded = (
            Contender(
                f"stagecoach --pp {ranks} --threads {threads}",
                partial(measure_ours, workload, {"pp": ranks, "threads": threads}),
            )
            for ranks, threads in ((2, 1), (1, 2))
        )
        peers = {
            mode: Contender(f"{torch} {mode}", partial(measure_peer, workload, mode))
            for mode in (*PIPELINES, *options.also)
        }
        contenders = [staged, threaded, *peers.values()]
        race(workload, contenders, options.rounds)

        baseline = max(peers[mode].speed() for mode in PIPELINES)
        rows += [[workload, *contender.cells(baseline)] for contender in contenders]
        if wanted := TARGET_RATIOS.get(workload):
            ratio = staged.speed() / baseline
            claim = f"{workload}: {ratio:.2f} times PyTorch's fastest pipeline, of {wanted} wanted"
            targets.append(Target(claim, ratio >= wanted))

    print_table(["workload", "trainer", "tokens/s", "spread", "ratio", "peak MiB"], rows)
    return print_targets(targets)


if __name__ == "__main__":
    sys.exit(main())
