"""Iterators that say that their dicts are batches, and the records in a batch."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from unspool._dataset import Dataset
    from unspool._loader import Loader

VALID = "__valid__"


class Batches(Iterator[Any]):
    """Nothing else tells a batch from a record whose values are arrays.

    Attributes:
        whole: What to write in its place, as long as no batch was taken.
    """

    __slots__ = ("_batches", "whole")

    def __init__(self, batches: Iterator[Any], whole: Dataset | Loader | None = None) -> None:
        self._batches, self.whole = batches, whole

    def __next__(self) -> Any:
        self.whole = None
        return next(self._batches)

    def close(self) -> None:
        """Stop the threads."""
        self._batches, self.whole = iter(()), None


class DatasetBatches(Batches):
    """Its length is that of the whole pass, and is looked up only when it is asked for."""

    __slots__ = ("_dataset", "_drop_last", "_size")

    def __init__(self, dataset: Dataset, size: int, drop_last: bool) -> None:
        super().__init__(dataset._seeded.batches(size, drop_last), None if drop_last else dataset)
        self._dataset, self._size, self._drop_last = dataset, size, drop_last

    def __next__(self) -> dict[str, Any]:
        self.whole = None
        batch: dict[str, Any] = next(self._batches)
        return batch

    def __len__(self) -> int:
        if (count := self._dataset._native.known_count()) is None:
            # `list` and tqdm take this class for "no length".
            raise TypeError("the number of batches is not known without a pass. Use count()")
        return count // self._size if self._drop_last else -(-count // self._size)

    def __bool__(self) -> bool:
        return True


def only_valid(batch: dict[str, Any]) -> dict[str, Any]:
    """Of a batch as the engine gave it."""
    if VALID not in batch or batch[VALID].all():
        return batch
    rows = batch[VALID].nonzero()[0]
    return {
        name: column._take(rows) if hasattr(column, "_take") else column[rows]
        for name, column in batch.items()
    }


def records(batch: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Without padding and replacements."""
    from unspool._ragged import rows

    if not isinstance(batch, Mapping):
        raise TypeError(f"a batch is a dict of columns, not a {type(batch).__name__}")
    columns = {name: rows(name, column) for name, column in batch.items()}
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{name!r} has {len(column)}" for name, column in columns.items())
        raise ValueError(f"the columns of a batch have a value for each record, but {lengths}")
    for values in zip(*columns.values(), strict=True):
        record = dict(zip(columns, values, strict=True))
        if record.pop(VALID, True):
            yield record
