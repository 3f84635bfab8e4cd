"""The standard library's `tarfile`, which seeks past unwanted members, and `numpy.load`."""

from __future__ import annotations

import io
import tarfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bench.readers import samples
from bench.readers.common import Batches, Sink, Task, fan_out

columns = samples.columns


def extracted(archive: Any, member: tarfile.TarInfo) -> np.ndarray:
    return np.load(io.BytesIO(archive.extractfile(member).read()))


def read(task: Task, sink: Sink, load: Callable[..., np.ndarray] = extracted) -> int:
    def members(files: list[str]) -> Iterator[tuple[str, np.ndarray]]:
        for file in files:
            with tarfile.open(file, "r:") as archive:
                for member in archive:
                    if samples.extension(member.name) in task.job.fields:
                        yield member.name, load(archive, member)

    def batches(files: list[str]) -> Batches:
        return samples.array_batches(samples.group(members(files)), task.tuning.batch)

    return fan_out(task, batches, sink)
