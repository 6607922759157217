"""Resident memory per znode, from two trees so large that caches and buffers are full in both."""

import time

from harness.ensembles import Ringkeeper
from harness.load import plant
from harness.report import NODES, SERVER, Options, Report, table

#: Of each leaf that `plant` makes.
NAME_BYTES, DATA_BYTES = 10, 100
#: Lets the allocator return what is free.
SETTLE_SECONDS = 3
MOMENTS = ["After the writes", "After a restart"]


def _resident(znodes: int) -> list[int]:
    """The bytes of a new node with that many znodes, at each of the `MOMENTS`."""
    with Ringkeeper(SERVER, NODES / "memory", size=1) as ensemble:
        node = ensemble.nodes[0]
        plant(node, znodes)
        node.take_snapshot()
        time.sleep(SETTLE_SECONDS)
        written = node.memory_bytes()
        ensemble.restart(node)
        time.sleep(SETTLE_SECONDS)
        assert node.znodes() > znodes, "the restart lost znodes"
        return [written, node.memory_bytes()]


def measure(options: Options, report: Report) -> None:
    few, many = options.znodes * 2 // 5, options.znodes
    small, large = _resident(few), _resident(many)
    rows = [
        (moment, low / 2**20, high / 2**20, (high - low) / (many - few) - NAME_BYTES - DATA_BYTES)
        for moment, low, high in zip(MOMENTS, small, large, strict=True)
    ]
    sizes = (f"{znodes:,} znodes, MiB" for znodes in (few, many))
    report.add(
        "## Memory per znode",
        f"One node's resident memory. Names have {NAME_BYTES} bytes, and data {DATA_BYTES}.",
        table(["", *sizes, "Per znode beyond name and data, B"], rows),
        memory={"moments": MOMENTS, "resident_bytes": {few: small, many: large}},
    )
