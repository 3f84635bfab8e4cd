"""unspool's writer, with default threads. Unlike the peers, it syncs its files to the disk."""

from __future__ import annotations

from typing import Any

import pyarrow as pa

import unspool
from bench.readers.common import Task

DISTINCT_DICTS = 20_000
"""Of each shard. They are repeated, since all would take gigabytes as Python objects."""


def table(task: Task, files: list[str]) -> pa.Table:
    return pa.table(unspool.open(files, list(task.job.fields)))


def dicts(task: Task) -> list[dict[str, Any]]:
    rows = []
    for file in task.files:
        distinct = table(task, [file])[:DISTINCT_DICTS].to_pylist()
        distinct = [{name: it for name, it in row.items() if it is not None} for row in distinct]
        rows += distinct * (task.job.workload.records_per_shard // DISTINCT_DICTS)
    return rows


def prepare(task: Task) -> Any:
    return table(task, task.files) if task.job.writes == "arrow" else dicts(task)


def write(task: Task, data: Any) -> int:
    unspool.write(task.out / "%d.tfrecord", data)
    return len(data)
