"""Declared images, against Pillow and TensorFlow."""

import pickle
import random
import struct

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import unspool
from decoding import blamed, described, values
from helpers import column, read_until_error, step_column, strings
from pictures import (
    MODES,
    assert_same,
    chunk,
    claiming,
    draw,
    encode,
    half,
    jpeg,
    palette_image,
    pillow,
    png,
    sampled_jpeg,
    segment,
    to_array,
    to_image,
)
from unspool import image, steps


@pytest.fixture
def decode(write):
    return lambda data, **options: values(write(column(data)), image(**options))[0]


def before(marker, inserted):
    return jpeg().replace(bytes([0xFF, marker]), inserted + bytes([0xFF, marker]), 1)


def without(marker, data):
    while (start := data.find(bytes([0xFF, marker]))) >= 0:
        data = data[:start] + data[start + 2 + int.from_bytes(data[start + 2 : start + 4], "big") :]
    return data


def rotated():
    exif = Image.Exif()
    exif[0x0112] = 6
    return jpeg(exif=exif)


def as_ycck(data):
    transform = data.index(b"Adobe") + 11
    return data[:transform] + b"\2" + data[transform + 1 :]


USUAL_JPEGS = {
    "4:4:4": jpeg(subsampling="4:4:4"),
    "4:2:2": jpeg(subsampling="4:2:2"),
    "4:2:0": jpeg(subsampling="4:2:0"),
    "large": jpeg(301, 403),
    "quality 1": jpeg(quality=1),
    "quality 100": jpeg(quality=100),
    "optimized": jpeg(optimize=True),
    "progressive": jpeg(67, 45, progressive=True),
    "progressive 4:4:4": jpeg(progressive=True, subsampling="4:4:4"),
    "grey": jpeg(channels=1),
    "progressive grey": jpeg(channels=1, progressive=True),
}
ODD_JPEGS = {
    "stray bytes before the tables": before(0xDB, b"\0\1\2"),
    "stray bytes before the frame": before(0xC0, b"junk"),
    "stray bytes before the scan": before(0xDA, b"\0"),
    "stray bytes before the end": before(0xD9, bytes(20)),
    "fill bytes": before(0xC0, b"\xff\xff\xff"),
    "empty comment": before(0xDB, segment(0xFE, b"")),
    "thumbnail": before(0xDB, segment(0xE5, jpeg(8, 8, seed=1))),
    "trailing bytes": jpeg() + b"trailing \xff\xd8 bytes",
    "trailing image": jpeg() + jpeg(8, 8, seed=1),
    "no JFIF header": without(0xE0, jpeg()),
    "no Huffman tables": without(0xC4, jpeg()),
    "unknown JFIF version": jpeg().replace(b"JFIF\0\1\1", b"JFIF\0\2\1"),
    "restart every block": jpeg(70, 90, restart_marker_blocks=1),
    "restart every row": jpeg(70, 90, restart_marker_rows=1),
    "progressive with restarts": jpeg(70, 90, progressive=True, restart_marker_blocks=3),
    "16-bit quantization": jpeg(qtables=[[2] * 32 + [300] * 32]),
    "long colour profile": jpeg(icc_profile=bytes(70_000)),
    "RGB-coded": jpeg(keep_rgb=True),
    "EXIF rotation": rotated(),
    "wide": jpeg(2, 16_500),
    "tall": jpeg(16_500, 2),
    "4:4:0": sampled_jpeg([(1, 2), (1, 1), (1, 1)]),
    "4:1:1": sampled_jpeg([(4, 1), (1, 1), (1, 1)]),
    "4:1:0": sampled_jpeg([(4, 2), (1, 1), (1, 1)]),
    "thirds": sampled_jpeg([(3, 1), (1, 1), (1, 1)]),
    "unequal chroma": sampled_jpeg([(2, 2), (2, 1), (1, 2)]),
    "all doubled": sampled_jpeg([(2, 1), (2, 1), (2, 1)]),
    "luma subsampled": sampled_jpeg([(1, 1), (2, 2), (2, 2)]),
}
CMYK_JPEGS = {
    "baseline": jpeg(channels=4),
    "progressive": jpeg(channels=4, progressive=True),
    "YCCK": as_ycck(jpeg(channels=4)),
}
OTHERS = {
    **{f"PNG {mode}": encode(draw(channels=count), "PNG") for count, mode in MODES.items()},
    "PNG of one bit": encode(to_image(draw()).convert("1"), "PNG"),
    "PNG interlaced": png(draw(), interlaced=True),
    "PNG with trailing bytes": png(draw()) + b"trailing",
    "PNG with gamma": png(draw())[:33] + chunk(b"gAMA", b"\0\1\0\0") + png(draw())[33:],
    "PNG palette": encode(palette_image(), "PNG"),
    "PNG palette of 2 bits": encode(palette_image(4), "PNG", bits=2),
    "WebP lossless": encode(draw(), "WEBP", lossless=True),
    "WebP lossless RGBA": encode(draw(channels=4), "WEBP", lossless=True),
    "WebP lossy": encode(draw(), "WEBP"),
    "WebP lossy RGBA": encode(draw(channels=4), "WEBP"),
    "GIF": encode(palette_image(), "GIF"),
    "GIF animated": encode(palette_image(), "GIF", save_all=True, append_images=[palette_image(9)]),
    "BMP": encode(draw(), "BMP"),
    "BMP grey": encode(draw(channels=1), "BMP"),
    "BMP palette": encode(palette_image(), "BMP"),
    "TIFF": encode(draw(), "TIFF"),
    "TIFF grey": encode(draw(channels=1), "TIFF"),
    "TIFF RGBA": encode(draw(channels=4), "TIFF"),
    "TIFF LZW": encode(draw(), "TIFF", compression="tiff_lzw"),
    "TIFF deflate": encode(draw(), "TIFF", compression="tiff_adobe_deflate"),
    "TIFF PackBits": encode(draw(), "TIFF", compression="packbits"),
}
FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF"]


