"""Writing to object stores: all or nothing."""

import contextlib
import itertools

import numpy as np
import pytest

import unspool
from command import run
from helpers import MIB, SAMPLE, read, read_ids
from remote import flags, noise
from stand_ins import Azure, error


def numbers(start, stop):
    return ({"id": n} for n in range(start, stop))


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def is_completion(request):
    return request.method == "POST" and "uploadId" in request.path


@pytest.mark.parametrize("ending", ["tfrecord", "tfrecord.gz", "tar", "parquet", "cbf", "ctf"])
def test_a_store_gets_the_bytes_that_a_folder_gets(ending, s3, folder, tmp_path):
    records = [{"x": np.full(3, n, "float32")} for n in range(25)]
    local = unspool.write(tmp_path / f"%d.{ending}", records, shard_records=10)
    files = unspool.write(f"{s3.base}/a/%d.{ending}", records, shard_records=10, storage=s3.storage)
    assert files == [f"{s3.base}/a/{n}.{ending}" for n in range(3)]
    for name in names(folder / "a"):
        assert (folder / "a" / name).read_bytes() == (tmp_path / name).read_bytes()
    assert read(f"{s3.base}/a", storage=s3.storage) == read(local)


def test_many_parts_through_cuts_and_refusals(s3, folder):
    records = [{"blob": noise(MIB, n)} for n in range(40)]
    s3.refusals = s3.cuts = 0.35
    unspool.write(f"{s3.base}/%d.tfrecord", records, shard_records=20, storage=s3.storage)
    assert read(folder, decode=False) == records
    assert s3.troubles


def test_overwriting(s3, folder):
    target, options = f"{s3.base}/%d.tfrecord", {"shard_records": 2, "storage": s3.storage}
    unspool.write(target, numbers(0, 8), **options)
    (folder / "other.txt").write_text("This is not a shard.")
    with pytest.raises(FileExistsError, match="overwrite"):
        unspool.write(target, numbers(0, 1), **options)
    with pytest.raises(ValueError, match="this is a source"):
        unspool.write(target, unspool.open(s3.base, storage=s3.storage), overwrite=True, **options)
    unspool.write(target, numbers(10, 13), overwrite=True, **options)
    assert (names(folder), read_ids(folder)) == (
        ["0.tfrecord", "1.tfrecord", "other.txt"],
        [10, 11, 12],
    )


def test_numbers_get_the_digits_that_keep_them_in_order(store):
    target = f"{store.base}/%d.tfrecord"
    options = {"shard_records": 1, "overwrite": True, "storage": store.storage}
    for start, count, digits in [(0, 12, 2), (20, 3, 1), (40, 13, 2), (60, 11, 2)]:
        files = unspool.write(target, numbers(start, start + count), **options)
        assert files == [f"{store.base}/{n:0{digits}}.tfrecord" for n in range(count)]
        assert [f"{store.base}/{key}" for key in sorted(store.objects)] == files
        assert read_ids(store.base, storage=store.storage) == list(range(start, start + count))


@pytest.mark.parametrize("overwrite", [False, True])
def test_two_writers_never_leave_a_mix(s3, folder, overwrite):
    """The second writes from start to end before one request of the first, for each in turn."""
    target, outcomes = f"{s3.base}/%d.tfrecord", set()

    def write(ids):
        options = {"shard_records": 1, "overwrite": overwrite, "storage": s3.storage}
        with contextlib.suppress(OSError):
            unspool.write(target, [{"id": n} for n in ids], **options)
            succeeded.append(ids)

    for turn in itertools.count():
        for name in names(folder):
            (folder / name).unlink()
        succeeded, requests = [], itertools.count()
        s3.before = lambda _, turn=turn, requests=requests: (
            write([10, 11, 12, 13]) if next(requests) == turn else None
        )
        write([0, 1, 2])
        if next(requests) <= turn:
            break
        try:
            assert read_ids(folder) in succeeded
            outcomes.add("whole")
        except unspool.FormatError as fault:
            assert "did not finish" in str(fault) and [0, 1, 2] not in succeeded
            outcomes.add("refused")
        assert not [name for name in names(folder) if "claim" in name]
    assert outcomes == ({"whole", "refused"} if overwrite else outcomes | {"whole"})


