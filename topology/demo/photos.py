"""A web server on loopback for the demo's images, so that they are fetched as real ones would be."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

from workers.images.base import ImageFailure
from workers.images.policy import file_under


class Server(ThreadingHTTPServer):
    request_queue_size = 256  # At the default of 5, a burst of connections waits out TCP's retry of a second.

    def handle_error(self, *_: object) -> None:
        """A detector that hangs up is no news."""


@contextmanager
def serve_photos(folder: Path, refs: Iterable[str]) -> Iterator[str]:
    """Serve the files that `refs` name in `folder`, and no others. Gives the base URL."""
    files = {}
    for ref in refs:
        with suppress(ImageFailure, ValueError, OSError):
            if (file := file_under(folder.resolve(), ref.strip())).is_file():
                files[Path("/", ref.strip())] = file

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            file = files.get(Path(unquote(self.path)))
            body = file.read_bytes() if file else b""
            self.send_response_only(200 if file else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
