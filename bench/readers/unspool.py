"""unspool, with default threads and memory."""

from __future__ import annotations

import subprocess
import sys
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import unspool
from bench import digest
from bench.jobs import KEY, MEAN, PIXELS, STD, Field, Job
from bench.readers.common import Sink, Task, drain, levels, split, transposed

# These load on first use, and imports are off the clock.
COLUMN_TYPES = unspool.Ragged, unspool.Sparse, np.ma.MaskedArray


def image(task: Task, field: Field) -> Any:
    options: dict[str, Any] = {} if task.job.exact else {"exact": False}
    if task.job.augments and not task.checking:
        options |= {"fit": "random_crop", "flip": True}
    if task.job.normalizes:
        options |= {"layout": "chw", "dtype": "float32", "mean": MEAN, "std": STD}
    return unspool.image(size=field.size, **options)


def declare(task: Task, name: str, field: Field) -> Any:
    if field.encoding in ("integer", "json") or name == KEY:
        return name  # The name declares it.
    if field.encoding == "image":
        value = image(task, field)
    elif field.encoding == "raw":
        value = unspool.raw(dtype=field.dtype, shape=field.shape)
    elif field.encoding == "sparse":
        value = unspool.sparse(dim=field.shape[1], dtype=field.dtype)
    elif field.scalar:
        value = unspool.tensor(dtype=field.dtype, shape=(), default=field.default)
    else:
        value = unspool.tensor(dtype=field.dtype, shape=field.shape)
    return unspool.steps(value) if field.steps else value


def export(task: Task) -> int:
    """Run the installed command. Unlike the peers, it starts up on the clock."""
    command, template = Path(sys.executable).with_name("unspool"), "{episode_id}_{step_id}.png"
    options = ["--field", PIXELS, "--to", str(task.out / template)]
    subprocess.run([str(command), "extract", *task.files, *options], check=True, stdout=sys.stderr)
    return sum(1 for _ in task.out.iterdir())


def read(task: Task, sink: Sink) -> int:
    if task.job.exports:
        return export(task)
    fields = {name: declare(task, name, field) for name, field in task.job.fields.items()}
    first, size = next(iter(fields)), task.tuning.batch
    dataset = unspool.open(task.files, None if task.job.inferred else fields)
    if task.job.by_record:
        return drain(((1, record) for record in dataset), sink)
    shuffled = task.shuffled or (task.job.augments and not task.checking)
    batches = unspool.Loader(dataset, size, last="keep") if shuffled else dataset.batches(size)
    if task.tuning.cap:
        batches = islice(batches, task.tuning.cap // size)
    return drain(((len(batch[first]), batch) for batch in batches), sink)


def column(field: Field, values: Any) -> Any:
    if field.encoding != "sparse":
        return values.tolist() if field.dtype in ("bytes", "str") else values
    steps = values.values
    sums = np.cumsum(digest.typed(field, steps.values) * digest.weights(field)[steps.indices])
    products = np.diff(np.append(0, sums)[steps.indptr]).astype(field.dtype)
    return split(products[:, None], values.offsets)


def filled(field: Field, values: Any) -> Any:
    """An inferred column with the default that a declaration would have given it."""
    if field.dtype == "bytes":
        return [value or field.default for value in values.tolist()]
    return np.ma.filled(values, field.default) if field.scalar else values


def columns(job: Job, batch: Any) -> dict[str, Any]:
    if job.by_record:
        return transposed(job, batch)
    if job.inferred:
        return {name: filled(field, batch[name]) for name, field in job.fields.items()}
    if job.normalizes:
        batch = batch | {name: levels(batch[name]) for name in job.images}
    return {name: column(field, batch[name]) for name, field in job.fields.items()}