@pytest.mark.parametrize("name", USUAL_JPEGS)
def test_jpeg_equals_pillow_and_tensorflow(decode, name):
    import tensorflow as tf

    data = USUAL_JPEGS[name]
    accurate = tf.io.decode_jpeg(data, channels=3, dct_method="INTEGER_ACCURATE").numpy()
    assert_same(pillow(data, "RGB"), accurate)
    assert_same(decode(data), accurate)


@pytest.mark.parametrize("name", ODD_JPEGS)
def test_odd_jpeg_that_pillow_reads(decode, name):
    expected = pillow(ODD_JPEGS[name], "RGB")
    assert_same(decode(ODD_JPEGS[name]), expected)


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("subsampling", ["4:4:4", "4:2:2", "4:2:0"])
def test_jpeg_sizes_around_a_block(write, subsampling, progressive):
    sides = [1, 2, 3, 4, 5, 8, 9, 15, 16, 17, 33]
    options = {"subsampling": subsampling, "progressive": progressive}
    files = [jpeg(height, width, **options) for height in sides for width in sides]
    expected = [pillow(data) for data in files]
    assert_same(values(write(column(*files)), image()), expected)


@pytest.mark.parametrize("name", CMYK_JPEGS)
def test_cmyk_jpeg(decode, name):
    import tensorflow as tf

    data = CMYK_JPEGS[name]
    accurate = tf.io.decode_jpeg(data, channels=3, dct_method="INTEGER_ACCURATE").numpy()
    assert_same(pillow(data, "RGB"), accurate, within=1)
    assert_same(decode(data), pillow(data, "RGB"))
    assert_same(decode(data, channels=None), pillow(data))


