"""TFDS folders, against the feature classes of `tensorflow_datasets`."""

import json
import pickle
import zlib

import numpy as np
import pyarrow as pa
import pytest

import tfds_oracle
import unspool
from command import cat, report, run
from decoding import assert_schema_reads_back, blamed, described, values
from helpers import SAMPLE, column, example, ids, read, read_ids, read_x, unbatch
from pictures import assert_same, draw, jpeg, pillow, png
from tfds_folders import BOX, SPLITS, as_bytes, counting, tensor_of, write_splits
from tfds_oracle import features as f
from tfds_oracle import write_shards
from unspool import image, steps, tensor


def leaves(value):
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, list) else [value]


# A feature, its values, and the dtype, shape, encoding and steps of its field.
CASES = {
    "bool": (f.Scalar(np.bool_), [True, False], ("bool", (), None, False)),
    "int8": (f.Scalar(np.int8), [-128, 127], ("int8", (), None, False)),
    "uint64": (f.Scalar(np.uint64), [2**64 - 1, 1], ("uint64", (), None, False)),
    "float16": (f.Scalar(np.float16), [1.5, -0.1], ("float16", (), None, False)),
    "float64": (f.Scalar(np.float64), [0.1, 2.0], ("float64", (), None, False)),
    "text": (f.Text(), ["naïve", ""], ("str", (), None, False)),
    "string": (f.Tensor(shape=(), dtype=np.str_), [b"\xff", b"a"], ("bytes", (), None, False)),
    "image as a string": (f.Tensor(shape=(), dtype=np.str_), [jpeg()], ("bytes", (), None, False)),
    "strings": (f.Tensor(shape=(2,), dtype=np.str_), [["a", "bc"]], ("bytes", (2,), None, False)),
    "label": (f.ClassLabel(num_classes=3), [2, -1], ("int64", (), None, False)),
    "box": (f.BBoxFeature(), [BOX], ("float32", (4,), None, False)),
    "one element": (tensor_of((1,)), [counting(1)], ("int32", (1,), None, False)),
    "matrix": (tensor_of((2, 3)), [counting(2, 3)], ("int32", (2, 3), None, False)),
    "rows": (
        tensor_of((None, 2)),
        [counting(3, 2), counting(0, 2), counting(1, 2)],
        ("int32", (None, 2), None, False),
    ),
    "rows that agree": (tensor_of((None,)), [counting(1)] * 2, ("int32", (None,), None, False)),
    "audio": (
        f.Audio(sample_rate=8000),
        [counting(5, dtype="int64")],
        ("int64", (None,), None, False),
    ),
    "bytes": (
        tensor_of((2, 2), "float64", "bytes"),
        [counting(2, 2) / 7],
        ("float64", (2, 2), "raw", False),
    ),
    "bytes of bool": (
        tensor_of((3,), "bool", "bytes"),
        [np.array([True, False, True])],
        ("bool", (3,), "raw", False),
    ),
    "zlib": (
        tensor_of((None, 3), "uint16", "zlib"),
        [counting(2, 3, dtype="uint16"), counting(500, 3, dtype="uint16")],
        ("uint16", (None, 3), "zlib", False),
    ),
    "bytes with a shape": (
        tensor_of((None, None, 2), "int32", "bytes"),
        [counting(2, 3, 2), counting(3, 1, 2)],
        ("int32", (None, None, 2), "raw", False),
    ),
    "zlib with a shape": (
        tensor_of((None, None), "int32", "zlib"),
        [counting(2, 3), counting(3, 2)],
        ("int32", (None, None), "zlib", False),
    ),
    "image": (f.Image(), [draw(4, 5), draw(3, 2)], ("uint8", (None, None, 3), "image", False)),
    "sized image": (
        f.Image(shape=(4, 5, 1)),
        [draw(4, 5, 1)],
        ("uint8", (4, 5, 1), "image", False),
    ),
    "16-bit image": (
        f.Image(shape=(None, None, 1), dtype=np.uint16),
        [draw(4, 5, 1, dtype="uint16")],
        ("uint16", (None, None, 1), "image", False),
    ),
    "float image": (
        f.Image(shape=(4, 5, 1), dtype=np.float32),
        [counting(4, 5, 1, dtype="float32") / 7],
        ("float32", (4, 5, 1), "image", False),
    ),
    "video": (
        f.Video(shape=(None, 4, 5, 3)),
        [[draw(4, 5), draw(4, 5, seed=1)], [draw(4, 5, seed=2)]],
        ("uint8", (None, 4, 5, 3), "image", True),
    ),
    "sequence": (f.Sequence(np.int32), [[1, 2], [], [3]], ("int32", (None,), None, True)),
    "sequence of text": (f.Sequence(f.Text()), [["a", "é"], []], ("str", (None,), None, True)),
    "sequence of boxes": (
        f.Sequence(f.BBoxFeature()),
        [[BOX, BOX], []],
        ("float32", (None, 4), None, True),
    ),
    "sequence of zlib": (
        f.Sequence(tensor_of((2,), "int32", "zlib")),
        [list(counting(3, 2)), list(counting(1, 2))],
        ("int32", (None, 2), "zlib", True),
    ),
    "sequence of images": (
        f.Sequence(f.Image(shape=(4, 5, 3))),
        [[draw(4, 5), draw(4, 5, seed=1)], []],
        ("uint8", (None, 4, 5, 3), "image", True),
    ),
    "two deep": (
        f.Sequence(f.Sequence(np.int32)),
        [[[1, 2], [], [3]], [], [[4]]],
        ("int32", (None, None), None, True),
    ),
    "two deep of text": (
        f.Sequence(f.Sequence(f.Text())),
        [[["a", "b"], ["c"]]],
        ("str", (None, None), None, True),
    ),
    "two deep of pairs": (
        f.Sequence(f.Sequence(tensor_of((2,)))),
        [[list(counting(2, 2)), list(counting(1, 2))]],
        ("int32", (None, None, 2), None, True),
    ),
    "three deep": (
        f.Sequence(f.Sequence(f.Sequence(np.int64))),
        [[[[1], [2, 3]], [], [[], [4]]]],
        ("int64", (None, None, None), None, True),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_feature_reads_as_in_tfds(tmp_path, name):
    feature, stored, description = CASES[name]
    expected = tfds_oracle.write(tmp_path, {"x": feature}, [{"x": value} for value in stored])
    dataset = unspool.open(tmp_path)
    assert {key: described(field) for key, field in dataset.schema.items()} == {"x": description}
    assert as_bytes(read(tmp_path)) == expected
    assert as_bytes(unbatch(dataset.batches(2))) == expected
    assert as_bytes(read(tmp_path, dataset.schema)) == expected
    for leaf in leaves(values(tmp_path)):
        assert str(getattr(leaf, "dtype", type(leaf).__name__)) == description[0]
    table = pa.table(dataset)
    table.validate(full=True)
    assert len(table) == len(stored)


def test_schema_of_every_feature_reads_back(tmp_path):
    spec = {name: feature for name, (feature, _, _) in CASES.items()}
    tfds_oracle.write(tmp_path / "toy", spec, [{name: case[1][0] for name, case in CASES.items()}])
    assert_schema_reads_back(tmp_path / "toy", tmp_path / "schema.json")


def test_jpeg_takes_the_channels_of_the_metadata(tmp_path):
    spec = {"grey": f.Image(shape=(None, None, 1)), "colour": f.Image()}
    grey = jpeg(channels=1)
    f.FeaturesDict(spec).save_config(str(tmp_path))
    write_shards(tmp_path, {"train": [[example({"grey": grey, "colour": grey})]]})
    (record,) = unspool.open(tmp_path)
    assert_same(record["grey"], pillow(grey))
    assert_same(record["colour"], pillow(grey, "RGB"))


def test_translations(tmp_path):
    spec = {
        "fixed": f.Translation(["de", "en"]),
        "any": f.TranslationVariableLanguages(["de", "en"]),
    }
    stored = {"fixed": {"de": "Tür", "en": "door"}, "any": {"de": ["Tür", "Tor"], "en": "door"}}
    expected = tfds_oracle.write(tmp_path, spec, [stored])
    assert as_bytes(read(tmp_path)) == expected
    assert {field.dtype for field in unspool.open(tmp_path).schema.values()} == {"str"}


def test_optional_tensor(tmp_path):
    spec = {"id": np.int64, "x": f.Tensor(shape=(), dtype=np.int32, optional=True)}
    f.FeaturesDict(spec).save_config(str(tmp_path))
    write_shards(tmp_path, {"train": [[example({"id": 0, "x": 5}), example({"id": 1})]]})
    assert read_x(tmp_path) == [5, None]


def episode(number, length):
    return {
        "episode_id": number,
        "metadata": {"file": f"run{number}"},
        "steps": [
            {
                "action": counting(7, dtype="float32") * step,
                "is_last": step == length - 1,
                "observation": {"camera": draw(6, 8, seed=step), "instruction": "open the door"},
            }
            for step in range(length)
        ],
    }


@pytest.fixture
def rlds(tmp_path):
    """A folder of episodes, and what TFDS reads from it."""
    observation = {"camera": f.Image(shape=(6, 8, 3)), "instruction": f.Text()}
    step = {"action": tensor_of((7,), "float32"), "is_last": np.bool_, "observation": observation}
    spec = {"episode_id": np.int32, "metadata": {"file": f.Text()}, "steps": f.Dataset(step)}
    episodes = [episode(number, length) for number, length in enumerate([3, 1, 2])]
    return tmp_path, tfds_oracle.write(tmp_path, spec, episodes)


def test_rlds_episodes(rlds):
    folder, expected = rlds
    dataset = unspool.open(folder)
    assert {name: described(field) for name, field in dataset.schema.items()} == {
        "episode_id": ("int32", (), None, False),
        "metadata/file": ("str", (), None, False),
        "steps/action": ("float32", (None, 7), None, True),
        "steps/is_last": ("bool", (None,), None, True),
        "steps/observation/camera": ("uint8", (None, 6, 8, 3), "image", True),
        "steps/observation/instruction": ("str", (None,), None, True),
    }
    assert as_bytes(read(folder)) == expected
    cameras = next(dataset.batches(3))["steps/observation/camera"]
    assert (cameras.values.shape, cameras.lengths.tolist()) == ((6, 6, 8, 3), [3, 1, 2])


def test_declarations_and_filters_over_the_metadata(rlds):
    folder, expected = rlds
    fields = {
        "file": "metadata/file",
        "action": "steps/action",
        "small": steps(image("steps/observation/camera", channels=1, size=(3, 4))),
        "encoded": tensor("steps/observation/camera", dtype="bytes"),
    }
    (record,) = unspool.open(folder, fields).filter({"file": "run2"})
    assert record["action"].tolist() == expected[2]["steps/action"]
    assert record["small"].shape == (2, 3, 4, 1)
    assert_same(list(map(pillow, record["encoded"])), [draw(6, 8, seed=step) for step in range(2)])


def test_decode_false_leaves_the_files(rlds):
    record = next(iter(unspool.open(rlds[0], decode=False)))
    assert [data[:4] for data in record["steps/observation/camera"]] == [b"\x89PNG"] * 3
    assert record["steps/action"].shape == (3, 7)


def test_shard_opened_by_name_uses_the_features_beside_it(rlds):
    folder, expected = rlds
    assert as_bytes(read(folder / "toy-train.tfrecord-00000-of-00001")) == expected
    assert as_bytes(read(folder / "toy-train.*")) == expected


def test_class_names(tmp_path):
    spec = {
        "label": f.ClassLabel(names=["cat", "sea lion", "émeu"]),
        "objects": f.Sequence({"label": f.ClassLabel(names=["wheel", "door"])}),
        "image/kind": f.ClassLabel(names=["photo", "sketch"]),
        "unnamed": f.ClassLabel(num_classes=4),
        "id": np.int64,
    }
    stored = {"label": 2, "objects": [{"label": 1}], "image/kind": 0, "unnamed": 3, "id": 0}
    expected = tfds_oracle.write(tmp_path, spec, [stored])
    assert {name: field.class_names for name, field in unspool.open(tmp_path).schema.items()} == {
        "label": ["cat", "sea lion", "émeu"],
        "objects/label": ["wheel", "door"],
        "image/kind": ["photo", "sketch"],
        "unnamed": None,
        "id": None,
    }
    assert read(tmp_path) == expected
    assert unspool.open(tmp_path, {"y": "objects/label"}).schema["y"].class_names == [
        "wheel",
        "door",
    ]
    assert unspool.open(SAMPLE).schema["rating"].class_names is None


@pytest.mark.parametrize("end", ["\r\n", "\r", " \t\n\n"], ids=repr)
def test_metadata_as_an_editor_saves_it(tmp_path, end):
    spec = {"label": f.ClassLabel(names=["cat", "sea lion"])}
    expected = tfds_oracle.write(tmp_path, spec, [{"label": 1}])
    for path in [*tmp_path.glob("*.json"), *tmp_path.glob("*.txt")]:
        path.write_bytes(path.read_text().replace("\n", end).encode("utf-8-sig"))
    assert unspool.open(tmp_path).schema["label"].class_names == ["cat", "sea lion"]
    assert read(tmp_path) == expected


def old(kind, **content):
    return {"type": f"tensorflow_datasets.core.features.{kind}", "content": content}


def test_older_form_of_features(tmp_path):
    step = {"pair": tensor_of((2,), "int16"), "frame": f.Image(shape=(None, 5, 3))}
    spec = {
        "label": f.ClassLabel(names=["no", "yes"]),
        "name": f.Text(),
        "packed": tensor_of((None, 2), "int32", "zlib"),
        "steps": f.Sequence(step),
    }
    steps = [{"pair": counting(2, dtype="int16"), "frame": draw(4, 5)}] * 2
    stored = {"label": 1, "name": "a", "packed": counting(3, 2), "steps": steps}
    expected = tfds_oracle.write(tmp_path, spec, [stored])
    schema = dict(unspool.open(tmp_path).schema)
    old_step = old(
        "features_dict.FeaturesDict",
        pair=old("tensor_feature.Tensor", shape=[2], dtype="int16"),
        frame=old("image_feature.Image", shape=[None, 5, 3], dtype="uint8", encoding_format=None),
    )
    top = old(
        "features_dict.FeaturesDict",
        label=old("class_label_feature.ClassLabel", num_classes=2),
        name=old("text_feature.Text"),
        packed=old("tensor_feature.Tensor", shape=[None, 2], dtype="int32", encoding="zlib"),
        steps=old("sequence_feature.Sequence", feature=old_step, length=None),
    )
    (tmp_path / "features.json").write_text(json.dumps(top))
    assert dict(unspool.open(tmp_path).schema) == schema
    assert as_bytes(read(tmp_path)) == expected


@pytest.mark.parametrize(
    ("feature", "good", "bad", "kind"),
    [
        (tensor_of((2,)), [1, 2], [1, 2, 3], unspool.SchemaError),
        (f.Sequence(tensor_of((2,))), [1, 2], [1, 2, 3], unspool.SchemaError),
        (f.Scalar(np.uint8), 255, 256, unspool.SchemaError),
        (f.Image(shape=(4, 5, 3)), png(draw(4, 5)), png(draw(5, 4)), unspool.SchemaError),
        (tensor_of((2,), "int32", "bytes"), bytes(8), bytes(7), unspool.SchemaError),
        (
            tensor_of((2,), "int32", "zlib"),
            zlib.compress(bytes(8)),
            zlib.compress(bytes(8))[:-5],
            unspool.CorruptError,
        ),
        (
            tensor_of((None,), "int32", "zlib"),
            zlib.compress(bytes(8)),
            zlib.compress(bytes(1 << 20)),
            unspool.LimitError,
        ),
    ],
    ids=["length", "part of a step", "range", "image size", "byte count", "cut zlib", "large zlib"],
)
def test_record_that_contradicts_the_metadata(tmp_path, feature, good, bad, kind):
    f.FeaturesDict({"x": feature}).save_config(str(tmp_path))
    write_shards(tmp_path, {"train": [column(good, bad)]})
    with pytest.raises(kind) as caught:
        read(tmp_path, limits={"value_size": 100_000})
    assert blamed(caught.value) == (str(tmp_path / "toy-train.tfrecord-00000-of-00001"), 1, "x")


@pytest.mark.parametrize("lengths", [[2, 2], [1, 1], [4, -1], [2**62, 2**62]], ids=str)
def test_row_lengths_that_do_not_add_up(tmp_path, lengths):
    f.FeaturesDict({"x": f.Sequence(f.Sequence(np.int32))}).save_config(str(tmp_path))
    stored = {"x/ragged_flat_values": [1, 2, 3], "x/ragged_row_lengths_0": lengths}
    write_shards(tmp_path, {"train": [[example(stored)]]})
    with pytest.raises(unspool.Error) as caught:
        read(tmp_path)
    assert caught.value.record == 0


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"template": None, "fileFormat": None},
        {"template": "{SPLIT}_{SHARD_INDEX}_{NUM_SHARDS}"},
    ],
    ids=["usual", "members left out", "other template"],
)
def test_split(tmp_path, options):
    write_splits(tmp_path, **options)
    train = unspool.open(tmp_path, split="train")
    assert (len(train.files), train.count(), train.schema["id"].dtype) == (2, 4, "int32")
    assert ids(train) == ids(pickle.loads(pickle.dumps(train))) == [0, 1, 2, 3]
    assert pickle.loads(pickle.dumps(train)).schema["id"].dtype == "int32"
    assert read_ids(tmp_path, split="test") == [20, 21]


