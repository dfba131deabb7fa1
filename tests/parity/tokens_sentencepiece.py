"""SentencePiece's BPE, which the package trains here, in each spelling that published ones have."""

import json
import random
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

from stagecoach_tokenizer import Library
from tokens_sources import training_texts
from tokens_texts import random_pieces

MARK = "\u2581"
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
SPECIAL = ["<unk>", "<s>", "</s>"]
BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]

Merges = list[tuple[str, str]]


def all_merges(pieces: list[str]) -> Merges:
    """As from a tokenizer.model: every way to make a piece of two others, in the pieces' order."""
    known = set(pieces)
    halves = ((piece[:at], piece[at:]) for piece in pieces for at in range(1, len(piece)))
    return [(left, right) for left, right in halves if left in known and right in known]


@cache
def trained_pieces() -> list[str]:
    """Some span a space, and many characters have none."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.Replace(" ", MARK)
    tokenizer.pre_tokenizer = pre_tokenizers.Split("\n", "removed")
    trainer = trainers.BpeTrainer(
        vocab_size=2000, show_progress=False, max_token_length=12, limit_alphabet=300
    )
    tokenizer.train_from_iterator(training_texts(), trainer)
    vocabulary = tokenizer.get_vocab()
    return sorted(vocabulary, key=vocabulary.__getitem__)


def with_pieces(pieces: list[str], *, strips: bool = True) -> Tokenizer:
    vocabulary = {piece: at for at, piece in enumerate(dict.fromkeys(SPECIAL + BYTES + pieces))}
    tokenizer = Tokenizer(
        models.BPE(
            vocabulary, all_merges(pieces), unk_token="<unk>", fuse_unk=True, byte_fallback=True
        )
    )
    steps = [decoders.Replace(MARK, " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(steps + [decoders.Strip(" ", 1, 0)] * strips)
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A", pair="<s> $A <s>:1 $B:1", special_tokens=[("<s>", 1)]
    )
    return tokenizer


def like_llama2(*, normalized: bool = False) -> Tokenizer:
    """The first files of Llama 2 had their special tokens normalized."""
    tokenizer = with_pieces(trained_pieces())
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend(MARK), normalizers.Replace(" ", MARK)]
    )
    tokenizer.add_special_tokens([AddedToken(each, normalized=normalized) for each in SPECIAL])
    return tokenizer


def like_phi3() -> Tokenizer:
    """With CodeLlama's tokens for filling in, too."""
    tokenizer = like_llama2()
    turns = ["</s>", "<|user|>", "<|end|>"]
    tokenizer.add_special_tokens([AddedToken(each, rstrip=True) for each in turns])
    tokenizer.add_special_tokens([f"{MARK}<PRE>", f"{MARK}<MID>"])
    return tokenizer


def like_mistral(scheme: str = "first", *, split: bool = False) -> Tokenizer:
    tokenizer = with_pieces(trained_pieces(), strips=scheme != "never")
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(MARK, scheme, split=split)
    tokenizer.add_special_tokens([*SPECIAL, "[INST]", "[/INST]"])
    return tokenizer


def like_gemma() -> Tokenizer:
    """As large as Gemma 3's, whose runs of white space are added tokens."""
    runs = [space * count for space in ("\n", MARK, "\t") for count in range(2, 32)]
    added = [*runs[::8], "\n", *runs, "<b>", *(f"<unused{number}>" for number in range(6000))]
    ideographs = [chr(point) for point in range(0x4E00, 0x5000)]
    pairs = [left + right for left in ideographs for right in ideographs]
    pieces = list(dict.fromkeys([*added, *trained_pieces(), *ideographs, *pairs]))
    tokenizer = with_pieces(pieces[: 262_144 - len(SPECIAL + BYTES)], strips=False)
    tokenizer.normalizer = normalizers.Replace(" ", MARK)
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.add_tokens([AddedToken(each, normalized=False) for each in added])
    tokenizer.add_special_tokens(["<image_soft_token>"])
    return tokenizer


BUILT: dict[str, Callable[[], Tokenizer]] = {
    "Llama 2's pipeline": like_llama2,
    "Llama 2's first pipeline": lambda: like_llama2(normalized=True),
    "Phi-3's pipeline": like_phi3,
    "Mistral's pipeline": like_mistral,
    "Metaspace that splits": lambda: like_mistral("always", split=True),
    "Metaspace with no prefix": lambda: like_mistral("never"),
    "Gemma's pipeline": like_gemma,
}


