"""Dictionary columns: an ordered one keeps its order, and the values that no row has."""

import pickle

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import unspool
from command import run

SIZES = ["small", "medium", "unused", "large"]


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ordered(keys, values=SIZES, kind="int8"):
    column = pa.DictionaryArray.from_arrays(pa.array(keys, kind), values, ordered=True)
    return pa.table({"id": range(len(keys)), "size": column})


def store(table, name):
    if name.endswith("parquet"):
        pq.write_table(table, name, row_group_size=3)
    else:
        with pa.ipc.new_file(name, table.schema) as writer:
            writer.write_table(table, 3)
    return name


def load(name):
    return pq.read_table(name) if name.endswith("parquet") else pa.ipc.open_file(name).read_all()


def assert_same(found, table):
    found.validate(full=True)
    assert found.schema == table.schema
    assert found.to_pylist() == table.take(found["id"]).to_pylist()
    expected = table["size"].chunk(0).dictionary
    assert all(chunk.dictionary == expected for chunk in found["size"].chunks)


@pytest.mark.parametrize("source", ["a.parquet", "a.arrow"])
@pytest.mark.parametrize("target", ["b.parquet", "b.arrow"])
def test_the_order_is_kept(source, target):
    table = ordered([3, None, 0, 1, 3, 3, None])
    run("convert", store(table, source), target)
    assert len(load(target)) == 7
    assert_same(load(target), table)
    run("index", source)
    dataset = pickle.loads(pickle.dumps(unspool.open(source)))
    assert_same(pa.table(dataset), table)
    nulls = dataset.filter([("size", "==", None)])
    for data in table, unspool.Loader(dataset, 2), dataset.filter({"size": "large"}), nulls:
        unspool.write(target, data, overwrite=True)
        assert_same(load(target), table)
        assert_same(pa.table(unspool.open(target)), table)


@pytest.mark.parametrize("count", [1, 256, 257, 70_000])
@pytest.mark.parametrize("nullable", [False, True])
def test_other_readers_get_the_values_of_many_pages(count, nullable):
    keys = np.random.default_rng(0).integers(count, size=45_003).tolist()
    keys = [None if nullable and n % 7 == 0 else key for n, key in enumerate(keys)]
    table = ordered(keys, [f"v{n}" for n in range(count)], "int32")
    table = table.cast(table.schema.set(1, table.schema.field(1).with_nullable(nullable)))
    unspool.write("a.parquet", table)
    expected = table["size"].to_pylist()
    assert pq.read_table("a.parquet", page_checksum_verification=True) == table
    assert pl.read_parquet("a.parquet")["size"].to_list() == expected
    assert [it for (it,) in duckdb.sql("select size from 'a.parquet'").fetchall()] == expected
    assert unspool.open("a.parquet").indexed()[44_000]["size"] == expected[44_000]


def test_files_that_disagree_about_the_order_give_none():
    paths = [store(ordered([0]), "0.parquet"), store(ordered([0], SIZES[::-1]), "1.parquet")]
    column = pa.table(unspool.open(paths))["size"]
    assert (column.type.ordered, column.to_pylist()) == (False, ["small", "large"])


def test_an_enum_of_polars():
    frame = pl.DataFrame({"size": pl.Series(["large"] * 4 + ["small", None], dtype=pl.Enum(SIZES))})
    frame.write_parquet("a.parquet", row_group_size=2)
    run("convert", "a.parquet", "b.parquet")
    found = pl.read_parquet("b.parquet")
    assert (found.schema, found.rows()) == (frame.schema, frame.rows())


def test_polars_reads_a_growing_dictionary_only_from_a_stream():
    names = [f"v{n // 1000}" for n in range(9000)]
    table = pa.table({"name": pa.array(names).dictionary_encode(), "blob": [bytes(1000)] * 9000})
    for name in "a.arrow", "a.arrows":
        unspool.write(name, table)
    assert load("a.arrow")["name"].to_pylist() == names
    assert pl.read_ipc_stream("a.arrows")["name"].to_list() == names
    with pytest.raises(pl.exceptions.ComputeError, match="delta"):
        pl.read_ipc("a.arrow")
