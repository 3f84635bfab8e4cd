"""Write what `crates/*/benches/kernels.rs` read: `python -m bench.kernel_inputs DIR`."""

from __future__ import annotations

import sys
from itertools import cycle
from pathlib import Path

import numpy as np

from bench import generate, wallpapers
from bench.photos import photos
from bench.tables.data import documents
from samples.make_speech import encoded, voice

# 7 to 14 MB of each, which is more than a branch predictor can learn.
COUNTS = {"tabular": 10_000, "tokens": 2_000, "negative": 500, "detection": 150, "episodes": 8}
SCREENS = 8
JPEGS = [("small", wallpapers.small_jpeg, 180), ("large", wallpapers.large_jpeg, 9)]
SPEECH = [
    ("mono.flac", 48_000, [120], {}),
    ("stereo.flac", 44_100, [120, 200], {"compression_level": 1}),
    ("mono-64k.mp3", 48_000, [120], {"bitrate_mode": "CONSTANT", "compression_level": 0.88}),
    (
        "stereo-192k.mp3",
        44_100,
        [120, 200],
        {"bitrate_mode": "CONSTANT", "compression_level": 0.44},
    ),
]


def write_speech(folder: Path, rng: np.random.Generator) -> None:
    for name, rate, pitches, options in SPEECH:
        samples = np.stack([voice(rng, 60, rate, pitch) for pitch in pitches], 1)
        (folder / name).write_bytes(encoded(samples, rate, name.split(".")[1], **options))


def pages(rng: np.random.Generator, count: int = 1_000_000) -> dict[str, bytes]:
    """What Parquet's pages hold before Snappy."""
    return {
        "text": "".join(documents(2_000, 530)["text"].to_pylist()).encode(),
        "ids": np.arange(count).tobytes(),
        "times": (1_700_000_000_000_000 + rng.integers(0, 5_000, count).cumsum()).tobytes(),
        "counts": rng.integers(0, 1 << 18, count).tobytes(),
        "prices": (1000 * rng.random(count)).round(2).tobytes(),
    }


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
    write_speech(unfinished, rng)
    for kind, content in pages(rng).items():
        (unfinished / f"{kind}.pages").write_bytes(content)
    unfinished.rename(folder)


if __name__ == "__main__":
    main()
