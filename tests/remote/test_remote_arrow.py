"""Arrow IPC, `save_to_disk` folders and Hive partitions, over the network."""

import pyarrow as pa
import pytest

import unspool
from helpers import read, read_ids
from remote import noise

pytestmark = pytest.mark.filterwarnings("ignore:indexing remote data")


@pytest.mark.parametrize(
    ("start", "rows", "compression"),
    [
        (pa.ipc.new_stream, 20, None),
        (pa.ipc.new_stream, 250, None),
        (pa.ipc.new_stream, None, None),
        (pa.ipc.new_file, 1000, "lz4"),
        (pa.ipc.new_file, None, "zstd"),
    ],
)
def test_a_scan_and_a_shuffle_fetch_each_byte_about_once(web, folder, start, rows, compression):
    blobs = [b"x" + noise(4000, n) for n in range(6000)]
    table = pa.table({"id": range(6000), "blob": blobs})
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with start(folder / "a.arrow", table.schema, options=options) as writer:
        writer.write_table(table, rows)

    def dataset():
        return unspool.open(f"{web.base}/a.arrow")

    assert dataset().indexed()[4321]["blob"] == blobs[4321]
    for batches in dataset().batches(100), unspool.Loader(dataset(), 100, shuffle=True):
        web.reset()
        pairs = [pair for it in batches for pair in zip(it["id"], it["blob"], strict=True)]
        assert sorted(pairs) == list(enumerate(blobs))
        assert 1 <= web.sent / (folder / "a.arrow").stat().st_size <= 1.2


def test_saved_splits_on_a_web_server_and_in_a_bucket(web, s3, folder):
    import datasets

    splits = {"train": [1, 2, 3], "dev": [4]}
    saved = {name: datasets.Dataset.from_dict({"id": ids}) for name, ids in splits.items()}
    datasets.DatasetDict(saved).save_to_disk(folder / "saved")
    unspool.write(folder / "saved/train/cache-1.arrow", [{"id": 9}])
    for base, options in (web.base, {}), (s3.base, {"storage": s3.storage}):
        for name, ids in splits.items():
            assert read_ids(f"{base}/saved", split=name, **options) == ids
            assert read_ids(f"{base}/saved/{name}", **options) == ids


def test_partitions_in_a_bucket_and_on_a_web_server(web, s3, folder):
    for number, name in enumerate(["k=a%2Fb", "k=c"]):
        (folder / name).mkdir()
        with pa.ipc.new_file(folder / name / "a.arrow", pa.schema({"id": pa.int64()})) as writer:
            writer.write_table(pa.table({"id": [number]}))
    expected = [{"id": 0, "k": "a/b"}, {"id": 1, "k": "c"}]
    assert read(s3.base, storage=s3.storage) == expected
    assert read([f"{web.base}/k=a%252Fb/a.arrow", f"{web.base}/k%3Dc/a.arrow"]) == expected
