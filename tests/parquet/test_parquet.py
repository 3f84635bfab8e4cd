"""Reading Parquet files that other programs wrote."""

import datetime
import decimal
import gzip
import pickle
import warnings
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import unspool
from command import run
from helpers import ids, read, read_ids, read_until_error, read_x, unbatch
from written import PIXELS, image_file, members


@pytest.fixture
def parquet(tmp_path):
    def parquet(columns, name="a.parquet", **options):
        pq.write_table(pa.table(columns), tmp_path / name, **options)
        return tmp_path / name

    return parquet


TABLE = pa.table(
    {
        "id": range(3000),
        "name": [None if n % 7 == 0 else f"n{n % 50}" for n in range(3000)],
        "tokens": [None if n % 5 == 0 else list(range(n % 4)) for n in range(3000)],
    }
)


@pytest.mark.parametrize(
    ("kind", "values", "dtype", "shape"),
    [
        (pa.bool_(), [True, None, False], "bool", ()),
        (pa.int8(), [-128, None], "int8", ()),
        (pa.uint64(), [2**64 - 1], "uint64", ()),
        (pa.float16(), [0.5], "float16", ()),
        (pa.string_view(), ["é", "", None], "str", ()),
        (pa.binary(2), [b"ab", None], "bytes", ()),
        (pa.dictionary(pa.int8(), pa.string()), ["a", None, "a"], "str", ()),
        (pa.null(), [None], "bytes", ()),
        (pa.list_(pa.int32()), [[1], [], None], "int32", (None,)),
        (pa.list_(pa.int32()), [[1, None]], "int32", (None,)),
        (pa.list_(pa.float32(), 2), [[1, 2], [3, 4]], "float32", (2,)),
        (pa.list_(pa.string(), 2), [["a", "b"]], "str", (2,)),
        (pa.large_list(pa.list_(pa.int8(), 2)), [[[1, 2]], []], "int8", (None, 2)),
        (pa.list_(pa.list_(pa.binary())), [[[b"a"], [], None], None], "bytes", (None, None)),
    ],
)
def test_types(kind, values, dtype, shape, parquet):
    path = parquet({"x": pa.array(values, kind)})
    field = unspool.open(path).schema["x"]
    assert (field.dtype, field.shape) == (dtype, shape)
    assert read_x(path) == values


def test_times_are_integers_and_decimals_are_text(parquet, tmp_path):
    columns = {
        "day": [datetime.date(1970, 1, 3)],
        "moment": pa.array([1500], pa.timestamp("ms", "UTC")),
        "price": [decimal.Decimal("1.10")],
    }
    path = parquet(columns)
    assert read(path) == [{"day": 2, "moment": 1500, "price": "1.10"}]
    [copy] = unspool.write(tmp_path / "b.parquet", unspool.open(path, ["day", "moment"]))
    assert pq.read_table(copy) == pq.read_table(path, columns=["day", "moment"])


def test_structs_and_maps_give_a_field_for_each_member(parquet):
    columns = {
        "box": [{"x": 1, "of": {"name": "a"}}, None],
        "things": [[{"n": 1}, {"n": 2}], []],
        "counts": pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int8())),
    }
    assert read(parquet(columns)) == [
        {
            "box/of/name": "a",
            "box/x": 1,
            "counts/key": ["a"],
            "counts/value": [1],
            "things/n": [1, 2],
        },
        {
            "box/of/name": None,
            "box/x": None,
            "counts/key": None,
            "counts/value": None,
            "things/n": [],
        },
    ]


@pytest.mark.parametrize(
    "options",
    [
        *({"compression": it} for it in ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]),
        {"data_page_version": "2.0", "write_page_index": True, "write_page_checksum": True},
        {"store_schema": False, "write_statistics": False, "use_dictionary": False},
    ],
    ids=str,
)
def test_ways_of_storing(options, parquet):
    path = parquet(TABLE, row_group_size=700, data_page_size=500, **options)
    assert read(path) == TABLE.to_pylist()


