"""Measures how soon a run on a large token file has taken step 1, and the memory that it adds."""

import argparse
import os
import random
import signal
import struct
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import stagecoach_command
from report import MIB, Target, print_table, print_targets

VOCABULARY = 50257  # GPT-2's, so that a uint16 can lie outside it and the file has to be checked
BLOCK_TOKENS = 1 << 19
STEPS = 200  # of shuffled rows, which the memory is watched over
TARGET_SECONDS = 2
TARGET_BYTES = 100_000_000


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


def measure(config: Path, data: Path) -> Start:
    with tempfile.TemporaryDirectory() as run, tempfile.TemporaryFile("w+") as progress:
        metrics = Path(run, "metrics.jsonl")
        words = [str(stagecoach_command.COMMAND), "train", f"--model={config}", f"--data={data}"]
        words += [f"--out={run}", "--steps=1000000000", "--batch-size=2", "--device=cpu"]

        def await_step(step: int) -> None:
            while not metrics.exists() or metrics.read_text().count("\n") < step:
                if process.poll() is not None:
                    progress.seek(0)
                    raise SystemExit(progress.read())
                time.sleep(0.005)

        began = time.perf_counter()
        with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=progress) as process:
            await_step(1)
            seconds = time.perf_counter() - began
            await_step(STEPS)
            peak = peak_resident_bytes(process.pid)
            process.send_signal(signal.SIGTERM)
        progress.seek(0)
        return Start(seconds, peak, "only as they are read" not in progress.read())


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench startup", description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2, help="of the token file, up to 4")
    size = int(parser.parse_args().gigabytes * 1e9)

    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as name:
        small, large = Path(name, "small.bin"), Path(name, "large.bin")
        config = stagecoach_command.write_gpt2_config(
            Path(name), vocab_size=VOCABULARY, n_positions=64, n_embd=16, n_head=1, n_layer=1
        )
        write_tokens(small, MIB)
        write_tokens(large, size)
        baseline = measure(config, small)
        evict(large)
        cold = measure(config, large)
        load(large)
        warm = measure(config, large)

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
