"""Holds the planner's forecasts against real runs, and measures its own speed."""

import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import ours
import stagecoach_command
from report import MIB, Target, print_table, print_targets
from stagecoach_command import Options, Outcome
from workloads import WORKLOADS, Workload

LAYOUTS: list[Options] = [
    {"pp": 1, "threads": 2},
    {"pp": 2, "schedule": "1f1b"},
    {"pp": 2, "schedule": "zb1p"},
    {"pp": 2, "schedule": "zbv"},
    {"dp": 2, "shard": "grad-op"},
]
MOST_TIME_ERROR = 0.15
MOST_MEMORY_ERROR = 0.02

LLAMA_70B = {
    "model_type": "llama",
    "num_hidden_layers": 80,
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "max_position_embeddings": 8192,
}

CLUSTER = {"gpu": "h100-80gb", "gpus": 8, "nodes": 64, "batch-size": 2048, "seq-len": 8192}
MOST_SECONDS = 5
MOST_BYTES = 500_000_000


def forecast_and_run(workload: Workload, layout: Options) -> tuple[float, float, float]:
    """Return the forecast step, the measured one, and the worst rank's error in memory."""
    forecast = ours.plan(workload, {**layout, "balance": "profile"})
    run = ours.train(workload, {**layout, "balance": ",".join(map(str, forecast["balance"]))})
    measured = statistics.median(step["seconds"] for step in run.steps[workload.warmup_steps :])
    pairs = zip(forecast["ranks"], run.report["ranks"], strict=True)
    memory = max(abs(said["peak_bytes"] / had["peak_bytes"] - 1) for said, had in pairs)
    return forecast["step_seconds"], measured, memory


def check_forecasts(names: list[str], rounds: int) -> list[Target]:
    rows, time_errors, memory_errors = [], [], []
    for name in names:
        # Layouts take turns, and each forecast is held against the run that follows it at once.
        turns = [
            [forecast_and_run(WORKLOADS[name], each) for each in LAYOUTS] for _ in range(rounds)
        ]
        for layout, results in zip(LAYOUTS, zip(*turns, strict=True), strict=True):
            forecasts, steps, memories = zip(*results, strict=True)
            time_errors.append(statistics.median(said / took - 1 for said, took, _ in results))
            memory_errors.append(max(memories))
            rows.append(
                [
                    name,
                    " ".join(f"--{key} {value}" for key, value in layout.items()),
                    f"{1000 * statistics.median(forecasts):,.0f}",
                    f"{1000 * statistics.median(steps):,.0f}",
                    f"{time_errors[-1]:+.1%}",
                    f"{memory_errors[-1]:.1%}",
                ]
            )
    print_table(["workload", "layout", "forecast ms", "step ms", "error", "memory error"], rows)
    worst_time, worst_memory = max(map(abs, time_errors)), max(memory_errors)
    return [
        Target(f"step times are within {worst_time:.1%}, of 15%", worst_time <= MOST_TIME_ERROR),
        Target(f"memory is within {worst_memory:.1%}, of 2%", worst_memory <= MOST_MEMORY_ERROR),
    ]


def plan(config: Options, options: Options) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "config.json")
        path.write_text(json.dumps(config))
        return stagecoach_command.run("plan", {"model": path, **options})


def check_a_large_plan() -> Target:
    start = time.perf_counter()
    outcome = plan(LLAMA_70B, CLUSTER)
    seconds, peak = time.perf_counter() - start, outcome.peak_resident_bytes
    return Target(
        f"a 70B Llama on 512 simulated GPUs is planned in {seconds:.2f} s and {peak / MIB:.0f} MiB",
        seconds < MOST_SECONDS and peak < MOST_BYTES,
    )


def main() -> int:
    parts = ["forecasts", "large"]
    parser = argparse.ArgumentParser(prog="scripts/bench planner", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=["tiny", "small"])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    targets = []
    if "forecasts" in options.parts:
        targets += check_forecasts(options.workloads, options.rounds)
    if "large" in options.parts:
        targets.append(check_a_large_plan())
    return print_targets(targets)


if __name__ == "__main__":
    sys.exit(main())
