"""Selecting records by position and at random."""

import io
import pickle

import numpy as np
import pytest
from PIL import Image

import unspool
from helpers import example, ids
from recipes import CONTAINERS, numbered, records_of, stored, stream_of


@pytest.fixture
def ten(tmp_path):
    return numbered(tmp_path / "ten", 10, files=3)


@pytest.mark.parametrize(
    ("which", "expected"),
    [
        (0, []),
        (np.int64(3), [0, 1, 2]),
        (10**30, list(range(10))),
        (slice(7, None), [7, 8, 9]),
        (slice(-2, None), [8, 9]),
        (slice(5, 2), []),
        (slice(None, None, -4), [9, 5, 1]),
        (slice(0, None, 10**30), [0]),
        (slice(20, 30), []),
        ([], []),
        (range(2, 5), [2, 3, 4]),
        ([9, -10, 9], [9, 0, 9]),
        (np.array([3, 1], np.uint8), [3, 1]),
        (np.arange(10)[::-3], [9, 6, 3, 0]),
        ([True, False] * 5, [0, 2, 4, 6, 8]),
    ],
    ids=repr,
)
def test_take(ten, which, expected):
    taken = ten.take(which)
    assert ids(taken) == ids(pickle.loads(pickle.dumps(taken))) == expected
    assert taken.count() == len(taken.indexed()) == len(expected)
    assert ids(ten.take(10).take(which)) == expected
    for shuffle in ("full", "block"):
        loader = unspool.Loader(taken, 2, shuffle=shuffle, last="keep")
        assert sorted(ids(stream_of(loader))) == sorted(expected)


@pytest.mark.parametrize(
    ("which", "error", "message"),
    [
        (-1, ValueError, r"the last are slice\(-1, None\)"),
        (True, TypeError, "not a bool"),
        (0.5, TypeError, "integer"),
        ([0.5], TypeError, "not float64"),
        ([[1]], TypeError, r"of \(1, 1\)"),
        ([3, 10], IndexError, "no record 10 among 10"),
        ([-11], IndexError, "no record -11 among 10"),
        ([True] * 9, ValueError, "9 values for 10 records"),
    ],
    ids=repr,
)
def test_take_refuses(ten, which, error, message):
    with pytest.raises(error, match=message):
        ten.take(which)


def test_positions_are_copied(ten):
    taken = ten.take(positions := np.array([4, 2]))
    positions[:] = 0
    assert ids(taken) == ids(pickle.loads(pickle.dumps(taken))) == [4, 2]


def test_a_count_indexes_only_the_first_files(tmp_path, cache):
    assert ids(numbered(tmp_path, 100, files=4).take(12)) == list(range(12))
    some = len(list(cache.rglob("*")))
    unspool.open(tmp_path).indexed()
    assert len(list(cache.rglob("*"))) > some


def test_a_count_is_of_the_records_that_pass_a_filter(tmp_path):
    late = numbered(tmp_path, 100, files=4).filter([("id", ">", 50)])
    assert ids(late.take(12)) == list(range(51, 63))


