"""What holds for packs of every format: telling them apart, laziness, saving, and `inspect`."""

import json
import math
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import unspool
from command import run
from helpers import COMPRESS, SAMPLE, frames
from packs import BIAS, META, WEIGHT, content, model, safetensors_of, saved, small_packs, tar_of

PACKS = small_packs()
every_format = pytest.mark.parametrize("format", PACKS)


@every_format
@pytest.mark.parametrize("compression", COMPRESS)
def test_format_is_told_from_content(format, compression, write):
    expected = content(unspool.open_pack(write(PACKS[format], "plain")))
    pack = unspool.open_pack(path := write(PACKS[format], "x.tfrecord", compression))
    assert (pack.format, content(pack)) == (format, expected)
    with pytest.raises(unspool.FormatError, match=rf"{format} format.*unspool\.open_pack"):
        unspool.open(path)


@every_format
def test_pack_among_shards_is_not_read_as_samples(format, write, tmp_path):
    write(tar_of({"a.cls": b"1"}), "0.tar")
    write(PACKS[format], "1.tar")
    with pytest.raises(unspool.FormatError, match=r"1\.tar.*open_pack"):
        list(unspool.open(tmp_path))


def test_named_format_reads_a_pack_as_samples(write):
    assert unspool.open(write(PACKS["slovnet"]), format="webdataset").count() == 5


@pytest.mark.parametrize(
    "members",
    [
        {"a.cls": b"1", "b.cls": b"2"},
        {"meta.json": b'{"id": 1}', "model.json": b"{}"},
        {"meta.json": json.dumps(META).encode(), "model.json": b"{}", "other.json": b"{}"},
        {"arrays/0.bin": b"a", "arrays/1.bin": b"b"},
        {"pq.bin": b"a", "vocab.bin": b"b", "z.bin": b"c"},
    ],
)
def test_webdataset_is_never_taken_for_a_pack(members, write):
    path = write(tar_of(members))
    assert unspool.open(path).count() == len(members)
    assert run("inspect", path)[0].startswith("format   webdataset")
    with pytest.raises(unspool.Error):
        unspool.open_pack(path)


def test_dataset_as_a_pack_names_the_right_call(write, tmp_path):
    shard = tar_of({"a.cls": b"1"})
    for path in [SAMPLE, write(shard, "a"), write(shard, "b", "gzip"), tmp_path]:
        with pytest.raises(unspool.FormatError, match=r"unspool\.open\b"):
            unspool.open_pack(path)


def test_tfrecord_whose_checksum_starts_like_json(write):
    size = next(n for n in range(2, 5000) if frames([bytes(n)])[8:9] == b"{")
    assert unspool.open(write([b"\xff" * size])).count() == 1


@pytest.mark.parametrize("size", [0x0178, 0x9C78, 0x088B1F, 0x237C, 0x237C20], ids=hex)
def test_safetensors_whose_size_looks_like_compression_or_ctf(size, write):
    path = write(safetensors_of({"__metadata__": {"a": "b"}}, size=size))
    assert unspool.open_pack(path).documents == {"metadata": {"a": "b"}}
    with pytest.raises(unspool.FormatError, match="open_pack"):
        unspool.open(path)


def test_what_is_no_pack(write, tmp_path):
    with pytest.raises(FileNotFoundError):
        unspool.open_pack(tmp_path / "absent")
    for data, what in [(b"", "empty"), (b"version https://git-lfs.github.com/spec/v1\n", "LFS")]:
        with pytest.raises(unspool.FormatError, match=what):
            unspool.open_pack(write(data))


@every_format
def test_tensors_are_read_late_and_never_from_a_changed_file(format, write):
    pack = unspool.open_pack(path := write(PACKS[format]))
    name = list(pack.tensors)[-1]
    assert name in pack.tensors and name in repr(pack.tensors) and format in repr(pack)
    path.write_bytes(b"")
    with pytest.raises(unspool.CorruptError, match=r"changed|shrank"):
        pack.tensors[name]


def test_file_of_the_same_size_written_in_place(write):
    path = write(saved(np.save, WEIGHT))
    os.utime(path, (0, 0))
    pack = unspool.open_pack(path)
    write(saved(np.save, WEIGHT.T + 1))
    with pytest.raises(unspool.CorruptError, match="changed since it was opened"):
        pack.tensors["array"]


@every_format
def test_edit_saved_over_its_source(format, write):
    pack = unspool.open_pack(path := write(PACKS[format], "pack"))
    name = list(pack.tensors)[-1]
    expected = unspool.open_pack(path).tensors[name] * 2
    pack.tensors[name] *= 2
    with pytest.raises(FileExistsError, match="overwrite=True"):
        pack.save(path)
    assert path.read_bytes() == PACKS[format]
    pack.save(path, overwrite=True)
    again = unspool.open_pack(path)
    assert (again.format, content(again)) == (format, content(pack))
    np.testing.assert_array_equal(again.tensors[name], expected)


