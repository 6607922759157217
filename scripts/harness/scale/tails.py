"""TP99 on a large tree while the nodes snapshot, and while a follower catches up.

The load is always on the leader and one follower. The third node is the one that falls behind.
"""

import contextlib
import os
import re
import shutil
import signal
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass

from harness.ensembles import Ensemble, Node, Ringkeeper
from harness.load import Load, addresses, checked, loadgen, plant
from harness.processes import PATIENCE_S, wait_for
from harness.report import NODES, SERVER, Cell, Json, Options, Report, progress, table

RATES = {"mixed": 15_000, "churn": 5_000}
CONNECTIONS = 400
WARM_UP_SECONDS = 0.5
POLL_SECONDS = 0.02
#: Turns that a catch-up may spend on finding a window that fits it.
MISFITS_MAX = 3
REFILLED = "caught up from the leader's snapshot"


@dataclass(frozen=True)
class Turn:
    result: Json
    #: The length of one snapshot or catch-up.
    seconds: float | None = None


class Bench:
    def __init__(self, ensemble: Ensemble, workload: str, options: Options) -> None:
        self.ensemble, self.workload, self.options = ensemble, workload, options
        self.leader = ensemble.leader()
        follower, self.straggler = (node for node in ensemble.nodes if node is not self.leader)
        self.loaded = addresses([self.leader, follower])

    @contextlib.contextmanager
    def load(self, seconds: float) -> Iterator[Load]:
        """Yields just before the measured window opens. The load ends just after it closes."""
        shape = [f"--workload={self.workload}", f"--rate={RATES[self.workload]}"]
        times = [f"--warm-up={WARM_UP_SECONDS}s", f"--duration={seconds * 1000:.0f}ms"]
        os.sync()
        with Load("run", self.loaded, f"-c{CONNECTIONS}", *shape, *times) as load:
            # The warm-up begins once all are connected.
            wait_for("the load", lambda: _clients(self.leader) >= CONNECTIONS // 2)
            time.sleep(WARM_UP_SECONDS - POLL_SECONDS)
            yield load

    def quiet(self) -> Turn:
        with self.load(self.options.seconds) as load:
            # Polling as in the other turns, so that its cost is not theirs alone.
            while load.poll() is None:
                for node in self.ensemble.nodes:
                    node.word("srvr")
                time.sleep(POLL_SECONDS)
            return Turn(load.result())

    def snapshots(self, seconds: float) -> Turn:
        """Asks for snapshots throughout, so that each node begins one as it ends another."""
        earlier = {node: len(_snapshot_seconds(node)) for node in self.ensemble.nodes}
        with self.load(seconds) as load:
            while load.poll() is None:
                for node in earlier:
                    node.start_snapshot()
                time.sleep(POLL_SECONDS)
            result = load.result()
        for node in earlier:
            node.take_snapshot()
        # A node's first began under load, unlike its last.
        lengths = [_snapshot_seconds(node)[count] for node, count in earlier.items()]
        return Turn(result, statistics.median(lengths))

    def freeze(self) -> Callable[[], None]:
        """Leaves the straggler behind in the log, and returns what lets it go on."""
        os.kill(self.straggler.pid, signal.SIGSTOP)
        backlog = ["--workload=churn", "--connections=12", "--depth=64", "--warm-up=0s"]
        loadgen("run", self.loaded, *backlog, f"--duration={self.options.backlog_seconds}s")
        return lambda: os.kill(self.straggler.pid, signal.SIGCONT)

    def empty(self) -> Callable[[], None]:
        """Takes all data from the straggler, and returns what starts it again."""
        self.straggler.kill()
        shutil.rmtree(self.straggler.data)
        return self.straggler.start

    def catch_up(self, from_snapshot: bool, seconds: float) -> tuple[Turn, float]:
        """Also returns for how long the load went on after the catch-up began."""
        resume = self.empty() if from_snapshot else self.freeze()
        refills = self.straggler.log.read_text().count(REFILLED)
        with self.load(seconds) as load:
            goal, started = _applied(self.leader), time.monotonic()
            resume()
            loaded_for = took = None
            while loaded_for is None or took is None:
                time.sleep(POLL_SECONDS)
                elapsed = time.monotonic() - started
                if loaded_for is None and load.poll() is not None:
                    loaded_for = elapsed
                with contextlib.suppress(OSError):
                    if took is None and _applied(self.straggler) >= goal:
                        took = elapsed
                goal = _applied(self.leader)
                if elapsed > seconds + PATIENCE_S:
                    raise TimeoutError(f"the follower does not catch up; see {self.straggler.log}")
            turn = Turn(load.result(), took)
        wait_for("the follower to vote", lambda: self.straggler.mode() == "follower")
        if (self.straggler.log.read_text().count(REFILLED) > refills) != from_snapshot:
            raise RuntimeError(f"the follower caught up the other way; see {self.straggler.log}")
        return turn, loaded_for


def _snapshot_seconds(node: Node) -> list[float]:
    times = re.findall(r"saved a snapshot .*took=([\d.]+)(\S+)", node.log.read_text())
    return [float(number) * {"s": 1, "ms": 1e-3, "µs": 1e-6}[unit] for number, unit in times]


def _clients(node: Node) -> int:
    return node.figures("mntr")["zk_num_alive_connections"]


def _applied(node: Node) -> int:
    """The zxid that the node serves, or -1. The indexes of `lgif` lag too much to time by."""
    found = re.search(r"^Zxid: (\S+)", node.word("srvr"), re.MULTILINE)
    return int(found[1], 16) if found else -1


def _fitted_catch_up(bench: Bench, from_snapshot: bool, windows: dict[bool, float]) -> Turn | None:
    """A turn whose window lies within the catch-up and spans at least half of it.

    The length of a catch-up is known only afterwards, so each one sets the window of the next.
    """
    for _ in range(1 + MISFITS_MAX):
        window = windows[from_snapshot]
        turn, loaded_for = bench.catch_up(from_snapshot, window)
        assert turn.seconds
        windows[from_snapshot] = max(0.05, window + 0.8 * turn.seconds - loaded_for)
        if turn.seconds / 2 <= loaded_for <= turn.seconds:
            return turn
        progress(f"again, since a window of {window:.2f} s does not fit {turn.seconds:.2f} s")
    return None


def _row(name: str, turns: list[Turn], quiet: list[Turn]) -> list[Cell]:
    def median(key: str, of: list[Turn] = turns) -> float:
        return float(statistics.median(turn.result[key] for turn in of))

    lengths = [turn.seconds for turn in turns if turn.seconds]
    return [
        *(name, len(turns), median("tp99_ms"), median("tp99_ms") / median("tp99_ms", quiet)),
        *(median("tp999_ms"), median("max_ms"), statistics.median(lengths) if lengths else None),
    ]


def measure(options: Options, report: Report) -> None:
    rows, data = [], {}
    snapshot_window, windows = options.seconds, {False: 0.5, True: 2.0}
    with Ringkeeper(SERVER, NODES / "tails") as ensemble:
        plant(ensemble.leader(), options.znodes)
        for node in ensemble.nodes:
            node.take_snapshot()
        for workload, rate in RATES.items():
            rounds: list[dict[str, Turn | None]] = []
            for number in range(1, options.rounds + 1):
                progress(f"{workload}, round {number}")
                bench = Bench(ensemble, workload, options)
                quiet, snapshots = bench.quiet(), bench.snapshots(snapshot_window)
                # Long enough to hold the end of a snapshot too.
                snapshot_window = max(options.seconds, 1.2 * (snapshots.seconds or 0))
                rounds.append(
                    {
                        "nothing": quiet,
                        "all nodes snapshot": snapshots,
                        "a follower catches up from the log": _fitted_catch_up(
                            bench, False, windows
                        ),
                        "a follower refills from a snapshot": _fitted_catch_up(
                            bench, True, windows
                        ),
                    }
                )
            cases = {name: [turn for it in rounds if (turn := it[name])] for name in rounds[0]}
            for name, turns in cases.items():
                for turn in turns:
                    checked(turn.result, report, f"tails, {workload}, {name}")
                if turns:
                    rows.append([f"{workload} at {rate:,}/s", *_row(name, turns, cases["nothing"])])
                else:
                    report.fail(f"tails, {workload}, {name}: no window fitted")
            data[workload] = {name: list(map(asdict, turns)) for name, turns in cases.items()}
    header = ["Load", "Meanwhile", "Rounds", "TP99, ms", "Ratio", "TP99.9, ms", "Longest, ms"]
    report.add(
        "## Tails",
        f"Three nodes with {options.znodes:,} znodes, and 400 connections to two of them; medians. "
        "Snapshots follow one another throughout. A catch-up's window lies within it and spans at "
        f"least half. The missed log is {options.backlog_seconds} s of writes at full speed.",
        table([*header, "It takes, s"], rows),
        tails=data,
    )
