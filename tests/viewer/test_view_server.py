"""What the server of `unspool view` answers, and to whom."""

# ruff: noqa: F811

import io
import json
import os
import socket
import subprocess
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import packs
import tars
from command import run
from helpers import TIMEOUT, example, frames, numbered, offset_of, read
from pictures import draw, encode, tagged
from viewing import GREY, SAMPLES, boxed, serve  # noqa: F401

HTML = b"<html><script>alert(1)</script></html>"
SVG = b'<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>'


def ids(tiles):
    return [(tile["position"], dict(tile["lines"]).get("id")) for tile in tiles]


def test_only_its_own_names_and_its_own_page_are_answered(serve, write):
    server = serve(write(numbered(0, 3)))
    assert server.url.startswith("http://127.0.0.1:")
    for host in [f"localhost:{server.port}", "LOCALHOST:8000", "127.0.0.1", "[::1]:80"]:
        assert server.request("/api/about", {"Host": host}).status == 200
    for host in [
        "example.org",
        "localhost.example.org",
        "127.0.0.1.example.org:80",
        "192.0.2.1",
        "",
    ]:
        for target in ["/", "/api/about"]:
            assert server.request(target, {"Host": host}).status == 403
    assert server.request("/api/about", {"Sec-Fetch-Site": "cross-site"}).status == 403
    assert server.request("/", {"Sec-Fetch-Site": "cross-site"}).status == 200
    assert server.request("/api/about", method="DELETE").status == 405


def test_nothing_of_the_data_is_served_without_the_token(serve, write):
    server, other = serve(write(numbered(0, 3))), serve(write(packs.saved(np.savez, w=1), "p.npz"))
    assert server.token != other.token
    for cookie in ["", "unspool-1=", server.cookie[:-1], other.cookie]:
        for route in ["about", "tiles?nth=0", "record?at=0", "stored?at=0", "fields", "search"]:
            response = server.request(f"/api/{route}", {"Cookie": cookie})
            assert response.status == 403 and b"token" in response.body
    assert other.request("/api/tensor?nth=0", {"Cookie": ""}).status == 403
    for token in ["", server.token[:-1], other.token]:
        assert server.request(f"/?token={token}").getheader("Set-Cookie") is None
    many = f"a=\xff; {other.cookie}; {server.cookie}; b"
    assert server.request("/api/about", {"Cookie": many}).status == 200
    led = server.request(f"/?at=2&token={server.token}&is=a%0D%0Ab:+c")
    assert led.getheader("Location") == "/?at=2&is=a%0D%0Ab%3A+c"
    assert "HttpOnly" in led.getheader("Set-Cookie")


def test_nothing_but_the_opened_data_is_served(serve, write, tmp_path):
    (tmp_path / "notes.txt").write_text("private")
    server = serve(write(numbered(0, 3)), "--limit", 2)
    for target in ["/notes.txt", "/../notes.txt", f"/{tmp_path}/notes.txt", "/data.tfrecord"]:
        assert server.request(target).status == 404
    assert server.get("stored", at=0, field="../notes.txt").status == 404
    assert ids(server.tiles(range(5))) == [(0, "0"), (1, "1")]
    assert [server.get(route, at=2).status for route in ["record", "stored"]] == [404, 404]


@pytest.mark.parametrize(
    "target",
    [
        "tiles?nth=x",
        "tiles?nth=" + "1," * 300,
        "tiles?nth=0&field=nope&is=1",
        "record?at=-1",
        f"record?at={2**64 - 1}",
        "picture?at=0&field=id",
        "values?at=0&field=nope",
        "audio?at=0&field=id",
    ],
    ids=lambda target: target[:30],
)
def test_a_wrong_question_gets_an_error(serve, write, target):
    server = serve(write(numbered(0, 3)))
    response = server.request(f"/api/{target}")
    assert response.status in (400, 404) and json.loads(response.body)["error"]


def test_stored_markup_is_only_ever_a_download(serve, tmp_path):
    members = [("a.html", HTML), ("a.svg", SVG), ('a.x"\r\ny: z', b"odd")]
    server = serve(tars.shard(tmp_path, members))
    for name, content in members:
        response = server.get("stored", at=0, field=name[2:])
        assert response.body == content and response.getheader("y") is None
        assert response.getheader("Content-Type") == "application/octet-stream"
        assert response.getheader("Content-Disposition").startswith("attachment;")
        assert response.getheader("Content-Disposition").endswith('.bin"')
        assert response.getheader("X-Content-Type-Options") == "nosniff"
        for route in ["picture", "audio"]:
            refused = server.get(route, at=0, field=name[2:])
            assert refused.status >= 400 and content not in refused.body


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


def test_values_come_whole_and_exact(serve, write):
    numbers, text = [2**63 - 1 - n for n in range(1300)], "é" + "жx" * 30_000
    server = serve(write([example({"numbers": numbers, "text": text.encode()})]))

    def portions(field, start=0):
        portion = server.json("values", at=0, field=field, **{"from": start})
        return [portion, *(portions(field, portion["next"]) if portion["next"] else [])]

    assert [int(item) for portion in portions("numbers") for item in portion["items"]] == numbers
    assert "".join(portion["text"] for portion in portions("text")) == text


