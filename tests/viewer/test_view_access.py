"""Whom the server of `unspool view` answers, and that data stays data."""

import contextlib
import json
import os
import socket
import time

import numpy as np
import pytest

import packs
import tars
from command import run
from helpers import TIMEOUT, numbered
from viewing import (
    BOX,
    SAMPLES,
    SCRIPT,
    boxed,
    expect,
    ids,
    tunnel,
)

HTML = b"<html><script>alert(1)</script></html>"
SVG = b'<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>'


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