@pytest.mark.parametrize("split", [None, "validation"])
def test_split_must_be_one_of_several(tmp_path, split):
    write_splits(tmp_path)
    with pytest.raises(ValueError, match="train_extra"):
        unspool.open(tmp_path, split=split)
    _, err = run("cat", tmp_path, *(["--split", split] if split else []), status=2)
    assert "train_extra" in err


def test_split_of_other_data():
    with pytest.raises(ValueError, match="split"):
        unspool.open(SAMPLE, split="train")
    run("cat", SAMPLE, "--split", "train", status=2)


def test_split_on_the_command_line(tmp_path):
    write_splits(tmp_path)
    assert ids(cat(tmp_path, "--split", "test")) == [20, 21]
    assert report(tmp_path, "--split", "train")["records"] == 4


def test_folder_is_found_below_the_one_given(tmp_path):
    write_splits(tmp_path / "toy" / "small" / "1.0.0")
    assert read_ids(tmp_path, split="test") == read_ids(tmp_path / "toy", split="test") == [20, 21]
    with pytest.raises(ValueError):
        unspool.open(tmp_path)


def test_absent_shard_fails_only_its_split(tmp_path):
    shard = write_splits(tmp_path) / "toy-train.tfrecord-00001-of-00002"
    shard.unlink()
    assert read_ids(tmp_path, split="test") == [20, 21]
    with pytest.raises(FileNotFoundError, match=shard.name):
        read(tmp_path, split="train")


def test_old_folder_without_features_is_inferred(tmp_path):
    write_shards(tmp_path, SPLITS)
    assert unspool.open(tmp_path, split="test").schema["id"].dtype == "int64"
    assert read_ids(tmp_path, split="test") == [20, 21]


@pytest.mark.parametrize("format", ["riegeli", "parquet"])
def test_other_file_format(tmp_path, format):
    write_splits(tmp_path, fileFormat=format)
    with pytest.raises(unspool.FormatError, match=format):
        unspool.open(tmp_path, split="train")


@pytest.mark.parametrize("name", ["dataset_info.json", "features.json"])
def test_cut_metadata_is_named(tmp_path, name):
    path = write_splits(tmp_path) / name
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(unspool.Error, match=name):
        unspool.open(tmp_path, split="train")
