"""What idle connections cost one node, in the latency of the busy ones and in memory."""

import re
import statistics
import time
from collections.abc import Callable

from harness.ensembles import Ensemble, Node, Ringkeeper, ZooKeeper
from harness.load import Load, checked, loadgen
from harness.processes import run, wait_for
from harness.report import NODES, SERVER, Json, Options, Report, table

BUSY, RATE = 16, 5000
#: With sessions of 30 s, pings come at their full rate after 5 s, and all have pinged after 15 s.
PINGS_BEGIN_SECONDS, ALL_PINGED_SECONDS = 5, 15
FIGURES = {"TP50, ms": "tp50_ms", "TP99, ms": "tp99_ms", "TP99.9, ms": "tp999_ms"}


def _live_heap_bytes(node: Node) -> int:
    """What a JVM holds after a full collection."""
    histogram = run(["jcmd", str(node.pid), "GC.class_histogram"])
    return int(re.findall(r"^Total\s+\d+\s+(\d+)", histogram, re.MULTILINE)[0])


def _bytes_each(server: Ensemble, count: int, *gauges: Callable[[Node], int]) -> list[float]:
    """The growth per connection of each gauge, on a new node that holds `count` of them."""
    with server as ensemble:
        node = ensemble.nodes[0]

        def held() -> bool:
            return node.figures("mntr")["zk_num_alive_connections"] > count

        # Pays for what any first client costs.
        loadgen("run", node.address, "--connections=48", "--rate=500", "--warm-up=0s", "-t=1s")
        before = [gauge(node) for gauge in gauges]
        with Load("run", node.address, f"--idle={count}", "--connections=1", "--rate=1", "-t=5m"):
            wait_for(f"{count} connections to {ensemble.name}", held)
            time.sleep(ALL_PINGED_SECONDS)
            after = [gauge(node) for gauge in gauges]
            assert held(), f"{ensemble.name} lost connections"
    return [(high - low) / count for low, high in zip(before, after, strict=True)]


def _latency(options: Options, report: Report) -> None:
    turns: dict[int, list[Json]] = {0: [], options.connections: []}
    with Ringkeeper(SERVER, NODES / "connections", size=1) as ensemble:
        shape = [f"--connections={BUSY}", f"--rate={RATE}", f"--duration={options.seconds}s"]
        for idle in list(turns) * options.rounds:
            crowd = [f"--idle={idle}", f"--warm-up={PINGS_BEGIN_SECONDS if idle else 1}s"]
            result = loadgen("run", ensemble.connect_string, *shape, *crowd)
            turns[idle].append(checked(result, report, f"{idle} idle connections"))

    def median(idle: int, key: str = "tp99_ms") -> float:
        return float(statistics.median(result[key] for result in turns[idle]))

    rows = [
        [idle, *(median(idle, key) for key in FIGURES.values()), median(idle) / median(0)]
        for idle in turns
    ]
    report.add(
        f"One node, with {RATE:,} mixed requests/s on {BUSY} connections: the median of "
        f"{options.rounds} rounds. Each idle connection pings every 10 s.",
        table(["Idle connections", *FIGURES, "Ratio of TP99"], rows),
        connections_latency=turns,
    )


def _memory(count: int, report: Report) -> None:
    directory = NODES / "connections"
    [ours] = _bytes_each(Ringkeeper(SERVER, directory, size=1), count, Node.memory_bytes)
    theirs = _bytes_each(ZooKeeper(directory, size=1), count, Node.memory_bytes, _live_heap_bytes)
    report.add(
        f"A node's growth for each of {count:,} idle connections with its session. A JVM's "
        "resident memory includes garbage.",
        table(
            ["Server", "Resident, B", "Live heap, B"],
            [["Ringkeeper", ours, None], ["ZooKeeper", *theirs]],
        ),
        connections_bytes={"ringkeeper": ours, "zookeeper": theirs[0], "zookeeper_heap": theirs[1]},
    )


def measure(options: Options, report: Report) -> None:
    report.add("## Idle connections")
    _latency(options, report)
    _memory(options.connections, report)