def build(name: str, scratch: Path) -> Path:
    """Llama 2's files have their merges as strings, and later ones as pairs."""
    folder = scratch / name
    folder.mkdir()
    text = BUILT[name]().to_str()
    if name.startswith("Llama 2"):
        description = json.loads(text)
        description["model"]["merges"] = [" ".join(pair) for pair in description["model"]["merges"]]
        text = json.dumps(description)
    (folder / "tokenizer.json").write_text(text)
    return folder


# ---- Random ones, over few characters ----

LETTERS = f"abc?\xe9\u732b {MARK}"


def random_model(chance: random.Random) -> models.Model:
    """Some characters have no token, and some of those no bytes either."""
    symbols = [*chance.sample(LETTERS, 5), "?"]
    spelled = [BYTES[byte] for byte in LETTERS.encode() if chance.random() < 0.8]
    pieces, merges = symbols + spelled * (chance.random() < 0.2), []
    for _ in range(chance.randint(0, 20)):
        merges.append((chance.choice(pieces), chance.choice(pieces)))
        pieces.append("".join(merges[-1]))
    pieces = list(dict.fromkeys(pieces + spelled))
    fuses, falls_back, whole = (chance.random() < share for share in (0.5, 0.7, 0.2))
    if chance.random() < 0.25:
        scored = [(piece, -float(chance.randint(1, 6))) for piece in pieces]
        return models.Unigram(scored, pieces.index("?"), falls_back)
    chance.shuffle(merges)
    return models.BPE(
        {piece: at for at, piece in enumerate(pieces)},
        merges,
        **({"unk_token": "?"} if chance.random() < 0.8 else {}),
        fuse_unk=fuses,
        byte_fallback=falls_back,
        ignore_merges=whole,
    )


def random_pipeline(chance: random.Random) -> Tokenizer:
    tokenizer = Tokenizer(random_model(chance))
    steps = [normalizers.Prepend(chance.choice([MARK, "a "])), normalizers.Replace(" ", MARK)]
    tokenizer.normalizer = normalizers.Sequence(chance.sample(steps, chance.randint(0, 2)))
    patterns: list[str | Regex] = [" ", "a", MARK, Regex("[ab]+"), Regex("ab?")]
    pattern = chance.choice(patterns)
    split = pre_tokenizers.Split(pattern, chance.choice(BEHAVIORS), invert=chance.random() < 0.3)
    scheme = chance.choice(["always", "first", "never"])
    metaspace = pre_tokenizers.Metaspace(MARK, scheme, split=chance.random() < 0.5)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [step for step in (metaspace, split) if chance.random() < 0.6]
    )
    each_token = [
        decoders.Replace(chance.choice(patterns), chance.choice([" ", ""])),
        decoders.Metaspace(MARK, scheme),
        decoders.Strip("a", 1, 0),
        decoders.ByteFallback(),
    ]
    whole = [decoders.Fuse(), decoders.Strip(" ", chance.randint(0, 2), chance.randint(0, 2))]
    tokenizer.decoder = decoders.Sequence(
        chance.sample(each_token, chance.randint(1, 4)) + whole[: chance.randint(0, 2)]
    )
    tokenizer.add_special_tokens([AddedToken("<s>", normalized=chance.random() < 0.3)])
    return tokenizer


def pipeline_differences(library: Library, scratch: Path, seed: int, count: int) -> Iterator[str]:
    chance, file = random.Random(seed), scratch / "pieces.json"
    for index in range(count):
        random_pipeline(chance).save(str(file))
        theirs = Tokenizer.from_file(str(file))
        special = theirs.get_vocab()["<s>"]
        with library.open(file) as ours:
            for _ in range(30):
                text = "".join(chance.choices([*LETTERS, "<s>"], k=chance.randint(0, 30)))
                ids = theirs.encode(text).ids
                in_pieces = ours.encode_pieces(random_pieces(chance, text))
                if ids != ours.encode(text) or ids != in_pieces:
                    yield f"pipeline {index}: {text!a}"
                # The package's Strip panics on a text of nothing but spaces.
                ids.insert(chance.randint(0, len(ids)), special)
                for some in (ids, chance.sample(ids, len(ids))):
                    if ours.decode(some, False, singly=True) != theirs.decode(some, False):
                        yield f"pipeline {index}: decoding {some}"
