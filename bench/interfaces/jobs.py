"""Each job as unspool does it, and as its peers do. All give the number of rows."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from pathlib import Path

import datasets
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

import unspool

Job = Callable[[], int]
Contest = tuple[str, Job, dict[str, Job]]


def count(records: Iterable[object]) -> int:
    return sum(1 for _ in records)


def rows(batches: Iterable[dict[str, Sized]]) -> int:
    return sum(len(batch["id"]) for batch in batches)


def reading(folder: Path) -> Iterator[Contest]:
    parquet, lines = folder / "data.parquet", folder / "data.jsonl"
    yield (
        "Parquet as dicts",
        lambda: count(unspool.open(parquet)),
        {"Polars": lambda: count(pl.read_parquet(parquet).iter_rows(named=True))},
    )
    yield (
        "Parquet as Arrow",
        lambda: rows(pa.RecordBatchReader.from_stream(unspool.open(parquet))),
        {
            "Polars": lambda: len(pl.read_parquet(parquet)),
            "pyarrow": lambda: len(pq.read_table(parquet)),
        },
    )
    yield (
        "JSON Lines as dicts",
        lambda: count(unspool.open(lines)),
        {
            "Polars": lambda: count(pl.read_ndjson(lines).iter_rows(named=True)),
            "json": lambda: count(map(json.loads, lines.read_bytes().splitlines())),
        },
    )
    yield (
        "JSON Lines in batches",
        lambda: rows(unspool.open(lines).batches(1024)),
        {
            "Polars": lambda: len(pl.read_ndjson(lines)),
            "pyarrow": lambda: len(pyarrow.json.read_json(lines)),
        },
    )


def reordering(folder: Path) -> Iterator[Contest]:
    parquet, labels = folder / "data.parquet", folder / "labels.parquet"
    ours, theirs = (
        unspool.open(folder / "saved").indexed(),
        datasets.load_from_disk(folder / "saved"),
    )
    order = np.random.default_rng(0).permutation(len(ours))
    picked = order[:2048].tolist()
    batches = [picked[start : start + 64] for start in range(0, len(picked), 64)]
    yield (
        "Saved rows by index",
        lambda: count(ours[n] for n in picked),
        {"datasets": lambda: count(theirs[n] for n in picked)},
    )
    yield (
        "Saved batches by index",
        lambda: rows(ours[batch] for batch in batches),
        {"datasets": lambda: rows(theirs[batch] for batch in batches)},
    )
    yield (
        "A loader on saved rows",
        lambda: rows(unspool.Loader(ours, 256, last="keep")),
        {"datasets": lambda: rows(theirs.shuffle(seed=0, keep_in_memory=True).iter(256))},
    )
    yield (
        "`take` of a permutation",
        lambda: rows(unspool.open(parquet).take(order).batches(4096)),
        {"Polars": lambda: len(pl.read_parquet(parquet)[order])},
    )
    joined = pl.scan_parquet(parquet).join(pl.scan_parquet(labels), "id", maintain_order="left")
    yield (
        "`join`",
        lambda: rows(
            unspool.open(parquet).join(unspool.open(labels), "id", how="inner").batches(4096)
        ),
        {"Polars": lambda: len(joined.collect())},
    )


def writing(folder: Path, out: Path) -> Iterator[Contest]:
    table = pq.read_table(folder / "data.parquet")
    frame, dicts = pl.DataFrame(table), table[:20_000].to_pylist()

    def job(data: Sized, write: Callable[[Path], object], name: str = "peer") -> Job:
        return lambda: (write(out / name), len(data))[1]

    def ours(data: pa.Table, name: str) -> Job:
        return job(data, lambda path: unspool.write(path, data, overwrite=True), name)

    yield (
        "Arrow to Parquet",
        ours(table, "a.parquet"),
        {
            "Polars": job(table, frame.write_parquet),
            "pyarrow": job(table, lambda path: pq.write_table(table, path)),
        },
    )
    yield "Arrow to JSON Lines", ours(table, "a.jsonl"), {"Polars": job(table, frame.write_ndjson)}
    yield (
        "Dicts to Parquet",
        ours(dicts, "b.parquet"),
        {"pyarrow": job(dicts, lambda path: pq.write_table(pa.Table.from_pylist(dicts), path))},
    )


def commands(folder: Path, out: Path) -> Iterator[Contest]:
    parquet, lines = folder / "data.parquet", folder / "data.jsonl"
    length = pq.read_metadata(parquet).num_rows

    def python(*arguments: object) -> Job:
        command = [sys.executable, *map(str, arguments)]
        return lambda: subprocess.check_call(command, stdout=subprocess.DEVNULL) or length

    scan = "import polars, sys; polars.scan_parquet(sys.argv[1])"
    for name, code in {
        "head": "head().collect()",
        "inspect --all": "describe()",
        "verify": "collect()",
        "cat": "sink_ndjson(sys.stdout.buffer)",
    }.items():
        ours = python("-m", "unspool", *name.split(), parquet)
        yield f"`unspool {name}`", ours, {"Polars": python("-c", f"{scan}.{code}", parquet)}
    convert = "import polars, sys; polars.scan_ndjson(sys.argv[1]).sink_parquet(sys.argv[2])"
    yield (
        "`unspool convert` of JSON Lines",
        python("-m", "unspool", "convert", "--force", lines, out / "c.parquet"),
        {"Polars": python("-c", convert, lines, out / "peer")},
    )


def contests(folder: Path, out: Path) -> Iterator[Contest]:
    yield from reading(folder)
    yield from reordering(folder)
    yield from writing(folder, out)
    yield from commands(folder, out)
