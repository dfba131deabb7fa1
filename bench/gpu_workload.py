"""What both sides train on a GPU, in the benchmark and in scripts/gpu-check."""

import array
import itertools
import json
import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stagecoach_command import Options


@dataclass(frozen=True)
class GpuWorkload:
    name: str
    config: Mapping[str, Any]  # as config.json has it
    seq_len: int
    micro_batch_size: int
    micro_batches: int
    uneven: bool = False  # records of up to `seq_len` inputs, in place of full rows

    def __str__(self) -> str:
        return self.name

    @property
    def vocab(self) -> int:
        return int(self.config["vocab_size"])

    @property
    def rows_per_step(self) -> int:
        return self.micro_batches * self.micro_batch_size

    @property
    def tokens_per_step(self) -> int:
        return sum(self.row_lengths())

    def row_lengths(self) -> list[int]:
        """The inputs of each row of a step. Those of records are log-normal."""
        if not self.uneven:
            return [self.seq_len] * self.rows_per_step
        chance, median = random.Random(0), self.seq_len / 5
        drawn = (median * chance.lognormvariate(0, 0.8) for _ in range(self.rows_per_step))
        return [min(math.ceil(length), self.seq_len) for length in drawn]

    def draw_rows(self) -> list[list[int]]:
        """Those of a step. Each has one more token than inputs, which also starts the next."""
        tokens = self.draw_tokens(self.tokens_per_step + 1)
        starts = itertools.accumulate(self.row_lengths(), initial=0)
        return [tokens[start : end + 1] for start, end in itertools.pairwise(starts)]

    def for_dry_run(self) -> "GpuWorkload":
        """The same family, at a size that the stand-ins for a GPU can train."""
        sizes = {
            key: min(size, self.config[key]) for key, size in SMALL.items() if key in self.config
        }
        return replace(
            self,
            config={**self.config, **sizes, "initializer_range": SMALL_DEVIATION},
            seq_len=32,
            micro_batch_size=min(self.micro_batch_size, 2),
            micro_batches=4 if self.uneven else 2,  # or each of ours would have a single record
        )

    def options(self) -> Options:
        return {
            "seq-len": self.seq_len,
            "batch-size": self.rows_per_step,
            **({} if self.uneven else {"micro-batch-size": self.micro_batch_size}),
            "device": "cuda:0",
            "precision": "bf16",
            "pp": 1,
            "save-every": "never",
        }

    def write_config(self, folder: Path) -> Path:
        path = folder / "config.json"
        path.write_text(json.dumps(self.config))
        return path

    def draw_tokens(self, count: int) -> list[int]:
        """By Zipf's law, since repeats cost an embedding time."""
        ranks = range(self.vocab)
        weights = list(itertools.accumulate(1 / (rank + 1) for rank in ranks))
        return random.Random(0).choices(ranks, cum_weights=weights, k=count)


SMALL_DEVIATION = 0.1  # of fresh weights, for activations as large as those of the real widths
SMALL = {
    "num_hidden_layers": 2,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 32,
    "vocab_size": 257,
}

GPT2 = GpuWorkload(
    "GPT-2 124M",
    {
        "model_type": "gpt2",
        "num_hidden_layers": 12,
        "hidden_size": 768,
        "num_attention_heads": 12,
        "max_position_embeddings": 1024,
        "vocab_size": 50257,
        "activation_function": "gelu_pytorch_tanh",
    },
    seq_len=1024,
    micro_batch_size=16,
    micro_batches=16,
)

QWEN = GpuWorkload(
    "Qwen2.5-0.5B",
    {
        "model_type": "qwen2",
        "num_hidden_layers": 24,
        "hidden_size": 896,
        "intermediate_size": 4864,
        "num_attention_heads": 14,
        "num_key_value_heads": 2,
        "max_position_embeddings": 32768,
        "vocab_size": 151936,
        "rms_norm_eps": 1e-6,
        "rope_theta": 1e6,
        "tie_word_embeddings": True,
    },
    seq_len=1024,
    micro_batch_size=8,
    micro_batches=64,
)

# PyTorch's micro-batches have 32 records, which is about as many tokens as 8 full rows.
UNEVEN = replace(
    QWEN, name="Qwen2.5-0.5B on records", micro_batch_size=32, micro_batches=16, uneven=True
)

BENCHMARKS = {"gpt2": GPT2, "qwen": QWEN, "uneven": UNEVEN}
WARMUP_STEPS = 2
TIMED_STEPS = 4


def write_tokens(path: Path, tokens: Sequence[int]) -> Path:
    """Write them in llm.c's format for 32-bit ids."""
    header = array.array("i", [20240801, 7, len(tokens), *[0] * 253])
    path.write_bytes(header.tobytes() + array.array("I", tokens).tobytes())
    return path


def require_cudnn(summary: Mapping[str, Any], documents: bool = False) -> None:
    """Of documents it runs only the forward, whose reason a run gives ahead of the gradient's."""
    reason = summary["attention_reason"]
    expected = ("only the forward of documents", "documents only on Hopper") if documents else ()
    if summary["attention"] != "cudnn" and not any(words in reason for words in expected):
        raise SystemExit(f"cuDNN was not used: {reason}")
