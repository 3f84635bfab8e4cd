"""MDS folders: the ways to name them, their indexes, and damage."""

import hashlib
import json
import pickle
import struct
from pathlib import Path

import imagecodecs
import pytest

import unspool
from command import places, report, run, verify
from helpers import read_ids
from layouts import numbers
from token_files import by_position, mds_folder, mds_shard, shuffled, text_of, tokens

IDS = list(range(50))


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_every_way_to_name_it_gives_each_record_once(tmp_path, cache, compression):
    mds_folder(tmp_path, compression=compression)
    for source in tmp_path, tmp_path / "index.json", tmp_path / "*", sorted(tmp_path.iterdir()):
        assert read_ids(source) == IDS
    dataset = unspool.open(tmp_path)
    assert by_position(dataset) == [{"id": n, "text": text_of(n)} for n in IDS]
    for shuffle in "full", "block":
        order = shuffled(dataset, "id", shuffle=shuffle)
        assert sorted(order) == IDS != order
    assert not list(cache.glob("indexes/*"))


def test_shards_that_the_reference_unpacked_and_stale_ones_are_not_read_twice(tmp_path):
    mds_folder(tmp_path, (30, 20, 5))
    mds_folder(tmp_path, compression="zstd")
    assert read_ids(tmp_path) == IDS
    assert [str(path)[-4:] for path in unspool.open(tmp_path).files] == [".mds"] * 2
    assert read_ids(tmp_path / "shard.0000[01]*") == IDS


def test_a_folder_for_each_split(tmp_path):
    mds_folder(tmp_path / "train")
    mds_folder(tmp_path / "val", (3,))
    assert read_ids(tmp_path, split="val") == [0, 1, 2]
    assert read_ids(tmp_path, split="train[25:35]") == IDS[25:35]
    with pytest.raises(ValueError, match="train"):
        unspool.open(tmp_path)


def test_many_records_and_empty_shards(tmp_path):
    dataset = unspool.open(mds_folder(tmp_path, (0, 20_000, 0, 3)))
    assert dataset.count() == 20_003
    assert sorted(shuffled(dataset, "id", shuffle="full")) == list(range(20_003))


def test_shards_may_differ_in_their_columns(tmp_path):
    (tmp_path / "a.mds").write_bytes(mds_shard({"a": "str", "b": "str"}, [(b"a", b"b")] * 20))
    (tmp_path / "b.mds").write_bytes(mds_shard({"b": "str"}, [(b"c",)] * 20))
    indexed = unspool.open(tmp_path).indexed()
    assert [indexed[n] for n in (3, 30)] == [{"a": "a", "b": "b"}, {"a": None, "b": "c"}]
    assert sorted(shuffled(unspool.open(tmp_path, ["b"]), "b")) == ["b"] * 20 + ["c"] * 20


def test_tokens_in_bytes_are_declared(tmp_path):
    (tmp_path / "a.mds").write_bytes(mds_shard({"tokens": "bytes"}, [(struct.pack("<2q", 7, 9),)]))
    declared = {"tokens": unspool.raw(dtype="int64", shape=(None,))}
    assert tokens(unspool.open(tmp_path, declared)) == [[7, 9]]


def test_recipes_and_commands(tmp_path):
    folder = mds_folder(tmp_path / "in")
    assert [it["id"] for it in unspool.open(folder).filter([("id", ">", 47)])] == [48, 49]
    assert report(folder)["format"] == "mds"
    assert verify(folder, status=0)["records"] == 50
    for name in "a.parquet", "a.tfrecord", "a.tar":
        run("convert", folder, tmp_path / name)
        assert read_ids(tmp_path / name) == IDS


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_a_changed_value_is_found_by_the_hash(tmp_path, compression):
    mds_folder(tmp_path, compression=compression)
    index = json.loads((tmp_path / "index.json").read_text())
    index["shards"][1]["raw_data"]["hashes"]["sha1"] = "0" * 40
    (tmp_path / "index.json").write_text(json.dumps(index))
    dataset, shard = unspool.open(tmp_path), max(tmp_path.glob("shard*"))
    for read in list, by_position, lambda it: list(pickle.loads(pickle.dumps(it))):
        with pytest.raises(unspool.CorruptError, match=f"{shard.name}.*sha1"):
            read(dataset)
    with pytest.raises(unspool.CorruptError, match="sha1"):
        list(unspool.open(shard))
    assert [it[0] for it in places(verify(tmp_path))] == [shard.name]


def change_a_letter(shard):
    data = shard.read_bytes()
    at = data.rindex(b"text")
    shard.write_bytes(data[:at] + b"n" + data[at + 1 :])


@pytest.mark.parametrize("shuffle", ["full", "block", False])
def test_a_loader_gives_no_record_of_a_changed_shard(tmp_path, shuffle):
    change_a_letter(mds_folder(tmp_path, (300, 200, 100)) / "shard.00001.mds")
    given, sound = [], [*range(300), *range(500, 600)]
    with pytest.raises(unspool.CorruptError, match=r"shard\.00001.*sha1"):
        for batch in unspool.Loader(unspool.open(tmp_path, split="all[:99%]"), 8, shuffle=shuffle):
            given += batch["id"].tolist()
    assert set(given) <= set(sound)
    with pytest.warns(match="sha1"):
        dataset = unspool.open(tmp_path, on_error="skip")
        batches = list(unspool.Loader(dataset, 8, shuffle=shuffle))
    assert sorted(numbers(batches)) == sound
    assert any("records 0 to 199 are left out" in str(fault) for fault in dataset.skipped)


