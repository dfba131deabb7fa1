"""Short training runs on a GPU, held against the CPU's and against each other."""

import array
import json
import math
import random
import string
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import stagecoach_command
from gpu_cases import run_cases
from stagecoach_command import COMMAND, Options

SHARE_GPU = Path(__file__).resolve().with_name("share-gpu")  # the packed folder has it there
STEPS = 3
RATE = 0.03

# The odd vocabulary makes the head's products padded ones.
MODELS = {
    "gpt2": {"n_layer": 2, "n_embd": 32, "n_head": 2, "n_positions": 32, "vocab_size": 257},
    "llama": {
        "num_hidden_layers": 2,
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 32,
        "vocab_size": 256,
    },
    "t5": {
        "num_layers": 2,
        "d_model": 32,
        "d_kv": 8,
        "d_ff": 48,
        "num_heads": 4,
        "vocab_size": 256,
        "decoder_start_token_id": 0,
    },
}

# Plain SGD, since Adam and clipping would hide a gradient of the wrong scale.
RECIPE: Options = {
    "steps": STEPS,
    "seq-len": 32,
    "optimizer": "sgd",
    "lr-schedule": "constant",
    "clip": 0,
    "dropout": 0,
    "pp": 1,
    "timeout": 60,
}

# Records take the default micro-batches, which are balanced.
BATCHES: dict[str, Options] = {
    "text": {"batch-size": 4, "micro-batch-size": 1},
    "records": {"batch-size": 12},
    "packed": {"batch-size": 4, "micro-batch-size": 2, "pack": True},
    "pairs": {"batch-size": 4, "micro-batch-size": 2, "task": "dpo"},
    "prompts": {"batch-size": 4, "micro-batch-size": 2, "task": "seq2seq"},
    "labels": {"batch-size": 8, "task": "classify"},
}
TEXT_KEYS = {
    "pairs": ("prompt", "chosen", "rejected"),
    "prompts": ("prompt", "completion"),
    "labels": ("text",),
}

# How far a weight may lie from the CPU's in fp32, as a share of its tensor's largest change. In 16
# bits that is 16 units in the last place. A loss gets a sixteenth of it.
TOLERANCES = {"fp32": 2.0**-13, "fp16": 2.0**-6, "bf16": 2.0**-3}


@dataclass(frozen=True)
class Trained:
    losses: list[float]
    file: bytes

    def weights(self) -> dict[str, Sequence[float]]:
        start = 8 + int.from_bytes(self.file[:8], "little")
        header = json.loads(self.file[8:start])
        header.pop("__metadata__", None)
        data = self.file[start:]
        if any(entry["dtype"] != "F32" for entry in header.values()):
            raise SystemExit("the exported weights are not fp32")
        return {
            name: array.array("f", data[slice(*entry["data_offsets"])])
            for name, entry in header.items()
        }


def write_data(folder: Path, data: str) -> Path:
    chance = random.Random(0)
    if data == "text":
        path, content = folder / "data.txt", "".join(chance.choices(string.ascii_letters, k=2000))
    elif data in TEXT_KEYS:
        path, content = folder / "data.jsonl", ""
        for index in range(8):
            texts = partial(chance.choices, string.ascii_letters)
            record = {key: "".join(texts(k=chance.randint(1, 15))) for key in TEXT_KEYS[data]}
            content += (
                f"{json.dumps(record | ({'label': index % 3} if data == 'labels' else {}))}\n"
            )
    else:
        rows = (chance.choices(range(256), k=chance.randint(2, 20)) for _ in range(100))
        path = folder / "data.jsonl"
        content = "".join(f"{json.dumps({'input_ids': row})}\n" for row in rows)
    path.write_text(content)
    return path


def train(model: str, data: str, options: Options, launcher: Sequence[str] = ()) -> Trained:
    with tempfile.TemporaryDirectory() as name:
        config = Path(name, "config.json")
        config.write_text(json.dumps({"model_type": model, **MODELS[model]}))
        inputs = {"model": config, "data": write_data(Path(name), data), **BATCHES[data]}
        run = stagecoach_command.train(Path(name, "run"), {**inputs, **RECIPE, **options}, launcher)
        weights = (run.model / "model.safetensors").read_bytes()
        return Trained([step["loss"] for step in run.steps], weights)


# ---- Parity with the CPU ----


@cache
def on_cpu(model: str, data: str, dropout: float, lr: float) -> Trained:
    return train(model, data, {"device": "cpu", "dropout": dropout, "lr": lr})


def shares_of_limits(
    ours: Trained, theirs: Trained, start: Trained, tolerance: float
) -> Iterator[tuple[float, str]]:
    for step, (a, b) in enumerate(zip(ours.losses, theirs.losses, strict=True)):
        yield abs(a - b) / (b * tolerance / 16), f"the loss of step {step + 1}"
    actual, initial = ours.weights(), start.weights()
    for name, expected in theirs.weights().items():
        change = max(abs(b - c) for b, c in zip(expected, initial[name], strict=True))
        for a, b in zip(actual[name], expected, strict=True):
            limit = tolerance * change + STEPS * 2.0**-23 * abs(b) + sys.float_info.min
            yield abs(a - b) / limit, name


