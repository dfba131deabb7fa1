"""Holds our token ids against the tokenizers package, and our chats against transformers."""

import argparse
import itertools
import random
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, models
from transformers import AutoTokenizer, TokenizersBackend

import tokens_chats as chats
import tokens_sentencepiece as sentencepiece
import tokens_sources as sources
import tokens_templates as templates
import tokens_texts as texts
import tokens_unigram as unigram
from stagecoach_tokenizer import LIBRARY, Library, OurTokenizer
from tokenizer_samples import BERT, FLAN_T5, GPT2, T5, folder_of, unbroken_texts

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"  # which not every mirror has
PUBLISHED = [GPT2, BERT, SMOLLM2, T5, FLAN_T5]


def parse_options(words: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/parity tokens", description=__doc__)
    parser.add_argument("--library", type=Path, default=LIBRARY, help="libstagecoach.so")
    parser.add_argument("--corpus", type=Path, help="a UTF-8 file to compare on as well")
    parser.add_argument("--random-texts", type=int, default=200, help="for each tokenizer")
    parser.add_argument("--chats", type=int, default=40, help="for each template")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--every-character", action="store_true", help="go through all of Unicode; takes minutes"
    )
    parser.add_argument(
        "--tokenizers", nargs="*", default=PUBLISHED, help="folders, or names on the hub"
    )
    return parser.parse_args(words)


def first_difference(ours: list[int], theirs: list[int], tokenizer: Tokenizer) -> str:
    pairs = enumerate(itertools.zip_longest(ours, theirs))
    at = next(index for index, (left, right) in pairs if left != right)
    near = tokenizer.decode(theirs[max(at - 8, 0) : at + 8], skip_special_tokens=False)
    return f"token {at}, near {near!a}: {ours[at : at + 4]}, not {theirs[at : at + 4]}"


def text_differences(
    ours: OurTokenizer,
    theirs: Tokenizer,
    text: str,
    chance: random.Random,
    tidy: Callable[[str], str],
) -> Iterator[str]:
    encoding = theirs.encode(text, add_special_tokens=False)
    bare, framed = encoding.ids, theirs.post_process(encoding).ids
    for way, got, expected in (
        ("whole", ours.encode(text), bare),
        ("framed", ours.encode(text, framed=True), framed),
        ("in pieces", ours.encode_pieces(texts.random_pieces(chance, text)), bare),
    ):
        if got != expected:
            yield f"{text[:80]!a} {way}: {first_difference(got, expected, theirs)}"
    # Shuffled tokens break characters apart.
    for ids, skip in ((framed, False), (chance.sample(framed, min(len(framed), 50)), True)):
        if ours.decode(ids, skip, singly=skip) != tidy(
            theirs.decode(ids, skip_special_tokens=skip)
        ):
            yield f"decoding {ids[:50]}"


def differences(library: Library, folder: Path, options: argparse.Namespace) -> Iterator[str]:
    theirs = Tokenizer.from_file(str(folder / "tokenizer.json"))
    theirs.no_truncation()  # as transformers does unless it is asked
    theirs.no_padding()
    is_unigram = isinstance(theirs.model, models.Unigram)
    tidy = unigram.cleanup(folder) if is_unigram else str
    added = [token.content for token in theirs.get_added_tokens_decoder().values()][:20]
    chance = random.Random(options.seed)
    samples = itertools.chain(
        texts.fixed_texts(added),
        unbroken_texts(40_000).values(),
        [texts.random_text(chance, added) for _ in range(options.random_texts)],
        unigram.texts(chance, options.random_texts) if is_unigram else [],
        [options.corpus.read_bytes().decode()] if options.corpus else [],
        texts.every_character() if options.every_character else [],
    )
    with library.open(folder) as ours:
        for text in samples:
            yield from text_differences(ours, theirs, text, chance, tidy)


