"""Writes the tables in src/io/tokenizer/unicode from what the tokenizers package does.

Run it under Python 3.11, whose Unicode 14 is the base of the two lists of recent characters, when
the package's version changes. tokens.py --every-character then checks the result.
"""

import textwrap
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path

import tokenizers
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

from tokens_charsmap import precompiled

TABLES = Path(__file__).resolve().parents[2] / "src/io/tokenizer/unicode/tables.c"
CATEGORIES = "Lu Ll Lt Lm Lo Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Zs Zl Zp"
HEADER = """\
// Do not edit. tests/parity/tokens_tables.py writes this file: it puts every character through
// Hugging Face's tokenizers {version} (Apache-2.0), and records what the package does with it.
// The properties behind those answers are from the Unicode Character Database, copyright Unicode,
// Inc., under the Unicode License (https://www.unicode.org/license.txt).
#include "io/tokenizer/unicode/unicode.h"

#include <stagecoach/api.h>

// clang-format off"""

# Planes 4 to 13 are empty, and 15 and 16 are for private use but for their last two points.
ASSIGNABLE = [*range(0xD800), *range(0xE000, 0x40000), *range(0xE0000, 0xE1000)]
PRIVATE_PLANES = [*range(0xF0000, 0x110000)]


def ranges_of(points: Iterable[int]) -> list[list[int]]:
    ranges: list[list[int]] = []
    for point in sorted(points):
        if ranges and ranges[-1][1] == point - 1:
            ranges[-1][1] = point
        else:
            ranges.append([point, point])
    return ranges


def initializer(items: Iterable[str]) -> str:
    """Fill lines with the items, breaking only between them."""
    words = " ".join(f"{{{item}}},".replace(" ", "~") for item in items)
    lines = textwrap.fill(words, 100, initial_indent="    ", subsequent_indent="    ")
    return f"{{\n{lines.replace('~', ' ')}\n}};\n"


def define_set(name: str, points: Iterable[int]) -> str:
    body = initializer(f"{first:#x}, {last:#x}" for first, last in ranges_of(points))
    return (
        f"static const stc_point_range {name}[] = {body}"
        f"const stc_point_set stc_{name} = {{{name}, STC_COUNT({name})}};\n"
    )


def bert_normalizer(**chosen: bool) -> normalizers.Normalizer:
    steps = ["clean_text", "handle_chinese_chars", "strip_accents", "lowercase"]
    return normalizers.BertNormalizer(**(dict.fromkeys(steps, False) | chosen))


def split_into(count: int, splitter: pre_tokenizers.PreTokenizer) -> list[int]:
    """The characters that cut a word into `count` pieces."""
    return [p for p in ASSIGNABLE if len(splitter.pre_tokenize_str(f"a{chr(p)}a")) == count]


def word_characters() -> list[int]:
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    tokenizer.add_tokens([AddedToken("<>", single_word=True)])
    return [p for p in ASSIGNABLE if 1 not in tokenizer.encode(f"<>{chr(p)}").ids]


def sets() -> dict[str, list[int]]:
    nfd = normalizers.NFD().normalize_str
    clean = bert_normalizer(clean_text=True).normalize_str
    space = bert_normalizer(handle_chinese_chars=True).normalize_str
    strip = bert_normalizer(strip_accents=True).normalize_str
    whole = [p for p in ASSIGNABLE if nfd(chr(p)) == chr(p)]
    # No mark ranks above U+0345 or below U+0334, so only a starter keeps the two from swapping.
    between = "\u0345{}\u0334".format
    return {
        "white_space": split_into(2, pre_tokenizers.WhitespaceSplit()),
        "word_characters": word_characters(),
        "numerals": split_into(3, pre_tokenizers.Digits()),
        "decomposable": [*set(ASSIGNABLE) - set(whole)],
        "combining": [p for p in whole if nfd(between(chr(p))) != between(chr(p))],
        "bert_controls": [p for p in ASSIGNABLE + PRIVATE_PLANES if not clean(chr(p))],
        "bert_ideographs": [p for p in ASSIGNABLE if len(space(chr(p))) == 3],
        "bert_accents": [p for p in whole if not strip(chr(p))],
        "bert_punctuation": split_into(3, pre_tokenizers.BertPreTokenizer()),
    }


