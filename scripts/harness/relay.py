"""A loopback relay that records what clients send to one node."""

import contextlib
import select
import socket
import socketserver
import threading
from collections.abc import Iterator

from harness.processes import HOST


@contextlib.contextmanager
def serving(handler: type[socketserver.BaseRequestHandler]) -> Iterator[int]:
    """Serves on threads of this process, and yields the port."""
    with socketserver.ThreadingTCPServer((HOST, 0), handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@contextlib.contextmanager
def recording_relay(target_port: int) -> Iterator[tuple[int, list[bytearray]]]:
    """Yields the relay's port, and a list that gets the bytes sent on each connection."""
    recordings: list[bytearray] = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            recording = bytearray()
            recordings.append(recording)
            client = self.request
            with (
                contextlib.suppress(ConnectionError),
                socket.create_connection((HOST, target_port)) as server,
            ):
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while True:
                    for source in select.select([client, server], [], [])[0]:
                        if not (data := source.recv(1 << 20)):
                            return
                        if source is client:
                            recording += data
                        (server if source is client else client).sendall(data)

    with serving(Handler) as port:
        yield port, recordings
