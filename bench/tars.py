"""The workloads that are WebDataset shards."""

from __future__ import annotations

import io
import json
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.random import Generator

from bench.jobs import POSES, Field
from bench.photos import jpegs, photo_patch

Sample = tuple[str, dict[str, bytes]]
"""A key, and the stored bytes by extension."""
MASK_TILE = 80


def pose_array(rng: Generator, name: str, field: Field, objects: int) -> np.ndarray:
    shape = [int(size or objects) for size in field.shape]
    if field.dtype == "uint8":
        return np.asarray(photo_patch(rng, width=shape[1], height=shape[0]))
    if field.dtype == "str":
        return np.char.mod("obj_%06d", rng.integers(1500, size=shape))
    if field.dtype == "float32":
        return rng.random(shape, np.float32)
    if name == "mask.npy":
        tiles = rng.integers(objects, size=[size // MASK_TILE for size in shape], dtype=np.int32)
        return np.kron(tiles, np.ones((MASK_TILE, MASK_TILE), np.int32))
    return rng.integers(1500, size=shape, dtype=np.int32)


def npytar(rng: Generator, shard: int, count: int) -> Iterator[Sample]:
    """Stereo scenes of 5 to 39 objects in the layout of Dropjects, 66 MB each."""
    for number in range(shard * count, (shard + 1) * count):
        objects, members = int(rng.integers(5, 40)), {}
        for name, field in POSES.items():
            np.save(file := io.BytesIO(), pose_array(rng, name, field, objects))
            members[name] = file.getvalue()
        yield f"{number:06d}", members


def wds(rng: Generator, shard: int, count: int) -> Iterator[Sample]:
    for number in range(shard * count, (shard + 1) * count):
        jpeg, width, height = jpegs()[rng.integers(len(jpegs()))]
        # The value check pairs images by this id, because DALI does not deliver keys.
        about = json.dumps({"id": number, "width": width, "height": height}).encode()
        yield f"{number:07d}", {"cls": b"%d" % rng.integers(1000), "jpg": jpeg, "json": about}


def write(path: Path, index_path: Path, samples: Iterable[Sample]) -> None:
    """Write a ustar archive, and the index that spares DALI a walk through it."""
    lines = []
    with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as archive:
        for key, members in samples:
            entries = []
            for extension, data in members.items():
                member = tarfile.TarInfo(f"{key}.{extension}")
                member.size = len(data)
                start = archive.offset + tarfile.BLOCKSIZE
                entries.append(f"{extension} {start} {member.size} {member.name}")
                archive.addfile(member, io.BytesIO(data))
            lines.append(" ".join(entries))
    index_path.write_text("\n".join([f"v1.2 {len(lines)}", *lines, ""]))
