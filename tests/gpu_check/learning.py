"""GPT-2 124M's shape learns a text from fresh weights, as its loss on the last tenth shows."""

import math
import statistics
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import stagecoach_command
from gpu_cases import make_parser, run_cases
from gpu_workload import GPT2, GpuWorkload, require_cudnn, write_tokens

MOST_STEPS = 300
MOST_EPOCHS = 8
SCORINGS = 10

# The stand-ins are slow, so a dry run repeats the text's opening, which takes few steps to learn.
DRY_RUN_TOKENS = 24
DRY_RUN_REPEATS = 20


def tokenize(text: Path, tokenizer: Path) -> list[int]:
    report = stagecoach_command.run("tokenize", {"tokenizer": tokenizer, "data": text}).report
    return list(report["ids"])


def unigram_loss(seen: Sequence[int], held_out: Sequence[int], vocab: int) -> float:
    """The loss of a model that knows each token's frequency, smoothed by adding one."""
    counts = Counter(seen)
    return statistics.fmean(
        math.log((len(seen) + vocab) / (counts[token] + 1)) for token in held_out
    )


def learns(workload: GpuWorkload, *, tokens: Sequence[int], rate: float) -> str:
    split = len(tokens) * 9 // 10
    seen, held_out = tokens[:split], tokens[split:]
    steps = min(MOST_STEPS, MOST_EPOCHS * len(seen) // workload.tokens_per_step)
    with tempfile.TemporaryDirectory() as name:
        options = {
            **workload.options(),
            "model": workload.write_config(Path(name)),
            "data": write_tokens(Path(name, "seen.bin"), seen),
            "val-data": write_tokens(Path(name, "held-out.bin"), held_out),
            "steps": steps,
            "eval-every": steps // SCORINGS,
            "warmup-steps": steps // 10,
            "lr": rate,
            "dropout": 0,
        }
        run = stagecoach_command.train(Path(name, "run"), options)
    require_cudnn(run.report)

    losses = [step["val_loss"] for step in run.steps if "val_loss" in step]
    baseline = unigram_loss(seen, held_out, workload.vocab)
    found = (
        f"over {steps} steps the held-out loss is {', '.join(f'{loss:.2f}' for loss in losses)}; "
        f"token frequencies alone give {baseline:.2f}"
    )
    if not (losses[-1] < losses[0] and losses[-1] < baseline):
        raise SystemExit(found)
    return found


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("tokenizer", type=Path, help="GPT-2's tokenizer.json")
    options = parser.parse_args()

    tokens = tokenize(options.text, options.tokenizer)
    workload, rate = replace(GPT2, micro_batch_size=8, micro_batches=1), 6e-4
    if options.rehearse:
        workload, rate = replace(workload.for_dry_run(), micro_batches=1), 1e-2
        tokens = [token % workload.vocab for token in tokens[:DRY_RUN_TOKENS]] * DRY_RUN_REPEATS
    return run_cases([partial(learns, workload, tokens=tokens, rate=rate)])


if __name__ == "__main__":
    sys.exit(main())
