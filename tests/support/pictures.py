"""Make image files, and say what Pillow reads from them. Nothing here uses unspool."""

import io
import random
import struct
import zlib

import numpy as np
import tifffile
from PIL import Image, ImageOps

MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def draw(height=19, width=27, channels=3, seed=0, dtype="uint8"):
    """Waves with noise on them, so that no two rows, columns or channels are alike."""
    rng = np.random.default_rng([seed, height, width, channels])
    y, x = np.indices((height, width))[..., None]
    down, across, phase = rng.uniform(0.05, 0.6, (3, channels))
    waves = 0.5 + 0.4 * np.sin(y * down + x * across + phase * 10)
    noisy = waves + rng.uniform(-0.15, 0.15, waves.shape)
    return (noisy.clip(0, 1) * np.iinfo(dtype).max).astype(dtype)


def to_image(pixels):
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def to_array(image):
    return np.atleast_3d(np.asarray(image))


def encode(picture, format, **options):
    file = io.BytesIO()
    image = to_image(picture) if isinstance(picture, np.ndarray) else picture
    image.save(file, format, **options)
    return file.getvalue()


def jpeg(height=19, width=27, channels=3, seed=0, **options):
    """A JPEG file; with four channels, CMYK."""
    pixels = draw(height, width, channels, seed)
    if channels == 4:
        return encode(Image.frombytes("CMYK", (width, height), pixels.tobytes()), "JPEG", **options)
    return encode(pixels, "JPEG", **options)


def palette_image(colours=200, seed=0):
    rng = np.random.default_rng(seed)
    image = Image.frombytes("P", (27, 19), rng.integers(colours, size=27 * 19, dtype="uint8"))
    image.putpalette(rng.bytes(3 * colours))
    return image


def pillow(data, mode=None):
    """The (height, width, channels) pixels of a file, in `mode` or as stored."""
    image = Image.open(io.BytesIO(data))
    return to_array(image if mode is None else image.convert(mode))


def fitted(pixels, size, fit="stretch", crop_fraction=1.0, interpolation="bilinear"):
    """What Pillow makes of these pixels, given the options of `image`."""
    picture, (height, width) = to_image(pixels), size
    method = Image.Resampling[interpolation.upper()]
    if fit == "pad":
        return to_array(ImageOps.pad(picture, (width, height), method, color=0))
    box = None
    if fit == "crop":
        scale = min(picture.width / width, picture.height / height) * crop_fraction
        x = max(picture.width - width * scale, 0) / 2
        y = max(picture.height - height * scale, 0) / 2
        box = (x, y, picture.width - x, picture.height - y)
    return to_array(picture.resize((width, height), method, box))


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


# The first row and column of each interlaced pass, and its strides.
_ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
_ADAM7 += [(1, 0, 2, 1)]


def png(pixels, interlaced=False, claims=None):
    """A PNG file of any channels and either depth, not all of which Pillow can write.

    `claims` is a false height and width for its header.
    """
    stored = pixels.astype(pixels.dtype.newbyteorder(">"))
    passes = [stored[y::dy, x::dx] for y, x, dy, dx in _ADAM7] if interlaced else [stored]
    rows = b"".join(b"\0" + row.tobytes() for part in passes if part.size for row in part)
    height, width = claims or pixels.shape[:2]
    colour = {1: 0, 2: 4, 3: 2, 4: 6}[pixels.shape[2]]
    head = struct.pack(">IIBBBBB", width, height, 8 * pixels.itemsize, colour, 0, 0, interlaced)
    chunks = chunk(b"IHDR", head) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def coordinates(height, width):
    """A PNG whose red is each pixel's row and whose green is its column."""
    y, x = np.indices((height, width), "uint8")
    return png(np.stack([y, x, np.zeros_like(x)], axis=-1))


def tagged(pixels, format, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    return encode(pixels, format, exif=exif, lossless=True)


def upright(data):
    return to_array(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))


def segment(marker, body):
    return bytes([0xFF, marker]) + struct.pack(">H", len(body) + 2) + body


def sampled_jpeg(factors, height=37, width=53):
    """A baseline JPEG of random blocks, given each component's (across, down) sampling factors."""
    rng = random.Random(0)

    def coded(value):
        # Both Huffman tables give the symbol n the four bits of n.
        size = abs(value).bit_length()
        stored = value if value > 0 else value + (1 << size) - 1
        return f"{size:04b}" + (f"{stored:0{size}b}" if size else "")

    across, down = (8 * max(values) for values in zip(*factors, strict=True))
    bits, previous = "", [0] * len(factors)
    for _ in range(-(-width // across) * -(-height // down)):
        for component, (h, v) in enumerate(factors):
            for _ in range(h * v):
                level = rng.randint(-60, 60)
                bits += coded(level - previous[component])
                bits += "".join(coded(rng.choice([-9, -4, -1, 1, 3, 8])) for _ in range(5))
                bits += coded(0)
                previous[component] = level
    bits += "1" * (-len(bits) % 8)
    scan = int(bits, 2).to_bytes(len(bits) // 8, "big").replace(b"\xff", b"\xff\0")
    table = bytes([0, 0, 0, 11, *[0] * 12, *range(11)])
    components = b"".join(bytes([n + 1, h << 4 | v, 0]) for n, (h, v) in enumerate(factors))
    selectors = b"".join(bytes([n + 1, 0]) for n in range(len(factors)))
    return (
        b"\xff\xd8"
        + segment(0xDB, bytes([0, *[8] * 64]))
        + segment(0xC0, struct.pack(">BHHB", 8, height, width, len(factors)) + components)
        + segment(0xC4, b"\x00" + table + b"\x10" + table)
        + segment(0xDA, bytes([len(factors)]) + selectors + b"\0\x3f\0")
        + scan
        + b"\xff\xd9"
    )


def claiming(format, height, width):
    """A small file whose header claims another size."""
    if format == "PNG":
        return png(draw(), claims=(height, width))
    data = bytearray(encode(draw(), format))
    if format == "JPEG":
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, height, width)
    elif format == "BMP":
        struct.pack_into("<ii", data, 18, width, height)
    else:
        assert format == "GIF"
        struct.pack_into("<HH", data, 6, width, height)
    return bytes(data)


def half(data):
    return data[: len(data) // 2]


def assert_same(found, expected, within=0):
    """Compare arrays in dtype, shape and values. A list stands for a sequence of them."""
    if expected is None:
        assert found is None
    elif isinstance(expected, list):
        assert len(found) == len(expected)
        for item, wanted in zip(found, expected, strict=True):
            assert_same(item, wanted, within)
    else:
        assert isinstance(found, np.ndarray | np.generic), type(found)
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        if within:
            assert np.abs(found.astype(int) - expected).max() <= within
        else:
            np.testing.assert_array_equal(found, expected)


def tiff(pixels, **options):
    """Height x width x bands as one page that tifffile writes."""
    if pixels.shape[2] == 1:
        pixels = pixels[..., 0]
        options.pop("planarconfig", None)
    elif options.setdefault("planarconfig", "contig") == "separate":
        pixels = pixels.transpose(2, 0, 1)
    tifffile.imwrite(out := io.BytesIO(), pixels, **{"photometric": "minisblack"} | options)
    return out.getvalue()
