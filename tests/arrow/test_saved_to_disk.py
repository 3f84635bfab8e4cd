"""The folders of `save_to_disk`, against `datasets`."""

import json
import pickle

import pyarrow as pa
import pytest

import unspool
from helpers import read, read_ids


@pytest.fixture
def saved(tmp_path):
    import datasets

    features = datasets.Features(
        id=datasets.Value("int64"), label=datasets.ClassLabel(names=["cat", "dog"])
    )

    def split(numbers):
        columns = {"id": list(numbers), "label": [n % 2 for n in numbers]}
        return datasets.Dataset.from_dict(columns, features)

    splits = {"train": split(range(30)).shuffle(seed=0), "held_out": split(range(30, 35))}
    datasets.DatasetDict(splits).save_to_disk(
        tmp_path / "saved", num_shards={"train": 3, "held_out": 1}
    )
    return tmp_path / "saved"


def test_splits_are_those_that_datasets_loads(saved):
    import datasets

    loaded = datasets.load_from_disk(saved)
    loaded["train"].map(lambda row: {"id": -1})
    assert list(saved.glob("train/cache-*.arrow"))
    for name, split in loaded.items():
        assert read(saved, split=name) == read(saved / name) == split.to_list()
    assert read_ids(saved, split="all") == [*loaded["train"]["id"], *range(30, 35)]
    assert read_ids(saved, split="train[5:12]") == loaded["train"]["id"][5:12]
    dataset = pickle.loads(pickle.dumps(unspool.open(saved, split="train")))
    assert list(dataset.schema["label"].class_names) == ["cat", "dog"]
    assert dataset.filter({"label": "dog"}).count() == 15
    with pytest.raises(ValueError, match=r'several splits.*"train", "held_out"'):
        unspool.open(saved)


def edit(path, **members):
    path.write_text(json.dumps(json.loads(path.read_text()) | members))


def test_state_json_decides_and_counts_do_not(saved):
    folder = saved / "train"
    names = [f"data-0000{n}-of-00003.arrow" for n in (2, 0)]
    edit(folder / "state.json", _data_files=[{"filename": name} for name in names])
    edit(folder / "dataset_info.json", splits={"train": {"name": "train", "num_examples": 5452}})
    dataset = unspool.open(folder)
    assert dataset.files == [str(folder / name) for name in names]
    assert dataset.count() == len(dataset.indexed()) == 20


def test_what_is_listed_must_be_in_the_folder(saved):
    (saved / "train/data-00001-of-00003.arrow").unlink()
    with pytest.raises(FileNotFoundError, match="data-00001-of-00003"):
        read(saved, split="train")
    edit(saved / "train/state.json", _data_files=[{"filename": "../held_out/a.arrow"}])
    with pytest.raises(unspool.CorruptError, match="no name in its folder"):
        read(saved, split="train")
    (saved / "held_out/state.json").unlink()
    with pytest.raises(FileNotFoundError, match=r"has no state\.json"):
        read(saved, split="held_out")


def test_another_programs_state_json_is_passed_over(tmp_path):
    unspool.write(tmp_path / "data/a.arrow", [{"id": 1}])
    for text in ['{"step": 5}', "step: 5"]:
        (tmp_path / "data/state.json").write_text(text)
        assert read_ids(tmp_path / "data") == [1]


@pytest.mark.parametrize("name", ["a.arrow", "a.arrows"])
def test_datasets_loads_what_we_write_with_its_features(saved, tmp_path, name):
    import datasets

    (path,) = unspool.write(tmp_path / name, unspool.open(saved, split="train"))
    original = datasets.load_from_disk(saved)["train"]
    if name.endswith("s"):
        loaded = datasets.Dataset.from_file(path)
    else:
        loaded = datasets.Dataset(pa.ipc.open_file(path).read_all())
    assert loaded.features == original.features and loaded.to_list() == original.to_list()
