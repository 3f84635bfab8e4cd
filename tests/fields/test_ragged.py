"""Picking items of a `Ragged`, and cutting them to a length."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tars
import unspool
from helpers import ROOT, plain

COLUMNS = {
    "short": [[1, 2, 3], [], None, [4]],
    "long": [list(range(900)), [], None, [4]],
    "gaps": [[1, None, 3], [], None, [4]],
    "text": ["abc", "", None, "d"],
    "nested": [[[1], [2, 3], [4, 5, 6]], [], None, [[7]]],
}
PICKS = [[3, 0, 0, -2], range(1, 3), [], np.array([2], "uint8"), np.arange(4) % 3 == 0]


@pytest.fixture(params=[*COLUMNS, "tensors", "sparse"])
def ragged(request, tmp_path):
    if request.param == "sparse":
        return next(unspool.open(ROOT / "samples/sentences.cbf").batches(4))["word"]
    if request.param == "tensors":
        shapes = [(3, 2), (1, 4), (0, 1), (2, 1)]
        arrays = [tars.npy(np.arange(np.prod(it)).reshape(it)) for it in shapes]
        path = tars.shard(tmp_path, [(f"s{n}.npy", it) for n, it in enumerate(arrays)])
        return next(unspool.open(path).batches(4))["npy"]
    pq.write_table(pa.table({"x": COLUMNS[request.param]}), tmp_path / "data.parquet")
    return next(unspool.open(tmp_path / "data.parquet").batches(4))["x"]


def test_positions_and_masks(ragged):
    items = plain(ragged)
    for picks in PICKS:
        assert plain(ragged[picks]) == [items[row] for row in np.arange(4)[picks]]
    assert plain(ragged[np.array(3)]) == items[3]
    assert plain(ragged[np.ma.MaskedArray([True] * 4, [0, 1, 1, 1])]) == items[:1]
    for wrong in ([4], [-5], [True], [0.5], [[0]], np.ma.MaskedArray([0], [1])):
        with pytest.raises(IndexError):
            ragged[wrong]


@pytest.mark.parametrize("length", [0, 2])
def test_pad_cuts_on_request(ragged, length):
    with pytest.raises(ValueError, match="truncate=True"):
        ragged.pad(length=length)
    whole, whole_mask = ragged.pad(9)
    padded, mask = ragged.pad(9, length, truncate=True)
    assert padded.shape[:2] == (4, length)
    assert mask.sum() == whole_mask[:, :length].sum()
    assert np.array_equal(padded, whole[tuple(map(slice, padded.shape))])
    assert np.array_equal(ragged.pad(9, truncate=True)[0], whole)


@pytest.mark.needs_library
def test_tensors():
    torch = pytest.importorskip("torch")
    ds = unspool.open(ROOT / "samples/reviews.tfrecord", ["tokens"])
    items = plain(next(ds.batches(4))["tokens"])
    tokens = next(iter(unspool.Loader(ds, 4, shuffle=False, to="torch")))["tokens"]
    for picks, rows in [(torch.tensor([2]), [2]), (torch.arange(4) > 1, [2, 3]), ([1, 0], [1, 0])]:
        assert [it.tolist() for it in tokens[picks]] == [items[row] for row in rows]
    assert tokens[torch.tensor(1)].tolist() == items[1]
    assert tokens.pad(length=1, truncate=True)[0].tolist() == [it[:1] for it in items]
