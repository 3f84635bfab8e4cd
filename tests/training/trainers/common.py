"""What the training programs share. Each runs as `python NAME.py FOLDER`, once for each rank."""

import json
import os
import sys
from pathlib import Path

import torch

import unspool

FOLDER = Path(sys.argv[1])
RANK, WORLD_SIZE = int(os.environ["TEST_RANK"]), int(os.environ["TEST_WORLD_SIZE"])
EPOCHS = 3


def loader(batch_size=4, **options):
    options |= json.loads(os.environ.get("TEST_OPTIONS", "{}"))
    return unspool.Loader(unspool.open(FOLDER / "data"), batch_size, to="torch", **options)


def join_group():
    """Through a file, since the usual store listens on every interface."""
    torch.set_num_threads(1)
    if WORLD_SIZE > 1:
        group = (FOLDER / "group").as_uri()
        torch.distributed.init_process_group("gloo", group, rank=RANK, world_size=WORLD_SIZE)
        os.environ.update(RANK=str(RANK), LOCAL_RANK=str(RANK), MASTER_ADDR="127.0.0.1")
        os.environ.update(WORLD_SIZE=str(WORLD_SIZE), LOCAL_WORLD_SIZE=str(WORLD_SIZE))


def report(found):
    (FOLDER / f"{RANK}.json").write_text(json.dumps(found))
    if WORLD_SIZE > 1:
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()
