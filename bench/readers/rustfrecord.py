"""rustfrecord: a Rust reader that gives a dict of arrays per record."""

from __future__ import annotations

from itertools import chain
from typing import Any

import torch
from rustfrecord import Reader

from bench.jobs import STRINGS, Job
from bench.readers.common import Batches, Sink, Task, collate, collated, fan_out, uncollate

torch.set_num_threads(1)


def read(task: Task, sink: Sink) -> int:
    def batches(files: list[str]) -> Batches:
        rows = chain.from_iterable(
            Reader(file, compressed=task.job.workload.gzip) for file in files
        )
        return collated(task, rows)

    return fan_out(task, batches, sink)


def columns(job: Job, batch: Any) -> dict[str, Any]:
    batch = collate(batch, job.fields) if job.by_record else batch
    # It joins a list of strings into one array, so those cannot be compared.
    return {
        name: uncollate(field, *batch[name])
        for name, field in job.fields.items()
        if field != STRINGS
    }
