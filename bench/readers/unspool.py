"""unspool, with default threads and memory."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

import unspool
from bench import digest
from bench.jobs import PIXELS, Field, Job
from bench.readers.common import Sink, Task, drain, split

# These load on first use, and imports are off the clock.
COLUMN_TYPES = unspool.Ragged, unspool.Sparse


def declare(name: str, field: Field) -> Any:
    if field.encoding in ("integer", "json"):
        return name  # The extension declares it.
    if field.encoding == "image":
        value = unspool.image(size=field.size)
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
    fields = {name: declare(name, field) for name, field in task.job.fields.items()}
    first = next(iter(fields))
    dataset, size = unspool.open(task.files, fields), task.tuning.batch
    batches = unspool.Loader(dataset, size, last="keep") if task.shuffled else dataset.batches(size)
    return drain(((len(batch[first]), batch) for batch in batches), sink)


def column(field: Field, values: Any) -> Any:
    if field.encoding != "sparse":
        return values.tolist() if field.dtype in ("bytes", "str") else values
    steps = values.values
    sums = np.cumsum(digest.typed(field, steps.values) * digest.weights(field)[steps.indices])
    products = np.diff(np.append(0, sums)[steps.indptr]).astype(field.dtype)
    return split(products[:, None], values.offsets)


def columns(job: Job, batch: Any) -> dict[str, Any]:
    return {name: column(field, batch[name]) for name, field in job.fields.items()}
