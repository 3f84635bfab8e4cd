"""Splits of a folder, by its names and by its dataset card, against Hugging Face's `datasets`."""

import pickle
from pathlib import Path

import pytest

import unspool
from command import cat, report, run, verify
from helpers import frames, ids, numbered, read_ids
from stand_ins import Hub

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def fill(folder, names):
    """A record in each file, numbered in the order given."""
    for number, name in enumerate(names.split()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(frames(numbered(number, number + 1)))
    return folder


def files(source, **options):
    found = unspool.open(source, **options).files
    return " ".join(str(Path(name).relative_to(source)) for name in found)


def resolved(folder, patterns):
    from datasets.data_files import resolve_pattern

    found = set()
    for pattern in patterns:
        try:
            found.update(resolve_pattern(pattern, str(folder)))
        except FileNotFoundError:
            continue
    return sorted(found)


@pytest.mark.parametrize(
    "names",
    [
        "data/train-00000-of-00002.rec data/train-00001-of-00002.rec data/test-00000-of-00001.rec",
        "data/train_sft-00000-of-00001-9f3a.rec data/train_gen-00000-of-00001-77aa.rec",
        "data/random-00000-of-00001.rec data/v1.hard-00000-of-00001.rec",
        "train.rec test.rec validation.rec",
        "my_train_file.rec my_test_file.rec my_dev_file.rec",
        "train0.rec train1.rec val0.rec",
        "coco_train.record-00000-of-00001 coco_val.record-00000-of-00001",
        "train/0.rec train/deep/1.rec valid/0.rec testing/0.rec",
        "train2017/a.rec val2017/a.rec",
        "train-clean-100/a.rec train-other-500/a.rec dev-clean/a.rec test-other/a.rec",
        "data/training/a.rec data/train/a.rec data/evaluation/a.rec",
        "2023/train.rec 2024/train.rec 2024/test.rec",
        "train/test.rec test/train.rec",
    ],
)
def test_splits_are_those_of_datasets(tmp_path, names):
    from datasets.data_files import get_data_patterns

    fill(tmp_path, names)
    expected = get_data_patterns(str(tmp_path))
    assert len(expected) > 1
    with pytest.raises(ValueError, match="several splits") as caught:
        unspool.open(tmp_path)
    for split, patterns in expected.items():
        assert f'"{split}"' in str(caught.value)
        assert unspool.open(tmp_path, split=str(split)).files == resolved(tmp_path, patterns)
    assert files(tmp_path, split="all").split() == sorted(names.split())


@pytest.mark.parametrize(
    ("train", "others"),
    [
        ("train/cat/0 train/test_tube/0", "test/cat/0 test/test_tube/0"),
        ("train_set/cat/0 train_set/train/0", "test_set/cat/0 test_set/train/0"),
        ("cat/train.rec test_tube/train.rec", "cat/test.rec test_tube/test.rec"),
        ("train-cat.rec train-test_tube.rec", "test-cat.rec test-test_tube.rec"),
        ("cat-train.rec test_tube-train.rec", "cat-val.rec test_tube-val.rec"),
        ("my_eval/train/0", "my_eval/test/0"),
        ("eval_model_train.rec", "eval_model_test.rec"),
        ("train/0", "test.rec"),
        ("Train/0", "Test/0"),
        ("split=train/0", "split=test/0"),
        ("train", "val"),
        ("a/train-00000-of-00001.rec", "a/unsupervised-00000-of-00001.rec"),
    ],
)
def test_no_file_is_in_two_splits_or_in_the_wrong_one(tmp_path, train, others):
    fill(tmp_path, f"{train} {others}")
    with pytest.raises(ValueError, match="several splits"):
        unspool.open(tmp_path)
    assert files(tmp_path, split="train") == train


@pytest.mark.parametrize(
    "names",
    [
        "cat/0 dog/0 test_tube/0",
        "bullet_train/0 cat/0 test_tube/0",
        "cat.rec test_tube.rec",
        "cat-00000-of-00001.rec test_tube-00000-of-00001.rec",
        "contest.rec pretrain.rec",
        "de-00000-of-00001.rec en-00000-of-00001.rec",
    ],
)
def test_names_that_are_no_splits(tmp_path, names):
    folder = fill(tmp_path / "train" / "test", names)
    assert files(folder) == files(folder, split="all") == names
    with pytest.raises(ValueError, match='no split "test"'):
        unspool.open(folder, split="test")


@pytest.mark.parametrize("names", ["train-0 train-1", "train/cat/0 train/test_tube/0"])
def test_one_split_need_not_be_named(tmp_path, names):
    fill(tmp_path, names)
    assert files(tmp_path) == files(tmp_path, split="train") == names
    with pytest.raises(ValueError, match=r'no split "test".*"train"'):
        unspool.open(tmp_path, split="test")


def test_a_split_is_called_as_its_files_are_too(tmp_path):
    matched, mismatched = (f"test_{it}-00000-of-00001.rec" for it in ("matched", "mismatched"))
    fill(tmp_path, f"train.rec val.rec {matched} {mismatched}")
    assert files(tmp_path, split="val") == files(tmp_path, split="validation") == "val.rec"
    assert files(tmp_path, split="test_matched") == matched
    assert files(tmp_path, split="test") == f"{matched} {mismatched}"


@pytest.mark.parametrize(
    "names", ["extra/0 test/0 train/0", "sample_submission test_data train_data"]
)
def test_splits_beside_other_data_stay_apart(tmp_path, names):
    fill(tmp_path, names)
    with pytest.raises(ValueError, match="several splits"):
        unspool.open(tmp_path)
    assert read_ids(tmp_path, split="train") == [2]
    assert read_ids(tmp_path, split="all") == [0, 1, 2]


def test_globs_and_lists_are_taken_as_given(tmp_path):
    fill(tmp_path, "test/0 train/0")
    for source in ("*", "**", "*/0", "{test,train}"):
        assert read_ids(tmp_path / source) == read_ids(tmp_path / source, split="all") == [0, 1]
    assert read_ids([tmp_path / "train", tmp_path / "test" / "0"]) == [1, 0]
    with pytest.raises(ValueError, match="no split"):
        unspool.open(tmp_path / "*", split="train")


@pytest.mark.parametrize("spelling", [".", "./", "../run[1]", "../run[1]/"])
def test_any_spelling_of_the_folder(tmp_path, monkeypatch, spelling):
    monkeypatch.chdir(fill(tmp_path / "run[1]", "test/0 train/0"))
    assert read_ids(spelling, split="train") == [1]


def test_each_folder_of_a_list_gives_its_split(tmp_path):
    fill(tmp_path, "a/train.rec a/test.rec b/train/0 b/test/0")
    assert read_ids([tmp_path / "b", tmp_path / "a"], split="test") == [3, 1]
    with pytest.raises(ValueError, match="several splits"):
        unspool.open([tmp_path / "b", tmp_path / "a"])


def test_pickles_and_partitions_keep_the_split(tmp_path):
    dataset = unspool.open(fill(tmp_path, "train-0 test-0 train-1"), split="train")
    assert ids(pickle.loads(pickle.dumps(dataset))) == [0, 2]
    assert [ids(pickle.loads(pickle.dumps(part))) for part in dataset.partitions(2)] == [[0], [2]]


def test_a_state_of_every_file_loads_under_all(tmp_path):
    fill(tmp_path, " ".join(f"{split}/{n}" for split in ("val", "train", "test") for n in range(4)))
    loader = unspool.Loader(unspool.open(sorted(tmp_path.glob("*/*"))), 2, seed=3)
    batches = iter(loader)
    next(batches)
    resumed = unspool.Loader(unspool.open(tmp_path, split="all"), 2, seed=3)
    resumed.load_state_dict(loader.state_dict())
    assert [it["id"].tolist() for it in resumed] == [it["id"].tolist() for it in batches]


def test_commands(tmp_path):
    folder = fill(tmp_path / "in", "train-0 train-1 test-0")
    target = tmp_path / "out.parquet"
    for command, *rest in (["cat"], ["head"], ["inspect"], ["convert", target]):
        assert '"train", "test"' in run(command, folder, *rest, status=2)[1]
    assert ids(cat(folder, "--split", "all")) == [2, 0, 1]
    assert report(folder, "--split", "train")["records"] == 2
    run("convert", folder, target, "--split", "test")
    assert read_ids(target) == [2]
    assert verify(folder, status=0)["records"] == 3
    assert verify(folder, "--split", "test", status=0)["records"] == 1
    assert "3 records in 3 files" in run("index", folder)[0]


def write_card(folder, configs):
    """As `push_to_hub` does."""
    from datasets.utils.metadata import MetadataConfigs
    from huggingface_hub import DatasetCard, DatasetCardData

    data = DatasetCardData(license="mit")
    MetadataConfigs(configs).to_dataset_card_data(data)
    DatasetCard(f"---\n{data}\n---\n# A dataset\n").save(folder / "README.md")


def by_split(**patterns):
    return {"data_files": [{"split": split, "path": path} for split, path in patterns.items()]}


def test_the_card_names_the_splits(tmp_path):
    fill(tmp_path, "a/0 a/deep/1 b/train.rec c/0 c/deep/1")
    splits = {"train": ["a/**", "./c/*"], "held_out": ["b/*.rec", "c/deep/1"]}
    write_card(tmp_path, {"default": by_split(**splits)})
    assert files(tmp_path, split="train") == "a/0 a/deep/1 c/0"
    assert unspool.open(tmp_path, split="held_out").files == resolved(tmp_path, splits["held_out"])
    with pytest.raises(ValueError, match='"train", "held_out"'):
        unspool.open(tmp_path)


def test_configs_are_not_joined(tmp_path):
    fill(tmp_path, "de/test-0 de/train-0 en/test-0 en/train-0")
    configs = {it: by_split(train=f"{it}/train-*", test=f"{it}/test-*") for it in ("en", "de")}
    write_card(tmp_path, configs)
    for split in (None, "train"):
        with pytest.raises(ValueError, match=r'several configs: "de" \(de/train-\*\), "en"'):
            unspool.open(tmp_path, split=split)
    assert read_ids(tmp_path / "en", split="train") == [3]
    assert read_ids(tmp_path, split="all") == read_ids(tmp_path / "*") == [0, 1, 2, 3]


@pytest.mark.parametrize("default", [{"default": {}}, {"full": {"default": True}}])
def test_the_default_config_leaves_out_its_samples(tmp_path, default):
    fill(tmp_path, "data/0 data/1 sample/0")
    ((name, config),) = default.items()
    configs = {name: config | by_split(train="data/*"), "a_sample": {"data_files": "sample/*"}}
    write_card(tmp_path, configs)
    assert read_ids(tmp_path) == read_ids(tmp_path, split="train") == [0, 1]


def test_a_download_of_one_config(tmp_path):
    fill(tmp_path, "en/test-0 en/train-0")
    write_card(tmp_path, {"default": by_split(train="data/*"), "en": {"data_dir": "en"}})
    assert read_ids(tmp_path, split="train") == [1]


def test_data_that_the_card_does_not_know_is_named(tmp_path):
    fill(tmp_path, "data/0 new/0")
    write_card(tmp_path, {"default": by_split(train="data/*")})
    with pytest.warns(match="1 data file that no config.*new/0"):
        assert read_ids(tmp_path) == [0]


@pytest.mark.parametrize(
    "card",
    [
        "# No header\nconfigs: [\n",
        "---\nlicense: [\n---\n",
        "---\nconfigs:\n- en\n- de\n---\n",
        "---\r\nx: &all ['*']\r\nconfigs:\r\n- {config_name: a, data_files: *all}\r\n---\r\n",
    ],
)
def test_cards_that_leave_it_to_the_names(tmp_path, card):
    (fill(tmp_path, "test-0 train-0") / "README.md").write_text(card)
    assert read_ids(tmp_path, split="train") == [1]


ALIASES = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    "header",
    ["configs: [", f"a0: &a0 x\n{ALIASES}configs: []", "configs:\n" + "- " * 100_000 + "x"],
    ids=["cut", "aliases", "deep"],
)
def test_a_bad_card_is_named(tmp_path, header):
    (fill(tmp_path, "0") / "README.md").write_text(f"---\n{header}\n---\n")
    with pytest.raises(unspool.FormatError, match=r"README\.md"):
        unspool.open(tmp_path)
    assert read_ids(tmp_path / "*") == [0]


@pytest.mark.parametrize("store", ["s3", "hub"])
def test_remote_folders(store, s3, web, served, folder):
    fill(folder, "de/test-0 de/train-0 en/test/0 en/train/0")
    write_card(folder, {it: {"data_dir": it} for it in ("en", "de")})
    with Hub(served, {"main": folder}, web.url) as hub:
        base = s3.base if store == "s3" else "hf://datasets/me/data"
        storage = s3.storage | {"hf_endpoint": hub.url}
        with pytest.raises(ValueError, match="several configs"):
            unspool.open(base, storage=storage)
        for name in ("de", "en/"):
            with pytest.raises(ValueError, match="several splits"):
                unspool.open(f"{base}/{name}", storage=storage)
        train = unspool.open(f"{base}/en", split="train", storage=storage)
        assert ids(train) == ids(pickle.loads(pickle.dumps(train))) == [3]
        assert read_ids(base, split="all", storage=storage) == [0, 1, 2, 3]
        assert read_ids(f"{base}/de/*", storage=storage) == [0, 1]
