"""Hugging Face `datasets`, streaming. torchvision decodes the JPEGs, being faster than Pillow."""

from __future__ import annotations

import os
import threading

import numpy as np

from bench.readers import torchvision, webdataset
from bench.readers.common import Batches, Sink, Task, fan_out

# Read when `datasets` is imported. Otherwise it would report each load to the Hub.
os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")

import datasets

columns = webdataset.columns
OPENING = threading.Lock()
"""`load_dataset` fails now and then when two threads call it."""


def read(task: Task, sink: Sink) -> int:
    def batches(files: list[str]) -> Batches:
        with OPENING:
            stream = datasets.load_dataset(
                "webdataset",
                data_files=files,
                split="train",
                streaming=True,
                cache_dir=str(task.out),
            )
        for batch in stream.decode(False).iter(task.tuning.batch):
            jpegs = [image["bytes"] for image in batch["jpg"]]
            pixels = torchvision.decode(task.job.fields["jpg"], jpegs)
            classes = np.array(batch["cls"], np.int64)
            yield len(jpegs), {"jpg": pixels, "cls": classes, "json": batch["json"]}

    return fan_out(task, batches, sink)
