"""A record for each step, with its neighbours."""

import os
import pickle
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cntk_files
import pictures
import unspool
from episodes import (
    EPISODES,
    LENGTHS,
    assert_all_routes_give,
    bytes_read,
    episode,
    flat_example,
    model,
    opened,
    pngs,
    step_fields,
    store,
)
from helpers import example, flipped, frames, offset_of, plain, unbatch
from unspool import image, steps, tensor

pytestmark = pytest.mark.filterwarnings("ignore:indexing remote data")

LAYOUTS = ["example", "sequence", "parquet", "tar", "steps"]
OFFSETS = {"image": [-1, 0], "action": [0, 1, 2, 3], "reward": None}
COORDINATES = pictures.coordinates(40, 60)
CROP = {"size": (8, 8), "fit": "random_crop", "flip": True}
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def place(record):
    return record["id"], record["__step__"]


def windows(folder, layout, offsets=OFFSETS, **options):
    return opened(folder, layout, **options).windows(
        offsets, by="id" if layout == "steps" else None
    )


def records(dataset):
    return [plain(record) for record in dataset]


@pytest.mark.parametrize(
    "route", ["plain", "gzip", pytest.param("http", marks=pytest.mark.needs_program)]
)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_route_gives_the_slices_of_episodes(layout, route, folder, request):
    names, fields, by = store(folder, layout, zipped=route == "gzip" and layout != "parquet")
    base = request.getfixturevalue("web").base if route == "http" else folder
    offsets = OFFSETS | ({"text": [2, -7]} if "text" in fields else {})
    dataset = unspool.open([f"{base}/{name}" for name in names], fields).windows(offsets, by=by)
    assert_all_routes_give(dataset, model(EPISODES, offsets, fields), place)


def test_rlds_as_tfds_writes_it_and_octo_cuts_it(tmp_path):
    import tensorflow as tf
    from tensorflow_datasets.core import features

    import tfds_oracle

    step = {
        "image": features.Image(shape=(16, 16, 3)),
        "action": features.Tensor(shape=(3,), dtype=np.float32),
        "packed": features.Tensor(shape=(3,), dtype=np.float32, encoding="zlib"),
        "raw": features.Tensor(shape=(3,), dtype=np.float32, encoding="bytes"),
        "text": features.Text(),
    }
    examples = [
        {
            "id": it["id"],
            "steps": [
                {"image": i, "action": a, "packed": a, "raw": a, "text": t}
                for i, a, t in zip(it["image"], it["action"], it["text"], strict=True)
            ],
        }
        for it in EPISODES[:4]
    ]
    spec = {"id": np.int64, "steps": features.Dataset(step)}
    read = tfds_oracle.write(tmp_path / "toy", spec, examples)
    offsets = {"steps/image": range(-1, 1)} | {
        f"steps/{n}": range(4) for n in ("action", "packed", "raw")
    }
    found = records(unspool.open(tmp_path / "toy").windows(offsets))
    for name, own in offsets.items():
        values, valid = [], []
        for it in read:
            at = tf.range(len(it[name]))[:, None] + tf.constant(list(own))
            clipped = tf.clip_by_value(at, 0, len(it[name]) - 1)
            values += tf.gather(tf.constant(it[name]), clipped).numpy().tolist()
            valid += (at == clipped).numpy().tolist()
        assert [it[name] for it in found] == values
        assert [it[f"{name}/valid"] for it in found] == valid
    assert [it["steps/text"] for it in found] == [t for it in EPISODES[:4] for t in it["text"]]


def test_serialized_tensors_are_steps(write):
    import tensorflow as tf

    def serialized(array):
        return tf.io.serialize_tensor(array).numpy()

    path = write(
        [
            example(
                {"each": list(map(serialized, it["action"])), "whole": serialized(it["action"])}
            )
            for it in EPISODES
        ]
    )
    each = steps(tensor(encoding="tensor_proto", dtype="float32", shape=(3,)))
    found = records(
        unspool.open(path, {"each": each, "whole": "whole"}).windows(
            {"each": [0, 2], "whole": [0, 2]}
        )
    )
    expected = [it["action"] for it in model(EPISODES, {"action": [0, 2]})]
    assert [it["each"] for it in found] == [it["whole"] for it in found] == expected


