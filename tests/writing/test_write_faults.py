"""A write that is stopped leaves nothing that passes for a whole dataset, and keeps the old one."""

import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import unspool
from command import run
from helpers import COMMAND, TIMEOUT, numbered, python_command, read, read_ids, run_python
from interrupts import build_interrupter, stopped_at, stopping
from written import ENDINGS, records

FULL_DISK = 0


def contents(folder):
    """Hidden files too."""
    found = sorted(folder.rglob("*"))
    return {str(it.relative_to(folder)): it.is_file() and it.read_bytes() for it in found}


def visible(folder):
    return {name: data for name, data in contents(folder).items() if not name.startswith(".")}


def assert_unreadable(source):
    with pytest.raises((unspool.FormatError, FileNotFoundError)):
        read(source)


@pytest.mark.slow
@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_exception_in_the_iterator(ending, error, tmp_path):
    def failing():
        # Enough that shards have been written.
        yield from ({"x": [0.5] * 100_000} for _ in range(60))
        raise error

    target = tmp_path / f"%d.{ending}"
    unspool.write(target, records(0, 3), shard_records=1)
    before = contents(tmp_path)
    with pytest.raises(error):
        unspool.write(target, failing(), shard_records=2, overwrite=True)
    assert contents(tmp_path) == before


def test_failing_arrow_stream(tmp_path):
    batch = pa.record_batch({"id": range(10)})

    def failing():
        yield batch
        raise ZeroDivisionError("the cause")

    stream = pa.RecordBatchReader.from_batches(batch.schema, failing())
    with pytest.raises(unspool.Error, match="the cause"):
        unspool.write(tmp_path / "new" / "folder" / "%d.tar", stream, shard_records=1)
    assert contents(tmp_path) == {}


def test_damaged_source_writes_nothing_unless_it_is_salvaged(write, tmp_path):
    source = write([*numbered(0, 5), b"\x0a\xff", *numbered(6, 9)])
    target = tmp_path / "out" / "a.parquet"
    assert f"{source}, record 5" in run("convert", source, target, status=1)[1]
    assert not target.parent.exists()
    said, warned = run("convert", source, target, "--on-error", "skip")
    assert said == "8 records written to 1 file, 1 damaged place skipped\n"
    assert "record 5" in warned
    with pytest.warns(UserWarning, match="record 5"):
        files = unspool.write(tmp_path / "b.parquet", unspool.open(source, on_error="skip"))
    assert read_ids(target) == read_ids(files) == [0, 1, 2, 3, 4, 6, 7, 8]


def test_writer_that_failed_or_was_dropped_writes_nothing(tmp_path):
    writer = unspool.Writer(tmp_path / "a.tar")
    writer.write({"x": 1})
    with pytest.raises(TypeError, match="field 'x'"):
        writer.write({"x": object()})
    with pytest.raises(ValueError, match="failed"):
        writer.write({"x": 1})
    with pytest.raises(RuntimeError, match="nothing was written"):
        writer.close()
    unspool.Writer(tmp_path / "b.tar").write({"x": 1})
    assert contents(tmp_path) == {}


