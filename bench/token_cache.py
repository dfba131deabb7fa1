"""Times a first and a later start on large data, beside `datasets.map` with `tokenizers`."""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from race import count_of_rounds
from report import Target, print_table, print_targets
from stagecoach_command import COMMAND
from tokenizer_samples import GPT2, folder_of

PEER = Path(__file__).with_name("datasets_peer.py")
MOST_WARM_SECONDS = 0.5
LINES_IN_A_TURN = 8


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench token_cache", description=__doc__)
    parser.add_argument("--megabytes", type=int, default=200, help="of each kind of data")
    parser.add_argument("--tokenizer", default=GPT2, help="a folder, or a name on the hub")
    parser.add_argument("--rounds", type=count_of_rounds, default=1, help="runs of each contender")
    return parser.parse_args()


def write_data(path: Path, size: int) -> None:
    """Lines drawn from our manual and sources, as plain text or as chats of four turns."""
    root = Path(__file__).parents[1]
    files = sorted([*root.glob("docs/**/*.md"), *root.glob("src/**/*.c")])
    lines = [line for file in files for line in file.read_text().splitlines(keepends=True)]
    lines = [line for line in lines if "<|" not in line]
    chance = random.Random(0)
    with path.open("w") as out:
        while size > 0:
            turns = ["".join(chance.choices(lines, k=LINES_IN_A_TURN)) for _ in range(4)]
            roles = ["user", "assistant"] * 2
            chat = [{"role": r, "content": t} for r, t in zip(roles, turns, strict=True)]
            is_chat = path.suffix == ".jsonl"
            size -= out.write(json.dumps({"messages": chat}) + "\n" if is_chat else "".join(turns))


@dataclass(frozen=True)
class Start:
    seconds: float
    tokens: int


def start_ours(data: Path, tokenizer: Path, cache: Path) -> Start:
    """The whole command, which also loads the tokenizer."""
    words = [COMMAND, "tokenize", "--data", data, "--tokenizer", tokenizer, "--token-cache", cache]
    template = ["--chat-template", "chatml"] if data.suffix == ".jsonl" else []
    began = time.monotonic()
    printed = subprocess.run(
        [*map(str, words), *template], stdout=subprocess.PIPE, check=True
    ).stdout
    return Start(time.monotonic() - began, int(printed.split()[1].replace(b",", b"")))


def start_peer(data: Path, tokenizer: Path, cache: Path) -> Start:
    """By the peer's own clock, which leaves out Python's imports."""
    printed = subprocess.run(
        [sys.executable, PEER, data, tokenizer / "tokenizer.json", cache],
        env={**os.environ, "HF_HUB_OFFLINE": "1", "HF_HOME": str(cache)},
        stdout=subprocess.PIPE,
        check=True,
    ).stdout
    return Start(**json.loads(printed))


def cold_and_warm(start: Callable[[Path, Path, Path], Start], *paths: Path) -> tuple[Start, Start]:
    data, tokenizer, cache = paths
    starts = start(data, tokenizer, cache), start(data, tokenizer, cache)
    shutil.rmtree(cache)
    if starts[0].tokens != starts[1].tokens:
        raise SystemExit(f"{start.__name__}: the cache changed the count of tokens")
    return starts


def compare(name: str, paths: list[Path], rounds: int) -> tuple[list[list[str]], list[Target]]:
    ours, theirs = [], []
    for index in range(rounds):
        print(f"{name}, round {index + 1}", file=sys.stderr)
        ours.append(cold_and_warm(start_ours, *paths))
        theirs.append(cold_and_warm(start_peer, *paths))
    rows, seconds = [], []
    for index, kind in enumerate(("cold", "warm")):
        own, other = (min(each[index].seconds for each in runs) for runs in (ours, theirs))
        counts = (f"{runs[0][index].tokens:,}" for runs in (ours, theirs))
        rows.append(
            [f"{name}, {kind}", f"{own:.2f}", f"{other:.2f}", f"{other / own:.1f}", *counts]
        )
        seconds.append((own, other))
    return rows, [
        Target(f"{name}: a cold start is no slower than datasets'", seconds[0][0] <= seconds[0][1]),
        Target(
            f"{name}: a warm start takes at most {MOST_WARM_SECONDS} s",
            seconds[1][0] <= MOST_WARM_SECONDS,
        ),
    ]


def main() -> int:
    options = parse_options()
    tokenizer = folder_of(options.tokenizer)
    print(f"{options.megabytes} MB on {len(os.sched_getaffinity(0))} processors\n")
    rows, targets = [], []
    for name, file in (("text", "data.txt"), ("chats", "data.jsonl")):
        with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as folder:
            data = Path(folder, file)
            write_data(data, options.megabytes * 10**6)
            found, met = compare(name, [data, tokenizer, Path(folder, "cache")], options.rounds)
        rows += found
        targets += met
    print_table(["start", "our s", "datasets' s", "ratio", "our tokens", "datasets' tokens"], rows)
    return print_targets(targets)


if __name__ == "__main__":
    sys.exit(main())