@pytest.mark.parametrize("format", ["ctf", "cbf"])
def test_sparse_steps(format, write):
    items = [
        {"pitch": [[n, k] for k in range(n)], "words": [cntk_files.step({k: n}) for k in range(n)]}
        for n in range(1, 6)
    ]
    path = write(cntk_files.WRITERS[format](items), f"data.{format}")
    dataset = unspool.open(path, cntk_files.declared(cntk_files.STREAMS))
    places = [(it, k) for it in items for k in range(len(it["words"]))]
    for record, (it, k) in zip(dataset.windows({"words": [-1, 0]}), places, strict=True):
        assert cntk_files.steps_of(record["words"]) == [it["words"][max(k - 1, 0)], it["words"][k]]
        assert record["pitch"].tolist() == it["pitch"][k]
    for record, (it, k) in zip(dataset.windows({"pitch": [0]}), places, strict=True):
        assert cntk_files.steps_of(record["words"]) == [it["words"][k]]


def test_frames_and_cameras_share_a_crop_that_is_new_in_each_epoch(write):
    def stored(n):
        boxes, points = [0.0, 0.0, 60.0, 40.0] * n, [30.0, 20.0] * n
        return example(
            {"a": [COORDINATES] * n, "b": [COORDINATES] * n, "box": boxes, "point": points}
        )

    fields = {
        "a": steps(image(**CROP)),
        "b": steps(image(**CROP)),
        "other": steps(image("b", view=1, **CROP)),
        "box": steps(
            unspool.boxes(tensor("box", shape=(1, 4)), like="a", order="xyxy", relative=False)
        ),
        "point": steps(
            unspool.keypoints(tensor("point", shape=(1, 2)), like="a", relative=False, swap=())
        ),
        "map": unspool.geometry("a"),
    }
    offsets = {"a": [-1, 0, 1], "other": [0], "point": [0, 1]}
    dataset = unspool.open(write([stored(n) for n in (3, 4, 5)]), fields).windows(offsets)
    loader = unspool.Loader(dataset, 12, shuffle=False)
    [first], [second] = list(loader), list(loader)
    assert (first["a"] == first["b"][:, None]).all() and (first["other"][:, 0] != first["b"]).any()
    assert len({it.tobytes() for it in [*first["map"], *second["map"]]}) > 20
    for record in dataset:
        assert np.allclose(record["box"], [[0, 0, 8, 8]])
        assert np.allclose(
            np.array(plain(record["point"]))[..., :2], record["map"] @ [30, 20, 1], atol=1e-3
        )
        x, y = np.linalg.solve(record["map"][:, :2], [4, 4] - record["map"][:, 2])
        assert np.allclose(record["b"][3:5, 3:5, :2].mean((0, 1)), [y - 0.5, x - 0.5], atol=1)


