"""The load generator, for benchmark scripts."""

import json
import subprocess
from collections.abc import Iterable

from harness.ensembles import Node
from harness.report import LOADGEN, Json, Report


def addresses(nodes: Iterable[Node]) -> str:
    return ",".join(node.address for node in nodes)


class Load(subprocess.Popen[bytes]):
    """A command of the load generator, in the background. Leaving its `with` block ends it."""

    def __init__(self, *arguments: str) -> None:
        super().__init__([LOADGEN, *arguments, "--json"], stdout=subprocess.PIPE)

    def result(self) -> Json:
        output = self.communicate()[0]
        if self.returncode:
            raise subprocess.CalledProcessError(self.returncode, self.args)
        result: Json = json.loads(output)
        return result

    def __exit__(self, *_: object) -> None:
        self.kill()
        super().__exit__(None, None, None)


def loadgen(*arguments: str) -> Json:
    with Load(*arguments) as load:
        return load.result()


def plant(node: Node, znodes: int) -> None:
    """Adds a tree of that many leaves, in folders of 1,000."""
    loadgen("requests", node.address, f"--nodes={znodes}", "--only=srvr", "--samples=1")


def checked(result: Json, report: Report, name: str) -> Json:
    """Returns the result of a run, having failed the report for any error or reconnect in it."""
    counts = {**result["errors"], "reconnects": result["reconnects"]}
    for kind, count in counts.items():
        if count:
            report.fail(f"{name}: {kind}: {count}")
    return result
