"""From dicts and Arrow streams to fields: dtypes, shapes and declarations."""

import collections
import enum
import json

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import unspool
from helpers import SAMPLE, read, read_x

PIXELS = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
# More than settles the dtypes and shapes.
FIRST = [{"x": np.ones(2, np.float32), "ballast": bytes(1 << 20)}] * 33


@pytest.fixture
def trip(tmp_path):
    """Write values under the name `x`, and open the file."""

    def trip(values, declaration=None, ending="parquet"):
        fields = declaration and {"x": declaration}
        records = [{"x": value} for value in values]
        return unspool.open(
            unspool.write(tmp_path / f"a.{ending}", records, fields, overwrite=True)
        )

    return trip


@pytest.mark.parametrize(
    ("values", "dtype", "shape"),
    [
        ([True, None], "bool", ()),
        ([1, -2], "int64", ()),
        ([1, 2**64 - 1], "uint64", ()),
        ([1, 0.1], "float64", ()),
        ([np.int8(1), np.uint8(200)], "int64", ()),
        ([np.float16(1), None], "float16", ()),
        ([np.complex64(1j)], "complex64", ()),
        ([1 + 2j], "complex128", ()),
        (["a", ""], "str", ()),
        ([bytearray(b"a"), memoryview(b"bc")], "bytes", ()),
        ([None], "bytes", ()),
        ([[1, 2], (3, 4)], "int64", (None,)),
        ([[], [0.5]], "float64", (None,)),
        ([["a"], [], None], "str", (None,)),
        ([[[1, 2]], [], [[3, 4], [5, 6]]], "int64", (None, 2)),
        ([[[1], []], [[2, 3]]], "int64", (None, None)),
        ([[["a"], []], [None, ["b", None]]], "str", (None, None)),
        ([np.ones((2, 3), ">i2"), np.ones((3, 2), "i2").T], "int16", (2, 3)),
        ([np.ones((1, 2), "f4"), np.ones((3, 4), "f4")], "float32", (None, None)),
        ([np.array(["a", "bc"])], "str", (None,)),
        ([range(2), collections.deque([5])], "int64", (None,)),
        ([enum.IntEnum("Kind", "A").A], "int64", ()),
    ],
)
def test_dtype_and_shape_follow_from_the_values(values, dtype, shape, trip):
    def listed(value):
        if isinstance(value, list | tuple | range | collections.deque):
            return list(map(listed, value))
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else value

    dataset = trip(values)
    assert (dataset.schema["x"].dtype, dataset.schema["x"].shape) == (dtype, shape)
    assert read_x(dataset.files) == listed(values)


def test_python_floats_are_float32_only_in_an_example(trip):
    assert read_x(trip([0.1], ending="tfrecord").files) == [np.float32(0.1)]
    assert read_x(trip([0.1], ending="cbf").files) == [[[0.1]]]


def test_dicts_are_json(trip):
    values = [{"a": np.arange(2), "é": None}, [{"b": 1}], None]
    assert read_x(trip(values).files) == [{"a": [0, 1], "é": None}, [{"b": 1}], None]


def test_picture_is_its_pixels(trip):
    assert read_x(trip([Image.fromarray(PIXELS)], unspool.image()).files) == [PIXELS.tolist()]
    with pytest.raises(TypeError, match="mode P"):
        trip([Image.fromarray(PIXELS).convert("P")])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, "a"], "str where earlier values have int64"),
        ([[1], 2], "dimensions"),
        ([2**53 + 1, 0.5], "exactly"),
        ([-1, 2**63], "does not fit"),
        ([{"a": 1}, "not JSON"], "JSON"),
    ],
)
def test_values_that_no_one_field_holds_are_refused(values, message, trip):
    with pytest.raises(unspool.Error, match=message) as caught:
        trip(values)
    assert (caught.value.field, caught.value.record) == ("x", 1)


@pytest.mark.parametrize("value", [{1}, np.datetime64("2020"), {"a": b"bytes"}, 2**64, "\ud800"])
def test_value_that_cannot_be_written_is_named(value, trip):
    with pytest.raises((TypeError, ValueError), match="field 'x'"):
        trip([value])


