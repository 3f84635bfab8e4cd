"""Folders of images or audio that are labelled by their sub-folders."""

import gzip
import io
import json
import os
import pickle
import wave

import numpy as np
import pytest

import unspool
from command import report, run, verify
from helpers import example, frames, run_python
from media_folders import classes, column, fill, labels, picture
from pictures import encode
from viewing import serve  # noqa: F401

ODD = ["b/10.png", "b/2.PNG", "B/x.png", "a/z.png", "a/deep/a.png", "a-b/1.png", "é/1.png"]


def test_classes_order_and_pixels_are_those_of_torchvision(tmp_path):
    fill(tmp_path, ODD)
    grey = encode(np.arange(35, dtype="uint8").reshape(5, 7, 1), "PNG")
    fill(tmp_path, {"b/grey.png": grey, "b/photo.jpeg": picture(90, "JPEG"), "b/notes.txt": "x"})
    script = f"""
import json, numpy
from torchvision.datasets import ImageFolder
folder = ImageFolder({str(tmp_path)!r})
print(json.dumps([folder.classes, [[numpy.asarray(it).tolist(), label] for it, label in folder]]))
"""
    names, samples = json.loads("".join(run_python(script)))
    dataset = unspool.open(tmp_path)
    assert (dataset.format, list(dataset.schema["label"].class_names)) == ("files", names)
    assert [[it["image"].tolist(), it["label"]] for it in dataset] == samples


def test_splits_and_labels_are_those_of_datasets(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    names = ["train/cat/1.png", "train/dog/1.png", "train/eel/1.png", "val/eel/2.png"]
    folder = fill(tmp_path / "pets", [*names, "val/cat/1.png", "test/dog/3.png"])
    theirs = datasets.load_dataset("imagefolder", data_dir=folder, cache_dir=tmp_path / "cache")
    assert list(theirs) == ["train", "validation", "test"]
    for split in ["train", "validation"]:
        ours = unspool.open(folder, split=split)
        assert list(ours.schema["label"].class_names) == theirs[split].features["label"].names
        expected = [(np.asarray(it["image"]).tolist(), it["label"]) for it in theirs[split]]
        assert [(it["image"].tolist(), it["label"]) for it in ours] == expected
    assert column(unspool.open(folder, split="test"), "label") == [1]


@pytest.mark.parametrize(
    ("keys", "split", "expected"),
    [
        (["1", "2"], None, {"1": None, "2": None}),
        (["cat/1", "test_tube/1", "train/1"], None, ["cat", "test_tube", "train"]),
        (["images/cat/1", "images/dog/1"], None, ["cat", "dog"]),
        (["1", "2", "test/3"], None, [None, None, None]),
        (["train/a/1", "train/b/1", "test/1"], "test", {"test/1": None}),
        (["train/a/1", "train/b/1", "val/images/1"], "val", {"val/images/1": None}),
        (["train/a/images/1", "train/b/images/1"], None, ["a", "b"]),
        (["images/train/1", "images/val/2"], "validation", {"images/val/2": None}),
        (["a/train/1", "a/test/2", "b/train/3"], "train", {"a/train/1": "a", "b/train/3": "b"}),
        (["seg_train/1", "seg_test/2", "seg_pred/3"], "seg_pred", {"seg_pred/3": None}),
        (["train2017/1", "val2017/2"], "val2017", {"val2017/2": None}),
        (
            ["train/a/1", "train/b/2", "test/b/3"],
            "test+train[1:]",
            {"test/b/3": "b", "train/b/2": "b"},
        ),
    ],
)
def test_layouts(keys, split, expected, tmp_path):
    fill(tmp_path, [f"{key}.png" for key in keys])
    expected = expected if isinstance(expected, dict) else dict(zip(keys, expected, strict=True))
    assert labels(unspool.open(tmp_path, split=split)) == expected


def test_several_splits_must_be_chosen_from(tmp_path):
    fill(tmp_path, ["train/a/1.png", "train/b/1.png", "test/1.png"])
    with pytest.raises(ValueError, match='"train", "test"'):
        unspool.open(tmp_path)
    assert list(labels(unspool.open(tmp_path, split="all")).values()) == ["a", "b", None]
    with pytest.raises(ValueError, match="no split"):
        unspool.open(tmp_path / "train", split="test")


def test_an_empty_class_moves_no_other_and_hidden_files_are_none(tmp_path):
    fill(tmp_path, ["a/1.png", "c/1.png", ".ipynb_checkpoints/1.png", "a/._1.png"])
    (tmp_path / "b").mkdir()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "a" / "pipe.png")
    assert column(unspool.open(tmp_path), "label") == [0, 2]


def test_what_is_left_out_is_named(tmp_path):
    fill(classes(tmp_path, 2, 2), {"banner.png": picture(0), "labels.csv": "a,b\n"})
    with pytest.warns(UserWarning) as caught:
        assert unspool.open(tmp_path).count() == 4
    assert ["banner.png" in str(caught[0].message), "labels.csv" in str(caught[1].message)] == [
        True
    ] * 2


