"""The checks of `scripts/interop`: one module each, with a function `run(context)`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    #: The module's name, with `-` for `_`.
    name: str
    #: Whether `--quick` includes it.
    quick: bool = False


CHECKS = (
    Check("zkcli", quick=True),
    Check("kazoo-client", quick=True),
    Check("clickhouse-replication", quick=True),
    Check("clickhouse-current", quick=True),
    Check("differential", quick=True),
    Check("curator", quick=True),
    Check("c-client", quick=True),
    Check("migration", quick=True),
    Check("migration-formats"),
    Check("migration-security"),
    Check("java-tls"),
    Check("java-sasl"),
    Check("kazoo-suite"),
    Check("patroni"),
    Check("prometheus"),
    Check("status-page"),
    Check("helm-chart"),
    Check("packaging"),
)
