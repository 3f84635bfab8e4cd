"""The records of the `tfrecord` package, which also feeds the peers that only decode images."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from tfrecord import reader

from bench.jobs import STRINGS, Job
from bench.readers.common import collate, uncollate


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


def columns(job: Job, batch: Any) -> dict[str, Any]:
    batch = collate(batch, job.fields) if job.by_record else batch
    result = {}
    for name, field in job.fields.items():
        values = uncollate(field, *batch[name])
        if field == STRINGS:  # A list of one string comes as that string.
            values = [[item] if isinstance(item, bytes) else item for item in values]
        result[name] = values
    return result
