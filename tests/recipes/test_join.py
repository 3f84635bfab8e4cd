"""Fields of another dataset, by key."""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pictures
import tars
import unspool
from episodes import assert_all_routes_give, bytes_read, frame, opened
from helpers import example, flipped, frames, offset_of, plain

pytestmark = pytest.mark.filterwarnings("ignore:indexing remote data")

CROP = {"size": (8, 8), "fit": "random_crop", "flip": True}
COORDINATES = pictures.coordinates(40, 60)


def records(dataset):
    return [plain(record) for record in dataset]


@pytest.fixture
def side(folder, write, request):
    """Opens rows, stored in one of several ways."""

    def side(rows, kind="plain", fields=None, **options):
        name = f"side-{len(list(folder.iterdir()))}"
        if kind == "parquet":
            table = rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows)
            pq.write_table(table, folder / name, row_group_size=7)
        else:
            path = write(map(example, rows), name, "gzip" if kind == "gzip" else "plain")
            (folder / name).write_bytes(path.read_bytes())
        base = request.getfixturevalue("web").base if kind == "http" else folder
        return unspool.open(f"{base}/{name}", fields, **options)

    return side


KINDS = pytest.mark.parametrize(
    "kind", ["plain", "gzip", "parquet", pytest.param("http", marks=pytest.mark.needs_program)]
)


@KINDS
@pytest.mark.parametrize("how", ["inner", "left"])
def test_each_record_gets_its_partner(how, kind, side):
    left = side([{"n": n, "key": n % 25} for n in range(40)], "gzip")
    keys = range(30, 0, -2)
    rows = [
        {"key": k, "score": k / 2, "tags": [k] * (k % 3 + 1), "png": pictures.png(frame(k, 0, 4))}
        for k in keys
    ]
    score = unspool.tensor(dtype="float32", default=-1)
    right = side(
        rows,
        kind,
        {"key": "key", "score": score, "tags": "tags", "png": unspool.image(size=(4, 4))},
    )
    partners = {it["key"]: it for it in records(right)}
    absent = {"score": -1, "tags": None, "png": None}
    expected = [
        it | partners.get(it["key"], absent)
        for it in records(left)
        if how == "left" or it["key"] in keys
    ]
    joined = left.join(right, "key", how=how)
    assert_all_routes_give(joined, expected, lambda it: it["n"])
    assert records(joined.filter([("score", ">", 5)])) == [it for it in expected if it["score"] > 5]


@KINDS
def test_a_right_side_of_keys_alone_selects(kind, side):
    left = side([{"key": n} for n in range(9)])
    assert records(left.join(side([{"key": 7}, {"key": 2}], kind), "key", how="inner")) == [
        {"key": 2},
        {"key": 7},
    ]


def test_keys_match_by_value(side):
    left = side([{"s": b"a", "n": 1}, {"s": b"a", "n": 2}, {"s": b"b", "n": 1}, {"n": 3}])
    keys = {"text": ["a", "b", None], "small": pa.array([2, 1, 3], pa.uint8())}
    right = side(pa.table(keys | {"x": [10, 20, 30]}), "parquet")
    joined = left.join(right, {"s": "text", "n": "small"}, how="left")
    assert [it["x"] for it in records(joined)] == [None, 10, 20, None]
    with pytest.raises(unspool.SchemaError, match="never equals"):
        left.join(right, {"n": "text"}, how="inner")


def test_captions_for_a_tar(side, tmp_path):
    path = tars.shard(tmp_path, [(f"{n:03}.png", pictures.png(frame(n, 0, 4))) for n in range(5)])
    captions = side(
        [{"key": f"{n:03}", "caption": f"é {n}"} for n in (4, 1)], "parquet", ["caption"]
    )
    joined = unspool.open(path, ["png"]).join(captions, {"__key__": "key"}, how="inner")
    expected = [{"png": frame(n, 0, 4).tolist(), "caption": f"é {n}"} for n in (1, 4)]
    assert records(joined) == expected
    assert pa.table(joined)["caption"].to_pylist() == ["é 1", "é 4"]
    unspool.write(tmp_path / "out.parquet", joined)
    assert records(unspool.open(tmp_path / "out.parquet")) == expected


