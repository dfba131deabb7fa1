"""Tensor and context parallelism, beside stages and replicas, on threads and under mpirun."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import adapters
import families
import packing
import reference
import stagecoach_command
from adapters import Adapter
from checks import Check, Oracle, continue_greedily, equal, within_limit
from families import NEW_TOKENS, PROMPT, SGD
from specimens import BERT, GPT2, LLAMA, TIED, UNUSUAL_LLAMA, VOCABULARY, Specimen
from stagecoach_command import Options
from tolerances import LOSS_TOLERANCE, scalar_distance

MPIRUN = Path(__file__).resolve().parents[1] / "collectives/mpi/mpirun"
AXES = ("pp", "dp", "cp", "tp")

# These models are wider, so more elements have a gradient that is mostly rounding.
ADAMW = replace(families.ADAMW, eps=1e-3)

# Eight ranks can split the query heads, and must then repeat the key heads. No degree divides the
# vocabulary, nor most counts of tokens.
HEADS = {"hidden_size": 48, "num_attention_heads": 8}
GROUPED = {**HEADS, "num_key_value_heads": 4}
FAMILIES = {
    "GPT-2": Specimen("GPT2LMHeadModel", {**GPT2, "n_embd": 40, "n_head": 8}),
    "Llama": Specimen("LlamaForCausalLM", {**UNUSUAL_LLAMA, **GROUPED}),
    "Qwen2": Specimen("Qwen2ForCausalLM", {**LLAMA, **GROUPED, **TIED}),
    "Qwen3": Specimen("Qwen3ForCausalLM", {**LLAMA, **GROUPED, "head_dim": 10}),
    "BERT": Specimen("BertForMaskedLM", {**BERT, **HEADS}),
}
ADAPTERS = {
    "GPT-2": Adapter("GPT-2"),
    "Llama, with resized tables": Adapter("Llama", vocabulary=VOCABULARY + 3),
    "Qwen2, with new tokens": Adapter("Qwen2", adapters.NEW_TOKENS, VOCABULARY + 2),
    "Qwen3, with whole tables": Adapter("Qwen3", adapters.BOTH_TABLES),
    "BERT, with some tokens": Adapter("BERT", adapters.SOME_TOKENS),
}


def mesh(**given: object) -> Options:
    return {**dict.fromkeys(AXES, 1), "threads": 1, **given}


ON_THREADS = [
    mesh(tp=2, pp=2, dp=2),
    mesh(tp=4, pp=2, dp=2, shard="full", recompute="always"),
    mesh(cp=2, pp=2, dp=2, shard="full", schedule="zbv"),
    mesh(cp=4, pp=2, dp=2, shard="none", recompute="selective"),
    mesh(tp=2, cp=4, pp=3, schedule="zb1p"),
    mesh(tp=4, cp=2, dp=2, shard="hybrid", **{"shard-size": 2}),
    mesh(tp=2, cp=2, dp=2, exact=True),
]

# MPI's ranks poll, so these have no more than it takes to have each degree beside another axis.
UNDER_MPIRUN = [
    mesh(tp=2, cp=2, pp=2),
    mesh(tp=4, dp=2, shard="full"),
    mesh(cp=4, pp=2),
]
FEW = [mesh(tp=2, cp=2, pp=2), mesh(tp=4, dp=2, shard="full"), mesh(cp=4, pp=2, dp=2)]
GENERATING = [{"tp": 2, "pp": 2, "dp": 1}, {"tp": 4, "pp": 1, "dp": 1}]


def title(layout: Mapping[str, object]) -> str:
    return " ".join(f"{axis} {layout[axis]}" for axis in AXES[::-1] if layout.get(axis, 1) != 1)


def mpirun(layout: Options) -> list[str]:
    return [str(MPIRUN), "-n", str(math.prod(int(str(layout[axis])) for axis in AXES))]


def compare_training(family: families.Comparison) -> Iterator[Check]:
    """SGD shows a gradient of the wrong scale, and clipped AdamW a wrong norm or state."""
    for recipe, on_threads, launched in ((SGD, ON_THREADS, UNDER_MPIRUN), (ADAMW, FEW, [])):
        oracle = Oracle(reference.load(family.start), family.rows, recipe)
        for index, layout in enumerate([*on_threads, *launched]):
            launcher = mpirun(layout) if index >= len(on_threads) else []
            options = {**family.options, **family.data, **recipe.options(), **layout}
            ours = stagecoach_command.train(family.folder / "run", options, launcher)
            wanted = {axis: layout[axis] for axis in AXES}
            wanted["transport"] = "mpi" if launcher else "threads"
            name = f"{recipe.optimizer}, {title(layout)}, {wanted['transport']}"
            yield equal(name, {key: ours.report["layout"][key] for key in wanted}, wanted)
            yield from oracle.compare(name, ours, reference.load(ours.model))


def compare_inference(family: families.Comparison, masked: bool) -> Iterator[Check]:
    loss = reference.mean_loss(reference.load(family.start), family.rows).item()
    for layout in FEW:
        ours = stagecoach_command.run("eval", {**family.options, **family.data, **layout}).report
        distance = scalar_distance([ours["loss"]], [loss], LOSS_TOLERANCE)
        yield within_limit(f"eval, {title(layout)}", distance)
    if masked:
        return
    theirs = family.their_continuation()
    for layout in GENERATING:
        ids = continue_greedily({**family.options, **layout}, PROMPT, NEW_TOKENS)
        yield equal(f"generate, {title(layout)}", ids, theirs)


def compare_packing(folder: Path, start: Path, masked: bool) -> Iterator[Check]:
    """PyTorch draws other numbers, so dropout is held against our own on a single rank."""
    rows = packing.Comparison(folder, start, reference.load)
    alone = [[record] for record in rows.records]
    theirs = packing.step(rows.start, alone, rows.count_targets(masked), masked)
    for name in ("by default", "--pack"):
        way = rows.ways[name]
        for layout in FEW:
            _, ours = rows.step({**way, "dropout": 0, **layout})
            yield from rows.compare(f"{name}, {title(layout)}", ours, theirs)
        _, whole = rows.step({**way, "dropout": 0.2, **mesh()})
        _, split = rows.step({**way, "dropout": 0.2, **mesh(tp=2, cp=4)})
        yield from rows.compare(f"{name}, dropout, tp 2 cp 4", split, whole)


def checks(folder: Path, specimen: Specimen) -> Iterator[Check]:
    family = families.Comparison(folder, specimen)
    masked = reference.is_masked(family.config["model_type"])
    yield from compare_training(family)
    yield from compare_inference(family, masked)
    yield from compare_packing(folder, family.start, masked)


def lora_checks(folder: Path, adapter: Adapter) -> Iterator[Check]:
    lora = adapters.Comparison(folder, adapter, FAMILIES[adapter.base])
    oracle = Oracle(adapters.load(lora.start, lora.resized), lora.rows, SGD)
    for layout in FEW:
        options = {**lora.options, "model": lora.start, **SGD.options(), **layout}
        ours = stagecoach_command.train(folder / "run", options)
        exported = adapters.load(ours.model, lora.resized)
        yield from oracle.compare(title(layout), ours, exported, frozen_too=False)
    scoring = {**lora.options, "model": ours.model, **mesh(tp=4)}
    yield adapters.compare_loss("eval, tp 4", scoring, lora.loss(exported))
    if adapter.base != "BERT":
        yield lora.compare_generation({"device": "cpu", **GENERATING[0]})
