"""Train a small detector on TFRecords. The declarations do all the augmentation.

Usage: python examples/train_detector.py
"""

from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

import unspool

DATA = Path(__file__).parent.parent / "samples" / "detection.tfrecord"
CLASSES, SIDE, CELL, EPOCHS = 3, 64, 8, 400


def open_shapes(**geometry: object) -> unspool.Dataset:
    planes = {"size": (SIDE, SIDE), "layout": "chw", "mean": 0.5, "std": 0.25}
    fields = {
        "image": unspool.image("image/encoded", **planes, **geometry),
        "boxes": unspool.boxes("image/object/bbox", like="image", along=["labels"]),
        "labels": "image/object/bbox/label",
    }
    return unspool.open(DATA, fields)


def detector() -> nn.Module:
    """For each cell: a score for each class and for none, and the way to the edges of a box."""
    layers: list[nn.Module] = []
    for before, after, stride in [(3, 16, 2), (16, 32, 2), (32, 32, 2), (32, 32, 1), (32, 32, 1)]:
        layers += [nn.Conv2d(before, after, 3, stride, 1), nn.BatchNorm2d(after), nn.ReLU()]
    return nn.Sequential(*layers, nn.Conv2d(32, CLASSES + 1 + 4, 1))


def predict(model: nn.Module, batch: dict) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The scores and the class of every cell, and the box from the cell at each object's centre."""
    out = model(batch["image"])
    boxes, offsets = batch["boxes"].values, batch["boxes"].offsets
    images = torch.repeat_interleave(offsets.diff())
    cells = ((boxes[:, :2] + boxes[:, 2:]) / 2 / CELL).long().clamp(max=SIDE // CELL - 1)
    classes = torch.full_like(out[:, 0], CLASSES, dtype=torch.int64)
    classes[images, cells[:, 1], cells[:, 0]] = batch["labels"].values
    edges = out[images, -4:, cells[:, 1], cells[:, 0]] + torch.tensor([-1, -1, 2, 2])
    return out[:, :-4], classes, (cells.repeat(1, 2) + edges) * CELL


def overlap(one: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """The intersection over the union of each pair of boxes."""
    sides = torch.minimum(one[:, 2:], other[:, 2:]) - torch.maximum(one[:, :2], other[:, :2])
    common = sides.clamp(min=0).prod(1)
    return common / (sum((it[:, 2:] - it[:, :2]).prod(1) for it in (one, other)) - common)


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = detector()
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=EPOCHS)
    weights = torch.tensor([1.0] * CLASSES + [0.1])
    loader = unspool.Loader(
        open_shapes(fit="random_crop", scale=(0.5, 1), flip=True), 8, to="torch"
    )
    for epoch in range(EPOCHS):
        for batch in loader:
            scores, classes, boxes = predict(model, batch)
            loss = functional.cross_entropy(scores, classes, weights)
            loss += functional.l1_loss(boxes, batch["boxes"].values) / CELL
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        schedule.step()
        if epoch % 50 == 0:
            print(f"epoch {epoch}, loss {loss.item():.3f}")

    (batch,) = unspool.Loader(open_shapes(fit="crop"), 8, shuffle=False, to="torch")
    with torch.no_grad():
        scores, classes, boxes = predict(model.eval(), batch)
    found = (scores.argmax(1) == classes)[classes < CLASSES].float().mean()
    print(f"objects found {found:.2f}")
    print(f"overlap of their boxes {overlap(boxes, batch['boxes'].values).mean():.2f}")


if __name__ == "__main__":
    main()
