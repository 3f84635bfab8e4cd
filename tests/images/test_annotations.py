"""`boxes`, `keypoints` and `geometry`, and coordinates that would stay behind."""

import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import unspool
from command import cat, report, run
from decoding import DETECTION, SCREENS
from helpers import example, floats, ints, plain, read
from pictures import assert_same, draw, png, tagged
from tars import archive, member, npy, shard
from unspool import boxes, geometry, image, keypoints, steps, tensor

PICTURE = png(draw(40, 80))
BOX = [8, 4, 24, 20]
BBOX, PARTS = "image/object/bbox", "image/object/parts"
RANDOM = {"size": (32, 32), "fit": "random_crop", "flip": True}
# It keeps x from 20 to 60 of PICTURE.
CENTRE = image("image", size=(40, 40), fit="crop")
PIXELS = {"like": "image", "order": "xyxy", "relative": False}
DETECT = {
    "image": image("image/encoded", **RANDOM),
    "boxes": boxes(BBOX, like="image", along=["labels", "names", "points", "scores"]),
    "labels": f"{BBOX}/label",
    "names": tensor(f"{BBOX}/text", dtype="str"),
    "points": keypoints(PARTS, like="image", swap=[(0, 1)]),
    "scores": f"{PARTS}/score",
    "geometry": geometry("image"),
}


def pictured(*records):
    return [example({"image": PICTURE} | record) for record in records]


def sides(*rows, prefix=f"{BBOX}/"):
    names = ["xmin", "ymin", "xmax", "ymax"]
    return {prefix + name: floats(*(row[nth] for row in rows)) for nth, name in enumerate(names)}


def one(path, declaration, picture=CENTRE, **others):
    (record,) = unspool.open(path, {"image": picture, "x": declaration, **others})
    return record["x"]


def close(found, expected):
    assert found.dtype == "float32"
    np.testing.assert_allclose(found, np.reshape(expected, (-1, found.shape[-1])), atol=1e-4)


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize(
    ("order", "stored"),
    [("xyxy", BOX), ("yxyx", [4, 8, 20, 24]), ("xywh", [8, 4, 16, 16]), ("yxhw", [4, 8, 16, 16])],
)
def test_orders_and_units(write, order, stored, relative):
    unit = np.array([80, 40] * 2 if order[0] == "x" else [40, 80] * 2) if relative else 1
    path = write(pictured({"x": floats(*(np.array(stored) / unit))}))
    declared = boxes(like="image", order=order, relative=relative)
    close(one(path, declared, image(size=(20, 20))), [2, 2, 6, 10])
    close(one(path, declared, "image"), BOX)
    close(one(path, boxes(like=None, order=order)), np.divide(BOX, [80, 40] * 2 if relative else 1))


@pytest.mark.parametrize("fit", ["stretch", "pad", "crop", "random_crop"])
@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
def test_a_box_stays_on_its_object(write, fit, orientation):
    pixels = np.zeros((60, 90, 1), "uint8")
    pixels[12:40, 30:55] = 255
    turned = pixels[::-1, ::-1]
    stored = {1: pixels, 3: turned, 6: np.rot90(pixels), 7: turned.swapaxes(0, 1)}[orientation]
    path = write(
        [example({"image": tagged(stored, "PNG", orientation), "x": [30, 12, 55, 40]})] * 20
    )
    declared = image(channels=None, size=(50, 40), fit=fit, flip=True, upright=True)
    for record in unspool.open(path, {"image": declared, "x": boxes(**PIXELS)}):
        rows, columns, _ = np.nonzero(record["image"])
        if len(rows):
            found = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            np.testing.assert_allclose(record["x"][0], found, atol=0.501)
        else:
            assert (record["x"][0, 2:] - record["x"][0, :2]).min() < 1


def test_boxes_outside_stay_empty_or_go_with_their_rows(write):
    rows = [
        [0, 0, 20, 9],
        [10, 5, 30, 50],
        [30, 9, 30, 12],
        [50, 1, 40, 2],
        [np.nan] * 4,
        [50, 1, 70, 2],
    ]
    path = write(pictured({"x": floats(*np.ravel(rows)), "n": ints(*range(6))}))
    kept = [[0, 5, 10, 40], [30, 1, 40, 2]]
    found = one(path, boxes(**PIXELS))
    assert ((found[:, 2:] - found[:, :2]).prod(axis=1) == 0).tolist() == [1, 0, 1, 1, 1, 0]
    close(found[[1, 5]], kept)
    (record,) = read(path, {"n": "n", "x": boxes(**PIXELS, along="n"), "image": CENTRE})
    assert list(record) == ["n", "x", "image"]
    assert (record["x"], record["n"]) == (kept, [1, 5])


