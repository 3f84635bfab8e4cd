"""How often a shuffle decompresses zstd, which shows in the stored bytes that it reads."""

import bz2
import hashlib
import json
import lzma
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import unspool
from helpers import COMPRESS, MIB
from layouts import numbers

COUNTERS = Path("/proc/self/io")
pytestmark = pytest.mark.skipif(not COUNTERS.exists(), reason="only Linux counts the bytes read")
ZSTD = COMPRESS["zstd"]


def lines(start, stop, size=64 << 10):
    """Each has a quarter that does not compress."""
    texts = {n: hashlib.shake_128(b"%d" % n).hexdigest(size // 4) for n in range(start, stop)}
    starts = (f'{{"id": {n}, "text": "{text}'.ljust(size - 3, "x") for n, text in texts.items())
    return "".join(it + '"}\n' for it in starts).encode()


def bytes_read():
    return int(COUNTERS.read_text().partition("rchar:")[2].split()[0])


def epoch(folder, count, *, recipe=lambda it: it, threads=None, **options):
    """The order, and how many times the files were read for it."""
    dataset = unspool.open(folder, ["id"], threads=threads)
    loader = unspool.Loader(recipe(dataset), 8, last="keep", **options)
    before = bytes_read()
    order = numbers(loader)
    times = (bytes_read() - before) / sum(path.stat().st_size for path in folder.iterdir())
    assert sorted(order) == list(range(count))
    return order, times


def is_mixed(order):
    return abs(np.corrcoef(order, range(len(order)))[0, 1]) < 0.3


def in_frames(data, size, compress=ZSTD):
    return b"".join(compress(data[at : at + size]) for at in range(0, len(data), size))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "frame"), [(1, None), (3, None), (1, MIB), (1, 3 * MIB + 12345), (1, 64 << 10)]
)
@pytest.mark.parametrize(
    "recipe", [lambda it: it, lambda it: unspool.mix({"a": it})], ids=["files", "mix"]
)
def test_an_epoch_decompresses_once(files, frame, recipe, write, tmp_path):
    each = 1500 // files
    for nth in range(files):
        data = lines(nth * each, (nth + 1) * each)
        write(in_frames(data, frame or len(data)), f"{nth}.jsonl.zst")
    with warnings.catch_warnings(action="error", category=UserWarning):
        order, times = epoch(tmp_path, 1500, recipe=recipe)
    assert times < 1.3 and (files > 1 or is_mixed(order))


@pytest.mark.parametrize("ending", ["jsonl", "tfrecord", "tar"])
def test_what_we_write_has_frames(ending, write, tmp_path):
    path = tmp_path / "out" / f"a.{ending}.zst"
    unspool.write(path, unspool.open(write(lines(0, 64, MIB // 8))))
    unspool.write(tmp_path / f"a.{ending}", unspool.open(tmp_path / "data.tfrecord"))
    assert pa.input_stream(path).read() == (tmp_path / f"a.{ending}").read_bytes()
    records = unspool.open(path).indexed()
    before = bytes_read()
    assert 63 in [it for it in records[63].values() if isinstance(it, np.integer)]
    assert bytes_read() - before < path.stat().st_size / 4


@pytest.mark.parametrize(
    "compress", [bz2.compress, lambda it: lzma.compress(it, preset=0) + bytes(4)]
)
def test_streams_of_bzip2_and_xz_are_frames_too(compress, write):
    data = lines(0, 40)
    records = unspool.open(write(in_frames(data, 700_001, compress))).indexed()
    assert [records[n] for n in (39, 11, 25, 0)] == [
        json.loads(lines(n, n + 1)) for n in (39, 11, 25, 0)
    ]


@pytest.mark.slow
def test_a_frame_too_large_to_hold_is_read_once_by_each_lane(tmp_path):
    with pa.CompressedOutputStream(tmp_path / "a.jsonl.zst", "zstd") as file:
        for n in range(1100):
            file.write(lines(n, n + 1, 8 << 10).rstrip()[:-2] + b"x" * MIB + b'"}\n')
    with pytest.warns(match="only from their start"):
        assert epoch(tmp_path, 1100, lanes=1, threads=8)[1] < 1.1
        # The lanes start at 0, 1/4, 2/4 and 3/4 of it.
        assert epoch(tmp_path, 1100, lanes=4)[1] < 2.6
