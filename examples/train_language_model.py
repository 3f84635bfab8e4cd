"""Train a small language model on a mix of packed sources. Run again, it goes on where it saved.

Usage: python samples/make_texts.py FOLDER && python examples/train_language_model.py FOLDER
"""

import argparse
from pathlib import Path

import torch
from torch import nn

import unspool

CONTEXT, WIDTH, END = 64, 32, 256
STEPS, SAVE_EVERY = 150, 20


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(END + 1, WIDTH), nn.Embedding(256, WIDTH)
        self.layer = nn.TransformerEncoderLayer(WIDTH, 1, 2 * WIDTH, dropout=0, batch_first=True)
        self.head = nn.Linear(WIDTH, END + 1)

    def forward(self, batch: dict) -> torch.Tensor:
        """The loss. A token sees and predicts only those of its own document."""
        tokens, segments = batch["tokens"], batch["__segment__"]
        own, following = segments[:, :-1], segments[:, 1:]
        visible = (own[:, :, None] == own[:, None, :]).tril()
        inputs = self.tokens(tokens[:, :-1]) + self.positions(batch["__position__"][:, :-1])
        scores, counted = self.head(self.layer(inputs, ~visible)), (own == following) & (own > 0)
        return nn.functional.cross_entropy(scores[counted], tokens[:, 1:][counted])


def packed(path: Path) -> unspool.Dataset:
    return unspool.open(path).pack_sequences(["tokens"], CONTEXT + 1, cut=True, separator=END)


def main(folder: Path, stop: int | None) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = Model()
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    # Rows have one length, so these are the shares of the tokens.
    data = unspool.mix(
        {
            "stories": packed(folder / "stories.parquet"),
            "sums": packed(folder / "sums.tfrecord.gz"),
        },
        weights={"stories": 0.7, "sums": 0.3},
    )
    loader = unspool.Loader(data, 16, steps=STEPS, to="torch")

    parts, done = {"model": model, "optimizer": optimizer, "loader": loader}, 0
    if (folder / "last.pt").exists():
        done, states = torch.load(folder / "last.pt")
        for name, part in parts.items():
            part.load_state_dict(states[name])

    # The loop runs on through the epochs, for the steps that are left.
    for step, batch in enumerate(loader, done + 1):
        loss = model(batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step}, loss {loss.item():.4f}")
        if step % SAVE_EVERY == 0:
            states = {name: part.state_dict() for name, part in parts.items()}
            torch.save((step, states), folder / "next.pt")
            (folder / "next.pt").replace(folder / "last.pt")
        if step == stop:
            break


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with the texts, and for the checkpoint")
    parser.add_argument("--stop", type=int, metavar="STEP", help="break off after this step")
    main(**vars(parser.parse_args()))
