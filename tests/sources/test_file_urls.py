"""A `file://` URL goes wherever a path does."""

import numpy as np
import pytest

import unspool
from command import run
from helpers import read_ids


def test_datasets(tmp_path):
    folder = tmp_path / "my data é"
    url, rows = folder.as_uri(), [{"id": n, "text": "a"} for n in range(3)]
    files = unspool.write(f"{url}/%05d.tfrecord", rows, shard_records=2)
    assert files == [str(folder / f"0000{n}.tfrecord") for n in range(2)]
    for source in (url, f"{url}/*", url + "/0000{0,1}.tfrecord", f"file://localhost{folder}"):
        assert (unspool.open(source).files, read_ids(source)) == (files, [0, 1, 2])
    assert "no errors" in run("verify", url)[0]
    run("convert", url, f"{tmp_path.as_uri()}/%d.parquet")
    assert read_ids(tmp_path / "0.parquet") == [0, 1, 2]
    run("extract", url, "--field", "text", "--to", tmp_path.as_uri() + "/out/{id}.txt")
    assert (tmp_path / "out" / "2.txt").read_text() == "a"


def test_packs(tmp_path):
    url = (tmp_path / "a b.npz").as_uri()
    unspool.Pack({"weights": np.arange(3)}).save(url)
    with pytest.raises(FileExistsError):
        unspool.Pack({"weights": np.arange(2)}).save(url)
    for source in (url, tmp_path / "a b.npz"):
        assert unspool.open_pack(source).tensors["weights"].tolist() == [0, 1, 2]
    assert "weights" in run("inspect", url)[0]


def test_another_host_is_refused():
    with pytest.raises(ValueError, match="three slashes"):
        unspool.open("file://data/train.tfrecord")
