"""ClickHouse 26.12, embedded by chdb, using Keeper's extensions over each of its transports."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from checks.clickhouse_replication import zookeeper_nodes
from checks.kazoo_client import session
from checks.keeper_traffic import read_traffic
from harness import processes, programs
from harness.bucket import bucket
from harness.context import Context
from harness.ensembles import Ensemble
from harness.expect import expect
from harness.processes import HOST
from harness.relay import recording_relay

CONFIG = """<clickhouse>
  <logger><level>debug</level><log>{directory}/clickhouse.log</log></logger>
  <send_crash_reports><enabled>false</enabled></send_crash_reports>
  <zookeeper>{nodes}{options}</zookeeper>
  <allow_zookeeper_write>1</allow_zookeeper_write>
  <allow_experimental_transactions>1</allow_experimental_transactions>
  <keeper_map_path_prefix>/maps</keeper_map_path_prefix>
</clickhouse>
"""

#: A statement, and a pattern that its whole answer must match.
Step = tuple[str, str]

ON_ANY_SERVER: list[Step] = [
    ("CREATE DATABASE db ENGINE = Atomic", ""),
    ("CREATE TABLE db.map (key UInt64, value String) ENGINE = KeeperMap('/m') PRIMARY KEY key", ""),
    ("INSERT INTO db.map SELECT number, toString(number) FROM numbers(1000)", ""),
    ("SELECT count(), sum(key), sum(toUInt64(value)) FROM db.map", "1000\t499500\t499500"),
    ("SELECT value FROM db.map WHERE key IN (7, 5000, 9) ORDER BY key", "7\n9"),
    ("ALTER TABLE db.map UPDATE value = 'new' WHERE key < 10", ""),
    ("DELETE FROM db.map WHERE key >= 500", ""),
    (
        "INSERT INTO db.map SETTINGS keeper_map_strict_mode = 1 VALUES (600, 'a'), (1, 'taken')",
        r"error: .*Transaction failed \(Node exists\).*",
    ),
    ("SELECT count(), countIf(value = 'new') FROM db.map", "500\t10"),
    ("DROP TABLE db.map SYNC", ""),
    ("SELECT count() FROM system.zookeeper WHERE path = '/maps'", "0"),
    ("SELECT generateSerialID('orders') FROM numbers(3)", "0\n1\n2"),
    (
        "CREATE TABLE db.log (key UInt64) ENGINE = ReplicatedMergeTree('/t/log', 'a') ORDER BY key",
        "",
    ),
    ("SELECT name FROM system.zookeeper WHERE path = '/t/log/replicas'", "a"),
    ("DROP TABLE db.log SYNC", ""),
    ("SELECT count() FROM system.zookeeper WHERE path = '/t'", "0"),
]

FLAGS = (
    "FILTERED_LIST MULTI_READ CHECK_NOT_EXISTS CREATE_IF_NOT_EXISTS REMOVE_RECURSIVE MULTI_WATCHES"
    " CHECK_STAT PERSISTENT_WATCHES CREATE_WITH_STATS TRY_REMOVE LIST_WITH_STAT_AND_DATA"
    " GET_CHILDREN_RECURSIVE CREATE_TTL CREATE_CONTAINER MAX_REQUEST_SIZE"
)

WITH_EXTENSIONS: list[Step] = [
    (
        "SELECT arrayStringConcat(enabled_feature_flags, ' ') FROM system.zookeeper_connection",
        FLAGS,
    ),
    ("INSERT INTO system.zookeeper (path, name, value) VALUES ('/a/b', 'c', 'hello')", ""),
    (
        "SELECT name, value, numChildren FROM system.zookeeper"
        " WHERE path IN ('/a', '/a/b', '/missing') ORDER BY name",
        "b\t\t1\nc\thello\t0",
    ),
    # One request of 3 MB, which is over ZooKeeper's limit.
    ("CREATE TABLE db.big (key UInt64, value String) ENGINE = KeeperMap('/b') PRIMARY KEY key", ""),
    ("INSERT INTO db.big SELECT number, randomString(300000) FROM numbers(10)", ""),
    ("SELECT sum(length(value)) FROM db.big", "3000000"),
    ("TRUNCATE TABLE db.big", ""),
    ("SELECT count() FROM db.big", "0"),
    # Transactions refuse to start without four of the flags.
    ("CREATE TABLE db.money (amount UInt64) ENGINE = MergeTree ORDER BY amount", ""),
    ("SET async_insert = 0", ""),
    ("BEGIN TRANSACTION", ""),
    ("INSERT INTO db.money VALUES (5)", ""),
    ("COMMIT", ""),
    ("BEGIN TRANSACTION", ""),
    ("INSERT INTO db.money VALUES (7)", ""),
    ("ROLLBACK", ""),
    ("SELECT sum(amount) FROM db.money", "5"),
    # Made of four-letter words.
    (
        "SELECT is_connected, is_readonly, server_state FROM system.zookeeper_info",
        "1\t0\t(follower|leader)",
    ),
]


def queue_steps(bucket_port: int) -> list[Step]:
    """S3Queue reads each object once. Without a live replica, this sends CheckNotExists."""
    return [
        (
            "CREATE TABLE db.queue (key UInt64)"
            f" ENGINE = S3Queue('http://{HOST}:{bucket_port}/bucket/*', NOSIGN, 'CSV')"
            " SETTINGS mode = 'unordered', keeper_path = '/queue', commit_on_select = 1",
            "",
        ),
        ("SET stream_like_engine_allow_direct_select = 1", ""),
        ("SELECT key FROM db.queue", "7"),
        ("SELECT key FROM db.queue", ""),
        ("SELECT count() FROM system.zookeeper WHERE path = '/queue/processed'", "1"),
        ("DROP TABLE db.queue SYNC", ""),
    ]


EXTENSION_OPCODES = {
    22: "MultiRead",
    501: "CheckNotExists",
    502: "CreateIfNotExists",
    503: "RemoveRecursive",
    506: "FilteredListWithStatsAndData",
}


@dataclass(frozen=True)
class Variant:
    name: str
    root: bool = True
    compressed: bool = False
    xid_64: bool = False
    traced: bool = False

    def options(self) -> str:
        options = {
            "use_compression": self.compressed,
            "use_xid_64": self.xid_64,
            "pass_opentelemetry_tracing_context": self.traced,
        }
        root = f"<root>/{self.name}</root>" if self.root else ""
        return root + "".join(f"<{key}>{int(on)}</{key}>" for key, on in options.items())


# Each has a root of its own, but for the first, so that one ensemble serves them all.
PLAIN = [Variant("no-root", root=False), Variant("root")]
TRANSPORTS = [
    Variant("compressed", compressed=True),
    Variant("xid-64", xid_64=True),
    Variant("compressed-xid-64", compressed=True, xid_64=True),
    Variant("traced", xid_64=True, traced=True),
    Variant("compressed-traced", compressed=True, xid_64=True, traced=True),
]


def play(directory: Path, port: int, variant: Variant, steps: list[Step]) -> None:
    directory.mkdir()
    (directory / "config.xml").write_text(
        CONFIG.format(directory=directory, nodes=zookeeper_nodes([port]), options=variant.options())
    )
    output = processes.run(
        [programs.chdb(), programs.SCRIPTS / "checks/clients/chdb_shell.py", directory],
        stdin="".join(f"{statement}\n" for statement, _ in steps),
        env={"AWS_EC2_METADATA_DISABLED": "true"},
    )
    answers = [json.loads(line) for line in output.splitlines() if line.startswith('"')]
    for (statement, pattern), answer in zip(steps, answers, strict=True):
        assert re.fullmatch(pattern, answer, re.DOTALL), (
            f"{variant.name}: `{statement}`: expected {pattern!r}, got {answer!r}"
        )


def check(context: Context, ensemble: Ensemble, variant: Variant) -> None:
    leader = ensemble.leader()
    follower = next(node for node in ensemble.nodes if node is not leader)
    # ClickHouse wants its root to exist.
    with session(follower.address) as client:
        client.create(f"/{variant.name}")
    if not context.binary:
        play(context.directory / variant.name, follower.port, variant, ON_ANY_SERVER)
        return
    with recording_relay(follower.port) as (port, recordings), bucket(b"7\n") as bucket_port:
        steps = ON_ANY_SERVER + WITH_EXTENSIONS + queue_steps(bucket_port)
        play(context.directory / variant.name, port, variant, steps)
    # ClickHouse silently replaces a session in which it got a reply that it could not parse.
    sessions = [bytes(recording) for recording in recordings if len(recording) > len("ruok")]
    expect(len(sessions), 1, f"{variant.name}: sessions")
    traffic = read_traffic(sessions[0])
    expect(traffic.compressed, variant.compressed, f"{variant.name}: compression")
    expect(traffic.xid_64, variant.xid_64, f"{variant.name}: 64-bit xids")
    expect(traffic.traced, variant.traced, f"{variant.name}: tracing")
    if not variant.compressed:
        unused = [name for code, name in EXTENSION_OPCODES.items() if code not in traffic.opcodes]
        expect(unused, [], f"{variant.name}: extensions that ClickHouse did not use")


def run(context: Context) -> None:
    with context.ensemble() as ensemble:
        for variant in PLAIN + TRANSPORTS if context.binary else PLAIN:
            check(context, ensemble, variant)
