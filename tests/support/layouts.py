"""The same numbered records in every format, for tests of indexes and of the loader."""

import functools
import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import tars
import unspool
from helpers import COMPRESS, example, frames
from token_files import mds_shard


def filler(number, size):
    """Bytes that differ in length and compress to about half."""
    count = size + number * 7 % 23
    return np.random.default_rng(number).integers(97, 113, count, np.uint8).tobytes()


def tfrecord(numbers, size):
    return frames(example({"id": n, "text": filler(n, size)}) for n in numbers)


def arrayrecord(numbers, size, options="group_size:1"):
    import array_records

    payloads = [example({"id": n, "text": filler(n, size)}) for n in numbers]
    return array_records.content(payloads, options)


def grouped_arrayrecord(numbers, size):
    return arrayrecord(numbers, size, f"group_size:{max(4, len(numbers) // 9)}")


def members(numbers, size):
    return [[(f"s{n}.cls", b"%d" % n), (f"s{n}.txt", filler(n, size))] for n in numbers]


def tar(numbers, size):
    return tars.archive([member for sample in members(numbers, size) for member in sample])


def scattered_tar(numbers, size):
    fields = zip(*members(numbers, size), strict=True)
    return tars.archive([member for field in fields for member in field])


def ctf(numbers, size):
    lines = []
    for n in numbers:
        lines += [f"{n} |id {n}\n", *(f"{n} |x {k} {n}\n" for k in range(1 + n % 3 + size // 16))]
    return "".join(lines).encode()


def cbf(numbers, size):
    import cntk_files as cntk

    streams = [cntk.Stream("id", 1), cntk.Stream("x", 2)]
    items = [{"id": [[n]], "x": [[k, n] for k in range(1 + n % 3 + size // 8)]} for n in numbers]
    return cntk.cbf(items, streams, per_chunk=max(4, len(items) // 9))


def parquet(numbers, size):
    texts = pa.array([filler(n, size) for n in numbers], pa.binary())
    table = pa.table({"id": pa.array(numbers, pa.int64()), "text": texts})
    pq.write_table(table, file := io.BytesIO(), row_group_size=max(4, len(numbers) // 9))
    return file.getvalue()


def arrow(numbers, size, start=pa.ipc.new_stream, compression=None):
    texts = pa.array([filler(n, size) for n in numbers], pa.binary())
    table = pa.table({"id": pa.array(numbers, pa.int64()), "text": texts})
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with start(file := io.BytesIO(), table.schema, options=options) as writer:
        writer.write_table(table, max(4, len(numbers) // 9))
    return file.getvalue()


def jsonl(numbers, size):
    return b"".join(b'{"id": %d, "text": "%s"}\n' % (n, filler(n, size)) for n in numbers)


def mds(numbers, size):
    rows = [(n.to_bytes(8, "little"), filler(n, size)) for n in numbers]
    return mds_shard({"id": "int", "text": "bytes"}, rows)


def feather(numbers, size):
    return arrow(numbers, size, pa.ipc.new_file, "lz4")


BUILD = {
    build.__name__: build
    for build in [tfrecord, tar, scattered_tar, ctf, cbf, parquet, arrow, feather, jsonl, mds]
}
BUILD |= {"arrayrecord": arrayrecord, "grouped_arrayrecord": grouped_arrayrecord}
LAYOUTS = [
    *BUILD,
    "tfrecord.gzip",
    "tfrecord.zlib",
    "tfrecord.zstd",
    "jsonl.zstd",
    "tar.gzip",
    "ctf.gzip",
    "cbf.gzip",
]
NUMBER = unspool.tensor("id", dtype="int64", shape=())


@functools.cache
def content(layout, start, stop, size):
    name, _, compression = layout.partition(".")
    return COMPRESS[compression or "plain"](BUILD[name](list(range(start, stop)), size))


def shards(folder, layout, counts, size=5):
    """A file for each count, numbered on from 0. Records have about `size` bytes."""
    folder.mkdir(parents=True, exist_ok=True)
    starts = np.cumsum([0, *counts]).tolist()
    paths = [folder / f"{nth:02}.data" for nth in range(len(counts))]
    for path, start, count in zip(paths, starts, counts, strict=False):
        is_blank = count == 0 and layout.startswith(("tfrecord", "ctf", "jsonl"))
        path.write_bytes(b"" if is_blank else content(layout, start, start + count, size))
    return paths


def open_numbers(source, layout="tfrecord", **options):
    """A dataset whose one field, `id`, is each record's number."""
    return unspool.open(source, {"id": "cls" if "tar" in layout else NUMBER}, **options)


def numbers(batches):
    """Without padding and stand-ins."""
    return [
        number
        for batch in batches
        for number in batch["id"][batch.get("__valid__", slice(None))].tolist()
    ]


def comparable(record):
    return {name: np.asarray(value).tolist() for name, value in record.items()}
