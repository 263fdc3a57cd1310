"""An image host on loopback that misbehaves on request. It also serves as a proxy."""

import gzip
import threading
import time
from functools import cache
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote, urlsplit

from tests.made_up import encoded, picture
from topology.demo.photos import Server

PHOTO = encoded(picture(1))


@cache
def bomb():
    return gzip.compress(bytes(64 << 20), 1) * 4


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        host = self.server
        host.requests.append(self.path)
        host.heard.append((time.monotonic(), self.headers))
        _, kind, rest = (*urlsplit(self.path).path.split("/", 2), "")[:3]
        if kind == "held":
            host.release.wait(60)
        elif kind == "slow":
            time.sleep(float(rest.partition("/")[0]))
        status, headers, body = 200, {"Content-Length": len(host.photo)}, host.photo
        if host.script:
            status, more = host.script.pop(0)
            headers |= more
        elif kind == "status":
            status = int(rest)
        elif kind in ("to", "loop"):
            status, headers["Location"] = 302, unquote(rest) if kind == "to" else self.path
        elif kind == "page":
            headers, body = {"Content-Type": "image/jpeg"}, b"<html>Please log in</html>"
        elif kind == "cut":
            body = PHOTO[:200]
        elif kind in ("gzip", "bomb"):
            headers, body = {"Content-Encoding": "gzip"}, gzip.compress(PHOTO) if kind == "gzip" else bomb()
        elif kind in ("endless", "drip"):
            headers = {}
        elif kind == "hangup":
            return
        self.send_response_only(status)
        for name, value in ({"Content-Type": "text/html"} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
        for _ in range(200 if kind in ("endless", "drip") else 0):
            self.wfile.write(bytes(1 << 20) if kind == "endless" else b".")
            time.sleep(0.02)


class ImageHost(Server):
    """Any path is a photo, but for the kinds that the handler names, such as /held, /status/N and /to/URL."""

    def __init__(self, photo=PHOTO):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}"
        self.photo = photo
        self.requests = []
        self.heard = []  # Each request's time and headers.
        self.script = []  # The next answers, as (status, headers).
        self.release = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.release.set()
        self.shutdown()
        self.server_close()
