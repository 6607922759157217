"""Reads a recording of what ClickHouse sent, to tell which extensions it really used."""

import io
from dataclasses import dataclass, field

MULTI, MULTI_READ = 14, 22
LZ4_METHOD = 0x82

#: The fields of each step that a multi may hold: `s` is a string, `a` a list of ACLs, and a
#: number is that many bytes.
STEP_FIELDS: dict[int, tuple[str | int, ...]] = {
    **dict.fromkeys((1, 15, 19, 502), ("s", "s", "a", 4)),
    **dict.fromkeys((2, 13, 501, 503, 505, 507), ("s", 4)),
    **dict.fromkeys((3, 4, 8, 12), ("s", 1)),
    5: ("s", "s", 4),
    21: ("s", "s", "a", 12),
    500: ("s", 2),
    504: ("s", 72),
    506: ("s", 4),
}


class Reader(io.BytesIO):
    def number(self, size: int = 4) -> int:
        return int.from_bytes(self.read(size), signed=True)

    def skip(self, *fields: str | int) -> None:
        for kind in fields:
            if isinstance(kind, int):
                self.read(kind)
            elif kind == "s":
                self.read(max(self.number(), 0))
            else:
                for _ in range(self.number()):
                    self.skip(4, "s", "s")


@dataclass
class Traffic:
    compressed: bool
    xid_64: bool
    traced: bool
    #: Those of requests, and of the steps inside them. Empty when compressed.
    opcodes: set[int] = field(default_factory=set)


def read_traffic(recording: bytes) -> Traffic:
    stream = Reader(recording)
    length, version = stream.number(), stream.number()
    # Versions 11 and 12 add flags that the handshake's length does not count.
    xid_64 = bool(stream.number(1)) if version == 12 else version == 11
    compressed = bool(stream.number(1)) if version >= 11 else version == 10
    stream.skip(length - 4)
    traffic = Traffic(compressed, xid_64, traced=version == 12)
    if compressed:
        stream.skip(16)
        assert stream.read(1)[0] == LZ4_METHOD, "the stream does not start with a compressed block"
        return traffic
    while length := stream.number():
        request = Reader(stream.read(length))
        request.skip(8 if xid_64 else 4)
        opcode = request.number()
        traffic.opcodes.add(opcode)
        while opcode in (MULTI, MULTI_READ) and (step := request.number()) != -1:
            traffic.opcodes.add(step)
            request.skip(5, *STEP_FIELDS[step])
        if traffic.traced:
            assert stream.number(1) == 0, "a trace context follows, though chdb starts no traces"
    return traffic
