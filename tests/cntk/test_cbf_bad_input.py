"""CBF files that are cut, or in which a number is wrong. CNTK trusts most of these numbers."""

import bisect
import collections
import random
import struct

import pytest

import unspool
from cntk_files import (
    STREAMS,
    Cbf,
    Stream,
    cbf,
    chunked,
    load,
    load_skipping,
    load_until_error,
    message,
    sequences,
)
from helpers import run_capped

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ITEMS = sequences(0, 12)
FILE = Cbf(STREAMS, chunked(ITEMS, 4))
HUGE = [2**31 - 1, 2**31, 2**30, -1]


@pytest.mark.parametrize("compression", ["plain", "gzip"])
def test_cut_anywhere(write, compression):
    data = cbf(sequences(0, 3), per_chunk=2)
    for size in range(1, len(data)):
        path = write(data[:size], compression=compression)
        found, error = load_until_error(path)
        assert isinstance(error, unspool.CorruptError if size >= 12 else unspool.Error), size
        assert (found, error.path) == ([], str(path))


@pytest.mark.parametrize("extra", [b"\n", bytes(8), FILE.data, cbf(sequences(0, 1))], ids=len)
def test_bytes_after_the_trailer(write, extra):
    """Two equal files joined end in a trailer that points at a sound header."""
    with pytest.raises(unspool.CorruptError):
        load(write(FILE.data + extra))


def test_file_after_a_cut_one_is_read(write):
    files = [write(FILE.data[:-9], "a"), write(FILE.data, "b")]
    found, (loss,) = load_skipping(files)
    assert (found, loss.path) == (ITEMS, str(files[0]))


@pytest.mark.parametrize(("name", "format"), [("old.cbf", None), ("old.bin", "cbf")])
def test_layout_from_before_cntk_2(write, name, format):
    """It has no magic number, so a `.bin` that starts like it may as well be bare tokens."""
    header = struct.pack("<qqi", 1, 1, 1) + struct.pack("<i8siii", 8, b"features", 0, 0, 2)
    table = struct.pack("<qii", 0, 1, 1)
    with pytest.raises(unspool.FormatError, match=r"before CNTK 2\.0"):
        load(write(header + table + struct.pack("<2f", 1, 2), name), format=format)


@pytest.mark.parametrize("version", [0, 2])
def test_other_version(write, version):
    with pytest.raises(unspool.FormatError, match=f"version {version}"):
        load(write(FILE.changed(("version",), version)))


HEADER_FAULTS = {
    ("trailer",): [0, 12, FILE.header - 1, FILE.header + 1, len(FILE.data), -1, 2**63 - 1],
    ("magic",): [b"cntk_bin"],
    ("chunks",): [0, 2, 4, *HUGE],
    ("streams",): [0, 1, 3, *HUGE],
    ("kind", "pitch"): [2, 255],
    ("precision", "words"): [2, 255],
    ("name length", "pitch"): [0, 4, 6, *HUGE],
    ("name", "words"): [b"pitch"],
    ("dim", "words"): [2**31, -1],
    ("offset", 0): [0, 11, -1, FILE.get("offset", 1) + 1],
    ("offset", 2): [FILE.get("offset", 1) - 1, FILE.header + 1, 2**63 - 1, -(2**63)],
}


@pytest.mark.parametrize(
    ("key", "value"), [(key, v) for key, values in HEADER_FAULTS.items() for v in values], ids=str
)
def test_wrong_header(write, key, value):
    path = write(FILE.changed(key, value))
    found, error = load_until_error(path)
    assert isinstance(error, unspool.CorruptError | unspool.FormatError | unspool.LimitError)
    assert error.path == str(path)
    assert found == ITEMS[: len(found)]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *[(("sequences", 1), value) for value in [0, 3, 5, *HUGE]],
        *[(("samples", 1), FILE.get("samples", 1) + change) for change in [-1, 1, 2**31]],
        (("length", 5), FILE.get("length", 5) + 1),
        (("length", 5), -1),
    ],
    ids=str,
)
def test_table_that_disagrees_with_a_chunk(write, key, value):
    found, error = load_until_error(write(FILE.changed(key, value)))
    assert isinstance(error, unspool.CorruptError)
    assert "chunk 1" in message(error)
    assert found == ITEMS[: len(found)]


def test_wrong_sample_count_loses_its_chunk(write):
    found, (loss,) = load_skipping(write(FILE.changed(("samples", 1), 1)))
    assert (found, loss.record) == (ITEMS[:4] + ITEMS[8:], 4)


@pytest.mark.parametrize("value", [1000, *HUGE])
@pytest.mark.parametrize("key", [("steps", 6, "pitch"), ("steps", 6, "words"), ("nnz", 6, "words")])
def test_size_past_the_chunk_loses_that_chunk(write, key, value):
    path = write(FILE.changed(key, value))
    found, error = load_until_error(path)
    assert isinstance(error, unspool.CorruptError)
    assert (error.path, error.record, error.field) == (str(path), 6, key[2])
    assert "chunk 1" in message(error)
    assert key[2] in message(error)
    assert found == ITEMS[:4]
    found, (loss,) = load_skipping(path)
    assert (found, str(loss)) == (ITEMS[:4] + ITEMS[8:], str(error))


SEQUENCE_FAULTS = [
    *[(("index", 6, "words", k), value) for k in (0, 5) for value in [50, *HUGE]],
    *[(("count", 6, "words", k), value) for k in (0, 2) for value in [0, 1, 3, *HUGE]],
]


