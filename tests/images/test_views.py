"""The images of a record share a window, whatever their sizes. Arrays of pixels are images too."""

import hashlib
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import unspool
from command import report, run
from decoding import SCREENS, screen, values
from helpers import column, example, read
from pictures import assert_same, coordinates, draw, fitted, pillow, png, tagged, upright
from tars import npy, one_field, shard
from unspool import geometry, image, raw, steps, tensor

RANDOM = {"size": (16, 16), "fit": "random_crop", "flip": True}
CLASSES = np.random.default_rng(0).choice(np.uint8([3, 5, 15, 20]), (3, 4, 1))


def blocks(down, across):
    return png(CLASSES.repeat(down, 0).repeat(across, 1))


def disagreement(one, other):
    return np.mean(one[..., :1] != other)


@pytest.mark.parametrize(
    ("seed", "digests"),
    [(0, ["4729a806f8bd49ef", "ffa911d26d887abb"]), (7, ["cfabba901fb766ce", "7f197457fea612ea"])],
)
def test_a_loader_crops_one_image_as_release_0_1_did(tmp_path, seed, digests):
    sizes = [(24, 32), (40, 17), (3, 48), (33, 33)] * 25
    records = [{"x": coordinates(*size)} for size in sizes]
    paths = unspool.write(tmp_path / "%d.tfrecord", records, shard_records=40)
    dataset = unspool.open(paths, {"x": image(size=(96, 96), fit="random_crop", flip=True)})
    loader = unspool.Loader(dataset, 10, seed=seed, shuffle=False)
    for digest in digests:
        # The corners of an enlarged crop are stored pixels, however the filter rounds.
        corners = np.concatenate([batch["x"][:, ::95, ::95] for batch in loader])
        assert hashlib.sha256(corners).hexdigest()[:16] == digest


@pytest.mark.parametrize("order", [1, -1], ids=["photo_first", "mask_first"])
@pytest.mark.parametrize("repeats", [True, False], ids=["repeated", "implied"])
@pytest.mark.parametrize("fit", ["stretch", "pad", "crop", "random_crop"])
def test_mask_of_another_size_follows(write, fit, repeats, order):
    path = write([example({"photo": blocks(60, 60), "mask": blocks(50, 21)})] * 40)
    options = {"fit": fit, "flip": True}
    fields = {
        "photo": image(size=(128, 128), **options),
        "mask": image(channels=None, size=(64, 64), **(options if repeats else {})),
    }
    records = list(unspool.open(path, dict(list(fields.items())[::order])))
    assert max(disagreement(it["photo"][::2, ::2], it["mask"]) for it in records) < 0.12
    assert len({it["mask"].tobytes() for it in records}) >= (30 if fit == "random_crop" else 2)


def test_mask_follows_a_picture_that_is_read_as_stored(write):
    path = write([example({"photo": blocks(9, 9), "mask": blocks(9, 9)})] * 9)
    fields = {"photo": image(channels=None, **RANDOM), "mask": image(channels=None, size=(16, 16))}
    for record in unspool.open(path, fields):
        assert_same(record["mask"], record["photo"])


@pytest.mark.parametrize("mask", [image(channels=None), "mask"], ids=["declared", "inferred"])
def test_mask_with_no_size_is_flipped_with_its_photograph(write, tmp_path, mask):
    path = write([example({"photo": blocks(3, 3), "mask": blocks(3, 3)})] * 12)
    fields = {"photo": image(flip=True), "mask": mask}
    unspool.write(tmp_path / "read.parquet", unspool.open(path, fields))
    unspool.write(
        tmp_path / "own.parquet", unspool.open(path), fields | {"mask": image(channels=None)}
    )
    for opened in [(path, fields), (tmp_path / "read.parquet",), (tmp_path / "own.parquet",)]:
        records = list(unspool.open(*opened))
        assert max(disagreement(it["photo"], it["mask"]) for it in records) == 0
        assert len({it["mask"].tobytes() for it in records}) == 2
    for record in unspool.open(path, fields | {"photo": image(**RANDOM)}):
        assert_same(record["mask"], pillow(blocks(3, 3)))


