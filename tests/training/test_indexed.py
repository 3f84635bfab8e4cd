"""Records by position, and partitions."""

import gzip
import os
import pickle
import random
import sys
import zlib

import numpy as np
import pytest

import tars
import unspool
from command import run
from helpers import (
    ROOT,
    SAMPLE,
    example,
    frames,
    ids,
    numbered,
    offset_of,
    plain,
    run_capped,
    unbatch,
)
from layouts import LAYOUTS, comparable, content, numbers, open_numbers, shards, tfrecord

COUNTS = [13, 0, 1, 530, 9]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_position_gives_the_record_that_iteration_does(tmp_path, layout):
    dataset = unspool.open(shards(tmp_path, layout, COUNTS))
    records, data = list(map(comparable, dataset)), dataset.indexed()
    order = random.Random(0).choices(range(len(records)), k=700)
    assert len(data) == len(records) == dataset.count() == sum(COUNTS)
    assert [comparable(data[n]) for n in order[:40]] == [records[n] for n in order[:40]]
    assert list(map(comparable, data.__getitems__(order))) == [records[n] for n in order]
    whole = unbatch(dataset.batches(1000))
    assert unbatch([data[order]]) == [whole[n] for n in order]


@pytest.mark.slow
@pytest.mark.parametrize("layout", [*LAYOUTS[:-1], "tar.zstd"])
def test_files_of_many_chunks(tmp_path, layout):
    paths = shards(tmp_path, layout, [450], size=20_000)
    records, data = list(map(comparable, unspool.open(paths))), unspool.open(paths).indexed()
    order = random.Random(1).sample(range(450), 450)
    assert [comparable(data[n]) for n in order[:10]] == [records[n] for n in order[:10]]
    assert list(map(comparable, data.__getitems__(order))) == [records[n] for n in order]
    for memory in ["1MB", "1GB"]:
        assert list(map(comparable, unspool.open(paths, threads=3, memory=memory))) == records
    parts = open_numbers(paths, layout).partitions(3)
    assert (len(parts) > 1) == (layout != "scattered_tar" and "zstd" not in layout)
    assert [n for part in parts for n in numbers(part.batches(64))] == list(range(450))


def fixed_blocks(data):
    packer = zlib.compressobj(1, zlib.DEFLATED, 31, 1, zlib.Z_FIXED)
    return packer.compress(data) + packer.flush()


@pytest.mark.slow
@pytest.mark.parametrize(
    "pack",
    [
        lambda data: gzip.compress(data, 0),
        lambda data: b"".join(
            gzip.compress(data[at : at + 60_001], 1) for at in range(0, len(data), 60_001)
        ),
        lambda data: gzip.compress(data[:5_000_000], 1) + gzip.compress(data[5_000_000:], 1),
        fixed_blocks,
    ],
    ids=["stored", "small members", "two members", "fixed codes"],
)
def test_checkpoints_in_every_kind_of_gzip(write, pack):
    path = write(pack(content("tfrecord", 0, 450, 20_000)))
    records = list(map(comparable, unspool.open(path)))
    for position in range(0, 450, 19):
        assert comparable(unspool.open(path).indexed()[position]) == records[position]
    assert list(map(comparable, unspool.open(path, threads=4, memory="1MB"))) == records


def test_ways_to_name_positions(write):
    data = unspool.open(write(numbered(0, 10))).indexed()
    assert ids([data[-1], data[np.int32(3)], data[np.array(4)]]) == [9, 3, 4]
    for index in [[8, 2, 8], np.array([8, 2, -2]), (8, 2, 8), iter([8, 2, 8])]:
        assert plain(data[index]) == {"id": [8, 2, 8]}
    assert plain(data[7:1:-3]) == {"id": [7, 4]}
    assert plain(data[[]]) == {"id": []}
    assert ids(data) == list(range(10))
    for index in [10, -11, [0, 10], 2**70]:
        with pytest.raises(IndexError, match="among 10"):
            data[index]
    for index in [1.0, "id", [True, False], np.ones(10, bool), None]:
        with pytest.raises(TypeError):
            data[index]


def test_a_large_batch_is_built_in_pieces(large):
    order = random.Random(2).sample(range(1100), 300)
    batch = unspool.open(large, memory="4MB").indexed()[order]
    assert batch["id"].tolist() == order
    assert set(batch["blob"]) == {b"x" * 65536}


def test_file_field_and_images():
    dataset = unspool.open([ROOT / "samples/detection.tfrecord"] * 2, ["image/encoded", "__file__"])
    records = list(dataset)
    for found, expected in zip(dataset.indexed().__getitems__([3, 0]), records[3::-3], strict=True):
        assert comparable(found) == comparable(expected)


