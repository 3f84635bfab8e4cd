"""Write `poses/{0..2}.tar`, made-up scenes in the layout of Dropjects, with `webdataset`.

The pictures are 9 x 16 where the real ones are 1440 x 2560.

Usage: python samples/make_poses.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
from webdataset import TarWriter

SHARDS, SAMPLES_PER_SHARD = 3, 3
HEIGHT, WIDTH = 9, 16
CLASSES = ["mug", "bolt", "teapot", "clé à molette", "rubber duck", "茶碗"]
# A whole number, or the writer would put a pax header before every member.
MTIME = 1_700_000_000


def rotations(rng: np.random.Generator, *shape: int) -> np.ndarray:
    values = rng.normal(size=(*shape, 4))
    return (values / np.linalg.norm(values, axis=-1, keepdims=True)).round(4).astype("float32")


def scene(number: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(number)
    count = 2 + number * 3 % 5
    ids = np.arange(1, count + 1, dtype="int32")
    corners = rng.integers([WIDTH - 4, HEIGHT - 3], size=(count, 2))
    boxes = np.hstack([corners, rng.integers(2, [5, 4], size=(count, 2))]).astype("int32")
    mask = np.zeros((HEIGHT, WIDTH), "int32")
    for label, (x, y, width, height) in zip(ids, boxes, strict=True):
        mask[y : y + height, x : x + width] = label
    rgb = rng.integers(256, size=(count + 1, 3), dtype="uint8")[mask]
    depth = (2 - mask / 8).astype("float32")
    area = boxes[:, 2] * boxes[:, 3]
    visible = np.array([(mask == label).sum() for label in ids], "int32")
    camera = [[12, 0, WIDTH / 2], [0, 12, HEIGHT / 2], [0, 0, 1]]
    return {
        "rgb": rgb,
        "rgb_R": np.roll(rgb, -1, axis=1),
        "depth": depth,
        "depth_R": np.roll(depth, -1, axis=1),
        "mask": mask,
        "cam_matrix": np.array(camera, "float32"),
        "cam_location": rng.uniform(-2, 2, 3).round(2).astype("float32"),
        "cam_rotation": rotations(rng),
        "obj_ids": ids,
        "obj_classes": np.array([CLASSES[n] for n in rng.integers(len(CLASSES), size=count)]),
        "obj_pos": rng.uniform(-1, 1, (count, 3)).round(2).astype("float32"),
        "obj_rot": rotations(rng, count),
        "obj_bbox_obj": boxes,
        "obj_bbox_visib": boxes * (visible > 0)[:, None],
        "obj_px_count_all": area,
        "obj_px_count_valid": area,
        "obj_px_count_visib": visible,
        "obj_visib_fract": (visible / area).astype("float32"),
    }


def write(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for shard in range(SHARDS):
        with (folder / f"{shard}.tar").open("wb") as file, TarWriter(file, mtime=MTIME) as writer:
            for number in range(shard * SAMPLES_PER_SHARD, (shard + 1) * SAMPLES_PER_SHARD):
                arrays = {f"{name}.npy": array for name, array in scene(number).items()}
                writer.write({"__key__": f"{number:06d}"} | arrays)


if __name__ == "__main__":
    write(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "poses")
