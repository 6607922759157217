"""Draws single requests, mostly sensible ones, against what is known of the tree."""

import base64
import hashlib
import random
from collections.abc import Sequence
from typing import TypeVar

from .codec import Acl, Code, Item, Long, Op, Reply, Request, Stat

T = TypeVar("T")

ALL = 31
OPEN = [Acl(ALL, "world", "anyone")]
CREATES = (Op.CREATE, Op.CREATE2, Op.CREATE_CONTAINER, Op.CREATE_TTL)
LOGINS = ("ann:secret", "ann:other", "bob:secret", "eve", "cy:a:b")

# Ringkeeper reaps an emptied container at once and ZooKeeper much later, so none is ever emptied:
# containers have names of their own, and their first child is an anchor that nothing deletes.
CONTAINER = "box"
ANCHOR = "anchor"
HOUR_MS = 3_600_000


def digest(login: str) -> str:
    hashed = base64.b64encode(hashlib.sha1(login.encode()).digest()).decode()
    return f"{login.split(':')[0]}:{hashed}"


GOOD_IDS = [
    *[("world", "anyone")] * 4,
    *[("auth", "")] * 2,
    *(("digest", digest(login)) for login in LOGINS),
    *(("ip", net) for net in ("127.0.0.1", "127.0.0.0/8", "0.0.0.0/0", "192.0.2.0/24", "::1")),
    ("sasl", "ann"),
    ("sasl", "ann/host@EXAMPLE.COM"),
    ("x509", "CN=ann,O=Example"),
]
ODD_IDS = [
    *(("digest", name) for name in ("ann", "a:b:c", "ann:", ":x", "a:b:", "")),
    *(
        ("ip", net)
        for net in ("127.0.0", "127.0.0.256", "127.0.0.1/33", "127.0.0.1/", "", "::/129")
    ),
    ("world", "someone"),
    ("super", ""),
    ("x509", "ann"),
    ("nonsense", "ann"),
    ("", ""),
]
NAMES = ("a", "b", "c", "ab", "é", ".a", "a b", "n" * 300)
BAD_ENDINGS = ("/", "//x", "/.", "/..", "/./x", "\0", "\x01", "\x7f", "\ue000", "😀", "\udcff")
FOREIGN_PATHS = ("/", "", "relative", "//", "/zookeeper", "/zookeeper/quota", "/missing/child")


