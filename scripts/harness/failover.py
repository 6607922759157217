"""How long writes pause without a leader, and whether load alone causes elections."""

import os
import signal
import statistics
import time
from collections import Counter
from collections.abc import Sequence

from harness.ensembles import Ensemble, Node, Ringkeeper, ZooKeeper
from harness.load import Load, addresses, plant
from harness.processes import wait_for
from harness.report import NODES, SERVER, Json, table

#: The signal, and the seconds that the load goes on after it. ZooKeeper's followers wait ten
#: seconds for a frozen leader.
FAULTS = {"killed": (signal.SIGKILL, 5), "frozen": (signal.SIGSTOP, 20)}
SECONDS_BEFORE_FAULT = 3


def _load(nodes: Sequence[Node], seconds: int, *options: str) -> Load:
    return Load("run", addresses(nodes), f"--duration={seconds}s", *options)


def _pause(ensemble: Ensemble, fault: str) -> Json:
    """Signals the leader while clients of the followers write, and brings it back afterwards."""
    number, seconds_after = FAULTS[fault]
    leader = ensemble.leader()
    followers = [node for node in ensemble.nodes if node is not leader]
    shape = ["--workload=churn", "--connections=12", "--warm-up=1s"]
    with _load(followers, SECONDS_BEFORE_FAULT + seconds_after, *shape) as load:
        wait_for("the load", lambda: "Connections: 1\n" not in followers[0].word("srvr"))
        time.sleep(SECONDS_BEFORE_FAULT)
        os.kill(leader.pid, number)
        report = load.result()
    ensemble.restart(leader)
    # Else the pause would be only the part of it that fell within the run.
    if not report["timeline"][-1]["requests_per_second"]:
        raise RuntimeError(f"{ensemble.name} took no write within {seconds_after} s")
    return report


def measure_pauses(fault: str, rounds: int) -> Json:
    """The reports of each server's rounds. Only one ensemble runs at a time."""
    reports = {}
    for server in Ringkeeper(SERVER, NODES / "ringkeeper"), ZooKeeper(NODES / "zookeeper"):
        with server as ensemble:
            reports[ensemble.name] = [_pause(ensemble, fault) for _ in range(rounds)]
    return reports


def soak(seconds: int, znodes: int) -> Json:
    """Saturates three nodes with writes, beside a tree that gives their snapshots some weight."""

    def count(ensemble: Ensemble, text: str) -> list[int]:
        return [node.log.read_text().count(text) for node in ensemble.nodes]

    with Ringkeeper(SERVER, NODES / "ringkeeper") as ensemble:
        plant(ensemble.leader(), znodes)
        first_term, saved = ensemble.term(), count(ensemble, "saved a snapshot")
        shape = ["--workload=churn", "--connections=12", "--depth=64"]
        with _load(ensemble.nodes, seconds, *shape) as load:
            report = load.result()
        snapshots = zip(saved, count(ensemble, "saved a snapshot"), strict=True)
        return {
            "znodes": znodes,
            "seconds": seconds,
            "elections": ensemble.term() - first_term,
            "snapshots": [after - before for before, after in snapshots],
            "report": report,
        }


def _trouble(reports: Sequence[Json]) -> list[str]:
    """The reconnects and the errors, as two cells."""
    errors: Counter[str] = sum((Counter(report["errors"]) for report in reports), Counter())
    kinds = "; ".join(f"{count} {kind}" for kind, count in errors.items())
    return [str(sum(report["reconnects"] for report in reports)), kinds or "0"]


def pauses_table(pauses: dict[str, Json]) -> str:
    rows = []
    for fault, servers in pauses.items():
        for name, reports in servers.items():
            lengths = sorted(report["longest_pause_ms"] for report in reports)
            slowest = max(report["max_ms"] for report in reports)
            figures = [statistics.median(lengths), lengths[-1], slowest]
            rows.append([fault, name, *(f"{ms:,.0f}" for ms in figures), *_trouble(reports)])
    lengths_header = ["Median pause, ms", "Longest pause, ms", "Slowest write, ms"]
    return table(["Leader", "Server", *lengths_header, "Reconnects", "Errors"], rows)


def soak_table(result: Json) -> str:
    report = result["report"]
    cells = {
        "Seconds": str(result["seconds"]),
        "Znodes": f"{result['znodes']:,}",
        "Writes/s": f"{report['requests_per_second']:,.0f}",
        "Longest pause, ms": f"{report['longest_pause_ms']:,.0f}",
        "Snapshots by node": ", ".join(map(str, result["snapshots"])),
        "Elections": str(result["elections"]),
    }
    return table([*cells, "Reconnects", "Errors"], [[*cells.values(), *_trouble([report])]])
