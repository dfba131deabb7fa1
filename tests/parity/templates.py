"""Our Jinja, held against jinja2 as transformers sets it up: the same text, or a refusal."""

import json
import os
import random
import subprocess
import sys
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from datetime import datetime
from importlib.metadata import distribution
from pathlib import Path
from typing import Any
from unittest import mock

from transformers.utils import chat_template_utils

import templates_draws as draws

ROOT = Path(__file__).resolve().parents[2]
NOW = datetime.fromisoformat("2024-03-05T14:07:09")  # the renderer's

Case = tuple[str, dict[str, Any]]


def build_renderer(folder: Path) -> Path:
    """The interpreter is internal, so the shared library does not export it."""
    renderer = folder / "render_templates"
    inputs = ["tests/io/jinja/render_templates.c", "build/release/lib/libstagecoach.a"]
    flags = ["-Isrc", "-Iinclude", "-ljansson", "-lutf8proc", "-lm", "-o", str(renderer)]
    subprocess.run([os.environ.get("CC", "cc"), *inputs, *flags], cwd=ROOT, check=True)
    return renderer


def ours(renderer: Path, cases: Sequence[Case]) -> list[dict[str, Any]]:
    lines = "".join(json.dumps(case) + "\n" for case in cases).encode()
    done = subprocess.run([renderer], input=lines, stdout=subprocess.PIPE, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def theirs(source: str, variables: dict[str, Any]) -> dict[str, Any]:
    blocks: list[str] = []
    ranges: list[tuple[int, int]] = []
    try:
        template = chat_template_utils._compile_jinja_template(source)
        with template.environment.activate_tracker(blocks, ranges):
            for block in template.generate(**variables):
                blocks.append(block)  # the tracker reads it as it grows
        text = "".join(blocks)
        in_bytes = [[len(text[:at].encode()) for at in pair] for pair in ranges]
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}
    return {"text": text, "ranges": in_bytes}


def differences(renderer: Path, cases: Sequence[Case], refusals: float = 0) -> Iterator[str]:
    """Of the cases that jinja2 renders, we may call the share `refusals` unsupported."""
    rendered = refused = 0
    with mock.patch.object(chat_template_utils, "datetime") as clock, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python's, of the code that jinja2 compiles
        clock.now.return_value = NOW
        expectations = [theirs(*case) for case in cases]
    for (source, _), found, expected in zip(
        cases, ours(renderer, cases), expectations, strict=True
    ):
        rendered += "text" in expected
        if "error" in found and "error" in expected:
            continue
        if refusals and found.get("error", "").endswith("is not supported"):
            refused += 1
        elif found != expected:
            yield f"{source[:1000]!a} gives {found!a:.1000}, not {expected!a:.1000}"
    if refused > refusals * rendered or rendered < len(cases) / 4:
        yield f"jinja2 renders {rendered} of {len(cases)}, and we refuse {refused} of those"


def published() -> list[Case]:
    folder = Path(str(distribution("trl").locate_file("trl/chat_templates")))
    sources = [path.read_text() for path in sorted(folder.glob("*.jinja"))]
    if not sources:
        raise SystemExit(f"{folder} has no templates")
    return [(source, variables) for source in sources for variables in draws.chats()]


def characters() -> list[Case]:
    """Every character that has a case, and a sample of the others."""
    known = [
        chr(point)
        for point in range(sys.maxunicode)
        if unicodedata.category(chr(point)) not in {"Cn", "Cs", "Co"}
    ]
    chosen = [
        c
        for c in known
        if c.islower() or c.isupper() or c.istitle() or ord(c) < 0x3100 or ord(c) % 29 == 0
    ]
    # Unicode 15 made these lower case.
    chosen = [c for c in chosen if c not in "\u10fc\ua7f2\ua7f3\ua7f4\uab69"]
    titled = [c for c in chosen if c != "\u0149" and not "\u1f80" <= c <= "\u1fff"]
    tests = "c.islower(), c.isupper(), c.isspace(), c.isalpha(), c.isalnum(), c.splitlines()"
    each = ["c.upper()", "c.lower()", f"[c, {tests}]", "(c ~ 'Σ a' ~ c ~ 'Σ').lower()"]
    cases = [(body, chosen) for body in each] + [("(c ~ 'a').title()", titled)]
    return [
        (f"{{% for c in all %}}{{{{ {body} }}}} {{% endfor %}}", {"all": some[at : at + 50]})
        for body, some in cases
        for at in range(0, len(some), 50)
    ]


def comparisons(
    renderer: Path, seed: int = 0, count: int = 1000
) -> Iterator[tuple[str, list[str]]]:
    """Each has a name, and the differences that it found."""
    chance = random.Random(seed)
    yield "TRL's templates", list(differences(renderer, published()))
    yield "characters", list(differences(renderer, characters()))
    yield "floats", list(differences(renderer, [("{{ all }}", {"all": draws.floats(chance)})]))
    for draw, many in (
        (draws.expression, 3 * count),
        (draws.program, count),
        (draws.spacing, count),
    ):
        cases = [(draw(chance), draws.VARIABLES) for _ in range(many)]
        yield f"{draw.__name__}s", list(differences(renderer, cases, refusals=0.05))
