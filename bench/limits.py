"""The physical limits: the bare work that a job cannot do without, in a process for each core.

A limit is a function of a job, its files and the number of a core. It prepares that core's part,
off the clock, and returns the work. `python -m bench.limits JOB FILE...` prints records a second.
"""

from __future__ import annotations

import multiprocessing
import os
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import mean

import numpy as np
import simplejpeg
from isal import isal_zlib

from bench.environments import CORES
from bench.jobs import JOBS, Job, Limit
from bench.worker import timed, warm

Work = Callable[[], object]
BUFFER_BYTES = 1 << 18
ARRAY_BYTES = 1 << 23
"""About a batch. The allocator recycles arrays of this size, as it does a reader's."""
START = multiprocessing.get_context("fork").Barrier(CORES)


def spans(files: list[str], core: int) -> Iterator[tuple[str, int, int]]:
    """This core's equal part of the bytes, as files with a start and a stop."""
    sizes = list(map(os.path.getsize, files))
    start, stop = (sum(sizes) * edge // CORES for edge in (core, core + 1))
    for file, size in zip(files, sizes, strict=True):
        if start < size and stop > 0:
            yield file, max(start, 0), min(stop, size)
        start, stop = start - size, stop - size


def reading(files: list[str], core: int, step: int, target: Callable[[int], object]) -> Work:
    own = list(spans(files, core))

    def work() -> None:
        for file, start, stop in own:
            handle = os.open(file, os.O_RDONLY)
            for offset in range(start, stop, step):
                os.preadv(handle, [target(min(step, stop - offset))], offset)
            os.close(handle)

    return work


def page_cache(job: Job, files: list[str], core: int) -> Work:
    """Read the files into one reused buffer."""
    buffer = memoryview(bytearray(BUFFER_BYTES))
    return reading(files, core, BUFFER_BYTES, lambda size: buffer[:size])


def new_arrays(job: Job, files: list[str], core: int) -> Work:
    """Read the files into a new array for each piece."""
    return reading(files, core, ARRAY_BYTES, partial(np.empty, dtype=np.uint8))


def pread(job: Job, files: list[str], core: int) -> Work:
    """Read every tar header, and the selected members together with theirs."""

    def read_of(member: tarfile.TarInfo) -> tuple[int, int]:
        selected = member.name.partition(".")[2] in job.fields
        return tarfile.BLOCKSIZE + (member.size if selected else 0), member.offset

    reads = {}
    for file in files:
        with tarfile.open(file, "r:") as archive:
            reads[file] = list(map(read_of, archive))[core::CORES]

    def work() -> None:
        for file, own in reads.items():
            handle = os.open(file, os.O_RDONLY)
            for size, offset in own:
                os.pread(handle, size, offset)
            os.close(handle)

    return work


def inflate(job: Job, files: list[str], core: int) -> Work:
    """Inflate the files from memory, with their CRC-32, in pieces that stay in the CPU's cache."""
    own, step = [memoryview(Path(file).read_bytes()) for file in files[core::CORES]], 1 << 14

    def work() -> None:
        for data in own:
            stream = isal_zlib.decompressobj(wbits=31)
            for start in range(0, len(data), step):
                stream.decompress(data[start : start + step])

    return work


def decode_jpegs(job: Job, files: list[str], core: int) -> Work:
    """Decode JPEGs from memory into one reused buffer: at full size, exactly, with no resizing.

    It is a reference rather than a law: a faster decoder can pass it.
    """
    import unspool  # Only to fetch the JPEGs, off the clock.

    (name,) = job.images
    records = unspool.open(files, [name], decode=False)
    jpegs, buffer = [record[name] for record in records][core::CORES], bytearray(1 << 20)
    return lambda: [simplejpeg.decode_jpeg(jpeg, "RGB", buffer=buffer) for jpeg in jpegs]


def write(job: Job, files: list[str], core: int) -> Work:
    """Write the finished bytes from memory, and sync them to the disk as unspool does."""
    own = [np.fromfile(f, np.uint8, stop - at, offset=at) for f, at, stop in spans(files, core)]
    out = tempfile.TemporaryFile()  # noqa: SIM115 (deleting it is off the clock)
    return lambda: (out.writelines(own), out.flush(), os.fsync(out))


LIMITS: dict[Limit | None, Callable[[Job, list[str], int], Work]] = {
    "page cache": page_cache,
    "new arrays": new_arrays,
    "pread": pread,
    "ISA-L": inflate,
    "libjpeg-turbo": decode_jpegs,
    "write and sync": write,
}


def seconds(job: Job, files: list[str], core: int) -> float:
    try:
        work = LIMITS[job.limit](job, files, core)
    finally:
        START.wait()
    return timed(work)


def main() -> None:
    job, files = JOBS[sys.argv[1]], sys.argv[2:]
    warm(files)
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("fork")) as pool:
        times = list(pool.map(partial(seconds, job, files), range(CORES)))
    # The mean, as if a core that is done early took over from the others.
    print(len(files) * job.workload.records_per_shard / mean(times))


if __name__ == "__main__":
    main()