@pytest.mark.parametrize(("key", "value"), SEQUENCE_FAULTS, ids=str)
def test_wrong_index_or_count_loses_one_sequence(write, key, value):
    path = write(FILE.changed(key, value))
    found, error = load_until_error(path)
    assert isinstance(error, unspool.CorruptError)
    assert (error.path, error.record, error.field) == (str(path), 6, "words")
    assert "chunk 1" in message(error)
    assert "words" in message(error)
    assert found == ITEMS[:6]
    found, (loss,) = load_skipping(path)
    assert (found, str(loss)) == (ITEMS[:6] + ITEMS[7:], str(error))


@pytest.mark.parametrize("counts", [(-1, 5, 2), (2**31 - 1, 2**31 - 1, 8)], ids=str)
def test_counts_that_add_up_only_by_sign_or_overflow(write, counts):
    start, _ = FILE.places["count", 6, "words", 0]
    data = FILE.data[:start] + struct.pack("<3i", *counts) + FILE.data[start + 12 :]
    found, error = load_until_error(write(data))
    assert (found, error.record, error.field) == (ITEMS[:6], 6, "words")


def test_earliest_fault_is_reported_whichever_stream_has_it(write):
    streams = [Stream(name, 50, sparse=True) for name in "ab"]
    items = [dict.fromkeys("ab", item["words"]) for item in ITEMS]
    file = Cbf(streams, [items])
    file.data = file.changed(("index", 7, "a", 0), 50)
    path = write(file.changed(("index", 2, "b", 0), 50))
    found, error = load_until_error(path)
    assert (found, error.record, error.field) == (items[:2], 2, "b")
    found, losses = load_skipping(path)
    assert found == items[:2] + items[3:7] + items[8:]
    assert [(loss.record, loss.field) for loss in losses] == [(2, "b"), (7, "a")]


@pytest.mark.parametrize("threads", [1, 4])
def test_batches_stay_full_and_records_keep_their_numbers_after_a_lost_chunk(write, threads):
    file = Cbf(STREAMS, chunked(ITEMS, 4))
    file.data = file.changed(("steps", 0, "pitch"), 1000)
    path = write(file.changed(("index", 9, "words", 0), 50))
    dataset = unspool.open(path, on_error="skip", threads=threads)
    firsts = [[item[0, 0] for item in batch["pitch"]] for batch in dataset.batches(3)]
    assert firsts == [[4, 5, 6], [7, 8, 10], [11]]
    assert [loss.record for loss in dataset.skipped] == [0, 9]


def test_bad_index_in_a_stream_that_is_not_asked_for(write):
    path = write(FILE.changed(("index", 6, "words", 0), 50))
    assert load(path, ["pitch"]) == [{"pitch": item["pitch"]} for item in ITEMS]


def test_every_size_off_by_one(write):
    """With no checksum, only what follows can betray it. Earlier chunks are never touched."""
    for key in FILE.places:
        if key[0] in ("steps", "nnz", "count"):
            for change in (-1, 1):
                found, error = load_until_error(write(FILE.changed(key, FILE.get(*key) + change)))
                assert isinstance(error, unspool.CorruptError), (key, change)
                assert f"chunk {key[1] // 4}" in message(error)
                assert found == ITEMS[: len(found)], (key, change)
                assert len(found) >= key[1] // 4 * 4


@pytest.mark.slow
def test_random_damage_gives_an_error_or_costs_only_its_chunk(write):
    """No checksum covers a value, so a changed one is read, and with it every other."""
    rng, outcomes = random.Random(0), collections.Counter()
    starts = [FILE.get("offset", chunk) for chunk in range(3)]
    for _ in range(400):
        data, at = bytearray(FILE.data), rng.randrange(starts[0], FILE.header)
        data[at] ^= rng.choice([1, 127, 128, 255])
        path, chunk = write(bytes(data)), bisect.bisect(starts, at) - 1
        before, after = ITEMS[: 4 * chunk], ITEMS[4 * chunk + 4 :]
        found, error = load_until_error(path)
        kept, losses = load_skipping(path)
        assert kept[: len(before)] == found[: len(before)] == before, at
        assert kept[len(kept) - len(after) :] == after, at
        if error:
            assert isinstance(error, unspool.CorruptError) and len(losses) == 1, at
            assert 8 <= len(kept) < 12, at
        else:
            assert sum(item != old for item, old in zip(found, ITEMS, strict=True)) <= 1, at
        for record in unspool.open(path, on_error="skip"):
            record["words"].to_scipy().check_format()
        outcomes["refused" if error else "read"] += 1
    assert min(outcomes["refused"], outcomes["read"]) > 100


def test_no_number_sizes_an_allocation(write):
    keys = [("chunks",), ("streams",), ("name length", "pitch"), ("dim", "pitch")]
    keys += [("sequences", 0), ("steps", 0, "pitch"), ("steps", 0, "words"), ("nnz", 0, "words")]
    paths = [write(FILE.changed(key, 2**31 - 1), f"{n}.cbf") for n, key in enumerate(keys)]
    code = """
    refused = 0
    for path in sys.argv[1:]:
        try:
            list(unspool.open(path, threads=1))
        except unspool.Error:
            refused += 1
    print(refused)
    """
    assert run_capped(code, *paths) == len(keys)


def test_limits(write):
    path = write(cbf([{"x": [[0]] * 1000, "y": []}], [Stream("x", 1), Stream("y", 1)]))
    for limit in ({"record_size": 1000}, {"fields": 1}):
        with pytest.raises(unspool.LimitError, match=next(iter(limit))):
            load(path, limits=limit)
