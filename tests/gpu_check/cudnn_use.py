"""Holds cuDNN to serving full rows with dropout, and records as documents."""

import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import stagecoach_command
from gpu_cases import make_parser, run_cases
from gpu_workload import GpuWorkload, require_cudnn, write_tokens
from real_models import BERT, GPT2, draw_records, is_masked, write_records

STEPS = 3
PUBLISHED_RATE = 0.1  # of every dropout in both models

# The config's keys for attention's dropout, and for the others.
DROPOUT_KEYS = {
    "gpt2": ("attn_pdrop", ("embd_pdrop", "resid_pdrop")),
    "bert": ("attention_probs_dropout_prob", ("hidden_dropout_prob",)),
}


def write_data(workload: GpuWorkload, folder: Path) -> Path:
    """Records of many lengths for a masked model, and a stream of tokens for a causal one."""
    if is_masked(workload):
        return write_records(folder, draw_records(workload, STEPS))
    tokens = workload.draw_tokens(STEPS * workload.tokens_per_step + 1)
    return write_tokens(folder / "tokens.bin", tokens)


def train(workload: GpuWorkload, attention: float, others: float) -> list[tuple[float, float]]:
    """Return each step's loss and gradient norm, at those rates of dropout."""
    attention_key, other_keys = DROPOUT_KEYS[workload.config["model_type"]]
    config = {**workload.config, attention_key: attention, **dict.fromkeys(other_keys, others)}
    with tempfile.TemporaryDirectory() as name:
        options = {
            **workload.options(),
            "model": replace(workload, config=config).write_config(Path(name)),
            "data": write_data(workload, Path(name)),
            "steps": STEPS,
        }
        run = stagecoach_command.train(Path(name, "run"), options)
    if not (is_masked(workload) and attention):
        require_cudnn(run.report)
    elif "dropout together with documents" not in (run.report["attention_reason"] or ""):
        raise SystemExit("the run does not say that documents with dropout are not for cuDNN")
    return [(step["loss"], step["grad_norm"]) for step in run.steps]


def require_repeating(workload: GpuWorkload, attention: float) -> None:
    first, second = (train(workload, attention, PUBLISHED_RATE) for _ in range(2))
    if first != second:
        raise SystemExit(f"two runs differ; losses and norms {first} and {second}")


def drops_out_and_repeats(workload: GpuWorkload) -> str:
    require_repeating(workload, PUBLISHED_RATE)
    if is_masked(workload):
        require_repeating(workload, 0)
    if train(workload, PUBLISHED_RATE, 0) == train(workload, 0, 0):
        raise SystemExit("attention's dropout changes no loss and no norm")
    where = "without attention's dropout" if is_masked(workload) else "with dropout and without"
    return f"on cuDNN {where}, and a second run has the same losses and norms"


if __name__ == "__main__":
    rehearse = make_parser(__doc__).parse_args().rehearse
    workloads = [full.for_dry_run() if rehearse else full for full in (GPT2, BERT)]
    sys.exit(run_cases(partial(drops_out_and_repeats, workload) for workload in workloads))
