"""Write two small files of drawn pictures, with TensorFlow and Pillow.

`detection.tfrecord` has shapes with their boxes and parts, in the layout of visipedia/tfrecords.
`screens.tfrecord.gz` has episodes in a made-up shop, in the layout of Android in the Wild.

Usage: python samples/make_images.py [FOLDER]
"""

import hashlib
import io
import random
import sys
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf
from PIL import Image, ImageDraw

SHAPES = ["disc", "square", "triangle"]
COLOURS = ["crimson", "gold", "navy", "darkorange", "purple"]
SCENES = {"day": ("skyblue", "seagreen"), "dusk": ("lightsalmon", "darkslategray")}
OBJECT_COUNTS = [2, 1, 3, 0, 2, 1, 4, 2]

# Episode, goal, device, height, width and steps.
EPISODES = [
    ("1041", "Add a kettle to the cart", "pixel_5", 96, 44, 4),
    ("2317", "Open the shop", "pixel_3a", 74, 36, 1),
    ("3580", "Search for a tent", "tablet", 60, 80, 3),
]
BUTTONS = ["Search", "Offers", "Cart", "Pay"]
TOUCH, DONE = 4, 10


def int64s(*values: int) -> tf.train.Feature:
    return tf.train.Feature(int64_list=tf.train.Int64List(value=values))


def floats(*values: float) -> tf.train.Feature:
    return tf.train.Feature(float_list=tf.train.FloatList(value=values))


def strings(*values: str | bytes) -> tf.train.Feature:
    encoded = [value.encode() if isinstance(value, str) else value for value in values]
    return tf.train.Feature(bytes_list=tf.train.BytesList(value=encoded))


def detections() -> Iterator[tf.train.Example]:
    rng = random.Random(0)
    for number, count in enumerate(OBJECT_COUNTS):
        width, height = rng.randrange(96, 161, 8), rng.randrange(72, 121, 8)
        scene = rng.randrange(len(SCENES))
        scene_name, (sky, ground) = list(SCENES.items())[scene]
        picture = Image.new("RGB", (width, height), sky)
        draw = ImageDraw.Draw(picture)
        draw.rectangle((0, height * 2 // 3, width, height), ground)

        labels, boxes = [], []
        for _ in range(count):
            label, side, colour = rng.randrange(3), rng.randrange(16, 41, 2), rng.choice(COLOURS)
            x, y = rng.randrange(width - side), rng.randrange(height - side)
            box = (x, y, x + side, y + side)
            if SHAPES[label] == "disc":
                draw.ellipse(box, colour)
            elif SHAPES[label] == "square":
                draw.rectangle(box, colour)
            else:
                draw.polygon([(x + side // 2, y), (x + side, y + side), (x, y + side)], colour)
            labels.append(label)
            boxes.append((x / width, y / height, (x + side) / width, (y + side) / height))

        # Each object has two parts, its top and its centre, which a later object's box may cover.
        parts = [
            ((x0 + x1) / 2, y, boxes[index + 1 :])
            for index, (x0, y0, x1, y1) in enumerate(boxes)
            for y in (y0, (y0 + y1) / 2)
        ]
        visibility = [
            1 if any(x0 <= x <= x1 and y0 <= y <= y1 for x0, y0, x1, y1 in above) else 2
            for x, y, above in parts
        ]
        file = io.BytesIO()
        picture.save(file, "JPEG", quality=85)
        name = f"shapes_{number:03}"
        feature = {
            "encoded": strings(file.getvalue()),
            "format": strings("JPEG"),
            "colorspace": strings("RGB"),
            "height": int64s(height),
            "width": int64s(width),
            "channels": int64s(3),
            "id": strings(name),
            "filename": strings(f"{name}.jpg"),
            "key/sha256": strings(hashlib.sha256(file.getvalue()).hexdigest()),
            "class/label": int64s(scene),
            "class/text": strings(scene_name),
            "class/conf": floats(1),
            "object/count": int64s(count),
            "object/id": strings(*(f"{name}_{index}" for index in range(count))),
            "object/area": floats(*((x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in boxes)),
            "object/bbox/xmin": floats(*(box[0] for box in boxes)),
            "object/bbox/ymin": floats(*(box[1] for box in boxes)),
            "object/bbox/xmax": floats(*(box[2] for box in boxes)),
            "object/bbox/ymax": floats(*(box[3] for box in boxes)),
            "object/bbox/label": int64s(*labels),
            "object/bbox/text": strings(*(SHAPES[label] for label in labels)),
            "object/bbox/conf": floats(*[1] * count),
            "object/bbox/score": floats(*[1] * count),
            "object/parts/x": floats(*(part[0] for part in parts)),
            "object/parts/y": floats(*(part[1] for part in parts)),
            "object/parts/v": int64s(*visibility),
            "object/parts/score": floats(*[1] * len(parts)),
        }
        prefixed = {f"image/{key}": value for key, value in feature.items()}
        yield tf.train.Example(features=tf.train.Features(feature=prefixed))


def screens() -> Iterator[tf.train.Example]:
    for episode, goal, device, height, width, length in EPISODES:
        # Each button's y, x, height and width, as fractions of the screen.
        places = [(0.1875 * (row + 1), 0.125, 0.125, 0.75) for row in range(len(BUTTONS))]
        for step in range(length):
            screen = Image.new("RGB", (width, height), "white")
            draw = ImageDraw.Draw(screen)
            draw.rectangle((0, 0, width, height // 10), "navy")
            shown = places[: step + 1]
            for row, (y, x, h, w) in enumerate(shown):
                corners = (x * width, y * height, (x + w) * width, (y + h) * height)
                draw.rectangle([int(c) for c in corners], "gold" if row == step else "lightgray")
            last = step == length - 1
            touch = (-1, -1) if last else (shown[-1][0] + 0.0625, 0.5)
            feature = {
                "episode_id": strings(episode),
                "episode_length": int64s(length),
                "goal_info": strings(goal),
                "android_api_level": int64s(30),
                "device_type": strings(device),
                "current_activity": strings("com.example.shop/.MainActivity"),
                "image/height": int64s(height),
                "image/width": int64s(width),
                "image/channels": int64s(3),
                "image/encoded": strings(screen.tobytes()),
                "image/ui_annotations_positions": floats(*(n for place in shown for n in place)),
                "image/ui_annotations_text": strings(*BUTTONS[: len(shown)]),
                "image/ui_annotations_ui_types": strings(*["TEXT"] * len(shown)),
                "results/action_type": int64s(DONE if last else TOUCH),
                "results/type_action": strings(""),
                "results/yx_touch": floats(*touch),
                "results/yx_lift": floats(*touch),
            }
            if length > 1:
                feature["step_id"] = int64s(step)
            yield tf.train.Example(features=tf.train.Features(feature=feature))


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    files = [("detection.tfrecord", None, detections), ("screens.tfrecord.gz", "GZIP", screens)]
    for name, compression, examples in files:
        with tf.io.TFRecordWriter(str(folder / name), compression) as writer:
            for example in examples():
                writer.write(example.SerializeToString(deterministic=True))


if __name__ == "__main__":
    main()