def test_a_write_follows_one_that_was_killed_at_any_request(s3, folder):
    target, states = f"{s3.base}/%d.tfrecord", set()
    options = {"shard_records": 1, "overwrite": True, "storage": s3.storage}
    unspool.write(target, numbers(0, 2), **options)

    def note(_):
        with contextlib.suppress(FileNotFoundError):
            states.add(tuple((name, (folder / name).read_bytes()) for name in names(folder)))

    s3.before = note
    unspool.write(target, numbers(10, 21), **options)
    s3.before = lambda _: None
    assert len(states) > 5
    for state in states:
        for name in names(folder):
            (folder / name).unlink()
        for name, content in state:
            (folder / name).write_bytes(content)
        unspool.write(target, numbers(30, 33), **options)
        assert read_ids(folder) == [30, 31, 32]


def test_a_claim_that_may_not_be_deleted_is_named(s3, folder):
    target = f"{s3.base}/%d.tfrecord"
    options = {"shard_records": 1, "overwrite": True, "storage": s3.storage}
    s3.before = lambda request: (
        (request.method == "DELETE" or "?delete" in request.path) and error(403, "AccessDenied")
    )
    unspool.write(target, numbers(0, 2), **options)
    with pytest.raises(PermissionError, match=r"deleting \.unspool-claim"):
        unspool.write(target, numbers(2, 4), **options)
    assert read_ids(folder) == [0, 1]


def test_a_failed_write_changes_nothing_and_leaves_no_upload(s3, folder):
    target, options = f"{s3.base}/%d.tfrecord", {"shard_records": 2, "storage": s3.storage}
    unspool.write(target, numbers(0, 4), **options)

    def failing():
        for number in range(40):
            yield {"blob": noise(MIB, number)}
        assert read_ids(folder) == [0, 1, 2, 3]
        raise ZeroDivisionError

    s3.reset()
    with pytest.raises(ZeroDivisionError):
        unspool.write(target, failing(), overwrite=True, **options)
    assert read_ids(folder) == [0, 1, 2, 3]
    methods = [request.method for request in s3.requests]
    assert methods.count("DELETE") == methods.count("POST") > 0


def test_stopped_at_any_request_it_is_old_or_new_or_refused(s3, folder):
    target, options = f"{s3.base}/%d.tfrecord", {"shard_records": 1, "storage": s3.storage}
    seen = set()
    for allowed in range(100):
        unspool.write(folder / "%d.tfrecord", numbers(0, 4), shard_records=1, overwrite=True)
        s3.reset()
        s3.before = lambda request, most=allowed: (
            (403, {}, b"") if len(s3.requests) > most else None
        )
        try:
            unspool.write(target, numbers(10, 13), overwrite=True, **options)
            break
        except PermissionError:
            pass
        try:
            seen.add({(0, 1, 2, 3): "old", (10, 11, 12): "new"}[tuple(read_ids(folder))])
        except unspool.Error as fault:
            assert "did not finish" in str(fault)
            seen.add("refused")
    assert (seen, read_ids(folder)) == ({"old", "refused", "new"}, [10, 11, 12])


def test_a_failure_in_publishing_takes_new_shards_back(s3, folder):
    s3.before = lambda r: (400, {}, b"") if is_completion(r) and "2.tf" in r.path else None
    with pytest.raises(OSError, match="400"):
        unspool.write(f"{s3.base}/%d.tfrecord", numbers(0, 4), shard_records=1, storage=s3.storage)
    assert names(folder) == []


