"""npy, npz and safetensors, against NumPy and the safetensors library."""

import sys
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import unspool
from packs import BIAS, WEIGHT, content, safetensors_of, saved

SHAPES = hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)
ANY_DTYPE = hnp.scalar_dtypes() | hnp.unicode_string_dtypes() | hnp.byte_string_dtypes()
NUMBERS = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8"]
NARROW = {
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E8M0": "float8_e8m0fnu",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
}


def assert_same(found, expected):
    found, expected = (it.astype(it.dtype.newbyteorder("=")) for it in (found, expected))
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if found.dtype.names:
        for name in found.dtype.names:
            assert_same(found[name], expected[name])
    else:
        assert found.tobytes() == expected.tobytes()


def check_both_ways(array, tmp_path):
    for save, name in [(np.save, "array"), (np.savez, "arr_0"), (np.savez_compressed, "arr_0")]:
        (tmp_path / "theirs").write_bytes(saved(save, array))
        pack = unspool.open_pack(tmp_path / "theirs")
        pack.save(tmp_path / "unread.npy", overwrite=True)
        found = pack.tensors[name]
        assert found.flags.carray and found.dtype.isnative
        assert_same(found, array)
        assert_same(np.load(tmp_path / "unread.npy"), array)
    unspool.Pack({"é/x": array}).save(tmp_path / "ours.npz", overwrite=True)
    with np.load(tmp_path / "ours.npz") as ours:
        assert_same(ours["é/x"], array)


@given(hnp.arrays(ANY_DTYPE, SHAPES), st.booleans())
def test_numpy_and_unspool_read_each_other(tmp_path, array, fortran):
    check_both_ways(np.array(array, order="F" if fortran else "C"), tmp_path)


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize(
    "dtype",
    [
        [("a", ">i4"), ("b", "<f8", (2, 3)), ("c", [("d", "u1"), ("e", ">u2")])],
        [(("a title", "it's"), "i2"), ("é", "u1")],
        [("имя", "i2")],
        np.dtype([("a", "u1"), ("b", "i8")], align=True),
        ">c16",
        ">U3",
        "<M8[25ms]",
        "V3",
        np.longdouble,
    ],
    ids=str,
)
def test_rarer_dtypes(dtype, tmp_path):
    array = np.arange(24).reshape(2, 3, 4).astype(dtype)
    check_both_ways(array.transpose(), tmp_path)


def test_tensor_of_many_parts(tmp_path):
    array = np.arange(900_000, dtype=">i4").reshape(900, 1000)
    check_both_ways(array, tmp_path)
    check_both_ways(array.T, tmp_path)


def test_npy_is_what_numpy_writes(tmp_path):
    unspool.Pack({"any": WEIGHT[:, ::2]}).save(tmp_path / "a.npy")
    assert (tmp_path / "a.npy").read_bytes() == saved(np.save, WEIGHT[:, ::2])


@pytest.mark.parametrize("dtype", [object, [("a", object)]], ids=str)
def test_objects_are_never_unpickled(dtype, write, tmp_path):
    objects = np.zeros(2, dtype)
    pack = unspool.open_pack(write(saved(np.savez, o=objects, bias=BIAS)))
    assert list(pack.tensors) == ["o", "bias"]
    assert_same(pack.tensors["bias"], BIAS)
    with pytest.raises(unspool.FormatError, match="never unpickled"):
        pack.tensors["o"]
    with pytest.raises(unspool.SchemaError, match="dtype"):
        unspool.Pack({"o": objects}).save(tmp_path / "o.npz")


def test_npz_checksum_is_checked_when_its_tensor_is_read(write, tmp_path):
    data = saved(np.savez, weight=WEIGHT, bias=BIAS).replace(WEIGHT.tobytes(), bytes(24))
    pack = unspool.open_pack(path := write(data))
    assert_same(pack.tensors["bias"], BIAS)
    for use in [lambda: pack.tensors["weight"], lambda: pack.save(tmp_path / "out.npz")]:
        with pytest.raises(unspool.CorruptError, match="checksum") as caught:
            use()
        assert (caught.value.path, caught.value.field) == (str(path), "weight")


def test_zip_with_other_members(write, tmp_path):
    path = write(saved(np.savez, bias=BIAS))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("notes.txt", "hello")
    unspool.open_pack(path).save(tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as ours:
        assert ours["notes.txt"] == b"hello"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/data.pkl", "")
    with pytest.raises(unspool.FormatError, match="no array"):
        unspool.open_pack(path)


@given(
    st.dictionaries(st.text(max_size=4), hnp.arrays(st.sampled_from(NUMBERS), SHAPES), max_size=5),
    st.dictionaries(st.text(max_size=4), st.text(max_size=4), min_size=1, max_size=3),
)
def test_safetensors_and_unspool_read_each_other(tmp_path, tensors, metadata):
    safetensors.numpy.save_file(tensors, tmp_path / "theirs", metadata)
    pack = unspool.Pack(tensors, {"metadata": metadata})
    assert content(unspool.open_pack(tmp_path / "theirs")) == content(pack)
    pack.save(tmp_path / "ours.safetensors", overwrite=True)
    with safetensors.safe_open(tmp_path / "ours.safetensors", "numpy") as ours:
        found = {name: ours.get_tensor(name) for name in ours.offset_keys()}
        assert content(unspool.Pack(found, {"metadata": ours.metadata()})) == content(pack)
    assert list(unspool.open_pack(tmp_path / "ours.safetensors").tensors) == list(tensors)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
)


