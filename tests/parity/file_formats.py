"""The same records must give the same rows from every kind of file, as its writers make it."""

import csv
import datetime
import decimal
import gzip
import json
import random
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import stagecoach_command
from checks import Check, equal
from stagecoach_command import COMMAND, Options

Records = list[dict[str, Any]]

ALPHABET = pre_tokenizers.ByteLevel.alphabet()
ODD = 'Say "when", \\ or\ttab;\nnaïve 馬車 🐎 \x01'
TEXTS: Records = [{"text": f"{ODD} {'stage ' * index}{index}"} for index in range(9)]
PROMPTS: Records = [{"prompt": f"{n} + {n} = ", "completion": f"{2 * n}. {ODD}"} for n in range(9)]
IDS: Records = [{"input_ids": [1, n, 3, 100], "labels": [-100, -100, 3, 100]} for n in range(9)]
CHATS: Records = [
    {
        "messages": [
            *([{"role": "system", "content": "Be brief."}] if n % 2 else []),
            {"role": "user", "content": f"{n}: {ODD}"},
            {"role": "assistant", "content": "No.", **({"weight": 0} if n % 3 else {})},
            {"role": "user", "content": "Why?"},
            {"role": "assistant", "content": f"Since {n}."},
        ]
    }
    for n in range(9)
]


def with_tool(name: str, arguments: dict[str, object]) -> dict[str, Any]:
    properties = {key: {"type": type(value).__name__} for key, value in arguments.items()}
    function = {"name": name, "parameters": {"type": "object", "properties": properties}}
    calls = [{"type": "function", "function": {"name": name, "arguments": arguments}}]
    return {
        "messages": [
            {"role": "user", "content": f"Please {name}."},
            {"role": "assistant", "content": "", "tool_calls": calls},
            {"role": "tool", "content": "Done."},
            {"role": "assistant", "content": "It is done."},
        ],
        "tools": [{"type": "function", "function": function}],
    }


# As structs, each call gets the others' arguments as nulls.
CALLS: Records = [
    with_tool("book", {"seats": 2, "fare": 3.0, "inside": False}),
    with_tool("route", {"via": ["Bath", ODD], "miles": 0.1}),
    with_tool("count", {"seats": 2**53 + 1, "miles": 1e22}),
] * 3

# It prints tools and calls whole, so any difference in their values shows.
TEMPLATE = (
    "{% if tools %}<|im_start|>system\n{{ tools | tojson }}<|im_end|>\n{% endif %}"
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}"
    "{% if turn.tool_calls %}{{ turn.tool_calls | tojson }}{% endif %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def call(subcommand: str, options: Options, command: Path = COMMAND) -> tuple[int, str, str]:
    words = [str(command), *stagecoach_command.command_line(subcommand, options)[1:]]
    done = subprocess.run(words, capture_output=True, text=True, timeout=60, check=False)
    return done.returncode, done.stdout, done.stderr


def rows_of(data: Path, options: Options) -> str:
    """Each row's tokens and targets, or else the refusal."""
    status, out, err = call("tokenize", {"data": data, "show": 100, **options})
    return f"{data.name}: {err}" if status else json.dumps(json.loads(out)["shown"])


def refused(name: str, data: Path, cause: str, command: Path = COMMAND) -> Check:
    status, _, err = call("tokenize", {"data": data}, command)
    return Check(name, status > 0 and f"{data}{cause}" in err, err.strip())


# ---- Writers ----


def write_lines(path: Path, records: Records) -> Path:
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def write_parquet(path: Path, table: pa.Table, **options: object) -> Path:
    pq.write_table(table, path, **options)
    return path


def write_ipc(path: Path, table: pa.Table, codec: str | None = None) -> Path:
    create = pa.ipc.new_file if path.suffix == ".feather" else pa.ipc.new_stream
    with create(path, table.schema, options=pa.ipc.IpcWriteOptions(compression=codec)) as writer:
        writer.write_table(table, max_chunksize=4)
    return path


