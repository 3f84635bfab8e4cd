"""Arrow IPC files and streams, against pyarrow and Polars."""

import datetime
import decimal
import gzip
import io
import itertools
import json
import random
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import unspool
from helpers import CHECK, read, read_until_error, run_python

FORMS = {"stream": pa.ipc.new_stream, "file": pa.ipc.new_file}


def stored(table, form="stream", rows=None, **options):
    options = pa.ipc.IpcWriteOptions(**options)
    with FORMS[form](file := io.BytesIO(), table.schema, options=options) as writer:
        writer.write_table(table, rows)
    return file.getvalue()


def mixed(count):
    def column(value, kind=None):
        return pa.array([None if n % 7 == 3 else value(n) for n in range(count)], kind)

    return pa.table(
        {
            "id": pa.array(range(count), pa.int64()),
            "flag": column(lambda n: n % 3 == 0),
            "half": column(lambda n: n % 100, pa.float32()).cast(pa.float16()),
            "text": column(lambda n: "é" * (n % 9) + str(n)),
            "large": column(lambda n: b"x" * (n % 5), pa.large_binary()),
            "view": column(lambda n: f"{n}" * (n % 11), pa.string_view()),
            "code": column(lambda n: b"%03d" % (n % 999), pa.binary(3)),
            "kind": column(lambda n: "abc"[n % 3]).dictionary_encode(),
            "tokens": column(lambda n: list(range(n % 4)), pa.list_(pa.int32())),
            "flags": column(lambda n: [n % 2 == 0] * (n % 3), pa.large_list(pa.bool_())),
            "spans": column(lambda n: [n] * (n % 3), pa.list_view(pa.int16())),
            "pair": column(lambda n: [n, -n], pa.list_(pa.float64(), 2)),
            "chat": column(lambda n: [{"role": "user", "turn": n}] * (n % 3)),
            "tags": column(lambda n: [("a", n)], pa.map_(pa.string(), pa.int64())),
            "day": column(lambda n: datetime.date(2020, 1, 1 + n % 28)),
            "price": column(lambda n: decimal.Decimal(n) / 4, pa.decimal128(12, 2)),
            "nothing": pa.nulls(count),
        }
    )


def numbered(count, size=10):
    return pa.table({"id": range(count), "text": [f"{n:0{size}}" for n in range(count)]})


def ids(records):
    return [int(record["id"]) for record in records]


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
@pytest.mark.parametrize("rows", [37, None])
def test_every_row_is_that_of_pyarrow(write, form, compression, rows):
    # More than one block in a batch, so that buffers are entered in their middle.
    table = mixed(17_000 if rows is None else 300)
    dataset = unspool.open(write(stored(table, form, rows, compression=compression), "a.arrow"))
    assert dataset.format == "arrow" and dataset.count() == len(table)
    found = pa.table(dataset)
    assert found.schema == table.schema and found.to_pylist() == table.to_pylist()
    positions = random.Random(0).sample(range(len(table)), 25)
    taken = pa.table(dataset.take(positions)).to_pylist()
    assert taken == [table.slice(at, 1).to_pylist()[0] for at in positions]


def test_records_are_those_of_the_same_table_in_parquet(write, tmp_path):
    table = mixed(50).drop_columns(["spans", "view", "pair"])
    pq.write_table(table, tmp_path / "a.parquet")
    assert read(write(stored(table, rows=8), "a.arrow")) == read(tmp_path / "a.parquet")


@pytest.mark.parametrize("compression", ["uncompressed", "zstd"])
@pytest.mark.parametrize("method", ["write_ipc", "write_ipc_stream"])
def test_what_polars_writes_after_a_shuffle(tmp_path, method, compression):
    import polars as pl

    frame = pl.from_arrow(numbered(40_000, 20)).sample(fraction=1, shuffle=True, seed=0)
    frame = frame.with_columns(kind=pl.col("text").str.tail(1).cast(pl.Categorical))
    getattr(frame, method)(tmp_path / "a.arrow", compression=compression)
    assert pa.table(unspool.open(tmp_path / "a.arrow")).to_pydict() == frame.to_dict(
        as_series=False
    )


