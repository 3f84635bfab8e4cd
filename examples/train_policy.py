"""Train a robot policy on a mix of two RLDS sets: from two frames to the next four actions.

Usage: python samples/make_robots.py FOLDER && python examples/train_policy.py FOLDER
"""

import sys
from pathlib import Path

import torch
from torch import nn

import unspool

SIDE, HORIZON, STEPS = 16, 4, 100


def windows(folder: Path) -> unspool.Dataset:
    image = unspool.image("steps/observation/image", size=(SIDE, SIDE), dtype="float32")
    episodes = unspool.open(folder, {"image": unspool.steps(image), "action": "steps/action"})
    return episodes.windows({"image": range(-1, 1), "action": range(HORIZON)})


def main(folder: Path) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = nn.Sequential(
        nn.Flatten(), nn.Linear(2 * SIDE * SIDE * 3, 64), nn.ReLU(), nn.Linear(64, HORIZON * 2)
    )
    optimizer = torch.optim.Adam(model.parameters())
    weights = {"arm": 0.6, "cart": 0.4}
    data = unspool.mix({name: windows(folder / name) for name in weights}, weights=weights)

    for step, batch in enumerate(unspool.Loader(data, 32, steps=STEPS, to="torch"), 1):
        errors = model(batch["image"]).view(-1, HORIZON, 2) - batch["action"]
        # Beyond the end of its episode, a window repeats the last action.
        loss = errors[batch["action/valid"]].square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step == 1 or step % 25 == 0:
            print(f"step {step}, loss {loss.item():.4f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
