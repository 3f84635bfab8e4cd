"""Write a workload with TensorFlow, `tarfile` or `cbf`: `python -m bench.generate DIR WORKLOAD`.

Every shard is seeded by its workload and number, so the output is reproducible for fixed
versions of NumPy, Pillow and TensorFlow.
"""

from __future__ import annotations

import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from bench import cbf, tars, wallpapers, workloads
from bench.environments import CORES
from bench.jobs import JOBS
from bench.photos import jpegs, photo_patch
from bench.workloads import CATEGORICAL, DENSE, WORKLOADS, Workload

WORDS = [
    "Settings",
    "Search",
    "Account",
    "Wi-Fi",
    "Battery",
    "Install",
    "Open",
    "Cart",
    "Checkout",
    "Price",
    "$19.99",
    "delivery",
    "reviews",
    "today",
    "the",
    "and",
    "for",
    "with",
    "your",
    "new",
    "free",
    "Photos",
    "Maps",
    "Privacy",
    "4.5",
]
LIST_OF = {bytes: "bytes_list", float: "float_list", int: "int64_list"}


def fill(features: Any, row: dict[str, list[Any]]) -> None:
    for name, values in row.items():
        getattr(features.feature[name], LIST_OF[type(values[0])]).value.extend(values)


def example(row: dict[str, list[Any]]) -> bytes:
    message = tf.train.Example()
    fill(message.features, row)
    return message.SerializeToString(deterministic=True)


def tabular(rng: Generator, shard: int, count: int) -> Iterator[bytes]:
    """Criteo-like rows. Every third column is absent from 30% of the rows."""
    names = DENSE + CATEGORICAL
    vocabulary = [b"%08x" % n for n in rng.integers(1 << 32, size=10_000).tolist()]
    dense = rng.lognormal(1, 2, (count, len(DENSE))).round()
    codes = (len(vocabulary) ** rng.random((count, len(CATEGORICAL)))).astype(int) - 1
    present = rng.random((count, len(names))) >= np.resize([0.3, 0, 0], len(names))
    labels = (rng.random(count) < 0.25).astype(int).tolist()
    lengths = rng.integers(1, 21, count)
    history = rng.integers(1_000_000, size=(count, 20))
    for i in range(count):
        values = dense[i].tolist() + [vocabulary[code] for code in codes[i].tolist()]
        row = {
            k: [v] for k, v, keep in zip(names, values, present[i].tolist(), strict=True) if keep
        }
        yield example(row | {"label": [labels[i]], "history": history[i, : lengths[i]].tolist()})


def tokens(rng: Generator, shard: int, count: int) -> Iterator[bytes]:
    weights = 1 / np.arange(1, 50_001)
    draws = rng.choice(50_000, 1 << 21, p=weights / weights.sum()).astype(np.uint16)
    for _ in range(count):
        yield example({"input_ids": draws[rng.integers(len(draws), size=2048)].tolist()})


def detection(rng: Generator, shard: int, count: int) -> Iterator[bytes]:
    for i in range(count):
        jpeg, width, height = jpegs()[rng.integers(len(jpegs()))]
        boxes, label = int(rng.geometric(1 / 7)), int(rng.integers(1000))
        parts, labels = boxes * 17, rng.integers(80, size=boxes).tolist()
        (xmin, xmax), (ymin, ymax) = np.sort(rng.random((2, 2, boxes)), axis=1)
        row = {
            "height": [height],
            "width": [width],
            "colorspace": [b"RGB"],
            "channels": [3],
            "format": [b"JPEG"],
            "filename": [b"%02d%06d.jpg" % (shard, i)],
            "id": [b"%02d%06d" % (shard, i)],
            "encoded": [jpeg],
            "extra": [b""],
            "class/label": [label],
            "class/text": [b"class %d" % label],
            "class/conf": [rng.random()],
            "object/bbox/xmin": xmin.tolist(),
            "object/bbox/xmax": xmax.tolist(),
            "object/bbox/ymin": ymin.tolist(),
            "object/bbox/ymax": ymax.tolist(),
            "object/bbox/label": labels,
            "object/bbox/text": [b"object %d" % n for n in labels],
            "object/bbox/conf": rng.random(boxes).tolist(),
            "object/bbox/score": rng.random(boxes).tolist(),
            "object/parts/x": rng.random(parts).tolist(),
            "object/parts/y": rng.random(parts).tolist(),
            "object/parts/v": rng.integers(3, size=parts).tolist(),
            "object/parts/score": rng.random(parts).tolist(),
            "object/count": [boxes],
            "object/area": ((xmax - xmin) * (ymax - ymin)).tolist(),
            "object/id": [b"%d-%d" % (i, n) for n in range(boxes)],
        }
        yield example({f"image/{name}": values for name, values in row.items()})


