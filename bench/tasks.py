"""Times the tasks classify, seq2seq and dpo beside transformers' models under PyTorch."""

import importlib.metadata
import json
import random
import sys
import tempfile
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import stagecoach_command
from machine import keep_to_cores
from race import COLUMNS, Contender, Sample, ask_peer, make_parser, run_round
from report import Target, print_table, print_targets

BATCH_RECORDS, STEPS = 16, 4  # the first step is not timed
WORDS = "the night coach left an inn with two horses and a bag of mail for York".split()  # noqa: SIM905

# Each task's model, and the most words under each key of a record. It has a quarter at least.
TASKS = {
    "classify": ("cross-encoder/ms-marco-MiniLM-L6-v2", {"text": 16, "text_pair": 160}),
    "seq2seq": ("google-t5/t5-small", {"prompt": 96, "completion": 32}),
    "dpo": ("distilbert/distilgpt2", {"prompt": 32, "chosen": 32, "rejected": 32}),
}
PEER_MODES = {
    "whole batch": [],
    "4 records at a time": ["--micro-batch-size", "4"],
    "DDP": ["--ranks", "2", "--threads", "1", "--micro-batch-size", "8"],
}


@dataclass
class Workload:
    task: str
    folder: Path
    timed_tokens: float = 0  # as our run counts them, which is the first

    @cached_property
    def model(self) -> Path:
        return stagecoach_command.download(TASKS[self.task][0])

    @cached_property
    def data(self) -> Path:
        chance, path = random.Random(0), self.folder / f"{self.task}.jsonl"
        with path.open("w") as file:
            for _ in range(BATCH_RECORDS * STEPS):
                record: dict[str, object] = (
                    {"label": chance.random()} if self.task == "classify" else {}
                )
                for key, most in TASKS[self.task][1].items():
                    words = chance.choices(WORDS, k=chance.randint(most // 4, most))
                    record[key] = "".join(f" {word}" for word in words)
                print(json.dumps(record), file=file)
        return path

    def measure_ours(self) -> Sample:
        options = {"model": self.model, "data": self.data, "batch-size": BATCH_RECORDS}
        fixed = {"no-shuffle": True, "dropout": 0, "save-every": "never", "device": "cpu"}
        run = stagecoach_command.train(self.folder / "run", {**options, **fixed})
        self.timed_tokens = sum(step["input_tokens"] for step in run.steps[1:])
        seconds = sum(step["seconds"] for step in run.steps[1:])
        return Sample(self.timed_tokens / seconds, run.peak_resident_bytes)

    def measure_peer(self, flags: list[str]) -> Sample:
        given = {"task": self.task, "model": self.model, "data": self.data}
        sizes = {"batch-size": BATCH_RECORDS, "tokens": self.timed_tokens}
        named = [f"--{name}={value}" for name, value in (given | sizes).items()]
        return ask_peer("tasks_peer", named + flags)


def compare(workload: Workload, rounds: int) -> tuple[list[list[str]], Target]:
    name = f"transformers {importlib.metadata.version('transformers')}"
    ours = Contender("stagecoach", workload.measure_ours)
    peers = [
        Contender(f"{name}, {mode}", partial(workload.measure_peer, flags))
        for mode, flags in PEER_MODES.items()
    ]
    run_round(workload.task, [ours, *peers], 0)
    fastest = max(peers, key=Contender.speed)
    for index in range(1, rounds):
        run_round(workload.task, [ours, fastest], index)
    ratio = ours.speed() / fastest.speed()
    rows = [[workload.task, *each.cells(fastest.speed())] for each in (ours, *peers)]
    return rows, Target(f"{workload.task} is {ratio:.2f} times the peer, of 1 wanted", ratio >= 1)


def main() -> int:
    options = make_parser("tasks", __doc__, list(TASKS), TASKS).parse_args()
    keep_to_cores(2)
    with tempfile.TemporaryDirectory() as folder:
        results = [
            compare(Workload(task, Path(folder)), options.rounds) for task in options.workloads
        ]
    print_table(COLUMNS, [row for rows, _ in results for row in rows])
    return print_targets([target for _, target in results])


if __name__ == "__main__":
    sys.exit(main())
