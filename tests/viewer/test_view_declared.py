"""With `--schema`, the viewer shows what a model will get."""

import json
import re

import numpy as np
import pytest

import unspool
from helpers import example
from pictures import draw, encode, tagged
from viewing import BOX, GREY, assert_box_at, boxed, expect, screenshot

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
CROP = {"size": (48, 64), "fit": "random_crop", "flip": True, "scale": (0.2, 0.5)}


def declare(path, fields):
    """The flags for these fields."""
    members = {name: it._members for name, it in unspool.open(path, fields).schema.items()}
    path.with_name("schema.json").write_text(json.dumps(members))
    return path, "--schema", path.with_name("schema.json")


def scene(number):
    """A red thing on grey with its mask, box and centre, and a speck in a corner."""
    photo, mask = np.full((90, 120, 3), 60, "uint8"), np.zeros((90, 120, 1), "uint8")
    left = 40 + number
    photo[30:60, left : left + 30], mask[30:60, left : left + 30] = (200, 30, 30), 7
    boxes = [(0.0, 0.0, 0.01, 0.01), (left / 120, 1 / 3, (left + 30) / 120, 2 / 3)]
    return boxed(
        *boxes,
        image=encode(photo, "PNG"),
        segmentation=encode(mask, "PNG"),
        object__class__text=[b"speck", b"thing"],
        object__keypoint__x=[0.005, (left + 15) / 120],
        object__keypoint__y=[0.005, 0.5],
    )


def fields_of(**options):
    return {
        "image": unspool.image("image/encoded", **CROP, **options),
        "target": unspool.image("image/segmentation", size=CROP["size"], channels=None),
        "boxes": unspool.boxes("image/object/bbox", like="image", along=["names", "points"]),
        "names": "image/object/class/text",
        "points": unspool.keypoints("image/object/keypoint", like="image", swap=()),
    }


def edges(frame):
    """Of each box on the page, as fractions of its picture."""
    script = """it => [...it.querySelectorAll(".box")].map(box => {
        const [own, all] = [box, it].map(element => element.getBoundingClientRect());
        const x = at => (at - all.left) / all.width, y = at => (at - all.top) / all.height;
        return [x(own.left), y(own.top), x(own.right), y(own.bottom)];
    })"""
    return np.array(frame.evaluate(script))


def test_declared_pictures_and_boxes(serve, write, tmp_path):
    path = write([example({"x": tagged(draw(20, 30), "JPEG", 6), "b": [1, 2, 9, 9]})])
    image = {"source": "x", "encoding": "image", "channels": 3}
    fields = {
        "upright": image | {"upright": True},
        "planes": image | {"size": [8, 6], "fit": "pad", "layout": "chw", "mean": 0.5},
        "b": {"encoding": "boxes", "like": "upright", "order": "xyxy", "relative": False},
    }
    (tmp_path / "schema.json").write_text(json.dumps(fields))
    found = serve(path, "--schema", tmp_path / "schema.json").json("record", at=0)["fields"]
    sizes = [(it["figure"]["height"], it["figure"]["width"]) for it in found[:2]]
    assert sizes == [(30, 20), (8, 6)]
    assert found[2]["name"] == "b" and "error" not in found[2]


@pytest.mark.parametrize(
    "options", [{}, {"layout": "chw", **IMAGENET}], ids=["plain", "normalised"]
)
def test_the_crop_with_its_moved_boxes_points_and_mask(look, write, options):
    path = write([scene(number) for number in range(4)])
    wanted = unspool.open(path, fields_of()).indexed(seed=0)
    page = look(*declare(path, fields_of(**options)))
    for number in range(4):
        record, tile = wanted[number], page.locator(".tile .frame").nth(number)
        boxes = record["boxes"] / [64, 48, 64, 48]
        expect(tile.locator(".box")).to_have_text([name.decode() for name in record["names"]])
        expect(tile.locator(".layer")).to_have_count(1)
        assert edges(tile) == pytest.approx(boxes, abs=0.005)
        assert (
            abs(page.server.picture(at=number, field="image") - record["image"].astype(int)).max()
            <= 1
        )
        [marks] = page.server.json("record", at=number)["fields"][0]["figure"]["marks"]
        seen = record["points"][record["points"][:, 2] > 0, :2] / [64, 48]
        assert np.ravel([it[:2] for it in marks["points"]]) == pytest.approx(seen.ravel(), abs=1e-4)
    page.get_by_role("link", name="Record 3").click()
    stage = page.locator(".stage .frame")
    expect(page.locator(".stage .under")).to_contain_text("64 × 48")  # noqa: RUF001
    assert edges(stage) == pytest.approx(boxes, abs=0.005)
    stage.locator(".box, svg").evaluate_all("all => all.forEach(it => it.remove())")
    with_mask = screenshot(stage)
    page.get_by_role("button", name="Boxes", exact=True).click()
    is_tinted = abs(screenshot(stage) - with_mask).max(axis=2) > 10
    rows, columns = (((np.arange(n) + 0.5) * is_tinted.shape[1] / 64).astype(int) for n in (48, 64))
    assert np.array_equal(is_tinted[np.ix_(rows, columns)], record["target"][..., 0] == 7)


def test_rows_of_dropped_boxes_are_gone_everywhere_and_a_download_is_as_stored(serve, write):
    path = write([scene(0)])
    server = serve(*declare(path, fields_of()))
    for show in ["image", ""]:
        assert dict(server.tiles([0], show=show)[0]["lines"])["names"] == '["thing"]'
    [stored] = unspool.open(path, decode=False)
    assert server.get("stored", at=0, field="image").body == stored["image/encoded"]


def test_before_the_index_a_record_has_one_crop(serve, write, endless):
    path = write([scene(0), scene(1)])
    fields = {name: fields_of()[name] for name in ["image", "target"]}
    server = serve(path, endless, *declare(path, fields)[1:])
    first, _, again = (server.picture(at=at, field="image") for at in (0, 1, 0))
    assert server.json("about")["count"] is None and np.array_equal(first, again)


def test_boxes_follow_the_frames_of_a_film(look, write):
    boxes = [[10.0 + 50 * n, 20.0, 40.0 + 50 * n, 60.0] for n in range(3)]
    path = write([example({"id": 1}, {"video": [[GREY]] * 3, "box": boxes})])
    fields = {
        "video": unspool.steps(unspool.image("video", size=(50, 100))),
        "box": unspool.steps(unspool.boxes("box", like="video", order="xyxy", relative=False)),
    }
    page = look(*declare(path, fields), address="?record=0")
    page.get_by_role("button", name="Frame 2").click()
    expect(page.locator(".stage .box")).to_have_attribute("style", re.compile("left: 55"))
    assert_box_at(page.locator(".stage .frame"), np.array(boxes[2]) / [200, 100, 200, 100])


def test_boxes_that_follow_no_image_lie_on_the_stored_one(look, write):
    fields = {"image": "image/encoded", "boxes": unspool.boxes("image/object/bbox", like=None)}
    page = look(*declare(write([boxed(BOX)]), fields))
    assert_box_at(page.locator(".tile .frame"), BOX)
