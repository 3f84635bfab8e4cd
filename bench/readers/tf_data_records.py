"""tf.data parsing in batches, which Python cuts into dicts: far faster than its `unbatch`."""

from __future__ import annotations

from bench.readers import tf_data
from bench.readers.common import Batches, Sink, Task, drain, transposed

columns = transposed


def read(task: Task, sink: Sink) -> int:
    def records() -> Batches:
        for _, batch in tf_data.dataset(task).as_numpy_iterator():
            named = tf_data.columns(task.job, batch)
            lists = [it if isinstance(it, list) else it.tolist() for it in named.values()]
            for values in zip(*lists, strict=True):
                yield 1, dict(zip(named, values, strict=False))

    return drain(records(), sink)
