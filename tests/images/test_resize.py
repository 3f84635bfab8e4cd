"""`size`, `fit` and `flip`, against Pillow."""

import numpy as np
import pytest

import unspool
from decoding import values
from helpers import column, example, read
from pictures import MODES, assert_same, coordinates, draw, fitted, jpeg, pillow, png
from unspool import image, steps

SOURCES = [(48, 64), (64, 48), (33, 33), (24, 32), (7, 5), (31, 90), (211, 157)]
SIZES = [(24, 32), (32, 32), (17, 9), (70, 101), (48, 20)]


def whole_batch(path, declaration, size=1000, **options):
    batches = unspool.open(path, {"x": declaration}, **options).batches(size)
    return np.concatenate([batch["x"] for batch in batches])


@pytest.mark.parametrize("size", SIZES, ids=str)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fit": "pad"},
        {"fit": "crop"},
        {"fit": "crop", "crop_fraction": 0.875},
        {"fit": "crop", "crop_fraction": 0.3},
    ],
    ids=str,
)
def test_fit_is_within_one_of_pillow(write, options, size):
    files = [data for source in SOURCES for data in (jpeg(*source), png(draw(*source)))]
    expected = np.stack([fitted(pillow(data), size, **options) for data in files])
    path, declared = write(column(*files)), image(size=size, **options)
    assert_same(whole_batch(path, declared), expected, within=1)
    assert_same(values(path, declared), list(expected), within=1)


@pytest.mark.parametrize("channels", [2, 4])
@pytest.mark.parametrize("size", SIZES, ids=str)
@pytest.mark.parametrize(
    "options",
    [{}, {"fit": "pad"}, {"fit": "crop"}, {"fit": "crop", "crop_fraction": 0.3}],
    ids=str,
)
def test_colours_under_faint_alpha(write, options, size, channels):
    rng = np.random.default_rng(0)
    pictures = [rng.integers(256, size=(*source, channels), dtype="uint8") for source in SOURCES]
    for pixels in pictures:
        pixels[..., -1] >>= rng.integers(9, size=(len(pixels), 1), dtype="uint8")
    expected = np.stack([fitted(pixels, size, **options) for pixels in pictures])
    declared = image(size=size, channels=channels, **options)
    assert_same(whole_batch(write(column(*map(png, pictures))), declared), expected, within=1)


@pytest.mark.parametrize(
    ("source", "size"),
    [((1, 1), (5, 7)), ((40, 30), (1, 1)), ((1, 300), (8, 8)), ((600, 800), (28, 28))],
    ids=str,
)
def test_extreme_scales(write, source, size):
    data = jpeg(*source)
    expected = fitted(pillow(data), size)
    assert_same(values(write(column(data)), image(size=size)), [expected], within=1)


@pytest.mark.parametrize("fit", ["stretch", "pad", "crop"])
def test_same_size_changes_nothing(write, fit):
    assert_same(values(write(column(png(draw()))), image(size=(19, 27), fit=fit)), [draw()])


@pytest.mark.parametrize("fit", ["stretch", "pad", "crop"])
@pytest.mark.parametrize("size", [(427, 640), (333, 500), (640, 427)], ids=str)
def test_same_size_keeps_colours_under_faint_alpha(write, fit, size):
    pixels = np.full((*size, 4), (200, 100, 50, 3), "uint8")
    assert_same(values(write(column(png(pixels))), image(channels=4, size=size, fit=fit)), [pixels])


@pytest.mark.parametrize(("source", "side"), [((49, 64), 32), ((23, 40), 100), ((29, 56), 28)])
def test_padding_rounds_halves_as_pillow(write, source, side):
    white = [np.full((*shape, 3), 255, "uint8") for shape in (source, source[::-1])]
    found = values(write(column(*map(png, white))), image(size=(side, side), fit="pad"))
    assert_same(found, [fitted(pixels, (side, side), "pad") for pixels in white])


@pytest.mark.parametrize("channels", MODES)
@pytest.mark.parametrize("stored", [1, 3])
def test_resize_with_other_channels(write, stored, channels):
    data = png(draw(channels=stored))
    expected = fitted(pillow(data, MODES[channels]), (10, 12))
    found = values(write(column(data)), image(channels=channels, size=(10, 12)))
    assert_same(found, [expected], within=1)


def test_colour_of_clear_pixels_does_not_bleed(write):
    pixels = np.full((16, 16, 4), (255, 0, 0, 255), "uint8")
    pixels[:, ::2] = (0, 255, 0, 0)
    expected = fitted(pixels, (4, 4))
    found = values(write(column(png(pixels))), image(channels=4, size=(4, 4)))
    assert_same(found, [expected], within=1)


