"""Time one reader on one job in this process, and print the result as a line of JSON.

To profile: `python -m bench.worker JOB READER FILE...` in the reader's environment.
"""

from __future__ import annotations

import argparse
import importlib
import itertools
import json
import os
import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from types import ModuleType

from bench import digest
from bench.jobs import JOBS, Tuning
from bench.readers import READERS
from bench.readers.common import Sink, Task

PAUSE = "bench.worker waits: "
"""Starts the line that a paced worker prints before it waits for a line of input."""
CHECKED_TOGETHER = 1024
"""The records that make a batch for the value check, in a job by record."""


@dataclass(frozen=True)
class Sample:
    records: int
    seconds: float
    cpu_seconds: float
    peak_mb: float
    output_bytes: int

    @property
    def rate(self) -> float:
        return self.records / self.seconds


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def warm(files: list[str]) -> None:
    buffer = bytearray(1 << 20)
    for file in dict.fromkeys(files):
        with open(file, "rb", buffering=0) as stream:
            while stream.readinto(buffer):
                pass


def peak_mb() -> float:
    """The peak of this process or of its largest child, such as `unspool extract`."""
    # The maximum of getrusage starts at the size of the parent, so it serves for children only.
    status = Path("/proc/self/status").read_text()
    own = int(status.partition("VmHWM:")[2].split()[0])
    return max(own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) * 1024 / 1e6


def slow_sink() -> Sink:
    """Take 3 s over the first batches: time for a reader with no bound to swallow its input."""
    seen = itertools.count()
    return lambda _: time.sleep(0.05 if next(seen) < 60 else 0)


def one_pass(reader: ModuleType, task: Task, data: object, sink: Sink) -> Sample:
    shutil.rmtree(task.out)
    task.out.mkdir()
    start, cpu_start = time.perf_counter(), time.process_time()
    records = reader.write(task, data) if task.job.writes else reader.read(task, sink)
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    written = sum(path.stat().st_size for path in task.out.iterdir())
    return Sample(records, seconds, cpu_seconds, peak_mb(), written)


def measure(reader: ModuleType, task: Task, data: object, sink: Sink, least: float) -> Sample:
    """The mean of passes that take `least` seconds in all, with the memory of the first."""
    warm([file for file in task.files if "://" not in file])
    passes = [one_pass(reader, task, data, sink)]
    while sum(it.seconds for it in passes) < least:
        passes.append(one_pass(reader, task, data, sink))
    seconds, cpu_seconds = (
        fmean(it.seconds for it in passes),
        fmean(it.cpu_seconds for it in passes),
    )
    return replace(passes[0], seconds=seconds, cpu_seconds=cpu_seconds)


def write_digest(reader: ModuleType, task: Task, path: Path) -> None:
    job = task.job
    if job.exports:
        digest.save(path, [digest.of_pngs(task.out)])
        return
    if job.writes:
        reader = importlib.import_module("bench.readers.tf_data")
        task = replace(task, files=list(map(str, task.out.iterdir())), tuning=Tuning(1024))
    else:
        tuning = replace(task.tuning, cap=job.checked_records or task.tuning.cap)
        task = replace(task, files=task.files[: job.checked_shards], tuning=tuning)
    batches, records = [], []

    def add(batch: object) -> None:
        batches.append(digest.of_batch(job.fields, reader.columns(job, batch)))

    def add_record(record: object) -> None:
        if len(records) == CHECKED_TOGETHER:
            add(records)
            records.clear()
        records.append(record)

    reader.read(replace(task, checking=True), add_record if job.by_record else add)
    if records:
        add(records)
    digest.save(path, batches)


def pause(message: str = "") -> None:
    print(f"\n{PAUSE}{message}", flush=True)
    if not sys.stdin.readline():
        sys.exit("the runner has gone")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("reader", choices=READERS)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--slow", action="store_true", help="consume the batches slowly")
    parser.add_argument("--shuffled", action="store_true", help="for unspool and tf.data")
    parser.add_argument("--digest", type=Path, help="afterwards, read again for the value check")
    parser.add_argument("--seconds", type=float, default=0, help="repeat the pass for this long")
    parser.add_argument("--paced", action="store_true", help="pause before and after the timing")
    args = parser.parse_args()

    job = JOBS[args.job]
    module = ("write_" if job.writes else "") + READERS[args.reader].module
    reader = importlib.import_module(f"bench.readers.{module}")
    with tempfile.TemporaryDirectory() as out:
        task = Task(job, job.readers[args.reader], args.files, Path(out), shuffled=args.shuffled)
        if job.augments:
            os.environ["UNSPOOL_CACHE"] = out  # So that every run builds the loader's index.
        data = reader.prepare(task) if job.writes else None
        if args.paced:
            pause()
        sample = measure(
            reader, task, data, slow_sink() if args.slow else lambda _: None, args.seconds
        )
        (pause if args.paced else print)(json.dumps(asdict(sample)))
        if args.digest:
            write_digest(reader, task, args.digest)


if __name__ == "__main__":
    main()