@every_format
@pytest.mark.parametrize("ending", ["", ".gz"])
def test_equal_content_gives_equal_bytes(format, ending, write, tmp_path):
    first, second = tmp_path / f"a{ending}", tmp_path / "new" / f"b{ending}"
    unspool.open_pack(write(PACKS[format])).save(first)
    pack = pickle.loads(pickle.dumps(unspool.open_pack(first)))
    unspool.Pack(pack.tensors, pack.documents, pack.vocabs).save(second, format)
    assert first.read_bytes() == second.read_bytes()
    assert not ending or first.read_bytes()[4:8] == bytes(4), "gzip's time stamp"


def test_threads_get_one_array(write):
    pack = unspool.open_pack(write(saved(np.savez_compressed, x=np.arange(500_000))))
    with ThreadPoolExecutor(4) as pool:
        arrays = list(pool.map(pack.tensors.get, "xxxx"))
    assert all(array is pack.tensors["x"] for array in arrays)


def test_documents_keep_what_python_writes(tmp_path):
    document = {"big": 10**30, "nan": math.nan, "inf": -math.inf, "numpy": np.float32(0.5)}
    unspool.Pack(documents={"d": document}).save(tmp_path / "a.safetensors")
    found = unspool.open_pack(tmp_path / "a.safetensors").documents["d"]
    assert repr(found) == repr(document | {"numpy": 0.5})


def test_wrong_calls(tmp_path):
    pack = unspool.Pack({"x": BIAS})
    for name, format in [("a.bin", None), ("a.npz", "zip"), ("a.npz.xz", None)]:
        with pytest.raises(ValueError):
            pack.save(tmp_path / name, format)
    for parts in [({1: BIAS},), ({}, {"d": {1: 2}}), ({}, {"d": b""}), ({}, {}, {"v": {"a": 1}})]:
        with pytest.raises(TypeError):
            unspool.Pack(*parts).save(tmp_path / "a.safetensors")
    with pytest.raises(ValueError, match="mask"):
        pack.tensors["x"] = np.ma.masked_less(BIAS, 0)
    assert not list(tmp_path.iterdir())


def test_inspect(write):
    path = write(PACKS["slovnet"], "pack", "gzip")
    lines = [" ".join(line.split()) for line in run("inspect", path)[0].splitlines()]
    assert lines[0] == "format slovnet, gzip"
    assert 'meta {"id": "tiny", "protocol": 1 }' in lines
    assert 'tag 2 "O", "PER"' in lines
    assert "emb.shape.weight float32 (2, 3) 24 bytes" in lines
    report = json.loads(run("inspect", "--json", path)[0])
    assert report["documents"] == {"meta": META, "model": model()}
    assert report["vocabs"] == {"tag": {"words": 2, "first": ["O", "PER"]}}
    assert report["tensors"]["layers.0.bias"] == {"dtype": "float32", "shape": [2], "size": 8}
    assert "is a pack" in run("inspect", path, "--select", "a", status=2)[1]
    assert "slovnet, not navec" in run("inspect", path, "--format", "navec", status=1)[1]
    assert "unspool inspect" in run("head", path, status=1)[1]


@every_format
def test_inspect_a_pipe(format):
    assert f"--format {format}" in run("inspect", "-", stdin=PACKS[format], status=1)[1]
    printed, _ = run("inspect", "-", "--format", format, "--json", "--all", stdin=PACKS[format])
    assert json.loads(printed)["format"] == format


def test_inspect_all_reads_the_tensors_and_names_stay_text(write):
    path = write(saved(np.savez, **{"a\x1b[2J": WEIGHT}).replace(WEIGHT.tobytes(), bytes(24)))
    assert "a\\u{1b}[2J" in run("inspect", path)[0]
    assert "checksum" in run("inspect", path, "--all", status=1)[1]


@pytest.mark.parametrize("ending", ["tfrecord", "tfrec", "record", "parquet", "pq", "cbf", "ctf"])
def test_pack_is_not_saved_under_the_ending_of_a_dataset(ending, tmp_path):
    unspool.Pack({"x": np.ones(2)}).save(tmp_path / "a.safetensors")
    with pytest.raises(ValueError, match="a format of datasets"):
        unspool.open_pack(tmp_path / "a.safetensors").save(tmp_path / f"a.{ending}")


def test_an_overwritten_file_keeps_its_permissions(tmp_path):
    path = tmp_path / "private.safetensors"
    path.touch(0o600)
    unspool.Pack({"weight": WEIGHT}).save(path, overwrite=True)
    assert path.stat().st_mode & 0o777 == 0o600
