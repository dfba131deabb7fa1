"""Asks the functions of consumer.py under both versions of transformers."""

import atexit
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import consumer


@cache
def version_4() -> subprocess.Popen[str]:
    """One process serves every check, since starting it takes longer than they do."""
    packages = os.environ["TRANSFORMERS_4"]
    process = subprocess.Popen(
        [sys.executable, consumer.__file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        # It would set about converting the user's cache.
        env=os.environ | {"PYTHONPATH": packages, "HF_HUB_CACHE": f"{packages}/cache"},
    )
    atexit.register(process.communicate)
    return process


def ask(
    function: Callable[..., object], folder: Path, *arguments: object
) -> Iterator[tuple[str, Any]]:
    """Each version's name and answer. Qwen3 came after 4.46."""
    yield "transformers 5", function(folder, *arguments)
    if json.loads((folder / "config.json").read_text())["model_type"] == "qwen3":
        return
    process = version_4()
    assert process.stdin is not None and process.stdout is not None
    print(json.dumps([function.__name__, str(folder), *arguments]), file=process.stdin, flush=True)
    if not (line := process.stdout.readline()):
        raise SystemExit(f"transformers 4 failed on {folder}")
    yield "transformers 4", json.loads(line)
