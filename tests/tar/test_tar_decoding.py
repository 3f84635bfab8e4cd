"""Members are decoded by their extension."""

import json
import pickle

import msgpack
import numpy as np
import pytest
import webdataset
from hypothesis import given
from hypothesis import strategies as st

import unspool
from helpers import column, read
from pictures import assert_same, draw, encode, jpeg, pillow, png
from tars import PACK, assert_array, npy, npz, one_field, reference, shard


def decoded(folder, extension, *stored):
    """The field as inferred, and its values."""
    dataset = unspool.open(shard(folder, one_field(extension, *stored)))
    return dataset.schema[extension.lower()], [record[extension.lower()] for record in dataset]


@pytest.mark.parametrize("extension", ["txt", "text", "transcript", "en.TXT"])
def test_text_is_not_trimmed(tmp_path, extension):
    texts = [" naïve\r\n", "", "\0"]
    field, values = decoded(tmp_path, extension, *map(str.encode, texts))
    assert (field.dtype, field.shape, field.encoding, values) == ("str", (), None, texts)


@pytest.mark.parametrize("extension", ["cls", "cls2", "index", "inx", "id", "coarse.cls"])
def test_integer(tmp_path, extension):
    stored = [b"0", b" 12\r\n", b"-3", b"+4", b"007", b"%d" % (2**63 - 1), b"%d" % -(2**63)]
    field, values = decoded(tmp_path, extension, *stored)
    assert (field.dtype, field.shape, field.encoding) == ("int64", (), "integer")
    assert values == list(map(int, stored))
    assert {type(value) for value in values} == {np.int64}


def documents(*leaves):
    usual = [st.none(), st.booleans(), st.floats(allow_nan=False, allow_infinity=False)]
    return st.recursive(
        st.one_of(*usual, st.text(max_size=5), *leaves),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
        max_leaves=6,
    )


@given(st.lists(documents(st.integers()), min_size=1, max_size=3), st.booleans())
def test_any_json(tmp_path, values, escaped):
    stored = (json.dumps(value, ensure_ascii=escaped, indent=1).encode() for value in values)
    # Compared as text, which tells 1 from 1.0 and True.
    assert repr(decoded(tmp_path, "json", *stored)[1]) == repr(values)


def test_json_at_the_edges_is_what_python_reads(tmp_path):
    stored = [b"-0", b"-0.0", b"1E400", b"[NaN, -Infinity]", b"9" * 30, b'"\\ud83d\\ude00"']
    stored += [b'{"a": 1, "b": 2, "a": 3}', b"[" * 99 + b"]" * 99, b"-9223372036854775808"]
    assert repr(decoded(tmp_path, "json", *stored)[1]) == repr(list(map(json.loads, stored)))


@given(st.lists(documents(st.integers(-(2**63), 2**64 - 1)), min_size=1, max_size=3))
def test_any_messagepack(tmp_path, values):
    assert repr(decoded(tmp_path, "mp", *map(msgpack.packb, values))[1]) == repr(values)


@pytest.mark.parametrize("extension", ["json", "jsn", "mp", "msg", "msgpack"])
def test_documents_in_a_batch(tmp_path, extension):
    values, is_json = [{"b": [1, 2.5], "a": "é"}, [], "text"], extension.startswith("j")
    stored = (json.dumps(v).encode() if is_json else msgpack.packb(v) for v in values)
    dataset = unspool.open(shard(tmp_path, one_field(extension, *stored)))
    assert dataset.schema[extension].encoding == ("json" if is_json else "msgpack")
    (batch,) = dataset.batches(3)
    assert isinstance(batch[extension], unspool.Ragged)
    assert batch[extension].tolist() == list(batch[extension]) == values


def test_messagepack_keeps_what_json_cannot(tmp_path):
    value = {"blob": b"\xff\0", 3: float("inf")}
    assert decoded(tmp_path, "mp", msgpack.packb(value))[1] == [value]


