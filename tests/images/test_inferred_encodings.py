"""Images and raw pixels that are recognised with no declaration."""

import numpy as np
import pytest

import tars
import unspool
from command import report, run
from decoding import assert_schema_reads_back, blamed, described, screen, values
from helpers import column, example, read, read_until_error, read_x, step_column, strings
from pictures import (
    MODES,
    assert_same,
    claiming,
    draw,
    encode,
    half,
    jpeg,
    palette_image,
    pillow,
    png,
    tiff,
)
from unspool import raw, tensor

RGB = ("uint8", (None, None, 3), "image", False)
BYTES = ("bytes", (), None, False)


def inferred(path, name="x", **options):
    return described(unspool.open(path, **options).schema[name])


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF"])
def test_format_is_told_from_content(write, format):
    data = encode(draw(), format)
    path = write(column(data, data))
    assert inferred(path) == RGB
    assert_same(values(path), [pillow(data, "RGB")] * 2)


@pytest.mark.parametrize(
    "files",
    [
        [jpeg(channels=1)],
        [jpeg(channels=4)],
        [jpeg(), png(draw()), jpeg(channels=1)],
        [png(draw(channels=1))] * 5 + [jpeg()],
    ],
    ids=["grey", "CMYK", "PNG among JPEGs", "JPEG among PNGs"],
)
def test_a_jpeg_makes_the_field_rgb(write, files):
    path = write(column(*files))
    assert inferred(path) == RGB
    assert_same(values(path), [pillow(data, "RGB") for data in files])


RICHER = {
    "16 bits": (draw(channels=1, dtype="uint16"), png),
    "alpha": (draw(channels=4), png),
    "grey with alpha": (draw(channels=2), png),
    "floats": (draw(channels=1) / np.float32(7), tiff),
    "signed": (draw(channels=1) - np.int16(300), tiff),
    "a fourth band": (draw(channels=4), lambda it: tiff(it, photometric="rgb", extrasamples=[0])),
}


@pytest.mark.parametrize("container", ["tfrecord", "tar"])
@pytest.mark.parametrize("position", [0, 2])
@pytest.mark.parametrize("name", RICHER)
def test_jpegs_take_nothing_from_the_other_values(write, name, position, container):
    pixels, save = RICHER[name]
    files = [jpeg(), jpeg(channels=1, icc_profile=bytes(9000))]
    expected = [pillow(data).astype(pixels.dtype) for data in files]
    files.insert(position, save(pixels))
    expected.insert(position, pixels)
    members = [(f"{n}.png", data) for n, data in enumerate(files)]
    path = write(tars.archive(members) if container == "tar" else column(*files))
    assert_same([it.get("x", it.get("png")) for it in unspool.open(path)], expected)
    record = unspool.open(path).indexed()[position]
    assert_same(record.get("x", record.get("png")), pixels)


def after_the_sample(write, data):
    return write(column(*[jpeg(1, 1) + bytes(1 << 20)] * 70, data))


@pytest.mark.slow
@pytest.mark.parametrize("name", RICHER)
def test_richer_image_beyond_the_sample_is_not_flattened(write, name):
    pixels, save = RICHER[name]
    path = after_the_sample(write, save(pixels))
    with pytest.raises(unspool.SchemaError, match="channels=None"):
        list(unspool.open(path, on_error="skip").batches(1000))
    assert_same(list(unspool.open(path, infer="all"))[-1]["x"], pixels)


def test_opaque_alpha_beyond_the_sample_is_no_loss(write):
    opaque = np.dstack([draw(), np.full_like(draw(channels=1), 255)])
    path = after_the_sample(write, png(opaque))
    assert_same(list(unspool.open(path))[-1]["x"], draw())


@pytest.mark.parametrize(
    "dtypes",
    ["uint8 int8", "uint16 int16", "uint8 int32", "uint16 float32", "int32 float32", "uint32 int8"],
)
def test_dtype_holds_every_depth(write, dtypes):
    def extremes(dtype):
        limits = (np.finfo if dtype.startswith("float") else np.iinfo)(dtype)
        return np.array([[[limits.min], [limits.max]]], dtype)

    arrays, common = list(map(extremes, dtypes.split())), np.result_type(*dtypes.split())
    assert_same(values(write(column(*map(tiff, arrays)))), [it.astype(common) for it in arrays])


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("channels", MODES)
def test_png_keeps_channels_and_depth(write, channels, dtype):
    arrays = [draw(4, 5, channels, dtype=dtype), draw(6, 3, channels, dtype=dtype)]
    path = write(column(*map(png, arrays)))
    assert inferred(path) == (dtype, (None, None, channels), "image", False)
    assert_same(values(path), arrays)


