"""Packs in the viewer."""

import numpy as np
import pytest

import packs
from viewing import SCRIPT, expect, row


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


def test_tensors_of_a_pack(serve, write):
    weights = np.random.default_rng(0).normal(size=600_000).astype(">f4")
    weights[5] = np.inf
    server = serve(write(packs.saved(np.savez_compressed, w=weights, s=np.array(["a"])), "p.npz"))
    seen, finite = server.json("tensor", nth=0), weights[np.isfinite(weights)].astype(float)
    assert (seen["min"], seen["max"], seen["not_finite"]) == (finite.min(), finite.max(), 1)
    edges = seen["start"] + seen["width"] * np.arange(len(seen["counts"]) + 1)
    assert seen["counts"] == np.histogram(finite, edges)[0].tolist()
    assert server.json("tensor", nth=1) is None


def test_a_long_word_is_whole(look, write):
    word = "Donaudampfschifffahrt" * 12
    page = look(
        write(packs.tar_of(packs.slovnet_members(tags=word)), "model.tar"), address="?tab=words"
    )
    shown = page.locator(".words li > span").first
    expect(shown).to_have_text(word)
    assert shown.evaluate(
        "it => it.scrollWidth <= it.clientWidth && it.scrollHeight <= it.clientHeight"
    )


def test_float8_tensors_have_their_numbers(look, write):
    import ml_dtypes

    kinds = {"F8_E4M3": "e4m3fn", "F8_E5M2": "e5m2", "F8_E8M0": "e8m0fnu"}
    kinds |= {"F8_E4M3FNUZ": "e4m3fnuz", "F8_E5M2FNUZ": "e5m2fnuz"}
    parts = [(kind, it) for kind in kinds for it in [range(256), range(1, 9), range(130, 200)]]
    header, data = {}, b""
    for nth, (kind, part) in enumerate(parts):
        offsets = [len(data), len(data := data + bytes(part))]
        header[f"t{nth:02}"] = {"dtype": kind, "shape": [len(part)], "data_offsets": offsets}
    page = look(write(packs.safetensors_of(header, data), "model.safetensors"))
    expect(row(page, "t00").locator(".ends span")).to_have_text(
        ["-448", "2 values NaN or infinite", "448"]
    )
    for nth, (kind, part) in enumerate(parts):
        values = np.frombuffer(bytes(part), getattr(ml_dtypes, f"float8_{kinds[kind]}")).astype(
            float
        )
        finite, seen = values[np.isfinite(values)], page.server.json("tensor", nth=nth)
        assert (seen["min"], seen["max"]) == (finite.min(), finite.max())
        assert seen["not_finite"] == len(values) - len(finite)
        assert seen["mean"] == pytest.approx(finite.mean())