@pytest.fixture(scope="module")
def interrupter(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("needs LD_PRELOAD")
    return build_interrupter(tmp_path_factory.mktemp("interrupt"))


@pytest.mark.slow
@pytest.mark.parametrize("cause", [signal.SIGKILL, signal.SIGINT, FULL_DISK], ids=str)
@pytest.mark.parametrize(
    ("name", "old_shards", "new_shards"),
    [
        ("a.parquet", 1, 1),
        ("%d.tfrecord", 3, 2),
        ("%d.tar", 1, 2),
        ("%d.tfrecord.gz", 0, 2),
        ("%d.tfrecord", 2, 11),
        ("%d.tfrecord", 11, 1),
    ],
)
def test_stopped_at_every_call(cause, name, old_shards, new_shards, interrupter, write, tmp_path):
    source, folder = write(numbered(10, 10 + new_shards)), tmp_path / "out"
    shards = ["--shard-records", "1"] if "%" in name else []
    command = [COMMAND, "convert", source, folder / name, "--force", *shards]

    def prepare():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        if old_shards:
            unspool.write(
                folder / name, records(0, old_shards), shard_records=1 if shards else None
            )
        return contents(folder)

    old = prepare()
    run(*command[1:])
    new, outcomes = contents(folder), set()
    assert len(new) == new_shards
    for call in itertools.count(1):
        prepare()
        done = stopped_at(call, cause, interrupter, command)
        if not done.stderr.startswith("stopped"):
            break
        left = visible(folder)
        outcomes.add("old" if left == old else "new" if left == new else "guarded")
        if cause != signal.SIGKILL and left != new:
            assert contents(folder) == old
            assert done.returncode == (-cause if cause else 1)
            assert cause or os.strerror(errno.ENOSPC) in done.stderr
        if left not in (old, new):
            assert_unreadable(folder)
            assert_unreadable(folder / "[0-9]*")
        # The next writer puts back and clears away what the last one could not.
        unspool.Writer(folder / name, overwrite=True)
        assert contents(folder) == (new if left == new else old)
    assert done.returncode == 0
    can_be_caught_between = cause == signal.SIGKILL and shards
    assert outcomes == ({"old", "guarded", "new"} if can_be_caught_between else {"old", "new"})


@pytest.mark.parametrize("megabytes", [18, 60])
def test_sync_that_fails_during_writing_fails_the_write(
    megabytes, interrupter, tmp_path, monkeypatch
):
    monkeypatch.setenv("FAIL_EARLY_SYNC", "1")
    code = f"unspool.write(sys.argv[1], [{{'x': bytes(1 << 20)}}] * {megabytes})"
    done = stopped_at(10**6, FULL_DISK, interrupter, python_command(code, tmp_path / "a.tfrecord"))
    assert os.strerror(errno.EIO) in done.stderr
    assert contents(tmp_path) == {}


@pytest.mark.slow
def test_killed_again_while_putting_the_old_shards_back(interrupter, write, tmp_path):
    folder, copy = tmp_path / "out", tmp_path / "copy"
    target = folder / "%d.tfrecord"
    unspool.write(target, records(0, 3), shard_records=1)
    old = contents(folder)
    command = [COMMAND, "convert", write(numbered(7, 11)), target, "--shard-records", "1"]
    for call in itertools.count(1):
        assert stopped_at(call, signal.SIGKILL, interrupter, [*command, "--force"]).returncode < 0
        if (folder / "3.tfrecord").exists():
            break
        unspool.Writer(target, overwrite=True)
    shutil.copytree(folder, copy)
    for call in itertools.count(1):
        shutil.rmtree(folder)
        shutil.copytree(copy, folder)
        if stopped_at(call, signal.SIGKILL, interrupter, command).returncode > 0:
            break
        if visible(folder) != old:
            assert_unreadable(folder)
        with pytest.raises(FileExistsError):
            unspool.Writer(target)
        assert contents(folder) == old
    assert call > 4


@pytest.mark.parametrize("ending", ENDINGS)
def test_no_reader_accepts_what_a_killed_writer_leaves(ending, tmp_path):
    import tensorflow as tf

    import oracle

    code = """
        writer = unspool.Writer(sys.argv[1], shard_records=2, threads=1)
        for _ in range(60):
            writer.write({"x": [0.5] * 100_000})
        os.kill(os.getpid(), 9)
    """
    subprocess.run(python_command(code, tmp_path / f"%d.{ending}"), timeout=TIMEOUT)
    left = list(tmp_path.glob(".*/*/*"))
    assert len(left) > 2
    assert visible(tmp_path) == {}
    for path in left:
        with pytest.raises(unspool.FormatError, match="Write the dataset again"):
            read(path)
    with pytest.raises(tf.errors.DataLossError):
        oracle.payloads(left[0])
    with pytest.raises(pa.ArrowInvalid):
        pq.read_table(left[0])


@pytest.mark.parametrize("how", ["python", "command", "terminated command"])
def test_signal_ends_a_long_write_and_leaves_nothing(how, endless, tmp_path):
    target = tmp_path / "%d.tfrecord.gz"
    code = "unspool.write(sys.argv[2], unspool.open(sys.argv[1]))"
    command = python_command(code, endless, target)
    command = command if how == "python" else [COMMAND, "convert", endless, target]
    sent = signal.SIGTERM if "terminated" in how else signal.SIGINT
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            while not any(tmp_path.glob(".*/*/0")):
                with pytest.raises(subprocess.TimeoutExpired):
                    process.wait(0.02)
            process.send_signal(sent)
            assert process.wait(TIMEOUT) == -sent
        finally:
            process.kill()
    assert contents(tmp_path) == {}


def test_file_size_limit_is_an_os_error_with_the_path(large, tmp_path):
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (5 << 20, 5 << 20))
        try:
            unspool.write(sys.argv[2], unspool.open(sys.argv[1]))
        except OSError as error:
            print(error.errno, sys.argv[2] in str(error))
    """
    assert run_python(code, large, tmp_path / "a.tar") == [str(errno.EFBIG), "True"]
    assert contents(tmp_path) == {}


def test_existing_target_needs_force(write, tmp_path):
    source, target = write(numbered(0, 2)), tmp_path / "out" / "%02d.tar"
    target.parent.mkdir()
    (target.parent / "07.tar").write_text("old")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        unspool.write(target, records(0, 1))
    assert "07.tar" in run("convert", source, target, status=1)[1]
    assert contents(target.parent) == {"07.tar": b"old"}


def test_force_removes_surplus_shards_and_nothing_else(tmp_path):
    others = ["1.tar", "001.tar", "01.tar.idx", "x01.tar", "notes.txt"]
    for name in others:
        (tmp_path / name).write_text("other")
    unspool.write(tmp_path / "%02d.tar", records(0, 4), shard_records=1)
    unspool.write(tmp_path / "%02d.tar", records(0, 4), shard_records=2, overwrite=True)
    assert set(contents(tmp_path)) == {"00.tar", "01.tar", *others}


def test_numbers_get_the_digits_that_keep_them_in_order(tmp_path):
    # As release 0.1 named them.
    for number in range(12):
        unspool.write(tmp_path / f"{number}.tfrecord", records(0, 1))
    for count, digits in [(11, 2), (101, 3), (10, 1), (12, 2)]:
        target = tmp_path / "%d.tfrecord"
        with pytest.raises(FileExistsError):
            unspool.Writer(target)
        files = unspool.write(target, records(0, count), shard_records=1, overwrite=True)
        assert list(contents(tmp_path)) == [f"{n:0{digits}}.tfrecord" for n in range(count)]
        assert read_ids(tmp_path) == read_ids(files) == list(range(count))


def test_shards_of_a_name_with_more_digits_are_not_replaced_unasked(tmp_path):
    unspool.write(tmp_path / "%02d.tar", records(0, 2), shard_records=1)
    before = contents(tmp_path)
    with pytest.raises(FileExistsError, match=r"00\.tar"):
        unspool.write(tmp_path / "%d.tar", records(0, 11), shard_records=1)
    assert contents(tmp_path) == before


def test_target_that_appears_meanwhile_is_not_replaced(tmp_path):
    with pytest.raises(FileExistsError), unspool.Writer(tmp_path / "a.tar"):
        (tmp_path / "a.tar").write_text("other")
    assert contents(tmp_path) == {"a.tar": b"other"}


@pytest.mark.parametrize("target", ["5.tfrecord", "%d.tfrecord", "link.tfrecord", "via/5.tfrecord"])
def test_source_is_never_overwritten(target, write, tmp_path):
    source = write(numbered(0, 3), "5.tfrecord")
    (tmp_path / "link.tfrecord").symlink_to(source)
    (tmp_path / "via").symlink_to(tmp_path)
    before = contents(tmp_path)
    assert "is a source" in run("convert", source, tmp_path / target, "--force", status=2)[1]
    with pytest.raises(ValueError, match="is a source"):
        unspool.write(tmp_path / target, unspool.open(source), overwrite=True)
    assert contents(tmp_path) == before


def test_folder_is_not_replaced(tmp_path):
    (tmp_path / "a.tar").mkdir()
    with pytest.raises(ValueError, match="no regular file"):
        unspool.write(tmp_path / "a.tar", records(0, 1), overwrite=True)


def test_second_writer_of_one_name_is_refused(tmp_path):
    with unspool.Writer(tmp_path / "a.tfrecord") as first:
        first.write({"id": 1})
        with pytest.raises(OSError, match="other writer"):
            unspool.write(tmp_path / "a.tfrecord", records(0, 1))
        unspool.write(tmp_path / "b.tfrecord", records(2, 3))
    assert read_ids(tmp_path) == [1, 2]


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["before", "after", "never"])
def test_two_writers_with_no_locks_never_mix(ending, interrupter, write, tmp_path):
    """The first is paused at each call in turn. The second starts then, and ends as given."""
    folder, old, first, second = tmp_path / "out", [0, 1, 2], [10, 11], [20, 21, 22, 23]
    target, source = folder / "%d.tfrecord", write(numbered(10, 12))
    command, statuses = (
        [COMMAND, "convert", source, target, "--force", "--shard-records", "1"],
        set(),
    )
    for call in itertools.count(1):
        shutil.rmtree(folder, ignore_errors=True)
        unspool.write(target, records(0, 3), shard_records=1)
        variables = stopping(call, signal.SIGSTOP, interrupter) | {"NO_LOCKS": "1"}
        with subprocess.Popen(command, env=variables, stderr=subprocess.PIPE, text=True) as paused:
            event = os.waitid(os.P_PID, paused.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            if event.si_code != os.CLD_STOPPED:
                break
            try:
                writer = unspool.Writer(target, shard_records=1, overwrite=True)
                for number in second:
                    writer.write({"id": number})
                if ending == "before":
                    writer.close()
            finally:
                paused.send_signal(signal.SIGCONT)
            said = paused.communicate(timeout=TIMEOUT)[1]
        statuses.add(paused.returncode)
        assert paused.returncode == 0 or "another writer" in said
        if ending == "after":
            try:
                writer.close()
            except OSError as error:
                assert "another writer" in str(error) and paused.returncode == 0
                assert read_ids(folder) == first
                continue
        del writer
        if ending == "never":
            assert read_ids(folder) in ([first] if paused.returncode == 0 else [old, first])
        else:
            assert read_ids(folder) in ([first, second] if paused.returncode == 0 else [second])
        assert contents(folder) == visible(folder)
    assert statuses == {0, 1}


def test_forked_child_neither_writes_nor_cleans_up(tmp_path):
    code = """
        with unspool.Writer(sys.argv[1]) as writer:
            writer.write({"id": 1})
            if os.fork() == 0:
                try:
                    writer.close()
                except ValueError:
                    print("refused", flush=True)
                os._exit(0)
            os.wait()
    """
    assert run_python(code, tmp_path / "a.tfrecord") == ["refused"]
    assert read_ids(tmp_path) == [1]


def test_replaced_shards_keep_their_permissions(tmp_path):
    unspool.write(tmp_path / "%d.tar", records(0, 2), shard_records=1)
    for file in tmp_path.iterdir():
        file.chmod(0o600)
    unspool.write(tmp_path / "%d.tar", records(0, 3), shard_records=1, overwrite=True)
    assert [file.stat().st_mode & 0o777 for file in tmp_path.iterdir()] == [0o600] * 3


@pytest.mark.filterwarnings("ignore")
def test_salvage_that_saves_nothing_keeps_the_old_data(tmp_path):
    source, target = tmp_path / "a.tfrecord", tmp_path / "b.tfrecord"
    unspool.write(source, records(0, 1))
    source.write_bytes(source.read_bytes()[:-1])
    unspool.write(target, records(0, 3))
    with pytest.raises(unspool.CorruptError, match="left no record to write"):
        unspool.write(target, unspool.open(source, on_error="skip"), overwrite=True)
    assert read_ids(target) == [0, 1, 2]
