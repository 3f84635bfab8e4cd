"""SPDL's tar walker, and its `load_npy`, which makes a view of the member's bytes."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from spdl.io import iter_tarfile, load_npy

from bench.readers import samples
from bench.readers.common import Batches, Sink, Task, fan_out

columns = samples.columns


def rows(files: list[str]) -> Iterator[samples.Row]:
    for file in files:
        with open(file, "rb") as stream:
            yield from samples.group(iter_tarfile(stream))


def read(task: Task, sink: Sink) -> int:
    def load(name: str, data: Any) -> np.ndarray:
        # load_npy does not know Unicode arrays.
        return np.load(io.BytesIO(data)) if task.job.fields[name].dtype == "str" else load_npy(data)

    def batches(files: list[str]) -> Batches:
        loaded = ({name: load(name, row[name]) for name in task.job.fields} for row in rows(files))
        return samples.array_batches(loaded, task.tuning.batch)

    return fan_out(task, batches, sink)
