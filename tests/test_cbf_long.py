"""CBF files with long sequences, which are read straight from the file and not chunk by chunk."""

import os

import numpy as np
import pytest

import unspool
from cntk_files import Cbf, Stream, chunked, load_skipping, load_until_error, step, steps_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

STREAMS = [
    Stream("frames", 2000),
    Stream("words", 50, sparse=True),
    Stream("wide", 3, dtype="float64"),
]
RNG = np.random.default_rng(0)
ITEMS = [
    {
        "frames": RNG.random((0 if n == 7 else 60 + n, 2000), np.float32),
        "words": [step({n: 1, 20 + k: n + 0.5}) for k in range(n % 4)],
        "wide": [[n, k, 0.25] for k in range(n % 3)],
    }
    for n in range(18)
]
FILE = Cbf(STREAMS, chunked(ITEMS, 5))


def check(records, numbers):
    for record, n in zip(records, numbers, strict=True):
        for name, value in record.items():
            if name == "frames":
                assert np.array_equal(np.reshape(value, (-1, 2000)), ITEMS[n][name])
            else:
                assert (value if isinstance(value, list) else steps_of(value)) == ITEMS[n][name]


@pytest.mark.parametrize("compression", ["plain", "zstd"])
@pytest.mark.parametrize("threads", [1, 3])
def test_in_order(write, compression, threads):
    check(unspool.open(write(FILE.data, compression=compression), threads=threads), range(18))


def test_in_the_other_precision(write):
    fields = {
        "frames": unspool.tensor(dtype="float64", shape=(None, 2000)),
        "wide": unspool.tensor(dtype="float32", shape=(None, 3)),
    }
    check(unspool.open(write(FILE.data), fields), range(18))


def test_by_position(write):
    indexed = unspool.open(write(FILE.data)).indexed()
    order = RNG.permutation(18).tolist()
    check((indexed[n] for n in order), order)


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="only Linux counts what is read")
def test_unwanted_stream_is_not_read(write):
    def bytes_read():
        with open("/proc/self/io") as counters:
            return int(counters.readline().split()[1])

    path = write(FILE.data)
    check(unspool.open(path, ["words"]), range(18))
    before = bytes_read()
    check(unspool.open(path, ["words"]), range(18))
    assert bytes_read() - before < len(FILE.data) / 20


@pytest.mark.parametrize(
    ("key", "value", "lost"),
    [
        (("steps", 6, "frames"), -1, range(5, 10)),
        (("steps", 9, "wide"), 1, range(5, 10)),
        (("nnz", 6, "words"), 1000, range(5, 10)),
        (("length", 6), 1, range(5, 10)),
        (("index", 6, "words", 0), 50, [6]),
    ],
    ids=str,
)
def test_damage(write, key, value, lost):
    path = write(FILE.changed(key, value))
    found, error = load_until_error(path)
    assert isinstance(error, unspool.CorruptError)
    assert "chunk 1" in str(error)
    check(found, range(lost[0]))
    found, (loss,) = load_skipping(path)
    assert str(loss) == str(error)
    check(found, [n for n in range(18) if n not in lost])


def test_file_that_shrinks_after_its_chunk_was_found(write):
    path = write(Cbf(STREAMS, [ITEMS]).data)
    batches = iter(unspool.open(path, ["frames"], threads=1, memory=1).batches(1))
    next(batches)
    os.truncate(path, 1000)
    with pytest.raises(unspool.CorruptError, match="shrank"):
        list(batches)
