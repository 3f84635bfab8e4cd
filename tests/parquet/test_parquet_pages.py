"""Pages of every layout, read in every way, against pyarrow."""

import random

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import unspool
from helpers import ids, plain, read, read_until_error, unbatch, varint

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
ITEMS = [*map(pa.type_for_alias, [*INTEGERS, "bool", "float", "double", "string", "binary"])]


def random_value(chance, kind):
    if pa.types.is_boolean(kind):
        return chance.random() < 0.5
    if pa.types.is_integer(kind):
        bounds = np.iinfo(kind.to_pandas_dtype())
        return chance.randint(int(bounds.min), int(bounds.max))
    if pa.types.is_floating(kind):
        return chance.randrange(-(2**20), 2**20) / 8
    text = "".join(chance.choices("ab é語", k=chance.choice([0, 1, 5, 31, 32, 33, 300])))
    return text if kind == pa.string() else b"\0" + text.encode()


def random_column(chance, name, rows):
    item, nulls = chance.choice(ITEMS), chance.choice([0, 0, 0.02, 0.5])
    pool = [random_value(chance, item) for _ in range(chance.choice([1, 2, 9, 300, 3000]))]
    repeats, last = chance.choice([0, 0.95]), [pool[0]]

    def value(nulls):
        last[0] = last[0] if chance.random() < repeats else chance.choice(pool)
        return None if chance.random() < nulls else last[0]

    shape = chance.choice(["flat", "flat", "list", "list", "fixed"])
    if shape == "flat":
        kind, values = item, [value(nulls) for _ in range(rows)]
    elif shape == "fixed":
        kind, nulls = pa.list_(item, 3), 0
        values = [[value(0) for _ in range(3)] for _ in range(rows)]
    else:
        gaps, lengths = chance.choice([0, 0, 0.2]), chance.choice([[0, 1, 2], [1], [0, 3, 40]])
        kind = pa.list_(pa.field("element", item, bool(gaps) or chance.random() < 0.5))
        values = [[value(gaps) for _ in range(chance.choice(lengths))] for _ in range(rows)]
        values = [None if chance.random() < nulls else it for it in values]
    return pa.field(name, kind, bool(nulls) or chance.random() < 0.5), pa.array(values, kind)


def random_table(chance):
    rows = chance.choice([1, 9, 700, 2500])
    fields, arrays = zip(*(random_column(chance, f"x{n}", rows) for n in range(5)), strict=True)
    schema = pa.schema([("id", pa.int64()), *fields])
    return pa.Table.from_arrays([pa.array(range(rows)), *arrays], schema=schema)


def write_randomly(chance, table, path):
    group = chance.choice([300, 10_000])
    codec = chance.choice(["snappy", "snappy", "zstd", "uncompressed"])
    writer = chance.choice(["pyarrow"] * 4 + ["polars", "duckdb"])
    if writer == "polars":
        pl.DataFrame(table).write_parquet(
            path, compression=codec, row_group_size=group, data_page_size=500
        )
    elif writer == "duckdb":
        duckdb.from_arrow(table).to_parquet(str(path), compression=codec)
    else:
        pq.write_table(
            table,
            path,
            compression=codec.replace("uncompressed", "none"),
            row_group_size=group,
            use_dictionary=chance.random() < 0.7,
            dictionary_pagesize_limit=chance.choice([200, 1 << 20]),
            data_page_size=chance.choice([1, 500, 1 << 20]),
            write_batch_size=chance.choice([7, 100, 1024]),
            data_page_version=chance.choice(["1.0", "2.0"]),
            write_page_index=chance.random() < 0.5,
            write_page_checksum=chance.random() < 0.5,
        )


@pytest.mark.parametrize("seed", range(60))
def test_every_way_of_reading_gives_what_was_written(seed, tmp_path):
    chance, path = random.Random(seed), tmp_path / "a.parquet"
    write_randomly(chance, table := random_table(chance), path)
    expected = table.to_pylist()
    dataset = unspool.open(path, decode=False, threads=chance.choice([1, 3]))
    assert unbatch(dataset.batches(chance.choice([50, 4000]))) == expected
    records = dataset.indexed()
    for position in chance.choices(range(len(expected)), k=8):
        assert plain(records[position]) == expected[position]
    # Ranks cut row groups in the middle of their pages.
    ranks = chance.choice([1, 3])
    loaders = [
        unspool.Loader(dataset, 64, last="pad", rank=n, world_size=ranks) for n in range(ranks)
    ]
    shuffled = [it for loader in loaders for it in unbatch(loader) if it.pop("__valid__")]
    assert shuffled == [expected[position] for position in ids(shuffled)]
    assert sorted(ids(shuffled)) == ids(expected)


