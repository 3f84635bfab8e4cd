"""torchvision (libjpeg-turbo and its uint8 resize), fed by the `tfrecord` package."""

from __future__ import annotations

from typing import Any

import torch
from torchvision.io import ImageReadMode, decode_jpeg
from torchvision.transforms.v2 import functional

from bench.jobs import Field, Job
from bench.readers import tfrecord
from bench.readers.common import Batches, Sink, Task, fan_out


def decode(field: Field, jpegs: list[bytes]) -> Any:
    buffers = (torch.frombuffer(bytearray(jpeg), dtype=torch.uint8) for jpeg in jpegs)
    images = (decode_jpeg(buffer, ImageReadMode.RGB) for buffer in buffers)
    if not field.size:
        return list(images)
    return torch.stack([functional.resize(image, field.size, antialias=False) for image in images])


def read(task: Task, sink: Sink) -> int:
    def batches(files: list[str]) -> Batches:
        for count, batch in tfrecord.batches(task, files):
            for name, field in task.job.images.items():
                jpegs, lengths = batch[name]
                batch[name] = decode(field, jpegs), lengths
            yield count, batch

    return fan_out(task, batches, sink)


def columns(job: Job, batch: Any) -> dict[str, Any]:
    result = tfrecord.columns(job, batch)
    return result | {name: [i.permute(1, 2, 0) for i in result[name]] for name in job.images}
