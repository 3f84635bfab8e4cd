"""Real servers on loopback, nginx and rclone's S3, and a proxy that makes trouble."""

import contextlib
import http.client
import os
import random
import shutil
import socket
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from helpers import ROOT, TIMEOUT

KEY, SECRET = "tester", "s3cr3t-of-the-tester"
LINK_SECRET = "salt"
# Seconds for which rclone trusts its list of a folder. At 0 its timers spin and starve requests.
FOLDER_CACHE = 0.005
NGINX = """
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {{ worker_connections 1024; }}
http {{
    access_log off;
    client_body_temp_path temporary;
    proxy_temp_path temporary;
    fastcgi_temp_path temporary;
    uwsgi_temp_path temporary;
    scgi_temp_path temporary;
    sendfile on;
    server {{
        listen 127.0.0.1:{port};
        listen 127.0.0.1:{tls_port} ssl;
        ssl_certificate server.pem;
        ssl_certificate_key server.key;
        root {root};
        location /no-ranges/ {{ alias {root}/; max_ranges 0; }}
        # The filter changes nothing, but drops the length, the ETag and the date.
        location /no-length/ {{ alias {root}/; sub_filter_types *; sub_filter "{nothing}" ""; }}
        location /signed/ {{
            alias {root}/;
            secure_link $arg_Signature,$arg_Expires;
            secure_link_md5 "$secure_link_expires$uri {secret}";
            if ($secure_link != "1") {{ return 403; }}
        }}
    }}
}}
"""


def program(name):
    """Skip the test if it is not installed; in CI, fail."""
    assert "QUICK_TESTS" not in os.environ, f"{name} is not for quick tests: mark needs_program"
    folders = [os.environ["PATH"], ROOT / ".tools" / "bin", "/usr/sbin"]
    if found := shutil.which(name, path=os.pathsep.join(map(str, folders))):
        return found
    return (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is absent")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def running(command, port, log):
    with log.open("w") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + TIMEOUT
        while True:
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.02)
        yield
    finally:
        process.kill()
        process.wait()


@dataclass
class Nginx:
    url: str
    tls_url: str
    certificate: Path


@contextlib.contextmanager
def nginx(home, root):
    port, tls_port = free_port(), free_port()
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    command = f"{request} {extensions} -keyout server.key -out server.pem".split()
    subprocess.run([program("openssl"), *command], cwd=home, check=True, capture_output=True)
    values = {"port": port, "tls_port": tls_port, "root": root, "secret": LINK_SECRET}
    (home / "nginx.conf").write_text(NGINX.format(nothing="in no file of the tests", **values))
    command = [program("nginx"), "-p", home, "-c", "nginx.conf", "-e", "stderr"]
    with running(command, port, home / "log"):
        yield Nginx(
            f"http://127.0.0.1:{port}", f"https://127.0.0.1:{tls_port}", home / "server.pem"
        )


@contextlib.contextmanager
def s3(home, root, signed=True):
    """Each folder in `root` is a bucket. A request sees all that was written there before it."""
    port = free_port()
    command = [program("rclone"), "serve", "s3", root, "--addr", f"127.0.0.1:{port}"]
    command += ["--config", home / "none", "--cache-dir", home]
    command += ["--dir-cache-time", f"{FOLDER_CACHE}s"]
    command += ["--auth-key", f"{KEY},{SECRET}"] if signed else []
    with running(command, port, home / "log"), Proxy(f"http://127.0.0.1:{port}") as proxy:
        proxy.before = lambda request: proxy.reset() or time.sleep(FOLDER_CACHE)
        yield proxy.url


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes


class Server(ThreadingHTTPServer):
    """Answers with `answer(request)`: a status, headers and a body. It keeps the requests."""

    request_queue_size = 256

    def __init__(self, answer=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answer = answer or self.answer
        self.requests, self.sent, self.lock = [], 0, threading.Lock()
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *arguments):
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(*arguments)

    def cut(self, request, body):
        """How much of the body is sent before the connection is closed; None for all."""
        return None

    def reset(self):
        self.requests, self.sent = [], 0


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body)
        self.server.requests.append(request)
        status, headers, body = self.server.answer(request)
        headers = {name.title(): value for name, value in headers.items()}
        cut = self.server.cut(request, body)
        with self.server.lock:
            self.server.sent += len(body[:cut])
        if "Transfer-Encoding" in headers:
            body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body) if body else b"0\r\n\r\n"
        else:
            headers.setdefault("Content-Length", len(body))
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body[:cut])
        if cut is not None:
            self.close_connection = True
            if getattr(self.server, "stalls", False):
                self.server.closing.wait(TIMEOUT)

    do_GET = do_PUT = do_POST = do_DELETE = do_HEAD = serve

    def log_message(self, *_):
        pass


class Proxy(Server):
    """Passes requests on as they are, so that signatures hold.

    `before(request)` may answer in the server's place. `refusals` and `cuts` are the shares of
    requests that get a 503 or part of a body, after which it `stalls` or hangs up.
    """

    def __init__(self, upstream):
        self.upstream, self.random = urlsplit(upstream).netloc, random.Random(0)
        self.before = lambda request: None
        self.refusals = self.cuts = self.troubles = 0
        self.stalls = False
        super().__init__()

    def chance(self, share):
        with self.lock:
            happens = self.random.random() < share
            self.troubles += happens
        return happens

    def answer(self, request):
        if self.chance(self.refusals):
            return 503, {}, b""
        if answer := self.before(request):
            return answer
        with contextlib.closing(http.client.HTTPConnection(self.upstream)) as connection:
            connection.request(request.method, request.path, request.body, dict(request.headers))
            response = connection.getresponse()
            return response.status, dict(response.getheaders()), response.read()

    def cut(self, request, body):
        return self.random.randrange(len(body)) if body and self.chance(self.cuts) else None
