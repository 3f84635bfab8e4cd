"""Operations composed at random, against the model in `support/recipes.py`."""

import itertools
import json
import os
import pickle
import random

import numpy as np
import pyarrow as pa
import pytest

import unspool
from helpers import plain, unbatch
from recipes import (
    COMPARE,
    CONTAINERS,
    Mixed,
    Packed,
    Resampled,
    Selected,
    counted,
    present,
    records_of,
    stored,
    stream_of,
)

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

# For a longer search: RECIPE_SEEDS=1000:3000
SEEDS = range(*map(int, os.environ.get("RECIPE_SEEDS", "0:120").split(":")))
# Ids and tokens tell their file set: id // IDS, and token // (IDS * TOKENS).
IDS, TOKENS = 100, 100


class Composer:
    """Each method gives a dataset and its model. Operations are printed, for a test that fails."""

    def __init__(self, seed, folder):
        self.random, self.folder, self.made = random.Random(seed), folder, 0

    def chance(self, probability):
        return self.random.random() < probability

    def apply(self, dataset, name, *arguments, **options):
        print(" ", name, *(it for it in arguments if not isinstance(it, unspool.Dataset)), options)
        return getattr(dataset, name)(*arguments, **options)

    def store(self, records):
        self.made += 1
        choose = self.random.choice
        layout = choose(CONTAINERS), choose([1, 2, 3, 4]), choose(["int64", "int64", "int32"])
        print(len(records), "records:", *layout)
        return stored(self.folder / str(self.made), records, *layout, threads=choose([1, 2]))

    def files(self, has_tokens, has_gaps):
        choose, first = self.random.choice, (self.made + 1) * IDS
        records, episode = [], 0
        for number in range(first, first + choose([1, 2, 5, 12, 17, 24, 31])):
            episode = choose([episode] * 8 + [episode + 1] * 3 + [0])
            records.append({"id": number, "episode": episode, "score": self.random.randrange(6)})
            if has_tokens:
                tokens = [number * TOKENS + n for n in range(choose([0, 1, 2, 3, 4, 5, 7, 8, 29]))]
                records[-1] |= {"tokens": tokens, "labels": [-it for it in tokens]}
            if has_gaps and number > first and self.chance(0.2):
                records[-1]["score"] = None
        return self.store(records), Selected.of(records)

    def filter(self, dataset, model):
        names = [it for it in ("id", "episode", "score", "__step__") if is_scalar(model, it)]
        name, comparison = self.random.choice(names), self.random.choice(list(COMPARE))
        values = [self.random.choice(model.records).get(name) for _ in range(4)]
        wanted = values if comparison.endswith("in") else values[0]
        if wanted is None and comparison not in ("==", "!="):
            wanted = 2
        filtered = self.apply(dataset, "filter", [(name, comparison, wanted)])
        return filtered, model.filter(name, comparison, wanted)

    def take(self, dataset, model):
        count, pick = len(model), self.random.randrange
        ends = [None, *range(-count - 1, count + 2)]
        which = self.random.choice(
            [
                pick(count + 3),
                slice(*self.random.choices(ends, k=2), self.random.choice([None, 1, 2, -1])),
                [pick(-count, count) for _ in range(pick(count + 5))],
                np.array([self.chance(0.8) for _ in range(count)]),
            ]
        )
        positions = np.arange(count)[slice(which) if isinstance(which, int) else which]
        return self.apply(dataset, "take", which), model.take(positions.tolist())

    def split(self, dataset, model):
        if len(counted(model.records)) < len(model):
            return dataset, model
        fractions = self.random.choice([[0.5, 0.5], [0.8, 0.2], [0.5, 0.25, 0.25]])
        by = self.random.choice([None, "episode"]) if is_scalar(model, "episode") else None
        try:
            parts = self.apply(dataset, "split", fractions, seed=self.random.randrange(9), by=by)
        except (ValueError, unspool.Error) as error:
            assert "empty" in str(error)
            assert by or "__step__" in model.records[0] or len(model) * min(fractions) < 1
            return dataset, model
        models = model.split(list(map(records_of, parts)), by and (lambda it: it[by]))
        if not by and "__step__" not in model.records[0]:
            for part, fraction in zip(models, fractions, strict=True):
                assert abs(len(part) - fraction * len(model)) <= 1
        return self.random.choice(list(zip(parts, models, strict=True)))

    def join(self, dataset, model, hows=("inner", "left")):
        name = self.random.choice(["id", "episode"])
        keys = [key for key in sorted({it[name] for it in model.records}) if self.chance(0.8)]
        keys = self.random.sample([*keys, 77], len(keys) + 1)
        right = self.random.choice([name, f"key{self.made}"])
        other = [{right: key, f"joined{self.made}": 3 * key + 1} for key in keys]
        how = self.random.choice(hows)
        joined = self.apply(dataset, "join", self.store(other), on={name: right}, how=how)
        return joined, model.join(other, name, right, how)

    def inner_join(self, dataset, model):
        return self.join(dataset, model, ["inner"])

    def some(self, made, operations):
        """Up to three of these, but none that leaves nothing."""
        for operation in self.random.choices(operations, k=self.random.choice([0, 1, 1, 2, 3])):
            dataset, model = operation(*made)
            assert records_of(dataset) == model.records
            assert dataset.count() == len(model)
            made = (dataset, model) if model else made
        return made

    def selected(self, has_tokens=True):
        return self.some(
            self.files(has_tokens, True), [self.filter, self.take, self.split, self.join]
        )

    def steps(self):
        selecting = [self.filter, self.take, self.split]
        dataset, model = self.some(self.files(False, False), [*selecting, self.inner_join])
        by = "episode"
        if self.chance(0.5):
            made = self.apply(dataset, "episodes", by), model.episodes(by)
            (dataset, model), by = self.some(made, [self.take, self.split]), None
            if self.chance(0.3):
                return dataset, model
        offsets = {"score": self.random.choice([range(-1, 1), range(4), [2, -3, 2], None])}
        made = self.apply(dataset, "windows", offsets, by=by), model.windows(offsets, by)
        return self.some(made, [*selecting, self.join])

    def resampled(self, has_steps):
        dataset, model = self.steps() if has_steps else self.selected()
        weights = [1, *self.random.choices([0, 0.5, 1, 7], k=len(model) - 1)]
        self.random.shuffle(weights)
        length = self.random.choice([None, 1, 9, 40])
        resampled = self.apply(dataset, "resample", weights, length)
        return resampled, Resampled(model.records, weights, length or len(model))

    def packed(self, length):
        mark = (self.made + 1) * IDS * TOKENS + IDS * TOKENS - 1
        dataset, model = self.selected()
        names = self.random.choice([["tokens"], ["tokens", "labels"]])
        pads = {name: mark - n for n, name in enumerate(names)}
        separators = {name: pad - 2 for name, pad in pads.items()}
        if any(it["tokens"] for it in model.records) and self.chance(0.5):
            separators = None
        cut = self.chance(0.6)
        options = {"cut": cut, "truncate": not cut, "separator": separators, "pad": pads}
        rows = self.apply(dataset, "pack_sequences", names, length, **options)
        return rows, Packed(model.records, length, cut, separators, pads, rows.count())

    def mixed(self, source, depth=0):
        datasets, models, ends = [], [], []
        for _ in range(self.random.choice([1, 2, 2, 3, 5 - 3 * depth])):
            is_nested = depth == 0 and self.chance(0.2)
            dataset, model = self.mixed(source, 1) if is_nested else source()
            datasets, models, ends = [*datasets, dataset], [*models, model], [*ends, self.made]
        weights = [self.random.choice([0.1, 1, 1, 2, 3.7]) for _ in models]
        weights = self.random.choice([None, weights, weights])
        length = self.random.choice([None, 3, 20, 37])
        sizes = list(map(len, models))

        def source_of(record):
            made = np.ravel(record["id"])[0] if "id" in record else record["tokens"][0] // TOKENS
            return sum(end < made // IDS for end in ends)

        print("mix", sizes, weights, length)
        mixed = unspool.mix(datasets, weights, length=length)
        return mixed, Mixed(models, weights or sizes, length or sum(sizes), source_of)

    def any(self):
        length = self.random.choice([2, 5, 8, 16])

        def records():
            has_tokens = self.chance(0.7)
            return self.resampled(False) if self.chance(0.3) else self.selected(has_tokens)

        kinds = [
            self.selected,
            self.steps,
            self.steps,
            lambda: self.resampled(self.chance(0.4)),
            lambda: self.packed(length),
            lambda: self.packed(length),
            lambda: self.mixed(records),
            lambda: self.mixed(lambda: self.packed(length)),
        ]
        return self.random.choice(kinds)()


def is_scalar(model, name):
    return any(isinstance(record.get(name), int) for record in model.records)


def check_readers(dataset, model, folder, choose):
    records = records_of(dataset)
    assert len(records) == dataset.count() == len(model)
    model.check(records, in_order=True)
    assert stream_of(dataset.batches(choose([1, 3, 100]))) == records
    indexed = dataset.indexed()
    positions = [choose(range(len(records))) for _ in range(9)]
    assert stream_of([indexed[positions]]) == [records[n] for n in positions]
    assert present(plain(pickle.loads(pickle.dumps(indexed))[-1])) == records[-1]
    assert list(map(present, pa.table(dataset).to_pylist())) == records
    assert records_of(pickle.loads(pickle.dumps(dataset))) == records
    if isinstance(model, Selected):
        assert records_of(itertools.chain(*dataset.partitions(3))) == records
    unspool.write(folder / "written.parquet", dataset)
    assert records_of(unspool.open(folder / "written.parquet")) == records
    assert stream_of(unspool.Loader(dataset, 4, shuffle=False)) == records


def steps_of(loaders, done=0):
    """The records of each step of one loop, in the order of their positions, from `done` on."""
    turn = done % len(loaders)
    loaders = loaders[turn:] + loaders[:turn]
    for batches in zip(*loaders, strict=True):
        ranks = [unbatch([batch]) for batch in batches]
        step = [it for row in itertools.zip_longest(*ranks) for it in row if it]
        yield [present(it) for it in step if it.pop("__valid__", True)]


def on_ranks(data, world_size, *arguments, state=None, **options):
    loaders = [
        unspool.Loader(data, *arguments, rank=rank, world_size=world_size, **options)
        for rank in range(world_size)
    ]
    for loader in loaders if state else []:
        loader.load_state_dict(json.loads(state))
    return loaders


def run(loaders, loops):
    """The stream, and for each step the state after it and how far the stream was."""
    stream, states = [], []
    for _ in range(loops):
        for step in steps_of(loaders):
            stream += step
            (state,) = {json.dumps(loader.state_dict()) for loader in loaders}
            states.append((state, len(stream)))
    return stream, states


def check_resuming(data, stream, states, choose, *arguments, **options):
    for state, done in states:
        loaders = on_ranks(data, choose([1, 2, 3]), *arguments, state=state, **options)
        position = done if "steps" in options else done % len(data)
        rest = list(itertools.chain(*itertools.islice(steps_of(loaders, position), 2)))
        assert rest and rest[: len(stream) - done] == stream[done : done + len(rest)]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_composition_is_what_the_model_says(seed, tmp_path):
    composer = Composer(seed, tmp_path)
    dataset, model = composer.any()
    choose, data = composer.random.choice, dataset.indexed()
    check_readers(dataset, model, tmp_path, choose)

    shuffle, lanes = choose([(False, 1), ("full", 1), *(("block", n) for n in (1, 2, 3, 6))])
    options = {"shuffle": shuffle, "seed": seed, "lanes": lanes if shuffle == "block" else None}
    world_size, size = choose([1, 2, 3]), choose([1, 2, 5]) + len(model) // 12
    print(options, world_size, "ranks of", size)
    # Only the sources of a mix have epochs that end inside the loader's.
    lanes = lanes if isinstance(model, Mixed) else 1

    stream, states = run(on_ranks(data, world_size, size, last="pad", **options), 3)
    assert len(stream) == 3 * len(model)
    epoch = stream[: len(model)]
    model.check(stream, lanes, not shuffle)
    check_resuming(data, stream, states[: len(states) * 2 // 3], choose, 3, last="pad", **options)

    steps = 1 + len(model) // (size * world_size) * 2 // 3
    stream, states = run(on_ranks(data, world_size, size, steps=steps, **options), 4)
    assert len(stream) == 4 * steps * size * world_size
    model.check(stream, lanes, not shuffle)
    check_resuming(data, stream, states[: 2 * steps], choose, 3, steps=steps, **options)

    if "id" in dataset.schema and dataset.schema["id"].shape in [(), (None,)]:
        by_tokens = "tokens" in dataset.schema and not isinstance(model, Mixed)
        name, budget = ("tokens", 30) if by_tokens else ("id", 3 * IDS * (composer.made + 1))
        options |= {"budget": budget, "length_of": name, "last": "pad"}
        check_budget(data, model, epoch, world_size, choose, options)


def check_budget(data, model, epoch, world_size, choose, options):
    stream, states = run(on_ranks(data, world_size, **options), 1)
    assert len(stream) == len(model)
    if isinstance(model, Mixed):
        assert counted(stream) == counted(epoch)
    else:
        model.check(stream)
    for state, done in states[:-1]:
        rest, _ = run(on_ranks(data, choose([1, 2, 3]), state=state, **options), 1)
        assert counted(rest) == counted(stream[done:])
