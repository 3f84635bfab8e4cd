"""The order of an epoch, its shares, and resuming it."""

import itertools
import json
import shutil
import threading

import numpy as np
import pytest

import unspool
from helpers import ROOT, example, frames, numbered, offset_of, plain
from layouts import LAYOUTS, numbers, open_numbers, shards
from unspool import Loader

pytestmark = pytest.mark.filterwarnings("ignore:world_size")

COUNTS = [11, 0, 1, 26, 5]
COUNT = sum(COUNTS)
MODES = [False, "full", "block"]


@pytest.fixture
def dataset(tmp_path):
    return open_numbers(shards(tmp_path, "tfrecord", COUNTS))


def ranks(data, batch_size, world_size, state=None, **options):
    loaders = [
        Loader(data, batch_size, rank=rank, world_size=world_size, **options)
        for rank in range(world_size)
    ]
    for loader in loaders if state else []:
        loader.load_state_dict(json.loads(json.dumps(state)))
    return loaders


def in_order(loaders, start=0):
    """The records of all ranks by position, given that position p goes to rank p % world_size."""
    shares = [numbers(loader) for loader in loaders]
    turned = shares[start % len(shares) :] + shares[: start % len(shares)]
    return [n for row in itertools.zip_longest(*turned) for n in row if n is not None]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shuffle", MODES)
def test_resuming_from_every_step(tmp_path, layout, shuffle):
    paths = shards(tmp_path, layout, COUNTS)
    sets = [open_numbers(paths, layout, threads=threads).indexed() for threads in (1, 2, 5)]
    options = {"shuffle": shuffle, "seed": 5, "last": "keep"}
    order = in_order(ranks(sets[0], 3, 2, **options))
    assert sorted(order) == list(range(COUNT))
    assert (order == sorted(order)) == (not shuffle)
    first, second = ranks(sets[1], 3, 2, **options)
    states = [first.state_dict()]
    for _ in zip(first, second, strict=False):
        states.append(first.state_dict())
        assert states[-1] == second.state_dict()
    for step, state in enumerate(states):
        for data, world_size, batch_size in zip(sets, [4, 1, 3], [2, 7, 5], strict=True):
            resumed = ranks(data, batch_size, world_size, state, last="keep")
            assert in_order(resumed, 6 * step) == order[6 * step :]


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["tfrecord", "tfrecord.gzip", "tar.gzip", "cbf", "parquet"])
def test_lanes_of_several_windows(tmp_path, layout):
    (path,) = shards(tmp_path, layout, [450], size=20_000)
    fields = {"id": open_numbers(path, layout).schema["id"], "file": "__file__"}
    links = [tmp_path / f"link{nth}" for nth in range(24)]
    for link in links:
        link.symlink_to(path)
    data = unspool.open(links, fields).indexed()

    def places(loader):
        return [it for b in loader for it in zip(b["file"], b["id"].tolist(), strict=True)]

    order = places(Loader(data, 100, shuffle="block", lanes=2, last="keep"))
    assert sorted(order) == sorted((str(link), n) for link in links for n in range(450))
    assert len({file for file, _ in order[:100]}) > 12
    loader = Loader(data, 33, shuffle="block", lanes=2, rank=1, world_size=2, last="keep")
    loader.load_state_dict(loader.state_dict() | {"position": 5000})
    assert places(loader) == order[5001::2]