def test_padding_is_zero_in_every_batch(write):
    white = [np.full(shape, 255, "uint8") for shape in [(8, 8, 3), (4, 8, 3), (8, 2, 3)] * 20]
    expected = np.stack([fitted(pixels, (8, 8), "pad") for pixels in white])
    path = write(column(*map(png, white)))
    assert_same(whole_batch(path, image(size=(8, 8), fit="pad"), size=4), expected)


@pytest.mark.parametrize("fit", ["pad", "crop", "random_crop"])
def test_sliver_of_an_image_still_fits(write, fit):
    path = write(column(png(draw(1, 500)), png(draw(500, 1)), png(draw(1, 1))))
    assert whole_batch(path, image(size=(8, 8), fit=fit)).shape == (3, 8, 8, 3)


def test_size_gives_a_fixed_shape(write):
    dataset = unspool.open(write(column(jpeg(), jpeg(5, 5))), {"x": image(size=(6, 8))})
    assert dataset.schema["x"].shape == (6, 8, 3)
    found = next(dataset.batches(2))["x"]
    assert type(found) is np.ndarray
    assert found.flags.writeable and found.flags.c_contiguous


def test_sized_steps_are_one_array(write):
    files = [jpeg(), jpeg(40, 30), png(draw(9, 9))]
    expected = np.stack([fitted(pillow(data), (6, 8)) for data in files])
    path = write(column(files, files[:1]))
    dataset = unspool.open(path, {"x": steps(image(size=(6, 8)))})
    assert dataset.schema["x"].shape == (None, 6, 8, 3)
    assert_same(next(dataset.batches(2))["x"], [expected, expected[:1]], within=1)


def test_size_is_bounded(write):
    with pytest.raises(unspool.LimitError, match="value_size"):
        values(write(column(jpeg())), image(size=(60_000, 60_000)))


@pytest.mark.parametrize(
    "options", [{}, {"size": (6, 9)}, {"size": (8, 8), "fit": "crop"}], ids=str
)
@pytest.mark.parametrize("channels", [1, 3])
def test_flip_mirrors_about_half(write, channels, options):
    path = write(column(*[png(draw(7, 11))] * 200))
    upright = values(path, image(channels=channels, **options))[0]
    found = values(path, image(channels=channels, flip=True, **options))
    mirrored = [not np.array_equal(pixels, upright) for pixels in found]
    assert 70 <= sum(mirrored) <= 130
    assert len(set(mirrored[::2])) == 2
    assert_same(found, [upright[:, ::-1] if flag else upright for flag in mirrored], within=1)


def test_random_crop_has_the_areas_and_aspects_of_torchvision(write):
    side, size = 120, 30
    path = write(column(*[coordinates(side, side)] * 200))
    found = whole_batch(path, image(size=(size, size), fit="random_crop")).astype(float)
    first, last = found[:, 0, 0, :2], found[:, -1, -1, :2]
    heights, widths = ((last - first) * size / (size - 1)).T
    areas, aspects = heights * widths / side**2, widths / heights
    assert 0.07 < areas.min() < 0.15 and 0.8 < areas.max() < 1.03
    assert 0.7 < aspects.min() < 0.82 and 1.22 < aspects.max() < 1.43
    assert (first.min(axis=0) < 5).all() and (first.max(axis=0) > 50).all()


RANDOM = {"size": (8, 8), "fit": "random_crop", "flip": True}


def test_randomness_ignores_threads_and_batch_size(write, tmp_path):
    for name in "ab":
        write(column(*[coordinates(30, 40)] * 60), name)
    expected = np.stack(values(tmp_path, image(**RANDOM), threads=1))
    assert len(np.unique(expected, axis=0)) > 100
    for threads, size in [(1, 7), (2, 1), (4, 32), (3, 500)]:
        assert_same(whole_batch(tmp_path, image(**RANDOM), size, threads=threads), expected)


def test_fields_and_steps_of_a_record_share_their_randomness(write):
    data = coordinates(30, 40)
    path = write([example({"photo": data, "mask": data}, {"frames": [data] * 3})] * 40)
    fields = {"photo": image(**RANDOM), "mask": image(**RANDOM), "frames": steps(image(**RANDOM))}
    for record in unspool.open(path, fields):
        assert_same(record["mask"], record["photo"])
        assert_same(record["frames"], [record["photo"]] * 3)


def test_schema_keeps_the_options(write):
    path = write(column(*[jpeg()] * 8))
    fields = {"x": image(channels=1, size=(4, 5), fit="crop", crop_fraction=0.5, flip=True)}
    assert read(path, unspool.open(path, fields).schema) == read(path, fields)