def windows(path, fields):
    """For each image, its maps from fractions of the stored picture to the output."""
    maps = {f"{name}/map": geometry(name) for name in fields}
    records = list(unspool.open(path, fields | maps))
    return {name: np.array([it[f"{name}/map"] for it in records]) for name in fields}


def test_the_first_image_draws_as_if_it_were_alone(write):
    path = write([example({"a": coordinates(30, 40), "b": coordinates(90, 20)})] * 30)
    alone = windows(path, {"a": image(**RANDOM)})
    both = windows(path, {"a": image(**RANDOM), "b": image(**RANDOM, scale=(0.9, 1))})
    assert_same(both["a"], alone["a"])
    np.testing.assert_allclose(
        both["b"] * (20, 90, 1), both["a"] * (40, 30, 1), rtol=1e-5, atol=1e-4
    )


def test_another_view_draws_by_itself(write):
    path = write(column(*[coordinates(30, 40)] * 100))
    found = windows(path, {f"{n}": image("x", view=n // 2, **RANDOM) for n in range(4)})
    assert_same(found["0"], found["1"])
    assert_same(found["2"], found["3"])
    assert not (found["0"] == found["2"]).all(axis=(1, 2)).any()
    assert 30 < np.sum((found["0"][:, 0, 0] < 0) == (found["2"][:, 0, 0] < 0)) < 70


def test_images_that_ask_for_no_crop_get_none(write):
    photo, other = draw(30, 40), draw(50, 20)
    path = write([example({"a": png(photo), "b": png(other)})] * 5)
    fields = {"a": image(**RANDOM), "whole": image("a"), "b": image(size=(8, 8))}
    for record in unspool.open(path, fields):
        assert_same(record["whole"], photo)
        assert_same(record["b"], fitted(other, (8, 8)), within=1)


@pytest.mark.parametrize("fit", ["pad", "crop"])
def test_photographs_keep_their_proportions_where_nothing_is_drawn(write, fit):
    path = write([example({"a": png(draw(30, 40)), "b": png(draw(50, 20))})])
    (record,) = unspool.open(path, dict.fromkeys("ab", image(size=(8, 8), fit=fit)))
    assert_same(record["b"], fitted(draw(50, 20), (8, 8), fit), within=1)


def test_frames_of_other_sizes_follow_the_first(write):
    path = write(column(*[[blocks(60, 60), blocks(50, 21), blocks(20, 90)]] * 30))
    declared = steps(image(channels=None, size=(64, 64), fit="random_crop", flip=True))
    for first, *later in values(path, declared):
        assert max(disagreement(first, frame) for frame in later) < 0.1


def test_the_next_image_leads_where_the_first_is_missing(write):
    path = write([example({"b": blocks(60, 60), "c": blocks(50, 21)})] * 30)
    declared = {"size": (64, 64), "fit": "random_crop", "channels": 1, "interpolation": "nearest"}
    for record in unspool.open(path, dict.fromkeys("abc", image(**declared, default=None))):
        assert record["a"] is None
        assert disagreement(record["b"], record["c"]) < 0.1


def test_extract_crops_a_mask_as_reading_does(write, tmp_path):
    path = write([example({"photo": blocks(60, 60), "mask": blocks(50, 21)})] * 5)
    fields = {
        "photo": {"encoding": "image", "channels": 3, **RANDOM},
        "mask": {"encoding": "image", "size": [9, 9]},
    }
    (tmp_path / "schema.json").write_text(json.dumps(fields))
    arguments = [path, "--schema", tmp_path / "schema.json"]
    run("extract", *arguments, "--field", "mask", "--to", tmp_path / "{__record__}.png")
    assert report(*arguments)["schema"]["mask"]["fit"] == "random_crop"
    found = [pillow(file.read_bytes()) for file in sorted(tmp_path.glob("*.png"))]
    fields = {"photo": image(**RANDOM), "mask": image(channels=None, size=(9, 9))}
    assert_same(found, [record["mask"] for record in unspool.open(path, fields)])


@pytest.mark.parametrize(
    "options",
    [{}, RANDOM, {"size": (9, 20), "fit": "pad", "channels": 1}, {"layout": "chw", "mean": 0.5}],
    ids=str,
)
def test_pixels_are_treated_as_files_are(write, tmp_path, options):
    pictures = [draw(20, 30), draw(31, 17), draw(9, 9)] * 3
    expected = values(write(column(*map(png, pictures))), image(**options))
    screens = write([screen(pixels) for pixels in pictures], "screens")
    assert_same(values(screens, image("image/encoded", **options)), expected)
    arrays = shard(tmp_path, one_field("npy", *map(npy, pictures)))
    assert_same(values(arrays, image("npy", **options)), expected)
    lists = pa.array([it.tolist() for it in pictures], pa.list_(pa.list_(pa.list_(pa.uint8()))))
    pq.write_table(pa.table({"x": lists}), tmp_path / "lists.parquet")
    assert_same(values(tmp_path / "lists.parquet", image(**options)), expected)
    for path, source in [(screens, "image/encoded"), (arrays, "npy")]:
        fields = {"x": image(source, **options)}
        assert read(path, unspool.open(path, fields).schema) == read(path, fields)


def test_screens_of_the_sample_make_one_batch():
    fields = {"x": image("image/encoded", size=(32, 16), fit="pad"), "stored": "image/encoded"}
    batch = next(unspool.open(SCREENS, fields).batches(8))
    assert_same(
        batch["x"], np.stack([fitted(it, (32, 16), "pad") for it in batch["stored"]]), within=1
    )


def test_raw_pixels_with_a_declared_shape(write):
    pixels = draw(6, 8)
    source = raw("x", dtype="uint8", shape=(6, 8, 3))
    path, expected = write(column(pixels.tobytes(), None)), fitted(pixels, (3, 3))
    declared = image(source, size=(3, 3), default=None)
    assert_same(values(path, declared), [expected, None], within=1)
    assert_same(
        values(path, unspool.open(path, {"x": declared}).schema["x"]), [expected, None], within=1
    )
    with pytest.raises(unspool.SchemaError, match="missing"):
        values(path, image(source, size=(3, 3)))
    path = write(column([pixels.tobytes()] * 2))
    assert_same(values(path, steps(image(source, size=(3, 3)))), [[expected] * 2], within=1)


@pytest.mark.parametrize("channels", [1, 2, 4, 13])
@pytest.mark.parametrize(
    "dtype",
    ["bool", "uint8", "int8", "uint16", "int16", "int32", "int64", "float16", "float32", "float64"],
)
def test_arrays_of_any_dtype_and_bands(tmp_path, dtype, channels):
    stored = (draw(20, 30, channels) // (128 if dtype == "bool" else 3)).astype(dtype)
    path = shard(tmp_path, one_field("npy", npy(stored)))
    for interpolation in ["nearest", "bilinear", "bicubic"]:
        declared = image("npy", channels=None, size=(9, 41), interpolation=interpolation)
        if interpolation != "nearest" and dtype in ("bool", "int64"):
            with pytest.raises(unspool.SchemaError, match="nearest"):
                values(path, declared)
            continue
        bands = np.split(stored.astype("float32"), channels, axis=2)
        expected = np.dstack([fitted(it, (9, 41), interpolation=interpolation) for it in bands])
        (found,) = values(path, declared)
        assert found.dtype == dtype
        rounding = {"float32": 1e-4, "float64": 1e-4, "float16": 0.1}.get(dtype, 1.5)
        # Below 0, what overshoots is clipped after each direction.
        expected = expected.clip(0) if dtype.startswith("u") else expected
        assert np.abs(found - expected).max() <= rounding * (interpolation != "nearest")


def test_bands_are_normalised_each_by_its_own(tmp_path):
    stored, mean = draw(5, 6, 13, dtype="uint16"), np.arange(13) * 1000
    path = shard(tmp_path, one_field("npy", npy(stored)))
    found = values(path, image("npy", channels=None, mean=mean, std=100, layout="chw"))
    assert_same(found, [((stored - mean) / 100).astype("float32").transpose(2, 0, 1)])


def test_arrays_of_two_dimensions_and_of_frames(tmp_path):
    video = np.stack([draw(seed=seed) for seed in range(3)])
    path = shard(tmp_path, one_field("npy", npy(video[0, ..., 0])))
    assert_same(values(path, image("npy", channels=None)), [video[0, ..., :1]])
    path = shard(tmp_path, one_field("npy", npy(video), npy(video[:1, :9])))
    expected = [[fitted(frame, (4, 5)) for frame in it] for it in (video, video[:1, :9])]
    assert_same(values(path, steps(image("npy", size=(4, 5)))), expected, within=1)
    with pytest.raises(unspool.SchemaError, match="steps"):
        values(path, image("npy"))


def test_arrays_that_are_no_colours(tmp_path, write):
    for stored in [draw().astype("float32"), draw(channels=5)]:
        with pytest.raises(unspool.SchemaError, match="channels=None"):
            values(shard(tmp_path, one_field("npy", npy(stored))), image("npy"))
    with pytest.raises(unspool.SchemaError, match="height x width"):
        values(write(column([1, 2])), image(tensor("x")))


def test_planes_and_floats_are_written_as_their_values(write, tmp_path):
    path = write([screen(draw(20, 30)), screen(draw(9, 9))])
    for options in [{}, {"layout": "chw"}, {"mean": 0.5}]:
        dataset = unspool.open(path, {"x": image("image/encoded", size=(5, 4), **options)})
        unspool.write(tmp_path / "out.parquet", dataset, overwrite=True)
        assert_same(values(tmp_path / "out.parquet"), [record["x"] for record in dataset])


def test_float_image_of_tfds_is_resized_as_floats(tmp_path):
    import tfds_oracle
    from tfds_oracle import features

    depth = draw(channels=1).astype("float32") / 7
    folder = tfds_oracle.write_shards(
        tmp_path / "toy", {"train": [column(png(depth.view("uint8")))]}
    )
    feature = features.Image(shape=(None, None, 1), dtype=np.float32)
    features.FeaturesDict({"x": feature}).save_config(str(folder))
    expected = fitted(depth, (5, 6), interpolation="nearest")
    assert_same(values(folder, image(channels=None, size=(5, 6))), [expected])


def hugging_face_file(path, features):
    file = {"bytes": tagged(draw(), "JPEG", 6), "path": "a.jpg"}
    table = pa.table({"x": [file], "frames": [[file]], "pair": [{"left": file}]})
    metadata = {"huggingface": json.dumps({"info": {"features": features}})} if features else None
    pq.write_table(table.replace_schema_metadata(metadata), path)
    return file["bytes"]


@pytest.mark.needs_library
def test_images_of_hugging_face_are_those_that_it_gives(tmp_path):
    import datasets

    file, kind = {"bytes": tagged(draw(), "JPEG", 8), "path": None}, datasets.Image()
    features = datasets.Features({"x": kind, "frames": datasets.List(kind), "pair": {"left": kind}})
    theirs = datasets.Dataset.from_dict(
        {"x": [file], "frames": [[file]], "pair": [{"left": file}]}, features
    )
    theirs.to_parquet(tmp_path / "a.parquet")
    (record,), expected = unspool.open(tmp_path / "a.parquet"), np.asarray(theirs[0]["x"])
    assert expected.shape == (27, 19, 3)
    assert_same([record["x"], *record["frames"], record["pair/left"]], [expected] * 3)


def test_only_metadata_makes_an_image_upright(tmp_path):
    path, kind = tmp_path / "a.parquet", {"_type": "Image"}
    data = hugging_face_file(path, {"x": kind, "frames": [kind]})
    (record,) = unspool.open(path)
    assert_same([record["x"], *record["frames"]], [upright(data)] * 2)
    assert_same(record["pair/left"], pillow(data))
    unspool.open(path).indexed()
    assert_same(values(path, image()), [upright(data)])
    assert_same(values(path, image(upright=False)), [pillow(data)])
    unspool.write(tmp_path / "copy.parquet", unspool.open(path))
    assert_same(values(tmp_path / "copy.parquet"), [upright(data)])
    assert values(tmp_path / "copy.parquet", tensor(dtype="bytes")) == [data]
    hugging_face_file(tmp_path / "plain.parquet", None)
    assert_same(values(tmp_path / "plain.parquet"), [pillow(data)])


def test_an_image_declared_upright_is_written_so(write, tmp_path):
    data = tagged(draw(), "JPEG", 6)
    unspool.write(
        tmp_path / "out.tfrecord", unspool.open(write(column(data)), {"x": image(upright=True)})
    )
    assert_same(values(tmp_path / "out.tfrecord"), [upright(data)])
