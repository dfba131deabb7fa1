"""Holds our own layouts against each other, in turns of a fraction of a second.

They differ by a few percent, and whole runs on a shared machine by tens. So all of them train at
once, and all but one are stopped at any moment.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import ours
from machine import keep_to_cores
from report import Target, print_table, print_targets
from stagecoach_command import Options, command_line
from workloads import WORKLOADS, Workload

CORES = 2
TURN_SECONDS = 0.1
TIMED_STEPS = {"tiny": 60, "small": 8, "gpt2": 3}  # that each layout on all cores takes, at least

# One is taken alone, and the next holds the wait for the others to start.
UNTIMED_STEPS = 2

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

    def step_seconds(self) -> list[float]:
        if self.process.poll() is not None:
            raise SystemExit(f"{(self.folder / 'log').read_text()}{self.name} ended early")
        path = self.folder / "run/metrics.jsonl"
        whole_lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [json.loads(line)["seconds"] for line in whole_lines]

    def take_turn(self) -> None:
        self.process.send_signal(signal.SIGCONT)
        time.sleep(TURN_SECONDS)
        self.process.send_signal(signal.SIGSTOP)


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
    while not runner.step_seconds():
        runner.take_turn()
    return runner


def compare(name: str) -> tuple[list[list[str]], list[Target]]:
    wanted = UNTIMED_STEPS + TIMED_STEPS[name]
    workload = replace(WORKLOADS[name], timed_steps=10 * wanted)  # so that none runs out
    cores = os.sched_getaffinity(0)
    with ExitStack() as stack:
        whole = [start(stack, workload, layout, cores) for layout in (PIPELINE, *OTHERS)]
        # A neighbour may slow one core and not the other, so each gets a run.
        single = [start(stack, workload, ONE_CORE, {c}) for c in cores if name in TARGET_SPEEDUPS]
        runners = whole + single
        while min(len(runner.step_seconds()) for runner in whole) < wanted:
            for runner in runners:
                runner.take_turn()
        timed = [runner.step_seconds()[UNTIMED_STEPS:] for runner in runners]

    speeds = [workload.tokens_per_step * len(runners) * len(steps) / sum(steps) for steps in timed]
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
