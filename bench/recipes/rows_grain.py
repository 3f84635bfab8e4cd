"""Grain, on raw `int32` in uncompressed ArrayRecord files or in mapped arrays."""

from __future__ import annotations

import os
from functools import cached_property
from typing import Any

os.environ["ENABLE_PYGRAIN_PROMETHEUS_TELEMETRY"] = "false"

import grain
import numpy as np
from absl import flags

from bench.recipes import data, rows
from bench.recipes.worker import Result

LENGTHS = {"tokens": rows.ROW}
# With 2 or 16 threads that read, it ran at about half the speed.
NO_THREADS = grain.ReadOptions(0, 0)
flags.FLAGS(["grain", "--grain_py_permanently_disable_stats"])


def parse(record: Any) -> dict[str, np.ndarray]:
    return {"tokens": np.frombuffer(record, "int32")}


class Mapped:
    """A source over bare arrays of tokens, which each process maps for itself."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.bounds = [np.load(file).tolist() for file in data.files(folder, "npy/*")]

    @cached_property
    def shards(self) -> list[np.ndarray]:
        files = data.files(self.folder, "bin/*")
        return [np.asarray(np.memmap(file, "int32", "r")) for file in files]

    def __len__(self) -> int:
        return len(self.bounds) * (len(self.bounds[0]) - 1)

    def __getitem__(self, at: int) -> np.ndarray:
        at, shard = divmod(at, len(self.bounds))
        return self.shards[shard][self.bounds[shard][at] : self.bounds[shard][at + 1]]


def speed(folders: list[str], mapped: bool, processes: int) -> Result:
    def packed(folder: str) -> Any:
        files, options = data.files(folder, "arrayrecord/*"), {"index_storage_option": "in_memory"}
        source = Mapped(folder) if mapped else grain.sources.ArrayRecordDataSource(files, options)
        documents = grain.MapDataset.source(source).shuffle(seed=0).repeat().map(parse)
        return grain.experimental.ConcatThenSplitIterDataset(
            documents.to_iter_dataset(NO_THREADS), length_struct=LENGTHS
        )

    def start() -> Any:
        batches = grain.IterDataset.mix(list(map(packed, folders)), data.WEIGHTS).batch(rows.BATCH)
        return batches.mp_prefetch(grain.MultiprocessingOptions(processes, 4))

    return rows.speed(start, "tokens", "tokens_positions")


def waste() -> Result:
    def rows_of(name: str) -> Any:
        source = grain.MapDataset.source([{"tokens": it} for it in rows.truncated(name)])
        packed = grain.experimental.BestFitPackIterDataset(
            source.to_iter_dataset(NO_THREADS),
            length_struct=LENGTHS,
            num_packing_bins=rows.BINS,
        )
        return (row["tokens"] for row in packed)

    return rows.waste(rows_of)
