"""Drawing records by weight, from one dataset and from several."""

import collections
import itertools
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import unspool
from helpers import ids
from recipes import numbered, records_of, stored, stream_of

SHUFFLES = [{"shuffle": "full"}, {"shuffle": "block", "lanes": 4}]


@pytest.fixture
def pair(tmp_path):
    return numbered(tmp_path / "a", 30, files=2), numbered(tmp_path / "b", 10, 100, container="tar")


@pytest.mark.parametrize("options", SHUFFLES, ids=repr)
def test_resampling_draws_anew_and_by_weight(pair, options):
    weights = np.arange(30) % 3 * 1e-300
    loader = unspool.Loader(pair[0].resample(weights, 10), 5, **options)
    epochs = [ids(stream_of(loader)) for _ in range(150)]
    assert len({tuple(sorted(epoch)) for epoch in epochs}) > 100
    counts = np.bincount(np.ravel(epochs), minlength=30)
    assert not counts[::3].any() and np.abs(counts - np.arange(30) % 3 * 50).max() < 25


def test_without_a_shuffle_the_draws_are_in_stored_order(pair):
    resampled = pair[1].resample(n % 2 for n in range(10))
    assert ids(resampled) == [101, 101, 103, 103, 105, 105, 107, 107, 109, 109]
    assert ids(stream_of(unspool.Loader(resampled, 4, shuffle=False), 2)) == ids(resampled) * 2


@pytest.mark.parametrize(
    ("weights", "length", "message"),
    [
        ([1] * 9, None, "9 weights for 10 records"),
        ([[1] * 10], None, "one weight for each record"),
        ([0] * 10, None, "no weight is above 0"),
        ([1] * 9 + [-1], None, "number 9 is -1"),
        ([np.nan] * 10, None, "number 0 is NaN"),
        ([np.inf] * 10, None, "number 0 is inf"),
        ([1] * 10, 0, "length must be at least 1"),
        ([1] * 10, 2**60, "length is from 1 to"),
    ],
)
def test_resample_refuses(pair, weights, length, message):
    with pytest.raises(ValueError, match=message):
        pair[1].resample(weights, length)


