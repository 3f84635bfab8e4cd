"""Batches, `Ragged`, and their independence of how the work is divided."""

import pickle
import random

import numpy as np
import pytest

import unspool
from helpers import (
    COMPRESS,
    NO_KIND,
    SAMPLE,
    column,
    example,
    frames,
    ints,
    numbered,
    plain,
    read,
    step_column,
    strings,
    unbatch,
)
from unspool import Ragged


@pytest.fixture
def batch_of(write):
    def batch_of(payloads, declaration="x"):
        [batch] = unspool.open(write(payloads), {"x": declaration}).batches(100)
        return batch["x"]

    return batch_of


@pytest.fixture
def ragged(batch_of):
    return batch_of(column([1, 2], ints(), None, [3, 4, 5]))


@pytest.mark.parametrize(
    ("size", "drop_last", "sizes"),
    [
        (4, False, [4, 4, 2]),
        (4, True, [4, 4]),
        (5, True, [5, 5]),
        (2**40, False, [10]),
        (11, True, []),
    ],
)
def test_batches_run_across_files(write, size, drop_last, sizes):
    files = [write(numbered(0, 3), "a"), write([], "b"), write(numbered(3, 10), "c")]
    batches = list(unspool.open(files).batches(size, drop_last=drop_last))
    assert [len(batch["id"]) for batch in batches] == sizes
    assert unbatch(batches) == [{"id": number} for number in range(sum(sizes))]


def test_types_in_a_batch():
    batch = next(iter(unspool.open(SAMPLE).batches(64)))
    arrays = {n: (type(v), v.dtype, v.shape) for n, v in batch.items() if not isinstance(v, Ragged)}
    assert arrays == {
        "embedding": (np.ndarray, np.float32, (64, 8)),
        "id": (np.ndarray, np.int64, (64,)),
        "price": (np.ma.MaskedArray, np.float32, (64,)),
        "rating": (np.ndarray, np.int64, (64,)),
    }
    assert [len(batch[name]) for name in ("tags", "text", "tokens")] == [64] * 3


def test_only_batches_with_a_missing_value_are_masked(write):
    ds = unspool.open(write(column([1, 2], [3, 4], None, [5, 6], [7, 8])))
    before, gapped, after = (batch["x"] for batch in ds.batches(2))
    assert type(before) is type(after) is np.ndarray
    assert gapped.mask.tolist() == [[True, True], [False, False]]
    assert gapped.tolist() == [[None, None], [5, 6]]


def test_varying_field_is_ragged_even_where_a_batch_is_even(write):
    ds = unspool.open(write(column([1, 2], [3, 4], 5)))
    assert [type(batch["x"]) for batch in ds.batches(2)] == [Ragged, Ragged]


def test_ragged_layout(ragged):
    np.testing.assert_array_equal(ragged.values, np.array([1, 2, 3, 4, 5]), strict=True)
    np.testing.assert_array_equal(ragged.offsets, np.array([0, 2, 2, 2, 5]), strict=True)
    assert ragged.lengths.tolist() == [2, 0, 0, 3]
    assert ragged.shapes is None


def test_ragged_is_a_sequence(ragged):
    items = [[1, 2], [], None, [3, 4, 5]]
    assert len(ragged) == 4
    assert isinstance(ragged[np.int64(0)], np.ndarray)
    assert [plain(ragged[index]) for index in range(-4, 4)] == items * 2
    assert plain(list(ragged)) == plain(ragged.tolist()) == items
    for index in (4, -5):
        with pytest.raises(IndexError):
            ragged[index]


