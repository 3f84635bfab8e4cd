"""The value check.

A digest holds a number for every field of every record: the bits of a numeric scalar, else a
CRC-32 of shape and bytes. Two digests agree if they hold the same rows in any order, so a value in
the wrong record is noticed although most peers deliver records unordered.

Decoded JPEGs cannot agree to the bit: TensorFlow's default is a fast, inexact DCT, and the peers
resize without antialiasing. Their shapes must be equal, and the mean colours of tiles near.

CNTK shows sparse steps to Python only when made dense, which a gigabyte of them is too much for. So
each step is multiplied by `weights`, exactly, and those products are compared.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np

from bench.jobs import BYTES, Field

Digest = dict[str, np.ndarray]
"""A number per record, by field; for an image also a row of tile means per record."""
TILES = 8
TOLERANCE = 6
"""In levels of 255. tf.data, the furthest, is about 3.5 from Pillow after resizing."""


def of_column(field: Field, column: Any) -> np.ndarray:
    """Digest an array of numeric scalars, or any iterable with an item per record."""
    if field.dtype == "str":
        values = column if field.encoding == "json" else (list(map(str, item)) for item in column)
        texts = (json.dumps(value, sort_keys=True).encode() for value in values)
        return np.fromiter(map(crc32, texts), np.uint64)
    if field.scalar and field.dtype != "bytes":
        array = typed(field, column)
        return array.view(f"u{array.itemsize}").astype(np.uint64)
    if field.scalar:
        return np.fromiter(map(crc32, column), np.uint64)
    if field.dtype == "bytes":
        lists = (repr([bytes(value) for value in item]).encode() for item in column)
        return np.fromiter(map(crc32, lists), np.uint64)
    arrays = (typed(field, item) for item in column)
    return np.fromiter((crc32(a, crc32(repr(a.shape).encode())) for a in arrays), np.uint64)


def weights(field: Field) -> np.ndarray:
    """Another whole number for each index, so small that a step's product is exact in float32."""
    return np.random.default_rng(0).permutation(int(field.shape[1] or 0)) + 1


def typed(field: Field, values: Any) -> np.ndarray:
    array = np.ascontiguousarray(values)
    if array.dtype != field.dtype:
        raise TypeError(f"got {array.dtype} for a field declared as {field.dtype}")
    return array


def tile_means(image: np.ndarray) -> np.ndarray:
    if image.ndim == 4:
        return np.concatenate([tile_means(frame) for frame in image])
    # Sums of integers are several times faster than means, and a band is under 257 rows.
    bands = [band.sum(0, np.uint16) / len(band) for band in np.array_split(image, TILES)]
    edges = np.arange(TILES + 1) * image.shape[1] // TILES
    return np.ravel(np.add.reduceat(bands, edges[:-1], axis=1) / np.diff(edges)[:, None])


def of_batch(fields: Mapping[str, Field], columns: Mapping[str, Any]) -> Digest:
    result = {}
    for name, column in columns.items():
        if fields[name].encoding != "image":
            result[name] = of_column(fields[name], column)
            continue
        images = [typed(fields[name], image) for image in column]
        result[name] = np.array([crc32(repr(image.shape).encode()) for image in images], np.uint64)
        result[f"the pixels of {name}"] = np.array([tile_means(image) for image in images])
    return result


def of_pngs(folder: Path) -> Digest:
    from PIL import Image  # Only the environments of readers that export have it.

    paths = list(folder.iterdir())
    pixels = (np.asarray(Image.open(path, formats=["PNG"]).convert("RGB")) for path in paths)
    return {
        "file names": of_column(BYTES, (path.name.encode() for path in paths)),
        "pixels": of_column(Field("uint8", (None, None, 3)), pixels),
    }


def save(path: Path, batches: list[Digest]) -> None:
    np.savez(path, **{name: np.concatenate([b[name] for b in batches]) for name in batches[0]})


def load(path: Path) -> Digest:
    with np.load(path) as arrays:
        return dict(arrays)


def keys(digest: Digest, names: Iterable[str]) -> list[bytes]:
    return list(map(bytes, np.column_stack([digest[name] for name in names])))


def rows(digest: Digest, names: Iterable[str]) -> Counter[bytes]:
    return Counter(keys(digest, names))


def pixel_difference(ours: Digest, theirs: Digest, exact: list[str]) -> str | None:
    """Compare the tile means of records paired by their exact fields, which include an id."""
    for name in theirs.keys() - exact:
        position = {key: i for i, key in enumerate(keys(ours, exact))}
        paired = ours[name][[position[key] for key in keys(theirs, exact)]]
        if (worst := np.abs(paired - theirs[name]).max()) > TOLERANCE:
            return f"{name} are up to {worst:.1f} levels apart in the mean of a tile"
    return None


def difference(ours: Digest, theirs: Digest, *, whole: bool) -> str | None:
    """Say how a peer's records differ from unspool's, in the fields that the peer reads.

    A peer that stopped early is not `whole`: its records need only be among unspool's.
    """
    counts = [{len(column) for column in side.values()} for side in (ours, theirs)]
    if any(len(count) != 1 for count in counts):
        return "the fields of one reader have unequal numbers of records"
    (our_count,), (their_count,) = counts
    if not their_count or (whole and our_count != their_count):
        return f"{our_count} records against {their_count}"
    exact = [name for name, column in theirs.items() if column.ndim == 1]
    unmatched = (rows(theirs, exact) - rows(ours, exact)).total()
    if not unmatched:
        return pixel_difference(ours, theirs, exact)
    wrong = [name for name in exact if rows(theirs, [name]) - rows(ours, [name])]
    cause = f"in {', '.join(wrong)}" if wrong else "by values that are in the wrong record"
    return f"{unmatched} of {their_count} records differ {cause}"
