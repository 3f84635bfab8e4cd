"""Loops over a loader as programs write them: none repeats or skips a batch."""

import itertools
import json
import pickle
import threading
import time
import warnings
import weakref

import numpy as np
import pytest

import unspool
from helpers import example, frames, numbered, offset_of, run_python
from layouts import numbers, open_numbers, shards
from unspool import Loader

COUNT, EPOCHS = 43, 3


@pytest.fixture
def data(tmp_path):
    return open_numbers(shards(tmp_path, "tfrecord", [COUNT])).indexed()


def train(loader, first, counts_steps, sets_epoch):
    """Each step's epoch, records and state."""
    for epoch in range(first, EPOCHS):
        if sets_epoch:
            loader.set_epoch(epoch)
        for batch in itertools.islice(loader, len(loader) if counts_steps else None):
            yield epoch, batch["id"].tolist(), json.dumps(loader.state_dict())


@pytest.mark.parametrize("shuffle", [False, "full", "block"])
@pytest.mark.parametrize("last", ["drop", "pad", "keep"])
@pytest.mark.parametrize(("rank", "world_size"), [(0, 1), (0, 2), (1, 2)])
@pytest.mark.parametrize("counts_steps", [False, True])
def test_resuming_at_every_step(data, shuffle, last, rank, world_size, counts_steps):
    def make():
        return Loader(data, 7, shuffle=shuffle, last=last, rank=rank, world_size=world_size)

    steps = list(train(make(), 0, counts_steps, False))
    assert [epoch for epoch, _, _ in steps] == sorted([*range(EPOCHS)] * len(make()))
    assert steps == list(train(make(), 0, not counts_steps, True))
    for done, (epoch, _, state) in enumerate(steps, 1):
        state = json.loads(state)
        for first, sets_epoch in [(state["epoch"], False), (state["epoch"], True), (epoch, True)]:
            loader = make()
            loader.load_state_dict(state)
            assert list(train(loader, first, counts_steps, sets_epoch)) == steps[done:]


def test_a_state_of_release_0_1_after_the_last_batch(data):
    unbroken = Loader(data, 10)
    state = unbroken.state_dict() | {"position": 40}
    _, second = numbers(unbroken), numbers(unbroken)
    loader = Loader(data, 10)
    loader.load_state_dict(state)
    assert numbers(loader) == second
    loader.load_state_dict(state)
    loader.set_epoch(0)
    assert [numbers(loader), numbers(loader)] == [[], second]


def test_an_epoch_that_ended_here_can_be_repeated(data):
    loader = Loader(data, 10)
    first = numbers(itertools.islice(loader, 4))
    loader.set_epoch(0)
    assert numbers(loader) == first


def test_an_unshuffled_loop_starts_over_unless_a_state_was_just_loaded(data):
    loader = Loader(data, 4, shuffle=False)
    next(iter(loader))
    state = loader.state_dict()
    assert numbers(loader) == list(range(COUNT))
    loader.load_state_dict(state)
    iter(loader)
    assert numbers([next(iter(loader)), next(iter(loader))]) == [4, 5, 6, 7, 0, 1, 2, 3]


def test_ranks_come_from_the_environment_when_they_are_needed(data, monkeypatch):
    loader, whole = Loader(data, 4, shuffle=False, last="keep"), Loader(data, 1, world_size=1)
    monkeypatch.setenv("RANK", "1")
    assert len(loader) == 11
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert (len(loader), len(whole)) == (4, COUNT)
    assert numbers(loader) == list(range(1, COUNT, 3))
    assert len(Loader(data, 1, rank=0, world_size=2)) == 21
    monkeypatch.setenv("RANK", "3")
    with pytest.raises(ValueError, match="RANK=3 and WORLD_SIZE=3"):
        len(loader)


@pytest.mark.parametrize("shuffle", [False, "full", "block"])
@pytest.mark.parametrize("damaged", [range(100, 160), range(0, 400, 3), range(370, 400)], ids=str)
def test_stand_ins_are_distinct(write, shuffle, damaged):
    payloads = numbered(0, 400)
    stored = bytearray(frames(payloads))
    for record in damaged:
        stored[offset_of(payloads, record) + 13] ^= 1
    path, found = write(bytes(stored)), []
    with warnings.catch_warnings(action="ignore"):
        for threads in (1, 3):
            data = unspool.open(path, on_error="skip", threads=threads).indexed()
            options = {"shuffle": shuffle, "last": "keep", "world_size": 2}
            ranks = [list(Loader(data, 20, rank=rank, **options)) for rank in (0, 1)]
            found.append([[*a["id"], *b["id"]] for a, b in zip(*ranks, strict=True)])
            assert sorted(numbers(ranks[0] + ranks[1])) == sorted({*range(400)} - {*damaged})
        found[0].append(data[damaged[:30]]["id"].tolist())
    assert found[0][:-1] == found[1]
    for step in found[0]:
        assert len(set(step)) == len(step)
        assert not set(step) & set(damaged)


