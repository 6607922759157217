"""What the checks of a move from ZooKeeper share: a random workload, and a listing of a tree."""

import contextlib
import itertools
import random
import threading
from collections.abc import Iterator

from kazoo.client import KazooClient
from kazoo.exceptions import KazooException
from kazoo.interfaces import IAsyncResult
from kazoo.security import OPEN_ACL_UNSAFE, make_digest_acl

from harness.processes import PATIENCE_S

#: Far longer than a check, so that no session ends between two listings.
SESSION_S = 600
SESSION_LIMITS = {f"{end}SessionTimeout": str(SESSION_S * 1000) for end in ("min", "max")}

#: Data, Stat and ACL by path.
Tree = dict[str, tuple[object, ...]]


@contextlib.contextmanager
def patient_session(hosts: str) -> Iterator[KazooClient]:
    """A client that keeps trying for as long as its servers are away."""
    client = KazooClient(
        hosts, timeout=SESSION_S, connection_retry={"max_tries": -1, "max_delay": 0.5}
    )
    client.start(PATIENCE_S)
    try:
        yield client
    finally:
        client.stop()
        client.close()


def listing(client: KazooClient) -> Tree:
    """Every znode but the config, which each server writes for itself."""
    client.retry(client.sync, "/")
    tree: Tree = {}
    level = ["/"]
    while level:
        asked = [
            (client.get_async(path), client.get_acls_async(path), client.get_children_async(path))
            for path in level
        ]
        below = []
        for path, (data, acl, children) in zip(level, asked, strict=True):
            tree[path] = (*data.get(), acl.get()[0])
            below += [f"{path.rstrip('/')}/{name}" for name in children.get()]
        level = [path for path in below if path != "/zookeeper/config"]
    return tree


def expect_same(actual: Tree, expected: Tree, what: str) -> None:
    differing = sorted(p for p in actual.keys() | expected if actual.get(p) != expected.get(p))
    shown = [f"{path}: {actual.get(path)}, not {expected.get(path)}" for path in differing[:5]]
    assert not differing, f"{what}: {len(differing)} znodes differ:\n" + "\n".join(shown)


class RandomWrites(threading.Thread):
    """Pipelined writes of every kind below /random, failing ones too, while its block runs."""

    def __init__(self, client: KazooClient) -> None:
        super().__init__()
        self.succeeded = 0
        self._client = client
        self._random = random.Random(1)
        self._ending = threading.Event()
        client.ensure_path("/random")

    def _path(self) -> str:
        depth = self._random.randint(1, 3)
        return "/random" + "".join(f"/{self._random.choice('abcdeé')}" for _ in range(depth))

    def _write(self, number: int) -> IAsyncResult:
        client, choose, path = self._client, self._random.choice, self._path()
        data = choose([None, b"", self._random.randbytes(20), self._random.randbytes(700)])
        match self._random.randrange(10):
            case 0 | 1 | 2:
                return client.create_async(path, data, ephemeral=number % 50 == 0)
            case 3:
                return client.create_async(f"/random/job-{number % 3}-", data, sequence=True)
            case 4 | 5:
                return client.delete_async(path)
            case 6 | 7:
                return client.set_async(path, data)
            case 8:
                owner = make_digest_acl(f"user{number}", "password", all=True)
                return client.set_acls_async(path, [*OPEN_ACL_UNSAFE, owner])
        multi = client.transaction()
        multi.check("/random", 0)
        multi.create(path, b"from a multi")
        multi.set_data(path, data or b"")
        multi.delete(self._path())
        return multi.commit_async()

    def run(self) -> None:
        numbers = itertools.count()
        while not self._ending.is_set():
            for pending in [self._write(number) for number in itertools.islice(numbers, 50)]:
                while not pending.wait(0.1) and not self._ending.is_set():
                    pass
                with contextlib.suppress(KazooException, self._client.handler.timeout_exception):
                    pending.get_nowait()
                    self.succeeded += 1

    def __enter__(self) -> "RandomWrites":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ending.set()
        self.join()
