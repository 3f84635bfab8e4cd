"""Fixtures for URLs. One folder is served by every server, and each test has a bucket in it."""

import itertools
import os
import random
import shutil

import pytest

import servers
import stand_ins
from helpers import example, frames
from servers import KEY, SECRET, Proxy

BUCKETS = (f"bucket-{number}" for number in itertools.count())


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    return tmp_path_factory.mktemp("served")


@pytest.fixture(scope="session")
def nginx(served, tmp_path_factory):
    with servers.nginx(tmp_path_factory.mktemp("nginx"), served) as server:
        yield server


# rclone keeps a timer going for each folder that was written to, so it ends early.
@pytest.fixture(scope="module")
def s3_server(served, tmp_path_factory):
    with servers.s3(tmp_path_factory.mktemp("s3"), served) as url:
        yield url


@pytest.fixture(scope="module")
def public_server(served, tmp_path_factory):
    """Asks for no signature. Google's XML interface is S3's, so it stands in for that too."""
    with servers.s3(tmp_path_factory.mktemp("public"), served, signed=False) as url:
        yield url


@pytest.fixture
def metadata():
    """Stands in for the service that gives a cloud machine its credentials."""
    with servers.Server(lambda request: (404, {}, b"")) as server:
        yield server


@pytest.fixture
def folder(served, metadata, tmp_path, monkeypatch):
    """The bucket, with an environment that has no credentials and leads nowhere but loopback."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "AZURE_", "HF_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name in ("XDG_CACHE_HOME", "HUGGING_FACE_HUB_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "UNSPOOL_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / name.lower()))
    for name in ("GCE_METADATA_HOST", "GCE_METADATA_IP"):
        monkeypatch.setenv(name, metadata.url.removeprefix("http://"))
    for name in ("AWS_EC2_METADATA_SERVICE_ENDPOINT", "AZURE_MSI_ENDPOINT", "HF_ENDPOINT"):
        monkeypatch.setenv(name, metadata.url)
    for name in ("AWS_ENDPOINT_URL", "GOOGLE_BASE_URL", "AZURE_STORAGE_ENDPOINT"):
        monkeypatch.setenv(name, metadata.url)
    (path := served / next(BUCKETS)).mkdir()
    yield path
    shutil.rmtree(path)


@pytest.fixture
def web(nginx, folder):
    """A proxy before nginx. `web.base` is the URL of `folder`."""
    with Proxy(nginx.url) as proxy:
        proxy.base = f"{proxy.url}/{folder.name}"
        yield proxy


@pytest.fixture
def s3(s3_server, folder):
    """A proxy before the S3 server. `s3.storage` leads there."""
    with Proxy(s3_server) as proxy:
        proxy.base = f"s3://{folder.name}"
        proxy.storage = {
            "aws_endpoint_url": proxy.url,
            "aws_access_key_id": KEY,
            "aws_secret_access_key": SECRET,
        }
        yield proxy


@pytest.fixture
def hub(web, served, folder):
    revisions = {"main": folder, "refs/convert/parquet": folder / "a"}
    with stand_ins.Hub(served, revisions, web.url) as server:
        server.base, server.storage = "hf://datasets/me/data", {"hf_endpoint": server.url}
        web.before = server.guard
        yield server


@pytest.fixture
def amazon(folder):
    with stand_ins.Amazon() as server:
        yield server


@pytest.fixture
def google(folder):
    with stand_ins.Google() as server:
        yield server


@pytest.fixture
def azure(folder):
    with stand_ins.Azure() as server:
        yield server


@pytest.fixture(params=["amazon", "google", "azure"])
def store(request):
    return request.getfixturevalue(request.param)


def records(*ids):
    """The bytes of a TFRecord file."""
    return frames([example({"id": n}) for n in ids])


def order(batches):
    return [number for batch in batches for number in batch["id"].tolist()]


def flags(storage):
    return [word for key, value in storage.items() for word in ("--storage", f"{key}={value}")]


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def write_records(path, ids, size=100):
    """A TFRecord file of an `id` and a `blob`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(frames(example({"id": n, "blob": b"x" + noise(size, n)}) for n in ids))
    return path


def photos(count, size=40_000):
    return [
        member
        for n in range(count)
        for member in [(f"s{n}.bin", noise(size + n, n)), (f"s{n}.cls", b"%d" % n)]
    ]
