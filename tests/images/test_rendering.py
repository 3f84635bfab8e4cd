"""`interpolation`, `upright`, `layout`, `dtype`, `mean` and `std`, against Pillow and NumPy."""

import pickle

import numpy as np
import pytest

import unspool
from decoding import values
from helpers import column, read
from pictures import (
    assert_same,
    draw,
    encode,
    fitted,
    jpeg,
    palette_image,
    pillow,
    png,
    tagged,
    to_array,
    upright,
)
from unspool import image

SOURCES = [(48, 64), (33, 33), (24, 32), (7, 5), (31, 90), (211, 157)]
SIZES = [(24, 32), (17, 9), (70, 101), (48, 20)]
FITS = [{}, {"fit": "pad"}, {"fit": "crop"}, {"fit": "crop", "crop_fraction": 0.3}]
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@pytest.mark.parametrize("options", FITS, ids=str)
@pytest.mark.parametrize(
    ("channels", "dtype"), [(1, "uint8"), (3, "uint8"), (4, "uint8"), (1, "uint16")]
)
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
def test_interpolation_is_that_of_pillow(write, interpolation, channels, dtype, options):
    pictures = [draw(*source, channels, dtype=dtype) for source in SOURCES]
    path, options = write(column(*map(png, pictures))), options | {"interpolation": interpolation}
    # Pillow's nearest breaks ties in another way for 16 bits than for 8 and 32.
    exact = "int32" if (interpolation, dtype) == ("nearest", "uint16") else dtype
    for size in SIZES:
        expected = [fitted(it.astype(exact), size, **options).astype(dtype) for it in pictures]
        found = values(path, image(channels=None, size=size, **options))
        assert_same(
            found, expected, within={"nearest": 0, "bilinear": 1, "bicubic": 2}[interpolation]
        )


def test_bicubic_clips_sharp_edges_as_pillow(write):
    rng = np.random.default_rng(0)
    pictures = [rng.choice(np.uint8([0, 255]), (*source, 3)) for source in SOURCES]
    for size in SIZES:
        expected = [fitted(pixels, size, interpolation="bicubic") for pixels in pictures]
        found = values(
            write(column(*map(png, pictures))), image(size=size, interpolation="bicubic")
        )
        assert_same(found, expected, within=2)


