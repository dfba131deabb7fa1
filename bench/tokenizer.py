"""Times our tokenizer and the tokenizers package in turn, on one core."""

import argparse
import os
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import tokenizers

from race import count_of_rounds
from report import MIB, Target, print_table, print_targets
from stagecoach_tokenizer import LIBRARY, Library, OurTokenizer
from tokenizer_samples import BERT, GPT2, T5, folder_of, unbroken_texts

LINES_IN_A_RECORD = 50

# Eight times the text takes 8 times as long in linear time, and 64 times in quadratic.
SCALE = 8
MOST_GROWTH = 2 * SCALE

Encode = Callable[[Sequence[str]], list[list[int]]]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench tokenizer", description=__doc__)
    parser.add_argument("--corpus", type=Path, help="a UTF-8 file; by default, our C sources")
    parser.add_argument(
        "--tokenizers", nargs="+", default=[GPT2, BERT, T5], help="folders, or names on the hub"
    )
    parser.add_argument("--rounds", type=count_of_rounds, default=3, help="runs of each contender")
    parser.add_argument("--library", type=Path, default=LIBRARY, help="libstagecoach.so")
    return parser.parse_args()


def read_corpus(path: Path | None) -> str:
    files = [path] if path else sorted(Path(__file__).parents[1].glob("src/**/*.c"))
    return "".join(file.read_bytes().decode() for file in files)


def encode_ours(tokenizer: OurTokenizer, texts: Sequence[str]) -> list[list[int]]:
    return [tokenizer.encode(text) for text in texts]


def encode_theirs(tokenizer: tokenizers.Tokenizer, texts: Sequence[str]) -> list[list[int]]:
    """By the package's fastest call, which works out no offsets."""
    return [each.ids for each in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]


def best_seconds(encoders: Sequence[Encode], texts: Sequence[str], rounds: int) -> list[float]:
    """Each encoder's least CPU time from strings to lists of ids, which must all be the same."""
    best = [float("inf")] * len(encoders)
    expected = None
    for _ in range(rounds):
        for index, encode in enumerate(encoders):
            start = time.process_time()
            ids = encode(texts)
            best[index] = min(best[index], time.process_time() - start)
            expected = expected or ids
            if ids != expected:
                raise SystemExit("the ids differ; see scripts/parity tokens")
    return best


def compare(name: str, ours: Encode, theirs: Encode, corpus: str, rounds: int) -> list[Target]:
    lines = corpus.splitlines(keepends=True)
    starts = range(0, len(lines), LINES_IN_A_RECORD)
    records = ["".join(lines[start : start + LINES_IN_A_RECORD]) for start in starts]
    workloads = {"corpus, whole": [corpus], "corpus, in records": records}
    shorter = {f"unbroken {kind}": text for kind, text in unbroken_texts(MIB // SCALE).items()}
    workloads |= {f"unbroken {kind}": [text] for kind, text in unbroken_texts(MIB).items()}

    rows, ratios, growths = [], [], []
    for workload, texts in workloads.items():
        print(f"{name}: {workload}", file=sys.stderr)
        size = sum(len(text.encode()) for text in texts) / MIB
        our_time, their_time = best_seconds([ours, theirs], texts, rounds)
        ratios.append(their_time / our_time)
        growth = ""
        if workload in shorter:
            our_base, their_base = best_seconds([ours, theirs], [shorter[workload]], rounds)
            growths.append(our_time / our_base)
            growth = f"{growths[-1]:.1f} ({their_time / their_base:.1f})"
        speeds = (f"{size / seconds:.1f}" for seconds in (our_time, their_time))
        rows.append([workload, *speeds, f"{ratios[-1]:.1f}", growth])
    print_table([name, "our MiB/s", "package's MiB/s", "ratio", "growth (package's)"], rows)
    return [
        Target(f"{name}: at least the package's speed on every text", min(ratios) >= 1),
        Target(
            f"{name}: {SCALE} times the unbroken text takes at most {MOST_GROWTH} times as long",
            max(growths) <= MOST_GROWTH,
        ),
    ]


def main() -> int:
    options = parse_options()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    corpus = read_corpus(options.corpus)
    print(f"tokenizers {tokenizers.__version__}; a corpus of {len(corpus.encode()):,} bytes\n")
    targets = []
    for source in options.tokenizers:
        folder = folder_of(source)
        package = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        package.no_truncation()
        package.no_padding()
        with Library(options.library).open(folder) as tokenizer:
            ours, theirs = partial(encode_ours, tokenizer), partial(encode_theirs, package)
            targets += compare(Path(source).name, ours, theirs, corpus, options.rounds)
    return print_targets(targets)


if __name__ == "__main__":
    sys.exit(main())
