"""The least of S3 that ClickHouse's S3Queue needs: a bucket on loopback with one object."""

import contextlib
import logging
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler

from harness.relay import serving


@contextlib.contextmanager
def bucket(content: bytes) -> Iterator[int]:
    """Yields the port of a server whose every bucket holds `object`, with `content`."""
    entry = f"<Key>object</Key><Size>{len(content)}</Size><ETag>1</ETag>"
    listing = f"<ListBucketResult><Contents>{entry}</Contents></ListBucketResult>".encode()

    class Handler(BaseHTTPRequestHandler):
        def body(self) -> bytes:
            return listing if "list-type" in self.path else content

        def do_HEAD(self) -> None:
            self.send_response(200)
            self.send_header("Content-Length", str(len(self.body())))
            self.send_header("ETag", "1")
            self.end_headers()

        def do_GET(self) -> None:
            self.do_HEAD()
            self.wfile.write(self.body())

        def log_message(self, format: str, *args: object) -> None:
            logging.info(format, *args)

    with serving(Handler) as port:
        yield port
