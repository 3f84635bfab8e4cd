"""Reading records by position."""

from __future__ import annotations

import functools
import operator
import os
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, SupportsIndex

from unspool import _native, _progress
from unspool._batches import VALID
from unspool._errors import Error
from unspool._frameworks import worker_seed
from unspool._schema import Schema, schema_of

if TYPE_CHECKING:
    from unspool._dataset import Dataset


class Indexed:
    """The records of a dataset by position, counted over all files. Made by `Dataset.indexed`.

    It is a map-style dataset for PyTorch and a source for Grain, and can be pickled. With
    `on_error="skip"` every record and batch has `__valid__`, which is false where another record
    stands in for a damaged one.
    """

    __module__ = "unspool"

    def __init__(self, dataset: Dataset, seed: int | None = None) -> None:
        self._source = dataset
        self._seed = None if seed is None else check_seed(seed)
        if size := dataset._native.unindexed_remote_size():
            message = f"indexing remote data downloads up to {size / 1e6:,.1f} MB, once"
            warnings.warn(message, stacklevel=3)
        with _progress.showing(_progress.indexing) as progress:
            processes = int(os.environ.get("LOCAL_WORLD_SIZE") or 1)
            self._native = dataset._native.indexed(processes, self._seed, progress)
        self._reported: set[str] = set()
        self._known: list[int] = []
        self._warn_of_skipped()

    @functools.cached_property
    def schema(self) -> Schema:
        """The fields, inferred from all records if unspool built the indexes."""
        return schema_of(_native.Recipe(self._native))

    @property
    def skipped(self) -> list[Error]:
        """What `on_error="skip"` has skipped so far, in file order and each once."""
        return self._source.skipped

    def __len__(self) -> int:
        return len(self._native)

    def __getitem__(self, index: SupportsIndex | slice | Iterable[SupportsIndex]) -> dict[str, Any]:
        """The record at a position, or the batch at several."""
        if isinstance(index, slice):
            index = range(len(self))[index]
        if not isinstance(index, Iterable) or getattr(index, "ndim", 1) == 0:
            return self.__getitems__([index])[0]
        batch = self._native.batch(self._positions(index), worker_seed())
        if VALID in batch and not batch[VALID].all():
            self._warn_of_skipped()
        return batch

    def __getitems__(self, indices: Iterable[Any]) -> list[dict[str, Any]]:
        """A record for each position. PyTorch's `DataLoader` asks for a batch so."""
        records = self._native.records(self._positions(indices), worker_seed())
        if not all(record.get(VALID, True) for record in records):
            self._warn_of_skipped()
        return records

    def _positions(self, indices: Any) -> list[int]:
        count, positions = len(self), []
        for index in indices.tolist() if hasattr(indices, "tolist") else indices:
            if isinstance(index, bool):
                raise TypeError("positions are integers; numpy.flatnonzero gives those of a mask")
            if not -count <= operator.index(index) < count:
                raise IndexError(f"there is no record {index} among {count}")
            positions.append(operator.index(index) % count)
        return positions

    def _warn_of_skipped(self) -> None:
        messages, self._known = self._native.skipped_after(self._known)
        for message in messages:
            if message not in self._reported:
                self._reported.add(message)
                warnings.warn(f"skipped {message}", stacklevel=3)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._source, self._native.fingerprint(), self._seed)

    def __repr__(self) -> str:
        # Grain compares this when it resumes, so it has no path and no address.
        return f"<unspool.Indexed: {len(self)} records, fingerprint {self._native.fingerprint()}>"


def check_seed(seed: int) -> int:
    if not 0 <= operator.index(seed) < 2**64:
        raise ValueError(f"seed is an integer from 0 to {2**64 - 1}, not {seed}")
    return operator.index(seed)


def _unpickle(dataset: Dataset, fingerprint: str, seed: int | None) -> Indexed:
    indexed = Indexed(dataset, seed)
    if indexed._native.fingerprint() != fingerprint:
        raise Error("the data has changed since it was indexed. Open the dataset again")
    return indexed
