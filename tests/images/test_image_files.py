"""The kinds of TIFF, WebP, GIF and BMP against Pillow and tifffile, and those that are refused."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import tars
import unspool
from decoding import values
from helpers import column
from pictures import (
    assert_same,
    draw,
    encode,
    half,
    palette_image,
    pillow,
    tiff,
    to_array,
    to_image,
)
from unspool import image

DTYPES = "uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 float32 float64".split()  # noqa: SIM905
ARRANGEMENTS = [
    {},
    {"rowsperstrip": 5, "byteorder": ">"},
    {"tile": (16, 32), "bigtiff": True},
    {"planarconfig": "separate", "rowsperstrip": 7},
    {"planarconfig": "separate", "tile": (16, 16), "byteorder": ">"},
]


@pytest.fixture
def decode(write):
    return lambda data, **options: values(write(column(data)), image(**options))[0]


def samples(dtype, bands, height=19, width=37):
    rng, shape = np.random.default_rng(bands), (height, width, bands)
    if np.dtype(dtype).kind == "f":
        return rng.normal(0, 100, shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits", "lzma", "zstd"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_tiff_keeps_every_sample(write, dtype, compression):
    has_predictor = compression not in (None, "packbits") and dtype not in ("int64", "uint64")
    cases = [
        (samples(dtype, bands), arrangement | {"predictor": predictor})
        for bands in (1, 2, 3, 13)
        for arrangement in ARRANGEMENTS
        for predictor in {False, has_predictor}
    ]
    files = [tiff(pixels, compression=compression, **options) for pixels, options in cases]
    assert_same(values(write(column(*files))), [pixels for pixels, _ in cases])


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("extra", [["unspecified"], ["unassalpha"], ["assocalpha"], [2, 0, 0]])
def test_tiff_keeps_the_bands_after_rgb(write, extra, dtype):
    pixels = samples(dtype, 3 + len(extra))
    shard = tars.archive([("0.tif", tiff(pixels, photometric="rgb", extrasamples=extra))])
    (record,) = unspool.open(write(shard))
    assert_same(record["tif"], pixels)


@pytest.mark.parametrize("extra", ["unspecified", "unassalpha", "assocalpha"])
def test_colours_of_a_tiff_with_a_fourth_band(decode, extra):
    pixels = samples("uint8", 4)
    data = tiff(pixels, photometric="rgb", extrasamples=[extra])
    assert_same(decode(data), pillow(data, "RGB"))
    assert_same(decode(data, channels=4), pixels if extra == "unspecified" else pillow(data))


def test_tiff_in_a_field_of_three_channels(write):
    """That is what the indexes and schema files of release 0.1 say of both."""
    declared = unspool.tensor(encoding="image", dtype="uint8", shape=(None, None, 3))
    inks = encode(to_image(draw()).convert("CMYK"), "TIFF")
    assert_same(values(write(column(inks)), declared), [pillow(inks, "RGB")])
    bands = tiff(samples("uint8", 4), photometric="rgb", extrasamples=["unspecified"])
    with pytest.raises(unspool.SchemaError, match=r"4 bands where the field has 3.*\.uidx"):
        values(write(column(bands)), declared)


def test_a_fourth_band_is_not_resized_as_alpha(decode):
    pixels = np.dstack([draw(), np.zeros_like(draw(channels=1))])
    data = tiff(pixels, photometric="rgb", extrasamples=["unspecified"])
    options = {"size": (8, 9), "interpolation": "bilinear"}
    assert_same(decode(data, channels=None, **options)[..., :3], decode(data, **options), within=1)


@pytest.mark.parametrize(("dtype", "bands"), [("float32", 1), ("int32", 1), ("uint16", 13)])
def test_measurements_are_no_colours_but_resize(decode, dtype, bands):
    pixels = samples(dtype, bands)
    with pytest.raises(unspool.SchemaError, match="channels=None"):
        decode(tiff(pixels))
    doubled = decode(tiff(pixels), channels=None, size=(38, 74))
    assert_same(doubled, pixels.repeat(2, 0).repeat(2, 1))


@pytest.mark.parametrize("bits", [3, 10, 12, 14])
def test_tiff_of_packed_samples(decode, bits):
    pixels = (samples("uint16", 1) >> 16 - bits).astype("uint8" if bits < 8 else "uint16")
    packed = b"".join(
        np.packbits(row >> np.arange(bits)[::-1] & 1).tobytes() for row in pixels.astype(int)
    )
    data = tiff(pixels).replace(pixels.tobytes(), packed.ljust(pixels.nbytes))
    data = with_tag(data, "BitsPerSample", bits)
    assert_same(tifffile.imread(io.BytesIO(data))[..., None], pixels)
    assert_same(decode(data, channels=None), pixels)


def with_tag(data, name, value):
    with tifffile.TiffFile(file := io.BytesIO(data)) as opened:
        opened.pages[0].tags[name].overwrite(value)
    return file.getvalue()


@pytest.mark.parametrize("compression", [None, "tiff_lzw", "tiff_adobe_deflate", "packbits"])
@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "PA", "I;16", "I", "F", "RGBA", "CMYK"])
def test_tiff_that_pillow_writes(decode, mode, compression):
    picture = palette_image() if mode[0] == "P" else to_image(draw(channels=4))
    picture = (picture.convert("L") if mode == "I;16" else picture).convert(mode)
    data = encode(picture, "TIFF", compression=compression)
    shown = {"1": "L", "P": "RGB", "PA": "RGBA"}.get(mode, mode)
    assert_same(decode(data, channels=None), to_array(picture.convert(shown)))


@pytest.mark.parametrize(
    ("compression", "tags"),
    [
        ("tiff_ccitt", {}),
        ("group3", {}),
        ("group3", {292: 1}),
        ("group3", {292: 5}),
        ("group4", {}),
        ("group4", {262: 0}),
        ("group4", {266: 2}),
    ],
    ids=str,
)
def test_fax(decode, compression, tags):
    picture = to_image(draw(40, 77)).convert("1")
    data = encode(picture, "TIFF", compression=compression, tiffinfo=tags, strip_size=130)
    assert_same(decode(data, channels=None), pillow(data, "L"))


@pytest.mark.parametrize("mode", ["L", "RGB", "YCbCr", "CMYK"])
def test_jpeg_in_strips(decode, mode):
    picture = to_image(draw(43, 50)).convert(mode)
    data = encode(picture, "TIFF", compression="jpeg", strip_size=2400)
    assert_same(decode(data, channels=None), pillow(data))


@pytest.mark.parametrize("compression", ["jpeg", "webp"])
def test_tiles_that_are_images(decode, compression):
    data = tiff(draw(43, 50), photometric="rgb", compression=compression, tile=(32, 32))
    assert_same(decode(data), tifffile.imread(io.BytesIO(data)))


def test_tiles_that_are_left_out_have_the_value_for_no_data(decode):
    tiles = iter([np.ones((16, 16), "int16"), None])
    options = {"shape": (16, 30), "dtype": "int16", "tile": (16, 16), "compression": "zlib"}
    tifffile.imwrite(out := io.BytesIO(), tiles, extratags=[(42113, "s", 0, "-99")], **options)
    assert decode(out.getvalue(), channels=None)[..., 0].tolist() == [[1] * 16 + [-99] * 14] * 16


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits", "lzma", "zstd"])
def test_half_a_tiff_is_damage(decode, compression):
    with pytest.raises(unspool.CorruptError, match="TIFF"):
        decode(half(tiff(samples("uint8", 3), compression=compression)))


@pytest.mark.parametrize("colours", [4, 200])
@pytest.mark.parametrize("format", ["TIFF", "GIF", "BMP"])
def test_palette_indices(decode, format, colours):
    data = encode(palette_image(colours), format)
    assert_same(decode(data, channels="indices"), pillow(data))
    assert_same(decode(data, channels=None), pillow(data, "RGB"))


@pytest.mark.parametrize("options", [{}, {"transparency": 3}], ids=str)
def test_gif_whose_frame_is_a_part_of_its_screen(decode, options):
    data = encode(palette_image(), "GIF", **options)
    size = struct.pack("<HH", *palette_image().size)
    data = data.replace(b",\0\0\0\0" + size, b",\3\0\2\0" + size)
    assert_same(decode(data, channels="indices"), pillow(data))
    assert_same(decode(data, channels=4), pillow(data, "RGBA"))


def bmp(bits, compression, table, rows):
    colours = len(table) // 4 if bits <= 8 else 0
    info = struct.pack("<IiiHHIIiiII", 40, 8, 4, 1, bits, compression, len(rows), 0, 0, colours, 0)
    return b"BM" + struct.pack("<III", 0, 0, 54 + len(table)) + info + table + rows


@pytest.mark.parametrize(
    "data",
    [
        bmp(16, 0, b"", samples("uint16", 1, 4, 8).tobytes()),
        bmp(16, 3, struct.pack("<III", 0xF800, 0x7E0, 0x1F), samples("uint16", 1, 4, 8).tobytes()),
        bmp(8, 1, bytes(range(9, 21)), b"\3\1\0\0" * 3 + b"\x08\2\0\1"),
    ],
    ids=["555", "565", "skipped pixels"],
)
def test_rare_bmp(decode, data):
    assert_same(decode(data), pillow(data, "RGB"))


@pytest.mark.parametrize("lossless", [False, True])
@pytest.mark.parametrize("channels", [3, 4])
def test_animated_webp_gives_its_first_frame(decode, channels, lossless):
    first = draw(30, 40, channels).copy()
    if channels == 4:
        first[:6] = first[:, :10] = 0  # The encoder crops these away.
    later = [to_image(draw(30, 40, channels, seed=1))]
    data = encode(first, "WEBP", save_all=True, append_images=later, lossless=lossless)
    assert_same(decode(data, channels=None), pillow(data))


@pytest.mark.parametrize(
    ("extension", "dtype", "bands"),
    [("tif", "uint16", 13), ("tif", "uint8", 2), ("tif", "uint16", 3), ("webp", "uint8", 4)],
)
def test_written_file_is_lossless(tmp_path, extension, dtype, bands):
    pixels = samples(dtype, bands)
    unspool.write(tmp_path / "a.tar", [{"__key__": "0", extension: pixels}])
    (stored,) = unspool.open(tmp_path / "a.tar", decode=False)
    read = pillow if extension == "webp" else lambda data: tifffile.imread(io.BytesIO(data))
    assert_same(read(stored[extension]), pixels)
    (record,) = unspool.open(tmp_path / "a.tar")
    assert_same(record[extension], pixels)


UNREAD = {
    "AVIF": lambda: encode(draw(), "AVIF"),
    "HEIC": lambda: b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(40),
    "JPEG XL": lambda: bytes(imagecodecs.jpegxl_encode(draw())),
    "JPEG 2000": lambda: encode(draw(), "JPEG2000"),
    "PPM": lambda: encode(draw(), "PPM"),
    "QOI": lambda: encode(draw(), "QOI"),
    "ICO": lambda: encode(draw(), "ICO"),
    "TIFF with LERC": lambda: tiff(draw(channels=1), compression="lerc"),
    "TIFF with JPEG 2000": lambda: tiff(draw(channels=1), compression="jpeg2000"),
    "TIFF of Lab": lambda: encode(Image.new("LAB", (4, 4)), "TIFF"),
    "TIFF of YCbCr": lambda: encode(Image.new("YCbCr", (4, 4)), "TIFF"),
    "TIFF of complex": lambda: tiff(draw(channels=1).astype("complex64")),
}


@pytest.mark.parametrize("kind", UNREAD)
def test_sound_file_of_another_kind_is_named(write, kind):
    path = write(column(encode(draw(), "PNG"), UNREAD[kind]()))
    with pytest.raises(unspool.FormatError, match=rf'record 1.*{kind}.*dtype="bytes"'):
        values(path, image())
