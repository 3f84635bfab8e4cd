"""NVIDIA DALI on the CPU. It is given an index, and spared the lists of strings it cannot read."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from nvidia.dali import fn, pipeline_def, tfrecord, types

from bench.environments import CORES
from bench.jobs import PIXELS, STRINGS, Field, Job
from bench.readers.common import Batches, Sink, Task, drain

TYPES = {
    "int64": (tfrecord.int64, 0),
    "float32": (tfrecord.float32, 0.0),
    "bytes": (tfrecord.string, ""),
}


def readable(job: Job) -> dict[str, Field]:
    return {name: field for name, field in job.fields.items() if field != STRINGS}


def feature(field: Field) -> Any:
    if field.ragged:
        return tfrecord.VarLenFeature(*TYPES[field.stored])
    shape = () if field.stored == "bytes" else list(field.shape or [1])
    return tfrecord.FixedLenFeature(shape, *TYPES[field.stored])


def arrays(tensors: Any) -> Any:
    return tensors.as_array() if tensors.is_dense_tensor() else [np.asarray(t) for t in tensors]


def read(task: Task, sink: Sink) -> int:
    fields, size = readable(task.job), task.tuning.batch

    def output(name: str, value: Any) -> Any:
        if name in task.job.images:
            image = fn.decoders.image(value, device="cpu", output_type=types.RGB)
            resized = fields[name].size
            return fn.resize(image, size=resized, antialias=False) if resized else image
        # One padded array reaches Python faster than an array per record, unless the values are
        # large. Padding loses the lengths, so the value check goes without.
        varies = fields[name].ragged or fields[name].dtype == "bytes"
        return fn.pad(value) if varies and name != PIXELS and not task.checking else value

    @pipeline_def(batch_size=size, num_threads=CORES, device_id=None)
    def graph() -> Any:
        row = fn.readers.tfrecord(
            path=task.files,
            index_path=[str(Path(file).with_suffix(".idx")) for file in task.files],
            features={name: feature(field) for name, field in fields.items()},
            name="reader",
        )
        return tuple(output(name, row[name]) for name in fields)

    def batches() -> Batches:
        pipeline = graph()
        pipeline.build()
        total = pipeline.epoch_size("reader")
        for start in range(0, total, size):
            # DALI fills the last batch with records of the next epoch.
            count = min(size, total - start)
            yield count, (count, [arrays(tensors) for tensors in pipeline.run()])

    return drain(batches(), sink)


def columns(job: Job, batch: Any) -> dict[str, Any]:
    count, outputs = batch
    return {
        name: values[:count, 0] if field.scalar and field.dtype != "bytes" else values[:count]
        for (name, field), values in zip(readable(job).items(), outputs, strict=True)
    }
