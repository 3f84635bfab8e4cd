"""`unspool verify`, and finding the next record after damage."""

import json
import zlib

import numpy as np
import pytest

import tars
import unspool
from command import places, run, verify
from helpers import COMPRESS, example, flipped, frames, ids, numbered, offset_of, skipping
from layouts import LAYOUTS, content, shards
from pictures import half, jpeg

pytestmark = pytest.mark.filterwarnings("ignore:skipped")


def test_fields_are_not_chosen_in_vain(write):
    path = write(numbered(0, 3))
    assert "--deep" in run("verify", path, "--select", "id", status=2)[1]
    assert verify(path, "--select", "id", "--deep", status=0)["records"] == 3


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_format(tmp_path, layout):
    paths = shards(tmp_path, layout, [9, 0 if layout.startswith(("tfrecord", "ctf")) else 1, 40, 9])
    few = 18 + bool(paths[1].stat().st_size)
    size = sum(path.stat().st_size for path in paths)
    expected = {"files": 4, "size": size, "records": few + 40, "faults": []}
    assert verify(tmp_path, status=0) == expected
    assert run("verify", "--deep", tmp_path)[0].startswith(f"no errors: {few + 40} records in 4")
    stored = paths[2].read_bytes()
    # Most of a small ArrayRecord is padding.
    cut = 301 if "arrayrecord" in layout else len(stored) // 2 | 1
    paths[2].write_bytes(stored[:cut] + (b"x:\n" if layout == "ctf" else b""))
    report = verify(tmp_path)
    assert {fault["path"] for fault in report["faults"]} == {str(paths[2])}
    assert few <= report["records"] < few + 40


def test_a_line_for_each_fault_in_order(write, tmp_path):
    payloads = numbered(0, 10)
    at = [offset_of(payloads, record) for record in range(10)]
    write(b"<html>Forbidden</html>", "0")
    write(flipped(frames(payloads), at[2] + 1, at[7] + 15), "1")
    write(payloads, "2")
    write(frames(payloads)[:-3], "3")
    for threads in [1, 4]:
        report = verify(tmp_path, "--threads", threads)
        expected = [
            ("0", 0, "format"),
            ("1", 2, "corrupt"),
            ("1", 7, "corrupt"),
            ("3", 9, "corrupt"),
        ]
        assert places(report) == expected
        assert [fault["offset"] for fault in report["faults"]] == [0, at[2], at[7], at[9]]
        assert report["records"] == 27
    printed, summary = run("verify", tmp_path, status=1)
    assert len(printed.splitlines()) == 4
    assert printed.splitlines()[2].startswith(
        f"{tmp_path}/1, record 7, offset {at[7]}: the checksum"
    )
    assert "4 errors in 3 files" in summary


def test_deep_decodes(write):
    path = write([example({"x": half(jpeg(64, 64)) if n == 3 else jpeg(8, 8)}) for n in range(6)])
    assert verify(path, status=0)["records"] == 6
    (fault,) = verify(path, "--deep")["faults"]
    assert (fault["record"], fault["field"]) == (3, "x")


def test_deep_is_not_fooled_by_a_sample(late_surprise):
    assert verify(late_surprise[0], "--deep", status=0)["records"] == 1100


def test_gaps_in_the_numbering(write, tmp_path):
    paths = [write(numbered(0, 2), f"train-{n:05}-of-00008.gz") for n in [1, 2, 6, 7]]
    gaps = [
        ("train-00000-of-00008.gz", None, "missing"),
        ("train-00003-of-00008.gz", None, "missing"),
    ]
    for sources in [[tmp_path], [tmp_path / "train-*"], paths]:
        assert places(verify(*sources)) == gaps
    assert "and so are the 2 after it" in verify(tmp_path)["faults"][1]["cause"]
    report = verify(tmp_path / "train@8.gz")
    assert (len(report["faults"]), report["records"]) == (4, 8)
    verify(paths[0], status=0)


def test_numbering_that_is_whole(write, tmp_path):
    paths = [write(numbered(0, 2), f"part-{n}-of-3") for n in [1, 2, 3]]
    assert verify(tmp_path, status=0)["files"] == 3
    assert verify(*paths[:2], status=0)["files"] == 2


def test_nothing_there(tmp_path):
    assert places(verify(tmp_path / "absent")) == [("absent", None, "missing")]


def test_braces_and_shard_counts_share_the_limit(tmp_path):
    assert "limit of 1000000 names" in run("verify", tmp_path / "{1..999}@999999", status=1)[1]


