"""Episodes in every container that holds steps, and a plain model of their windows."""

import gzip

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import pictures
import tars
import unspool
from helpers import example, frames, plain, unbatch

LENGTHS = [5, 1, 9, 3, 2, 7, 4, 6, 8, 3, 11, 2]


def frame(episode, step, side=16):
    """Noise, so that its file is large enough to stay out of the cache."""
    return np.random.default_rng([episode, step]).integers(256, size=(side, side, 3), dtype="uint8")


def episode(number, length, side=16):
    return {
        "id": number,
        "image": np.stack([frame(number, step, side) for step in range(length)]),
        "action": np.array([[number, step, 0.5] for step in range(length)], "float32"),
        "reward": np.arange(length, dtype="float32") + number,
        "text": [f"do {number}.{step}" for step in range(length)],
    }


EPISODES = [episode(number, length) for number, length in enumerate(LENGTHS)]


def pngs(images):
    return [pictures.png(image) for image in images]


def flat_example(it):
    """As RLDS stores an episode."""
    lists = {"action": it["action"].ravel().tolist(), "reward": it["reward"].tolist()}
    texts = [text.encode() for text in it["text"]]
    return example({"id": it["id"], "image": pngs(it["image"]), "text": texts} | lists)


def sequence_example(it):
    lists = {"action": it["action"].tolist(), "reward": it["reward"].tolist()}
    texts = [text.encode() for text in it["text"]]
    return example({"id": it["id"]}, {"image": pngs(it["image"]), "text": texts} | lists)


def step_rows(episodes):
    return [
        {name: it[name] if name == "id" else it[name][step] for name in it}
        for it in episodes
        for step in range(len(it["reward"]))
    ]


def step_example(it):
    numbers = {"action": it["action"].tolist(), "reward": float(it["reward"])}
    stored = {"image": pictures.png(it["image"]), "text": it["text"].encode()}
    return example({"id": it["id"]} | stored | numbers)


def step_fields(steps=lambda it: it):
    return {
        "id": "id",
        "image": steps(unspool.image(size=(16, 16))),
        "action": steps(unspool.tensor(dtype="float32", shape=(3,))),
        "reward": steps(unspool.tensor(dtype="float32", shape=())),
        "text": steps(unspool.tensor(dtype="str", shape=())),
    }


def store(folder, layout, episodes=EPISODES, zipped=False):
    """Two shards: their names, the fields to open them with, and the key if records are steps."""
    names = []
    for number, part in enumerate([episodes[:5], episodes[5:]]):
        path = folder / f"{layout}-{number}"
        if layout == "parquet":
            rows = [plain(it) | {"image": pngs(it["image"])} for it in part]
            pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=3)
        elif layout == "tar":
            members = [
                (f"{it['id']}.{name}.npy", tars.npy(np.asarray(it[name])))
                for it in part
                for name in ("id", "image", "action", "reward")
            ]
            path.write_bytes(tars.archive(members))
        else:
            encode = {"example": flat_example, "sequence": sequence_example, "steps": step_example}
            path.write_bytes(
                frames(map(encode[layout], step_rows(part) if layout == "steps" else part))
            )
        if zipped:
            path.write_bytes(gzip.compress(path.read_bytes(), mtime=0))
        names.append(path.name)
    fields = {
        "steps": step_fields(),
        "tar": {name: f"{name}.npy" for name in ("id", "image", "action", "reward")},
        "parquet": {name: name for name in step_fields()}
        | {"image": unspool.steps(unspool.image())},
    }
    return (
        names,
        fields.get(layout, step_fields(unspool.steps)),
        "id" if layout == "steps" else None,
    )


def opened(folder, layout, changes=None, episodes=EPISODES, zipped=False, **options):
    names, fields, _ = store(folder, layout, episodes, zipped)
    return unspool.open([folder / name for name in names], fields | (changes or {}), **options)


def model(episodes, offsets, names=None):
    found = []
    for it in map(plain, episodes):
        length = len(it["reward"])
        it["id"] = [it["id"]] * length
        for step in range(length):
            record = {"__step__": step}
            for name in names or it:
                if name not in offsets:
                    record[name] = it[name][step]
                elif offsets[name] is None:
                    record[name] = it[name]
                else:
                    at = [step + offset for offset in offsets[name]]
                    record[name] = [it[name][min(max(n, 0), length - 1)] for n in at]
                    record[f"{name}/valid"] = [0 <= n < length for n in at]
            found.append(record)
    return found


def assert_all_routes_give(dataset, expected, key):
    """Iteration, positions and each shuffle. `key` sorts records into their stored order."""
    assert dataset.count() == len(expected)
    assert [plain(record) for record in dataset] == expected
    assert unbatch(dataset.batches(7)) == expected
    indexed = dataset.indexed()
    assert [plain(indexed[n]) for n in range(len(expected))[::-5]] == expected[::-5]
    for shuffle in ("full", "block"):
        found = unbatch(
            unspool.Loader(dataset, 1 + len(expected) // 5, shuffle=shuffle, last="keep")
        )
        assert found != expected and sorted(found, key=key) == expected


def bytes_read(action):
    """By all threads of this process, from files and the cache."""

    def so_far():
        with open("/proc/self/io") as counts:
            return int(counts.readline().split()[1])

    before = so_far()
    action()
    return so_far() - before