@pytest.mark.parametrize(
    ("extension", "data", "mode"),
    [
        ("jpg", jpeg(), "RGB"),
        ("JPEG", jpeg(channels=1), "RGB"),
        ("seg.png", png(draw(channels=1)), None),
        ("png", png(draw(channels=4)), None),
        ("webp", encode(draw(), "WEBP", lossless=True), None),
        ("bmp", encode(draw(), "BMP"), None),
        ("tif", encode(draw(), "TIFF"), None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_image(tmp_path, extension, data, mode):
    field, values = decoded(tmp_path, extension, data)
    expected = pillow(data, mode)
    assert (field.shape, field.encoding) == ((None, None, expected.shape[2]), "image")
    assert_same(values, [expected])


def test_depth_map_keeps_sixteen_bits(tmp_path):
    depth = draw(channels=1, dtype="uint16")
    assert_same(decoded(tmp_path, "depth.png", png(depth))[1], [depth])


def test_png_named_jpg(tmp_path):
    values = decoded(tmp_path, "jpg", jpeg(), png(draw()))[1]
    assert_same(values, [pillow(jpeg()), draw()])


def test_images_resize_as_they_do_from_a_tfrecord(tmp_path, write):
    jpegs = [jpeg(20 + n, 30 - n) for n in range(3)]
    tar = shard(tmp_path, one_field("jpg", *jpegs))
    (found,) = unspool.open(tar, {"x": unspool.image("jpg", size=(8, 12))}).batches(3)
    (expected,) = unspool.open(write(column(*jpegs)), {"x": unspool.image(size=(8, 12))}).batches(3)
    assert_same(found["x"], expected["x"])


@pytest.mark.parametrize(
    ("suffix", "compression"), [("gz", "gzip"), ("bz2", "bzip2"), ("xz", "xz"), ("zst", "zstd")]
)
def test_member_compressed_by_itself(tmp_path, suffix, compression):
    array = np.arange(6, dtype=">i2").reshape(2, 3)
    stored = {"txt": b"hi", "cls": b"4", "json": b"[1]", "npy": npy(array), "png": png(draw())}
    members = [(f"a.{name}.{suffix}", PACK[compression](data)) for name, data in stored.items()]
    dataset = unspool.open(shard(tmp_path, members))
    (record,) = dataset
    assert [record[f"{name}.{suffix}"] for name in ("txt", "cls", "json")] == ["hi", 4, [1]]
    assert dataset.schema[f"npy.{suffix}"].shape == (2, 3)
    assert_array(record[f"npy.{suffix}"], array)
    assert_same(record[f"png.{suffix}"], draw())


class Loud:
    """Prints when it is unpickled."""

    def __reduce__(self):
        return print, ("unpickled",)


@pytest.mark.parametrize(
    "extension", ["pkl", "pickle", "pyd", "pth", "wav", "json.bak", "nojson", "gz", "nii.gz"]
)
def test_anything_else_stays_bytes(tmp_path, capfd, extension):
    data = pickle.dumps(Loud())
    data = PACK["gzip"](data) if extension.endswith("gz") else data
    field, values = decoded(tmp_path, extension, data)
    assert (field.dtype, field.shape, field.encoding, values) == ("bytes", (), None, [data])
    assert capfd.readouterr().out == ""


STORED = {
    "cls": b"1",
    "jpg": jpeg(),
    "json": b"{ }",
    "mp": b"\x90",
    "npy": npy([1.5]),
    "npz": npz(a=[1]),
    "txt": b"t",
    "txt.gz": PACK["gzip"](b"t"),
}
MEMBERS = [(f"a.{name}", data) for name, data in STORED.items()]


def test_without_decoding_every_member_is_its_stored_bytes(tmp_path):
    assert read(shard(tmp_path, MEMBERS), decode=False) == [{"__key__": "a"} | STORED]


def test_compressed_members_are_copied_to_another_archive_as_they_are(tmp_path):
    packed = {f"{name}.gz": PACK["gzip"](data) for name, data in STORED.items() if "." not in name}
    source = shard(tmp_path, [(f"a.{name}", data) for name, data in packed.items()])
    copy = unspool.write(tmp_path / "copy" / "b.tar", unspool.open(source))
    assert read(copy, decode=False) == [{"__key__": "a"} | packed]


@pytest.mark.parametrize("name", ["cls", "jpg", "json", "mp", "npy", "npz", "txt"])
def test_one_field_kept_as_bytes(tmp_path, name):
    fields = {name: unspool.tensor(dtype="bytes"), "other": "txt.gz"}
    assert read(shard(tmp_path, MEMBERS), fields) == [{name: STORED[name], "other": "t"}]


def test_declarations_apply_without_decoding(tmp_path):
    fields = {"jpg": unspool.image(), "cls": "cls"}
    (record,) = unspool.open(shard(tmp_path, MEMBERS), fields, decode=False)
    assert record["cls"] == b"1"
    assert_same(record["jpg"], pillow(jpeg()))


def test_what_webdataset_writes_decodes_as_it_does_there(tmp_path):
    path = tmp_path / "written.tar"
    with path.open("wb") as file, webdataset.TarWriter(file) as writer:
        for n in range(4):
            sample = {"cls": n, "txt": "é" * n, "json": {"n": [n]}, "mp": {"m": n}, "bin": b"\0"}
            writer.write(sample | {"__key__": f"d/{n}", "v.npy": np.arange(n), "txt.gz": "packed"})
    expected = [s | {"v.npy": s["v.npy"].tolist()} for s in reference(path, decode=True)]
    assert read(path) == expected
