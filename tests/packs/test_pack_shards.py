"""A safetensors checkpoint in several files."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import unspool
from command import report, run, verify
from helpers import example, frames, run_python

INDEX = "model.safetensors.index.json"


def checkpoint(folder, **moved):
    folder.mkdir(exist_ok=True)
    places = {}
    for nth, names in enumerate(["ab", "c"]):
        file = f"model-{nth + 1:05}-of-00002.safetensors"
        save_file({it: np.full(3, ord(it)) for it in names}, folder / file, {"format": "pt"})
        places |= dict.fromkeys(names, file)
    (folder / INDEX).write_text(json.dumps({"metadata": {}, "weight_map": places | moved}))
    return folder


def test_what_transformers_saves_is_one_pack(tmp_path):
    script = f"""
from transformers import BertConfig, BertModel
sizes = dict(vocab_size=50, hidden_size=8, intermediate_size=8)
config = BertConfig(num_hidden_layers=2, num_attention_heads=2, **sizes)
model = BertModel(config)
model.save_pretrained({str(tmp_path / "shards")!r}, max_shard_size="3KB")
model.save_pretrained({str(tmp_path / "whole")!r})
"""
    run_python(script)
    assert len(list(tmp_path.glob("shards/*.safetensors"))) > 2
    expected = load_file(tmp_path / "whole/model.safetensors")
    run("convert", tmp_path / "shards", tmp_path / "joined.safetensors")
    for source in ["shards", f"shards/{INDEX}", "whole", "joined.safetensors"]:
        pack = unspool.open_pack(tmp_path / source)
        assert (pack.format, pack.documents) == ("safetensors", {"metadata": {"format": "pt"}})
        np.testing.assert_equal(dict(pack.tensors), expected)


def test_commands_take_the_folder_or_the_index(tmp_path):
    for source in [checkpoint(tmp_path), tmp_path / INDEX]:
        assert list(report(source)["tensors"]) == ["a", "b", "c"]
        assert verify(source, status=0)["faults"] == []
        with pytest.raises(unspool.FormatError, match="open_pack"):
            unspool.open(source)
    shard = tmp_path / "model-00002-of-00002.safetensors"
    for target in [shard, shard.as_uri()]:
        assert "never overwritten" in run("convert", tmp_path, target, "--force", status=2)[1]


def test_a_dataset_beside_it_is_verified_too(tmp_path):
    (checkpoint(tmp_path) / "data.tfrecord").write_bytes(frames([example({"id": 1})]))
    assert verify(tmp_path, status=0)["records"] == 1


def test_over_the_network(s3, web, hub, folder):
    checkpoint(folder / "m")
    for source, storage in [
        (f"{s3.base}/m", s3.storage),
        (f"{hub.base}/m", hub.storage),
        (f"{web.base}/m/{INDEX}", None),
    ]:
        assert unspool.open_pack(source, storage=storage).tensors["c"].tolist() == [99] * 3


@pytest.mark.parametrize(
    ("moved", "kind", "cause"),
    [
        (
            {"d": "model-00001-of-00002.safetensors"},
            unspool.CorruptError,
            '00002.safetensors, field "d"',
        ),
        ({"a": "gone.safetensors"}, FileNotFoundError, "gone.safetensors"),
        ({"a": "../other.safetensors"}, unspool.FormatError, "leads out"),
        ({"a": "/other.safetensors"}, unspool.FormatError, "leads out"),
        ({"a": 5}, unspool.CorruptError, "no index of a checkpoint"),
    ],
)
def test_a_wrong_index_is_named(moved, kind, cause, tmp_path):
    with pytest.raises(kind, match=cause):
        unspool.open_pack(checkpoint(tmp_path, **moved))


def test_a_folder_is_never_guessed_at(tmp_path):
    save_file({"a": np.zeros(1)}, checkpoint(tmp_path) / "model.safetensors")
    with pytest.raises(unspool.FormatError, match="several packs"):
        unspool.open_pack(tmp_path)
    (tmp_path / INDEX).unlink()
    with pytest.raises(unspool.FormatError, match="index is missing"):
        unspool.open_pack(tmp_path)
