"""Tokenizers and texts that both the parity check and the benchmark use."""

import random
from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.utils.tqdm import disable_progress_bars

GPT2 = "openai-community/gpt2"
BERT = "google-bert/bert-base-uncased"
T5 = "google-t5/t5-small"
FLAN_T5 = "google/flan-t5-small"

# transformers tells a tokenizer's class, and so its default special tokens, from config.json.
FILES = ["tokenizer*.json", "special_tokens_map.json", "chat_template.jinja", "config.json"]


def folder_of(source: str) -> Path:
    """The folder with a tokenizer, which is downloaded if `source` is a name on the hub."""
    if Path(source).is_dir():
        return Path(source)
    with disable_progress_bars():
        return Path(snapshot_download(source, allow_patterns=FILES))


def unbroken_texts(size: int) -> dict[str, str]:
    """Texts of about `size` bytes with no break between words."""
    chance = random.Random(0)
    ideographs = [chr(point) for point in range(0x4E00, 0x5600)]
    return {
        "letters": "".join(chance.choices("etaoinshrdlu", k=size)),
        "one letter": "a" * size,
        "spaces": " " * size,
        "digits": "".join(chance.choices("0123456789", k=size)),
        "CJK": "".join(chance.choices(ideographs, k=size // 3)),
        "marks": "a" + "\u0301\u0323" * (size // 4),
    }
