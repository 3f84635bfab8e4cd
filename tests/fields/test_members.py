"""Members of JSON and MessagePack documents as typed columns."""

import gzip
import json
import pickle

import msgpack
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pictures
import tars
import unspool
from command import cat, report
from helpers import MIB, example, plain, read, read_until_error, unbatch
from unspool import tensor

DUMP = {
    "json": lambda it: json.dumps(it, indent=4).encode(),
    "msg": msgpack.packb,
    "json.gz": lambda it: gzip.compress(json.dumps(it, ensure_ascii=False).encode()),
}


def shard(folder, documents, extension="json", name="data.tar"):
    """Bytes are stored as they are."""
    stored = [it if isinstance(it, bytes) else DUMP[extension](it) for it in documents]
    return tars.shard(folder, [(f"s{n}.{extension}", it) for n, it in enumerate(stored)], name)


def values(path, source, **options):
    ds = unspool.open(path, {"x": source}, **options)
    found = [plain(record["x"]) for record in ds]
    assert repr([it["x"] for it in unbatch(ds.batches(2))]) == repr(found)
    return found


@pytest.mark.parametrize("extension", ["json", "msg"])
@pytest.mark.parametrize("other", [2, [2], {"c": 2}, {"b": 2}, None])
def test_key_with_a_slash_is_not_hidden_by_a_shorter_one(tmp_path, extension, other):
    objects = [{"a/b": 1, "a": other}, {"a": other, "a/b": 1}]
    path = shard(tmp_path, [it | {"in": it} for it in objects], extension)
    for name in ("a/b", "in/a/b"):
        declared = tensor(f"{extension}/{name}", dtype="int64", shape=(), default=-1)
        assert values(path, declared) == [1, 1]


def test_subtree_has_a_key_with_a_slash_beside_a_shorter_one(tmp_path):
    path = shard(tmp_path, [{"loss": 2, "loss/train": 1}])
    assert read(path, ["json/loss", "json/loss/train"]) == [{"json/loss": 2, "json/loss/train": 1}]
    assert read(path, ["json/*"]) == [{"json/loss": 2, "json/loss/train": 1}]


INFERRED = {
    "integers": ([1, -(2**63), 2**63 - 1], "int64", ()),
    "unsigned": ([1, 2**64 - 1], "uint64", ()),
    "floats": ([0.1, 1e-300, float("inf"), float("-inf")], "float64", ()),
    "both": ([1, 2.5, None], "float64", ()),
    "bools": ([True, None, False], "bool", ()),
    "text": (['a "b" \\ \n', "", "é😀", None, "NaN"], "str", ()),
    "nulls": ([None, None], "str", ()),
    "vectors": ([[1, 2], None, [3, 4]], "int64", (2,)),
    "lists": ([[1, 2.5], [], None, [3]], "float64", (None,)),
    "rows": ([[[1, 2], [3, 4]], [], [[5, 6]]], "int64", (None, 2)),
    "polygons": ([[[1, 2], [3]], [[]], []], "int64", (None, None)),
    "gaps": ([[1, None], [2, 3]], "int64", (None,)),
    "words": ([["a", "b"], [], ["c"]], "str", (None,)),
    "empty lists": ([[], []], "float64", (None,)),
}
DOCUMENTS = {
    "objects": [{"a": 1}, None, {"b": [2]}],
    "text and numbers": [1, "1", None],
    "bools and numbers": [True, 2],
    "ranks": [1, [1]],
    "uneven": [[1, []]],
    "lists of objects": [[{"a": 1}], []],
    "signs": [-1, 2**63],
    "inexact": [0.5, 2**53 + 1],
}


@pytest.mark.parametrize("extension", DUMP)
@pytest.mark.parametrize("case", [*INFERRED, *DOCUMENTS])
def test_a_member_is_inferred(tmp_path, extension, case):
    stored, dtype, shape = INFERRED.get(case) or (DOCUMENTS[case], "bytes", ())
    documents = [{"a": [{}, "}"], "in": {"x": it}, "z": 1.5} for it in stored] + [{}]
    path, source = shard(tmp_path, documents, extension), f"{extension}/in/x"
    schema = unspool.open(path, {"x": source}).schema
    assert (schema["x"].dtype, schema["x"].shape, schema["x"].source) == (dtype, shape, source)
    assert (schema["x"].encoding is not None) == (case in DOCUMENTS)
    assert values(path, source) == values(path, schema["x"]) == [*stored, None]
    assert values(path, source, decode=False) == [*stored, None]


