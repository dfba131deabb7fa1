"""Chats, held against transformers' apply_chat_template."""

import importlib.util
import json
import random
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from transformers import PreTrainedTokenizerFast

from stagecoach_tokenizer import NOT_SCORED, Conversation, Library
from tokens_texts import random_text

# The templates whose replies ASSISTANT_TURN finds.
KNOWN = re.compile(
    r"smollm2|llama3(_1|_1_v2|_2)?|qwen2(_base|_5|_5_v2|_5_base)?"
    r"|qwen3(_v2|_instruct_2507|_instruct_2507_v2|_thinking_2507)?"
)

# The two plain ones are what --chat-template saves with a model.
PLAIN_CHATML = (
    "{% for message in messages %}"
    r"{{ '<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n' }}"
    r"{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
PLAIN_LLAMA3 = (
    "{{ bos_token }}{% for turn in messages %}"
    r"{{ '<|start_header_id|>' + turn.role + '<|end_header_id|>\n\n' }}"
    "{{ turn.content | trim }}<|eot_id|>{% endfor %}{% if add_generation_prompt %}"
    r"{{ '<|start_header_id|>assistant<|end_header_id|>\n\n' }}{% endif %}"
)
GUARD = (
    "{% if not add_generation_prompt is defined %}"
    "{% set add_generation_prompt = false %}{% endif %}"
)

TAGS = ["<think>", "</think>", "<think>\n", "\n</think>\n\n", "<tool_response>", "</tool_response>"]
ASSISTANT_TURN = re.compile(
    r"(?:<\|im_start\|>assistant\n|assistant<\|end_header_id\|>\n\n)(.*?<\|(?:im_end|eot_id)\|>)",
    re.DOTALL,
)


def published_templates() -> list[Path]:
    """Hugging Face's TRL ships those of models that are gated or large."""
    package = importlib.util.find_spec("trl")
    if not package or not package.origin:
        raise SystemExit("the package trl is missing; scripts/parity installs it")
    return sorted(Path(package.origin).parent.rglob("*.jinja"))


def templates() -> dict[str, str]:
    """Those of the families chatml and llama3, which take turns in any order."""
    known = {"plain ChatML": PLAIN_CHATML, "guarded ChatML": GUARD + PLAIN_CHATML}
    known["plain llama3"] = PLAIN_LLAMA3
    paths = [path for path in published_templates() if KNOWN.fullmatch(path.stem)]
    return known | {path.stem: path.read_text() for path in paths}


def with_template(template: str, base: Path, folder: Path, as_file: bool, **tokens: str) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(base, folder)
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<|begin_of_text|>"}
    config |= tokens
    if as_file:
        (folder / "chat_template.jinja").write_text(template)
    else:
        config["chat_template"] = template
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def conversations(chance: random.Random, count: int) -> Iterator[Conversation]:
    def content() -> str:
        plain = ["", "Hello.", "\n\nHi \n", "\x1c x\u3000", "<tool_response>4</tool_response>"]
        thoughtful = ["<think>\nHm.\n</think>\n\nYes", "<think>\n\n</think>No", "So</think>\nNo"]
        return chance.choice([*plain, *thoughtful, *(random_text(chance, TAGS) for _ in range(5))])

    for _ in range(count):
        roles = chance.choices(["system", "user", "assistant"], [1, 3, 4], k=chance.randint(1, 6))
        messages = [{"role": role, "content": content()} for role in roles]
        for message in messages:
            if message["role"] == "assistant" and chance.random() < 0.2:
                message["reasoning_content"] = chance.choice(["", "\n", "\nBecause.\n"])
        yield messages


def expected_labels(theirs: Any, text: str) -> list[int]:  # noqa: ANN401
    """Score the tokens that touch an assistant's turn, by the package's offsets."""
    turns = [match.span(1) for match in ASSISTANT_TURN.finditer(text)]
    encoding = theirs(text, add_special_tokens=False, return_offsets_mapping=True)
    return [
        token if any(start < last and first < end for first, last in turns) else NOT_SCORED
        for token, (start, end) in zip(encoding.input_ids, encoding.offset_mapping, strict=True)
    ]


def chat_differences(
    library: Library, folder: Path, talks: Sequence[Conversation]
) -> Iterator[str]:
    # This class keeps to tokenizer.json. AutoTokenizer drops SmolLM2's splitting of digits.
    theirs: Any = PreTrainedTokenizerFast.from_pretrained(folder)
    with library.open(folder) as ours:
        for index, messages in enumerate(talks):
            prompt = index % 2 == 1
            ids, labels = ours.chat(messages, prompt)
            options = {"add_generation_prompt": prompt, "return_dict": False}
            text = theirs.apply_chat_template(messages, tokenize=False, **options)
            if ids != theirs.apply_chat_template(messages, **options):
                yield f"ids of {messages!a}: {ours.decode(ids, False)!a}, not {text!a}"
            elif labels != expected_labels(theirs, text):
                yield f"labels of {messages!a}"
