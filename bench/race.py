"""Times trainers in turn on one workload."""

import argparse
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import ours
from report import MIB
from stagecoach_command import Options, run_program
from workloads import WORKLOADS

PEER = Path(__file__).with_name("torch_peer.py")
COLUMNS = ("workload", "trainer", "tokens/s", "spread", "ratio", "peak MiB")


@dataclass(frozen=True)
class Sample:
    tokens_per_second: float  # of the run's median step
    resident_bytes: int


def measure_ours(workload_name: str, layout: Options) -> Sample:
    workload = WORKLOADS[workload_name]
    run = ours.train(workload, layout)
    seconds = statistics.median(step["seconds"] for step in run.steps[workload.warmup_steps :])
    return Sample(workload.tokens_per_step / seconds, run.peak_resident_bytes)


def measure_peer(workload_name: str, mode: str, *more_flags: str) -> Sample:
    workload = WORKLOADS[workload_name]
    flags = ["--workload", workload_name, "--mode", mode, "--tied", *more_flags]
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


def count_of_rounds(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def make_parser(name: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"scripts/bench {name}", description=description)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=["tiny", "small"])
    parser.add_argument("--rounds", type=count_of_rounds, default=3, help="runs of each contender")
    return parser