SCALARS = (
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats(allow_nan=False)
) | st.text(max_size=4)
TREES = st.recursive(
    SCALARS,
    lambda it: st.lists(it, max_size=3) | st.dictionaries(st.sampled_from("xyé"), it, max_size=3),
    max_leaves=6,
)


@settings(max_examples=150)
@given(st.lists(TREES, min_size=1, max_size=4), st.sampled_from(list(DUMP)))
def test_any_member_is_what_python_reads(tmp_path, stored, extension):
    path = shard(tmp_path, [{"y": stored, "x": it} for it in stored], extension)
    assert [record["x"] for record in read(path, {"x": f"{extension}/x"})] == stored


@settings(max_examples=200)
@given(st.data())
def test_json_is_refused_where_python_refuses_it(tmp_path, data):
    text = list('{"a": [1, -2.5e+3, {"b": null}], "c": NaN, "d": [true, -Infinity], "x": 10}')
    at = data.draw(st.integers(0, len(text) - 1))
    text[at] = data.draw(st.sampled_from(["", *'0-.e,:[]{}" ']))
    path = shard(tmp_path, [{"x": 1}, "".join(text).encode()])
    records, error = read_until_error(path, {"x": tensor("json/x", dtype="float64", default=None)})
    try:
        expected = json.loads("".join(text))
    except ValueError:
        assert isinstance(error, unspool.CorruptError)
        assert (records, error.record, error.field) == ([{"x": 1}], 1, "x")
    else:
        assert (records, error) == ([{"x": 1}, {"x": expected.get("x")}], None)


def test_keys_are_as_python_has_them(tmp_path):
    text = '\ufeff {"x": 1, "\\u0078": 2, "X": 3, "a/b": 4, "n": NaN, "s": "\\ud800"} '
    path = shard(tmp_path, [text.encode()])
    (record,) = read(path, ["json/x", "JSON/X", "json/a/b", "json/n"])
    assert repr(list(record.values())) == "[2, 3, 4, nan]"
    assert "no character" in str(read_until_error(path, ["json/s"])[1])
    assert values(shard(tmp_path, [{7: b"\xff", (1, 2): 0}], "msg"), "msg/7") == [b"\xff"]


def test_integers_of_any_size_stay_exact(tmp_path):
    assert values(shard(tmp_path, [{"x": 10**20}, {"x": 10**50}]), "json/x") == [10**20, 10**50]


def test_a_path_through_a_list_gives_steps(tmp_path):
    objects = [[{"id": 1, "box": [1, 2], "of": {}}, {"box": [3, 4], "of": 2}], [], None]
    path = shard(tmp_path, [{"objects": it} for it in objects])
    assert values(path, "json/objects/id") == [[1, None], [], None]
    assert values(path, "json/objects/box") == [[[1, 2], [3, 4]], [], None]
    assert values(path, "json/objects/of") == [[{}, 2], [], None]
    filled = unspool.steps(tensor("json/objects/id", dtype="int8", shape=(), default=-1))
    assert values(path, filled) == [[1, -1], [], []]


def test_what_is_no_object_has_no_members(tmp_path):
    path = shard(tmp_path, [{"exif": it} for it in ({"iso": 100}, [], "none", None)] + [7])
    assert values(path, "json/exif/iso") == [100, None, None, None, None]


def test_declarations(tmp_path):
    path = shard(tmp_path, [{"n": 300, "v": [1, 2, 3, 4], "m": [[1, 2, 3], [4, 5, 6]]}, {"n": 1}])
    (batch,) = unspool.open(path, {"n": tensor("json/n", dtype="float16")}).batches(2)
    assert batch["n"].dtype == np.float16
    assert values(path, tensor("json/v", shape=(None, 2))) == [[[1, 2], [3, 4]], []]
    assert values(path, tensor("json/v", default=7)) == [[1, 2, 3, 4], [7] * 4]
    assert values(path, tensor("json/m", shape=(None, None), default=None))[0][1] == [4, 5, 6]
    assert values(path, tensor("json/n", encoding="json")) == [300, 1]
    for declaration, cause in [
        (tensor("json/n", dtype="uint8"), "300 does not fit uint8"),
        (tensor("json/n", dtype="str"), "a number where str"),
        (tensor("json/m", shape=(3, 2)), "shape (2, 3) where (3, 2)"),
        (tensor("json/v"), "missing"),
    ]:
        _, error = read_until_error(path, {"x": declaration})
        assert isinstance(error, unspool.SchemaError)
        assert cause in str(error)
        assert error.field == "x"


