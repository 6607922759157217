"""The cases of `ringkeeper-loadgen width`: how they scale, and how ZooKeeper does."""

from collections.abc import Iterator

from harness.ensembles import Ensemble
from harness.load import loadgen
from harness.report import Cell, Json, Report, progress, table
from harness.width.stage import Stage, ratio, ringkeeper, together

TENTH = 0.1
#: Each case, with the share of its full size at which the servers are compared.
COMPARED_AT = {
    "values-0": TENTH,
    "values-1k": TENTH,
    "values-100k": 1,
    "values-1m": 1,
    "deep-paths": TENTH,
    "children": TENTH,
    "multis": TENTH,
    "in-flight": TENTH,
    "watchers": 1,
    "watches": TENTH,
    "storm": 1,
    "expiry": TENTH,
    # The most that ZooKeeper survives.
    "ephemerals": 0.05,
}
THEIR_TIME_LIMIT = "--time-limit=30s"


def measure(stage: Stage, report: Report) -> None:
    cases: dict[str, Json] = {}
    for case, share in COMPARED_AT.items():
        progress(f"  {case}")
        ours = {size: _ours(case, size * stage.sizes.scale) for size in sorted({TENTH, 1, share})}
        theirs = _run(
            stage.zookeeper, case, share * stage.sizes.scale, THEIR_TIME_LIMIT, "--clean-up"
        )
        cases[case] = {"tenth": ours[TENTH], "full": ours[1], "ours": ours[share], "theirs": theirs}
        report.add(extremes=cases)
        for size, outcome in ours.items():
            if outcome["error"]:
                report.fail(f"{case} at {size} of its size: {outcome['error']}")

    figures = ["Items", "Seconds", "µs per item", "Ratio", "Bystander's longest, ms"]
    report.add(
        "## Extreme inputs",
        "Ringkeeper at a tenth / at full size, each on new nodes, with the clients on the leader. "
        "The ratio is the time per item at full size over that at a tenth. Memory is resident, "
        "and its growth counts from the start of the case.",
        table(["Case", *figures, "Leader's growth, MiB"], _scaling_rows(cases)),
        "Ringkeeper / ZooKeeper. The ratio says how many times faster Ringkeeper is.",
        table(["Case", *figures], _comparison_rows(cases)),
        *(
            f"ZooKeeper did not finish `{case}`: {error}."
            for case, runs in cases.items()
            if (error := runs["theirs"]["error"])
        ),
    )


def _ours(case: str, scale: float) -> Json:
    """New nodes have no freed memory that would hide growth."""
    with ringkeeper() as ensemble:
        term = ensemble.term()
        outcome = _run(ensemble, case, scale, f"--pid={ensemble.leader().pid}")
        if ensemble.term() != term:
            outcome["error"] = outcome["error"] or "it caused an election"
        return outcome


def _run(ensemble: Ensemble, case: str, scale: float, *options: str) -> Json:
    address = ensemble.leader().address
    result = loadgen("width", address, f"--only={case}", f"--scale={scale}", *options)
    return {"scale": scale, **result["cases"][0]}


def _paired_steps(
    cases: dict[str, Json], left: str, right: str
) -> Iterator[tuple[str, Json, Json]]:
    """Each step of one run, with the same of another, which is empty if that did not finish."""
    for case, runs in cases.items():
        others = {step["name"]: step for step in runs[right]["steps"]}
        for step in runs[left]["steps"]:
            yield f"{case}: {step['name']}", step, others.get(step["name"], {})


def _row(name: str, left: Json, right: Json) -> list[Cell]:
    def both(key: str) -> str:
        return "-" if left[key] is None else together(left[key], right.get(key))

    return [
        name,
        *map(both, ("items", "seconds", "us_per_item")),
        ratio(right.get("us_per_item"), left["us_per_item"]),
        both("bystander_longest_ms"),
    ]


def _scaling_rows(cases: dict[str, Json]) -> Iterator[list[Cell]]:
    for name, tenth, full in _paired_steps(cases, "tenth", "full"):
        growth = (step.get("resident_growth_mib") for step in (tenth, full))
        yield [*_row(name, tenth, full), together(*growth)]


def _comparison_rows(cases: dict[str, Json]) -> Iterator[list[Cell]]:
    return (_row(*pair) for pair in _paired_steps(cases, "ours", "theirs"))
