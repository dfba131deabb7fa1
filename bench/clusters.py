"""Plans large Llamas for simulated clusters of H100s, and holds the planner to its targets."""

import argparse
import resource
import sys
from dataclasses import dataclass

from planner import LLAMA_70B, plan
from report import MIB, Target, print_table, print_targets

PEAK_FLOPS = 989e12
MOST_CPU_SECONDS = 10
MOST_BYTES = 1_000_000_000

# Blocks, width, the MLP's width, and heads.
SHAPES = {
    "8B": (32, 4096, 14336, 32),
    "70B": (80, 8192, 28672, 64),
    "405B": (126, 16384, 53248, 128),
}
KEY_HEADS, VOCABULARY = 8, 128256


@dataclass(frozen=True)
class Case:
    model: str
    gpus: int
    rows: int
    length: int
    most_step_seconds: float | None = None


# All but the first two are those of torchtitan's published runs.
CASES = [
    Case("405B", 2048, 2048, 8192, most_step_seconds=54),
    Case("70B", 64, 64, 131072),
    Case("8B", 128, 256, 8192),
    Case("70B", 256, 512, 8192),
    Case("405B", 512, 256, 8192),
    Case("405B", 512, 16, 131072),
]


def flops_of_a_token(case: Case) -> float:
    """Count the matmuls and causal attention, forward and backward."""
    blocks, width, mlp, heads = SHAPES[case.model]
    block = 2 * width * width * (1 + KEY_HEADS / heads) + 3 * width * mlp
    return 6 * (blocks * (block + width * case.length) + width * VOCABULARY)


def cpu_seconds_so_far() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def forecast(case: Case) -> tuple[list[str], list[Target]]:
    keys = ["num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads"]
    shape = dict(zip(keys, SHAPES[case.model], strict=True))
    config = {**LLAMA_70B, **shape, "max_position_embeddings": 131072}
    cluster = {"gpu": "h100-80gb", "gpus": 8, "nodes": case.gpus // 8}
    before = cpu_seconds_so_far()
    outcome = plan(config, {**cluster, "batch-size": case.rows, "seq-len": case.length})
    seconds, peak = cpu_seconds_so_far() - before, outcome.peak_resident_bytes
    report = outcome.report
    step, tokens = report["step_seconds"], report["tokens_per_s"] / case.gpus
    row = [
        case.model,
        f"{case.gpus:,}",
        f"{case.rows:,} of {case.length:,}",
        ", ".join(str(report[axis]) for axis in ("pp", "dp", "cp", "tp")),
        ", ".join(f"`{report[key]}`" for key in ("schedule", "shard", "recompute")),
        f"{step:.1f}",
        f"{tokens:,.0f}",
        f"{tokens * flops_of_a_token(case) / PEAK_FLOPS:.0%}",
    ]
    name = f"{case.model} with rows of {case.length:,} on {case.gpus:,} GPUs"
    targets = [
        Target(
            f"{name} fits, and is planned in {seconds:.1f} s of CPU and {peak / MIB:.0f} MiB",
            seconds < MOST_CPU_SECONDS and peak < MOST_BYTES,
        )
    ]
    if most := case.most_step_seconds:
        targets.append(Target(f"{name} has a step of {step:.1f} s, of {most}", step < most))
    return row, targets


def main() -> int:
    argparse.ArgumentParser(prog="scripts/bench clusters", description=__doc__).parse_args()
    results = [forecast(case) for case in CASES]
    header = ["Llama", "GPUs", "rows", "pp, dp, cp, tp", "schedule, shard, recompute"]
    print_table([*header, "step, s", "tokens/s a GPU", "MFU"], [row for row, _ in results])
    return print_targets([target for _, targets in results for target in targets])


if __name__ == "__main__":
    sys.exit(main())
