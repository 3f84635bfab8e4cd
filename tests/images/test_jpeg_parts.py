"""JPEGs of which only a part, or a reduced scale, is decoded."""

import platform

import numpy as np
import pytest
from PIL import Image, ImageDraw

import unspool
from pictures import assert_same, draw, encode, half, jpeg, pillow, png

SAMPLINGS = ["4:4:4", "4:2:2", "4:2:0"]


def read(tmp_path, files, on_error="raise", **options):
    """Each file's image, as the first pass draws it."""
    records = [{"x": data} for data in files]
    (path,) = unspool.write(tmp_path / "a.tfrecord", records, overwrite=True)
    dataset = unspool.open(path, {"x": unspool.image("x", **options)}, on_error=on_error)
    return [record["x"] for record in dataset]


@pytest.fixture(scope="module")
def files():
    rng = np.random.default_rng(0)
    return [
        jpeg(
            *map(int, rng.integers(1, 140, 2)),
            channels=1 if seed % 7 == 0 else 3,
            seed=seed,
            quality=int(rng.integers(1, 101)),
            subsampling=SAMPLINGS[seed % 3],
            optimize=bool(rng.integers(2)),
            progressive=seed % 11 == 0,
            restart_marker_blocks=int(rng.choice([0, 0, 1, 5])),
        )
        for seed in range(120)
    ]


def test_whole_pixels_are_pillows(tmp_path, files):
    assert_same(read(tmp_path, files), [pillow(data, "RGB") for data in files])


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("fit", ["random_crop", "crop"])
def test_a_crop_is_that_of_pillows_pixels(tmp_path, files, fit, channels, interpolation):
    options = {"size": (23, 40), "fit": fit, "flip": True, "channels": channels}
    expected = [png(pillow(data)) for data in files]
    assert_same(
        read(tmp_path, files, interpolation=interpolation, **options),
        read(tmp_path, expected, interpolation=interpolation, **options),
    )


@pytest.mark.parametrize("exact", [True, False])
def test_a_cut_file_is_an_error_also_above_the_cut(tmp_path, exact):
    data = jpeg(400, 40)
    options = {"size": (4, 4), "fit": "crop", "exact": exact}
    with pytest.raises(unspool.CorruptError, match="JPEG"):
        read(tmp_path, [data[:-300]], **options)


@pytest.mark.filterwarnings("ignore:.*skipp")
def test_a_damaged_image_costs_only_itself(tmp_path, files):
    def invalid(data):
        start = data.index(b"\xff\xda") + 20
        return data[:start] + b"\xff\x00" * 8 + data[start:]

    sound = [jpeg(60, 70, seed=seed, optimize=True) for seed in range(6)]
    mixed = [sound[0], half(sound[1]), sound[2], invalid(sound[3]), *sound[4:]]
    expected = read(tmp_path, [sound[0], sound[2], *sound[4:]], size=(20, 20))
    assert_same(read(tmp_path, mixed, on_error="skip", size=(20, 20)), expected)


def page(height, width):
    """Sharp, saturated strokes."""
    picture = Image.new("RGB", (width, height), "white")
    for y in range(0, height, 22):
        colour = ["black", "red", "blue", "lime"][y // 22 % 4]
        ImageDraw.Draw(picture).text((y % 9, y), "Sphinx of quartz " * 9, colour, font_size=20)
    return np.asarray(picture)


def shapes(height, width):
    y, x = np.indices((height, width))
    return (np.stack([x // 53 + y // 71, x // 137, y // 41], axis=-1) % 2 * 255).astype("uint8")


PICTURES = {
    "waves": lambda *size: draw(*size),
    "noise": lambda *size: np.random.default_rng(0).integers(256, size=(*size, 3), dtype="uint8"),
    "page": page,
    "soft page": lambda *size: page(*size) // 3 + 80,
    "shapes": shapes,
    "smooth": lambda *size: np.asarray(Image.fromarray(draw()).resize(size[::-1])),
}


@pytest.mark.slow
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("fit", ["stretch", "random_crop"])
@pytest.mark.parametrize("kind", PICTURES)
def test_a_reduced_scale_keeps_40_decibels(tmp_path, kind, fit, interpolation):
    # From just the step at which each reduction starts.
    pictures = [PICTURES[kind](side, side + 3) for side in (160, 213, 320, 427, 640, 853)]
    files = [encode(it, "JPEG", quality=90, subsampling=s) for it in pictures for s in SAMPLINGS]
    options = {"size": (40, 40), "fit": fit, "interpolation": interpolation}
    pairs = zip(*(read(tmp_path, files, exact=it, **options) for it in (True, False)), strict=True)
    errors = [np.mean((exact.astype(float) - reduced) ** 2) for exact, reduced in pairs]
    assert max(errors) <= 255**2 / 1e4


def test_a_smooth_picture_is_decoded_at_a_reduced_scale(tmp_path):
    smooth = np.asarray(Image.fromarray(draw(40, 40)).resize((800, 800), Image.Resampling.BICUBIC))
    files = [encode(smooth, "JPEG", quality=90, subsampling=it) for it in SAMPLINGS]
    for side in (45, 90, 180):
        exact, reduced = (
            read(tmp_path, files, size=(side, side), exact=it) for it in (True, False)
        )
        assert_same(reduced, exact, within=12)
        if platform.machine() == "x86_64":
            assert not any(map(np.array_equal, reduced, exact))
