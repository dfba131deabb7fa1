"""Holds training to repeating itself, on cuDNN without dropout and on our kernels with it."""

import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import stagecoach_command
from gpu_cases import make_parser, run_cases
from gpu_workload import GpuWorkload, require_cudnn
from real_models import BERT, GPT2, draw_records, has_documents, write_data

STEPS = 3
PUBLISHED_RATE = 0.1  # of every dropout in both models

# The config's keys for attention's dropout, and for the others.
DROPOUT_KEYS = {
    "gpt2": ("attn_pdrop", ("embd_pdrop", "resid_pdrop")),
    "bert": ("attention_probs_dropout_prob", ("hidden_dropout_prob",)),
}


def train(
    workload: GpuWorkload, attention: float, others: float
) -> tuple[dict[str, Any], list[tuple[float, float]]]:
    """Return the summary, and each step's loss and gradient norm, at those rates of dropout."""
    attention_key, other_keys = DROPOUT_KEYS[workload.config["model_type"]]
    config = {**workload.config, attention_key: attention, **dict.fromkeys(other_keys, others)}
    with tempfile.TemporaryDirectory() as name:
        options = {
            **workload.options(),
            "model": replace(workload, config=config).write_config(Path(name)),
            "data": write_data(workload, Path(name), draw_records(workload, STEPS)),
            "steps": STEPS,
        }
        run = stagecoach_command.train(Path(name, "run"), options)
    return run.report, [(step["loss"], step["grad_norm"]) for step in run.steps]


def train_twice(workload: GpuWorkload, attention: float) -> dict[str, Any]:
    (summary, first), (_, second) = (train(workload, attention, PUBLISHED_RATE) for _ in range(2))
    if first != second:
        raise SystemExit(f"two runs differ; losses and norms {first} and {second}")
    return summary


def drops_out_and_repeats(workload: GpuWorkload) -> str:
    require_cudnn(train_twice(workload, 0), has_documents(workload))
    # Neither rate is 0, which takes cuDNN, and so would differ in any case.
    if train(workload, PUBLISHED_RATE, 0)[1] == train(workload, 2 * PUBLISHED_RATE, 0)[1]:
        raise SystemExit("attention's dropout changes no loss and no norm")
    dropping = train_twice(workload, PUBLISHED_RATE)
    if "cuDNN is not given dropout" not in (dropping["attention_reason"] or ""):
        raise SystemExit("the run does not say that dropout is not for cuDNN")
    return "a second run has the same losses and norms, with attention's dropout and without"


if __name__ == "__main__":
    rehearse = make_parser(__doc__).parse_args().rehearse
    workloads = [full.for_dry_run() if rehearse else full for full in (GPT2, BERT)]
    sys.exit(run_cases(partial(drops_out_and_repeats, workload) for workload in workloads))
