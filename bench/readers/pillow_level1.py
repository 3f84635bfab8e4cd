"""Pillow at its fastest level of compression."""

from __future__ import annotations

from bench.readers import pillow
from bench.readers.common import Sink, Task


def read(task: Task, sink: Sink) -> int:
    return pillow.read(task, sink, compress_level=1)
