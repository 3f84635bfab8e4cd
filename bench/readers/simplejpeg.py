"""libjpeg-turbo at the smallest scale that suffices and with its fast options, then OpenCV."""

from __future__ import annotations

import cv2
import numpy as np
import simplejpeg

from bench.readers.common import Sink, Task
from bench.readers.opencv import columns, read_with

__all__ = ["columns", "read"]


def read(task: Task, sink: Sink) -> int:
    (field,) = task.job.images.values()
    height, width = field.size

    def decode(files: list[np.ndarray]) -> np.ndarray:
        batch = np.empty((len(files), height, width, 3), np.uint8)
        for file, out in zip(files, batch, strict=True):
            small = simplejpeg.decode_jpeg(
                file, "RGB", fastdct=True, fastupsample=True, min_height=height, min_width=width
            )
            cv2.resize(small, (width, height), out, interpolation=cv2.INTER_LINEAR)
        return batch

    return read_with(decode, task, sink)
