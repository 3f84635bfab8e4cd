"""Start `unspool view` on loopback, and look at it with Chromium or with plain requests."""

import contextlib
import http.client
import io
import json
import select
import socket
import socketserver
import subprocess
import threading
import time
from urllib.parse import urlencode, urlsplit

import numpy as np
import pytest
from PIL import Image

import tars
from helpers import COMMAND, ROOT, TIMEOUT, example
from pictures import encode
from servers import program

SAMPLES = ROOT / "samples"
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
BOX = (0.1, 0.3, 0.45, 0.8)
SCRIPT = "<script>document.title='run'</script><img src=x onerror=\"document.title='run'\">"
GREY = encode(np.full((100, 200, 3), 60, "uint8"), "PNG")


class Server:
    def __init__(self, *arguments, opens=False, **options):
        command = [COMMAND, "view", *([] if opens else ["--no-open"]), *map(str, arguments)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)
        self.printed = self.process.stdout.readline().strip()
        assert self.printed, "it ended without listening"
        self.url, _, self.token = self.printed.partition("?token=")
        self.port, self.cookie = urlsplit(self.url).port, ""
        self.cookie = self.request(f"/?token={self.token}").getheader("Set-Cookie").split(";")[0]

    def stop(self):
        self.process.kill()
        self.process.communicate()

    def request(self, target, headers=(), method="GET"):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)
        connection.request(method, target, headers={"Cookie": self.cookie} | dict(headers))
        response = connection.getresponse()
        response.body = response.read()
        connection.close()
        return response

    def get(self, route, **query):
        return self.request(f"/api/{route}?{urlencode(query, doseq=True)}")

    def json(self, route, **query):
        """The answer, once it waits neither for the index nor for a scan."""
        deadline = time.monotonic() + TIMEOUT
        while time.monotonic() < deadline:
            response = self.get(route, **query)
            answer = json.loads(response.body)
            assert response.status in (200, 202), answer
            if response.status == 200 and (not isinstance(answer, dict) or answer.get("done", 1)):
                return answer
            time.sleep(0.02)
        raise TimeoutError(route)

    def tiles(self, numbers, **query):
        return self.json("tiles", nth=",".join(map(str, numbers)), **query)["tiles"]

    def picture(self, **query):
        response = self.get("picture", **query)
        assert response.status == 200, response.body
        return np.asarray(Image.open(io.BytesIO(response.body)))


@pytest.fixture
def serve():
    servers = []

    def serve(*arguments, **options):
        servers.append(Server(*arguments, **options))
        return servers[-1]

    yield serve
    for server in servers:
        server.stop()


def expect(locator):
    """Playwright's, imported late so that the quick tests of a file need no Playwright."""
    from playwright.sync_api import expect

    return expect(locator)


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import expect, sync_playwright

    chromium = program("chromium")
    expect.set_options(timeout=TIMEOUT * 1000 / 2)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def look(browser, serve):
    """Open a source's page. The test fails if a script does, or if anything else is asked."""
    faults, servers = [], []
    with browser.new_page(viewport={"width": 1280, "height": 800}) as page:

        def check(request):
            if not request.url.startswith(("data:", *(server.url for server in servers))):
                faults.append(request.url)

        def look(*arguments, address=""):
            servers.append(serve(*arguments))
            page.goto(servers[-1].printed + address.replace("?", "&", 1))
            page.server = servers[-1]
            return page

        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line))
        page.on("request", check)
        yield look
    assert not faults


@contextlib.contextmanager
def tunnel(port):
    """The address of another port that leads to this one, as after `ssh -L`."""

    class Forward(socketserver.BaseRequestHandler):
        def handle(self):
            near = self.request
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as far:
                while data := (ready := select.select([near, far], [], [])[0][0]).recv(1 << 16):
                    (far if ready is near else near).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forward) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://localhost:{server.server_address[1]}/"
        finally:
            server.shutdown()


def screenshot(locator):
    """The RGB pixels of an element, once its pictures are there."""
    locator.evaluate("it => Promise.all([...it.querySelectorAll('img')].map(i => i.decode()))")
    return np.asarray(Image.open(io.BytesIO(locator.screenshot())).convert("RGB")).astype(int)


def boxed(*boxes, image=GREY, **more):
    """A record of the Object Detection API. A box is xmin, ymin, xmax and ymax."""
    sides = zip(["xmin", "ymin", "xmax", "ymax"], zip(*boxes, strict=True), strict=False)
    features = {f"image/object/bbox/{side}": list(values) for side, values in sides}
    named = {f"image/{name.replace('__', '/')}": value for name, value in more.items()}
    return example({"image/encoded": image} | features | named)


def ids(tiles):
    return [(tile["position"], dict(tile["lines"]).get("id")) for tile in tiles]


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


def sample(folder, **members):
    """A shard with one sample. An array becomes `NAME.npy`, and any other name is an extension."""
    files = [
        (f"a.{name}.npy", tars.npy(value))
        if isinstance(value, np.ndarray)
        else (f"a.{name}", value)
        for name, value in members.items()
    ]
    return tars.shard(folder, files)


def lines_of(records):
    """JSON Lines."""
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def row(page, name):
    """A field of the open record, or of the schema."""
    return page.locator(f"[data-name='{name}']")


def point_at(page, locator, x, y=0.5):
    """Move the mouse to a place in an element, given as fractions of it."""
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])


def hold(page, pattern):
    """Keep the requests that match from the server, and give the list of them."""
    held = []
    page.route(pattern, lambda route: held.append(route))
    return held
