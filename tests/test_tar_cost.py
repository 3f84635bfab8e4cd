"""A plain tar costs only what is asked of it, in bytes read and in memory."""

from pathlib import Path

import pytest

import unspool
from helpers import MIB, run_python
from tars import sparse_shard

COUNTERS = Path("/proc/self/io")
pytestmark = pytest.mark.skipif(not COUNTERS.exists(), reason="needs Linux's counters")


def bytes_read():
    return int(COUNTERS.read_text().partition("rchar:")[2].split()[0])


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        (lambda path: unspool.open(path).schema["big.npy"].shape, (8, MIB)),
        (lambda path: unspool.open(path, infer="all").schema["big.npy"].shape, (8, MIB)),
        (lambda path: unspool.open(path).count(), 6),
        (lambda path: [record["cls"] for record in unspool.open(path, ["cls"])], list(range(6))),
    ],
    ids=["inference", "full inference", "count", "selection"],
)
def test_members_that_are_not_needed_are_not_read(tmp_path, job, expected):
    path = sparse_shard(tmp_path / "data.tar", 6, (8, MIB))
    job(path)  # Imports read files too.
    before = bytes_read()
    assert job(path) == expected
    assert bytes_read() - before < 4 * MIB


@pytest.mark.parametrize("items", ["dataset", "dataset.batches(1)"])
def test_array_is_never_held_twice(tmp_path, items):
    code = f"""
    import numpy

    def peak():
        return int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) * 1024

    before, dataset = peak(), unspool.open(sys.argv[1])
    (item,) = {items}
    print(item["big.npy"].nbytes, peak() - before)
    """
    size, growth = map(int, run_python(code, sparse_shard(tmp_path / "data.tar", 1, (96, MIB))))
    assert size == 96 * MIB
    assert growth < 1.5 * size