def test_counts_of_tfds_metadata(write, tmp_path):
    splits = [
        {"name": "train", "shardLengths": ["3", "3"]},
        {"name": "test", "shardLengths": ["2"]},
    ]
    (tmp_path / "dataset_info.json").write_text(json.dumps({"name": "d", "splits": splits}))
    write(numbered(0, 3), "d-train.tfrecord-00000-of-00002")
    short = write(numbered(0, 2), "d-train.tfrecord-00001-of-00002")
    report = verify(tmp_path)
    assert places(report) == [
        (short.name, 2, "corrupt"),
        ("d-test.tfrecord-00000-of-00001", None, "missing"),
    ]
    assert "it has 2 records, but dataset_info.json lists 3" in report["faults"][0]["cause"]
    assert len(verify(short)["faults"]) == len(verify(tmp_path, "--split", "train")["faults"]) == 1


@pytest.mark.parametrize("left", [0, 2])
def test_reading_counts_as_verify_does(write, tmp_path, left):
    splits = [{"name": "train", "shardLengths": ["3", "3"]}]
    (tmp_path / "dataset_info.json").write_text(json.dumps({"name": "d", "splits": splits}))
    write(numbered(0, 3), "d-train.tfrecord-00000-of-00002")
    write(numbered(3, 3 + left), "d-train.tfrecord-00001-of-00002")
    for use in [list, unspool.Dataset.count, unspool.Dataset.indexed]:
        with pytest.raises(unspool.CorruptError, match=f"it has {left} records, but"):
            use(unspool.open(tmp_path))
    records, losses = skipping(tmp_path)
    assert (ids(records), len(losses)) == (list(range(3 + left)), 1)


def test_packs(tmp_path):
    np.savez(path := tmp_path / "arrays.npz", a=np.arange(1000))
    assert verify(path, status=0)["files"] == 1
    path.write_bytes(flipped(path.read_bytes(), 4000))
    assert places(verify(path)) == [("arrays.npz", None, "corrupt")]


def test_standard_input():
    assert "3 records" in run("verify", "-", stdin=frames(numbered(0, 3)))[0]


@pytest.mark.parametrize("bits", [0x01, 0x80, 0xFF])
def test_one_flipped_byte_costs_one_record(write, bits):
    # Frames within a payload must not be taken for records.
    payloads = [example({"id": n, "x": frames(numbered(90, 90 + n % 3))}) for n in range(5)]
    stored = frames(payloads)
    for at in range(len(stored)):
        hit = max(n for n in range(5) if offset_of(payloads, n) <= at)
        records, (loss,) = skipping(write(flipped(stored, at, bits=bits)))
        assert ids(records) == [n for n in range(5) if n != hit], at
        assert (loss.record, loss.offset) == (hit, offset_of(payloads, hit))


@pytest.mark.slow
def test_one_flipped_byte_of_a_tar_header_costs_one_sample(tmp_path):
    stored = tars.archive(tars.labelled(10, 14))
    for member in range(8):
        for at in range(member * 1024, member * 1024 + 512, 1 if member < 3 else 7):
            records, losses = skipping(tars.shard(tmp_path, flipped(stored, at)))
            expected = [n for n in range(10, 14) if n != 10 + member // 2]
            if losses:
                assert [record["cls"] for record in records] == expected, at
                assert len(losses) == 1
            else:
                # A space may stand for the checksum's leading zero, and what follows it is free.
                assert at % 512 in (148, 154, 155) and len(records) == 4


def test_zeros_over_many_records(write):
    payloads = numbered(0, 100)
    stored, start, end = frames(payloads), offset_of(payloads, 20) + 3, offset_of(payloads, 60) + 5
    records, losses = skipping(write(stored[:start] + bytes(end - start) + stored[end:]))
    assert ids(records) == [*range(20), *range(61, 100)]
    assert losses[0].record == 20


def test_all_before_the_cut_of_a_gzip_file_is_kept(write):
    stored = COMPRESS["gzip"](content("tfrecord", 0, 300, 50))
    whole = np.cumsum(
        [16 + len(record["record"]) for record in unspool.open(write(stored), ["record"])]
    )
    for cut in range(200, len(stored), 997):
        inflated = len(zlib.decompressobj(31).decompress(stored[:cut]))
        records, (loss,) = skipping(write(stored[:cut]))
        assert ids(records) == list(range((whole <= inflated).sum()))
        assert "truncated" in str(loss)


def test_a_folder_that_exists_is_no_pattern(write, tmp_path):
    for n in range(2):
        write(numbered(0, 3), f"{{a,b}}/{n}.tfrecord")
    folder = tmp_path / "{a,b}"
    assert places(verify(f"{folder}/{{0..1}}.tfrecord::{folder}/{{0,1}}.tfrecord", status=0)) == []
    assert [it[0] for it in places(verify(folder / "{0..2}.tfrecord"))] == ["2.tfrecord"]
