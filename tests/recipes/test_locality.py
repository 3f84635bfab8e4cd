"""A mix of filtered, packed gzip files reads each byte about once, and a rank about its share."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import unspool

COUNTERS = Path("/proc/self/io")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:indexing remote data", "ignore:a step draws on only"),
]
counts_reads = pytest.mark.skipif(not COUNTERS.exists(), reason="only Linux counts reads")


def bytes_read():
    return int(COUNTERS.read_text().partition("rchar:")[2].split()[0])


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Two sources of 130 and 65 MB before gzip, so that each of four lanes has several windows."""
    folder, random = tmp_path_factory.mktemp("corpus"), np.random.default_rng(0)
    for name, count in [("web", 8000), ("code", 4000)]:
        texts = random.integers(97, 99, (count, 16_000), np.uint8)
        table = {
            "score": random.random(count, np.float32),
            "tokens": [random.integers(1, 50_000, size) for size in random.integers(1, 200, count)],
            "text": [text.tobytes() for text in texts],
        }
        unspool.write(folder / name / "%d.tfrecord.gz", pa.table(table), shard_records=2000)
    return folder


def check_reads(base, corpus, bytes_read, cut):
    def source(name):
        paths = [f"{base}/{name}/{path.name}" for path in sorted((corpus / name).glob("*.gz"))]
        good = unspool.open(paths, ["tokens"]).filter([("score", ">", 0.2)])
        return good.pack_sequences("tokens", 256, cut=cut)

    data = unspool.mix([source("web"), source("code")]).indexed()
    size = sum(path.stat().st_size for path in corpus.glob("*/*.gz"))

    def share_read(**options):
        loader, before = unspool.Loader(data, 16, **options), bytes_read()
        assert sum(1 for _ in loader) == len(loader)
        return (bytes_read() - before) / size

    shares = [
        share_read(shuffle=False),
        share_read(lanes=2),
        share_read(lanes=4, rank=1, world_size=4) * 4,
        share_read(lanes=4, rank=2, world_size=4, steps=len(data) // 64) * 4,
    ]
    # A lane reads the blocks at its ends whole. Those of planned rows are a quarter of a lane here.
    assert max(shares[:2]) < 1.25 and max(shares[2:]) < (1.4 if cut else 1.8), shares
    assert min(shares) > 0.7


@counts_reads
@pytest.mark.parametrize("cut", [True, False])
def test_local_files(corpus, cut):
    check_reads(corpus, corpus, bytes_read, cut)


@pytest.mark.parametrize("cut", [True, False])
def test_files_on_a_server(corpus, web, folder, cut):
    (folder / "corpus").symlink_to(corpus)
    check_reads(f"{web.base}/corpus", corpus, lambda: web.sent, cut)


LATER = {
    "take": lambda it: it.take(900),
    "filter": lambda it: it.filter([("score", ">", 0.2)]),
    "split": lambda it: it.split([0.9, 0.1], by="score")[0],
    "resample": lambda it: it.resample([1, 2] * 500),
    "cut": lambda it: it.pack_sequences("tokens", 256, cut=True),
    "whole": lambda it: it.pack_sequences("tokens", 256, cut=False),
}


@counts_reads
@pytest.mark.parametrize("name", LATER)
def test_positions_in_another_order_cost_no_more_reads(corpus, name):
    path = min(corpus.glob("code/*.gz"))
    taken = unspool.open(path, ["tokens"]).take(np.random.default_rng(0).permutation(2000)[:1000])
    before = bytes_read()
    loader = unspool.Loader(LATER[name](taken), 16)
    assert sum(1 for _ in loader) == len(loader)
    # One pass, and one epoch.
    assert bytes_read() - before < 3 * path.stat().st_size
