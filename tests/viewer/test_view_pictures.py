"""Photos, depth maps and masks in the viewer."""

import io

import numpy as np
import pytest
from PIL import Image

import packs
import tars
import unspool
from helpers import example
from pictures import draw, encode, jpeg
from viewing import BOX, GREY, SAMPLES, boxed, expect, hold, row, sample, screenshot

LOW, MIDDLE, HIGH = [0x44, 0x01, 0x54], [0x21, 0x91, 0x8C], [0xFD, 0xE7, 0x25]
IDS = np.repeat(np.arange(4, dtype="uint8"), 64).reshape(16, 16)


def assert_a_colour_for_each(shown, ids):
    colours = [np.unique(shown[ids == it], axis=0) for it in np.unique(ids) if it]
    assert len(np.concatenate(colours)) == len(np.unique(colours, axis=0)) == len(colours)
    assert np.min(np.max(np.concatenate(colours)[:, :3], axis=1)) > 200


def test_array_shards_show_colour_depth_and_mask(look):
    record = unspool.open(SAMPLES / "poses").indexed()[4]
    page = look(SAMPLES / "poses", address="?record=4")

    def cells(name):
        expect(page.locator(".stage .name")).to_have_text(name)
        pixels = screenshot(page.locator(".stage .frame"))
        rows, columns = ((np.arange(n) + 0.5) * pixels.shape[1] / 16 for n in (9, 16))
        return pixels[np.ix_(rows.astype(int), columns.astype(int))]

    assert np.array_equal(cells("rgb.npy"), record["rgb.npy"])
    page.locator("[data-name='depth.npy'] .screen").click()
    depth, shown = record["depth.npy"], cells("depth.npy")
    assert (shown[depth == depth.min()] == [0x44, 0x01, 0x54]).all()
    assert (shown[depth == depth.max()] == [0xFD, 0xE7, 0x25]).all()
    page.locator("[data-name='mask.npy'] .screen").click()
    mask, shown = record["mask.npy"], cells("mask.npy")
    colours = [np.unique(shown[mask == label], axis=0) for label in np.unique(mask)[1:]]
    assert len(np.concatenate(colours)) == len(np.unique(colours, axis=0)) == len(colours) > 2
    page.locator("[data-name='cam_matrix.npy'] summary").click()
    expect(page.locator("[data-name='cam_matrix.npy'] tr").nth(1)).to_have_text("10.012.04.5")


def test_pictures_of_any_layout_and_size(serve, tmp_path):
    pixels, depth = draw(40, 64), np.linspace(1, 2, 40 * 64, dtype="float32").reshape(40, 64)
    depth[0, 0] = np.nan
    arrays = {"chw": pixels.transpose(2, 0, 1), "unit": pixels / 255, "depth": depth}
    members = [(f"a.{name}.npy", packs.saved(np.save, array)) for name, array in arrays.items()]
    members += [("a.tiff", encode(pixels, "TIFF")), ("a.png", encode(draw(40, 64, 4), "PNG"))]
    server = serve(tars.shard(tmp_path, members))
    for name in ["chw.npy", "unit.npy", "tiff"]:
        assert np.array_equal(server.picture(at=0, field=name), pixels)
    assert (server.picture(at=0, field="depth.npy")[..., 3] == 0).tolist() == np.isnan(
        depth
    ).tolist()
    means = draw(40, 64, 4).reshape(10, 4, 16, 4, 4).mean(axis=(1, 3))
    assert server.picture(at=0, field="png", side=16) == pytest.approx(means, abs=0.5)


def test_one_value_that_is_no_image_does_not_hide_the_others(serve, write):
    payloads = [example({"image/encoded": image}) for image in [GREY, b"404 Not Found", GREY]]
    tiles = serve(write(payloads)).tiles(range(3))
    assert [tile.get("figure", {}).get("width") for tile in tiles] == [200, None, 200]


def test_a_cut_jpeg_is_called_damaged(look, write):
    whole = jpeg(64, 64)
    page = look(write([boxed(BOX, image=image) for image in [whole, whole[:-300]]]))
    page.get_by_role("link", name="Record 1").click()
    expect(page.locator(".stage .error")).to_contain_text("JPEG")
    expect(page.locator(".stage .under")).to_have_text("image/encodedis damaged")


def test_frames_of_depth_share_one_scale(look, write):
    levels = [1000, 2000, 3000]
    stills = [[encode(np.full((16, 16, 1), it, "uint16"), "PNG")] for it in levels]
    page = look(write([example({"id": 1}, {"depth": stills})]))
    assert screenshot(page.locator(".later img").first)[9, 9].tolist() == MIDDLE
    page.get_by_role("link", name="Record 0").click()
    for number, colour in enumerate([LOW, MIDDLE, HIGH]):
        still = page.get_by_role("button", name=f"Frame {number}")
        still.click()
        assert screenshot(page.locator(".stage .frame"))[50, 50].tolist() == colour
        assert screenshot(still)[20, 36].tolist() == colour
        expect(page.locator(".stage .legend span")).to_have_text(["1000", "3000"])


def test_the_legend_of_masks_has_the_instances_of_all_frames(look, tmp_path):
    masks = np.stack([np.full((16, 16), it, "uint8") for it in [1, 5, 5, 90]])
    page = look(sample(tmp_path, mask=masks), address="?record=0")
    expect(page.locator(".stage .legend span")).to_have_text(["3 instances", "1", "5", "90"])
    page.get_by_role("button", name="Frame 3").click()
    swatch = screenshot(page.locator(".stage .swatch").last)[4, 4]
    assert screenshot(page.locator(".stage .frame"))[50, 50].tolist() == swatch.tolist()


