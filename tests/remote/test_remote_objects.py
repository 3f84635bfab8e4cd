"""Buckets as other tools and their owners leave them: markers, odd keys, encodings and policies."""

import gzip
import io
import json
import pickle
from contextlib import nullcontext
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest

import unspool
from helpers import read_ids
from remote import records
from servers import Server
from stand_ins import download, error


def found(store, path, **options):
    return read_ids(f"{store.base}/{path}", storage=store.storage, **options)


@pytest.mark.parametrize("name", ["data", "data.tfrecord"])
def test_an_empty_object_with_others_below_it_is_a_folder(store, name):
    store.objects = {name: b"", f"{name}/": b"", f"{name}/1": b"", f"{name}/1/a": records(1)}
    store.objects |= {f"{name}/2": records(2), "empty.tfrecord": b""}
    for path in (name, f"{name}/", "d*", f"{name}/*"):
        files = unspool.open(f"{store.base}/{path}", storage=store.storage).files
        assert files == [f"{store.base}/{name}/{rest}" for rest in ("1/a", "2")]
    assert found(store, "empty.tfrecord") == []


@pytest.mark.parametrize("header", ["x-ms-meta-hdi_isfolder=true", "x-ms-resource-type=directory"])
def test_an_empty_folder_on_azure_is_no_dataset(azure, header):
    azure.objects, azure.headers = {"out.parquet": b""}, {"out.parquet": dict([header.split("=")])}
    with pytest.raises(FileNotFoundError, match="a folder, with no file"):
        found(azure, "out.parquet")
    azure.objects["out.parquet/0"] = records(1)
    assert found(azure, "out.parquet") == [1]


def test_keys_with_two_slashes_are_read(store):
    keys = ["d//0.tfrecord", "d/0.tfrecord", "d/a//b/1.tfrecord", "/top.tfrecord", "logs//x.txt"]
    store.objects = {key: records(n) for n, key in enumerate(keys)} | {keys[-1]: b"A log."}
    for path, expected in {
        "": [3, 0, 1, 2],
        "d": [0, 1, 2],
        "d/*": [0, 1, 2],
        "d/**/*.tfrecord": [0, 1, 2],
        "d/*.tfrecord": [1],
        "d//*.tfrecord": [0],
        "d//0.tfrecord": [0],
        "/top.tfrecord": [3],
    }.items():
        assert found(store, path) == expected, path
    for path in ("d//new.tfrecord", "/new.tfrecord"):
        with pytest.raises(ValueError, match="a part of this path is empty"):
            unspool.write(f"{store.base}/{path}", [{"id": 0}], storage=store.storage)


def test_a_key_that_no_url_can_name_fails_only_its_own_folder(amazon):
    amazon.objects = {"a/0.tfrecord": records(0), "b/../a/0.tfrecord": records(1)}
    assert found(amazon, "**/a/0.tfrecord") == [0]
    with pytest.raises(OSError, match=r"b/\.\./a/0\.tfrecord.*no URL can name"):
        found(amazon, "")


@pytest.mark.parametrize(
    "page",
    [b"<html></html>", b"<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>"],
)
def test_a_listing_that_is_not_whole_is_an_error(amazon, page):
    amazon.objects = {f"{n}.tfrecord": records(n) for n in range(5)}
    amazon.before = lambda request: "continuation-token" in request.path and (200, {}, page)
    with pytest.raises(OSError, match=r"no list of files|only some files"):
        found(amazon, "")


def test_a_policy_that_allows_only_one_prefix(amazon):
    def policy(request):
        url = urlsplit(request.path)
        name = dict(parse_qsl(url.query)).get("prefix", url.path.removeprefix("/box/"))
        return not name.startswith("data/") and error(403, "AccessDenied")

    amazon.objects, amazon.before = {"other/0": records(9)}, policy
    with pytest.raises(PermissionError):
        found(amazon, "data")
    unspool.write(f"{amazon.base}/data/%d.tfrecord", [{"id": 1}], storage=amazon.storage)
    assert found(amazon, "data") == found(amazon, "data/*") == [1]
    with pytest.raises(PermissionError, match="AccessDenied"):
        found(amazon, "other")