def test_repeated_keys_and_names_are_refused(side):
    left = side([{"key": 1, "x": 0}])
    with pytest.raises(unspool.SchemaError, match="key 5 twice, at positions 0 and 2"):
        left.join(side([{"key": 5}, {"key": 1}, {"key": 5}]), "key", how="inner")
    with pytest.raises(unspool.SchemaError, match=r'"x".*under another name'):
        left.join(side([{"key": 1, "x": 1}]), "key", how="left")


def test_a_chain_joins_on_a_joined_field(side):
    left = side([{"n": n} for n in range(20)])
    classes = side([{"n": n, "class": n % 4} for n in range(1, 20)], "gzip")
    names = side([{"class": n, "name": f"c{n}"} for n in range(3)], "parquet")
    expected = [{"n": n, "class": n % 4, "name": f"c{n % 4}"} for n in range(1, 20) if n % 4 < 3]
    for joined in (
        left.join(classes, "n", how="left").join(names, "class", how="inner"),
        left.join(classes.join(names, "class", how="inner"), "n", how="inner"),
    ):
        assert_all_routes_give(joined, expected, lambda it: it["n"])


@pytest.mark.parametrize("kind", ["plain", "gzip"])
def test_a_joined_image_shares_the_crop_of_its_view(kind, side):
    rows = [{"n": n, "png": COORDINATES} for n in range(12)]
    left = side(
        rows,
        "plain",
        {"n": "n", "photo": unspool.image("png", **CROP), "map": unspool.geometry("photo")},
    )
    fields = {
        "also": unspool.geometry("mask"),
        "mask": unspool.image("png", **CROP),
        "other": unspool.image("png", view=1, **CROP),
    }
    joined = left.join(side(rows[1:], kind, fields), "n", how="left")
    loader = unspool.Loader(joined.filter([("n", ">", 0)]), 11, shuffle=False)
    [first], [second] = list(loader), list(loader)
    assert (first["photo"] == first["mask"]).all() and (first["map"] == first["also"]).all()
    assert (first["photo"] != first["other"]).any() and (first["mask"] != second["mask"]).any()
    assert records(joined)[0]["mask"] is None


def test_boxes_of_the_right_side_are_written_beside_their_image(side, tmp_path):
    boxes = unspool.boxes("box", like="png", order="xyxy", relative=True)
    rows = [{"n": 1, "png": COORDINATES, "box": [0.0, 0.25, 0.5, 1.0]}]
    right = side(rows, "gzip", {"png": unspool.image(), "box": boxes})
    unspool.write(path := tmp_path / "out.parquet", side([{"n": 1}]).join(right, "n", how="inner"))
    assert records(unspool.open(path))[0]["box"] == [[0, 10, 30, 40]]


@pytest.mark.parametrize("zipped", [False, True])
def test_episodes_get_an_instruction_before_or_after_windows(zipped, side, tmp_path):
    episodes = opened(tmp_path, "example", zipped=zipped)
    goals = side([{"id": n, "goal": f"g{n}"} for n in (1, 3)], "parquet")
    before = records(episodes.join(goals, "id", how="inner").windows({"image": [-1, 0]}))
    assert before == records(episodes.windows({"image": [-1, 0]}).join(goals, "id", how="inner"))
    assert [it["goal"] for it in before] == ["g1", "g3", "g3", "g3"]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize(
    "kind", ["gzip", "parquet", pytest.param("http", marks=pytest.mark.needs_program)]
)
def test_a_shuffled_epoch_does_not_read_the_right_side_again(kind, side, web):
    random = np.random.default_rng(0)
    right = side([{"n": n, "blob": random.bytes(1000)} for n in range(1000)], kind)
    joined = side([{"n": n} for n in range(1000)]).join(right, "n", how="inner")
    web.reset()
    assert bytes_read(lambda: list(unspool.Loader(joined, 10))) < 1_500_000
    assert web.sent == 0


