"""No reader but a yardstick: each file is read into a new array, and nothing is parsed."""

from __future__ import annotations

import numpy as np

from bench.readers.common import Sink, Task


def read(task: Task, sink: Sink) -> int:
    for file in task.files:
        sink(np.fromfile(file, np.uint8))
    return len(task.files) * task.job.workload.records_per_shard
