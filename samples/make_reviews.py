"""Write `reviews.tfrecord`, a small file of made-up product reviews, with TensorFlow.

Usage: python samples/make_reviews.py [OUTPUT]
"""

import random
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

RECORDS = 200
PRODUCTS = {
    "kettle": "kitchen",
    "toaster": "kitchen",
    "desk lamp": "office",
    "keyboard": "office",
    "tent": "outdoors",
    "backpack": "outdoors",
    "radio": "audio",
}
VERDICTS = {
    1: ["broke in a week", "never worked"],
    2: ["feels flimsy", "is smaller than it looks"],
    3: ["does the job", "is fine for the price"],
    4: ["works well", "is sturdy and simple"],
    5: ["is the best I have owned", "is a joy to use"],
}
REMARKS = ["", "", " It came a day early.", " The box was dented.", " I use it every day."]
TAGS = ["verified", "gift", "sale"]


def int64s(values: list[int]) -> tf.train.Feature:
    return tf.train.Feature(int64_list=tf.train.Int64List(value=values))


def floats(values: list[float]) -> tf.train.Feature:
    return tf.train.Feature(float_list=tf.train.FloatList(value=values))


def texts(values: list[str]) -> tf.train.Feature:
    return tf.train.Feature(bytes_list=tf.train.BytesList(value=[v.encode() for v in values]))


def reviews() -> Iterator[tf.train.Example]:
    rng = random.Random(0)
    for number in range(RECORDS):
        product = rng.choice(list(PRODUCTS))
        rating = rng.choices(list(VERDICTS), weights=[1, 1, 2, 4, 4])[0]
        text = f"This {product} {rng.choice(VERDICTS[rating])}.{rng.choice(REMARKS)}"
        words = text.lower().replace(".", "").split()
        feature = {
            "id": int64s([1000 + number]),
            "rating": int64s([rating]),
            "text": texts([text]),
            "tags": texts([PRODUCTS[product], *rng.sample(TAGS, rng.randrange(3))]),
            "tokens": int64s([zlib.crc32(word.encode()) % 5000 for word in words]),
            "embedding": floats([round(rng.uniform(-1, 1), 2) for _ in range(8)]),
        }
        if rng.random() < 0.85:
            feature["price"] = floats([rng.randrange(10, 240) / 2])
        yield tf.train.Example(features=tf.train.Features(feature=feature))


def main() -> None:
    output = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "reviews.tfrecord"
    with tf.io.TFRecordWriter(str(output)) as writer:
        for review in reviews():
            writer.write(review.SerializeToString(deterministic=True))


if __name__ == "__main__":
    main()
