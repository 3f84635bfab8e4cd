"""The data of the recipes. `python -m bench.recipes.data DIR NAME` writes one folder of it."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench import environments

WEIGHTS = (0.7, 0.3)
"""Of the two sources of every mix."""
SHARDS = 8
VOCABULARY = 100_000
SHORT_FILES, SHORT_RECORDS = 20, 5_000_000
"""Records in each file."""


@dataclass(frozen=True)
class Corpus:
    """Documents of log-normal lengths."""

    documents: int
    """In each shard."""
    median: int
    sigma: float
    longest: int
    parity: int = 0
    """Of all its tokens, by which a check tells the sources of a mix apart."""


CORPORA = {
    "web": Corpus(24_000, 450, 1.0, 65_536),
    "code": Corpus(4_500, 600, 1.45, 65_536, parity=1),
    "chats": Corpus(12_500, 350, 0.9, 4_096),
}
MIXED = ("web", "code")


@dataclass(frozen=True)
class Robot:
    ids: range
    """Of its episodes."""
    width: int
    height: int
    steps: tuple[int, int]


ROBOTS = {
    "kitchen": Robot(range(480), 320, 256, (100, 200)),
    "table": Robot(range(480, 680), 640, 480, (40, 80)),
}
VIDEOS = 24
"""How many different ones a robot's episodes repeat."""
ACTION = 7


