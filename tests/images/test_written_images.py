"""What a writer's own `image(...)` makes of files and pixels."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import unspool
from decoding import values
from helpers import example, read
from pictures import (
    assert_same,
    coordinates,
    draw,
    encode,
    fitted,
    palette_image,
    png,
    tagged,
    upright,
)
from unspool import image, steps

CLASSES = np.random.default_rng(0).choice(np.uint8([3, 5, 15, 20]), (3, 4, 1))


def blocks(down, across):
    return png(CLASSES.repeat(down, 0).repeat(across, 1))


def disagreement(one, other):
    return np.mean(one[..., :1] != other)


@pytest.fixture(params=["tfrecord", "parquet"])
def path(request, tmp_path):
    return tmp_path / f"out.{request.param}"


@pytest.mark.parametrize("order", [1, -1], ids=["photo_first", "mask_first"])
@pytest.mark.parametrize("repeats", [True, False], ids=["repeated", "implied"])
@pytest.mark.parametrize("fit", ["stretch", "pad", "crop", "random_crop"])
def test_mask_of_another_size_follows(path, fit, repeats, order):
    options = {"fit": fit, "flip": True}
    fields = {
        "photo": image(size=(128, 128), **options),
        "mask": image(channels=None, size=(64, 64), **(options if repeats else {})),
    }
    records = [{"photo": blocks(60, 60), "mask": blocks(50, 21)}] * 12
    unspool.write(path, records, dict(list(fields.items())[::order]))
    found = list(unspool.open(path))
    assert max(disagreement(it["photo"][::2, ::2], it["mask"]) for it in found) < 0.12
    assert len({it["mask"].tobytes() for it in found}) > 1


def test_frames_and_masks_of_objects_share_their_records_crop(path):
    records = [{"photo": coordinates(30, 40), "masks": [coordinates(30, 40)] * n} for n in range(6)]
    declared = image(size=(16, 16), fit="random_crop", flip=True)
    unspool.write(path, records, {"photo": declared, "masks": steps(declared)})
    for count, record in enumerate(unspool.open(path, {"photo": image(), "masks": steps(image())})):
        assert_same(list(record["masks"]), [record["photo"]] * count)


@pytest.mark.parametrize(("dtype", "bands"), [("uint16", 1), ("float32", 1), ("uint16", 13)])
def test_depths_and_bands_are_resized_as_they_are(path, dtype, bands):
    pixels = draw(6, 8, bands).astype(dtype) * 200
    unspool.write(path, [{"x": pixels}], {"x": image(channels=None, size=(12, 16))})
    assert_same(values(path), [pixels.repeat(2, 0).repeat(2, 1)])


def test_indices_can_be_read_again(path):
    picture = palette_image()
    unspool.write(path, [{"x": encode(picture, "PNG")}], {"x": image(channels="indices")})
    assert_same(values(path), [np.asarray(picture)[..., None]])


def test_upright_turns_only_what_has_a_tag(path):
    files = [tagged(draw(), "JPEG", 6), encode(draw(), "JPEG")]
    unspool.write(path, [{"x": it} for it in files], {"x": image(upright=True)})
    assert_same(values(path), [upright(it) for it in files])
    assert read(path, decode=False)[1]["x"] == files[1]


def test_an_image_of_hugging_face_is_upright_before_it_is_resized(path, tmp_path):
    data = tagged(draw(), "JPEG", 6)
    note = {"huggingface": json.dumps({"info": {"features": {"x": {"_type": "Image"}}}})}
    table = pa.table({"x": [{"bytes": data, "path": "a.jpg"}]}, metadata=note)
    pq.write_table(table, tmp_path / "hub.parquet")
    unspool.write(path, unspool.open(tmp_path / "hub.parquet"), {"x": image(size=(9, 8))})
    assert_same(values(path), [fitted(upright(data), (9, 8))], within=1)


@pytest.mark.parametrize("ending", ["png", "webp", "bmp", "tiff"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_lossless_file_keeps_every_channel(tmp_path, ending, channels):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 4, channels), "uint8")
    [path] = unspool.write(tmp_path / "a.tar", [{ending: pixels}], {ending: image(channels=None)})
    assert read(path, {"x": image(ending, channels=channels)}) == [{"x": pixels.tolist()}]


@pytest.mark.parametrize("shape", [None, (3, 4, 1)])
def test_a_recipe_copies_files_with_their_declaration(write, tmp_path, shape):
    grey = png(CLASSES)
    declared = unspool.tensor(encoding="image", shape=shape) if shape else image()
    dataset = unspool.open(write([example({"id": 0, "x": grey})] * 2), {"id": "id", "x": declared})
    pixels = CLASSES.repeat(1 if shape else 3, 2).tolist()
    copied = unspool.open(unspool.write(tmp_path / "all.parquet", dataset))
    assert copied.schema["x"].shape == dataset.schema["x"].shape
    unspool.write(path := tmp_path / "mix.parquet", unspool.mix([dataset, dataset]))
    assert read(path, ["x"]) == [{"x": pixels}] * 4
    assert read(path, ["x"], decode=False)[0]["x"] == grey
    unspool.write(path := tmp_path / "windows.parquet", dataset.windows({"x": [0, 1]}, by="id"))
    assert read(path, ["x"]) == [{"x": [pixels] * 2}] * 2