def test_file_field_of_gathered_records(tmp_path):
    paths = shards(tmp_path, "tfrecord", [2, 2])
    batch = unspool.open(paths, ["__file__"]).indexed()[[3, 0, 2]]
    assert batch["__file__"].tolist() == [str(paths[n]) for n in (1, 0, 1)]


def test_large_members_that_are_not_wanted_stay_unread(tmp_path):
    path = tars.sparse_shard(tmp_path / "huge.tar", 40, (1000, 1000, 1000))
    assert unspool.open(path, ["cls"]).indexed()[[39, 2, 17]]["cls"].tolist() == [39, 2, 17]


def test_hard_links(tmp_path):
    link = tars.member("b.txt", type=b"1", linkname="a.txt")
    path = tars.shard(tmp_path, [("a.txt", b"shared"), ("a.cls", b"1"), link, ("b.cls", b"2")])
    assert plain(unspool.open(path).indexed()[1]) == {"__key__": "b", "cls": 2, "txt": "shared"}


def test_a_filter_is_resolved_first(tmp_path):
    kept = sorted(random.Random(3).sample(range(sum(COUNTS)), 77))
    data = open_numbers(shards(tmp_path, "tfrecord", COUNTS)).filter({"id": set(kept)}).indexed()
    assert len(data) == 77
    assert data[:]["id"].tolist() == pickle.loads(pickle.dumps(data))[:]["id"].tolist() == kept


def test_schema_is_exact(late_surprise):
    path, name, value = late_surprise
    sampled = unspool.open(path)
    exact = unspool.open(path, infer="all").schema
    assert str(sampled.schema) != str(exact)
    data = sampled.indexed()
    assert plain(data[-1])[name] == value
    assert str(data.schema) == str(unspool.open(path).schema) == str(exact)


@pytest.mark.parametrize(
    "name", ["reviews.tfrecord", "detection.tfrecord", "screens.tfrecord.gz", "poses"]
)
def test_an_index_and_a_pickle_keep_the_schema(name):
    before = unspool.open(ROOT / "samples" / name)
    again = [
        before.indexed(),
        unspool.open(ROOT / "samples" / name),
        pickle.loads(pickle.dumps(before)),
    ]
    assert {str(it.schema) for it in again} == {str(before.schema)}


def test_a_pipe_is_refused():
    _, errors = run("index", "-", stdin=SAMPLE.read_bytes(), status=2)
    assert "Save it as a file" in errors


@pytest.mark.parametrize(
    "byte", [0, 9, 14, -1], ids=["length", "its sum", "payload", "its sum too"]
)
def test_damage(write, cache, byte):
    payloads = numbered(0, 9)
    stored = bytearray(frames(payloads))
    stored[offset_of(payloads, 4 if byte >= 0 else 5) + byte] ^= 0x10
    path = write(bytes(stored))
    with pytest.raises(unspool.CorruptError) as raised:
        unspool.open(path).indexed()
    assert raised.value.record == 4
    with pytest.warns(UserWarning, match="record 4"):
        data = unspool.open(path, on_error="skip").indexed()
    assert len(data) == 9
    assert data[:]["__valid__"].tolist() == [n != 4 for n in range(9)]
    assert numbers([data[:]]) == [0, 1, 2, 3, 5, 6, 7, 8]
    assert not data[4]["__valid__"]
    assert [loss.record for loss in data.skipped] == [4]
    assert not list(cache.rglob("*.uidx"))


def test_a_value_that_cannot_be_decoded(write):
    path = write([example({"id": n, "x": b"\xff" if n == 2 else b"ok"}) for n in range(5)])
    fields = {"id": "id", "x": unspool.tensor(dtype="str")}
    with pytest.raises(unspool.SchemaError) as raised:
        unspool.open(path, fields).indexed()[[4, 2, 0]]
    assert (raised.value.path, raised.value.record, raised.value.field) == (str(path), 2, "x")
    with pytest.warns(UserWarning, match="record 2"):
        batch = unspool.open(path, fields, on_error="skip").indexed()[[4, 2, 0]]
    assert plain(batch) == {"id": [4, 1, 0], "x": ["ok"] * 3, "__valid__": [True, False, True]}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("indexed", [False, True])
