"""Fine-tunes with TRL's SFTTrainer on the CPU, and prints one JSON line. Linux only.

trl_peer.py --model FOLDER --data chat.jsonl --mode packed --micro-batch-size 1 --accumulation 3
"""

import argparse
import json
import os
import resource
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from datasets import Dataset
from trl.trainer.sft_config import SFTConfig
from trl.trainer.sft_trainer import SFTTrainer

from torch_peer import run_ranks

MODES: dict[str, dict[str, Any]] = {
    # Sorting a step's records by length spares most of the padding.
    "padded": {"train_sampling_strategy": "group_by_length"},
    "padding-free": {"padding_free": True},
    "packed": {"packing": True},
}


@dataclass
class RankReport(transformers.TrainerCallback):
    step_ends: list[float] = field(default_factory=list)
    step_tokens: list[int] = field(default_factory=list)
    peak_rss_kib: int = 0

    def on_step_begin(self, *_: object, **__: object) -> None:
        self.step_tokens.append(0)

    def on_step_end(self, *_: object, **__: object) -> None:
        self.step_ends.append(time.monotonic())

    def count(self, _: torch.nn.Module, __: object, inputs: dict[str, Any]) -> None:
        """A hook on the model's forward. Packed rows have no mask, so padding is found from the
        end: it has no label, and every record ends with one."""
        scored = inputs["labels"] != -100
        self.step_tokens[-1] += int(scored.flip(1).cumsum(1).count_nonzero())


class TrialTrainer(SFTTrainer):
    """Runs only the last micro-batch of the untimed step, which is enough to warm up."""

    def training_step(self, *arguments: Any, **more: Any) -> Any:  # noqa: ANN401
        if self.state.global_step == 0 and not self.accelerator.sync_gradients:
            return torch.zeros(())
        return super().training_step(*arguments, **more)  # type: ignore[no-untyped-call]


def train(rank: int, options: argparse.Namespace) -> RankReport:
    if options.ranks > 1:  # what torchrun would tell accelerate
        counts = dict.fromkeys(["WORLD_SIZE", "LOCAL_WORLD_SIZE"], str(options.ranks))
        os.environ |= {"RANK": str(rank), "LOCAL_RANK": str(rank), "MASTER_ADDR": "127.0.0.1"}
        os.environ |= {**counts, "OMP_NUM_THREADS": str(options.threads)}
    settings = SFTConfig(
        output_dir=str(options.data.parent),  # where nothing is written
        use_cpu=True,
        bf16=options.autocast,
        optim="adamw_torch_fused",
        gradient_checkpointing=False,
        ddp_find_unused_parameters=False,
        ddp_broadcast_buffers=False,
        dataloader_pin_memory=False,
        num_train_epochs=1,
        max_steps=2 if options.trial else -1,
        max_length=None if options.mode == "padding-free" else options.seq_len,
        per_device_train_batch_size=options.micro_batch_size,
        gradient_accumulation_steps=options.accumulation,
        logging_strategy="no",
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
        **MODES[options.mode],
    )
    lora = None
    if rank_of_lora := options.lora_rank:
        lora = peft.LoraConfig(
            r=rank_of_lora, lora_alpha=2 * rank_of_lora, target_modules="all-linear"
        )
    report = RankReport()
    trainer = (TrialTrainer if options.trial else SFTTrainer)(
        transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32),
        settings,
        train_dataset=Dataset.from_list([*map(json.loads, options.data.read_text().splitlines())]),
        peft_config=lora,
        callbacks=[report],
    )
    assert trainer.model is not None
    trainer.model.register_forward_pre_hook(report.count, with_kwargs=True)
    trainer.train()
    report.peak_rss_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return report


def parse_options(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--model", type=Path, required=True, help="a folder")
    add("--data", type=Path, required=True, help="prompts and completions, as lines of JSON")
    add("--mode", choices=MODES, default="packed")
    add("--seq-len", type=int, default=512, help="of a packed row")
    add("--micro-batch-size", type=int, default=1, help="records, or packed rows")
    add("--accumulation", type=int, default=1, help="micro-batches of each rank in a step")
    add("--ranks", type=int, default=1, help="processes, under DDP")
    add("--threads", type=int, default=2, help="compute threads per process")
    add("--lora-rank", type=int, default=0, help="on every linear layer of the blocks")
    add("--autocast", action="store_true", help="compute in bf16")
    add("--trial", action="store_true", help="time only step 2, and not the rest of the epoch")
    parser.set_defaults(default_malloc=False, timeout=300)
    return parser.parse_args(arguments)


def run(options: argparse.Namespace) -> dict[str, object]:
    reports = run_ranks(train, options, distributed=options.ranks > 1)
    ends = [max(step) for step in zip(*(report.step_ends for report in reports), strict=True)]
    tokens = [sum(step) for step in zip(*(report.step_tokens for report in reports), strict=True)]
    return {
        "tokens_per_s": sum(tokens[1:]) / (ends[-1] - ends[0]),
        "step_tokens": tokens,
        "peak_rss_mib": sum(report.peak_rss_kib for report in reports) // 1024,
    }


if __name__ == "__main__":
    print(json.dumps(run(parse_options())))
