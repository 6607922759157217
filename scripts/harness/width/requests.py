"""Each kind of request, alone and pipelined: against ZooKeeper, and on each transport."""

from dataclasses import asdict, dataclass

from harness import security
from harness.ensembles import Settings
from harness.load import loadgen
from harness.report import Json, Report, table
from harness.width.stage import DEPTH, DIRECTORY, Stage, follower, ratio, ringkeeper, together

#: The requests that are timed on each transport, with the size of their values.
ON_EACH_TRANSPORT = [
    ("open and close a session", 100),
    ("getData", 100),
    ("getData", 100_000),
    ("getChildren of 100", 100),
    ("setData", 100),
    ("setData", 100_000),
]


@dataclass(frozen=True)
class Timing:
    lone_us: float | None = None
    per_second: float | None = None
    error: str | None = None


def _time(stage: Stage, *arguments: str) -> dict[str, Timing]:
    limits = [f"--time-limit={stage.sizes.sampling_ms}ms", "--samples=1000000", "--clean-up"]
    alone, pipelined = (
        loadgen("requests", *arguments, *limits, f"--depth={depth}")["requests"]
        for depth in (1, DEPTH)
    )
    return {
        one["name"]: Timing(
            one["median_us"], many["requests_per_second"], one["error"] or many["error"]
        )
        for one, many in zip(alone, pipelined, strict=True)
    }


def against_zookeeper(stage: Stage, report: Report) -> None:
    theirs = _time(stage, follower(stage.zookeeper).address)
    with ringkeeper() as ensemble:
        ours = _time(stage, follower(ensemble).address)
    rows = []
    for name, our in ours.items():
        their = theirs.get(name, Timing())
        lone = together(our.lone_us, their.lone_us), ratio(their.lone_us, our.lone_us)
        rates = our.per_second, their.per_second
        rows.append((name, *lone, together(*rates), ratio(*rates)))
    sides = {"Ringkeeper": ours, "ZooKeeper": theirs}
    report.add(
        "## Each request",
        "Ringkeeper / ZooKeeper, on a follower. A ratio says how many times faster Ringkeeper is. "
        f"Pipelined requests are sent {DEPTH} at a time on one session.",
        table(["Request", "Alone: median, µs", "Ratio", "Pipelined: requests/s", "Ratio"], rows),
        requests={side: _as_json(timings) for side, timings in sides.items()},
    )
    _note_errors(report, sides)


def by_transport(stage: Stage, report: Report) -> None:
    DIRECTORY.mkdir(parents=True, exist_ok=True)
    authority = security.issue(DIRECTORY, "authority")
    tls = security.tls_settings(security.issue(DIRECTORY, "server", authority), authority)
    anonymous = Settings(toml={"tls": {**tls.toml["tls"], "client_auth": "none"}})
    with ringkeeper(tls | anonymous) as ensemble:
        node = follower(ensemble)
        targets = {
            "plain": [node.address],
            "TLS": [node.secure_address, f"--tls-ca={authority.certificate}"],
            "compressed": [node.address, "--compressed"],
        }
        transports: dict[str, dict[str, Timing]] = {transport: {} for transport in targets}
        for name, size in ON_EACH_TRANSPORT:
            label = name if size == 100 else f"{name} of {size:,} B"
            for transport, target in targets.items():
                only = [f"--only={name}", f"--value-bytes={size}", "--nodes=100"]
                transports[transport][label] = _time(stage, *target, *only)[name]
    rows = [
        (
            label,
            together(*(timings[label].lone_us for timings in transports.values())),
            together(*(timings[label].per_second for timings in transports.values())),
        )
        for label in transports["plain"]
    ]
    report.add(
        "## Transports",
        f"Ringkeeper, on a follower: {' / '.join(transports)}. The times include the client's "
        "share of the work. Values are random bytes, which do not compress.",
        table(["Request", "Alone: median, µs", "Pipelined: requests/s"], rows),
        transports={transport: _as_json(timings) for transport, timings in transports.items()},
    )
    _note_errors(report, transports)


def _as_json(timings: dict[str, Timing]) -> Json:
    return {name: asdict(timing) for name, timing in timings.items()}


def _note_errors(report: Report, columns: dict[str, dict[str, Timing]]) -> None:
    for column, timings in columns.items():
        for name, timing in timings.items():
            if timing.error:
                report.fail(f"{column}, {name}: {timing.error}")
