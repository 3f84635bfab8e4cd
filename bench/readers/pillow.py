"""Pillow writing PNG files in DataLoader workers, fed by the `tfrecord` package."""

from __future__ import annotations

from PIL import Image, PngImagePlugin  # noqa: F401 (Pillow would import it on the clock)

from bench.jobs import PIXELS
from bench.readers import tfrecord
from bench.readers.common import Batches, Sink, Task, fan_out, reshape_raw


def read(task: Task, sink: Sink, **options: int) -> int:
    def batches(files: list[str]) -> Batches:
        for row in tfrecord.rows(task.job, files):
            image = Image.fromarray(reshape_raw(row, PIXELS, task.job.fields[PIXELS]))
            name = f"{row['episode_id'].decode()}_{row['step_id'][0]}.png"
            image.save(task.out / name, **options)
            yield 1, ()

    return fan_out(task, batches, sink)