def test_channels_that_differ_vary(write):
    arrays = [draw(channels=channels) for channels in MODES]
    path = write(column(*map(png, arrays)))
    assert inferred(path) == ("uint8", (None, None, None), "image", False)
    assert_same(values(path), arrays)


def test_any_16_bit_image_makes_the_field_16_bit(write):
    deep = draw(dtype="uint16")
    path = write(column(png(draw()), png(deep), png(draw())))
    assert inferred(path) == ("uint16", (None, None, 3), "image", False)
    assert [pixels.dtype for pixels in values(path)] == ["uint16"] * 3
    assert_same(values(path)[1], deep)


@pytest.mark.parametrize(("options", "mode"), [({}, "RGB"), ({"transparency": 0}, "RGBA")])
def test_palette_expands(write, options, mode):
    data = encode(palette_image(), "PNG", **options)
    path = write(column(data))
    assert inferred(path)[1] == (None, None, len(mode))
    assert_same(values(path), [pillow(data, mode)])


def test_empty_strings_are_missing_images(write):
    path = write(column(b"", b"", jpeg(), None, b""))
    expected = [None, None, pillow(jpeg()), None, None]
    assert inferred(path) == RGB
    assert_same(values(path), expected)
    assert_same(next(unspool.open(path).batches(5))["x"], expected)


@pytest.mark.parametrize(
    "stored",
    [
        [b"", b""],
        [b"one", jpeg(), b"three"],
        [b"BMW 320i, blue, first registered in May, one careful owner, new tyres and brakes"],
        [b"GIF of a cat", b"GIFs of dogs"],
        [b"RIFF\x24\0\0\0WAVEfmt " + bytes(28)],
        [b"II", b"MM", b"\xff\xd8"],
    ],
    ids=["all empty", "one image in three", "BM", "GIF", "audio", "two bytes"],
)
def test_bytes_that_are_no_images(write, stored):
    path = write(column(*stored))
    assert inferred(path) == BYTES
    assert read_x(path) == stored


@pytest.mark.parametrize(
    ("bad", "kind"),
    [
        (b"not an image", unspool.CorruptError),
        (half(jpeg(64, 64)), unspool.CorruptError),
        (claiming("PNG", 60_000, 60_000), unspool.LimitError),
    ],
    ids=["text", "half", "huge"],
)
@pytest.mark.parametrize("position", [0, 2])
def test_bad_value_among_images(write, position, bad, kind):
    files = [jpeg()] * 3
    path = write(column(*files[:position], bad, *files[position:]))
    records, error = read_until_error(path)
    assert len(records) == position
    assert isinstance(error, kind)
    assert blamed(error) == (str(path), position, "x")


def test_left_as_bytes(write):
    files = [jpeg(), half(jpeg()), b""]
    path = write(column(*files))
    assert inferred(path, decode=False) == BYTES
    assert read_x(path, decode=False) == read_x(path, tensor(dtype="bytes")) == files


def test_renamed_field_is_decoded(write):
    (record,) = unspool.open(write(column(jpeg())), {"photo": "x"})
    assert_same(record["photo"], pillow(jpeg()))


def test_field_not_asked_for_is_not_decoded(write):
    path = write([example({"id": 1, "x": half(jpeg(64, 64))})])
    assert read(path, ["id"]) == [{"id": 1}]


@pytest.mark.parametrize("layout", [column, step_column])
def test_lists_of_images(write, layout):
    arrays = [[draw(4, 5, 1), draw(6, 3, 1)], [draw(4, 5, 1, seed=1)]]
    path = write(layout(*([png(pixels) for pixels in row] for row in arrays)))
    assert inferred(path) == ("uint8", (None, None, None, 1), "image", True)
    assert_same(values(path), arrays)


def test_lists_of_one_length_still_vary(write):
    path = write(column([jpeg(), jpeg()], [jpeg(), jpeg()]))
    assert inferred(path) == ("uint8", (None, None, None, 3), "image", True)


def test_one_mask_for_each_object(write):
    name, mask = "image/object/mask", draw(channels=1)
    path = write([example({name: png(mask)})])
    assert inferred(path, name) == ("uint8", (None, None, None, 1), "image", True)
    path = write([example({name: png(mask)}), example({name: strings()})])
    assert_same([record[name] for record in unspool.open(path)], [[mask], []])