@pytest.mark.parametrize("name", ["mask.png", "png"])
@pytest.mark.parametrize("palette", [bytes(12), bytes(sorted([0, 1, 2, 3] * 3)), None])
def test_a_mask_of_small_numbers_is_not_black(look, tmp_path, name, palette):
    image = Image.fromarray(IDS)
    if palette:
        image.putpalette(palette)
    page = look(sample(tmp_path, **{name: encode(image, "PNG")}), address="?record=0")
    expect(page.locator(".stage .legend span")).to_have_text(["3 instances", "1", "2", "3"])
    assert_a_colour_for_each(page.server.picture(at=0, field=name), IDS)


def test_photos_with_a_palette_or_little_light_keep_their_colours(serve, tmp_path):
    photo = Image.fromarray(draw(16, 16)).quantize(16)
    server = serve(sample(tmp_path, png=encode(photo, "PNG"), jpg=encode(IDS[..., None], "JPEG")))
    assert np.array_equal(server.picture(at=0, field="png"), photo.convert("RGB"))
    assert server.picture(at=0, field="jpg").max() <= 4


@pytest.mark.parametrize("far", [np.s_[0, 0], np.s_[:10]], ids=["a pixel", "the sky"])
def test_a_far_value_does_not_flatten_a_depth_map(look, tmp_path, far):
    depth = np.tile(np.linspace(1, 2, 33, dtype="float32"), (32, 1))
    depth[far] = 65535
    page = look(sample(tmp_path, depth=depth), address="?record=0")
    expect(page.locator(".stage .legend span")).to_have_text(["1", "≥ 2", "(up to 65535)"])
    shown = page.server.picture(at=0, field="depth.npy")[..., :3]
    assert shown[-1, [0, 16, 32]].tolist() == [LOW, MIDDLE, HIGH] and shown[0, 0].tolist() == HIGH


@pytest.mark.parametrize(("dtype", "axis"), [("uint8", 0), ("bool", 0), ("uint8", 2)])
def test_three_masks_are_three_frames(look, tmp_path, dtype, axis):
    masks = [it == IDS for it in (1, 2, 3)]
    page = look(sample(tmp_path, masks=np.stack(masks, axis).astype(dtype)))
    expect(page.locator(".tile .badge")).to_have_text("3 frames")
    page.get_by_role("link", name="Record 0").click()
    expect(page.locator(".stage .legend span")).to_have_text(["1"])
    for item, mask in enumerate(masks):
        assert np.array_equal(
            page.server.picture(at=0, field="masks.npy", item=item)[..., 3] > 0, mask
        )


def test_each_record_shows_the_format_that_it_has(serve, tmp_path):
    server = serve(tars.shard(tmp_path, [("a.jpg", jpeg(9, 12)), ("b.png", GREY)]))
    assert [tile["figure"]["width"] for tile in server.tiles([0, 1])] == [12, 200]


def test_the_first_of_many_bands(look, tmp_path):
    import tifffile

    bands = np.random.default_rng(0).random((40, 40, 13), "float32")
    bands[..., 0] = np.linspace(1, 2, 40)
    tifffile.imwrite(file := io.BytesIO(), bands, planarconfig="contig", photometric="minisblack")
    page = look(sample(tmp_path, tif=file.getvalue()), address="?record=0")
    expect(page.locator(".stage .under")).to_contain_text("the first of 13 bands")
    assert page.server.picture(at=0, field="tif")[5, [0, -1], :3].tolist() == [LOW, HIGH]


@pytest.fixture
def depth_episodes(write):
    def step(episode, level):
        depth = encode(np.full((16, 16, 1), level, "uint16"), "PNG")
        return example({"episode_id": episode, "depth": depth, "image": GREY})

    return write([step(0, 50), step(1, 1000), step(1, 2000), step(1, 3000), step(2, 9000)])


def test_the_records_of_an_episode_share_one_scale(look, depth_episodes):
    page = look(depth_episodes, address="?record=2")
    expect(row(page, "depth").locator(".legend span")).to_have_text(["1000", "3000"])
    assert screenshot(row(page, "depth").locator(".frame"))[50, 50].tolist() == MIDDLE
    row(page, "depth").locator(".screen").click()
    for number, colour in enumerate([LOW, MIDDLE, HIGH], 1):
        still = page.get_by_role("link", name=f"Record {number}")
        still.click()
        expect(page.get_by_role("heading", name=f"Record {number}")).to_be_visible()
        expect(page.locator(".stage .legend span")).to_have_text(["1000", "3000"])
        assert screenshot(page.locator(".stage .screen .frame"))[50, 50].tolist() == colour
        expect(still.locator("img")).to_be_visible()
        assert screenshot(still)[20, 36].tolist() == colour


def test_a_record_does_not_wait_long_for_the_scale_of_its_episode(look, depth_episodes):
    page = look(depth_episodes)
    held = hold(page, "**/api/scale*")
    page.get_by_role("link", name="Record 2").click()
    legend = row(page, "depth").locator(".legend span")
    expect(legend).to_have_text(["2000", "2000"])
    while not held:
        page.wait_for_timeout(20)
    held[0].continue_()
    expect(legend).to_have_text(["1000", "3000"])


def test_upright_depth_maps_between_0_and_1_have_their_frames_first(serve, tmp_path):
    [tile] = serve(sample(tmp_path, depth=np.random.default_rng(0).random((20, 16, 12)))).tiles([0])
    assert [tile["figure"][it] for it in ["count", "height", "width"]] == [20, 16, 12]
