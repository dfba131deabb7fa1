"""Holds our own layouts against each other, in turns of a fraction of a second.

They differ by a few percent, and whole runs on a shared machine by tens. So all of them train at
once, and all but one are stopped at any moment.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import ours
from machine import keep_to_cores
from report import Target, print_table, print_targets
from stagecoach_command import Options, command_line
from workloads import WORKLOADS, Workload

CORES = 2
TURN_SECONDS = 0.1
STEPS = {"tiny": 80, "small": 16, "gpt2": 5}  # that each layout on all cores takes, at least

PIPELINE: Options = {"pp": CORES, "threads": 1}
OTHERS: tuple[Options, ...] = ({"pp": 1, "dp": 1, "threads": CORES}, {"dp": CORES, "threads": 1})
ONE_CORE: Options = {"pp": 1, "dp": 1, "threads": 1}

TARGET_SHARE = 0.95  # of our fastest layout's speed, for the pipeline
TARGET_SPEEDUPS = {"small": 1.9}  # over one core


@dataclass
class Runner:
    name: str
    process: subprocess.Popen[bytes]
    folder: Path
    clock: list[float] = field(default_factory=lambda: [0.0])  # its own seconds, after each round
    ends: dict[int, int] = field(default_factory=dict)  # steps done, by the round that ended one

    def count_steps(self) -> int:
        if self.process.poll() is not None:
            raise SystemExit(f"{(self.folder / 'log').read_text()}{self.name} ended early")
        path = self.folder / "run/metrics.jsonl"
        return path.read_bytes().count(b"\n") if path.exists() else 0

    def take_turn(self) -> None:
        before, began = self.count_steps(), time.monotonic()
        self.process.send_signal(signal.SIGCONT)
        time.sleep(TURN_SECONDS)
        self.process.send_signal(signal.SIGSTOP)
        self.clock.append(self.clock[-1] + time.monotonic() - began)
        if (steps := self.count_steps()) > before:
            self.ends[len(self.clock) - 1] = steps

    def steps_by(self, index: int) -> float:
        """Count the step that was under way after that round by its share of rounds."""
        before = max(end for end in self.ends if end <= index)
        after = min(end for end in self.ends if end >= index)
        share = (index - before) / max(after - before, 1)
        return self.ends[before] + share * (self.ends[after] - self.ends[before])

    def steps_a_second(self, first: int, last: int) -> float:
        return (self.steps_by(last) - self.steps_by(first)) / (self.clock[last] - self.clock[first])


def start(stack: ExitStack, workload: Workload, layout: Options, cores: set[int]) -> Runner:
    """Give a run that has taken its first step, and is stopped."""
    name = ours.name_layout(workload, layout)
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    options = {**ours.options_for(workload, folder), **layout, "out": folder / "run"}
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            command_line("train", options),
            stdout=log,
            stderr=log,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
        )
    stack.enter_context(process)
    stack.callback(process.kill)
    runner = Runner(name, process, folder)
    while not runner.count_steps():
        time.sleep(TURN_SECONDS)
    process.send_signal(signal.SIGSTOP)
    return runner


def compare(name: str) -> tuple[list[list[str]], list[Target]]:
    wanted = STEPS[name]
    workload = replace(WORKLOADS[name], timed_steps=10 * wanted)  # so that none runs out
    cores = os.sched_getaffinity(0)
    with ExitStack() as stack:
        whole = [start(stack, workload, layout, cores) for layout in (PIPELINE, *OTHERS)]
        # A neighbour may slow one core and not the other, so each gets a run.
        single = [start(stack, workload, ONE_CORE, {c}) for c in cores if name in TARGET_SPEEDUPS]
        runners = whole + single
        while min(runner.count_steps() for runner in whole) < wanted:
            for runner in runners:
                runner.take_turn()

    # All are timed over the same rounds, since the machine's speed drifts.
    first = max(min(runner.ends) for runner in runners)
    last = min(max(runner.ends) for runner in runners)
    speeds = [workload.tokens_per_step * runner.steps_a_second(first, last) for runner in runners]
    rows = [
        [name, runner.name, f"{speed:,.0f}", f"{speed / max(speeds):.3f}"]
        for runner, speed in zip(runners, speeds, strict=True)
    ]
    share = speeds[0] / max(speeds)
    claim = f"{name}: --pp 2 has {share:.3f} of our fastest layout's speed, of {TARGET_SHARE}"
    targets = [Target(f"{claim} wanted", share >= TARGET_SHARE)]
    if single:
        speedup, least = speeds[0] * len(single) / sum(speeds[len(whole) :]), TARGET_SPEEDUPS[name]
        claim = f"{name}: --pp 2 is {speedup:.2f} times one core, of {least} wanted"
        targets.append(Target(claim, speedup >= least))
    return rows, targets


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench layouts", description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    options = parser.parse_args()
    keep_to_cores(CORES)
    results = [compare(name) for name in options.workloads]
    columns = ("workload", "layout", "tokens/s", "of the fastest")
    print_table(columns, [row for rows, _ in results for row in rows])
    return print_targets([target for _, targets in results for target in targets])


if __name__ == "__main__":
    sys.exit(main())
