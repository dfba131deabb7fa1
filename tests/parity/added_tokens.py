"""--add-tokens, and a folder as Llama 2's, against what transformers makes of them."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import transformers
from tokenizers import Tokenizer

import adapters
import reference
import stagecoach_command
import tokens_sentencepiece as sentencepiece
from checks import Check, compare_export, equal
from reference import Row
from specimens import SPECIMENS, Specimen, byte_pairs

# With a comma, with a space, one that the vocabulary has, and one twice.
TOKENS = ["<stop, 1>", "night mail", "ma", "12", "<stop, 1>"]
TEXT = "The night mail,\n\n12 miles<stop, 1>mad"


def write_records(path: Path, records: list[dict[str, str]]) -> Path:
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


def train(folder: Path, specimen: Specimen, options: dict[str, object]) -> Path:
    """From a base with no rows to spare."""
    size = byte_pairs().get_vocab_size()
    replace(specimen, settings={**specimen.settings, "vocab_size": size}).save(folder / "base")
    data = write_records(folder / "texts.jsonl", [{"text": TEXT}] * 4)
    given = {"model": folder / "base", "data": data, "steps": 3, "lr": 1e-2, "device": "cpu"}
    words = stagecoach_command.command_line("train", {**given, "out": folder / "run", **options})
    stagecoach_command.run_program([*words, "--batch-size=4", "--add-tokens", *TOKENS])
    return folder / "run/model"


def compare_ids(folder: Path, export: Path) -> Iterator[Check]:
    grown: Any = transformers.AutoTokenizer.from_pretrained(folder / "base")
    grown.add_tokens(TOKENS)
    ids = stagecoach_command.run("tokenize", {"model": export, "text": TEXT}).report["ids"]
    yield equal("ids after add_tokens", ids, grown(TEXT).input_ids)
    exported: Any = transformers.AutoTokenizer.from_pretrained(export)
    yield equal("vocabulary after add_tokens", exported.get_vocab(), grown.get_vocab())
    yield equal("they are decoded", exported.decode(ids, skip_special_tokens=True), TEXT)


def checks(folder: Path, specimen: Specimen) -> Iterator[Check]:
    export = train(folder, specimen, {})
    yield from compare_ids(folder, export)
    yield from compare_export("export", export)


def lora_checks(folder: Path) -> Iterator[Check]:
    export = train(folder, SPECIMENS[adapters.UNTIED], {"lora-rank": 4})
    yield from compare_ids(folder, export)
    ids = stagecoach_command.run("tokenize", {"model": export, "text": TEXT}).report["ids"]
    data = reference.write_records(folder / "ids.jsonl", [Row(ids, ids)])
    loss = reference.mean_loss(adapters.load(export), [Row(ids, ids)]).item()
    yield adapters.compare_loss("loss", {"model": export, "data": data, "device": "cpu"}, loss)


def save_like_llama2(folder: Path, tokenizer: Tokenizer) -> None:
    specimen = SPECIMENS["Llama, with biases"]
    ids = {"vocab_size": tokenizer.get_vocab_size(), "bos_token_id": 1, "eos_token_id": 2}
    replace(specimen, settings={**specimen.settings, **ids}).save(folder)
    (folder / "chat_template.jinja").unlink()
    tokenizer.save(str(folder / "tokenizer.json"))
    roles = dict(zip(("unk_token", "bos_token", "eos_token"), sentencepiece.SPECIAL, strict=True))
    config = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True, "legacy": False, **roles}
    # It contradicts tokenizer.json, and the export must not.
    config["added_tokens_decoder"] = {"2": {"content": "</s>", "special": True, "rstrip": True}}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))


def llama2_checks(folder: Path) -> Iterator[Check]:
    """TRL tokenizes a prompt and its completion as one text. No merge spans these."""
    tokenizer = sentencepiece.like_llama2()
    save_like_llama2(folder / "base", tokenizer)
    pairs = {"coach \U0001f434": " the \u9a6c road", "inn\n": "a bed<gate>"}
    records = [{"prompt": prompt, "completion": reply} for prompt, reply in pairs.items()]
    given = {"model": folder / "base", "data": write_records(folder / "pairs.jsonl", records)}
    ours = stagecoach_command.run("tokenize", given).report["ids"]
    joined = [each for pair in pairs.items() for each in [*tokenizer.encode("".join(pair)).ids, 2]]
    yield equal("ids of prompts and completions", ours, joined)

    options = {"add-tokens": "<gate>", "steps": 80, "lr": 1e-2, "batch-size": 2, "device": "cpu"}
    run = stagecoach_command.train(folder / "run", {**given, **options, "pp": 1, "dropout": 0})
    for prompt, expected in pairs.items():
        asked = {"model": run.model, "prompt": prompt, "temperature": 0, "device": "cpu"}
        reply = stagecoach_command.run("generate", asked).report["text"]
        yield equal(f"what follows {prompt!r}", reply, expected)
    text = " an inn</s> <gate> the <s>road"
    ids = stagecoach_command.run("tokenize", {"model": run.model, "text": text}).report["ids"]
    exported: Any = transformers.AutoTokenizer.from_pretrained(run.model)
    yield equal("ids under the export", ids, exported(text).input_ids)
    yield from compare_export("export", run.model)
