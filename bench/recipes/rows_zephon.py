"""Zephon, on Parquet with its cache of decoded row groups, or on documents that are in memory."""

from __future__ import annotations

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zephon

from bench.recipes import data, rows
from bench.recipes.worker import Result

SCRATCH = Path(os.environ["UNSPOOL_CACHE"], "zephon")
"""It lasts as long as the benchmark, so later runs find Zephon's caches filled."""
os.environ["ZEPHON_CATALOG_DIR"] = str(SCRATCH / "catalog")


def in_memory(name: str, *shards: list[np.ndarray]) -> Any:
    held = (zephon.InMemoryShard([{"tokens": it} for it in shard]) for shard in shards)
    return zephon.Dataset.from_dict(name, dict(enumerate(held)))


def one_pipeline(folders: list[str], runner: str, stored: bool, seed: int) -> Result:
    sources = [
        zephon.Dataset.from_path(name, f"{folder}/parquet")
        if stored
        else in_memory(name, data.documents(name, 0), data.documents(name, 1))
        for name, folder in zip(data.MIXED, folders, strict=True)
    ]
    weights = dict(zip(data.MIXED, data.document_weights(), strict=True))
    options: dict[str, Any] = {"prefetch_batches": 0, "default_stage_prefetch": 0}
    options = options if runner == "inline" else {}
    if stored:
        options["io_options"] = {"parquet": {"rg_cache": {"root": SCRATCH / "row-groups"}}}

    def start() -> Any:
        # By default it shuffles only the order of the shards, which is its fastest.
        work = zephon.StaticMixtureWorkSource(
            sources, weights, seed=seed, exhausted_policy="repeat"
        )
        batches = (
            zephon.Pipeline(work)
            .fetch(1, 256 if stored else None)
            .pack_flat(rows.ROW, algorithm="wrap", tokens_field="tokens")
            .batch(rows.BATCH)
            .options(runner=runner, shutdown_mode="hard", **options)
        )
        return (batch.to_training(tokens_field="tokens", dtype=np.int32) for batch in batches)

    return rows.speed(start, "input_ids", "positions")


def speed(folders: list[str], runner: str, pipelines: int = 1, stored: bool = True) -> Result:
    """Several pipelines stand for the workers of a `DataLoader`, with no cost of transfer."""
    run = partial(one_pipeline, folders, runner, stored)
    if pipelines == 1:
        return run(0)
    with ProcessPoolExecutor(pipelines, multiprocessing.get_context("fork")) as pool:
        results = list(pool.map(run, range(pipelines)))
    return results[0] | {"batches": sum(result["batches"] for result in results)}


def waste(**strategy: str) -> Result:
    def rows_of(name: str) -> Any:
        documents = rows.truncated(name)
        work = zephon.StaticMixtureWorkSource(
            [in_memory(name, documents)], {name: 1.0}, chunk_size=len(documents)
        )
        packed = zephon.Pipeline(work).pack_flat(
            rows.ROW,
            algorithm="best_fit",
            num_bins=rows.BINS,
            tokens_field="tokens",
            pad_token_id=0,
            **strategy,
        )
        return (row.payload["tokens"] for row in packed.options(runner="inline"))

    return rows.waste(rows_of)
