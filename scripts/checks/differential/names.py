"""Replaces one ensemble's ids and clocks with names that another ensemble would get too."""

import itertools
import time
from collections.abc import Iterable
from typing import Any

from .codec import Acl, Code, Event, Item, Op, Reply, Stat
from .connection import Message, Welcome

#: Stands for an id or a time that nothing accounts for.
STRAY = -999


class Names:
    """A zxid becomes its rank, a session its number, and a time the rank of its write."""

    def __init__(self) -> None:
        self.latest_zxid = 0
        self._zxids = [0]
        self._ranks = {-1: -1, 0: 0}
        self._sessions = {0: 0}
        self._times = {0: 0}
        self._started_ms = time.time_ns() // 1_000_000

    @property
    def writes(self) -> int:
        return len(self._zxids) - 1

    def zxid_at(self, rank: int) -> int:
        return self._zxids[rank]

    def learn(self, messages: Iterable[Message]) -> None:
        for message in messages:
            if isinstance(message, Welcome):
                self._sessions.setdefault(message.session, len(self._sessions))
            elif isinstance(message, Reply) and message.zxid > self.latest_zxid:
                # ZooKeeper spends a zxid on some of the requests that it cannot parse.
                if message.error != Code.MARSHALLING_ERROR:
                    self._zxids.append(message.zxid)
                self.latest_zxid = message.zxid
                self._ranks[message.zxid] = self.writes

    def translate(self, message: Message) -> Message:
        match message:
            case Welcome(session=session, password=password) if session:
                blank = bytes(len(password or b""))
                return message._replace(session=self._sessions[session], password=blank)
            case Event(zxid=zxid):
                return message._replace(zxid=self._rank(zxid))
            case Reply(op=Op.SASL, error=Code.OK, body=(challenge,)):
                return message._replace(body=(b"nonce=" in (challenge or b""),))
            case Reply(op=Op.DELETE_CONTAINER, error=Code.NO_NODE):
                # Ringkeeper refuses it before it looks for the node.
                return self.translate(message._replace(error=Code.NO_AUTH))
            case Reply(zxid=zxid, body=body):
                return message._replace(zxid=self._rank(zxid), body=self._body(body))
        return message

    def _body(self, body: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(map(self._field, body))

    def _field(self, field: object) -> object:
        match field:
            case Stat():
                return field._replace(
                    czxid=self._rank(field.czxid),
                    mzxid=self._rank(field.mzxid),
                    pzxid=self._rank(field.pzxid),
                    ctime=self._time(field.czxid, field.ctime),
                    mtime=self._time(field.mzxid, field.mtime),
                    owner=self._sessions.get(field.owner, STRAY),
                )
            case list() if field and isinstance(field[0], Item):
                return [item._replace(body=self._body(item.body)) for item in field]
            case list() if field and isinstance(field[0], Acl):
                # An `auth` entry expands into a run of identities, in the order of a hash table.
                runs = itertools.groupby(field, lambda entry: (entry.perms, entry.scheme))
                return [entry for _, run in runs for entry in sorted(run)]
        return field

    def _rank(self, zxid: int) -> int:
        return self._ranks.get(zxid, STRAY)

    def _time(self, zxid: int, time_ms: int) -> int:
        """A write has one time, wherever it shows, and that time lies within this run."""
        if self._started_ms <= time_ms <= time.time_ns() // 1_000_000:
            self._times.setdefault(zxid, time_ms)
        return self._rank(zxid) if self._times.get(zxid) == time_ms else STRAY
