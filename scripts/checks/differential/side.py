"""One ensemble and its clients. Each action returns all that the clients heard because of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from harness.ensembles import Ensemble, ZooKeeper

from .codec import Event, Op, Reply, Request
from .connection import Connection, End, Message, Welcome
from .names import Names

#: The messages of each client, in order.
Heard = dict[int, list[Message]]


class Claim(Enum):
    """What a handshake asks for."""

    NEW_SESSION = auto()
    #: The client's last session, after it has dropped that session's connection.
    RESUME = auto()
    #: The same while the old connection is open. A write is then tried on the old one.
    TAKE_OVER = auto()
    WRONG_PASSWORD = auto()
    UNKNOWN_SESSION = auto()
    FUTURE_ZXID = auto()


@dataclass(frozen=True)
class Handshake:
    claim: Claim
    node: int
    timeout_ms: int
    modern: bool = True


class Side:
    def __init__(self, ensemble: Ensemble) -> None:
        self.name = f"{ensemble.name} x{len(ensemble.nodes)}"
        #: A ZooKeeper with peers. Its leader answers a sync before it has applied all commits.
        self.is_zab = isinstance(ensemble, ZooKeeper) and len(ensemble.nodes) > 1
        self._ports = [node.port for node in ensemble.nodes]
        self._names = Names()
        self._connections: dict[int, Connection] = {}
        self._sessions: dict[int, Welcome] = {}

    def connect(self, client: int, handshake: Handshake) -> Heard:
        old = self._connections.pop(client, None)
        if old and handshake.claim != Claim.TAKE_OVER:
            old.close()
        connection = Connection(self._ports[handshake.node % len(self._ports)])
        seen, session, password = self._credentials(client, handshake.claim)
        heard = connection.greet(
            seen, handshake.timeout_ms, session, password, modern=handshake.modern
        )
        if not isinstance(heard[-1], Welcome):
            connection.close()
            return self._translate({client: heard})
        self._connections[client], self._sessions[client] = connection, heard[-1]
        if old and handshake.claim == Claim.TAKE_OVER:
            old.send([Request(Op.SET_DATA, ("/", b"from a stale connection", -1))])
            heard += old.receive()
            old.close()
            # ZooKeeper may have spent a zxid on the refusal. After a write, both sides have moved.
            connection.send([Request.multi(Op.MULTI, [])])
        else:
            connection.probe()
        return self._settle(client, heard + connection.receive())

    def exchange(self, client: int, requests: Sequence[Request]) -> Heard:
        connection = self._connections[client]
        connection.send(requests, self._names.zxid_at)
        heard = self._settle(client, connection.receive())
        if requests[-1].op == Op.CLOSE_SESSION:
            # ZooKeeper deletes a session's ephemerals in the order of a hash table.
            for messages in heard.values():
                events = sorted(message for message in messages if isinstance(message, Event))
                ordered = iter(events)
                messages[:] = [next(ordered) if isinstance(m, Event) else m for m in messages]
        return heard

    def _credentials(self, client: int, claim: Claim) -> tuple[int, int, bytes]:
        seen = 0 if self.is_zab else self._names.latest_zxid
        if claim == Claim.NEW_SESSION:
            return seen, 0, bytes(16)
        last = self._sessions[client]
        return (
            1 << 62 if claim == Claim.FUTURE_ZXID else seen,
            last.session ^ (1 << 40) if claim == Claim.UNKNOWN_SESSION else last.session,
            b"not the password" if claim == Claim.WRONG_PASSWORD else last.password or b"",
        )

    def _settle(self, actor: int, messages: list[Message]) -> Heard:
        """After a write, every other client syncs, which also collects its events."""
        before = self._names.writes
        self._names.learn(messages)
        heard = {actor: messages}
        if self._names.writes != before:
            others = {c: link for c, link in sorted(self._connections.items()) if c != actor}
            for connection in others.values():
                connection.probe()
            heard |= {client: self._catch_up(connection) for client, connection in others.items()}
        if isinstance(messages[-1], End):
            self._connections.pop(actor).close()
        return self._translate(heard)

    def _catch_up(self, connection: Connection) -> list[Message]:
        *events, last = connection.receive()
        while self.is_zab and isinstance(last, Reply) and last.zxid < self._names.latest_zxid:
            connection.probe()
            *events, last = events + connection.receive()
        return [*events, last]

    def _translate(self, heard: Heard) -> Heard:
        return {client: list(map(self._names.translate, heard[client])) for client in heard}
