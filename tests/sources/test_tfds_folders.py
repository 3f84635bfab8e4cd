"""Several TFDS folders as one dataset, and what else lies around them."""

import pickle
import shutil

import numpy as np
import pyarrow as pa
import pytest

import tfds_oracle
import unspool
from command import run, verify
from helpers import read, read_ids, read_x, unbatch
from pictures import draw
from tfds_folders import BOX, as_bytes, counting, tensor_of, write_splits
from tfds_oracle import features as f


def folders(tmp_path, *versions):
    """A folder for each feature and its values, and all that TFDS reads from them."""
    paths, expected = [tmp_path / "in" / str(n) for n in range(len(versions))], []
    for path, (feature, values) in zip(paths, versions, strict=True):
        expected += tfds_oracle.write(path, {"x": feature}, [{"x": value} for value in values])
    return paths, expected


def actions(width, *lengths):
    values = [list(counting(length, width, dtype="float32")) for length in lengths]
    return f.Sequence(tensor_of((width,), "float32")), values


def labels(*names):
    return f.ClassLabel(names=names), [len(names) - 1]


UNITED = {
    "steps": ([actions(7, 4, 2), actions(14, 14, 0), actions(7, 1)], "float32", (None, None)),
    "same": ([actions(7, 4), actions(7, 2)], "float32", (None, 7)),
    "vectors": ([(tensor_of((n,)), [counting(n)]) for n in (2, 3)], "int32", (None,)),
    "matrices": (
        [(tensor_of(shape), [counting(*shape)]) for shape in [(2, 3), (3, 2)]],
        "int32",
        (None, None),
    ),
    "rows": (
        [(tensor_of((None, 2, n)), [counting(3, 2, n)]) for n in (2, 4)],
        "int32",
        (None, 2, None),
    ),
    "integers": ([(np.uint8, [200]), (np.int32, [-70_000])], "int64", ()),
    "numbers": ([(np.int32, [3]), (np.float32, [0.5])], "float64", ()),
    "classes": ([labels("cat"), labels("cat", "dog")], "int64", ()),
    "images": (
        [(f.Sequence(f.Image(shape=(n, 5, 3))), [[draw(n, 5)]]) for n in (4, 6)],
        "uint8",
        (None, None, 5, 3),
    ),
    "zlib": (
        [(f.Sequence(tensor_of((n,), "int32", "zlib")), [list(counting(2, n))]) for n in (2, 4)],
        "int32",
        (None, None),
    ),
}


@pytest.mark.parametrize("name", UNITED)
def test_each_folder_is_read_with_its_own_features(tmp_path, name):
    versions, dtype, shape = UNITED[name]
    paths, expected = folders(tmp_path, *versions)
    dataset = unspool.open(paths)
    assert (dataset.schema["x"].dtype, dataset.schema["x"].shape) == (dtype, shape)
    shards = [next(path.glob("*.tfrecord-*")) for path in paths]
    for source in (paths, shards, tmp_path / "in/*", tmp_path / "in/*/*.tfrecord-*"):
        assert read(source) == expected
    assert read(paths, dataset.schema) == unbatch(dataset.batches(3)) == expected
    parts = [pickle.loads(pickle.dumps(part)) for part in dataset.partitions(len(paths))]
    assert [record for part in parts for record in unbatch(part.batches(3))] == expected
    assert {pa.table(part).schema for part in parts} == {pa.table(dataset).schema}
    assert verify(*paths, "--deep", status=0)["records"] == len(expected)


def test_shapes_follow_their_records_through_a_shuffle_and_a_conversion(tmp_path):
    paths, expected = folders(tmp_path, actions(7, *range(1, 21)), actions(14, *range(1, 21)))
    dataset = unspool.open(paths)
    assert dataset.indexed()[33]["x"].shape == (14, 14)
    shuffled = unbatch(unspool.Loader(dataset, 8))
    assert shuffled != expected and sorted(shuffled, key=str) == sorted(expected, key=str)
    for ending in ("parquet", "tar"):
        unspool.write(tmp_path / f"out.{ending}", dataset)
        assert [list(it.values())[-1] for it in read(tmp_path / f"out.{ending}")] == [
            it["x"] for it in expected
        ]


def test_a_declared_shape_does_not_reshape_another_folder(tmp_path):
    paths, _ = folders(tmp_path, actions(7, 2), actions(14, 14))
    with pytest.raises(unspool.SchemaError, match=r"\(14, 14\)"):
        read_x(paths, unspool.tensor(dtype="float32", shape=(None, 7)))


def test_a_field_of_one_folder_is_missing_in_the_others(tmp_path):
    paths, expected = folders(tmp_path, actions(7, 2), actions(14, 1))
    tfds_oracle.write(tmp_path / "other", {"y": f.Text()}, [{"y": "a"}])
    assert as_bytes(read([tmp_path / "other", *paths])) == [
        {"x": None, "y": b"a"},
        *(record | {"y": None} for record in expected),
    ]


