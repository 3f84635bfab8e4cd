"""A shuffled epoch of `Example`s in ArrayRecord, and writing them, against its own library."""

from __future__ import annotations

import multiprocessing
import os
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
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

FILE, BATCH = "data.array_record", 256
Row = dict[str, Any]


def text_rows() -> Iterator[Row]:
    """Web pages as C4 has them, of 2 kB."""
    from bench.tables.data import documents

    for n, page in enumerate(documents(50_000, 260)["text"].to_pylist()):
        url = b"https://example.org/%d" % n
        yield {"id": n, "text": page.encode(), "timestamp": b"2019-04-25T12:57:54Z", "url": url}


def feature_rows() -> Iterator[Row]:
    """Twenty numbers and ten categories, of 600 bytes."""
    random = np.random.default_rng(0)
    dense, codes = random.lognormal(1, 2, (100_000, 20)), random.zipf(1.3, (100_000, 10))
    for n, (numbers, names) in enumerate(zip(dense.tolist(), codes.tolist(), strict=True)):
        row = {"id": n} | {f"x{k}": it for k, it in enumerate(numbers)}
        yield row | {f"c{k}": b"%08x" % (it % 2**32) for k, it in enumerate(names)}


LISTS = {bytes: "bytes_list", float: "float_list", int: "int64_list"}


@cache
def example_class() -> Any:
    from tensorflow.core.example.example_pb2 import Example

    return Example


def save(path: Path, rows: Iterable[Row], options: str = "group_size:1") -> None:
    """With the library's defaults, as TFDS writes: zstd, and a chunk for each record."""
    from array_record.python.array_record_module import ArrayRecordWriter

    writer = ArrayRecordWriter(str(path), options)
    for row in rows:
        example = example_class()()
        for name, value in row.items():
            getattr(example.features.feature[name], LISTS[type(value)]).value.append(value)
        writer.write(example.SerializeToString())
    writer.close()


@cache
def our_loader(path: str, copies: int) -> Any:
    return unspool.Loader(unspool.open([path] * copies), BATCH, shuffle="full", last="keep")


def ours(path: str) -> np.ndarray:
    return ids(our_loader(path, 1))


def count(path: str, copies: int) -> np.ndarray:
    return np.array([sum(len(batch["id"]) for batch in our_loader(path, copies))])


@cache
def reader(path: str) -> Any:
    """With the options that Grain gives it, but no threads: each core has a process."""
    from array_record.python.array_record_module import ArrayRecordReader

    options = "readahead_buffer_size:0,max_parallelism:0,index_storage_option:in_memory"
    return ArrayRecordReader(path, options, file_reader_buffer_size=32768)


def parse(payload: bytes) -> Row:
    features = example_class().FromString(payload).features.feature
    return {name: getattr(it, it.WhichOneof("kind")).value[0] for name, it in features.items()}


def with_protobuf(path: str, positions: list[int]) -> np.ndarray:
    rows = list(map(parse, reader(path).read(positions)))
    kinds = {name: object if type(it) is bytes else None for name, it in rows[0].items()}
    return {name: np.array([it[name] for it in rows], kind) for name, kind in kinds.items()}["id"]


@cache
def tf_parser(path: str) -> Any:
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(1)
    dtypes = {bytes: tf.string, float: tf.float32, int: tf.int64}
    first = parse(reader(path).read([0])[0])
    spec = {name: tf.io.FixedLenFeature((), dtypes[type(it)]) for name, it in first.items()}
    parser = tf.function(lambda payloads: tf.io.parse_example(payloads, spec))
    return parser.get_concrete_function(tf.TensorSpec([None], tf.string))


def with_tensorflow(path: str, positions: list[int]) -> np.ndarray:
    batch = tf_parser(path)(np.array(reader(path).read(positions), object))
    return {name: it.numpy() for name, it in batch.items()}["id"]


@cache
def pool() -> ProcessPoolExecutor:
    """A reader does not survive a fork."""
    return ProcessPoolExecutor(environments.CORES, multiprocessing.get_context("spawn"))


def library(path: str, parser: str) -> np.ndarray:
    """Only the ids of a batch leave its process."""
    order = np.random.default_rng().permutation(reader(path).num_records()).tolist()
    batches = [order[at : at + BATCH] for at in range(0, len(order), BATCH)]
    read = {"protobuf": with_protobuf, "tensorflow": with_tensorflow}[parser]
    return np.concatenate(list(pool().map(partial(read, path), batches, chunksize=8)))


