"""`unspool convert --shuffle`."""

import pytest

import unspool
from command import run
from helpers import flipped, frames, numbered, offset_of, read_ids
from layouts import numbers, shards


@pytest.mark.parametrize("layout", ["tfrecord", "tfrecord.gzip", "parquet"])
def test_the_order_is_that_of_a_loader(tmp_path, layout):
    paths, target = shards(tmp_path, layout, [30, 0, 47]), tmp_path / "out.tfrecord"
    expected = numbers(unspool.Loader(unspool.open(paths), seed=7, last="keep"))
    assert expected != sorted(expected) == list(range(77))
    run("convert", *paths, target, "--shuffle", 7, "--threads", 3)
    assert read_ids(target) == expected
    run("convert", *paths, target, "--shuffle", 7, "--limit", 5, "--force")
    assert read_ids(target) == expected[:5]
    run("convert", *paths, target, "--shuffle", 8, "--where", "id=3", "--where", "id=40", "--force")
    assert sorted(read_ids(target)) == [3, 40]


def test_damage_is_left_out_and_reported_once(write, tmp_path):
    path, target = write(payloads := numbered(0, 12)), tmp_path / "out.parquet"
    path.write_bytes(flipped(path.read_bytes(), offset_of(payloads, 5) + 14))
    out, errors = run("convert", path, target, "--shuffle", 0, "--on-error", "skip")
    assert sorted(read_ids(target)) == [n for n in range(12) if n != 5]
    assert "1 damaged place skipped" in out and errors.count("record 5") == 1


def test_a_pipe_is_refused(tmp_path):
    target = tmp_path / "out.parquet"
    _, errors = run("convert", "-", target, "--shuffle", 0, stdin=frames(numbered(0, 3)), status=2)
    assert "pipe" in errors and not target.exists()