def test_a_lost_answer_to_the_completion(s3, folder):
    cuts = iter([0])
    s3.cut = lambda request, body: next(cuts, None) if is_completion(request) else None
    unspool.write(f"{s3.base}/one.tfrecord", numbers(0, 4), storage=s3.storage)
    assert read_ids(folder) == [0, 1, 2, 3]


def test_azure_and_google(public_server, folder):
    with Azure() as azure:
        storage = {"azure_storage_endpoint": azure.url, "azure_storage_account_name": "me"}
        storage |= {"azure_storage_sas_token": "sig=open"}
        storage |= {"google_base_url": public_server, "google_bearer_token": "t0ken"}
        for base in ("az://box", f"gs://{folder.name}"):
            unspool.write(f"{base}/%d.tfrecord", numbers(0, 5), shard_records=2, storage=storage)
            assert read_ids(base, storage=storage) == list(range(5))


def test_the_command_converts_between_stores(s3, web, folder):
    run("convert", SAMPLE, f"{s3.base}/a.tfrecord", *flags(s3.storage))
    run("convert", f"{web.base}/a.tfrecord", f"{s3.base}/b.parquet", *flags(s3.storage))
    assert read(folder / "b.parquet") == read(SAMPLE)
    assert "no errors" in run("verify", f"{s3.base}/*.parquet", *flags(s3.storage))[0]
    for target in (f"{web.base}/c.tar", "hf://datasets/me/data/c.tar"):
        assert "only s3://" in run("convert", SAMPLE, target, status=2)[1]
    assert "local" in run("extract", SAMPLE, "--field", "text", "--to", s3.base, status=2)[1]


@pytest.mark.parametrize("ending", ["safetensors", "npz", "npz.gz"])
def test_packs(ending, s3, nginx, folder):
    tensors = {"small": np.arange(5), "large": np.arange(2 * MIB, dtype="float32")}
    url = f"{s3.base}/100%d.{ending}"
    unspool.Pack(tensors).save(url, storage=s3.storage)
    with pytest.raises(FileExistsError):
        unspool.Pack(tensors).save(url, storage=s3.storage)
    s3.reset()
    pack = unspool.open_pack(url, storage=s3.storage)
    assert pack.tensors["small"].tolist() == list(range(5))
    assert s3.sent < 100_000 or ending.endswith("gz")
    assert np.array_equal(pack.tensors["large"], tensors["large"])
    assert len(s3.requests) < 40
    streamed = f"{nginx.url}/no-length/{folder.name}/100%25d.{ending}"
    assert np.array_equal(unspool.open_pack(streamed).tensors["large"], tensors["large"])
    assert "s3cr3t" not in run("inspect", streamed + "?key=s3cr3t")[0]
    assert "large" in run("inspect", url, *flags(s3.storage))[0]
    assert "no errors" in run("verify", url, *flags(s3.storage))[0]


def test_no_upload_can_fail_after_old_shards_were_touched(s3, folder):
    unspool.write(folder / "%d.tfrecord", numbers(0, 4), shard_records=2)
    target, options = f"{s3.base}/%d.tfrecord", {"shard_records": 2, "storage": s3.storage}
    s3.before = lambda r: (
        (403, {}, b"") if "partNumber" in r.path and "1.tf" not in r.path else None
    )
    with pytest.raises(PermissionError):
        unspool.write(target, numbers(10, 14), overwrite=True, **options)
    assert read_ids(folder) == [0, 1, 2, 3]
    s3.before = lambda r: (403, {}, b"") if is_completion(r) and "1.tf" in r.path else None
    with pytest.raises(PermissionError, match="no longer be whole"):
        unspool.write(target, numbers(10, 14), overwrite=True, **options)
    with pytest.raises(unspool.FormatError, match="did not finish"):
        read(folder, on_error="skip")


def test_no_records(s3):
    unspool.write(f"{s3.base}/a/%d.tfrecord", [], storage=s3.storage)
    assert read(f"{s3.base}/a", storage=s3.storage) == []
