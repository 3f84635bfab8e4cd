"""`python -m bench.interfaces.data DIR NAME` writes one table in each format."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench import environments
from bench.tables.data import GROUP, documents


def words(count: int, length: int) -> pa.Array:
    return documents(count + -count % GROUP, length)["text"].combine_chunks()[:count]


def clicks(rows: int) -> pa.Table:
    random = np.random.default_rng(0)
    columns = {"id": np.arange(rows), "query": words(rows, 3)}
    columns |= {f"count{n}": random.integers(0, 10**n, rows) for n in range(1, 6)}
    columns |= {f"score{n}": random.random(rows, "float32") for n in range(4)}
    ends = np.cumsum([0, *random.integers(0, 12, rows)])
    history = pa.ListArray.from_arrays(ends, random.integers(0, 10**6, ends[-1]))
    return pa.table(columns | {"history": history})


def embeddings(rows: int) -> pa.Table:
    values = np.random.default_rng(0).standard_normal(rows * 384, "float32")
    vectors = pa.FixedSizeListArray.from_arrays(values, 384)
    return pa.table({"id": np.arange(rows), "title": words(rows, 6), "vector": vectors})


def chats(rows: int) -> pa.Table:
    ends = np.cumsum([0, *np.random.default_rng(0).integers(2, 7, rows)])
    roles = pa.array(["user", "assistant"]).take(np.arange(ends[-1]) % 2)
    turns = pa.StructArray.from_arrays([roles, words(int(ends[-1]), 30)], ["role", "content"])
    return pa.table({"id": np.arange(rows), "messages": pa.ListArray.from_arrays(ends, turns)})


TABLES = {
    "clicks": partial(clicks, 400_000),
    "embeddings": partial(embeddings, 50_000),
    "chats": partial(chats, 60_000),
    "tiny": partial(clicks, 200),
}


def write(make: Callable[[], pa.Table], folder: Path) -> None:
    import datasets
    import polars

    datasets.disable_progress_bars()
    table = make()
    pq.write_table(table, folder / "data.parquet", row_group_size=max(len(table) // 10, 200))
    polars.DataFrame(table).write_ndjson(folder / "data.jsonl")
    datasets.Dataset(table).save_to_disk(folder / "saved")
    labels = {"id": np.random.default_rng(1).permutation(len(table)), "label": table["id"]}
    pq.write_table(pa.table(labels), folder / "labels.parquet")


if __name__ == "__main__":
    environments.write_folder({name: partial(write, make) for name, make in TABLES.items()})
