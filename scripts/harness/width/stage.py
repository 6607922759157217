"""The sizes of a run, and the ensembles that its parts work on."""

import contextlib
from dataclasses import dataclass
from functools import cached_property

from harness.benchmark import WARM_UP_SECONDS, warm_up_generally
from harness.ensembles import DEFAULTS, Ensemble, Node, Ringkeeper, Settings, ZooKeeper, ready_heap
from harness.load import loadgen
from harness.report import NODES, SERVER, figure, progress

DIRECTORY = NODES / "width"
#: Requests that are sent together, where a figure says "pipelined".
DEPTH = 256


@dataclass(frozen=True)
class Sizes:
    #: Multiplies the size of each extreme case.
    scale: float
    #: Znodes in the small tree and in the large one.
    trees: tuple[int, int]
    #: How long each kind of request is sampled.
    sampling_ms: int
    #: Seconds of each general load on ZooKeeper; with none, it is not warmed up at all.
    warm_up_s: int


FULL = Sizes(scale=1, trees=(1000, 1_000_000), sampling_ms=300, warm_up_s=WARM_UP_SECONDS)
SMALL = Sizes(scale=0.002, trees=(100, 1000), sampling_ms=5, warm_up_s=0)


class Stage(contextlib.ExitStack[None]):
    """ZooKeeper starts when it is first needed, and is kept: its warm-up is slow."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes

    @cached_property
    def zookeeper(self) -> Ensemble:
        settings = Settings(
            java_options=ready_heap(4),
            # With its default of 50, a storm would time the kernel's retries of lost SYNs.
            zoo_cfg={"clientPortListenBacklog": "4096"},
        )
        zookeeper = self.enter_context(ZooKeeper(DIRECTORY / "zookeeper", settings=settings))
        if seconds := self.sizes.warm_up_s:
            progress("warming ZooKeeper up")
            warm_up_generally(zookeeper, seconds)
            each = [f"--depth={DEPTH}", f"--time-limit={self.sizes.sampling_ms}ms"]
            loadgen("requests", follower(zookeeper).address, *each, "--clean-up")
            loadgen("width", zookeeper.leader().address, "--scale=0.01", "--clean-up")
        return zookeeper


def ringkeeper(settings: Settings = DEFAULTS) -> Ringkeeper:
    return Ringkeeper(SERVER, DIRECTORY / "ringkeeper", settings=settings)


def follower(ensemble: Ensemble) -> Node:
    leader = ensemble.leader()
    return next(node for node in ensemble.nodes if node is not leader)


def together(*values: float | None) -> str:
    """Several figures in one cell."""
    return " / ".join(map(figure, values))


def ratio(dividend: float | None, divisor: float | None) -> float | None:
    return dividend / divisor if dividend and divisor else None