@cache
def font(size: int) -> Any:
    return ImageFont.load_default(size)


def screenshot(rng: Generator) -> Image.Image:
    """An app bar above rows of text, some with a thumbnail or a photo banner."""
    paper, ink = ("#202124", "#e8eaed") if rng.random() < 0.2 else ("#ffffff", "#202124")
    image = Image.new("RGB", (540, 1080), paper)
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, 540, 110), tuple(rng.integers(256, size=3).tolist()))
    draw.text((24, 55), " ".join(rng.choice(WORDS, 2)), "#ffffff", font(28))
    y = 125
    while y < 1000:
        kind, x = rng.random(), 24
        if kind < 0.08:
            image.paste(photo_patch(rng, 492, 220), (x, y))
            y += 235
            continue
        if kind < 0.4:
            image.paste(photo_patch(rng, 72, 72), (x, y))
            x += 88
        elif kind < 0.6:
            draw.rounded_rectangle((12, y, 528, y + 76), 12, "#8ab4f8")
        draw.text((x, y + 8), " ".join(rng.choice(WORDS, 3)), ink, font(22))
        draw.text((x, y + 42), " ".join(rng.choice(WORDS, 6)), "#70757a", font(16))
        draw.line((0, y + 84, 540, y + 84), "#dadce0")
        y += 92
    return image


def episodes(rng: Generator, shard: int, count: int) -> Iterator[bytes]:
    while count:
        length = min(count, int(rng.integers(4, 16)))
        episode_id = b"%d" % rng.integers(1 << 62)
        count -= length
        for step in range(length):
            yield example(
                {
                    "episode_id": [episode_id],
                    "episode_length": [length],
                    "step_id": [step],
                    "image/encoded": [screenshot(rng).tobytes()],
                    "image/height": [1080],
                    "image/width": [540],
                    "image/channels": [3],
                }
            )


def sequence(rng: Generator, shard: int, count: int) -> Iterator[bytes]:
    for i in range(count):
        message, frames = tf.train.SequenceExample(), int(rng.integers(120, 301))
        labels = rng.integers(3862, size=rng.integers(1, 7)).tolist()
        fill(message.context, {"id": [b"%d%04d" % (shard, i)], "labels": labels})
        lists = message.feature_lists.feature_list
        rgb, audio = lists["rgb"].feature, lists["audio"].feature
        for frame in rng.integers(256, size=(frames, 1024), dtype=np.uint8):
            rgb.add().bytes_list.value.append(frame.tobytes())
        for values in rng.random((frames, 128), np.float32).tolist():
            audio.add().float_list.value.extend(values)
        yield message.SerializeToString(deterministic=True)


def nested(items: Iterable[bytes]) -> bytes:
    """Field 1, repeated: the form of an Example around its features, and of those their entries."""
    return tf.train.BytesList(value=items).SerializeToString()


def entries(record: bytes) -> list[bytes]:
    """The stored features of an Example, each with its key."""
    (features,) = tf.train.BytesList.FromString(record).value
    return list(tf.train.BytesList.FromString(features).value)


def wide(rng: Generator, shard: int, count: int) -> Iterator[bytes]:
    """2,000 scalars, each one of 32 values that are encoded only once."""
    choices = 32
    values = {name: rng.normal(size=choices).tolist() for name in workloads.WIDE_FLOATS}
    for name in workloads.WIDE_INTS:
        values[name] = (1e6 ** rng.random(choices)).astype(int).tolist()
    for name in workloads.WIDE_BYTES:
        values[name] = [b"%x" % n for n in rng.integers(1 << 32, size=choices).tolist()]
    rows = ({name: [column[i]] for name, column in values.items()} for i in range(choices))
    encoded = np.array([entries(example(row)) for row in rows], object)
    columns = np.arange(len(values))
    for _ in range(count):
        yield nested([nested(encoded[rng.integers(choices, size=len(values)), columns].tolist())])


def negative(rng: Generator, shard: int, count: int) -> Iterator[bytes]:
    """A list of ten-byte varints, and one in which they mix at random with short ones."""
    for _ in range(count):
        below, around = rng.integers(-50_000, 0, 1024), rng.integers(-1000, 1000, 1024)
        yield example({"negative": below.tolist(), "mixed": around.tolist()})


