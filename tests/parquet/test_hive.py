"""Hive partitions: columns in the names of folders."""

import datetime
import pickle

import pyarrow as pa
import pyarrow.dataset as pds
import pyarrow.parquet as pq
import pytest

import unspool
from helpers import read, read_ids, read_until_error

LANGS = ["en", "a/b c=é%", None]
TABLE = pa.table(
    {
        "id": range(60),
        "lang": [LANGS[n % 3] for n in range(60)],
        "year": pa.array([2023 + n % 2 for n in range(60)], pa.int32()),
    }
)


@pytest.fixture(params=["parquet", "ipc"])
def folder(tmp_path, request):
    folder = tmp_path / "run=7" / "table"
    keys = {"partitioning": ["lang", "year"], "partitioning_flavor": "hive"}
    pds.write_dataset(TABLE, folder, format=request.param, **keys)
    return folder


def by_id(records):
    return sorted(records, key=lambda record: record["id"])


def put(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def test_folders_give_the_columns_that_were_partitioned_by(folder, tmp_path):
    for source in folder, f"{folder}/*/*/*", sorted(folder.glob("*/*/*")):
        assert by_id(read(source)) == TABLE.to_pylist()
    dataset = unspool.open(folder)
    assert [field.dtype for field in dataset.schema.values()] == ["int64", "str", "int32"]
    parts = [pickle.loads(pickle.dumps(part)) for part in dataset.partitions(6)]
    assert by_id(row for part in parts for row in pa.table(part).to_pylist()) == TABLE.to_pylist()
    shuffled = unspool.write(tmp_path / "out.parquet", unspool.Loader(dataset, 7, shuffle=True))
    assert by_id(pq.read_table(shuffled[0]).to_pylist()) == TABLE.to_pylist()
    # Now from the indexes.
    assert by_id(read(folder)) == TABLE.to_pylist()
    assert list(unspool.open(folder / "lang=en").schema) == ["id", "year"]
    year = {"y": unspool.tensor("year", dtype="float32", shape=())}
    assert {record["y"] for record in read(folder, year)} == {2023.0, 2024.0}


@pytest.mark.parametrize(
    ("conditions", "passes", "files"),
    [
        ({"lang": "en"}, lambda n: n % 3 == 0, 2),
        ([("lang", "==", None), ("year", ">", 2023)], lambda n: n % 6 == 5, 1),
        ([("lang", "!=", "en"), ("id", "<", 9)], lambda n: n % 3 == 1 and n < 9, 2),
        ([[("year", "==", 2023)], [("id", "==", 1)]], lambda n: n % 2 == 0 or n == 1, 6),
        ({"lang": "fr"}, lambda n: False, 1),
    ],
)
def test_a_filter_leaves_files_unopened(folder, conditions, passes, files):
    dataset = unspool.open(folder, ["id"]).filter(conditions)
    assert len(dataset.files) == files
    for path in folder.glob("*/*/*"):
        if str(path) not in dataset.files:
            path.unlink()
    expected = list(filter(passes, range(60)))
    for each in dataset, pickle.loads(pickle.dumps(dataset)), dataset.indexed():
        assert sorted(record["id"] for record in each) == expected


def test_a_filter_keeps_to_a_slice(folder):
    whole = read(folder, split="all[15:45]")
    kept = unspool.open(folder, split="all[15:45]").filter({"year": 2024})
    assert [it["id"] for it in kept] == [it["id"] for it in whole if it["year"] == 2024]


@pytest.mark.parametrize(
    ("names", "dtype", "values"),
    [
        (["-1", "07"], "int32", [-1, 7]),
        (["1", "5000000000"], "int64", [1, 5_000_000_000]),
        (["07", "x"], "str", ["07", "x"]),
        (["2024-01-02", "2024-01-03"], "str", ["2024-01-02", "2024-01-03"]),
    ],
)
def test_types(tmp_path, names, dtype, values):
    for name in names:
        put(tmp_path / f"k={name}" / "a.parquet", id=[1])
    assert unspool.open(tmp_path).schema["k"].dtype == dtype
    assert [record["k"] for record in read(tmp_path)] == values


def test_a_stored_column_wins(tmp_path):
    put(tmp_path / "k=1/a.parquet", id=[0, 1], k=["x", None])
    put(tmp_path / "k=2/a.parquet", id=[2], k=["y"])
    assert [record["k"] for record in read(tmp_path)] == ["x", None, "y"]
    assert [it["id"] for it in unspool.open(tmp_path).filter({"k": "y"})] == [2]
    assert read_ids(tmp_path) == [0, 1, 2]


def test_a_folder_above_the_opened_one_gives_no_value(tmp_path):
    put(tmp_path / "k=old/table/k=1/a.parquet", id=[0])
    put(tmp_path / "k=old/table/rest.parquet", id=[1])
    dataset = unspool.open(tmp_path / "k=old/table")
    for each in dataset, pickle.loads(pickle.dumps(dataset)):
        assert list(each) == [{"id": 0, "k": 1}, {"id": 1, "k": None}]
        assert [it["id"] for it in each.filter([("k", "==", None)])] == [1]


@pytest.mark.parametrize(
    ("stored", "name", "named"),
    [
        ("x", "y", "y"),
        ("x", "07", "07"),
        (1, "2", 2),
        (1.5, "2.5", 2.5),
        (False, "True", True),
        (datetime.date(2024, 1, 1), "2024-01-02", datetime.date(2024, 1, 2)),
    ],
)
def test_a_file_without_the_stored_column_has_its_folders_value(tmp_path, stored, name, named):
    put(tmp_path / "in/k=0/a.parquet", id=[0, 1], k=[stored, None])
    put(tmp_path / f"in/k={name}/a.parquet", id=[2])
    put(tmp_path / "in/rest.parquet", id=[3])
    dataset, expected = unspool.open(tmp_path / "in"), [stored, None, named, None]
    assert pa.table(dataset)["k"].to_pylist() == expected
    [shuffled] = unspool.write(tmp_path / "out.parquet", unspool.Loader(dataset, 3))
    assert pq.read_table(shuffled).sort_by("id")["k"].to_pylist() == expected
    assert [it["id"] for it in dataset.filter({"k": list(dataset)[2]["k"]})] == [2]
    assert [it["id"] for it in dataset.filter([("k", "==", None)])] == [1, 3]


def test_a_folder_of_another_type_than_the_stored_column_is_an_error(tmp_path):
    put(tmp_path / "k=a/a.parquet", id=[0], k=[1])
    put(tmp_path / "k=b/a.parquet", id=[1])
    records, error = read_until_error(tmp_path)
    assert (records, error.field) == ([{"id": 0, "k": 1}], "k")
    assert 'its folder has "b"' in str(error)


@pytest.mark.parametrize("stored", [2, 5, None])
def test_a_file_beyond_the_sample_must_agree_with_its_folder(tmp_path, stored):
    put(tmp_path / "k=1/a.parquet", id=[0])
    put(tmp_path / "k=2/a.parquet", id=[1, 2], k=[2, stored])
    # With all fields declared, only the first file is looked at.
    fields = {name: unspool.tensor(dtype="int64", shape=(), default=None) for name in ["id", "k"]}
    records, error = read_until_error(tmp_path, fields)
    assert [it["k"] for it in records] == ([1, 2, 2] if stored == 2 else [1, 2])
    assert stored == 2 or 'infer="all"' in str(error)
    exact = unspool.open(tmp_path, fields, infer="all")
    assert [it["k"] for it in exact] == [1, 2, stored]
    assert [it["id"] for it in exact.filter([("k", "==", stored)])][-1] == 2
