"""slovnet and navec packs: their variants, their faults, and what cannot be saved as one."""

import gzip
import tarfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unspool
from packs import (
    BIAS,
    INDEXES,
    META,
    WEIGHT,
    content,
    leaf,
    members_of,
    model,
    navec_members,
    slovnet_members,
    tar_of,
)

BREAKS = "\n\v\f\r\x1c\x1d\x1e\x85\u2028\u2029"
SLOVNET = slovnet_members()


@pytest.fixture
def opened(write):
    return lambda members: unspool.open_pack(write(tar_of(members), "pack"))


@pytest.mark.parametrize(
    "data",
    [
        tar_of(SLOVNET),
        tar_of(SLOVNET, tarfile.USTAR_FORMAT),
        tar_of(SLOVNET, tarfile.PAX_FORMAT),
        gzip.compress(tar_of(SLOVNET)),
        tar_of(reversed(SLOVNET.items())),
        tar_of({f"./{name}": data for name, data in SLOVNET.items()}),
        tar_of([("arrays/0.bin", b"stale"), *SLOVNET.items()]),
        tar_of({"README.txt": b"hello", "vocabs/._tag.gz": b"attributes"} | SLOVNET),
        tar_of(SLOVNET | {"meta.json": b'\xef\xbb\xbf{"id": "tiny",\r\n"protocol": 1}\r\n'}),
        tar_of(SLOVNET | {"vocabs/tag.gz": gzip.compress(b"O\r\nP") + gzip.compress(b"ER\n")}),
    ],
    ids=range(10),
)
def test_variants_read_alike_and_are_no_dataset(data, write):
    pack = unspool.open_pack(write(data))
    tensors = {"emb.shape.weight": WEIGHT, "layers.0.bias": BIAS}
    expected = unspool.Pack(tensors, {"meta": META, "model": model()}, {"tag": ["O", "PER"]})
    assert content(pack) == content(expected)
    with pytest.raises(unspool.FormatError, match="open_pack"):
        unspool.open(write(data))


@given(st.text("aя \t\x1f\ufeff" + BREAKS, max_size=12))
def test_words_are_split_as_python_splits_them(opened, tmp_path, text):
    pack = opened(slovnet_members(tags=text))
    assert pack.vocabs["tag"] == text.splitlines()
    pack.save(tmp_path / "out.tar", overwrite=True)
    stored = dict(members_of(tmp_path / "out.tar"))["vocabs/tag.gz"]
    assert stored.decode().splitlines() == text.splitlines()


@pytest.mark.parametrize("mark", BREAKS)
@pytest.mark.parametrize(("members", "name"), [(SLOVNET, "tag"), (navec_members(), "word")])
def test_word_with_a_break_is_refused_but_fits_safetensors(members, name, mark, opened, tmp_path):
    pack = opened(members)
    pack.vocabs[name][1] = f"a{mark}b"
    with pytest.raises(unspool.SchemaError, match=r"word 1.*shift"):
        pack.save(tmp_path / "out.tar")
    assert [path.name for path in tmp_path.iterdir()] == ["pack"]
    pack.save(tmp_path / "out.safetensors")
    assert unspool.open_pack(tmp_path / "out.safetensors").vocabs == pack.vocabs


@pytest.mark.parametrize("members", [SLOVNET, navec_members()])
def test_protocol_is_checked(members, opened, tmp_path):
    pack = opened(members)
    pack.documents["meta"]["protocol"] = 3
    with pytest.raises(unspool.FormatError, match="expected protocol 1, found 3"):
        pack.save(tmp_path / "out.tar")
    with pytest.raises(unspool.FormatError, match="expected protocol 1, found 2"):
        opened(members | {"meta.json": b'{"id": "x", "protocol": 2}'})
    with pytest.raises(unspool.FormatError, match="expected protocol 1, found none"):
        opened(members | {"meta.json": b"[]"})


def with_leaf(**changes):
    return slovnet_members(model={"w": leaf(WEIGHT, 0) | changes})


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (with_leaf(shape=[2, 4]), r"takes 32 bytes, but there are 24"),
        (with_leaf(shape=[1 << 40, 1 << 40]), "no tensor of float32 has the shape"),
        (with_leaf(shape=[-1, 3]), r"\[-1,3\] as its shape"),
        (with_leaf(array=0.0), "0.0 as its array"),
        (with_leaf(array=5), r'"arrays/5.bin" is missing'),
        (SLOVNET | {"model.json": b"{"}, r"model.json.*not JSON"),
        (SLOVNET | {"vocabs/tag.gz": gzip.compress(b"\xff")}, "not UTF-8"),
        (SLOVNET | {"vocabs/tag.gz": SLOVNET["vocabs/tag.gz"][:-3]}, r"tag.gz.*truncated"),
        (navec_members(words="a\nb\x85c\nd"), "4 words, 3 counts and 3 vectors"),
        (navec_members(sizes=(3, 7, 3, 3)), "7 dimensions cannot be cut into 3"),
        (navec_members(sizes=(3, 6, 0, 3)), "into 0 pieces"),
        (navec_members(sizes=(3, 6, 3, 1 << 31)), r"codes.*but there are 72"),
        (navec_members() | {"pq.bin": b"abc"}, "within its header"),
        (navec_members() | {"vocab.bin": gzip.compress(b"\xff" * 9)}, "within the counts"),
    ],
)
def test_damage_is_found_at_open(members, message, opened):
    with pytest.raises(unspool.CorruptError, match=message) as caught:
        opened(members)
    assert caught.value.path.endswith("pack")


def test_index_past_the_codebook(opened):
    pack = opened(navec_members(indexes=INDEXES + 1))
    with pytest.raises(unspool.CorruptError, match="index 3"):
        pack.vectors(["b"])