@pytest.mark.parametrize("name", [*OTHERS, "4:2:0", "grey"])
def test_channels_convert_as_in_pillow(write, name):
    data = (OTHERS | USUAL_JPEGS)[name]
    expected = {mode: pillow(data, mode) for mode in MODES.values()}
    fields = {mode: image("x", channels=count) for count, mode in MODES.items()}
    (record,) = unspool.open(write(column(data)), fields)
    for mode, pixels in expected.items():
        assert_same(record[mode], pixels)


@pytest.mark.parametrize(
    "name",
    ["4:2:0", "grey", "WebP lossless", "WebP lossless RGBA", "BMP", "TIFF grey", "TIFF RGBA"],
)
def test_channels_as_stored(decode, name):
    data = (OTHERS | USUAL_JPEGS)[name]
    assert_same(decode(data, channels=None), pillow(data))


@pytest.mark.parametrize("name", ["GIF", "GIF animated"])
def test_gif_is_its_first_frame_in_rgb(decode, name):
    assert_same(decode(OTHERS[name], channels=None), pillow(OTHERS["GIF"], "RGB"))


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("channels", MODES)
def test_png_as_stored(decode, channels, dtype, interlaced):
    import tensorflow as tf

    pixels = draw(channels=channels, dtype=dtype)
    data = png(pixels, interlaced)
    assert_same(tf.io.decode_png(data, dtype=dtype).numpy(), pixels)
    assert_same(decode(data, channels=None), pixels)


@pytest.mark.parametrize("stored", MODES)
def test_16_bits_convert_by_their_high_byte(decode, stored):
    pixels = draw(channels=stored, dtype="uint16")
    high = to_image((pixels >> 8).astype("uint8"))
    for channels, mode in MODES.items():
        assert_same(decode(png(pixels), channels=channels), to_array(high.convert(mode)))


def test_16_bit_tiff(decode):
    pixels = draw(channels=1, dtype="uint16")
    assert_same(decode(encode(pixels, "TIFF"), channels=None), pixels)


@pytest.mark.parametrize(
    ("options", "mode"),
    [({}, "RGB"), ({"transparency": 3}, "RGBA"), ({"transparency": bytes(range(100))}, "RGBA")],
    ids=["opaque", "one clear colour", "short alpha table"],
)
def test_palette_expands_as_in_tensorflow(decode, options, mode):
    import tensorflow as tf

    data = encode(palette_image(), "PNG", **options)
    assert_same(tf.io.decode_png(data).numpy(), pillow(data, mode))
    assert_same(decode(data, channels=None), pillow(data, mode))
    assert_same(decode(data), pillow(data, "RGBA")[..., :3])


def test_transparent_colour_becomes_alpha(decode):
    pixels = draw()
    data = encode(pixels, "PNG", transparency=tuple(pixels[0, 0].tolist()))
    assert_same(decode(data, channels=4), pillow(data, "RGBA"))


@pytest.mark.parametrize("bits", [1, 2, 4, 8])
def test_palette_indices(decode, bits):
    mask = palette_image(2**bits)
    data = encode(mask, "PNG", bits=bits, transparency=0)
    assert_same(decode(data, channels="indices"), to_array(mask))


def test_jpeg_has_no_indices(decode):
    with pytest.raises(unspool.Error):
        decode(jpeg(), channels="indices")


@pytest.mark.parametrize("threads", [1, 4])
def test_batches_of_mixed_formats_and_sizes(write, threads):
    files = [encode(draw(5 + n, 40 - n, seed=n), FORMATS[n % 6]) for n in range(30)]
    expected = [pillow(data, "RGB") for data in files]
    dataset = unspool.open(write(column(*files)), {"x": image()}, threads=threads)
    assert described(dataset.schema["x"]) == ("uint8", (None, None, 3), "image", False)
    columns = [batch["x"] for batch in dataset.batches(8)]
    assert all(isinstance(found, unspool.Ragged) for found in columns)
    assert columns[0].shapes.tolist() == [list(pixels.shape) for pixels in expected[:8]]
    assert_same([item for found in columns for item in found], expected)


