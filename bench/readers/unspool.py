"""unspool, with default threads and memory."""

from __future__ import annotations

from typing import Any

import unspool

from bench.jobs import Field, Job
from bench.readers.common import Sink, Task, drain


def declare(field: Field) -> Any:
    if field.encoding == "raw":
        value = unspool.raw(dtype=field.dtype, shape=field.shape)
    elif field.scalar:
        value = unspool.tensor(dtype=field.dtype, shape=(), default=field.default)
    else:
        value = unspool.tensor(dtype=field.dtype, shape=field.shape)
    return unspool.steps(value) if field.steps else value


def read(task: Task, sink: Sink) -> int:
    fields = {name: declare(field) for name, field in task.job.fields.items()}
    first = next(iter(fields))
    batches = unspool.open(task.files, fields).batches(task.tuning.batch)
    return drain(((len(batch[first]), batch) for batch in batches), sink)


def columns(job: Job, batch: Any) -> dict[str, Any]:
    return {
        name: batch[name].tolist() if field.dtype == "bytes" else batch[name]
        for name, field in job.fields.items()
    }
