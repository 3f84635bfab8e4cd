"""unspool on documents of tokens: packed rows, budgets, and 100 million records."""

from __future__ import annotations

import json
import time
from pathlib import Path
from typing import Any

import numpy as np

import unspool
from bench.recipes import data, rows
from bench.recipes.worker import Result, require
from bench.worker import timed

TOKENS = {"tokens": unspool.tensor(dtype="int32", shape=(None,))}
BUDGET = 16_384


def mixed(sources: list[unspool.Dataset]) -> unspool.Dataset:
    packed = [source.pack_sequences(["tokens"], rows.ROW, cut=True) for source in sources]
    return unspool.mix(
        dict(zip(data.MIXED, packed, strict=True)),
        weights=dict(zip(data.MIXED, data.WEIGHTS, strict=True)),
    )


def documents(folders: list[str], ending: str) -> unspool.Dataset:
    return mixed([unspool.open(data.files(folder, f"{ending}/*"), TOKENS) for folder in folders])


def prepare(folders: list[str], ending: str) -> Result:
    """Builds the indexes and takes the one pass."""
    return {"seconds": timed(lambda: unspool.Loader(documents(folders, ending), rows.BATCH))}


def speed(folders: list[str], ending: str) -> Result:
    def start() -> Any:
        return unspool.Loader(documents(folders, ending), rows.BATCH, steps=10**9)

    return rows.speed(start, "tokens", "__position__")


def waste(folders: list[str]) -> Result:
    def rows_of(name: str) -> Any:
        source = unspool.open(data.files(folders[data.MIXED.index(name)], "tfrecord/*")[0], TOKENS)
        packed = source.pack_sequences(["tokens"], rows.ROW, cut=False, truncate=True)
        return (row["tokens"] for row in packed)

    return rows.waste(rows_of)


def budget(folder: str) -> Result:
    """The share of an epoch's budgets that is real tokens."""
    source = unspool.open(data.files(folder, "tfrecord/*"), TOKENS)
    loader = unspool.Loader(source, budget=BUDGET, length_of="tokens", last="keep")
    batches = [batch["tokens"].lengths for batch in loader]
    stored = np.concatenate([data.lengths("chats", shard) for shard in range(data.SHARDS)])
    require(np.array_equal(np.sort(np.concatenate(batches)), np.sort(stored)), "other records")
    require(all(len(it) * it.max() <= BUDGET for it in batches), "a batch over the budget")
    counts = {"ours": len(batches), "sorted": greedy(np.sort(stored)), "unsorted": greedy(stored)}
    return {name: int(stored.sum()) / (count * BUDGET) for name, count in counts.items()}


def greedy(lengths: np.ndarray) -> int:
    """How many batches there are if each takes the next records for as long as they fit."""
    batches, size, longest = 1, 0, 0
    for length in lengths.tolist():
        size, longest = size + 1, max(longest, length)
        if size * longest > BUDGET:
            batches, size, longest = batches + 1, 1, length
    return batches


def selected(files: list[str]) -> unspool.Loader:
    """Each half of the files is a source."""
    sources = (unspool.open(files[half::2], TOKENS) for half in range(2))
    parts = [it.filter([("score", ">", 0.3)]).split([0.95, 0.05], seed=0)[0] for it in sources]
    return unspool.Loader(mixed(parts), 8)


def index(files: list[str]) -> Result:
    return {"seconds": timed(lambda: unspool.open(files).indexed())}


def first_batch(files: list[str], state: str, resume: bool = False) -> Result:
    """From opening the data. A run that does not resume leaves a state at 90% of the epoch."""
    start = time.perf_counter()
    loader = selected(files)
    if resume:
        loader.load_state_dict(json.loads(Path(state).read_text()))
    batch = next(iter(loader))
    seconds, late = time.perf_counter() - start, len(loader) * 9 // 10 * 8
    require(batch["tokens"].shape == (8, rows.ROW), "the shape")
    require(loader.state_dict()["position"] == late * resume + 8, "the position")
    # A record has 9.5 tokens on average.
    expected = len(files) * data.SHORT_RECORDS * 0.7 * 0.95 * 9.5 / rows.ROW / 8
    require(abs(len(loader) / expected - 1) < 0.01, f"{len(loader)} steps")
    if not resume:
        Path(state).write_text(json.dumps(loader.state_dict() | {"position": late}))
    return {"seconds": seconds}
