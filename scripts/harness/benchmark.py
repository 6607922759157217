"""The cases of scripts/benchmark, how one is measured, and the report."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from harness.ensembles import Ensemble, Ringkeeper, Settings, ZooKeeper, ready_heap
from harness.load import addresses, loadgen
from harness.report import NODES, SERVER, Json, figure, table


@dataclass(frozen=True)
class Case:
    workload: str
    connections: int
    depth: int
    rate: int | None = None

    @property
    def name(self) -> str:
        shape = f"at-{self.rate}" if self.rate else f"{self.connections}x{self.depth}"
        return f"{self.workload}-{shape}"

    @property
    def options(self) -> list[str]:
        # A thread for each CPU, or the one that held a lone thread would limit the fastest server.
        threads = len(os.sched_getaffinity(0)) if self.connections > 12 and not self.rate else 1
        settings = {**asdict(self), "threads": threads}
        return [f"--{key}={value}" for key, value in settings.items() if value]


CASES = {
    case.name: case
    for case in [
        Case("create", 1, 1),
        Case("create", 400, 1),
        Case("mixed", 400, 1),
        Case("create", 12, 64),
        Case("mixed", 12, 64),
        Case("insert", 12, 16),
        Case("clickhouse", 12, 16),
        Case("create", 400, 1, rate=5000),
        Case("mixed", 400, 1, rate=15000),
    ]
}
DEFAULT_CASES = ["create-400x1", "mixed-400x1"]
FIRST_WARM_UP = ["clickhouse-12x16", "create-12x64", "mixed-12x64", "insert-12x16"]
WARM_UP_SECONDS = 35


@dataclass(frozen=True)
class Plan:
    rounds: int
    seconds: int
    warm_up_seconds: int
    heap_gib: int


@contextmanager
def warm_zookeeper(plan: Plan) -> Iterator[Ensemble]:
    """One ensemble for all cases: on shared CPUs its JIT takes minutes to finish."""
    heap = Settings(java_options=ready_heap(plan.heap_gib))
    with ZooKeeper(NODES / "zookeeper", settings=heap) as zookeeper:
        warm_up_generally(zookeeper, plan.warm_up_seconds)
        yield zookeeper


def warm_up_generally(zookeeper: Ensemble, seconds_each: int) -> None:
    for name in FIRST_WARM_UP:
        _warm_up(zookeeper, CASES[name], seconds_each)


def _warm_up(zookeeper: Ensemble, case: Case, seconds: int) -> Json:
    # The JIT compiles by count of calls, so even a slow case warms up at full speed.
    busy = Case(case.workload, max(case.connections, 12), max(case.depth, 4))
    times = ["--warm-up=0s", f"--duration={seconds}s"]
    return loadgen("run", _addresses(zookeeper), *busy.options, *times, "--clean-up")


def measure(case: Case, plan: Plan, zookeeper: Ensemble, chart: Path) -> Json:
    warm_up = _warm_up(zookeeper, case, plan.warm_up_seconds)
    with Ringkeeper(SERVER, NODES / "ringkeeper") as ringkeeper:
        comparison = loadgen(
            "compare",
            *(f"{side.name}={_addresses(side)}" for side in (ringkeeper, zookeeper)),
            f"--first-pids={','.join(map(str, ringkeeper.pids))}",
            f"--second-pids={','.join(map(str, zookeeper.pids))}",
            *case.options,
            f"--rounds={plan.rounds}",
            f"--duration={plan.seconds}s",
            f"--svg={chart}",
            "--clean-up",
        )
    return {**comparison, "zookeeper_warm_up": warm_up}


def _addresses(ensemble: Ensemble) -> str:
    """The leader comes last, so that a single client meets a follower on either side."""
    leader = ensemble.leader()
    return addresses(sorted(ensemble.nodes, key=lambda node: node is leader))


def cases_table(cases: dict[str, Json]) -> str:
    columns = {
        "TP50, ms": "tp50_ms",
        "TP99, ms": "tp99_ms",
        "TP99.9, ms": "tp999_ms",
        "Server CPU per request, µs": "server_cpu_us_per_request",
    }
    rows = []
    for name, comparison in cases.items():
        ours, theirs = (side["median"] for side in comparison["ensembles"])
        rate = "requests_per_second"
        rates, *others = (
            f"{figure(ours[key])} / {figure(theirs[key])}" for key in (rate, *columns.values())
        )
        ratio = ours[rate] / theirs[rate] if theirs[rate] else None
        rows.append([f"[{name}]({name}.svg)", rates, figure(ratio), *others])
    return table(["Case", "Requests/s", "Ratio", *columns], rows)
