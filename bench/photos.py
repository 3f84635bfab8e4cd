"""Pictures for the workloads, cut from the photographs of scikit-image."""

from __future__ import annotations

import io
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.random import Generator
from PIL import Image

PHOTOS = [
    "astronaut.png",
    "chelsea.png",
    "coffee.png",
    "hubble_deep_field.jpg",
    "ihc.png",
    "motorcycle_left.png",
    "motorcycle_right.png",
    "rocket.jpg",
]


@cache
def photos() -> list[Image.Image]:
    folder = files("skimage") / "data"
    return [Image.open(str(folder / name)).convert("RGB") for name in PHOTOS]


def photo_patch(rng: Generator, width: int, height: int) -> Image.Image:
    photo = photos()[rng.integers(len(PHOTOS))]
    scale = min(photo.width / width, photo.height / height) * rng.uniform(0.7, 0.999)
    w, h = width * scale, height * scale
    x, y = rng.uniform(0, photo.width - w), rng.uniform(0, photo.height - h)
    return photo.resize((width, height), Image.Resampling.BICUBIC, (x, y, x + w, y + h))


@cache
def jpegs() -> list[tuple[bytes, int, int]]:
    """A pool of 1500 baseline 4:2:0 JPEGs, as (bytes, width, height)."""
    rng, pool = np.random.default_rng(0), []
    for _ in range(1500):
        size = (500, int(rng.integers(333, 418)))
        width, height = size if rng.random() < 0.75 else size[::-1]
        out = io.BytesIO()
        photo_patch(rng, width, height).save(out, "JPEG", quality=90)
        pool.append((out.getvalue(), width, height))
    return pool
