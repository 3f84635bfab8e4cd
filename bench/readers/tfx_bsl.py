"""tfx-bsl: tf.data reads, and its decoder makes Arrow, whose buffers NumPy views without a copy."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow.compute as pc
from tensorflow_metadata.proto.v0 import schema_pb2 as pb
from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder
from tfx_bsl.coders.sequence_example_coder import SequenceExamplesToRecordBatchDecoder

from bench.environments import CORES
from bench.jobs import Field, Job
from bench.readers.common import Batches, Sink, Task, drain, fan_out, split
from bench.readers.tf_data import records

TYPES = {"int64": pb.INT, "float32": pb.FLOAT, "bytes": pb.BYTES}
STEPS = "steps"


def decoder(job: Job) -> Any:
    if job.has_steps:
        return SequenceExamplesToRecordBatchDecoder(STEPS)
    features = [pb.Feature(name=name, type=TYPES[f.stored]) for name, f in job.fields.items()]
    return ExamplesToRecordBatchDecoder(pb.Schema(feature=features).SerializeToString())


def read(task: Task, sink: Sink) -> int:
    def batches(source: Iterable[np.ndarray]) -> Batches:
        own = decoder(task.job)  # A decoder is not thread-safe.
        for serialized in source:
            batch = own.DecodeBatch(serialized.tolist())
            buffers = (buffer for array in batch.columns for buffer in array.buffers())
            yield len(batch), (batch, [np.frombuffer(b, np.uint8) for b in buffers if b])

    if len(task.files) > 1:
        return fan_out(task, lambda files: batches(records(task, files).as_numpy_iterator()), sink)
    shared = records(task, task.files).as_numpy_iterator()  # The threads take turns at it.
    with ThreadPoolExecutor(CORES) as pool:
        return sum(pool.map(lambda _: drain(batches(shared), sink), range(CORES)))


def column(field: Field, lists: Any) -> Any:
    flat = lists.flatten().flatten() if field.steps else lists.flatten()
    values = flat.to_numpy(zero_copy_only=False)
    if field.scalar:
        filled = np.full(len(lists), field.default, values.dtype)
        filled[pc.list_parent_indices(lists).to_numpy()] = values
        return filled
    if field.encoding == "raw":
        values = np.frombuffer(b"".join(values), field.dtype)
    return split(values.reshape(-1, *field.shape) if field.steps else values, lists.offsets)


def columns(job: Job, batch: Any) -> dict[str, Any]:
    table, _ = batch
    return {
        name: column(field, table[STEPS].field(name) if field.steps else table[name])
        for name, field in job.fields.items()
    }
