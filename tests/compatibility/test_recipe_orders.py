"""The orders of the recipes, of `steps` and of a budget, and the parts of a split, as digests.

A state of version 2 is a position in such an order, so no release may change one, or the
fingerprint that the state is accepted by. Only bytes that no library's version can change make
these files. Each of two lanes has several windows of them.
"""

import hashlib
import json
import os
from pathlib import Path

import numpy as np
import pytest

import unspool
from helpers import example, frames, plain
from orders import stored_gzip

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:a step draws on only")]

EXPECTED = json.loads(Path(__file__).with_name("recipe_orders.json").read_text())
FILES, RECORDS = 5, 700
FIELDS = {"id": "id", "episode": "episode", "tokens": "tokens", "file": "__file__"}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    def record(n):
        tokens = list(range(20 * n, 20 * n + 2 + n * n % 13))
        return example({"id": n, "episode": n // 9, "tokens": tokens, "pad": bytes(20_000 + n)})

    folder, data = tmp_path_factory.mktemp("orders"), frames(map(record, range(RECORDS)))
    for name, content in {"plain": data, "gzip": stored_gzip(data)}.items():
        (folder / name).mkdir()
        (folder / name / "0").write_bytes(content)
        for number in range(1, FILES):
            os.link(folder / name / "0", folder / name / str(number))
    return folder


@pytest.fixture(params=["plain", "gzip"])
def container(request):
    return request.param


@pytest.fixture
def dataset(folders, container):
    paths = [folders / container / str(number) for number in range(FILES)]
    return unspool.open(paths, FIELDS, cache_dir=folders / "cache")


def packed(dataset, cut):
    return dataset.pack_sequences("tokens", 32, cut=cut, separator=1)


def joined(dataset):
    right = unspool.open(dataset.files[0], {"other": "episode"}).take(slice(0, RECORDS, 3))
    return dataset.join(right, "id", how="inner")


# What is made of the dataset, and the loader's further arguments.
RECIPES = {
    "files": (lambda it: it, {}),
    "steps": (lambda it: it, {"steps": 60}),
    "budget": (lambda it: it, {"budget": 100, "length_of": "tokens"}),
    "budget and steps": (lambda it: it, {"budget": 100, "length_of": "tokens", "steps": 200}),
    "filter": (lambda it: it.take(slice(50, None)).filter([("id", ">", 99)]), {}),
    "take": (lambda it: it.take(np.arange(3000) * 11 % 3499), {}),
    "join": (joined, {}),
    "resample": (lambda it: it.resample(np.arange(FILES * RECORDS) % 4, 3000), {}),
    "episodes": (lambda it: it.episodes("episode"), {}),
    "windows of runs": (lambda it: it.windows({"id": range(-1, 3)}, by="episode"), {}),
    "windows of episodes": (lambda it: it.take(slice(0, None, 8)).windows({"tokens": [0]}), {}),
    "cut": (lambda it: packed(it, True), {}),
    "whole": (lambda it: packed(it, False), {}),
    "mix": (lambda it: unspool.mix([it, it.take(90), it.take(slice(900, 2000))], [7, 1, 2]), {}),
    "mix of packings": (
        lambda it: unspool.mix([packed(it, True), packed(it, False)], [2, 1], length=700),
        {"steps": 12},
    ),
}


def digest(batches):
    found = hashlib.sha256()
    for batch in batches:
        values = {name: plain(column) for name, column in batch.items()}
        # Only the last character of a path is the same wherever the files lie.
        values["file"] = [str(paths).rstrip("']")[-1] for paths in values.get("file", [])]
        found.update(json.dumps(values, sort_keys=True).encode())
    return found.hexdigest()[:16]


def order(dataset, name, shuffle):
    make, options = RECIPES[name]
    loader = unspool.Loader(make(dataset), 64, shuffle=shuffle, seed=7, lanes=2, **options)
    # A state has the size of its stretches, so the default may change.
    own = {"stretch_size": 1000} if "budget" in options else {}
    loader.load_state_dict(loader.state_dict() | own | {"version": 2, "epoch": 1})
    state = loader.state_dict()
    return " ".join([state["fingerprint"], state.get("lengths", "-"), digest(loader)])


@pytest.mark.parametrize("name", RECIPES)
def test_order(dataset, container, name):
    shuffles = ["block", "full", False] if container == "plain" else ["block"]
    found = {str(shuffle): order(dataset, name, shuffle) for shuffle in shuffles}
    assert found == EXPECTED[f"{name}, {container}"]


def parts(dataset):
    windows = dataset.windows({"id": [0]}, by="episode")
    splits = {
        "at random": dataset.split([0.7, 0.2, 0.1], seed=3),
        "by a number": dataset.split([0.7, 0.3], seed=3, by="episode"),
        "by two": dataset.split([0.7, 0.3], by=["episode", "id"]),
        "by bytes": dataset.split([0.5, 0.5], by="pad"),
        "of windows": windows.split([0.7, 0.3], seed=3),
    }
    return {name: [digest(it.batches(4096)) for it in own] for name, own in splits.items()}


def test_parts_of_a_split(dataset):
    assert parts(dataset) == EXPECTED["split"]
