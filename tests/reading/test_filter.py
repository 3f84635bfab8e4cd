"""`filter` and `--where`."""

import pickle

import numpy as np
import pyarrow as pa
import pytest

import unspool
from command import cat, run
from decoding import screen
from helpers import INT64_MAX, column, example, ids, plain, unbatch
from pictures import assert_same, draw, half, jpeg
from unspool import image, tensor

DEVICES = [b"pixel_5", b"tablet", "téléphone".encode()]
ROWS = [
    {
        "id": n,
        "device": DEVICES[n % 3],
        "run": n // 10,
        "score": n % 4 / 2,
        "list": [n] * (n % 2 + 1),
    }
    | ({"step": n % 5} if n % 7 else {})
    for n in range(60)
]


@pytest.fixture
def files(write):
    parts = {"a": ROWS[:25], "b": ROWS[25:]}
    return [write(list(map(example, rows)), name) for name, rows in parts.items()]


def where(keep):
    return [row["id"] for row in ROWS if keep(row)]


@pytest.mark.parametrize(
    ("conditions", "keep"),
    [
        ({}, lambda row: True),
        ({"id": 7}, lambda row: row["id"] == 7),
        ({"id": np.int32(7)}, lambda row: row["id"] == 7),
        ({"id": 99}, lambda row: False),
        ({"id": {40, 3, 99}}, lambda row: row["id"] in (3, 40)),
        ({"id": [40, 3, 3]}, lambda row: row["id"] in (3, 40)),
        ({"id": set()}, lambda row: False),
        ({"score": 0.5}, lambda row: row["score"] == 0.5),
        ({"device": b"tablet"}, lambda row: row["device"] == b"tablet"),
        ({"device": "téléphone"}, lambda row: row["device"] == DEVICES[2]),
        ({"device": "tab"}, lambda row: False),
        ({"device": {"tablet", b"pixel_5"}}, lambda row: row["device"] != DEVICES[2]),
        ({"step": 0}, lambda row: row.get("step") == 0),
        ({"step": None}, lambda row: "step" not in row),
        ({"step": {None, 1}}, lambda row: row.get("step", 1) == 1),
        ({"run": 2, "device": "tablet"}, lambda row: row["id"] in (22, 25, 28)),
        ({("run", "step"): {(0, 1), (3, 2)}}, lambda row: row["id"] in (1, 6, 32, 37)),
        ({("device", "step"): [("tablet", None)]}, lambda row: row["id"] in (7, 28, 49)),
    ],
    ids=lambda value: "" if callable(value) else "+".join(map(str, value)),
)
def test_conditions(files, conditions, keep):
    filtered = unspool.open(files).filter(conditions)
    assert ids(filtered) == where(keep)
    assert filtered.count() == len(where(keep))


@pytest.mark.parametrize("threads", [1, 4])
def test_every_way_of_reading_honours_it(files, threads):
    dataset = unspool.open(files, threads=threads)
    expected = [plain(record) for record in dataset if record["device"] == b"tablet"]
    filtered = dataset.filter({"device": "tablet"})
    assert list(map(plain, filtered)) == expected
    assert unbatch(filtered.batches(6)) == expected
    assert [len(batch["id"]) for batch in filtered.batches(6)] == [6, 6, 6, 2]
    assert [len(batch["id"]) for batch in filtered.batches(6, drop_last=True)] == [6, 6, 6]
    assert unbatch(filtered.groups("run")) == expected
    assert pa.table(filtered).to_pylist() == expected


def test_nothing_left(files):
    dataset = unspool.open(files)
    filtered = dataset.filter({"id": -1})
    assert list(filtered.batches(4)) == list(filtered.groups("run")) == []
    assert pa.table(filtered).equals(pa.table(dataset).slice(0, 0))


def test_filters_chain_and_leave_the_original(files):
    dataset = unspool.open(files)
    first = dataset.filter({"run": {1, 2}})
    second = first.filter({"run": {2, 3}}).filter({"device": "tablet"})
    assert isinstance(second, unspool.Dataset)
    assert ids(second) == ids(pickle.loads(pickle.dumps(second))) == [22, 25, 28]
    assert (dataset.count(), first.count()) == (60, 20)
    assert dict(second.schema) == dict(dataset.schema)


def test_later_change_to_the_set_has_no_effect(files):
    wanted = {1}
    filtered = unspool.open(files).filter({"id": wanted})
    wanted.add(2)
    assert ids(filtered) == ids(pickle.loads(pickle.dumps(filtered))) == [1]


def test_output_names_dtypes_and_defaults(files):
    fields = {"id": "id", "kind": tensor("device", dtype="str"), "at": tensor("step", default=-1)}
    dataset = unspool.open(files, fields)
    assert ids(dataset.filter({"kind": "tablet", "at": -1})) == [7, 28, 49]
    assert ids(dataset.filter({"device": "tablet", "step": None})) == [7, 28, 49]


