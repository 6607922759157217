"""Two ClickHouse 18.16 servers replicate a table, and go on when the ensemble's leader dies."""

import http.client
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import programs
from harness.context import Context
from harness.ensembles import Ensemble, Node
from harness.expect import expect
from harness.processes import HOST, PATIENCE_S, Daemon, free_port, wait_for

BLOCKS = 40
BLOCK_ROWS = 100

CONFIG = """<yandex>
  <logger><level>information</level><console>1</console></logger>
  <listen_host>{host}</listen_host>
  <http_port>{http_port}</http_port>
  <tcp_port>{tcp_port}</tcp_port>
  <interserver_http_host>{host}</interserver_http_host>
  <interserver_http_port>{interserver_port}</interserver_http_port>
  <path>{directory}/data/</path>
  <mark_cache_size>5368709120</mark_cache_size>
  <users_config>config.xml</users_config>
  <profiles><default/></profiles>
  <quotas><default/></quotas>
  <users><default>
    <password/><networks><ip>{host}</ip></networks><profile>default</profile><quota>default</quota>
  </default></users>
  <zookeeper>{nodes}<session_timeout_ms>10000</session_timeout_ms></zookeeper>
</yandex>
"""


class QueryError(OSError):
    """An OSError, so that `wait_for` tries again."""


class Replica(Daemon):
    def __init__(self, directory: Path, nodes: Sequence[Node]) -> None:
        self.name = directory.name
        self._port = free_port()
        directory.mkdir()
        config = directory / "config.xml"
        config.write_text(
            CONFIG.format(
                host=HOST,
                http_port=self._port,
                tcp_port=free_port(),
                interserver_port=free_port(),
                directory=directory,
                nodes=zookeeper_nodes([node.port for node in nodes]),
            )
        )
        root = programs.clickhouse()
        super().__init__(
            [root / "usr/sbin/clickhouse-server", f"--config-file={config}"],
            directory / "server.log",
            {"LD_LIBRARY_PATH": programs.library_path(root)},
        )

    def sql(self, query: str, settings: str = "") -> str:
        self.assert_alive()
        connection = http.client.HTTPConnection(HOST, self._port, timeout=PATIENCE_S)
        try:
            connection.request("POST", f"/?{settings}", query)
            response = connection.getresponse()
            answer = response.read().decode().strip()
        finally:
            connection.close()
        if response.status != 200:
            raise QueryError(f"{self.name}: {query[:80]}: {answer}")
        return answer

    def wait_for(self, query: str, answer: str) -> None:
        wait_for(f"{answer[:40]!r} from {self.name}: {query}", lambda: self.sql(query) == answer)

    def retry(self, statement: str) -> None:
        """Repeats a statement until it succeeds, as an application does after a lost session."""
        wait_for(f"{self.name} to run {statement[:40]}", lambda: self.sql(statement) == "")

    def events(self, name: str) -> int:
        return int(self.sql(f"SELECT sum(value) FROM system.events WHERE event = '{name}'"))


def zookeeper_nodes(ports: list[int]) -> str:
    return "".join(f"<node><host>{HOST}</host><port>{port}</port></node>" for port in ports)


def insert(block: int) -> str:
    keys = range(block * BLOCK_ROWS, (block + 1) * BLOCK_ROWS)
    return "INSERT INTO events VALUES " + ",".join(f"({key},1)" for key in keys)


def agree(replicas: list[Replica], rows: dict[int, int]) -> None:
    text = "\n".join(f"{key}\t{value}" for key, value in rows.items())
    for replica in replicas:
        replica.wait_for("SELECT key, value FROM events ORDER BY key", text)


def replicate(replicas: list[Replica]) -> None:
    one, two = replicas
    one.sql(insert(0))
    agree(replicas, dict.fromkeys(range(BLOCK_ROWS), 1))
    wait_for("a fetch to be counted", lambda: two.events("ReplicatedPartFetches"))

    two.sql(insert(0))
    expect(two.events("DuplicatedInsertedBlocks"), 1, "blocks dropped as duplicates")


def insert_while_the_leader_dies(replicas: list[Replica], ensemble: Ensemble) -> None:
    leader = ensemble.leader()
    with ThreadPoolExecutor(len(replicas)) as pool:
        # Only the first replica, whose nodes survive, is inserting when the leader dies. One that
        # loses its connection amid a commit shows that part for five minutes, committed or not.
        early, late = range(1, BLOCKS - 10), range(BLOCKS - 10, BLOCKS)
        inserts = [pool.submit(replicas[0].retry, insert(block)) for block in early]
        inserts[BLOCKS // 2].result()
        leader.kill()
        inserts += [pool.submit(replicas[block % 2].retry, insert(block)) for block in late]
        for pending in inserts:
            pending.result()
    agree(replicas, dict.fromkeys(range(BLOCKS * BLOCK_ROWS), 1))


def merge_and_mutate(replicas: list[Replica]) -> None:
    one, two = replicas
    parts = "SELECT count() FROM system.parts WHERE table = 'events' AND active"

    def merged() -> bool:
        # Only the replica that leads can plan a merge; it may be either, or not yet elected.
        for replica in replicas:
            if replica.sql("SELECT is_leader FROM system.replicas") == "1":
                replica.sql("OPTIMIZE TABLE events FINAL")
        return all(replica.sql(parts) == "1" for replica in replicas)

    wait_for("both replicas to hold one merged part", merged)
    one.retry("ALTER TABLE events DELETE WHERE key % 3 = 0")
    two.retry("ALTER TABLE events UPDATE value = 7 WHERE key % 2 = 0")
    agree(replicas, {key: 1 if key % 2 else 7 for key in range(BLOCKS * BLOCK_ROWS) if key % 3})


def followers(ensemble: Ensemble) -> list[Node]:
    leader = ensemble.leader()
    return [node for node in ensemble.nodes if node is not leader]


def run(context: Context) -> None:
    with (
        context.ensemble() as ensemble,
        Replica(context.directory / "one", followers(ensemble)) as one,
        Replica(context.directory / "two", ensemble.nodes) as two,
    ):
        replicas = [one, two]
        for replica in replicas:
            replica.wait_for("SELECT 1", "1")
            replica.sql(
                "CREATE TABLE events (key UInt64, value UInt64)"
                f" ENGINE = ReplicatedMergeTree('/tables/events', '{replica.name}') ORDER BY key"
            )
            replica.wait_for("SELECT is_readonly FROM system.replicas", "0")
        replicate(replicas)
        insert_while_the_leader_dies(replicas, ensemble)
        merge_and_mutate(replicas)

        # Last, because ClickHouse does not merge the newest part that a quorum wrote.
        two.sql("INSERT INTO events VALUES (0, 99)", "insert_quorum=2")
        expect(one.sql("SELECT max(value) FROM events"), "99", "a row written with a quorum")

        for replica in replicas:
            replica.sql("DROP TABLE events")
        left = one.sql("SELECT count() FROM system.zookeeper WHERE path = '/tables'")
        expect(left, "0", "nodes left by the dropped table")
