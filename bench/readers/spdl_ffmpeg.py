"""SPDL's pipeline, which decodes and resizes JPEGs with the system's FFmpeg."""

from __future__ import annotations

from typing import Any

from spdl import io
from spdl.pipeline import PipelineBuilder

from bench.environments import CORES
from bench.readers import samples, spdl
from bench.readers.common import Sink, Task, chunks, drain

columns = samples.columns
_ = io.ImagePackets  # SPDL would load FFmpeg on the clock.


def read(task: Task, sink: Sink) -> int:
    height, width = task.job.fields["jpg"].size
    stretch = io.get_video_filter_desc(
        scale_height=height, scale_width=width, scale_mode=None, scale_algo="bilinear"
    )

    def decode(chunk: list[samples.Row]) -> tuple[int, Any]:
        jpegs, classes, documents = ([row[n] for row in chunk] for n in ("jpg", "cls", "json"))
        pixels = io.load_image_batch(jpegs, height=height, width=width, filter_desc=stretch)
        return len(chunk), {"jpg": io.to_numpy(pixels)} | samples.labels(classes, documents)

    pipeline = (
        PipelineBuilder()
        .add_source(chunks(spdl.rows(task.files), task.tuning.batch))
        .pipe(decode, concurrency=CORES)
        .add_sink(CORES)
        .build(num_threads=CORES + 1)  # One more for the source.
    )
    with pipeline.auto_stop():
        return drain(pipeline, sink)