def pair_differences(library: Library, folder: Path, options: argparse.Namespace) -> Iterator[str]:
    chance = random.Random(options.seed)
    theirs: Any = TokenizersBackend.from_pretrained(folder)
    with library.open(folder) as ours:
        for _ in range(options.random_texts):
            first, second = (texts.random_text(chance, []) for _ in range(2))
            second = chance.choice([second, second, first, ""])
            whole = len(theirs(first, second).input_ids)
            least = max(theirs.num_special_tokens_to_add(pair=bool(second)), 1)
            most = chance.randint(least, whole + 2)
            got = ours.encode_pair(first, second, most)
            cut = theirs(
                first, second, truncation=True, max_length=most, return_token_type_ids=True
            )
            if got != (expected := (cut.input_ids, cut.token_type_ids, whole > most)):
                yield f"{first!a} and {second!a} in {most} tokens: {got}, not {expected}"


def role_differences(library: Library, folder: Path, theirs: Any) -> Iterator[str]:  # noqa: ANN401
    with library.open(folder) as ours:
        for role, names in enumerate([("eos", "sep"), ("bos", "cls"), ("pad",), ("mask",)]):
            ids = (getattr(theirs, f"{name}_token_id") for name in names)
            expected = next((token for token in ids if token is not None), None)
            if ours.role(role) != expected:
                yield f"{names[0]}_token is {ours.role(role)}, not {expected}"


def checks(options: argparse.Namespace, scratch: Path) -> Iterator[tuple[str, Iterable[str]]]:
    """Each check's name and differences, which must be read before the next check is."""
    library = Library(options.library)
    talks = list(chats.conversations(random.Random(options.seed), options.chats))
    for name in options.tokenizers:
        try:
            folder = folder_of(name)
        except OSError as error:
            cause = f"the hub did not give it: {type(error).__name__}"
            if name == SMOLLM2 and options.tokenizers is PUBLISHED:
                print(f"SKIPPED {name}: {cause}")
            else:
                yield f"ids of {name}", [cause]
            continue
        theirs: Any = AutoTokenizer.from_pretrained(folder)
        yield f"ids of {name}", differences(library, folder, options)
        yield f"pairs of {name}", pair_differences(library, folder, options)
        yield f"special tokens of {name}", role_differences(library, folder, theirs)
        if name in (T5, FLAN_T5):
            resaved, exported = scratch / "resaved" / name, scratch / "exported" / name
            theirs.save_pretrained(resaved)
            samples = unigram.usual_texts(random.Random(options.seed), options.random_texts)
            yield (
                f"ids and text of {name} as transformers saves it",
                unigram.auto_differences(library, resaved, samples),
            )
            yield (
                f"export of {name}",
                unigram.export_differences(library, folder, exported, samples),
            )
        if theirs.chat_template:
            yield f"chats of {name}", chats.chat_differences(library, folder, talks)

    built = {name: sources.build(name, scratch) for name in sources.BUILT}
    for name, folder in built.items():
        yield f"ids with {name}", differences(library, folder, options)
        yield f"pairs with {name}", pair_differences(library, folder, options)

    yield (
        "ids with random Unigram pipelines",
        unigram.pipeline_differences(library, scratch, options.seed, options.random_texts // 2),
    )

    for name in sentencepiece.BUILT:
        yield f"ids with {name}", differences(library, sentencepiece.build(name, scratch), options)
    yield (
        "ids with random pipelines that fall back to bytes",
        sentencepiece.pipeline_differences(library, scratch, options.seed, options.random_texts),
    )

    qwen, llama, work = built["Qwen's pipeline"], built["Llama 3's pipeline"], scratch / "chat"
    for index, (name, template) in enumerate(chats.templates().items()):
        chats.with_template(template, llama if "llama" in name else qwen, work, index % 2 == 0)
        yield f"chats under {name}", chats.chat_differences(library, work, talks)
    yield "chats under TRL's templates", templates.differences(library, qwen, work)


def main() -> int:
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        for name, found in checks(parse_options(), Path(scratch)):
            first_few = list(itertools.islice(found, 3))
            print("DIFFERS" if first_few else "same   ", name, flush=True)
            for difference in first_few:
                print("   ", difference)
            failures += bool(first_few)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
