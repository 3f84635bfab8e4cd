"""What torchvision's v2 transforms make of a picture and its annotations, for one window.

It runs as a program, from one pickle to another, since PyTorch can clash with TensorFlow.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional


def transformed(record, window, size, padding, flip):
    canvas = record["image"].shape[:2]
    boxes = torch.tensor(record["boxes"]).reshape(-1, 4)
    points = torch.tensor(record["points"]).reshape(-1, 2)
    sample = {
        "image": Image.fromarray(record["image"]),
        "mask": Image.fromarray(record["mask"]),
        "boxes": tv_tensors.BoundingBoxes(boxes, format="XYWH", canvas_size=canvas),
        "points": tv_tensors.KeyPoints(points, canvas_size=canvas),
    }
    sample = v2.ConvertBoundingBoxFormat("XYXY")(sample)
    for name, value in sample.items():
        mode = InterpolationMode.NEAREST if name == "mask" else InterpolationMode.BILINEAR
        value = functional.pad(functional.resized_crop(value, *window, size, mode), padding)
        sample[name] = functional.horizontal_flip(value) if flip else value
    _, kept = functional.sanitize_bounding_boxes(sample["boxes"], min_size=1e-6, min_area=1e-12)
    return {name: np.asarray(value) for name, value in sample.items()} | {"kept": kept.numpy()}


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_bytes(pickle.dumps([transformed(*job) for job in pickle.loads(path.read_bytes())]))