def test_a_list_of_fixed_size_with_a_null_item_is_a_plain_list(write):
    values = [[1, 2], None, [3, 4], [None, 5]]
    table = pa.table({"x": pa.array(values, pa.list_(pa.int32(), 2))})
    dataset = unspool.open(write(stored(table, rows=2), "a"))
    assert dataset.schema["x"].shape == (None,) and pa.table(dataset).equals(table)
    plain = write(stored(table.cast(pa.schema({"x": pa.list_(pa.int32())}))), "b")
    assert read(dataset.files) == read(plain)


def test_the_framing_from_before_arrow_015(write):
    data = stored(numbered(9), rows=4, use_legacy_format=True)
    assert data[:4] != b"\xff" * 4 and ids(read(write(data, "a"))) == list(range(9))


@pytest.mark.parametrize(("form", "deltas"), [("stream", False), ("stream", True), ("file", True)])
def test_dictionaries_that_change_from_batch_to_batch(write, form, deltas):
    words = [f"word {n}" for n in range(40)]
    batches = []
    for n in range(1, 40):
        keys, values = ([n, 0], words[: n + 1]) if deltas else ([0, 1], [words[n], words[0]])
        batches.append(pa.record_batch({"word": pa.DictionaryArray.from_arrays(keys, values)}))
    table = pa.Table.from_batches(batches)
    dataset = unspool.open(write(stored(table, form, emit_dictionary_deltas=deltas), "a"))
    expected, indexed = table.to_pylist(), dataset.indexed()
    assert list(dataset) == expected
    assert [indexed[at] for at in reversed(range(len(table)))] == expected[::-1]


@pytest.mark.parametrize("form", FORMS)
def test_empty_batches_are_passed_over(write, form):
    (batch,) = mixed(3).to_batches()
    with FORMS[form](file := io.BytesIO(), batch.schema) as writer:
        for each in batch[:0], batch, batch[:0], batch:
            writer.write_batch(each)
    assert ids(unspool.open(write(file.getvalue(), "a")).indexed()) == [0, 1, 2] * 2


@pytest.mark.parametrize("form", FORMS)
def test_a_file_with_no_rows_has_its_fields(write, form):
    dataset = unspool.open(write(stored(numbered(3)[:0], form), "a"))
    assert list(dataset.schema) == ["id", "text"] and not list(dataset)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("rows", [1000, None])
def test_from_a_pipe_and_from_gzip(write, form, rows):
    data = stored(numbered(18_000, 1000), form, rows)
    code = "print(sum(int(it['id'].sum()) for it in unspool.open('-').batches(999)))"
    assert run_python(code, stdin=data) == [str(sum(range(18_000)))]
    indexed = unspool.open(write(gzip.compress(data, 1), "a.arrow.gz")).indexed()
    assert [indexed[at]["id"] for at in (17_999, 5)] == [17_999, 5]


@pytest.mark.parametrize("compression", [None, "lz4"])
@pytest.mark.parametrize("rows", [50, 1000, None])
def test_a_shuffle_has_every_row_once_and_resumes(write, compression, rows):
    path = write(stored(numbered(20_000, 900), rows=rows, compression=compression), "a")

    def loader():
        return unspool.Loader(unspool.open(path), 500, shuffle=True, seed=1)

    batches = list(loader())
    order = [n for batch in batches for n in batch["id"].tolist()]
    assert sorted(order) == list(range(20_000)) != order
    assert [int(text) for batch in batches for text in batch["text"]] == order
    first, second = loader(), loader()
    list(itertools.islice(first, 11))
    second.load_state_dict(first.state_dict())
    assert [n for batch in second for n in batch["id"].tolist()] == order[5500:]


