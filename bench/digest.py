"""The value check.

A digest holds a number for every field of every record: the bits of a numeric scalar, else a
CRC-32 of shape and bytes. Two digests agree if they hold the same rows in any order, so a value in
the wrong record is noticed although most peers deliver records unordered.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np

from bench.jobs import Field

Digest = dict[str, np.ndarray]
"""A number per record, by field."""


def of_column(field: Field, column: Any) -> np.ndarray:
    """Digest an array of numeric scalars, or any iterable with an item per record."""
    if field.scalar and field.dtype != "bytes":
        array = typed(field, column)
        return array.view(f"u{array.itemsize}").astype(np.uint64)
    if field.scalar:
        return np.fromiter(map(crc32, column), np.uint64)
    if field.dtype == "bytes":
        lists = (repr([bytes(value) for value in item]).encode() for item in column)
        return np.fromiter(map(crc32, lists), np.uint64)
    arrays = (typed(field, item) for item in column)
    return np.fromiter((crc32(a, crc32(repr(a.shape).encode())) for a in arrays), np.uint64)


def typed(field: Field, values: Any) -> np.ndarray:
    array = np.ascontiguousarray(values)
    if array.dtype != field.dtype:
        raise TypeError(f"got {array.dtype} for a field declared as {field.dtype}")
    return array


def of_batch(fields: Mapping[str, Field], columns: Mapping[str, Any]) -> Digest:
    return {name: of_column(fields[name], column) for name, column in columns.items()}


def save(path: Path, batches: list[Digest]) -> None:
    np.savez(path, **{name: np.concatenate([b[name] for b in batches]) for name in batches[0]})


def load(path: Path) -> Digest:
    with np.load(path) as arrays:
        return dict(arrays)


def rows(digest: Digest, names: Iterable[str]) -> Counter[bytes]:
    table = np.column_stack([digest[name] for name in names])
    return Counter(map(bytes, table))


def difference(ours: Digest, theirs: Digest, *, whole: bool) -> str | None:
    """Say how a peer's records differ from unspool's, in the fields that the peer reads.

    A peer that stopped early is not `whole`: its records need only be among unspool's.
    """
    counts = [{len(column) for column in side.values()} for side in (ours, theirs)]
    if any(len(count) != 1 for count in counts):
        return "the fields of one reader have unequal numbers of records"
    (our_count,), (their_count,) = counts
    if not their_count or (whole and our_count != their_count):
        return f"{our_count} records against {their_count}"
    unmatched = (rows(theirs, theirs) - rows(ours, theirs)).total()
    if not unmatched:
        return None
    wrong = [name for name in theirs if rows(theirs, [name]) - rows(ours, [name])]
    cause = f"in {', '.join(wrong)}" if wrong else "by values that are in the wrong record"
    return f"{unmatched} of {their_count} records differ {cause}"
