"""ArrayRecord against its reference library."""

import gzip
import hashlib
import json
import os
import pickle
import random

import numpy as np
import pytest
from array_record.python.array_record_data_source import ArrayRecordDataSource

import unspool
from array_records import content, load, save
from command import cat, report, run
from helpers import CHECK, SAMPLE, example, field, group, numbered, plain, read, read_ids, tag
from helpers import varint as encode
from layouts import filler, numbers

BLOCK = 1 << 16
COMPRESSIONS = ["uncompressed", "zstd:3", "brotli:5", "snappy"]
OPTIONS = [
    *(
        f"group_size:{size},{compression},transpose:{transpose}"
        for size in (1, 7)
        for compression in COMPRESSIONS
        for transpose in ("false", "true")
    ),
    "",
    "group_size:65536,transpose",
    "group_size:64,transpose,transpose_bucket_size:16",
    "group_size:1,pad_to_block_boundary",
    "group_size:9,pad_to_block_boundary",
    "group_size:3,zstd:19,window_log:30",
    "group_size:3,brotli:1,window_log:30",
    "group_size:2,max_parallelism:4",
]


def any_message(rng, depth=0):
    kinds = [
        lambda n: tag(n, 0) + encode(rng.getrandbits(rng.choice([1, 2, 7, 20, 64]))),
        lambda n: tag(n, 1) + rng.randbytes(8),
        lambda n: tag(n, 5) + rng.randbytes(4),
        lambda n: field(n, rng.randbytes(rng.randrange(200))),
        lambda n: field(n, any_message(rng, depth + 1)),
        lambda n: group(n, any_message(rng, depth + 1)),
    ]
    count = rng.randrange(8 - 2 * depth) if depth < 4 else 0
    return b"".join(rng.choice(kinds)(rng.choice([*range(1, 40), 5000])) for _ in range(count))


def payloads():
    rng = random.Random(0)
    odd = [b"", b"\xff", rng.randbytes(3 * BLOCK), bytes(BLOCK), b"", b"text " * 99]
    return [*(any_message(rng) for _ in range(30)), *odd, *(any_message(rng) for _ in range(30))]


def raw(source, **options):
    return [record["record"] for record in unspool.open(source, ["record"], **options)]


@pytest.mark.parametrize("options", OPTIONS)
def test_reads_what_the_library_writes(options, tmp_path, cache):
    expected = payloads()
    path = save(tmp_path / "data", expected, options)
    assert raw(path) == expected
    dataset = unspool.open(path, ["record"])
    records, order = dataset.indexed(), random.Random(1).sample(range(len(expected)), len(expected))
    assert [records[n]["record"] for n in order] == [expected[n] for n in order]
    for shuffle in ("full", "block"):
        batches = unspool.Loader(dataset, 8, shuffle=shuffle, last="keep")
        assert sorted(it for batch in batches for it in batch["record"]) == sorted(expected)
    assert raw(path, split="all[11:40]") == expected[11:40]
    assert not [*cache.rglob("*.uidx"), *tmp_path.glob(".*")]


@pytest.mark.parametrize("options", ["group_size:1", "group_size:40", "group_size:900,snappy"])
def test_shuffles_many_blocks(options, tmp_path):
    records = [example({"id": n, "text": filler(n % 50, 500)}) for n in range(2000)]
    dataset = unspool.open(save(tmp_path / "data", records, options), ["id"])
    assert dataset.format == "arrayrecord" and dataset.count() == 2000
    for shuffle in ("full", "block"):
        found = numbers(unspool.Loader(dataset, 100, shuffle=shuffle))
        assert found != sorted(found) == list(range(2000))
    parts = [
        numbers(part.batches(64)) for part in pickle.loads(pickle.dumps(dataset.partitions(3)))
    ]
    assert len(parts) > 1 and [it for part in parts for it in part] == list(range(2000))
    assert numbers(pickle.loads(pickle.dumps(dataset)).batches(64)) == list(range(2000))


def test_chunks_end_anywhere_around_a_block_header(tmp_path):
    rng = random.Random(0)
    for gap in range(-70, 30):
        expected = [rng.randbytes(BLOCK - 109 + gap), b"abc"]
        assert raw(save(tmp_path / "theirs", expected, "group_size:1,uncompressed")) == expected
        for count in (1, 2):
            records = [{"record": payload} for payload in expected[:count]]
            (ours,) = unspool.write(tmp_path / "a.array_record", records, overwrite=True)
            assert load(ours) == raw(ours) == expected[:count]
            assert unspool.open(ours).indexed()[count - 1]["record"] == expected[count - 1]


def test_chunk_is_padded_to_its_number_of_records(tmp_path):
    path = save(tmp_path / "data", [b""] * 70_000 + [b"last"], "group_size:70000")
    dataset = unspool.open(path, ["record"])
    assert dataset.count() == 70_001 and dataset.indexed()[-1] == {"record": b"last"}


