"""TurboLoader's fused path, which decodes only the crop, at a reduced scale where it can."""

from __future__ import annotations

from itertools import islice
from typing import Any

import turboloader

from bench.jobs import KEY, Job
from bench.readers.common import Sink, Task, drain, levels


def read(task: Task, sink: Sink) -> int:
    (file,), (field,), size = task.files, task.job.images.values(), task.tuning.batch
    loader = turboloader.DataLoader(
        file,
        batch_size=size,
        image_size=field.size,
        output_format="pytorch",
        transform=turboloader.ImageNetNormalize(),
        shuffle=not task.checking,
        train_aug=not task.checking,
    )
    batches = islice(loader, task.tuning.cap and task.tuning.cap // size)
    return drain(((len(batch[0]), batch) for batch in batches), sink)


def columns(job: Job, batch: Any) -> dict[str, Any]:
    (name,), (images, about) = job.images, batch
    return {KEY: [f"{number:07d}" for number in about["indices"]], name: levels(images)}
