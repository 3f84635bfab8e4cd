"""Zeros in a tar are an end mark with its padding, or else damage."""

import io
import os
import shutil
import subprocess
import tarfile

import numpy as np
import pytest

import old_tars
import unspool
from command import places, verify
from helpers import read, read_until_error, skipping
from servers import program
from tars import END, archive, labelled, labels, shard

pytestmark = pytest.mark.filterwarnings("ignore:skipped")
RECORD = 10_240


def zeroed(data, start, size):
    return data[:start] + bytes(size) + data[start + size :]


def by_program(*command):
    def make(folder, members):
        program(command[0])
        folder.mkdir()
        for name, data in members:
            (folder / name).write_bytes(data)
        names = [name for name, _ in members] or ["-T", os.devnull]
        done = subprocess.run([*command, *names], cwd=folder, check=True, capture_output=True)
        data = done.stdout or (folder / "out").read_bytes()
        shutil.rmtree(folder)
        return data

    return make


def by_tarfile(_, members):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w") as file:
        for name, data in members:
            (info := tarfile.TarInfo(name)).size = len(data)
            file.addfile(info, io.BytesIO(data))
    return out.getvalue()


WRITERS = {
    "tar": by_program("tar", "-cf", "out"),
    "tar pax": by_program("tar", "--format=pax", "-cf", "-"),
    "bsdtar": by_program("bsdtar", "-cf", "out"),
    "bsdtar piped": by_program("bsdtar", "-cf", "-"),
    "tarfile": by_tarfile,
}


@pytest.mark.needs_program
@pytest.mark.parametrize("compression", ["plain", "gzip"])
@pytest.mark.parametrize("writers", [*([name] for name in WRITERS), list(WRITERS)], ids=str)
def test_joined_archives_of_real_writers_are_sound(tmp_path, writers, compression):
    parts, start = [], 0
    for nth, count in enumerate([0, 40, 1, 2, 0, 3, 4, 5, 60, 6]):
        # One block more for some, so that every length of padding occurs.
        members = labelled(start, start + count) + [("NOTES", b"")] * (count % 2)
        parts.append(WRITERS[writers[nth % len(writers)]](tmp_path / "files", members))
        start += count
    path = shard(tmp_path, b"".join(parts), compression=compression)
    assert read(path) == labels(0, start)
    assert verify(path, "--deep", status=0)["records"] == start
    assert unspool.open(path).indexed()[:]["cls"].tolist() == list(range(start))


@pytest.mark.parametrize("factor", [1, 8, 20, 64, 2048])
def test_other_blocking_factors_end_a_file(tmp_path, factor):
    data = by_program("tar", f"-b{factor}", "-cf", "out")(tmp_path / "files", labelled(0, 41))
    assert read(shard(tmp_path, data)) == labels(0, 41)