@pytest.mark.parametrize("fit", ["stretch", "pad", "crop", "random_crop"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_resized_mask_has_no_new_classes(write, dtype, fit):
    classes = np.array([0, 5, 15, 200], dtype)
    mask = np.random.default_rng(0).choice(classes, (6, 8, 1)).repeat(10, 0).repeat(10, 1)
    found = values(write(column(*[png(mask)] * 9)), image(channels=None, size=(32, 32), fit=fit))
    assert_same(np.unique(found), classes)


def test_palette_indices_are_resized(write):
    mask = palette_image()
    path = write(column(encode(mask, "PNG")))
    expected = to_array(mask.resize((40, 11)))
    assert_same(values(path, image(channels="indices", size=(11, 40))), [expected])
    found = values(path, image(channels="indices", size=(11, 40), dtype="int64", layout="chw"))
    assert_same(found, [expected.astype("int64").transpose(2, 0, 1)])


def test_channels_as_stored_are_smooth_in_a_field_with_jpegs(write):
    files = [jpeg(), png(draw())]
    found = values(write(column(*files)), image(channels=None, size=(8, 9)))
    assert_same(found, [fitted(pillow(data), (8, 9)) for data in files], within=1)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_upright_is_that_of_pillow(write, format):
    files = [tagged(draw(), format, orientation) for orientation in range(1, 9)]
    assert_same(values(write(column(*files)), image(upright=True)), [*map(upright, files)])


@pytest.mark.parametrize("format", ["JPEG", "WEBP"])
def test_orientation_in_xmp(write, format):
    texts = [b'<a tiff:Orientation="6"/>', b"<tiff:Orientation>3</tiff:Orientation>"]
    files = [encode(draw(), format, xmp=text, lossless=True) for text in texts]
    assert upright(files[0]).shape == (27, 19, 3)
    assert_same(values(write(column(*files)), image(upright=True)), [*map(upright, files)])


def test_orientation_is_left_alone_by_default_or_if_it_is_damaged(write):
    data = tagged(draw(), "JPEG", 6)
    assert_same(values(write(column(data)), image()), [pillow(data)])
    files = [
        encode(draw(), "JPEG", exif=b"Exif\0\0" + it) for it in (b"", b"MM\0*\xff\xff\xff\xff")
    ]
    files.append(tagged(draw(), "JPEG", 9))
    assert_same(values(write(column(*files)), image(upright=True)), [pillow(data)] * 3)


@pytest.mark.parametrize("options", [*FITS, {"fit": "random_crop"}], ids=str)
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
def test_upright_comes_before_everything_else(write, interpolation, options):
    files = [tagged(draw(30, 44), "PNG", orientation) for orientation in range(1, 9)] * 3
    options = options | {"size": (20, 15), "flip": True, "interpolation": interpolation}
    expected = values(write(column(*[png(upright(data)) for data in files])), image(**options))
    found = values(write(column(*files)), image(upright=True, **options))
    assert_same(found, expected, within=interpolation != "nearest")


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("layout", ["hwc", "chw"])
@pytest.mark.parametrize(
    "options",
    [{}, {"size": (9, 20), "fit": "pad"}, {"size": (8, 8), "fit": "random_crop"}],
    ids=str,
)
def test_floats_are_those_of_numpy(write, options, layout, dtype):
    path = write(column(*[jpeg(seed=seed) for seed in range(8)]))
    levels = np.stack(values(path, image(flip=True, **options)))
    axes = (0, 3, 1, 2) if layout == "chw" else (0, 1, 2, 3)

    def found(**more):
        return np.stack(values(path, image(flip=True, layout=layout, **options, **more)))

    assert_same(found(), levels.transpose(axes))
    assert_same(found(dtype=dtype), (levels / 255).astype(dtype).transpose(axes))
    expected = ((levels / 255 - MEAN) / STD).astype(dtype).transpose(axes)
    assert_same(found(dtype=dtype, mean=MEAN, std=STD), expected)


def test_mean_or_std_alone_imply_float32(write):
    path = write(column(png(draw())))
    assert_same(values(path, image(mean=0.5)), [(draw() / 255 - 0.5).astype("float32")])
    assert_same(values(path, image(std=STD)), [(draw() / 255 / STD).astype("float32")])


def test_each_depth_is_scaled_by_its_own_range(write):
    deep, shallow = draw(dtype="uint16"), draw()
    found = values(write(column(png(deep), png(shallow))), image(dtype="float32"))
    assert_same(found, [(deep / 65535).astype("float32"), (shallow / 255).astype("float32")])


def test_channels_as_stored_are_not_scaled(write):
    depth = draw(channels=1, dtype="uint16")
    path = write(column(png(depth)))
    assert_same(values(path, image(channels=None, dtype="float32")), [depth.astype("float32")])
    found = values(path, image(channels=None, std=1000, layout="chw"))
    assert_same(found, [(depth / 1000).astype("float32").transpose(2, 0, 1)])


def test_tensor_converts_an_image_without_scaling(write):
    path = write(column(jpeg()))
    dataset = unspool.open(path, {"x": unspool.tensor(dtype="float32")})
    expected = [pillow(jpeg()).astype("float32")]
    assert_same([record["x"] for record in dataset], expected)
    assert_same(values(path, dataset.schema["x"]), expected)


def test_schema_and_pickle_keep_every_option(write):
    path = write(column(*[tagged(draw(), "JPEG", 6)] * 8))
    options = {
        "size": (4, 5),
        "fit": "random_crop",
        "scale": (0.5, 0.6),
        "ratio": (1, 2),
        "view": 3,
    }
    options |= {"interpolation": "bicubic", "upright": True, "exact": False, "layout": "chw"}
    fields = {"x": image(dtype="float16", mean=MEAN, std=2, **options)}
    schema = unspool.open(path, fields).schema
    assert (schema["x"].dtype, schema["x"].shape) == ("float16", (3, 4, 5))
    assert read(path, schema) == read(path, fields)
    copy = pickle.loads(pickle.dumps(unspool.open(path, fields)))
    assert copy.schema["x"] == schema["x"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"interpolation": "lanczos"}, "nearest, bilinear or bicubic"),
        ({"channels": "indices", "size": (4, 4), "interpolation": "bilinear"}, "nearest"),
        ({"scale": (0.5, 1)}, "random_crop"),
        ({"size": (4, 4), "fit": "random_crop", "scale": (1, 0.5)}, "scale is"),
        ({"size": (4, 4), "fit": "random_crop", "ratio": (0, 1)}, "ratio is"),
        ({"size": (4, 4), "fit": "random_crop", "ratio": 1}, "the least and the most"),
        ({"view": -1}, "view"),
        ({"layout": "nchw"}, "hwc or chw"),
        ({"mean": (1, 2)}, "which are 3, not 2"),
        ({"mean": ()}, "not 0"),
        ({"std": 0}, "std is not 0"),
        ({"mean": 0.5, "dtype": "uint8"}, "float dtype"),
    ],
    ids=str,
)
def test_options_that_make_no_sense(write, options, message):
    with pytest.raises(ValueError, match=message):
        unspool.open(write(column(jpeg())), {"x": image(**options)})
