"""What the files in `fixtures` hold. Run this file with a folder to write them with this release.

Those of a release are never written again: they show that later ones still read its files. Add a
folder when a stored format gets a new version. `declarations.json` and `sparse.json` are typed.
"""

import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import orders
import unspool
from cntk_files import STREAMS, sequences
from helpers import COMMAND, plain
from interrupts import build_interrupter, stopped_at
from pictures import draw, tagged

# Git keeps no times, and an index is tied to that of its file.
MODIFIED = 1_700_000_000
# More than one page of an index, and with the padding more than one checkpoint.
COUNT = 600
INDEXED = {"plain.tfrecord": 0, "packed.tfrecord.gz": 8000}
STATES = {"full": "plain.tfrecord", "block": "packed.tfrecord.gz"}
# Four shards were replacing three. The writer was killed as soon as this path was there.
KILLED = {"killed-moving-old": ".*/*/some-old/1.tfrecord", "killed-moving-new": "3.tfrecord"}

RECORDS = [
    {
        "Label": n,
        "pose/joints": np.float32([[n, 0.5], [1, 2]]),
        "tokens": [[n, 1], [2]],
        "depth": np.full((1, 2), n, "uint16"),
    }
    for n in range(3)
]
FIELDS = {
    "Label": unspool.tensor(dtype="int64", shape=()),
    "pose/joints": unspool.tensor(dtype="float32", shape=(2, 2)),
    "tokens": unspool.steps(unspool.tensor(dtype="int64", shape=(None,))),
    "depth": unspool.raw(dtype="uint16", shape=(1, 2)),
}
ROWS = [{"tokens": [n, 1, 2]} for n in range(3)]
LATER_FILES = ["rows.arrayrecord", "rows.jsonl", "rows.tfrecord.zst", "rows.idx"]
SEQUENCES = sequences(0, 3)

WEIGHT = np.float32([[1, 2, 3], [4, 5, 6]])
META = {"id": "tiny", "protocol": 1}
MODEL = {"head": {"weight": {"shape": [2, 3], "dtype": "float32", "array": 0}}}
TAGGER = {"head.weight": WEIGHT}, {"meta": META, "model": MODEL}, {"tag": ["O", "PER"]}
VECTORS = {
    "counts": np.uint32([7, 2]),
    "indexes": np.uint8([[0, 1], [1, 1]]),
    "codes": np.float32([[[1], [2]], [[3], [4]]]),
}
PACKS = {
    "pack.safetensors": TAGGER,
    "slovnet.tar": TAGGER,
    "navec.tar": (VECTORS, {"meta": META}, {"word": ["кот", "dog"]}),
    "pack.npz": (VECTORS, {}, {}),
    "pack.npy": ({"array": WEIGHT}, {}, {}),
}


def padding(number, size):
    return b"x" * (size + number % 3)


def loader(path, **options):
    return unspool.Loader(unspool.open(path, ["id"]), 8, **options)


def later_loaders(folder):
    """Those whose kinds of state came with 0.2."""
    whole, zipped = (unspool.open(folder / name, ["id"]) for name in INDEXED)
    part = whole.filter([("id", ">=", 7)]).take(300)
    return {
        "steps": unspool.Loader(whole, 8, steps=40, seed=7),
        "budget": unspool.Loader(whole, budget=4000, length_of="id", seed=7),
        "mix": unspool.Loader(unspool.mix([part, zipped], [3, 1]), 8, seed=7),
    }


def write_later(folder):
    saved = {}
    for name, source in later_loaders(folder).items():
        batches = iter(source)
        for _ in range(20):
            next(batches)
        saved[name] = {"state": source.state_dict(), "rest": [plain(it["id"]) for it in batches]}
    (folder / "states.json").write_text(json.dumps(saved) + "\n")
    for name in LATER_FILES:
        unspool.write(folder / name, ROWS)
    unspool.write(folder / "records.arrow", RECORDS, FIELDS)


def as_sparse(steps):
    values, indices = ([x for step in steps for x in step[key]] for key in ("values", "indices"))
    bounds = np.cumsum([0, *(len(step["values"]) for step in steps)])
    return unspool.Sparse(
        np.float32(values), np.int32(indices), bounds, (len(steps), STREAMS[1].dim)
    )


def write(folder):
    for name, size in INDEXED.items():
        unspool.write(folder / name, ({"id": n, "pad": padding(n, size)} for n in range(COUNT)))
        os.utime(folder / name, (MODIFIED, MODIFIED))
        subprocess.run([COMMAND, "index", folder / name], check=True)
    for mode, name in STATES.items():
        source = loader(folder / name, shuffle=mode, seed=7, lanes=2)
        source.set_epoch(3)
        batches = iter(source)
        for _ in range(60):
            next(batches)
        state = source.state_dict()
        rest = [number for batch in batches for number in batch["id"].tolist()]
        saved = {"state": state, "rest": rest, "next": plain(next(iter(source))["id"])}
        (folder / f"{mode}.json").write_text(json.dumps(saved) + "\n")
    for ending in ("tfrecord", "tar", "parquet"):
        unspool.write(folder / f"records.{ending}", RECORDS, FIELDS)
    with (folder / "schema.json").open("w") as file:
        subprocess.run(
            [COMMAND, "inspect", "--json", "records.parquet"], cwd=folder, stdout=file, check=True
        )
    records = [
        {"pitch": np.float32(item["pitch"]), "words": as_sparse(item["words"])}
        for item in SEQUENCES
    ]
    for ending in ("cbf", "ctf", "parquet"):
        unspool.write(folder / f"sequences.{ending}", records)
    for name, content in PACKS.items():
        unspool.Pack(*content).save(folder / name)
    write_later(folder)
    write_orders(folder)
    write_killed(folder)
    write_turned(folder / "turned.parquet")


def write_turned(path):
    """An `Image` of Hugging Face whose orientation tag makes it 3 high and 2 wide."""
    table = pa.table({"x": [{"bytes": tagged(draw(2, 3), "PNG", 6), "path": "a.png"}]})
    features = json.dumps({"info": {"features": {"x": {"_type": "Image"}}}})
    pq.write_table(table.replace_schema_metadata({"huggingface": features}), path)
    os.utime(path, (MODIFIED, MODIFIED))
    subprocess.run([COMMAND, "index", path], check=True)


def write_killed(folder):
    with tempfile.TemporaryDirectory() as scratch:
        library = build_interrupter(Path(scratch))
        (source,) = unspool.write(Path(scratch, "new.tfrecord"), [{"id": 9}] * 4)
        for name, sign in KILLED.items():
            target = folder / name / "%d.tfrecord"
            command = [COMMAND, "convert", source, target, "--force", "--shard-records", "1"]
            for call in itertools.count(1):
                old = [{"id": n} for n in range(3)]
                unspool.write(target, old, shard_records=1, overwrite=True)
                assert stopped_at(call, signal.SIGKILL, library, command).returncode < 0
                if any(target.parent.glob(sign)):
                    break


def write_orders(folder):
    orders.write_groups(folder / "groups.parquet")
    found = {}
    for name in orders.DATASETS:
        with tempfile.TemporaryDirectory() as scratch:
            found[name] = orders.digests(name, folder, Path(scratch))
    (folder / "orders.json").write_text(json.dumps(found, indent=2) + "\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
