"""The index files of `tfrecord2idx`, which spare remote TFRecords the download for an index."""

import gzip
import importlib.util
import itertools
import runpy
import warnings
from pathlib import Path

import pytest

import unspool
from command import run
from helpers import example, flipped, frames, ids
from remote import flags, order, write_records

pytestmark = pytest.mark.needs_library


def create_index(data, index):
    # Importing the package would register TensorFlow's messages a second time.
    tool = Path(importlib.util.find_spec("tfrecord").origin).with_name("tools") / "tfrecord2idx.py"
    runpy.run_path(str(tool))["create_index"](data, index)


def shards(folder, name="{}.tfindex", count=3):
    for n in range(count):
        path = write_records(folder / f"{n}.tfrecord", range(500 * n, 500 * n + 500), 20_000)
        create_index(path, folder / name.format(n))


@pytest.mark.parametrize("name", ["{}.tfindex", "{}.idx", "{}.tfrecord.idx", "{}.index"])
def test_random_access_downloads_no_file(name, s3, folder):
    shards(folder, name)
    dataset = unspool.open(s3.base, storage=s3.storage)
    s3.reset()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        data = dataset.indexed()
    assert len(data) == 1500
    assert data[[1499, 0, 500, 777]]["id"].tolist() == [1499, 0, 500, 777]
    assert s3.sent < 1_000_000  # Of 30 MB.


def test_a_state_resumes_where_the_index_was_built(web, folder):
    shards(folder)
    remote = unspool.Loader(unspool.open(f"{web.base}/{{0..2}}.tfrecord"), 20, seed=1)
    start = order(itertools.islice(remote, 9))
    local = unspool.Loader(unspool.open(folder), 20, seed=1, shuffle="block")
    local.load_state_dict(remote.state_dict())
    assert sorted(start + order(local)) == list(range(1500))


def test_long_index_files_with_windows_line_ends(web, folder, tmp_path):
    (path := folder / "a").write_bytes(frames(example({"id": n}) for n in range(60_000)))
    create_index(path, index := folder / "a.idx")
    index.write_bytes(index.read_bytes().replace(b"\n", b"\r\n").rstrip())
    data = unspool.open(f"{web.base}/a").indexed()
    assert order([data[list(range(0, 60_000, 7))]]) == list(range(0, 60_000, 7))
    assert len(data) == 60_000 and not list(tmp_path.rglob("*.uidx"))


def end(lines):
    return sum(map(int, lines[-1].split()))


WRONG = {
    "empty": lambda lines: [],
    "short": lambda lines: lines[:-1],
    "gap": lambda lines: lines[:5] + lines[6:],
    "long": lambda lines: [*lines, f"{end(lines)} 20"],
    "one record": lambda lines: [f"0 {end(lines)}"],
    "huge": lambda lines: [f"0 {2**64 - 1}", f"{2**64 - 1} 20"],
    "a page": lambda lines: ["<html>Not found</html>"],
}


@pytest.mark.parametrize("change", [*WRONG, "reordered", "absent"])
def test_an_index_file_that_does_not_fit_is_ignored(change, web, folder):
    payloads = [example({"id": n, "blob": b"x" * n}) for n in range(100)]
    for name in "ab":
        (folder / name).write_bytes(frames(payloads))
        create_index(folder / name, index := folder / f"{name}.idx")
    expected = [*range(100), *range(100)]
    if change == "reordered":
        (folder / "b").write_bytes(frames(payloads[::-1]))
        expected[100:] = range(99, -1, -1)
    elif change == "absent":
        index.unlink()
    else:
        index.write_text("\n".join(WRONG[change](index.read_text().splitlines())))
    data = unspool.open(f"{web.base}/{{a,b}}").indexed()
    assert ids(data[n] for n in range(len(data))) == expected


def test_damage_is_found_when_its_record_is_read(web, folder):
    shards(folder, count=1)
    path = folder / "0.tfrecord"
    path.write_bytes(flipped(path.read_bytes(), path.stat().st_size - 100))
    fields = {"id": unspool.tensor(dtype="int64", shape=())}
    data = unspool.open(f"{web.base}/0.tfrecord", fields).indexed()
    assert data[498]["id"] == 498
    with pytest.raises(unspool.CorruptError, match="record 499"):
        data[499]


def test_a_stale_index_file_is_named_and_costs_no_record_when_skipping(web, folder):
    payloads = [example({"id": n, "blob": b"x" * n}) for n in range(100)]
    (path := folder / "a").write_bytes(frames(payloads))
    create_index(path, folder / "a.idx")
    payloads[3], payloads[20] = payloads[20], payloads[3]
    path.write_bytes(frames(payloads))
    with pytest.raises(unspool.CorruptError, match=r"where the index says.*\.idx"):
        unspool.open(f"{web.base}/a").indexed()[10]
    with pytest.warns(UserWarning, match="downloads up to"):
        loader = unspool.Loader(unspool.open(f"{web.base}/a", on_error="skip"), 10)
    assert sorted(order(loader)) == list(range(100))


def test_the_download_of_a_compressed_file_is_announced(web, folder):
    create_index(path := write_records(folder / "a", range(10)), folder / "a.idx")
    (folder / "a.gz").write_bytes(gzip.compress(path.read_bytes()))
    with pytest.warns(UserWarning, match="downloads up to"):
        assert len(unspool.open(f"{web.base}/a.gz").indexed()) == 10


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:indexing remote data")
def test_a_server_that_fails_for_missing_files_is_asked_for_one(web, folder):
    write_records(folder / "a.tfrecord", range(10))
    dataset = unspool.open(f"{web.base}/a.tfrecord")
    web.before = lambda request: None if request.path.endswith("tfrecord") else (500, {}, b"")
    web.reset()
    assert len(dataset.indexed()) == 10
    assert len({it.path for it in web.requests if not it.path.endswith("tfrecord")}) == 1


def test_the_command_builds_and_saves_its_own(s3, folder):
    shards(folder)
    out, err = run("index", s3.base, *flags(s3.storage))
    assert "1,500 records" in out and "downloads up to 30" in err


@pytest.mark.filterwarnings("ignore:indexing remote data")
def test_only_the_first_file_is_probed_for_them(web, folder):
    for n in range(20):
        write_records(folder / f"{n}.tfrecord", [n])
    assert len(unspool.open(f"{web.base}/{{0..19}}.tfrecord").indexed()) == 20
    probes = [it.path for it in web.requests if it.path.endswith(("idx", "index"))]
    assert probes and all("/0." in it for it in probes)