@pytest.mark.parametrize("kind", ["plain", "gzip"])
def test_a_damaged_image_on_the_right(kind, side):
    rows = [{"n": n, "png": COORDINATES[: 60 if n == 2 else None]} for n in range(6)]
    left, fields = side([{"n": n} for n in range(6)]), {"png": unspool.image(size=(4, 4))}
    with pytest.raises(unspool.Error, match=r"side-1.*record 2"):
        list(left.join(side(rows, kind, fields), "n", how="inner"))
    joined = left.join(side(rows, kind, fields, on_error="skip"), "n", how="inner")
    with pytest.warns(Warning, match="record 2"):
        batches = list(unspool.Loader(joined, 3, shuffle=False))
    assert [it["__valid__"].tolist() for it in batches] == [[True, True, False], [True] * 3]


@pytest.mark.filterwarnings("ignore")
def test_damaged_records_of_either_side_have_no_partner(write):
    def damaged(name, record):
        payloads = [example({"n": n, name: n}) for n in range(6)]
        path = write(flipped(frames(payloads), offset_of(payloads, record) + 14), name)
        return unspool.open(path, on_error="skip")

    joined = damaged("a", 1).join(damaged("b", 3), "n", how="left")
    assert [(it["a"], it["b"]) for it in records(joined)] == [
        (0, 0),
        (2, 2),
        (3, None),
        (4, 4),
        (5, 5),
    ]
    assert sorted(it.record for it in joined.skipped) == [1, 3]


@pytest.mark.filterwarnings("ignore")
def test_damage_on_each_right_side_of_a_chain_is_listed(side):
    joined = side([{"n": n} for n in range(4)])
    for name, shift in (("a", 0), ("b", 1)):
        rows = [{"n": (n + shift) % 4, name: COORDINATES[: None if n else 60]} for n in range(4)]
        right = side(rows, "plain", {name: unspool.image()}, on_error="skip")
        joined = joined.join(right, "n", how="inner")
    assert [it["n"] for it in joined] == [2, 3] and len(joined.skipped) == 2


LATE_DECODING = {
    "as it is": lambda it: it,
    "windows": lambda it: it.windows({"a": [0], "b": [0]}, by="n"),
    "episodes": lambda it: it.episodes("n").take([3, 2, 1, 0]),
}


@pytest.mark.filterwarnings("ignore:skipped")
@pytest.mark.parametrize("crop", [{"size": (8, 8)}, CROP], ids=["resized", "one crop"])
@pytest.mark.parametrize("after", LATE_DECODING)
@pytest.mark.parametrize("damaged", "ab")
@pytest.mark.parametrize("skipping", "ab")
def test_each_side_keeps_its_own_on_error(side, skipping, damaged, after, crop):
    def own(name):
        numbers = range(4) if name == "a" else [1, 2, 3, 0]
        cut = {2: 60} if name == damaged else {}
        rows = [{"n": n, name: COORDINATES[: cut.get(n)]} for n in numbers]
        fields = {"n": "n", name: unspool.image(**crop)}
        return side(rows, "plain", fields, on_error="skip" if name == skipping else "raise")

    joined = LATE_DECODING[after](own("a").join(own("b"), "n", how="inner"))
    if skipping == damaged:
        assert len(list(joined)) == 3
        (fault,) = joined.skipped
    else:
        with pytest.raises(unspool.CorruptError) as raised:
            list(joined)
        fault = raised.value
    assert (str(fault.path)[-6:], fault.record) == {"a": ("side-0", 2), "b": ("side-1", 1)}[damaged]


def test_episodes_that_share_a_crop_are_compared_by_their_key(side):
    left = side(
        [{"n": n // 2, "a": COORDINATES} for n in range(6)],
        "plain",
        {"n": "n", "a": unspool.image(**CROP)},
    )
    right = side(
        [{"k": n, "b": COORDINATES} for n in range(3)], "plain", {"b": unspool.image(**CROP)}
    )
    joined = left.episodes("n").join(right, {"n": "k"}, how="inner")
    assert [it["n"] for it in records(joined.filter([("n", "==", 1)]))] == [[1, 1]]
