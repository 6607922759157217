"""ZooKeeper's wire format, written from its protocol and sharing nothing with the server."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple


class Named(IntEnum):
    def __repr__(self) -> str:
        return self.name


class Op(Named):
    CREATE = 1
    DELETE = 2
    EXISTS = 3
    GET_DATA = 4
    SET_DATA = 5
    GET_ACL = 6
    SET_ACL = 7
    GET_CHILDREN = 8
    SYNC = 9
    PING = 11
    GET_CHILDREN2 = 12
    CHECK = 13
    MULTI = 14
    CREATE2 = 15
    RECONFIG = 16
    CHECK_WATCHES = 17
    REMOVE_WATCHES = 18
    CREATE_CONTAINER = 19
    DELETE_CONTAINER = 20
    CREATE_TTL = 21
    MULTI_READ = 22
    AUTH = 100
    SET_WATCHES = 101
    SASL = 102
    GET_EPHEMERALS = 103
    GET_ALL_CHILDREN_NUMBER = 104
    SET_WATCHES2 = 105
    ADD_WATCH = 106
    WHO_AM_I = 107
    CLOSE_SESSION = -11


class Code(Named):
    """Every error that a healthy ensemble can give these scripts."""

    OK = 0
    RUNTIME_INCONSISTENCY = -2
    MARSHALLING_ERROR = -5
    UNIMPLEMENTED = -6
    BAD_ARGUMENTS = -8
    NO_NODE = -101
    NO_AUTH = -102
    BAD_VERSION = -103
    NO_CHILDREN_FOR_EPHEMERALS = -108
    NODE_EXISTS = -110
    NOT_EMPTY = -111
    INVALID_ACL = -114
    AUTH_FAILED = -115
    NO_WATCHER = -121
    RECONFIG_DISABLED = -123
    QUOTA_EXCEEDED = -125


class EventKind(Named):
    CREATED = 1
    DELETED = 2
    DATA_CHANGED = 3
    CHILDREN_CHANGED = 4


EVENT_XID = -1
SPECIAL_XIDS: dict[int, int] = {Op.PING: -2, Op.AUTH: -4, Op.SET_WATCHES: -8, Op.SET_WATCHES2: -8}
MULTI_END = (-1, True, -1)


def named(kind: type[Named], number: int) -> int:
    """The member of `kind` if there is one, so that it prints by name."""
    try:
        return kind(number)
    except ValueError:
        return number


class Long(int):
    """An integer that travels in eight bytes."""


class Moment(int):
    """A zxid by its rank, which means the same on both sides."""


@dataclass(frozen=True)
class Request:
    op: int
    #: A tuple is a record, a list is a vector, and None is a null string, buffer or vector.
    fields: tuple[Any, ...] = ()
    #: The share of the body that is sent.
    share: float = 1

    @staticmethod
    def multi(op: Op, steps: list["Request"]) -> "Request":
        return Request(op, (*((step.op, False, -1, *step.fields) for step in steps), MULTI_END))

    @property
    def steps(self) -> list["Request"]:
        if self.op not in (Op.MULTI, Op.MULTI_READ):
            return []
        return [Request(step[0], step[3:]) for step in self.fields[:-1]]

    def __repr__(self) -> str:
        cut = "" if self.share == 1 else f" cut to {self.share:.0%}"
        return f"{self.op!r}{self.steps or self.fields}{cut}"


def encode(value: object, zxid_at: Callable[[int], int] = int) -> bytes:
    match value:
        case None:
            return encode(-1)
        case bool():
            return bytes([value])
        case Moment():
            return struct.pack(">q", zxid_at(value))
        case Long():
            return struct.pack(">q", value)
        case int():
            return struct.pack(">i", value)
        case str():
            return encode(value.encode(errors="surrogateescape"))
        case bytes():
            return encode(len(value)) + value
        case list():
            return encode((len(value), *value))
        case tuple():
            return b"".join(encode(item, zxid_at) for item in value)
    raise TypeError(f"{value!r} has no encoding")


class Stat(NamedTuple):
    czxid: int
    mzxid: int
    ctime: int
    mtime: int
    version: int
    cversion: int
    aversion: int
    owner: int
    data_length: int
    children: int
    pzxid: int


class Acl(NamedTuple):
    perms: int
    scheme: str | None
    id: str | None


class Item(NamedTuple):
    """The result of one step of a multi."""

    op: int
    error: int
    body: tuple[Any, ...]


class Reply(NamedTuple):
    op: int
    xid: int
    zxid: int
    error: int
    body: tuple[Any, ...]


class Event(NamedTuple):
    zxid: int
    kind: int
    state: int
    path: str


class Reader:
    def __init__(self, payload: bytes) -> None:
        self.payload = payload
        self.offset = 0

    def unpack(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from(f">{layout}", self.payload, self.offset)
        self.offset += struct.calcsize(f">{layout}")
        return values

    def integer(self) -> int:
        return int(self.unpack("i")[0])

    def buffer(self) -> bytes | None:
        length = self.integer()
        return None if length == -1 else bytes(self.unpack(f"{length}s")[0])

    def text(self) -> str:
        text = self.buffer()
        return "<null>" if text is None else text.decode(errors="surrogateescape")

    def names(self) -> list[str]:
        """Sorted, because ZooKeeper lists in the order of a hash table."""
        return sorted(self.text() for _ in range(self.integer()))

    def stat(self) -> Stat:
        return Stat(*self.unpack("qqqqiiiqiiq"))

    def acl(self) -> list[Acl]:
        return [Acl(self.integer(), self.text(), self.text()) for _ in range(self.integer())]

    def identities(self) -> list[tuple[str, str]]:
        return sorted((self.text(), self.text()) for _ in range(self.integer()))

    def items(self) -> list[Item]:
        items = []
        while (header := self.unpack("i?i")) != MULTI_END:
            op, _, error = header
            items.append(Item(named(Op, op), named(Code, error), self.body(op)))
        return items

    def body(self, op: int) -> tuple[Any, ...]:
        return tuple(read(self) for read in BODIES.get(op, ()))

    def surplus(self) -> tuple[bytes, ...]:
        rest = self.payload[self.offset :]
        return (rest,) if rest else ()


BODIES: dict[int, tuple[Callable[[Reader], object], ...]] = {
    -1: (Reader.integer,),
    Op.CREATE: (Reader.text,),
    Op.EXISTS: (Reader.stat,),
    Op.GET_DATA: (Reader.buffer, Reader.stat),
    Op.SET_DATA: (Reader.stat,),
    Op.GET_ACL: (Reader.acl, Reader.stat),
    Op.SET_ACL: (Reader.stat,),
    Op.GET_CHILDREN: (Reader.names,),
    Op.SYNC: (Reader.text,),
    Op.GET_CHILDREN2: (Reader.names, Reader.stat),
    Op.MULTI: (Reader.items,),
    Op.CREATE2: (Reader.text, Reader.stat),
    Op.CREATE_CONTAINER: (Reader.text, Reader.stat),
    Op.CREATE_TTL: (Reader.text, Reader.stat),
    Op.MULTI_READ: (Reader.items,),
    Op.SASL: (Reader.buffer,),
    Op.GET_EPHEMERALS: (Reader.names,),
    Op.GET_ALL_CHILDREN_NUMBER: (Reader.integer,),
    Op.ADD_WATCH: (Reader.integer,),
    Op.WHO_AM_I: (Reader.identities,),
}


def decode(payload: bytes, op: int) -> Reply | Event:
    """A frame from the server, while the oldest unanswered request is an `op`."""
    reader = Reader(payload)
    xid, zxid, error = reader.unpack("iqi")
    if xid == EVENT_XID:
        event = Event(zxid, named(EventKind, reader.integer()), reader.integer(), reader.text())
        assert not error and not reader.surplus(), f"a malformed event: {payload!r}"
        return event
    # ZooKeeper leaves a scrap of body after some errors, which no client reads.
    body = reader.body(op) + reader.surplus() if error == Code.OK else ()
    return Reply(op, xid, zxid, named(Code, error), body)
