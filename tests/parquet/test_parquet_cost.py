"""The memory and the requests that reading takes, whatever the shape of a file."""

import re
import sys

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import unspool
from helpers import MIB, run_python
from servers import Server

GROWTH = """
    import numpy

    def peak():
        return int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) * 1024

    before = peak()
    dataset = unspool.open(sys.argv[1], memory="32MiB", threads=2)
    batches = unspool.Loader(dataset, 50) if sys.argv[2] == "shuffle" else dataset.batches(50)
    print(sum(len(batch["id"]) for batch in batches), peak() - before)
"""
both_ways = pytest.mark.parametrize("way", ["scan", "shuffle"])
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it asks /proc for the memory")


def numbers(path, rows, columns, group, **options):
    values = np.random.default_rng(0).random((columns, rows), "float32")
    table = pa.table({"id": np.arange(rows)} | {f"x{n}": it for n, it in enumerate(values)})
    pq.write_table(table, path, row_group_size=group, **options)
    return path


@pytest.mark.slow
@on_linux
@both_ways
@pytest.mark.parametrize(
    ("rows", "columns", "group"), [(60_000, 20, 200), (50_000, 2, 5), (100, 10_000, 100)]
)
def test_many_row_groups_or_columns(rows, columns, group, way, tmp_path):
    path = numbers(tmp_path / "a.parquet", rows, columns, group)
    count, growth = map(int, run_python(GROWTH, path, way))
    assert count == rows
    assert growth < (256 if columns > 1000 else 80) * MIB


@pytest.mark.slow
@on_linux
@both_ways
@pytest.mark.parametrize("column", ["{0}", "[{0}]", "{{'text': {0}, 'n': 1}}"])
def test_long_strings_in_a_dictionary(column, way, tmp_path):
    value = column.format("repeat('ab', 10000) || i % 3")
    rows = duckdb.sql(f"select i id, {value} x from range(20000) t(i)")
    rows.to_parquet(str(path := tmp_path / "a.parquet"))
    assert path.stat().st_size < MIB
    count, growth = map(int, run_python(GROWTH, path, way))
    assert count == 20_000
    assert growth < 80 * MIB  # Of 400 MB.


