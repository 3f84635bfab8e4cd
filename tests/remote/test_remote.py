"""Reading from web servers: what arrives, and what is fetched for it."""

import gzip
import pickle
import random
import shutil
import tarfile
import threading

import pytest

import unspool
from command import run
from helpers import MIB, ROOT, TIMEOUT, ids, plain, read, read_ids, read_until_error, run_python
from remote import photos, write_records
from servers import Server, free_port
from stand_ins import signed
from tars import archive, head, shard

pytestmark = pytest.mark.filterwarnings("ignore:the server gives neither")

SERVERS = ["", "no-ranges/", "no-length/"]


@pytest.fixture
def mixed(folder):
    """Patterns for datasets of several requests each."""
    for n in range(2):
        path = write_records(folder / f"{n}.tfrecord", range(90 * n, 90 * n + 90), 30_000)
        (folder / f"{n}.gz").write_bytes(gzip.compress(path.read_bytes(), 1))
    shard(folder, photos(160), "0.tar")
    return ["{0..1}.tfrecord", "{0,1}.gz", "0.tar"]


@pytest.mark.parametrize("server", SERVERS)
def test_samples_read_as_they_do_from_disk(server, nginx, folder):
    shutil.copytree(ROOT / "samples", folder, dirs_exist_ok=True)
    names = [path.name for path in folder.iterdir() if path.is_file() and path.suffix != ".py"]
    names = [name for name in names if name.endswith((".tfrecord", ".gz", ".cbf", ".ctf"))]
    for name in [*names, "poses/{0..2}.tar"]:
        local = unspool.open(f"{folder}/{name}", decode=False)
        remote = unspool.open(f"{nginx.url}/{server}{folder.name}/{name}", decode=False)
        assert str(remote.schema) == str(local.schema)
        assert list(map(plain, remote)) == list(map(plain, local))


@pytest.mark.parametrize("server", SERVERS)
def test_cuts_and_refusals_lose_nothing(server, web, folder, mixed):
    web.refusals, web.cuts = 0.1, 0.3
    for name in mixed:
        assert read(f"{web.url}/{server}{folder.name}/{name}") == read(f"{folder}/{name}")
    assert web.troubles > 3


def test_cuts_and_refusals_lose_nothing_on_s3(s3, folder, mixed):
    s3.refusals, s3.cuts = 0.1, 0.3
    for name in [*mixed, "*.tfrecord"]:
        assert read(f"{s3.base}/{name}", storage=s3.storage) == read(f"{folder}/{name}")
    assert s3.troubles > 10


@pytest.mark.parametrize("memory", [1, "2MB"])
def test_little_memory_reads_the_same(memory, web, folder, mixed):
    for name in mixed:
        assert read(f"{web.base}/{name}", memory=memory, threads=1) == read(f"{folder}/{name}")


@pytest.mark.parametrize("stalls", [False, True])
def test_a_broken_connection_resumes_at_its_byte(stalls, web, folder):
    path = write_records(folder / "data", range(100), 3000)
    dataset = unspool.open(f"{web.base}/data", storage={"timeout": 1})
    cuts = iter([70_000, 1])
    web.reset()
    web.stalls, web.cut = stalls, lambda request, body: next(cuts, None)
    assert ids(dataset) == list(range(100))
    first, *later = (int(r.headers["Range"][6:].partition("-")[0]) for r in web.requests)
    assert later == [first + 70_000, first + 70_001]
    assert web.sent <= path.stat().st_size


def test_retries_are_bounded_and_an_outage_is_no_damage(web, folder):
    write_records(folder / "data", range(100))
    dataset = unspool.open(f"{web.base}/data", on_error="skip", storage={"retries": 2})
    web.reset()
    web.refusals = 1
    with pytest.raises(unspool.Error, match="503 Service Unavailable, in 3 attempts") as caught:
        list(dataset)
    # Also in the parent of a worker process.
    copy = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copy, OSError)
    assert (str(copy), copy.path) == (str(caught.value), f"{web.base}/data")
    assert len(web.requests) == 3


def test_retry_after_is_honoured(web, folder):
    write_records(folder / "data", range(2))
    over, answers = threading.Event(), iter([(429, {"Retry-After": "1"}, b"")])

    def before(request):
        if answer := next(answers, None):
            threading.Timer(0.5, over.set).start()
        return answer or (None if over.is_set() else (400, {}, b""))

    web.before = before
    assert read_ids(f"{web.base}/data") == [0, 1]
    web.before = lambda request: (429, {"Retry-After": "86400"}, b"")
    with pytest.raises(unspool.Error, match="asks for a pause of 86400 s"):
        unspool.open(f"{web.base}/data")


