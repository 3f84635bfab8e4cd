"""What the peers that read tar members one by one share. Their batches map names to columns."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from bench.jobs import Job
from bench.readers.common import Batches, chunks

Row = dict[str, Any]


def extension(member: str) -> str:
    return member.partition(".")[2]


def group(members: Iterable[tuple[str, Any]]) -> Iterator[Row]:
    """Join neighbouring (name, value) pairs with the same key."""
    current, row = None, {}
    for name, value in members:
        key, _, field = name.partition(".")
        if row and key != current:
            yield row
            row = {}
        current, row[field] = key, value
    if row:
        yield row


def array_batches(rows: Iterable[Row], size: int) -> Batches:
    """Columns are lists, since stacking would cost the peer a copy."""
    for chunk in chunks(rows, size):
        yield len(chunk), {name: [row[name] for row in chunk] for name in chunk[0]}


def labels(classes: Iterable[Any], documents: Iterable[Any]) -> dict[str, Any]:
    return {
        "cls": np.array([int(bytes(text)) for text in classes], np.int64),
        "json": [json.loads(bytes(text)) for text in documents],
    }


def columns(job: Job, batch: Any) -> dict[str, Any]:
    return batch
