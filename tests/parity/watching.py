"""Has TensorBoard read our event files, and holds early stopping against transformers' callback.

TensorBoard has four readers that differ in how they treat a restart: its plain records, the
accumulator that scripts use, and its server with the Rust loader or the Python one. Each must give
the points of metrics.jsonl, no more and no fewer, whether it starts afterwards or was watching.
"""

import json
import re
import shutil
import signal
import struct
import subprocess
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from transformers import EarlyStoppingCallback, TrainerControl

import stagecoach_command
from checks import Check, equal

Series = dict[str, list[tuple[int, float]]]  # the steps and values of each tag
Reader = Callable[[], Series]

OLD_RUN = Path(__file__).resolve().parents[1] / "cli/third_format"
PATIENCE_SECONDS = 60
SMALL = {"device": "cpu", "pp": 1, "threads": 1, "batch-size": 4, "lr-schedule": "constant"}


def write_model(folder: Path) -> Path:
    return stagecoach_command.write_gpt2_config(
        folder, vocab_size=256, n_positions=16, n_embd=24, n_head=2, n_layer=2
    )


def wait_for(condition: Callable[[], object]) -> bool:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


# ---- What there should be ----


def lines_of(run: Path) -> list[dict[str, float]]:
    path = run / "metrics.jsonl"
    whole = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in whole]


def expected_of(run: Path) -> Series:
    summary = json.loads((run / "summary.json").read_text())
    start = {"step": 0, "val_loss": summary["initial_val_loss"], **summary["initial_metrics"]}
    series = defaultdict(list)
    for line in [start, *lines_of(run)]:
        for key, value in line.items():
            tag = f"eval/{key.removeprefix('val_')}" if key.startswith("val_") else f"train/{key}"
            if key != "step" and value is not None:
                series[tag].append((line["step"], *struct.unpack("f", struct.pack("f", value))))
    return dict(series)


# ---- TensorBoard's readers ----


def read_records(run: Path) -> Series:
    series = defaultdict(list)
    for path in sorted(run.glob("*tfevents*")):
        for event in LegacyEventFileLoader(str(path)).Load():
            for value in event.summary.value:
                series[value.tag].append((event.step, value.simple_value))
    return dict(series)


def accumulate(accumulator: EventAccumulator) -> Series:
    tags = accumulator.Reload().Tags()["scalars"]
    return {tag: [(each.step, each.value) for each in accumulator.Scalars(tag)] for tag in tags}


def accumulator_of(run: Path) -> Reader:
    return partial(accumulate, EventAccumulator(str(run), size_guidance={"scalars": 0}))


def ask_server(address: str, run: str) -> Series:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(path: str, **query: str) -> Any:  # noqa: ANN401
        url = f"{address}data/plugin/scalars/{path}?{urllib.parse.urlencode(query)}"
        with opener.open(url, timeout=PATIENCE_SECONDS) as reply:
            return json.load(reply)

    try:
        return {
            tag: [(step, value) for _, step, value in get("scalars", run=run, tag=tag)]
            for tag in get("tags").get(run, {})
        }
    except urllib.error.HTTPError:  # a tag that it is still loading
        return {}


@contextmanager
def server(runs: Path, loader: str) -> Iterator[Callable[[str], Series]]:
    log = runs.parent / f"{loader}.log"
    words = [sys.executable, "-m", "tensorboard.main", f"--logdir={runs}", "--host=127.0.0.1"]
    words += ["--port=0", "--reload_interval=1", "--samples_per_plugin=scalars=1000000"]
    words += [f"--load_fast={str(loader == 'Rust').lower()}"]
    with log.open("w") as out, subprocess.Popen(words, stdout=out, stderr=out) as process:

        def ask(run: str) -> Series:
            found = re.search(r"http://127\.0\.0\.1:\d+/", log.read_text())
            if process.poll() is not None:
                raise SystemExit(f"TensorBoard has ended: {log.read_text()}")
            return ask_server(found[0], run) if found else {}

        try:
            yield ask
        finally:
            process.terminate()


def read_until(read: Reader, is_complete: Callable[[Series], object]) -> Series:
    """A server loads in the background."""
    wait_for(lambda: is_complete(read()))
    return read()


def compare(name: str, run: Path, readers: dict[str, Reader]) -> Iterator[Check]:
    expected = expected_of(run)
    readers = readers | {"records": partial(read_records, run), "accumulator": accumulator_of(run)}
    for reader, read in readers.items():
        found = read_until(read, expected.__eq__)
        wrong = sorted(tag for tag in {*found, *expected} if found.get(tag) != expected.get(tag))
        yield equal(f"{name}: {reader}", wrong, [], f"{sum(map(len, expected.values()))} points")


# ---- Runs ----


