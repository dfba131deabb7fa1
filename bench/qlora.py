"""Trains with QLoRA on the CPU, and holds the peak resident memory against the plan."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import stagecoach_command
from report import Target, print_table, print_targets
from stagecoach_command import Options, TrainingRun

GIB = 1 << 30
MANUAL = Path(__file__).resolve().parents[1] / "docs/reference"

LORA = {"lora-rank": 16, "recompute": "always", "batch-size": 1}
QLORA = {**LORA, "quantize": "nf4", "device": "cpu", "pp": 1}

TUNED = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
HELD_OUT_CHARACTERS = 3000
MOST_TUNED_GIB = 2.5

LLAMA_8B = {
    "model_type": "llama",
    "num_hidden_layers": 32,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "max_position_embeddings": 8192,
    "torch_dtype": "bfloat16",
}
MOST_8B_GIB = 10
MOST_GPU_GIB = {"none": 18, "nf4": 8}


def train(name: str, options: Options, folder: Path, most_gib: float) -> tuple[TrainingRun, Target]:
    run = stagecoach_command.train(folder / "run", options)
    planned = run.report["ranks"][0]["planned_bytes"] / GIB
    resident = run.peak_resident_bytes / GIB
    row = [name, str(options["seq-len"]), str(len(run.steps)), f"{planned:.2f}", f"{resident:.2f}"]
    print_table(["model", "tokens a row", "steps", "planned GiB", "peak GiB"], [row])
    claim = f"{name} takes {resident:.2f} GiB, under {most_gib} wanted"
    return run, Target(claim, resident < most_gib)


def tune(arguments: argparse.Namespace, folder: Path) -> list[Target]:
    """The held-out text is the end of the corpus, and its first loss the quantized base's."""
    files = [arguments.corpus] if arguments.corpus else sorted(MANUAL.glob("*.md"))
    corpus = "".join(path.read_text() for path in files)
    data, held_out = folder / "train.txt", folder / "held_out.txt"
    data.write_text(corpus[:-HELD_OUT_CHARACTERS])
    held_out.write_text(corpus[-HELD_OUT_CHARACTERS:])
    base = {"model": stagecoach_command.download(arguments.model), "seq-len": 256}
    scoring = {**base, "data": held_out, "quantize": "nf4", "device": "cpu", "pp": 1}
    before = stagecoach_command.run("eval", scoring).report["loss"]
    options = {**base, **QLORA, "data": data, "val-data": held_out, "steps": arguments.steps}
    run, memory = train(
        arguments.model, {**options, "lr-schedule": "constant"}, folder, MOST_TUNED_GIB
    )
    after = run.report["val_loss"]
    claim = f"its held-out loss goes from {before:.4f} to {after:.4f}, and should fall"
    return [memory, Target(claim, after < before)]


def write_8b_config(folder: Path, blocks: int) -> Path:
    path = folder / "config.json"
    path.write_text(json.dumps({**LLAMA_8B, "num_hidden_layers": blocks}))
    return path


def step_8b(arguments: argparse.Namespace, folder: Path) -> list[Target]:
    options = {
        **QLORA,
        "model": write_8b_config(folder, arguments.blocks),
        "data": MANUAL / "sharding.md",
        "seq-len": arguments.seq_len,
        "steps": 1,
    }
    name = f"Llama-3-8B's shape, {arguments.blocks} blocks"
    _, memory = train(name, options, folder, MOST_8B_GIB)
    return [memory]


def plan_gpu(arguments: argparse.Namespace, folder: Path) -> list[Target]:
    """A card of just the wanted size must also hold CUDA's code and graphs, so it offloads."""
    model = {"model": write_8b_config(folder, arguments.blocks), "seq-len": 2048}
    rows, targets = [], []
    for quantize, most in MOST_GPU_GIB.items():
        for card in ({}, {"gpu-memory": f"{most}GiB", "offload": "parameters"}):
            options = {**model, **LORA, **card, "quantize": quantize, "gpu": "h100-80gb"}
            rank = stagecoach_command.run("plan", options).report["ranks"][0]
            planned = rank["planned_bytes"] / GIB
            driver = (rank["graph_bytes"] + rank["kernel_bytes"]) / GIB
            rows.append([quantize, card.get("offload", "none"), f"{planned:.2f}", f"{driver:.2f}"])
            if not card:
                claim = f"a simulated GPU plans {planned:.2f} GiB with --quantize {quantize}"
                targets.append(Target(f"{claim}, under {most} wanted", planned < most))
    columns = ["--quantize", "--offload", "planned GiB", "GiB more for CUDA's code and graphs"]
    print_table(columns, rows)
    return targets


PARTS = {"gpu-plan": plan_gpu, "tune": tune, "8b": step_8b}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench qlora", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--model", default=TUNED, help="the hub name of the one to tune")
    parser.add_argument("--corpus", type=Path, help="a UTF-8 file; by default, our manual")
    parser.add_argument("--steps", type=int, default=6, help="of tuning")
    parser.add_argument("--blocks", type=int, default=32, help="of the 8B-shaped model")
    parser.add_argument("--seq-len", type=int, default=32, help="of its one row")
    arguments = parser.parse_args()
    targets = []
    for part in arguments.parts:
        with tempfile.TemporaryDirectory() as folder:
            targets += PARTS[part](arguments, Path(folder))
    return print_targets(targets)


if __name__ == "__main__":
    sys.exit(main())
