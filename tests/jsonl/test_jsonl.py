"""Reading JSON Lines, against Python's `json` and pyarrow."""

import bz2
import contextlib
import gzip
import hashlib
import json
import lzma
import math
import random
import re

import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unspool
from command import run
from helpers import CHECK, COMPRESS, plain, read, read_until_error, unbatch

CHAT = [
    {
        "id": n,
        "text": f'line\n{n} "é" 🙂',
        "score": n / 4 if n % 2 else n,
        "kept": n % 3 == 0,
        "tokens": list(range(n % 4)),
        "meta": {"day": "2020-01-02", "where": {"page": n}},
        "messages": [{"role": "user", "content": "hi"}] * (n % 3),
    }
    for n in range(20)
]


def lines(records, **options):
    return "".join(json.dumps(record, **options) + "\n" for record in records).encode()


@pytest.fixture
def saved(write):
    return lambda records, name="data.jsonl": write(lines(records), name)


def test_fields_and_values_are_those_of_the_same_table_in_parquet(saved, tmp_path):
    table, path = pa.Table.from_pylist(CHAT), saved(CHAT)
    pq.write_table(table, tmp_path / "same.parquet")
    ours, theirs = unspool.open(path), unspool.open(tmp_path / "same.parquet")
    assert ours.format == "jsonl" and str(ours.schema) == str(theirs.schema)
    assert unbatch(ours.batches(7)) == unbatch(theirs.batches(7))
    assert pa.table(ours).equals(pa.table(theirs))
    for fields in (["messages", "meta/where"], ["meta/*", "messages/role"]):
        assert read(path, fields) == read(tmp_path / "same.parquet", fields)


def test_pyarrow_reads_the_same(saved):
    path = saved([record | {"meta": {"page": 1}} for record in CHAT])
    assert pa.table(unspool.open(path)).to_pylist() == pyarrow.json.read_json(path).to_pylist()


FORMS = {
    "byte order mark": lambda data: b"\xef\xbb\xbf" + data,
    "joined files": lambda data: data.replace(b"\n{", b"\n\xef\xbb\xbf{"),
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "blank lines": lambda data: b"\n \n" + data.replace(b"\n", b"\n\n\t\r\n"),
    "no final newline": bytes.rstrip,
    "UTF-8": lambda _: lines(CHAT, ensure_ascii=False, separators=(",", ":")),
    "array": lambda _: json.dumps(CHAT).encode(),
    "indented array": lambda _: b"\xef\xbb\xbf\r\n" + json.dumps(CHAT, indent=2).encode() + b"\n",
    "gzip members": lambda data: gzip.compress(data[:99]) + gzip.compress(data[99:]),
    "zstd frames": lambda data: COMPRESS["zstd"](data[:99]) + COMPRESS["zstd"](data[99:]),
    "bzip2": bz2.compress,
    "xz": lzma.compress,
}


@pytest.mark.parametrize("form", FORMS)
def test_how_a_file_is_saved_changes_nothing(form, saved, write):
    expected, path = read(saved(CHAT)), write(FORMS[form](lines(CHAT)), "other")
    assert read(path) == expected
    records = unspool.open(path).indexed()
    assert [plain(records[n]) for n in (19, 0, 7)] == [expected[n] for n in (19, 0, 7)]