@pytest.mark.slow
@pytest.mark.parametrize("compression", [None, "lz4"])
def test_a_large_record_batch_is_not_held_whole(write, compression):
    path = write(stored(numbered(300_000, 1000), compression=compression), "a")
    code = """
        import numpy
        peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) >> 10
        before, ds = peak(), unspool.open(sys.argv[1], threads=2, memory="32MB")
        for batches in ds.batches(256), unspool.Loader(ds, 250, shuffle=True, lanes=1):
            print(sum(len(it["id"]) for it in batches))
        print(peak() - before)
    """
    *counts, megabytes = map(int, run_python(code, path))
    assert counts == [300_000] * 2 and megabytes < 160


@pytest.mark.filterwarnings("ignore:skipped")
def test_a_stream_that_is_cut_anywhere_is_an_error(write):
    data = stored(numbered(6), rows=2)
    for end in range(8, len(data), 4):
        records, error = read_until_error(path := write(data[:end], "a"))
        assert isinstance(error, unspool.CorruptError) and "truncated" in str(error), end
        assert ids(records) == list(range(error.record)) and str(error.path) == str(path)
    assert (error.record, error.offset) == (6, len(data) - 8)
    assert ids(read(path, on_error="skip")) == list(range(6))


def test_a_file_that_is_cut_is_an_error(write):
    with pytest.raises(unspool.CorruptError, match="does not end in a footer"):
        read(write(stored(numbered(6), "file")[:-1], "a"))


def test_joined_streams_and_files_are_errors(write):
    stream, file = (stored(numbered(6), form) for form in FORMS)
    for first in stream, stream[:-8]:
        records, error = read_until_error(write(first + stream, "a"))
        assert (len(records), error.record, error.offset) == (6, 6, len(first))
        assert "cannot be joined" in str(error)
    with pytest.raises(unspool.CorruptError, match="cannot be joined"):
        read(write(file + file, "b"))


def test_a_name_that_starts_with_a_zero_byte_is_refused(write):
    with pytest.raises(unspool.FormatError, match="zero byte"):
        read(write(stored(pa.table({"\0": [{"a": 1, "b": b"x"}]}))))


def test_big_endian_data_and_feather_1_are_refused(write):
    # A message, and its schema with the byte order 1 and no fields.
    message = struct.pack("<I5H2xiIhBx", 16, 10, 12, 8, 10, 4, 12, 16, 4, 1)
    message += struct.pack("<4HiIh2xI4x", 8, 12, 8, 4, 8, 8, 1, 0)
    data = struct.pack("<iI", -1, len(message) + 4) + message + bytes(4) + struct.pack("<iI", -1, 0)
    assert pa.ipc.open_stream(data).schema.names == []
    with pytest.raises(unspool.FormatError, match="big-endian"):
        read(write(data, "a"))
    with pytest.raises(unspool.FormatError, match="Feather 1"):
        read(write(b"FEA1" + bytes(60) + b"FEA1", "b"))


@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
def test_no_claim_is_believed(write, compression):
    table = pa.table({"id": [0] * 333})
    data = stored(table, compression=compression)
    body = pa.ipc.read_message(data[len(table.schema.serialize()) :]).body.size
    sizes = {struct.pack("<q", size) for size in (333, 333 * 8, body)}
    places = [at for at in range(0, len(data), 8) if data[at : at + 8] in sizes]
    assert len(places) >= 4
    for at, claim in itertools.product(places, [0, 1 << 20, 1 << 39, 1 << 62, -5]):
        path = write(data[:at] + struct.pack("<q", claim) + data[at + 8 :], "a")
        records, error = read_until_error(path)
        assert not records and (str(error.path), error.record) == (str(path), 0), (at, claim)


