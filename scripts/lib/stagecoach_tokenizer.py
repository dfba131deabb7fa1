"""The tokenizer and chat calls of libstagecoach, through ctypes."""

import ctypes
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import POINTER, byref, c_bool, c_char_p, c_int32, c_int64, c_void_p
from pathlib import Path

LIBRARY = Path(__file__).resolve().parents[2] / "build/release/lib/libstagecoach.so"
NOT_SCORED = -100

Conversation = Sequence[Mapping[str, str]]


class RefusedError(Exception):
    """The library returned an error."""


class Tokens(ctypes.Structure):
    _fields_ = (("ids", POINTER(c_int32)), ("count", c_int64), ("capacity", c_int64))

    def to_list(self) -> list[int]:
        return list(self.ids[: self.count])


class TextPair(ctypes.Structure):
    _fields_ = (
        ("first", c_char_p),
        ("first_size", c_int64),
        ("second", c_char_p),
        ("second_size", c_int64),
    )


class Message(ctypes.Structure):
    _fields_ = (
        ("role", c_char_p),
        ("content", c_char_p),
        ("size", c_int64),
        ("reasoning", c_char_p),
    )


class Library:
    def __init__(self, path: Path) -> None:
        self.symbols = ctypes.CDLL(str(path))
        self.symbols.stc_status_message.restype = c_char_p

    def call(self, name: str, *arguments: object) -> None:
        function = getattr(self.symbols, f"stc_{name}")
        function.restype = c_void_p
        if status := c_void_p(function(*arguments)):
            message = self.symbols.stc_status_message(status).decode(errors="replace")
            self.symbols.stc_status_free(status)
            raise RefusedError(message)

    @contextmanager
    def make(self, kind: str, verb: str, *arguments: object) -> Iterator[c_void_p]:
        handle = c_void_p()
        self.call(f"{kind}_{verb}", *arguments, byref(handle))
        try:
            yield handle
        finally:
            getattr(self.symbols, f"stc_{kind}_destroy")(handle)

    @contextmanager
    def tokens(self) -> Iterator[Tokens]:
        tokens = Tokens()
        try:
            yield tokens
        finally:
            self.symbols.stc_tokens_clear(byref(tokens))

    @contextmanager
    def open(self, source: Path) -> Iterator["OurTokenizer"]:
        with self.make("tokenizer", "open", bytes(source)) as handle:
            yield OurTokenizer(self, handle)


class OurTokenizer:
    def __init__(self, library: Library, handle: c_void_p) -> None:
        self.library = library
        self.handle = handle

    def role(self, role: int) -> int | None:
        token: int = self.library.symbols.stc_tokenizer_role(self.handle, role)
        return None if token < 0 else token

    def encode(self, text: str, framed: bool = False) -> list[int]:
        data = text.encode()
        with self.library.tokens() as ids:
            size = c_int64(len(data))
            self.library.call("tokenizer_encode", self.handle, data, size, framed, byref(ids))
            return ids.to_list()

    def encode_pair(self, first: str, second: str, most: int) -> tuple[list[int], list[int], bool]:
        """The ids, their types, and whether a text was truncated."""
        one, two, cut = first.encode(), second.encode(), c_bool()
        given = self.handle, TextPair(one, len(one), two, len(two)), c_int64(most)
        with self.library.tokens() as ids, self.library.tokens() as types:
            self.library.call("tokenizer_encode_pair", *given, byref(ids), byref(types), byref(cut))
            return ids.to_list(), types.to_list(), cut.value

    def encode_pieces(self, pieces: Iterable[bytes]) -> list[int]:
        library = self.library
        with library.make("encoder", "create", self.handle, 0) as encoder, library.tokens() as ids:
            for piece in pieces:
                library.call("encoder_feed", encoder, piece, c_int64(len(piece)), False, byref(ids))
            library.call("encoder_feed", encoder, None, c_int64(0), True, byref(ids))
            return ids.to_list()

    def decode(self, ids: Sequence[int], skip_special: bool, singly: bool = False) -> str:
        text, size, whole = c_void_p(), c_int64(), ""
        parts = [*([token] for token in ids), []] if singly else [ids]
        with self.library.make("decoder", "create", self.handle, c_bool(skip_special)) as decoder:
            for part in parts:
                given = (c_int32 * len(part))(*part), c_int64(len(part)), part is parts[-1]
                self.library.call("decoder_feed", decoder, *given, byref(text), byref(size))
                whole += ctypes.string_at(text, size.value).decode()
        return whole

    def export(self, folder: Path) -> None:
        self.library.call("tokenizer_save", self.handle, bytes(folder))
        self.library.call("tokenizer_export_config", self.handle, c_bool(False), bytes(folder))

    def read_chat_template(self, path: Path) -> None:
        self.library.call("tokenizer_read_chat_template", self.handle, bytes(path))

    def end_of_turn(self) -> str:
        function = self.library.symbols.stc_chat_end_of_turn_text
        function.restype = c_char_p
        with self.library.make("chat", "create", self.handle, None) as chat:
            return str(function(chat).decode())

    def chat_record(self, record: object, prompt: bool) -> tuple[list[int], list[int]]:
        """The same as `chat` for an object with "messages", and perhaps "tools"."""
        library, text = self.library, json.dumps(record).encode()
        with (
            library.make("chat", "create", self.handle, None) as chat,
            library.tokens() as ids,
            library.tokens() as labels,
        ):
            given = chat, text, c_int64(len(text)), prompt
            library.call("chat_encode_json", *given, byref(ids), byref(labels))
            return ids.to_list(), labels.to_list()

    def chat(self, conversation: Conversation, prompt: bool) -> tuple[list[int], list[int]]:
        """The ids and their labels, under the tokenizer's own template."""
        messages = (Message * len(conversation))()
        for message, fields in zip(messages, conversation, strict=True):
            message.role = fields["role"].encode()
            message.content = content = fields["content"].encode()
            message.size = len(content)
            if "reasoning_content" in fields:
                message.reasoning = fields["reasoning_content"].encode()
        library = self.library
        with (
            library.make("chat", "create", self.handle, None) as chat,
            library.tokens() as ids,
            library.tokens() as labels,
        ):
            count = c_int64(len(messages))
            library.call("chat_encode", chat, messages, count, prompt, byref(ids), byref(labels))
            return ids.to_list(), labels.to_list()
