"""Prints results as Markdown, ready for docs/reference/performance.md."""

from collections.abc import Sequence
from dataclasses import dataclass

MIB = 1 << 20


@dataclass(frozen=True)
class Target:
    claim: str
    met: bool


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, ["-" * width for width in widths], *rows):
        print("|", " | ".join(map(str.ljust, row, widths)), "|")
    print()


def print_targets(targets: Sequence[Target]) -> int:
    """Return the exit status."""
    for target in targets:
        print(f"{'met' if target.met else 'MISSED'}: {target.claim}")
    return 0 if all(target.met for target in targets) else 1