@pytest.mark.parametrize("size", [4096, 65_536])
def test_every_way_of_reading_raises(tmp_path, size):
    path = shard(tmp_path, zeroed(archive(labelled(0, 200)), 20 * 4096, size))
    records, error = read_until_error(path)
    assert records == labels(0, 39)
    assert f"{size} zero bytes at offset {20 * 4096}" in str(error)
    for use in [list, unspool.Dataset.count, unspool.Dataset.indexed, unspool.Loader]:
        with pytest.raises(unspool.CorruptError, match="zero bytes"):
            use(unspool.open(path, ["cls"]))
    assert places(verify(path))[0] == ("data.tar", 39, "corrupt")
    assert skipping(path)[0] == labels(0, 39) + labels(41 + size // 2048, 200)


@pytest.mark.slow
@pytest.mark.parametrize("size", [4096, 65_536])
@pytest.mark.parametrize("fields", [["cls"], ["cls", "txt"], ["cls", "txt", "json"]], ids=len)
def test_any_page_of_a_written_shard(tmp_path, fields, size):
    """A fifth of the pages end where padding would. Then the keys or the members show the loss."""
    values = {"cls": 1, "txt": "x", "json": {}}
    unspool.write(path := tmp_path / "a.tar", [{name: values[name] for name in fields}] * 240)
    data, whole = path.read_bytes(), read(path)
    for start in range(4096, len(data) - size - 4096, 4096):
        path.write_bytes(zeroed(data, start, size))
        assert isinstance(read_until_error(path)[1], unspool.CorruptError), start
        assert all(record in whole for record in skipping(path)[0]), start


@pytest.mark.parametrize("compression", ["plain", "gzip"])
def test_zeros_like_padding_that_halve_a_sample(tmp_path, compression):
    keys = [f"{key:x}z" for key in np.random.default_rng(0).integers(0, 2**60, 200)]
    data = archive([(f"{key}.{name}", b"1") for key in keys for name in ["cls", "id", "txt"]])
    for end in range(20 * RECORD, 40 * RECORD, RECORD):
        path = shard(tmp_path, zeroed(data, end - 4096, 4096), compression=compression)
        records, losses = skipping(path)
        assert "lack a member" in str(losses[0])
        assert len(records) >= 196
        assert all(None not in record.values() for record in records)


def test_zeros_like_padding_among_members_that_lie_apart(tmp_path):
    members = labelled(0, 100)
    np.random.default_rng(0).shuffle(members)
    data, whole = archive(members), labels(0, 100)
    for end in range(2 * RECORD, 18 * RECORD, RECORD):
        records, losses = skipping(shard(tmp_path, zeroed(data, end - 4096, 4096)))
        assert "zero bytes" in str(losses[0])
        assert records and all(record in whole for record in records)
    assert sorted(read(shard(tmp_path, data * 2)), key=lambda it: it["cls"])[::2] == whole


def test_joined_archives_may_differ(tmp_path):
    unlabelled = labelled(50, 100)[1::2]
    path = shard(tmp_path, [*labelled(0, 50), ("README.md", b""), END, *unlabelled])
    assert [record["cls"] for record in read(path)] == [*range(50), *[None] * 51]
    path = shard(tmp_path, [*labelled(0, 50), END, *labelled(1000, 1050)])
    assert read(path) == labels(0, 50) + labels(1000, 1050)


@pytest.mark.parametrize("where", ["start", "end"])
def test_zeros_at_either_end(tmp_path, where):
    data = by_tarfile(None, labelled(0, 100))
    start = 0 if where == "start" else len(data) - 65_536
    path = shard(tmp_path, zeroed(data, start, 65_536))
    assert "zero bytes" in str(read_until_error(path)[1])
    assert skipping(path)[0] == (labels(33, 100) if where == "start" else labels(0, 72))


def test_last_member_that_is_zeroed(tmp_path):
    path = shard(tmp_path, zeroed(archive(labelled(0, 41)), 81 * 1024, 1024))
    records, error = read_until_error(path)
    assert (records, error.record) == (labels(0, 40), 40)


def test_last_sample_of_a_padded_shard_may_lack_a_member(tmp_path):
    members = labelled(0, 42)
    for last in [members[-2], members[-1], ("readme.cls", b"0")]:
        path = shard(tmp_path, by_tarfile(None, [*members[:-2], last]))
        assert len(read(path)) == len(unspool.open(path).indexed()[:]["__key__"]) == 42


@pytest.mark.parametrize("name", old_tars.SOUND)
def test_index_of_release_0_1_is_used(tmp_path, name, cache):
    path = old_tars.indexed(tmp_path, name)
    loader = unspool.Loader(unspool.open(path), batch_size=1)
    assert sorted(batch["cls"][0] for batch in loader) == list(range(old_tars.COUNT))
    assert not list(cache.rglob("*.uidx"))


@pytest.mark.parametrize("name", old_tars.DAMAGED)
def test_index_of_release_0_1_hides_no_loss(tmp_path, name):
    path = old_tars.indexed(tmp_path, name)
    assert places(verify(path))[0][2] == "corrupt"
    with pytest.raises(unspool.CorruptError):
        unspool.open(path).count()
    for use in [
        lambda dataset: dataset.indexed()[:],
        lambda dataset: list(unspool.Loader(dataset, batch_size=1)),
        lambda dataset: [list(part) for part in dataset.partitions(3)],
    ]:
        for on_error in ("raise", "skip"):
            with pytest.raises(unspool.CorruptError, match=r"delete the old index .*\.uidx"):
                use(unspool.open(path, on_error=on_error))


@pytest.mark.parametrize("member", [60, 61])
def test_zeros_that_come_after_the_index(tmp_path, member):
    path = shard(tmp_path, labelled(0, 60))
    unspool.open(path).indexed()
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(member * 1024)
        file.write(bytes(1024))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    indexed = unspool.open(path).indexed()
    assert indexed[29]["cls"] == 29
    with pytest.raises(unspool.CorruptError, match="zeros"):
        indexed[30]


@pytest.mark.slow
def test_zeros_from_within_pax_records_leave_no_half_sample(write):
    random, out = np.random.default_rng(1), io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT) as tar:
        for key in (random.bytes(4).hex() + "x" for _ in range(60)):
            for ending in "abc":
                info = tarfile.TarInfo(f"{key}.{ending}")
                # A fraction needs a pax header.
                info.size, info.mtime = int(random.integers(1, 1500)), 1.5
                tar.addfile(info, io.BytesIO(b"v" * info.size))
    # Each stretch ends where an archive could.
    for end in range(RECORD, out.tell() - RECORD, RECORD):
        for size in range(1024, 6144, 512):
            records = read(write(zeroed(out.getvalue(), end - size, size)), on_error="skip")
            halves = [record for record in records if None in record.values()]
            assert not halves, (end, size)