def test_search_looks_into_lists_across_files_and_past_damage(serve, write, tmp_path):
    def payloads(start):
        return [
            example({"id": n, "tags": [n % 5, n % 7], "x": n % 2 / 10})
            for n in range(start, start + 100)
        ]

    damaged = bytearray(frames(payloads(0)))
    damaged[offset_of(payloads(0), 3) + 14] ^= 1
    write(bytes(damaged), "set/a.tfrecord"), write(payloads(100), "set/b.tfrecord")
    query = {"field": ["tags", "x", "tags"], "is": ["3", "0.1", "6"]}
    wanted = [n for n in range(200) if {3, 6} & {n % 5, n % 7} and n % 2 and n != 3]
    server = serve(tmp_path / "set")
    assert server.json("search", **query)["count"] == len(wanted)
    assert ids(server.tiles(range(200), **query)) == [(n, str(n)) for n in wanted]
    server = serve(tmp_path / "set", "--where", "id=13", "--where", "id=14", "--where", "id=153")
    assert server.json("search", **query)["count"] == 2
    assert ids(server.tiles(range(9), **query)) == [(0, "13"), (2, "153")]
    assert server.json("fields")["records"] == 3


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


@pytest.mark.slow
def test_fields_of_a_sample_and_of_all(serve, late_surprise):
    path, name, _ = late_surprise
    server = serve(path)
    server.tiles([1099])
    assert server.json("fields")["records"] < 1100
    whole = {field["name"]: field for field in server.json("fields", all="true")["fields"]}
    assert whole[name]["missing"] == (1099 if name == "new" else 0)
    numbers = whole["id"]["numbers"]
    edges = numbers["start"] + numbers["width"] * np.arange(len(numbers["counts"]) + 1)
    assert numbers["counts"] == np.histogram(np.arange(1100), edges)[0].tolist()


def test_odd_boxes_are_drawn_as_stored_and_named(serve, write):
    payloads = [
        boxed((0.5, 0.2, 0.25, 0.4), (10.0, 20.0, 50.0, 60.0)),
        boxed((0.1, 0.1, 0.2, 0.2), object__bbox__xmax=[0.2, 0.3]),
    ]
    odd, uneven = (tile["marks"] for tile in serve(write(payloads)).tiles([0, 1]))
    assert [box["edges"] for box in odd["boxes"]] == [[0.5, 0.2, 0.25, 0.4], [10, 20, 50, 60]]
    assert odd["warnings"] == [
        "1 mark with a minimum above its maximum",
        "1 mark outside the picture",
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


def test_a_lone_entry_of_a_wide_sparse_step_stays_in_sight(serve, write):
    server = serve(write(b"0 |w 17:1\n0 |w 999999:1\n", "wide.ctf"))
    shown = server.picture(at=0, field="w", side=64)[..., 3] > 0
    assert np.argwhere(shown).tolist() == [[0, 0], [7, 1]]


def test_one_value_that_is_no_image_does_not_hide_the_others(serve, write):
    payloads = [example({"image/encoded": image}) for image in [GREY, b"404 Not Found", GREY]]
    tiles = serve(write(payloads)).tiles(range(3))
    assert [tile.get("figure", {}).get("width") for tile in tiles] == [200, None, 200]


def test_a_damaged_member_costs_only_its_field(serve, tmp_path):
    members = [("a.json", b"{}"), ("a.txt", b"one"), ("b.json", b"{oops"), ("b.txt", b"two")]
    record = serve(tars.shard(tmp_path, members)).json("record", at=1)
    fields = {field["name"]: field for field in record["fields"]}
    assert fields["txt"]["summary"] == "two" and "JSON" in fields["json"]["error"]


def test_parquet_a_pipe_and_an_empty_file(serve, write):
    table = pa.table({"id": range(500), "image": [GREY] * 500})
    pq.write_table(table, file := io.BytesIO(), row_group_size=64)
    [tile] = serve(write(file.getvalue(), "table.parquet")).tiles([321])
    assert ids([tile]) == [(321, "321")] and tile["figure"]["width"] == 200
    with subprocess.Popen(["cat", write(numbered(0, 900))], stdout=subprocess.PIPE) as pipe:
        assert ids(serve("-", stdin=pipe.stdout).tiles([899])) == [(899, "899")]
    assert serve(write([], "empty.tfrecord")).tiles(range(24)) == []


def test_tensors_of_a_pack(serve, write):
    weights = np.random.default_rng(0).normal(size=600_000).astype(">f4")
    weights[5] = np.inf
    server = serve(write(packs.saved(np.savez_compressed, w=weights, s=np.array(["a"])), "p.npz"))
    seen, finite = server.json("tensor", nth=0), weights[np.isfinite(weights)].astype(float)
    assert (seen["min"], seen["max"], seen["not_finite"]) == (finite.min(), finite.max(), 1)
    edges = seen["start"] + seen["width"] * np.arange(len(seen["counts"]) + 1)
    assert seen["counts"] == np.histogram(finite, edges)[0].tolist()
    assert server.json("tensor", nth=1) is None


def test_it_ends_with_a_message_if_it_cannot_start(write, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = [write(numbered(0, 1)), "--no-open", "--port", taken.getsockname()[1]]
        assert "Choose another with --port" in run("view", *arguments, status=1)[1]
    assert "absent" in run("view", tmp_path / "absent", "--no-open", status=1)[1]


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="stands in for xdg-open")
def test_it_opens_the_browser_with_a_token_that_works_once(serve, tmp_path):
    (opener := tmp_path / "xdg-open").write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    opener.chmod(0o755)
    variables, opened = os.environ | {"PATH": str(tmp_path)}, tmp_path / "opened"
    server = serve(SAMPLES / "reviews.tfrecord", opens=True, env=variables)
    deadline = time.monotonic() + TIMEOUT
    while not (opened.exists() and opened.read_text()) and time.monotonic() < deadline:
        time.sleep(0.02)
    url, _, query = opened.read_text().strip().partition("?")
    assert url == server.url and server.token not in query
    assert server.request(f"/?{query}").getheader("Set-Cookie").startswith(server.cookie)
    assert server.request(f"/?{query}").getheader("Set-Cookie") is None
