"""Times trainers in turn on one workload."""

import argparse
import atexit
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ours
from report import MIB
from stagecoach_command import Options
from workloads import WORKLOADS, Workload

PEER_SERVER = Path(__file__).with_name("peer_server.py")
COLUMNS = ("workload", "trainer", "tokens/s", "spread", "ratio", "peak MiB")


@dataclass(frozen=True)
class Sample:
    tokens_per_second: float
    resident_bytes: int


def measure_ours(workload: Workload, layout: Options) -> Sample:
    run = ours.train(workload, layout)
    seconds = statistics.median(step["seconds"] for step in run.steps[workload.warmup_steps :])
    return Sample(workload.tokens_per_step / seconds, run.peak_resident_bytes)


class PeerError(Exception):
    """A run of a peer failed. The next one starts afresh."""


class Peer:
    """A process that runs one of the peers when asked. What it says is shown only if it fails."""

    def __init__(self, module: str) -> None:
        self.module = module
        # The packages are installed without bytecode, and compiling it takes half a minute.
        environment = {**os.environ, "PYTHONPYCACHEPREFIX": str(Path(sys.prefix, "bytecode"))}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        environment["HF_HUB_OFFLINE"] = "1"  # or TRL would report its use
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115 - it lasts as long as the process
        self.process = subprocess.Popen(
            [sys.executable, PEER_SERVER, module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            env=environment,
            text=True,
        )
        atexit.register(self.process.communicate)

    def run(self, flags: list[str]) -> dict[str, Any]:
        assert self.process.stdin is not None
        assert self.process.stdout is not None
        print(json.dumps(flags), file=self.process.stdin, flush=True)
        if answer := self.process.stdout.readline():
            return dict(json.loads(answer))
        del PEERS[self.module]
        self.process.wait()  # for the end of its log
        self.log.seek(0)
        raise PeerError(f"{self.log.read()}failed: {self.module}.py {' '.join(flags)}")


PEERS: dict[str, Peer] = {}


def ask_peer(module: str, flags: list[str]) -> Sample:
    if module not in PEERS:
        PEERS[module] = Peer(module)
    report = PEERS[module].run(flags)
    return Sample(report["tokens_per_s"], report["peak_rss_mib"] * MIB)


def measure_peer(name: str, workload: Workload, mode: str, *more_flags: str) -> Sample:
    """The peer knows the workload's sizes by its name, and is told only the steps."""
    flags = ["--workload", name, "--mode", mode, "--tied", *more_flags]
    flags += ["--warmup", str(workload.warmup_steps), "--steps", str(workload.timed_steps)]
    if mode == "single":
        flags += ["--threads", "2"]
    # Updating the embedding row by row can pay only where a step leaves rows untouched.
    can_be_sparse = mode not in ("ddp", "fsdp") and "--compile" not in more_flags
    if can_be_sparse and workload.vocab > workload.tokens_per_step:
        flags.append("--sparse-embedding")
    return ask_peer("torch_peer", flags)


@dataclass(eq=False)
class Contender:
    name: str
    measure: Callable[[], Sample]
    samples: list[Sample] = field(default_factory=list)
    last_seconds: float = 0  # that its latest run took, from launch to exit

    def speed(self) -> float:
        return statistics.median(sample.tokens_per_second for sample in self.samples)

    def resident_bytes(self) -> int:
        return max(sample.resident_bytes for sample in self.samples)

    def cells(self, baseline: float) -> list[str]:
        speeds = [sample.tokens_per_second for sample in self.samples]
        return [
            self.name,
            f"{self.speed():,.0f}",
            f"{min(speeds):,.0f} to {max(speeds):,.0f}" if len(speeds) > 1 else "one run",
            f"{self.speed() / baseline:.2f}",
            f"{self.resident_bytes() / MIB:,.0f}",
        ]


def run_round(workload: str, contenders: list[Contender], index: int) -> None:
    """Each round turns the order round, so that a drifting machine favours nobody."""
    for contender in reversed(contenders) if index % 2 else contenders:
        began = time.monotonic()
        contender.samples.append(sample := contender.measure())
        contender.last_seconds = time.monotonic() - began
        speed = f"{sample.tokens_per_second:,.0f} tokens/s, in {contender.last_seconds:.0f} s"
        print(f"{workload}, round {index + 1}: {contender.name}: {speed}", file=sys.stderr)


def count_of_rounds(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def make_parser(
    name: str, description: str | None, workloads: list[str], choices: Collection[str] = WORKLOADS
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"scripts/bench {name}", description=description)
    parser.add_argument("--workloads", nargs="+", choices=choices, default=workloads)
    parser.add_argument("--rounds", type=count_of_rounds, default=3, help="runs of each contender")
    return parser
