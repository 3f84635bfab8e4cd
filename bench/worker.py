"""Time one reader on one job in this process, and print the result as a line of JSON.

To profile: `python -m bench.worker JOB READER FILE...` in the reader's environment.
"""

from __future__ import annotations

import argparse
import importlib
import itertools
import json
import resource
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from types import ModuleType

from bench import digest
from bench.jobs import JOBS, Tuning
from bench.readers import READERS
from bench.readers.common import Sink, Task

CHECKED_SHARDS = 2
"""Enough for a batch that spans files, and for peers to interleave."""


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


def measure(reader: ModuleType, task: Task, sink: Sink) -> Sample:
    warm([file for file in task.files if "://" not in file])
    data = reader.prepare(task) if task.job.writes else None
    start, cpu_start = time.perf_counter(), time.process_time()
    records = reader.write(task, data) if task.job.writes else reader.read(task, sink)
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    written = sum(path.stat().st_size for path in task.out.iterdir())
    return Sample(records, seconds, cpu_seconds, peak_mb(), written)


def write_digest(reader: ModuleType, task: Task, path: Path) -> None:
    if task.job.exports:
        digest.save(path, [digest.of_pngs(task.out)])
        return
    if task.job.writes:
        reader = importlib.import_module("bench.readers.tf_data")
        task = replace(task, files=list(map(str, task.out.iterdir())), tuning=Tuning(1024))
    else:
        task = replace(task, files=task.files[:CHECKED_SHARDS])
    job, batches = task.job, []
    reader.read(
        replace(task, checking=True),
        lambda batch: batches.append(digest.of_batch(job.fields, reader.columns(job, batch))),
    )
    digest.save(path, batches)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("reader", choices=READERS)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--slow", action="store_true", help="consume the batches slowly")
    parser.add_argument("--shuffled", action="store_true", help="for unspool and tf.data")
    parser.add_argument("--digest", type=Path, help="afterwards, read again for the value check")
    args = parser.parse_args()

    job = JOBS[args.job]
    module = ("write_" if job.writes else "") + READERS[args.reader].module
    reader = importlib.import_module(f"bench.readers.{module}")
    with tempfile.TemporaryDirectory() as out:
        task = Task(job, job.readers[args.reader], args.files, Path(out), shuffled=args.shuffled)
        sample = measure(reader, task, slow_sink() if args.slow else lambda _: None)
        if args.digest:
            write_digest(reader, task, args.digest)
    print(json.dumps(asdict(sample)))


if __name__ == "__main__":
    main()