@pytest.mark.parametrize("options", [*SHUFFLES, {"shuffle": False}], ids=repr)
def test_by_default_a_mix_has_each_record_once(pair, options):
    loader = unspool.Loader(unspool.mix(pair), 8, **options)
    for _ in range(3):
        records = stream_of(loader)
        assert sorted(ids(records)) == [*range(30), *range(100, 110)]
        assert all(record["__source__"] == record["id"] // 100 for record in records)


@pytest.mark.parametrize("options", SHUFFLES, ids=repr)
def test_each_source_goes_on_in_the_next_epoch(pair, options):
    mixed = unspool.mix(dict(zip("ab", pair, strict=True)), {"b": 2, "a": 1}, length=18)
    loader = unspool.Loader(mixed, 6, **options)
    rounds = [ids(stream_of(loader, 5)) for _ in range(2)]
    expected = dict.fromkeys(range(30), 1) | dict.fromkeys(range(100, 110), 6)
    assert list(map(collections.Counter, rounds)) == [expected] * 2 and rounds[0] != rounds[1]


@pytest.mark.parametrize("options", SHUFFLES, ids=repr)
def test_a_source_too_light_for_one_epoch_comes_in_its_turn(pair, options):
    loader = unspool.Loader(unspool.mix(pair, [99, 1], length=10), 10, **options)
    assert sum(record["__source__"] for record in stream_of(loader, 40)) == 4


@pytest.mark.parametrize("options", [*SHUFFLES, {"shuffle": False}], ids=repr)
def test_every_rank_sees_every_source(pair, options):
    mixed = unspool.mix(pair, [1, 1], length=800)
    for rank in range(4):
        records = stream_of(unspool.Loader(mixed, 50, rank=rank, world_size=4, **options))
        assert 70 < sum(record["__source__"] for record in records) < 130


def test_one_dataset_twice_is_shuffled_twice(pair):
    records = stream_of(unspool.Loader(unspool.mix([pair[0]] * 2), 10))
    one, other = ([it["id"] for it in records if it["__source__"] == n] for n in (0, 1))
    assert one != other and sorted(one) == sorted(other) == list(range(30))


def test_a_source_without_weight_may_be_empty(pair):
    nothing = pair[1].take(0)
    for mixed in (unspool.mix([nothing, pair[0]]), unspool.mix([pair[0], nothing], [1, 0])):
        assert ids(mixed) == list(range(30))
        for options in SHUFFLES:
            assert sorted(ids(stream_of(unspool.Loader(mixed, 5, **options)))) == list(range(30))


def test_a_late_epoch_of_a_long_mix_needs_no_replay(pair):
    loader = unspool.Loader(unspool.mix(pair, [3, 1], length=2**40), 400)
    loader.load_state_dict(loader.state_dict() | {"epoch": 10**6, "position": 2**39})
    assert abs(next(iter(loader))["__source__"].sum() - 100) <= 2


@pytest.fixture
def table(tmp_path):
    def table(**columns):
        pq.write_table(pa.table(columns), path := tmp_path / f"{len(list(tmp_path.iterdir()))}")
        return unspool.open(path)

    return table


def test_the_fields_are_the_union(table):
    one = table(n=pa.array([200], pa.uint8()), x=pa.array([0.5], pa.float32()), text=["a"])
    other = table(n=pa.array([-3], pa.int8()), x=[2**24 + 1], items=[[1, 2]])
    mixed = unspool.mix([one, other])
    assert [(name, str(mixed.schema[name].dtype)) for name in ("n", "x", "__source__")] == [
        ("n", "int16"),
        ("x", "float64"),
        ("__source__", "int32"),
    ]
    assert sorted(records_of(mixed), key=lambda record: record["__source__"]) == [
        {"n": 200, "x": 0.5, "text": "a", "__source__": 0},
        {"n": -3, "x": 2**24 + 1, "items": [1, 2], "__source__": 1},
    ]


def test_lists_of_a_fixed_and_of_any_length_mix(table):
    fixed = table(x=pa.array([[1, 2]], pa.list_(pa.int32(), 2)))
    mixed = unspool.mix([fixed, table(x=[[3], [], [4, 5, 6]])])
    assert sorted(record["x"] for record in stream_of(mixed.batches(4))) == [
        [],
        [1, 2],
        [3],
        [4, 5, 6],
    ]


def test_fields_that_conflict_are_refused(table):
    def sized(size):
        return table(x=pa.array([[0] * size], pa.list_(pa.int32(), size)))

    for one, other, message in [
        (sized(2), sized(3), r"source 'a' has the shape \(2,\) where source 'b' has .*\(3,\)"),
        (table(x=[1]), sized(1), r"the shape \(\) where"),
        (table(x=[1]), table(x=["1"]), "int64 where source 'b' has str"),
    ]:
        with pytest.raises(unspool.SchemaError, match=f'"x".*{message}.*Declare them alike'):
            unspool.mix({"a": one, "b": other})


def test_class_names_that_conflict_are_refused(tmp_path):
    def labelled(*names):
        features = {"label": {"_type": "ClassLabel", "names": names}}
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        pq.write_table(pa.table({"label": [0, 1]}, metadata=metadata), tmp_path / names[0])
        return unspool.open(tmp_path / names[0])

    pets = labelled("cat", "dog")
    assert list(unspool.mix([pets, pets]).schema["label"].class_names) == ["cat", "dog"]
    with pytest.raises(unspool.SchemaError, match=r'the class "cat" where .* the class "dog"'):
        unspool.mix([pets, labelled("dog", "cat")])


def test_mix_refuses(pair):
    a, b = pair
    for arguments, error, message in [
        ((a,), TypeError, "a dict or a list"),
        (([a, "b.tar"],), TypeError, "not str"),
        (([],), ValueError, "at least one dataset"),
        (([a.take(0)],), ValueError, "a source with records"),
        ((pair, [1]), ValueError, "1 weights for 2 sources"),
        ((pair, [0, 0]), ValueError, "no weight is above 0"),
        ((pair, [1, -1]), ValueError, "number 1 is -1"),
        (({"a": a, "b": b}, {"a": 1, "c": 1}), ValueError, r"for \['a', 'c'\].*\['a', 'b'\]"),
        (({"a": a, "b": b.take(0)}, [1, 1]), ValueError, "source 'b' has a weight, but no records"),
    ]:
        with pytest.raises(error, match=message):
            unspool.mix(*arguments)


def test_selecting_comes_before_drawing(tmp_path):
    dataset = stored(tmp_path, [{"id": n, "tokens": [n]} for n in range(4)])
    drawn = {
        "mix": unspool.mix([dataset.pack_sequences("tokens", 1, cut=True)]),
        "resample": dataset.resample([1] * 4),
        "pack_sequences": dataset.pack_sequences("tokens", 1, cut=False),
    }
    later = {
        "filter": lambda it: it.filter({"id": 1}),
        "take": lambda it: it.take(1),
        "split": lambda it: it.split([0.5, 0.5]),
        "join": lambda it: it.join(dataset, "id", how="left"),
        "episodes": lambda it: it.episodes("id"),
        "windows": lambda it: it.windows({"id": [0]}, by="id"),
        "partitions": lambda it: it.partitions(2),
        "resample": lambda it: it.resample([1] * 4),
        "pack_sequences": lambda it: it.pack_sequences("tokens", 2, cut=True),
    }
    for first, second in itertools.product(drawn, later):
        with pytest.raises(ValueError, match=f"Apply {second} first, and then {first}"):
            later[second](drawn[first])


def test_a_missing_weight_is_refused(tmp_path):
    with pytest.raises(ValueError, match="a weight is missing"):
        numbered(tmp_path, 2).resample(np.ma.masked_equal([1, 2], 2))


def test_a_set_is_refused_where_order_decides(pair):
    for call in [
        lambda: unspool.mix(set(pair)),
        lambda: unspool.mix(pair, {0.9, 0.1}),
        lambda: pair[0].split({0.9, 0.1}),
    ]:
        with pytest.raises(TypeError, match="list"):
            call()
