"""`unspool view` in Chromium."""

# ruff: noqa: F811

import contextlib
import io
import re
import wave

import numpy as np
import pytest
from playwright.sync_api import expect

import packs
import tars
import unspool
from helpers import example, frames, numbered, offset_of
from pictures import encode, jpeg
from viewing import GREY, SAMPLES, boxed, browser, look, screenshot, serve, tunnel  # noqa: F401

BOX = (0.1, 0.3, 0.45, 0.8)
SCRIPT = "<script>document.title='run'</script><img src=x onerror=\"document.title='run'\">"


def positions(page):
    return page.locator(".tile").evaluate_all("all => all.map(it => Number(it.dataset.position))")


def starts_at(page, position):
    expect(page.locator(".tile").first).to_have_attribute("data-position", str(position))


def marked(frame):
    """Left, top, right and bottom of what is not the grey picture, in fractions of the frame."""
    pixels = screenshot(frame)
    height, width, _ = pixels.shape
    assert width / height == pytest.approx(2, abs=0.03)
    # The frame's own edge may lie between two pixels.
    rows, columns = np.nonzero(abs(pixels[2:-2, 2:-2] - 60).max(axis=2) > 60)
    if not len(rows):
        return None
    edges = [columns.min() + 2, rows.min() + 2, columns.max() + 3, rows.max() + 3]
    return np.array(edges), np.array([width, height, width, height])


def assert_box_at(frame, box):
    edges, sides = marked(frame)
    # The line is two pixels wide, on the edge.
    assert edges == pytest.approx(np.array(box) * sides + [-1, -1, 1, 1], abs=2)


@pytest.fixture
def numbers(write):
    names = [b"ant", b"bee", b"cat"]
    return write([example({"id": n, "name": names[n % 3]}) for n in range(1000)])


def test_a_box_lands_on_its_pixels_and_can_be_switched_off(look, write):
    page = look(write([boxed(BOX)]))
    assert_box_at(page.locator(".tile .frame"), BOX)
    page.get_by_role("link", name="Record 0").click()
    assert_box_at(page.locator(".stage .frame"), BOX)
    page.get_by_role("button", name="Boxes").click()
    assert marked(page.locator(".stage .frame")) is None
    page.reload()
    assert marked(page.locator(".stage .frame")) is None


@pytest.mark.parametrize(
    ("features", "box"),
    [
        ({"image/ui_annotations_positions": [0.3, 0.1, 0.5, 0.35]}, BOX),
        ({"objects/bbox": [0.3, 0.1, 0.8, 0.45]}, BOX),
    ],
    ids=["android in the wild", "tfds"],
)
def test_boxes_of_other_conventions(look, write, features, box):
    page = look(write([example({"image/encoded": GREY} | features)]), address="?record=0")
    assert_box_at(page.locator(".stage .frame"), box)


@pytest.mark.parametrize(
    "features",
    [
        {"image/object/parts/x": [0.75, 0.1], "image/object/parts/y": [0.25, 0.9]}
        | {"image/object/parts/v": [2, 0]},
        {"image/object/keypoint/x": [0.75, 0.1], "image/object/keypoint/y": [0.25, 0.9]}
        | {"image/object/keypoint/visibility": [1, 0]},
        {"results/yx_touch": [0.25, 0.75], "results/yx_lift": [0.26, 0.76]},
    ],
    ids=["parts", "keypoints", "tap"],
)
def test_a_point_lands_on_its_pixel(look, write, features):
    page = look(write([example({"image/encoded": GREY} | features)]), address="?record=0")
    edges, sides = marked(page.locator(".stage .frame"))
    assert (edges[:2] + edges[2:]) / 2 == pytest.approx(sides[:2] * [0.75, 0.25], abs=1.5)


def test_an_orientation_tag_does_not_turn_the_picture_under_its_boxes(look, write):
    from PIL import Image

    pixels, exif = np.zeros((100, 200, 3), "uint8"), Image.Exif()
    pixels[:, :100], exif[0x0112] = 255, 3
    page = look(write([example({"image/encoded": encode(pixels, "JPEG", exif=exif)})]))
    shown = screenshot(page.locator(".tile .frame"))
    assert shown[20, 20].min() > 240 and shown[20, -20].max() < 15


