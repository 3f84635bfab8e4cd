"""How well the default shuffle mixes sorted data, and what it says where it cannot."""

import json
import os
import warnings

import numpy as np
import pyarrow as pa
import pytest

import cntk_files
import unspool
from helpers import run_python
from unspool import Loader

CLASSES, PER_CLASS, FILES, SIZE = 1000, 500, 8, 2000
MEASURE = """
    import json, numpy

    data, world_size = unspool.open(sys.argv[1], threads=2), int(sys.argv[2])
    size = 256 // world_size
    ranks = [unspool.Loader(data, size, rank=n, world_size=world_size) for n in range(world_size)]
    steps = zip(*([batch["label"] for batch in rank] for rank in ranks))
    classes = numpy.mean([len(set(numpy.concatenate(step))) for step in steps])
    peak = next(int(it.split()[1]) << 10 for it in open("/proc/self/status") if "VmHWM" in it)
    print(classes, peak)
"""


@pytest.fixture(scope="module")
def sorted_data(tmp_path_factory):
    """A gigabyte when decompressed, in each of two formats."""
    count, rng = CLASSES * PER_CLASS // FILES, np.random.default_rng(0)
    blobs = pa.array([rng.bytes(SIZE // 8) + bytes(SIZE - SIZE // 8) for _ in range(count)])
    labels = np.arange(CLASSES * PER_CLASS).reshape(FILES, count) // PER_CLASS
    table = pa.concat_tables(pa.table({"label": part, "x": blobs}) for part in labels)
    folder = tmp_path_factory.mktemp("sorted")
    for ending in ("tfrecord.gz", "parquet"):
        unspool.write(folder / f"%d.{ending}", table, shard_records=count, shard_size="1GB")
    return folder


@pytest.mark.slow
@pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="only Linux has /proc")
@pytest.mark.parametrize(("pattern", "world_size"), [("*.gz", 1), ("*.gz", 2), ("*.parquet", 1)])
def test_sorted_data_is_mixed_within_the_memory(sorted_data, pattern, world_size):
    classes, peak = map(json.loads, run_python(MEASURE, sorted_data / pattern, world_size))
    assert classes >= 200
    assert peak < 600e6


def errors():
    """So that nothing is read after the warning."""
    return warnings.catch_warnings(action="error")


def links(path, count):
    for nth in range(count):
        path.with_name(f"link{nth}").symlink_to(path)
    return unspool.open(path.parent / "link*")


@pytest.mark.slow
def test_a_state_with_many_lanes_warns_of_its_memory(sorted_data, tmp_path):
    (tmp_path / "a").symlink_to(sorted_data / "0.tfrecord.gz")
    data = links(tmp_path / "a", 24).indexed()
    loader = Loader(data, 1)
    loader.load_state_dict(Loader(data, rank=0, world_size=32).state_dict())
    with pytest.raises(UserWarning, match=r"32 lanes take about 1\.\d GB"), errors():
        next(iter(loader))


def test_coarse_blocks_warn(tmp_path):
    items = [{"x": np.zeros((2**18, 1))}] * 60
    path = tmp_path / "a"
    path.write_bytes(cntk_files.cbf(items, [cntk_files.Stream("x", 1)], per_chunk=60))
    with pytest.raises(UserWarning, match="draws on only 8 blocks"), errors():
        next(iter(Loader(links(path, 64), 32)))
