"""Cut, flipped, joined and oversized ArrayRecord files."""

import random

import pytest

import unspool
from array_records import content, save
from command import places, verify
from damage import replace
from helpers import example, flipped, ids, numbered, read_until_error, run_capped, skipping
from layouts import numbers

BLOCK = 1 << 16
BOTH = pytest.mark.parametrize("size", [1, 3])


def small(size):
    """Nine records, and where the footer's chunk ends."""
    data = content(numbered(0, 9), f"group_size:{size},uncompressed")
    return data, len(data[:BLOCK].rstrip(b"\0")) - 25


@pytest.mark.slow
@BOTH
def test_every_flip_is_found_and_costs_one_chunk(size, write):
    data, end = small(size)
    path = write(data)
    for at in [*range(end), *range(BLOCK, BLOCK + 100)]:
        replace(path, flipped(data, at))
        records, error = read_until_error(path, threads=1)
        assert isinstance(error, unspool.CorruptError) and error.path == str(path), at
        assert ids(records) == list(range(error.record)) and error.offset is not None
        kept, skipped = skipping(path)
        lost = sorted(set(range(9)) - set(ids(kept)))
        assert lost in ([], list(range(error.record, error.record + size))), at
        assert len(kept) + len(lost) == 9 and len(skipped) == 1, at


@BOTH
def test_every_cut_is_found(size, write):
    data, end = small(size)
    path = write(data)
    for at in [*range(8, end + 50), BLOCK, BLOCK + 200, len(data) - 1]:
        replace(path, data[:at])
        records, error = read_until_error(path, threads=1)
        assert "truncated" in str(error) and ids(records) == list(range(error.record)), at
    assert len(records) == 9
    with pytest.raises(unspool.CorruptError, match="truncated"):
        unspool.open(path).indexed()
    assert unspool.open(path, on_error="skip").indexed()[8]["id"] == 8


@BOTH
@pytest.mark.parametrize("shuffle", ["full", "block"])
def test_loader_reports_damage_or_skips_it(size, shuffle, write):
    data, _ = small(size)
    path = write(flipped(data, data.index(numbered(4, 5)[0])))
    with pytest.raises(unspool.CorruptError, match="hash of the chunk's data"):
        list(unspool.Loader(unspool.open(path), 3, shuffle=shuffle))
    found = numbers(unspool.Loader(unspool.open(path, on_error="skip"), 3, shuffle=shuffle))
    assert set(range(9)) - set(found) == ({4} if size == 1 else {3, 4, 5})
    assert [it[1:] for it in places(verify(path))] == [(4 if size == 1 else 3, "corrupt")]


def test_block_headers_lead_on_when_the_footer_is_lost_too(write):
    records = [example({"id": n, "x": random.Random(n).randbytes(9000)}) for n in range(30)]
    data = content(records)
    kept, skipped = skipping(write(flipped(data[: 3 * BLOCK], 70)), ["id"])
    assert ids(kept) == list(range(8, 21)) and len(skipped) == 2
    _, error = read_until_error(write(flipped(data, BLOCK + 9)))
    assert error.record == 7 and "block header" in str(error)


@pytest.mark.parametrize("second", [9, 5, 12])
def test_joined_files_are_refused(second, write):
    path = write(content(numbered(0, 9)) + content(numbered(0, second)))
    assert isinstance(read_until_error(path)[1], unspool.CorruptError)
    with pytest.raises(unspool.CorruptError, match="footer"):
        unspool.open(path).indexed()


def test_empty_file_is_damage(tmp_path):
    save(tmp_path / "0.array_record", numbered(0, 2))
    (tmp_path / "1.array_record").touch()
    assert "empty" in str(read_until_error(tmp_path)[1])


@BOTH
def test_record_past_the_limit(size, tmp_path):
    records = [example({"id": n, "x": bytes(2000 if n == 4 else 9)}) for n in range(9)]
    path, limits = save(tmp_path / "a", records, f"group_size:{size}"), {"record_size": 1000}
    found, error = read_until_error(path, limits=limits)
    assert isinstance(error, unspool.LimitError) and error.record == len(found) == 4
    assert ids(unspool.open(path, limits=limits, on_error="skip")) == [0, 1, 2, 3, 5, 6, 7, 8]
    with pytest.raises(unspool.LimitError):
        unspool.open(path, limits=limits).indexed()[4]


@pytest.mark.parametrize("size", [1, 2])
def test_records_that_inflate_stay_within_memory(size, tmp_path):
    noise = [random.Random(n).randbytes(999) for n in range(2)]
    path = save(tmp_path / "a", [*noise, *[bytes(4 << 20)] * 120], f"group_size:{size},zstd:1")
    code = """
        import unspool
        fields = {"record": unspool.tensor(dtype="bytes", shape=())}
        records = unspool.open(sys.argv[1], fields, threads=2, memory="64MB")
        shuffled = sum(len(batch["record"][0]) for batch in unspool.Loader(records, 1))
        print([sum(len(record["record"]) for record in records), shuffled])
    """
    assert run_capped(code, path) == [2 * 999 + 120 * (4 << 20)] * 2
