"""tf.data: interleaved files, then batched parsing in parallel, unordered and prefetched."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from bench.environments import CORES
from bench.jobs import PIXELS, Field, Job
from bench.readers.common import SHUFFLE_BUFFER, Sink, Task, drain, split

DTYPES = {"int64": tf.int64, "float32": tf.float32, "bytes": tf.string}


def records(task: Task, files: Any) -> Any:
    compression = "GZIP" if task.job.workload.gzip else ""
    stored = tf.data.TFRecordDataset(files, compression, buffer_size=task.tuning.buffer)
    size, cap = task.tuning.batch, task.tuning.cap
    batches = (stored.shuffle(SHUFFLE_BUFFER) if task.shuffled else stored).batch(size)
    return batches.take(cap // size) if cap else batches


def feature(field: Field) -> Any:
    dtype = DTYPES[field.stored]
    if field.ragged or field.steps:
        return tf.io.RaggedFeature(dtype)
    if field.scalar or field.encoding:
        return tf.io.FixedLenFeature([], dtype, field.default)
    return tf.io.FixedLenFeature(field.shape, dtype)


def parse(job: Job, serialized: Any) -> dict[str, Any]:
    context = {name: feature(field) for name, field in job.fields.items() if not field.steps}
    if not job.has_steps:
        return tf.io.parse_example(serialized, context)
    lists = {name: feature(field) for name, field in job.fields.items() if field.steps}
    row, steps, _ = tf.io.parse_sequence_example(serialized, context, lists)
    for name, value in steps.items():
        if job.fields[name].encoding == "raw":
            value = value.with_flat_values(
                tf.io.decode_raw(value.flat_values, job.fields[name].dtype)
            )
        row[name] = value
    return row


def decode(field: Field, values: Any, row: dict[str, Any], batch: int) -> Any:
    if field.encoding == "raw":
        shape = [row[str(name)][0] for name in field.shape]
        return tf.reshape(tf.io.decode_raw(values, field.dtype), [-1, *shape])
    if not field.size:
        # Images of unequal size make no one tensor. A short batch repeats its last.
        last = tf.size(values) - 1
        return [tf.io.decode_jpeg(values[tf.minimum(i, last)], 3) for i in range(batch)]

    @tf.autograph.experimental.do_not_convert
    def resized(jpeg: Any) -> Any:
        return tf.cast(tf.image.resize(tf.io.decode_jpeg(jpeg, 3), field.size), tf.uint8)

    return tf.map_fn(resized, values, fn_output_signature=tf.uint8)


def pipeline(task: Task, parser: Callable[[Any], Any]) -> Any:
    # AutoGraph has nothing to convert here, and trying would count against tf.data.
    @tf.autograph.experimental.do_not_convert
    def source(file: Any) -> Any:
        return records(task, file)

    files = tf.data.Dataset.from_tensor_slices(task.files)
    if task.job.workload.records_per_shard < task.tuning.batch:
        files = files.batch(math.ceil(len(task.files) / CORES))  # So that batches span files.
    auto = task.tuning.pool == "auto"
    return (
        files.interleave(source, CORES, num_parallel_calls=CORES, deterministic=False)
        .map(parser, num_parallel_calls=tf.data.AUTOTUNE if auto else CORES, deterministic=False)
        .prefetch(tf.data.AUTOTUNE if auto else CORES)
    )


def dataset(task: Task) -> Any:
    @tf.autograph.experimental.do_not_convert
    def flat(serialized: Any) -> Any:
        # Plain tensors cross into Python faster than a dict of ragged ones.
        row = parse(task.job, serialized)
        for name, field in task.job.fields.items():
            if field.encoding and not field.steps:
                row[name] = decode(field, row[name], row, task.tuning.batch)
        if task.job.exports:
            pngs = tf.io.encode_png(row[PIXELS])
            return tf.size(serialized), (row["episode_id"], row["step_id"], pngs)
        values = [row[name] for name in task.job.fields]
        return tf.size(serialized), tuple(tf.nest.flatten(values, expand_composites=True))

    return pipeline(task, flat)


def read(task: Task, sink: Sink) -> int:
    def write(batch: Any) -> None:
        for episode, step, png in zip(*batch, strict=True):
            (task.out / f"{episode.decode()}_{step}.png").write_bytes(png)

    return drain(dataset(task).as_numpy_iterator(), write if task.job.exports else sink)


def columns(job: Job, batch: Any) -> dict[str, Any]:
    parts, result = map(np.asarray, batch), {}
    for name, field in job.fields.items():
        values = next(parts)
        if field.steps:
            offsets, _value_offsets = next(parts), next(parts)
            values = split(values.reshape(-1, *field.shape), offsets)
        elif field.ragged:
            values = split(values, next(parts))
        elif field.encoding == "image" and not field.size:
            images = [values, *(next(parts) for _ in range(job.readers["tf.data"].batch - 1))]
            values = images[: len(batch[0])]
        result[name] = values
    return result
