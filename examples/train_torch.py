"""Train a small model on two processes. Kill it at any time: run again, it goes on from that step.

Usage: python examples/train_torch.py FOLDER
"""

import argparse
import os
from pathlib import Path

import numpy as np
import torch
from torch import distributed, nn

import unspool

DATA = Path(__file__).parent.parent / "samples" / "reviews.tfrecord"
RANKS, EPOCHS = 2, 10


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.EmbeddingBag(1024, 8, include_last_offset=True)
        self.head = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, batch: dict) -> torch.Tensor:
        words = self.words(batch["tokens"].values % 1024, batch["tokens"].offsets)
        return self.head(torch.cat([words, batch["embedding"]], 1))[:, 0]


def with_noise(batch: dict, rng: np.random.Generator) -> dict:
    noise = rng.normal(0, 0.01, batch["embedding"].shape).astype("float32")
    return batch | {"embedding": batch["embedding"] + torch.from_numpy(noise)}


def train(rank: int, folder: Path) -> None:
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo" if os.uname().sysname == "Linux" else "lo0")
    group = (folder / "group").resolve().as_uri()
    distributed.init_process_group("gloo", init_method=group, rank=rank, world_size=RANKS)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = nn.parallel.DistributedDataParallel(Model())
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    rating = unspool.tensor(dtype="float32")
    data = unspool.open(DATA, {"embedding": "embedding", "tokens": "tokens", "rating": rating})
    loader = unspool.Loader(data, 8, to="torch", transform=with_noise)

    # A loader is saved and loaded as a model is.
    parts, checkpoint = (
        {"model": model, "optimizer": optimizer, "loader": loader},
        folder / "last.pt",
    )
    if checkpoint.exists():
        for name, state in torch.load(checkpoint).items():
            parts[name].load_state_dict(state)

    while (epoch := loader.state_dict()["epoch"]) < EPOCHS:
        for batch in loader:
            loss = nn.functional.mse_loss(model(batch), batch["rating"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if rank == 0:
                torch.save(
                    {name: part.state_dict() for name, part in parts.items()}, folder / "next.pt"
                )
                (folder / "next.pt").replace(checkpoint)
                print(f"epoch {epoch}, loss {loss.item():.4f}", flush=True)
    if rank == 0:
        np.savez(folder / "weights.npz", **model.module.state_dict())
    distributed.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the checkpoint and the weights")
    parser.add_argument("--rank", type=int, help="run just this rank")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    if args.rank is None:
        (args.folder / "group").unlink(missing_ok=True)
        torch.multiprocessing.spawn(train, (args.folder,), RANKS)
    else:
        train(args.rank, args.folder)
