"""The cases of scripts/benchmark, how one is measured, and the report."""

import json
import os
import platform
import re
import shlex
import subprocess
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from harness import programs
from harness.ensembles import Ensemble, Ringkeeper, Settings, ZooKeeper

SERVER = programs.TARGET / "release/ringkeeper"
LOADGEN = programs.TARGET / "release/ringkeeper-loadgen"
NODES = programs.TARGET / "benchmark-nodes"

Json = dict[str, Any]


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
        return [f"--{key}={value}" for key, value in asdict(self).items() if value]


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


@dataclass(frozen=True)
class Plan:
    rounds: int
    seconds: int
    warm_up_seconds: int
    heap_gib: int


def measure(case: Case, plan: Plan, chart: Path) -> Json:
    """Runs one case on new ensembles, so that it inherits no tree, log or heap."""
    heap = Settings(java_options=[f"-Xms{plan.heap_gib}g", f"-Xmx{plan.heap_gib}g"])
    with ZooKeeper(NODES / "zookeeper", settings=heap) as zookeeper:
        # The JIT compiles by count of calls, so even a slow case warms up at full speed.
        warm_up = _loadgen(
            "run",
            _addresses(zookeeper),
            *Case(case.workload, max(case.connections, 12), max(case.depth, 4)).options,
            "--warm-up=0s",
            f"--duration={plan.warm_up_seconds}s",
        )
        with Ringkeeper(SERVER, NODES / "ringkeeper") as ringkeeper:
            comparison = _loadgen(
                "compare",
                *(f"{side.name}={_addresses(side)}" for side in (ringkeeper, zookeeper)),
                f"--first-pids={','.join(map(str, ringkeeper.pids))}",
                f"--second-pids={','.join(map(str, zookeeper.pids))}",
                *case.options,
                f"--rounds={plan.rounds}",
                f"--duration={plan.seconds}s",
                f"--svg={chart}",
            )
    return {**comparison, "zookeeper_warm_up": warm_up}


def _loadgen(*arguments: str) -> Json:
    result: Json = json.loads(
        subprocess.check_output([LOADGEN, *arguments, "--clean-up", "--json"])
    )
    return result


def _addresses(ensemble: Ensemble) -> str:
    """The leader comes last, so that a single client meets a follower on either side."""
    leader = ensemble.leader()
    return ",".join(node.address for node in sorted(ensemble.nodes, key=lambda n: n is leader))


def hardware() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    file_system = subprocess.check_output(["df", "--output=fstype", programs.TARGET], text=True)
    java = subprocess.check_output(["java", "--version"], text=True)
    return (
        f"{len(os.sched_getaffinity(0))} CPUs ({model[1] if model else platform.machine()}), "
        f"{memory / 2**30:.0f} GiB, {file_system.split()[-1]}, Linux {platform.release()}, "
        f"{java.splitlines()[0]}"
    )


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


@dataclass
class Results:
    plan: Plan
    command: str = field(default_factory=lambda: shlex.join(["scripts/benchmark", *sys.argv[1:]]))
    hardware: str = field(default_factory=hardware)
    cases: dict[str, Json] = field(default_factory=dict)

    def save(self, directory: Path) -> None:
        (directory / "results.json").write_text(json.dumps(asdict(self), indent=1) + "\n")
        (directory / "results.md").write_text(self.markdown())

    def problems(self) -> list[str]:
        return [
            f"{name}, {side['name']}: {kind}: {count}"
            for name, comparison in self.cases.items()
            for side in comparison["ensembles"]
            for kind, count in [
                *side["median"]["errors"].items(),
                ("reconnects", side["median"]["reconnects"]),
            ]
            if count
        ]

    def markdown(self) -> str:
        columns = {
            "TP50, ms": "tp50_ms",
            "TP99, ms": "tp99_ms",
            "TP99.9, ms": "tp999_ms",
            "Server CPU per request, µs": "server_cpu_us_per_request",
        }
        rows = [["Case", "Requests/s", "Ratio", *columns], ["---", *["--:"] * (len(columns) + 2)]]
        for name, comparison in self.cases.items():
            ours, theirs = (side["median"] for side in comparison["ensembles"])
            rate = "requests_per_second"
            rates, *others = (
                f"{_figure(ours[key])} / {_figure(theirs[key])}"
                for key in (rate, *columns.values())
            )
            ratio = _figure(ours[rate] / theirs[rate] if theirs[rate] else None)
            rows.append([f"[{name}]({name}.svg)", rates, ratio, *others])
        plan = self.plan
        lines = [
            f"Ringkeeper / ZooKeeper, three nodes each: the median of {plan.rounds} rounds of "
            f"{plan.seconds} s.",
            f"ZooKeeper had {plan.heap_gib} GiB of heap per node and {plan.warm_up_seconds} s of "
            "warm-up.",
            "",
            *(f"| {' | '.join(row)} |" for row in rows),
            "",
            f"- Command: `{self.command}`",
            f"- Hardware, shared by the nodes and the load: {self.hardware}",
            f"- Errors and reconnects: {'; '.join(self.problems()) or 'none'}",
        ]
        return "\n".join(lines) + "\n"
