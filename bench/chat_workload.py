"""The workloads `chat` and `chat-lora`: one epoch of fine-tuning on records of uneven length."""

import json
import random
import tempfile
from dataclasses import dataclass
from pathlib import Path

import stagecoach_command
from race import Sample
from stagecoach_command import Options

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LORA_RANKS = {"chat": 0, "chat-lora": 16}
RECORDS = 64
RECORDS_A_STEP = 16
PACKED_LENGTH = 512
PACKED_ROWS_A_STEP = 3  # which hold about as many tokens
NOT_SCORED = -100

# In characters. The lengths are log-normal between the bounds.
PROMPT_MEDIAN, COMPLETION_MEDIAN = 130, 110
SIGMA, SHORTEST, LONGEST = 0.8, 12, 700
MARGIN = 2000  # no passage starts this near the corpus's end


def write_records(corpus: Path, path: Path) -> None:
    text = corpus.read_text(encoding="utf-8")
    if len(text) <= MARGIN:
        raise SystemExit(f"{corpus} must have more than {MARGIN:,} characters")
    chance = random.Random(0)
    passages = []
    for median in [PROMPT_MEDIAN, COMPLETION_MEDIAN] * RECORDS:
        first = chance.randrange(len(text) - MARGIN)
        length = sorted([SHORTEST, int(median * chance.lognormvariate(0, SIGMA)), LONGEST])[1]
        passages.append(text[first:][:length].strip())
    with path.open("w") as file:
        for prompt, completion in zip(passages[::2], passages[1::2], strict=True):
            print(json.dumps({"prompt": f"{prompt}\n", "completion": completion}), file=file)


@dataclass(frozen=True)
class ChatWorkload:
    model: Path  # the folder of a Llama
    data: Path
    lora_rank: int  # 0 trains the model itself

    def options(self) -> Options:
        lora = {"lora-rank": self.lora_rank} if self.lora_rank else {}
        return {"model": self.model, "data": self.data, "device": "cpu", **lora}

    def flops_per_token(self) -> float:
        """What the records need: no padding, no masked score, and the head only at a target."""
        config = json.loads((self.model / "config.json").read_text())
        width, inner = config["hidden_size"], config["intermediate_size"]
        keys = width * config["num_key_value_heads"] // config["num_attention_heads"]
        matrices = 2 * [(width, width), (width, keys)] + 3 * [(width, inner)]
        per_weight = 4 if self.lora_rank else 6  # a frozen one has no gradient
        block = sum(per_weight * m * n + 6 * self.lora_rank * (m + n) for m, n in matrices)

        listing = {"model": self.model, "data": self.data, "show": RECORDS}
        report = stagecoach_command.run("tokenize", listing).report
        flops = 0
        for row in report["shown"]:
            inputs, targets = len(row["input_ids"]), sum(t != NOT_SCORED for t in row["targets"])
            scores = inputs * (inputs + 1) // 2
            flops += config["num_hidden_layers"] * (inputs * block + scores * 12 * width)
            flops += targets * per_weight * width * config["vocab_size"]
        return flops / int(report["tokens"])

    def measure_ours(self, changes: Options) -> Sample:
        with tempfile.TemporaryDirectory() as folder:
            run = stagecoach_command.train(Path(folder, "run"), {**self.options(), **changes})
        inputs = [step["input_tokens"] for step in run.steps]
        # A record's last token is only a target, and TRL counts it too.
        tokens = run.report["data"]["tokens"] * sum(inputs[1:]) / sum(inputs)
        seconds = sum(step["seconds"] for step in run.steps[1:])
        return Sample(tokens / seconds, run.peak_resident_bytes)
