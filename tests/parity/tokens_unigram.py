"""What SentencePiece's tokenizers need besides: graphemes, ties, and transformers' own classes."""

import random
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers
from transformers import AutoTokenizer, TokenizersBackend

from stagecoach_tokenizer import Library
from tokens_charsmap import precompiled
from tokens_texts import fixed_texts, random_pieces, random_text

# Some of each class of graphemes, in every size, of which T5 rewrites many.
GRAPHEME_PARTS = (
    "ae \r\n\x01\0\xa0\xad\xaa\xe9\u0301\u0323\u0340\u200c\u200d\ufe0f\U0001f3fd\u0600\u0d4e"
    "\U000110bd\xa9\u2122\U0001f600\U0001f1f3\u0915\u0958\u094d\u093c\u0903\u0e33\uff76\uff9e"
    "\u1100\u1161\u11a8\uac00\uac01\U00016d63\u200b\U000e0001\u2581"
)
SENTINELS = ["<extra_id_0>", "<extra_id_1>", "<extra_id_99>", "<extra_id_100>", "</s>", "<unk>"]
LOOSE = [" ", " ", " ", ".", ",", "?", "!", "'", "'", "n", "n't", "t", "m", "s", "ve", "re", "it"]


def texts(chance: random.Random, count: int) -> Iterator[str]:
    """Runs of one character can be covered in several ways with one sum."""
    yield " ".join(c * size for c in ".-=*0_!a" for size in range(1, 40))
    yield "猫\uff1cunk\uff1e猫 \uff1cextra_id_0\uff1e \uff1c/s\uff1e"
    for _ in range(count):
        yield "".join(chance.choices(GRAPHEME_PARTS, k=60))


def usual_texts(chance: random.Random, count: int) -> list[str]:
    loose = ["".join(chance.choices(LOOSE, k=30)) for _ in range(count)]
    mixed = [random_text(chance, SENTINELS) for _ in range(count)]
    return [*fixed_texts(SENTINELS), *loose, *mixed]


def cleanup(folder: Path) -> Callable[[str], str]:
    """What transformers does to the package's decoded text."""
    theirs: Any = TokenizersBackend.from_pretrained(folder)
    return theirs.clean_up_tokenization if theirs.clean_up_tokenization_spaces else str


def auto_differences(library: Library, folder: Path, samples: Sequence[str]) -> Iterator[str]:
    theirs: Any = AutoTokenizer.from_pretrained(folder)
    with library.open(folder) as ours:
        for text in samples:
            ids = theirs(text, verbose=False).input_ids
            if ours.encode(text, framed=True) != ids:
                yield f"{text[:80]!a}"
            for skip in (False, True):
                if ours.decode(ids, skip, singly=skip) != theirs.decode(ids, skip):
                    yield f"decoding {ids[:50]}"


def export_differences(
    library: Library, source: Path, folder: Path, samples: Sequence[str]
) -> Iterator[str]:
    folder.mkdir(parents=True)
    shutil.copy(source / "config.json", folder)
    with library.open(source) as ours:
        ours.export(folder)
    return auto_differences(library, folder, [*samples, *texts(random.Random(0), 0)])


def random_pipeline(chance: random.Random, letters: str) -> Tokenizer:
    def word(least: int, most: int) -> str:
        return "".join(chance.choices(letters.replace("\0", ""), k=chance.randint(least, most)))

    # Whole scores make ties, thirds make sums whose order counts, and a positive least score lets
    # unknown characters beat a token that they spell.
    shift, step = chance.choice([(0, 1), (0, 1 / 3), (0, 0.7), (40, 1)])
    pieces = ["?", *(word(1, 3) for _ in range(40)), "??"]
    tokenizer = Tokenizer(
        models.Unigram([(p, shift - step * chance.randint(1, 6)) for p in pieces], 0)
    )
    scheme = chance.choice(["always", "first", "never"])
    first = scheme == "first"
    steps = [
        precompiled({word(1, 2): word(0, 3) for _ in range(8)}),
        normalizers.Strip(left=not first and chance.random() < 0.5, right=chance.random() < 0.5),
        normalizers.Replace(Regex(" {2,}"), chance.choice(" \u2581")),
        normalizers.Replace(word(1, 2), " " if first else word(0, 2)),
    ]
    order = chance.sample(range(4), chance.randint(1, 4))
    tokenizer.normalizer = normalizers.Sequence(
        [steps[i] for i in (sorted(order) if first else order)]
    )
    mark = "\u2581" if first else chance.choice("\u2581a")
    splitters = [pre_tokenizers.WhitespaceSplit()] * (not first and chance.random() < 0.3)
    metaspace = pre_tokenizers.Metaspace(mark, scheme, split=chance.random() < 0.5)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*splitters, metaspace])
    tokenizer.decoder = decoders.Metaspace(mark, scheme)
    tokenizer.add_special_tokens([AddedToken("<s>", rstrip=chance.random() < 0.5)])
    return tokenizer


def pipeline_differences(library: Library, scratch: Path, seed: int, count: int) -> Iterator[str]:
    chance, file = random.Random(seed), scratch / "unigram.json"
    for index in range(count):
        letters = "a ?\u2581\u0301" + "".join(chance.sample(GRAPHEME_PARTS, index % 8))
        random_pipeline(chance, letters).save(str(file))
        theirs = Tokenizer.from_file(str(file))
        with library.open(file) as ours:
            for _ in range(30):
                text = "".join(chance.choices([*letters, "<s>"], k=chance.randint(0, 30)))
                ids = theirs.encode(text).ids
                if ids != ours.encode(text) or ids != ours.encode_pieces(
                    random_pieces(chance, text)
                ):
                    yield f"pipeline {index}: {text!a}"
                if ours.decode(ids, False, singly=True) != theirs.decode(ids, False):
                    yield f"pipeline {index}: decoding {ids}"
