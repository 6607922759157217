"""Moves a working ZooKeeper ensemble to Ringkeeper and back, with docs/migration.md's commands."""

import contextlib
import hashlib
import os
import re
import shutil
import signal
from collections.abc import Iterator
from pathlib import Path

from kazoo.client import KazooClient
from kazoo.exceptions import QuotaExceededError

from checks.clickhouse_replication import BLOCK_ROWS, Replica, agree, insert
from checks.zkcli import play
from harness import processes, programs
from harness.context import Context
from harness.ensembles import Ensemble, Node, Settings
from harness.expect import expect, expect_in
from harness.moving import SESSION_LIMITS, RandomWrites, Tree, expect_same, listing, patient_session
from harness.processes import wait_for

SETTINGS = Settings(zoo_cfg={**SESSION_LIMITS, "snapCount": "1000"})

# What kazoo cannot make. The children keep ZooKeeper from reaping their parents.
SPECIAL_NODES = [
    ("create -c /box", "Created /box"),
    ("create /box/item", "Created /box/item"),
    ("create -t 3000 /lease", "Created /lease"),
    ("create /lease/item", "Created /lease/item"),
    ("create /limited", "Created /limited"),
    ("setquota -N 2 /limited", ""),
    ("create /limited/only", "Created /limited/only"),
]


class Guide:
    """The guide's blocks of commands, to be run in a member's folder."""

    def __init__(self, binary: Path) -> None:
        text = (programs.REPOSITORY / "docs/migration.md").read_text()
        blocks = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
        self.make_secret, self.do_import, self.serve, self.export, self.swap_back = blocks
        self.path = f"{binary.resolve().parent}:{os.environ['PATH']}"

    def command(self, block: str, node: Node) -> list[str]:
        variables = [f"PATH={self.path}", f"DATA_DIR={node.data}"]
        return ["env", "-C", str(node.directory), *variables, "bash", "-euc", block]

    def run(self, block: str, node: Node) -> str:
        return processes.run(self.command(block, node))


@contextlib.contextmanager
def frozen(replicas: list[Replica]) -> Iterator[None]:
    """ClickHouse writes by itself now and then, which would set two listings apart."""
    for replica in replicas:
        os.kill(replica.pid, signal.SIGSTOP)
    yield
    for replica in replicas:
        os.kill(replica.pid, signal.SIGCONT)


def stop(ensemble: Ensemble, client: KazooClient) -> tuple[Node, Tree]:
    """Kills the leader last, and returns it with the tree that it served."""
    leader = ensemble.leader()
    zxids: list[list[str]] = []

    def at_rest() -> bool:
        zxids.extend(re.findall("Zxid: .*", node.word("srvr")) for node in ensemble.nodes)
        return len(zxids) > 20 and all(zxid == zxids[-1] for zxid in zxids[-20:])

    wait_for("the last writes to arrive", at_rest)
    tree = listing(client)
    for node in sorted(ensemble.nodes, key=lambda node: node is leader):
        node.kill()
    return leader, tree


def start(ensemble: Ensemble, commands: list[processes.Command], client: KazooClient) -> None:
    for node, command in zip(ensemble.nodes, commands, strict=True):
        node.command = command
        node.start()
    ensemble.wait_until_serving()
    wait_for("kazoo to come back", lambda: client.connected)


def fingerprints(ensemble: Ensemble) -> dict[Path, bytes]:
    files = [file for node in ensemble.nodes for file in node.data.glob("version-2/*")]
    return {file: hashlib.sha1(file.read_bytes()).digest() for file in files}


def insert_blocks(replicas: list[Replica], blocks: range) -> None:
    for block in blocks:
        replicas[block % 2].retry(insert(block))
    agree(replicas, dict.fromkeys(range(blocks.stop * BLOCK_ROWS), 1))


def work(ensemble: Ensemble, client: KazooClient, replicas: list[Replica]) -> None:
    play(ensemble.connect_string, SPECIAL_NODES)
    client.create("/lock", ephemeral=True)
    for replica in replicas:
        replica.wait_for("SELECT 1", "1")
        replica.sql(
            "CREATE TABLE events (key UInt64, value UInt64)"
            f" ENGINE = ReplicatedMergeTree('/tables/events', '{replica.name}') ORDER BY key"
        )
    with RandomWrites(client) as writes:
        insert_blocks(replicas, range(10))
        # A second epoch, and a session that ends.
        ensemble.restart(ensemble.leader())
        wait_for("random writes", lambda: writes.succeeded > 4000)
    snapshots = min(len(list(node.data.glob("version-2/snapshot.*"))) for node in ensemble.nodes)
    assert snapshots > 3, f"only {snapshots} snapshots were taken under load"


def check_what_no_stat_shows(client: KazooClient) -> None:
    _, parent = client.get("/random")
    name = client.create("/random/next-", sequence=True)
    expect(int(name[-10:]), (parent.cversion + parent.numChildren) // 2, "the next sequence number")
    assert client.get(name)[1].czxid > parent.pzxid
    with contextlib.suppress(QuotaExceededError):
        client.create("/limited/another")
    expect(client.get_children("/limited"), ["only"], "nodes under a hard quota")
    for parent in ("/box", "/lease"):
        client.delete(f"{parent}/item")
    wait_for("reaping", lambda: not client.exists("/box") and not client.exists("/lease"))


def run(context: Context) -> None:
    if not context.binary:
        return
    guide = Guide(context.binary)
    with (
        context.reference(3, SETTINGS) as ensemble,
        patient_session(ensemble.connect_string) as client,
        Replica(context.directory / "one", ensemble.nodes) as one,
        Replica(context.directory / "two", ensemble.nodes) as two,
    ):
        nodes, replicas, session = ensemble.nodes, [one, two], client.client_id
        zookeeper_commands = [node.command for node in nodes]
        work(ensemble, client, replicas)

        with frozen(replicas):
            leader, before = stop(ensemble, client)
            their_files = fingerprints(ensemble)
            guide.run(guide.make_secret, leader)
            for node in set(nodes) - {leader}:
                shutil.copy(leader.directory / "ringkeeper.secret", node.directory)
            expect_in("matches ZooKeeper's", guide.run(guide.do_import, leader), "the summary")
            start(ensemble, [guide.command(guide.serve, node) for node in nodes], client)
            expect_same(listing(client), before, "after the import")
            expect(client.client_id, session, "kazoo's session after the import")
            check_what_no_stat_shows(client)
        insert_blocks(replicas, range(10, 20))

        with frozen(replicas):
            leader, before = stop(ensemble, client)
            assert fingerprints(ensemble) == their_files, "ZooKeeper's files have changed"
            guide.run(guide.export, leader)
            for node in set(nodes) - {leader}:
                shutil.copytree(leader.directory / "way-back", node.directory / "way-back")
            for node in nodes:
                guide.run(guide.swap_back, node)
            start(ensemble, zookeeper_commands, client)
            expect_same(listing(client), before, "after the export")
            expect(client.client_id, session, "kazoo's session after the export")
        insert_blocks(replicas, range(20, 24))
        print(f"  {len(before)} znodes moved in and out")
