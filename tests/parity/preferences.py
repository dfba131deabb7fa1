"""--task dpo against TRL's DPOTrainer."""

import json
import logging
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import datasets
import transformers
from trl.trainer.dpo_config import DPOConfig
from trl.trainer.dpo_trainer import DPOTrainer

import adapters
import reference
import stagecoach_command
from checks import Check, equal, within_limit
from recipes import BATCH_ROWS, BATCHES
from specimens import POSITIONS, SPECIMENS, byte_pairs
from stagecoach_command import Options
from tolerances import LOSS_TOLERANCE, weight_distances, worst

STEPS, RATE, BETA = 3, 0.02, 0.3
END = "<|endoftext|>"
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
LAYOUTS: dict[str, Options] = {
    "sharded": {"pp": 2, "dp": 2, "shard": "full"},
    "recomputed": {"pp": 2, "dp": 2, "shard": "grad-op", "recompute": "always"},
}

Record = dict[str, Any]


def words(chance: random.Random, most: int) -> str:
    return "".join(chance.choices(["ma", "il", " ", "m", "a", "é", "è", "o"], k=most))


def text_pairs(chance: random.Random) -> list[Record]:
    """The first ones merge across the prompt's end, end by themselves, and are empty or long."""
    pairs: list[tuple[str, ...]] = [
        ("the m", "ail", "oor"),
        ("ma", "il" + END, " il"),
        ("", "o a", "a"),
        ("a o", "", "o"),
        ("o" * 30, "a" * 30, "é" * 5),
        ("a ", "é", "è"),
        ("o ", "ma", "ma o"),
    ]
    while len(pairs) < 2 * BATCH_ROWS:
        pairs.append((words(chance, 5), *(words(chance, chance.randint(1, 12)) for _ in "ab")))
    return [dict(zip(("prompt", "chosen", "rejected"), pair, strict=True)) for pair in pairs]


def chat_pairs(chance: random.Random) -> list[Record]:
    """Some go on after their first reply, and are cut."""

    def turn(role: str, most: int) -> Record:
        return {"role": role, "content": words(chance, chance.randint(1, most))}

    return [
        {
            "prompt": [turn("system", 2)] * (index % 3 == 0) + [turn("user", 3)],
            "chosen": [turn("assistant", 9)]
            + [turn("user", 3), turn("assistant", 9)] * (index % 2),
            "rejected": [turn("assistant", 9)],
        }
        for index in range(2 * BATCH_ROWS)
    ]


def without_prompt(pair: Record) -> Record:
    return {side: pair["prompt"] + pair[side] for side in ("chosen", "rejected")}


@dataclass(frozen=True)
class Case:
    specimen: str
    chats: bool
    implicit: bool = False
    lora: bool = False

    def pairs(self) -> list[Record]:
        pairs = (chat_pairs if self.chats else text_pairs)(random.Random(0))
        return [without_prompt(pair) for pair in pairs] if self.implicit else pairs


CASES = {
    "texts, GPT-2": Case("GPT-2", chats=False),
    "texts with no prompt, Qwen3": Case("Qwen3, rope_parameters", chats=False, implicit=True),
    "chats, Llama": Case("Llama, with biases", chats=True),
    "chats with no prompt, LoRA": Case(adapters.UNTIED, chats=True, implicit=True, lora=True),
}


def save_start(folder: Path, case: Case) -> Path:
    SPECIMENS[case.specimen].save(folder / "base")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=byte_pairs(),
        eos_token=END,
        pad_token=END,
        extra_special_tokens=["<|im_start|>", "<|im_end|>"],
    )
    tokenizer.chat_template = CHATML
    tokenizer.save_pretrained(folder / "base")
    if not case.lora:
        return folder / "base"
    adapters.save(adapters.Adapter(case.specimen), folder / "base", folder / "adapter")
    return folder / "adapter"