def test_what_lies_in_the_padding_has_left_the_picture(write):
    path = write(pictured({"x": [5, -9, 9, -2], "p": [5.0, -2.0]}))
    padded = image(size=(80, 80), fit="pad")
    close(one(path, boxes(**PIXELS), padded), [5, 20, 9, 20])
    close(one(path, keypoints("p", like="image", relative=False), padded), [5, 18, 0])


def test_masks_and_arrays_of_objects_go_with_their_boxes(write, tmp_path):
    rows, masks = (
        np.array([[0, 0, 9, 9], [30, 0, 50, 9]]),
        np.stack([draw(40, 80, 1, it) for it in range(2)]),
    )
    path = write(pictured({"x": rows.ravel().tolist(), "masks": [*map(png, masks)]}))
    fields = {"image": CENTRE, "x": boxes(**PIXELS, along=["masks"])}
    (record,) = unspool.open(path, fields | {"masks": steps(image(channels=None, size=(40, 40)))})
    assert_same(record["masks"], masks[1:, :, 20:60])
    members = []
    for key, width in enumerate([80, 7]):
        members += [
            (f"{key}.png", PICTURE),
            (f"{key}.x.npy", npy(rows)),
            (f"{key}.m.npy", npy(masks[:, :, :width])),
        ]
    path = shard(tmp_path, archive(member(*it) for it in members))
    fields = {"image": image("png", size=(40, 40), fit="crop"), "m": "m.npy"}
    found = [
        it["m"] for it in unspool.open(path, fields | {"x": boxes("x.npy", **PIXELS, along=["m"])})
    ]
    assert_same(found, [masks[1:], masks[1:, :, :7]])


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("format", ["tfrecord", "parquet"])
def test_along_where_every_record_has_as_many_objects(tmp_path, count, format):
    record = {
        "image": PICTURE,
        "x": np.float32([[0, 0, 9, 9], [30, 0, 50, 9]][:count]),
        "n": np.arange(count),
    }
    (path,) = unspool.write(tmp_path / f"a.{format}", [record] * 3)
    found = read(path, {"image": CENTRE, "x": boxes(**PIXELS, along=["n"]), "n": "n"})
    assert [it["n"] for it in found] == [[1][: count - 1]] * 3


def test_dropped_rows_are_not_written(tmp_path):
    record = {"png": PICTURE, "x": np.float32([[0, 0, 9, 9], [30, 0, 50, 9]]), "n": np.arange(2)}
    (path,) = unspool.write(tmp_path / "a.tar", [record] * 3)
    fields = {"image": image("png", size=(40, 40), fit="crop"), "n.npy": "n.npy"}
    dataset = unspool.open(path, fields | {"x": boxes("x.npy", **PIXELS, along=["n.npy"])})
    for name in ["b.tar", "b.parquet"]:
        unspool.write(tmp_path / name, dataset)
        assert read(tmp_path / name, ["n.npy"]) == [{"n.npy": [1]}] * 3


def test_lists_out_of_step_cost_their_record(write):
    good = sides([0.3, 0, 0.5, 1], [0, 0, 0.1, 1]) | {"n": [1, 2]}
    path = write(pictured(good, good | {"n": [1, 2, 3, 4]}, good | {f"{BBOX}/ymax": [1.0]}, good))
    fields = {"image": CENTRE, "x": boxes(BBOX, like="image", along=["n"]), "n": "n"}
    with pytest.raises(unspool.SchemaError, match='4 rows where "x" has 2') as caught:
        read(path, fields)
    assert (caught.value.record, caught.value.field) == (1, "n")
    with pytest.raises(unspool.SchemaError, match="xmin has 2 values, but ymax has 1"):
        read(path, {"image": CENTRE, "x": boxes(BBOX, like="image")})


def test_damaged_picture_costs_its_record_alone(write):
    records = [{"x": [20 + n, 0, 50, 9], "n": n} for n in range(4)]
    records[1]["image"] = PICTURE[:99]
    fields = {"x": boxes(**PIXELS, along=["n"]), "n": "n", "image": CENTRE}
    with pytest.warns(UserWarning):
        found = read(write(pictured(*records)), fields, on_error="skip")
    assert [(it["x"][0][0], *it["n"]) for it in found] == [(0, 0), (2, 2), (3, 3)]