@pytest.mark.parametrize("is_array", [False, True])
def test_records_of_any_size_cross_blocks(is_array, write):
    chance = random.Random(0)
    sizes = [chance.choice([0, 3, 900, 70_000]) for _ in range(60)] + [700_001]
    records = [{"text": '\\"],}\n' * (size // 6) + "x" * (size % 7)} for size in sizes]
    assert read(write(json.dumps(records).encode() if is_array else lines(records))) == records


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([2**63 - 1, -(2**63), None], "int64"),
        ([2**64 - 1, 0], "uint64"),
        ([2**53, 0.1, -1e300, math.inf], "float64"),
        (["2020-01-02", "007", ""], "str"),
        ([None, None], "str"),
        ([2**64, 1], None),
        ([2**63, -1], None),
        ([-(10**50), 1], None),
        ([2**53 + 1, 0.5], None),
        ([1, "1", None], None),
        ([True, 1], None),
        ([[1], 1], None),
        ([[1, "a"], []], None),
        ([{"a": 1}, [1]], None),
        ([{}, {}], None),
        ([{str(n): n for n in range(start, start + 600)} for start in (0, 600)], None),
    ],
)
def test_values_stay_exact_in_a_column_or_else_a_document(values, dtype, saved):
    dataset = unspool.open(saved([{"x": value} for value in values]))
    field = dataset.schema["x"]
    assert field.encoding == "json" if dtype is None else str(field.dtype) == dtype
    found = [plain(record["x"]) for record in dataset]
    assert found == values and (dtype == "float64" or repr(found) == repr(values))


def test_undecoded_documents_are_their_json_under_their_own_schema_too(saved, tmp_path):
    path = saved([{"x": "a", "n": "b"}, {"x": 1, "n": "c"}])
    dataset = unspool.open(path, decode=False)
    expected = [{"n": "b", "x": b'"a"'}, {"n": "c", "x": b"1"}]
    assert read(path, decode=False) == read(path, dataset.schema) == expected
    for name in ("copy.jsonl", "copy.parquet"):
        unspool.write(tmp_path / name, dataset)
        assert read(tmp_path / name) == read(path)


def test_every_escape_is_read_as_python_reads_it(write):
    codes = [*range(0xD800), *range(0xE000, 0x10000), *range(0x10000, 0x110000, 1023), 0x10FFFF]
    text = "".join(map(chr, codes))
    data = lines([{"t": text}]) + lines([{"t": text}], ensure_ascii=False)
    data += rb'{"t": "\/\u00E9\uD83D\uDE42\\u0041\\"}'
    assert [it["t"] for it in read(write(data))] == [text, text, "/é🙂\\u0041\\"]


@pytest.mark.filterwarnings("ignore:skipped")
@pytest.mark.parametrize("fields", [["id", "t"], ["id"]])
def test_a_string_is_refused_if_python_refuses_it(fields, write):
    parts = [
        *'a é\t\x1f"\\/nxu0',
        "\\n",
        "\\u",
        "\\u00e9",
        "\\ud83d",
        "\\uDE42",
        "\\u0g00",
        "\\u12",
    ]
    choices, texts, expected = random.Random(0).choices, [], []
    for n in range(3000):
        text = "\\u4e00" * (n % 50 if n % 7 == 0 else 0) + "".join(choices(parts, k=n % 5))
        texts.append(f'{{"t": "{text}", "id": {n}}}\n')
        with contextlib.suppress(ValueError):
            record = json.loads(texts[-1])
            record["t"].encode()
            expected.append({name: record[name] for name in fields})
    assert read(write("".join(texts).encode()), fields, on_error="skip") == expected


def test_a_mixed_member_leaves_its_neighbours_typed(saved):
    chat = [{"role": "user", "content": "hi"}, {"role": "bot", "content": [{"type": "image"}]}]
    path = saved([{"chat": chat, "x": {"a": 1}}, {"chat": [], "x": "none"}])
    assert read(path)[0] == {
        "chat/role": ["user", "bot"],
        "chat/content": ["hi", [{"type": "image"}]],
        "x": {"a": 1},
    }
    assert read(path, ["chat", "x/a"]) == [{"chat": chat, "x/a": 1}, {"chat": [], "x/a": None}]
    texts = [turn["content"] for turn in pa.table(unspool.open(path)).to_pylist()[0]["chat"]]
    assert list(map(json.loads, texts)) == [turn["content"] for turn in chat]


def test_keys_with_slashes(saved):
    record = {"image": [1], "image/size": 2, "a": {"b": 3}, "a/b": 4, "c": {"d/e": 5}}
    expected = {"image": [1], "image/size": 2, "a": {"b": 3}, "a/b": 4, "c/d/e": 5}
    assert read(saved([record])) == [expected]


KEYS = st.sampled_from(["a", "b", "é\n"])
SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=3)
)
VALUES = st.recursive(
    SCALARS, lambda it: st.lists(it, max_size=3) | st.dictionaries(KEYS, it), max_leaves=6
)


def member(value, keys):
    if isinstance(value, list) and keys:
        return [member(item, keys) for item in value]
    return value if value is None or not keys else member(value.get(keys[0]), keys[1:])


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


@given(st.lists(st.dictionaries(KEYS, VALUES, min_size=1), min_size=1, max_size=4))
def test_any_records_are_read_and_converted_as_python_reads_them(saved, tmp_path, records):
    dataset = unspool.open(saved(records))
    for record, found in zip(records, map(plain, dataset), strict=True):
        assert found == {name: member(record, name.split("/")) for name in found}
    for name in ("again.jsonl", "again.parquet"):
        unspool.write(tmp_path / name, dataset, overwrite=True)
        unspool.write(tmp_path / "back.jsonl", unspool.open(tmp_path / name), overwrite=True)
        back = list(map(json.loads, (tmp_path / "back.jsonl").read_bytes().splitlines()))
        assert without_nulls(back) == without_nulls(records)


