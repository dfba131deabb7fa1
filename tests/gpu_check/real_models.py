"""The models that the checks train at their real sizes, and rows of random tokens for them."""

import json
import random
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import gpu_workload
from gpu_workload import GpuWorkload, write_tokens

NOT_SCORED = -100

# The benchmark's micro-batch, so that its products are the ones checked.
GPT2 = replace(gpu_workload.GPT2, micro_batches=2)

LLAMA_BLOCK = GpuWorkload(
    "one block of Llama-3-8B",
    {
        "model_type": "llama",
        "num_hidden_layers": 1,
        "hidden_size": 4096,
        "intermediate_size": 14336,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "max_position_embeddings": 8192,
        "vocab_size": 128256,
        "rms_norm_eps": 1e-5,
        "rope_theta": 500000.0,
    },
    seq_len=8192,
    micro_batch_size=1,
    micro_batches=2,
)

UNEVEN = replace(
    gpu_workload.UNEVEN,
    name="two blocks of Qwen2.5-0.5B on records",
    config={**gpu_workload.UNEVEN.config, "num_hidden_layers": 2},
    micro_batch_size=8,
    micro_batches=16,
)

BERT = GpuWorkload(
    "BERT base",
    {
        "model_type": "bert",
        "num_hidden_layers": 12,
        "hidden_size": 768,
        "intermediate_size": 3072,
        "num_attention_heads": 12,
        "max_position_embeddings": 512,
        "vocab_size": 30522,
    },
    seq_len=512,
    micro_batch_size=16,
    micro_batches=2,
)


@dataclass(frozen=True)
class Record:
    """The labels line up with the ids, and a causal model shifts them."""

    input_ids: list[int]
    labels: list[int]


def is_masked(workload: GpuWorkload) -> bool:
    return bool(workload.config["model_type"] == "bert")


def has_documents(workload: GpuWorkload) -> bool:
    return workload.uneven or is_masked(workload)


def draw_records(workload: GpuWorkload, steps: int) -> list[Record]:
    """A causal model's are cut from one stream. A masked one's are uneven, and scored in part."""
    rows = replace(workload, micro_batches=steps * workload.micro_batches).draw_rows()
    if not is_masked(workload):
        return [Record(row, row) for row in rows]

    chance = random.Random(0)
    records = []
    for row in rows:
        length = chance.randint(workload.seq_len // 4, workload.seq_len)
        labels = [NOT_SCORED if place % 4 else row[place + 1] for place in range(length)]
        records.append(Record(row[:length], labels))
    return records


def write_data(workload: GpuWorkload, folder: Path, records: Sequence[Record]) -> Path:
    """Full rows are written as their stream, so that attention gets no documents."""
    if not has_documents(workload):
        inputs = [token for record in records for token in record.input_ids[:-1]]
        return write_tokens(folder / "tokens.bin", [*inputs, records[-1].input_ids[-1]])
    path = folder / "records.jsonl"
    path.write_text("".join(f"{json.dumps(asdict(record))}\n" for record in records))
    return path
