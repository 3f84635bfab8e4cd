"""Small jobs that are done every day: `cat`, records as dicts, padding and random access.

`python -m bench.everyday DIR NAME` writes one folder of data. Readers import their own libraries,
since SPDL has an environment of its own.
"""

from __future__ import annotations

import io
import json
import os
import subprocess
import sys
import tarfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from bench import environments
from bench.readers.samples import group
from bench.report import Figure
from bench.runner import RunError
from bench.turns import Part, against, figures, fresh, in_turns
from bench.worker import warm

SAMPLES, RECORDS, PICKED, PADDED = 100_000, 10_000, 2_000, 200


def write_samples(folder: Path) -> None:
    random = np.random.default_rng(0)
    with tarfile.open(folder / "data", "w", format=tarfile.USTAR_FORMAT) as archive:
        for n, (score, width, height) in enumerate(random.random((SAMPLES, 3)).tolist()):
            size = {"width": int(width * 2000), "height": int(height * 2000)}
            about = {"id": n, "url": f"https://example.org/{n}.jpg", "score": score, **size}
            caption = f"photo {n} of" + " a small red boat" * (1 + n % 6)
            for ending, text in {"json": json.dumps(about), "txt": caption}.items():
                member = tarfile.TarInfo(f"{n:08}.{ending}")
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))


def write_tokens(folder: Path) -> None:
    import unspool

    tokens = (50_000 ** np.random.default_rng(0).random((RECORDS, 2048))).astype("int64")
    records = ({"id": n, "tokens": row} for n, row in enumerate(tokens))
    unspool.write(folder / "data", records, format="tfrecord")


def path_of(args: Namespace, name: str) -> str:
    path = str(environments.written(args.data / "everyday" / name, __name__) / "data")
    warm([path])
    return path


def printed(*command: str) -> np.ndarray:
    """Both sides start a process, and write to a pipe."""
    lines = subprocess.run(["sh", "-c", '"$@" | wc -l', "sh", *command], capture_output=True).stdout
    return np.arange(int(lines))


def cat(path: str) -> np.ndarray:
    return printed(sys.executable, "-m", "unspool", "cat", path)


def polars_cat(path: str) -> np.ndarray:
    code = "import polars, sys; polars.scan_parquet(sys.argv[1]).sink_ndjson(sys.stdout.buffer)"
    return printed(sys.executable, "-c", code, path)


def dicts(path: str) -> np.ndarray:
    import unspool

    return np.array([sample["json"]["id"] for sample in unspool.open(path)])


def spdl_dicts(path: str) -> np.ndarray:
    from spdl.io import iter_tarfile

    with open(path, "rb") as file:
        rows = group(iter_tarfile(file))
        samples = ({"json": json.loads(it["json"]), "txt": it["txt"].decode()} for it in rows)
        return np.array([sample["json"]["id"] for sample in samples])


@cache
def lists() -> tuple[np.ndarray, np.ndarray]:
    offsets = np.cumsum([0, *np.random.default_rng(0).integers(10, 501, 64)])
    return np.arange(offsets[-1]), offsets


def pad() -> np.ndarray:
    import unspool

    ragged = unspool.Ragged(*lists())
    return np.array([ragged.pad()[0].shape[1] for _ in range(PADDED)])


def pad_sequence() -> np.ndarray:
    """It gets its tensors made, and gives no mask."""
    import torch

    values, offsets = lists()
    tensors = list(torch.from_numpy(values).split(np.diff(offsets).tolist()))
    pad = partial(torch.nn.utils.rnn.pad_sequence, tensors, batch_first=True)
    return np.array([pad().shape[1] for _ in range(PADDED)])


def picks() -> list[int]:
    return list(map(int, np.random.default_rng(0).choice(RECORDS, PICKED, replace=False)))


def picked(path: str) -> np.ndarray:
    import unspool

    records = unspool.open(path).indexed()
    return np.array([records[n]["tokens"][-1] for n in picks()])


@cache
def extents(path: str) -> list[tuple[int, int]]:
    found, offset = [], 0
    with open(path, "rb") as file:
        while head := os.pread(file.fileno(), 8, offset):
            found.append((int.from_bytes(head, "little"), offset + 12))
            offset += found[-1][0] + 16
    return found


def protobuf_picked(path: str) -> np.ndarray:
    """It gets its index made, and checks no checksum."""
    from tfrecord.example_pb2 import Example

    def tokens(stored: bytes) -> np.ndarray:
        return np.array(Example.FromString(stored).features.feature["tokens"].int64_list.value)

    with open(path, "rb") as file:
        return np.array([tokens(os.pread(file.fileno(), *extents(path)[n]))[-1] for n in picks()])


def compare(
    what: str, ours: Callable[[], Any], peer: str, theirs: Callable[[], Any], bar: float, runs: int
) -> Iterator[Figure]:
    found = in_turns({"ours": ours}, {peer: theirs}, runs)
    return against(what, found.pop("ours"), found, bar)


def in_spdl(args: Namespace, reader: Callable[..., Any], path: str) -> Callable[[], Any]:
    if not (python := environments.ensure("spdl", args.envs)):
        raise RunError("SPDL cannot be installed")
    return partial(fresh, reader, python, path=path)


def cat_part(args: Namespace) -> Iterator[Figure]:
    from bench.tables.parts import path_of

    environments.extend("tables", "polars", "pyarrow")
    ours, theirs = (partial(fresh, it, path=path_of(args, "text")) for it in (cat, polars_cat))
    return compare("`unspool cat` of Parquet text", ours, "Polars", theirs, 1, args.runs)


def dicts_part(args: Namespace) -> Iterator[Figure]:
    path = path_of(args, "samples")
    ours, theirs = partial(fresh, dicts, path=path), in_spdl(args, spdl_dicts, path)
    return compare("Small tar samples as dicts", ours, "SPDL", theirs, 2, args.runs)


def pad_part(args: Namespace) -> Iterator[Figure]:
    ours, theirs = partial(fresh, pad), partial(fresh, pad_sequence)
    return compare("Padding 64 lists", ours, "`pad_sequence`", theirs, 2, args.runs)


def position_part(args: Namespace) -> Iterator[Figure]:
    path = path_of(args, "tokens")
    ours, theirs = partial(fresh, picked, path=path), in_spdl(args, protobuf_picked, path)
    return compare("A TFRecord by index", ours, "`pread` and protobuf", theirs, 2, args.runs)


PARTS: dict[str, Part] = {
    "cat": cat_part,
    "dicts": dicts_part,
    "pad": pad_part,
    "position": position_part,
}


def measure(args: Namespace) -> list[Figure]:
    return figures(PARTS, args)


if __name__ == "__main__":
    environments.write_folder({"samples": write_samples, "tokens": write_tokens})
