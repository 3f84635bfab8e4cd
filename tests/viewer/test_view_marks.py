"""Boxes, points and touches in the viewer."""

import itertools
import json

import numpy as np
import pytest
from PIL import Image

import unspool
from helpers import example
from pictures import encode
from viewing import BOX, GREY, SAMPLES, assert_box_at, boxed, expect, marked, point_at, screenshot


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


def test_odd_boxes_are_drawn_as_stored_and_named(serve, write):
    payloads = [
        boxed((0.5, 0.2, 0.25, 0.4), (10.0, 20.0, 50.0, 60.0)),
        boxed((0.1, 0.1, 0.2, 0.2), object__bbox__xmax=[0.2, 0.3]),
    ]
    odd, uneven = (tile["marks"] for tile in serve(write(payloads)).tiles([0, 1]))
    assert [box["edges"] for box in odd["boxes"]] == [[0.5, 0.2, 0.25, 0.4], [10, 20, 50, 60]]
    assert odd["warnings"] == [
        "1 mark with a minimum above its maximum",
        "1 mark outside the image",
    ]
    assert "differ in length" in uneven["warnings"][0]


@pytest.mark.parametrize(
    ("order", "stored"),
    [
        ("REL_YXYX", [0.3, 0.1, 0.8, 0.45]),
        ("REL_XYXY", [0.1, 0.3, 0.45, 0.8]),
        ("XYWH", [20, 30, 70, 50]),
    ],
)
def test_tfds_boxes_follow_their_format_and_class_names(serve, tmp_path, order, stored):
    import tfds_oracle
    from tfds_oracle import features

    box, label = features.BBoxFeature(bbox_format=order), features.ClassLabel(names=["cat", "dog"])
    spec = {"image": features.Image(), "faces": features.Sequence({"area": box, "label": label})}
    top = features.FeaturesDict(spec)
    payload = example({"image": GREY, "faces/area": [float(n) for n in stored], "faces/label": [1]})
    top.save_config(str(tfds_oracle.write_shards(tmp_path / "toy", {"train": [[payload]]})))
    server = serve(tmp_path / "toy")
    [tile] = server.tiles([0])
    assert tile["marks"]["boxes"] == [
        {"edges": [0.1, 0.3, 0.45, 0.8], "label": "dog", "odd": False}
    ]
    assert server.json("search", field="faces/label", **{"is": "dog"})["count"] == 1


def test_tfds_boxes_in_the_older_form_of_features(serve, tmp_path):
    import tfds_oracle

    payload = example({"image": GREY, "area": [0.3, 0.1, 0.8, 0.45]})
    folder = tfds_oracle.write_shards(tmp_path / "toy", {"train": [[payload]]})
    module = "tensorflow_datasets.core.features"
    box = {"type": f"{module}.bounding_boxes.BBoxFeature", "content": {}}
    top = {"type": f"{module}.features_dict.FeaturesDict", "content": {"area": box}}
    (folder / "features.json").write_text(json.dumps(top))
    [tile] = serve(tmp_path / "toy").tiles([0])
    assert [box["edges"] for box in tile["marks"]["boxes"]] == [[0.1, 0.3, 0.45, 0.8]]


def touched(look, write, touch, lift):
    features = {"results/yx_touch": touch, "results/yx_lift": lift}
    return look(write([example({"image/encoded": GREY} | features)]))


def test_a_swipe_that_leaves_the_screen_is_drawn_and_flagged(look, write):
    page = touched(look, write, [0.5, 0.5], [0.5, 1.3])
    page.get_by_title("1 mark outside the image").click()
    expect(page.locator(".stage .error")).to_have_text("1 mark outside the image")
    edges, sides = marked(page.locator(".stage .frame"))
    assert edges[2] >= sides[2] - 3 and edges[0] == pytest.approx(sides[0] / 2, abs=30)


def test_a_tap_beyond_the_screen_is_drawn_at_its_edge_and_flagged(look, write):
    page = touched(look, write, [0.25, -0.4], [0.25, -0.4])
    page.get_by_role("link", name="Record 0").click()
    expect(page.locator(".stage .error")).to_have_text("1 mark outside the image")
    edges, sides = marked(page.locator(".stage .frame"))
    assert edges[0] <= 3 and (edges[1] + edges[3]) / 2 == pytest.approx(sides[1] / 4, abs=2)


def test_an_action_that_is_no_touch_has_no_mark(serve, write):
    features = {"results/yx_touch": [-1.0, -1.0], "results/yx_lift": [-1.0, -1.0]}
    assert (
        serve(write([example({"image/encoded": GREY} | features)])).tiles([0])[0]["marks"] is None
    )


def shown_labels(frame):
    """The edges of each label that can be seen, none of which may be cut."""
    script = """it => [...it.querySelectorAll(".box span")]
        .filter(label => label.checkVisibility({visibilityProperty: true}))
        .map(label => [label.getBoundingClientRect(), label.scrollWidth > label.clientWidth])"""
    expect(frame.locator(".placed").first).to_be_attached()
    outer, labels = frame.evaluate("it => it.getBoundingClientRect()"), frame.evaluate(script)
    for label, is_cut in labels:
        assert not is_cut
        assert all(label[side] >= outer[side] - 0.1 for side in ["left", "top"])
        assert all(label[side] <= outer[side] + 0.1 for side in ["right", "bottom"])
    for (a, _), (b, _) in itertools.combinations(labels, 2):
        across = min(a["right"], b["right"]) - max(a["left"], b["left"])
        down = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
        assert min(across, down) <= 0.1
    return labels


def test_labels_are_whole_and_apart(look, write):
    boxes = [(0.97, 0.0, 1.0, 0.1), (0.0, 0.95, 0.02, 1.0), *[(0.3, 0.3, 0.6, 0.7)] * 3]
    labels = [f"object {n}".encode() for n in range(67, 72)]
    page = look(write([boxed(*boxes, object__class__text=labels)]))
    assert len(shown_labels(page.locator(".tile .frame"))) == 5
    page.get_by_role("link", name="Record 0").click()
    assert len(shown_labels(page.locator(".stage .frame"))) == 5


def test_a_label_without_room_shows_under_the_mouse(look, write):
    boxes = [*[(0.4, 0.4, 0.5, 0.5)] * 20, (0.44, 0.44, 0.46, 0.46)]
    labels = [f"a long name {n}".encode() for n in range(21)]
    page = look(write([boxed(*boxes, object__class__text=labels)]), address="?record=0")
    assert len(shown_labels(page.locator(".stage .frame"))) < 21
    expect(page.locator(".box span").last).to_be_hidden()
    point_at(page, page.locator(".stage .frame"), 0.45, 0.45)
    expect(page.locator(".box span").last).to_be_visible()