@pytest.mark.parametrize("seed", range(12))
def test_a_wrong_byte_is_an_error_or_read_as_pyarrow_reads_it(seed, tmp_path):
    chance, path = random.Random(seed), tmp_path / "a.parquet"
    write_randomly(chance, random_table(chance)[:200], path)
    sound = path.read_bytes()
    pages = len(sound) - 8 - pq.read_metadata(path).serialized_size
    for _ in range(25):
        data = bytearray(sound)
        data[chance.randrange(4, pages)] ^= 1 << chance.randrange(8)
        path.write_bytes(data)
        found, error = read_until_error(path, decode=False)
        assert "bug" not in str(error)
        try:
            table = pq.read_table(path)
            table.validate(full=True)
        except (pa.ArrowException, OSError):
            continue
        # As text, so that NaN equals itself.
        assert error or repr(found) == repr(table.to_pylist())


def test_a_shuffle_mixes_files_whose_columns_differ(tmp_path):
    tables = [
        pa.table({"id": range(0, 900), "x": pa.array(range(900), pa.int16()), "y": ["a"] * 900}),
        pa.table({"y": ["b", None] * 450, "id": range(900, 1800), "x": [2**40, None] * 450}),
        pa.table(
            {"id": range(1800, 2700), "x": pa.array([None, 1] * 450, pa.int16()), "y": ["c"] * 900}
        ),
    ]
    for number, table in enumerate(tables):
        pq.write_table(table, tmp_path / f"{number}.parquet", row_group_size=200)
    found = unbatch(unspool.Loader(unspool.open(tmp_path), 100))
    assert ids(found) != sorted(ids(found))
    assert sorted(found, key=lambda it: it["id"]) == [
        row for it in tables for row in it.to_pylist()
    ]


def test_text_that_is_not_utf8_is_an_error_in_its_own_row(tmp_path):
    # The two halves of a character, which are sound only together.
    text = pa.array([b"a", b"\xc3", b"\xa9"]).view(pa.string())
    pq.write_table(pa.table({"x": text}), tmp_path / "a.parquet")
    found, error = read_until_error(tmp_path / "a.parquet")
    assert (found, type(error), error.record) == ([{"x": "a"}], unspool.CorruptError, 1)


