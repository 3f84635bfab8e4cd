"""The `tfrecord` package: the protobuf library, a record at a time, usually under a DataLoader."""

from __future__ import annotations

from functools import partial

import torch

from bench.readers.common import Batches, Sink, Task, collated, fan_out
from bench.readers.tfrecord_rows import columns, rows

__all__ = ["batches", "columns", "read", "rows"]

torch.set_num_threads(1)


def batches(task: Task, files: list[str]) -> Batches:
    return collated(task, rows(task.job, files))


def read(task: Task, sink: Sink) -> int:
    return fan_out(task, partial(batches, task), sink)
