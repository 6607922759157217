"""The CPU that three nodes use with no client."""

import time

from harness.ensembles import Ensemble, Ringkeeper, ZooKeeper
from harness.report import NODES, SERVER, Options, Report, table


def _cost(server: Ensemble, seconds: int) -> tuple[str, float, float]:
    with server as ensemble:
        # As long again beforehand, for what follows a start, such as the JIT's work.
        time.sleep(seconds)
        before = {node: node.threads() for node in ensemble.nodes}
        time.sleep(seconds)
        used = [usage for node, threads in before.items() for usage in node.used_since(threads)]
    percent = 100 * sum(usage.seconds for usage in used) / seconds
    return ensemble.name, percent, sum(usage.turns for usage in used) / seconds


def measure(options: Options, report: Report) -> None:
    servers = Ringkeeper(SERVER, NODES / "idle"), ZooKeeper(NODES / "idle-zookeeper")
    rows = [_cost(server, options.idle_seconds) for server in servers]
    header = ["Server", "Share of one CPU, %", "Wake-ups/s"]
    report.add(
        "## An idle cluster",
        f"Three nodes together, with no client, over {options.idle_seconds} s.",
        table(header, rows),
        idle=[dict(zip(header, row, strict=True)) for row in rows],
    )
