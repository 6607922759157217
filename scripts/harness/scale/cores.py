"""What each kind of core spends on a request, and from that an estimate for larger machines."""

import os
import statistics
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from harness.benchmark import Case
from harness.ensembles import Ensemble, Node, Ringkeeper, Settings
from harness.load import Load, addresses, checked, loadgen
from harness.report import NODES, SERVER, Cell, Options, Report, figure, table

CLIENTS, READ_DEPTH = 12, 512
CREATE, CHURN, MIXED = (Case(workload, 12, 64) for workload in ("create", "churn", "mixed"))
CASES = [CREATE, CHURN, MIXED, Case("mixed", 400, 1)]
MIXED_WRITE_SHARE = 0.1
#: The machines of the estimate have one more, the Raft core.
CLIENT_CORES = 15
CLUSTER_CLIENT_CORES = 3 * CLIENT_CORES


class Reads(NamedTuple):
    per_second: float
    server_us: float
    load_us: float


class Stages(NamedTuple):
    """Microseconds of CPU per request to the cluster."""

    leader_raft: float
    follower_raft: float
    #: On the client core that has the connection, beyond `every_client_core`.
    own_client_core: float
    #: Every client core follows each change, for its watches.
    every_client_core: float

    @property
    def raft(self) -> float:
        return max(self.leader_raft, self.follower_raft)

    @property
    def client_core_of_many(self) -> float:
        return self.every_client_core + self.own_client_core / CLUSTER_CLIENT_CORES


def _reads(node: Node, seconds: int) -> Reads:
    # Two kinds of request have this in their names, and take half of the time each.
    probe = ["--only=getData", f"--time-limit={seconds / 2}s", "--samples=100000000"]
    before, load_before, started = node.threads(), os.times(), time.monotonic()
    with ExitStack() as stack:
        command = ["requests", node.address, *probe, f"--depth={READ_DEPTH}"]
        loads = [stack.enter_context(Load(*command)) for _ in range(CLIENTS)]
        timings = [timing for load in loads for timing in load.result()["requests"]]
    elapsed, load_after = time.monotonic() - started, os.times()
    if errors := [timing["error"] for timing in timings if timing["error"]]:
        raise RuntimeError(f"reads failed: {errors[0]}")
    count = READ_DEPTH * sum(timing["samples"] for timing in timings)
    server = sum(usage.seconds for usage in node.used_since(before))
    load = load_after.children_user - load_before.children_user
    load += load_after.children_system - load_before.children_system
    return Reads(count / elapsed, server * 1e6 / count, load * 1e6 / count)


def _stages(
    ensemble: Ensemble, cpus: Sequence[int], case: Case, seconds: int, report: Report
) -> Stages:
    """Loads the leader and one follower. The third node shows what following alone costs."""
    leader = ensemble.leader()
    follower, bystander = (node for node in ensemble.nodes if node is not leader)
    shape = [*case.options, "--warm-up=0s", f"--duration={seconds}s"]
    before = {node: node.threads() for node in ensemble.nodes}
    result = loadgen("run", addresses([leader, follower]), *shape)
    used = {node: node.used_since(threads) for node, threads in before.items()}
    count = checked(result, report, f"cores, {case.name}")["requests_per_second"] * seconds

    def cost(node: Node, cpu: int) -> float:
        # The kernel's and our own helper threads, which may run anywhere, do not count.
        threads = [usage.seconds for usage in used[node] if usage.name == f"core-{cpu}"]
        assert threads, f"node {node.id} has no thread named core-{cpu}"
        return float(sum(threads) * 1e6 / count)

    raft, client = cpus
    following = cost(bystander, client)
    own = cost(leader, client) + cost(follower, client) - 2 * following
    return Stages(cost(leader, raft), cost(follower, raft), own, following)


def _medians(rounds: Sequence[Sequence[float]]) -> list[float]:
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def _estimate(name: str, raft_us: float, client_us: float) -> list[Cell]:
    """The rates at which each stage would be fully busy, to two digits."""
    raft, clients = (float(f"{1e6 / us:.2g}") if us else None for us in (raft_us, client_us))
    return [name, raft, clients, "the Raft core" if raft_us > client_us else "the client cores"]


def measure(options: Options, report: Report) -> None:
    cpus = sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        report.fail("cores: this part needs two CPUs")
        return
    rounds, directory = range(options.rounds), NODES / "cores"

    reads, stages = {}, {}
    for cores in (1, 2):
        settings = Settings({"cores": {"cpus": cpus[:cores]}})
        with Ringkeeper(SERVER, directory, 1, settings) as ensemble:
            turns = [_reads(ensemble.nodes[0], options.cores_seconds) for _ in rounds]
        reads[cores] = Reads(*_medians(turns))
    dedicated = Settings({"cores": {"cpus": cpus, "raft": cpus[0], "dedicated_raft": True}})
    for case in CASES:
        with Ringkeeper(SERVER, directory, 3, dedicated) as ensemble:
            costs = [_stages(ensemble, cpus, case, options.cores_seconds, report) for _ in rounds]
        stages[case.name] = Stages(*_medians(costs))

    estimates = [
        _estimate(f"getData-{CLIENTS}x{READ_DEPTH}", 0, reads[2].server_us / CLUSTER_CLIENT_CORES)
    ]
    estimates += [_estimate(name, it.raft, it.client_core_of_many) for name, it in stages.items()]
    full_batches_us = stages[CHURN.name].raft * MIXED_WRITE_SHARE
    name = f"{MIXED.name}, with the batches of churn"
    estimates.append(_estimate(name, full_batches_us, stages[MIXED.name].client_core_of_many))
    report.add(
        "## Cores",
        f"getData on one node, half of the time with a watch, {CLIENTS} x {READ_DEPTH}: the median "
        f"of {options.rounds} rounds. The load shares the machine's CPUs, so with few of them the "
        "rate cannot double. What shows scaling is a CPU time per read that stays the same: it "
        f"changes by a factor of {figure(reads[2].server_us / reads[1].server_us)}.",
        table(
            ["Cores", "Reads/s", "Server CPU per read, µs", "The load's, µs"],
            [[cores, *figures] for cores, figures in reads.items()],
        ),
        "CPU per request in µs, on three nodes that each have a "
        "dedicated Raft core and one client core. The three Raft cores share one CPU.",
        table(
            [
                *("Workload", "The leader's Raft core", "A follower's"),
                *("The connection's core", "Every client core"),
            ],
            [[workload, *figures] for workload, figures in stages.items()],
        ),
        f"**An estimate, not a measurement:** requests/s on three machines of {CLIENT_CORES + 1} "
        "cores, if those costs held. It assumes clients that are spread evenly, and no limit in "
        "the network, the disks or the memory. It leaves out the Raft core's cost of handing "
        "each version to more cores. A Raft core with few writes makes small batches, which cost "
        "more per write, so the last row gives mixed the cost per write of a busy one.",
        table(["Workload", "The Raft core allows", "The client cores allow", "Limit"], estimates),
        cores={
            "reads": {cores: figures._asdict() for cores, figures in reads.items()},
            "stages_us": {workload: figures._asdict() for workload, figures in stages.items()},
        },
    )
