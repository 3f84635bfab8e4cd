"""The tables. `python -m bench.tables.data DIR NAME` writes one folder of them."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bench import environments

GROUP = 1000
"""Rows in a row group, as `datasets` writes them."""
FILE = "data.parquet"


def documents(count: int, words: int) -> pa.Table:
    """Made-up words with Zipf's frequencies, which Snappy shrinks about as much as prose."""
    random = np.random.default_rng(0)
    letters = np.array(list("eeeettaaooiinnsshrrdlcumwfgypbvké"))
    lengths = np.log2(np.arange(50_000) + 2) * 0.45 + random.uniform(1, 3, 50_000)
    vocabulary = pa.array(["".join(random.choice(letters, int(it))) for it in lengths])
    groups = []
    for _ in range(count // GROUP):
        ends = np.cumsum([0, *random.lognormal(np.log(words), 0.7, GROUP).astype(int)])
        ranks = (len(vocabulary) ** random.random(ends[-1])).astype(int) - 1
        groups.append(pc.binary_join(pa.ListArray.from_arrays(ends, vocabulary.take(ranks)), " "))
    return pa.table({"id": np.arange(count), "text": pa.chunked_array(groups)})


def text(folder: Path) -> None:
    pq.write_table(documents(120_000, 400), folder / FILE, row_group_size=GROUP)


def numbers(folder: Path, rows: int = 3_000_000, group: int | None = None) -> None:
    """Features, categories and counts."""
    random = np.random.default_rng(0)
    columns = {"id": np.arange(rows)}
    columns |= {f"x{n}": random.standard_normal(rows, "float32") for n in range(19)}
    columns |= {f"c{n}": random.integers(0, 4**n + 1, rows) for n in range(10)}
    pq.write_table(pa.table(columns), folder / FILE, row_group_size=group)


def tokens(folder: Path, rows: int = 40_000, length: int = 1024) -> None:
    ids = (50_000 ** np.random.default_rng(0).random(rows * length)).astype("int32")
    lists = pa.ListArray.from_arrays(np.arange(rows + 1) * length, ids)
    table = pa.table({"id": np.arange(rows), "tokens": lists})
    pq.write_table(table, folder / FILE, row_group_size=GROUP)


def saved(folder: Path) -> None:
    import datasets

    datasets.Dataset(documents(100_000, 150)).save_to_disk(folder)


WRITERS: dict[str, Callable[[Path], None]] = {
    "text": text,
    "numbers": numbers,
    "tokens": tokens,
    "groups": lambda folder: numbers(folder, 1_500_000, 500),
    "saved": saved,
}


def ensure(data: Path, name: str) -> Path:
    return environments.written(data / "tables" / name, __name__)


if __name__ == "__main__":
    environments.write_folder(WRITERS)
