"""What a user gets from an export, through the Auto classes of transformers 4 or 5.

As a program under version 4, it answers each line of JSON, [function, folder, arguments...].
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
import transformers

Chat = list[dict[str, str]]

MOST_NEW_TOKENS = 30


def auto_class(folder: Path) -> Any:  # noqa: ANN401
    kinds = {"bert": transformers.AutoModelForMaskedLM, "t5": transformers.AutoModelForSeq2SeqLM}
    model_type = transformers.AutoConfig.from_pretrained(folder).model_type
    return kinds.get(model_type, transformers.AutoModelForCausalLM)


def load(folder: Path) -> tuple[Any, Any]:
    """The weights are read in the config's dtype, and only then widened."""
    model = auto_class(folder).from_pretrained(folder, torch_dtype="auto").double().eval()
    return model, transformers.AutoTokenizer.from_pretrained(folder)


@torch.no_grad()
def score_text(folder: Path, text: str) -> dict[str, Any]:
    model, tokenizer = load(folder)
    inputs = tokenizer(text, return_tensors="pt")
    loss = model(**inputs, labels=inputs.input_ids).loss
    return {"ids": inputs.input_ids[0].tolist(), "loss": loss.item()}


@torch.no_grad()
def score_pairs(
    folder: Path, pairs: list[tuple[str, str]], source_length: int, target_length: int
) -> float:
    """An encoder-decoder's mean loss, with each text cut to its length."""
    model, tokenizer = load(folder)
    total, count, cut = 0.0, 0, {"truncation": True, "return_tensors": "pt"}
    for source, target in pairs:
        ids = tokenizer(source, max_length=source_length, **cut).input_ids
        labels = tokenizer(text_target=target, max_length=target_length, **cut).input_ids
        total += model(input_ids=ids, labels=labels).loss.item() * labels.numel()
        count += labels.numel()
    return total / count


def lay_out(tokenizer: Any, chat: Chat, *, prompt: bool) -> Any:  # noqa: ANN401
    return tokenizer.apply_chat_template(
        chat, add_generation_prompt=prompt, return_dict=True, return_tensors="pt"
    )


@torch.no_grad()
def score_chats(folder: Path, chats: list[Chat], end_of_turn: str) -> float:
    """The mean loss of the last turns, from their first token to their end."""
    model, tokenizer = load(folder)
    total, count = 0.0, 0
    for chat in chats:
        ids = lay_out(tokenizer, chat, prompt=False).input_ids[0]
        first = lay_out(tokenizer, chat[:-1], prompt=True).input_ids.shape[1]
        end = ids.tolist().index(tokenizer.convert_tokens_to_ids(end_of_turn), first) + 1
        logits = model(ids[None]).logits[0, first - 1 : end - 1].double()
        total += torch.nn.functional.cross_entropy(logits, ids[first:end], reduction="sum").item()
        count += end - first
    return total / count


def reply(folder: Path, question: str) -> str:
    """All that generate gives under the export's own settings, special tokens included."""
    model, tokenizer = load(folder)
    inputs = lay_out(tokenizer, [{"role": "user", "content": question}], prompt=True)
    whole = model.generate(**inputs, do_sample=False, max_new_tokens=MOST_NEW_TOKENS)
    return str(tokenizer.decode(whole[0, inputs.input_ids.shape[1] :]))


@torch.no_grad()
def classify(folder: Path, records: list[dict[str, Any]]) -> dict[str, Any]:
    """The loss of one padded batch, whose labels may go by the config's names."""
    kind: Any = transformers.AutoModelForSequenceClassification
    # Version 4 cannot make its other attention's mask in float64.
    model, report = kind.from_pretrained(
        folder, output_loading_info=True, attn_implementation="eager"
    )
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer([each["text"] for each in records], padding=True, return_tensors="pt")
    labels = [model.config.label2id.get(each["label"], each["label"]) for each in records]
    targets = torch.tensor(labels, dtype=torch.float64 if model.num_labels == 1 else torch.int64)
    loss = model.double().eval()(**inputs, labels=targets).loss
    return {"missing": sorted(report["missing_keys"]), "loss": loss.item()}


def missing_weights(folder: Path, class_name: str) -> list[str]:
    _, report = getattr(transformers, class_name).from_pretrained(folder, output_loading_info=True)
    return sorted(report["missing_keys"])


if __name__ == "__main__":
    assert transformers.__version__.startswith("4."), transformers.__file__
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    for line in sys.stdin:
        name, folder, *arguments = json.loads(line)
        print(json.dumps(globals()[name](Path(folder), *arguments)), flush=True)
