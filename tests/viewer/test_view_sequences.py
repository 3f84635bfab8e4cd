"""Plots, heat maps, films and episodes in the viewer."""

import re

import numpy as np
import pytest

import unspool
from helpers import example, frames, offset_of
from pictures import draw, encode
from viewing import SAMPLES, expect, hold, point_at, row, sample, screenshot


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


def test_the_readout_has_the_values_of_the_step_that_it_names(look, write):
    steps = np.random.default_rng(0).normal(size=(3000, 3)).astype("float32")
    page = look(write([example({"id": 1}, {"state": steps.tolist()})]), address="?record=0")
    readout, last = row(page, "state").locator(".readout span"), "step 0"
    expect(readout.first).to_have_text(last)
    for place in [0.1, 0.37, 0.62, 0.999]:
        point_at(page, row(page, "state").locator(".plot"), place)
        expect(readout.first).not_to_have_text(last)
        last, *values = readout.all_text_contents()
        step = int(re.sub(r"\D", "", last))
        assert step == pytest.approx(place * 2999, abs=4)
        assert np.array_equal(np.array(values, "float32"), steps[step])


def test_a_nan_does_not_hide_a_peak(serve, tmp_path):
    values = np.zeros(6000, "float32")
    values[100:102] = np.nan, 9
    [tile] = serve(sample(tmp_path, signal=values)).tiles([0])
    assert [101, 9] in tile["figure"]["plot"]["lines"][0]


@pytest.mark.parametrize("shape", [(40,), (12, 2)])
def test_integer_actions_have_a_plot(look, tmp_path, shape):
    actions = 2**60 + np.arange(np.prod(shape)).reshape(shape) * 1024 + 1
    page = look(sample(tmp_path, action=actions))
    expect(page.locator(".tile .plot path")).to_have_count(len(shape))
    page.get_by_role("link", name="Record 0").click()
    point_at(page, page.locator(".chart .plot"), 0.995)
    wanted = [f"step {shape[0] - 1}", *map(str, np.ravel(actions[-1]))]
    expect(page.locator(".readout span")).to_have_text(wanted)
    assert len(set(page.locator(".axis span").all_text_contents())) == 2


def test_a_heat_map_has_axes_and_a_readout(look, tmp_path):
    values = np.random.default_rng(0).normal(size=(30, 20)).astype("float32")
    page = look(sample(tmp_path, mel=values), address="?record=0")
    expect(page.locator(".across span")).to_have_text(["0", "step", "29"])
    expect(page.locator(".axis span")).to_have_text(["0", "19"])
    expect(page.locator(".map img")).to_have_js_property("naturalWidth", 30)
    for step, entry in [(0, 0), (11, 17), (29, 3)]:
        point_at(page, page.locator(".map"), (step + 0.5) / 30, (entry + 0.5) / 20)
        text = f"step {step}, entry {entry}: {values[step, entry]!s}"
        expect(page.locator(".readout > span")).to_have_text(text)


def test_a_lone_one_of_a_wide_sparse_step_is_seen_and_named(look, write):
    page = look(write(b"0 |w 17:1\n0 |w 999999:1\n", "wide.ctf"), address="?record=0")
    expect(page.locator(".map img")).to_have_js_property("naturalHeight", 128)
    bright = screenshot(page.locator(".map"))[:, 9:-9, 1] > 200
    assert bright[1, :99].all() and bright[-2, -99:].all() and not bright[9:-9].any()
    point_at(page, page.locator(".map"), 0.9, 0.997)
    expect(page.locator(".readout > span")).to_have_text("step 1, entry 999,999: 1.0")


@pytest.mark.parametrize("camera", ["camera", "wrist"])
def test_once_a_frame_is_chosen_the_arrows_and_the_readout_keep_to_the_film(look, write, camera):
    stills = [[encode(np.full((16, 16, 3), 40 * n, "uint8"), "PNG")] for n in range(6)]
    steps = {"camera": stills, "wrist": stills, "action": [[10 * n] for n in range(6)]}
    page = look(write([example({"id": n}, steps) for n in range(2)]), address="?record=0")
    strip = page.locator(".stage") if camera == "camera" else row(page, camera)
    readout = row(page, "action").locator(".readout span")
    strip.get_by_role("button", name="Frame 3").click()
    expect(readout).to_have_text(["step 3", "30"])
    for _ in range(3):
        page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowLeft")
    expect(readout).to_have_text(["step 4", "40"])
    point_at(page, row(page, "action").locator(".plot"), 0.2)
    expect(readout).to_have_text(["step 1", "10"])
    point_at(page, page.locator(".stage .frame"), 0.5)
    expect(readout).to_have_text(["step 4", "40"])
    assert screenshot(page.locator(".stage .frame"))[50, 50].tolist() == [160] * 3
    page.keyboard.press("n")
    expect(page.get_by_role("heading", name="Record 1")).to_be_visible()


def test_a_long_episode_has_its_true_bounds(look, write):
    still = encode(draw(8, 8), "PNG")
    episodes = [b"a"] * 3 + [b"b"] * 200 + [b"c"] * 5 + [b"b"] * 40
    payloads = [example({"episode_id": it, "image": still}) for it in episodes]
    data = bytearray(frames(payloads))
    data[offset_of(payloads, 50) + 40] ^= 1
    page = look(write(bytes(data)), address="?record=100")
    expect(page.locator(".episode .under span")).to_have_text(
        ["Episode b, records 3 to 202", "200 steps"]
    )
    last = page.get_by_role("link", name="Record 202")
    last.click()
    expect(page.get_by_role("heading", name="Record 202")).to_be_visible()
    expect(last.locator("img")).to_be_visible()
    page.keyboard.press("ArrowRight")
    expect(page.locator(".episode .under")).to_contain_text("Episode c, records 203 to 207")


def test_an_episode_beyond_one_request_has_its_true_bounds(look, write):
    still = encode(draw(8, 8), "PNG")
    steps = [example({"episode_id": it, "image": still}) for it in range(3)]
    page = look(write(steps[:1] * 2 + steps[1:2] * 11_500 + steps[2:]), address="?record=5800")
    caption = ["Episode 1, records 2 to 11,501", "11,500 steps"]
    expect(page.locator(".episode .under span")).to_have_text(caption)
    expect(page.locator(".still")).to_have_count(1001)
    held = hold(page, "**/api/episode*")
    page.get_by_role("link", name="Record 6300").click()
    expect(page.locator(".still").last).to_have_text("6,800")
    expect(page.locator(".episode .under span")).to_have_text(caption)
    assert not held