def kill_past_a_checkpoint(run: Path, options: dict[str, object]) -> int:
    """Give the step that was saved. At least 12 more have been logged."""
    words = stagecoach_command.command_line("train", options | {"out": run, "steps": 10**9})
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as process:
        try:
            assert wait_for(lambda: len(lines_of(run)) >= 4)
            process.send_signal(signal.SIGUSR1)
            assert wait_for(lambda: (run / ".saved").exists())
            saved = int(next(run.glob("checkpoints/step-*")).name.removeprefix("step-"))
            assert wait_for(lambda: len(lines_of(run)) > saved + 12)
        finally:
            process.kill()
    return saved


def resume(run: Path, steps: int, more: stagecoach_command.Options | None = None) -> None:
    stagecoach_command.run("train", {"out": run, "resume": True, "steps": steps, **(more or {})})


def tensorboard_checks(folder: Path) -> Iterator[Check]:
    data, runs = folder / "reviews.jsonl", folder / "runs"
    reviews = [{"text": f"{n} {'fine' if n % 2 else 'poor'}", "label": n % 2} for n in range(12)]
    data.write_text("".join(json.dumps(review) + "\n" for review in reviews))
    options = SMALL | {"model": write_model(folder), "task": "classify", "eval-every": 3}
    options |= {"data": data, "val-data": data}
    run, later, torn, old = (runs / name for name in ("watched", "later", "torn", "old"))
    runs.mkdir()

    with ExitStack() as stack:
        servers = {kind: stack.enter_context(server(runs, kind)) for kind in ("Rust", "Python")}

        def served(run: Path) -> dict[str, Reader]:
            return {f"{kind} server": partial(ask, run.name) for kind, ask in servers.items()}

        def has_lost_steps(series: Series) -> bool:
            return len(series.get("train/loss", [])) > saved + 10

        saved = kill_past_a_checkpoint(run, options)
        watchers = served(run) | {"accumulator that watched": accumulator_of(run)}
        for name, read in watchers.items():
            seen = has_lost_steps(read_until(read, has_lost_steps))
            yield Check(f"control: the {name} has steps that the kill lost", seen)
        shutil.copytree(run, folder / "killed")
        resume(run, saved + 5)
        has_metrics = {"train/accuracy", "eval/accuracy"} <= set(expected_of(run))
        yield Check("control: the run has metrics of its own", has_metrics)
        yield from compare("killed and resumed", run, watchers)

        # These appear whole, so the servers read them as they would on starting.
        shutil.copytree(run, folder / "copy").rename(later)
        events = next((folder / "killed").glob("*tfevents*"))
        events.write_bytes(events.read_bytes()[:700])
        resume(folder / "killed", saved + 5)
        (folder / "killed").rename(torn)
        shutil.copytree(OLD_RUN / "run", folder / "old")
        resume(folder / "old", 12, dict.fromkeys(("data", "val-data"), OLD_RUN / "text.txt"))
        (folder / "old").rename(old)

        stagecoach_command.train(run, options | {"steps": 4, "seed": 1})
        yield from compare("overwritten", run, watchers)
        yield from compare("read only after the resume", later, served(later))
        yield from compare("with a torn record", torn, served(torn))
        yield from compare("begun by a version without events", old, served(old))


def stop_by_transformers(lines: list[dict[str, float]], patience: int, threshold: float) -> int:
    """Its trainer calls the callback first, and notes the best metric afterwards."""
    callback, control = EarlyStoppingCallback(patience, threshold), TrainerControl()
    arguments = SimpleNamespace(metric_for_best_model="eval_loss", greater_is_better=False)
    state = SimpleNamespace(best_metric=None)
    for line in lines:
        loss = line["val_loss"]
        callback.on_evaluate(arguments, state, control, {"eval_loss": loss})
        state.best_metric = loss if state.best_metric is None else min(state.best_metric, loss)
        if control.should_training_stop:
            return int(line["step"])
    return len(lines)


def early_stopping_checks(folder: Path) -> Iterator[Check]:
    data, held_out = folder / "fox.txt", folder / "box.txt"
    data.write_text("the quick brown fox jumps over the lazy dog\n" * 10)
    held_out.write_text("pack my box with five dozen liquor jugs\n")
    options = SMALL | {"model": write_model(folder), "data": data, "val-data": held_out}
    options |= {"lr": 0.02, "steps": 60, "eval-every": 1}
    lines = stagecoach_command.train(folder / "whole", options).steps
    stops = set()
    for patience, threshold in ((1, 0), (4, 0), (1, 0.1), (2, 0.1), (3, 0.02), (2, 1)):
        rule = {"early-stopping-patience": patience, "early-stopping-threshold": threshold}
        ours = stagecoach_command.train(folder / "run", options | rule).report
        last = stop_by_transformers(lines, patience, threshold)
        best = min(lines[:last], key=lambda line: line["val_loss"])["step"]
        stops.add(last)
        name = f"patience {patience} and threshold {threshold}"
        yield equal(name, (ours["steps"], ours["model_step"]), (last, best), f"step {last}")
    yield Check("control: the rules stop at different steps", len(stops) > 3, str(sorted(stops)))