@pytest.mark.filterwarnings("ignore:.*poorly mixed")
def test_a_shuffle_of_a_large_dataset_starts_at_once_and_checks_what_it_loads(tmp_path):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    data = mds_shard({"text": "bytes"}, [(b"text" * 1000,)] * 1000)
    raw = {"bytes": len(data), "hashes": {"sha1": hashlib.sha1(data).hexdigest()}}
    entry, names = {"format": "mds", "version": 2, "samples": 1000}, range(500)
    shards = [entry | {"raw_data": raw | {"basename": f"{n}.mds"}} for n in names]
    (tmp_path / "index.json").write_text(json.dumps({"version": 2, "shards": shards}))
    (first := tmp_path / "0.mds").write_bytes(data)
    for n in names[1:]:
        (tmp_path / f"{n}.mds").hardlink_to(first)
    dataset, before = unspool.open(tmp_path, threads=2), bytes_read()
    assert len(next(iter(unspool.Loader(dataset, 256, lanes=1)))["text"]) == 256
    assert bytes_read() - before < len(data) * len(names) / 10
    change_a_letter(first)
    declared = unspool.open(tmp_path, {"text": unspool.tensor(dtype="bytes", shape=())})
    for options in {"lanes": 1}, {"shuffle": "full"}:
        with pytest.raises(unspool.CorruptError, match="sha1"):
            next(iter(unspool.Loader(declared, 2, **options)))


def test_the_checksum_of_a_compressed_shard_counts_without_hashes(tmp_path):
    mds_folder(tmp_path, (30, 20), "zstd", hashed=False)
    shard, plain = max(tmp_path.glob("shard*")), mds_folder(tmp_path / ".plain")
    packed = imagecodecs.zstd_encode((plain / shard.stem).read_bytes())
    # The flag for a checksum, and a wrong one.
    shard.write_bytes(packed[:4] + bytes([packed[4] | 4]) + packed[5:] + bytes(4))
    for read in list, lambda it: it.indexed()[35], lambda it: shuffled(it, "id"):
        with pytest.raises(unspool.CorruptError, match="checksum"):
            read(unspool.open(tmp_path))


def test_shards_that_were_not_downloaded_are_named(tmp_path):
    mds_folder(tmp_path / "0", compression="zstd")
    for shard in mds_folder(tmp_path / "1").glob("shard*"):
        shard.unlink()
    with pytest.raises(FileNotFoundError, match=r"1/shard\.00000"):
        unspool.open(tmp_path)
    for shard in (tmp_path / "0").glob("shard*"):
        shard.write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(unspool.FormatError, match="git lfs pull"):
        unspool.open(tmp_path / "0")


def test_every_cut_and_every_flip_is_an_error(tmp_path):
    shard = mds_folder(tmp_path, (4,)) / "shard.00000.mds"
    data = shard.read_bytes()
    flips = [data[:at] + bytes([data[at] ^ 16]) + data[at + 1 :] for at in range(len(data))]
    for damaged in [*(data[:size] for size in range(len(data))), *flips, data + b"x"]:
        shard.write_bytes(damaged)
        for read in list, by_position:
            with pytest.raises(unspool.Error, match=shard.name):
                read(unspool.open(tmp_path))


def test_a_cut_without_hashes_is_located_and_can_be_skipped(tmp_path):
    shard = mds_folder(tmp_path, hashed=False) / "shard.00000.mds"
    shard.write_bytes(shard.read_bytes()[:-3])
    for source in tmp_path, shard:
        for read in list, by_position:
            with pytest.raises(unspool.CorruptError, match=r"record 29.*truncated"):
                read(unspool.open(source))
    with pytest.warns(match="truncated"):
        assert read_ids(tmp_path, on_error="skip") == IDS[:29] + IDS[30:]


def test_limits(tmp_path):
    with pytest.raises(unspool.LimitError, match="record 3"):
        list(unspool.open(mds_folder(tmp_path), limits={"record_size": 30}))
    (tmp_path / "a.mds.snappy").write_bytes(b"\xff\xff\xff\xff\x0f\0a")
    with pytest.raises(unspool.CorruptError, match="size that it cannot have"):
        unspool.open(tmp_path / "a.mds.snappy")


def test_faults_of_the_index(tmp_path):
    path = mds_folder(tmp_path) / "index.json"
    text = path.read_text()
    for damaged, cause in [
        (text[:-9], "not JSON"),
        (text.replace("shard.00001", "../shard.00001"), "no file within its folder"),
        (text.replace("shard.00001", "/shard.00001"), "no file within its folder"),
        (text.replace('"samples": 20', '"samples": 19'), "index.json lists 19"),
    ]:
        path.write_text(damaged)
        with pytest.raises(unspool.CorruptError, match=cause):
            read_ids(tmp_path)
    path.write_bytes(b"\xef\xbb\xbf" + json.dumps(json.loads(text), indent="\r\n").encode())
    assert read_ids(tmp_path) == IDS
    (tmp_path / "shard.00001.mds").unlink()
    with pytest.raises(FileNotFoundError, match=r"shard\.00001"):
        unspool.open(tmp_path)


def test_a_card_finds_the_shards_of_an_index_that_is_not_sorted(tmp_path):
    entries = []
    for name, count in [("c", 1), ("a", 2), ("b", 4)]:
        index = mds_folder(tmp_path / name, [count]) / "index.json"
        [entry] = json.loads(index.read_text())["shards"]
        entry["raw_data"]["basename"] = f"{name}/shard.00000.mds"
        entries.append(entry)
    (tmp_path / "index.json").write_text(json.dumps({"version": 2, "shards": entries}))
    card = "---\nconfigs:\n- config_name: default\n  data_files: [a/*, b/*, c/*]\n---\n"
    (tmp_path / "README.md").write_text(card)
    assert read_ids(tmp_path) == [0, 0, 1, 0, 1, 2, 3]
