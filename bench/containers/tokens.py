"""Shuffled epochs of MDS and Megatron. `python -m bench.containers.tokens DIR NAME` writes data.

Readers keep their dataset and workers from one epoch to the next. Only unspool opens MDS anew for
each, and so checks its hashes each time, which the reference does not do for local shards.
"""

from __future__ import annotations

import importlib
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import unspool
from bench import environments
from bench.report import Figure
from bench.tables.readers import ids
from bench.turns import Part, against, fresh, in_turns
from bench.worker import warm

BATCH, PREFIX = 256, "corpus"
PAGES, DOCUMENTS = 80_000, 200_000


def oracles() -> Any:
    return importlib.import_module("tests.support.token_oracles")


def write_mds(folder: Path) -> None:
    """Web pages of 1 kB, in shards of the default size."""
    from bench.tables.data import documents

    columns = {"id": "int", "text": "str"}
    with oracles().streaming().MDSWriter(out=str(folder), columns=columns, hashes=["xxh64"]) as out:
        for row in documents(PAGES, 130).to_pylist():
            out.write(row)


def write_megatron(folder: Path) -> None:
    """Documents of 500 tokens on average."""
    random = np.random.default_rng(0)
    out = oracles().megatron().IndexedDatasetBuilder(str(folder / f"{PREFIX}.bin"), np.uint16)
    for length in 1 + random.lognormal(np.log(390), 0.7, DOCUMENTS).astype(int):
        out.add_document(random.integers(50_257, size=length), [length])
    out.finalize(str(folder / f"{PREFIX}.idx"))


def our_mds(path: str) -> np.ndarray:
    return ids(unspool.Loader(unspool.open(path), BATCH, last="keep"))


def data_loader(dataset: Any, workers: int, **options: Any) -> Any:
    from torch.utils.data import DataLoader

    return DataLoader(
        dataset, BATCH, num_workers=workers, persistent_workers=workers > 0, **options
    )


@cache
def mds_loader(path: str, streams: bool, workers: int) -> Any:
    local = oracles().streaming().LocalDataset
    if not streams:
        return data_loader(local(path), workers, shuffle=True)
    streaming = importlib.import_module("streaming.base.dataset").StreamingDataset
    return data_loader(streaming(local=path, batch_size=BATCH, shuffle=True), workers)


def their_mds(path: str, streams: bool, workers: int) -> np.ndarray:
    batches = mds_loader(path, streams, workers)
    return np.concatenate([np.array(batch["id"].numpy()) for batch in batches])


def numbers(tokens: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """For each document of a batch, its length and its last token."""
    return lengths << 16 | tokens[np.cumsum(lengths) - 1]


@cache
def our_loader(path: str) -> Any:
    dataset = unspool.open(path, {"tokens": unspool.tensor(dtype="int64")})
    return unspool.Loader(dataset, BATCH, last="keep")


def our_megatron(path: str) -> np.ndarray:
    batches = (it["tokens"] for it in our_loader(path))
    return np.concatenate([numbers(it.values, it.lengths) for it in batches])


def collate(documents: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """One int64 array with no padding, as ours is."""
    return np.concatenate(documents, dtype="int64"), np.array(list(map(len, documents)))


def collate_tensors(documents: list[np.ndarray]) -> list[Any]:
    """Tensors leave a worker through shared memory."""
    import torch

    return list(map(torch.from_numpy, collate(documents)))


@cache
def megatron_loader(path: str, workers: int) -> Any:
    dataset = oracles().megatron().IndexedDataset(path)
    return data_loader(dataset, workers, shuffle=True, collate_fn=collate_tensors)


def their_megatron(path: str, workers: int) -> np.ndarray:
    batches = megatron_loader(path, workers)
    return np.concatenate([numbers(tokens.numpy(), lengths.numpy()) for tokens, lengths in batches])


@cache
def mapped(path: str) -> tuple[np.ndarray, np.ndarray]:
    count = int(np.fromfile(f"{path}.idx", "<u8", 1, offset=18)[0])
    lengths = np.fromfile(f"{path}.idx", "<i4", count, offset=34)
    return np.asarray(np.memmap(f"{path}.bin", "<u2", "r")), np.cumsum([0, *lengths])


def memmap(path: str) -> np.ndarray:
    """The least that a loop by hand can do. It checks nothing."""
    (tokens, bounds), found = mapped(path), []
    order = np.random.default_rng(0).permutation(len(bounds) - 1)
    for at in range(0, len(order), BATCH):
        rows = order[at : at + BATCH]
        starts, ends = bounds[rows], bounds[rows + 1]
        parts = [tokens[a:b] for a, b in zip(starts.tolist(), ends.tolist(), strict=True)]
        found.append(numbers(np.concatenate(parts, dtype="int64"), ends - starts))
    return np.concatenate(found)


def count(path: str, copies: int) -> np.ndarray:
    """Only the count is kept, or the numbers would be most of the memory."""
    loader = unspool.Loader(unspool.open([path] * copies), BATCH, last="keep")
    return np.array([sum(len(next(iter(batch.values()))) for batch in loader)])


def memory(what: str, path: str) -> Figure:
    once, tenfold = (fresh(count, path=path, copies=copies)["peak_mb"] for copies in (1, 10))
    value = f"{once:,.0f} MB, {tenfold:,.0f} MB"
    return Figure(f"{what}, memory at 1x and 10x", value, "flat", tenfold < 1.25 * once)


def folder_of(args: Namespace, name: str) -> Path:
    """The references are those of the tests, which `scripts/setup` installs."""
    folder = environments.written(args.data / "tokens" / name, __name__)
    warm([str(path) for path in folder.iterdir()])
    return folder


def mds(args: Namespace) -> Iterator[Figure]:
    path = str(folder_of(args, "mds"))
    run = partial(partial, fresh, path=path)
    peers = {
        f"`{name}`, {workers} workers": run(their_mds, streams=streams, workers=workers)
        for name, streams in {"LocalDataset": False, "StreamingDataset": True}.items()
        for workers in (0, environments.CORES)
    }
    found = in_turns({"ours": run(our_mds)}, dict(peers), args.runs)
    yield from against("Shuffled MDS", found.pop("ours"), found, 10)
    yield memory("Shuffled MDS", path)


def megatron(args: Namespace) -> Iterator[Figure]:
    path = str(folder_of(args, "megatron") / PREFIX)
    run = partial(partial, fresh, path=path)
    peers = {
        f"`IndexedDataset`, {workers} workers": run(their_megatron, workers=workers)
        for workers in (0, environments.CORES)
    }
    found = in_turns({"ours": run(our_megatron), "by hand": run(memmap)}, dict(peers), args.runs)
    ours, by_hand = found.pop("ours"), {"`np.memmap`": found.pop("by hand")}
    yield from against("Shuffled Megatron", ours, found, 3)
    yield from against("Shuffled Megatron against a NumPy loop", ours, by_hand, 3)
    yield memory("Shuffled Megatron", path)


WRITERS: dict[str, Callable[[Path], None]] = {"mds": write_mds, "megatron": write_megatron}
PARTS: dict[str, Part] = {"mds": mds, "megatron": megatron}

if __name__ == "__main__":
    environments.write_folder(WRITERS)
