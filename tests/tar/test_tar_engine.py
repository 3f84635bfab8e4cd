"""What every format can do, on tar shards: filters, groups, Arrow, pickling and threads."""

import json
import pickle

import duckdb
import msgpack
import numpy as np
import pyarrow as pa
import pytest

import unspool
from helpers import plain, read, unbatch
from pictures import half, jpeg
from tars import labelled, labels, npy, npz, one_field, shard

ARRAYS = npz(a=[1])


@pytest.fixture
def files(tmp_path):
    return [
        shard(tmp_path, labelled(0, 300), "0.tar"),
        shard(tmp_path, labelled(300, 310), "1.tar", "gzip"),
        shard(tmp_path, labelled(310, 600), "2.tar"),
    ]


@pytest.mark.parametrize("options", [{"threads": 1}, {"threads": 4}, {"memory": 1}], ids=str)
def test_order_depends_on_no_setting(files, options):
    dataset = unspool.open(files, **options)
    batches = list(dataset.batches(256))
    assert [len(batch["cls"]) for batch in batches] == [256, 256, 88]
    assert unbatch(batches) == labels(0, 600)
    assert dataset.count() == 600


def test_file_of_each_sample(files):
    found = read(files, ["__file__"])
    assert [found[n]["__file__"] for n in (299, 300, 310)] == list(map(str, files))


@pytest.mark.parametrize(
    ("conditions", "kept"),
    [
        ({"cls": 305}, [305]),
        ({"__key__": {"s599", "s0", "absent"}}, [0, 599]),
        ({("txt", "cls"): {("text 4", 4), ("text 5", 6)}}, [4]),
    ],
    ids=["integer", "keys", "pairs"],
)
def test_filter(files, conditions, kept):
    dataset = unspool.open(files).filter(conditions)
    assert list(dataset) == [labels(0, 600)[n] for n in kept]
    assert dataset.count() == len(kept)


def test_filter_on_an_array_comes_before_decoding(tmp_path):
    members = [("a.jpg", half(jpeg())), ("a.n.npy", npy(0)), ("b.jpg", jpeg()), ("b.n.npy", npy(1))]
    dataset = unspool.open(shard(tmp_path, members)).filter({"n.npy": 1})
    assert [record["__key__"] for record in dataset] == ["b"]


def test_groups_run_on_across_shards(tmp_path):
    shard(tmp_path, [("a.cls", b"1"), ("b.cls", b"2")], "0.tar")
    shard(tmp_path, [("c.cls", b" 2\n"), ("d.cls", b"1")], "1.tar")
    groups = unspool.open(tmp_path).groups("cls")
    assert [plain(group["__key__"]) for group in groups] == [["a"], ["b", "c"], ["d"]]


def test_pickle_keeps_fields_and_filter(files):
    fields = {"label": unspool.tensor("CLS", dtype="int16"), "text": "txt"}
    dataset = unspool.open(files, fields).filter({"label": {1, 301}})
    copy = pickle.loads(pickle.dumps(dataset))
    assert copy.format == "webdataset"
    assert list(copy) == [{"label": n, "text": f"text {n}"} for n in (1, 301)]


def test_schema_can_be_declared(tmp_path):
    stored = {"cls": b"1", "jpg": jpeg(), "json": b"{}", "mp": b"\1", "npz": npz(a=[1])}
    stored |= {"npy": npy([1.5]), "words.npy": npy(["a"]), "txt": b"t", "bin": b"b"}
    path = shard(tmp_path, [(f"a.{name}", data) for name, data in stored.items()] + labelled(0, 1))
    schema = unspool.open(path).schema
    assert read(path, schema) == read(path, pickle.loads(pickle.dumps(schema))) == read(path)


def column_of(folder, extension, *stored):
    """The Arrow column of these members, and of a last sample that lacks one."""
    path = shard(folder, [*one_field(extension, *stored), ("last.other", b"")])
    table = pa.table(unspool.open(path))
    table.validate(full=True)
    assert table["__key__"].type == pa.large_string()
    return table[extension]


@pytest.mark.parametrize(
    ("extension", "stored", "arrow_type", "values"),
    [
        ("cls", [b"3"], pa.int64(), [3]),
        ("txt", [b"a"], pa.large_string(), ["a"]),
        ("bin", [b""], pa.large_binary(), [b""]),
        ("npz", [ARRAYS], pa.large_binary(), [ARRAYS]),
        ("npy", [npy(np.float16(0.5))], pa.float16(), [0.5]),
        (
            "npy",
            [npy(np.eye(2, dtype="u1"))],
            pa.list_(pa.list_(pa.uint8(), 2), 2),
            [[[1, 0], [0, 1]]],
        ),
        (
            "npy",
            [npy([[1, 2]]), npy([[3, 4], [5, 6]])],
            pa.large_list(pa.list_(pa.int64(), 2)),
            [[[1, 2]], [[3, 4], [5, 6]]],
        ),
        (
            "npy",
            [npy(["é"]), npy(["a", "bc"])],
            pa.large_list(pa.large_string()),
            [["é"], ["a", "bc"]],
        ),
    ],
    ids=["integer", "text", "bytes", "npz", "0-d", "fixed", "rows", "strings"],
)
def test_arrow(tmp_path, extension, stored, arrow_type, values):
    column = column_of(tmp_path, extension, *stored)
    assert column.type == arrow_type
    assert column.to_pylist() == [*values, None]


@pytest.mark.parametrize(
    ("extension", "data"), [("json", b'{"a": [1, "b"]}'), ("mp", msgpack.packb({"a": [1, "b"]}))]
)
def test_arrow_json(tmp_path, extension, data):
    column = column_of(tmp_path, extension, data)
    assert column.type.extension_name == "arrow.json"
    text, missing = column.to_pylist()
    assert (json.loads(text), missing) == ({"a": [1, "b"]}, None)


def test_duckdb(files):
    with duckdb.connect() as connection:
        relation = connection.from_arrow(unspool.open(files))
        assert relation.aggregate("sum(cls)").fetchall()[0] == (sum(range(600)),)
