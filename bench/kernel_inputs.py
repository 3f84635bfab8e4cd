"""Write what `crates/unspool/benches/kernels.rs` reads: `python -m bench.kernel_inputs DIR`."""

from __future__ import annotations

import sys
from itertools import cycle
from pathlib import Path

import numpy as np

from bench import generate, wallpapers
from bench.photos import photos

# 7 to 14 MB of each, which is more than a branch predictor can learn.
COUNTS = {"tabular": 10_000, "tokens": 2_000, "negative": 500, "detection": 150, "episodes": 8}
SCREENS = 8
JPEGS = [("small", wallpapers.small_jpeg, 180), ("large", wallpapers.large_jpeg, 9)]


def main() -> None:
    folder, rng = Path(sys.argv[1]), np.random.default_rng(0)
    unfinished = folder.with_name(f".{folder.name}.partial")
    pictures = {"photos": photos(), "screens": [generate.screenshot(rng) for _ in range(SCREENS)]}
    for kind, images in pictures.items():
        (unfinished / kind).mkdir(parents=True, exist_ok=True)
        for number, image in enumerate(images):
            image.save(unfinished / kind / f"{number}.png", compress_level=1)
    for kind, make, count in JPEGS:
        (unfinished / kind).mkdir(exist_ok=True)
        for number, photo in zip(range(count), cycle(wallpapers.photographs(folder.parent))):
            (unfinished / kind / f"{number}.jpg").write_bytes(make(rng, photo))
    for name, count in COUNTS.items():
        records = generate.RECORDS[name](rng, 0, count)
        generate.write_without_index(unfinished / f"{name}.tfrecord.gz", records, gzip=True)
    unfinished.rename(folder)


if __name__ == "__main__":
    main()
