"""What can be had of the Hugging Face Hub and of Azure on loopback, after their documentation."""

import base64
import hashlib
import json
import re
import time
from urllib.parse import parse_qsl, quote, unquote, urlsplit
from xml.sax.saxutils import escape

from servers import LINK_SECRET, Server

DATE = "Mon, 01 Jan 2024 00:00:00 GMT"


def signed(server, path, seconds=3600):
    """A link that nginx checks."""
    expires = int(time.time()) + seconds
    digest = hashlib.md5(f"{expires}/signed/{path} {LINK_SECRET}".encode()).digest()
    signature = base64.urlsafe_b64encode(digest).decode().rstrip("=")
    return f"{server}/signed/{quote(path)}?Expires={expires}&Signature={signature}"


class Hub(Server):
    """The dataset me/data, whose revisions are folders. Files are signed links to `files`."""

    def __init__(self, root, revisions, files, token=None):
        self.root, self.revisions, self.files, self.token = root, revisions, files, token
        super().__init__()

    def answer(self, request):
        url = urlsplit(request.path)
        match = re.fullmatch(r"(?:/api)?/datasets/me/data/(tree|resolve)/([^/]+)/?(.*)", url.path)
        if not match or (self.token and request.headers["Authorization"] != f"Bearer {self.token}"):
            return 401, {"X-Error-Code": "GatedRepo"}, b""
        top = self.revisions[unquote(match[2])]
        path, query = top / unquote(match[3]), dict(parse_qsl(url.query))
        if match[1] == "resolve" and path.is_file():
            return 302, {"Location": signed(self.files, str(path.relative_to(self.root)))}, b""
        if match[1] == "resolve" or not path.is_dir():
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        found = sorted(path.rglob("*") if query.get("recursive") else path.iterdir())
        start, headers = int(query.get("cursor", 0)), {}
        if start + 2 < len(found):
            rest = f"cursor={start + 2}" + "&recursive=true" * ("recursive" in query)
            headers["Link"] = f'<{self.url}{url.path}?{rest}>; rel="next"'
        page = [
            {
                "type": "directory" if entry.is_dir() else "file",
                "size": 0 if entry.is_dir() else entry.stat().st_size,
                "path": str(entry.relative_to(top)),
            }
            for entry in found[start : start + 2]
        ]
        return 200, headers, json.dumps(page).encode()


class Azure(Server):
    """The container "box", with `blobs` in it. It wants the SAS token `sig=open`."""

    def __init__(self):
        self.blobs, self.blocks = {}, {}
        super().__init__()

    def answer(self, request):
        url = urlsplit(request.path)
        name, query = unquote(url.path).removeprefix("/box").strip("/"), dict(parse_qsl(url.query))
        if query.get("sig") != "open":
            return 403, {}, b"<Error><Code>AuthenticationFailed</Code></Error>"
        if query.get("comp") == "list":
            return 200, {}, self.listing(query.get("prefix", ""), "delimiter" in query).encode()
        if request.method == "PUT":
            self.put(name, query, request.body)
            return 201, {"ETag": '"new"'}, b""
        if name not in self.blobs:
            return 404, {}, b"<Error><Code>BlobNotFound</Code></Error>"
        blob = self.blobs[name]
        first, last = map(int, re.findall(r"\d+", request.headers["Range"]))
        headers = {"ETag": f'"{hash(blob)}"', "Last-Modified": DATE}
        headers["Content-Range"] = f"bytes {first}-{min(last, len(blob) - 1)}/{len(blob)}"
        return 206, headers, blob[first : last + 1]

    def put(self, name, query, body):
        if query.get("comp") == "block":
            self.blocks.setdefault(name, {})[query["blockid"]] = body
            return
        # Any commit discards the blob's other blocks.
        blocks = self.blocks.pop(name, {})
        if query.get("comp") == "blocklist":
            body = b"".join(blocks[it] for it in re.findall("<Uncommitted>(.*?)<", body.decode()))
        self.blobs[name] = body

    def listing(self, prefix, is_shallow):
        entries = set()
        for name in filter(lambda name: name.startswith(prefix), self.blobs):
            folder, slash, _ = name.removeprefix(prefix).partition("/")
            if slash and is_shallow:
                entries.add(f"<BlobPrefix><Name>{escape(prefix + folder)}/</Name></BlobPrefix>")
            else:
                entries.add(
                    f"<Blob><Name>{escape(name)}</Name><Properties>"
                    f"<Last-Modified>{DATE}</Last-Modified><Content-Type>x</Content-Type>"
                    f"<Content-Length>{len(self.blobs[name])}</Content-Length></Properties></Blob>"
                )
        return f"<EnumerationResults><Blobs>{''.join(sorted(entries))}</Blobs></EnumerationResults>"