def test_glob_and_relative_names(tmp_path, monkeypatch):
    fill(tmp_path, ["a/1.png", "a/2.jpg", "b/1.png"])
    monkeypatch.chdir(tmp_path)
    everything, some = unspool.open("."), unspool.open("*/*.png")
    monkeypatch.chdir("/")
    assert labels(some) == labels(pickle.loads(pickle.dumps(some))) == {"a/1": "a", "b/1": "b"}
    assert len(labels(pickle.loads(pickle.dumps(everything)))) == 3


def test_folders_with_other_classes_do_not_mix(tmp_path):
    folders = [fill(tmp_path / a, [f"{a}/1.png", "z/1.png"]) for a in "ab"]
    with pytest.raises(unspool.SchemaError, match="class"):
        list(unspool.open(folders))


@pytest.mark.filterwarnings("ignore:ignored")
@pytest.mark.parametrize(
    ("name", "content"),
    [("data-0", frames([example({"id": 7})])), ("train.txt", "|id 7\n")],
)
def test_pictures_beside_data_are_not_the_data(name, content, tmp_path):
    fill(classes(tmp_path, 2, 3), {name: content})
    assert np.ravel(column(unspool.open(tmp_path), "id")).tolist() == [7]
    assert unspool.open(tmp_path, format="files").count() == 6


@pytest.mark.parametrize("name", ["train.jsonl", "data.json", "0.json.gz"])
def test_json_with_a_logo_is_json(name, tmp_path):
    records = [{"id": n} for n in range(5000)]
    data = json.dumps(records).encode()
    logo = picture(0) + bytes(500_000)
    fill(tmp_path, {name: gzip.compress(data) if "gz" in name else data, "assets/logo.png": logo})
    assert list(unspool.open(tmp_path)) == records


@pytest.mark.parametrize(
    ("name", "content"),
    [("labels.jsonl", '{"a": 1}\n' * 6), ("coco.json", json.dumps({"images": [1] * 50_000}))],
)
def test_pictures_with_annotations_are_pictures(name, content, tmp_path):
    fill(classes(tmp_path, 2, 3), {name: content})
    with pytest.warns(UserWarning, match=f"ignored.*{name}"):
        assert unspool.open(tmp_path).count() == 6


@pytest.mark.parametrize("pattern", ["", "*/*.png", "**/*.png"])
def test_a_class_may_start_with_an_underscore(pattern, tmp_path):
    fill(tmp_path, ["_noise_/1.png", "go/1.png", "_temporary/1.png", "__MACOSX/go/._1.png"])
    assert labels(unspool.open(tmp_path / pattern)) == {"_noise_/1": "_noise_", "go/1": "go"}


@pytest.mark.filterwarnings("ignore:skipped")
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("version https://git-lfs.github.com/spec/v1\n", "LFS"),
        ("<!DOCTYPE html>\n", "HTML"),
    ],
)
@pytest.mark.parametrize("ending", ["png", "wav"])
def test_a_failed_download_is_damage(content, cause, ending, tmp_path):
    fill(tmp_path, {f"a/1.{ending}": content})
    with pytest.raises(unspool.CorruptError, match=f"1.{ending}.*{cause}"):
        list(unspool.open(tmp_path))
    fill(tmp_path, {f"a/2.{ending}": picture(1)})
    assert column(unspool.open(tmp_path, on_error="skip"), "__key__") == ["a/2"]


def test_a_preview_does_not_hide_damaged_shards(tmp_path):
    pointer = "version https://git-lfs.github.com/spec/v1\n"
    fill(tmp_path, {"preview.png": picture(1), "0.tar": pointer})
    with pytest.raises(unspool.FormatError, match="LFS"):
        unspool.open(tmp_path)


def test_audio_is_the_bytes_of_its_file(tmp_path):
    with wave.open(file := io.BytesIO(), "wb") as clip:
        clip.setparams((1, 2, 8000, 0, "NONE", ""))
        clip.writeframes(np.arange(80, dtype="<i2").tobytes())
    fill(tmp_path, {"no/1.wav": file.getvalue(), "yes/1.WAV": file.getvalue()})
    assert list(unspool.open(tmp_path)) == [
        {"__key__": f"{name}/1", "audio": file.getvalue(), "label": label}
        for label, name in enumerate(["no", "yes"])
    ]


def test_deep_pictures_keep_their_depth(tmp_path):
    depth = np.full((3, 2, 1), 40_000, "uint16")
    fill(tmp_path, {"1.png": encode(depth, "PNG")})
    assert column(unspool.open(tmp_path), "image")[0].tolist() == depth.tolist()


