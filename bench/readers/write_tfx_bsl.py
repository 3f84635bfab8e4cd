"""tfx-bsl encodes its own form of Arrow, and TensorFlow frames: a file and a thread per core."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import tensorflow as tf
from tfx_bsl.coders.example_coder import RecordBatchToExamplesEncoder

from bench.environments import CORES
from bench.readers.common import Task
from bench.readers.tf_data import records
from bench.readers.tfx_bsl import decoder


def prepare(task: Task) -> list[Any]:
    decode = decoder(task.job).DecodeBatch
    return [decode(batch.tolist()) for batch in records(task, task.files).as_numpy_iterator()]


def write(task: Task, batches: list[Any]) -> int:
    def part(number: int) -> int:
        encoder, own = RecordBatchToExamplesEncoder(), batches[number::CORES]
        with tf.io.TFRecordWriter(str(task.out / f"{number}.tfrecord")) as writer:
            for batch in own:
                for payload in encoder.encode(batch):
                    writer.write(payload)
        return sum(map(len, own))

    with ThreadPoolExecutor(CORES) as pool:
        return sum(pool.map(part, range(CORES)))
