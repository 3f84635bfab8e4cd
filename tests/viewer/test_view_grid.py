"""Moving through the records in the viewer: pages, keys, the address and splits."""

import io
import re
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from helpers import example, frames, numbered, offset_of
from media_folders import fill
from pictures import jpeg
from viewing import (
    BOX,
    GREY,
    SAMPLES,
    boxed,
    expect,
    hold,
    ids,
    lines_of,
    positions,
    row,
    screenshot,
    starts_at,
)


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


def test_a_slice_with_a_comparison(serve, write):
    server = serve(write(numbered(0, 30)), "--split", "all[10:20]", "--where", "id>=17")
    assert ids(server.tiles(range(9))) == [(0, "17"), (1, "18"), (2, "19")]
    assert server.json("about")["count"] == server.json("fields")["records"] == 3


def test_positions_before_the_index_are_those_after_it(serve, write, endless):
    payloads = numbered(0, 30)
    data = bytearray(frames(payloads))
    data[offset_of(payloads, 4) + 14] ^= 1
    path = write(bytes(data))
    early, late = serve(path, endless, "--select", "id"), serve(path)
    assert early.tiles(range(24)) == late.tiles(range(24))
    assert "checksum" in early.tiles([4])[0]["error"]
    assert early.json("about")["count"] is None


def test_first_page_is_there_while_the_index_builds(look, endless):
    page = look(endless, "--select", "id")
    starts_at(page, 0)
    expect(page.get_by_role("progressbar", name="Indexing")).to_be_visible()
    page.get_by_role("link", name="Record 7").click()
    expect(page.locator("[data-name=id] .value")).to_have_text("7")
    page.goto(page.url.replace("record=7", "at=3000000"))
    expect(page.get_by_text("Waiting for the index")).to_be_visible()


def test_damaged_records_are_tiles_with_their_errors(look, write):
    whole = jpeg(64, 64)
    payloads = [boxed(BOX, image=whole[:-300] if n == 3 else whole, id=n) for n in range(5)]
    data = bytearray(frames(payloads))
    data[offset_of(payloads, 1) + 40] ^= 1
    page = look(write(bytes(data)))
    expect(page.locator(".tile .error")).to_have_text(
        [re.compile("record 1.*checksum"), re.compile("record 3.*JPEG")]
    )
    expect(page.locator(".tile dd")).to_have_text(["0", "2", "3", "4"])
    expect(page.locator(".tile img")).to_have_count(3)
    page.get_by_role("link", name="Record 3").click()
    expect(page.locator("[data-name='image/encoded'] .error")).to_contain_text("JPEG")
    expect(page.locator("[data-name='image/id'] .value")).to_have_text("3")


def test_a_cut_file_is_announced(look, tmp_path):
    (tmp_path / "0.tfrecord").write_bytes((SAMPLES / "reviews.tfrecord").read_bytes()[:-3])
    (tmp_path / "1.tfrecord").write_text("<html>Not found</html>")
    alert = look(tmp_path).locator("#alert")
    expect(alert).to_contain_text("2 errors")
    expect(alert).to_contain_text("0.tfrecord")


def test_parquet_a_pipe_and_an_empty_file(serve, write):
    table = pa.table({"id": range(500), "image": [GREY] * 500})
    pq.write_table(table, file := io.BytesIO(), row_group_size=64)
    [tile] = serve(write(file.getvalue(), "table.parquet")).tiles([321])
    assert ids([tile]) == [(321, "321")] and tile["figure"]["width"] == 200
    with subprocess.Popen(["cat", write(numbered(0, 900))], stdout=subprocess.PIPE) as pipe:
        assert ids(serve("-", stdin=pipe.stdout).tiles([899])) == [(899, "899")]
    assert serve(write([], "empty.tfrecord")).tiles(range(24)) == []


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


def test_a_jump_beyond_the_end_while_indexing_leads_to_the_last_record(look, numbers):
    page = look(numbers)
    about, state = page.server.json("about"), {"count": None, "estimate": 1100}
    page.route("**/api/about", lambda route: route.fulfill(json=about | state))
    page.reload()
    expect(page.locator(".extent")).to_have_text("of about 1,100")
    page.get_by_label("Position").click()
    page.keyboard.type("1090\n")
    expect(page.get_by_text("Waiting for the index")).to_be_visible()
    state.clear()
    expect(page.locator(".tile .open")).to_have_text(["999"])


