"""Publishing shards: a copy counts only once the store confirms it."""

import itertools
import shutil
import signal
import sys

import pytest

import unspool
from helpers import python_command, read_ids
from interrupts import build_interrupter, stopped_at
from remote import records
from stand_ins import error
from unspool import _native, _writer

UNCONFIRMED = [error(200, "AccessDenied"), (200, {}, b""), (200, {}, b" \n<CopyObjectResult><ET")]


def write(store, ids, **storage):
    options = {"shard_records": 2, "overwrite": True, "storage": store.storage | storage}
    unspool.write(f"{store.base}/%d.tfrecord", [{"id": n} for n in ids], **options)


def stored(store):
    return read_ids(store.base, storage=store.storage)


def kept(store):
    hidden = [f"{store.base}/{key}" for key in store.objects if key.startswith(".unspool-")]
    return read_ids(hidden, storage=store.storage)


def publish(target, files, storage=None, is_folder=True):
    """What Spark's driver does."""
    settings = _writer._settings(None, None, None, None, True, None, storage)
    _native.publish(str(target), files, is_folder, settings)


def test_overwriting_leaves_only_the_new_shards(store):
    write(store, range(6))
    write(store, range(10, 14))
    assert (sorted(store.objects), stored(store)) == (
        ["0.tfrecord", "1.tfrecord"],
        [10, 11, 12, 13],
    )


@pytest.mark.parametrize("answer", UNCONFIRMED)
def test_status_200_is_no_copy_on_s3(amazon, answer):
    write(amazon, range(4))
    amazon.before = lambda request: request.headers[amazon.copy_header] and answer
    with pytest.raises(OSError, match=r"copying \.unspool-\w+, which is kept, to 0\.tfrecord"):
        write(amazon, range(10, 14), retries=1)
    assert kept(amazon) == [10, 11]
    with pytest.raises(unspool.FormatError, match="did not finish"):
        stored(amazon)


@pytest.mark.parametrize("answer", [error(200, "InternalError"), *UNCONFIRMED[1:]])
def test_a_copy_that_was_cut_off_is_made_again(amazon, answer):
    write(amazon, range(4))
    answers = iter([answer])
    amazon.before = lambda request: request.headers[amazon.copy_header] and next(answers, None)
    write(amazon, range(10, 14))
    assert (len(amazon.objects), stored(amazon)) == (2, [10, 11, 12, 13])


@pytest.mark.parametrize("name", ["amazon", "google"])
@pytest.mark.parametrize("answer", UNCONFIRMED)
def test_an_old_shard_of_the_same_size_is_no_copy(name, answer, request):
    store = request.getfixturevalue(name)
    write(store, [1])
    store.before = lambda request: request.headers[store.copy_header] and answer
    with pytest.raises(OSError, match="which is kept"):
        write(store, [2], retries=0)
    assert (stored(store), kept(store)) == ([1], [2])


def test_an_old_shard_of_the_same_size_is_no_completed_upload(amazon):
    write(amazon, range(4))
    amazon.before = lambda request: (
        request.method == "POST"
        and "1.tfrecord?uploadId" in request.path
        and error(404, "NoSuchUpload")
    )
    with pytest.raises(OSError, match="NoSuchUpload"):
        write(amazon, range(10, 14))


@pytest.mark.parametrize("is_answer_lost", [False, True])
def test_a_pending_copy_is_waited_for(azure, is_answer_lost):
    write(azure, range(4))
    azure.delay, answer, lost = 3, azure.answer, iter([(503, {}, b"")] * is_answer_lost)

    def losing(request):
        given = answer(request)
        return next(lost, given) if request.headers["x-ms-copy-source"] else given

    azure.answer = losing
    write(azure, range(10, 14))
    assert not azure.copies
    assert (len(azure.objects), stored(azure)) == (2, [10, 11, 12, 13])


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("outcome", ["failed", "aborted"])
def test_a_copy_that_fails_later_leaves_no_empty_shard(azure, count, outcome):
    write(azure, range(count))
    azure.delay, azure.outcome = 2, outcome
    with pytest.raises(OSError, match=f"reports the copy as {outcome}"):
        write(azure, range(10, 10 + count))
    assert kept(azure) == [10, 11][:count]
    with pytest.raises(unspool.FormatError, match="did not finish"):
        stored(azure)