@lru_cache(1)
def stored(path: Path) -> list[bytes]:
    data, index = path.read_bytes(), np.loadtxt(path.with_suffix(".idx"), int)
    return [data[offset + 12 : offset + size - 4] for offset, size in index.tolist()]


def reused(data: Path, source: Workload, shard: int, count: int) -> Iterator[bytes]:
    """The records of another workload, over and over, cut into shards of `count`."""
    paths = source.paths(data)
    for number in range(shard * count, (shard + 1) * count):
        file, position = divmod(number, source.records_per_shard)
        yield stored(paths[file % len(paths)])[position]


def reordered(rng: Generator, record: bytes) -> bytes:
    features = entries(record)
    rng.shuffle(features)
    return nested([nested(features)])


RECORDS: dict[str, Callable[[Generator, int, int], Iterator[Any]]] = {
    "tabular": tabular,
    "tokens": tokens,
    "sequence": sequence,
    "detection": detection,
    "episodes": episodes,
    "wide": wide,
    "negative": negative,
    "npytar": tars.npytar,
    "wds": tars.wds,
    "cbf-dense": cbf.frames,
    "cbf-sparse": cbf.words,
}
PICTURES: dict[Workload, tuple[wallpapers.Maker, str]] = {
    workloads.PHOTOS: (wallpapers.small_jpeg, "image"),
    workloads.PHOTOS_TAR: (wallpapers.small_jpeg, "jpg"),
    workloads.LARGE_PHOTOS: (wallpapers.large_jpeg, "jpg"),
    workloads.FRAMES: (wallpapers.episode, "image"),
    workloads.WEBP: (wallpapers.webp, "webp"),
    workloads.PNG: (wallpapers.png, "png"),
}
"""What makes the values of an image job's workload, and their stored name."""


def pictures(data: Path, workload: Workload, rng: Generator, shard: int) -> Iterator[Any]:
    make, name = PICTURES[workload]
    for number, value in wallpapers.values(data, make, rng, shard, workload.records_per_shard):
        if workload.tar:
            yield f"{number:07d}", {name: value}
        else:
            yield example({"id": [number], name: value if isinstance(value, list) else [value]})


def write_tfrecord(path: Path, index_path: Path, records: Iterable[bytes]) -> None:
    """Write the records and the "offset size" index that DALI requires."""
    offset = 0
    with tf.io.TFRecordWriter(str(path)) as out, index_path.open("w") as index:
        for record in records:
            out.write(record)
            print(offset, len(record) + 16, file=index)
            offset += len(record) + 16


def write_without_index(path: Path, records: Iterable[bytes], gzip: bool) -> None:
    with tf.io.TFRecordWriter(str(path), "GZIP" if gzip else "") as out:
        for record in records:
            out.write(record)


def records_of(data: Path, workload: Workload, shard: int) -> Iterator[Any]:
    rng = np.random.default_rng([zlib.crc32(workload.name.encode()), shard])
    if workload in PICTURES:
        return pictures(data, workload, rng, shard)
    if not workload.source:
        return RECORDS[workload.name](rng, shard, workload.records_per_shard)
    records = reused(data, workload.source, shard, workload.records_per_shard)
    return map(partial(reordered, rng), records) if workload == workloads.REORDERED else records


def write_shard(data: Path, workload: Workload, shard: int, path: Path) -> None:
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    records = records_of(data, workload, shard)
    # Renamed at the end, so that an interrupted run leaves nothing that passes for a shard.
    unfinished = path.with_name(f".{path.name}.partial")
    if workload.tar:
        tars.write(unfinished, path.with_suffix(".idx"), records)
    elif workload.cbf:
        cbf.write(unfinished, JOBS[workload.name].fields, records)
    elif workload.gzip or workload.source:
        write_without_index(unfinished, records, workload.gzip)
    else:
        write_tfrecord(unfinished, path.with_suffix(".idx"), records)
    unfinished.rename(path)


def main() -> None:
    data, workload = Path(sys.argv[1]), WORKLOADS[sys.argv[2]]
    with ProcessPoolExecutor(min(CORES, workload.shards)) as pool:
        write = partial(write_shard, data, workload)
        list(pool.map(write, range(workload.shards), workload.paths(data)))


if __name__ == "__main__":
    main()