@pytest.mark.parametrize(
    ("stored", "wanted"),
    [([INT64_MAX - 1, INT64_MAX], INT64_MAX), ([0.2, 0.1], 0.1), ([b"\xfe", b"\xff"], b"\xff")],
    ids=["large integer", "float32", "not UTF-8"],
)
def test_values_are_compared_in_the_dtype_of_the_field(write, stored, wanted):
    dataset = unspool.open(write(column(*stored)))
    assert list(dataset.filter({"x": wanted})) == list(dataset)[1:]


def test_empty_string_is_not_missing(write):
    dataset = unspool.open(write(column(b"", None, b"a")))
    assert list(dataset.filter({"x": ""})) == [{"x": b""}]
    assert list(dataset.filter({"x": None})) == [{"x": None}]


@pytest.mark.parametrize(
    ("conditions", "word"),
    [
        ({"id": "7"}, "id"),
        ({"id": 1.5}, "id"),
        ({"id": {1, "2"}}, "id"),
        ({"device": 5}, "device"),
        ({"list": 1}, "list"),
        ({"devise": "tablet"}, "device"),
        ({("run", "step"): {(1, "a")}}, "step"),
    ],
    # A set prints in another order in each process, and the workers must agree on the ids.
    ids=["text", "float", "mixed set", "number", "list", "misspelt", "mixed tuple"],
)
def test_wrong_condition(files, conditions, word):
    dataset = unspool.open(files)
    with pytest.raises(unspool.SchemaError, match=word):
        list(dataset.filter(conditions))


def test_tuple_of_the_wrong_length(files):
    dataset = unspool.open(files)
    with pytest.raises((unspool.SchemaError, ValueError, TypeError)):
        list(dataset.filter({("run", "step"): {(1, 2, 3)}}))


def test_records_left_out_are_never_decoded(write):
    path = write(
        [example({"id": n, "x": half(jpeg(64, 64)) if n % 3 else jpeg()}) for n in range(9)]
    )
    for fields in (None, {"x": image(size=(4, 4)), "id": "id"}):
        filtered = unspool.open(path, fields).filter({"id": {0, 3, 6}})
        assert ids(filtered) == ids(unbatch(filtered.batches(2))) == [0, 3, 6]
    assert ids(cat(path, "--where", "id=3")) == [3]


def test_raw_pixels_keep_their_own_size(write):
    arrays = [draw(2 + n, 7 - n) for n in range(4)]
    path = write([screen(pixels, id=n) for n, pixels in enumerate(arrays)])
    (batch,) = unspool.open(path, ["id", "image/encoded"]).filter({"id": {1, 3}}).batches(2)
    assert_same(batch["image/encoded"], arrays[1::2])


def test_error_counts_the_records_left_out(write):
    path = write(
        [example({"id": n, "x": half(jpeg(64, 64)) if n == 4 else jpeg()}) for n in range(6)]
    )
    with pytest.raises(unspool.CorruptError) as caught:
        list(unspool.open(path).filter({"id": {1, 4}}))
    assert caught.value.record == 4


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        (["id=7"], [7]),
        (["id=99"], []),
        (["id=40", "id=3"], [3, 40]),
        (["run=2", "device=tablet"], [22, 25, 28]),
        (["run=0", "device=téléphone", "run=5"], [2, 5, 8, 50, 53, 56, 59]),
        (["score=1.5", "run=0"], [3, 7]),
    ],
    ids=str,
)
def test_where(files, conditions, expected):
    flags = [word for condition in conditions for word in ("--where", condition)]
    assert cat(*files, *flags, "--select", "id") == [{"id": n} for n in expected]


def test_where_comes_before_the_limit(files):
    assert ids(cat(*files, "--where", "device=tablet", "--limit", 3)) == [1, 4, 7]


def test_where_on_a_renamed_field(files):
    assert cat(*files, "--select", "n=id", "--where", "n=7") == [{"n": 7}]


@pytest.mark.parametrize("value", ["007", "a=b", "a,b", ""])
def test_where_takes_text_as_it_is(write, value):
    path = write(column(b"7", b"007", b"a", b"a=b", b"a,b", b""))
    assert cat(path, "--where", f"x={value}") == [{"x": value}]


@pytest.mark.parametrize(
    ("condition", "word"), [("id", "id"), ("id=seven", "seven"), ("devise=tablet", "device")]
)
def test_wrong_where_is_a_bad_call(files, condition, word):
    out, err = run("cat", *files, "--where", condition, status=2)
    assert out == ""
    assert word in err