def test_files_of_duckdb_and_polars(tmp_path):
    duckdb.from_arrow(TABLE).to_parquet(str(tmp_path / "a.parquet"))
    pl.DataFrame(TABLE).write_parquet(tmp_path / "b.parquet")
    assert read(tmp_path) == TABLE.to_pylist() * 2


@pytest.mark.parametrize(("size", "threads"), [(1, 1), (333, 3), (5000, 2)])
def test_batches_run_across_row_groups_and_files(size, threads, parquet):
    paths = [parquet(TABLE, "a", row_group_size=700), parquet(TABLE[:0], "b"), parquet(TABLE, "c")]
    assert unbatch(unspool.open(paths, threads=threads).batches(size)) == TABLE.to_pylist() * 2


def test_row_group_of_many_blocks(parquet):
    dataset = unspool.open(parquet({"id": np.arange(300_000)}), threads=3)
    found = np.concatenate([batch["id"] for batch in dataset.batches(999)])
    np.testing.assert_array_equal(found, np.arange(300_000))


def test_the_rest_of_the_interface(parquet):
    path = parquet(TABLE, row_group_size=700)
    dataset = unspool.open(path)
    assert dataset.count() == 3000
    assert ids(dataset.filter({"name": "n3", "id": {3, 4, 53}})) == [3, 53]
    assert pa.table(pickle.loads(pickle.dumps(dataset))).to_pylist() == TABLE.to_pylist()
    assert "parquet" in run("inspect", path)[0]
    assert (
        run("cat", "-", "--select", "id", "--limit", 1, stdin=path.read_bytes())[0] == '{"id":0}\n'
    )
    path.write_bytes(gzip.compress(path.read_bytes()))
    assert read_ids(path) == list(range(3000))


def test_declarations(parquet):
    path = parquet({"flat": [[1, 2, 3, 4], None], "blob": [b"\1\0\2\0", b""], "n": [2, 0]})
    fields = {
        "pairs": unspool.tensor("flat", dtype="float32", shape=(None, 2)),
        "square": unspool.tensor("flat", shape=(2, 2), default=0),
        "raw": unspool.raw("blob", dtype="int16", shape=("n",)),
        "absent": unspool.tensor(dtype="int8", shape=(), default=5),
    }
    assert read(path, fields) == [
        {"pairs": [[1, 2], [3, 4]], "square": [[1, 2], [3, 4]], "raw": [1, 2], "absent": 5},
        {"pairs": [], "square": [[0, 0], [0, 0]], "raw": [], "absent": 5},
    ]


def test_files_that_differ(parquet):
    first = parquet({"x": pa.array([1], pa.int8()), "a": [1]}, "a")
    assert read([first, parquet({"x": [0.5]}, "b")]) == [{"a": 1, "x": 1}, {"a": None, "x": 0.5}]
    found, error = read_until_error([first, parquet({"x": ["text"]}, "c")])
    assert (len(found), type(error), error.field) == (1, unspool.SchemaError, "x")


def test_images_and_labels_of_hugging_face(tmp_path):
    import datasets

    features = datasets.Features(
        image=datasets.Image(),
        pages=datasets.List(datasets.Image()),
        label=datasets.ClassLabel(names=["cat", "dog"]),
    )
    file = {"bytes": image_file("PNG"), "path": "a.png"}
    columns = {"image": [file, None], "pages": [[file, file], []], "label": [1, 0]}
    datasets.Dataset.from_dict(columns, features).to_parquet(tmp_path / "a.parquet")
    dataset = unspool.open(tmp_path / "a.parquet")
    assert list(dataset.schema["label"].class_names) == ["cat", "dog"]
    pixels = PIXELS.tolist()
    assert read(dataset.files) == [
        {
            "image": pixels,
            "image/path": "a.png",
            "label": 1,
            "pages": [pixels] * 2,
            "pages/path": ["a.png"] * 2,
        },
        {"image": None, "image/path": None, "label": 0, "pages": [], "pages/path": []},
    ]
    small = unspool.open(dataset.files, {"image": unspool.image(size=(2, 2), default=0)})
    assert next(small.batches(2))["image"].shape == (2, 2, 2, 3)
    run("convert", *dataset.files, tmp_path / "a.tar", "--select", "image,cls=label")
    assert members(tmp_path / "a.tar") == {
        "000000000.image.png": file["bytes"],
        "000000000.cls": b"1",
        "000000001.cls": b"0",
    }


