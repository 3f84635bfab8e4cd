"""Arrays that tifffile spreads over many pages come whole, or not at all."""

import io

import numpy as np
import pytest
import tifffile
from PIL import Image

import tars
import unspool
from decoding import values
from helpers import column
from pictures import assert_same, draw, encode, to_image
from unspool import image


def array(*shape, dtype="uint16"):
    return np.random.default_rng(0).integers(0, 250, shape).astype(dtype)


def pages(pixels, **options):
    tifffile.imwrite(out := io.BytesIO(), pixels, **options)
    return out.getvalue()


@pytest.mark.parametrize(
    "options", [{}, {"compression": "zlib"}, {"bigtiff": True, "byteorder": ">", "tile": (16, 16)}]
)
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32", "float64"])
def test_bands_at_either_end(write, dtype, options):
    arrays = [array(30, 41, bands, dtype=dtype) for bands in (2, 5, 13)]
    stored = arrays + [it.transpose(2, 0, 1) for it in arrays] + [arrays[2][None]]
    shard = tars.archive([(f"{n}.tif", pages(it, **options)) for n, it in enumerate(stored)])
    assert_same([it["tif"] for it in unspool.open(write(shard))], [*arrays, *arrays, arrays[2]])


@pytest.mark.parametrize("kind", [{}, {"imagej": True}, {"ome": True}])
@pytest.mark.parametrize("axes", ["CYX", "ZYX"])
def test_named_axes_decide(write, kind, axes):
    pixels = array(40, 9, 5)
    path = write(column(pages(pixels, metadata={"axes": axes}, **kind)))
    assert_same(values(path), [pixels.transpose(1, 2, 0)])


def test_a_spectral_cube_with_named_axes(write):
    pixels = array(5, 12, 200)
    assert_same(values(write(column(pages(pixels, metadata={"axes": "YXC"})))), [pixels])


@pytest.mark.parametrize(
    ("shape", "options", "cause"),
    [
        ((20, 20, 13), {}, "which dimension"),
        ((32, 64, 200), {}, "which dimension"),
        ((2, 20, 30, 3), {}, "more than one image"),
        ((2, 5, 20, 30), {"imagej": True}, "more than one image"),
        ((2, 5, 20, 30), {"ome": True}, "more than one image"),
        ((5, 20, 30), {"truncate": True}, "only the first has tags"),
    ],
)
def test_other_arrays_are_refused(write, shape, options, cause):
    data = pages(array(*shape, dtype="uint8"), **options)
    with pytest.raises(unspool.FormatError, match=f"{cause}.*planarconfig"):
        values(write(column(data)), image(channels=None))
    with pytest.raises(unspool.FormatError, match=cause):
        list(unspool.open(write(tars.archive([("0.tif", data)]))))


def test_lost_pages_are_damage(write):
    data = pages(array(30, 41, 13), compression="zlib")
    with pytest.raises(unspool.CorruptError):
        values(write(column(data[: len(data) // 2])), image(channels=None))


def test_a_page_that_was_taken_out_keeps_only_its_description(write):
    pixels = array(5, 30, 41)
    first = Image.open(io.BytesIO(pages(pixels)))
    data = encode(first, "TIFF", description=first.tag_v2[270])
    assert_same(values(write(column(data))), [pixels[0, ..., None]])


def test_a_document_gives_its_first_page(write):
    data = encode(draw(), "TIFF", save_all=True, append_images=[to_image(draw(seed=1))])
    assert_same(values(write(column(data))), [draw()])
