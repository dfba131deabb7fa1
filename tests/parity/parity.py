"""Holds Stagecoach against PyTorch, transformers, PEFT and tokenizers."""

import argparse
import itertools
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
import transformers

import adapters
import added_tokens
import classify
import configs
import exports
import families
import file_formats
import fresh
import mesh
import muon
import ops
import packing
import preferences
import real
import seq2seq
import templates
import tokens
import watching
from checks import Check
from specimens import SPECIMENS

DOCS = Path(__file__).resolve().parents[2] / "docs"

# It works in an empty folder of its own.
Group = Callable[[Path], Iterator[Check]]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/parity", description=__doc__)
    parser.add_argument(
        "--real", action="store_true", help="compare on published weights, about 2.4 GB, instead"
    )
    parser.add_argument(
        "--corpus", type=Path, help="a UTF-8 text to tokenize and to fine-tune on; the docs"
    )
    parser.add_argument("--only", default="", help="run the groups that have this in their names")
    parser.add_argument("--verbose", action="store_true", help="list the checks that pass too")
    return parser.parse_args()


def compare_tokens(folder: Path, corpus: Path | None) -> Iterator[Check]:
    options = tokens.parse_options(["--corpus", str(corpus)] if corpus else [])
    for name, differences in tokens.checks(options, folder):
        first_few = list(itertools.islice(differences, 3))
        yield Check(name, not first_few, "; ".join(first_few))


def compare_templates(folder: Path) -> Iterator[Check]:
    for name, differences in templates.comparisons(templates.build_renderer(folder)):
        yield Check(name, not differences, "; ".join(differences[:3]))


def list_groups(options: argparse.Namespace) -> dict[str, Group]:
    if options.real:
        files = [options.corpus] if options.corpus else sorted(DOCS.glob("*.md"))
        text = "".join(file.read_text() for file in files)
        return {
            **{name: partial(real.checks, name=name, text=text) for name in real.MODELS},
            **{name: partial(seq2seq.real_checks, name=name) for name in seq2seq.REAL_MODELS},
            classify.RERANKER: classify.reranker_checks,
            "exports: SmolLM2 on 48 chats": real.held_out_checks,
            "exports: distilgpt2 learns chatml": real.reply_checks,
            "exports: distilgpt2 stops under all defaults": real.stop_checks,
        }
    return {
        "single ops": ops.checks,
        "configs": configs.checks,
        "fresh weights, tied": partial(fresh.checks, tied=True),
        "fresh weights, untied": partial(fresh.checks, tied=False),
        **{name: partial(families.checks, specimen=each) for name, each in SPECIMENS.items()},
        **{
            f"packing: {name}": partial(packing.checks, specimen=each)
            for name, each in packing.FAMILIES.items()
        },
        "Muon: GPT-2": partial(muon.checks, specimen=SPECIMENS["GPT-2"], scaling="original"),
        "Muon: Llama": partial(
            muon.checks, specimen=SPECIMENS["Llama, with biases"], scaling="match_rms_adamw"
        ),
        "watching: TensorBoard": watching.tensorboard_checks,
        "watching: early stopping": watching.early_stopping_checks,
        "packing: LoRA": packing.lora_checks,
        **{
            f"seq2seq: {name}": partial(seq2seq.checks, specimen=each)
            for name, each in seq2seq.PUBLISHED.items()
        },
        "seq2seq: other spellings": seq2seq.spelling_checks,
        "seq2seq: LoRA": seq2seq.lora_checks,
        **{
            f"tp and cp: {name}": partial(mesh.checks, specimen=each)
            for name, each in mesh.FAMILIES.items()
        },
        **{
            f"tp and cp: LoRA on {name}": partial(mesh.lora_checks, adapter=each)
            for name, each in mesh.ADAPTERS.items()
        },
        **{
            f"classify: {name}": partial(classify.checks, specimen=each)
            for name, each in classify.WITH_HEADS.items()
        },
        **{
            f"classify: a fresh head on {name}": partial(classify.fresh_head_checks, name=name)
            for name in classify.WITHOUT_HEADS
        },
        "exports: held-out loss of a BF16 model": exports.held_out_checks,
        "exports: GPT-2 learns chatml": partial(
            exports.reply_checks, specimen=SPECIMENS["GPT-2"], template="chatml"
        ),
        "exports: an untied Llama learns llama3": partial(
            exports.reply_checks, specimen=SPECIMENS["Llama 3, rope_parameters"], template="llama3"
        ),
        "exports: tokenizers": exports.tokenizer_checks,
        **{
            f"added tokens: {name}": partial(added_tokens.checks, specimen=SPECIMENS[name])
            for name in ("GPT-2", adapters.UNTIED)
        },
        "added tokens: LoRA": added_tokens.lora_checks,
        "added tokens: a folder as Llama 2's": added_tokens.llama2_checks,
        **{
            f"LoRA: {name}": partial(adapters.checks, adapter=each)
            for name, each in adapters.ADAPTERS.items()
        },
        "LoRA: GPT-2 learns chatml": partial(
            adapters.marker_checks, specimen=SPECIMENS["GPT-2"], template="chatml"
        ),
        "LoRA: an untied Llama learns llama3": partial(
            adapters.marker_checks, specimen=SPECIMENS[adapters.UNTIED], template="llama3"
        ),
        **{
            f"DPO: {name}": partial(preferences.checks, case=each)
            for name, each in preferences.CASES.items()
        },
        "file formats: writers": file_formats.writer_checks,
        "file formats: Arrow's types": file_formats.type_checks,
        "file formats: refusals": file_formats.refusal_checks,
        "file formats: ClassLabel": file_formats.class_checks,
        "Jinja": compare_templates,
        "tokens": partial(compare_tokens, corpus=options.corpus),
    }


def run_group(name: str, group: Group, *, verbose: bool) -> list[bool]:
    print(name, flush=True)
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for check in group(Path(folder)):
            if verbose or not check.passed:
                verdict = "ok" if check.passed else "FAILED"
                print(f"  {verdict:7}{check.name:42} {check.detail}".rstrip(), flush=True)
            results.append(check.passed)
    return results


def main() -> int:
    options = parse_options()
    groups = {name: group for name, group in list_groups(options).items() if options.only in name}
    if not groups:
        raise SystemExit(f"--only matches none of these: {'; '.join(list_groups(options))}")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if not options.real:
        torch.set_num_threads(1)  # on tensors this small, threads only wait for each other

    results = []
    for name, group in groups.items():
        results += run_group(name, group, verbose=options.verbose or options.real)
    print(f"parity: {results.count(True)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
