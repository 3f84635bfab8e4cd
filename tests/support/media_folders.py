"""Folders of small pictures, each of which shows its own number."""

import numpy as np

from pictures import encode


def picture(number, kind="PNG"):
    return encode(np.full((4, 6, 3), number % 256, "uint8"), kind)


def fill(folder, names):
    """A list is numbered pictures, and a dict has the content of each file."""
    files = names if isinstance(names, dict) else {it: picture(n) for n, it in enumerate(names)}
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def classes(folder, count, each):
    return fill(folder, [f"c{c}/{n:03}.png" for c in range(count) for n in range(each)])


def labels(dataset):
    """The class of each key."""
    names = dataset.schema["label"].class_names if "label" in dataset.schema else None
    name = lambda it: names[it["label"]] if it.get("label") is not None else None  # noqa: E731
    return {it["__key__"]: name(it) for it in dataset}


def column(dataset, name):
    return [record[name] for record in dataset]
