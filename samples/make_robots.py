"""Write two RLDS sets with the features of TFDS. In each episode a square moves to the centre.

Usage: python samples/make_robots.py FOLDER
"""

import json
import os
import sys
from pathlib import Path

# TFDS's builders ask cloud storage, so only its features are used.
os.environ["NO_GCE_CHECK"] = "true"

import numpy as np
import tensorflow as tf
from tensorflow_datasets.core import features

ROBOTS = {"arm": (48, 60, (255, 80, 0)), "cart": (64, 30, (0, 160, 255))}
"""The side of a frame, the episodes, and the colour of the square."""


def episode(rng: np.random.Generator, side: int, colour: tuple[int, ...]) -> list[dict]:
    place, steps = rng.uniform(-1, 1, 2), []
    for _ in range(rng.integers(5, 10)):
        image = np.zeros((side, side, 3), "uint8")
        top, left = ((place + 1) * side * 3 / 8).astype(int)
        image[top : top + side // 4, left : left + side // 4] = colour
        steps.append({"observation": {"image": image}, "action": -place.astype("float32")})
        place *= 0.8
    return steps


def main() -> None:
    rng = np.random.default_rng(0)
    for name, (side, episodes, colour) in ROBOTS.items():
        folder = Path(sys.argv[1], name, "1.0.0")
        folder.mkdir(parents=True, exist_ok=True)
        step = {
            "observation": {"image": features.Image(shape=(side, side, 3), encoding_format="jpeg")},
            "action": features.Tensor(shape=(2,), dtype=np.float32),
        }
        top = features.FeaturesDict({"steps": features.Dataset(step)})
        with tf.io.TFRecordWriter(str(folder / f"{name}-train.tfrecord-00000-of-00001")) as writer:
            for _ in range(episodes):
                writer.write(top.serialize_example({"steps": episode(rng, side, colour)}))
        top.save_config(str(folder))
        splits = [{"name": "train", "shardLengths": [str(episodes)]}]
        info = {"name": name, "version": "1.0.0", "fileFormat": "tfrecord", "splits": splits}
        (folder / "dataset_info.json").write_text(json.dumps(info))


if __name__ == "__main__":
    main()