def test_detection_sample_has_its_labels(look):
    page = look(SAMPLES / "detection.tfrecord")
    expect(page.locator(".tile img")).to_have_count(8)
    for number, record in enumerate(unspool.open(SAMPLES / "detection.tfrecord")):
        labels = [label.decode() for label in record["image/object/bbox/text"]]
        assert page.locator(".tile").nth(number).locator(".box").all_text_contents() == labels


def test_pages_jumps_and_the_address(look, numbers):
    page = look(numbers)
    starts_at(page, 0)
    assert positions(page) == list(range(24))
    page.keyboard.press("n")
    starts_at(page, 24)
    page.keyboard.press("g")
    page.keyboard.type("990\n")
    starts_at(page, 990)
    page.reload()
    starts_at(page, 990)
    assert positions(page) == list(range(990, 1000))
    expect(page.locator(".tile dd").first).to_have_text("990")
    expect(page.get_by_role("button", name="Next page")).to_be_disabled()
    page.go_back()
    starts_at(page, 24)


def test_keys_move_open_and_come_back(look, numbers):
    page = look(numbers)
    starts_at(page, 0)
    for key in ["ArrowRight", "ArrowRight", "ArrowDown", "Enter"]:
        page.keyboard.press(key)
    expect(page.get_by_role("heading", name="Record 5")).to_be_visible()
    page.keyboard.press("ArrowRight")
    expect(page.locator("[data-name=id] .value")).to_have_text("6")
    page.keyboard.press("Escape")
    expect(page.get_by_role("link", name="Record 6")).to_be_focused()


def test_a_random_sample_comes_from_everywhere_and_again_from_its_address(look, numbers):
    page = look(numbers, address="?sample=7")
    expect(page.locator(".tile")).to_have_count(24)
    first = positions(page)
    assert len(set(first)) == 24 and first[-1] - first[0] > 700
    page.reload()
    expect(page.locator(".tile")).to_have_count(24)
    assert positions(page) == first
    page.get_by_role("button", name="Random").click()
    expect(page.locator(".tile .open")).not_to_have_text([str(n) for n in first])


def test_filter_by_a_value(look, numbers):
    page = look(numbers)
    page.get_by_label("Field to filter by").select_option("name")
    page.get_by_label("Value to filter by").press_sequentially("bee\n")
    expect(page.get_by_role("status")).to_have_text("333 matches")
    starts_at(page, 1)
    assert positions(page) == list(range(1, 72, 3))
    page.get_by_role("link", name="Record 70").click()
    page.get_by_role("button", name="Next record").click()
    expect(page.get_by_role("heading", name="Record 73")).to_be_visible()
    page.keyboard.press("Escape")
    starts_at(page, 73)
    page.get_by_role("button", name="Remove this filter").click()
    starts_at(page, 0)
    page.get_by_label("Field to filter by").select_option("id")
    page.get_by_label("Value to filter by").press_sequentially("seven\n")
    expect(page.locator(".tiles .fault")).to_contain_text('"id" holds int64, and "seven" is none')


def test_fields_show_values_and_lead_to_their_records(look, write):
    records = [{"id": n} | ({"kind": b"odd"} if n % 4 == 1 else {}) for n in range(40)]
    page = look(write([example(record) for record in records]), address="?tab=fields")
    expect(page.locator("[data-name=kind] .missing")).to_contain_text("75%")
    expect(page.locator("[data-name=id] .ends span")).to_have_text(["0", "39"])
    page.get_by_role("link", name="odd").click()
    starts_at(page, 1)
    assert positions(page) == list(range(1, 40, 4))


def test_episode_of_records_is_a_filmstrip(look):
    page = look(SAMPLES / "screens.tfrecord.gz", address="?record=6")
    expect(page.locator(".episode .still")).to_have_text(["5", "6", "7"])
    expect(page.locator(".stage .screen .box")).to_have_text(["Search", "Offers"])
    expect(page.locator(".stage .screen .touch")).to_have_count(1)
    page.get_by_role("link", name="Record 7").click()
    expect(page.get_by_role("heading", name="Record 7")).to_be_visible()
    expect(page.locator(".stage .screen .touch")).to_have_count(0)


