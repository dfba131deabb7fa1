"""Measures the memory that a large Parquet file adds to reading data."""

import argparse
import json
import multiprocessing
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import stagecoach_command
from report import Target, print_table, print_targets

MB = 10**6
ALLOWED_BYTES = 300 * MB


@dataclass(frozen=True)
class Shape:
    name: str
    row_bytes: int
    group_rows: int | None  # or else all of them
    may_map: bool = False  # its pages alone are larger than what is allowed


SHAPES = (
    Shape("1 kB rows, 1,000 in a group", 1000, 1000),
    Shape("1 kB rows, one group", 1000, None),
    Shape("100 kB rows, one group", 100_000, None),
    Shape("1 MB rows, one group", MB, None, may_map=True),
)


@dataclass(frozen=True)
class Usage:
    resident: int
    anonymous: int  # the part that no file backs, and so cannot be evicted
    seconds: float


def write_parquet(path: Path, shape: Shape, size: int) -> None:
    """Random letters, which snappy cannot shorten, with pyarrow's defaults for the rest."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows = size // shape.row_bytes
    offsets = np.arange(rows + 1) * shape.row_bytes
    letters = np.random.default_rng(0).integers(97, 123, offsets[-1], np.uint8)
    texts = pa.LargeStringArray.from_buffers(rows, pa.py_buffer(offsets), pa.py_buffer(letters))
    pq.write_table(pa.table({"text": texts}), path, row_group_size=shape.group_rows or rows)


def measure(data: Path) -> Usage:
    """The kernel keeps the peak of all resident memory. That of the anonymous part is sampled."""
    options = {"data": data, "seq-len": 256, "overlong": "cut", "token-cache": "off"}
    peaks = {"VmHWM": 0, "RssAnon": 0}
    start = time.monotonic()
    words = stagecoach_command.command_line("tokenize", options)
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                key, _, value = line.partition(":")
                if key in peaks:
                    peaks[key] = max(peaks[key], int(value.split()[0]) * 1024)
            time.sleep(0.005)
    if process.returncode:
        raise SystemExit(f"status {process.returncode} on {data}")
    return Usage(peaks["VmHWM"], peaks["RssAnon"], time.monotonic() - start)


def parquet_memory(folder: Path, size: int) -> list[Target]:
    small = folder / "small.jsonl"
    small.write_text((json.dumps({"text": "a" * 1000}) + "\n") * 10)
    base = measure(small)
    rows, targets = [], []
    for shape in SHAPES:
        path = folder / "large.parquet"
        writer = multiprocessing.Process(target=write_parquet, args=(path, shape, size))
        writer.start()
        writer.join()
        used = measure(path)
        resident, anonymous = used.resident - base.resident, used.anonymous - base.anonymous
        figures = [path.stat().st_size / MB, resident / MB, anonymous / MB, used.seconds]
        rows.append([shape.name, *(f"{figure:,.0f}" for figure in figures)])
        kind, added = ("anonymous", anonymous) if shape.may_map else ("resident", resident)
        claim = f"{shape.name}: adds {added / MB:.0f} MB of {kind} memory"
        targets.append(Target(f"{claim}, of {ALLOWED_BYTES // MB} allowed", added < ALLOWED_BYTES))
    print_table(["Parquet file", "MB", "added resident MB", "of that anonymous", "seconds"], rows)
    return targets


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench data", description=__doc__)
    parser.add_argument("--megabytes", type=int, default=2000, help="of each Parquet file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        return print_targets(parquet_memory(Path(folder), options.megabytes * MB))


if __name__ == "__main__":
    sys.exit(main())
