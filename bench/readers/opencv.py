"""OpenCV in a thread for each core, on a mapped tar whose index it is given."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from bench.environments import CORES
from bench.jobs import KEY, Job
from bench.readers.common import Sink, Task, chunks

cv2.setNumThreads(1)  # The images are shared out instead.


def read_with(decode: Callable[[list[np.ndarray]], Any], task: Task, sink: Sink) -> int:
    (file,) = task.files
    archive = np.asarray(np.memmap(file, mode="r"))
    lines = Path(file).with_suffix(".idx").read_text().splitlines()[1:][: task.tuning.cap]

    def work(lines: list[str]) -> int:
        members = [line.split() for line in lines]
        files = [archive[int(start) :][: int(size)] for _, start, size, _ in members]
        sink(([name.partition(".")[0] for *_, name in members], decode(files)))
        return len(files)

    with ThreadPoolExecutor(CORES) as pool:
        return sum(pool.map(work, chunks(lines, task.tuning.batch)))


def read(task: Task, sink: Sink) -> int:
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    return read_with(lambda files: [cv2.imdecode(file, flags) for file in files], task, sink)


def columns(job: Job, batch: Any) -> dict[str, Any]:
    return dict(zip([KEY, *job.images], batch, strict=True))
