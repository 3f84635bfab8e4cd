"""The Arrow stream, as pyarrow, pandas, Polars and DuckDB see it."""

import gc
import struct

import duckdb
import polars as pl
import pyarrow as pa
import pytest

import unspool
from helpers import NO_KIND, SAMPLE, column, example, frames, ints, numbered, read, step_column
from unspool import raw, tensor


def table_of(source, fields=None, **options):
    table = pa.table(unspool.open(source, fields, **options))
    table.validate(full=True)
    return table


@pytest.mark.parametrize(
    ("payloads", "declared", "arrow_type", "values"),
    [
        (column(2**62 + 1, None), "x", pa.int64(), [2**62 + 1, None]),
        (column(0.5), "x", pa.float32(), [0.5]),
        (column(200), tensor(dtype="uint8"), pa.uint8(), [200]),
        (column(0.5), tensor(dtype="float16"), pa.float16(), [0.5]),
        (column(1, 0, None), tensor(dtype="bool", default=None), pa.bool_(), [True, False, None]),
        (column(b"a\0", b"", None), "x", pa.large_binary(), [b"a\0", b"", None]),
        (column(NO_KIND), "x", pa.large_binary(), [None]),
        (column("é".encode()), tensor(dtype="str"), pa.large_string(), ["é"]),
        (column([1, 2], None), "x", pa.list_(pa.int64(), 2), [[1, 2], None]),
        (
            column([1, 2, 3, 4]),
            tensor(shape=(2, 2)),
            pa.list_(pa.list_(pa.int64(), 2), 2),
            [[[1, 2], [3, 4]]],
        ),
        (column(1, ints(), None), "x", pa.large_list(pa.int64()), [[1], [], None]),
        (column([b"a", b""], None), "x", pa.large_list(pa.large_binary()), [[b"a", b""], None]),
        (
            step_column([[1, 2], [3, 4]], []),
            "x",
            pa.large_list(pa.list_(pa.int64(), 2)),
            [[[1, 2], [3, 4]], []],
        ),
        (
            step_column([1, [2, 3], NO_KIND], None),
            "x",
            pa.large_list(pa.large_list(pa.int64())),
            [[[1], [2, 3], None], None],
        ),
    ],
)
def test_field(write, payloads, declared, arrow_type, values):
    table = table_of(write(payloads), {"x": declared})
    assert table.schema.field("x").type == arrow_type
    assert table["x"].to_pylist() == values


def test_variable_shape_tensor(write):
    payloads = [example({"x": b"\1\2", "h": 1, "w": 2}), example({"x": b"\3\4\5", "h": 3, "w": 1})]
    table = table_of(write(payloads), {"x": raw(dtype="uint8", shape=("h", "w"))})
    assert table.schema.field("x").type.extension_name == "arrow.variable_shape_tensor"
    assert table["x"].to_pylist() == [
        {"data": [1, 2], "shape": [1, 2]},
        {"data": [3, 4, 5], "shape": [3, 1]},
    ]


def test_complex_is_a_pair_of_floats(write):
    table = table_of(
        write(column(struct.pack("<2f", 1, 2))), {"x": raw(dtype="complex64", shape=())}
    )
    assert table["x"].to_pylist() == [[1.0, 2.0]]


@pytest.mark.parametrize("memory", [1, 5000, None])
def test_table_equals_the_records_and_outlives_the_dataset(memory):
    table = table_of(SAMPLE, memory=memory)
    gc.collect()
    assert table.column_names == list(unspool.open(SAMPLE).schema)
    assert table.to_pylist() == read(SAMPLE)


def test_empty_dataset_keeps_its_declared_columns(write):
    table = table_of(write([]), {"x": tensor(dtype="int32", shape=(), default=0)})
    assert (table.num_rows, table.schema.types) == (0, [pa.int32()])


def test_large_dataset_streams_in_pieces(large):
    sizes = [batch.num_rows for batch in pa.RecordBatchReader.from_stream(unspool.open(large))]
    assert sum(sizes) == 1100
    assert len(sizes) > 1


def test_damage_reaches_the_consumer_after_the_good_records(write):
    path = write(frames(numbered(0, 5))[:-1], "cut.tfrecord")
    found = []
    with pytest.raises((pa.ArrowException, OSError), match=r"cut\.tfrecord"):
        for batch in pa.RecordBatchReader.from_stream(unspool.open(path)):
            found += batch["id"].to_pylist()
    assert found == [0, 1, 2, 3]


def test_pandas():
    frame = table_of(SAMPLE).to_pandas()
    records = read(SAMPLE)
    assert frame["text"].tolist() == [record["text"] for record in records]
    assert frame["price"].isna().tolist() == [record["price"] is None for record in records]


def test_polars():
    assert pl.DataFrame(unspool.open(SAMPLE)).to_dicts() == read(SAMPLE)


def test_duckdb():
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.register("reviews", unspool.open(SAMPLE))
        query = "select id, price, text, tags, tokens, embedding[8] from reviews order by id"
        found = connection.sql(query).fetchall()
    assert found == [
        (r["id"], r["price"], r["text"], r["tags"], r["tokens"], r["embedding"][7])
        for r in read(SAMPLE)
    ]
