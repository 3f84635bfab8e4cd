"""Trains once without a break, and then again from the checkpoint of each step."""

import sys

import torch
from accelerate import Accelerator
from accelerate.utils import send_to_device
from common import EPOCHS, FOLDER, join_group, loader, report
from torch.utils.data import DataLoader, IterableDataset

WAY = sys.argv[2]


class Wrapped(IterableDataset):
    def __init__(self, batches):
        self.batches = batches

    def __iter__(self):
        return iter(self.batches)


def train(source, checkpoint=None):
    accelerator, trained = Accelerator(cpu=True), []
    batches = DataLoader(Wrapped(source), batch_size=None) if WAY != "bare" else source
    model, batches = accelerator.prepare(torch.nn.Linear(1, 1), batches)
    accelerator.register_for_checkpointing(source)
    if checkpoint:
        accelerator.load_state(FOLDER / str(checkpoint))
    # The epoch of the last step that was made, as most programs save it.
    first = (checkpoint - 1) // len(source) if checkpoint else 0
    if WAY != "bare":
        # Accelerate fails on a `DataLoader` that is empty.
        first = (state := source.state_dict()).get("loop", state["epoch"])
    for epoch in range(first, EPOCHS):
        source.set_epoch(epoch)
        for batch in batches:
            batch = send_to_device(batch, accelerator.device)
            accelerator.backward(model(batch["id"][:, None].float()).sum())
            trained.append([epoch, batch["id"].tolist()])
            if not checkpoint:
                accelerator.save_state(FOLDER / str(len(trained)))
    accelerator.wait_for_everyone()
    return trained


if WAY == "dispatched":
    # Accelerate deals out the batches of rank 0, and can do so only with tensors.
    early = loader(world_size=1, transform=lambda batch, _: {"id": batch["id"]})
    join_group()
    report({"trained": train(early)})
    sys.exit()
early = loader()
join_group()
trained = train(early)
resumed = {step: [step, train(loader(), step)] for step in range(1, len(trained) + 1)}
report({"trained": trained, "resumed": resumed})
