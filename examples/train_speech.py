"""Learn who speaks, on two processes, from batches of like durations and at most 200 seconds.

Usage: python samples/make_speech.py FOLDER && python examples/train_speech.py FOLDER
"""

import argparse
import os
from pathlib import Path

import torch
from torch import distributed, nn

import unspool

RANKS, EPOCHS, SPEAKERS = 2, 4, 4
RATE, WINDOW, BANDS = 16_000, 1024, 40
CLIP = "flac;mp3;opus"


def spectrum(samples: torch.Tensor) -> torch.Tensor:
    """The low bands of each clip. Padding adds nothing to them."""
    bands = torch.fft.rfft(samples.unfold(1, WINDOW, WINDOW)).abs()[..., :BANDS].sum(1)
    return 10 * nn.functional.normalize(bands)


def train(rank: int, folder: Path) -> None:
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo" if os.uname().sysname == "Linux" else "lo0")
    group = (folder / ".group").resolve().as_uri()
    distributed.init_process_group("gloo", init_method=group, rank=rank, world_size=RANKS)
    torch.set_num_threads(1)
    model = nn.parallel.DistributedDataParallel(nn.Linear(BANDS, SPEAKERS))
    optimizer = torch.optim.Adam(model.parameters(), 0.1)

    fields = {
        "audio": unspool.audio(CLIP, rate=RATE),
        "seconds": unspool.duration(CLIP),
        "speaker": "cls",
    }
    data = unspool.open(folder / "*.tar", fields).filter([("seconds", ">=", 1.5)])
    # The durations come from headers, and every rank takes the same number of steps.
    loader = unspool.Loader(data, budget=200, length_of="seconds", to="torch")

    for epoch in range(EPOCHS):
        for batch in loader:
            samples, _ = batch["audio"].pad()
            loss = nn.functional.cross_entropy(model(spectrum(samples)), batch["speaker"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            size = f"{batch['seconds'].sum():.1f} s, {samples.numel() / RATE:.1f} s padded"
            # One write, so that the lines of the ranks do not mingle.
            line = f"rank {rank}, epoch {epoch}: {size}, loss {loss.item():.4f}\n"
            print(line, end="", flush=True)
    distributed.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with the shards")
    folder = parser.parse_args().folder
    (folder / ".group").unlink(missing_ok=True)
    torch.multiprocessing.spawn(train, (folder,), RANKS)