@pytest.mark.slow
def test_a_stalled_copy_is_neither_waited_for_nor_read(azure):
    write(azure, range(4))
    azure.delay = 10**9
    with pytest.raises(OSError, match="makes no progress"):
        write(azure, range(10, 14), timeout=0.3)
    with pytest.raises(OSError, match="Azure reports it as pending"):
        stored(azure)


OLD = ["part-00000-a1-c000.tfrecord", "k=1/j=2/part-00000.tfrecord", "part-00007.tfrecord.gz"]
OTHERS = ["part-of-the-notes.txt", "_keep/part-00000.tfrecord"]


def test_a_folder_loses_its_part_files_and_nothing_else(store, tmp_path):
    for is_folder, left in [(False, OLD + OTHERS), (True, OTHERS)]:
        files = dict.fromkeys([*OLD, *OTHERS, ".unspool-a/new"], records(1))
        store.objects = dict(files)
        for name, data in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(data)
        for base in (store.base, tmp_path):
            publish(f"{base}/part-%05d.tfrecord", [".unspool-a/new"], store.storage, is_folder)
        local = {str(it.relative_to(tmp_path)) for it in tmp_path.rglob("*") if it.is_file()}
        assert local == store.objects.keys() - {".unspool-a/new"} == {*left, "part-00000.tfrecord"}
    assert not (tmp_path / "k=1").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="needs LD_PRELOAD")
@pytest.mark.filterwarnings("ignore:the folders give values")
def test_part_files_come_back_if_publishing_is_killed(tmp_path):
    library, folder, seen = build_interrupter(tmp_path), tmp_path / "out", set()
    code = """
        from unspool import _native, _writer
        settings = _writer._settings(None, None, None, None, True, None, None)
        _native.publish(sys.argv[1], [".unspool-a/new.tfrecord"], True, settings)
    """
    target = folder / "part-%05d.tfrecord"
    for call in itertools.count(1):
        shutil.rmtree(folder, ignore_errors=True)
        for name, number in [(OLD[0], 2), (OLD[1], 1), (".unspool-a/new.tfrecord", 3)]:
            unspool.write(folder / name, [{"id": number}])
        if not stopped_at(call, signal.SIGKILL, library, python_command(code, target)).returncode:
            break
        try:
            seen.add(tuple(read_ids(folder)))
        except unspool.FormatError as refusal:
            assert "did not finish" in str(refusal)
            seen.add("refused")
            # Any writer of this name puts them back.
            unspool.Writer(target, overwrite=True)
            assert read_ids(folder) == [1, 2]
    assert seen == {(1, 2), "refused", (3,)}


def test_a_table_is_not_overwritten(amazon, tmp_path):
    amazon.objects = {"_delta_log/0.json": b"{}", OLD[0]: records(1), ".unspool-a/new": records(2)}
    for name, data in amazon.objects.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    for base in (amazon.base, tmp_path):
        with pytest.raises(ValueError, match="_delta_log"):
            publish(f"{base}/part-%05d.tfrecord", [".unspool-a/new"], amazon.storage)
    assert amazon.objects[OLD[0]] == (tmp_path / OLD[0]).read_bytes()


def test_appended_shards_keep_the_order(tmp_path):
    def append(name, number):
        unspool.write(tmp_path / ".unspool-a/new", [{"id": number}], format="tfrecord")
        settings = _writer._settings(None, None, None, None, False, None, None)
        _native.publish(
            str(tmp_path / name / "%d.tfrecord"), ["../.unspool-a/new"], False, settings
        )

    for name, count in [("full", 10), ("wide", 11)]:
        data = [{"id": n} for n in range(count)]
        unspool.write(tmp_path / name / "%d.tfrecord", data, shard_records=1)
    append("wide", 11)
    assert read_ids(tmp_path / "wide") == list(range(12))
    with pytest.raises(ValueError, match=r"10\.tfrecord would be read before 9"):
        append("full", 10)
