"""A GPT-2 that we trained from fresh weights on bytes, under every recipe and sharding strategy."""

import random
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import reference
import stagecoach_command
from checks import (
    Check,
    compare_evaluation,
    compare_export,
    compare_training,
    continue_greedily,
    equal,
)
from recipes import BATCHES, RECIPES, Recipe
from stagecoach_command import Options

# Step 5 takes two whole rows, a ragged one of 9 targets, and four rows of the next epoch.
ROW_TOKENS = 24
TEXT_BYTES = 30 * ROW_TOKENS + 10
WORDS = ("coach", "horse", "road", "inn", "mail", "driver", "wheel", "stage", "mile", "night")
STRATEGIES = ("full", "none", "grad-op")  # one for each recipe


class Comparison:
    """One exported model and one text, from which both sides start."""

    def __init__(self, folder: Path, *, tied: bool) -> None:
        self.folder = folder
        text = " ".join(random.Random(0).choices(WORDS, k=TEXT_BYTES)).encode()[:TEXT_BYTES]
        (folder / "text.txt").write_bytes(text)
        self.rows = reference.cut_into_rows(text, ROW_TOKENS)
        self.data = {"data": folder / "text.txt", "seq-len": ROW_TOKENS, **BATCHES}

        # No size is a multiple of a vector or a tile.
        config = stagecoach_command.write_gpt2_config(
            folder,
            n_layer=3,
            n_embd=60,
            n_head=3,
            n_positions=50,
            vocab_size=256,
            tie_word_embeddings=tied,
        )
        # Fresh biases are 0 and fresh gains are 1, which would hide a mistake in their use.
        warm_up = {"model": config, "steps": 60, "lr": 3e-3, "device": "cpu", **self.data}
        self.start = stagecoach_command.train(folder / "start", warm_up).model
        self.options = {"model": self.start, "device": "cpu", "pp": 2}

    def compare(self, name: str, recipe: Recipe, changes: Options) -> Iterator[Check]:
        options = {**self.options, **self.data, **recipe.options(), **changes}
        ours = stagecoach_command.train(self.folder / "run", options)
        return compare_training(name, ours, self.start, self.rows, recipe)

    def check_that_a_mistake_shows(self) -> Check:
        recipe = RECIPES["plain SGD"]
        *_, weights = self.compare("", recipe, replace(recipe, lr=recipe.lr * 1.001).options())
        return Check("a rate 0.1% off is caught", not weights.passed, weights.detail)

    def compare_generation(self) -> Check:
        prompt, count = "night mail dr", 32
        ours = continue_greedily(self.options, prompt, count)
        theirs = reference.continue_greedily(reference.load(self.start), prompt.encode(), count)
        return equal("generate", bytes(ours), bytes(theirs), repr(bytes(ours)))

    def checks(self) -> Iterator[Check]:
        for name, recipe in RECIPES.items():
            yield from self.compare(name, recipe, {})
        # Three micro-batches leave the second replica an empty one.
        for (name, recipe), shard in zip(RECIPES.items(), STRATEGIES, strict=True):
            yield from self.compare(f"{name}, dp 2 {shard}", recipe, {"dp": 2, "shard": shard})
        yield self.check_that_a_mistake_shows()
        yield from compare_evaluation({**self.options, **self.data}, self.start, self.rows)
        yield self.compare_generation()
        yield from compare_export("export", self.start)


def checks(folder: Path, *, tied: bool) -> Iterator[Check]:
    return Comparison(folder, tied=tied).checks()
