"""Times GPT-2 124M and Qwen2.5-0.5B in bf16 on one GPU: Stagecoach and PyTorch, in turn."""

import argparse
import importlib.metadata
import json
import os
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import stagecoach_command
from gpu_workload import (
    BENCHMARKS,
    TIMED_STEPS,
    WARMUP_STEPS,
    GpuWorkload,
    require_cudnn,
    write_tokens,
)
from ours import PYTORCH_WEIGHT_DECAY
from race import Contender, Sample, count_of_rounds
from report import Target, print_table, print_targets
from workloads import LEARNING_RATE

PEER = Path(__file__).with_name("torch_gpu.py")
COLUMNS = ("trainer", "tokens/s", "spread", "ratio", "peak GPU MiB")
H100_AIMS = {"gpt2": 520_000, "qwen": 150_000}  # tokens/s
SHARING_COST = 0.05  # the most that four stages on one GPU should lose


def write_data(workload: GpuWorkload, folder: Path, steps: int) -> Path:
    if not workload.uneven:
        tokens = workload.draw_tokens(workload.tokens_per_step + 1)
        return write_tokens(folder / "tokens.bin", tokens * steps)
    path = folder / "records.jsonl"
    lines = [f"{json.dumps({'input_ids': row})}\n" for row in workload.draw_rows()]
    path.write_text("".join(lines * steps))
    return path


def measure_ours(workload: GpuWorkload, stages: int) -> Sample:
    steps = WARMUP_STEPS + TIMED_STEPS
    with tempfile.TemporaryDirectory() as folder:
        options = {
            **workload.options(),
            "model": workload.write_config(Path(folder)),
            "data": write_data(workload, Path(folder), steps),
            "no-shuffle": True,
            "steps": steps,
            "lr": LEARNING_RATE,
            "lr-schedule": "constant",
            "weight-decay": PYTORCH_WEIGHT_DECAY,
            "clip": 0,
            "dropout": 0,
            "pp": stages,
        }
        run = stagecoach_command.train(Path(folder, "run"), options)
    facts = {key: run.report[key] for key in ("attention", "graphs", "mfu")}
    print(f"stagecoach: {run.report['model']['parameters']:,} parameters, {facts}", file=sys.stderr)
    if os.environ.get("STAGECOACH_CUDNN") == "1":
        require_cudnn(run.report, documents=workload.uneven)
    seconds = statistics.median(step["seconds"] for step in run.steps[WARMUP_STEPS:])
    peak_bytes = sum(rank["peak_bytes"] for rank in run.report["ranks"])
    return Sample(workload.tokens_per_step / seconds, peak_bytes)


def measure_peer(*words: str) -> Sample:
    report = stagecoach_command.run_program([sys.executable, str(PEER), *words]).report
    print(f"PyTorch: {report['parameters']:,} parameters", file=sys.stderr)
    return Sample(report["tokens_per_s"], report["peak_bytes"])


def race(contenders: list[Contender], rounds: int) -> list[Contender]:
    """Return those that finished. One that fails drops out, and the others go on."""
    finishing = list(contenders)
    for index in range(rounds):
        for contender in finishing[:: -1 if index % 2 else 1]:
            try:
                sample = contender.measure()
            except (SystemExit, OSError) as failure:
                print(f"FAILED {contender.name}: {failure}", file=sys.stderr)
                finishing.remove(contender)
                continue
            contender.samples.append(sample)
            print(f"{contender.name}: {sample.tokens_per_second:,.0f} tokens/s", file=sys.stderr)
    return finishing


def compare(name: str, rounds: int, rehearse: bool) -> list[Target] | None:
    """Print a workload's table, and return its targets, or None if a contender failed."""
    workload = BENCHMARKS[name].for_dry_run() if rehearse else BENCHMARKS[name]
    peer = partial(measure_peer, name, *(["--rehearse"] if rehearse else []))
    torch = f"PyTorch {importlib.metadata.version('torch')}"
    whole, compiled, staged, _ = contenders = [
        Contender("stagecoach --pp 1", partial(measure_ours, workload, 1)),
        Contender(f"{torch} compiled", partial(peer, "--compile")),
        Contender("stagecoach --pp 4", partial(measure_ours, workload, 4)),
        Contender(f"{torch} eager", peer),
    ]
    print(f"{workload.name}: {workload.tokens_per_step:,} tokens a step\n", flush=True)
    if race(contenders, rounds) != contenders:
        return None

    print_table(COLUMNS, [contender.cells(compiled.speed()) for contender in contenders])
    speed = whole.speed()
    ratio, loss = speed / compiled.speed(), 1 - staged.speed() / speed
    claims = {
        f"{ratio:.2f} times compiled PyTorch, of over 1 wanted": ratio > 1,
        f"four stages cost {loss:.1%}, of under {SHARING_COST:.0%} wanted": loss < SHARING_COST,
    }
    if aim := H100_AIMS.get(name):
        claims[f"{speed:,.0f} tokens/s, of {aim:,} wanted on an H100"] = speed >= aim
    return [Target(f"{workload.name}: {claim}", met) for claim, met in claims.items()]


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench gpu", description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=BENCHMARKS, default=["gpt2", "qwen"])
    parser.add_argument("--rounds", type=count_of_rounds, default=3, help="runs of each contender")
    parser.add_argument("--no-targets", action="store_true", help="a missed target is no failure")
    parser.add_argument(
        "--rehearse", action="store_true", help="a toy size, and PyTorch on the CPU"
    )
    options = parser.parse_args()

    failed = False
    for name in options.workloads:
        targets = compare(name, options.rounds, options.rehearse)
        if targets is None:
            failed = True
        elif options.rehearse:
            print("No GPU ran this, so the figures mean nothing.\n")
        else:
            missed = print_targets(targets)
            failed |= bool(missed) and not options.no_targets
    return failed


if __name__ == "__main__":
    sys.exit(main())