def edit_footer(path, old, new):
    data = path.read_bytes()
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    assert data[start:-8].count(old) == 1
    footer = data[start:-8].replace(old, new)
    path.write_bytes(data[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1")


def test_early_writer_that_counts_no_rows_for_the_file(tmp_path):
    pq.write_table(pa.table({"x": [{"a": 1, "b": 2}] * 7}), path := tmp_path / "a.parquet")
    edit_footer(path, b"\x16\x0e\x19\x1c", b"\x16\x00\x19\x1c")
    assert pq.read_metadata(path).num_rows == 0
    assert read(path, ["x/a"]) == [{"x/a": 1}] * 7


@pytest.mark.parametrize("codec", ["snappy", "gzip"])
def test_early_writer_that_puts_an_absent_dictionary_at_zero(codec, tmp_path):
    options = {"use_dictionary": False, "compression": codec}
    pq.write_table(pa.table({"x": [5, 6]}), path := tmp_path / "a.parquet", **options)
    edit_footer(path, b"\x26\x08\x3c", b"\x26\x08\x26\x00\x1c")
    assert pq.read_metadata(path).row_group(0).column(0).dictionary_page_offset == 0
    assert read(path) == [{"x": 5}, {"x": 6}]


@pytest.mark.parametrize("use_dictionary", [False, True])
@pytest.mark.parametrize("item", [int, str])
def test_lists_that_go_on_in_the_next_page(item, use_dictionary, tmp_path):
    """Older writers end a page anywhere. Here each has eight items, and a bit for each."""
    rows = [[item(4 * row + n) for n in range(4)] for row in range(10)]
    options = {"use_dictionary": use_dictionary, "compression": "none", "max_rows_per_page": 2}
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"x": rows}), path, data_page_version="1.0", **options)
    first, *later = path.read_bytes().split(b"\2\0\0\0\3\xee")
    levels = [0b11111100, 0b11111111, 0b01010111, 0b11100001, 0b01111111]
    pages = (b"\2\0\0\0\3%c%s" % it for it in zip(levels, later, strict=True))
    path.write_bytes(first + b"".join(pages))
    expected = pq.read_table(path).to_pylist()
    assert [len(it["x"]) for it in expected] == [1, 18, 2, 2, 2, 1, 1, 1, 11, 1]
    assert read(path) == expected
    assert [plain(unspool.open(path).indexed()[row]) for row in range(10)] == expected


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BINARY_PACKED"])
def test_lists_that_go_on_in_the_next_page_of_version_2(encoding, tmp_path):
    """The format forbids it, but pyarrow 10 does it. The library decodes the second encoding."""
    rows = [list(range(4 * row, 4 * row + 4)) for row in range(10)]
    options = {"use_dictionary": False, "compression": "none", "max_rows_per_page": 2}
    path, table = tmp_path / "a.parquet", pa.table({"x": rows})
    pq.write_table(table, path, data_page_version="2.0", column_encoding=encoding, **options)
    first, second, *later = path.read_bytes().split(b"\3\xee")
    path.write_bytes(first + b"\3\xee" + b"\3\xbb".join([second, *later]))
    edit_footer(path, f"version {pa.cpp_version}".encode(), b"version 10.0.1")
    expected = pq.read_table(path).to_pylist()
    assert [len(it["x"]) for it in expected] == [4, 6, 4, 4, 4, 4, 4, 4, 4, 2]
    assert read(path) == expected
    assert [plain(unspool.open(path).indexed()[row]) for row in range(10)] == expected


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize(
    ("encoding", "nth"),
    [("DELTA_LENGTH_BYTE_ARRAY", 0), ("DELTA_BYTE_ARRAY", 0), ("DELTA_BYTE_ARRAY", 1)],
)
def test_no_room_is_made_for_more_lengths_than_values(encoding, nth, version, tmp_path):
    path, texts = tmp_path / "a.parquet", [["ab", "abcd"], None, ["b" * 9]]
    options = {"use_dictionary": False, "compression": "none", "data_page_version": version}
    pq.write_table(pa.table({"x": texts}), path, column_encoding=encoding, **options)
    assert read(path) == [{"x": it} for it in texts]
    # The size of a block and its miniblocks, and then the count.
    parts = path.read_bytes().split(start := b"\x80\x01\x04")
    parts[nth + 1] = b"\x7f" + parts[nth + 1][1:]
    path.write_bytes(start.join(parts))
    with pytest.raises(unspool.CorruptError, match="127 lengths for 4 values"):
        read(path)


def test_no_room_is_made_for_more_entries_than_a_dictionary_has_bytes(tmp_path):
    pq.write_table(pa.table({"x": [1, 2, 1]}), path := tmp_path / "a.parquet", compression="none")
    path.write_bytes(path.read_bytes().replace(b"\x4c\x15\x04", b"\x4c\x15\x7e", 1))
    with pytest.raises(unspool.CorruptError, match="63 values in 16 bytes"):
        read(path)


def test_a_page_cannot_claim_more_than_its_stored_bytes_can_hold(tmp_path):
    path, size = tmp_path / "a.parquet", 2_000_000
    options = {"use_dictionary": False, "write_statistics": False, "compression": "zstd"}
    schema = pa.schema([pa.field("x", pa.binary(), nullable=False)])
    pq.write_table(pa.table({"x": [bytes(size)]}, schema), path, **options)
    stored, chunk = path.read_bytes(), pq.read_metadata(path).row_group(0).column(0)
    for true in size + 4, chunk.total_uncompressed_size:
        assert varint(2 * true) in stored
        stored = stored.replace(varint(2 * true), varint(2 * 130_000_000))
    path.write_bytes(stored)
    with pytest.raises(unspool.CorruptError, match="claims 130000000 bytes"):
        list(unspool.open(path))


def test_a_page_size_that_is_no_varint_is_refused(tmp_path):
    pq.write_table(pa.table({"x": range(100)}), path := tmp_path / "a.parquet")
    stored = path.read_bytes()
    path.write_bytes(stored[:7] + b"\xc5" * 26 + b"\x10" + stored[34:])
    with pytest.raises(unspool.CorruptError, match="does not start with its type and size"):
        list(unspool.open(path))
