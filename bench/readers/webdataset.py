"""The `webdataset` package, told which members to keep. torchvision decodes its JPEGs."""

from __future__ import annotations

from typing import Any

import webdataset

from bench.jobs import Job
from bench.readers import samples, torchvision
from bench.readers.common import Batches, Sink, Task, chunks, fan_out


def read(task: Task, sink: Sink) -> int:
    fields, size = task.job.fields, task.tuning.batch

    def rows(files: list[str], *stages: Any) -> Any:
        expand = webdataset.tarfile_to_samples(
            select_files=lambda member: samples.extension(member) in fields
        )
        return webdataset.DataPipeline(webdataset.SimpleShardList(files), expand, *stages)

    def arrays(files: list[str]) -> Batches:
        decoded = rows(files, webdataset.decode())
        return samples.array_batches(({n: row[n.lower()] for n in fields} for row in decoded), size)

    def images(files: list[str]) -> Batches:
        for chunk in chunks(rows(files), size):
            jpegs, classes, documents = ([row[n] for row in chunk] for n in ("jpg", "cls", "json"))
            pixels = torchvision.decode(fields["jpg"], jpegs)
            yield len(chunk), {"jpg": pixels} | samples.labels(classes, documents)

    return fan_out(task, images if task.job.images else arrays, sink)


def columns(job: Job, batch: Any) -> dict[str, Any]:
    return batch | {name: batch[name].permute(0, 2, 3, 1) for name in job.images}