def test_steps_are_a_filmstrip_with_plots_that_follow(look, write):
    stills = [[encode(np.full((16, 16, 3), 40 * n, "uint8"), "PNG")] for n in range(6)]
    actions = [[n / 4, -n / 2] for n in range(6)]
    page = look(write([example({"id": 1}, {"camera": stills, "action": actions})]))
    expect(page.locator(".tile .badge")).to_have_text("6 frames")
    page.get_by_role("link", name="Record 0").click()
    expect(page.locator("[data-name=action] .plot path")).to_have_count(2)
    page.get_by_role("button", name="Frame 3").click()
    expect(page.locator("[data-name=action] .readout span")).to_have_text(
        ["step 3", "0.75", "-1.5"]
    )
    assert screenshot(page.locator(".stage .frame"))[50, 50].tolist() == [120] * 3
    page.get_by_role("button", name="Play or pause").click()
    expect(page.locator(".transport .extent")).not_to_have_text("3 of 6")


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


def test_cbf_sequences_are_heat_maps(look, write, tmp_path):
    text = write(b"0 |dense 0 1 |words 3:5\n0 |dense 2 4 |words 0:1\n", "small.ctf")
    fields = {"dense": "dense", "words": unspool.sparse(dim=4)}
    unspool.write(tmp_path / "small.cbf", unspool.open(text, fields))
    page = look(tmp_path / "small.cbf")
    expect(page.locator(".tile .badge")).to_have_text("2 steps × 2")  # noqa: RUF001
    page.get_by_role("link", name="Record 0").click()
    dense, words = (screenshot(page.locator(f"[data-name={name}] .map")) for name in fields)
    assert dense[8, 20].tolist() == [0x44, 0x01, 0x54]
    assert dense[-8, -20].tolist() == words[-8, 20].tolist() == [0xFD, 0xE7, 0x25]
    assert words[8, 20].tolist() == words[-8, -20].tolist() != words[8, -20].tolist()
    page.locator("[data-name=words] summary").click()
    expect(page.locator("[data-name=words] td")).to_have_text(["3:5.0", "0:1.0"])


def test_audio_plays(look, write, tmp_path):
    with wave.open(file := io.BytesIO(), "wb") as out:
        out.setparams((1, 2, 8000, 0, "NONE", ""))
        out.writeframes((np.sin(np.arange(4000)) * 9000).astype("<i2").tobytes())
    shard = tars.shard(tmp_path, [("a.wav", file.getvalue()), ("a.txt", b"hello")])
    samples = write([example({"audio": np.sin(np.arange(2000)).tolist(), "sample_rate": 8000})])
    for source, seconds in [(shard, 0.5), (samples, 0.25)]:
        page = look(source)
        page.keyboard.press("Tab")
        play = "async it => (it.muted = true, await it.play(), it.duration)"
        assert page.locator(".tile audio").evaluate(play) == pytest.approx(seconds)


def test_pack(look, write):
    words = "\n".join(["кошка", "Кот", SCRIPT, "скот", *map(str, range(500))])
    page = look(write(packs.tar_of(packs.slovnet_members(tags=words)), "model.tar"))
    weight = page.locator("[data-name='emb.shape.weight']")
    expect(weight.locator(".type")).to_have_text("float32 (2, 3)")
    expect(weight.locator(".ends span")).to_have_text(["0", "5"])
    page.get_by_role("link", name="Words").click()
    expect(page.locator(".words li")).to_have_count(300)
    page.get_by_role("button", name="More").click()
    expect(page.locator(".words li")).to_have_count(504)
    expect(page.locator(".words li").nth(2)).to_contain_text(SCRIPT)
    page.get_by_label("Find a word").fill("кот")
    expect(page.locator(".words li")).to_have_text(["Кот1", "скот3"])  # noqa: RUF001
    page.get_by_role("link", name="Documents").click()
    expect(page.locator("pre").first).to_have_text('{ "id": "tiny", "protocol": 1 }')


