"""One seed's script. It is drawn as it is played, from answers on which both sides agreed."""

import random
from dataclasses import replace

from .codec import Code, Moment, Op, Reply, Request
from .connection import End
from .referee import Referee
from .requests import ANCHOR, LOGINS, OPEN, Requests
from .side import Claim, Handshake

CLIENTS = 4
#: A further client, which is the super user.
JANITOR = CLIENTS
SUPER_LOGIN = "super:differential"
TIMEOUT_MS_MIN, TIMEOUT_MS_MAX = 60_000, 90_000
QUOTAS = "/zookeeper/quota"
UNKNOWN_OPCODES = (0, 10, 23, 99, 108, 1000, -1, -2)


class Script:
    def __init__(self, referee: Referee, seed: int) -> None:
        self.referee = referee
        self.rng = random.Random(seed)
        self.root = f"/seed-{seed}"
        self.draw = Requests(self.rng, self.root)
        #: The rank of the newest zxid, and what it was when this script began.
        self.now = self.began = 0
        referee.begin(seed)

    def play(self, scenes: int) -> None:
        for client in range(CLIENTS):
            self.connect(client, Claim.NEW_SESSION, node=client)
        self.make(0, self.root, f"{QUOTAS}{self.root}")
        self.began = self.now
        weights = {
            self.single_request: 120,
            self.pipeline: 12,
            self.watch_and_look: 8,
            self.anchor_container: 3,
            self.log_in: 5,
            self.set_quota: 3,
            self.press_quota: 8,
            self.malformed_request: 6,
            self.reconnect: 4,
            self.fatal_request: 4,
            self.end_session: 2,
        }
        for scene in self.rng.choices(list(weights), list(weights.values()), k=scenes):
            self.draw.recent.clear()
            scene(self.rng.randrange(CLIENTS))
        self.audit_and_clear()

    def send(self, client: int, *requests: Request) -> list[Reply]:
        """Plays one step. A client that loses its connection by it resumes its session."""
        messages = self.referee.exchange(client, requests)
        replies = [message for message in messages if isinstance(message, Reply)]
        for request, reply in zip(requests, replies, strict=False):
            self.draw.observe(request, reply)
            self.now = max(self.now, reply.zxid)
        if isinstance(messages[-1], End) and requests[-1].op != Op.CLOSE_SESSION:
            self.connect(client, Claim.RESUME)
        return replies

    def connect(self, client: int, claim: Claim, node: int | None = None) -> None:
        timeout_ms = self.rng.choice([1, TIMEOUT_MS_MIN + 1234, 2**31 - 1])
        node = self.rng.randrange(3) if node is None else node
        self.referee.connect(client, Handshake(claim, node, timeout_ms, self.draw.chance(0.8)))

    def make(self, client: int, *paths: str, data: bytes = b"") -> None:
        self.send(client, *(Request(Op.CREATE, (path, data, OPEN, 0)) for path in paths))

    def single_request(self, client: int) -> None:
        self.send(client, self.draw.any())

    def pipeline(self, client: int) -> None:
        # ZooKeeper checks a write against the old ACL until the setACL before it is applied.
        drawn = [self.draw.any() for _ in range(self.rng.randint(1, 24))]
        early = [request for request in drawn if request.op != Op.SET_ACL]
        self.send(client, *early, self.draw.any())

    def watch_and_look(self, client: int) -> None:
        """Several kinds of watch on one path, some checked or removed, and then a change."""
        path = self.draw.good_path()
        watches = [
            *(Request(op, (path, True)) for op in (Op.EXISTS, Op.GET_DATA, Op.GET_CHILDREN)),
            *(Request(Op.ADD_WATCH, (path, mode)) for mode in (0, 1)),
        ]
        looks = [self.draw.find_watch(path) for _ in range(4)]
        self.send(client, *self.rng.sample(watches, self.rng.randint(1, 4)), *looks[:2])
        self.send(self.rng.randrange(CLIENTS), self.draw.write())
        self.send(client, *looks[2:])

    def anchor_container(self, client: int) -> None:
        if bare := list(filter(self.draw.is_bare_container, self.draw.nodes())):
            self.make(client, f"{self.rng.choice(bare)}/{ANCHOR}")

    def log_in(self, client: int) -> None:
        scheme = self.draw.mostly(["digest"], ["ip"])
        self.send(client, Request(Op.AUTH, (0, scheme, self.rng.choice(LOGINS))))
        self.send(client, Request(Op.WHO_AM_I))

    def set_quota(self, client: int) -> None:
        """Sets, changes or deletes a quota, with the writes that zkCli.sh would make."""
        kind = self.rng.choice(["soft", "hard", "hard"])
        subject = f"{self.root}/{kind}"
        mirror = f"{QUOTAS}{subject}"
        limits, stats = f"{mirror}/zookeeper_limits", f"{mirror}/zookeeper_stats"
        count, size = self.rng.choice([-1, 0, 2, 4]), self.rng.choice([-1, 5, 20])
        text = f"count={count},bytes={size}"
        if kind == "hard":
            text = f"count=-1,bytes=-1=;byteHardLimit={size};countHardLimit={count}"
        if limits not in self.draw.versions:
            self.make(client, subject, mirror)
            self.make(client, limits, data=text.encode())
            self.make(client, stats, data=b"count=0,bytes=0")
        elif self.draw.chance(0.8):
            self.send(client, Request(Op.SET_DATA, (limits, text, -1)))
        else:
            self.send(client, *(Request(Op.DELETE, (path, -1)) for path in (limits, stats, mirror)))

    def press_quota(self, client: int) -> None:
        subject = f"{self.root}/{self.rng.choice(['soft', 'hard', 'hard'])}"
        path = f"{subject}/{self.rng.choice('abc')}"
        stats = Request(Op.GET_DATA, (f"{QUOTAS}{subject}/zookeeper_stats", True))
        for _ in range(3):
            writes = [self.draw.create(path=path), self.draw.set_data(path)]
            self.send(
                client, self.draw.mostly(writes, [Request(Op.DELETE, (path, -1))], 0.2), stats
            )

    def malformed_request(self, client: int) -> None:
        # A write that does not parse stalls a ZooKeeper ensemble, which proposes it under the
        # zxid of the write before.
        writes_are_safe = not any(side.is_zab for side in self.referee.sides)
        write, read = self.draw.write(), self.draw.read()
        request = write if self.draw.chance(0.5) and writes_are_safe else read
        null_path = self.rng.choice(
            [
                *(Request(op, (None, True)) for op in (Op.EXISTS, Op.GET_DATA, Op.GET_CHILDREN2)),
                *(Request(op, (None,)) for op in (Op.GET_ACL, Op.SYNC)),
                Request(Op.CREATE, (None, b"", OPEN, 0)),
                Request(Op.DELETE, (None, -1)),
                Request(Op.SET_DATA, (None, b"", -1)),
                Request(Op.SET_ACL, (None, OPEN, -1)),
            ]
        )
        cut = replace(request, share=self.rng.random())
        is_multi = read.op == Op.MULTI_READ
        padded = read if is_multi else replace(read, fields=(*read.fields, b"surplus"))
        self.send(client, self.draw.mostly([cut], [null_path, padded], 0.3))

    def fatal_request(self, client: int) -> None:
        """Something after which the server closes the connection."""
        match self.rng.randrange(5):
            case 0:
                self.send(client, Request(self.rng.choice(UNKNOWN_OPCODES), (self.root,)))
            case 1:
                self.send(client, self.draw.check())
            case 2:
                scheme = self.rng.choice(["nonsense", "world", "sasl", "x509", ""])
                self.send(client, Request(Op.AUTH, (0, scheme, "ann:secret")))
            case 3:
                whole = [Request(Op.AUTH, (0, "digest", "ann:secret")), Request(Op.SASL, (b"x",))]
                self.send(client, replace(self.rng.choice(whole), share=self.rng.random()))
            case _:
                self.send(client, Request(Op.SASL, (b"",)))
                self.send(client, Request(Op.SASL, (b"nonsense",)))

    def reconnect(self, client: int) -> None:
        if self.draw.chance(0.5):
            self.connect(client, Claim.TAKE_OVER)
        else:
            false = [Claim.WRONG_PASSWORD, Claim.UNKNOWN_SESSION, Claim.FUTURE_ZXID]
            for claim in (*self.rng.sample(false, self.rng.randrange(3)), Claim.RESUME):
                self.connect(client, claim)
        self.restore_watches(client)

    def restore_watches(self, client: int) -> None:
        # Ringkeeper withholds a missed event from a client that may not read the node.
        paths = [self.draw.good_path() for _ in range(8)]
        replies = self.send(client, *(Request(Op.EXISTS, (path, False)) for path in paths))
        paths = [p for p, reply in zip(paths, replies, strict=True) if reply.error != Code.NO_AUTH]
        # Just before, at and after a change is where a comparison could be off by one.
        stats = [reply.body[0] for reply in replies if reply.error == Code.OK]
        changes = [rank - back for s in stats for rank in (s.mzxid, s.pzxid) for back in (0, 1)]
        seen = Moment(self.rng.choice([self.began, self.now, *changes]))
        op, count = self.rng.choice([(Op.SET_WATCHES, 3), (Op.SET_WATCHES2, 5)])
        lists = [[path for path in paths if self.draw.chance(0.3)] for _ in range(count)]
        self.send(client, Request(op, (seen, *lists)))

    def end_session(self, client: int) -> None:
        self.send(client, Request(Op.CLOSE_SESSION))
        if self.draw.chance(0.5):
            self.connect(client, Claim.RESUME)
        self.connect(client, Claim.NEW_SESSION)

    def audit_and_clear(self) -> None:
        """Compares every node, before and after the sessions end, and leaves an empty tree."""
        self.connect(JANITOR, Claim.NEW_SESSION)
        self.send(JANITOR, Request(Op.AUTH, (0, "digest", SUPER_LOGIN)))
        self.walk()
        for client in range(CLIENTS):
            self.send(client, Request(Op.CLOSE_SESSION))
        doomed = [path for path in self.walk() if path not in ("/", "/zookeeper", QUOTAS)]
        deletions = [Request(Op.DELETE, (path, -1)) for path in reversed(doomed)]
        self.send(JANITOR, Request.multi(Op.MULTI, deletions))
        self.send(JANITOR, Request(Op.CLOSE_SESSION))

    def walk(self) -> list[str]:
        """Every path, parents first, but that of the member list, which names each side's ports."""
        found, level = [], ["/"]
        while level:
            found += level
            self.send(JANITOR, *(Request(Op.GET_DATA, (path, False)) for path in level))
            self.send(JANITOR, *(Request(Op.GET_ACL, (path,)) for path in level))
            lists = self.send(JANITOR, *(Request(Op.GET_CHILDREN, (path, False)) for path in level))
            below = zip(level, lists, strict=True)
            level = [f"{path.rstrip('/')}/{name}" for path, kids in below for name in kids.body[0]]
            level = [path for path in level if path != "/zookeeper/config"]
        return found
