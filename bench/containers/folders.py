"""A shuffled, augmented epoch of an image folder, against torchvision's `ImageFolder`."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from bench import environments
from bench.report import Figure
from bench.turns import Part, against, described, fresh, in_turns
from bench.worker import warm

PHOTOS, CLASSES, BATCH, SIZE = 3000, 100, 64, 224


def photos(folder: Path, count: int = PHOTOS) -> None:
    """JPEGs of ImageNet's usual size. Those past the pool are links to it."""
    from bench.photos import jpegs

    pool = jpegs()
    paths = [folder / f"class{n % CLASSES:03}" / f"{n:06}.jpg" for n in range(count)]
    for n, path in enumerate(paths):
        path.parent.mkdir(exist_ok=True)
        if n < len(pool):
            path.write_bytes(pool[n][0])
        else:
            path.hardlink_to(paths[n % len(pool)])


@cache
def our_loader(path: str) -> Any:
    import unspool

    image = unspool.image("image", size=(SIZE, SIZE), fit="random_crop", flip=True, layout="chw")
    dataset = unspool.open(path, {"image": image, "label": "label"})
    return unspool.Loader(dataset, BATCH, last="keep")


@cache
def torch_loader(path: str, decoder: str) -> Any:
    """A worker for each core, kept between epochs. Pixels stay uint8, as ours do."""
    from torch.utils.data import DataLoader
    from torchvision.datasets import ImageFolder
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    steps = [v2.RandomResizedCrop(SIZE), v2.RandomHorizontalFlip()]
    if decoder == "pillow":
        folder = ImageFolder(path, v2.Compose([*steps, v2.PILToTensor()]))
    else:
        folder = ImageFolder(path, v2.Compose(steps), loader=partial(decode_image, mode="RGB"))
    workers = len(os.sched_getaffinity(0))
    return DataLoader(folder, BATCH, shuffle=True, num_workers=workers, persistent_workers=True)


def ours(path: str) -> np.ndarray:
    return np.concatenate([np.array(batch["label"]) for batch in our_loader(path)])


def torchvision(path: str, decoder: str) -> np.ndarray:
    return np.concatenate([np.array(labels.numpy()) for _, labels in torch_loader(path, decoder)])


def path_of(args: Namespace, name: str) -> str:
    folder = environments.written(args.data / "containers" / name, __name__)
    warm([str(path) for path in folder.rglob("*.jpg")])
    return str(folder)


def image_folder(args: Namespace) -> Iterator[Figure]:
    environments.extend("folders", "skimage", "torchvision")
    run = partial(partial, fresh, path=path_of(args, "image-folder"))
    peers = {
        "with Pillow": run(torchvision, decoder="pillow"),
        "with `decode_image`": run(torchvision, decoder="torch"),
    }
    found = in_turns({"ours": run(ours)}, dict(peers), args.runs)
    yield from against("An image folder against `ImageFolder`", found.pop("ours"), found, 2)
    larger = fresh(ours, path=path_of(args, "image-folder-10x"))
    yield Figure("An image folder of ten times the size", described(larger))


PARTS: dict[str, Part] = {"image-folder": image_folder}

if __name__ == "__main__":
    larger = partial(photos, count=10 * PHOTOS)
    environments.write_folder({"image-folder": photos, "image-folder-10x": larger})