def test_records_without_objects_or_a_picture(write):
    payloads = [*pictured({}, sides()), example(sides([0, 0, 1, 1]))]
    fields = {
        "image": image(default=None),
        "x": boxes(BBOX, like="image"),
        "map": geometry("image"),
    }
    records = list(unspool.open(write(payloads), fields))
    assert [it["x"].shape for it in records] == [(0, 4), (0, 4), (1, 4)]
    assert records[2]["map"] is None and not records[2]["x"].any()
    with pytest.warns(UserWarning, match="xmin"):
        assert one(write(pictured({})), boxes(BBOX, like="image")).shape == (0, 4)


def test_a_mistyped_bbox_is_no_empty_list(write):
    path = write(pictured({"objects/bbox": floats(*BOX)}))
    with pytest.raises(unspool.SchemaError, match='Did you mean "objects/bbox"'):
        one(path, boxes("objets/bbox", **PIXELS))


def test_pixels_under_the_names_of_fractions(write):
    path = write(pictured(sides(BOX)))
    with pytest.raises(unspool.SchemaError, match="relative=False"):
        one(path, boxes(BBOX, like="image"))
    close(one(path, boxes(BBOX, like="image", relative=False)), [0, 4, 4, 20])


@pytest.mark.parametrize(
    ("prefix", "source"), [("box_", "box"), ("box_", "box_"), ("a/", "a"), ("", "")]
)
def test_prefixes(write, prefix, source):
    path = write(pictured(sides(BOX, prefix=prefix)))
    close(one(path, boxes(source, like="image", relative=False)), [0, 4, 4, 20])


def test_coco_in_parquet(tmp_path):
    objects = {"bbox": [[0.0, 0, 9, 9], [30, 4, 10, 10]], "id": [7, 8]}
    objects["keypoints"] = [[1, 1, 2, 0, 0, 0], [30, 5, 1, 70, 6, 2]]
    none = {name: [] for name in objects}
    pq.write_table(
        pa.table({"image": [PICTURE] * 2, "objects": [objects, none]}), tmp_path / "a.parquet"
    )
    fields = {
        "image": CENTRE,
        "boxes": boxes(
            "objects/bbox", like="image", order="xywh", relative=False, along=["id", "points"]
        ),
        "id": "objects/id",
        "points": keypoints("objects/keypoints", like="image", relative=False),
    }
    found = [[it[name] for name in list(fields)[1:]] for it in read(tmp_path / "a.parquet", fields)]
    assert found == [[[[10, 4, 20, 14]], [8], [[10, 5, 1], [50, 6, 0]]], [[], [], []]]
    with pytest.raises(unspool.SchemaError, match="order="):
        one(tmp_path / "a.parquet", boxes("objects/bbox", like="image"))
    with pytest.raises(unspool.SchemaError, match="resized"):
        one(tmp_path / "a.parquet", "objects/bbox", image(size=(8, 8)))


@pytest.mark.parametrize(
    ("name", "stored"), [("REL_YXYX", [0.1, 0.1, 0.5, 0.3]), ("XYWH", [8, 4, 16, 16])]
)
def test_tfds_metadata_gives_the_format(tmp_path, name, stored):
    import tfds_oracle
    from tfds_oracle import features

    objects = features.Sequence({"area": features.BBoxFeature(bbox_format=name), "label": np.int64})
    top = features.FeaturesDict({"image": features.Image(), "faces": objects})
    payloads = pictured({"faces/area": floats(*stored), "faces/label": [1]})
    folder = tfds_oracle.write_shards(tmp_path / "toy", {"train": [payloads]})
    top.save_config(str(folder))
    close(
        one(folder, boxes("faces/area", like="image", along=["n"]), n="faces/label"), [0, 4, 4, 20]
    )
    with pytest.raises(unspool.SchemaError, match=r'boxes\("faces/area", like="image"'):
        one(folder, "faces/area")
    if name == "XYWH":
        with pytest.raises(unspool.SchemaError, match="resized"):
            one(folder, "faces/area", image(size=(8, 8)))
    else:
        close(one(folder, "faces/area", image(size=(8, 8))), stored)