def make_trainer(
    folder: Path,
    model: adapters.Adapted,
    start: transformers.PreTrainedModel | None,
    pairs: list[Record],
) -> DPOTrainer:
    """With no `start`, the reference is a copy of the adapter, which TRL names "ref"."""
    options = DPOConfig(
        output_dir=str(folder / "trl"),
        beta=BETA,
        max_length=POSITIONS,
        max_steps=STEPS,
        per_device_train_batch_size=BATCH_ROWS,
        per_device_eval_batch_size=len(pairs),
        train_sampling_strategy="sequential",
        optim="sgd",
        learning_rate=RATE,
        lr_scheduler_type="constant",
        max_grad_norm=0,
        use_cpu=True,
        bf16=False,
        activation_checkpointing=False,
        logging_steps=1,
        save_strategy="no",
        disable_tqdm=True,
    )
    data = datasets.Dataset.from_list(pairs)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder / "base")
    trainer = DPOTrainer(
        model, start, options, train_dataset=data, eval_dataset=data, processing_class=tokenizer
    )
    trainer.remove_callback(transformers.PrinterCallback)
    return trainer


def compare_metrics(name: str, ours: list[Record], theirs: list[Record]) -> Iterator[Check]:
    """A margin is what is left of four log-probabilities, so its rounding is relative to those. The
    loss's slope is at most 1, so the same limit serves it."""
    limits = [-LOSS_TOLERANCE * BETA * (t["logps/chosen"] + t["logps/rejected"]) for t in theirs]
    for our_key, their_key in (("loss", "loss"), ("margin", "rewards/margins")):
        steps = zip(ours, theirs, limits, strict=True)
        distance = worst([abs(a[our_key] - b[their_key]) / limit for a, b, limit in steps])
        yield within_limit(f"{name}: {our_key}", distance)
    found = [round(step["accuracy"], 5) for step in ours]
    expected = [round(step["rewards/accuracies"], 5) for step in theirs]
    yield equal(f"{name}: accuracy", found, expected, str(found))


def checks(folder: Path, case: Case) -> Iterator[Check]:
    datasets.disable_progress_bars()
    logging.getLogger("trl").setLevel(logging.ERROR)  # it warns of the merges that are meant here
    start, pairs = save_start(folder, case), case.pairs()
    load = adapters.load if case.lora else reference.load
    model: adapters.Adapted = load(start)
    before = {key: weights.detach().clone() for key, weights in model.named_parameters()}
    trainer = make_trainer(folder, model, None if case.lora else load(start), pairs)
    trainer.train()
    steps = trainer.state.log_history[:STEPS]
    held_out = {key.removeprefix("eval_"): value for key, value in trainer.evaluate().items()}
    if case.lora:
        model.delete_adapter("ref")

    data = folder / "pairs.jsonl"
    data.write_text("".join(f"{json.dumps(pair)}\n" for pair in pairs))
    # --seq-len counts inputs, which are one fewer than TRL's tokens.
    shared = {"data": data, "device": "cpu", "seq-len": POSITIONS - 1, "dpo-beta": BETA}
    shared |= {"chat-template": "chatml"} if case.chats else {}
    recipe = {"optimizer": "sgd", "lr": RATE, "lr-schedule": "constant", "clip": 0, "steps": STEPS}
    given = {**shared, **recipe, **BATCHES, "model": start, "val-data": data, "no-shuffle": True}
    for name, layout in LAYOUTS.items():
        run = stagecoach_command.train(folder / "run", {**given, **layout})
        yield from compare_metrics(name, run.steps, steps)
        distances = weight_distances(load(run.model), model, before, STEPS)
        farthest = max(distances, key=distances.__getitem__)
        yield within_limit(f"{name}: weights", worst([*distances.values()]), f"in {farthest}")

    yield Check("some are cut", run.report["data"]["overlong"] > 0)
    last = {key: run.steps[-1][f"val_{key}"] for key in ("loss", "margin", "accuracy")}
    yield from compare_metrics("held out", [last], [held_out])
    scored = stagecoach_command.run("eval", {**shared, "model": run.model, "reference": start})
    yield from compare_metrics("eval", [scored.report], [held_out])
