"""One format to another, with nothing lost."""

import json
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
import tensorflow as tf
from hypothesis import assume, given
from hypothesis import strategies as st

import oracle
import unspool
from command import run
from conversions import features, through
from helpers import (
    INT64_MAX,
    INT64_MIN,
    ROOT,
    SAMPLE,
    example,
    numbered,
    read,
    read_ids,
)
from written import image_file, members, samples

ELEMENTS = {
    "int64": st.integers(INT64_MIN, INT64_MAX),
    "float32": st.floats(width=32, allow_nan=False),
    "bytes": st.binary(max_size=6) | st.sampled_from([b"12", b"{}", image_file("PNG")]),
}
# Some have a meaning in tar archives.
NAMES = ["a", "b/c", "Upper", "é", "d.e", "cls", "txt", "jpg", "json", "npy", "msg", "f.gz", "id"]


@st.composite
def messages(draw):
    """Examples or SequenceExamples of one random schema."""

    def values():
        kind, length = draw(st.sampled_from(list(ELEMENTS))), draw(st.sampled_from([1, 1, 2, None]))
        lists = st.lists(ELEMENTS[kind], min_size=length or 0, max_size=length or 3)
        return lists.map(lambda it: oracle.feature(kind, it))

    names = st.lists(st.sampled_from(NAMES), unique=True, max_size=4)
    context = {name: values() for name in draw(names)}
    lists = {
        name: st.lists(values() | st.just(tf.train.Feature()), max_size=3) for name in draw(names)
    }
    record = st.builds(
        oracle.sequence_example,
        st.fixed_dictionaries({}, optional=context),
        st.fixed_dictionaries({}, optional=lists),
    )
    return draw(st.lists(record, min_size=1, max_size=5))


@pytest.mark.parametrize("ending", ["parquet", "tar", "tfrecord.gz"])
@given(payloads=messages())
def test_random_examples_come_back(ending, payloads, write, tmp_path):
    assume(ending != "parquet" or any(any(features(payload)) for payload in payloads))
    back = through(write(payloads), tmp_path, ending, "tfrecord")
    assert list(map(features, oracle.payloads(back))) == list(map(features, payloads))


@st.composite
def tensors(draw):
    """Records of arrays of any dtype, in which any dimension may vary."""
    dtypes = st.sampled_from(["?", "i1", "u2", "i4", "u8", "f2", "f4", "f8", "c8"])
    shapes = st.lists(st.sampled_from([1, 2, None]), max_size=3)
    schema = draw(st.dictionaries(st.sampled_from("abc"), st.tuples(dtypes, shapes), min_size=1))

    def value(dtype, shape):
        shape = [size or draw(st.integers(0, 2)) for size in shape]
        return (np.arange(np.prod(shape)).reshape(shape) + draw(st.integers(0, 9))).astype(dtype)

    first = {name: value(*field) for name, field in schema.items()}
    return [first] + [
        {name: value(*field) if draw(st.booleans()) else None for name, field in schema.items()}
        for _ in range(draw(st.integers(0, 3)))
    ]


@pytest.mark.parametrize("endings", [[], ["parquet"], ["tar", "parquet"]])
@given(records=tensors())
def test_random_tensors_come_back(endings, records, tmp_path):
    [source] = unspool.write(tmp_path / "source.parquet", records, overwrite=True)
    for found, record in zip(
        unspool.open(through(source, tmp_path, *endings)), records, strict=True
    ):
        assert found.keys() == record.keys()
        for name, value in record.items():
            np.testing.assert_array_equal(found[name], value, strict=True)


def test_nan_keeps_its_bits(write, tmp_path):
    bits = np.uint32([0x7FC00001, 0xFFC12345, 0x80000000]).view(np.float32)
    payload = oracle.example({"x": oracle.feature("float32", bits)})
    back = through(write([payload]), tmp_path, "parquet", "tar", "tfrecord")
    assert oracle.payloads(back) == [payload]


@pytest.mark.parametrize("name", ["reviews.tfrecord", "detection.tfrecord", "screens.tfrecord.gz"])
@pytest.mark.parametrize("ending", ["parquet", "tar"])
def test_stored_bytes_are_copied_and_still_decode(name, ending, tmp_path):
    source = ROOT / "samples" / name
    back = through(source, tmp_path, ending, "tfrecord")
    assert read(back, decode=False) == read(source, decode=False)
    if ending == "parquet":
        np.testing.assert_equal(
            list(unspool.open(tmp_path / "0.parquet")), list(unspool.open(source))
        )


