"""Measures what saving costs in throughput, memory over a long run, and how --time-limit is kept."""

import argparse
import os
import random
import statistics
import string
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import stagecoach_command
from race import count_of_rounds
from report import MIB, Target, print_table, print_targets
from stagecoach_command import Options

SAVE_EVERY = 10
TARGET_COST = 0.03

# The first ten steps have no save beside them, and are left out.
TIMED_STEPS = 20

LONG_STEPS = 10_000
WATCHED_STEPS = range(1_000, LONG_STEPS + 1, 1_000)
TARGET_GROWTH_BYTES = MIB // 4  # so a leak of 30 bytes a step, or 300 a save, would show

TIME_LIMIT_SECONDS = 10


def seconds_of_steps(folder: Path, options: Options, save_every: int | str) -> float:
    """A step's time includes the start of the save before it, and the share of the cores it takes."""
    length = {"steps": SAVE_EVERY + TIMED_STEPS, "save-every": save_every}
    run = stagecoach_command.train(folder / "timed", {**options, **length})
    return sum(step["seconds"] for step in run.steps[SAVE_EVERY:])


def measure_cost(folder: Path, options: Options, rounds: int) -> Target:
    samples: dict[int | str, list[float]] = {"never": [], SAVE_EVERY: []}
    for index in range(rounds):
        for every in reversed(samples) if index % 2 else samples:
            print(f"round {index + 1} of {rounds}: --save-every {every}", file=sys.stderr)
            samples[every].append(seconds_of_steps(folder, options, every))
    print_table(
        ["`--save-every`", f"seconds for {TIMED_STEPS} steps", "spread"],
        [
            [str(every), f"{statistics.mean(times):.2f}", f"{min(times):.2f} to {max(times):.2f}"]
            for every, times in samples.items()
        ],
    )
    cost = 1 - sum(samples["never"]) / sum(samples[SAVE_EVERY])
    claim = f"saving costs {cost:.1%} of the throughput, under {TARGET_COST:.0%} wanted"
    return Target(claim, cost < TARGET_COST)


def resident_bytes(process: int) -> int:
    """From the page tables, since the counters of /proc/PID/status may be some pages behind."""
    rollup = Path(f"/proc/{process}/smaps_rollup").read_text()
    return int(rollup.split("Rss:")[1].split()[0]) * 1024


def watch_memory(folder: Path, data: Path) -> dict[int, int]:
    """Give the least resident memory on the way to each watched step, which is that between saves."""
    config = stagecoach_command.write_gpt2_config(
        folder, vocab_size=256, n_positions=16, n_embd=16, n_head=1, n_layer=1
    )
    metrics = folder / "long" / "metrics.jsonl"
    words = [str(stagecoach_command.COMMAND), "train", f"--model={config}", f"--data={data}"]
    words += [f"--out={metrics.parent}", "--steps=1000000000", f"--save-every={SAVE_EVERY}"]
    words += ["--batch-size=4", "--pp=2", "--device=cpu"]
    least: dict[int, int] = {}
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not metrics.exists():
            time.sleep(0.005)
        with metrics.open("rb") as lines:
            step = 0
            for watched in WATCHED_STEPS:
                seen = []
                while step < watched:
                    time.sleep(0.01)
                    if process.poll() is not None:
                        raise SystemExit(f"status {process.returncode}: {' '.join(words)}")
                    step += lines.read().count(b"\n")
                    seen.append(resident_bytes(process.pid))
                least[watched] = min(seen[len(seen) // 2 :])
        process.terminate()
    return least


def measure_memory(folder: Path, data: Path) -> Target:
    least = watch_memory(folder, data)
    print_table(
        ["step", *(f"{step:,}" for step in least)],
        [["resident MiB", *(f"{size / MIB:.2f}" for size in least.values())]],
    )
    growth = least[WATCHED_STEPS[-1]] - least[WATCHED_STEPS[0]]
    claim = f"memory grows by {growth // 1024} KiB, under {TARGET_GROWTH_BYTES // 1024} wanted"
    return Target(claim, growth < TARGET_GROWTH_BYTES)


def measure_time_limit(folder: Path, options: Options) -> Target:
    began = time.perf_counter()
    limited = {**options, "steps": 10**9, "time-limit": f"{TIME_LIMIT_SECONDS}s"}
    stagecoach_command.train(folder / "limited", limited)
    seconds = time.perf_counter() - began
    claim = f"under --time-limit {TIME_LIMIT_SECONDS}s the command ends after {seconds:.1f} s"
    return Target(claim, seconds < TIME_LIMIT_SECONDS)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench saving", description=__doc__)
    parser.add_argument("--rounds", type=count_of_rounds, default=2, help="runs of each kind")
    parser.add_argument("--batch-size", type=int, default=8, help="rows in a step of `small`")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as name:
        folder = Path(name)
        data = folder / "data.txt"
        data.write_text("".join(random.Random(0).choices(string.printable, k=MIB)))
        small = {"model": "small", "data": data, "pp": 2, "device": "cpu"}
        options = {**small, "batch-size": arguments.batch_size}
        return print_targets(
            [
                measure_cost(folder, options, arguments.rounds),
                measure_memory(folder, data),
                measure_time_limit(folder, options),
            ]
        )


if __name__ == "__main__":
    sys.exit(main())
