"""Object stores and the Hub: listing and credentials."""

import itertools
import json
import pickle

import pytest

import unspool
from command import run
from helpers import ids, read, read_ids
from remote import flags, write_records
from servers import KEY, SECRET, Proxy
from stand_ins import Azure, error

NAMES = [
    "a/0.tfrecord",
    "a/1.tfrecord",
    "a/data.txt",
    "a/deep/_year=1/2.tfrecord",
    "a/_temporary/3.tfrecord",
    "a/.hidden.tfrecord",
    "a-b/4.tfrecord",
    "odd/run[1]/é +%20#.tfrecord",
    "s-00000-of-00002",
    "s-00001-of-00002",
]
PATTERNS = ["", "a", "a/", "a/*", "*/?.tfrecord", "a/**/*.tfrecord", "a/**", "a*", "{a-b,a/deep}"]
PATTERNS += ["a/[01].tfrecord", "s@2", "odd/run[1]", "odd/run[1]/é +%20#.tfrecord"]


@pytest.fixture
def tree(folder):
    for number, name in enumerate(NAMES):
        write_records(folder / name, [number])
    (folder / "a" / "README.md").write_text("About the data, at some length.")
    (folder / "a" / "_SUCCESS").write_text("")


def assert_lists_as_a_folder(base, folder, storage):
    for pattern in PATTERNS:
        local = unspool.open(f"{folder}/{pattern}")
        remote = unspool.open(f"{base}/{pattern}", storage=storage)
        assert remote.files == [name.replace(str(folder), base) for name in local.files], pattern
        assert ids(remote) == ids(local)
    for pattern in ["none", "a/*.tar", "none/*", "a/0"]:
        with pytest.raises(FileNotFoundError, match=pattern.replace("*", r"\*")):
            unspool.open(f"{base}/{pattern}", storage=storage)


def test_s3_lists_as_a_folder(s3, folder, tree):
    assert_lists_as_a_folder(s3.base, folder, s3.storage)


def test_google_lists_as_a_folder(public_server, folder, tree):
    with Proxy(public_server) as google:
        storage = {"google_base_url": google.url, "google_bearer_token": "t0ken"}
        assert_lists_as_a_folder(f"gs://{folder.name}", folder, storage)
    assert {request.headers["Authorization"] for request in google.requests} == {"Bearer t0ken"}


def test_azure_lists_as_a_folder(folder, tree):
    with Azure() as azure:
        files = filter(lambda path: path.is_file(), folder.rglob("*"))
        azure.objects = {str(path.relative_to(folder)): path.read_bytes() for path in files}
        storage = {"azure_storage_endpoint": azure.url, "azure_storage_account_name": "me"}
        assert_lists_as_a_folder(
            "az://box", folder, storage | {"azure_storage_sas_token": "sig=open"}
        )
        with pytest.raises(PermissionError, match="AuthenticationFailed") as raised:
            unspool.open("az://box/a", storage=storage | {"azure_storage_sas_token": "sig=wr0ng"})
        assert "wr0ng" not in str(raised.value)


def test_the_hub_lists_as_a_folder(hub, folder, tree):
    assert_lists_as_a_folder("hf://datasets/me/data", folder, hub.storage)
    for revision in ["refs/convert/parquet", "refs%2Fconvert%2Fparquet"]:
        url = f"hf://datasets/me/data@{revision}/*.tfrecord"
        assert read_ids(url, storage=hub.storage) == [0, 1]


