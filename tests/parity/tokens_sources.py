"""Tokenizers that the package trains here, for the components that the published ones lack."""

import json
import random
from collections.abc import Callable, Sequence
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

from tokens_texts import fixed_texts, random_text

QWEN_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
LLAMA3_WORDS = QWEN_WORDS.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
LLAMA3_TOKENS = ["begin_of_text", "end_of_text", "start_header_id", "end_header_id", "eot_id"]


def training_texts() -> list[str]:
    chance = random.Random(1)
    texts = [*fixed_texts([]), *(random_text(chance, []) for _ in range(500))]
    return [text.replace("\0", "") for text in texts]  # we refuse a token that holds U+0000


def byte_level(
    splitters: Sequence[pre_tokenizers.PreTokenizer], model: models.BPE, all_bytes: bool = True
) -> Tokenizer:
    """Merges are learnt across words, so that a wrong cut between words changes the ids."""
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=3000,
        show_progress=False,
        max_token_length=16,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet() if all_bytes else [],
        limit_alphabet=256 if all_bytes else 150,
        special_tokens=[model.unk_token] if model.unk_token else [],
    )
    tokenizer.train_from_iterator(training_texts(), trainer)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(list(splitters))
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def split_then_bytes(pattern: str) -> list[pre_tokenizers.PreTokenizer]:
    return [
        pre_tokenizers.Split(Regex(pattern), "isolated"),
        pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
    ]


def like_qwen() -> Tokenizer:
    tokenizer = byte_level(split_then_bytes(QWEN_WORDS), models.BPE())
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    tags = ["<think>", "</think>", "<tool_response>", "</tool_response>"]
    tokenizer.add_tokens([AddedToken(tag, normalized=False) for tag in tags])
    return tokenizer


def like_llama3() -> Tokenizer:
    trained = byte_level(split_then_bytes(LLAMA3_WORDS), models.BPE(ignore_merges=True))
    # With a third of the merges gone, many words are tokens that merging would not reach.
    description = json.loads(trained.to_str())
    del description["model"]["merges"][::3]
    tokenizer = Tokenizer.from_str(json.dumps(description))
    tokenizer.add_special_tokens([f"<|{name}|>" for name in LLAMA3_TOKENS])
    begin = "<|begin_of_text|>"
    frame = processors.TemplateProcessing(
        single=f"{begin} $A",
        pair=f"{begin} $A {begin}:1 $B:1",
        special_tokens=[(begin, tokenizer.token_to_id(begin))],
    )
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), frame])
    return tokenizer


def with_every_flag() -> Tokenizer:
    splitters = [pre_tokenizers.Digits(), pre_tokenizers.ByteLevel(add_prefix_space=True)]
    tokenizer = byte_level(splitters, models.BPE(unk_token="<unk>", fuse_unk=True), False)
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFD(), normalizers.Lowercase()])
    tokenizer.add_special_tokens(["<s>", "</s>", AddedToken("<mask>", lstrip=True)])
    tokenizer.add_tokens(
        [
            AddedToken("<s>>", rstrip=True, normalized=False),
            AddedToken("Both", lstrip=True, rstrip=True),
            AddedToken("Été", single_word=True),
            AddedToken("ing", single_word=True, lstrip=True, normalized=False),
            AddedToken("\t\t", normalized=False),
            AddedToken("中文"),
        ]
    )
    first, last = ((token, tokenizer.get_vocab()[token]) for token in ("<s>", "</s>"))
    tokenizer.post_processor = processors.RobertaProcessing(last, first)
    return tokenizer


def with_gaps() -> Tokenizer:
    splitters = [
        pre_tokenizers.Split("ing", "removed"),
        pre_tokenizers.Split(Regex(r"\p{Lu}\p{Ll}*|\d{2}|[\p{P}\p{S}]+(?=\s)"), "isolated"),
        pre_tokenizers.Split(Regex(r"(?:\P{M}|\p{Mn})+"), "removed", invert=True),
        pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
    ]
    return byte_level(splitters, models.BPE(), False)


def like_bert() -> Tokenizer:
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]", max_input_chars_per_word=20))
    tokenizer.normalizer = normalizers.BertNormalizer(strip_accents=False, clean_text=False)
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    special = ["[UNK]", "[CLS]", "[SEP]"]
    trainer = trainers.WordPieceTrainer(
        vocab_size=9000, show_progress=False, special_tokens=special, continuing_subword_prefix="+"
    )
    tokenizer.train_from_iterator(training_texts(), trainer)
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    tokenizer.decoder = decoders.WordPiece(prefix="+")
    tokenizer.enable_truncation(512, direction="left")
    return tokenizer


BUILT: dict[str, Callable[[], Tokenizer]] = {
    "Qwen's pipeline": like_qwen,
    "Llama 3's pipeline": like_llama3,
    "every flag of added tokens": with_every_flag,
    "splits with gaps": with_gaps,
    "other WordPiece settings": like_bert,
}


def build(name: str, scratch: Path) -> Path:
    folder = scratch / name
    folder.mkdir()
    BUILT[name]().save(str(folder / "tokenizer.json"))
    return folder