def test_unknown_members(tmp_path):
    path = shard(tmp_path, [{"similarity": 0.5}])
    with pytest.raises(unspool.SchemaError, match=r'member "simlarity" in "json".*"similarity"'):
        unspool.open(path, ["json/simlarity"])
    with pytest.warns(UserWarning, match='Did you mean "json/similarity"'):
        assert values(path, tensor("json/simlarity", dtype="int8", shape=(), default=3)) == [3]


def test_binary_members_are_decoded(tmp_path):
    pixels = pictures.draw()
    path = shard(tmp_path, [{"file": pictures.png(pixels), "raw": b"\1\0\2\0"}], "msg")
    assert values(path, unspool.image("msg/file")) == [pixels.tolist()]
    assert values(path, unspool.raw("msg/raw", dtype="int16", shape=(None,))) == [[1, 2]]


def test_other_formats(tmp_path, write):
    texts = ['{"a": 1, "b": 5}', "", '{"a": 2}']
    tfrecord = write([example({"meta": it.encode(), "meta/b": 9}) for it in texts])
    assert values(tfrecord, "meta/a") == [1, None, 2]
    assert values(tfrecord, "meta/b") == [9] * 3
    for kind in (pa.string(), pa.json_()):
        table = pa.table({"meta": pa.array([texts[0], None, texts[2]], kind)})
        pq.write_table(table, tmp_path / "data.parquet")
        assert values(tmp_path / "data.parquet", "meta/a") == [1, None, 2]


def test_bytes_that_are_no_json_have_no_members(write):
    path = write([example({"image": b"\0\1"})])
    with pytest.raises(unspool.SchemaError, match='no record has a field named "image/id"'):
        unspool.open(path, ["image/id"])
    with pytest.warns(UserWarning, match='no record has a field named "image/id"'):
        assert values(path, tensor("image/id", dtype="int64", shape=(), default=5)) == [5]


@pytest.mark.parametrize("extension", ["json", "msg"])
def test_damage(tmp_path, extension):
    cut = DUMP[extension]({"x": 2, "y": [1, 2]})[:-1]
    path = shard(tmp_path, [{"x": 1}, cut, b"", {"x": 4}], extension)
    records, error = read_until_error(path, {"x": f"{extension}/x"})
    assert (records, error.record, error.field) == ([{"x": 1}], 1, "x")
    with pytest.warns(UserWarning):
        assert values(path, f"{extension}/x", on_error="skip") == [1, 4]


def test_nesting_is_limited(tmp_path):
    path = shard(tmp_path, [{"x": 1}, b'{"y": ' + b"[" * 100_000])
    for limits in ({}, {"nesting": 10**9}):
        assert isinstance(read_until_error(path, ["json/x"], limits=limits)[1], unspool.LimitError)


def test_keys_that_are_data(tmp_path):
    path = shard(tmp_path, [{f"k{n}": n for n in range(9000)} | {"x": 1}])
    assert values(path, "json/x") == [1]
    assert cat(path, "--select", "json/x", "--where", "json/k8999=8999") == [{"json/x": 1}]
    with pytest.raises(unspool.SchemaError, match="more than 4096"):
        unspool.open(path, ["json/*"])


def test_a_record_beyond_the_sample(tmp_path):
    path = tmp_path / "large.tar"
    with path.open("wb") as file:
        for n in range(100):
            file.write(tars.member(f"s{n}.json", b'{"x": %a}' % (0.5 if n == 99 else n)))
            file.write(tars.head(f"s{n}.bin", MIB))
            file.seek(MIB, 1)
        file.write(tars.END)
    for _ in ("without an index", "with one"):
        records, error = read_until_error(path, ["json/x"])
        assert len(records) == 99
        assert "0.5 does not fit int64. The schema was inferred from a sample" in str(error)
        assert values(path, "json/x", infer="all")[-1] == 0.5
        assert cat(path, "--select", "json/x")[-1] == {"json/x": 0.5}
        unspool.open(path).indexed()


