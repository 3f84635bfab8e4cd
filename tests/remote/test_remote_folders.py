"""Folders of pictures or JSON Lines in a bucket or on the Hub."""

import pickle

import pytest

import unspool
from media_folders import classes, column, fill, labels


@pytest.mark.needs_program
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


@pytest.mark.parametrize("pattern", ["", "/*/*.png"])
def test_a_class_may_start_with_an_underscore(pattern, s3, folder):
    fill(folder, ["_noise_/1.png", "go/1.png", "_temporary/1.png"])
    dataset = unspool.open(s3.base + pattern, storage=s3.storage)
    assert labels(dataset) == {"_noise_/1": "_noise_", "go/1": "go"}


@pytest.mark.filterwarnings("ignore:skipped")
def test_json_metadata_and_an_empty_object(s3, folder):
    lines = '{"file_name": "0.png", "x": 1}\n{"file_name": "1.png", "x": 2}\n'
    fill(fill(folder, ["1.png"]), {"0.png": "", "metadata.jsonl": lines})
    assert column(unspool.open(s3.base, storage=s3.storage, on_error="skip"), "x") == [2]


@pytest.mark.parametrize("ending", ["jsonl", "jsonl.gz", "jsonl.zst"])
def test_json_lines_are_written_and_shuffled_in_a_bucket(ending, s3, folder):
    records = [{"id": n, "meta": {"text": f"{n:x}" * 200}} for n in range(6000)]
    unspool.write(f"{s3.base}/%d.{ending}", records, shard_records=3000, storage=s3.storage)
    fill(folder, ["logo.png"])
    local, remote = unspool.open(folder), unspool.open(s3.base, storage=s3.storage)
    orders = [
        [n for batch in unspool.Loader(it, 100, shuffle="block") for n in batch["id"].tolist()]
        for it in (local, remote)
    ]
    assert orders[0] == orders[1] != sorted(orders[0]) == list(range(6000))


@pytest.mark.parametrize("name", ["c#", "k=c#"])
def test_a_mark_in_a_key_hides_no_partition(name, amazon, tmp_path):
    unspool.write(tmp_path / "a.parquet", [{"id": 0}])
    keys = [f"{name}/lang={lang}/a.parquet" for lang in ["de", "en"]]
    amazon.objects.update(dict.fromkeys(keys, (tmp_path / "a.parquet").read_bytes()))
    dataset = unspool.open(amazon.base, storage=amazon.storage)
    assert [record.get("lang") for record in dataset] == ["de", "en"]
    assert dataset.files == [f"{amazon.base}/{key}" for key in keys]
