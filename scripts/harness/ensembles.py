"""Ringkeeper and ZooKeeper ensembles on loopback, behind one interface.

    with Ringkeeper(binary, directory, size=3) as ensemble:   # or ZooKeeper(directory, size=3)
        leader = ensemble.leader()
        leader.kill()
        ensemble.wait_until_serving()
        ensemble.restart(leader)

Entering empties `directory` and waits until every node serves. Leaving ends the nodes and removes
their data; `directory/node-N/` keeps each one's config and server.log.
"""

import json
import re
import shutil
import socket
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from harness import programs, web
from harness.processes import HOST, Command, Daemon, free_port, wait_for


@dataclass(frozen=True)
class Settings:
    """What to add to the defaults. Each kind of server ignores the other's part."""

    #: Ringkeeper's tables, such as {"auth": {"required": True}}.
    toml: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    #: Lines of ZooKeeper's zoo.cfg.
    zoo_cfg: Mapping[str, str] = field(default_factory=dict)
    #: Options of ZooKeeper's JVM.
    java_options: Sequence[str] = ()
    #: Whether to listen on each node's `secure_port`; the parts above must name the keys.
    tls: bool = False

    def __or__(self, other: "Settings") -> "Settings":
        """Both together. A table or key that both have is `other`'s."""
        return Settings(
            {**self.toml, **other.toml},
            {**self.zoo_cfg, **other.zoo_cfg},
            [*self.java_options, *other.java_options],
            self.tls or other.tls,
        )


DEFAULTS = Settings()


def ready_heap(gib: int) -> list[str]:
    """Java's options for a heap whose page faults, slow in a virtual machine, all come at start."""
    return [f"-Xms{gib}g", f"-Xmx{gib}g", "-XX:+AlwaysPreTouch"]


class Node(Daemon):
    """One server, with `pid`, `log` and `kill()` from `Daemon`."""

    def __init__(self, node_id: int, directory: Path) -> None:
        self.id = node_id
        self.directory = directory / f"node-{node_id}"
        self.data = self.directory / "data"
        self.port = free_port()
        self.secure_port = free_port()
        self.peer_port = free_port()
        self.election_port = free_port()
        self.address = f"{HOST}:{self.port}"
        self.secure_address = f"{HOST}:{self.secure_port}"
        self.admin_address = f"{HOST}:{free_port()}"
        self.metrics_address = f"{HOST}:{free_port()}"
        super().__init__((), self.directory / "server.log")

    @property
    def admin_token(self) -> str:
        return (self.data / "admin.token").read_text().strip()

    def word(self, word: str) -> str:
        """The answer to a four-letter word."""
        with socket.create_connection((HOST, self.port), timeout=5) as connection:
            connection.sendall(word.encode())
            return b"".join(iter(lambda: connection.recv(65536), b"")).decode()

    def figures(self, word: str) -> dict[str, int]:
        """The whole numbers of `mntr` or `lgif`."""
        lines = re.findall(r"^(\S+)\t(\d+)$", self.word(word), re.MULTILINE)
        return {key: int(value) for key, value in lines}

    def znodes(self) -> int:
        return self.figures("mntr")["zk_znode_count"]

    def start_snapshot(self) -> int:
        """Ringkeeper's alone. Returns the log index that the snapshot is to reach."""
        answer = web.get(self.admin_address, "/admin/snapshot", self.admin_token, method="POST")
        return int(json.loads(answer)["index"])

    def take_snapshot(self) -> None:
        index = self.start_snapshot()

        def saved() -> bool:
            # An older snapshot that was under way may have swallowed the request.
            self.start_snapshot()
            return self.figures("lgif")["last_snapshot_idx"] >= index

        wait_for("a snapshot", saved)

    def mode(self) -> str | None:
        """`leader`, `follower`, `standalone` and so on, or None while the node does not serve."""
        self.assert_alive()
        found = re.search(r"^Mode: (\S+)", self.word("srvr"), re.MULTILINE)
        return found[1] if found else None


