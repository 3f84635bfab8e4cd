"""Columns whose items differ in size."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, SupportsIndex, overload

import numpy as np
from numpy.typing import NDArray

from unspool._native import pad_rows
from unspool._sparse import Sparse, regather

Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
# For items shorter than this on average, an index for each value costs less than a slice for each.
_SHORT = 64


# No `Sequence`, since PyTorch and Lightning rebuild those from their items to move a batch.
class Ragged:
    """A column whose item `i` is what record `i` would give. Items are made only when asked for.

    Attributes:
        values: All items joined along their first dimension: `uint8` for bytes and text, flat
            where other dimensions vary too, another `Ragged` where the items are lists, and one
            `Sparse` where they are sparse.
        offsets: Where each item starts in `values`, and where the last one ends.
        shapes: The shape of each item where `values` is flat, and otherwise None.
    """

    __module__ = "unspool"
    __slots__ = ("_missing", "_string", "offsets", "shapes", "values")

    def __init__(
        self,
        values: NDArray[Any] | Ragged | Sparse,
        offsets: Integers,
        shapes: Integers | None = None,
        _missing: Flags | None = None,
        _string: Callable[[bytes], Any] | None = None,
    ) -> None:
        self.values = values
        self.offsets = offsets
        self.shapes = shapes
        self._missing = _missing
        self._string = _string

    @property
    def lengths(self) -> Integers:
        """The differences of `offsets`; 0 for a missing item."""
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def missing(self) -> Flags:
        """Which items are None."""
        return np.zeros(len(self), bool) if self._missing is None else self._missing

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, index: slice | Sequence[int]) -> Ragged: ...
    @overload
    def __getitem__(self, index: SupportsIndex | NDArray[Any]) -> Any: ...
    def __getitem__(self, index: SupportsIndex | slice | Sequence[int] | NDArray[Any]) -> Any:
        """An item; or a `Ragged` of those that a slice, an array of positions or a mask picks."""
        picks: Any = index
        if isinstance(index, slice):
            return self._take(np.arange(len(self))[index])
        if isinstance(index, list | range) or getattr(index, "ndim", 0) > 0:
            picks = np.asarray(picks) if len(picks) else np.zeros(0, np.int64)
            if picks.ndim != 1:
                raise IndexError(f"positions or a mask have one dimension, not {picks.ndim}")
            # A missing value passes no comparison.
            if picks.dtype == bool and np.ma.isMaskedArray(index):
                picks = picks & ~np.ma.getmaskarray(index)
            elif np.ma.is_masked(index):
                raise IndexError("a position is missing")
            return self._take(np.arange(len(self))[picks])
        row = operator.index(picks)
        if not -len(self) <= row < len(self):
            raise IndexError(f"item {row} of {len(self)}")
        row %= len(self)
        return self._item(row, int(self.offsets[row]), int(self.offsets[row + 1]))

    def __iter__(self) -> Iterator[Any]:
        offsets = self.offsets.tolist()
        return map(self._item, range(len(self)), offsets, offsets[1:])

    index, count = Sequence.index, Sequence.count

    def tolist(self) -> list[Any]:
        """The items, as a list."""
        return list(self)

    def _item(self, row: int, start: int, end: int) -> Any:
        if self._missing is not None and self._missing[row]:
            return None
        if isinstance(self.values, Ragged):
            return [self.values[item] for item in range(start, end)]
        if isinstance(self.values, Sparse):
            return self.values._between(start, end)
        values = self.values[start:end]
        if self._string is not None:
            stored = values.tobytes()
            return stored.decode() if self._string is str else self._string(stored)
        if self.shapes is not None:
            return values.reshape(self.shapes[row])
        if type(values) is not np.ndarray:
            absent = _absent(values)
            steps = np.asarray(values)
            return (
                [None if gone else steps[i] for i, gone in enumerate(absent)]
                if absent.any()
                else steps
            )
        return values

    def _take(self, rows: Integers) -> Ragged:
        shapes = None if self.shapes is None else self.shapes[rows]
        missing = None if self._missing is None else self._missing[rows]
        values, offsets = self._gather(self.offsets[rows], self.lengths[rows])
        return Ragged(values, offsets, shapes, missing, self._string)

    def _truncated(self, length: int) -> Ragged:
        shapes, lengths = None, np.minimum(self.lengths, length)
        if self.shapes is not None:
            shapes = self.shapes.copy()
            shapes[:, 0] = np.minimum(shapes[:, 0], length)
            lengths = shapes.prod(axis=1)
        values, offsets = self._gather(self.offsets[:-1], lengths)
        return Ragged(values, offsets, shapes, self._missing, self._string)

    def _gather(self, starts: Integers, lengths: Integers) -> tuple[Any, Integers]:
        """These stretches of `values` joined, with their offsets."""
        if isinstance(self.values, Ragged | Sparse):
            offsets, items = regather(starts, lengths)
            return self.values._take(items), offsets
        if lengths.sum() < _SHORT * len(lengths):
            offsets, items = regather(starts, lengths)
            return self.values[items], offsets
        offsets = np.concatenate([np.zeros(1, np.int64), np.cumsum(lengths)])
        bounds = zip(starts.tolist(), (starts + lengths).tolist(), strict=True)
        join: Any = np.concatenate if type(self.values) is np.ndarray else np.ma.concatenate
        return join([self.values[:0], *(self.values[start:end] for start, end in bounds)]), offsets

    def pad(
        self, value: Any = 0, length: int | None = None, *, truncate: bool = False
    ) -> tuple[NDArray[Any], Flags]:
        """Pad the items to one shape.

        Args:
            value: What fills the gaps. It must fit the dtype.
            length: The size of the first dimension; by default the longest item's.
            truncate: Keep only the start of an item that is longer than `length`.

        Returns:
            The padded array, and a mask over the batch and the dimensions that vary that is true
            for real entries. Bytes and text are padded as `uint8`.

        Raises:
            ValueError: An item is longer than `length`, and `truncate` is not set.
        """
        if length is not None and length < 0:
            raise ValueError(f"length cannot be {length}")
        sizes = self.lengths[:, None] if self.shapes is None else self.shapes
        shape = sizes.max(axis=0, initial=0).tolist()
        if length is not None:
            if length < shape[0] and truncate:
                return self._truncated(length).pad(value, length)
            if length < shape[0]:
                raise ValueError(
                    f"an item of length {shape[0]} does not fit length={length}. "
                    "Cut it with truncate=True"
                )
            shape[0] = length
        if (
            self.shapes is None
            and type(self.values) is np.ndarray
            and not self.values.dtype.hasobject
        ):
            return _padded_rows(self.values, self.offsets, shape[0], value)
        mask = np.ones((len(self), *shape), bool)
        for axis, places in enumerate(np.indices(shape, sparse=True)):
            mask &= places < sizes[:, axis].reshape(-1, *[1] * len(shape))
        inner: Flags | None
        if isinstance(self.values, Ragged):
            values, inner = self.values.pad(value)
        elif isinstance(self.values, Sparse):
            values, inner = self.values.to_dense(), None
        else:
            values = np.asarray(self.values)
            inner = None if type(self.values) is np.ndarray else ~_absent(self.values)
        padded = np.full(mask.shape + values.shape[1:], _fitted(value, values.dtype))
        padded[mask] = values
        if inner is not None:
            outer, mask = mask, np.zeros(mask.shape + inner.shape[1:], bool)
            mask[outer] = inner
            padded[~mask] = value
        return padded, mask

    def __repr__(self) -> str:
        leaf = self
        while isinstance(leaf.values, Ragged):
            leaf = leaf.values
        dtype = leaf._string.__name__ if leaf._string else leaf.values.dtype
        lengths = np.array2string(self.lengths, separator=", ", threshold=8)
        return f"<Ragged: {len(self)} items of {dtype}, lengths {lengths}>"


def _padded_rows(
    values: NDArray[Any], offsets: Integers, length: int, value: Any
) -> tuple[NDArray[Any], Flags]:
    mask = np.zeros((len(offsets) - 1, length), bool)
    shape = mask.shape + values.shape[1:]
    if type(value) is int and value == 0:
        padded = np.zeros(shape, values.dtype)
    else:
        padded = np.full(shape, _fitted(value, values.dtype))
    offsets = np.ascontiguousarray(offsets, np.int64)
    pad_rows(values.ravel().view(np.uint8), offsets, padded.ravel().view(np.uint8), mask.ravel())
    return padded, mask


def _fitted(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    if isinstance(value, str | bytes):
        raise TypeError(f"the padding is a number, also for bytes and text, not {value!r}")
    with np.errstate(invalid="ignore"):
        fitted = np.asarray(value).astype(dtype)
    if dtype.kind in "biu" and np.any(fitted != np.asarray(value)):
        raise ValueError(f"the padding {value!r} does not fit {dtype}")
    return fitted


def _absent(rows: NDArray[Any]) -> Flags:
    """The masked rows of a `MaskedArray`."""
    return np.asarray(np.ma.getmaskarray(rows).any(axis=tuple(range(1, rows.ndim))))


def rows(name: str, column: Any) -> Any:
    """Each record's value in the column of a batch."""
    if isinstance(column, np.ma.MaskedArray) and column.ndim > 0:
        gone: Any = np.ma.getmaskarray(column).all(axis=tuple(range(1, column.ndim)))
        return [None if gone[row] else column[row] for row in range(len(column))]
    if isinstance(column, str | bytes | dict) or not np.iterable(column):
        raise TypeError(f"{name!r} is no column: a batch has a value for each record")
    return column


def masked(values: NDArray[Any], missing: Flags) -> NDArray[Any]:
    """`values` with the rows in `missing` masked."""
    if values.ndim > 1:
        missing = np.repeat(missing, values[0].size).reshape(values.shape)
    return np.ma.MaskedArray(values, missing)