@pytest.mark.filterwarnings("ignore:skipped")
def test_declarations_cast_shape_and_fill_in(saved):
    path = saved([{"v": [[1, 2], [3, 4]], "n": None, "id": 1}, {"v": [[5, 6], [7, 8]], "id": "b"}])
    fields = {
        "v": unspool.steps(unspool.tensor(dtype="float32", shape=(2,))),
        "n": unspool.tensor(dtype="int8", shape=(2,), default=-1),
        "rare": unspool.tensor("a/b", dtype="str", shape=(), default="none"),
    }
    batch = next(iter(unspool.open(path, fields).batches(2)))
    assert batch["v"][0].dtype == np.float32
    assert plain(batch) == {
        "v": [[[1, 2], [3, 4]], [[5, 6], [7, 8]]],
        "n": [[-1] * 2] * 2,
        "rare": ["none"] * 2,
    }
    assert read(path, {"id": unspool.tensor(dtype="int64", shape=())}, on_error="skip") == [
        {"id": 1}
    ]


USUAL = {
    "n": 1,
    "x": 0.5,
    "on": True,
    "none": None,
    "v": [1],
    "e": [],
    "m": {"a": 1},
    "c": [{"a": 1}],
}
LATE = [
    {"new": 1},
    {"n": 1.5},
    {"n": "1"},
    {"n": True},
    {"n": 2**63},
    {"n": [1]},
    {"x": 2**53 + 1},
    {"on": 1},
    {"none": 1},
    {"none": {"a": 1}},
    {"v": 1},
    {"v": [[1]]},
    {"e": [1]},
    {"m": "a"},
    {"m": [{"a": 1}]},
    {"m": {"a": 1, "b": 2}},
    {"m": {"a": "1"}},
    {"c": {"a": 1}},
    {"c": [{"a": 1}, 2]},
]


@pytest.fixture
def after_the_sample(write):
    """Ends a folder with a record. Of a file that grows so much, only the start is sampled."""

    def folder(record):
        write(lines([USUAL | {"pad": "x" * 500_000}]), "0.jsonl")
        return write(
            lines([USUAL | {"pad": "x" * 1_500_000}, record]), "1.jsonl.zst", "zstd"
        ).parent

    return folder


@pytest.mark.parametrize("late", LATE, ids=str)
def test_what_contradicts_the_sample_is_never_passed_over(late, after_the_sample):
    folder = after_the_sample(USUAL | late)
    dataset = unspool.open(folder, on_error="skip")
    with pytest.raises(unspool.SchemaError, match=r'line 2: .*infer="all"'):
        list(dataset)
    with pytest.raises(Exception, match='infer="all"'):
        pa.table(dataset)
    last = read(folder, infer="all")[-1]
    assert last == {name: member(USUAL | late, name.split("/")) for name in last}


def test_a_declared_member_is_found_where_the_sample_lacks_it(after_the_sample):
    folder = after_the_sample({"m": {"b": 2}, "none": {"c": 3}, "d/e": 4})
    rare = unspool.tensor(dtype="int64", shape=(), default=0)
    records = read(folder, {"m/b": rare, "none/c": rare, "d/e": rare})
    assert [list(it.values()) for it in records[-2:]] == [[0, 0, 0], [2, 3, 4]]
    assert read(folder, ["m"])[-1] == {"m": {"b": 2}}


BAD = {
    "cut": (b'{"id": "x", "new": [1', "ends before its object"),
    "two objects": (b'{"id": 5}{"id": 6}', "trailing characters"),
    "no object": (b"[1, 2]", "no JSON object"),
    "Python": (b"{'id': 5}", "key must be a string"),
    "Latin-1": (b'{"id": 5, "t": "\xe9"}', "not UTF-8"),
    "half a character": (b'{"id": 5, "t": "\\ud800 "}', "surrogate"),
    "after a string": (b'{"t": "abc", "id": ?}', "at byte 20"),
    "zeros": (bytes(50), "no JSON object"),
    "a key twice": (b'{"id": 5, "id": null}', "twice"),
    "deep": (b'{"id": 5, "t": ' + b"[" * 100_000, "nesting"),
    "long": (b'{"id": 5, "t": "' + b"x" * 600_000 + b'"}', "record_size"),
}


