"""A mix of filtered, packed gzip files reads each byte about once, and a rank about its share."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import unspool

COUNTERS = Path("/proc/self/io")
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:indexing remote data")]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Two sources of 130 and 65 MB before gzip, so that each of four lanes has several windows."""
    folder, random = tmp_path_factory.mktemp("corpus"), np.random.default_rng(0)
    for name, count in [("web", 8000), ("code", 4000)]:
        texts = random.integers(97, 99, (count, 16_000), np.uint8)
        table = {
            "score": random.random(count),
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
    print(shares)
    assert all(0.7 < share < 1.4 for share in shares), shares


@pytest.mark.skipif(not COUNTERS.exists(), reason="only Linux counts a process's reads")
@pytest.mark.parametrize("cut", [True, False])
def test_local_files(corpus, cut):
    def bytes_read():
        return int(COUNTERS.read_text().partition("rchar:")[2].split()[0])

    check_reads(corpus, corpus, bytes_read, cut)


@pytest.mark.parametrize("cut", [True, False])
def test_files_on_a_server(corpus, web, folder, cut):
    (folder / "corpus").symlink_to(corpus)
    check_reads(f"{web.base}/corpus", corpus, lambda: web.sent, cut)