class Ensemble(ABC):
    name: str

    def __init__(self, directory: Path, size: int = 3, settings: Settings = DEFAULTS) -> None:
        self.directory = directory.resolve()
        self.settings = settings
        self.nodes = [Node(node_id, self.directory) for node_id in range(1, size + 1)]

    @property
    def connect_string(self) -> str:
        return ",".join(node.address for node in self.nodes)

    @property
    def running(self) -> list[Node]:
        return [node for node in self.nodes if node.started]

    @property
    def pids(self) -> list[int]:
        return [node.pid for node in self.running]

    def wait_until_serving(self) -> None:
        """Waits until every running node serves and one of them leads."""
        self.leader()

    def leader(self) -> Node:
        """The leader, once every running node serves."""

        def settled_leader() -> Node | None:
            modes = {node: node.mode() for node in self.running}
            leaders = [node for node, mode in modes.items() if mode in ("leader", "standalone")]
            return leaders[0] if len(leaders) == 1 and all(modes.values()) else None

        return wait_for(f"{self.name} to serve (logs: {self.directory})", settled_leader)

    def restart(self, node: Node) -> None:
        """Starts `node` again on its data, killing it if it runs, and waits until it serves."""
        node.kill()
        node.start()
        self.wait_until_serving()

    @abstractmethod
    def _configure(self, node: Node) -> Command:
        """Writes the node's config and returns the command that runs it."""

    def __enter__(self) -> Self:
        shutil.rmtree(self.directory, ignore_errors=True)
        try:
            for node in self.nodes:
                node.directory.mkdir(parents=True)
                node.command = self._configure(node)
                node.start()
            self.wait_until_serving()
        except BaseException:
            self._stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            # Clients fail over silently, which would hide a node that crashed.
            for node in self.nodes:
                node.assert_alive()
        finally:
            self._stop()

    def _stop(self) -> None:
        for node in self.nodes:
            node.kill()
            shutil.rmtree(node.data, ignore_errors=True)


class Ringkeeper(Ensemble):
    name = "Ringkeeper"

    def __init__(
        self, binary: Path, directory: Path, size: int = 3, settings: Settings = DEFAULTS
    ) -> None:
        super().__init__(directory, size, settings)
        self.binary = binary.resolve()

    def term(self) -> int:
        """Each election raises it."""
        return self.leader().figures("lgif")["last_log_term"]

    def _configure(self, node: Node) -> Command:
        listen = {"client": node.address, "admin": node.admin_address}
        listen["metrics"] = node.metrics_address
        if self.settings.tls:
            listen["secure_client"] = node.secure_address
        members = [
            {"id": member.id, "peer": f"{HOST}:{member.peer_port}", "client": member.address}
            for member in self.nodes
        ]
        config = {"id": node.id, "data_dir": node.data, "listen": listen, "members": members}
        config.update(self.settings.toml)
        path = node.directory / "ringkeeper.toml"
        path.write_text("".join(f"{key} = {_toml(value)}\n" for key, value in config.items()))
        return [self.binary, "serve", "--config", path]


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, default=str)


class ZooKeeper(Ensemble):
    """ZooKeeper 3.9.5 with its default durability, and with TTL nodes and hard quotas on."""

    name = "ZooKeeper"

    def _configure(self, node: Node) -> Command:
        config: dict[str, object] = {
            "dataDir": node.data,
            "clientPortAddress": HOST,
            "clientPort": node.port,
            "tickTime": 2000,
            "initLimit": 10,
            "syncLimit": 5,
            "maxClientCnxns": 0,
            "admin.enableServer": "false",
            "4lw.commands.whitelist": "*",
            "extendedTypesEnabled": "true",
            "enforceQuota": "true",
        }
        if self.settings.tls:
            config["secureClientPortAddress"] = HOST
            config["secureClientPort"] = node.secure_port
            config["serverCnxnFactory"] = "org.apache.zookeeper.server.NettyServerCnxnFactory"
        if len(self.nodes) > 1:
            for member in self.nodes:
                config[f"server.{member.id}"] = f"{HOST}:{member.peer_port}:{member.election_port}"
        config.update(self.settings.zoo_cfg)
        node.data.mkdir()
        (node.data / "myid").write_text(f"{node.id}\n")
        path = node.directory / "zoo.cfg"
        path.write_text("".join(f"{key}={value}\n" for key, value in config.items()))
        return [
            *programs.java(log_level="INFO"),
            "-Dzookeeper.jmx.log4j.disable=true",
            *self.settings.java_options,
            *("org.apache.zookeeper.server.quorum.QuorumPeerMain", path),
        ]