def test_an_empty_list_is_absent_under_a_declaration_too(write):
    pixels = draw(4, 5)
    path = write(column(png(pixels), strings()))
    for fields in [None, unspool.open(path).schema]:
        assert [record["x"] for record in read(path, fields)] == [pixels.tolist(), None]
    path = write(step_column([png(pixels), strings()]))
    assert read(path, unspool.open(path).schema) == read(path)


def test_several_images_in_a_step(write):
    arrays = [[draw(4, 5), draw(6, 3)], [draw(2, 2)]]
    path = write(step_column([[png(pixels) for pixels in step] for step in arrays]))
    assert inferred(path) == ("uint8", (None, None, None, None, 3), "image", True)
    assert_same(values(path), [arrays])


@pytest.mark.parametrize("prefix", ["", "image/", "camera/left/"])
def test_raw_pixels_are_sized_by_their_siblings(write, prefix):
    arrays, name = [draw(4, 6), draw(7, 3), draw(4, 6, seed=1)], prefix + "encoded"
    path = write([screen(pixels, prefix) for pixels in arrays], compression="gzip")
    assert inferred(path, name) == ("uint8", (None, None, 3), "raw", False)
    assert_same([record[name] for record in unspool.open(path)], arrays)
    assert_same(values(path, name), arrays)
    assert_same(next(unspool.open(path).batches(3))[name], arrays)
    assert read_x(path, name, decode=False) == [pixels.tobytes() for pixels in arrays]


def test_raw_pixels_with_a_depth(write):
    pixels = draw(4, 6, 1)
    path = write([example({"x": pixels.tobytes(), "height": 4, "width": 6, "depth": 1})] * 2)
    assert inferred(path) == ("uint8", (None, None, 1), "raw", False)
    assert_same(values(path), [pixels] * 2)


def test_raw_channels_that_differ_vary(write):
    arrays = [draw(4, 6, 3), draw(4, 6, 4)]
    path = write(list(map(screen, arrays)))
    assert inferred(path, "image/encoded")[1] == (None, None, None)
    assert_same(values(path, "image/encoded"), arrays)


@pytest.mark.parametrize(
    "siblings",
    [
        {"height": 4, "width": 7, "channels": 3},
        {"other/height": 4, "other/width": 6, "other/channels": 3},
        {"height": -4, "width": -6, "channels": 3},
    ],
    ids=["other count", "other prefix", "negative"],
)
def test_bytes_that_are_no_raw_pixels(write, siblings):
    assert inferred(write([example({"x": bytes(72)} | siblings)] * 2)) == BYTES


def test_image_file_is_not_taken_for_raw_pixels(write):
    data = png(draw())
    path = write([example({"x": data, "height": 1, "width": len(data), "channels": 1})])
    assert_same(values(path), [draw()])


def test_raw_count_that_does_not_match(write):
    good = screen(draw(4, 6))
    path = write([good, good, screen(draw(4, 6), **{"image/height": 5}), good])
    declared = raw(dtype="uint8", shape=("image/height", "image/width", "image/channels"))
    for fields in (None, {"image/encoded": declared}):
        records, error = read_until_error(path, fields)
        assert len(records) == 2
        assert isinstance(error, unspool.SchemaError)
        assert blamed(error) == (str(path), 2, "image/encoded")


SMALL = {
    "JPEG": column(jpeg(4, 5), b"", png(draw(3, 3, 4))),
    "16-bit PNG": column(png(draw(3, 4, 1, dtype="uint16"))),
    "varying channels": column(png(draw(3, 4, 1)), png(draw(3, 4, 4))),
    "list": column([jpeg(4, 5), jpeg(2, 2)], [jpeg(3, 3)]),
    "feature list": step_column([jpeg(4, 5), jpeg(2, 2)]),
    "several in a step": step_column([[jpeg(4, 5), jpeg(2, 2)], [jpeg(3, 3)]]),
    "raw pixels": [screen(draw(4, 6)), screen(draw(2, 3))],
}


@pytest.mark.parametrize("name", SMALL)
def test_schema_reads_back(write, tmp_path, name):
    assert_schema_reads_back(write(SMALL[name]), tmp_path / "schema.json")


def test_inspect_names_the_encoding(write):
    path = write(column(jpeg()))
    found = report(path)["schema"]["x"]
    assert (found["dtype"], found["shape"], found["encoding"]) == (
        "uint8",
        [None, None, 3],
        "image",
    )
    assert "image" in run("inspect", path)[0].replace(str(path), "")
