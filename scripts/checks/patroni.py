"""Patroni elects a PostgreSQL primary, and promotes the standby when the primary's host dies."""

import contextlib
import json
import os
import pwd
import signal
from pathlib import Path

from checks.kazoo_client import session
from harness import processes, programs
from harness.context import Context
from harness.ensembles import Ensemble
from harness.expect import expect
from harness.processes import HOST, Daemon, free_port, wait_for

POSTGRESQL = "usr/lib/postgresql/15/bin"


class Member(Daemon):
    """Patroni, and the PostgreSQL server that it runs."""

    def __init__(self, directory: Path, ensemble: Ensemble) -> None:
        self.name = directory.name
        self._port = free_port()
        self._data = directory / "data"
        self._root = programs.debian(
            "patroni", "python3-kazoo", "postgresql-15", "postgresql-client-15"
        )
        directory.mkdir()
        config = directory / "patroni.yml"
        config.write_text(json.dumps(self._config(ensemble), indent=2, default=str))
        command: list[str | Path] = ["/usr/bin/python3", self._root / "usr/bin/patroni", config]
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            user = pwd.getpwnam("nobody")
            os.chown(directory, user.pw_uid, user.pw_gid)
            identity = [f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
            command = ["setpriv", *identity, "--pdeathsig", "keep", *command]
        environment = {
            "HOME": str(directory),
            "PYTHONPATH": str(self._root / "usr/lib/python3/dist-packages"),
            "LD_LIBRARY_PATH": programs.library_path(self._root),
        }
        super().__init__(command, directory / "patroni.log", environment)

    def _config(self, ensemble: Ensemble) -> dict[str, object]:
        api, database = f"{HOST}:{free_port()}", f"{HOST}:{self._port}"
        return {
            "scope": "shop",
            "name": self.name,
            "zookeeper": {"hosts": [node.address for node in ensemble.nodes]},
            "restapi": {"listen": api, "connect_address": api},
            "watchdog": {"mode": "off"},
            "bootstrap": {
                "dcs": {"ttl": 15, "loop_wait": 1, "retry_timeout": 7},
                "initdb": [{"auth": "trust"}, {"locale": "C"}],
            },
            "postgresql": {
                "listen": database,
                "connect_address": database,
                "data_dir": self._data,
                "bin_dir": self._root / POSTGRESQL,
                "authentication": {
                    "superuser": {"username": "postgres"},
                    "replication": {"username": "replicator"},
                },
                "parameters": {"unix_socket_directories": ""},
            },
        }

    def answers(self, query: str, answer: str) -> bool:
        self.assert_alive()
        psql = self._root / POSTGRESQL / "psql"
        address = f"postgresql://postgres@{HOST}:{self._port}"
        try:
            output = processes.run([psql, "-XAtq", "-c", query, address], env=self.env)
        except RuntimeError:  # The server is starting, or changing its role.
            return False
        return output.strip() == answer

    def is_primary(self) -> bool:
        return self.answers("SELECT pg_is_in_recovery()", "f")

    def kill(self) -> None:
        """Ends PostgreSQL too, which Patroni starts in a session of its own."""
        was_started = self.started
        super().kill()
        if was_started:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                os.kill(int((self._data / "postmaster.pid").read_text().split()[0]), signal.SIGQUIT)


def run(context: Context) -> None:
    with (
        context.ensemble() as ensemble,
        Member(context.directory / "one", ensemble) as one,
        Member(context.directory / "two", ensemble) as two,
        session(ensemble.connect_string) as client,
    ):

        def elected() -> str:
            client.sync("/")
            return str(client.get("/service/shop/leader")[0].decode())

        wait_for("an election", lambda: client.exists("/service/shop/leader"))
        primary, standby = (one, two) if elected() == one.name else (two, one)
        wait_for("the primary", primary.is_primary)
        assert primary.answers("CREATE TABLE orders AS SELECT 42 AS id", "")
        wait_for("the row on the standby", lambda: standby.answers("TABLE orders", "42"))
        assert not standby.is_primary(), "both members are primaries"

        # Nobody gives up the leader's node: it must go when the dead member's session expires.
        primary.kill()
        wait_for("the standby's promotion", standby.is_primary)
        expect(elected(), standby.name, "the leader after failover")
        assert standby.answers("INSERT INTO orders VALUES (1); SELECT sum(id) FROM orders", "43")