@pytest.mark.filterwarnings("ignore:skipped")
def test_a_bad_value_costs_only_its_row_and_its_field(write):
    path = write(stored(numbered(100)).replace(b"0000000042", b"00000000\xff2"), "a")
    records, error = read_until_error(path)
    assert (len(records), error.record, error.field) == (42, 42, "text")
    assert ids(read(path, on_error="skip")) == [n for n in range(100) if n != 42]
    assert len(read(path, ["id"])) == 100


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("compression", [None, "lz4"])
def test_changed_bytes_give_records_or_an_error(write, capfd, form, compression):
    data, choose = stored(mixed(20), form, 10, compression=compression), random.Random(0)
    errors = 0
    for _ in range(250):
        changed = bytearray(data)
        changed[choose.randrange(len(data))] = choose.choice([0, 1, 0x7F, 0x80, 0xFF])
        try:
            list(unspool.open(write(bytes(changed), "a"), threads=1).batches(7))
        except unspool.Error as error:
            errors += 1
            assert "bug" not in str(error)
    assert errors > 20 and not capfd.readouterr().err


@pytest.mark.parametrize(
    ("name", "reader"),
    [
        ("a.arrow", pa.ipc.open_file),
        ("a.feather", pa.ipc.open_file),
        ("a.arrows", pa.ipc.open_stream),
    ],
)
def test_pyarrow_reads_what_we_write(tmp_path, name, reader):
    table = mixed(300)
    unspool.write(tmp_path / name, table, format="arrow")
    found = reader(tmp_path / name).read_all()
    found.validate(full=True)
    assert found.schema == table.schema and found.to_pylist() == table.to_pylist()


def test_a_written_file_extends_its_dictionaries(tmp_path):
    words = pa.array([f"word {n // 1000}" for n in range(12_000)]).dictionary_encode()
    table = numbered(12_000, 1000).append_column("word", words)
    (path,) = unspool.write(tmp_path / "a.arrow", table)
    file = pa.ipc.open_file(path)
    assert file.num_record_batches > 1 and file.read_all().to_pylist() == table.to_pylist()
    assert pa.table(unspool.open(path)).to_pylist() == table.to_pylist()


def test_tensors_come_back_as_they_were_written(tmp_path):
    records = [{"id": n, "x": np.full((2, 3), n, "float32")} for n in range(5)]
    (path,) = unspool.write(tmp_path / "a.arrow", records)
    assert unspool.open(path).schema["x"].shape == (2, 3)
    assert read(path) == read(unspool.write(tmp_path / "a.parquet", records))


CORPUS = CHECK.with_name("containers.json")


@pytest.mark.skipif(not CORPUS.exists(), reason="no corpus in ../shared/corpus")
def test_arrow_corpus_matches_its_manifest():
    entries = json.loads(CORPUS.read_text())["entries"]
    entries = [it for it in entries if it["format"].startswith(("arrow-", "hf-saved"))]
    assert entries
    for entry in entries:
        path = CORPUS.parent / "containers" / entry["repo"].replace("/", "+") / entry["paths"][0]
        if "bigendian" in str(path):
            with pytest.raises(unspool.FormatError, match="big-endian"):
                unspool.open(path)
            continue
        dataset = unspool.open(path.parent if entry["format"] == "hf-saved" else path)
        table, expected = pa.table(dataset), entry["expected"]
        rows = table.to_pylist()
        found = {
            "records": dataset.count(),
            "fields": table.column_names,
            "first": rows[0],
            "last": rows[-1],
            "types": list(map(str, table.schema.types)),
            "nulls": [column.null_count for column in table.columns],
        }
        for name, feature in zip(found["fields"], expected.pop("features", ()), strict=False):
            names = dataset.schema[name].class_names
            assert feature == (f"ClassLabel({len(names)})" if names else "string")
        if "dictionary" in str(path):
            # The manifest counts only null keys, and some values are null too.
            assert rows == pa.ipc.open_file(path).read_all().to_pylist()
            del expected["nulls"]
        assert {key: found[key] for key in expected} == expected, path