def collate(rows: list[Row]) -> Row:
    return {name: [row[name] for row in rows] for name in rows[0]}


@cache
def grain_batches(path: str) -> tuple[Iterator[Row], int]:
    """Endless, so that its workers start once; and the batches of an epoch."""
    os.environ["ENABLE_PYGRAIN_PROMETHEUS_TELEMETRY"] = "false"
    import grain
    from absl import flags

    flags.FLAGS(["grain", "--grain_py_permanently_disable_stats"])
    source = grain.sources.ArrayRecordDataSource(path, {"index_storage_option": "in_memory"})
    epoch = (
        grain.MapDataset.source(source).shuffle(seed=0).map(parse).batch(BATCH, batch_fn=collate)
    )
    batches = epoch.repeat().to_iter_dataset(grain.ReadOptions(0, 0))
    return iter(batches.mp_prefetch(grain.MultiprocessingOptions(environments.CORES, 4))), len(
        epoch
    )


def with_grain(path: str) -> np.ndarray:
    batches, steps = grain_batches(path)
    return ids(next(batches) for _ in range(steps))


@cache
def table(path: str) -> Any:
    import pyarrow as pa

    return pa.table(unspool.open(path))


@cache
def dicts(path: str) -> list[Row]:
    return table(path).to_pylist()


@cache
def payloads(path: str) -> list[bytes]:
    return reader(path).read_all()


def save_payloads(target: Path, path: str) -> None:
    from array_record.python.array_record_module import ArrayRecordWriter

    writer = ArrayRecordWriter(str(target), "group_size:1")
    for payload in payloads(path):
        writer.write(payload)
    writer.close()


WAYS: dict[str, Callable[[Path, str], object]] = {
    "ours": lambda target, path: unspool.write(target, table(path)),
    "from dicts, with protobuf": lambda target, path: save(target, dicts(path)),
    "from `Example`s that are serialized already": save_payloads,
}


def write(path: str, way: str) -> np.ndarray:
    with tempfile.TemporaryDirectory(dir=Path(path).parent.parent) as folder:
        WAYS[way](Path(folder, FILE), path)
        return np.arange(len(unspool.open(folder, ["record"]).indexed()))


def path_of(args: Namespace, name: str) -> str:
    environments.extend("records", "array_record", "grain", "tensorflow")
    path = str(environments.written(args.data / "arrayrecord" / name, __name__) / FILE)
    warm([path])
    return path


def shuffle(name: str, args: Namespace) -> Iterator[Figure]:
    run = partial(partial, fresh, path=path_of(args, name))
    peers = {
        "`array_record` and protobuf": run(library, parser="protobuf"),
        "`array_record` and `tf.io.parse_example`": run(library, parser="tensorflow"),
        "Grain": run(with_grain),
    }
    found = in_turns({"ours": run(ours)}, dict(peers), args.runs)
    yield from against(f"Shuffled ArrayRecord, {name}", found.pop("ours"), found, 5)
    once, tenfold = (run(count, copies=copies)()["peak_mb"] for copies in (1, 10))
    value = f"{once:,.0f} MB, {tenfold:,.0f} MB"
    yield Figure(f"ArrayRecord, {name}, memory at 1x and 10x", value, "flat", tenfold < 1.25 * once)


def writing(name: str, args: Namespace) -> Iterator[Figure]:
    runs = {way: partial(fresh, write, path=path_of(args, name), way=way) for way in WAYS}
    found = in_turns({"ours": runs.pop("ours")}, dict(runs), args.runs)
    yield from against(f"Writing ArrayRecord from Arrow, {name}", found.pop("ours"), found, 1)


WRITERS: dict[str, Callable[[Path], None]] = {
    "features": lambda folder: save(folder / FILE, feature_rows()),
    "text": lambda folder: save(folder / FILE, text_rows()),
    "uncompressed": lambda folder: save(folder / FILE, text_rows(), "group_size:1,uncompressed"),
}
PARTS: dict[str, Part] = {
    **{f"arrayrecord-{name}": partial(shuffle, name) for name in WRITERS},
    **{f"arrayrecord-write-{name}": partial(writing, name) for name in ("features", "text")},
}

if __name__ == "__main__":
    environments.write_folder(WRITERS)
