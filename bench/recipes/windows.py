"""Shuffled windows over a mix of RLDS sets, by unspool and by a tf.data pipeline like Octo's."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from bench.environments import CORES
from bench.recipes import data
from bench.recipes.worker import Result, consume, require
from bench.worker import timed

FRAMES, ACTIONS = range(-1, 1), range(16)
SIDE, BATCH, SECONDS = 256, 128, 6
BUFFER = 10_000
"""Steps. It is Octo's for fine-tuning; for a mix it has 100,000 or 500,000."""
IMAGE, STATE, ACTION = "steps/observation/image", "steps/observation/state", "steps/action"


def measure(start: Callable[[], Iterable[Any]]) -> Result:
    """Time the batches, and check that each window has the right frames and actions."""
    kept = []

    def look(batch: Any) -> None:
        require(batch[IMAGE].shape == (BATCH, len(FRAMES), SIDE, SIDE, 3), "the frames' shape")
        require(batch[STATE].shape == (BATCH, len(FRAMES), data.ACTION), "the states' shape")
        parts = batch[IMAGE][:, :, 4, 4, 1], batch[ACTION], batch[f"{ACTION}/valid"]
        kept.append([part.copy() for part in parts])

    result = consume(start, SECONDS, look)
    corners, actions, valid = (np.concatenate(parts) for parts in zip(*kept, strict=True))
    episode, step, length = actions[:, :1, :3].transpose(2, 0, 1)
    require(np.all(actions[..., 0] == episode), "a window across episodes")
    require(np.all(actions[..., 1] == np.minimum(step + ACTIONS, length - 1)), "other actions")
    require(np.all(valid == (step + ACTIONS < length)), "another mask")
    require(np.all(abs(corners - data.stamp((step + FRAMES).clip(0))) < 8), "other frames")
    share = np.isin(episode, data.ROBOTS["kitchen"].ids).mean()
    require(abs(share - data.WEIGHTS[0]) < 2 / len(episode) ** 0.5, f"a share of {share:.2f}")
    distinct = np.mean([len(set(batch)) for batch in episode.reshape(-1, BATCH).tolist()])
    return result | {"items": BATCH, "episodes": distinct}


def mixed(folders: list[str]) -> Any:
    import unspool

    frames = unspool.steps(unspool.image(IMAGE, size=(SIDE, SIDE)))
    fields = {IMAGE: frames, STATE: STATE, ACTION: ACTION}
    offsets = {IMAGE: FRAMES, STATE: FRAMES, ACTION: ACTIONS}
    sources = [unspool.open(folder, fields).windows(offsets) for folder in folders]
    return unspool.mix(
        dict(zip(data.ROBOTS, sources, strict=True)),
        weights=dict(zip(data.ROBOTS, data.WEIGHTS, strict=True)),
    )


def prepare(folders: list[str]) -> Result:
    """Builds the indexes and takes the one pass."""
    import unspool

    return {"seconds": timed(lambda: unspool.Loader(mixed(folders), BATCH))}


def ours(folders: list[str]) -> Result:
    import unspool

    return measure(lambda: unspool.Loader(mixed(folders), BATCH, steps=10**9))


def tf_data(folders: list[str]) -> Result:
    import tensorflow as tf

    # AutoGraph has nothing to convert here.
    plain = tf.autograph.experimental.do_not_convert
    vectors = tf.io.FixedLenSequenceFeature([data.ACTION], tf.float32, allow_missing=True)
    jpegs = tf.io.FixedLenSequenceFeature([], tf.string, allow_missing=True)

    @plain
    def chunked(serialized: Any) -> Any:
        episode = tf.io.parse_single_example(
            serialized, {IMAGE: jpegs, STATE: vectors, ACTION: vectors}
        )
        length, found = tf.shape(episode[ACTION])[0], {}
        for name, offsets in {IMAGE: FRAMES, STATE: FRAMES, ACTION: ACTIONS}.items():
            wanted = tf.range(length)[:, None] + list(offsets)
            steps = tf.clip_by_value(wanted, 0, length - 1)
            found |= {name: tf.gather(episode[name], steps), f"{name}/valid": steps == wanted}
        return found

    @plain
    def decoded(step: Any) -> Any:
        frames = [
            tf.cast(tf.image.resize(tf.io.decode_jpeg(step[IMAGE][n], 3), (SIDE, SIDE)), tf.uint8)
            for n in range(len(FRAMES))
        ]
        return step | {IMAGE: tf.stack(frames)}

    def steps_of(folder: str) -> Any:
        files = data.files(folder, "*.tfrecord-*")
        shards = tf.data.Dataset.from_tensor_slices(files).shuffle(len(files)).repeat()
        episodes = shards.interleave(tf.data.TFRecordDataset, CORES, num_parallel_calls=CORES)
        return episodes.map(chunked, CORES).interleave(tf.data.Dataset.from_tensor_slices, CORES)

    def start() -> Any:
        options = tf.data.Options()
        options.deterministic, options.autotune.ram_budget = False, 1 << 30
        options.experimental_optimization.inject_prefetch = False
        steps = tf.data.Dataset.sample_from_datasets(list(map(steps_of, folders)), data.WEIGHTS)
        batches = steps.shuffle(BUFFER).map(decoded, tf.data.AUTOTUNE).batch(BATCH).prefetch(1)
        return batches.with_options(options).as_numpy_iterator()

    return measure(start)