class Requests:
    def __init__(self, rng: random.Random, root: str) -> None:
        self.rng = rng
        self.root = root
        #: The last version seen of each node that is thought to exist.
        self.versions: dict[str, int] = {}
        #: ZooKeeper checks a hard quota against applied writes only, so its answer in a pipeline
        #: depends on timing. Nothing is drawn from this subtree unless it is asked for by name.
        self.limited = f"{root}/hard"
        #: Paths that the current step has named, which its later requests should meet again.
        self.recent: list[str] = []

    def observe(self, request: Request, result: Reply | Item) -> None:
        path = request.fields[0] if request.fields else None
        if request.steps and result.error == Code.OK:
            for step, item in zip(request.steps, result.body[0], strict=True):
                if item.op > 0:
                    self.observe(step, item)
        elif request.op in CREATES:
            if result.error == Code.OK:
                self.versions[result.body[0]] = 0
        elif isinstance(path, str) and path in self.versions:
            if result.error == Code.NO_NODE or (request.op, result.error) == (Op.DELETE, Code.OK):
                del self.versions[path]
            elif result.body and isinstance(result.body[-1], Stat):
                self.versions[path] = result.body[-1].version

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def mostly(self, usual: Sequence[T], odd: Sequence[T], probability: float = 0.08) -> T:
        return self.rng.choice(odd if self.chance(probability) else usual)

    def nodes(self) -> list[str]:
        return [
            path
            for path in self.versions
            if path.startswith(self.root)
            and not path.endswith(ANCHOR)
            and not path.startswith(self.limited)
        ] or [self.root]

    def is_bare_container(self, path: str) -> bool:
        return path.rpartition("/")[2].startswith(CONTAINER) and (
            f"{path}/{ANCHOR}" not in self.versions
        )

    def child(self, name: str | None = None) -> str:
        parents = [
            path
            for path in self.mostly([self.nodes()], [self.recent or self.nodes()], 0.3)
            if path.count("/") < 4 and not self.is_bare_container(path)
        ]
        name = name or self.mostly(NAMES[:4], NAMES[4:])
        return f"{self.rng.choice(parents or [self.root])}/{name}"

    def remember(self, path: str) -> str:
        self.recent.append(path)
        return path

    def good_path(self) -> str:
        if self.recent and self.chance(0.4):
            return self.rng.choice(self.recent)
        return self.remember(self.child() if self.chance(0.15) else self.rng.choice(self.nodes()))

    def bad_path(self) -> str:
        if self.chance(0.4):
            return self.rng.choice(FOREIGN_PATHS)
        return self.child() + self.rng.choice(BAD_ENDINGS)

    def path(self) -> str:
        return self.bad_path() if self.chance(0.07) else self.good_path()

    def version(self, path: str) -> int:
        known = self.versions.get(path, -1)
        return self.mostly([-1, known], [known + 1_000_000, -2, 2**31 - 1], 0.12)

    def data(self) -> bytes | None:
        short = self.rng.randbytes(self.rng.randrange(1, 12))
        return self.mostly([None, b"", short, short, short], [b"x" * 70_000], 0.01)

    def acl(self) -> list[Acl] | None:
        entries = [
            Acl(self.mostly([ALL, self.rng.randrange(32)], [0, 63, -1]), *identity)
            for identity in (self.mostly(GOOD_IDS, ODD_IDS) for _ in range(self.rng.randint(1, 3)))
        ]
        # A null stands alone, because ZooKeeper trips over it when it looks for duplicates.
        nulls = [[Acl(ALL, "auth", None)], [Acl(ALL, None, "anyone")]]
        return self.mostly([entries], [None, [], entries * 2, *nulls], 0.12)

    def create(self, op: Op | None = None, path: str | None = None) -> Request:
        op = op or self.rng.choices(CREATES, (4, 4, 1, 1))[0]
        usual = {Op.CREATE_CONTAINER: [4], Op.CREATE_TTL: [5, 6]}.get(op, [0, 0, 0, 1, 2, 3])
        flags = self.mostly(usual, range(-1, 9))
        if op == Op.CREATE_CONTAINER or flags == 4:
            path = self.remember(self.child(CONTAINER))
        elif not path:
            path = self.bad_path() if self.chance(0.07) else self.remember(self.child())
        fields = (path, self.data(), self.acl() if self.chance(0.2) else OPEN, flags)
        # A negative TTL with the flags of another kind of node would crash ZooKeeper.
        bad_ttls = [0, 2**40, *([-1, -2] if flags in (5, 6) else [])]
        ttl = Long(self.mostly([HOUR_MS, 2**40 - 1], bad_ttls, 0.2))
        return Request(op, (*fields, ttl) if op == Op.CREATE_TTL else fields)

    def delete(self) -> Request:
        path = self.mostly([self.path()], ["/zookeeper/config"], 0.01)
        # The root stays, so that the script never runs out of tree.
        return Request(Op.DELETE, (path, -2 if path == self.root else self.version(path)))

    def set_data(self, path: str | None = None) -> Request:
        path = path or self.mostly([self.path()], ["/zookeeper/config"], 0.01)
        return Request(Op.SET_DATA, (path, self.data(), self.version(path)))

    def set_acl(self) -> Request:
        path = self.path()
        version = self.rng.choice([-1, -1, -1, 0, 1])
        # These stay open for the same reason.
        if path == self.root or path in FOREIGN_PATHS:
            return Request(Op.SET_ACL, (path, self.mostly([OPEN], [[]]), -1))
        return Request(Op.SET_ACL, (path, self.mostly([self.acl()], [OPEN], 0.3), version))

    def check(self) -> Request:
        path = self.path()
        return Request(Op.CHECK, (path, self.version(path)))

    def multi(self) -> Request:
        kinds = (self.create, self.delete, self.set_data, self.check)
        count = self.rng.choice([0, 1, 2, 2, 2, 3, 3, 6])
        steps = [draw() for draw in self.rng.choices(kinds, (3, 2, 3, 2), k=count)]
        # A null ACL here is one of the writes that stall a ZooKeeper ensemble.
        steps = [step for step in steps if step.op not in CREATES or step.fields[2] is not None]
        if self.chance(0.03):
            steps.append(Request(Op.EXISTS, (self.path(), False)))
        return Request.multi(Op.MULTI, steps)

    def multi_read(self) -> Request:
        ops = self.rng.choices((Op.GET_DATA, Op.GET_CHILDREN), k=self.rng.randrange(5))
        steps = [Request(op, (self.path(), self.chance(0.5))) for op in ops]
        if self.chance(0.05):
            steps.append(self.check())
        return Request.multi(Op.MULTI_READ, steps)

    def watchable_read(self) -> Request:
        op = self.rng.choice((Op.EXISTS, Op.GET_DATA, Op.GET_CHILDREN, Op.GET_CHILDREN2))
        return Request(op, (self.path(), self.chance(0.6)))

    def plain_read(self) -> Request:
        op = self.rng.choice((Op.GET_ACL, Op.GET_ACL, Op.GET_ALL_CHILDREN_NUMBER, Op.SYNC))
        if op == Op.SYNC:
            # ZooKeeper's echo garbles the characters that no path may have.
            return Request(op, (self.mostly([self.good_path()], FOREIGN_PATHS),))
        path = self.path()
        # ZooKeeper counts the root among the descendants of the empty path.
        return Request(op, (path if op == Op.GET_ACL else path or "/",))

    def get_ephemerals(self) -> Request:
        prefixes = [None, "", " ", "/", " / ", self.root, self.path(), self.good_path()[:-1]]
        return Request(Op.GET_EPHEMERALS, (self.rng.choice(prefixes),))

    def add_watch(self) -> Request:
        return Request(Op.ADD_WATCH, (self.path(), self.mostly([0, 1], [-1, 2])))

    def find_watch(self, path: str | None = None) -> Request:
        op = self.rng.choice((Op.CHECK_WATCHES, Op.REMOVE_WATCHES))
        return Request(op, (path or self.path(), self.mostly(range(1, 6), [0, 6])))

    def bodiless(self) -> Request:
        return Request(self.rng.choice((Op.PING, Op.WHO_AM_I)))

    def refused(self) -> Request:
        if self.chance(0.5):
            return Request(Op.DELETE_CONTAINER, (f"{self.root}/missing",))
        return Request(Op.RECONFIG, (None, self.rng.choice(["9", None]), None, Long(-1)))

    def write(self) -> Request:
        kinds = (self.create, self.delete, self.set_data, self.set_acl, self.multi, self.refused)
        return self.rng.choices(kinds, (12, 7, 7, 3, 8, 1))[0]()

    def read(self) -> Request:
        weights = {
            self.watchable_read: 16,
            self.plain_read: 6,
            self.multi_read: 3,
            self.get_ephemerals: 2,
            self.add_watch: 2,
            self.find_watch: 3,
            self.bodiless: 2,
        }
        return self.rng.choices(list(weights), list(weights.values()))[0]()

    def any(self) -> Request:
        return self.write() if self.chance(0.5) else self.read()
