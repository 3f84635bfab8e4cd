"""The features of Hugging Face's `datasets`, read and written."""

import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import unspool
from command import run
from helpers import read, read_until_error
from pictures import draw, encode, jpeg, palette_image, pillow, png, to_array


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


def loaded(path):
    import datasets

    return datasets.Dataset.from_parquet(str(path), cache_dir="cache")


def images(files, path="a.parquet", **feature):
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    about = {"info": {"features": {"x": {"_type": "Image", **feature}}}}
    table = pa.table({"x": pa.array(files, kind)}, metadata={"huggingface": json.dumps(about)})
    pq.write_table(table, path)
    return path


def test_datasets_loads_its_own_data_back():
    import datasets

    label = datasets.ClassLabel(names=["cat", "dog"])
    features = datasets.Features(
        image=datasets.Image(mode="RGB"),
        sound=datasets.Audio(sampling_rate=8000),
        label=label,
        grid=datasets.Array2D((2, 3), "int16"),
        rows=datasets.Array2D((None, 2), "float32"),
        objects=datasets.List({"name": label, "box": datasets.List(datasets.Value("int8"), 4)}),
        messages=datasets.List({"role": datasets.Value("string")}),
    )
    row = {
        "image": {"bytes": png(draw()), "path": "a.png"},
        "sound": {"bytes": b"RIFF", "path": "a.wav"},
        "label": 1,
        "grid": [[1, 2, 3], [4, 5, 6]],
        "rows": [[0.5, 1.5]],
        "objects": [{"name": 0, "box": [1, 2, 3, 4]}],
        "messages": [{"role": "user"}],
    }
    plain = pa.Table.from_pylist([row, row | {"label": 0, "image": None, "objects": []}])
    original = datasets.Dataset(datasets.table.table_cast(plain, features.arrow_schema))
    assert original.features == features
    original.to_parquet("a.parquet")

    dataset = unspool.open("a.parquet")
    assert dataset.schema["objects/name"].class_names == ["cat", "dog"]
    assert (dataset.schema["grid"].shape, dataset.schema["rows"].shape) == ((2, 3), (None, 2))
    run("convert", "a.parquet", "b.parquet")
    unspool.write("c.parquet", original.data.table)
    for copy in [loaded("b.parquet"), loaded("c.parquet"), datasets.Dataset(pa.table(dataset))]:
        assert copy.features == features
        assert copy.data.to_pylist() == original.data.to_pylist()
    run("convert", "a.parquet", "d.parquet", "--select", "photo=image,label", "--where", "label=1")
    assert loaded("d.parquet").features == {"photo": features["image"], "label": label}
    run("convert", "a.parquet", "e.parquet", "--select", "names=objects/name")
    assert loaded("e.parquet").features["names"].feature == label


def test_datasets_knows_our_shapes_images_and_labels():
    import datasets

    file, grid = png(draw()), np.arange(6, dtype="float32").reshape(2, 3)
    record = {"tokens": np.zeros(4, "uint16"), "grid": grid, "image": file, "frames": [file]}
    records = [record | {"meta": {"a": 1}, "label": 1}, {}]
    label = unspool.Declaration({"dtype": "int64", "class_names": ["no", "yes"], "default": None})
    unspool.write("a.parquet", records, {name: name for name in records[0]} | {"label": label})
    copy = loaded("a.parquet")
    assert copy.features["tokens"] == datasets.List(datasets.Value("uint16"), 4)
    assert copy.features["label"].names == ["no", "yes"]
    assert copy[0]["grid"] == grid.tolist()
    assert to_array(copy[0]["image"]).tolist() == draw().tolist()
    assert to_array(copy[0]["frames"][0]).tolist() == draw().tolist()
    assert copy[1] == dict.fromkeys(records[0])

    dataset = unspool.open("a.parquet")
    assert list(dataset.schema) == sorted(records[0])
    assert read("a.parquet", ["grid"]) == [{"grid": grid.tolist()}, {"grid": None}]
    streamed = datasets.Dataset(pa.table(dataset))
    assert (streamed.features["image"], streamed[0]["grid"]) == (datasets.Image(), grid.tolist())
    assert streamed.features["label"].names == ["no", "yes"]


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA"])
def test_mode(mode):
    files = [png(draw(channels=4)), png(draw(channels=1)), encode(palette_image(), "PNG")]
    found = read(images([{"bytes": it} for it in files], mode=mode))
    assert [it["x"] for it in found] == [pillow(it, mode).tolist() for it in files]


def test_palette_gives_indices_only_if_all_have_one():
    mask = encode(palette_image(), "PNG")
    assert read(images([{"bytes": mask}]))[0]["x"] == pillow(mask).tolist()
    colours = pillow(mask, "RGB").tolist()
    assert read("a.parquet", {"x": unspool.image()})[0]["x"] == colours
    assert read(images([{"bytes": mask}, {"bytes": jpeg()}]))[0]["x"] == colours


def test_image_with_only_a_path_is_read_from_the_folder(tmp_path, monkeypatch):
    for folder in ["set/data", "set/.pictures"]:
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "set/.pictures/a.png").write_bytes(png(draw()))
    paths = [".pictures/a.png", "../.pictures/a.png", str(tmp_path / "set/.pictures/a.png")]
    images([*({"path": it} for it in paths), None], "set/data/a.parquet")
    dataset = unspool.open("set")
    monkeypatch.chdir("/")
    for it in [dataset, pickle.loads(pickle.dumps(dataset)), dataset.take([0, 1, 2, 3])]:
        *pictures, last = [record["x"] for record in it]
        assert ([it.tolist() for it in pictures], last) == ([draw().tolist()] * 3, None)


@pytest.mark.parametrize("path", ["gone.png", "../other.png", "{}/other.png", "link.png", "."])
def test_image_outside_the_folder_is_an_error(path, tmp_path):
    (tmp_path / "set").mkdir()
    (tmp_path / "other.png").write_bytes(png(draw()))
    (tmp_path / "set/link.png").symlink_to(tmp_path / "other.png")
    files = [{"bytes": png(draw()), "path": None}, {"bytes": None, "path": path.format(tmp_path)}]
    found, error = read_until_error(images(files, "set/a.parquet"))
    assert (len(found), error.record, error.field) == (1, 1, "x")
    assert "only the path" in str(error)
    run("convert", "set/a.parquet", "b.parquet")
    assert pq.read_table("b.parquet")["x"].to_pylist() == files


@pytest.mark.parametrize("ending", ["parquet", "arrows"])
def test_datasets_loads_arrays_whose_dimensions_all_vary(ending):
    import datasets

    arrays = [np.ones(shape, "float32") for shape in [(1, 2), (3, 1), (0, 3)]]
    records = [{"x": it, "steps": arrays} for it in arrays] + [{"x": None, "steps": None}]
    varying = unspool.tensor(dtype="float32", shape=(None, None), default=None)
    fields = {"x": varying, "steps": unspool.steps(varying)}
    [path] = unspool.write(f"a.{ending}", records, fields)
    found = loaded(path) if ending == "parquet" else datasets.Dataset.from_file(path)
    parts = [{"data": it.ravel().tolist(), "shape": list(it.shape)} for it in arrays]
    assert list(found["x"]) == [*parts, None]
    assert found[0]["steps"] == parts
    run("convert", path, "b.parquet")
    assert loaded("b.parquet").features == found.features
    for name in path, "b.parquet":
        *back, last = unspool.open(name)
        assert [it["x"].shape for it in back] == [it.shape for it in arrays]
        assert [it.shape for it in back[0]["steps"]] == [it.shape for it in arrays]
        assert last == records[-1]