@pytest.fixture
def damaged(parquet):
    """A wrong byte in `name`, in the second of three row groups."""
    path = parquet(TABLE, row_group_size=1000, write_page_checksum=True, compression="none")
    chunk, data = pq.read_metadata(path).row_group(1).column(1), bytearray(path.read_bytes())
    data[chunk.dictionary_page_offset + chunk.total_compressed_size - 9] ^= 1
    path.write_bytes(data)
    return path


def test_wrong_checksum_comes_after_the_good_rows(damaged):
    found, error = read_until_error(damaged)
    assert ids(found) == list(range(1000))
    assert (type(error), error.record, error.field) == (unspool.CorruptError, 1000, "name")
    assert "checksum" in str(error)


def test_other_columns_are_not_read(damaged):
    assert read_ids(damaged, fields=["id", "tokens"]) == list(range(3000))


@pytest.mark.parametrize("size", [7, 5000])
def test_skipping_loses_the_row_group_and_says_so_once(size, damaged):
    dataset = unspool.open(damaged, on_error="skip")
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        assert ids(unbatch(dataset.batches(size))) == [*range(1000), *range(2000, 3000)]
    [loss] = dataset.skipped
    assert (loss.record, len(warned)) == (1000, 1)
    assert "records 1000 to 1999" in str(loss)


def test_file_cut_anywhere_is_an_error(parquet):
    path = parquet(TABLE[:5])
    data = path.read_bytes()
    for size in range(4, len(data), 7):
        path.write_bytes(data[:size])
        assert isinstance(read_until_error(path)[1], unspool.CorruptError), size


def test_value_past_the_limit(parquet):
    found, error = read_until_error(
        parquet({"x": [b"a", bytes(2000)]}), limits={"value_size": 1000}
    )
    assert (found, type(error), error.record) == ([{"x": b"a"}], unspool.LimitError, 1)


def test_note_that_another_program_has_outdated_is_passed_over(tmp_path):
    [path] = unspool.write(tmp_path / "a.parquet", [{"x": 1}])
    field = pq.read_schema(path).field("x")
    pq.write_table(
        pa.table({"x": [["a"]]}, pa.schema([field.with_type(pa.list_(pa.string()))])), path
    )
    assert read_x(path) == [["a"]]


def test_a_wrong_byte_in_any_written_page_is_found(tmp_path):
    [path] = unspool.write(tmp_path / "a.parquet", TABLE)
    assert pq.read_table(path, page_checksum_verification=True).to_pylist() == TABLE.to_pylist()
    group, data = pq.read_metadata(path).row_group(0), Path(path).read_bytes()
    for chunk in map(group.column, range(group.num_columns)):
        end = (chunk.dictionary_page_offset or chunk.data_page_offset) + chunk.total_compressed_size
        for at in [end - 1, chunk.data_page_offset - 1][: 1 + chunk.has_dictionary_page]:
            Path(path).write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
            assert "checksum" in str(read_until_error(path)[1])
            with pytest.raises(OSError, match="CRC"):
                pq.read_table(path, page_checksum_verification=True)


def test_a_dictionary_at_offset_zero_is_none(parquet):
    """Some writers say so of a column that has no dictionary."""
    path = parquet({"x": [1, 2, 3]}, use_dictionary=False, write_statistics=False)
    data = path.read_bytes()
    size = int.from_bytes(data[-8:-4], "little")
    # In Thrift: field 9 (a first page at offset 4) and the tag of field 13. Field 11 goes between.
    footer = data[-8 - size : -8].replace(b"\x26\x08\x49", b"\x26\x08\x26\x00\x29")
    path.write_bytes(data[: -8 - size] + footer + len(footer).to_bytes(4, "little") + b"PAR1")
    assert pq.read_metadata(path).row_group(0).column(0).dictionary_page_offset == 0
    assert read_x(path) == [1, 2, 3]
