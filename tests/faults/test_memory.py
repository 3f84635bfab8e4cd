"""`memory` holds when records suddenly grow, and a lack of memory is never called damage."""

import functools
import gzip
import io
import struct

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import tars
import unspool
from helpers import MIB, example, frames, run_capped

SMALL, LARGE, SIDE = 300, 24, 3000
PEAK = """
    import json, numpy

    def peak():
        return next(int(it.split()[1]) << 10 for it in open("/proc/self/status") if "VmHWM" in it)

    path, before = sys.argv[1], peak()
    fields = {"id": "id", "x": eval(sys.argv[2])}
    dataset = unspool.open(path, fields, memory="64MB", threads=4, on_error=sys.argv[4])
    loop = eval(sys.argv[3])
    found = [(int(numpy.ravel(it["id"])[0]), numpy.size(it["x"][0]) > 0) for it in loop]
    print(json.dumps([found, peak() - before]))
"""


@functools.cache
def picture(side, kind="PNG", **options):
    Image.new("RGB", (side, side), (9, 8, 7)).save(out := io.BytesIO(), kind, **options)
    return out.getvalue()


@functools.cache
def deflated(side, compress):
    return compress(bytes(3 * side * side))


def growing(value):
    return [{"id": n, "x": value(8 if n < SMALL else SIDE)} for n in range(SMALL + LARGE)]


def peak(path, declaration, loop="dataset", on_error="raise"):
    found, grown = run_capped(PEAK, path, declaration, loop, on_error, memory=4096 * MIB)
    assert sorted(found) == [[n, True] for n in range(SMALL + LARGE)]
    assert "Loader" in loop or found == sorted(found)
    return grown


# The large records take 650 MB in all. Besides `memory`, the loop holds up to two.
BOUND = 220 * MIB


@pytest.mark.slow
@pytest.mark.parametrize(
    "loop",
    [
        "dataset",
        "dataset.batches(1)",
        "unspool.Loader(dataset, 1, shuffle=False)",
        "unspool.Loader(dataset, 1, shuffle='block')",
    ],
)
@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_images_that_grow(write, loop, on_error):
    path = write([example(record) for record in growing(picture)])
    assert peak(path, "unspool.image()", loop, on_error) < BOUND


@pytest.mark.slow
def test_images_that_grow_before_they_are_resized(write):
    path = write([example(record) for record in growing(picture)])
    assert peak(path, "unspool.image(size=(4, 4))") < 100 * MIB


@pytest.mark.slow
def test_progressive_images_that_grow(write):
    photo = functools.partial(picture, kind="JPEG", progressive=True, subsampling=0)
    path = write([example(record) for record in growing(photo)])
    # One takes 81 MB while it is decoded.
    assert peak(path, "unspool.image(size=(4, 4))") < 130 * MIB


def test_images_that_grow_in_files_that_are_swept(write, tmp_path):
    padded = [record | {"unread": bytes(20_000)} for record in growing(picture)]
    for nth in range(9):
        write([example(record) for record in padded[36 * nth :][:36]], f"many/{nth}")
    assert peak(tmp_path / "many", "unspool.image()") < BOUND


def test_compressed_members_that_grow(write):
    records = growing(lambda side: deflated(side, gzip.compress))
    members = [(f"{it['id']}.{end}", data) for it in records for end, data in members_of(it)]
    declaration = "unspool.raw('x.gz', dtype='uint8', shape=(None,))"
    assert peak(write(tars.archive(members), "a.tar"), declaration) < BOUND + 60 * MIB


def members_of(record):
    return [("id", b"%d" % record["id"]), ("x.gz", record["x"])]


def test_batches_are_the_same_under_any_memory(write):
    sides = np.random.default_rng(0).choice([4, 300], 200, p=[0.8, 0.2]).tolist()
    path = write([example({"id": n, "x": picture(side)}) for n, side in enumerate(sides)])
    for memory in [1, 300_000, 2_000_000, None]:
        batches = list(unspool.open(path, memory=memory, threads=3).batches(16))
        assert [batch["id"].tolist() for batch in batches] == [
            list(range(200))[at : at + 16] for at in range(0, 200, 16)
        ]
        assert [len(x) for batch in batches for x in batch["x"]] == sides


def huge_gif(side):
    Image.new("P", (1, 1)).save(out := io.BytesIO(), "GIF")
    return out.getvalue()[:6] + struct.pack("<HH", side, side) + out.getvalue()[10:]


def test_inspect_does_not_decode_a_huge_image_for_an_example(write):
    code = """
        from unspool._native import run_command

        sys.exit(run_command(["unspool", "inspect", "--json", "--threads", "2", sys.argv[1]]))
    """
    path = write([example({"id": 7, "x": huge_gif(22_000)})])
    report = run_capped(code, path)
    assert report["statistics"]["id"] == {"missing": 0, "example": "7"}
    assert report["statistics"]["x"]["example"].startswith("not shown, since decoding takes 1.5 GB")


OUTCOME = """
    import json

    try:
        dataset = unspool.open(sys.argv[1], on_error="skip", threads=2)
        print(json.dumps([sum(1 for _ in dataset), len(dataset.skipped)]))
    except MemoryError as error:
        print(json.dumps(str(error)))
"""


@pytest.mark.slow
def test_many_small_files_of_large_images_pass_under_a_cap(write):
    path = write([example({"x": picture(4000, "WEBP", lossless=True)})] * 12)
    assert run_capped(OUTCOME, path, memory=500 * MIB) == [12, 0]


@pytest.mark.parametrize("source", [(2, 60_000), (60_000, 2)])
def test_a_sliver_is_shrunk_before_it_is_enlarged(write, source):
    Image.new("RGB", source, (9, 8, 7)).save(file := io.BytesIO(), "PNG")
    code = f"""
        (record,) = unspool.open(sys.argv[1], {{"x": unspool.image(size={source})}}, threads=1)
        print(int((record["x"] == (9, 8, 7)).all()))
    """
    assert run_capped(code, write([example({"x": file.getvalue()})]), memory=2048 * MIB) == 1


def test_an_image_that_does_not_fit_is_no_damage(write):
    outcome = run_capped(OUTCOME, write([example({"x": huge_gif(20_000)})]))
    assert 'record 0, offset 0, field "x": there is not enough memory' in outcome


def test_a_window_that_does_not_fit_is_no_damage(write):
    content = frames([example({"id": 1})])
    # A window of 1 GiB, and one block that is stored as it is.
    frame = b"\x28\xb5\x2f\xfd\0\xa0" + (len(content) << 3 | 1).to_bytes(3, "little") + content
    path = write(frame)
    assert unspool.open(path).count() == 1
    assert "not enough memory for the window of the zstd stream" in run_capped(OUTCOME, path)


def test_blocks_that_are_larger_than_their_file_suggests_are_not_cached(tmp_path):
    words = pa.array(["x" * 20_000, *map(str, range(20_000))])
    table = pa.table({"x": pa.DictionaryArray.from_arrays(np.zeros(40_000, "int32"), words)})
    with pa.ipc.new_file(tmp_path / "a.arrow", table.schema) as file:
        file.write_table(table, max_chunksize=2000)
    code = """
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()

        data, before = unspool.open(sys.argv[1]).indexed(), resident()
        for n in range(0, 40_000, 200):
            assert len(data[n]["x"]) == 20_000
        print(resident() - before)
    """
    assert run_capped(code, tmp_path / "a.arrow", memory=4096 * MIB) < 100 * MIB