def test_stand_ins_repeat_only_where_records_run_out(write):
    path = write([example({"id": n, "x": b"" if n < 2 else b"\xff"}) for n in range(6)])
    data = unspool.open(path, {"id": "id", "x": unspool.tensor(dtype="str")}, on_error="skip")
    with pytest.warns(UserWarning, match="skipped"):
        (batch,) = Loader(data, 6, shuffle=False)
    assert np.bincount(batch["id"]).tolist() == [3, 3]


def test_a_fork_in_a_loop_with_a_transform(tmp_path):
    code = """
        import warnings
        warnings.simplefilter("ignore")

        def slow(batch, rng):
            time.sleep(0.02)
            return batch

        loader = unspool.Loader(unspool.open(sys.argv[1]), 4, transform=slow)
        batches = iter(loader)
        next(batches)
        if os.fork() == 0:
            try:
                list(batches)
            except ValueError as error:
                print("fork" in str(error), len(list(loader)), flush=True)
            sys.exit()
        print(os.wait()[1], len(list(batches)))
    """
    assert run_python(code, *shards(tmp_path, "tfrecord", [40])) == ["True", "9", "0", "9"]


def test_the_sampler_sets_the_epoch_as_the_loader_does(data):
    unbroken, loader = Loader(data, 10), Loader(data, 10)
    next(iter(unbroken))
    loader.load_state_dict(unbroken.state_dict())
    for epoch in (0, 1, 5, 0):
        loader.sampler.set_epoch(epoch)
        unbroken.set_epoch(epoch)
        assert numbers(loader) == numbers(unbroken)


def test_a_pickled_loader_goes_on_as_the_original(data):
    loader = Loader(data, 4, shuffle="block", seed=3, lanes=2, rank=1, world_size=2, last="pad")
    next(batches := iter(loader))
    batches.close()
    assert list(batches) == []
    copy = pickle.loads(pickle.dumps(loader))
    assert [numbers(copy), numbers(copy)] == [numbers(loader), numbers(loader)]
    assert pickle.dumps(data) == pickle.dumps(data)


def test_a_state_may_hold_the_integers_of_a_checkpoint(data):
    loader = Loader(data, np.int32(4))
    state = loader.state_dict() | {"epoch": 2, "position": 8}
    loader.load_state_dict(state | {"epoch": np.int64(2), "position": np.array(8)})
    assert loader.state_dict() == state


def test_arguments_are_checked_before_the_data_is_indexed(tmp_path, cache):
    dataset = open_numbers(shards(tmp_path, "tfrecord", [COUNT]))
    for options in [{"last": "wrap"}, {"rank": 2, "world_size": 2}]:
        with pytest.raises(ValueError, match=next(iter(options))):
            Loader(dataset, **options)
    with pytest.raises(ValueError, match="seed"):
        dataset.indexed(seed=-1)
    assert not cache.exists()


def with_draw(batch, random):
    return batch["id"].tolist(), random.random()


@pytest.mark.parametrize("shuffle", ["full", "block"])
@pytest.mark.parametrize("options", [{}, {"steps": 7}, {"last": "pad", "rank": 1, "world_size": 2}])
def test_a_loop_for_each_step_gives_the_batches_of_whole_loops(data, shuffle, options):
    whole, peeked = (Loader(data, 4, shuffle=shuffle, transform=with_draw, **options) for _ in "ab")
    expected = [batch for _ in range(4) for batch in whole]
    assert [next(iter(peeked)) for _ in range(4)] == expected[:4]
    state, copy = peeked.state_dict(), pickle.loads(pickle.dumps(peeked))
    assert [next(iter(peeked)) for _ in expected[4:]] == expected[4:]
    assert [next(iter(copy)) for _ in range(3)] == expected[4:7]
    copy.load_state_dict(state)
    assert list(copy) == expected[4 : len(whole)]


def test_a_loop_for_each_step_prepares_each_batch_once_and_ends_with_the_loader(data):
    seen, threads = [], threading.active_count()
    loader = Loader(data, 1, transform=lambda batch, _: seen.append(batch["id"][0]))
    for _ in range(30):
        next(iter(loader))
    assert len(seen) < 45
    gone = weakref.ref(loader)
    del loader
    assert gone() is None
    deadline = time.monotonic() + 10
    while threading.active_count() > threads:
        assert time.monotonic() < deadline
        time.sleep(0.01)