def test_list_that_holds_itself_is_refused(trip):
    endless = []
    endless.append(endless)
    with pytest.raises(unspool.LimitError, match="31 dimensions"):
        trip([endless])


@pytest.mark.parametrize("data", [{"x": [1]}, "a.tfrecord", [[1]], [{1: 2}], 5])
def test_data_that_is_no_records_is_refused(data, tmp_path):
    with pytest.raises(TypeError):
        unspool.write(tmp_path / "a.tar", data)
    assert not list(tmp_path.iterdir())


def test_array_may_change_once_it_is_written(tmp_path):
    array = np.zeros(2, np.int64)
    with unspool.Writer(tmp_path / "a.tfrecord") as writer:
        for array[0] in range(3):
            writer.write({"x": array})
    assert read_x(writer.files) == [[0, 0], [1, 0], [2, 0]]


@pytest.mark.parametrize("late", [{"x": np.ones(3, "f4")}, {"x": np.float64([0.1, 1])}, {"y": 1}])
def test_late_record_is_never_cut_or_rounded_to_fit_parquet(late, tmp_path):
    with pytest.raises(unspool.SchemaError, match="in fields=") as caught:
        unspool.write(tmp_path / "a.parquet", [*FIRST, late])
    assert (caught.value.record, caught.value.field) == (33, *late)


def test_declared_field_may_come_late(tmp_path):
    fields = {"ballast": "ballast", "y": unspool.tensor(dtype="int8", shape=(), default=None)}
    files = unspool.write(tmp_path / "a.parquet", [*FIRST, {"y": 1}], fields)
    assert read(files, ["y"]) == [{"y": None}] * 33 + [{"y": 1}]


@pytest.mark.parametrize(
    ("ending", "names"), [("tfrecord", ["x", "y"]), ("tar", ["x.npy", "y.cls"])]
)
def test_late_fields_and_lengths_where_no_schema_is_stated(ending, names, tmp_path):
    files = unspool.write(tmp_path / f"a.{ending}", [*FIRST, {"x": np.ones(3, "f4"), "y": 1}])
    assert [list(it.values()) for it in read(files, names)[-2:]] == [[[1, 1], None], [[1, 1, 1], 1]]


def test_fields_select_rename_cast_shape_and_fill(tmp_path):
    fields = {
        "b": "a",
        "small": unspool.tensor("a", dtype="uint8", default=9),
        "pairs": unspool.tensor("flat", shape=(None, 2)),
        "text": unspool.tensor(dtype="str", default="?"),
    }
    data = [{"a": 1, "flat": [1, 2, 3, 4], "text": b"t", "other": object()}, {}]
    files = unspool.write(tmp_path / "a.parquet", data, fields)
    assert pq.read_schema(files[0]).names == list(fields)
    assert read(files) == [
        {"b": 1, "small": 1, "pairs": [[1, 2], [3, 4]], "text": "t"},
        {"b": None, "small": 9, "pairs": [], "text": "?"},
    ]


@pytest.mark.parametrize(
    ("value", "declaration"),
    [
        (300, unspool.tensor(dtype="uint8")),
        (0.5, unspool.tensor(dtype="int64")),
        ([1, 2, 3], unspool.tensor(shape=(2,))),
        (np.ones((2, 3)), unspool.tensor(shape=(3, 2))),
        (b"\xff", unspool.tensor(dtype="str")),
        (None, unspool.tensor(dtype="int64", shape=())),
    ],
)
def test_value_that_contradicts_its_declaration_is_refused(value, declaration, trip):
    with pytest.raises(unspool.SchemaError) as caught:
        trip([value], declaration)
    assert (caught.value.field, caught.value.record) == ("x", 0)


def test_misspelt_field_is_refused(tmp_path):
    with pytest.raises(unspool.SchemaError, match='Did you mean "label"'):
        unspool.write(tmp_path / "a.tar", pa.table({"label": [1]}), ["lable"])
    with pytest.raises(unspool.SchemaError, match='Did you mean "label"'):
        unspool.write(tmp_path / "a.tar", [{"label": 1}], ["lable"])
    empty = {"tokns": unspool.tensor(dtype="int64", shape=(None,))}
    for data in [{"tokens": [1]}], pa.table({"tokens": [[1]]}), unspool.open(SAMPLE):
        with pytest.raises(unspool.SchemaError, match='Did you mean "tokens"'):
            unspool.write(tmp_path / "a.tar", data, empty)


