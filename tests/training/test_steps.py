"""`steps`: one endless stream of epochs, cut into loops."""

import itertools
import pickle
import random

import pytest

import unspool
from helpers import flipped, numbered, offset_of, read_ids
from layouts import numbers, open_numbers, shards
from unspool import Loader

pytestmark = pytest.mark.filterwarnings("ignore:world_size")

COUNT = 23


@pytest.fixture
def data(tmp_path):
    return open_numbers(shards(tmp_path, "tfrecord", [11, 0, 12])).indexed()


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


@pytest.mark.parametrize("seed", range(12))
def test_any_ranks_resume_the_stream_at_every_step(tmp_path, seed):
    choose = random.Random(seed)
    layout = choose.choice(["tfrecord", "tfrecord.gzip", "parquet"])
    count = choose.choice([1, 5, 23, 40])
    data = open_numbers(shards(tmp_path, layout, [count]), layout, threads=1 + seed % 3).indexed()
    shuffle, steps = [False, "full", "block"][seed % 3], choose.randint(1, 7)
    options = {"shuffle": shuffle, "seed": seed, "lanes": choose.randint(1, 4)}
    stream = numbers(Loader(data, 50, steps=20, **options))
    epochs = [stream[start : start + count] for start in range(0, 1001 - count, count)]
    assert all(sorted(epoch) == list(range(count)) for epoch in epochs)
    assert (len(set(map(tuple, epochs))) > 1) == bool(shuffle and count > 1)

    state, at = Loader(data, steps=steps, **options).state_dict(), 0
    for step in range(20):
        size, world = choose.randint(1, 4), choose.randint(1, 3)
        states, left = [], steps - step % steps
        for rank in range(world):
            loader = Loader(data, size, steps=steps, rank=rank, world_size=world)
            loader.load_state_dict(state)
            batches = iter(loader)
            got = [next(batches)]
            states.append(loader.state_dict())
            got += [*batches, *loader]
            assert [len(batch["id"]) for batch in got] == [size] * (left + steps)
            own = stream[at + (rank - at) % world :: world]
            assert numbers(got) == own[: size * len(got)]
        assert states == states[:1] * world
        state, at = states[0], at + size * world
        assert (state["epoch"], state["position"]) == divmod(at, count)
        assert (state["loop"], state["step"]) == divmod(step + 1, steps)


def test_the_epochs_are_those_of_a_plain_loader(data):
    plain = Loader(data, 5, last="keep", seed=3)
    assert numbers(Loader(data, 3, steps=COUNT, seed=3)) == numbers([*plain, *plain, *plain])


@pytest.mark.parametrize("shuffle", [False, True])
def test_neither_a_break_nor_set_epoch_moves_the_stream(data, shuffle):
    expected = ids(Loader(data, 4, steps=30, shuffle=shuffle))
    loader = Loader(data, 4, steps=5, shuffle=shuffle)
    assert len(loader) == 5
    got = ids(itertools.islice(loader, 2))
    loader.set_epoch(0)
    got += ids(loader)
    assert len(got) == 5
    got += ids(itertools.islice(loader, 1))
    for epoch in (7, 0):
        loader.set_epoch(epoch)
        loader = pickle.loads(pickle.dumps(loader))
        got += ids(loader)
    assert got == expected[:16]


def test_a_finished_loop_is_not_repeated(data):
    loader, resumed = (Loader(data, 4, steps=3) for _ in range(2))
    states = [loader.state_dict() for _ in loader]
    resumed.load_state_dict(states[-1])
    resumed.set_epoch(0)
    assert list(resumed) == []
    assert ids(resumed) == ids(loader)


def test_a_run_can_be_made_longer_or_shorter(data):
    expected, loader = ids(Loader(data, 4, steps=9)), Loader(data, 4, steps=5)
    list(itertools.islice(loader, 3))
    for steps, rest in [(9, expected[3:]), (2, expected[3:5])]:
        other = Loader(data, 4, steps=steps)
        other.load_state_dict(loader.state_dict())
        assert ids(other) == rest


def test_transforms_draw_anew_in_every_step_and_alike_after_a_resume(data):
    loader = Loader(data, COUNT, steps=3, transform=lambda _, rng: rng.random(), shuffle=False)
    drawn, states = zip(*((it, loader.state_dict()) for _ in "ab" for it in loader), strict=True)
    assert len(set(drawn)) == 6
    loader.load_state_dict(states[3])
    assert tuple(loader) == drawn[4:]


@pytest.mark.filterwarnings("ignore:skipped")
@pytest.mark.parametrize("shuffle", [False, "full", "block"])
def test_a_damaged_record_has_a_stand_in_in_every_epoch(write, shuffle):
    path = write(payloads := numbered(0, 12))
    path.write_bytes(flipped(path.read_bytes(), offset_of(payloads, 5) + 14))
    batches = list(Loader(unspool.open(path, on_error="skip"), 4, steps=9, shuffle=shuffle))
    assert sorted(numbers(batches)) == sorted([n for n in range(12) if n != 5] * 3)
    assert all(len(set(batch)) == 4 for batch in ids(batches))


def test_writing_takes_one_loop(data, tmp_path):
    loader, model = Loader(data, 4, steps=8), Loader(data, 4, steps=8)
    assert read_ids(unspool.write(tmp_path / "out.parquet", loader)) == numbers(model)
    assert loader.state_dict() == model.state_dict()


def test_what_is_refused(data, tmp_path):
    plain, stream = Loader(data), Loader(data, steps=10**12)
    assert len(next(iter(stream))["id"]) == 256
    with pytest.raises(ValueError, match="it has steps and this loader has none"):
        plain.load_state_dict(stream.state_dict())
    with pytest.raises(ValueError, match="this loader has steps and it has none"):
        stream.load_state_dict(plain.state_dict())
    with pytest.raises(ValueError, match="the state's loop"):
        stream.load_state_dict(stream.state_dict() | {"loop": -1})
    with pytest.raises(ValueError, match="last does not apply"):
        Loader(data, steps=3, last="drop")
    with pytest.raises(ValueError, match="steps is an integer from 1"):
        Loader(data, steps=0)
    with pytest.raises(ValueError, match="too many for one loop"):
        next(iter(Loader(data, 2**30, steps=2**40)))
    with pytest.raises(ValueError, match="no records"):
        Loader(open_numbers(shards(tmp_path, "tfrecord", [3])).filter({"id": 7}), steps=3)