@pytest.mark.parametrize("shuffle", MODES)
@pytest.mark.parametrize(("batch_size", "world_size"), [(4, 1), (4, 3), (1, 7), (50, 2), (2, 60)])
@pytest.mark.filterwarnings("ignore:43 records do not fill")
def test_last_step(dataset, shuffle, batch_size, world_size):
    data, step = dataset.indexed(), batch_size * world_size
    options = {"shuffle": shuffle, "lanes": 4}
    order = numbers(Loader(data, 5, last="keep", **options))
    for last, steps in [("drop", COUNT // step), ("pad", -(-COUNT // step)), ("keep", None)]:
        loaders = ranks(data, batch_size, world_size, last=last, **options)
        for rank, loader in enumerate(loaders):
            batches = list(loader)
            end = COUNT - COUNT % step if last == "drop" else COUNT
            assert numbers(batches) == order[rank:end:world_size]
            assert len(batches) == len(loader)
            assert all(("__valid__" in batch) == (last == "pad") for batch in batches)
            if steps is not None:
                assert [len(batch["id"]) for batch in batches] == [batch_size] * steps


def test_defaults(dataset, tmp_path):
    assert len(numbers(Loader(dataset, 10))) == 40
    assert numbers(Loader(dataset, 10, shuffle=False)) == list(range(COUNT))
    assert "__valid__" in next(iter(Loader(dataset, 10, shuffle=False, rank=1, world_size=2)))
    assert Loader(dataset).state_dict()["mode"] == "full"
    packed = open_numbers(shards(tmp_path / "gz", "tfrecord.gzip", [5]))
    state = Loader(packed, rank=0, world_size=3).state_dict()
    assert (state["mode"], state["lanes"]) == ("block", 3)


@pytest.mark.parametrize("shuffle", MODES[1:])
def test_epochs_and_seeds(dataset, shuffle):
    loader = Loader(dataset, 4, shuffle=shuffle, last="keep")
    orders = [numbers(loader) for _ in range(3)]
    orders.append(numbers(Loader(dataset, 4, shuffle=shuffle, last="keep", seed=1)))
    assert len(set(map(tuple, orders))) == 4
    assert loader.state_dict()["epoch"] == 3
    loader.set_epoch(1)
    assert numbers(itertools.islice(loader, 2)) == orders[1][:8]
    loader.set_epoch(1)
    assert numbers(loader) == orders[1][8:]
    assert numbers(loader) == orders[2]


def test_a_state_after_the_last_batch_repeats_nothing(dataset):
    loader, resumed = Loader(dataset, 10), Loader(dataset, 10)
    states = [loader.state_dict() for _ in loader]
    resumed.load_state_dict(states[-1])
    assert numbers(resumed) == numbers(loader)


def test_an_earlier_loop_cannot_move_the_loader(dataset):
    loader = Loader(dataset, 4)
    earlier = iter(loader)
    next(earlier)
    loader.set_epoch(5)
    with pytest.raises(RuntimeError, match="moved"):
        next(earlier)
    assert loader.state_dict()["position"] == 0


def test_a_state_follows_the_content(tmp_path):
    shards(tmp_path / "here", "tfrecord", COUNTS)
    loader = Loader(open_numbers(tmp_path / "here"), 4)
    next(iter(loader))
    state = loader.state_dict()
    shutil.copytree(tmp_path / "here", tmp_path / "there", copy_function=shutil.copy)
    moved = unspool.open(tmp_path / "there")
    assert numbers(*ranks(moved, 4, 1, state)) == numbers(loader)
    others = [moved.filter({"id": set(range(1, 99))}), unspool.open(moved.files[::-1])]
    others.append(unspool.open(shards(tmp_path / "other", "tfrecord", COUNTS, size=6)))
    for other in others:
        with pytest.raises(ValueError, match="of other data"):
            Loader(other).load_state_dict(state)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"version": 3}, "version 3"),
        ({"position": COUNT + 1}, "position"),
        ({"position": -1}, "position"),
        ({"mode": "riffle"}, "mode"),
        ({"mode": "block"}, "lanes"),
        ({"seed": "1"}, "seed"),
    ],
)
def test_states_that_are_refused(dataset, change, reason):
    loader = Loader(dataset)
    state = loader.state_dict()
    with pytest.raises(ValueError, match=reason):
        loader.load_state_dict(state | {"epoch": 9} | change)
    with pytest.raises(ValueError, match="not the state"):
        loader.load_state_dict({"loader": state})
    assert loader.state_dict() == state


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"shuffle": "yes"},
        {"last": "wrap"},
        {"rank": 2, "world_size": 2},
        {"world_size": 2},
        {"rank": 1},
        {"lanes": 0},
        {"seed": -1},
        {"to": "jax"},
        {"pin_memory": True},
    ],
    ids=str,
)
def test_arguments_that_are_refused(dataset, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Loader(dataset, **options)


def test_warnings(dataset):
    with pytest.warns(UserWarning, match="an epoch is empty"):
        assert list(Loader(dataset, 44)) == []
    with pytest.warns(UserWarning, match="does not divide the 3 lanes"):
        list(Loader(dataset, 4, shuffle="block", lanes=3, rank=0, world_size=2))


@pytest.mark.parametrize("shuffle", MODES)
def test_no_records(write, shuffle):
    for last in ["pad", "keep"]:
        assert list(Loader(unspool.open(write(b"")), shuffle=shuffle, last=last)) == []


@pytest.mark.parametrize("shuffle", MODES)
def test_a_filter_comes_before_the_order(dataset, shuffle):
    kept = {0, 3, 11, 12, 20, 21, 42}
    loaders = ranks(dataset.filter({"id": kept}), 2, 2, shuffle=shuffle, last="pad")
    assert [len(loader) for loader in loaders] == [2, 2]
    assert sorted(in_order(loaders)) == sorted(kept)


@pytest.mark.parametrize("shuffle", MODES)
def test_a_damaged_record_keeps_its_position(write, shuffle):
    payloads = numbered(0, 20)
    stored = bytearray(frames(payloads))
    order = numbers(Loader(unspool.open(write(payloads)), 1, shuffle=shuffle))
    stored[offset_of(payloads, 7) + 13] ^= 1
    with pytest.warns(UserWarning, match="record 7"):
        loader = Loader(unspool.open(write(bytes(stored)), on_error="skip"), 1, shuffle=shuffle)
    found = [batch["id"][0] if batch["__valid__"][0] else None for batch in loader]
    assert found == [None if number == 7 else number for number in order]


def test_a_fault_leaves_the_state_before_its_step(write):
    path = write([example({"id": n, "x": b"\xff" if n == 9 else b""}) for n in range(20)])
    fields = {"id": "id", "x": unspool.tensor(dtype="str")}
    loader, seen = Loader(unspool.open(path, fields), 4, shuffle=False), []
    with pytest.raises(unspool.SchemaError, match="record 9"):
        seen.extend(loader)
    assert numbers(seen) == list(range(8))
    dataset = unspool.open(path, fields, on_error="skip")
    with pytest.warns(UserWarning, match="record 9"):
        assert numbers(*ranks(dataset, 4, 1, loader.state_dict())) == [8, *range(10, 20)]
    assert [loss.record for loss in dataset.skipped] == [9]


def test_transform(dataset):
    threads = set()

    def noisy(batch, rng):
        threads.add(threading.current_thread())
        return batch["id"].tolist(), rng.random()

    loader = Loader(dataset, 4, transform=noisy)
    results, states = zip(*((result, loader.state_dict()) for result in loader), strict=True)
    assert [state["position"] for state in states] == [*range(4, 40, 4), 0]
    assert list(*ranks(dataset, 4, 1, states[2], transform=noisy)) == list(results[3:])
    others = [*loader, *itertools.chain(*ranks(dataset, 2, 2, transform=noisy, seed=1))]
    assert len({noise for _, noise in [*results, *others]}) == 40
    assert threading.current_thread() not in threads


def test_an_error_in_the_transform_comes_in_its_turn(dataset):
    loader = Loader(
        dataset, 1, shuffle=False, transform=lambda batch, _: 1 // (3 - int(batch["id"][0]))
    )
    with pytest.raises(ZeroDivisionError):
        list(loader)
    assert loader.state_dict()["position"] == 3


def test_crops_depend_on_seed_epoch_and_record_alone():
    image = unspool.image("image/encoded", size=(8, 8), fit="random_crop", flip=True)
    data = unspool.open(ROOT / "samples/detection.tfrecord", {"x": image, "id": "image/id"})

    def crops(batch_size=2, world_size=1, epoch=0, **options):
        loaders = ranks(data, batch_size, world_size, last="keep", **options)
        for loader in loaders:
            loader.set_epoch(epoch)
        batches = map(plain, itertools.chain(*loaders))
        return {
            name: x for batch in batches for name, x in zip(batch["id"], batch["x"], strict=True)
        }

    usual = crops()
    assert crops(3, 2, shuffle="block") == crops(1, shuffle=False) == usual
    for other in [crops(seed=1), crops(epoch=1)]:
        assert all(other[name] != usual[name] for name in usual)


@pytest.mark.parametrize("shuffle", MODES[1:])
def test_sorted_classes_are_mixed(write, shuffle):
    path = write([example({"id": n // 100}) for n in range(5000)])
    distinct = [len(set(batch["id"])) for batch in Loader(unspool.open(path), 50, shuffle=shuffle)]
    assert np.mean(distinct) == pytest.approx(50 * (1 - 0.98**50), rel=0.03)


def test_stop_iteration_in_a_transform_does_not_end_the_epoch(dataset):
    loader = Loader(dataset, 4, transform=lambda batch, rng: next(iter([])))
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(loader)
    assert loader.state_dict()["epoch"] == 0


def test_the_default_last_step_follows_the_state(dataset):
    loader = Loader(dataset, 4)
    loader.load_state_dict(Loader(dataset, 4, shuffle=False).state_dict())
    assert numbers(loader) == list(range(COUNT))