def worst_share(
    model: str, data: str, precision: str, dropout: float, changes: Options
) -> tuple[float, str]:
    options = {"device": "cuda:0", "precision": precision, "dropout": dropout, "lr": RATE}
    ours = train(model, data, {**options, **changes})
    start = on_cpu(model, data, 0, 1e-30)
    shares = shares_of_limits(
        ours, on_cpu(model, data, dropout, RATE), start, TOLERANCES[precision]
    )
    share, where = max(shares, key=lambda pair: math.inf if math.isnan(pair[0]) else pair[0])
    return share, f"{share:.2g} of the limit, in {where}"


def matches_cpu(
    model: str, data: str, precision: str, dropout: float = 0, layout: Options | None = None
) -> str:
    share, verdict = worst_share(model, data, precision, dropout, layout or {})
    if not share <= 1:
        raise SystemExit(verdict)
    return verdict


def notices_a_wrong_rate(model: str, data: str, precision: str) -> str:
    share, verdict = worst_share(model, data, precision, 0, {"lr": 1.001 * RATE})
    if not share > 1:
        raise SystemExit(f"a rate that is 0.1% off passes, at {verdict}")
    return f"a rate that is 0.1% off comes to {verdict}"


# ---- The same bits ----


def usual(dropout: float) -> Options:
    return {
        "device": "cuda:0",
        "precision": "bf16",
        "optimizer": "adamw",
        "clip": 1,
        "lr": 1e-3,
        "dropout": dropout,
    }


@cache
def on_one_rank(model: str, data: str, dropout: float, exact: bool, optimizer: str) -> Trained:
    options = {**usual(dropout), "optimizer": optimizer}
    return train(model, data, {**options, **({"exact": True} if exact else {})})


def keeps_bits(model: str, data: str, dropout: float, layout: Options, processes: int = 0) -> str:
    launcher = [str(COMMAND), "launch", "-n", str(processes), "--", str(SHARE_GPU)]
    ours = train(model, data, {**usual(dropout), **layout}, launcher if processes else ())
    optimizer = str(layout.get("optimizer", "adamw"))
    theirs = on_one_rank(model, data, dropout, "exact" in layout, optimizer)
    if ours.file != theirs.file:
        raise SystemExit(f"the weights differ; losses {ours.losses} and {theirs.losses}")
    return "the same bits as one rank"


SHARDED: Options = {"pp": 2, "dp": 2, "shard": "full", "exact": True}
TENSOR_PARALLEL: Options = {"tp": 2, "exact": True}
CONTEXT_PARALLEL: Options = {"cp": 2, "shard": "full", "exact": True}

CHECKS: dict[str, list[partial[str]]] = {
    "parity": [
        *(
            partial(matches_cpu, model, "text", precision)
            for model in ("gpt2", "llama")
            for precision in TOLERANCES
        ),
        partial(matches_cpu, "gpt2", "text", "fp32", 0.1),
        partial(matches_cpu, "gpt2", "text", "fp16", 0.1),
        partial(matches_cpu, "gpt2", "records", "fp32", 0.1),
        partial(matches_cpu, "llama", "records", "bf16"),
        partial(matches_cpu, "llama", "packed", "fp16"),
        partial(matches_cpu, "gpt2", "records", "fp32", 0.1, {"tp": 2}),
        partial(matches_cpu, "llama", "records", "bf16", 0, {"cp": 4}),
        partial(matches_cpu, "llama", "pairs", "fp32"),
        partial(matches_cpu, "llama", "labels", "fp32"),
        partial(matches_cpu, "t5", "prompts", "fp32", 0.1),
        partial(notices_a_wrong_rate, "gpt2", "text", "fp32"),
    ],
    "bits": [
        partial(keeps_bits, "gpt2", "text", 0, {"pp": 1}),
        partial(
            keeps_bits, "gpt2", "text", 0, {"pp": 4, "schedule": "zb1p", "recompute": "always"}
        ),
        partial(keeps_bits, "gpt2", "text", 0.1, {"pp": 2, "schedule": "gpipe"}),
        partial(keeps_bits, "llama", "text", 0, {"pp": 2, "schedule": "1f1b"}),
        partial(keeps_bits, "gpt2", "text", 0, SHARDED),
        partial(keeps_bits, "gpt2", "records", 0.1, {"pp": 2, "recompute": "always"}),
        partial(keeps_bits, "llama", "records", 0, SHARDED),
        partial(keeps_bits, "llama", "packed", 0, {"pp": 2, "schedule": "zb1p"}),
        partial(keeps_bits, "gpt2", "records", 0.1, TENSOR_PARALLEL),
        partial(keeps_bits, "llama", "records", 0, CONTEXT_PARALLEL),
        partial(keeps_bits, "gpt2", "pairs", 0, SHARDED),
        partial(keeps_bits, "t5", "prompts", 0.1, SHARDED),
        partial(keeps_bits, "gpt2", "records", 0.1, {"pp": 2, "detect-anomaly": True}),
        partial(keeps_bits, "llama", "text", 0, {**SHARDED, "optimizer": "muon"}),
    ],
    "processes": [
        partial(keeps_bits, "gpt2", "text", 0, {"pp": 2, "schedule": "1f1b"}, 2),
        partial(keeps_bits, "gpt2", "text", 0, SHARDED, 4),
        partial(keeps_bits, "llama", "text", 0, TENSOR_PARALLEL, 2),
        partial(keeps_bits, "gpt2", "text", 0, CONTEXT_PARALLEL, 2),
    ],
}


if __name__ == "__main__":
    sys.exit(run_cases(CHECKS[sys.argv[1]]))
