"""The usual export script, on one thread: protobuf, decode_raw, array_to_img, save."""

from __future__ import annotations

from itertools import islice

import tensorflow as tf
from keras.utils import array_to_img

from bench.jobs import PIXELS
from bench.readers.common import Sink, Task


def read(task: Task, sink: Sink) -> int:
    count, sizes = 0, task.job.fields[PIXELS].shape
    records = tf.data.TFRecordDataset(task.files, "GZIP").as_numpy_iterator()
    for record in islice(records, task.tuning.cap):
        row = tf.train.Example.FromString(record).features.feature
        pixels = tf.io.decode_raw(row[PIXELS].bytes_list.value[0], tf.uint8)
        image = tf.reshape(pixels, [row[name].int64_list.value[0] for name in sizes])
        episode, step = row["episode_id"].bytes_list.value[0], row["step_id"].int64_list.value[0]
        array_to_img(image, scale=False, dtype="uint8").save(
            task.out / f"{episode.decode()}_{step}.png"
        )
        count += 1
    return count