def test_repeated_runs_stay_episodes(tmp_path):
    steps = stored(tmp_path, [{"id": n, "episode": n // 3} for n in range(6)])
    episodes = steps.take([3, 4, 5, 0, 1, 2, 3, 4, 5, 0, 2]).episodes("episode")
    assert ids(records_of(episodes)) == [[3, 4, 5], [0, 1, 2], [3, 4, 5], [0], [2]]


def test_a_split_has_each_record_once_in_stored_order(tmp_path):
    dataset = numbered(tmp_path, 1000, files=3)
    parts = [ids(part) for part in dataset.split([0.7, 0.2, 0.1])]
    assert list(map(len, parts)) == [700, 200, 100]
    assert sorted(n for part in parts for n in part) == list(range(1000))
    assert all(part == sorted(part) and 400 < np.mean(part) < 600 for part in parts)
    assert ids(dataset.split([0.7, 0.2, 0.1], seed=0)[2]) == parts[2]
    assert ids(dataset.split([0.7, 0.2, 0.1], seed=1)[2]) != parts[2]
    assert ids(dataset.split([1])[0]) == list(range(1000))


@pytest.mark.parametrize("container", CONTAINERS)
def test_keys_stay_on_their_side_in_any_container_and_with_more_data(tmp_path, container):
    def held_out(name, count, **options):
        records = [{"id": n, "user": n % (count // 3)} for n in range(count)]
        train, valid = stored(tmp_path / name, records, **options).split([0.8, 0.2], by="user")
        users = {record["user"] for record in valid}
        assert not users & {record["user"] for record in train}
        assert (valid.count(), train.count()) == (3 * len(users), count - 3 * len(users))
        return users

    before, after = held_out("a", 150), held_out("b", 600, container=container, dtype="int32")
    assert before == {user for user in after if user < 50} and 25 < len(after) < 55


def test_a_key_can_have_several_fields(tmp_path):
    dataset = stored(tmp_path, [{"a": n % 5, "b": n % 7} for n in range(70)])
    parts = dataset.split([0.5, 0.5], by=["a", "b"])
    one, other = ({(record["a"], record["b"]) for record in part} for part in parts)
    assert len(one) + len(other) == 35 and {a for a, _ in one} & {a for a, _ in other}


def test_windows_are_split_by_episode(tmp_path):
    steps = stored(tmp_path, [{"id": n, "episode": n // 4} for n in range(40)])
    windows = steps.windows({"id": range(2)}, by="episode")
    parts = windows.split([0.7, 0.3])
    assert [(len({it["episode"] for it in part}), part.count()) for part in parts] == [
        (7, 28),
        (3, 12),
    ]
    with pytest.raises(ValueError, match="key changes within an episode"):
        windows.split([0.5, 0.5], by="__step__")


@pytest.mark.parametrize(
    ("fractions", "options", "error", "message"),
    [
        (0.9, {}, TypeError, "list of fractions"),
        ([0.5, 0.4], {}, ValueError, "add up to 1"),
        ([1, 0], {}, ValueError, "above 0"),
        ([], {}, ValueError, "add up to 1"),
        ([float("nan"), 1], {}, ValueError, "above 0"),
        ([0.99, 0.01], {}, ValueError, "part 1 of the split, 0.01 of 10 records, is empty"),
        ([0.5, 0.5], {"seed": -1}, ValueError, "seed is an integer"),
        ([0.5, 0.5], {"by": "user"}, unspool.SchemaError, "user"),
        ([0.5, 0.5], {"by": []}, ValueError, "at least one field"),
    ],
    ids=repr,
)
def test_split_refuses(ten, fractions, options, error, message):
    with pytest.raises(error, match=message):
        ten.split(fractions, **options)


def jpeg(seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (64, 64, 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


@pytest.mark.parametrize("ending", ["tfrecord", "parquet"])
@pytest.mark.parametrize("operation", ["split", "take", "resample", "mix"])
def test_jpegs_are_written_as_they_are(write, tmp_path, operation, ending):
    dataset = unspool.open(write([example({"id": n, "image": jpeg(n)}) for n in range(8)]))
    assert dataset.schema["image"].encoding == "image"
    recipe = {
        "split": lambda: dataset.split([0.5, 0.5])[1],
        "take": lambda: dataset.take([5, 1, 5]),
        "resample": lambda: dataset.resample([1, 0] * 4),
        "mix": lambda: unspool.mix([dataset.split([0.5, 0.5])[0], dataset], [3, 1]),
    }[operation]()
    unspool.write(path := tmp_path / f"out.{ending}", recipe)
    written = [(it["id"], it["image"]) for it in unspool.open(path, decode=False)]
    assert written == [(n, jpeg(n)) for n in ids(recipe)]


REPEATS = {
    "take": lambda one: one.take([0] * 12),
    "take of take": lambda one: one.take([0] * 4).take([3, 2, 1, 0] * 3),
    "resample": lambda one: one.resample([1], 12),
    "resample of take": lambda one: one.take([0] * 3).resample([1] * 3, 12),
    "mix": lambda one: unspool.mix([one, one], length=12),
    "mix of all": lambda one: unspool.mix(
        [unspool.mix([one, one.take([0, 0])]), one.resample([1], 2)], length=12
    ),
}


@pytest.mark.parametrize("name", REPEATS)
def test_each_draw_of_a_record_has_its_own_crop(write, name):
    crop = unspool.image("image", size=(8, 8), fit="random_crop")
    recipe = REPEATS[name](unspool.open(write([example({"image": jpeg(0)})]), {"image": crop}))

    def crops(batches):
        return [image.tobytes() for batch in batches for image in batch["image"]]

    assert len(set(crops(recipe.batches(5)) + crops(recipe.batches(5)))) == 24
    assert len(set(crops([recipe.indexed(seed=1)[:]]))) == 12
    for options in [{"shuffle": False}, {"shuffle": "full"}, {"shuffle": "block"}, {"steps": 3}]:
        loader = unspool.Loader(recipe, 4, **options)
        first = crops(loader)
        assert len(set(first + crops(loader))) == 24, options
        assert crops(unspool.Loader(recipe, 4, **options)) == first
