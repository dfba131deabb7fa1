"""Fine-tunes each specimen on ragged records, over two stages of two replicas."""

import json
import random
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

import consumer
import reference
import stagecoach_command
import versions
from checks import (
    Check,
    compare_evaluation,
    compare_export,
    compare_training,
    continue_greedily,
    equal,
)
from recipes import BATCHES, RECIPES, Recipe
from reference import NOT_SCORED, Row
from specimens import PADDING, POSITIONS, VOCABULARY, Specimen, byte_pairs
from stagecoach_command import Options, TrainingRun

SGD = replace(RECIPES["plain SGD"], steps=3)
ADAMW = replace(RECIPES["AdamW, clipped"], steps=3, warmup_steps=1)
FROZEN = replace(ADAMW, freeze="*.0.*")  # the first block, which gradients must still cross
PROMPT, NEW_TOKENS = "night mail", 24
AMENDED = ("config.json", "tokenizer_config.json")  # the files that an export may change


def ragged_rows() -> list[Row]:
    """Step 3 runs on into the next epoch, and step 1 has a micro-batch with nothing to score."""
    chance = random.Random(0)
    rows = []
    for length in [POSITIONS, 2, 17, *chance.choices(range(3, POSITIONS), k=15)]:
        # The padding tokens come as real ones too, and their embeddings must not learn from that.
        ids = chance.choices([*range(VOCABULARY), *[0, PADDING] * 10], k=length)
        labels = [chance.choice([NOT_SCORED, token, chance.choice(ids)]) for token in ids]
        rows.append(Row(ids, labels))
    rows[6] = Row(rows[6].input_ids, [NOT_SCORED] * len(rows[6].labels))
    return rows


def stored_tensors(folder: Path) -> dict[str, Tensor]:
    files = map(load_file, folder.glob("*.safetensors"))
    return {name: tensor for tensors in files for name, tensor in tensors.items()}


def differing(ours: dict[str, Tensor], theirs: dict[str, Tensor]) -> list[str]:
    def same(name: str) -> bool:
        return ours[name].dtype == theirs[name].dtype and ours[name].equal(theirs[name])

    shared = ours.keys() & theirs.keys()
    return sorted((ours.keys() ^ theirs.keys()) | {name for name in shared if not same(name)})


class Comparison:
    def __init__(self, folder: Path, specimen: Specimen) -> None:
        self.folder, self.specimen, self.start = folder, specimen, folder / "start"
        specimen.save(self.start)
        self.config = json.loads((self.start / "config.json").read_text())
        self.rows = ragged_rows()
        self.data = {"data": reference.write_records(folder / "rows.jsonl", self.rows), **BATCHES}
        self.options = {"model": self.start, "device": "cpu", "pp": 2, "dp": 2}

    def train(self, name: str, options: Options) -> TrainingRun:
        return stagecoach_command.train(
            self.folder / name, {**self.options, **self.data, **options}
        )

    def compare(self, name: str, recipe: Recipe, changes: Options) -> Iterator[Check]:
        ours = self.train(name, {**recipe.options(), **changes})
        return compare_training(name, ours, self.start, self.rows, recipe)

    def compare_round_trip(self) -> Iterator[Check]:
        """With a rate of 0, what goes in must come out."""
        export = self.train("round trip", {"steps": 1, "lr": 0}).model
        reference.load(export, surplus_allowed=self.specimen.kind.endswith("PreTraining"))
        kept = {
            name: tensor.float()
            for name, tensor in stored_tensors(self.start).items()
            if not any(fnmatchcase(name, glob) for glob in self.specimen.dropped)
        }
        yield equal("export: tensors", differing(stored_tensors(export), kept), [])

        config = json.loads((export / "config.json").read_text())
        changed = {key for key in self.config if config.get(key, ...) != self.config[key]}
        yield equal("export: config", changed - {"architectures", "dtype", "torch_dtype"}, set())
        for version, missing in versions.ask(consumer.missing_weights, export, self.specimen.kind):
            yield equal(f"export: missing in {version}", missing, [])

        def other_files(folder: Path) -> dict[str, bytes]:
            others = [path for path in folder.iterdir() if not path.name.startswith("model")]
            return {path.name: path.read_bytes() for path in others if path.name not in AMENDED}

        yield equal("export: other files", other_files(export), other_files(self.start))

    def compare_rounding(self) -> Check:
        """An export in the source's dtype is what PyTorch makes of the one in fp32."""
        exact = stored_tensors(self.folder / "SGD/model")
        rounded = {name: tensor.to(self.specimen.dtype) for name, tensor in exact.items()}
        narrowed = {"export-dtype": "bf16" if self.specimen.dtype == torch.bfloat16 else "fp16"}
        ours = stored_tensors(self.train("rounded", {**SGD.options(), **narrowed}).model)
        return equal("export: rounding", differing(ours, rounded), [])

    def their_continuation(self) -> list[int]:
        model = reference.load(self.start, surplus_allowed=True)
        tokenizer = byte_pairs()
        unspellable = range(tokenizer.get_vocab_size(), VOCABULARY)  # which we never generate
        ids = tokenizer.encode(PROMPT).ids
        return reference.continue_greedily(model, ids, NEW_TOKENS, unspellable)

    def checks(self) -> Iterator[Check]:
        yield from compare_evaluation({**self.options, **self.data}, self.start, self.rows)
        yield from self.compare("SGD", SGD, {})
        yield from compare_export("export", self.folder / "SGD/model")
        yield from self.compare("AdamW", ADAMW, {"shard": "full", "max-shard-size": "40KB"})
        yield from self.compare("frozen", FROZEN, {})
        yield from self.compare_round_trip()
        if self.specimen.dtype.itemsize == 2:
            yield self.compare_rounding()
        if not reference.is_masked(self.config["model_type"]):
            ours = continue_greedily(self.options, PROMPT, NEW_TOKENS)
            yield equal("generate", ours, self.their_continuation())


def checks(folder: Path, specimen: Specimen) -> Iterator[Check]:
    return Comparison(folder, specimen).checks()
