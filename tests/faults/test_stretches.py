"""Stretches that are zeroed, overwritten or cut off: reading misses no loss that `verify` sees."""

import random

import pytest

import tars
import unspool
from command import verify
from helpers import read, read_until_error
from layouts import LAYOUTS, content, members

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
COUNT = 120


def sound(layout):
    if layout != "pax_tar":
        return content(layout, 0, COUNT, 40)
    samples = members(range(COUNT), 700)
    return tars.archive([tars.member(*it, "pax", mtime=0.5) for sample in samples for it in sample])


def damaged(data, kind, rng, is_text):
    unit = rng.choice([1, 512])
    start = rng.randrange(600, len(data)) // unit * unit
    size = min(rng.choice([7, 100, 512, 3000, 4096, 65_536]), len(data) - start)
    if kind == "cut":
        return data[:start]
    fill = bytes(size) if kind == "zeroed" else rng.randbytes(size)
    if kind == "overwritten":
        # In text, other text is just what the file says.
        fill = b"\1\2"[:size] + fill[2:] if is_text else rng.choice([fill, b"U" * size])
    return data[:start] + fill + data[start + size :]


def shapes(records):
    """What is left of each record, apart from values that no checksum covers."""
    return [
        {name: len(it) if isinstance(it, list) else it is not None for name, it in record.items()}
        for record in records
    ]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["zeroed", "overwritten", "cut"])
@pytest.mark.parametrize("layout", [*LAYOUTS, "pax_tar"])
def test_reading_raises_for_every_loss(write, tmp_path, layout, kind):
    data, rng = sound(layout), random.Random(f"{layout} {kind}")
    first = "cls" if "tar" in layout else "id"
    whole = read(write(data, "sound"))
    is_text = layout in ("ctf", "jsonl")
    paths = [write(damaged(data, kind, rng, is_text), f"bad/{n:03}") for n in range(40)]
    faulty = {fault["path"] for fault in verify("--deep", tmp_path / "sound", *paths)["faults"]}
    assert str(tmp_path / "sound") not in faulty
    for path in paths:
        # The sound file comes first, so that the schema does not depend on what is left.
        for fields in [None, [first]]:
            records, error = read_until_error([tmp_path / "sound", path], fields)
            expected = [{name: record[name] for name in fields or record} for record in whole]
            is_whole = shapes(records[COUNT:]) == shapes(expected)
            assert error or is_whole or str(path) not in faulty, (path, fields)
            assert error or fields or str(path) not in faulty, path
            assert not error or str(path) in faulty, (path, fields)
            assert error or is_whole or not shows_losses(layout, kind), (path, fields)
        if layout == "ctf" and kind == "cut":
            continue
        kept = read([tmp_path / "sound", path], on_error="skip")[COUNT:]
        if "tar" in layout:
            assert all(None not in record.values() for record in kept) or "scattered" in layout, (
                path
            )
        elif layout == "ctf":
            assert all(record in whole for record in kept), path


def shows_losses(layout, kind):
    """A cut between two records of these leaves a sound file."""
    return kind != "cut" or layout not in ("tfrecord", "ctf", "jsonl")


@pytest.mark.slow
@pytest.mark.parametrize("fill", [b"\0", b"U", None], ids=["zeros", "letters", "noise"])
@pytest.mark.parametrize("layout", ["sorted", "scattered", "gzip"])
def test_skipping_never_gives_half_a_sample(tmp_path, layout, fill):
    rng = random.Random(0)
    samples = [
        [(f"{n:04}.{name}", b"x" * rng.choice([1, 700, 1500])) for name in "abc"] for n in range(50)
    ]
    groups = zip(*samples, strict=True) if layout == "scattered" else samples
    data = tars.archive([member for group in groups for member in group])
    kept = 0
    for _ in range(300):
        start, size = rng.randrange(600, len(data) - 9000), rng.choice([3, 200, 600, 3000, 9000])
        stored = (
            data[:start] + (fill * size if fill else rng.randbytes(size)) + data[start + size :]
        )
        path = tars.shard(tmp_path, stored, compression="gzip" if layout == "gzip" else "plain")
        records = read(path, on_error="skip")
        assert all(None not in map(record.get, "abc") for record in records), (start, size)
        kept += len(records)
    assert kept > 300 * 45


@pytest.mark.parametrize("fields", [None, ["a"]])
@pytest.mark.parametrize("line", [b"|b 5", b"|# note"])
def test_zeros_in_text_cost_the_sequences_on_both_sides(write, line, fields):
    text = b"0 |a 0 |b 0\n1 |a 1 " + line + bytes(30) + b"\n2 |a 2\n3 |a 3\n"
    records, error = read_until_error(write(text), fields)
    assert (len(records), type(error)) == (1, unspool.CorruptError)
    assert [it["a"] for it in read(write(text), fields, on_error="skip")] == [[[0]], [[3]]]


@pytest.mark.parametrize("end", [b"|b", b"|b 1", b"|b 1 -", b"|c 3:", b"|c 3"])
def test_text_that_is_cut_in_a_stream_that_is_not_wanted(write, end):
    _, error = read_until_error(write(b"|a 0 |b 1 2 |c 3:1\n|a 1 " + end), ["a"])
    assert "truncated" in str(error)
