"""Names, shards, and the same bytes from the same input."""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import unspool
from helpers import read, read_ids
from written import ENDINGS, records


@pytest.fixture(scope="module")
def table():
    values = np.random.default_rng(0).random((6000, 100), np.float32)
    return pa.table(
        {"id": np.arange(6000), "x": pa.FixedShapeTensorArray.from_numpy_ndarray(values)}
    )


def numbers(files):
    return [int(np.ravel(number)[0]) for number in read_ids(files, fields=["id"])]


@pytest.mark.parametrize("ending", ENDINGS)
def test_shards_by_count(ending, table, tmp_path):
    files = unspool.write(tmp_path / f"s-%03d.{ending}", table, shard_records=2500)
    assert [Path(file).name for file in files] == [f"s-00{n}.{ending}" for n in range(3)]
    assert [unspool.open(file).count() for file in files] == [2500, 2500, 1000]
    assert numbers(files) == list(range(6000))


@pytest.mark.parametrize("ending", ENDINGS)
def test_shards_by_size(ending, table, tmp_path):
    files = unspool.write(tmp_path / f"%03d.{ending}", table, shard_size="500KB")
    sizes = list(map(os.path.getsize, files))
    assert max(sizes) <= 500_000
    assert min(sizes[:-1]) > 400_000
    assert numbers(files) == list(range(6000))


def test_both_bounds_hold_when_both_are_given(table, tmp_path):
    files = unspool.write(tmp_path / "%03d.tfrecord", table, shard_size="500KB", shard_records=1500)
    counts = [unspool.open(file).count() for file in files]
    assert max(map(os.path.getsize, files)) <= 500_000
    # The count starts again with each shard, so no short ones arise in between.
    assert min(counts[:-1]) > 900
    files = unspool.write(tmp_path / "b%03d.tfrecord", table, shard_size="1MB", shard_records=1500)
    assert [unspool.open(file).count() for file in files] == [1500] * 4


def test_record_larger_than_a_shard_gets_its_own(tmp_path):
    data = [{"id": n, "x": bytes(size)} for n, size in enumerate([1, 5000, 1, 1])]
    files = unspool.write(tmp_path / "%d.tfrecord", data, shard_size=1000)
    assert list(map(read_ids, files)) == [[0], [1], [2, 3]]


@pytest.mark.parametrize("ending", [*ENDINGS, "tfrecord.zlib", "tar.gz"])
def test_bytes_depend_on_neither_threads_nor_batches(ending, table, tmp_path):
    def written(threads, rows):
        stream = pa.RecordBatchReader.from_batches(table.schema, table.to_batches(rows))
        target = tmp_path / str(threads) / f"%d.{ending}"
        files = unspool.write(target, stream, shard_size="1MB", threads=threads)
        return [Path(file).read_bytes() for file in files]

    assert written(1, 6000) == written(3, 77)


@pytest.mark.parametrize(
    ("name", "file", "format", "start"),
    [
        ("A.TFRECORD", "A.TFRECORD", "tfrecord", b""),
        ("t.tfrecord-%05d-of-00001", "t.tfrecord-00000-of-00001", "tfrecord", b""),
        ("t.tfrecords-%d.gz", "t.tfrecords-0.gz", "tfrecord", b"\x1f\x8b"),
        ("100%%-%d.tar.parquet", "100%-0.tar.parquet", "parquet", b"PAR1"),
        ("50% é.bin", "50% é.bin", "cbf", b"nib_ktnc"),
        ("a.ctf.gz", "a.ctf.gz", "ctf", b"\x1f\x8b"),
    ],
)
def test_name_chooses_format_and_compression(name, file, format, start, tmp_path):
    assert unspool.write(tmp_path / name, records(0, 2)) == [str(tmp_path / file)]
    assert unspool.open(tmp_path / file).format == format
    assert (tmp_path / file).read_bytes().startswith(start)


def test_format_beats_the_name(tmp_path):
    files = unspool.write(tmp_path / "a.bin.gz", records(0, 1), format="tfrecord")
    assert read(files) == records(0, 1)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a", {}, "does not tell the format"),
        ("a.tar", {"format": "csv"}, "Use one of"),
        ("a.tar.xz", {}, "Use .gz or .zst"),
        ("a.parquet.gz", {}, "Leave that ending out"),
        ("a.tar", {"shard_records": 5}, "without %d"),
        ("%d/a.tar", {}, "one folder"),
        ("%d-%d.tar", {}, "one %d"),
        ("%d.tar", {"shard_size": 0}, "at least 1"),
        ("%d.tar", {"shard_size": "lots"}, "lots"),
        ("folder/", {}, "no name for a file"),
    ],
)
def test_wrong_call_is_refused_before_anything_is_made(name, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        unspool.write(f"{tmp_path}/{name}", records(0, 1), **options)
    assert not list(tmp_path.iterdir())
