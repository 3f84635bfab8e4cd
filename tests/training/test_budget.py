"""`budget`: batches of like lengths, whatever the ranks."""

import itertools
import json
import pickle
import random

import numpy as np
import pyarrow as pa
import pytest

import unspool
from helpers import example, flipped, offset_of, read_ids
from layouts import numbers
from unspool import Loader

pytestmark = pytest.mark.filterwarnings("ignore:world_size")

BUDGET = {"budget": 40, "length_of": "tokens"}


def documents(path, lengths, **options):
    """Each record has an `id`, so many `tokens`, and their number as `seconds`."""
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype("i4")
    tokens = pa.ListArray.from_arrays(offsets, np.ones(offsets[-1], "i1"))
    table = {"id": np.arange(len(lengths)), "tokens": tokens, "seconds": np.float32(lengths) / 8}
    return unspool.open(unspool.write(path, pa.table(table)), **options).indexed()


@pytest.fixture
def data(tmp_path):
    return documents(tmp_path / "a.parquet", np.random.default_rng(0).integers(0, 21, 90))


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


def padded(batch):
    return batch["tokens"].pad()[0].size


def loaded(data, state, **options):
    loader = Loader(data, **options)
    loader.load_state_dict(json.loads(json.dumps(state)))
    return loader


@pytest.mark.parametrize("seed", range(18))
def test_any_ranks_resume_the_same_batches_at_every_step(tmp_path, seed):
    choose = random.Random(seed)
    lengths = [0, 9, *(choose.randint(0, 20) for _ in range(choose.choice([0, 3, 60, 130])))]
    name = choose.choice(["a.tfrecord", "a.tfrecord.gz", "a.parquet"])
    data = documents(tmp_path / name, lengths, threads=choose.randint(1, 3))
    options = BUDGET | {"batch_size": choose.choice([None, 3])}
    shuffle, lanes, steps = [False, "full", "block"][seed % 3], choose.randint(1, 4), seed % 2 * 7
    # Small stretches, so that steps cross their ends.
    start = Loader(data, shuffle=shuffle, seed=seed, lanes=lanes, **options).state_dict()
    start["stretch_size"] = lanes * choose.choice([1, 6, 100])
    alone, epochs = loaded(data, start, **options), []
    while sum(map(len, epochs)) < (200 if steps else 1):
        batches = list(alone)
        assert sorted(numbers(batches)) == list(range(len(lengths)))
        assert all(padded(batch) <= 40 for batch in batches)
        assert all(1 <= len(batch["id"]) <= (options["batch_size"] or 999) for batch in batches)
        epochs.append(ids(batches))
    expected = [batch for epoch in epochs for batch in epoch]

    state, at = start | ({"loop": 0, "step": 0} if steps else {}), 0
    for step in range(30):
        world, last = choose.randint(1, 4), choose.choice(["drop", "pad", "keep"])
        own = options | {"world_size": world} | ({"steps": steps} if steps else {"last": last})
        count = (steps - step % steps) * world if steps else len(expected) - at
        if not steps and last == "drop" and (count := count - count % world) == 0:
            continue
        states = []
        for rank in range(world):
            loader = loaded(data, state, rank=rank, **own)
            got, own_states = [], []
            for batch in loader:
                got.append(numbers([batch]))
                own_states.append(loader.state_dict())
            share = expected[at + rank : at + count : world]
            pads = not steps and last == "pad"
            assert got == share + [[]] * (pads and -(-count // world) - len(share))
            states += own_states[:1]
        assert all(state == states[0] for state in states)
        state, at = states[0], at + world
        if not steps and state["epoch"] == 1:
            assert len(expected) - at < (world if last == "drop" else 1)
            break


@pytest.mark.parametrize("shuffle", ["full", "block"])
@pytest.mark.parametrize("distribution", ["lognormal", "uniform", "exponential"])
def test_batches_are_nine_tenths_full_and_a_step_has_like_lengths(tmp_path, shuffle, distribution):
    draw = getattr(np.random.default_rng(1), distribution)
    arguments = {"lognormal": (4, 0.9), "uniform": (1, 256), "exponential": (70,)}[distribution]
    lengths = draw(*arguments, 80_000).clip(1, 512).astype(int)
    path = unspool.write(tmp_path / "a.parquet", pa.table({"length": lengths}))
    options = {"budget": 4096, "length_of": "length", "shuffle": shuffle, "lanes": 4}
    batches = [batch["length"] for batch in Loader(unspool.open(path), **options)]
    assert sum(map(sum, batches)) == lengths.sum() >= 0.9 * 4096 * len(batches)
    longest = np.log([max(batch) for batch in batches]).reshape(-1, 8)
    assert longest.std(axis=1).mean() < 0.15 * longest.std()
    assert abs(np.corrcoef(longest[:-1, 0], longest[1:, 0])[0, 1]) < 0.25


def test_a_number_is_a_length_and_need_not_be_selected(tmp_path):
    documents(path := tmp_path / "a.parquet", np.arange(50) % 20)
    by_seconds = Loader(unspool.open(path, ["id"]), budget=5.125, length_of="seconds")
    by_tokens = Loader(unspool.open(path, ["id"]), budget=41, length_of="tokens")
    assert ids(pickle.loads(pickle.dumps(by_seconds))) == ids(by_tokens)


def test_epochs_differ_and_a_dropped_step_favours_no_length(data):
    loaders = [Loader(data, shuffle="full", rank=n, world_size=8, **BUDGET) for n in range(8)]
    epochs = [[ids(loader) for loader in loaders] for _ in range(12)]
    assert all(len(set(map(len, shares))) == 1 for shares in epochs)
    seen = [{n for share in shares for batch in share for n in batch} for shares in epochs]
    assert min(map(len, seen)) < 90 == len(set().union(*seen))
    loaders[0].set_epoch(3)
    assert ids(loaders[0]) == epochs[3][0] != epochs[4][0]


def test_an_unshuffled_loop_starts_over(data):
    loader = Loader(data, shuffle=False, **BUDGET)
    expected = ids(loader)
    next(iter(loader))
    assert ids(loader) == expected


def test_transforms_draw_alike_after_a_resume(data):
    loader = Loader(data, transform=lambda _, rng: rng.random(), workers=2, steps=60, **BUDGET)
    drawn, states = zip(*((it, loader.state_dict()) for it in loader), strict=True)
    assert len(set(drawn)) == 60 and states[40]["epoch"] > 0
    loader.load_state_dict(states[40])
    assert tuple(loader) == drawn[41:]


@pytest.mark.filterwarnings("ignore:skipped")
def test_stand_ins_keep_within_the_budget(write):
    payloads = [example({"id": n, "tokens": [1] * (5 + n % 15)}) for n in range(60)]
    path, damaged = write(payloads), range(0, 60, 3)
    path.write_bytes(flipped(path.read_bytes(), *(offset_of(payloads, n) + 14 for n in damaged)))
    batches = list(Loader(unspool.open(path, on_error="skip"), **BUDGET))
    assert sorted(numbers(batches)) == [n for n in range(60) if n not in damaged]
    assert max(map(padded, batches)) <= 40


def test_writing_takes_a_whole_epoch(data, tmp_path):
    loader = Loader(data, **BUDGET)
    next(iter(loader))
    written = read_ids(unspool.write(tmp_path / "out.parquet", loader))
    assert written == numbers(Loader(data, **BUDGET)) and loader.state_dict()["epoch"] == 1


def test_a_length_needs_steps(data):
    assert len(Loader(data, steps=5, **BUDGET)) == 5 and Loader(data, **BUDGET)
    with pytest.raises(TypeError, match="Give the loader steps"):
        len(Loader(data, **BUDGET))
    with pytest.warns(UserWarning, match="fewer batches than ranks"):
        assert list(Loader(data, rank=0, world_size=100, **BUDGET)) == []


def test_a_record_over_the_budget_is_refused_before_the_first_batch(tmp_path):
    data = documents(tmp_path / "a.tfrecord", [3, 41, 50, 2])
    with pytest.raises(
        unspool.SchemaError, match="length of 50 is over the budget of 40"
    ) as raised:
        Loader(data, **BUDGET)
    assert (raised.value.record, raised.value.field) == (2, "tokens")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 40}, "go together"),
        ({"length_of": "tokens"}, "go together"),
        *((BUDGET | {"budget": it}, "above 0") for it in (0, -1, "9", np.nan, np.inf, True)),
    ],
    ids=str,
)
def test_wrong_arguments(data, options, message):
    with pytest.raises(ValueError, match=message):
        Loader(data, **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"budget": 50}, "its budget is 50, not 40"),
        ({"length_of": "seconds"}, 'its length_of is "seconds", not "tokens"'),
        ({"batch_size": 4}, "its batch_size is 4, not None"),
        ({"stretch": 1}, "no batch"),
        ({"position": 999}, "no batch"),
        ({"stretch_size": 0}, "stretch_size"),
        ({"lanes": 7, "stretch_size": 8}, "no multiple"),
    ],
    ids=str,
)
def test_another_state_is_refused_and_changes_nothing(data, change, message):
    loader = Loader(data, **BUDGET)
    list(itertools.islice(loader, 3))
    state = loader.state_dict()
    with pytest.raises(ValueError, match=message):
        loader.load_state_dict(state | {"seed": 9} | change)
    assert loader.state_dict() == state
    with pytest.raises(ValueError, match="its budget is 40, not None"):
        Loader(data).load_state_dict(state)
    with pytest.raises(ValueError, match="its budget is None, not 40"):
        loader.load_state_dict(Loader(data).state_dict())