@pytest.mark.filterwarnings("ignore:skipped")
@pytest.mark.parametrize("fields", [None, ["id"]])
@pytest.mark.parametrize("kind", BAD)
def test_a_bad_line_is_named_and_can_be_skipped(kind, fields, write):
    (line, cause), options = BAD[kind], {"limits": {"record_size": 200_000}}
    path = write(b'{"id": 0}\n\n{"id": 1}\r\n\n' + line + b'\n{"id": 2}\n', "data.jsonl")
    records, error = read_until_error(path, fields, **options)
    assert records == [{"id": 0}, {"id": 1}] and error.record == 2
    assert "line 5: " in str(error) and cause in str(error)
    dataset = unspool.open(path, fields, on_error="skip", **options)
    assert list(dataset) == [{"id": 0}, {"id": 1}, {"id": 2}] and len(dataset.skipped) == 1
    batches = unspool.Loader(dataset, 4, last="keep")
    assert {n for batch in batches for n in batch["id"].tolist()} == {0, 1, 2}


def test_lines_are_counted_through_blocks_and_verify_lists_each(write):
    data = bytearray(lines({"id": n, "text": "x" * 100} for n in range(9000)))
    for n in (0, 8000):
        data[data.index(b'{"id": %d,' % n) + 1] = ord("?")
    printed = run("verify", write(bytes(data), "data.jsonl.gz", "gzip"), status=1)
    assert re.findall(r"line \d+", "".join(printed)) == ["line 1", "line 8001"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'[{"a": 1}, {"a": 2}', "ends before its array"),
        (b'[{"a": 1}]\n[{"a": 2}]\n', "followed by more"),
        (b'[{"a": 1},\n 2]', "line 2: this is no JSON object"),
        (b'{\n  "a": 1\n}\n', "line 1: .*one whole object"),
        (b'"a text"\n"another"\n', "no objects"),
        (b"[[1, 2], [3, 4]]", "no objects"),
        ('{"a": 1}\n'.encode("utf-16"), "UTF-16"),
        (gzip.compress(lines(CHAT))[:-20], "truncated"),
    ],
)
def test_other_files_get_their_cause(data, cause, write):
    with pytest.raises(unspool.Error, match=cause):
        read(write(data, "data.json"))


def test_an_indented_document_is_not_searched_for_records(write):
    path = write(json.dumps({"a": [{}, {}]}, indent=1).encode(), "data.json")
    with pytest.raises(unspool.FormatError, match="several lines"):
        read(path, on_error="skip")


@pytest.mark.filterwarnings("ignore:skipped")
def test_a_servers_error_does_not_choose_the_format(write):
    write(b'{"error": "no access"}', "data/0.parquet")
    folder = write(b"", "data/1.parquet").parent
    pq.write_table(pa.table({"id": [1]}), folder / "1.parquet")
    assert read(folder, on_error="skip") == [{"id": 1}]


def test_commands_read_it(saved):
    path = saved(CHAT)
    assert json.loads(run("inspect", path, "--json")[0])["format"] == "jsonl"
    printed = run("cat", "-", "--select", "id,messages", stdin=path.read_bytes())[0]
    assert list(map(json.loads, printed.splitlines())) == read(path, ["id", "messages"])


CORPUS = CHECK.with_name("containers.json")


def matches(found, expected):
    if isinstance(expected, dict) and "sha256" in expected:
        return hashlib.sha256(found.encode()).hexdigest() == expected["sha256"]
    if isinstance(expected, dict) and "items" in expected:
        return (len(found), found[0]) == (expected["items"], expected["item0"])
    if isinstance(expected, dict):
        return list(found) == list(expected) and all(
            matches(found[it], expected[it]) for it in found
        )
    if isinstance(expected, list):
        return all(matches(*pair) for pair in zip(found, expected, strict=True))
    return found == expected


@pytest.mark.skipif(not CORPUS.exists(), reason="no corpus in ../shared/corpus")
def test_jsonl_corpus_matches_its_manifest():
    entries = [it for it in json.loads(CORPUS.read_text())["entries"] if it["format"] == "jsonl"]
    assert entries
    for entry in entries:
        path = CORPUS.parent / "containers" / entry["repo"].replace("/", "+") / entry["paths"][0]
        table, expected = pa.table(unspool.open(path)), entry["expected"]
        assert (table.num_rows, table.column_names) == (expected["records"], expected["fields"])
        records = table.to_pylist()
        assert matches(records[0], expected["first"]) and matches(records[-1], expected["last"])
        assert read(path, expected["fields"]) == records
        for name, digest in expected.get("all", {}).items():
            values = [record[name].encode() for record in records]
            framed = b"".join(len(it).to_bytes(8, "little") + it for it in values)
            assert hashlib.sha256(framed).hexdigest() == digest
