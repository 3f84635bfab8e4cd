"""A Python transform on two workers: the loader's, and those of PyTorch's `DataLoader`."""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance

import unspool
from bench.recipes.worker import Result, consume, require

WORKERS, BATCH, SECONDS = 2, 64, 4
SIDE, LENGTH = 224, 512


def augment(batch: Any, _: object) -> dict[str, np.ndarray]:
    """Pillow on each picture. The result has 10 MB."""
    pictures = (
        Image.fromarray(pixels).rotate(random.uniform(-15, 15)) for pixels in batch["image"]
    )
    changed = [ImageEnhance.Color(it).enhance(random.uniform(0.6, 1.4)) for it in pictures]
    return {"out": np.stack(changed)}


def mask(batch: Any, _: object) -> dict[str, np.ndarray]:
    """Plain Python on each token. The result has 130 kB."""
    out = np.zeros((BATCH, LENGTH), "int32")
    for row, tokens in zip(out, batch["tokens"], strict=True):
        masked = [1 if random.random() < 0.15 else token for token in tokens[:LENGTH].tolist()]
        row[: len(masked)] = masked
    return {"out": out}


JOBS = {
    "images": ({"image": unspool.image("image", size=(SIDE, SIDE))}, augment, (SIDE, SIDE, 3)),
    "tokens": (["tokens"], mask, (LENGTH,)),
}


def measure(job: str, start: Callable[[], Iterable[Any]]) -> Result:
    def look(batch: Any) -> None:
        require(tuple(batch["out"].shape) == (BATCH, *JOBS[job][2]), "the shape")
        require(batch["out"][-1].any(), "an empty record")

    return consume(start, SECONDS, look) | {"items": BATCH}


def ours(job: str, files: list[str]) -> Result:
    fields, transform, _ = JOBS[job]
    source = unspool.open(files, fields)
    options = {"steps": 10**9, "transform": transform, "workers": WORKERS}
    return measure(job, partial(unspool.Loader, source, BATCH, **options))


def data_loader(job: str, files: list[str]) -> Result:
    """Its workers read whole batches with unspool, so that only the workers differ."""
    from torch.utils import data

    fields, transform, _ = JOBS[job]
    # The workers already take both cores.
    source = unspool.open(files, fields, threads=1).indexed()
    order = data.BatchSampler(data.RandomSampler(source), BATCH, drop_last=True)
    loader = data.DataLoader(
        source,
        batch_size=None,
        sampler=itertools.chain.from_iterable(itertools.repeat(order)),
        num_workers=WORKERS,
        # Tensors cross in shared memory, where arrays would be pickled.
        collate_fn=lambda batch: data.default_convert(transform(batch, None)),
        multiprocessing_context="fork",
    )
    return measure(job, lambda: loader)
