"""Train a small CLIP on img2dataset shards, filtered by similarity and joined to new captions.

Usage: python samples/make_pairs.py FOLDER && python examples/train_clip.py FOLDER
"""

import sys
import zlib
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

import unspool

SIDE, WORDS, WIDTH, STEPS = 16, 4096, 32, 150


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.images = nn.Sequential(
            nn.Flatten(), nn.Linear(SIDE * SIDE * 3, 64), nn.ReLU(), nn.Linear(64, WIDTH)
        )
        self.texts = nn.EmbeddingBag(WORDS, WIDTH, padding_idx=0)

    def forward(self, batch: dict) -> torch.Tensor:
        """The score of every image for every caption."""
        images, texts = self.images(batch["image"]), self.texts(batch["words"])
        return 10 * functional.normalize(images) @ functional.normalize(texts).T


def tokenize(batch: dict, _: object) -> dict:
    words = [
        torch.tensor([1 + zlib.crc32(word.encode()) % (WORDS - 1) for word in caption.split()])
        for caption in batch["caption"]
    ]
    return batch | {"words": nn.utils.rnn.pad_sequence(words, batch_first=True)}


def main(folder: Path) -> None:
    image = unspool.image("jpg;png;webp", size=(SIDE, SIDE), dtype="float32")
    pairs = (
        unspool.open(folder / "*.tar", {"__key__": "__key__", "image": image})
        .filter([("json/similarity", ">", 0.3)])
        .join(unspool.open(folder / "captions.parquet"), on={"__key__": "key"}, how="inner")
    )
    train, valid = pairs.split([0.85, 0.15], seed=0)
    print(f"pairs {pairs.count()}")

    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = Model()
    optimizer = torch.optim.Adam(model.parameters(), 0.005)
    for batch in unspool.Loader(train, 32, steps=STEPS, to="torch", transform=tokenize):
        scores, own = model(batch), torch.arange(32)
        loss = functional.cross_entropy(scores, own) + functional.cross_entropy(scores.T, own)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    (batch,) = unspool.Loader(valid, valid.count(), shuffle=False, to="torch", transform=tokenize)
    found = (batch["words"][model(batch).argmax(1)] == batch["words"]).all(1)
    print(f"captions found {found.float().mean():.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
