"""Whether unspool's cost follows the size of the data: peak memory, time, and that of `head`."""

from __future__ import annotations

import math
import shutil
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench.jobs import Job
from bench.runner import execute, run_once
from bench.worker import Sample

HEAD_BAR_SECONDS = 0.2
CONVERTED_BYTES = 10**10
CONVERSION_BAR_MB = 500
COMMAND = Path(sys.executable).with_name("unspool")
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
"""
"""Runs a command from a small process, since a child's peak starts at its parent's size."""


@dataclass(frozen=True)
class Peaks:
    job: str
    once_mb: float
    tenfold_mb: float
    slow_mb: float | None
    tenfold_time: float
    """As a multiple of the usual time."""
    bar_mb: int


@dataclass(frozen=True)
class Head:
    data_bytes: int
    seconds: float
    bar_seconds: float = HEAD_BAR_SECONDS


@dataclass(frozen=True)
class Conversion:
    source: str
    target: str
    source_bytes: int
    seconds: float
    peak_mb: float
    bar_mb: int = CONVERSION_BAR_MB


def peaks(job: Job, files: list[Path]) -> Peaks:
    def run(files: list[Path], *options: str) -> Sample:
        return run_once(Path(sys.executable), job, "unspool", files, *options)

    if job.exports:
        # A repeated file would map two records to one name, and there is no consumer to slow.
        once, tenfold, slow_mb = run(files[:1]), run(files[:10]), None
    else:
        once, tenfold, slow_mb = run(files), run(files * 10), run(files, "--slow").peak_mb
    longer = tenfold.seconds / once.seconds
    return Peaks(job.name, once.peak_mb, tenfold.peak_mb, slow_mb, longer, job.memory_bar_mb)


def conversions(files: list[Path]) -> list[Conversion]:
    """Convert 10 GB from each format to the next, on two threads, as memory grows with them."""
    sources = files * math.ceil(CONVERTED_BYTES / sum(file.stat().st_size for file in files))
    found, origin = [], "tfrecord"
    with tempfile.TemporaryDirectory() as folder:
        for ending in "parquet", "tar", "tfrecord":
            out, size = Path(folder) / ending, sum(file.stat().st_size for file in sources)
            command = [COMMAND, "convert", *sources, out / f"%05d.{ending}", "--threads", "2"]
            start = time.perf_counter()
            peak = float(execute([sys.executable, "-c", PEAK, *map(str, command)]).split()[-1])
            found.append(Conversion(origin, ending, size, time.perf_counter() - start, peak))
            shutil.rmtree(Path(folder) / origin, ignore_errors=True)
            sources, origin = sorted(out.iterdir()), ending
    return found


def head(files: list[Path], runs: int) -> Head:
    """The wall time of the installed command, start-up included."""
    source = files[0].with_name(f"*{files[0].suffix}")
    command = [str(COMMAND), "head", str(source)]

    def seconds() -> float:
        start = time.perf_counter()
        execute(command)
        return time.perf_counter() - start

    seconds()  # Warms the page cache.
    return Head(sum(file.stat().st_size for file in files), median(seconds() for _ in range(runs)))
