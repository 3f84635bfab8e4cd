"""What the readers of packed rows share: the job, and the check of what they give."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from bench.recipes import data
from bench.recipes.worker import Result, consume, require

ROW, BATCH, SECONDS = 4096, 32, 4
BINS = 1024
"""The rows that a peer's best fit keeps open."""


def speed(start: Callable[[], Iterable[Any]], tokens: str, positions: str) -> Result:
    """Time the batches, whose columns have those names. Then check a row of each."""
    kept = []

    def look(batch: Any) -> None:
        require(batch[tokens].shape == batch[positions].shape == (BATCH, ROW), "the shape")
        if len(kept) < 1000:
            at = len(kept) % BATCH
            kept.append((batch[tokens][at].copy(), batch[positions][at].copy()))

    result, whole = consume(start, SECONDS, look), 0
    for row, places in kept:
        # The first and the last of a row may be cut.
        for begin, end in itertools.pairwise(np.flatnonzero(places[1:] == 0) + 1):
            if row[begin:end].any():
                require(row[end - 1] == data.last_token(row[begin : end - 1]), "a broken document")
                whole += 1
    require(whole > len(kept), "too few documents")
    share = float(np.mean([row % 2 for row, _ in kept]))
    # Four standard errors, if rows were drawn independently.
    require(abs(share - data.WEIGHTS[1]) < 2 / len(kept) ** 0.5, f"a share of {share:.2f}")
    return result | {"items": BATCH * ROW}


def truncated(name: str) -> list[np.ndarray]:
    """The documents that are packed whole."""
    return [document[:ROW] for document in data.documents(name, 0)]


def waste(rows_of: Callable[[str], Iterable[np.ndarray]]) -> Result:
    """The share of padding, which is 0, when each source's first shard is packed."""
    rows = tokens = 0
    for name in data.MIXED:
        counts = [np.count_nonzero(row) for row in rows_of(name)]
        require(sum(counts) == data.lengths(name, 0).clip(max=ROW).sum(), "lost tokens")
        rows, tokens = rows + len(counts), tokens + sum(counts)
    return {"rows": rows, "waste": 1 - int(tokens) / (rows * ROW)}
