"""kazoo's own test suite, with our ensemble in place of the cluster that it would start."""

import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

import kazoo
import pytest

from harness.context import Context
from harness.ensembles import Ensemble, Node, Settings
from harness.expect import expect
from harness.security import issue, sasl_settings, tls_settings

TESTS = Path(kazoo.__file__).parent / "tests"

# kazoo's harness imports these to make key stores for its own cluster, which never starts here.
sys.modules.update({name: ModuleType(name) for name in ("OpenSSL", "jks")})
HARNESS = importlib.import_module("kazoo.testing.harness")

#: How many tests pass on ZooKeeper 3.9.5, in the main run and in the read-only one.
MAIN_TESTS = 234
READ_ONLY_TESTS = 1

#: Classes left out: they need another event library, Kerberos, reconfig or kazoo's own CI.
LEFT_OUT = ("Eventlet", "Gevent", "GSSAPI", "TestReconfig", "TestBuildEnvironment")

READ_ONLY = Settings(
    toml={"clients": {"read_only": True}},
    zoo_cfg={"localSessionsEnabled": "true", "localSessionsUpgradingEnabled": "true"},
    java_options=["-Dreadonlymode.enabled=true"],
)


class Server:
    """A node, as kazoo's tests control one."""

    def __init__(self, ensemble: Ensemble, node: Node) -> None:
        self.address = node.address
        self.secure_address = node.secure_address
        self.running = True
        self.stop = node.kill
        self.run = lambda: ensemble.restart(node)


class Cluster(list[Server]):
    """An ensemble, as kazoo's tests control one."""

    def __init__(self, ensemble: Ensemble, client_keys: dict[str, bytes]) -> None:
        super().__init__(Server(ensemble, node) for node in ensemble.nodes)
        self.get_ssl_client_configuration = lambda: client_keys

    def terminate(self) -> None:
        """Every class of tests asks for this, but each test has a subtree of its own anyway."""


@dataclass
class Selection:
    """A pytest plugin that picks tests by their class's name, and counts those that pass."""

    wanted: Callable[[str], bool]
    passed: int = 0

    def pytest_collection_modifyitems(self, items: list[pytest.Function]) -> None:
        # The other tests do not use our servers, and some of them dial fixed addresses.
        items[:] = [
            item
            for item in items
            if item.cls
            and issubclass(item.cls, HARNESS.KazooTestHarness)
            and self.wanted(item.cls.__name__)
        ]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.passed += report.when == "call" and report.passed


def passing(cluster: Cluster, wanted: Callable[[str], bool]) -> int:
    selection = Selection(wanted)
    options = ["-qq", "--noconftest", "--tb=short", "--disable-warnings", "-p", "no:cacheprovider"]
    with patch.object(HARNESS, "get_global_cluster", lambda: cluster):
        status = pytest.main([*options, "--show-capture=no", str(TESTS)], plugins=[selection])
    expect(status, pytest.ExitCode.OK, "pytest's status")
    return selection.passed


def run(context: Context) -> None:
    authority = issue(context.directory, "authority")
    client = issue(context.directory, "client", authority)
    keys = {
        "client_key": client.key.read_bytes(),
        "client_cert": client.certificate.read_bytes(),
        "ca_cert": authority.certificate.read_bytes(),
    }
    tls = tls_settings(issue(context.directory, "server", authority), authority)
    sasl = sasl_settings(context.directory, {"jaasuser": "jaas_password"})
    with context.ensemble(settings=tls | sasl) as ensemble:
        passed = passing(
            Cluster(ensemble, keys),
            lambda name: not any(part in name for part in (*LEFT_OUT, "ReadOnly")),
        )
    expect(passed, MAIN_TESTS, "tests passed")

    with context.ensemble(settings=READ_ONLY) as ensemble:
        passed = passing(Cluster(ensemble, keys), lambda name: "ReadOnly" in name)
    expect(passed, READ_ONLY_TESTS, "read-only tests passed")