def test_one_field_both_decoded_and_encoded(write):
    fields = {"pixels": image("x"), "file": unspool.tensor("x", dtype="bytes")}
    (record,) = unspool.open(write(column(jpeg())), fields, decode=False)
    assert_same(record["pixels"], pillow(jpeg()))
    assert record["pixels"].flags.writeable and record["pixels"].flags.c_contiguous
    assert record["file"] == jpeg()


def test_pickled_dataset_decodes(write):
    dataset = unspool.open(write(column(jpeg())), {"x": image(channels=1)})
    (record,) = pickle.loads(pickle.dumps(dataset))
    assert_same(record["x"], pillow(jpeg(), "L"))


def test_arrow_tensors(write):
    fields = {"any": image("x"), "sized": image("x", size=(4, 6))}
    table = pa.table(unspool.open(write(column(jpeg(), jpeg(8, 9))), fields))
    table.validate(full=True)
    assert table["any"].type.extension_name == "arrow.variable_shape_tensor"
    assert np.shape(table["sized"].to_pylist()) == (2, 4, 6, 3)
    second = table["any"].combine_chunks().storage[1].as_py()
    assert second == {"data": pillow(jpeg(8, 9)).ravel().tolist(), "shape": [8, 9, 3]}


@pytest.mark.parametrize("layout", [column, step_column])
def test_steps_of_images(write, layout):
    files = [[jpeg(), png(draw(5, 6)), jpeg(channels=1)], [jpeg(seed=1)]]
    expected = [[pillow(data, "RGB") for data in row] for row in files]
    dataset = unspool.open(write(layout(*files)), {"x": steps(image())})
    assert described(dataset.schema["x"]) == ("uint8", (None, None, None, 3), "image", True)
    assert_same([record["x"] for record in dataset], expected)
    assert_same(next(dataset.batches(2))["x"], expected)


def test_list_without_images_has_no_steps(write):
    path = write(column([jpeg(), jpeg()], strings(), None))
    assert [len(found) for found in values(path, steps(image()))] == [2, 0, 0]


def test_list_needs_steps(write):
    with pytest.raises(unspool.SchemaError, match="steps"):
        values(write(column([jpeg(), jpeg()])), image())


def test_numbers_are_no_image(write):
    with pytest.raises(unspool.SchemaError):
        values(write(column(7)), image())


@pytest.mark.parametrize("absent", [b"", None], ids=["empty string", "no key"])
def test_absent_image(write, absent):
    path = write(column(jpeg(), absent, jpeg()))
    assert_same(values(path, image(default=None)), [pillow(jpeg()), None, pillow(jpeg())])
    (batch,) = unspool.open(path, {"x": image(size=(4, 4), default=None)}).batches(3)
    assert batch["x"].mask.all(axis=(1, 2, 3)).tolist() == [False, True, False]
    records, error = read_until_error(path, {"x": image()})
    assert len(records) == 1
    assert isinstance(error, unspool.SchemaError)
    assert blamed(error) == (str(path), 1, "x")


DAMAGED = {
    **{f"half a {name}": half(encode(draw(64, 64), name)) for name in FORMATS},
    "half a progressive JPEG": half(jpeg(64, 64, progressive=True)),
    "start of a JPEG": jpeg()[:4],
    "JPEG of no width": claiming("JPEG", 19, 0),
    "PNG of no height": claiming("PNG", 0, 27),
    "PNG with too few rows": claiming("PNG", 40, 27),
    "PNG with wiped pixels": png(draw())[:200] + bytes(9) + png(draw())[209:],
    "text": b"<html>Not found</html>",
}


@pytest.mark.parametrize("size", [None, (8, 8)])
@pytest.mark.parametrize("name", DAMAGED)
def test_damaged_image(write, name, size):
    path = write(column(jpeg(), jpeg(), DAMAGED[name], jpeg()))
    records, error = read_until_error(path, {"x": image(size=size)})
    assert len(records) == 2
    assert isinstance(error, unspool.CorruptError)
    assert blamed(error) == (str(path), 2, "x")
    assert path.name in str(error)