def test_no_records(tmp_path):
    dataset = unspool.open(save(tmp_path / "data", []))
    assert list(dataset) == [] and len(dataset.indexed()) == 0
    none = unspool.open(SAMPLE).filter({"rating": 99})
    assert load(*unspool.write(tmp_path / "none.array_record", none)) == []


@pytest.mark.parametrize("options", ["group_size:1", "group_size:4"])
def test_gzip_and_pipe(options, write):
    data = content(numbered(0, 9), options)
    packed = write(gzip.compress(data), "data.gz")
    assert read_ids(packed) == list(range(9))
    assert unspool.open(packed).indexed()[5]["id"] == 5
    assert cat("-", stdin=data) == [{"id": n} for n in range(9)]


def test_library_reads_what_we_write(tmp_path):
    expected = payloads() * 3
    records = [{"record": payload} for payload in expected]
    files = unspool.write(tmp_path / "a.array_record-%05d", records, shard_records=80)
    assert len(files) == 3 and [it for file in files for it in load(file)] == expected
    source = ArrayRecordDataSource(list(map(str, files)))
    assert [source[n] for n in (197, 0, 32, 80)] == [expected[n] for n in (197, 0, 32, 80)]


def test_convert_keeps_examples_and_the_size_of_shards(tmp_path):
    run("convert", SAMPLE, tmp_path / "a.arrayrecord")
    assert read(tmp_path / "a.arrayrecord") == read(SAMPLE)
    assert report(tmp_path / "a.arrayrecord")["format"] == "arrayrecord"
    noise = [{"x": random.Random(n).randbytes(5000)} for n in range(300)]
    files = unspool.write(tmp_path / "b" / "%d.array_record", noise, shard_size=600_000)
    assert all(os.path.getsize(file) <= 600_000 for file in files) and len(files) < 10
    assert read(files) == noise


def test_tfds_folder(tmp_path):
    import tfds_oracle

    features = tfds_oracle.features
    rows = [{"id": n, "x": np.full((2, 3), n, "int16"), "label": n % 2} for n in range(7)]
    spec = {
        "id": np.int32,
        "x": features.Tensor(shape=(2, 3), dtype=np.int16),
        "label": features.ClassLabel(names=["no", "yes"]),
    }
    expected = tfds_oracle.write(tmp_path, spec, rows, kind="array_record", save=save)
    # A folder can hold shards of both formats.
    unspool.write(tmp_path / "toy-train.tfrecord-00000-of-00001", [{"id": 99}], format="tfrecord")
    dataset = unspool.open(tmp_path, split="train")
    assert dataset.format == "arrayrecord" and list(map(plain, dataset)) == expected
    assert list(dataset.schema["label"].class_names) == ["no", "yes"]
    assert read(tmp_path, split="train[2:5]") == expected[2:5]
    assert read(tmp_path / "toy-train.array_record-*") == expected


def test_shuffle_of_a_bucket_starts_without_a_pass(s3, folder):
    rng = random.Random(0)
    records = [example({"id": n, "x": rng.randbytes(20_000)}) for n in range(600)]
    path = save(folder / "data.array_record", records)
    fields = {"id": unspool.tensor(dtype="int64", shape=())}
    dataset = unspool.open(f"{s3.base}/{path.name}", fields, storage=s3.storage)
    s3.sent = 0
    indexed = dataset.indexed()
    assert [indexed[n]["id"] for n in (599, 3, 300)] == [599, 3, 300]
    assert s3.sent < path.stat().st_size / 5
    assert sorted(numbers(unspool.Loader(dataset, 50))) == list(range(600))


@pytest.mark.skipif(not CHECK.exists(), reason="no corpus in ../shared/corpus")
def test_corpus():
    entries = json.loads((CHECK.parent / "containers.json").read_text())["entries"]
    entries = [entry for entry in entries if entry["format"] == "arrayrecord"]
    assert entries
    for entry in entries:
        folder, expected = (
            CHECK.parent / "containers" / entry["repo"].replace("/", "+"),
            entry["expected"],
        )
        paths = [folder / path for path in entry["paths"]]
        found = raw(paths)
        whole = b"".join(len(it).to_bytes(8, "little") + it for it in found)
        assert len(found) == expected["records"]
        assert hashlib.sha256(whole).hexdigest() == expected["all"]["record"]
        records, parsed = read(paths, decode=False), expected.get("as_example", expected)
        assert list(records[0]) == parsed["fields"]
        for name, value in records[-1].items() if "as_example" in expected else ():
            data = value.encode() if isinstance(value, str) else value
            assert hashlib.sha256(data).hexdigest() == parsed["last"][name][0]["sha256"]
