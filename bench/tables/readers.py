"""Each function reads a table once, and gives the `id` of every row in the order that it came."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

import unspool

MOST_ROWS = 1 << 24
PICKED = 200
"""Rows that are read by position."""


def ids(batches: Iterable[Any]) -> np.ndarray:
    # Copied, so that no batch stays in memory, to one place, so that small ones cost no more.
    found, end = np.empty(MOST_ROWS, "int64"), 0
    for batch in batches:
        own = np.asarray(batch["id"])
        found[end : end + len(own)] = own
        end += len(own)
    return found[:end]


def arrow(path: str) -> np.ndarray:
    import pyarrow as pa

    return ids(pa.RecordBatchReader.from_stream(unspool.open(path)))


def batches(path: str, size: int) -> np.ndarray:
    return ids(unspool.open(path).batches(size))


def shuffled(path: str, size: int) -> np.ndarray:
    return ids(unspool.Loader(unspool.open(path), size, last="keep"))


def polars_whole(path: str) -> np.ndarray:
    import polars

    return ids([polars.read_parquet(path)])


def polars_streaming(path: str) -> np.ndarray:
    import polars

    return ids(polars.scan_parquet(path).collect_batches())


def polars_shuffled(path: str, size: int) -> np.ndarray:
    import polars

    return ids(polars.read_parquet(path).sample(fraction=1, shuffle=True, seed=0).iter_slices(size))


def positions(rows: int) -> list[int]:
    return list(map(int, np.random.default_rng(0).choice(rows, PICKED, replace=False)))


def picked(path: str) -> np.ndarray:
    records = unspool.open(path).indexed()
    return np.array([records[position]["id"] for position in positions(len(records))])


def pyarrow_picked(path: str) -> np.ndarray:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(path)
    group = file.metadata.row_group(0).num_rows
    places = (divmod(position, group) for position in positions(file.metadata.num_rows))
    rows = (file.read_row_group(nth).slice(row, 1).to_pylist()[0] for nth, row in places)
    return np.array([row["id"] for row in rows])


def datasets_shuffled(path: str, size: int) -> np.ndarray:
    import datasets

    return ids(datasets.load_from_disk(path).shuffle(seed=0, keep_in_memory=True).iter(size))


def datasets_streamed(path: str, size: int) -> np.ndarray:
    import datasets

    rows = datasets.load_from_disk(path).to_iterable_dataset(num_shards=64)
    return ids(rows.shuffle(seed=0, buffer_size=10_000).iter(size))