def test_the_hubs_token_goes_to_the_hub_alone(hub, web, tree, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    hub.token = "hf_t0ken"
    urls = ["hf://datasets/me/data/a/*.tfrecord"]
    urls += [hub.url + "/datasets/me/data/resolve/main/a/{0..1}.tfrecord"]
    for url in urls:
        with pytest.raises(PermissionError, match=r"401.*GatedRepo.*HF_TOKEN"):
            unspool.open(url)
    monkeypatch.setenv("HF_TOKEN", "hf_t0ken\n")
    for url in [*urls, web.base + "/a/{0,1}.tfrecord"]:
        assert read_ids(url) == [0, 1]
    assert not any(request.headers["Authorization"] for request in web.requests)


def test_a_redirect_is_kept_until_its_link_expires(hub, web, folder):
    write_records(folder / "data", range(100), 30_000)
    dataset = unspool.open("hf://datasets/me/data/data", storage=hub.storage)
    assert (ids(dataset), len(hub.requests)) == (list(range(100)), 1)
    web.before = lambda request: (403, {}, b"") if len(hub.requests) == 1 else None
    assert ids(dataset) == list(range(100))
    assert len(hub.requests) > 1


def test_credentials_from_the_environment_the_command_and_a_pickle(s3, folder, monkeypatch):
    write_records(folder / "data", range(3))
    assert len(run("cat", s3.base, *flags(s3.storage))[0].splitlines()) == 3
    monkeypatch.setenv("AWS_SESSION_TOKEN", "of-another-account")
    assert ids(pickle.loads(pickle.dumps(unspool.open(s3.base, storage=s3.storage)))) == [0, 1, 2]
    assert not any("x-amz-security-token" in request.headers for request in s3.requests)
    monkeypatch.delenv("AWS_SESSION_TOKEN")
    for key, value in s3.storage.items():
        monkeypatch.setenv(key.upper(), value)
    assert read_ids(s3.base) == [0, 1, 2]
    with pytest.raises(PermissionError, match="403") as raised:
        unspool.open(s3.base, storage=s3.storage | {"aws_secret_access_key": "wr0ng"})
    assert "wr0ng" not in str(raised.value)


def test_without_credentials_requests_are_anonymous(public_server, metadata, folder, monkeypatch):
    write_records(folder / "data", range(3))
    with Proxy(public_server) as public:
        storage = dict.fromkeys(["aws_endpoint_url", "google_base_url"], public.url)
        for scheme in ("s3", "gs"):
            assert read_ids(f"{scheme}://{folder.name}", storage=storage) == [0, 1, 2]
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
        assert len(read(f"s3://{folder.name}", storage=storage | {"anonymous": True})) == 3
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        public.before = lambda request: (403, {}, b"<Code>AccessDenied</Code>")
        storage |= {"azure_storage_endpoint": public.url, "azure_storage_account_name": "me"}
        for scheme in ("s3", "gs", "az"):
            with pytest.raises(
                PermissionError, match=r"AccessDenied.*anonymous.*instance_credentials"
            ):
                unspool.open(f"{scheme}://{folder.name}/data", storage=storage)
    assert not any(request.headers["Authorization"] for request in public.requests)
    assert not metadata.requests


def test_instance_credentials_on_request(s3, metadata, folder):
    write_records(folder / "data", range(3))
    role = {"AccessKeyId": KEY, "SecretAccessKey": SECRET, "Token": "t"}
    role = json.dumps(role | {"Expiration": "2999-01-01T00:00:00Z"}).encode()
    metadata.answer = lambda request: (200, {}, role if request.path.endswith("/role") else b"role")
    storage = {"aws_endpoint_url": s3.url, "aws_ec2_metadata_service_endpoint": metadata.url}
    assert read_ids(s3.base, storage=storage | {"instance_credentials": True}) == [0, 1, 2]


def test_a_bucket_is_followed_to_its_region(s3, folder):
    write_records(folder / "data", range(3))
    moved = 301, {"x-amz-bucket-region": "eu-north-1"}, b""
    s3.before = lambda request: (
        None if "/eu-north-1/" in request.headers["Authorization"] else moved
    )
    assert read_ids(s3.base, storage=s3.storage) == [0, 1, 2]


def test_a_listed_dataset_opens_without_a_request_for_each_file(s3, folder):
    for number in range(40):
        write_records(folder / f"{number:02}.tfrecord", [number])
    dataset = unspool.open(
        s3.base, {"id": unspool.tensor(dtype="int64", shape=())}, storage=s3.storage
    )
    copy = pickle.loads(pickle.dumps(dataset))
    assert len(s3.requests) < 6
    assert ids(copy) == list(range(40))


def test_a_tfds_folder(s3, web, folder):
    splits = [{"name": name, "shardLengths": ["1"]} for name in ("train", "test")]
    label = {"classLabel": {"numClasses": "2"}}
    top = folder / "set" / "1.0.0"
    for number, name in enumerate(("train", "test")):
        write_records(top / f"set-{name}.tfrecord-00000-of-00001", [number])
    (top / "dataset_info.json").write_text(json.dumps({"name": "set", "splits": splits}))
    (top / "features.json").write_text(json.dumps({"featuresDict": {"features": {"id": label}}}))
    (top / "id.labels.txt").write_text("cat\ndog\n")
    local = unspool.open(top, split="test")
    assert local.schema["id"].class_names
    for url in (f"{s3.base}/set", f"{web.base}/set/1.0.0", f"{web.base}/set/1.0.0/"):
        remote = unspool.open(url, split="test", storage=s3.storage)
        assert (ids(remote), remote.schema["id"].class_names) == (
            [1],
            local.schema["id"].class_names,
        )
        with pytest.raises(ValueError, match="several splits"):
            unspool.open(url, storage=s3.storage)
    assert unspool.open(f"{s3.base}/set/*/*-test*", storage=s3.storage).schema["id"].class_names
    shard = f"{web.base}/set/1.0.0/set-test.tfrecord-00000-of-00001?download=true"
    assert unspool.open(shard).schema["id"].class_names == local.schema["id"].class_names


@pytest.mark.parametrize("mark", "/?#")
def test_a_password_that_was_not_escaped_is_not_shown(mark):
    with pytest.raises(ValueError) as caught:
        unspool.open(f"http://me:s3cr3t{mark}m0re@127.0.0.1/a.tar")
    assert "s3cr3t" not in str(caught.value) and "m0re" not in str(caught.value)


@pytest.mark.parametrize("first", ["htp://me:s3cr3t@127.0.0.1/a.tar", __file__])
def test_secrets_of_joined_urls_are_not_shown(first):
    with pytest.raises(ValueError, match="not supported") as caught:
        unspool.open(f"{first}::htp://me:s3cr3t@127.0.0.1/b.tar?key=s3cr3t")
    assert "s3cr3t" not in str(caught.value)


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE"])
@pytest.mark.parametrize("refusal", [(400, "AccessDenied"), (403, "RequestTimeTooSkewed")])
def test_a_signature_that_expires_between_retries_is_no_refusal(amazon, method, refusal):
    def write(answers):
        amazon.objects.clear()
        amazon.objects["1.tfrecord"] = b""
        amazon.before = lambda request: request.method == method and next(answers, None)
        options = {"overwrite": True, "storage": amazon.storage | {"retries": 2}}
        unspool.write(f"{amazon.base}/%d.tfrecord", [{"id": 7}], **options)

    expiring = [error(503, "SlowDown"), error(*refusal)]
    write(iter(expiring))
    assert read_ids(amazon.base, storage=amazon.storage) == [7]
    with pytest.raises(OSError, match=r"503 .*, in 3 attempts"):
        write(itertools.cycle(expiring))
    with pytest.raises(OSError, match=refusal[1]):
        write(itertools.chain(expiring, itertools.repeat(error(*refusal))))