def tfds_folder():
    info = {"name": "set", "splits": [{"name": "train", "shardLengths": ["2"]}]}
    label = {"featuresDict": {"features": {"id": {"classLabel": {"numClasses": "2"}}}}}
    return {
        "dataset_info.json": json.dumps(info).encode(),
        "features.json": json.dumps(label).encode(),
        "id.labels.txt": b"cat\ndog\n",
        "set-train.tfrecord-00000-of-00001": records(0, 1),
    }


@pytest.mark.parametrize("login", ["", "me:s3cr3t@"])
def test_metadata_is_read_with_the_signature_of_its_shard(login):
    files, allowed = tfds_folder(), ""

    def answer(request):
        name, _, query = request.path[1:].partition("?")
        if query != "sig=s3/cr3t" or not name.startswith(allowed):
            return error(403, "Denied")
        return download(request, files[name], {}) if name in files else error(404, "Absent")

    with Server(answer) as server:
        url = server.url.replace("//", f"//{login}")
        url += "/set-train.tfrecord-00000-of-00001?sig=s3/cr3t"
        dataset = unspool.open(url)
        for copy in (dataset, pickle.loads(pickle.dumps(dataset))):
            assert list(copy.schema["id"].class_names) == ["cat", "dog"]
        allowed = "set-train"
        with pytest.warns(match="no features.json was read"):
            assert read_ids(url) == [0, 1]


@pytest.mark.parametrize("link", ["share/{}?key=1", "download?file={}"])
def test_a_link_that_gives_its_file_under_any_name(link):
    name = "set-train.tfrecord-00000-of-00001"
    with Server(lambda request: download(request, tfds_folder()[name], {})) as server:
        warns = pytest.warns(match="no features.json") if "share" in link else nullcontext()
        with warns:
            assert read_ids(f"{server.url}/{link.format(name)}") == [0, 1]


def test_a_signature_does_not_follow_a_redirect_of_the_metadata():
    files, seen = tfds_folder(), []

    def elsewhere(request):
        seen.append(f"{request.path} {request.headers}")
        name = request.path[1:]
        return download(request, files[name], {}) if name in files else error(404, "Absent")

    def redirect(request):
        return 302, {"Location": other.url + request.path.partition("?")[0]}, b""

    with Server(elsewhere) as other, Server(redirect) as server:
        url = server.url.replace("//", "//me:s3cr3t@")
        dataset = unspool.open(f"{url}/set-train.tfrecord-00000-of-00001?sig=s3cr3t")
        assert list(dataset.schema["id"].class_names) == ["cat", "dog"]
    assert not [it for it in seen if "s3cr3t" in it or "authorization" in it.lower()]


def test_metadata_that_is_listed_but_forbidden_is_not_taken_for_absent(amazon):
    amazon.objects = tfds_folder()
    amazon.before = lambda request: request.path.endswith("features.json") and error(403, "Denied")
    with pytest.raises(PermissionError, match=r"features\.json"):
        found(amazon, "")


@pytest.mark.filterwarnings("ignore:indexing remote data")
def test_objects_that_were_compressed_for_their_upload(google):
    many = records(*range(5000))
    np.save(array := io.BytesIO(), np.arange(5))
    files = {f"set/{name}": data for name, data in tfds_folder().items()}
    files |= {
        "d/a.tfrecord": many,
        "d/b.tfrecord.gz": gzip.compress(many),
        "a.npy": array.getvalue(),
    }
    google.objects = {name: gzip.compress(data) for name, data in files.items()}
    google.encoded = set(files)
    assert found(google, "d") == [*range(5000)] * 2
    dataset = unspool.open("gs://box/set", storage=google.storage)
    assert list(dataset.schema["id"].class_names) == ["cat", "dog"]
    assert (
        unspool.open("gs://box/d/a.tfrecord", storage=google.storage).indexed()[4321]["id"] == 4321
    )
    with pytest.raises(ValueError, match="compressed again"):
        unspool.open("gs://box/d/b.tfrecord.gz", storage=google.storage).indexed()
    [tensor] = unspool.open_pack("gs://box/a.npy", storage=google.storage).tensors.values()
    assert tensor.tolist() == [0, 1, 2, 3, 4]
    google.objects["d/b.tfrecord.gz"] = google.objects["d/b.tfrecord.gz"][:-100]
    with pytest.raises(unspool.Error):
        found(google, "d")
