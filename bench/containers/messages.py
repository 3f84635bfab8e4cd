"""Nested protobuf messages to arrays, in the layout of Waymo's motion scenarios."""

from __future__ import annotations

import struct
import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

import unspool
from bench import environments
from bench.report import Figure
from bench.tables.readers import ids
from bench.turns import Part, against, fresh, in_turns
from bench.worker import warm

SCENES, SHARDS, STEPS, BATCH = 128, 4, 91, 8
DOUBLES, FLOATS = ["x", "y", "z"], ["length", "width", "height", "heading", "vx", "vy"]
STATE = {**dict.fromkeys(DOUBLES, "double"), **dict.fromkeys(FLOATS, "float"), "valid": "bool"}
POINT = dict.fromkeys(DOUBLES, "double")


def members(kinds: dict[str, str]) -> str:
    return " ".join(f"optional {kinds[name]} {name} = {n};" for n, name in enumerate(kinds, 1))


PROTO = f"""
syntax = "proto2";
message State {{ {members(STATE)} }}
message Point {{ {members(POINT)} }}
message Track {{ optional int32 id = 1; repeated State states = 2; }}
message Lane {{ optional int64 id = 1; repeated Point points = 2; }}
message Scene {{ optional int64 id = 1; repeated Track tracks = 2; repeated Lane lanes = 3; }}
"""
LEAVES = [("tracks", "states", STATE), ("lanes", "points", POINT)]
"""What each reader makes an array of, for a batch: thirteen leaves, two lists deep."""
DTYPES = {"double": "float64", "float": "float32", "bool": "bool"}


@cache
def scene_class(folder: str) -> Any:
    from google.protobuf import descriptor_pb2, message_factory

    files = descriptor_pb2.FileDescriptorSet.FromString(Path(folder, "scene.pb").read_bytes()).file
    return message_factory.GetMessages(files)["Scene"]