def last_token(others: np.ndarray) -> int:
    """Ends a document, so that a check can tell that it came whole."""
    return int(others.sum(dtype="int64")) % (VOCABULARY // 2) * 2 + int(others[0]) % 2


def lengths(name: str, shard: int) -> np.ndarray:
    corpus, rng = CORPORA[name], np.random.default_rng([list(CORPORA).index(name), shard])
    drawn = rng.lognormal(np.log(corpus.median), corpus.sigma, corpus.documents)
    return drawn.clip(8, corpus.longest).astype("int64")


def documents(name: str, shard: int) -> list[np.ndarray]:
    """Their tokens follow Zipf's law."""
    sizes, rng = lengths(name, shard), np.random.default_rng(shard)
    ranks = (VOCABULARY // 2) ** rng.random(sizes.sum())
    found = np.split(ranks.astype("int32") * 2 + CORPORA[name].parity, sizes.cumsum()[:-1])
    for document in found:
        document[-1] = last_token(document[:-1])
    return found


def document_weights() -> list[float]:
    """What gives tokens the shares in `WEIGHTS`, for a peer that mixes documents."""
    weights = np.array(WEIGHTS) / [lengths(name, 0).mean() for name in MIXED]
    return (weights / weights.sum()).tolist()


def write_corpus(name: str, folder: Path) -> None:
    """A folder for each format. `npy` has the bounds of the documents in `bin`."""
    import pyarrow as pa
    import pyarrow.parquet as pq
    from array_record.python.array_record_module import ArrayRecordWriter

    import unspool

    def path(ending: str) -> Path:
        (folder / ending).mkdir(exist_ok=True)
        return folder / ending / f"{shard:02d}.{ending}"

    for shard in range(SHARDS):
        tokens = documents(name, shard)
        table = pa.table({"tokens": tokens})
        unspool.write(path("tfrecord"), table)
        if name not in MIXED:
            continue
        unspool.write(path("tfrecord.gz"), table)
        pq.write_table(table, path("parquet"), row_group_size=1000)
        writer = ArrayRecordWriter(str(path("arrayrecord")), "group_size:1,uncompressed")
        for document in tokens:
            writer.write(document.tobytes())
        writer.close()
        np.concatenate(tokens).tofile(path("bin"))
        np.save(path("npy"), np.cumsum([0, *map(len, tokens)]))


def write_short(folder: Path) -> None:
    """Links to one file, whose records have 4 to 15 tokens and a score."""
    import pyarrow as pa

    import unspool

    rng = np.random.default_rng(0)
    offsets = np.r_[0, rng.integers(4, 16, SHORT_RECORDS).cumsum()]
    tokens = (VOCABULARY ** rng.random(offsets[-1])).astype("int32")
    columns = {
        "tokens": pa.ListArray.from_arrays(offsets, tokens),
        "score": rng.random(SHORT_RECORDS, "float32"),
    }
    unspool.write(folder / "00.tfrecord", pa.table(columns))
    for number in range(1, SHORT_FILES):
        (folder / f"{number:02d}.tfrecord").hardlink_to(folder / "00.tfrecord")


def stamp(step: Any) -> Any:
    """The grey of a frame's top left corner, by which a check tells its step."""
    return step % 8 * 32 + 16


def videos(robot: Robot, data: Path) -> Iterator[list[bytes]]:
    """The JPEGs of a camera that pans over a scene."""
    from bench import wallpapers

    rng, photos = np.random.default_rng(0), wallpapers.photographs(data)
    for number in range(VIDEOS):
        steps, frames = int(rng.integers(*robot.steps)), []
        photo = photos[number % len(photos)]
        scene = wallpapers.patch(rng, photo, robot.width + steps, robot.height + steps)
        for step in range(steps):
            frame = scene.crop((step, step, step + robot.width, step + robot.height))
            frame.paste((stamp(step),) * 3, (0, 0, 32, 32))
            # The quality at which TFDS encodes.
            frames.append(wallpapers.saved(frame, "JPEG", quality=95))
        yield frames


def write_robot(name: str, folder: Path) -> None:
    """An RLDS set. An action starts with its episode, its step and the episode's length."""
    # TFDS's builders ask cloud storage, so only its features are used.
    os.environ["NO_GCE_CHECK"] = "true"
    import tensorflow as tf
    from tensorflow_datasets.core import features

    robot, rng = ROBOTS[name], np.random.default_rng(0)
    vector = features.Tensor(shape=(ACTION,), dtype=np.float32)
    image = features.Image(shape=(robot.height, robot.width, 3), encoding_format="jpeg")
    step = {"observation": {"image": image, "state": vector}, "action": vector}
    top = features.FeaturesDict({"steps": features.Dataset(step)})
    pool = list(videos(robot, folder.parent.parent))

    def episode(number: int) -> bytes:
        frames = pool[number % VIDEOS]
        states, actions = rng.random((2, len(frames), ACTION), "float32")
        actions[:, :3] = [(number, at, len(frames)) for at in range(len(frames))]
        steps = [
            {"observation": {"image": frame, "state": state}, "action": action}
            for frame, state, action in zip(frames, states, actions, strict=True)
        ]
        return top.serialize_example({"steps": steps})

    shards = np.array_split(robot.ids, SHARDS)
    for shard, numbers in enumerate(shards):
        path = folder / f"{name}-train.tfrecord-{shard:05d}-of-{SHARDS:05d}"
        with tf.io.TFRecordWriter(str(path)) as writer:
            for number in numbers:
                writer.write(episode(number))
    top.save_config(str(folder))
    split = {"name": "train", "shardLengths": [str(len(numbers)) for numbers in shards]}
    info = {"name": name, "version": "1.0.0", "fileFormat": "tfrecord", "splits": [split]}
    (folder / "dataset_info.json").write_text(json.dumps(info))


WRITERS: dict[str, Callable[[Path], None]] = {
    **{name: partial(write_corpus, name) for name in CORPORA},
    **{name: partial(write_robot, name) for name in ROBOTS},
    "short": write_short,
}


def ensure(data: Path, name: str) -> Path:
    return environments.written(data / "recipes" / name, __name__)


def files(folder: Path | str, pattern: str = "*") -> list[str]:
    return sorted(str(path) for path in Path(folder).glob(pattern) if path.name[0] != ".")


if __name__ == "__main__":
    environments.write_folder(WRITERS)
