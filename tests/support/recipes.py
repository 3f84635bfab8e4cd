"""A plain Python model of the recipes, and small datasets in each container to apply them to.

What selects is a list of records. What draws has no order that can be foreseen, so its model
checks a stream of records instead.
"""

import collections
import io
import itertools
import operator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import tars
import unspool
from helpers import COMPRESS, example, frames, ints, plain, unbatch

CONTAINERS = ["tfrecord", "tfrecord.gz", "parquet", "tar"]
COMPARE = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda value, values: value in values,
    "not in": lambda value, values: value not in values,
}


def npy(value):
    np.save(file := io.BytesIO(), np.array(value, np.int64))
    return file.getvalue()


def content(container, records, lists):
    if container == "parquet":
        types = {name: pa.list_(pa.int64()) if is_list else pa.int64() for name, is_list in lists}
        table = pa.Table.from_pylist(records, pa.schema(types))
        pq.write_table(table, file := io.BytesIO(), row_group_size=max(3, len(records) // 3))
        return file.getvalue()
    records = list(map(present, records))
    if container == "tar":
        return tars.archive(
            [(f"s{n}.{k}.npy", npy(v)) for n, it in enumerate(records) for k, v in it.items()]
        )
    data = frames(
        example({k: ints(*np.ravel(v).tolist()) for k, v in it.items()}) for it in records
    )
    return COMPRESS["gzip" if container.endswith("gz") else "plain"](data)


def stored(folder, records, container="tfrecord", files=1, dtype="int64", **options):
    """A dataset of these records, whose values are integers, lists of them, or None."""
    folder.mkdir(parents=True, exist_ok=True)
    lists = [(name, any(isinstance(it[name], list) for it in records)) for name in records[0]]
    files = min(files, len(records))
    ends = [len(records) * n * (n + 1) // (files * (files + 1)) for n in range(files + 1)]
    paths = []
    for start, stop in itertools.pairwise(sorted(set(ends))):
        paths.append(folder / f"{len(paths)}.{container}")
        paths[-1].write_bytes(content(container, records[start:stop], lists))
    ending = ".npy" if container == "tar" else ""
    fields = {
        name: unspool.tensor(
            name + ending, dtype=dtype, shape=(None,) if is_list else (), default=None
        )
        for name, is_list in lists
    }
    return unspool.open(paths, fields, **options)


def numbered(folder, count, start=0, **options):
    return stored(folder, [{"id": n} for n in range(start, start + count)], **options)


def present(record):
    return {name: value for name, value in record.items() if value is not None}


def records_of(dataset):
    return [present(plain(record)) for record in dataset]


def stream_of(loader, loops=1):
    return [present(record) for _ in range(loops) for record in unbatch(loader)]


def frozen(record):
    return repr(sorted(record.items()))


def counted(records):
    return collections.Counter(map(frozen, records))


def chunks(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


def check_counts(found, an_epoch, epochs, slack):
    assert set(found) <= set(an_epoch)
    for item, count in an_epoch.items():
        assert abs(found[item] - count * epochs) <= count * slack, (item, found[item], epochs)


@dataclass
class Selected:
    """`gaps` says for each record whether it does not follow the one before it in the files."""

    records: list
    gaps: list

    @classmethod
    def of(cls, records):
        return cls(list(map(present, records)), [False] * len(records))

    def __len__(self):
        return len(self.records)

    def take(self, positions):
        pairs = itertools.pairwise([-1, *positions])
        gaps = [self.gaps[n] or n != before + 1 for before, n in pairs]
        return Selected([self.records[n] for n in positions], gaps)

    def filter(self, name, comparison, wanted):
        def passes(value):
            if value is None:
                return (comparison, wanted) == ("==", None) or (
                    comparison == "in" and None in wanted
                )
            return COMPARE[comparison](value, wanted)

        return self.take([n for n, it in enumerate(self.records) if passes(it.get(name))])

    def split(self, parts, together):
        """Checks the parts that were found, and gives their models."""
        assert all(parts)
        assert counted(itertools.chain(*parts)) == counted(self.records)
        keys = [set(map(together, part)) for part in parts] if together else []
        assert sum(map(len, keys)) == len(set().union(*keys))
        models = []
        for part in parts:
            rest = iter(enumerate(self.records))
            models.append(self.take([next(n for n, it in rest if it == record) for record in part]))
        return models

    def join(self, other, name, other_name, how):
        partners = {it[other_name]: it for it in other}
        has_partner = [n for n, it in enumerate(self.records) if it.get(name) in partners]
        left = self if how == "left" else self.take(has_partner)
        records = [it | partners.get(it.get(name), {}) for it in left.records]
        return Selected(records, left.gaps)

    def runs(self, by):
        stretches = list(itertools.accumulate(map(int, self.gaps)))
        runs = itertools.groupby(range(len(self)), lambda n: (self.records[n][by], stretches[n]))
        return [[self.records[n] for n in run] for _, run in runs]

    def episodes(self, by):
        return Selected.of(
            [{name: [step[name] for step in run] for name in run[0]} for run in self.runs(by)]
        )

    def windows(self, offsets, by):
        if by is None:
            runs = [
                [
                    {k: v[step] if isinstance(v, list) else v for k, v in episode.items()}
                    for step in range(len(episode["id"]))
                ]
                for episode in self.records
            ]
        else:
            runs = self.runs(by)
        records = []
        for run in runs:
            for step, own in enumerate(run):
                records.append(own | {"__step__": step})
                for name, around in offsets.items():
                    at = range(len(run)) if around is None else [step + it for it in around]
                    records[-1][name] = [run[min(max(n, 0), len(run) - 1)][name] for n in at]
                    if around is not None:
                        records[-1][f"{name}/valid"] = [0 <= n < len(run) for n in at]
        return Selected.of(records)

    def check(self, stream, lanes=1, in_order=False):
        """`stream` is the start of epoch after epoch. With `lanes`, each may be a little ahead."""
        if lanes > 1:
            return check_counts(counted(stream), counted(self.records), len(stream) / len(self), 2)
        for epoch in chunks(stream, len(self)):
            assert counted(epoch) <= counted(self.records)
            assert not in_order or epoch == self.records[: len(epoch)]


@dataclass
class Resampled:
    records: list
    weights: list
    length: int

    def __len__(self):
        return self.length

    def check(self, stream, lanes=1, in_order=False):
        possible = counted(itertools.compress(self.records, self.weights))
        assert set(counted(stream)) <= set(possible)
        expected, keys = collections.Counter(), list(map(frozen, self.records))
        for key, weight in zip(keys, self.weights, strict=True):
            expected[key] += weight / sum(self.weights) * self.length
        for epoch in chunks(stream, len(self))[: len(stream) // len(self) * (lanes == 1)]:
            found = counted(epoch)
            assert all(abs(found[key] - expected[key]) < 2 * keys.count(key) for key in keys)


@dataclass
class Packed:
    """No two documents share a token, but for repeats of a whole one and the separator."""

    records: list
    length: int
    cut: bool
    separators: dict | None
    pads: dict
    rows: int

    def __len__(self):
        return self.rows

    def documents(self):
        """Each as a list with a tuple for each token: its values in all fields."""
        ending = [tuple(self.separators.values())] if self.separators else []
        documents = []
        for record in self.records:
            tokens = list(zip(*(record[name] for name in self.pads), strict=True))
            documents.append((tokens + ending)[: None if self.cut else self.length])
        return [tuple(it) for it in documents if it]

    def segments(self, row):
        assert set(row) == {*self.pads, "__segment__", "__position__"}
        assert {len(values) for values in row.values()} == {self.length}
        used = sum(map(bool, row["__segment__"]))
        sizes = [len(list(run)) for _, run in itertools.groupby(row["__segment__"][:used])]
        padding = [0] * (self.length - used)
        numbers = [n for n, size in enumerate(sizes, 1) for _ in range(size)]
        assert row["__segment__"] == numbers + padding
        assert row["__position__"] == [n for size in sizes for n in range(size)] + padding
        tokens = list(zip(*(row[name] for name in self.pads), strict=True))
        assert tokens[used:] == [tuple(self.pads.values())] * len(padding)
        ends = itertools.accumulate(sizes, initial=0)
        return [tuple(tokens[start:stop]) for start, stop in itertools.pairwise(ends)]

    def check(self, stream, lanes=1, in_order=False):
        documents, rows = self.documents(), list(map(self.segments, stream))
        tokens = collections.Counter(itertools.chain(*documents))
        if self.cut:
            assert len(self) == -(-tokens.total() // self.length)
            parts = {it[n : n + k + 1] for it in documents for n, k in self.stretches(len(it))}
        assert set(itertools.chain(*rows)) <= (parts if self.cut else set(documents))

        def tokens_of(rows):
            return [token for row in rows for segment in row for token in segment]

        if lanes > 1:
            found = collections.Counter(tokens_of(rows))
            return check_counts(found, tokens, len(stream) / len(self), 2)
        for epoch in chunks(rows, len(self)):
            found = tokens_of(epoch)
            assert collections.Counter(found) <= tokens
            assert len(epoch) < len(self) or len(found) == tokens.total()
            if self.cut and in_order:
                assert found == list(itertools.chain(*documents))[: len(epoch) * self.length]

    def stretches(self, size):
        return itertools.product(range(size), range(self.length))


@dataclass
class Mixed:
    """`source_of` tells a record's source from its values, since a mix around has `__source__`."""

    sources: list
    weights: list
    length: int
    source_of: object

    def __len__(self):
        return self.length

    def check(self, stream, lanes=1, in_order=False):
        if in_order and len(stream) > len(self):
            # Without a shuffle there is only epoch 0.
            assert stream[len(self) :] == stream[: -len(self)]
            stream = stream[: len(self)]
        numbers = [it["__source__"] if "__source__" in it else self.source_of(it) for it in stream]
        for number, (source, weight) in enumerate(zip(self.sources, self.weights, strict=True)):
            is_its = [it == number for it in numbers]
            ahead = np.cumsum([0, *(np.array(is_its) - weight / sum(self.weights))])
            assert np.abs(ahead).max() <= 2 * lanes + 1e-9, (number, numbers)
            drawn = [
                present(it | {"__source__": None}) for it in itertools.compress(stream, is_its)
            ]
            source.check(drawn, lanes, in_order)