def test_only_files_of_wanted_fields_are_opened_and_bad_ones_are_named(tmp_path):
    fill(classes(tmp_path, 2, 3), {"c0/001.png": picture(1)[:40]})
    only_labels, everything = unspool.open(tmp_path, ["label"]), unspool.open(tmp_path)
    skipping = unspool.open(tmp_path, on_error="skip")
    assert [it["record"] for it in verify(tmp_path, "--deep")["faults"]] == [1]
    (tmp_path / "c1/000.png").unlink()
    assert column(only_labels, "label") == [0, 0, 0, 1, 1, 1]
    assert only_labels.indexed()[3] == {"label": 1}
    with pytest.raises(unspool.CorruptError, match=r'record 1.*"c0/001\.png"'):
        list(everything)
    with pytest.warns(UserWarning):
        assert list(labels(skipping)) == ["c0/000", "c0/002", "c1/001", "c1/002"]
    assert 'no file "c1/000.png"' in str(skipping.skipped[1])


def test_a_file_past_the_limit_is_refused(tmp_path):
    fill(tmp_path, {"1.wav": bytes(5000)})
    with pytest.raises(unspool.LimitError, match=r"1\.wav"):
        list(unspool.open(tmp_path, limits={"value_size": 1000}))


def test_the_loader_shuffles_truly_and_resumes_in_a_copy_with_no_index(tmp_path, cache):
    fields = {"x": unspool.image("image", size=(2, 2)), "label": "label", "key": "__key__"}

    def loader(name, **options):
        return unspool.Loader(unspool.open(tmp_path / name, fields), 40, seed=1, **options)

    for name in "ab":
        classes(tmp_path / name, 10, 20)
    batches = list(loader("a"))
    assert all(len(set(it["label"].tolist())) >= 8 for it in batches)
    shown = [
        (int(x[0, 0, 0]), k) for it in batches for x, k in zip(it["x"], it["key"], strict=True)
    ]
    assert sorted(shown) == [(n, f"c{n // 20}/{n % 20:03}") for n in range(200)]
    first, resumed = loader("a"), loader("b")
    next(iter(first))
    resumed.load_state_dict(first.state_dict())
    assert [list(it["key"]) for it in resumed] == [list(it["key"]) for it in batches[1:]]
    assert sum(len(it["key"]) for it in loader("a", shuffle="block")) == 200
    assert not list(cache.rglob("*.uidx"))
    (tmp_path / "b/c0/000.png").rename(tmp_path / "b/c1/new.png")
    with pytest.raises(ValueError):
        loader("b").load_state_dict(first.state_dict())


def test_a_shuffle_of_all_splits_keeps_rows_together(tmp_path):
    names = [f"{s}/{c}/{n}.png" for s in ["train", "test"] for c in "ab" for n in range(9)]
    dataset = unspool.open(fill(tmp_path, names), split="all")
    [batch] = unspool.Loader(dataset, 36)
    assert [names[int(it[0, 0, 0])] for it in batch["image"]] == [
        f"{it}.png" for it in batch["__key__"]
    ]


def test_recipes_and_partitions(tmp_path):
    dataset = unspool.open(classes(tmp_path, 3, 10))
    assert set(labels(dataset.filter([("label", "==", "c1")])).values()) == {"c1"}
    assert sorted(it.count() for it in dataset.split([0.8, 0.2], seed=0)) == [6, 24]
    assert [len(it["image"]) for it in dataset.episodes("label")] == [10] * 3
    parts = [pickle.dumps(it) for it in dataset.partitions(4)]
    assert len(parts) == 4
    assert [key for it in parts for key in labels(pickle.loads(it))] == list(labels(dataset))
    fill(tmp_path, ["c0/new.png"])
    with pytest.raises(OSError, match="changed"):
        list(pickle.loads(parts[0]))


def test_a_kept_pass_is_not_used_for_changed_files(tmp_path):
    fill(tmp_path, {"1.wav": b"aa", "2.wav": b"bb"})
    for content, expected in [(b"aa", ["1"]), (b"cc", [])]:
        fill(tmp_path, {"1.wav": content})
        os.utime(tmp_path / "1.wav", (1, content[0]))
        kept = unspool.open(tmp_path).take(2).filter([("audio", "==", b"aa")])
        assert column(kept, "__key__") == expected


@pytest.mark.parametrize("ending", ["parquet", "tar", "tfrecord", "arrow"])
def test_converting_keeps_the_files_and_classes(ending, tmp_path):
    folder, target = classes(tmp_path / "in", 2, 2), tmp_path / f"out.{ending}"
    run("convert", folder, target)
    assert picture(3) in target.read_bytes() or ending == "parquet"
    records = list(unspool.open(target))
    [name] = [it for it in records[0] if it.startswith("image") and "/" not in it]
    assert [int(it[name][0, 0, 0]) for it in records] == [0, 1, 2, 3]
    if ending in ("parquet", "arrow"):
        assert labels(unspool.open(target)) == labels(unspool.open(folder))


def test_commands_and_viewer(tmp_path, serve):  # noqa: F811
    folder = classes(tmp_path / "in", 2, 3)
    found = report(folder)
    assert (found["format"], found["records"]) == ("files", 6)
    assert verify(folder, status=0)["records"] == 6
    assert run("index", folder)[0] == "6 records; this format needs no index\n"
    assert [it.name for it in tmp_path.iterdir()] == ["in"]
    server = serve(folder)
    assert server.request("/api/record?at=4").status == 200
    assert b"c1/001" in server.request("/api/tiles?nth=4").body