def test_partitions_cover_all_once_in_order(tmp_path, layout, indexed):
    dataset = open_numbers(shards(tmp_path, layout, COUNTS), layout)
    if indexed:
        dataset.indexed()
    for count in [1, 2, 3, 4, 9, 2000]:
        parts = dataset.partitions(count)
        found = [numbers(pickle.loads(pickle.dumps(part)).batches(50)) for part in parts[:12]]
        found += [numbers(part.batches(50)) for part in parts[12:]]
        assert min(count, 4) <= len(parts) <= count
        # Only its index shows that a file with a header has no records.
        assert found.count([]) <= (0 if indexed else COUNTS.count(0))
        assert [n for part in found for n in part] == list(range(sum(COUNTS)))
        assert [part.count() for part in parts[:3]] == list(map(len, found[:3]))


def test_partitions_of_one_indexed_file(write, tmp_path, monkeypatch):
    dataset = unspool.open(write(tfrecord(range(1000), 5)))
    assert len(dataset.partitions(4)) == 1
    dataset.indexed()
    parts = dataset.partitions(4)
    assert all(240 < part.count() < 260 for part in parts)
    inner = [n for part in parts[1].partitions(3) for n in ids(part)]
    assert inner == ids(parts[1]) == parts[1].indexed()[:]["id"].tolist()
    pickled = pickle.dumps(parts[1].filter({"id": set(range(0, 1000, 100))}))
    monkeypatch.setenv("UNSPOOL_CACHE", str(tmp_path / "another machine"))
    assert ids(pickle.loads(pickled)) == [300, 400]
    write(tfrecord(range(1, 1001), 5))
    with pytest.raises(unspool.Error, match="changed"):
        pickle.loads(pickled)


def test_a_partition_has_the_schema_of_the_whole(write):
    paths = [write([example({"a": 1})], "0"), write([example({"b": [1, 2]})], "1")]
    parts = [pickle.loads(pickle.dumps(part)) for part in unspool.open(paths).partitions(2)]
    assert [plain(list(part)) for part in parts] == [
        [{"a": 1, "b": None}],
        [{"a": None, "b": [1, 2]}],
    ]


def test_partitions_flip_the_same_images():
    fields = {"image/encoded": unspool.image(size=(8, 8), fit="random_crop", flip=True)}
    dataset = unspool.open([ROOT / "samples/detection.tfrecord"] * 3, fields)
    whole = plain(list(unspool.open(dataset.files, fields)))
    assert [plain(it) for part in dataset.partitions(3) for it in part] == whole


def test_a_fork_while_another_thread_reads(tmp_path):
    records = ({"id": n, "x": b"%d" % n * 20} for n in range(10_000))
    unspool.write(tmp_path / "a.parquet", records)
    code = """
        import signal, threading, warnings

        warnings.simplefilter("ignore")
        # Skipping caches no blocks, so each of these reads decodes a page.
        data, children = unspool.open(sys.argv[1], on_error="skip").indexed(), []
        data[9999]
        thread = threading.Thread(target=lambda: [data[n] for n in range(9000, 0, -30)])
        thread.start()
        for _ in range(8):
            time.sleep(0.002)
            if not (child := os.fork()):
                signal.alarm(10)
                os._exit(int(data[9001]["id"] != 9001))
            children.append(child)
        thread.join()
        print([os.waitpid(child, 0)[1] for child in children])
    """
    assert run_capped(code, tmp_path / "a.parquet", memory=1 << 30) == [0] * 8


def bytes_read():
    with open("/proc/self/io") as counts:
        return int(counts.readline().split()[1])


@pytest.mark.skipif(sys.platform != "linux", reason="it asks /proc for the bytes that were read")
@pytest.mark.parametrize("layout", ["parquet", "arrow", "feather", "tfrecord.gzip", "jsonl.zstd"])
@pytest.mark.parametrize(("memory", "is_kept"), [("100MB", True), ("100kB", False)])
def test_blocks_that_fit_in_memory_are_decoded_once(tmp_path, layout, memory, is_kept):
    paths = shards(tmp_path, layout, [150, 150], size=1000)
    records = list(map(comparable, unspool.open(paths)))
    data, order = (
        unspool.open(paths, memory=memory).indexed(),
        random.Random(0).sample(range(300), 300),
    )
    for _ in range(2):
        before = bytes_read()
        assert [comparable(data[n]) for n in order] == [records[n] for n in order]
    assert (bytes_read() - before < 1000) == is_kept


@pytest.mark.parametrize("layout", ["parquet", "arrow", "tfrecord.gzip"])
def test_kept_blocks_of_a_file_that_is_written_over_are_not_served(tmp_path, layout):
    [path] = shards(tmp_path, layout, [50])
    data = open_numbers([path]).indexed()
    assert [data[n]["id"] for n in range(50)] == list(range(50))
    path.write_bytes(content(layout, 100, 150, 5))
    os.utime(path, (0, 0))
    with pytest.raises((OSError, unspool.Error), match="has changed"):
        data[7]
