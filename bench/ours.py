"""Trains a workload with Stagecoach, as torch_peer.py does with PyTorch."""

import random
import string
import tempfile
from collections.abc import Sequence
from pathlib import Path

import stagecoach_command
from stagecoach_command import Options, TrainingRun
from workloads import LEARNING_RATE, Workload

PYTORCH_WEIGHT_DECAY = 0.01


def train(workload: Workload, layout: Options, launcher: Sequence[str] = ()) -> TrainingRun:
    steps = workload.warmup_steps + workload.timed_steps
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data = folder / "data.txt"
        length = steps * workload.tokens_per_step + 1  # so that every row is full
        data.write_text("".join(random.Random(0).choices(string.printable, k=length)))
        config = stagecoach_command.write_gpt2_config(
            folder,
            n_layer=workload.layers,
            n_embd=workload.width,
            n_head=workload.heads,
            n_positions=workload.seq_len,
            vocab_size=workload.vocab,
            tie_word_embeddings=True,
        )
        options = {
            "model": config,
            "data": data,
            "steps": steps,
            "seq-len": workload.seq_len,
            "batch-size": workload.sequences_per_step,
            "micro-batch-size": workload.micro_batch_size,
            "lr": LEARNING_RATE,
            "lr-schedule": "constant",
            "weight-decay": PYTORCH_WEIGHT_DECAY,
            "clip": 0,
            "dropout": 0,
            "device": "cpu",
        }
        return stagecoach_command.train(folder / "run", {**options, **layout}, launcher)
