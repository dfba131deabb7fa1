"""Times GPT-2 124M in bf16 on one GPU: Stagecoach, and PyTorch eager and compiled, in turn."""

import argparse
import importlib.metadata
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import ours
from gpu_workload import GPT2, REHEARSAL, write_tokens
from race import Contender, Sample, count_of_rounds
from report import Target, print_table, print_targets
from stagecoach_command import run_program
from workloads import Workload

PEER = Path(__file__).with_name("torch_gpu.py")
COLUMNS = ("trainer", "tokens/s", "spread", "ratio", "peak GPU MiB")
SHARING_COST = 0.05  # the most that four stages on one GPU should lose


def measure_ours(workload: Workload, stages: int) -> Sample:
    with tempfile.TemporaryDirectory() as folder:
        tokens = write_tokens(Path(folder), workload)
        options = {"data": tokens, "device": "cuda:0", "precision": "bf16", "pp": stages}
        run = ours.train(workload, options)
    seconds = statistics.median(step["seconds"] for step in run.steps[workload.warmup_steps :])
    peak_bytes = sum(rank["peak_bytes"] for rank in run.report["ranks"])
    return Sample(workload.tokens_per_step / seconds, peak_bytes)


def measure_peer(*flags: str) -> Sample:
    report = run_program([sys.executable, str(PEER), *flags]).report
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


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench gpu", description=__doc__)
    parser.add_argument("--rounds", type=count_of_rounds, default=3, help="runs of each contender")
    parser.add_argument("--no-targets", action="store_true", help="a missed target is no failure")
    parser.add_argument(
        "--rehearse", action="store_true", help="a toy size, and PyTorch on the CPU"
    )
    options = parser.parse_args()
    workload, flags = (REHEARSAL, ["--rehearse"]) if options.rehearse else (GPT2, [])

    torch = f"PyTorch {importlib.metadata.version('torch')}"
    whole, compiled, staged, _ = contenders = [
        Contender("stagecoach --pp 1", partial(measure_ours, workload, 1)),
        Contender(f"{torch} compiled", partial(measure_peer, "--compile", *flags)),
        Contender("stagecoach --pp 4", partial(measure_ours, workload, 4)),
        Contender(f"{torch} eager", partial(measure_peer, *flags)),
    ]
    if race(contenders, options.rounds) != contenders:
        return 1

    print_table(COLUMNS, [contender.cells(compiled.speed()) for contender in contenders])
    if options.rehearse:
        print("No GPU ran this, so the figures mean nothing.")
        return 0
    ratio, loss = whole.speed() / compiled.speed(), 1 - staged.speed() / whole.speed()
    missed = print_targets(
        [
            Target(f"{ratio:.2f} times compiled PyTorch, of over 1 wanted", ratio > 1),
            Target(
                f"four stages cost {loss:.1%}, of under {SHARING_COST:.0%} wanted",
                loss < SHARING_COST,
            ),
        ]
    )
    return 0 if options.no_targets else missed


if __name__ == "__main__":
    sys.exit(main())
