"""SPDL's pipeline and FFmpeg, fed by the `tfrecord` package."""

from __future__ import annotations

from typing import Any

from bench.jobs import PIXELS
from bench.readers import spdl_ffmpeg, tfrecord_rows
from bench.readers.common import Sink, Task, collated

columns = tfrecord_rows.columns


def read(task: Task, sink: Sink) -> int:
    pixels = spdl_ffmpeg.decoder(task.job.fields[PIXELS])

    def decode(counted: tuple[int, Any]) -> tuple[int, Any]:
        count, batch = counted
        jpegs, lengths = batch[PIXELS]
        return count, batch | {PIXELS: (pixels(jpegs), lengths)}

    return spdl_ffmpeg.run(collated(task, tfrecord_rows.rows(task.job, task.files)), decode, sink)
