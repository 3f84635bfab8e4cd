"""What the readers share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from bench.environments import CORES
from bench.jobs import MEAN, STD, Field, Job, Tuning

SHUFFLE_BUFFER = 10_000
Sink = Callable[[Any], object]
"""The consumer of batches. Several threads may call it."""
Batches = Iterator[tuple[int, Any]]
"""Pairs of a record count and the arrays of those records."""


@dataclass(frozen=True)
class Task:
    job: Job
    tuning: Tuning
    files: list[str]
    out: Path
    """An empty folder for the files of a job that exports."""
    checking: bool = False
    """Whether this is the untimed pass that feeds the value check."""
    shuffled: bool = False


def drain(batches: Iterable[tuple[int, Any]], sink: Sink) -> int:
    total = 0
    for count, batch in batches:
        total += int(count)
        sink(batch)
    return total


def fan_out(task: Task, read: Callable[[list[str]], Batches], sink: Sink) -> int:
    """Split the files between threads or DataLoader workers, and consume the batches."""
    if task.tuning.pool == "none":
        return drain(read(task.files), sink)
    workers = min(CORES, len(task.files))
    parts = [task.files[i::workers] for i in range(workers)]
    if task.tuning.pool == "threads":
        with ThreadPoolExecutor(workers) as pool:
            return sum(pool.map(lambda part: drain(read(part), sink), parts))
    from torch.utils import data  # Loaded already by the peers that come here.

    class Split(data.IterableDataset):
        def __iter__(self) -> Batches:
            return read(parts[data.get_worker_info().id])

    loader = data.DataLoader(
        Split(), batch_size=None, num_workers=workers, multiprocessing_context="fork"
    )
    return drain(loader, sink)


def chunks(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    items = iter(items)
    while chunk := list(islice(items, size)):
        yield chunk


def split(values: Any, offsets: Any) -> list[Any]:
    return [values[start:stop] for start, stop in pairwise(np.asarray(offsets).tolist())]


def levels(images: np.ndarray) -> np.ndarray:
    """Normalised planes as the pixels that the value check takes."""
    if images.dtype != np.float32:
        raise TypeError(f"got {images.dtype} for normalised images")
    return ((images.transpose(0, 2, 3, 1) * STD + MEAN) * 255).round().clip(0, 255).astype("uint8")


def reshape_raw(row: dict[str, Any], name: str, field: Field) -> np.ndarray:
    """View raw bytes in the shape that other fields of their record give."""
    return np.frombuffer(row[name], field.dtype).reshape([row[str(n)][0] for n in field.shape])


def collate(rows: list[dict[str, Any]], fields: dict[str, Field]) -> dict[str, Any]:
    """Batch for the peers that read a record at a time: a (values, lengths) pair a column."""
    batch = {}
    for name, field in fields.items():
        values = [row[name] for row in rows if name in row]
        lengths = np.array([len(row[name]) if name in row else 0 for row in rows])
        if field.encoding == "raw" and not field.steps:
            values = [reshape_raw(row, name, field) for row in rows]
        as_list = not values or (field.stored == "bytes" and not field.steps)
        batch[name] = (values if as_list else np.concatenate(values), lengths)
    return batch


def collated(task: Task, rows: Iterable[dict[str, Any]]) -> Batches:
    """The rows up to the cap, in batches unless the job is by record."""
    rows = islice(rows, task.tuning.cap)
    if task.job.by_record:
        return ((1, row) for row in rows)
    return ((len(it), collate(it, task.job.fields)) for it in chunks(rows, task.tuning.batch))


def transposed(job: Job, records: list[dict[str, Any]]) -> dict[str, Any]:
    """Records of plain values in the form that the value check takes."""
    columns = {name: [record[name] for record in records] for name in job.fields}
    for name, field in job.fields.items():
        if field.scalar and field.dtype != "bytes":
            columns[name] = np.array(columns[name], field.dtype)
    return columns


def uncollate(field: Field, values: Any, lengths: Any) -> Any:
    """A column of `collate` in the form that the value check takes."""
    if field.encoding and not field.steps:
        return values
    lengths = np.asarray(lengths)
    if field.dtype == "bytes":
        if len(values) < len(lengths):  # Some records lack the field.
            present = iter(values)
            values = [next(present) if length else b"" for length in lengths]
        return [bytes(value) for value in values] if field.scalar else values
    values = np.asarray(values, field.dtype)
    if not field.scalar:
        return split(values, [0, *lengths.cumsum()])
    column = np.zeros(len(lengths), field.dtype)
    column[lengths > 0] = values
    return column