def null_arrays(path, rows, width):
    nulls = pl.Series([None] * (rows // 10), dtype=pl.Array(pl.Float32, width))
    pl.DataFrame({"id": range(rows), "x": pl.concat([nulls] * 10)}).write_parquet(path)
    return path


@pytest.mark.slow
@on_linux
def test_null_arrays_count_with_their_full_size(tmp_path):
    count, growth = map(
        int, run_python(GROWTH, null_arrays(tmp_path / "a.parquet", 20_000, 4096), "scan")
    )
    assert count == 20_000
    assert growth < 80 * MIB  # Of 330 MB.


def test_a_null_array_can_be_past_the_limit(tmp_path):
    path = null_arrays(tmp_path / "a.parquet", 10, 4096)
    with pytest.raises(unspool.LimitError, match="record_size"):
        list(unspool.open(path, limits={"record_size": 10_000}))


def serving(path):
    data = path.read_bytes()

    def answer(request):
        start, last = map(int, re.findall(r"\d+", request.headers["Range"]))
        body = data[start : last + 1]
        place = f"bytes {start}-{start + len(body) - 1}/{len(data)}"
        return 206, {"Content-Range": place, "ETag": '"1"'}, body

    return Server(answer)


@pytest.mark.parametrize(
    ("rows", "group", "options"),
    [(100_000, 1000, {}), (20_000, 20, {}), (400_000, None, {"use_dictionary": False})],
)
def test_a_shuffled_remote_epoch_fetches_the_file_about_once(rows, group, options, tmp_path):
    path = numbers(tmp_path / "a.parquet", rows, 20, group, **options)
    with serving(path) as server:
        loader = unspool.Loader(unspool.open(f"{server.url}/a.parquet"), 1000)
        assert sorted(np.concatenate([batch["id"] for batch in loader])) == list(range(rows))
        assert server.sent <= 1.2 * path.stat().st_size
        # A row group that is split has 420 pages and no page index, so each header is asked for.
        assert len(server.requests) <= (700 if group else 900)


def large_group(kind):
    rng = np.random.default_rng(0)
    if kind == "wide":
        return {f"x{n}": rng.random(10_000) for n in range(400)}
    values = pa.array(rng.integers(0, 2**62, 4_000_000))
    lists = pa.ListArray.from_arrays(np.arange(10_001) * 400, values)
    return {"x": lists if kind == "lists" else pa.StructArray.from_arrays([lists], ["y"])}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:indexing remote data")
@pytest.mark.parametrize("kind", ["wide", "lists", "structs"])
def test_the_blocks_of_a_remote_row_group_share_what_they_fetch(kind, tmp_path):
    table = pa.table({"id": np.arange(10_000)} | large_group(kind))
    pq.write_table(table, path := tmp_path / "a.parquet", write_page_index=False)

    def fetched(**options):
        dataset = unspool.open(f"{server.url}/a.parquet", cache_dir=tmp_path / "cache", **options)
        loader = unspool.Loader(dataset, 1000)
        server.reset()
        [copy] = unspool.write(tmp_path / "b.arrow", loader, overwrite=True)
        assert pa.ipc.open_file(copy).read_all().sort_by("id").equals(table)
        return server.sent / path.stat().st_size

    with serving(path) as server:
        assert fetched() <= 1.05
        # The blocks of plain lists share only the pages at their ends.
        assert (fetched(storage={"cache_size": "0"}) > 1.2) == (kind != "lists")
    assert sum(it.stat().st_size for it in (tmp_path / "cache").rglob("*")) < MIB


@pytest.mark.filterwarnings("ignore:indexing remote data")
def test_remote_chats_are_indexed_by_their_footer(tmp_path):
    rng = np.random.default_rng(0)
    chats = [[{"role": "user", "content": rng.bytes(500).hex()}] for _ in range(8000)]
    pq.write_table(pa.table({"messages": chats}), path := tmp_path / "a.parquet", 1000)
    with serving(path) as server:
        assert len(unspool.open(f"{server.url}/a.parquet").indexed()) == 8000
        assert server.sent < 0.1 * path.stat().st_size


def test_a_remote_row_is_found_by_the_page_index(tmp_path):
    tokens = np.random.default_rng(0).integers(0, 2**31, (20_000, 100), "int32")
    table = pa.table({"tokens": pa.ListArray.from_arrays(np.arange(20_001) * 100, tokens.ravel())})
    options = {"use_dictionary": False, "data_page_size": 64 << 10, "write_page_index": True}
    pq.write_table(table, path := tmp_path / "a.parquet", **options)
    with serving(path) as server:
        records = unspool.open(f"{server.url}/a.parquet").indexed()
        server.reset()
        np.testing.assert_array_equal(records[15_000]["tokens"], tokens[15_000])
        assert server.sent < 100_000
        assert len(server.requests) <= 4


@pytest.mark.slow
@on_linux
def test_a_rank_of_a_packing_reads_about_its_share(tmp_path):
    """Lanes end within row groups, so that neighbouring parts of one are loaded in turn."""
    lengths = np.random.default_rng(0).integers(200, 1200, 64_000)
    tokens = np.random.default_rng(1).integers(0, 50_000, lengths.sum(), np.int32)
    lists = pa.ListArray.from_arrays(np.r_[0, lengths.cumsum()].astype(np.int32), tokens)
    pq.write_table(pa.table({"tokens": lists}), path := tmp_path / "a.parquet", row_group_size=500)
    rows = unspool.open(path).pack_sequences("tokens", 4096, cut=True)

    def read():
        with open("/proc/self/io") as counts:
            return int(counts.read().split()[1])

    for rank in range(4):
        loader = unspool.Loader(rows, 32, rank=rank, world_size=4, lanes=8)
        before = read()
        assert sum(1 for _ in loader) == len(loader)
        assert read() - before < 1.8 * path.stat().st_size / 4
