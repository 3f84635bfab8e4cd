"""Files of one dataset that differ in what their values mean, or that look like something else."""

import json
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import unspool
from command import run, verify
from helpers import SAMPLE, read, read_until_error


def test_a_text_shard_with_a_bad_first_line_is_no_sidecar(tmp_path):
    (tmp_path / "part-9.txt").write_text("|x 1\n|x 2\n")
    (tmp_path / "part-10.txt").write_text("oops\n|x 3\n")
    assert len(unspool.open(tmp_path, on_error="skip").files) == 2
    assert "part-10.txt" in verify(tmp_path)["faults"][0]["path"]


def test_a_damaged_text_shard_keeps_its_split(tmp_path):
    (tmp_path / "train.txt").write_text("|x 1\n|x 2\n")
    (tmp_path / "test.txt").write_text("oops\n|x 3\n")
    assert len(read(tmp_path, split="train")) == 2
    with pytest.raises(unspool.Error, match=r"test\.txt"):
        read(tmp_path, split="test")


def test_other_text_with_the_datas_ending_is_named(tmp_path):
    (tmp_path / "train.txt").write_text("|x 1\n|x 2\n")
    (tmp_path / "test.txt").write_text("cat\ndog\n")
    with pytest.warns(match=r"ignored 1 file.*test\.txt"):
        assert len(read(tmp_path)) == 2
    assert "test.txt" in run("verify", tmp_path)[1]


@pytest.mark.parametrize(
    "later", [pa.timestamp("us", "UTC"), pa.timestamp("ms"), pa.duration("ms"), pa.int64()]
)
def test_times_in_other_units_or_without_a_zone(tmp_path, later):
    kinds = [pa.timestamp("ms", "Asia/Tokyo"), pa.timestamp("ms", "UTC"), later]
    for n, kind in enumerate(kinds):
        pq.write_table(pa.table({"id": [n], "at": pa.array([5], kind)}), tmp_path / f"{n}.parquet")
    records, error = read_until_error(tmp_path)
    assert (len(records), type(error), error.field) == (2, unspool.SchemaError, "at")
    assert "2.parquet" in str(error)
    assert len(read(tmp_path, ["id"])) == 3


def test_other_class_names(tmp_path):
    for n, names in enumerate([["cat"], ["cat", "dog"], ["dog", "cat"]]):
        note = {"info": {"features": {"label": {"_type": "ClassLabel", "names": names}}}}
        table = pa.table({"label": [0]}, metadata={"huggingface": json.dumps(note)})
        pq.write_table(table, tmp_path / f"{n}.parquet")
    records, error = read_until_error(tmp_path)
    assert len(records) == 2
    assert 'the class "dog" where another has "cat"' in str(error)


def test_partition_folders_of_a_format_that_gets_no_fields_from_them(tmp_path):
    for year in (2023, 2024):
        unspool.write(tmp_path / "run=1" / f"year={year}" / "a.tfrecord", [{"x": year}])
    with pytest.warns(match='"year", which is no field'):
        unspool.open(tmp_path)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(read(tmp_path, ["x", "__file__"])) == 2
        assert len(read(tmp_path / "run=1" / "year=2023")) == 1


def test_tar_shards_from_different_writes(tmp_path):
    unspool.write(tmp_path / "in/0.tar", [{"A": np.float32(0.5), "B": 1}])
    unspool.write(tmp_path / "in/1.tar", [{"__key__": "77", "a": np.float32(0.25), "B": 2, "C": 3}])
    run("convert", tmp_path / "in", tmp_path / "out.parquet", "--infer", "all")
    assert read(tmp_path / "out.parquet") == [
        {"__key__": "000000000", "a.npy": 0.5, "B": 1, "C": None},
        {"__key__": "77", "a.npy": 0.25, "B": 2, "C": 3},
    ]


@pytest.mark.parametrize("with_data", [0, 1])
def test_verify_takes_packs_in_a_folder(tmp_path, with_data):
    for name in ("a.npz", "z.safetensors"):
        unspool.Pack({"x": np.arange(100)}).save(tmp_path / name)
    if with_data:
        (tmp_path / "m.tfrecord").write_bytes(SAMPLE.read_bytes())
    assert verify(tmp_path, status=0)["files"] == 2 + with_data
    (tmp_path / "a.npz").write_bytes((tmp_path / "a.npz").read_bytes()[:-30])
    assert len(verify(tmp_path)["faults"]) == 1