def test_a_state_of_other_lengths_is_refused(write):
    path = write([example({"a": [1] * (n % 5 + 2), "b": [1] * (n % 3 + 2)}) for n in range(30)])
    one, other = (Loader(unspool.open(path, {"tokens": name}), **BUDGET) for name in "ab")
    with pytest.raises(ValueError, match='other lengths: "tokens" is declared otherwise'):
        other.load_state_dict(one.state_dict())


@pytest.mark.parametrize("shuffle", [False, "full", "block"])
@pytest.mark.parametrize("recipe", ["mix", "resample", "take"])
def test_a_recipe_gives_the_records_of_its_epochs(tmp_path, recipe, shuffle):
    documents(short := tmp_path / "a.parquet", np.arange(30) % 7)
    documents(long := tmp_path / "b.tfrecord.gz", 8 + np.arange(50) % 12)
    short, long = (unspool.open(path, ["id", "tokens"]) for path in (short, long))
    data = {
        "mix": lambda: unspool.mix({"a": short, "b": long}, weights={"a": 3, "b": 1}),
        "resample": lambda: long.resample(np.arange(50)),
        "take": lambda: long.take(slice(5, 45)),
    }[recipe]()

    def records(batches):
        return [
            it for batch in batches for it in zip(batch["id"], batch["tokens"].lengths, strict=True)
        ]

    options, count = {"shuffle": shuffle, "lanes": 2}, data.count()
    stream = records(Loader(data, 3, steps=count, **options))
    loader = Loader(data, **options, **BUDGET)
    for start in range(0, 3 * count, count):
        batches = list(loader)
        assert sorted(records(batches)) == sorted(stream[start : start + count])
        assert max(map(padded, batches)) <= 40
    plain = Loader(data, 7, last="keep", **options)
    assert recipe == "take" or stream == records([*plain, *plain, *plain])