@pytest.mark.parametrize("route", ["by", "episodes", "filtered episodes"])
def test_boxes_leave_with_their_labels_in_each_frame(route, write):
    corners = [float(it) for x in range(0, 60, 10) for it in (x, 0, x + 10, 40)]
    stored = {"a": COORDINATES, "box": corners, "label": list(range(6))}
    path = write([example({"id": n // 4} | stored) for n in range(24)])
    boxes = unspool.boxes("box", like="a", order="xyxy", relative=False, along=["label"])
    fields = {
        "id": "id",
        "a": image(**CROP),
        "box": boxes,
        "label": "label",
        "map": unspool.geometry("a"),
    }
    dataset, by = unspool.open(path, fields), "id"
    if route != "by":
        dataset, by = dataset.episodes("id"), None
    if route == "filtered episodes":
        dataset = dataset.take(slice(1, None))
    found = records(dataset.windows(dict.fromkeys(["a", "box", "label"], (-1, 0)), by=by))
    for record in found:
        (scale, _, shift), _ = record["map"]
        edges = np.clip(np.arange(0, 70, 10) * scale + shift, 0, 8)
        assert record["label"] == [np.flatnonzero(abs(np.diff(edges)) > 1e-4).tolist()] * 2
        assert [len(it) for it in record["box"]] == [len(it) for it in record["label"]]
    assert any(len(record["label"][0]) < 6 for record in found)
    with pytest.raises(unspool.SchemaError, match="same offsets"):
        dataset.windows({"box": [-1, 0]}, by=by)


@pytest.mark.parametrize("compression", ["plain", "gzip"])
def test_an_episode_that_lacks_a_field(compression, write):
    whole = {"t": [0, 1], "wrist": [COORDINATES] * 2, "force": [1.0, 2.0]}
    path = write([example(whole), example({"t": [0, 1, 2]})], compression=compression)

    def last(**default):
        wrist, force = image(size=(2, 2), **default), tensor(dtype="float32", shape=(), **default)
        fields = {"t": steps(tensor(shape=())), "wrist": steps(wrist), "force": steps(force)}
        return records(unspool.open(path, fields).windows({"wrist": [-1, 0], "force": [0]}))[-1]

    invalid = {"t": 2, "__step__": 2, "wrist/valid": [False, False], "force/valid": [False]}
    assert last(default=7) == invalid | {"wrist": np.full((2, 2, 2, 3), 7).tolist(), "force": [7]}
    assert last(default=None) == invalid | {"wrist": None, "force": None}
    with pytest.raises(unspool.SchemaError, match=r"record 1.*wrist.*Declare a default"):
        last()


def test_a_step_that_lacks_a_field_is_not_valid(write):
    path = write([example({"id": 0} | ({"x": 5} if n != 1 else {})) for n in range(3)])
    dataset = unspool.open(path, {"x": tensor(default=-1)}).windows({"x": [0, 1]}, by="id")
    assert [(it["x"], it["x/valid"]) for it in records(dataset)] == [
        ([5, -1], [True, False]),
        ([-1, 5], [False, True]),
        ([5, 5], [True, False]),
    ]


def test_lists_have_steps_if_they_are_as_long(tmp_path):
    rows = [
        {
            "action": [0.5] * n,
            "reward": list(range(n)),
            "words": [1, 2, 3],
            "late": None if at < 50 else list(range(n)),
        }
        for at, n in enumerate(LENGTHS * 5)
    ]
    pq.write_table(pa.Table.from_pylist(rows), path := tmp_path / "data.parquet")
    found = records(unspool.open(path).windows({"action": [0]}))
    assert [found[-1][name] for name in ("reward", "words", "late")] == [1, [1, 2, 3], 1]
    assert found[0]["late"] is None


def test_flat_values_are_not_taken_for_steps(write):
    dataset = unspool.open(write(map(flat_example, EPISODES)), ["action", "reward"])
    with pytest.raises(unspool.SchemaError, match=r"steps\(tensor\(shape=\(3,\)\)\)"):
        dataset.windows({"action": range(4)})
    assert dataset.windows({"action": [0], "reward": None}).count() == 3 * sum(LENGTHS)


def test_a_field_for_the_whole_episode_does_not_count_the_steps(tmp_path):
    dataset = opened(tmp_path, "example")
    with pytest.raises(unspool.SchemaError, match="no field has steps"):
        dataset.windows(dict.fromkeys(["image", "action", "reward", "text"]))
    with pytest.raises(unspool.SchemaError, match="no steps"):
        dataset.windows({"id": [0]})


@pytest.mark.parametrize("layout", ["sequence", "parquet", "steps"])
def test_a_filter_after_windows(layout, tmp_path):
    names, fields, by = store(tmp_path, layout)
    selected = {name: fields[name] for name in ("id", "action")}
    dataset = unspool.open([tmp_path / it for it in names], selected).windows(
        {"action": [0, 1]}, by=by
    )
    everything = model(EPISODES, {"action": [0, 1]}, ["id", "action", "reward"])
    expected = [it for it in everything if it.pop("reward") > 6 and it["__step__"] > 0]
    assert_all_routes_give(
        dataset.filter([("reward", ">", 6), ("__step__", ">", 0)]), expected, place
    )


@pytest.mark.parametrize("layout", ["example", "steps"])
def test_a_split_keeps_episodes_together(layout, tmp_path):
    parts = [records(it) for it in windows(tmp_path, layout).split([0.5, 0.5], seed=0)]
    assert not {it["id"] for it in parts[0]} & {it["id"] for it in parts[1]}
    assert sorted(parts[0] + parts[1], key=place) == model(EPISODES, OFFSETS)


def test_a_run_ends_where_a_filter_removed_a_step(write):
    path = write([example({"id": 0, "x": n}) for n in range(5)])
    for dataset in (unspool.open(path), unspool.open(path).take(5)):
        found = records(dataset.filter([("x", "!=", 2)]).windows({"x": [0, 1]}, by="id"))
        assert [it["x"] for it in found] == [[0, 1], [1, 1], [3, 4], [4, 4]]


@pytest.mark.parametrize("ending", ["parquet", "tfrecord"])
@pytest.mark.parametrize("layout", ["example", "steps"])
def test_windows_are_written_and_pickled(layout, ending, tmp_path):
    files = {"image": image() if layout == "steps" else steps(image())}
    dataset, expected = windows(tmp_path, layout, changes=files), model(EPISODES, OFFSETS)
    assert records(pickle.loads(pickle.dumps(dataset))) == expected
    assert pa.table(dataset)["action/valid"].to_pylist() == [it["action/valid"] for it in expected]
    unspool.write(path := tmp_path / f"out.{ending}", dataset)
    fields = {"image": steps(image()), "action": tensor(shape=(4, 3)), "reward": "reward"}
    found = records(unspool.open(path, fields if ending == "tfrecord" else None))
    assert found == [{name: it[name] for name in found[0]} for it in expected]


def test_torch_tensors(tmp_path):
    import torch

    batch = next(iter(unspool.Loader(windows(tmp_path, "example"), 4, to="torch")))
    assert batch["image"].shape == (4, 2, 16, 16, 3) and batch["image/valid"].dtype == torch.bool


def test_a_mix_of_sets_with_different_fields(tmp_path):
    one = windows(tmp_path, "example", {"image": [-1, 0], "action": [0, 1]})
    names, fields, by = store(tmp_path, "steps", zipped=True)
    other = unspool.open(
        [tmp_path / it for it in names], {name: fields[name] for name in ("id", "action")}
    )
    mixed = unspool.mix([one, other.windows({"action": [0, 1]}, by=by)])
    expected = {place(it): it for it in model(EPISODES, {"image": [-1, 0], "action": [0, 1]})}
    found = unbatch(unspool.Loader(mixed, 61))
    assert len({(it["__source__"], place(it)) for it in found}) == 2 * len(expected)
    for it in found:
        assert it["action"] == expected[place(it)]["action"]
        assert it["image"] == (None if it["__source__"] else expected[place(it)]["image"])


@pytest.fixture(scope="module")
def long_episodes():
    """About 4 MB, in frames of 3 kB."""
    return [episode(number, 40, side=32) for number in range(32)]


@on_linux
def test_shuffled_steps_of_plain_files_read_only_their_frames(long_episodes, tmp_path):
    dataset = windows(tmp_path, "example", {"image": [-1, 0]}, episodes=long_episodes)
    batches = []
    assert bytes_read(lambda: batches.extend(unspool.Loader(dataset, 32))) < 32 * 40 * 8000
    # 32 draws from a permutation find 20.6 of the 32 episodes.
    assert np.mean([len(set(batch["id"])) for batch in batches]) > 19


REACHES = pytest.mark.parametrize(
    ("layout", "offsets"),
    [("example", OFFSETS), ("steps", OFFSETS), ("steps", {"image": [-1, 0], "action": range(16)})],
)


@REACHES
def test_remote_episodes_are_read_once_an_epoch(layout, offsets, long_episodes, folder, web):
    names, fields, by = store(folder, layout, long_episodes)
    dataset = unspool.open([f"{web.base}/{it}" for it in names], fields).windows(offsets, by=by)
    web.reset()
    assert sum(len(batch["id"]) for batch in unspool.Loader(dataset, 32)) == 32 * 40
    assert web.sent < 1.3 * sum((folder / it).stat().st_size for it in names)


@on_linux
@REACHES
def test_gzip_episodes_are_read_once_an_epoch(layout, offsets, long_episodes, tmp_path):
    dataset = windows(tmp_path, layout, offsets, episodes=long_episodes, zipped=True)
    size = sum(it.stat().st_size for it in tmp_path.iterdir())
    assert bytes_read(lambda: list(unspool.Loader(dataset, 32))) < 1.5 * size


def test_a_state_gives_the_same_order_wherever_the_files_lie(long_episodes, folder, web):
    names, fields, _ = store(folder, "example", long_episodes)

    def loader(base, offsets=(0, 1)):
        dataset = unspool.open(
            [f"{base}/{it}" for it in names], {"id": "id", "action": fields["action"]}
        )
        return unspool.Loader(dataset.windows({"action": offsets}), 64, shuffle="block")

    local, remote = loader(folder), loader(web.base)
    next(batches := iter(local))
    remote.load_state_dict(state := local.state_dict())
    assert plain(next(iter(remote))) == plain(next(batches))
    with pytest.raises((ValueError, unspool.Error), match="windows"):
        loader(folder, (-1, 0)).load_state_dict(state)


@pytest.mark.parametrize("compression", ["plain", "gzip"])
def test_only_the_values_used_are_decoded(compression, write):
    files = pngs(EPISODES[0]["image"])
    files[4] = files[4][:100]
    path = write([example({"image": files})], compression=compression)
    indexed = unspool.open(path, {"image": steps(image())}).windows({"image": [-1, 0]}).indexed()
    assert plain(indexed[3]["image"]) == EPISODES[0]["image"][2:4].tolist()
    with pytest.raises(unspool.Error, match=r"record 0.*image"):
        indexed[4]


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_a_frame_that_is_damaged_after_the_pass(on_error, write):
    path = write(map(flat_example, EPISODES))
    dataset = unspool.open(path, step_fields(steps), on_error=on_error).windows({"image": [-1, 0]})
    data, stat = path.read_bytes(), path.stat()
    with path.open("r+b") as file:
        file.write(flipped(data, data.index(pictures.png(EPISODES[2]["image"][4])) + 300))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    loader = unspool.Loader(dataset, 61, shuffle=False)
    if on_error == "raise":
        with pytest.raises(unspool.Error, match=r"record 2.*image.*checksum"):
            list(loader)
        return
    with pytest.warns(Warning, match="record 2"):
        [batch] = loader
    assert np.flatnonzero(~batch["__valid__"]).tolist() == [10, 11]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("damage", ["checksum", "uneven"])
def test_damage_that_the_pass_finds_removes_the_episode(damage, write):
    payloads = list(map(flat_example, EPISODES))
    if damage == "uneven":
        payloads[2] = flat_example(EPISODES[2] | {"reward": EPISODES[2]["reward"][:-1]})
    path = write(
        flipped(frames(payloads), *[offset_of(payloads, 2) + 500] * (damage == "checksum"))
    )
    fields = step_fields(steps) | {"reward": "reward"}
    for _ in range(2):
        dataset = unspool.open(path, fields, on_error="skip").windows({"image": [0]})
        assert records(dataset) == model(EPISODES[:2] + EPISODES[3:], {"image": [0]})
        assert [it.record for it in dataset.skipped] == [2]
    with pytest.raises(unspool.Error, match="record 2"):
        records(unspool.open(path, fields).windows({"image": [0]}))


@on_linux
@pytest.mark.parametrize("compression", ["plain", "gzip"])
def test_a_long_episode_is_not_read_again_for_each_step(compression, write):
    count = 50_000
    path = write([example({"x": [float(n) for n in range(count)]})], compression=compression)
    dataset, batches = unspool.open(path).windows({"x": range(4)}), []
    assert bytes_read(lambda: batches.extend(unspool.Loader(dataset, 1000))) < 200 * count
    assert sorted(np.concatenate([it["x"][:, 0] for it in batches])) == list(range(count))
