"""Trains, evaluates and generates with Stagecoach and with PyTorch, and compares the results."""

import random
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import transformers

import reference
import stagecoach_command
from recipes import BATCH_ROWS, MICRO_BATCH_ROWS, RECIPES, ROW_TOKENS, STEPS, Recipe
from stagecoach_command import Options, TrainingRun
from tolerances import LOSS_TOLERANCE, NORM_TOLERANCE, scalar_distance, weight_distances, worst

# Step 5 takes two whole rows, a ragged one of 9 targets, and four rows of the next epoch.
TEXT_BYTES = 30 * ROW_TOKENS + 10
WORDS = ("coach", "horse", "road", "inn", "mail", "driver", "wheel", "stage", "mile", "night")
STRATEGIES = ("full", "none", "grad-op")  # one for each recipe
BATCHES = {"seq-len": ROW_TOKENS, "batch-size": BATCH_ROWS, "micro-batch-size": MICRO_BATCH_ROWS}


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str


def within_limit(name: str, distance: float, where: str = "") -> Check:
    return Check(name, distance <= 1, f"{distance:.2f} of the limit {where}".rstrip())


class Comparison:
    """One exported model and one text, from which both sides start."""

    def __init__(self, folder: Path, *, tied: bool) -> None:
        self.folder = folder
        self.text = " ".join(random.Random(0).choices(WORDS, k=TEXT_BYTES)).encode()[:TEXT_BYTES]
        self.data = folder / "text.txt"
        self.data.write_bytes(self.text)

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
        warm_up = {"model": config, "data": self.data, "steps": 60, "lr": 3e-3, **BATCHES}
        self.start = stagecoach_command.train(folder / "start", warm_up).model
        self.options = {"model": self.start, "tokenizer": "bytes", "pp": 2}

    def train(self, recipe: Recipe, layout: Options) -> TrainingRun:
        fixed = {"data": self.data, "steps": STEPS, "no-shuffle": True, "dropout": 0}
        options = {**self.options, **BATCHES, **fixed, **layout, **recipe.options()}
        return stagecoach_command.train(self.folder / "run", options)

    def compare_training(self, name: str, ours: TrainingRun, recipe: Recipe) -> Iterator[Check]:
        model = reference.load(self.start)
        steps = reference.train(model, self.text, recipe)
        for metric, tolerance in (("loss", LOSS_TOLERANCE), ("grad_norm", NORM_TOLERANCE)):
            found = [step[metric] for step in ours.steps]
            expected = [getattr(step, metric) for step in steps]
            yield within_limit(f"{name}: {metric}", scalar_distance(found, expected, tolerance))

        distances = weight_distances(reference.load(ours.model), model, reference.load(self.start))
        farthest = max(distances, key=distances.__getitem__)
        yield within_limit(f"{name}: weights", worst([*distances.values()]), f"in {farthest}")

    def check_that_a_mistake_shows(self) -> Check:
        recipe = RECIPES["plain SGD"]
        mistaken = self.train(replace(recipe, lr=recipe.lr * 1.001), {})
        *_, weights = self.compare_training("", mistaken, recipe)
        return Check("a rate 0.1% off is caught", not weights.passed, weights.detail)

    def compare_evaluation(self) -> Iterator[Check]:
        ours = stagecoach_command.run("eval", {**self.options, **BATCHES, "data": self.data}).report
        loss = reference.mean_loss(reference.load(self.start), reference.cut_into_rows(self.text))
        distance = scalar_distance([ours["loss"]], [loss.item()], LOSS_TOLERANCE)
        yield within_limit("eval: loss", distance)
        yield Check("eval: tokens", ours["tokens"] == TEXT_BYTES - 1, str(ours["tokens"]))

    def compare_generation(self) -> Check:
        prompt, count = "night mail dr", 32
        options = {**self.options, "prompt": prompt, "max-new-tokens": count, "temperature": 0}
        ours = stagecoach_command.run("generate", options).report["ids"]
        theirs = reference.continue_greedily(reference.load(self.start), prompt.encode(), count)
        detail = f"{bytes(ours)!r}" + ("" if ours == theirs else f", not {bytes(theirs)!r}")
        return Check("generate: ids", ours == theirs, detail)

    def checks(self) -> Iterator[Check]:
        for name, recipe in RECIPES.items():
            yield from self.compare_training(name, self.train(recipe, {}), recipe)
        # Three micro-batches leave the second replica an empty one.
        for (name, recipe), strategy in zip(RECIPES.items(), STRATEGIES, strict=True):
            sharded = self.train(recipe, {"dp": 2, "shard": strategy})
            yield from self.compare_training(f"{name}, dp 2 {strategy}", sharded, recipe)
        yield self.check_that_a_mistake_shows()
        yield from self.compare_evaluation()
        yield self.compare_generation()


def main() -> int:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    results = []
    for head in ("tied", "untied"):
        with tempfile.TemporaryDirectory() as folder:
            for check in Comparison(Path(folder), tied=head == "tied").checks():
                print(
                    f"{'ok' if check.passed else 'FAILED':7}{head:8}{check.name:42}{check.detail}"
                )
                results.append(check.passed)
    print(f"parity: {results.count(True)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
