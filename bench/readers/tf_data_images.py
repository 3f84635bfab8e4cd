"""tf.data on the image jobs, with its default fast DCT and a resize that does not antialias."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from bench.jobs import Job
from bench.readers.common import SHUFFLE_BUFFER, Sink, Task, drain

# AutoGraph has nothing to convert here, and trying would count against tf.data.
plain = tf.autograph.experimental.do_not_convert


def augmented(task: Task, jpeg: Any) -> Any:
    """The usual ImageNet recipe, which decodes only the crop."""
    if task.checking:
        pixels = tf.io.decode_jpeg(jpeg, 3)
    else:
        begin, size, _ = tf.image.sample_distorted_bounding_box(
            tf.io.extract_jpeg_shape(jpeg),
            tf.zeros([1, 0, 4]),
            min_object_covered=0,
            aspect_ratio_range=(3 / 4, 4 / 3),
            area_range=(0.08, 1),
            max_attempts=10,
            use_image_if_no_bounding_boxes=True,
        )
        pixels = tf.io.decode_and_crop_jpeg(jpeg, tf.concat([begin[:2], size[:2]], 0), 3)
    resized = tf.cast(tf.image.resize(pixels, task.job.images["image"].size), tf.uint8)
    return resized if task.checking else tf.image.random_flip_left_right(resized)


def dataset(task: Task) -> Any:
    job, size = task.job, task.tuning.batch
    files = tf.io.FixedLenFeature([], tf.string)
    if job.has_steps:
        files = tf.io.FixedLenSequenceFeature([], tf.string, allow_missing=True)
    features = {"id": tf.io.FixedLenFeature([], tf.int64), "image": files}

    @plain
    def frame(jpeg: Any) -> Any:
        return tf.io.decode_jpeg(jpeg, 3)

    @plain
    def one(serialized: Any) -> Any:
        row = tf.io.parse_single_example(serialized, features)
        if job.augments:
            return row["id"], augmented(task, row["image"])
        return row["id"], tf.map_fn(frame, row["image"], fn_output_signature=tf.uint8)

    records = tf.data.TFRecordDataset(task.files, buffer_size=task.tuning.buffer)
    if job.augments and not task.checking:
        records = records.shuffle(SHUFFLE_BUFFER)
    if task.tuning.cap:
        records = records.take(task.tuning.cap)
    # Mapping whole batches was no faster.
    decoded = records.map(one, tf.data.AUTOTUNE, deterministic=False)
    return (decoded if job.has_steps else decoded.batch(size)).prefetch(tf.data.AUTOTUNE)


def read(task: Task, sink: Sink) -> int:
    return drain(((batch[0].size, batch) for batch in dataset(task).as_numpy_iterator()), sink)


def columns(job: Job, batch: Any) -> dict[str, Any]:
    # An episode is a batch by itself, which spares copying its frames.
    ids, images = ([part] for part in batch) if job.has_steps else batch
    return {"id": ids, "image": images}
