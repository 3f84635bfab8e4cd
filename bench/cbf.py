"""The workloads that are CBF files."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.random import Generator

from bench.jobs import FRAMES, WORDS, Field

Sequence = tuple[int, list[bytes]]
"""The number of steps, and what is stored for each stream."""
MAGIC = b"nib_ktnc"
CHUNK_BYTES = 32 << 20


def dim(field: Field) -> int:
    return int(field.shape[1] or 0)


def dense(steps: np.ndarray) -> bytes:
    return struct.pack("<I", len(steps)) + steps.astype("<f4").tobytes()


def sparse(rng: Generator, counts: np.ndarray, field: Field) -> bytes:
    """Small whole numbers, at indices that ascend within each step."""
    step = np.repeat(np.arange(len(counts)), counts)
    place = np.arange(len(step)) - (counts.cumsum() - counts)[step]
    band = dim(field) // counts[step]
    indices = place * band + rng.integers(band)
    values = rng.integers(1, 5, len(step)).astype("<f4")
    rest = np.concatenate([indices, counts]).astype("<i4")
    return struct.pack("<Ii", len(counts), len(step)) + values.tobytes() + rest.tobytes()


def frames(rng: Generator, shard: int, count: int) -> Iterator[Sequence]:
    """Utterances of 100 to 500 frames, each with a filter bank and a weight."""
    for length in rng.integers(100, 501, count).tolist():
        yield length, [dense(rng.random((length, dim(f)), np.float32)) for f in FRAMES.values()]


def words(rng: Generator, shard: int, count: int) -> Iterator[Sequence]:
    """Sentences of 5 to 60 words, each a bag of 1 to 20 letter trigrams with one tag."""
    for length in rng.integers(5, 61, count).tolist():
        trigrams = sparse(rng, rng.integers(1, 21, length), WORDS["trigrams"])
        yield length, [trigrams, sparse(rng, np.ones(length, int), WORDS["tags"])]


def chunks(sequences: Iterable[Sequence]) -> Iterator[list[Sequence]]:
    chunk, size = [], 0
    for sequence in sequences:
        chunk.append(sequence)
        size += 4 + sum(map(len, sequence[1]))
        if size >= CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def write(path: Path, fields: dict[str, Field], sequences: Iterable[Sequence]) -> None:
    table = []
    with path.open("wb") as out:
        out.write(MAGIC + struct.pack("<I", 1))
        for chunk in chunks(sequences):
            lengths, stored = zip(*chunk, strict=True)
            table.append(struct.pack("<qII", out.tell(), len(chunk), sum(lengths)))
            out.write(np.array(lengths, "<u4").tobytes())
            for stream in zip(*stored, strict=True):
                out.writelines(stream)
        header = out.tell()
        out.write(MAGIC + struct.pack("<II", len(table), len(fields)))
        for name, field in fields.items():
            out.write(struct.pack("<BI", field.encoding == "sparse", len(name)) + name.encode())
            out.write(struct.pack("<BI", 0, dim(field)))
        out.writelines([*table, struct.pack("<q", header)])