def test_markup_in_the_data_is_shown_and_not_run(look, write):
    text = SCRIPT.encode()
    payload = boxed(BOX, object__class__text=[text], class__text=text, **{SCRIPT: text})
    page = look(write([payload] * 2, "<b>.tfrecord"))
    expect(page.locator(".box").first).to_have_text(SCRIPT)
    expect(page.locator(".tile dd").first).to_have_text(SCRIPT)
    for step in [page.get_by_role("link", name=name).click for name in ["Record 0", "Fields"]]:
        step()
        expect(page.locator(".name", has_text="<script>")).to_have_text(f"image/{SCRIPT}")
        assert page.locator("main script, main img[src=x]").count() == 0
    assert page.title() == "<b>.tfrecord · unspool"


def test_damaged_records_are_tiles_with_their_errors(look, write):
    whole = jpeg(64, 64)
    payloads = [boxed(BOX, image=whole[:-300] if n == 3 else whole, id=n) for n in range(5)]
    data = bytearray(frames(payloads))
    data[offset_of(payloads, 1) + 40] ^= 1
    page = look(write(bytes(data)))
    expect(page.locator(".tile .fault")).to_have_text(
        [re.compile("record 1.*checksum"), re.compile("record 3.*JPEG")]
    )
    expect(page.locator(".tile dd")).to_have_text(["0", "2", "3", "4"])
    expect(page.locator(".tile img")).to_have_count(3)
    page.get_by_role("link", name="Record 3").click()
    expect(page.locator("[data-name='image/encoded'] .fault")).to_contain_text("JPEG")
    expect(page.locator("[data-name='image/id'] .value")).to_have_text("3")


def test_download_of_stored_bytes(look, write):
    page = look(write([boxed(BOX)]), address="?record=0")
    with page.expect_download() as started:
        page.get_by_role("link", name="Download image/encoded as stored").click()
    assert started.value.suggested_filename == "record-0-image_encoded.png"
    assert started.value.path().read_bytes() == GREY


def test_first_page_is_there_while_the_index_builds(look, endless):
    page = look(endless, "--select", "id")
    starts_at(page, 0)
    expect(page.get_by_role("progressbar", name="Indexing")).to_be_visible()
    page.get_by_role("link", name="Record 7").click()
    expect(page.locator("[data-name=id] .value")).to_have_text("7")
    page.goto(page.url.replace("record=7", "at=3000000"))
    expect(page.get_by_text("Waiting for the index")).to_be_visible()


def test_dark_and_narrow(look):
    page = look(SAMPLES / "detection.tfrecord")
    page.set_viewport_size({"width": 360, "height": 640})
    for address, part in [("", ".tile"), ("?record=2", ".field"), ("?tab=fields", ".bars")]:
        page.goto(page.url.partition("?")[0] + address)
        expect(page.locator(part).first).to_be_attached()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert screenshot(page.locator("#title")).mean() > 200
    page.emulate_media(color_scheme="dark")
    assert screenshot(page.locator("#title")).mean() < 70
    page.keyboard.press("t")
    assert screenshot(page.locator("#title")).mean() > 200


def test_a_cut_file_is_announced(look, tmp_path):
    (tmp_path / "0.tfrecord").write_bytes((SAMPLES / "reviews.tfrecord").read_bytes()[:-3])
    (tmp_path / "1.tfrecord").write_text("<html>Not found</html>")
    alert = look(tmp_path).locator("#alert")
    expect(alert).to_contain_text("2 faults")
    expect(alert).to_contain_text("0.tfrecord")


def test_the_token_admits_a_browser_through_tunnels(browser, serve, write):
    servers = [serve(write(numbered(0, count), f"{count}.tfrecord")) for count in (2, 3)]
    with contextlib.ExitStack() as stack:
        page = stack.enter_context(browser.new_page())
        urls = [stack.enter_context(tunnel(server.port)) for server in servers]
        page.goto(urls[0])
        expect(page.get_by_role("alert")).to_contain_text("lacks the token")
        for url, server in zip(urls, servers, strict=True):
            page.goto(f"{url}?token={server.token}")
            assert page.url == url
        for url, count in zip(urls, (2, 3), strict=True):
            page.goto(url)
            expect(page.locator(".tile")).to_have_count(count)