@given(
    st.dictionaries(st.sampled_from(["metadata", "a.b", ""]), JSON),
    st.dictionaries(st.text(), st.lists(st.text())),
)
def test_documents_and_words_survive_safetensors(tmp_path, documents, vocabs):
    unspool.Pack({}, documents, vocabs).save(tmp_path / "a.safetensors", overwrite=True)
    assert content(unspool.open_pack(tmp_path / "a.safetensors")) == ({}, documents, vocabs)


@pytest.mark.parametrize(("code", "name"), NARROW.items())
def test_floats_that_numpy_lacks(code, name, write, tmp_path, monkeypatch):
    array = np.array([0.5, 1, 4], getattr(ml_dtypes, name))
    entry = {"dtype": code, "shape": [3], "data_offsets": [0, array.nbytes]}
    data = safetensors_of({"x": entry}, array.tobytes())
    pack = unspool.open_pack(write(data))
    with monkeypatch.context() as without:
        without.setitem(sys.modules, "ml_dtypes", None)
        with pytest.raises(unspool.FormatError, match=f"{name}.*install"):
            pack.tensors["x"]
        pack.save(tmp_path / "unread")
    assert content(pack) == content(unspool.Pack({"x": array}))
    pack.save(tmp_path / "read")
    for copy in ["unread", "read"]:
        stored = (tmp_path / copy).read_bytes()
        assert safetensors.deserialize(stored) == safetensors.deserialize(data)
    with pytest.raises(unspool.SchemaError, match=f"npz cannot hold the dtype {name}"):
        pack.save(tmp_path / "out.npz")


@pytest.mark.parametrize(("code", "size"), [("F4", 2), ("F6_E2M3", 3), ("F6_E3M2", 3)])
def test_packed_floats_are_only_passed_on(code, size, write, tmp_path):
    entry = {"dtype": code, "shape": [4], "data_offsets": [0, size]}
    data = safetensors_of({"x": entry}, b"abc"[:size])
    pack = unspool.open_pack(write(data))
    with pytest.raises(unspool.FormatError, match="share bytes"):
        pack.tensors["x"]
    pack.save(tmp_path / "out")
    assert safetensors.deserialize((tmp_path / "out").read_bytes()) == safetensors.deserialize(data)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data_offsets": [2, 6]}, "two tensors share"),
        ({"data_offsets": [6, 8], "shape": [2]}, "no tensor has"),
        ({"data_offsets": [4, 1 << 60]}, "truncated"),
        ({"data_offsets": [8, 4]}, "as its data_offsets"),
        ({"shape": [5]}, "takes 5 bytes"),
        ({"shape": [0, 1 << 62, 1 << 62]}, "has the shape"),
        ({"shape": "4"}, "as its shape"),
        ({"dtype": "F3"}, "not supported"),
    ],
)
def test_safetensors_header_is_checked(changes, message, write):
    first = {"dtype": "U8", "shape": [4], "data_offsets": [0, 4]}
    second = first | {"data_offsets": [4, 8]} | changes
    with pytest.raises(unspool.Error, match=message):
        unspool.open_pack(write(safetensors_of({"a": first, "b": second}, bytes(8))))


@pytest.mark.parametrize(
    ("pack", "ending", "field"),
    [
        (unspool.Pack({"x": BIAS}, {"meta": 1}), "npz", "meta"),
        (unspool.Pack({"x": BIAS}, vocabs={"tag": []}), "npy", "tag"),
        (unspool.Pack({"x": BIAS, "y": BIAS}), "npy", None),
        (unspool.Pack({"x\0y": BIAS}), "npz", "x\0y"),
        (unspool.Pack({"x": np.zeros(2, ml_dtypes.int4)}), "npz", "x"),
        (unspool.Pack({"x": ["text"]}), "safetensors", "x"),
        (unspool.Pack({"x": [1j]}), "safetensors", "x"),
        (unspool.Pack({"__metadata__": BIAS}), "safetensors", "__metadata__"),
        (unspool.Pack({"x": BIAS}), "tar", None),
        (unspool.Pack({}, {"model": {}}), "tar", None),
    ],
)
def test_what_a_format_cannot_hold_is_an_error(pack, ending, field, tmp_path):
    with pytest.raises(unspool.SchemaError) as caught:
        pack.save(tmp_path / f"out.{ending}")
    assert caught.value.field == field
    assert not list(tmp_path.iterdir())


def test_several_arrays_saved_to_one_npy_file(tmp_path):
    arrays = [np.arange(3), np.zeros((0, 2)), np.array(["é"])]
    with open(tmp_path / "a.npy", "wb") as file:
        for array in arrays:
            np.save(file, array)
    tensors = unspool.open_pack(tmp_path / "a.npy").tensors
    assert list(tensors) == ["array", "array_1", "array_2"]
    assert all(map(np.array_equal, tensors.values(), arrays))


@pytest.mark.parametrize("ending", ["npz", "safetensors"])
def test_arrays_after_a_pickle_are_not_dropped_in_silence(tmp_path, ending):
    with open(tmp_path / "a.npy", "wb") as file:
        for array in [np.arange(3), np.array([{}]), np.arange(4)]:
            np.save(file, array)
    with pytest.raises(unspool.SchemaError, match="the dtype object"):
        unspool.open_pack(tmp_path / "a.npy").save(tmp_path / f"out.{ending}")
