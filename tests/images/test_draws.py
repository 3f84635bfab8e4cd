"""Random crops and flips are new in each pass, and repeat from run to run."""

import io
import pickle

import numpy as np
import pyarrow as pa
import pytest

import unspool
from helpers import run_python
from pictures import png

CROP = {"x": unspool.image("png", size=(8, 8), fit="random_crop", flip=True)}


@pytest.fixture
def paths(tmp_path):
    picture = png(np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype="uint8"))
    return unspool.write(tmp_path / "%d.tar", [{"png": picture}] * 4, shard_records=2)


def crops(records):
    return [record["x"].tobytes() for record in records]


PASSES = {
    "records": crops,
    "batches": lambda it: [x.tobytes() for batch in it.batches(3) for x in batch["x"]],
    "arrow": lambda it: [np.uint8(x).tobytes() for x in pa.table(it)["x"].to_pylist()],
    "filter": lambda it: crops(it.filter({})),
    "partitions": lambda it: [x for part in it.partitions(2) for x in crops(part)],
    "pickle": lambda it: crops(pickle.load(io.BytesIO(pickle.dumps(it)))),
}


@pytest.mark.parametrize("read", PASSES.values(), ids=PASSES)
def test_each_pass_draws_anew(paths, read):
    dataset, again = (unspool.open(paths, CROP, threads=threads) for threads in (1, 3))
    passes = [read(dataset) for _ in range(3)]
    assert len({crop for crops in passes for crop in crops}) == 12
    assert again.count() == len(again.indexed()) == 4
    assert [read(again) for _ in range(3)] == passes
    assert passes[0] == crops(unspool.open(paths, CROP))


def test_each_read_by_position_draws_anew(paths):
    def reads(dataset):
        data = dataset.indexed()
        batch = [x.tobytes() for x in data[[1, 1]]["x"]]
        return batch + crops([data[1], data[1], *data.__getitems__([1, 1]), dataset.indexed()[1]])

    found = reads(unspool.open(paths, CROP))
    assert len(set(found)) == 7
    assert reads(unspool.open(paths, CROP)) == found


def test_a_seed_pins_the_draws(paths):
    dataset = unspool.open(paths, CROP)
    data = dataset.indexed(seed=5)
    pinned = crops(data[n] for n in range(4))
    assert crops(pickle.loads(pickle.dumps(data)).__getitems__([3, 0, 0])) == [
        pinned[n] for n in (3, 0, 0)
    ]
    (batch,) = unspool.Loader(dataset, 4, shuffle=False, seed=5)
    assert [x.tobytes() for x in batch["x"]] == pinned
    assert not set(crops(dataset.indexed(seed=6)[n] for n in range(4))) & set(pinned)


def test_data_loader_workers_draw_anew_in_each_epoch(paths):
    code = """
        import torch
        from torch.utils.data import DataLoader, IterableDataset

        class Looped(IterableDataset):
            def __iter__(self):
                return iter(dataset)

        def crops(data, **options):
            torch.manual_seed(0)
            loader = DataLoader(data, **options)
            return [batch["x"].numpy().tobytes() for _ in range(3) for batch in loader]

        fields = {"x": unspool.image("png", size=(8, 8), fit="random_crop")}
        dataset = unspool.open(sys.argv[1:], fields)
        data = dataset.indexed()
        print(crops(data, num_workers=2) == crops(data, num_workers=2))
        print(len(set(crops(Looped(), num_workers=1))))
        for options in [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}]:
            print(len(set(crops(data, **options))))
    """
    assert run_python(code, *paths) == ["True"] + ["12"] * 4
