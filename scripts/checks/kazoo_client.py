"""kazoo: transactions, watches and a lock across nodes, and a session that outlives the leader."""

import queue
from collections.abc import Iterator
from contextlib import contextmanager

from kazoo.client import KazooClient

from harness.context import Context
from harness.expect import expect
from harness.processes import PATIENCE_S, wait_for


@contextmanager
def session(hosts: str) -> Iterator[KazooClient]:
    """A client that tries `hosts` in their order."""
    client = KazooClient(
        hosts, timeout=30, randomize_hosts=False, command_retry={"deadline": 60, "max_tries": -1}
    )
    client.start(PATIENCE_S)
    try:
        yield client
    finally:
        client.stop()
        client.close()


def check_transactions(client: KazooClient) -> None:
    def commit(version: int) -> list[object]:
        transaction = client.transaction()
        transaction.create("/app/job-", b"work", sequence=True)
        transaction.check("/app", version)
        transaction.set_data("/app", b"busy")
        return list(transaction.commit())

    errors = [type(result).__name__ for result in commit(version=7)]
    expect(errors, ["RolledBackError", "BadVersionError", "RuntimeInconsistency"], "a failed multi")
    expect(commit(version=0)[0], "/app/job-0000000000", "the first sequential name")
    data, stat = client.get("/app")
    expect((data, stat.version, stat.numChildren), (b"busy", 1, 1), "/app after the multi")


def run(context: Context) -> None:
    with context.ensemble() as ensemble:
        leader = ensemble.leader()
        first, second = (node.address for node in ensemble.nodes if node is not leader)
        with session(first) as watcher:
            with session(f"{leader.address},{second}") as holder:
                holder.create("/app")
                check_transactions(holder)
                assert holder.Lock("/lock", "holder").acquire(timeout=PATIENCE_S)
                holder.create("/app/alive", ephemeral=True)
                session_id = holder.client_id[0]

                leader.kill()
                ensemble.wait_until_serving()
                holder.retry(holder.set, "/app", b"after")
                expect(holder.client_id[0], session_id, "the session after the leader died")

                watcher.retry(watcher.sync, "/")
                expect(watcher.get("/app")[0], b"after", "a read after sync")
                lock = watcher.Lock("/lock", "watcher")
                assert not lock.acquire(blocking=False), "the lock has two holders"
                events: queue.Queue[str] = queue.Queue()
                stat = watcher.exists("/app/alive", watch=lambda event: events.put(event.type))
                expect(stat.ephemeralOwner, session_id, "the ephemeral's owner")
            expect(events.get(timeout=PATIENCE_S), "DELETED", "the event when its owner closed")
            assert lock.acquire(timeout=PATIENCE_S)

        ensemble.restart(leader)
        with session(leader.address) as client:
            wait_for("the old leader to catch up", lambda: client.get("/app")[0] == b"after")
