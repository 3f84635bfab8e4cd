"""Datasets that are made of others in place. The engine does the work; this checks arguments."""

from __future__ import annotations

import json
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from unspool import _native, _progress
from unspool._dataset import Dataset, _in_order, _positive
from unspool._declarations import to_json
from unspool._errors import Error
from unspool._indexed import check_seed

Names = str | Iterable[str]
# The operations of the engine that make a pass.
_PASSES = ("filter", "split", "join", "episodes", "windows", "pack_sequences")
_MOST = 2**63 - 1


class Recipe(Dataset):
    """What an operation gave. It is pickled as that operation, whose pass is kept."""

    _native: Any

    def __init__(
        self, native: _native.Recipe, sources: Sequence[Dataset], call: tuple[Any, ...], part: int
    ) -> None:
        self._native, self._sources, self._call, self._part = native, sources, call, part

    @property
    def _is_pipe(self) -> bool:
        return False

    def _filtered(self, conditions: tuple[_native.Filter, ...]) -> Dataset:
        return _apply([self], "filter", *conditions)[0]

    def partitions(self, n: int) -> list[Dataset]:
        total = self.count()
        count = min(_positive("n", n), max(1, total))
        ends = [total * part // count for part in range(count + 1)]
        return [_apply([self], "part", *ends[part : part + 2])[0] for part in range(count)]

    def __reduce__(self) -> tuple[Any, ...]:
        made = (self._sources, self._call, self._part)
        return _unpickle, (*made, self._native.fingerprint(), self._seeded.next_pass())


def _unpickle(
    sources: Sequence[Dataset], call: tuple[Any, ...], part: int, fingerprint: str, seed: int
) -> Recipe:
    native = _apply(sources, *call)[part]._native
    if native.fingerprint() != fingerprint:
        raise Error("the data has changed since this recipe was made. Open the dataset again")
    return Recipe(native.seeded(seed), sources, call, part)


def _apply(sources: Sequence[Dataset], name: str, *arguments: Any) -> list[Recipe]:
    """What an operation of the engine gives: one recipe, or the parts of a split."""
    for source in sources:
        if not isinstance(source, Dataset):
            raise TypeError(f"{name} takes what unspool.open gave, not {type(source).__name__}")
    read = list(sources)
    if name == "take_range" and not isinstance(read[0], Recipe):
        # The first records of a large dataset need no index of the rest.
        with _progress.showing(_progress.indexing) as progress:
            read[0] = Dataset(read[0]._native.head(arguments[1], progress), {})
    indexed = [source.indexed() for source in read]
    first, *others = (_native.Recipe(it._native) for it in indexed)
    if name == "mix":
        names, *rest = arguments
        made: Any = _native.Recipe.mix(list(zip(names, [first, *others], strict=True)), *rest)
    elif name in _PASSES:
        with _progress.showing(_progress.reading) as progress:
            made = getattr(first, name)(progress, *arguments, *others)
    else:
        made = getattr(first, name)(*arguments)
    for it in indexed:
        it._warn_of_skipped()
    parts = made if name == "split" else [made]
    return [Recipe(it, sources, (name, *arguments), part) for part, it in enumerate(parts)]


def _names(names: Names | None) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else _in_order(names)


def _length(length: int | None) -> int | None:
    return None if length is None else _positive("length", length)


def take(dataset: Dataset, which: Any) -> Dataset:
    import numpy as np

    if isinstance(which, bool | np.bool_):
        raise TypeError("take takes a count, a slice, positions or a mask, not a bool")
    if not isinstance(which, slice | Iterable) or getattr(which, "ndim", 1) == 0:
        if operator.index(which) < 0:
            raise ValueError(f"take cannot take {which} records; the last are slice({which}, None)")
        which = slice(which)
    if isinstance(which, slice):
        is_plain = all(it is None or it >= 0 for it in (which.start, which.stop))
        is_plain &= which.step in (None, 1)
        steps = range(_MOST if is_plain else len(dataset.indexed()))[which]
        if steps.step == 1 or len(steps) < 2:
            start = max(0, steps.start)
            return _apply([dataset], "take_range", start, start + len(steps))[0]
        which = np.arange(steps.start, steps.stop, steps.step)
    if np.ma.is_masked(which):
        if which.dtype != bool:
            raise IndexError("a position is missing")
        # A missing value passes no comparison.
        which = which.filled(False)
    array = np.asarray(which if hasattr(which, "__array__") else list(which))
    if array.ndim != 1 or (array.dtype.kind not in "biu" and array.size):
        raise TypeError(
            f"positions are a list of integers or a mask, not {array.dtype} of {array.shape}"
        )
    if array.dtype.kind == "b":
        return _apply([dataset], "take_mask", array.astype(np.uint8))[0]
    count = len(dataset.indexed())
    if (outside := array[(array < -count) | (array >= count)]).size:
        raise IndexError(f"there is no record {outside[0]} among {count}")
    positions = array.astype(np.int64) % max(1, count)
    return _apply([dataset], "take_positions", positions.view(np.uint64))[0]


def split(
    dataset: Dataset, fractions: Iterable[float], seed: int, by: Names | None
) -> list[Dataset]:
    if not isinstance(fractions, Iterable) or isinstance(
        fractions, str | Mapping | set | frozenset
    ):
        raise TypeError(f"split takes a list of fractions, such as [0.95, 0.05], not {fractions!r}")
    names = _names(by)
    if by is not None and not names:
        raise ValueError("by names at least one field; by=None splits the records at random")
    return [*_apply([dataset], "split", list(map(float, fractions)), check_seed(seed), names)]


def join(dataset: Dataset, other: Dataset, on: Names | Mapping[str, str], how: str) -> Dataset:
    if how not in ("inner", "left"):
        raise ValueError(f'how is "inner" or "left", not {how!r}')
    pairs = list(on.items()) if isinstance(on, Mapping) else [(name, name) for name in _names(on)]
    return _apply([dataset, other], "join", pairs, how == "left")[0]


def resample(dataset: Dataset, weights: Any, length: int | None) -> Dataset:
    import numpy as np

    if np.ma.is_masked(weights):
        raise ValueError("a weight is missing. Choose one for those, as in weights.filled(0)")
    array = np.array(weights if hasattr(weights, "__array__") else list(weights), np.float64)
    if array.ndim != 1:
        raise ValueError(f"there is one weight for each record, not an array of {array.shape}")
    return _apply([dataset], "resample", array, _length(length))[0]


def episodes(dataset: Dataset, by: Names) -> Dataset:
    return _apply([dataset], "episodes", _names(by))[0]


def windows(
    dataset: Dataset, offsets: Mapping[str, Iterable[int] | None], by: Names | None
) -> Dataset:
    if not isinstance(offsets, Mapping):
        raise TypeError('windows takes a dict from names to offsets, such as {"action": range(16)}')
    named = []
    for name, steps in offsets.items():
        if steps is not None and not isinstance(steps, Iterable):
            raise TypeError(
                f"the offsets of {name!r} are a list or a range, such as range({steps!r})"
            )
        named.append((name, None if steps is None else list(map(operator.index, steps))))
    return _apply([dataset], "windows", named, _names(by))[0]


def pack_sequences(
    dataset: Dataset,
    fields: Names,
    length: int,
    cut: bool,
    truncate: bool,
    separator: Any,
    pad: Any,
) -> Dataset:
    names = _names(fields)

    def for_each(argument: str, value: Any) -> list[object]:
        if not isinstance(value, Mapping) and len(names) <= 1:
            return [to_json(value)]
        if not isinstance(value, Mapping) or set(value) != set(names):
            raise ValueError(
                f"{argument} is a dict with a value for each of {names}, not {value!r}"
            )
        return [to_json(value[name]) for name in names]

    separators = None if separator is None else for_each("separator", separator)
    pads = [0] * len(names) if type(pad) is int and pad == 0 else for_each("pad", pad)
    arguments = (names, _positive("length", length), bool(cut), bool(truncate))
    return _apply([dataset], "pack_sequences", *arguments, json.dumps([separators, pads]))[0]


def mix(
    datasets: Mapping[str, Dataset] | Iterable[Dataset],
    weights: Mapping[str, float] | Iterable[float] | None = None,
    *,
    length: int | None = None,
) -> Dataset:
    """Records of several datasets, in proportions that hold over any stretch of the order.

    Each source is shuffled by itself, starts over when it runs out, and goes on in the next epoch
    where it stopped. The fields are those of all sources, and `__source__`, the source's number.

    Args:
        datasets: A dict or a list. Their formats may differ.
        weights: Each source's share of the records, likewise. By default their sizes.
        length: The records in an epoch. By default the sum of the sizes.
    """
    if isinstance(datasets, Dataset | set | frozenset):
        raise TypeError("mix takes a dict or a list of datasets")
    if isinstance(weights, set | frozenset):
        raise TypeError("the weights are a dict or a list, since a set has no order")
    named: Mapping[Any, Dataset] = (
        datasets if isinstance(datasets, Mapping) else dict(enumerate(datasets))
    )
    if not named:
        raise ValueError("a mix needs at least one dataset")
    if isinstance(weights, Mapping):
        if set(weights) != set(named):
            raise ValueError(
                f"the weights are for {list(weights)}, and the sources are {list(named)}"
            )
        weights = [weights[name] for name in named]
    shares = None if weights is None else list(map(float, weights))
    names = [f"source {name!r}" for name in named]
    return _apply(list(named.values()), "mix", names, shares, _length(length))[0]
