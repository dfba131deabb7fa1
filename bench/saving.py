"""Measures what saving costs, memory over a long run, and how --time-limit is kept."""

import argparse
import json
import os
import random
import statistics
import string
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

import stagecoach_command
from report import MIB, Target, print_table, print_targets
from stagecoach_command import Options

SAVE_EVERY = 10
TARGET_COST = 0.03

# A save must be over within this many steps. The rest of the ten then show the speed without one.
BUSY_STEPS = 5

LONG_STEPS = 10_000
WATCH_EVERY = 1_000
TARGET_GROWTH_BYTES = MIB // 4  # so a leak of 30 bytes a step, or 300 a save, would show

TIME_LIMIT_SECONDS = 10


def follow(run: Path, options: Options, pause: float) -> Generator[tuple[int, int], None, None]:
    """Train and save until closed. After each pause, give the process and its count of steps."""
    options = {**options, "out": run, "steps": 10**9, "save-every": SAVE_EVERY, "keep": 1}
    words = [str(stagecoach_command.COMMAND), "train", "--token-cache=off"]
    words += [f"--{name}={value}" for name, value in options.items()]
    metrics = run / "metrics.jsonl"
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            step = size = 0
            while True:
                time.sleep(pause)
                if process.poll() is not None:
                    raise SystemExit(f"status {process.returncode}: {' '.join(words)}")
                if metrics.exists():
                    with metrics.open("rb") as lines:
                        lines.seek(size)
                        step += lines.read().count(b"\n")
                        size = lines.tell()
                yield process.pid, step
        finally:
            process.kill()


def measure_cost(run: Path, options: Options, least_seconds: float) -> Target:
    """Compare steps that lie seconds apart in one run, since two runs differ by more than 3%."""
    enough_at = time.perf_counter() + least_seconds
    steps = 2 * SAVE_EVERY
    with closing(follow(run, options, pause=0.1)) as progress:
        for _, step in progress:
            since = step % SAVE_EVERY
            must_be_over = step > SAVE_EVERY and since >= BUSY_STEPS
            if must_be_over and os.listdir(run / "checkpoints") != [f"step-{step - since}"]:
                return Target(f"a save is over within {BUSY_STEPS} steps", met=False)
            if step >= steps and time.perf_counter() >= enough_at:
                break
            if step >= steps:
                steps += SAVE_EVERY

    lines = (run / "metrics.jsonl").read_text().splitlines()[SAVE_EVERY:steps]
    seconds = [json.loads(line)["seconds"] for line in lines]
    means = [statistics.mean(seconds[place::SAVE_EVERY]) for place in range(SAVE_EVERY)]
    print_table(
        ["step after a save", *(str(place + 1) for place in range(SAVE_EVERY))],
        [["seconds", *(f"{mean:.3f}" for mean in means)]],
    )
    rounds = [seconds[first : first + SAVE_EVERY] for first in range(0, len(seconds), SAVE_EVERY)]
    costs = [1 - statistics.mean(times[BUSY_STEPS:]) / statistics.mean(times) for times in rounds]
    cost = 1 - statistics.mean(means[BUSY_STEPS:]) / statistics.mean(means)
    claim = f"saving costs {cost:.1%} of the throughput, under {TARGET_COST:.0%} wanted"
    return Target(
        f"{claim}; each of {len(costs)} saves, {min(costs):.1%} to {max(costs):.1%}",
        cost < TARGET_COST,
    )


def resident_bytes(process: int) -> int:
    """From the page tables, since the counters of /proc/PID/status may be some pages behind."""
    rollup = Path(f"/proc/{process}/smaps_rollup").read_text()
    return int(rollup.split("Rss:")[1].split()[0]) * 1024


def measure_memory(folder: Path, data: Path) -> Target:
    """The least memory over each thousand steps but their first hundred is that between saves."""
    config = stagecoach_command.write_gpt2_config(
        folder, vocab_size=256, n_positions=16, n_embd=16, n_head=1, n_layer=1
    )
    options = {"model": config, "data": data, "batch-size": 4, "pp": 2, "device": "cpu"}
    least: dict[int, int] = {}
    with closing(follow(folder / "long", options, pause=0.01)) as progress:
        for process, step in progress:
            if step >= LONG_STEPS:
                break
            if step % WATCH_EVERY >= WATCH_EVERY // 10:
                watched = (step // WATCH_EVERY + 1) * WATCH_EVERY
                least[watched] = min(least.get(watched, sys.maxsize), resident_bytes(process))
    print_table(
        ["step", *(f"{step:,}" for step in least)],
        [["resident MiB", *(f"{size / MIB:.2f}" for size in least.values())]],
    )
    growth = least[LONG_STEPS] - least[WATCH_EVERY]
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
    parser.add_argument(
        "--seconds", type=float, default=100, help="the least time to train `small`"
    )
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
                measure_cost(folder / "timed", options, arguments.seconds),
                measure_memory(folder, data),
                measure_time_limit(folder, options),
            ]
        )


if __name__ == "__main__":
    sys.exit(main())