def test_right_and_left_at_once_leave_the_record_as_it_was(look, numbers):
    page = look(numbers, address="?record=5")
    expect(row(page, "id").locator(".value")).to_have_text("5")
    hold(page, "**/api/record?at=6")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".record")).to_have_attribute("aria-busy", "true")
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".record")).to_have_css("opacity", "1")
    expect(page.locator(".record")).to_have_attribute("aria-busy", "false")
    expect(row(page, "id").locator(".value")).to_have_text("5")


@pytest.mark.parametrize(("search", "first"), [("", 696), ("&field=name&is=bee", 649)])
def test_a_record_from_an_address_closes_to_its_page(look, numbers, search, first):
    page = look(numbers, address=f"?record=700{search}")
    page.get_by_role("button", name="All records").click()
    starts_at(page, first)
    expect(page.get_by_role("link", name="Record 700")).to_be_focused()


def scroll_down(page):
    page.mouse.move(600, 300)
    page.mouse.wheel(0, 150)
    page.wait_for_function("() => scrollY === 150")


@pytest.mark.parametrize("address", ["", "?record=2", "?tab=fields"])
def test_a_reload_keeps_the_place(look, write, address):
    path = write([example({f"field {n}": n for n in range(20)})] * 30)
    page = look(path, address=address)
    expect(page.locator(".tile, .field, .distribution").last).to_be_attached()
    scroll_down(page)
    page.reload()
    page.wait_for_function("() => scrollY === 150")


def test_the_end_of_a_search_keeps_the_place_and_another_page_does_not(look, numbers):
    page, state = look(numbers), {"done": False}
    page.set_viewport_size({"width": 1280, "height": 400})
    found = page.server.json("search", field="name", **{"is": "bee"})
    page.route("**/api/search?*", lambda route: route.fulfill(json=found | state))
    page.goto(f"{page.url}?field=name&is=bee")
    starts_at(page, 1)
    scroll_down(page)
    state.clear()
    expect(page.get_by_role("status")).to_have_text("333 matches")
    assert page.evaluate("scrollY") == 150
    page.keyboard.press("n")
    starts_at(page, 73)
    page.wait_for_function("() => scrollY === 0")


def test_a_folder_offers_its_splits(look, write, tmp_path):
    for name, first, count in [("train", 0, 30), ("test", 500, 2)]:
        write(lines_of({"id": first + n} for n in range(count)), f"set/{name}.jsonl")
    page = look(tmp_path / "set", address="?at=24")
    expect(page.get_by_label("Split").locator("option")).to_have_text(["train", "test"])
    expect(page.locator(".tile dd")).to_have_text([str(n) for n in range(24, 30)])
    page.get_by_label("Split").select_option("test")
    expect(page.locator(".tile dd")).to_have_text(["500", "501"])
    page.get_by_role("link", name="Record 1").click()
    expect(row(page, "id").locator(".value")).to_have_text("501")
    page.get_by_role("link", name="First page").click()
    expect(page.locator(".tile dd")).to_have_text(["500", "501"])
    assert page.server.get("about", split="../set").status == 404
    page = look(tmp_path / "set", "--split", "test")
    expect(page.locator(".tile")).to_have_count(2)
    expect(page.get_by_label("Split")).to_be_hidden()


def test_a_folder_of_images_with_classes_and_splits(look, tmp_path):
    fill(tmp_path / "pets", ["train/cat/1.png", "train/dog/2.png", "val/dog/3.png"])
    page = look(tmp_path / "pets")
    expect(page.locator(".tile img")).to_have_count(2)
    expect(page.locator(".tile dd")).to_have_text(
        ["cat (0)", "train/cat/1", "dog (1)", "train/dog/2"]
    )
    page.get_by_label("Split").select_option("validation")
    expect(page.locator(".tile dd")).to_have_text(["dog (1)", "val/dog/3"])
