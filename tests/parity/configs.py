"""Holds --config against PyYAML, and its answers against the options that TRL has today."""

import dataclasses
import subprocess
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import transformers
import yaml
from trl.scripts.utils import ScriptArguments
from trl.trainer.dpo_config import DPOConfig
from trl.trainer.model_config import ModelConfig
from trl.trainer.reward_config import RewardConfig
from trl.trainer.sft_config import SFTConfig

import stagecoach_command
from checks import Check, equal

# They mean the same on both sides.
SHARED = {"seed", "weight_decay", "warmup_steps", "lora_alpha", "lora_dropout"}


def answer_checks(folder: Path) -> Iterator[Check]:
    kinds = (SFTConfig, DPOConfig, RewardConfig, ModelConfig, ScriptArguments)
    keys = {field.name for kind in kinds for field in dataclasses.fields(kind) if field.init}
    path = folder / "trl.yaml"
    path.write_text(yaml.safe_dump(dict.fromkeys(keys, 1)))
    words = stagecoach_command.command_line("train", {"config": path})
    told = subprocess.run(words, capture_output=True, text=True, check=False).stderr
    unanswered = {key for key in keys if f": {key} is another tool's; " not in told}
    yield equal("each of TRL's options is answered, or is ours", unanswered, SHARED, f"{len(keys)}")


def round_trip_checks(folder: Path, data: Path) -> Iterator[Check]:
    asked: dict[str, Any] = {
        "data": [str(data)],
        "steps": 1,
        "batch_size": 1,
        "lr": 2e-5,
        "eps": 1e-7,
        "betas": [0.8, 0.99],
        "no_shuffle": True,
        "freeze": ["*.wpe.*", "*.h.[0-2].*"],
        "warmup_steps": "5%",
        "save_every": "never",
    }
    styles: dict[str, dict[str, Any]] = {
        "block": {},
        "flow": {"default_flow_style": True},
        "canonical": {"canonical": True},
        "UTF-16": {"encoding": "utf-16-be", "line_break": "\r\n"},
    }
    for name, style in styles.items():
        path = folder / "asked.yaml"
        path.write_bytes(yaml.safe_dump(asked, **({"encoding": "utf-8"} | style)))
        stagecoach_command.train(folder / "run", {"config": path})
        written = yaml.safe_load((folder / "run/config.yaml").read_text())
        kept = {key: written[key] for key in asked}
        yield equal(f"PyYAML's {name} style comes back", kept, asked)


def warm_up_checks(folder: Path, data: Path) -> Iterator[Check]:
    count_of: Any = transformers.TrainingArguments.get_warmup_steps
    for percent, steps in ((5, 21), (10, 20), (0.5, 3)):
        options = {"data": data, "steps": steps, "batch-size": 1, "warmup-steps": f"{percent}%"}
        ours = stagecoach_command.train(folder / "run", options).report["options"]["warmup_steps"]
        theirs = count_of(SimpleNamespace(warmup_steps=percent / 100), steps)
        yield equal(f"{percent}% of {steps} steps", ours, theirs)


def checks(folder: Path) -> Iterator[Check]:
    data = folder / "caf\u00e9: #1 'a'.txt"
    data.write_text("The night mail crosses the border.\n" * 20)
    yield from answer_checks(folder)
    yield from round_trip_checks(folder, data)
    yield from warm_up_checks(folder, data)