CONFLICTS = {
    "rank": [actions(2, 1), (tensor_of((2,), "float32"), [[1, 2]])],
    "kind": [(np.int64, [1]), (f.Text(), ["a"])],
    "encoding": [(tensor_of((2,), "int32", it), [counting(2)]) for it in ("bytes", "zlib")],
    "stored dtype": [
        (tensor_of((None,), it, "bytes"), [counting(2, dtype=it)]) for it in ("int32", "float32")
    ],
    "open axes": [(tensor_of(it), [counting(2, 2)]) for it in [(None, 2), (2, None)]],
    "classes": [labels("cat", "dog"), labels("dog", "cat")],
    "boxes": [(f.BBoxFeature(bbox_format=it), [BOX]) for it in ("REL_YXYX", "REL_XYXY")],
    "rates": [(f.Audio(sample_rate=it), [counting(3, dtype="int64")]) for it in (8000, 16000)],
}


@pytest.mark.parametrize("name", CONFLICTS)
def test_features_that_no_field_holds(tmp_path, name):
    paths = [tmp_path / "a", tmp_path / "b"]
    for number, (path, (feature, values)) in enumerate(zip(paths, CONFLICTS[name], strict=True)):
        tfds_oracle.write(path, {"id": np.int32, "x": feature}, [{"id": number, "x": values[0]}])
    for fields in (None, ["x"], {"y": "x"}, ["*"]):
        with pytest.raises(unspool.SchemaError, match=r"features\.json.*Open them apart") as caught:
            unspool.open(paths, fields)
        assert caught.value.field == "x"
    assert read(paths, ["id"]) == [{"id": 0}, {"id": 1}]
    assert verify(*paths, status=0)["records"] == 2


def test_alternatives_and_subtrees_keep_their_features(tmp_path):
    paths, expected = [tmp_path / "a", tmp_path / "b"], []
    for path, size in zip(paths, (2, 3), strict=True):
        steps = f.Sequence(
            {"seen": {path.name: f.Image(shape=(size, 5, 3))}, path.name: tensor_of((2, size))}
        )
        step = {"seen": {path.name: draw(size, 5)}, path.name: counting(2, size)}
        tfds_oracle.write(path, {"steps": steps}, [{"steps": [step]}])
        expected.append([draw(size, 5).tolist()])
    assert [it["x"] for it in read(paths, {"x": "steps/seen/a;steps/seen/b"})] == expected
    subtree = unspool.open(paths, ["steps/seen/*"]).schema
    assert [it.shape for it in subtree.values()] == [(None, 2, 5, 3), (None, 3, 5, 3)]
    with pytest.raises(unspool.SchemaError, match="fixed shape"):
        unspool.open(paths, ["steps/a;steps/b"])


def test_a_declaration_settles_a_conflict(tmp_path):
    paths, _ = folders(tmp_path, labels("cat", "dog"), labels("dog"))
    dataset = unspool.open(paths, {"x": unspool.tensor(dtype="int64", shape=())})
    assert (list(dataset), dataset.schema["x"].class_names) == ([{"x": 1}, {"x": 0}], None)


def test_shards_with_no_features_do_not_take_another_folders_shapes(tmp_path):
    paths, _ = folders(tmp_path, actions(7, 2), actions(14, 14))
    (paths[1] / "features.json").unlink()
    with pytest.raises(unspool.SchemaError, match=r"has no features\.json"):
        unspool.open(paths)


def test_verify_has_the_counts_of_every_folder(tmp_path):
    paths = [write_splits(tmp_path / name) for name in "ab"]
    (paths[1] / "toy-test.tfrecord-00000-of-00001").write_bytes(b"")
    for sources in (paths, [tmp_path / "*/*-test.*"]):
        (fault,) = verify(*sources)["faults"]
        assert fault["cause"] == "it has 0 records, but dataset_info.json lists 2"


def test_all_splits(tmp_path):
    assert read_ids(write_splits(tmp_path), split="all") == [20, 21, 0, 1, 2, 3, 10, 11]


@pytest.mark.parametrize("ignored", ["*.json", "nothing"])
def test_a_killed_run_is_no_part_of_a_split(tmp_path, ignored):
    left = tmp_path / "incomplete.AB12CD_1.0.0"
    shutil.copytree(write_splits(tmp_path / "1.0.0"), left, ignore=shutil.ignore_patterns(ignored))
    assert read_ids(tmp_path, split="test") == read_ids(tmp_path / "*", split="test") == [20, 21]


@pytest.mark.parametrize("other", ["toy/2.0.0", "toy/large/1.0.0"])
@pytest.mark.parametrize("has_metadata", [True, False])
def test_versions_and_configs_are_not_joined(tmp_path, other, has_metadata):
    write_splits(tmp_path / "toy/1.0.0")
    write_splits(tmp_path / other)
    if not has_metadata:
        (tmp_path / other / "dataset_info.json").unlink()
    with pytest.raises(ValueError, match="several datasets"):
        unspool.open(tmp_path / "toy", split="train")
    assert "several datasets" in run("cat", tmp_path, "--split", "test", status=2)[1]


def test_remote_folders_have_their_own_features(s3, web, folder):
    _, expected = folders(folder, actions(7, 2), actions(14, 14))
    for source in (f"{s3.base}/in/*", f"{s3.base}/in/*/*.tfrecord-*", f"{web.base}/in/{{0,1}}"):
        dataset = unspool.open(source, storage=s3.storage)
        assert unbatch(pickle.loads(pickle.dumps(dataset)).batches(2)) == expected
