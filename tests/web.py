"""An image host on loopback that misbehaves on request."""

import threading
import time
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote

from tests.made_up import encoded, picture
from topology.demo.photos import Server

PHOTO = encoded(picture(1))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        _, kind, rest = (*self.path.split("/", 2), "")[:3]
        if kind == "held":
            self.server.release.wait(60)
        status, headers, body = 200, {"Content-Length": len(PHOTO)}, PHOTO
        if kind == "status":
            status = int(rest)
        elif kind in ("to", "loop"):
            status, headers["Location"] = 302, unquote(rest) if kind == "to" else self.path
        elif kind == "page":
            headers, body = {}, b"<html>Please log in</html>"
        elif kind == "cut":
            body = PHOTO[:200]
        elif kind in ("endless", "drip"):
            headers = {}
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
        for _ in range(200 if kind in ("endless", "drip") else 0):
            self.wfile.write(bytes(1 << 20) if kind == "endless" else b".")
            time.sleep(0.02)


class ImageHost(Server):
    """Any path is a photo, except /held, /status/N, /to/URL, /loop, /page, /cut, /endless and /drip."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}"
        self.requests = []
        self.release = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.release.set()
        self.shutdown()
        self.server_close()