def grapheme_class(normalize: Callable[[str], str], c: str) -> str | None:
    """The package replaces a short grapheme whole, so the mark after a mapped character is lost
    unless the character before them both is of their grapheme too."""

    def joins(before: str, mapped: str) -> bool:
        return normalize(f"\n{before}{mapped}\u0300").endswith("\u0300")

    consonant, linker, joiner, pictograph = "\u0915", "\u094d", "\u200d", "\xa9"
    leading, vowel, trailing = "\u1100", "\u1161", "\u11a8"
    if not joins(c, "\u0301"):
        return "CONTROL"
    if joins(c, "\xe9"):
        return "PREPEND"
    if normalize(f"a{c}") == "?":
        if joins(pictograph + c, pictograph):
            return "JOINER"
        if not joins(pictograph + c + joiner, pictograph):
            return "SPACING_MARK"
        if joins(consonant + c, consonant):
            return "LINKER"
        return "EXTEND" if joins(consonant + linker + c, consonant) else "NON_JOINER"
    tests = (
        ("PICTOGRAPH", c + joiner, pictograph),
        ("CONSONANT", c + linker, consonant),
        ("LEADING", c, leading),
        ("VOWEL", c, vowel),
        ("TRAILING", c, trailing),
    )
    return next((name for name, before, mapped in tests if joins(before, mapped)), None)


def define_graphemes() -> str:
    probes = "a\xa9\xe9\u0301\u0915\u1100\u1161\u11a8"
    normalize = precompiled(dict.fromkeys(probes, "?")).normalize_str
    classes: dict[str | None, list[int]] = {}
    for point in ASSIGNABLE:
        if point >= 0x80 and not 0xAC00 <= point <= 0xD7A3:  # those go by arithmetic
            classes.setdefault(grapheme_class(normalize, chr(point)), []).append(point)
    ranges = sorted((*each, name) for name in classes if name for each in ranges_of(classes[name]))
    body = initializer(f"{first:#x}, {last:#x}, {name}" for first, last, name in ranges)
    names = ", ".join(f"{name}~=~STC_GRAPHEME_{name}" for name in sorted(filter(None, classes)))
    short = textwrap.fill(names, 100, initial_indent="    ", subsequent_indent="    ")
    return (
        f"enum {{\n{short.replace('~', ' ')}\n}};\n"
        f"const stc_grapheme_range stc_grapheme_ranges[] = {body}"
        "const int stc_grapheme_range_count = STC_COUNT(stc_grapheme_ranges);\n"
    )


def define_recent() -> str:
    recent = "".join(chr(p) for p in ASSIGNABLE if unicodedata.category(chr(p)) == "Cn")
    ranges = []
    for category in CATEGORIES.split():
        keep = normalizers.Replace(Regex(rf"\P{{{category}}}+"), "")
        for first, last in ranges_of(map(ord, keep.normalize_str(recent))):
            ranges.append(f'{first:#x}, {last:#x}, "{category}"')
    lowered = zip(recent, normalizers.Lowercase().normalize_str(recent), strict=True)
    capitals = [f"{ord(upper):#x}, {ord(lower):#x}" for upper, lower in lowered if upper != lower]
    return (
        f"const stc_recent_range stc_recent_ranges[] = {initializer([*ranges, '0'])}\n"
        f"const stc_recent_capital stc_recent_capitals[] = {initializer([*capitals, '0'])}"
    )


def main() -> None:
    if unicodedata.unidata_version != "14.0.0":
        raise SystemExit(f"this Python has Unicode {unicodedata.unidata_version}; use Python 3.11")
    header = HEADER.format(version=tokenizers.__version__)
    definitions = [define_set(name, points) for name, points in sets().items()]
    TABLES.write_text("\n".join([header, *definitions, define_recent()]))
    header = header.replace("unicode/unicode.h", "unicode/grapheme.h")
    TABLES.with_name("grapheme_table.c").write_text(f"{header}\n{define_graphemes()}")


if __name__ == "__main__":
    main()