def test_tar_to_tar_copies_members(tmp_path):
    source = ROOT / "samples" / "poses" / "0.tar"
    expected = {name.lower(): data for name, data in members(source).items()}
    assert members(through(source, tmp_path, "tar")) == expected


def test_tar_through_parquet_keeps_its_samples(tmp_path):
    source = ROOT / "samples" / "poses" / "0.tar"
    for back in through(source, tmp_path, "parquet"), through(source, tmp_path, "parquet", "tar"):
        np.testing.assert_equal(list(unspool.open(back)), list(unspool.open(source)))


def test_shards_that_each_count_from_zero_are_joined_without_their_keys(tmp_path):
    parts = [unspool.write(tmp_path / f"{n}.tar", [{"cls": n}] * 2)[0] for n in range(2)]
    run("convert", *parts, tmp_path / "all.tar", "--select", "cls")
    for records in samples(tmp_path / "all.tar"), unspool.open(tmp_path / "all.tar"):
        assert [sample["cls"] for sample in records] == [0, 0, 1, 1]
    assert "occurs twice" in run("convert", *parts, tmp_path / "keyed.tar", status=1)[1]


def test_images_of_mixed_kinds_share_an_ending_and_still_decode(write, tmp_path):
    files = [image_file("JPEG"), image_file("PNG")]
    source = write([example({"image/encoded": file}) for file in files])
    back = through(source, tmp_path, "tar", "tfrecord")
    assert [it["image_encoded.jpg"].shape for it in samples(tmp_path / "0.tar")] == [(4, 6, 3)] * 2
    assert [it["image/encoded"] for it in read(back, decode=False)] == files


def test_declaration_at_opening_changes_what_is_stored(write, tmp_path):
    source = write([example({"x": image_file("JPEG"), "n": 7})])
    fields = {
        "same": unspool.image("x"),
        "small.jpg": unspool.image("x", size=(2, 2)),
        "n": unspool.tensor(dtype="uint8"),
    }
    [path] = unspool.write(tmp_path / "a.parquet", unspool.open(source, fields))
    table = pq.read_table(path)
    assert table["same"].to_pylist() == [{"bytes": image_file("JPEG"), "path": None}]
    assert tf.io.decode_jpeg(table["small.jpg"][0].as_py()["bytes"]).shape == (2, 2, 3)
    assert table["n"].type == pa.uint8()


def test_command_selects_renames_filters_and_shards(tmp_path):
    flags = ["--select", "stars=rating,text", "--where", "rating=5", "--text", "text"]
    said, warned = run(
        "convert", SAMPLE, tmp_path / "%d.parquet", *flags, "--limit", 7, "--shard-records", 4
    )
    assert (said, warned) == ("7 records written to 2 files\n", "")
    best = [it for it in read(SAMPLE) if it["rating"] == 5][:7]
    expected = [{"stars": 5, "text": it["text"].decode()} for it in best]
    assert pq.read_table(tmp_path).to_pylist() == expected


def test_text_must_name_bytes_that_are_text(write, tmp_path):
    source, target = (
        write([example({"name": b"a"}), example({"name": b"\xff"})]),
        tmp_path / "a.parquet",
    )
    assert 'Did you mean "name"' in run("convert", source, target, "--text", "nmae", status=2)[1]
    assert 'record 1, field "name"' in run("convert", source, target, "--text", "name", status=1)[1]
    assert not target.exists()


def test_schema_file_makes_a_column_fit(tmp_path):
    source, target, schema = tmp_path / "a.parquet", tmp_path / "out", tmp_path / "schema.json"
    pq.write_table(pa.table({"x": [0.1]}), source)
    command = ["convert", source, target, "--to-format", "tfrecord"]
    assert "--schema" in run(*command, status=1)[1]
    schema.write_text(json.dumps({"x": {"dtype": "float32"}}))
    run(*command, "--schema", schema)
    assert read(target) == [{"x": np.float32(0.1)}]


def test_standard_input(tmp_path):
    run("convert", "-", tmp_path / "a.parquet", stdin=SAMPLE.read_bytes())
    assert read(tmp_path / "a.parquet") == read(SAMPLE)


def test_starts_over_when_a_late_record_contradicts_the_sample(late_surprise, tmp_path):
    source, name, value = late_surprise
    run("convert", source, tmp_path / "a.parquet")
    unspool.write(tmp_path / "b.parquet", unspool.open(source))
    assert (tmp_path / "a.parquet").read_bytes() == (tmp_path / "b.parquet").read_bytes()
    assert read_ids(tmp_path / "a.parquet", fields=["id"]) == list(range(1100))
    assert read(tmp_path / "a.parquet", [name])[-1] == {name: value}


