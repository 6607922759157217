"""What operators use, on a small tree and on a large one: words, the admin API and commands."""

import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from harness import web
from harness.ensembles import Node, Settings
from harness.load import plant
from harness.processes import run
from harness.report import SERVER, Cell, Json, Report, table
from harness.width.stage import Stage, follower, ratio, ringkeeper, together

#: ZooKeeper answers these too.
WORDS = ["ruok", "isro", "srvr", "stat", "mntr", "conf", "envi", "dirs", "cons", "dump", "hash"]
WORDS += ["wchs", "wchc", "wchp"]
ENDPOINTS = [
    "/health/ready",
    "/metrics",
    "/cluster/topology",
    "/commands/monitor",
    "/status/node",
    "/status/clients",
    "/status/subtrees",
    "/status/znode?path=/",
]


def measure(stage: Stage, report: Report) -> None:
    few, many = stage.sizes.trees
    small, large = (_on_tree(stage, znodes) for znodes in (few, many))
    theirs = _words(stage, follower(stage.zookeeper))
    rows: list[list[Cell]] = []
    for name, times in small.items():
        their = theirs[name]["median_ms"] if name in theirs else None
        ours = (together(times[key], large[name][key]) for key in ("median_ms", "longest_ms"))
        rows.append([name, *ours, their, ratio(their, times["median_ms"])])
    report.add(
        "## Words, the admin API and commands",
        f"Ringkeeper with {few:,} / {many:,} znodes, on a follower, and ZooKeeper with an empty "
        "tree. The times include a connection from Python, or the start of the command.",
        table(["What", "Median, ms", "Longest, ms", "ZooKeeper's median, ms", "Ratio"], rows),
        operations={"znodes": [few, many], "small": small, "large": large, "zookeeper": theirs},
    )


def _on_tree(stage: Stage, znodes: int) -> Json:
    with ringkeeper(Settings(toml={"clients": {"words": WORDS}})) as ensemble:
        node = follower(ensemble)
        plant(node, znodes)
        times = _words(stage, node)
        for path in ENDPOINTS:
            get = partial(web.get, node.admin_address, path, node.admin_token)
            times[f"`GET {path}`"] = _sample(stage, get)
        for name, command, product in _commands(node):
            times[f"`ringkeeper {name}`"] = _sample(
                stage, partial(run, [SERVER, *name.split(), *command]), partial(_empty, product)
            )
        return times


def _words(stage: Stage, node: Node) -> Json:
    return {f"`{word}`": _sample(stage, partial(_ask, node, word)) for word in WORDS}


def _ask(node: Node, word: str) -> None:
    answer = node.word(word)
    if "not executed" in answer or "not currently serving" in answer:
        raise RuntimeError(f"{node.address} refused {word}: {answer}")


def _commands(node: Node) -> Iterator[tuple[str, list[str], Path | None]]:
    """Each command, its arguments, and the folder that it writes to."""
    config = f"--config={node.directory / 'ringkeeper.toml'}"
    backups, exported = node.directory / "backups", node.directory / "exported"
    backup = backups / "tree.backup"
    yield "cluster status", [config], None
    yield "backup", [config, f"--to={backup}"], backups
    yield "inspect", [str(backup)], None
    yield "export", [f"--from={backup}", f"--to={exported}"], exported
    shutil.rmtree(backups)
    shutil.rmtree(exported)


def _empty(folder: Path | None) -> None:
    if folder:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()


def _sample(
    stage: Stage, action: Callable[[], object], prepare: Callable[[], None] = lambda: None
) -> Json:
    """Repeats `action` for the sampling time, and at least once."""
    times_ms: list[float] = []
    while sum(times_ms) < stage.sizes.sampling_ms:
        prepare()
        start = time.perf_counter()
        action()
        times_ms.append((time.perf_counter() - start) * 1000)
    return {"median_ms": statistics.median(times_ms), "longest_ms": max(times_ms)}
