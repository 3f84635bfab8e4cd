"""tf.data on very many scalars: the bare parsing op, and its columns stacked into a tensor a dtype.

With `parse_example` and a tensor for each of 2,000 features, building the graph takes seconds.
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from bench.jobs import Job
from bench.readers import tf_data
from bench.readers.common import Sink, Task, drain


def groups(job: Job) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for name, field in job.fields.items():
        names.setdefault(field.dtype, []).append(name)
    return names


def read(task: Task, sink: Sink) -> int:
    fields, names = task.job.fields, groups(task.job)

    @tf.autograph.experimental.do_not_convert
    def stacked(serialized: Any) -> Any:
        defaults = {f: tf.constant(f.default, tf_data.DTYPES[f.dtype]) for f in {*fields.values()}}
        none = tf.constant([], tf.string)
        parsed = tf.raw_ops.ParseExampleV2(
            serialized=serialized,
            dense_keys=list(fields),
            dense_defaults=[defaults[field] for field in fields.values()],
            dense_shapes=[[]] * len(fields),
            **dict.fromkeys(["names", "sparse_keys", "ragged_keys"], none),
            **{f"{kind}_types": [] for kind in ("sparse", "ragged_value", "ragged_split")},
            num_sparse=0,
        )
        row = dict(zip(fields, parsed.dense_values, strict=True))
        stacks = (tf.raw_ops.Pack(values=[row[name] for name in it]) for it in names.values())
        return tf.size(serialized), tuple(stacks)

    return drain(tf_data.pipeline(task, stacked), sink)


def columns(job: Job, batch: Any) -> dict[str, Any]:
    return {
        name: column
        for names, stack in zip(groups(job).values(), batch, strict=True)
        for name, column in zip(names, stack.numpy(), strict=True)
    }