@pytest.mark.parametrize("size", [None, (8, 8)])
@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP", "GIF"])
def test_header_that_claims_60000_by_60000(write, format, size):
    path = write(column(jpeg(), claiming(format, 60_000, 60_000)))
    records, error = read_until_error(path, {"x": image(size=size)})
    assert len(records) == 1
    assert isinstance(error, unspool.LimitError)
    assert blamed(error) == (str(path), 1, "x")
    assert "value_size" in str(error)


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        ("PNG", "1", {}),
        ("JPEG", "L", {"progressive": True}),
        ("TIFF", "1", {"compression": "group4"}),
        ("TIFF", "L", {"compression": "tiff_lzw", "strip_size": 1 << 30}),
        ("TIFF", "L", {"compression": "tiff_adobe_deflate", "strip_size": 1 << 30}),
    ],
)
def test_blank_image_is_not_too_large_for_its_bytes(write, format, mode, options):
    data = encode(Image.new(mode, (6000, 4000)), format, optimize=True, **options)
    (pixels,) = values(write(column(data)), image(channels=1))
    assert pixels.shape == (4000, 6000, 1) and not pixels.any()


def test_bmp_whose_runs_end_at_once(write):
    info = struct.pack("<IiiHHIIiiII", 40, 1024, 1024, 1, 8, 1, 2, 0, 0, 2, 0)
    data = b"BM" + struct.pack("<III", 64, 0, 62) + info + bytes(8) + b"\0\1"
    (pixels,) = values(write(column(data)), image(channels=1))
    assert pixels.shape == (1024, 1024, 1) and not pixels.any()


def test_tiff_whose_description_runs_past_its_end(write):
    data = encode(draw(), "TIFF", description="x" * 99)
    damaged = data.replace(struct.pack("<HHI", 270, 2, 100), struct.pack("<HHI", 270, 2, 5000))
    (pixels,) = values(write(column(damaged)), image())
    assert damaged != data and np.array_equal(pixels, draw())


def test_value_size_counts_pixels(write):
    path = write(column(png(np.zeros((100, 100, 3), "uint8"))))
    assert len(values(path, image(), limits={"value_size": 30_000})) == 1
    with pytest.raises(unspool.LimitError):
        values(path, image(), limits={"value_size": 29_999})


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("format", FORMATS)
def test_changed_bytes_give_pixels_or_a_counted_loss(write, format):
    rng, whole = random.Random(0), encode(draw(12, 12), format)
    files = [whole]
    for _ in range(150):
        data = bytearray(whole)
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.choice([0, 0xFF, rng.randrange(256)])
        files.append(bytes(data))
    options = {"on_error": "skip", "limits": {"value_size": "1MiB"}}
    dataset = unspool.open(write(column(*files)), {"x": image()}, **options)
    shapes = [record["x"].shape for record in dataset]
    assert all(shape[2] == 3 for shape in shapes)
    assert len(shapes) + len(dataset.skipped) == len(files)


@pytest.mark.parametrize(
    "options",
    [
        {"channels": 0},
        {"channels": 5},
        {"channels": "rgb"},
        {"size": (0, 4)},
        {"size": (-1, 4)},
        {"size": (4, 4, 3)},
        {"size": (4.5, 4)},
        {"size": (4, 4), "fit": "squeeze"},
        {"size": (4, 4), "fit": "crop", "crop_fraction": 0},
        {"size": (4, 4), "fit": "crop", "crop_fraction": 1.5},
        {"size": (4, 4), "fit": "crop", "crop_fraction": float("nan")},
    ],
    ids=str,
)
def test_refused_arguments(decode, options):
    with pytest.raises((ValueError, TypeError, unspool.SchemaError)):
        decode(jpeg(), **options)
