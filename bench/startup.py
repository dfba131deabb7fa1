"""Measures how soon a run has taken step 1: of `tiny`, and on a large token file."""

import argparse
import os
import random
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import ours
import stagecoach_command
from report import MIB, Target, print_table, print_targets
from stagecoach_command import Options
from workloads import WORKLOADS

VOCABULARY = 50257  # GPT-2's, so that a uint16 can lie outside it and the file has to be checked
BLOCK_TOKENS = 1 << 19
STEPS = 200  # of shuffled rows, which the memory is watched over
TARGET_SECONDS = 2
TARGET_BYTES = 100_000_000
TINY_LAUNCHES = 9
TINY_TARGET_SECONDS = 0.2
ENDLESS = {"steps": 1_000_000_000}


@dataclass(frozen=True)
class Start:
    seconds: float
    peak_bytes: int  # resident, which bounds the private memory from above
    checked_in_full: bool


def write_tokens(path: Path, size: int) -> None:
    """Write an llm.c file of at least so many bytes, and wait until it is on the disk."""
    ids = random.Random(0).choices(range(VOCABULARY), k=BLOCK_TOKENS)
    block = struct.pack(f"<{BLOCK_TOKENS}H", *ids)
    blocks = -(-size // len(block))
    with path.open("wb") as file:
        file.write(struct.pack("<3i", 20240520, 1, blocks * BLOCK_TOKENS).ljust(1024, b"\0"))
        for _ in range(blocks):
            file.write(block)
        file.flush()
        os.fsync(file.fileno())


def evict(path: Path) -> None:
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def load(path: Path) -> None:
    with path.open("rb") as file:
        while file.read(MIB):
            pass


def peak_resident_bytes(process: int) -> int:
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024


def measure(options: Options, steps: int) -> Start:
    """Start a run, watch it until it has taken so many steps, and kill it."""
    with tempfile.TemporaryDirectory() as run, tempfile.TemporaryFile("w+") as progress:
        metrics = Path(run, "metrics.jsonl")
        words = [str(stagecoach_command.COMMAND), "train", "--token-cache=off"]
        words += [f"--{name}={value}" for name, value in {**options, **ENDLESS, "out": run}.items()]

        def await_step(step: int) -> None:
            while not metrics.exists() or metrics.read_text().count("\n") < step:
                if process.poll() is not None:
                    progress.seek(0)
                    raise SystemExit(progress.read())
                time.sleep(0.002)

        began = time.perf_counter()
        with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=progress) as process:
            try:
                await_step(1)
                seconds = time.perf_counter() - began
                await_step(steps)
                peak = peak_resident_bytes(process.pid)
            finally:
                process.kill()
        progress.seek(0)
        return Start(seconds, peak, "only as they are read" not in progress.read())


def time_tiny() -> Target:
    """From the launch of the workload `tiny`, with the planner's layout, to the end of step 1."""
    with tempfile.TemporaryDirectory() as name:
        options = ours.options_for(WORKLOADS["tiny"], Path(name))
        times = [measure(options, 1).seconds for _ in range(TINY_LAUNCHES)]
    seconds = statistics.median(times)
    return Target(
        f"tiny: step 1 ends {seconds:.3f} s after launch ({min(times):.3f} to {max(times):.3f}), "
        f"of {TINY_TARGET_SECONDS} allowed",
        seconds <= TINY_TARGET_SECONDS,
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench startup", description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2, help="of the token file, up to 4")
    size = int(parser.parse_args().gigabytes * 1e9)

    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as name:
        small, large = Path(name, "small.bin"), Path(name, "large.bin")
        config = stagecoach_command.write_gpt2_config(
            Path(name), vocab_size=VOCABULARY, n_positions=64, n_embd=16, n_head=1, n_layer=1
        )
        options = {"model": config, "batch-size": 2, "device": "cpu"}
        write_tokens(small, MIB)
        write_tokens(large, size)
        baseline = measure({**options, "data": small}, STEPS)
        evict(large)
        cold = measure({**options, "data": large}, STEPS)
        load(large)
        warm = measure({**options, "data": large}, STEPS)

    label = f"{size / 1e9:g} GB"
    starts = {"1 MiB": baseline, f"{label}, evicted": cold, f"{label}, cached": warm}
    print_table(
        ["token file", "seconds to step 1", "peak MiB", "all checked first"],
        [
            [
                name,
                f"{start.seconds:.2f}",
                f"{start.peak_bytes / MIB:,.1f}",
                "yes" if start.checked_in_full else "no",
            ]
            for name, start in starts.items()
        ],
    )
    seconds = max(cold.seconds, warm.seconds)
    added = max(cold.peak_bytes, warm.peak_bytes) - baseline.peak_bytes
    return print_targets(
        [
            time_tiny(),
            Target(
                f"step 1 in {seconds:.2f} s, of {TARGET_SECONDS} allowed", seconds < TARGET_SECONDS
            ),
            Target(
                f"{added / 1e6:+.1f} MB of memory, of {TARGET_BYTES / 1e6:g} allowed",
                added < TARGET_BYTES,
            ),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
