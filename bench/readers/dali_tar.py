"""NVIDIA DALI's WebDataset reader on the CPU. It is given an index, and spared Unicode arrays."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from nvidia.dali import fn, pipeline_def, types

from bench.environments import CORES
from bench.jobs import Field, Job
from bench.readers import samples
from bench.readers.common import Batches, Sink, Task, drain
from bench.readers.dali import arrays


def decode(field: Field, member: Any) -> Any:
    if field.encoding == "npy":
        return fn.decoders.numpy(member)
    if field.encoding == "image":
        image = fn.decoders.image(member, device="cpu", output_type=types.RGB)
        return fn.resize(image, size=field.size, antialias=False)
    # One array reaches Python faster than many, and both parsers pass over spaces.
    return fn.pad(member, fill_value=ord(" "))


def read(task: Task, sink: Sink) -> int:
    size = task.tuning.batch
    fields = {n: f for n, f in task.job.fields.items() if (f.dtype, f.encoding) != ("str", "npy")}

    @pipeline_def(batch_size=size, num_threads=CORES, device_id=None)
    def graph() -> Any:
        members = fn.readers.webdataset(
            paths=task.files,
            index_paths=[str(Path(file).with_suffix(".idx")) for file in task.files],
            ext=list(fields),
            missing_component_behavior="error",
            name="reader",
        )
        return tuple(map(decode, fields.values(), members))

    def batches() -> Batches:
        pipeline = graph()
        pipeline.build()
        total = pipeline.epoch_size("reader")
        for start in range(0, total, size):
            # DALI fills the last batch with records of the next epoch.
            count = min(size, total - start)
            outputs = zip(fields, pipeline.run(), strict=True)
            batch = {name: arrays(tensors)[:count] for name, tensors in outputs}
            if task.job.images:
                batch |= samples.labels(batch["cls"], batch["json"])
            yield count, batch

    return drain(batches(), sink)


def columns(job: Job, batch: Any) -> dict[str, Any]:
    return batch
