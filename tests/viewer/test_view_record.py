"""One record's values and downloads in the viewer."""

import re

import numpy as np
import pytest

import packs
import tars
from helpers import example, frames, numbered, read
from viewing import BOX, GREY, boxed, expect, row, sample


def test_values_come_whole_and_exact(serve, write):
    numbers, text = [2**63 - 1 - n for n in range(1300)], "é" + "жx" * 30_000
    server = serve(write([example({"numbers": numbers, "text": text.encode()})]))

    def portions(field, start=0):
        portion = server.json("values", at=0, field=field, **{"from": start})
        return [portion, *(portions(field, portion["next"]) if portion["next"] else [])]

    assert [int(item) for portion in portions("numbers") for item in portion["items"]] == numbers
    assert "".join(portion["text"] for portion in portions("text")) == text


@pytest.mark.parametrize("compression", ["plain", "gzip"])
def test_a_record_downloads_as_a_file_of_its_format(serve, write, tmp_path, compression):
    payloads = numbered(0, 5)
    server = serve(write(payloads, compression=compression))
    assert server.get("stored", at=3).body == frames(payloads[3:4])
    array = packs.saved(np.save, np.asfortranarray(packs.WEIGHT))
    members = [
        (f"{n}.{name}", array if name == "npy" else b"7") for n in "abc" for name in ["cls", "npy"]
    ]
    server = serve(tars.shard(tmp_path, members, compression=compression))
    assert server.get("stored", at=1, field="npy").body == array
    assert server.get("stored", at=1, field="cls").body == b"7"
    alone = write(server.get("stored", at=1).body, "alone.tar")
    assert read(alone) == [{"__key__": "b", "cls": 7, "npy": packs.WEIGHT.tolist()}]


def test_a_damaged_member_costs_only_its_field(serve, tmp_path):
    members = [("a.json", b"{}"), ("a.txt", b"one"), ("b.json", b"{oops"), ("b.txt", b"two")]
    record = serve(tars.shard(tmp_path, members)).json("record", at=1)
    fields = {field["name"]: field for field in record["fields"]}
    assert fields["txt"]["summary"] == "two" and "JSON" in fields["json"]["error"]


def test_download_of_stored_bytes(look, write):
    page = look(write([boxed(BOX)]), address="?record=0")
    with page.expect_download() as started:
        page.get_by_role("button", name="Download image/encoded as stored").click()
    assert started.value.suggested_filename == "record-0-image_encoded.png"
    assert started.value.path().read_bytes() == GREY


def table(page):
    script = "all => all.map(row => [...row.children].map(it => it.textContent))"
    expect(page.locator(".values td").first).to_be_attached()
    return page.locator(".values tr:not(.columns)").evaluate_all(script)


def test_a_wide_array_has_a_row_for_each_step(look, tmp_path):
    values = np.arange(10 * 515).reshape(10, 515)
    page = look(sample(tmp_path, x=values), address="?record=0")
    row(page, "x.npy").locator("summary").click()
    assert table(page) == [[str(n), *map(str, step)] for n, step in enumerate(values)]


def test_a_step_too_wide_for_a_row_ends_with_one(serve, tmp_path):
    server = serve(sample(tmp_path, x=np.arange(2 * 8195).reshape(2, 8195)))
    portion = server.json("values", at=0, field="x.npy", **{"from": 8192})
    assert (portion["items"], portion["next"]) == (["8192", "8193", "8194"], 8195)


def test_a_list_of_classes_shows_their_names(look, write, tmp_path):
    (tmp_path / "schema.json").write_text('{"tags": {"class_names": ["cat", "dog", "eel"]}}')
    path = write([example({"tags": it}) for it in ([2, 0], [1])])
    page = look(path, "--schema", tmp_path / "schema.json")
    expect(page.locator(".tile dd")).to_have_text(["[eel, cat]", "[dog]"])
    page.get_by_role("link", name="Record 0").click()
    page.get_by_text("[eel, cat]").click()
    assert table(page) == [["0", "eel (2)", "cat (0)"]]


def test_a_failed_download_says_why(look, write):
    path = write([boxed(BOX)])
    page = look(path, address="?record=0")
    expect(page.locator(".stage img")).to_have_js_property("naturalWidth", 200)
    path.write_bytes(b"")
    page.get_by_role("button", name="Download the record").click()
    expect(page.locator(".record > .trouble")).to_contain_text(
        re.compile(f"download failed.*{path.name}")
    )
    page.server.process.kill()
    page.get_by_role("button", name="Download image/encoded").click()
    expect(row(page, "image/encoded").get_by_role("alert")).to_contain_text("not running")
