"""Runs the command that scripts/build leaves, for the parity check and the benchmarks."""

import json
import os
import shlex
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

RELEASE = Path(__file__).resolve().parents[2] / "build/release/bin/stagecoach"
COMMAND = Path(os.environ.get("STAGECOACH_COMMAND", RELEASE))

# {"seq-len": 64, "no-shuffle": True} stands for --seq-len=64 --no-shuffle.
Options = Mapping[str, object]


@dataclass(frozen=True)
class Outcome:
    report: dict[str, Any]  # what the program printed as JSON
    peak_resident_bytes: int


@dataclass(frozen=True)
class TrainingRun(Outcome):
    steps: list[dict[str, float]]  # the lines of metrics.jsonl
    model: Path


def run_program(words: list[str]) -> Outcome:
    """Run a program that prints JSON. Its progress is shown only if it fails, which ends ours."""
    with (
        tempfile.TemporaryFile("w+") as progress,
        subprocess.Popen(words, stdout=subprocess.PIPE, stderr=progress) as process,
    ):
        assert process.stdout is not None
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            progress.seek(0)
            raise SystemExit(f"{progress.read()}status {process.returncode}: {shlex.join(words)}")
    return Outcome(json.loads(printed), usage.ru_maxrss * 1024)


def command_line(subcommand: str, options: Options) -> list[str]:
    if "data" in options:  # a check or a timing must not depend on the user's cache, nor fill it
        options = {"token-cache": "off", **options}
    flags = [
        f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items()
    ]
    return [str(COMMAND), subcommand, "--json", *flags]


def run(subcommand: str, options: Options, launcher: Sequence[str] = ()) -> Outcome:
    return run_program([*launcher, *command_line(subcommand, options)])


def train(folder: Path, options: Options, launcher: Sequence[str] = ()) -> TrainingRun:
    outcome = run("train", {**options, "out": folder, "overwrite": True}, launcher)
    steps = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    return TrainingRun(outcome.report, outcome.peak_resident_bytes, steps, folder / "model")


def download(name: str) -> Path:
    """Fill the hub's cache, and give the model's folder there."""
    return Path(run_program([str(COMMAND), "download", name, "--json"]).report["folder"])


def write_gpt2_config(folder: Path, **settings: int) -> Path:
    """Write a config.json, which `--model` takes for a GPT-2 with fresh weights."""
    path = folder / "config.json"
    path.write_text(json.dumps({"model_type": "gpt2", **settings}))
    return path
