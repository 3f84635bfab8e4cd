"""Megatron's pairs of files: naming, writing, packing and damage."""

import pickle

import numpy as np
import pytest

import unspool
from command import places, verify
from token_files import by_position, documents, megatron, shuffled, tokens

DOCS = documents(50)


def test_every_way_to_name_a_pair(tmp_path, cache):
    megatron(tmp_path / "a.v1", DOCS)
    names = ["a.v1", "a.v1.bin", "a.v1.idx", "", "*", "*.idx", "*.bin"]
    for source in [*(tmp_path / name for name in names), sorted(tmp_path.iterdir())]:
        dataset = pickle.loads(pickle.dumps(unspool.open(source)))
        assert dataset.format == "megatron"
        assert tokens(dataset) == tokens(by_position(dataset)) == DOCS
    assert not list(cache.glob("indexes/*"))


@pytest.mark.parametrize("start", [b"\x1f\x8b\x08\0", b"PK\3\4", b"PAR1", b'{"a"', b"|a 1"])
def test_tokens_may_spell_a_magic_number(tmp_path, start):
    docs = [np.frombuffer(start, "uint16").tolist(), *DOCS]
    assert tokens(unspool.open(megatron(tmp_path / "a", docs))) == docs


def test_a_shuffle_of_files_with_different_dtypes(tmp_path):
    many, wide = documents(9000), documents(500, 1, 200_000)
    sources = [megatron(tmp_path / "a", many), megatron(tmp_path / "b", wide, "int32")]
    for shuffle in "full", "block":
        order = shuffled(unspool.open(sources), "tokens", shuffle=shuffle)
        assert sorted(order) == sorted(many + wide) and order != many + wide


@pytest.mark.parametrize("cut", [True, False])
def test_packing_equals_that_of_the_same_documents_in_another_format(tmp_path, cut):
    docs = [*documents(300), []]
    unspool.write(tmp_path / "a.parquet", [{"tokens": np.array(it, "uint16")} for it in docs])

    def rows(source):
        some = unspool.open(source).take(slice(3, 301))
        return tokens(some.pack_sequences(["tokens"], 64, cut=cut, separator=0))

    assert rows(megatron(tmp_path / "a", docs)) == rows(tmp_path / "a.parquet")


def test_one_pair_is_cut_into_partitions(tmp_path):
    docs = documents(900)
    parts = pickle.loads(pickle.dumps(unspool.open(megatron(tmp_path / "a", docs)).partitions(3)))
    assert len(parts) == 3
    assert [doc for part in parts for doc in tokens(part)] == docs


def test_a_mix_of_packed_pairs_resumes(tmp_path):
    pairs = [megatron(tmp_path / str(n), [[n] * 10] * 400) for n in (1, 2)]
    rows = [unspool.open(it).pack_sequences("tokens", 20, cut=True) for it in pairs]
    loader, resumed = (unspool.Loader(unspool.mix(rows, [3, 1]), 8) for _ in range(2))
    first = next(iter(loader))["tokens"]
    resumed.load_state_dict(loader.state_dict())
    rest = np.concatenate([batch["tokens"] for batch in loader])
    np.testing.assert_array_equal(np.concatenate([batch["tokens"] for batch in resumed]), rest)
    assert np.bincount(np.concatenate([first, rest]).ravel()).tolist() == [0, 6000, 2000]


def test_written_shards_come_in_pairs(tmp_path):
    rows = [{"ids": doc} for doc in DOCS]
    unspool.write(tmp_path / "out" / "%d.idx", rows, shard_records=20)
    expected = [f"{n}.{ending}" for n in range(3) for ending in ("bin", "idx")]
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == expected
    assert tokens(unspool.open(tmp_path / "out")) == DOCS
    with pytest.raises(FileExistsError):
        unspool.write(tmp_path / "out" / "%d", rows, format="megatron")
    unspool.write(tmp_path / "out" / "%d.bin", rows[:5], format="megatron", overwrite=True)
    assert tokens(unspool.open(tmp_path / "out")) == DOCS[:5]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([{"a": [1], "b": [2]}], "one field"),
        ([{"a": "text"}], "list of numbers"),
        ([{"a": np.array([2**31], "uint32")}], "does not fit int32"),
        ([{"a": [1]}, {"a": None}], "missing"),
    ],
)
def test_what_megatron_cannot_hold_leaves_nothing(tmp_path, rows, cause):
    with pytest.raises(unspool.SchemaError, match=cause):
        unspool.write(tmp_path / "out" / "a.idx", rows)
    assert not list(tmp_path.iterdir())


def test_no_cut_and_no_flip_of_the_index_gives_other_tokens(tmp_path):
    prefix, index = megatron(tmp_path / "a", DOCS[:4]), tmp_path / "a.idx"
    data = index.read_bytes()
    flips = [data[:at] + bytes([data[at] ^ 16]) + data[at + 1 :] for at in range(len(data))]
    for damaged in [*(data[:size] for size in range(len(data))), *flips, data + b"x"]:
        index.write_bytes(damaged)
        for read in list, by_position:
            with pytest.raises(unspool.Error, match=r"a\.(idx|bin)"):
                read(unspool.open(prefix.with_suffix(".bin")))


def test_damage_deep_in_the_index_is_located_by_a_shuffle(tmp_path):
    prefix, index = megatron(tmp_path / "a", documents(9000)), tmp_path / "a.idx"
    data = bytearray(index.read_bytes())
    data[34 + 4 * 7000] ^= 1
    index.write_bytes(data)
    with pytest.raises(unspool.CorruptError, match="record 7000"):
        shuffled(unspool.open(prefix), "tokens")


def test_a_bin_of_the_wrong_size(tmp_path):
    prefix, path = megatron(tmp_path / "a", DOCS), tmp_path / "a.bin"
    data = path.read_bytes()
    for damaged, cause in (data[:-2], r"record 49.*truncated"), (data + b"xx", "goes on after"):
        path.write_bytes(damaged)
        for read in list, by_position:
            with pytest.raises(unspool.CorruptError, match=cause):
                read(unspool.open(prefix))
    path.write_bytes(data[:-2])
    assert places(verify(prefix)) == [("a.bin", 49, "corrupt")]
    with pytest.warns(match="truncated"):
        assert tokens(by_position(unspool.open(prefix, on_error="skip"))) == DOCS[:49]


@pytest.mark.parametrize("name", ["b.bin", "b.idx", "a.idx"])
def test_half_of_a_pair_is_named(tmp_path, name):
    megatron(tmp_path / "a", DOCS)
    megatron(tmp_path / "b", DOCS)
    (tmp_path / name).unlink()
    with pytest.raises(FileNotFoundError, match=name):
        list(unspool.open(tmp_path))


def test_what_is_not_read_is_named(tmp_path):
    prefix = megatron(tmp_path / "a", DOCS)
    (tmp_path / "a.bin").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(unspool.FormatError, match="git lfs pull"):
        unspool.open(prefix)
    megatron(prefix, DOCS)
    (tmp_path / "a.idx").write_bytes(b"TNTIDX\0\0" + bytes(80))
    with pytest.raises(unspool.FormatError, match="dataset-impl mmap"):
        unspool.open(prefix)
