"""One client socket."""

import contextlib
import socket
from collections import deque
from collections.abc import Callable, Sequence
from enum import Enum
from typing import NamedTuple

from harness.processes import HOST

from .codec import SPECIAL_XIDS, Code, Event, Long, Op, Reader, Reply, Request, decode, encode

PATIENCE_S = 20


class End(Enum):
    CLOSED = "the server closed the connection"
    SILENT = "the server neither answered nor closed the connection"


class Welcome(NamedTuple):
    protocol: int
    timeout_ms: int
    session: int
    password: bytes | None
    read_only: tuple[bytes, ...]


Message = Reply | Event | Welcome | End


class Connection:
    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection((HOST, port), PATIENCE_S)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._input = self._socket.makefile("rb")
        self._unanswered: deque[int] = deque()
        self._xid = 0

    def greet(
        self, seen: int, timeout_ms: int, session: int, password: bytes, *, modern: bool
    ) -> list[Message]:
        """The handshake. Only a modern one says whether a read-only server would do."""
        fields = (0, Long(seen), timeout_ms, Long(session), password)
        self._write(encode(encode((*fields, False) if modern else fields)))
        frame = self._read()
        if isinstance(frame, End):
            return [frame]
        reader = Reader(frame)
        protocol, granted_ms, session = reader.unpack("iiq")
        welcome = Welcome(protocol, granted_ms, session, reader.buffer(), reader.surplus())
        return [welcome] if granted_ms else [welcome, self._end()]

    def send(self, requests: Sequence[Request], zxid_at: Callable[[int], int] = int) -> None:
        """All in one write, so that the server meets them as a pipeline."""
        frames = []
        for request in requests:
            self._xid += 1
            header = encode((SPECIAL_XIDS.get(request.op, self._xid), request.op))
            body = encode(request.fields, zxid_at)
            frames.append(encode(header + body[: int(len(body) * request.share)]))
            self._unanswered.append(request.op)
        self._write(b"".join(frames))

    def probe(self) -> None:
        """Sends a sync that leaves the numbering of the script's requests alone."""
        self.send([Request(Op.SYNC, ("/",))])
        self._xid -= 1

    def receive(self) -> list[Message]:
        """Everything up to the last reply, and the end of the connection if that is due."""
        messages: list[Message] = []
        while self._unanswered:
            frame = self._read()
            if isinstance(frame, End):
                return [*messages, frame]
            messages.append(message := decode(frame, self._unanswered[0]))
            if isinstance(message, Reply):
                self._unanswered.popleft()
                fatal = message.error in (Code.UNIMPLEMENTED, Code.AUTH_FAILED)
                if fatal or message.op == Op.CLOSE_SESSION:
                    return [*messages, self._end()]
        return messages

    def close(self) -> None:
        self._input.close()
        self._socket.close()

    def _write(self, data: bytes) -> None:
        # The next read reports a closed connection.
        with contextlib.suppress(ConnectionError):
            self._socket.sendall(data)

    def _read(self) -> bytes | End:
        try:
            length = self._input.read(4)
            return self._input.read(int.from_bytes(length)) if length else End.CLOSED
        except ConnectionError:
            return End.CLOSED
        except TimeoutError:
            return End.SILENT

    def _end(self) -> End:
        frame = self._read()
        assert isinstance(frame, End), f"a frame came after the last word: {frame!r}"
        return frame
