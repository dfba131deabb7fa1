"""Holds cuDNN to serving models as they are published: with dropout, and on rows with lengths."""

import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import stagecoach_command
from gpu_cases import make_parser, run_cases
from gpu_workload import GpuWorkload, require_cudnn
from real_models import BERT, GPT2, draw_records, write_records

STEPS = 3
PUBLISHED_RATE = 0.1  # of every dropout in both models

# The config's keys for attention's dropout, and for the others.
DROPOUT_KEYS = {
    "gpt2": ("attn_pdrop", ("embd_pdrop", "resid_pdrop")),
    "bert": ("attention_probs_dropout_prob", ("hidden_dropout_prob",)),
}


def train(workload: GpuWorkload, attention: float, others: float) -> list[tuple[float, float]]:
    """Return each step's loss and gradient norm, at those rates of dropout."""
    attention_key, other_keys = DROPOUT_KEYS[workload.config["model_type"]]
    config = {**workload.config, attention_key: attention, **dict.fromkeys(other_keys, others)}
    with tempfile.TemporaryDirectory() as name:
        options = {
            **workload.options(),
            "model": replace(workload, config=config).write_config(Path(name)),
            "data": write_records(Path(name), draw_records(workload, STEPS)),
            "steps": STEPS,
        }
        run = stagecoach_command.train(Path(name, "run"), options)
    require_cudnn(run.report)
    return [(step["loss"], step["grad_norm"]) for step in run.steps]


def drops_out_on_cudnn(workload: GpuWorkload) -> str:
    first, second = (train(workload, PUBLISHED_RATE, PUBLISHED_RATE) for _ in range(2))
    if first != second:
        raise SystemExit(f"two runs differ; losses and norms {first} and {second}")
    if train(workload, PUBLISHED_RATE, 0) == train(workload, 0, 0):
        raise SystemExit("attention's dropout changes no loss and no norm")
    return "on cuDNN with dropout and without, and a second run has the same losses and norms"


if __name__ == "__main__":
    rehearse = make_parser(__doc__).parse_args().rehearse
    workloads = [full.for_dry_run() if rehearse else full for full in (GPT2, BERT)]
    sys.exit(run_cases(partial(drops_out_on_cudnn, workload) for workload in workloads))
