"""nginx on loopback, with or without a delay, and a count of the bytes that it sends."""

from __future__ import annotations

import contextlib
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

DELAY_SECONDS = 0.05
CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 1024; }}
http {{
    log_format sent $bytes_sent;
    access_log sent.log sent;
    client_body_temp_path temporary;
    proxy_temp_path temporary;
    fastcgi_temp_path temporary;
    uwsgi_temp_path temporary;
    scgi_temp_path temporary;
    sendfile on;
    server {{
        listen 127.0.0.1:{port};
        root {root};
        location /slow/ {{ alias {root}/; auth_request /delay; }}
        location = /delay {{ internal; proxy_pass http://127.0.0.1:{delay_port}; }}
    }}
}}
"""


class Delay(BaseHTTPRequestHandler):
    """nginx asks this before it answers, so that the bytes do not pass through Python."""

    def do_GET(self) -> None:
        time.sleep(DELAY_SECONDS)
        self.send_response_only(204)
        self.end_headers()


class DelayServer(ThreadingHTTPServer):
    request_queue_size = 256


@dataclass(frozen=True)
class Server:
    url: str
    root: Path
    log: Path

    def urls(self, files: list[Path], delayed: bool = False) -> list[str]:
        return [f"{self.url}{'/slow' * delayed}/{file.relative_to(self.root)}" for file in files]

    def sent(self) -> int:
        """Headers too."""
        return sum(map(int, self.log.read_text().split()))


@contextlib.contextmanager
def serving(root: Path) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as home, DelayServer(("127.0.0.1", 0), Delay) as delay:
        threading.Thread(target=delay.serve_forever, daemon=True).start()
        text = CONFIGURATION.format(port=port, root=root, delay_port=delay.server_port)
        Path(home, "nginx.conf").write_text(text)
        program = shutil.which("nginx") or "/usr/sbin/nginx"
        with subprocess.Popen([program, "-p", home, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
            try:
                while not Path(home, "nginx.pid").exists() and nginx.poll() is None:
                    time.sleep(0.02)
                yield Server(f"http://127.0.0.1:{port}", root, Path(home, "sent.log"))
            finally:
                nginx.terminate()
                delay.shutdown()
