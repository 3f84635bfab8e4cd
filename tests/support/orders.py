"""Datasets with many blocks and windows, whose shuffled orders `fixtures` holds as digests.

A loader's state is a position in such an order, so no release may change one. Only bytes that no
library's version can change make these files.
"""

import hashlib
import json
import os
import struct
import zlib

import numpy as np

import tars
import unspool
from cntk_files import Cbf, Stream
from helpers import example, frames

NUMBERS = range(101)


def records(size):
    return frames([example({"id": n, "pad": bytes(size + n)}) for n in NUMBERS])


def stored_gzip(data):
    blocks = [data[at : at + 60_000] for at in range(0, len(data), 60_000)]
    body = b"".join(struct.pack("<BHH", 0, len(it), len(it) ^ 0xFFFF) + it for it in blocks)
    end = struct.pack("<BHHII", 1, 0, 0xFFFF, zlib.crc32(data), len(data))
    return b"\x1f\x8b\x08" + bytes(7) + body + end


def stored_zstd(data):
    """A frame for each megabyte."""
    blocks = [data[at : at + 100_000] for at in range(0, len(data), 100_000)]
    raw = [(len(it) << 3).to_bytes(3, "little") + it for it in blocks]
    groups = (b"".join(raw[at : at + 10]) for at in range(0, len(raw), 10))
    return b"".join(b"\x28\xb5\x2f\xfd\0\x38" + it + b"\1\0\0" for it in groups)


def samples():
    members = [
        (f"{n}.{end}", data)
        for n in NUMBERS
        for end, data in [("cls", b"%d" % n), ("bin", bytes(90_000 + n))]
    ]
    return tars.archive(members)


def chunks():
    items = [{"id": [[n]], "pad": np.zeros((2000 + 150 * n, 1))} for n in NUMBERS]
    return Cbf([Stream("id", 1), Stream("pad", 1)], [[item] for item in items]).data


# The bytes of a file, and how many such files there are.
DATASETS = {
    "small tfrecord": (lambda _: records(100), 3),
    "large tfrecord": (lambda _: records(5000) * 30, 20),
    "gzip": (lambda _: stored_gzip(records(5000) * 30), 8),
    "zstd": (lambda _: stored_zstd(records(50_000) * 8), 5),
    "tar": (lambda _: samples(), 12),
    "cbf": (lambda _: chunks(), 30),
    "ctf": (lambda _: b"".join(b"|id %d\n" % n for n in range(5000)), 3),
    "parquet": (lambda fixtures: (fixtures / "groups.parquet").read_bytes(), 4),
}


def write_groups(path):
    """Row groups of many sizes, in a file small enough to keep."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema({"id": pa.int64(), "pad": pa.binary()})
    options = {"compression": "zstd", "use_dictionary": False, "write_statistics": False}
    with pq.ParquetWriter(path, schema, **options) as writer:
        for start, count in [(0, 1), (1, 1), (2, 3), (5, 40), (45, 400)]:
            ids = range(start, start + count)
            writer.write_table(pa.table([ids, [bytes(100_000)] * count], schema))


def digests(name, fixtures, folder):
    """Under the version of the states in `fixtures`."""
    version = json.loads((fixtures / "block.json").read_text())["state"]["version"]
    make, count = DATASETS[name]
    paths = [folder / f"{n:02d}" for n in range(count)]
    paths[0].write_bytes(make(fixtures))
    for path in paths[1:]:
        os.link(paths[0], path)
    dataset = unspool.open(paths, {"id": "cls" if name == "tar" else "id", "file": "__file__"})
    found = {}
    for shuffle, lanes in [("block", 1), ("block", 3)] + [("full", 1)] * (name == "small tfrecord"):
        digest = hashlib.sha256()
        loader = unspool.Loader(dataset, 64, shuffle=shuffle, seed=7, lanes=lanes)
        loader.load_state_dict(loader.state_dict() | {"version": version})
        for batch in loader:
            for file, number in zip(batch["file"], batch["id"], strict=True):
                digest.update(f"{file[-2:]} {int(np.ravel(number)[0])},".encode())
        found[f"{shuffle} {lanes}"] = digest.hexdigest()[:16]
    return found
