"""Whether unspool's cost follows the size of the data: peak memory, and the time of `head`."""

from __future__ import annotations

import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench.jobs import Job
from bench.runner import execute, run_once

HEAD_BAR_SECONDS = 0.2


@dataclass(frozen=True)
class Peaks:
    job: str
    once_mb: float
    tenfold_mb: float
    slow_mb: float | None
    bar_mb: int


@dataclass(frozen=True)
class Head:
    data_bytes: int
    seconds: float
    bar_seconds: float = HEAD_BAR_SECONDS


def peaks(job: Job, files: list[Path]) -> Peaks:
    def peak(files: list[Path], *options: str) -> float:
        return run_once(Path(sys.executable), job, "unspool", files, *options).peak_mb

    if job.exports:
        # A repeated file would map two records to one name, and there is no consumer to slow.
        return Peaks(job.name, peak(files[:1]), peak(files[:10]), None, job.memory_bar_mb)
    return Peaks(job.name, peak(files), peak(files * 10), peak(files, "--slow"), job.memory_bar_mb)


def head(files: list[Path], runs: int) -> Head:
    """The wall time of the installed command, start-up included."""
    source = files[0].with_name(f"*{files[0].suffix}")
    command = [str(Path(sys.executable).with_name("unspool")), "head", str(source)]

    def seconds() -> float:
        start = time.perf_counter()
        execute(command)
        return time.perf_counter() - start

    seconds()  # Warms the page cache.
    return Head(sum(file.stat().st_size for file in files), median(seconds() for _ in range(runs)))
