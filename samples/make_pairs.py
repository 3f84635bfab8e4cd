"""Write made-up shards in the layout of img2dataset, and new captions in `captions.parquet`.

Each shard has another image format. A picture of low similarity is not what its captions say,
and one picture in ten has no new caption.

Usage: python samples/make_pairs.py FOLDER
"""

import io
import random
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from webdataset import TarWriter

COLOURS = ["red", "green", "blue", "yellow", "white", "purple"]
PLACES = {"left": (4, 16), "right": (28, 16), "top": (16, 4), "bottom": (16, 28)}
FORMATS = {"jpg": "JPEG", "png": "PNG", "webp": "WEBP"}
SAMPLES_PER_SHARD = 200


def picture(rng: random.Random, kind: str, colour: str, place: str) -> bytes:
    image = Image.new("RGB", (48, 48))
    x, y = (at + rng.randint(-3, 3) for at in PLACES[place])
    image.paste(colour, (x, y, x + 16, y + 16))
    image.save(out := io.BytesIO(), kind)
    return out.getvalue()


def main() -> None:
    folder, rng, captions = Path(sys.argv[1]), random.Random(0), []
    folder.mkdir(parents=True, exist_ok=True)
    for shard, (ending, kind) in enumerate(FORMATS.items()):
        with open(folder / f"{shard:05}.tar", "wb") as file, TarWriter(file) as writer:
            for number in range(SAMPLES_PER_SHARD):
                key, matches = f"{shard:05}{number:04}", number % 4 > 0
                said, other = ((rng.choice(COLOURS), rng.choice(list(PLACES))) for _ in range(2))
                similarity = rng.uniform(0.31, 0.45) if matches else rng.uniform(0.1, 0.29)
                sample = {
                    "__key__": key,
                    ending: picture(rng, kind, *(said if matches else other)),
                    "txt": f"{said[0]} stock photo",
                    "json": {"key": key, "similarity": similarity, "status": "success"},
                }
                writer.write(sample)
                if number % 10 != 9:
                    captions.append({"key": key, "caption": "a {} square at the {}".format(*said)})
    rng.shuffle(captions)
    pq.write_table(pa.Table.from_pylist(captions), folder / "captions.parquet")


if __name__ == "__main__":
    main()
