"""A record for each run of steps."""

import numpy as np
import pyarrow as pa
import pytest

import pictures
import unspool
from episodes import (
    EPISODES,
    assert_all_routes_give,
    model,
    opened,
    step_example,
    step_fields,
    step_rows,
    store,
)
from helpers import example, flipped, frames, offset_of, plain

pytestmark = pytest.mark.filterwarnings("ignore:indexing remote data")

WHOLE = [plain(it) | {"id": [it["id"]] * len(it["reward"])} for it in EPISODES]


def records(dataset):
    return [plain(record) for record in dataset]


@pytest.mark.parametrize(
    "route", ["plain", "gzip", pytest.param("http", marks=pytest.mark.needs_program)]
)
def test_every_route_gives_whole_episodes(route, folder, request):
    names, fields, by = store(folder, "steps", zipped=route == "gzip")
    base = request.getfixturevalue("web").base if route == "http" else folder
    dataset = unspool.open([f"{base}/{name}" for name in names], fields).episodes(by)
    assert_all_routes_give(dataset, WHOLE, lambda it: it["id"])


def test_a_run_crosses_files_and_ends_with_its_key(write):
    keys = [[(0, b"a"), (0, b"a"), (0, b"b")], [(0, b"b"), (1, b"b"), (0, b"a")]]
    paths = [
        write([example({"n": n, "s": s}) for n, s in part], f"{at}") for at, part in enumerate(keys)
    ]
    assert [len(it["n"]) for it in unspool.open(paths).episodes(["n", "s"])] == [2, 2, 1, 1]
    assert [len(it["n"]) for it in unspool.open(paths, ["n"]).episodes("s")] == [2, 3, 1]


@pytest.mark.slow
@pytest.mark.parametrize("zipped", [False, True])
def test_episodes_are_selected_and_then_cut(zipped, tmp_path):
    dataset, offsets = (
        opened(tmp_path, "steps", zipped=zipped).episodes("id"),
        {"image": [-1, 0], "text": None},
    )
    selections = [dataset, dataset.filter([("id", ">", 4)]), *dataset.split([0.5, 0.5], seed=1)]
    selections += dataset.split([0.5, 0.5], seed=1, by="id")
    counts = []
    for selected in selections:
        chosen = [EPISODES[it["id"][0]] for it in selected]
        counts.append(len(chosen))
        key = lambda it: (it["id"], it["__step__"])  # noqa: E731
        assert_all_routes_give(selected.windows(offsets), model(chosen, offsets), key)
    assert counts[:4] == [12, 7, 6, 6] and sum(counts[4:]) == 12


def test_episodes_split_and_join_by_their_key_as_their_steps_do(tmp_path, write):
    steps = opened(tmp_path, "steps")
    sides = [it.split([0.5, 0.5], seed=3, by="id")[0] for it in (steps, steps.episodes("id"))]
    assert {it["id"] for it in sides[0]} == {it["id"][0] for it in sides[1]}
    goals = unspool.open(write([example({"id": n, "goal": 10 * n}) for n in (7, 2)]))
    joined = steps.episodes("id").join(goals, "id", how="inner")
    assert records(joined) == [WHOLE[n] | {"goal": 10 * n} for n in (2, 7)]
    assert [it["goal"] for it in joined.windows({"image": [0]})] == [20] * 9 + [70] * 6


def test_raw_screens_of_an_episode_share_a_crop(write):
    """As Android in the Wild stores them."""
    pixels = pictures.draw(20, 12)
    sizes = {"image/height": 20, "image/width": 12, "image/channels": 3}
    path = write(
        [
            example({"episode_id": n // 3, "image/encoded": pixels.tobytes()} | sizes)
            for n in range(12)
        ]
    )
    screen = unspool.image("image/encoded", size=(6, 6), fit="random_crop", flip=True)
    dataset = unspool.open(path, {"screen": screen})
    for cut in (
        dataset.episodes("episode_id"),
        dataset.windows({"screen": [-1, 0, 1]}, by="episode_id"),
    ):
        screens = np.array([it["screen"] for it in records(cut)])
        assert screens.shape[1:] == (3, 6, 6, 3) and (screens == screens[:, :1]).all()
        assert len({it.tobytes() for it in screens}) > 2


@pytest.mark.parametrize("ending", ["parquet", "tfrecord"])
def test_episodes_are_written(ending, tmp_path):
    dataset = opened(tmp_path, "steps").episodes("id")
    assert pa.table(dataset)["text"].to_pylist() == [it["text"] for it in WHOLE]
    unspool.write(path := tmp_path / f"out.{ending}", dataset)
    assert records(unspool.open(path, step_fields(unspool.steps) | {"id": "id"})) == WHOLE


@pytest.mark.filterwarnings("ignore")
def test_a_damaged_step_ends_a_run(write):
    payloads = list(map(step_example, step_rows(EPISODES[:2])))
    path = write(flipped(frames(payloads), offset_of(payloads, 2) + 100))
    dataset = unspool.open(path, step_fields(), on_error="skip").episodes("id")
    assert [it["reward"] for it in records(dataset)] == [[0, 1], [3, 4], [1]]
    assert [it.record for it in dataset.skipped] == [2]


def test_nothing_is_cut_twice(tmp_path):
    windows = opened(tmp_path, "example").windows({"action": [0]})
    with pytest.raises(ValueError, match="cannot come after windows"):
        windows.episodes("id")


def test_a_gap_ends_a_run_of_episodes(write):
    path = write([example({"a": n // 2, "b": 0}) for n in range(8)])
    episodes = unspool.open(path).filter([("a", "!=", 2)]).episodes(["a", "b"])
    assert [it["a"] for it in records(episodes.episodes("b"))] == [[[0, 0], [1, 1]], [[3, 3]]]
    assert [it["__step__"] for it in records(episodes.windows({"a": [0]}, by="b"))] == [0, 1, 0]
