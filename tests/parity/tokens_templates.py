"""All of TRL's chat templates: our text is transformers', and we score the assistant's part."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jinja2 import Environment, TemplateError, nodes
from transformers import PreTrainedTokenizerFast

from stagecoach_tokenizer import NOT_SCORED, Library, OurTokenizer, RefusedError
from tokens_chats import published_templates, with_template

LEAST_SHARE = 0.95
HAS_BLOCKS = re.compile(r"\{%-?\s*generation\s*-?%\}")

# Words that start with R are the assistant's, and those with Q are not.
WORD = re.compile(r"[QR]\d\dz")
HEADER = re.compile(r"assistant|model|chatbot|\[/INST\]", re.IGNORECASE)
Message = dict[str, Any]


def turn(role: str, content: str, **more: object) -> Message:
    return {"role": role, "content": content, **more}


def call(number: int, city: str) -> Message:
    arguments = {"city": city, "days": 3, "above": 3.0, "at": [True, None, "é\n"]}
    function = {"name": f"forecast_{number}", "arguments": arguments}
    return {"id": f"call0000{number}", "type": "function", "function": function}


def result(number: int, content: str) -> Message:
    return turn("tool", content, name=f"forecast_{number}", tool_call_id=f"call0000{number}")


def tool(number: int) -> Message:
    properties = {
        "city": {"type": "string", "description": "Q90z <b> & 'é'"},
        "days": {"type": "integer", "description": "How many", "default": 3},
    }
    parameters = {"type": "object", "properties": properties, "required": ["city"]}
    function = {"name": f"forecast_{number}", "description": "Q91z", "parameters": parameters}
    return {"type": "function", "function": function}


ROUNDS = [
    turn("user", " Q01z, and say the same: é Q02z\n"),
    turn("assistant", "R01z the same: é R02z "),
    turn("user", "Q03z"),
    turn("assistant", "\nR03z\n\nR04z"),
]
ASKED, ANSWERED = turn("user", "Q01z"), turn("assistant", "R09z")
ONE_CALL = [turn("assistant", "", tool_calls=[call(1, "R01z")]), result(1, "Q11z")]
NEXT_CALL = [turn("assistant", "", tool_calls=[call(2, "R02z")]), result(2, "Q12z")]
TWO_CALLS = [
    turn("assistant", "R05z", tool_calls=[call(1, "R01z"), call(2, "R02z")]),
    result(1, "Q11z"),
    result(2, "Q12z"),
]
REASONED = [
    *(ASKED, turn("assistant", "R01z", reasoning_content="R02z")),
    *(turn("user", "Q03z"), turn("assistant", "R03z", reasoning_content="R04z")),
]
CHATS: dict[str, dict[str, Any]] = {
    "plain": {"messages": ROUNDS},
    "system": {"messages": [turn("system", "Q00z"), *ROUNDS]},
    "reasoning": {"messages": REASONED},
    "thinking": {"messages": REASONED, "chat_template_kwargs": {"enable_thinking": True}},
    "no thinking": {"messages": ROUNDS, "chat_template_kwargs": {"enable_thinking": False}},
    "tools": {"messages": [turn("system", "Q00z"), ASKED, ANSWERED], "tools": [tool(1), tool(2)]},
    "a call": {"messages": [ASKED, *ONE_CALL, ANSWERED, *ROUNDS[2:]], "tools": [tool(1)]},
    "a last call": {"messages": [ASKED, ONE_CALL[0]], "tools": [tool(1)]},
    "two calls": {"messages": [ASKED, *TWO_CALLS, ANSWERED], "tools": [tool(1), tool(2)]},
    "calls in a row": {"messages": [ASKED, *ONE_CALL, *NEXT_CALL, ANSWERED]},
    "one round": {"messages": [ASKED, ANSWERED]},
    "a last question": {"messages": ROUNDS[:3]},
    "calls alone": {"messages": [ASKED, *ONE_CALL, ANSWERED]},
}


@dataclass
class Rendering:
    text: str
    ids: list[int] = field(default_factory=list)
    mask: list[int] | None = None


def as_parts(messages: list[Message]) -> list[Message]:
    return [each | {"content": [{"type": "text", "text": each["content"]}]} for each in messages]


def with_argument_texts(chat: dict[str, Any]) -> dict[str, Any]:
    """As in OpenAI's format, which is the only one that DeepSeek-V3's templates take."""
    copy: dict[str, Any] = json.loads(json.dumps(chat))
    for message in copy["messages"]:
        for function in (each["function"] for each in message.get("tool_calls", [])):
            function["arguments"] = json.dumps(function["arguments"], ensure_ascii=False)
    return copy


def variables_of(source: str) -> set[str]:
    plain = re.sub(r"\{%-?\s*(end)?generation\s*-?%\}", "", source)
    tree = Environment(extensions=["jinja2.ext.loopcontrols"]).parse(plain)
    return {each.name for each in tree.find_all(nodes.Name)}


class Comparison:
    """One template, under both libraries."""

    def __init__(self, ours: OurTokenizer, theirs: Any, path: Path) -> None:  # noqa: ANN401
        self.ours, self.theirs, self.source = ours, theirs, path.read_text()
        self.for_training = path.with_stem(f"{path.stem}_training")
        self.variables = variables_of(self.source)
        self.lacks_last_end = False
        self.wants_parts = False  # as the templates of models that also see images do
        self.wants_parts = not self.takes_a_plain_chat()
        one_round = self.expected(CHATS["one round"], False)
        self.lacks_last_end = bool(one_round and one_round.text.rstrip().endswith("R09z"))

    def takes_a_plain_chat(self) -> bool:
        rendering = self.expected(CHATS["plain"], False)
        return bool(rendering and "Q03z" in rendering.text and "R03z" in rendering.text)

    def spelling_chat(self) -> dict[str, Any]:
        """Each of its texts spells all that the template writes between two turns."""
        plain = self.expected(CHATS["plain"], False)
        assert plain
        gaps = re.findall(r"(?s)[QR]02z(.*?)[QR]0[13]z", plain.text)
        spelled = re.sub(r"</?think>|<\|?channel\|?>", "", "".join(gaps))  # templates cut at these
        roles = [("user", "Q"), ("assistant", "R")] * 2
        return {"messages": [turn(role, f"{of}01z{spelled}{of}02z") for role, of in roles]}

    def expected(self, chat: dict[str, Any], prompt: bool) -> Rendering | None:
        messages = as_parts(chat["messages"]) if self.wants_parts else chat["messages"]
        has_blocks = bool(HAS_BLOCKS.search(self.source))
        options = {"chat_template": self.source, "add_generation_prompt": prompt}
        options |= {"tools": chat.get("tools"), **chat.get("chat_template_kwargs", {})}
        try:
            text = self.theirs.apply_chat_template(messages, tokenize=False, **options)
        except (TemplateError, TypeError):
            return None
        if self.lacks_last_end and messages[-1]["role"] == "assistant":
            # As GLM's do. TRL trains on a variant that adds the marker at which the model stops.
            options["chat_template"] = self.for_training.read_text()
            ended = self.theirs.apply_chat_template(messages, tokenize=False, **options)
            text += ended[ended.rindex("<") :]
            return Rendering(text, self.theirs.encode(text, add_special_tokens=False))
        encoded = self.theirs.apply_chat_template(
            messages, return_dict=True, return_assistant_tokens_mask=has_blocks, **options
        )
        return Rendering(text, encoded["input_ids"], encoded.get("assistant_masks"))

    def scored_characters(self, text: str, labels: list[int]) -> set[int]:
        encoding = self.theirs(text, add_special_tokens=False, return_offsets_mapping=True)
        spans = zip(encoding.offset_mapping, labels, strict=True)
        return {at for span, label in spans if label != NOT_SCORED for at in range(*span)}

    def label_faults(self, name: str, expected: Rendering, labels: list[int]) -> Iterator[str]:
        if expected.mask and expected.mask != [int(label != NOT_SCORED) for label in labels]:
            yield "the labels are not transformers' mask"
        if expected.mask and name == "reasoning":  # which some blocks leave out, unless thinking
            return
        text, scored = expected.text, self.scored_characters(expected.text, labels)
        for word in WORD.finditer(text):
            if {at in scored for at in range(*word.span())} != {word[0][0] == "R"}:
                yield f"{word[0]} is {'not ' * (word[0][0] == 'R')}scored"
        if name == "calls in a row":
            for output in ("Q11z", "Q12z"):
                if text.index(output) + len(output) in scored:
                    yield "the end of a tool's result is scored"
        if name == "one round":
            last = "".join(text[at] for at in sorted(scored)).partition("R09z")[2]
            if not self.ours.end_of_turn() or self.ours.end_of_turn() not in last:
                yield "the last reply teaches no stop"
        if name == "plain" and not expected.mask:
            twice = [found.start() in scored for found in re.finditer("the same", text)]
            if twice != [False, True]:
                yield "the words that a reply repeats are scored wrongly"
            header = HEADER.search(text, text.index("Q03z"))
            if not header or scored.intersection(range(text.index("Q03z"), header.end())):
                yield "a header is scored"
            between = range(text.index("R02z") + len("R02z "), text.index("Q03z"))
            if not scored.intersection(between):
                yield "the end of a turn is not scored"

    def faults(self, name: str, chat: dict[str, Any], tally: Counter[str]) -> Iterator[str]:
        expected = self.expected(chat, False) or self.expected(with_argument_texts(chat), False)
        try:
            ids, labels = self.ours.chat_record(chat, False)
        except RefusedError as error:
            if not expected:
                return
            is_lost = self.drops(chat, expected.text)
            if not (re.search("leaves out|is left out", str(error)) and is_lost):
                raise
            tally["chats whose tools or calls the template drops"] += 1
            return
        if not expected:
            yield "only transformers refuses it"
            return
        tally["chats"] += 1
        tally["templates with a list of tools"] += name == "tools"
        tally["templates that write calls"] += name == "a call"
        if self.drops(chat, expected.text):
            yield "a tool, a call or a result is dropped in silence"
        elif ids != expected.ids:
            yield f"{self.ours.decode(ids, False)!a}, not {expected.text!a}"
        else:
            yield from self.label_faults(name, expected, labels)
        asking = chat | {"messages": chat["messages"][:-1]}
        prompt = self.expected(asking, True) if name in ("system", "tools") else None
        if prompt and self.ours.chat_record(asking, True)[0] != prompt.ids:
            yield "the generation prompt differs"

    def drops(self, chat: dict[str, Any], text: str) -> bool:
        messages = chat["messages"]
        calls = [each for message in messages for each in message.get("tool_calls", [])]
        words = [each["function"]["arguments"]["city"] for each in calls]
        words += [message["content"] for message in messages if message["role"] == "tool"]
        has_tools = "tools" in chat and "tools" in self.variables
        return any(word not in text for word in words + ["Q91z"] * has_tools)


def differences(library: Library, base: Path, scratch: Path) -> Iterator[str]:
    folder = with_template("", base, scratch, False, eos_token="<|endoftext|>")
    theirs = PreTrainedTokenizerFast.from_pretrained(folder)
    tally: Counter[str] = Counter()
    with library.open(folder) as ours:
        for path in published_templates():
            comparison = Comparison(ours, theirs, path)
            if not comparison.takes_a_plain_chat():
                tally["templates that take no plain chat"] += 1
                continue
            try:
                ours.read_chat_template(path)
                for name, chat in (CHATS | {"spelled": comparison.spelling_chat()}).items():
                    for fault in comparison.faults(name, chat, tally):
                        yield f"{path.stem}, {name}: {fault}"
                tally["templates"] += 1
            except RefusedError as error:
                tally["refused"] += 1
                print(f"REFUSED {path.stem}: {error}")
                if not re.search(r"line \d+: ", str(error)):
                    yield f"{path.stem} is refused with no line"
    print("       ", ", ".join(f"{count} {what}" for what, count in sorted(tally.items())))
    if tally["templates"] < max(LEAST_SHARE * (tally["templates"] + tally["refused"]), 1):
        yield f"{tally['refused']} templates are refused"
    if tally["templates with a list of tools"] < LEAST_SHARE * tally["templates"]:
        yield f"only {tally['templates with a list of tools']} templates take a list of tools"