@pytest.mark.parametrize("ending", ["tfrecord", "parquet"])
def test_records_are_written_back_by_their_schema(ending, tmp_path):
    dataset = unspool.open(SAMPLE)
    files = unspool.write(tmp_path / f"a.{ending}", iter(dataset), dataset.schema)
    assert read(files) == read(SAMPLE)


COLUMNS = {"id": [1, 2], "name": ["a", None], "tokens": [[1, 2], []]}


@pytest.mark.parametrize(
    "make", [pa.table, pl.DataFrame, pd.DataFrame, lambda it: duckdb.from_arrow(pa.table(it))]
)
def test_arrow_streams_of_other_libraries(make, tmp_path):
    files = unspool.write(tmp_path / "a.tfrecord", make(COLUMNS))
    assert read(files) == [
        {"id": 1, "name": b"a", "tokens": [1, 2]},
        {"id": 2, "name": None, "tokens": []},
    ]


def test_sliced_arrays_and_what_lies_under_nulls(tmp_path):
    lists = pa.ListArray.from_arrays(
        [0, 1, 3, 4], [9, 8, 7, 6], mask=pa.array([False, True, False])
    )
    table = pa.table({"l": lists, "b": [True, None, False], "s": ["a", "b", "c"]}).slice(1)
    files = unspool.write(tmp_path / "a.tfrecord", table)
    assert read(files) == [{"b": None, "l": None, "s": b"b"}, {"b": 0, "l": 6, "s": b"c"}]


def test_float64_column_is_not_rounded_in_silence(tmp_path):
    with pytest.raises(unspool.SchemaError, match='dtype="float32"') as caught:
        unspool.write(tmp_path / "a.tfrecord", pa.table({"price": [0.1]}))
    assert caught.value.field == "price"


def test_empty_table_keeps_its_columns(tmp_path):
    files = unspool.write(tmp_path / "a.parquet", pa.table(COLUMNS).slice(0, 0))
    assert pq.read_schema(files[0]).names == list(unspool.open(files).schema) == list(COLUMNS)


@pytest.mark.parametrize("values", [[2**24 + 1, 0.5], [0.5, 2**24 + 1]])
def test_a_large_integer_among_floats_is_not_rounded(tmp_path, values):
    with pytest.raises(unspool.SchemaError, match="float64"):
        unspool.write(tmp_path / "a.tfrecord", [{"x": value} for value in values])


@pytest.mark.parametrize("ending", ["tar", "parquet"])
def test_lists_of_dicts_may_be_empty(tmp_path, ending):
    values = [[], [{"a": 1}], None, [], [{"b": 2}, {}]]
    files = unspool.write(tmp_path / f"a.{ending}", [{"x": value, "n": 0} for value in values])
    name = "x.json" if ending == "tar" else "x"
    assert [record[name] for record in unspool.open(files)] == values


def test_keys_of_json_stay_what_they_are(tmp_path):
    with pytest.raises((TypeError, unspool.SchemaError), match="would become a str"):
        unspool.write(tmp_path / "a.tar", [{"x": {"a": [{1: 2}]}}])


ENCODED = {
    "tensor_proto": unspool.tensor(encoding="tensor_proto"),
    "npy": unspool.tensor(encoding="npy"),
    "raw": unspool.raw(dtype="uint8", shape=PIXELS.shape),
    "image": unspool.image(),
}


@pytest.mark.parametrize("as_recipe", [False, True])
@pytest.mark.parametrize("wanted", ENCODED)
@pytest.mark.parametrize("stored", ENCODED)
def test_another_encoding_encodes_the_values_again(stored, wanted, as_recipe, trip, tmp_path):
    dataset = trip([PIXELS], ENCODED[stored])
    data = unspool.mix([dataset]) if as_recipe else dataset
    written = unspool.open(unspool.write(tmp_path / "again.parquet", data, {"x": ENCODED[wanted]}))
    assert written.schema["x"].encoding == wanted
    assert [record["x"].tolist() for record in written] == [PIXELS.tolist()]


