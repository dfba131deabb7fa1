"""Trains one of transformers' models for tasks.py, in a bare loop with batches made beforehand."""

import argparse
import contextlib
import json
import resource
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

from torch_peer import run_ranks

Record = dict[str, Any]
Inputs = dict[str, Tensor]

CLASSES: dict[str, Any] = {
    "classify": transformers.AutoModelForSequenceClassification,
    "seq2seq": transformers.AutoModelForSeq2SeqLM,
    "dpo": transformers.AutoModelForCausalLM,
}
NOT_SCORED = -100


def collate(task: str, tokenizer: Any, records: list[Record]) -> Inputs:  # noqa: ANN401
    def column(key: str) -> list[Any]:
        return [record[key] for record in records]

    def encode(*texts: list[str]) -> Inputs:
        return dict(tokenizer(*texts, padding=True, return_tensors="pt"))

    if task == "classify":
        return encode(column("text"), column("text_pair")) | {
            "labels": torch.tensor(column("label"))
        }
    if task == "seq2seq":
        target = encode(column("completion"))
        labels = target["input_ids"].masked_fill(target["attention_mask"] == 0, NOT_SCORED)
        return encode(column("prompt")) | {"labels": labels}
    sides = [
        r["prompt"] + r[key] + tokenizer.eos_token
        for key in ("chosen", "rejected")
        for r in records
    ]
    inputs = encode(sides)
    prompts = encode(column("prompt"))["attention_mask"].sum(1).repeat(2)
    is_reply = torch.arange(inputs["input_ids"].shape[1]) >= prompts[:, None]
    return inputs | {"is_scored": is_reply & inputs["attention_mask"].bool()}


class Preferences(torch.nn.Module):
    """DPO's loss with a reference of 0, as if scored beforehand. Only replies get logits."""

    def __init__(self, model: Any) -> None:  # noqa: ANN401
        super().__init__()
        self.model = model

    def forward(self, is_scored: Tensor, **inputs: Tensor) -> dict[str, Tensor]:
        hidden = self.model.base_model(**inputs, use_cache=False).last_hidden_state
        rows, places = is_scored.nonzero(as_tuple=True)
        logits = self.model.lm_head(hidden[rows, places - 1])
        losses = functional.cross_entropy(
            logits, inputs["input_ids"][rows, places], reduction="none"
        )
        chosen, rejected = torch.zeros(len(hidden)).index_add(0, rows, -losses).chunk(2)
        return {"loss": -functional.logsigmoid(0.1 * (chosen - rejected)).mean()}


def make_steps(rank: int, options: argparse.Namespace) -> list[list[Inputs]]:
    """Sorting a rank's records by length spares most of the padding."""
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(options.model)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    records = [json.loads(line) for line in options.data.read_text().splitlines()]
    size, steps = options.micro_batch_size or options.batch_size, []
    for first in range(0, len(records), options.batch_size):
        batch = sorted(records[first : first + options.batch_size], key=lambda r: len(str(r)))
        own = batch[rank :: options.ranks]
        steps.append(
            [
                collate(options.task, tokenizer, own[at : at + size])
                for at in range(0, len(own), size)
            ]
        )
    return steps


def train(rank: int, options: argparse.Namespace) -> tuple[float, int]:
    """The seconds of all steps but the first, and the peak resident KiB."""
    model: Any = CLASSES[options.task].from_pretrained(options.model, dtype=torch.float32).eval()
    model = Preferences(model) if options.task == "dpo" else model
    model = DistributedDataParallel(model) if options.ranks > 1 else model
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-6, fused=True)
    ends = []
    for micro_batches in make_steps(rank, options):
        for inputs in micro_batches:
            waits = options.ranks > 1 and inputs is not micro_batches[-1]
            with model.no_sync() if waits else contextlib.nullcontext():
                model(**inputs)["loss"].backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        ends.append(time.monotonic())
    return ends[-1] - ends[0], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def parse_options(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--task", choices=CLASSES, required=True)
    add("--model", type=Path, required=True, help="a folder")
    add("--data", type=Path, required=True, help="lines of JSON")
    add("--tokens", type=float, required=True, help="in the timed steps")
    add("--batch-size", type=int, required=True)
    add("--micro-batch-size", type=int, default=0, help="records; the whole batch")
    add("--ranks", type=int, default=1, help="processes, under DDP")
    add("--threads", type=int, default=2, help="compute threads per process")
    parser.set_defaults(default_malloc=False, timeout=300)
    return parser.parse_args(arguments)


def run(options: argparse.Namespace) -> dict[str, object]:
    seconds, peaks = zip(*run_ranks(train, options, distributed=options.ranks > 1), strict=True)
    return {"tokens_per_s": options.tokens / max(seconds), "peak_rss_mib": sum(peaks) // 1024}
