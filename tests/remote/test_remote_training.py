"""Indexes, the loader and Parquet's columns, over the network."""

import itertools
import json
import pickle
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import unspool
from command import run
from helpers import ids, plain, read
from remote import flags, noise, order, write_records

pytestmark = pytest.mark.filterwarnings("ignore:indexing remote data")


@pytest.mark.parametrize("ending", ["tfrecord", "tfrecord.gz", "tar", "parquet"])
def test_the_loader_shuffles_and_resumes_over_s3(ending, s3, folder):
    records = ({"id": n, "blob": b"x" + noise(20_000, n)} for n in range(600))
    unspool.write(folder / f"%d.{ending}", records, shard_records=250)
    name = "id.npy" if "id.npy" in unspool.open(folder).schema else "id"

    def loader(source, **options):
        dataset = unspool.open(source, {"id": name}, storage=s3.storage)
        return unspool.Loader(dataset, batch_size=20, seed=3, **options)

    s3.refusals, s3.cuts = 0.1, 0.1
    first = loader(s3.base, shuffle=True)
    start = order(itertools.islice(first, 7))
    state = json.dumps(first.state_dict())
    assert "block" in state and "s3cr3t" not in state
    resumed = loader(s3.base, shuffle=True)
    resumed.load_state_dict(json.loads(state))
    whole = start + order(resumed)
    assert whole == order(loader(folder, shuffle="block"))
    assert whole != sorted(whole) == list(range(600))


def test_indexing_says_that_it_downloads_and_does_so_once(s3, folder):
    for n in range(2):
        write_records(folder / f"{n}.tfrecord", range(100 * n, 100 * n + 100), 20_000)
    with pytest.warns(UserWarning, match=r"downloads up to 4\.0 MB"):
        unspool.open(f"{s3.base}/*.tfrecord", storage=s3.storage).indexed()
    s3.reset()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        data = unspool.open(f"{s3.base}/*.tfrecord", storage=s3.storage).indexed()
    assert data[[150, 3]]["id"].tolist() == [150, 3]
    assert s3.sent < 100_000
    write_records(folder / "1.tfrecord", range(5))
    out, err = run("index", s3.base, *flags(s3.storage))
    assert "105 records" in out and "downloads up to" in err and "beside" not in err


def test_partitions_of_one_file_fetch_their_own_ranges(web, folder):
    size = write_records(folder / "data", range(400), 30_000).stat().st_size
    dataset = unspool.open(f"{web.base}/data")
    dataset.indexed()
    parts = [pickle.loads(pickle.dumps(part)) for part in dataset.partitions(3)]
    web.reset()
    assert (len(parts), [n for part in parts for n in ids(part)]) == (3, list(range(400)))
    assert web.sent < size * 1.01 and len(web.requests) < 12


def test_a_shuffled_second_epoch_comes_from_the_cache(web, folder):
    write_records(folder / "data", range(400), 30_000)
    dataset = unspool.open(f"{web.base}/data", storage={"cache_size": "1GB"})
    for shuffle in ("block", "full"):
        loader = unspool.Loader(dataset, batch_size=20, shuffle=shuffle)
        web.reset()
        assert sorted(order(loader)) == list(range(400))
        assert not web.requests


def test_a_server_without_ranges_has_no_index(nginx, folder):
    write_records(folder / "data", range(99))
    with pytest.raises(ValueError, match="sends no ranges"):
        unspool.open(f"{nginx.url}/no-ranges/{folder.name}/data").indexed()


def test_parquet_columns_that_are_not_selected_are_not_fetched(web, folder):
    wide = np.random.default_rng(0).random(3000 * 1000)
    table = pa.table(
        {"id": range(3000), "wide": pa.FixedSizeListArray.from_arrays(wide, 1000)}
        | {"pair": [{"a": n, "b": str(n)} for n in range(3000)]}
    )
    pq.write_table(table, path := folder / "data.parquet", row_group_size=1000)
    assert read(f"{web.base}/data.parquet", ["id", "pair/b"]) == read(path, ["id", "pair/b"])
    assert web.sent < path.stat().st_size / 50
    dataset = unspool.open(f"{web.base}/data.parquet")
    web.reset()
    assert pa.table(dataset).equals(pa.table(unspool.open(path)))
    assert web.sent < path.stat().st_size * 1.02 and len(web.requests) < 40
    streamed = unspool.open(f"{web.url}/no-length/{folder.name}/data.parquet", ["id"])
    assert list(map(plain, streamed)) == read(path, ["id"])


def test_a_shuffled_epoch_of_gzip_fetches_each_byte_about_once(web, folder):
    records = ({"id": n, "blob": noise(20_000, n)} for n in range(1500))
    unspool.write(path := folder / "data.tfrecord.gz", records)
    data = unspool.open(f"{web.base}/{path.name}", ["id"]).indexed()
    web.reset()
    assert sorted(order(unspool.Loader(data, 100))) == list(range(1500))
    assert web.sent < 1.2 * path.stat().st_size


@pytest.mark.parametrize(
    "options", [{"steps": 5}, {"budget": 10**5, "length_of": "id"}], ids=["steps", "budget"]
)
def test_a_rank_reads_its_share_once_in_any_kind_of_loop(web, folder, options):
    path = write_records(folder / "data", range(4000), 2000)
    loader = unspool.Loader(unspool.open(f"{web.base}/data"), 50, rank=1, world_size=4, **options)
    web.reset()
    loops = 4 if "steps" in options else 1
    assert len({n for _ in range(loops) for batch in loader for n in batch["id"].tolist()}) == 1000
    assert web.sent < 0.3 * path.stat().st_size