def as_text(folder: Path, lines: Path, records: Records) -> Iterator[Path]:
    with (folder / "a.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(records[0])
        for record in records:
            writer.writerow(v if isinstance(v, str) else json.dumps(v) for v in record.values())
    yield folder / "a.csv"
    for plain in (lines, folder / "a.csv"):
        Path(f"{plain}.gz").write_bytes(gzip.compress(plain.read_bytes()))
        with pa.output_stream(f"{plain}.zst", compression="zstd") as stream:
            stream.write(plain.read_bytes())
        yield from (Path(f"{plain}.gz"), Path(f"{plain}.zst"))


def by_pyarrow(folder: Path, records: Records) -> Iterator[Path]:
    table = pa.Table.from_pylist(records)
    for codec in ("none", "snappy", "gzip", "brotli", "lz4", "zstd"):
        yield write_parquet(folder / f"{codec}.parquet", table, compression=codec, row_group_size=4)
    yield write_parquet(
        folder / "v2.parquet", table, data_page_version="2.0", use_compliant_nested_type=False
    )
    yield write_ipc(folder / "lz4.feather", table, "lz4")
    yield write_ipc(folder / "zstd.arrow", table, "zstd")


def by_datasets(folder: Path, lines: Path) -> Iterator[Path]:
    loaded = datasets.Dataset.from_json(str(lines), cache_dir=str(folder / "cache"))
    other = loaded.select([0, 1])
    loaded.to_parquet(folder / "datasets.parquet")
    yield folder / "datasets.parquet"
    loaded.to_json(folder / "datasets.jsonl.gz", compression="gzip")
    yield folder / "datasets.jsonl.gz"

    loaded.save_to_disk(folder / "saved", num_shards=2)
    loaded.save_to_disk(folder / "saved", num_shards=3)  # the first two shards stay
    datasets.load_from_disk(folder / "saved").map(dict)  # and this caches the rows there
    yield folder / "saved"
    splits = datasets.DatasetDict({"train": loaded, "validation": other, "test": other})
    splits.save_to_disk(folder / "splits", num_shards={"train": 2})
    yield folder / "splits"

    (folder / "hub/data").mkdir(parents=True)
    (folder / "hub/README.md").write_text("A card")
    other.to_parquet(folder / "hub/data/test-00000-of-00001.parquet")
    for index in range(2):
        loaded.shard(2, index).to_parquet(folder / f"hub/data/train-{index:05}-of-00002.parquet")
    yield folder / "hub"


def compare(name: str, lines: Path, files: list[Path], options: Options) -> Iterator[Check]:
    expected = rows_of(lines, options)
    for path in files:
        yield equal(f"{name}: {path.name}", rows_of(path, options), expected)


def write_chat_tokenizer(folder: Path) -> Options:
    """A token for each byte, and ChatML's markers."""
    tokenizer = Tokenizer(models.BPE({c: at for at, c in enumerate(sorted(ALPHABET))}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "template.jinja").write_text(TEMPLATE)
    return {"tokenizer": folder / "tokenizer.json", "chat-template": folder / "template.jinja"}


def writer_checks(folder: Path) -> Iterator[Check]:
    datasets.disable_progress_bars()
    options = write_chat_tokenizer(folder)
    sets = {"texts": TEXTS, "prompts": PROMPTS, "ids": IDS, "chats": CHATS, "tools": CALLS}
    for name, records in sets.items():
        own = folder / name
        own.mkdir()
        lines = write_lines(own / "a.jsonl", records)
        files = [*as_text(own, lines, records), *by_pyarrow(own, records), *by_datasets(own, lines)]
        yield from compare(name, lines, files, options)
    shown = call("tokenize", {"data": folder / "tools/snappy.parquet", "show": 3, **options})[1]
    tokenizer = Tokenizer.from_file(str(options["tokenizer"]))
    texts = "".join(tokenizer.decode(row["input_ids"]) for row in json.loads(shown)["shown"])
    for record in CALLS[:3]:
        calls = json.dumps(record["messages"][1]["tool_calls"], ensure_ascii=False)
        yield Check("a call reads as Python writes it", calls in texts, texts)


# ---- Types ----


def typed(folder: Path, name: str, columns: dict[str, pa.Array], *, parquet: bool) -> list[Path]:
    table = pa.table(columns)
    ipc = write_ipc(folder / f"{name}.arrow", table)
    return [ipc, write_parquet(folder / f"{name}.parquet", table)] if parquet else [ipc]


def string_files(folder: Path) -> Iterator[Path]:
    texts = pa.array(record["text"] for record in TEXTS)
    count = len(texts)
    for name, column in {
        "large": texts.cast(pa.large_string()),
        "view": texts.cast(pa.string_view()),
        "dictionary": pa.DictionaryArray.from_arrays(range(count)[::-1], texts[::-1]),
        "json": pa.array(map(json.dumps, texts.to_pylist()), pa.json_()),
    }.items():
        yield from typed(folder, name, {"text": column}, parquet=True)
    kinds = pa.array([1] * count, pa.int8())
    for name, column in {
        "runs": pa.RunEndEncodedArray.from_arrays(range(1, count + 1), texts),
        "sparse": pa.UnionArray.from_sparse(kinds, [kinds, texts]),
        "dense": pa.UnionArray.from_dense(kinds, pa.array(range(count), "int32"), [kinds, texts]),
    }.items():
        yield from typed(folder, name, {"text": column}, parquet=False)
    unusable = {
        "when": datetime.datetime(1784, 8, 2, tzinfo=datetime.UTC),
        "day": datetime.date(1784, 8, 2),
        "blob": b"\xff\0",
        "photo": {"bytes": b"\x89PNG", "path": None},
        "price": decimal.Decimal("-1.50"),
        "ratio": float("nan"),
        "image": None,
    }
    others = {key: pa.array([value] * count) for key, value in unusable.items()}
    others["hash"] = pa.array([2**64 - 1] * count, pa.uint64())
    others["blobs"] = pa.array([[(b"\xff", 1)]] * count, pa.map_(pa.binary(), pa.int8()))
    others["counts"] = pa.array([[(7, 1)]] * count, pa.map_(pa.int8(), pa.int8()))
    yield from typed(folder, "others", {"text": texts, **others}, parquet=True)


def list_files(folder: Path) -> Iterator[Path]:
    table = pa.Table.from_pylist(IDS)
    for name in [
        "int8",
        "int16",
        "int32",
        "uint8",
        "uint16",
        "uint32",
        "uint64",
        "float16",
        "float32",
        "float64",
    ]:
        ids = table["input_ids"].cast(pa.list_(pa.type_for_alias(name)))
        yield from typed(folder, name, {"input_ids": ids, "labels": table["labels"]}, parquet=True)
    for name, kind in {
        "large_list": pa.large_list(pa.int64()),
        "fixed": pa.list_(pa.int64(), 4),
        "list_view": pa.list_view(pa.int64()),
        "large_list_view": pa.large_list_view(pa.int64()),
        "decimal": pa.list_(pa.decimal128(5, 2)),
    }.items():
        columns = {key: pa.array(table[key].to_pylist(), kind) for key in table.column_names}
        yield from typed(folder, name, columns, parquet="view" not in name)


def chat_files(folder: Path) -> Iterator[Path]:
    chats = [record["messages"] for record in CHATS]
    pairs = [[[(k, str(v)) for k, v in turn.items()] for turn in chat] for chat in chats]
    for name, column in {
        "maps": pa.array(pairs, pa.list_(pa.map_(pa.string(), pa.string()))),
        "indented": pa.array([json.dumps(chat, indent=2) for chat in chats], pa.json_()),
    }.items():
        yield from typed(folder, name, {"messages": column}, parquet=True)


def type_checks(folder: Path) -> Iterator[Check]:
    options = write_chat_tokenizer(folder)
    for name, records, write in (
        ("strings", TEXTS, string_files),
        ("lists", IDS, list_files),
        ("chats", CHATS, chat_files),
    ):
        lines = write_lines(folder / f"{name}.jsonl", records)
        yield from compare(name, lines, list(write(folder)), options)


# ---- Refusals ----


def refusal_checks(folder: Path) -> Iterator[Check]:
    def parquet(name: str, **columns: object) -> Path:
        return write_parquet(folder / f"{name}.parquet", pa.table(columns), compression="zstd")

    images = [None, {"bytes": b"\x89PNG", "path": None}]
    path = parquet("image", prompt=["a", "b"], completion=["c", "d"], image=images)
    yield refused("an image", path, ', row 2: it has "image"')
    path = parquet("binary", text=[b"ab"])
    yield refused("binary text", path, ', row 1: "text" holds a value of the type binary')
    for cell in ('1, "text": "b"', "1}", '"\0"', ""):
        path = parquet("cell", text=["a", "a"], note=pa.array(["1", cell], pa.json_()))
        yield refused(f"the JSON {cell!r}", path, ', row 2: "note" has the type of JSON')

    path = parquet("long", text=["a", "a" * (65 << 20)], noise=[random.randbytes(9999), b""])
    yield refused("a long row", path, ", row 2: as JSON, the record is larger than the limit")
    path = parquet("rows", text=pa.repeat("", 5_000_000))
    yield refused("a count of rows", path, " expands past the limit")
    runs = pa.RunEndEncodedArray.from_arrays([2**31 - 1], ["ab"])
    with pa.ipc.new_stream(folder / "runs.arrow", pa.schema({"text": runs.type})) as writer:
        writer.write_table(pa.table({"text": runs}))
    yield refused("a run's length", folder / "runs.arrow", " expands past the limit")

    alone = Path(shutil.copy(COMMAND, folder))
    yield refused("without the module", path, " is Parquet, and the module that reads", alone)


# ---- ClassLabel ----


def class_checks(folder: Path) -> Iterator[Check]:
    def write(name: str, classes: list[str], used: list[str]) -> Path:
        kinds = {"text": datasets.Value("string"), "label": datasets.ClassLabel(names=classes)}
        columns = {"text": [f"It was {each}." for each in used], "label": used}
        datasets.Dataset.from_dict(columns, datasets.Features(kinds)).to_parquet(folder / name)
        return folder / name

    def train(name: str, data: Path, **more: object) -> tuple[list[str], bytes]:
        options = {"data": data, "steps": 1, "batch-size": 4, "device": "cpu", "pp": 1, **more}
        model = stagecoach_command.train(folder / name, {"model": config, **options}).model
        names = json.loads((model / "config.json").read_text())["id2label"]
        weights = (model / "model.safetensors").read_bytes()
        return [names[str(index)] for index in range(len(names))], weights

    datasets.disable_progress_bars()
    config = stagecoach_command.write_gpt2_config(
        folder, n_layer=1, n_embd=16, n_head=1, vocab_size=257
    )
    classes, used = ["late", "3", "on.time", "early"], ["on.time", "late", "3", "late"]
    data = write("a.parquet", classes, used)
    lines = write_lines(folder / "a.jsonl", [{"text": f"It was {n}.", "label": n} for n in used])
    names, weights = train("parquet", data)
    yield equal("a fresh head has the file's names, in order", names, classes)
    yield Check(
        "and learns the same", weights == train("lines", lines, labels=",".join(classes))[1]
    )
    yield Check("--labels renames them", weights == train("renamed", data, labels="a,b,c,d")[1])
    datasets.Dataset.from_parquet(str(data), cache_dir=str(folder / "cache")).rename_column(
        "label", "topic"
    ).to_parquet(folder / "topic.parquet")
    mapped = train("mapped", folder / "topic.parquet", columns="label=topic")
    yield Check("--columns takes the names along", mapped == (names, weights))

    head = {"model": folder / "parquet/model", "device": "cpu", "pp": 1}
    reordered = write("b.parquet", classes[::-1], used)
    losses = [
        stagecoach_command.run("eval", {**head, "data": each}).report["loss"]
        for each in (reordered, lines)
    ]
    yield equal("a head finds its classes by name", *losses)
    status, _, err = call("eval", {**head, "data": write("c.parquet", ["soon", "late"], ["soon"])})
    yield Check("and takes no other's index", status > 0 and 'no label "soon"' in err, err.strip())
