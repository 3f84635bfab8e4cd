"""TensorFlow's writer on messages that are filled in place: a file and a process per core."""

from __future__ import annotations

import gc
import multiprocessing
from functools import partial
from typing import Any

import tensorflow as tf

from bench.environments import CORES
from bench.readers.common import Task
from bench.readers.write_unspool import dicts

LISTS = {"int64": "int64_list", "float32": "float_list", "bytes": "bytes_list"}
ROWS: list[dict[str, list[Any]]] = []
"""The workers inherit them, so that nothing is pickled."""


def prepare(task: Task) -> list[dict[str, list[Any]]]:
    rows = dicts(task)
    for row in rows:
        row.update({name: [it] for name, it in row.items() if not isinstance(it, list)})
    return rows


def part(task: Task, number: int) -> int:
    rows = ROWS[number::CORES]
    lists = {name: LISTS[field.stored] for name, field in task.job.fields.items()}
    with tf.io.TFRecordWriter(str(task.out / f"{number}.tfrecord")) as writer:
        for row in rows:
            message = tf.train.Example()
            features = message.features.feature
            for name, values in row.items():
                getattr(features[name], lists[name]).value.extend(values)
            writer.write(message.SerializeToString())
    return len(rows)


def write(task: Task, rows: list[dict[str, list[Any]]]) -> int:
    ROWS[:] = rows
    gc.freeze()
    with multiprocessing.get_context("fork").Pool(CORES) as pool:
        return sum(pool.map(partial(part, task), range(CORES), 1))