@pytest.mark.parametrize(
    ("status", "kind", "advice"),
    [
        (401, PermissionError, "http_token"),
        (403, PermissionError, "expired"),
        (404, FileNotFoundError, "Check the name"),
    ],
)
def test_a_refusal_fails_at_once(status, kind, advice, web):
    web.before = lambda request: (status, {}, b"")
    with pytest.raises(kind, match=f"{web.base}/data: the server answered {status}.*{advice}"):
        unspool.open(f"{web.base}/data")
    assert [request.path for request in web.requests if request.path.endswith("data")] == [
        web.base.removeprefix(web.url) + "/data"
    ]


def test_a_missing_shard_fails_at_open(web, folder):
    for n in (0, 2):
        write_records(folder / f"{n}.tfrecord", [n])
    with pytest.raises(FileNotFoundError, match=r"1\.tfrecord"):
        unspool.open(web.base + "/{0..2}.tfrecord")


def test_bad_addresses_say_what_to_do(web):
    for url, kind, message in [
        (f"{web.base}/*.tar", FileNotFoundError, "cannot be listed. Name them with braces"),
        (f"{web.base}/", FileNotFoundError, "cannot be listed"),
        (f"http://127.0.0.1:{free_port()}/data", unspool.Error, "cannot connect"),
        ("ftp://127.0.0.1/data", ValueError, "ftp:// is not supported"),
        ("http://", ValueError, "no valid URL"),
        ("s3:///data", ValueError, "names no bucket"),
        ("hf://datasets/me", ValueError, "names no repository"),
        ("az://box/data", ValueError, "AZURE_STORAGE_ACCOUNT_NAME"),
    ]:
        with pytest.raises(kind, match=message):
            unspool.open(url, storage={"retries": 0})
    for storage, message in [
        ({"region": "x"}, 'Did you mean .*"aws_region"'),
        ({"timeout": "soon"}, "number of seconds"),
        ({"cache_size": "large"}, "50GB"),
        ({"aws_endpoint_url": "127.0.0.1:1"}, "aws_endpoint_url: this is no valid URL"),
    ]:
        with pytest.raises(ValueError, match=message):
            unspool.open("s3://bucket/data", storage=storage)


@pytest.mark.parametrize("server", SERVERS)
def test_a_file_that_changes_in_mid_read_is_an_error(server, web, folder):
    path = write_records(folder / "data", range(1000, 1100), 3000)
    other = write_records(folder / "other", range(2000, 2101), 3000)
    dataset = unspool.open(f"{web.url}/{server}{folder.name}/data", on_error="skip")

    def cut(request, body):
        if other.exists():
            other.replace(path)
            return 100_000

    web.cut = cut
    with pytest.raises(unspool.Error, match="changed on the server"):
        for record in dataset:
            assert record["id"] < 2000


def test_empty_tiny_and_cut_files(nginx, folder):
    whole = write_records(folder / "2", range(1, 100)).read_bytes()
    write_records(folder / "1", [0], 1)
    (folder / "0").write_bytes(b"")
    (folder / "2").write_bytes(whole[:-5])
    for server in SERVERS:
        records, error = read_until_error(f"{nginx.url}/{server}{folder.name}/{{0..2}}")
        assert ids(records) == list(range(99))
        assert isinstance(error, unspool.CorruptError)


def test_a_range_that_is_sent_with_status_200(public_server, folder):
    write_records(folder / "data", range(100), 30_000)
    assert read_ids(f"{public_server}/{folder.name}/data") == list(range(100))


def test_https_checks_the_certificate(nginx, folder, monkeypatch):
    write_records(folder / "data", range(9))
    url = f"{nginx.tls_url}/{folder.name}/data"
    with pytest.raises(unspool.Error, match="certificate"):
        unspool.open(url)
    monkeypatch.setenv("SSL_CERT_FILE", str(nginx.certificate))
    assert read_ids(url) == list(range(9))


def test_a_signed_link_works_and_stays_secret(nginx, folder, tmp_path):
    path = write_records(folder / "data", range(9))
    url = signed(nginx.url, f"{folder.name}/data").replace("//", "//me:hunter2@")
    name, secrets = f"{nginx.url}/signed/{folder.name}/data", ["hunter2", url.rpartition("=")[2]]
    dataset = unspool.open(url, ["id", "__file__"], storage={"cache_size": "1MB"})
    assert [plain(r) for r in dataset] == [{"id": n, "__file__": name} for n in range(9)]
    assert dataset.files == [name]
    assert ids(pickle.loads(pickle.dumps(dataset))) == list(range(9))
    shown = [repr(dataset), *run("inspect", url), *run("inspect", "--json", url)]
    shown += run("head", url + "x", status=1) + run("head", url.replace("http", "htp"), status=2)
    shown += run("convert", url, tmp_path / "a.npz", "--format", "npz", "--shuffle", 1, status=2)
    path.write_bytes(path.read_bytes()[:-1])
    shown += run("cat", url, status=1)
    for cached in tmp_path.rglob("*"):
        shown += [cached.name, cached.read_text("latin-1") if cached.is_file() else ""]
    assert not [text for text in shown for secret in secrets if secret in text]


