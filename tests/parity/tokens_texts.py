"""Texts on which tokenizers tend to differ."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path

CJK = "春眠不觉晓，处处闻啼鸟。吾輩は猫である、名前はまだ無い。ｶﾀｶﾅ 한국어 문장입니다 𠮷野家 豈"  # noqa: RUF001
EMOJI = (
    "😀 👩\u200d👩\u200d👧 👍🏽 🇳🇴🇯🇵 ❤\ufe0f 1\ufe0f\u20e3 "
    "\U0001fae8\U0001fae9 🏴\U000e0067\U000e007f"
)
MARKS = (
    "e\u0301 é \u212b A\u030a q\u0307\u0323 q\u0323\u0307 \u0301alone \u1112\u1161\u11ab 가\u11a7 "
    "\u0958 \u0f73\u0f74 \u0344 İstanbul ΟΔΟΣ ǅ ẞ ﬁ tiếng Việt हिन्दी ภาษาไทย مُحَمَّد \u0b47\u0b3e"
)
ODD_SPACES = "a\x85b\xa0c\u1680d\u180ee\u2003f\u200bg\u2028h\u202fi\u3000j\ufeffk\x0b\x0c\x1c\0\x7f"
WORDS = "I'm they'RE we'Ve it'\u017f don't 'll 1234567 3.14 ²½ ٣٤ Ⅻ x86_64 $5+a^b `q` \ufffd ##ing"
SPACES = [" ", "  ", "\n", "\n\n", "\r\n", "\t", " \n ", "\xa0", "\u3000"]

# Where Unicode is dense with scripts, marks and recent additions.
BLOCKS = [
    (0, 0x7F),
    (0x80, 0x36F),
    (0x300, 0x36F),
    (0x370, 0x1FFF),
    (0x1100, 0x11FF),
    (0x2000, 0x33FF),
    (0x4E00, 0xD7FF),
    (0xF900, 0xFFFF),
    (0x10000, 0x11FFF),
    (0x1D000, 0x1FBFF),
    (0x20000, 0x10FFFF),
]


def source_code() -> str:
    root = Path(__file__).resolve().parents[2]
    files = [Path(__file__), root / "src/io/tokenizer/unicode/dialect.c", root / "scripts/lint"]
    return "".join(file.read_text() for file in files)


def fixed_texts(added: Sequence[str]) -> list[str]:
    runs = [f"a{space * count}{end}" for space in SPACES for count in (2, 257) for end in ("", "b")]
    lengths = ["a" * count for count in (99, 100, 101)] + ["é" * 100, "é" * 101]
    beside = ["{0}", "{0}{0}", "a{0}b", "a  {0}  b", "\n{0}\n\n", "_{0}é", "{0}\u0301", "<{0}>"]
    special = [form.format(token) for token in added for form in beside]
    special += [spoilt for token in added for spoilt in (token[:-1], token.swapcase())]
    samples = ["", " ", CJK, EMOJI, MARKS, ODD_SPACES, WORDS, source_code()]
    return samples + runs + lengths + special


def random_text(chance: random.Random, added: Sequence[str]) -> str:
    def fragment() -> str:
        kind = chance.random()
        if kind < 0.4:
            first, last = chance.choice(BLOCKS)
            return "".join(chr(chance.randint(first, last)) for _ in range(chance.randint(1, 4)))
        if kind < 0.6:
            return chance.choice(SPACES)
        if kind < 0.75 and added:
            return chance.choice(added)[: chance.choice([None, None, None, 3])]
        return chance.choice(f"{WORDS} {MARKS} {CJK} {EMOJI}".split(" "))

    return "".join(fragment() for _ in range(chance.randint(1, 24)))


def every_character() -> Iterator[str]:
    """Each between letters, digits and marks, to show its class, case and normal forms."""
    points = [*range(0xD800), *range(0xE000, 0x34000), *range(0xE0000, 0xE0200), 0xF0000, 0x10FFFF]
    points.remove(0x1171E)  # a known difference: \p{Mn} to PCRE2 before Unicode 16, \p{Mc} since
    for start in range(0, len(points), 256):
        characters = map(chr, points[start : start + 256])
        yield "".join(f"a{c}'s 1{c}!{c}\u0323 e\u0301{c}\n" for c in characters)


def random_pieces(chance: random.Random, text: str) -> Iterator[bytes]:
    data, at = text.encode(), 0
    longest = chance.choice([1, 3, 20]) * (1 + len(data) // 2000)
    while at < len(data):
        size = chance.randint(0, longest)
        yield data[at : at + size]
        at += size