def test_boxes_and_keypoints(tmp_path):
    objects = [{"bbox": [2, 2, 4, 6], "id": 7}, {"bbox": [30, 30, 1, 1], "id": 8}]
    sides = {"xmin": [2], "ymin": [2], "xmax": [6], "ymax": [8]}
    document = {"bbox": [2, 2, 4, 6], "objects": objects, "points": [[1, 2]], "box": sides}
    picture = pictures.png(pictures.draw(10, 20))
    members = [("a.png", picture), ("a.json", DUMP["json"](document))]
    path = tars.shard(tmp_path, [*members, ("b.png", picture), ("b.json", b'{"objects": []}')])
    image, pixels = unspool.image("png", size=(20, 40)), {"like": "image", "relative": False}
    fields = {
        "one": unspool.boxes("json/bbox", order="xywh", **pixels),
        "sides": unspool.boxes("json/box", **pixels),
        "many": unspool.boxes("json/objects/bbox", order="xywh", along=["ids"], **pixels),
        "ids": "json/objects/id",
        "points": unspool.keypoints("json/points", **pixels),
    }
    box = [[4, 4, 12, 16]]
    expected = [[box, box, box, [7], [[2, 4, 2]]], [[]] * 5]
    schema = unspool.open(path, {"image": image} | fields).schema
    for declared in ({"image": image} | fields, schema):
        assert [[it[name] for name in fields] for it in read(path, declared)] == expected
    with pytest.raises(unspool.SchemaError, match=r'boxes\("json/bbox"'):
        unspool.open(path, {"image": image, "bbox": "json/bbox"})


@pytest.fixture
def pairs(tmp_path):
    """Two shards, of which only the second has a float."""
    for nth, scores in enumerate([[0, 1], [2.5, None]]):
        documents = [{"score": it, "exif": {"n": [nth]}, "tag": f"t{nth}"} for it in scores]
        shard(tmp_path, documents, name=f"{nth}.tar")
    fields = ["json/score", "json/exif", "json/tag"]
    ds = unspool.open(tmp_path / "*.tar", fields)
    return ds, fields, [plain(it) for it in ds]


def test_pickles_partitions_and_indexes_keep_the_schema(pairs):
    ds, _, records = pairs
    assert [it["json/score"] for it in records] == [0, 1, 2.5, None]
    parts = [pickle.loads(pickle.dumps(part)) for part in ds.partitions(2)]
    assert [part.schema["json/score"].dtype for part in parts] == ["float64"] * 2
    assert [plain(it) for part in parts for it in part] == records
    indexed = pickle.loads(pickle.dumps(ds.indexed()))
    assert [plain(indexed[n]) for n in range(4)] == records
    assert unbatch(unspool.Loader(ds, 2, shuffle=False)) == records
    assert [plain(it) for it in ds.filter({"json/tag": "t1"}).indexed()] == records[2:]
    assert pa.table(ds)["json/score"].to_pylist() == [0, 1, 2.5, None]


@pytest.mark.parametrize("split", [None, "all[1:]"])
def test_a_filter_needs_no_selection(tmp_path, split):
    shard(tmp_path, [{"score": 0.1}, {"score": 0.5}, {"score": 0.2}], name="0.tar")
    shard(tmp_path, [{"other": 1}], name="1.tar")
    key = tensor(dtype="str", shape=())
    ds = unspool.open(tmp_path / "*.tar", {"__key__": key}, split=split)
    kept = ds.filter([("json/score", ">", 0.3)])
    parts = [pickle.loads(pickle.dumps(part)) for part in kept.partitions(2)]
    for records in (kept, kept.indexed(), [it for part in parts for it in part]):
        assert list(records) == [{"__key__": "s1"}]


@pytest.mark.parametrize("ending", ["tar", "parquet", "tfrecord"])
def test_members_are_written_as_columns(pairs, tmp_path, ending):
    _, fields, records = pairs
    declared = {it: it for it in ["json", *fields]} | {
        "json/score": tensor(dtype="float32", default=None)
    }
    unspool.write(tmp_path / f"out/a.{ending}", unspool.open(tmp_path / "*.tar", declared))
    unspool.write(tmp_path / "out/b.parquet", unspool.open(tmp_path / f"out/a.{ending}"))
    assert [it["json/score"] for it in read(tmp_path / "out/b.parquet")] == [0, 1, 2.5, None]
    if ending != "tfrecord":
        assert read(tmp_path / "out/b.parquet", fields) == records


def test_commands(pairs, tmp_path):
    _, fields, records = pairs
    source, select = tmp_path / "*.tar", ["--select", ",".join(fields)]
    assert cat(source, *select) == records
    assert cat(source, "--select", "__key__", "--where", "json/score=2.5") == [{"__key__": "s0"}]
    assert [it["__key__"] for it in cat(source, "--where", "json/tag=t1")] == ["s0", "s1"]
    (tmp_path / "schema").write_text(json.dumps(report(source, *select)))
    assert cat(source, "--schema", tmp_path / "schema") == records
    piped = (tmp_path / "1.tar").read_bytes()
    assert cat("-", *select, stdin=piped) == records[2:]
    assert cat("-", "--select", "__key__", "--where", "json/score=2.5", stdin=piped) == [
        {"__key__": "s0"}
    ]