def test_boxes_of_each_frame(write):
    lists = {"image": [PICTURE, png(draw(20, 20))], "x": [BOX * 2, [1, 2, 3, 4]]}
    fields = {"image": steps(image(size=(10, 10))), "x": steps(boxes(**PIXELS))}
    dataset = unspool.open(write([example({}, lists)]), fields)
    assert dataset.schema["x"].shape == (None, None, 4)
    assert plain(next(iter(dataset))["x"]) == [[[1, 1, 3, 5]] * 2, [[0.5, 1, 1.5, 2]]]


@pytest.mark.parametrize(
    "picture", ["image/encoded", image("image/encoded", size=(32, 32), fit="pad")]
)
def test_android_in_the_wild(picture):
    places = "image/ui_annotations_positions"
    fields = {"boxes": boxes(places, like="s"), "touch": keypoints("results/yx_touch", like="s")}
    found = unspool.open(SCREENS, fields | {"s": picture, "map": geometry("s")})
    for record, stored in zip(found, unspool.open(SCREENS), strict=True):
        scaled = record["map"] * (stored["image/width"], stored["image/height"], 1)
        y, x, height, width = stored[places][-4:]
        close(record["boxes"][-1:], [scaled @ (x, y, 1), scaled @ (x + width, y + height, 1)])
        y, x = stored["results/yx_touch"]
        close(record["touch"], [*scaled @ (x, y, 1), 2 * (x >= 0)])


def test_left_and_right_change_places_within_each_object(write):
    x, seen = np.arange(1, 7) / 8, [2, 1, 0, 2, 2, 1]
    points = {f"{PARTS}/x": floats(*x), f"{PARTS}/y": [0.5] * 6, f"{PARTS}/v": seen}
    path = write(pictured(*[points | sides([0, 0, 1, 1], [0, 0, 1, 1])] * 10))
    fields = {"image": image(flip=True), "x": keypoints(PARTS, like="image", swap=[(1, 2)])}
    as_stored = np.stack([x * 80, [20] * 6, seen], axis=1)
    mirrored = (as_stored * (-1, 1, 1) + (80, 0, 0))[[0, 2, 1, 3, 5, 4]]
    flips = set()
    for record in unspool.open(path, fields):
        flips.add(flip := not np.array_equal(record["image"], draw(40, 80)))
        close(record["x"], mirrored if flip else as_stored)
    assert flips == {True, False}
    with pytest.raises(unspool.SchemaError, match="the point 3, but an object has 3 points"):
        read(path, fields | {"x": keypoints(PARTS, like="image", swap=[(0, 3)])})


def test_a_flat_list_of_points_is_not_guessed_at(write):
    path = write(pictured({"x": [30.0, 5.0, 31.0, 6.0, np.nan, np.nan]}))
    with pytest.raises(unspool.SchemaError, match=r"shape=\(None, 2\)"):
        one(path, keypoints(like="image", relative=False))
    found = one(path, keypoints(tensor(shape=(None, 2)), like="image", relative=False))
    close(found, [[10, 5, 2], [11, 6, 2], [0, 0, 0]])


def test_every_way_of_reading_agrees(tmp_path):
    def dataset(**options):
        return unspool.open(DETECTION, DETECT, **options)

    expected = plain(list(dataset()))
    assert 0 < sum(len(it["boxes"]) for it in expected) < 15
    for it in expected:
        assert (
            len(it["boxes"]) * 2 == len(it["names"]) * 2 == len(it["points"]) == len(it["scores"])
        )
    batches = plain(list(dataset(threads=1).batches(3)))
    assert [row for batch in batches for row in batch["points"]] == [
        it["points"] for it in expected
    ]
    assert read(DETECTION, dataset().schema) == expected
    assert plain(list(pickle.loads(pickle.dumps(dataset())))) == expected
    assert pa.table(dataset())["boxes"].to_pylist() == [it["boxes"] for it in expected]
    unspool.write(tmp_path / "a.parquet", dataset())
    assert read(tmp_path / "a.parquet", list(DETECT)) == expected
    (batch,) = unspool.Loader(dataset(), 8, seed=3, shuffle=False)
    assert plain(batch["boxes"]) == [plain(it["boxes"]) for it in dataset().indexed(seed=3)]


def test_a_filter_keeps_boxes_with_their_pictures():
    fields = DETECT | {"count": "image/object/count"}
    expected = [it for it in read(DETECTION, fields) if it["count"] == 2]
    assert plain(list(unspool.open(DETECTION, fields).filter({"count": 2}))) == expected