def test_vectors_follow_edits(opened):
    pack = opened(navec_members())
    assert pack.vectors(["b", "кот"]).tolist() == [[4, 5, 6, 7, 12, 13], [0, 1, 8, 9, 16, 17]]
    assert pack.vectors([]).shape == (0, 6)
    pack.vocabs["word"][2] = "кот"
    assert pack.vectors(["кот"]).tolist() == [[2, 3, 8, 9, 14, 15]]
    with pytest.raises(KeyError):
        pack.vectors(["c"])
    with pytest.raises(TypeError, match="list of words"):
        pack.vectors("b")


@pytest.mark.parametrize(
    ("members", "name", "value", "message"),
    [
        (SLOVNET, "layers.0.bias", BIAS[:1], r"float32 \(1,\) where model.json says float32 \(2,"),
        (SLOVNET, "layers.0.bias", [0.5, 1], "float64"),
        (SLOVNET, "layers.0.bias", None, "missing"),
        (SLOVNET, "layers.0.bais", BIAS, "nearest are .layers.0.bias"),
        (SLOVNET, "emb.word.indexes", np.zeros((9, 2), "uint8"), "no stored weight"),
        (navec_members(), "counts", np.uint32([1, 2]), "with 3 words"),
        (navec_members(), "indexes", INDEXES + 1, "index 3 with 3 centroids"),
        (navec_members(), "codes", np.zeros((3, 3, 2)), "float64"),
        (navec_members(), "codes", None, "missing"),
        (navec_members(), "more", BIAS, "a tensor of this name"),
    ],
)
def test_tensor_that_disagrees_is_refused(members, name, value, message, opened, tmp_path):
    pack = opened(members)
    if value is None:
        del pack.tensors[name]
    else:
        pack.tensors[name] = value
    with pytest.raises(unspool.SchemaError, match=message) as caught:
        pack.save(tmp_path / "pack", overwrite=True)
    assert caught.value.field == name
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [tar_of(members)]


def test_weights_that_share_an_array_must_stay_equal(opened, tmp_path):
    pack = opened(slovnet_members(model={"a": leaf(WEIGHT, 0), "b": leaf(WEIGHT, 0)}))
    pack.save(tmp_path / "same.tar")
    assert sorted(members_of(tmp_path / "same.tar")) == sorted(members_of(tmp_path / "pack"))
    pack.tensors["b"] += 1
    with pytest.raises(unspool.SchemaError, match="their values differ"):
        pack.save(tmp_path / "other.tar")


def test_big_endian_leaf(opened, tmp_path):
    stored = WEIGHT.astype(">f4").tobytes()
    pack = opened(with_leaf(dtype=">f4") | {"arrays/0.bin": stored})
    np.testing.assert_array_equal(pack.tensors["w"], WEIGHT, strict=True)
    pack.save(tmp_path / "out.tar")
    assert dict(members_of(tmp_path / "out.tar"))["arrays/0.bin"] == stored


@pytest.mark.parametrize("members", [SLOVNET, navec_members()])
def test_other_members_survive_safetensors(members, opened, tmp_path):
    more = {"LICENSE": b"\xff\x00", "notes.json": b"3", "bad.json": b"{", "d/" * 70 + "x": b""}
    pack = opened(members | more | {"vocabs/more.gz": gzip.compress(b"a\nb")})
    assert (pack.documents["notes"], pack.vocabs["more"]) == (3, ["a", "b"])
    pack.save(tmp_path / "a.safetensors")
    unspool.open_pack(tmp_path / "a.safetensors").save(tmp_path / "b.tar.gz")
    assert (tmp_path / "b.tar.gz").read_bytes()[:2] == b"\x1f\x8b"
    assert sorted(members_of(tmp_path / "b.tar.gz")) == sorted(members_of(tmp_path / "pack"))


@pytest.mark.parametrize("name", ["", "../up", "a/b", "a\0"])
def test_name_cannot_become_another_path(name, opened, tmp_path):
    pack = opened(SLOVNET)
    pack.vocabs[name] = ["a"]
    with pytest.raises(unspool.SchemaError, match="plain file name"):
        pack.save(tmp_path / "out.tar")


@pytest.mark.parametrize("name", ["arrays//0.bin", "arrays/./0.bin", "././arrays/0.bin"])
def test_other_member_cannot_take_the_place_of_a_tensor(name, opened, tmp_path):
    pack = opened({**SLOVNET, name: bytes(WEIGHT.nbytes)})
    with pytest.raises(unspool.SchemaError, match="a member with this name"):
        pack.save(tmp_path / "out.tar")
    pack.save(tmp_path / "out.safetensors")
    assert content(unspool.open_pack(tmp_path / "out.safetensors")) == content(opened(SLOVNET))


def test_pack_that_would_open_as_a_dataset_is_not_saved(opened, tmp_path):
    pack = opened({"meta.json": SLOVNET["meta.json"], "model.json": b"{}"})
    pack.save(tmp_path / "bare.tar")
    assert content(unspool.open_pack(tmp_path / "bare.tar")) == content(pack)
    pack.documents["notes"] = {"a": 1}
    with pytest.raises(unspool.SchemaError, match=r"notes\.json.*no tensor or word list"):
        pack.save(tmp_path / "out.tar")
    assert not (tmp_path / "out.tar").exists()


def test_limits(opened):
    with pytest.raises(unspool.LimitError, match="bytes in a word list"):
        opened(SLOVNET | {"vocabs/tag.gz": gzip.compress(bytes(1 << 20)) * 257})
    with pytest.raises(unspool.LimitError, match="nesting"):
        opened(SLOVNET | {"model.json": b"[" * 10_000 + b"]" * 10_000})
