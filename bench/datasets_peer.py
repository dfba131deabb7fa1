"""Loads and tokenizes a file with datasets and tokenizers: DATA TOKENIZER_JSON CACHE_FOLDER."""

import json
import sys
import time
from typing import Any

import datasets
import pyarrow.compute
import tokenizers

MARKERS = ["<|im_start|>", "<|im_end|>"]


def chatml(messages: list[dict[str, str]]) -> str:
    """With no template to run and no labels to find, it does less than TRL would."""
    return "".join(
        f"<|im_start|>{turn['role']}\n{turn['content']}<|im_end|>\n" for turn in messages
    )


def tokenize(batch: dict[str, Any], tokenizer: tokenizers.Tokenizer) -> dict[str, Any]:
    """The package's fastest call, which uses every core."""
    texts = batch["text"] if "text" in batch else [chatml(chat) for chat in batch["messages"]]
    encoded = tokenizer.encode_batch_fast(texts, add_special_tokens=False)
    return {"input_ids": [each.ids for each in encoded]}


def main() -> None:
    data, tokenizer_json, cache = sys.argv[1:]
    datasets.disable_progress_bars()
    began = time.monotonic()
    tokenizer = tokenizers.Tokenizer.from_file(tokenizer_json)
    tokenizer.add_special_tokens(MARKERS)
    kind, settings = (
        ("json", {}) if data.endswith(".jsonl") else ("text", {"keep_linebreaks": True})
    )
    rows = datasets.load_dataset(kind, data_files=data, split="train", cache_dir=cache, **settings)
    rows = rows.map(
        tokenize, batched=True, fn_kwargs={"tokenizer": tokenizer}, remove_columns=rows.column_names
    )
    seconds = time.monotonic() - began
    lengths = pyarrow.compute.list_value_length(rows.data.column("input_ids"))
    print(json.dumps({"seconds": seconds, "tokens": pyarrow.compute.sum(lengths).as_py()}))


if __name__ == "__main__":
    main()