def test_schema_file(tmp_path):
    fields = {
        "image": {"source": "image/encoded", "encoding": "image", "channels": 3, **RANDOM},
        "boxes": {"source": BBOX, "encoding": "boxes", "like": "image", "along": ["labels"]},
        "labels": f"{BBOX}/label",
        "points": {"source": PARTS, "encoding": "keypoints", "like": "image", "swap": []},
        "geometry": {"encoding": "geometry", "like": "image"},
    }
    (path := tmp_path / "schema.json").write_text(json.dumps(fields))
    found = cat(DETECTION, "--schema", path)
    expected = list(unspool.open(DETECTION, DETECT))
    for record, wanted in zip(found, expected, strict=True):
        close(wanted["boxes"], record["boxes"])
        close(wanted["geometry"], record["geometry"])
    path.write_text(json.dumps(report(DETECTION, "--schema", path)))
    assert cat(DETECTION, "--schema", path) == found
    run(
        "extract",
        DETECTION,
        "--schema",
        path,
        "--field",
        "geometry",
        "--to",
        tmp_path / "{__record__}.npy",
    )
    assert_same(
        [*map(np.load, sorted(tmp_path.glob("*.npy")))], [it["geometry"] for it in expected]
    )


@pytest.mark.parametrize(
    ("path", "source", "advice"),
    [
        (DETECTION, f"{BBOX}/ymax", f'boxes("{BBOX}", like="image"'),
        (DETECTION, f"{PARTS}/x", f'keypoints("{PARTS}", like="image")'),
        (SCREENS, "image/ui_annotations_positions", "boxes("),
        (SCREENS, "results/yx_lift", "keypoints("),
    ],
)
def test_coordinates_are_not_left_behind(path, source, advice):
    for options in [
        {"flip": True},
        *({"size": (8, 8), "fit": it} for it in ["pad", "crop", "random_crop"]),
    ]:
        with pytest.raises(unspool.SchemaError, match="stay behind") as caught:
            unspool.open(path, {"image": image("image/encoded", **options), "x": source})
        assert advice in str(caught.value) and caught.value.field == "x"
    # Fractions fit a stretched image.
    assert read(path, {"image": image("image/encoded", size=(8, 8)), "x": source})


def test_a_writer_leaves_no_coordinates_behind(tmp_path):
    records = [{"image": PICTURE, f"{BBOX}/xmin": [0.5]}]
    with pytest.raises(unspool.SchemaError, match="stay behind"):
        unspool.write(
            tmp_path / "a.tfrecord", records, fields={"image": CENTRE, "x": f"{BBOX}/xmin"}
        )
    for declared in [
        boxes("image", like=None),
        image("image", layout="chw"),
        image("image", dtype="float32"),
    ]:
        with pytest.raises(ValueError, match="while reading"):
            unspool.write(tmp_path / "a.tfrecord", records, fields={"x": declared})


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        (boxes(BBOX, like="imag"), 'Did you mean "image"'),
        (boxes(BBOX, like="n"), "not read as an image"),
        (boxes(BBOX, like="image", along=["label"]), "no output field"),
        (boxes(BBOX, like="image", along=["image"]), "no row for each box"),
        (boxes(BBOX, like="image", along=["fixed"]), "no row for each box"),
        (boxes(BBOX, like="image", along=["n", "n"]), "more than once"),
        (boxes(BBOX, like=None, along=["n"]), "along needs an image"),
        (boxes(BBOX, like="image", order="xywh"), "take no order"),
        (boxes(BBOX, like="image", order="cxcywh"), "xyxy, yxyx, xywh or yxhw"),
        (boxes(f"{BBOX}/xmin", like="image"), "prefix of all four"),
        (boxes("image/object/box", **PIXELS), "no record has a field"),
        (boxes("image/object/area", like="image", order="xyxy"), "relative=True"),
        (boxes("image/object/area", **PIXELS), "four numbers for each box"),
        (boxes("image/filename", **PIXELS), "not an array of real numbers"),
        (keypoints(PARTS, like="image"), r"swap=\(\)"),
        (keypoints(PARTS, like="image", swap=[(0, 1), (1, 0)]), "each pair once"),
        (keypoints(PARTS, like="image", swap=[0, 1]), "pairs of numbers"),
        (steps(geometry("image")), "for each step"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_declarations_that_make_no_sense(declared, message):
    fields = {
        "image": DETECT["image"],
        "n": DETECT["labels"],
        "fixed": tensor("image/height", shape=(1,)),
    }
    with pytest.raises((ValueError, unspool.SchemaError), match=message):
        read(DETECTION, fields | {"x": declared})
