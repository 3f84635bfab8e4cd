"""The `tfrecord` package: the protobuf library, a record at a time, usually under a DataLoader."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from tfrecord import reader

from bench.jobs import STRINGS, Job
from bench.readers.common import Batches, Sink, Task, chunks, collate, fan_out, uncollate

torch.set_num_threads(1)


def rows(job: Job, files: list[str]) -> Iterator[dict[str, Any]]:
    # Naming features makes an absent one an error, so only a job that selects one does it.
    names = list(job.fields) if len(job.fields) == 1 else None
    compression = "gzip" if job.workload.gzip else None
    for file in files:
        if not job.has_steps:
            yield from reader.example_loader(file, None, names, compression_type=compression)
            continue
        for row, lists in reader.sequence_loader(file, None):
            for name, steps in lists.items():
                field = job.fields[name]
                if field.encoding == "raw":
                    flat = np.frombuffer(bytearray().join(steps), field.dtype)
                    row[name] = flat.reshape(len(steps), -1)
                else:
                    row[name] = np.array(steps)
            yield row


def batches(task: Task, files: list[str]) -> Batches:
    for chunk in chunks(islice(rows(task.job, files), task.tuning.limit), task.tuning.batch):
        yield len(chunk), collate(chunk, task.job.fields)


def read(task: Task, sink: Sink) -> int:
    return fan_out(task, partial(batches, task), sink)


def columns(job: Job, batch: Any) -> dict[str, Any]:
    result = {}
    for name, field in job.fields.items():
        values = uncollate(field, *batch[name])
        if field == STRINGS:  # A list of one string comes as that string.
            values = [[item] if isinstance(item, bytes) else item for item in values]
        result[name] = values
    return result