def write(folder: Path) -> None:
    """Scenes of 0.9 MB. Objects come and go, and a state outside that time sets only two fields."""
    (folder / "scene.proto").write_text(PROTO)
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "-oscene.pb", "scene.proto"]
    subprocess.run(protoc, cwd=folder, check=True)
    random = np.random.default_rng(0)

    def scene(number: int) -> bytes:
        scene = scene_class(str(folder))(id=number)
        for n in range(random.integers(30, 130)):
            states, seen = (
                scene.tracks.add(id=n).states,
                range(*random.integers([-40, 50], [40, 130])),
            )
            for step, row in enumerate(random.normal(0, 99, (STEPS, len(STATE) - 1)).tolist()):
                values = dict(zip(STATE, [*row, True], strict=True))
                states.add(**values if step in seen else {"z": row[2], "valid": False})
        for n in range(random.integers(150, 450)):
            points = scene.lanes.add(id=n).points
            for x, y, z in random.normal(0, 99, (random.integers(2, 130), 3)).tolist():
                points.add(x=x, y=y, z=z)
        return scene.SerializeToString()

    records = ({"record": scene(number)} for number in range(SCENES))
    unspool.write(folder / "%d.tfrecord", records, shard_records=SCENES // SHARDS)


def shards(folder: str) -> list[str]:
    """Each several times, or a pass would be over before its threads are warm."""
    return sorted(map(str, Path(folder).glob("*.tfrecord"))) * 8


@cache
def dataset(folder: str, copies: int = 1) -> Any:
    fields = [f"{outer}/{inner}/{name}" for outer, inner, names in LEAVES for name in names]
    options = {"message": "Scene", "proto": f"{folder}/scene.proto"}
    return unspool.open(shards(folder) * copies, ["id", *fields], options=options)


def ours(folder: str) -> np.ndarray:
    return ids(dataset(folder).batches(BATCH))


def count(folder: str, copies: int) -> np.ndarray:
    return np.array([sum(len(batch["id"]) for batch in dataset(folder, copies).batches(BATCH))])


def payload_batches(shard: str) -> Iterator[list[bytes]]:
    """No checksum is checked, which favours the peers."""
    with open(shard, "rb") as file:
        batch = []
        while header := file.read(12):
            batch.append(file.read(struct.unpack("<QI", header)[0]))
            file.read(4)
            if len(batch) == BATCH or not file.peek(1):
                yield batch
                batch = []


def with_protobuf(folder: str, payloads: list[bytes]) -> dict[str, np.ndarray]:
    scenes = list(map(scene_class(folder).FromString, payloads))
    arrays = {"id": np.array([scene.id for scene in scenes])}
    for outer, inner, kinds in LEAVES:
        items = [
            it for scene in scenes for own in getattr(scene, outer) for it in getattr(own, inner)
        ]
        for name, kind in kinds.items():
            values = map(attrgetter(name), items)
            arrays[f"{inner}/{name}"] = np.fromiter(values, DTYPES[kind], len(items))
    return arrays


@cache
def ptars_handler(folder: str) -> Any:
    from ptars import HandlerPool

    descriptor = scene_class(folder).DESCRIPTOR
    return HandlerPool([descriptor.file]).get_for_message(descriptor)


def with_ptars(folder: str, payloads: list[bytes]) -> Any:
    return ptars_handler(folder).list_to_record_batch(payloads)


def read_shard(folder: str, parser: str, shard: str) -> np.ndarray:
    parse = {"protobuf": with_protobuf, "ptars": with_ptars}[parser]
    return ids(parse(folder, payloads) for payloads in payload_batches(shard))


@cache
def pool() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(environments.CORES)


def in_processes(folder: str, parser: str) -> np.ndarray:
    """Only the ids of a batch leave its process."""
    return np.concatenate(list(pool().map(partial(read_shard, folder, parser), shards(folder))))


@cache
def tf_dataset(folder: str) -> Any:
    """`decode_proto` takes one level at a time, and hands on the next as bytes."""
    import tensorflow as tf

    source = b"bytes://" + Path(folder, "scene.pb").read_bytes()

    def decode(payloads: Any, kind: str, dtypes: dict[str, str]) -> list[Any]:
        names, types = list(dtypes), list(map(tf.as_dtype, dtypes.values()))
        sizes, values = tf.io.decode_proto(payloads, kind, names, types, descriptor_source=source)
        return [
            tf.boolean_mask(it, tf.sequence_mask(sizes[:, n])) if it.dtype == tf.string else it
            for n, it in enumerate(values)
        ]

    def parse(payloads: Any) -> dict[str, Any]:
        top = decode(payloads, "Scene", {"id": "int64", "tracks": "string", "lanes": "string"})
        arrays = {"id": top[0][:, 0]}
        for (outer, inner, kinds), owners in zip(LEAVES, top[1:], strict=True):
            (items,) = decode(owners, outer[:-1].title(), {inner: "string"})
            leaves = decode(items, inner[:-1].title(), {it: DTYPES[kinds[it]] for it in kinds})
            arrays |= {f"{inner}/{name}": it for name, it in zip(kinds, leaves, strict=True)}
        return arrays

    records = tf.data.TFRecordDataset(shards(folder)).batch(BATCH)
    return records.map(parse, environments.CORES).prefetch(tf.data.AUTOTUNE)


def tf_data(folder: str) -> np.ndarray:
    return ids(tf_dataset(folder).as_numpy_iterator())


def scenes(args: Namespace) -> Iterator[Figure]:
    environments.extend("records", "grpc_tools", "ptars", "tensorflow")
    folder = str(environments.written(args.data / "messages" / "scenes", __name__))
    warm(shards(folder))
    run = partial(partial, fresh, folder=folder)
    peers = {
        "protobuf and NumPy": run(in_processes, parser="protobuf"),
        "ptars": run(in_processes, parser="ptars"),
        "`tf.io.decode_proto`": run(tf_data),
    }
    found = in_turns({"ours": run(ours)}, dict(peers), args.runs)
    yield from against("Nested protobuf to arrays", found.pop("ours"), found, 5)
    once, tenfold = (run(count, copies=copies)()["peak_mb"] for copies in (1, 10))
    value = f"{once:,.0f} MB, {tenfold:,.0f} MB"
    yield Figure("Nested protobuf, memory at 1x and 10x", value, "flat", tenfold < 1.25 * once)


PARTS: dict[str, Part] = {"protobuf": scenes}

if __name__ == "__main__":
    environments.write_folder({"scenes": write})
