"""tf.data with its batches left as tensors, which spares it a Python object for each string."""

from __future__ import annotations

from bench.readers.common import Sink, Task, drain
from bench.readers.tf_data import columns, dataset

__all__ = ["columns", "read"]


def read(task: Task, sink: Sink) -> int:
    return drain(dataset(task), sink)
