"""The workloads of the image jobs, cut from photographs in Debian's `lomiri-wallpapers-16.04`.

They are by Aitzol Berasategi, Jakub Mede (both CC BY 4.0), Sander Klootwijk, Bolly (both
CC BY-SA 4.0) and Clemens Engelhardt (CC0). Each has at least 2592 x 1944 pixels, so that no
picture is enlarged.
"""

from __future__ import annotations

import io
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image

from bench.workloads import FRAMES_IN_EPISODE

PACKAGE = "lomiri-wallpapers-16.04"
NAMES = [
    "Bridge_by_Sander_Klootwijk",
    "Dragonfly_by_Bolly",
    "Wine_by_Jakkub_Mede",
    "aitzgorri_by_Aitzol_Berasategi",
    "friends_by_Aitzol_Berasategi",
    "life_by_Aitzol_Berasategi",
    "picosdeeuropa_by_Aitzol_Berasategi",
    "seeding_by_Clements_Engelhardt",
    "sunset_by_Aitzol_Berasategi",
]


def fetch(data: Path) -> list[Path]:
    """The photographs, unpacked from the package if they are absent. Nothing is installed."""
    folder = data / "wallpapers"
    paths = [folder / f"{name}.jpg" for name in NAMES]
    if all(path.exists() for path in paths):
        return paths
    with tempfile.TemporaryDirectory() as scratch:
        try:
            subprocess.run(["apt-get", "download", PACKAGE], cwd=scratch, check=True, stdout=2)
            subprocess.run(["dpkg-deb", "-x", *Path(scratch).glob("*.deb"), scratch], check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            sys.exit(f"{error}\nRun `apt-get update`, or put the JPEGs of {PACKAGE} in {folder}")
        folder.mkdir(parents=True, exist_ok=True)
        for path in paths:
            shutil.move(Path(scratch, "usr/share/backgrounds", path.name), path)
    return paths


@cache
def photographs(data: Path) -> list[Image.Image]:
    return [Image.open(path).convert("RGB") for path in fetch(data)]


def patch(rng: Generator, photo: Image.Image, width: int, height: int) -> Image.Image:
    """A part with 0.4 to 1 of the sides that would fit, and never fewer pixels than asked for."""
    if (photo.width < width or photo.height < height) and width > height:
        photo = photo.transpose(Image.Transpose.ROTATE_90)
    scale = max(1, min(photo.width / width, photo.height / height) * rng.uniform(0.4, 1))
    w, h = int(width * scale), int(height * scale)
    x, y = (int(rng.integers(room + 1)) for room in (photo.width - w, photo.height - h))
    box = (x, y, x + w, y + h)
    return photo.resize((width, height), Image.Resampling.BICUBIC, box, reducing_gap=2)


def saved(picture: Image.Image, kind: str, **options: object) -> bytes:
    picture.save(out := io.BytesIO(), kind, **options)
    return out.getvalue()


def jpeg_options(rng: Generator) -> dict[str, object]:
    return {
        "quality": int(rng.integers(70, 96)),
        "subsampling": "4:4:4" if rng.random() < 0.2 else "4:2:0",
        "optimize": rng.random() < 0.3,
    }


def small_jpeg(rng: Generator, photo: Image.Image) -> bytes:
    """Mostly 500 pixels on the longer side, as in ImageNet."""
    longer = 500 if rng.random() < 0.6 else int(rng.integers(320, 681))
    size = (longer, round(longer * rng.uniform(0.62, 0.88)))
    width, height = size if rng.random() < 0.75 else size[::-1]
    return saved(patch(rng, photo, width, height), "JPEG", **jpeg_options(rng))


def large_jpeg(rng: Generator, photo: Image.Image) -> bytes:
    return saved(patch(rng, photo, 2592, 1944), "JPEG", **jpeg_options(rng))


def webp(rng: Generator, photo: Image.Image) -> bytes:
    return saved(patch(rng, photo, 512, 384), "WEBP", quality=int(rng.integers(70, 96)))


def png(rng: Generator, photo: Image.Image) -> bytes:
    return saved(patch(rng, photo, 1024, 512), "PNG")


def episode(rng: Generator, photo: Image.Image) -> list[bytes]:
    """The frames of one camera, which pans over a scene."""
    scene, options = patch(rng, photo, 480, 336), jpeg_options(rng)
    corners = [(4 * step, 2 * step) for step in range(FRAMES_IN_EPISODE)]
    return [saved(scene.crop((x, y, x + 320, y + 256)), "JPEG", **options) for x, y in corners]


Maker = Callable[[Generator, Image.Image], bytes | list[bytes]]
DISTINCT: dict[Maker, int] = {small_jpeg: 900, large_jpeg: 72, webp: 270, png: 90, episode: 90}
"""How many different values a workload repeats: far more than a processor's caches hold."""


@cache
def pool(data: Path, make: Maker) -> list[bytes | list[bytes]]:
    rng, photos = np.random.default_rng(0), photographs(data)
    return [make(rng, photos[number % len(photos)]) for number in range(DISTINCT[make])]


def values(
    data: Path, make: Maker, rng: Generator, shard: int, count: int
) -> Iterator[tuple[int, bytes | list[bytes]]]:
    """Each with its number in the workload."""
    choices = pool(data, make)
    for number, choice in enumerate(rng.permutation(count) % len(choices), shard * count):
        yield number, choices[choice]
