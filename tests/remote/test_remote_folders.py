"""Folders of pictures in a bucket or on the Hub."""

import pickle

import pytest

import unspool
from media_folders import classes, column, fill, labels


@pytest.mark.parametrize("server", ["s3", "hub"])
def test_a_folder_gives_the_same_records_and_order(server, folder, request):
    server = request.getfixturevalue(server)
    local = unspool.open(classes(folder / "pets", 3, 8))
    remote = unspool.open(f"{server.base}/pets", storage=server.storage)
    assert labels(pickle.loads(pickle.dumps(remote))) == labels(local)
    shown = [
        [int(x[0, 0, 0]) for it in unspool.Loader(each, 8) for x in it["image"]]
        for each in (local, remote)
    ]
    assert shown[0] == shown[1] != sorted(shown[0])


def test_opening_reads_only_a_sample_and_a_file_takes_one_request(s3, folder):
    classes(folder, 2, 100)
    dataset = unspool.open(s3.base, storage=s3.storage)
    assert len(s3.requests) < 80
    s3.reset()
    assert [int(it[0, 0, 0]) for it in column(dataset, "image")] == list(range(200))
    assert len(s3.requests) == 200


def test_metadata_names_files_in_the_bucket(s3, folder):
    fill(fill(folder, ["a b#1.png"]), {"metadata.csv": "file_name,x\ngone.png,1\na b#1.png,2\n"})
    dataset = unspool.open(s3.base, storage=s3.storage, on_error="skip")
    with pytest.warns(UserWarning, match="gone.png"):
        assert column(dataset, "x") == [2]
