"""Runs as a user starts them, and what transformers 4 and 5 then make of model/."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch
from tokenizers import pre_tokenizers

import consumer
import stagecoach_command
import versions
from checks import Check, compare_export, equal, within_limit
from consumer import Chat
from specimens import SPECIMENS, Specimen, byte_pairs
from stagecoach_command import Options
from tolerances import LOSS_TOLERANCE, scalar_distance

END_OF_TURN = {"chatml": "<|im_end|>", "llama3": "<|eot_id|>"}
ANSWERS = {"coach": "road", "horse": "oats", "inn": "a bed", "night": "mail"}


def chat(question: str, answer: str) -> Chat:
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]


def write_chats(path: Path, chats: list[Chat]) -> Path:
    path.write_text("".join(f"{json.dumps({'messages': each})}\n" for each in chats))
    return path


def sums(numbers: range) -> list[Chat]:
    return [chat(f"{number}+1?", f"It is {number + 1}.") for number in numbers]


def compare_held_out(
    folder: Path, model: Path | str, options: Options, tolerance: float
) -> Iterator[Check]:
    """The held-out loss of a run on 48 chats is that of its export, wherever it is scored."""
    held_out = sums(range(48, 56))
    data = write_chats(folder / "train.jsonl", sums(range(48)))
    val_data = write_chats(folder / "held-out.jsonl", held_out)
    given = {"model": model, "data": data, "val-data": val_data, "device": "cpu", **options}
    run = stagecoach_command.train(folder / "run", given)
    scored = run.steps[-1]["val_loss"]
    again = stagecoach_command.run("eval", {"model": run.model, "data": val_data, "device": "cpu"})
    answers = versions.ask(consumer.score_chats, run.model, held_out, END_OF_TURN["chatml"])
    for name, loss in [("eval", again.report["loss"]), *answers]:
        distance = scalar_distance([scored], [loss], tolerance)
        yield within_limit(f"held-out loss in {name}", distance, f"({scored:.7f}, {loss:.7f})")


def compare_replies(
    folder: Path, model: Path | str, template: str, options: Options, tolerance: float
) -> Iterator[Check]:
    """A base model learns a few answers by heart, and must give one and then stop."""
    data = write_chats(folder / "chats.jsonl", [chat(*pair) for pair in ANSWERS.items()])
    given = {"model": model, "data": data, "chat-template": template, "device": "cpu"}
    run = stagecoach_command.train(folder / "run", {**given, "batch-size": 4, **options})
    for question in ("coach", "inn"):
        for version, reply in versions.ask(consumer.reply, run.model, question):
            expected = ANSWERS[question] + END_OF_TURN[template]
            yield equal(f"reply in {version}", reply, expected, repr(reply))
    yield from compare_export("export", run.model, tolerance)


def check_stops(folder: Path, model: str) -> Iterator[Check]:
    """The few steps that all defaults give a base model teach it to end its turn."""
    data = write_chats(folder / "train.jsonl", sums(range(48)))
    given = {"model": model, "data": data, "chat-template": "chatml", "device": "cpu"}
    run = stagecoach_command.train(folder / "run", given)
    for version, reply in versions.ask(consumer.reply, run.model, "50+1?"):
        text, end, _ = reply.partition(END_OF_TURN["chatml"])
        yield Check(f"a reply that ends in {version}", bool(text.strip() and end), repr(reply))


def held_out_checks(folder: Path) -> Iterator[Check]:
    specimen = SPECIMENS["SmolLM2, rope_theta, tied, BF16"]
    assert specimen.dtype == torch.bfloat16
    specimen.save(folder / "start")
    return compare_held_out(folder, folder / "start", {"chat-template": "chatml"}, LOSS_TOLERANCE)


def reply_checks(folder: Path, specimen: Specimen, template: str) -> Iterator[Check]:
    """Its tokenizer is as GPT-2's is published, and its vocabulary has no rows to spare."""
    tokenizer = byte_pairs()
    tokenizer.add_special_tokens(["<|endoftext|>"])
    size = tokenizer.get_vocab_size()
    ids = {"vocab_size": size, "bos_token_id": size - 1, "eos_token_id": size - 1}
    replace(specimen, settings={**specimen.settings, **ids}).save(folder / "start")
    for name in ("tokenizer_config.json", "chat_template.jinja"):
        (folder / "start" / name).unlink()
    tokenizer.save(str(folder / "start/tokenizer.json"))
    options = {"steps": 120, "lr": 1e-2, "dropout": 0, "pp": 1}
    return compare_replies(folder, folder / "start", template, options, LOSS_TOLERANCE)


def tokenizer_checks(folder: Path) -> Iterator[Check]:
    """Fresh weights, over tokenizers that the class of the model or of their config would alter."""
    tokenizer = byte_pairs()
    tokenizer.add_special_tokens(["<|endoftext|>"])
    (folder / "text.txt").write_text("the night mail " * 20)
    sizes = {"n_layer": 1, "n_embd": 12, "n_head": 2, "n_positions": 32}
    config = stagecoach_command.write_gpt2_config(folder, vocab_size=260, **sizes)

    def train(name: str, source: Path) -> Iterator[Check]:
        options = {"model": config, "tokenizer": source, "data": folder / "text.txt", "steps": 2}
        run = stagecoach_command.train(folder / name, {**options, "device": "cpu"})
        return compare_export(name, run.model)

    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    tokenizer.save(str(folder / "lone.json"))
    yield from train("a lone file", folder / "lone.json")

    # As in SmolLM2's, the step before ByteLevel is not one of GPT2Tokenizer's.
    words = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split("i", "isolated"), words]
    )
    (folder / "split").mkdir()
    tokenizer.save(str(folder / "split/tokenizer.json"))
    (folder / "split/tokenizer_config.json").write_text('{"tokenizer_class": "GPT2Tokenizer"}')
    yield from train("another class", folder / "split")