def test_starting_over_keeps_the_filter_and_the_partition(late_surprise, tmp_path):
    dataset = unspool.open(late_surprise[0], cache_dir=tmp_path / "cache")
    files = unspool.write(tmp_path / "a.parquet", dataset.filter({"id": {3, 1099}}))
    assert read_ids(files) == [3, 1099]
    dataset.indexed()
    parts = enumerate(dataset.partitions(2))
    files = [unspool.write(tmp_path / f"{n}.parquet", part)[0] for n, part in parts]
    assert (len(files), read_ids(files, fields=["id"])) == (2, list(range(1100)))


def test_empty_source(write, tmp_path):
    assert run("convert", write([]), tmp_path / "a.parquet")[0] == "0 records written to 1 file\n"
    assert read(tmp_path / "a.parquet") == []
    run("convert", write(numbered(0, 3)), tmp_path / "b.parquet", "--where", "id=9")
    assert pq.read_schema(tmp_path / "b.parquet").names == ["id"]


def test_names_among_the_keys_of_a_later_shard_are_not_dropped(tmp_path):
    first = unspool.write(tmp_path / "a.tar", [{"label": 1}])
    second = unspool.write(tmp_path / "b.tar", [{"__key__": "cat", "label": 2}])
    files = unspool.write(tmp_path / "a.parquet", unspool.open(first + second))
    assert read(files) == [{"__key__": "000000000", "label": 1}, {"__key__": "cat", "label": 2}]


@pytest.mark.parametrize("keys", [False, True])
def test_tar_to_tar_keeps_the_original_names_and_types(keys, tmp_path):
    table = pa.table(
        {
            "image/Encoded": [image_file("PNG"), None, image_file("PNG")],
            "label": pa.array([1, None, 3], pa.int8()),
            "box": pa.array([[0.5], None, [1.5, 2.5]], pa.list_(pa.float32())),
            "cls": pa.array([7, None, 9], pa.uint16()),
        }
        | ({"__key__": ["5", "6", "7"]} if keys else {})
    )

    def restored(files):
        unspool.write(tmp_path / "back.parquet", unspool.open(files), overwrite=True)
        return pq.read_table(tmp_path / "back.parquet")

    [first] = unspool.write(tmp_path / "a.tar", table)
    run("convert", first, tmp_path / "b-%d.tar.gz", "--shard-records", 2)
    run("convert", tmp_path / "b-*", tmp_path / "c.tar")
    with open(first, "rb") as file:
        run("convert", "-", tmp_path / "piped.tar", stdin=file.read())
    assert members(tmp_path / "c.tar") == members(first)
    assert restored(tmp_path / "c.tar") == restored(tmp_path / "piped.tar") == restored(first)
    assert sorted(restored(first).column_names) == sorted(table.column_names)

    some = unspool.write(tmp_path / "d.tar", unspool.open(first), ["label.cls", "box.npy"])
    assert restored(some) == restored(first).select(["box", "label"])
    fields = {"label": "box.npy", "label.cls": "label.cls"}
    renamed = unspool.write(tmp_path / "e.tar", unspool.open(first), fields)
    assert sorted(restored(renamed).column_names) == ["label", "label.cls"]


def test_pack_to_pack(tmp_path):
    source, target = tmp_path / "a.npz", tmp_path / "b.safetensors"
    np.savez(source, x=np.eye(2, dtype=np.float16), n=np.int8([3]))
    assert run("convert", source, target)[0] == "2 tensors written to 1 file\n"
    np.testing.assert_equal(safetensors.numpy.load_file(target), dict(np.load(source)))
    assert "--force" in run("convert", source, target, status=1)[1]
    run("convert", source, target, "--force", "--to-format", "npz")
    np.testing.assert_equal(dict(np.load(target)), dict(np.load(source)))


@pytest.mark.parametrize(
    ("target", "flags", "message"),
    [
        ("a.npz", ["--force"], "is a source"),
        ("b.npz", ["--shard-records", 1], "is a pack"),
        ("b.npz", ["--select", "x"], "is a pack"),
        ("b.parquet", [], "is a pack"),
        ("b.tfrecord.gz", [], "is a pack"),
    ],
)
def test_what_makes_no_sense_for_a_pack(target, flags, message, tmp_path):
    np.savez(tmp_path / "a.npz", x=np.ones(2))
    assert message in run("convert", tmp_path / "a.npz", tmp_path / target, *flags, status=2)[1]
    assert os.listdir(tmp_path) == ["a.npz"]