def test_raw_elements_are_cast_to_a_declared_dtype(trip, tmp_path):
    dataset = trip([np.arange(4, dtype=np.uint8)], unspool.raw(dtype="uint8", shape=(None,)))
    fields = {"x": unspool.raw(dtype="float32", shape=(None,))}
    (record,) = unspool.open(unspool.write(tmp_path / "again.parquet", dataset, fields))
    assert (record["x"].dtype, record["x"].tolist()) == (np.float32, [0, 1, 2, 3])


def test_documents_are_never_stored_under_another_encoding(trip, tmp_path):
    documents = [{"a": [1, 2.5]}, None, {"b": "é"}]
    dataset = trip(documents, unspool.tensor(encoding="msgpack", default=None))
    assert dataset.schema["x"].encoding == "msgpack"
    assert [record["x"] for record in dataset] == documents
    with pytest.raises(unspool.SchemaError, match="msgpack, which cannot be stored as npy"):
        unspool.write(tmp_path / "again.parquet", dataset, {"x": ENCODED["npy"]})


@pytest.mark.parametrize(("indices", "values"), [([1, None], [1.0, 2.0]), ([1, 2], [1.0, None])])
def test_none_in_a_sparse_vector_is_refused(indices, values, tmp_path):
    records = [{"x/indices": [indices], "x/values": [values]}]
    with pytest.raises(unspool.SchemaError, match="an item of its list is missing"):
        unspool.write(tmp_path / "a.parquet", records, {"x": unspool.sparse(dim=4)})


def test_huge_declared_shape_is_refused(trip):
    with pytest.raises(unspool.LimitError, match="past the limit"):
        trip([None], unspool.tensor(dtype="int8", shape=(2**40, 2**40), default=None))


def test_json_is_what_python_would_write(tmp_path):
    ordered = collections.OrderedDict(a=1, b=2)
    ordered.move_to_end("a")
    value = {
        "numbers": [0, -(2**70), 2**63, True, 1e16, 1e-5, 0.1, -0.0, np.nan, np.inf, -np.inf],
        "others": (None, {}, [], ordered, enum.IntEnum("Size", "S")(1), np.float64(1.5)),
        'é"\n': "\\\x00\x1f\x7f\u2028😀",
    }
    [path] = unspool.write(tmp_path / "a.tar", [{"json": value}])
    [record] = unspool.open(path, decode=False)
    assert record["json"] == json.dumps(value, ensure_ascii=False).encode()
    with pytest.raises(TypeError, match="cannot hold a longdouble"):
        unspool.write(tmp_path / "b.tar", [{"json": {"x": np.longdouble(1)}}])
    value["itself"] = value
    with pytest.raises(ValueError, match="contains itself"):
        unspool.write(tmp_path / "b.tar", [{"json": value}])


def test_float16_is_rounded_as_numpy_does(tmp_path):
    halves = np.arange(0x7BFF, dtype="uint16").view("float16").astype("float64")
    ties = (halves[1:] + halves[:-1]) / 2
    values = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [1e-300]])
    values = np.concatenate([values, -values])
    [path] = unspool.write(tmp_path / "a.parquet", [{"x": values}])
    [record] = unspool.open(path, {"x": unspool.tensor(dtype="float16")})
    assert record["x"].tobytes() == values.astype("float16").tobytes()


def test_parquet_has_dictionaries_only_where_values_repeat(tmp_path):
    random, count = np.random.default_rng(0), 30_000
    ends = np.cumsum([0, *random.integers(0, 40, count)])
    tokens = random.integers(0, 500, ends[-1], "int16")
    table = pa.table(
        {
            "id": np.arange(count),
            "label": np.arange(count) % 7,
            "tokens": pa.ListArray.from_arrays(ends, tokens, mask=pa.array(np.diff(ends) == 0)),
            "vector": pa.FixedSizeListArray.from_arrays(random.random(16 * count, "float32"), 16),
        }
    )
    [path] = unspool.write(tmp_path / "a.parquet", table)
    assert pq.read_table(path).equals(table)
    group = pq.read_metadata(path).row_group(0)
    assert [group.column(n).has_dictionary_page for n in range(4)] == [False, True, True, False]