def test_secrets_do_not_follow_a_redirect_to_another_server(web, folder):
    write_records(folder / "data", range(99))

    def redirect(request):
        target = "/moved" if request.path.startswith("/data") else f"{web.base}/data"
        return 302, {"Location": target}, b""

    with Server(redirect) as first:
        assert len(read(f"{first.url}/data?key=k3y", storage={"http_token": "t0ken"})) == 99
    assert [request.headers["Authorization"] for request in first.requests] == ["Bearer t0ken"] * 2
    assert not [
        r for r in web.requests if "k3y" in str(r.headers) + r.path or "t0" in str(r.headers)
    ]


def test_endless_redirects_end(folder):
    with (
        Server(lambda request: (302, {"Location": "/again"}, b"")) as server,
        pytest.raises(unspool.Error, match="redirected more than"),
    ):
        unspool.open(f"{server.url}/data")


def test_several_ranges_are_in_flight_within_memory(web, folder):
    size = write_records(folder / "data", range(640), 100_000).stat().st_size
    dataset = unspool.open(
        f"{web.base}/data", {"blob": unspool.tensor(dtype="bytes", shape=())}, memory="16MiB"
    )
    arrived, company = [], threading.Event()

    def before(request):
        if int(request.headers["Range"][6:].partition("-")[0]) > 8 * MIB:
            arrived.append(request)
            if len(arrived) > 1:
                company.set()
            if not company.wait(TIMEOUT / 3):
                return 400, {}, b""

    web.reset()
    web.before, delivered = before, 0
    for record in dataset:
        delivered += len(record["blob"])
        assert web.sent - delivered < 18 * MIB
    assert size * 0.99 < web.sent < size * 1.05


def test_large_members_that_are_not_selected_are_not_fetched(web, folder):
    members = [
        member
        for n in range(10)
        for member in [(f"{n}.cls", b"%d" % n), (f"{n}.big", bytes(6 * MIB)), (f"{n}.txt", b"t")]
    ]
    size = shard(folder, members).stat().st_size
    assert read(f"{web.base}/data.tar", ["cls"]) == [{"cls": n} for n in range(10)]
    assert web.sent < size / 100


def test_small_members_come_in_few_requests_and_once(web, folder):
    size = shard(folder, photos(500)).stat().st_size
    dataset = unspool.open(f"{web.base}/data.tar")
    web.reset()
    assert [record["cls"] for record in dataset] == list(range(500))
    assert len(web.requests) < 30
    assert web.sent < size * 1.02


def test_the_first_record_of_an_archive_comes_before_its_end(web, folder):
    size = shard(folder, photos(70, 1_000_000)).stat().st_size
    dataset = unspool.open(f"{web.base}/data.tar", memory="8MB")
    web.reset()
    assert next(iter(dataset))["cls"] == 0
    assert web.sent < size / 2


def test_unsorted_archives_and_hard_links(web, folder):
    members = photos(300)
    link = head("s300.bin", type=tarfile.LNKTYPE, linkname="s0.bin")
    shard(folder, [*members, link, ("s300.cls", b"300")], "linked.tar")
    random.Random(0).shuffle(members)
    shard(folder, members, "unsorted.tar")
    for name in ("linked.tar", "unsorted.tar"):
        assert read(f"{web.base}/{name}") == read(folder / name)


def test_a_late_member_of_an_early_sample_is_an_error(web, folder):
    shard(folder, [*photos(200), ("s0.txt", b"late")])
    with pytest.raises(unspool.FormatError, match=r"lie apart.*local file"):
        read(f"{web.base}/data.tar")


@pytest.mark.filterwarnings("ignore:skipped")
def test_damage_in_an_archive_is_skipped_as_on_disk(web, folder):
    data = bytearray(archive(photos(200)))
    data[data.index(b"s150.bin") + 130] ^= 1
    path = shard(folder, bytes(data[:-30_000]))
    found = read(f"{web.base}/data.tar", on_error="skip")
    assert found == read(path, on_error="skip")
    assert len(found) == 198


def test_a_forked_child_reads_while_its_parent_does(nginx, folder):
    write_records(folder / "data", range(400), 50_000)
    code = """
        dataset = unspool.open(sys.argv[1])
        started = iter(dataset)
        total = next(started)["id"]
        children = []
        for _ in range(3):
            if not (child := os.fork()):
                del started
                os._exit(0 if sum(record["id"] for record in dataset) == 79800 else 1)
            children.append(child)
        print(total + sum(record["id"] for record in started))
        print(*(os.waitpid(child, 0)[1] for child in children))
    """
    assert run_python(code, f"{nginx.url}/{folder.name}/data") == ["79800", "0", "0", "0"]
