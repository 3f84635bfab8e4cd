"""SPDL's pipeline, which decodes and resizes JPEGs with the system's FFmpeg."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from spdl import io
from spdl.pipeline import PipelineBuilder

from bench.environments import CORES
from bench.jobs import Field
from bench.readers import samples, spdl
from bench.readers.common import Sink, Task, chunks, drain

columns = samples.columns
_ = io.ImagePackets  # SPDL would load FFmpeg on the clock.


def decoder(field: Field) -> Callable[[list[bytes]], Any]:
    if not field.size:
        return lambda jpegs: [io.to_numpy(io.load_image(jpeg)) for jpeg in jpegs]
    height, width = field.size
    stretch = io.get_video_filter_desc(
        scale_height=height, scale_width=width, scale_mode=None, scale_algo="bilinear"
    )
    return lambda jpegs: io.to_numpy(
        io.load_image_batch(jpegs, height=height, width=width, filter_desc=stretch)
    )


def run(source: Iterable[Any], decode: Callable[[Any], tuple[int, Any]], sink: Sink) -> int:
    pipeline = (
        PipelineBuilder()
        .add_source(source)
        .pipe(decode, concurrency=CORES)
        .add_sink(CORES)
        .build(num_threads=CORES + 1)  # One more for the source.
    )
    with pipeline.auto_stop():
        return drain(pipeline, sink)


def read(task: Task, sink: Sink) -> int:
    pixels = decoder(task.job.fields["jpg"])

    def decode(chunk: list[samples.Row]) -> tuple[int, Any]:
        jpegs, classes, documents = ([row[n] for row in chunk] for n in ("jpg", "cls", "json"))
        return len(chunk), {"jpg": pixels(jpegs)} | samples.labels(classes, documents)

    return run(chunks(spdl.rows(task.files), task.tuning.batch), decode, sink)