LAYOUTS = {
    "numbers": column([1, 2], ints(), None, [3, 4, 5]),
    "bytes": column(b"ab", b"", None, b"c\0"),
    "lists of bytes": column([b"a", b""], strings(), None, b"bc"),
    "rows": step_column([[1, 2]], [], None, [[3, 4], [5, 6]]),
    "unequal steps": step_column([1, [2, 3]], [], None, [NO_KIND, ints(), 4]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_ragged_slices_and_pickles(batch_of, write, layout):
    items = [record["x"] for record in read(write(LAYOUTS[layout]))]
    ragged = batch_of(LAYOUTS[layout])
    for part in np.s_[:, 1:, :-1, 2:2, 3:1, 1:99, ::2, ::-1]:
        assert plain(ragged[part]) == items[part]
        assert plain(pickle.loads(pickle.dumps(ragged[part]))) == items[part]


def test_ragged_of_rows(batch_of):
    ragged = batch_of(LAYOUTS["rows"])
    assert ragged.values.tolist() == [[1, 2], [3, 4], [5, 6]]
    assert ragged.offsets.tolist() == [0, 1, 1, 1, 3]
    assert ragged[1].shape == (0, 2)


@pytest.mark.parametrize(("dtype", "first"), [("bytes", "é".encode()), ("str", "é")])
def test_ragged_of_bytes_or_text(batch_of, dtype, first):
    ragged = batch_of(column("é".encode(), b"a\0"), unspool.tensor(dtype=dtype))
    assert (ragged.values.dtype, ragged.values.tobytes()) == (np.uint8, "éa\0".encode())
    assert ragged.offsets.tolist() == [0, 2, 4]
    assert (type(ragged[0]), ragged[0]) == (type(first), first)


@pytest.mark.parametrize(
    ("layout", "values", "offsets"),
    [
        ("lists of bytes", [b"a", b"", b"bc"], [0, 2, 2, 2, 3]),
        ("unequal steps", [[1], [2, 3], None, [], [4]], [0, 2, 2, 2, 5]),
    ],
)
def test_nested_ragged(batch_of, layout, values, offsets):
    ragged = batch_of(LAYOUTS[layout])
    assert isinstance(ragged.values, Ragged)
    assert (plain(ragged.values), ragged.offsets.tolist()) == (values, offsets)


def test_ragged_whose_other_dimensions_vary(batch_of):
    payloads = [example({"x": b"\1\2", "h": 1, "w": 2}), example({"x": b"\3\4\5", "h": 3, "w": 1})]
    ragged = batch_of(payloads, unspool.raw(dtype="uint8", shape=("h", "w")))
    assert (ragged.values.tolist(), ragged.offsets.tolist()) == ([1, 2, 3, 4, 5], [0, 2, 5])
    assert np.asarray(ragged.shapes).tolist() == [[1, 2], [3, 1]]
    assert plain(ragged) == [[[1, 2]], [[3], [4], [5]]]
    assert ragged.pad()[0].tolist() == [[[1, 2], [0, 0], [0, 0]], [[3, 0], [4, 0], [5, 0]]]


def test_pad(ragged):
    padded, mask = ragged.pad()
    expected = np.array([[1, 2, 0], [0, 0, 0], [0, 0, 0], [3, 4, 5]])
    np.testing.assert_array_equal(padded, expected, strict=True)
    np.testing.assert_array_equal(mask, expected != 0, strict=True)


def test_pad_to_a_length_with_a_value(ragged):
    padded, mask = ragged.pad(value=2, length=4)
    assert padded.tolist() == [[1, 2, 2, 2], [2] * 4, [2] * 4, [3, 4, 5, 2]]
    assert mask.sum(axis=1).tolist() == [2, 0, 0, 3]


def test_pad_never_cuts(ragged):
    assert ragged.pad(length=3)[0].shape == (4, 3)
    with pytest.raises(ValueError, match="3"):
        ragged.pad(length=2)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Shards of every compression with records of very unequal size, and what they hold."""
    rng = random.Random(0)
    folder = tmp_path_factory.mktemp("mixed")
    records = []
    for shard, compress in enumerate([*COMPRESS.values(), bytes]):
        payloads = []
        for _ in range([300, 1, 150, 70, 200][shard]):
            context = {
                "id": len(records),
                "blob": rng.randbytes(100_000 if rng.random() < 0.005 else rng.randrange(200)),
                "pair": [rng.randrange(99) / 4, 0.5],
                "tokens": [rng.getrandbits(20) for _ in range(rng.randint(1, 30))],
                "words": [rng.randbytes(3) for _ in range(rng.randint(1, 3))],
            }
            context = {name: value for name, value in context.items() if rng.random() < 0.9}
            lists = {"steps": [[n] * rng.randint(1, 3) for n in range(rng.randrange(4))]}
            payloads.append(example(context, lists))
            absent = dict.fromkeys(["id", "blob", "pair", "tokens", "words"])
            records.append(absent | context | lists)
        (folder / str(shard)).write_bytes(compress(frames(payloads)))
    return folder, records


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize("memory", [1, 3000, "100KB", None])
def test_division_of_work_never_changes_the_records(mixed, threads, memory):
    folder, records = mixed
    ds = unspool.open(folder, threads=threads, memory=memory)
    assert ds.count() == len(records)
    assert list(map(plain, ds)) == records
    for size in (1, 7, 64, 1000):
        assert unbatch(ds.batches(size)) == records


@pytest.mark.parametrize("threads", [1, 5])
def test_one_large_file_keeps_its_order(large, threads):
    batches = unspool.open(large, threads=threads, memory="4MiB").batches(97)
    assert [number for batch in batches for number in batch["id"].tolist()] == list(range(1100))


def test_records_inside_a_payload_are_not_records(write):
    inner = frames(numbered(0, 500))
    path = write([example({"x": inner})] * 20)
    assert read(path, threads=4, memory=4096) == [{"x": inner}] * 20


def test_batches_have_a_length_once_the_count_takes_no_pass(write):
    dataset = unspool.open(write(numbered(0, 10)))
    with pytest.raises(TypeError, match="without a pass"):
        len(dataset.batches(4))
    assert dataset.batches(4) and len(list(dataset.batches(4))) == 3
    dataset.indexed()
    for size, drop_last in [(4, False), (4, True), (5, False), (11, True)]:
        assert len(dataset.batches(size, drop_last)) == len(list(dataset.batches(size, drop_last)))
