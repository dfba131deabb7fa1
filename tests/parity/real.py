"""Published weights, by their hub names: loss, greedy text, and a short fine-tune."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
from transformers import PreTrainedTokenizerFast

import exports
import reference
import stagecoach_command
from checks import Check, continue_greedily, equal
from reference import NOT_SCORED, Row

MODELS = (
    "openai-community/gpt2",
    "google-bert/bert-base-uncased",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
)
LOSS_TOLERANCE = 1e-4  # in nats, which at these losses is stricter than as a share
LOSS_SHARE = 1e-5  # for losses that fine-tuning has made small
HELD_OUT_CHARACTERS = 4000
ROW_TOKENS = 64
NEW_TOKENS = 50
PROMPT = "The night coach left the inn, and"
QUESTION = "Tell me a long story about a coach driver."
LAYOUT = {"device": "cpu", "pp": 2}
FINE_TUNE = {"steps": 10, "batch-size": 4, "lr": 1e-4, "warmup-steps": 2, "dp": 2, **LAYOUT}


class Comparison:
    def __init__(self, folder: Path, name: str, text: str) -> None:
        self.folder, self.name = folder, name
        self.snapshot = stagecoach_command.download(name)
        self.model = reference.load(self.snapshot, surplus_allowed=True, dtype=torch.float32)
        # AutoTokenizer would rebuild some pipelines, and not run the one in tokenizer.json.
        self.tokenizer: Any = PreTrainedTokenizerFast.from_pretrained(self.snapshot)
        self.masked = reference.is_masked(self.model.config.model_type)

        training, held_out = text[:-HELD_OUT_CHARACTERS], text[-HELD_OUT_CHARACTERS:]
        self.training = folder / "training.txt"
        self.training.write_text(training)
        tokens = self.tokenizer.encode(held_out, add_special_tokens=False)
        if self.masked:
            self.rows = self.masked_rows(tokens)
            self.held_out = reference.write_records(folder / "held-out.jsonl", self.rows)
        else:
            self.rows = reference.cut_into_rows(tokens, ROW_TOKENS)
            self.held_out = folder / "held-out.txt"
            self.held_out.write_text(held_out)

    def masked_rows(self, tokens: list[int]) -> list[Row]:
        chance, rows = random.Random(0), []
        first, last, mask = self.tokenizer.convert_tokens_to_ids(["[CLS]", "[SEP]", "[MASK]"])
        for start in range(0, len(tokens), ROW_TOKENS - 2):
            words = tokens[start : start + ROW_TOKENS - 2]
            ids = [first, *words, last]
            labels = [NOT_SCORED] * len(ids)
            for at in chance.sample(range(1, len(ids) - 1), 1 + len(words) // 7):
                labels[at], ids[at] = ids[at], mask
            rows.append(Row(ids, labels))
        return rows

    def score(self, source: Path | str) -> float:
        options = {"model": source, "data": self.held_out, "seq-len": ROW_TOKENS, **LAYOUT}
        return float(stagecoach_command.run("eval", options).report["loss"])

    def compare_loss(self, name: str, ours: float, model: torch.nn.Module) -> Check:
        with torch.no_grad():
            theirs = reference.mean_loss(model, self.rows).item()
        return Check(name, abs(ours - theirs) <= LOSS_TOLERANCE, f"{ours:.7f} and {theirs:.7f}")

    def compare_generation(self, name: str, text: str, ids: list[int], **flags: bool) -> Check:
        ours = continue_greedily({"model": self.name, **LAYOUT, **flags}, text, NEW_TOKENS)
        theirs = reference.continue_greedily(self.model, ids, NEW_TOKENS)
        if len(theirs) < NEW_TOKENS:
            return Check(
                name, False, f"the text ends after {len(theirs)} tokens; change the prompt"
            )
        return equal(name, ours, theirs, repr(self.tokenizer.decode(ours)))

    def checks(self) -> Iterator[Check]:
        cached = huggingface_hub.try_to_load_from_cache(self.name, "model.safetensors")
        yield equal("Python finds our download", str(self.snapshot / "model.safetensors"), cached)
        before = self.score(self.name)
        yield self.compare_loss("loss", before, self.model)
        if not self.masked:
            yield self.compare_generation("greedy text", PROMPT, self.tokenizer.encode(PROMPT))
        if self.tokenizer.chat_template:
            turns = [{"role": "user", "content": QUESTION}]
            ids = self.tokenizer.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]
            yield self.compare_generation("greedy chat", QUESTION, ids, chat=True)
        del self.model

        options = {"model": self.name, "data": self.training, "seq-len": ROW_TOKENS, **FINE_TUNE}
        export = stagecoach_command.train(self.folder / "run", options).model
        after = self.score(export)
        yield Check("fine-tuning lowers the loss", after < before, f"{before:.4f} to {after:.4f}")
        yield self.compare_loss("export's loss", after, reference.load(export, dtype=torch.float32))


def checks(folder: Path, name: str, text: str) -> Iterator[Check]:
    return Comparison(folder, name, text).checks()


def held_out_checks(folder: Path) -> Iterator[Check]:
    return exports.compare_held_out(folder, "HuggingFaceTB/SmolLM2-135M-Instruct", {}, LOSS_SHARE)


def reply_checks(folder: Path) -> Iterator[Check]:
    options = {"steps": 40, "lr": 1e-4}
    return exports.compare_replies(folder, "distilbert/distilgpt2", "chatml", options, LOSS_SHARE)


def stop_checks(folder: Path) -> Iterator[Check]:
    return exports.check_stops(folder, "distilbert/distilgpt2")
