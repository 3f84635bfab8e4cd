"""Pages of single numbers, which a scan decodes straight into its batches, against pyarrow."""

import warnings

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import unspool
from helpers import read_until_error, unbatch

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
DTYPES = [*INTEGERS, "bool", "float32", "float64"]


def random_column(rng, dtype, rows):
    """Each kind gives Snappy other elements. Nulls come in stretches, so some pages have none."""
    values = [
        rng.integers(0, 2**64, rows, "uint64"),
        rng.integers(0, 2 ** rng.integers(1, 34), rows, "uint64"),
        2**50 + np.arange(rows, dtype="uint64") * rng.choice([1, 1000]).astype("uint64"),
        np.repeat(rng.integers(0, 2**64, rows, "uint64"), rng.integers(2, 99))[:rows],
    ][rng.integers(4)]
    shares = np.repeat(rng.choice([0, 0, 0.3, 1], 5) * rng.integers(2), rows // 5 + 1)[:rows]
    values = (values % 2 if dtype == "bool" else values).astype(dtype)
    return pa.array(values, mask=rng.random(rows) < shares)


def write_numbers(rng, path, rows, **options):
    columns = {dtype: random_column(rng, dtype, rows) for dtype in DTYPES}
    fields = [
        pa.field(name, it.type, it.null_count > 0 or rng.random() < 0.5)
        for name, it in columns.items()
    ]
    table = pa.table({"id": np.arange(rows)} | columns, pa.schema([("id", pa.int64()), *fields]))
    pq.write_table(
        table,
        path,
        compression=str(rng.choice(["snappy", "snappy", "zstd", "none"])),
        row_group_size=int(rng.choice([rows // 2 + 1, rows])),
        use_dictionary=bool(rng.integers(2)),
        dictionary_pagesize_limit=int(rng.choice([200, 1 << 20])),
        max_rows_per_page=int(rng.choice([rows // 97 + 1, rows // 7, 20_000])),
        write_batch_size=int(rng.choice([13, 1024])),
        data_page_version=str(rng.choice(["1.0", "2.0"])),
        **options,
    )
    return table


def assert_batches(batches, table):
    done = 0
    for batch in batches:
        part = table.slice(done, len(batch["id"]))
        for name, found in batch.items():
            expected = part[name.removeprefix("again_")]
            np.testing.assert_array_equal(np.ma.getmaskarray(found), expected.is_null())
            np.testing.assert_array_equal(np.ma.compressed(found), expected.drop_null())
        done += len(part)
    assert done == len(table)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(24))
def test_every_way_of_reading_gives_what_was_written(seed, tmp_path):
    rng, path = np.random.default_rng(seed), tmp_path / "a.parquet"
    rows = int(rng.choice([333, 5000, 45_000]))
    table = write_numbers(rng, path, rows)
    dataset = unspool.open(path, threads=int(rng.choice([1, 3])))
    for size in rows // 11, rows // 3, 20_000:
        assert_batches(dataset.batches(size), table)
    assert pa.table(dataset).equals(table)
    twice = {start + name: name for name in table.column_names for start in ("", "again_")}
    assert_batches(unspool.open(path, twice).batches(rows), table)
    name = str(rng.choice(INTEGERS))
    assert pa.table(dataset.filter([(name, "==", None)])).equals(
        table.filter(table[name].is_null())
    )
    low = pc.field(name) < pa.scalar(99, name)
    assert_batches(dataset.filter([(name, "<", 99)]).batches(rows // 3), table.filter(low))
    shuffled = list(unspool.Loader(dataset, rows // 3, last="keep"))
    order = np.concatenate([batch["id"] for batch in shuffled])
    assert sorted(order) == list(range(rows))
    assert_batches(shuffled, table.take(order))
    if rows < 1000:
        assert read_until_error(path) == (table.to_pylist(), None)


@pytest.mark.parametrize("seed", range(8))
def test_a_wrong_byte_in_a_page_with_a_checksum_gives_no_wrong_row(seed, tmp_path):
    rng, path = np.random.default_rng(seed), tmp_path / "a.parquet"
    expected = write_numbers(rng, path, 200, write_page_checksum=True).to_pylist()
    sound = path.read_bytes()
    pages = len(sound) - 8 - pq.read_metadata(path).serialized_size
    for _ in range(12):
        data = bytearray(sound)
        data[rng.integers(4, pages)] ^= 1 << int(rng.integers(8))
        path.write_bytes(data)
        found, error = read_until_error(path)
        assert "bug" not in str(error)
        assert found == (expected[: len(found)] if error else expected)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            kept = unbatch(unspool.open(path, on_error="skip").batches(77))
        assert kept == [expected[row["id"]] for row in kept]
        assert kept[: len(found)] == found
        assert bool(caught) == (len(kept) < len(expected))
