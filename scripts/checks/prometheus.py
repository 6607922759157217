"""promtool on the metrics and the rules, then Prometheus itself on a cluster that loses a node."""

import json
import subprocess
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from checks.kazoo_client import session
from harness import processes, programs, web
from harness.context import Context
from harness.ensembles import Node
from harness.expect import expect
from harness.processes import HOST, Daemon, free_port, wait_for

CONFIGS = programs.REPOSITORY / "configs/monitoring"
JOB = "ringkeeper"


def check_metrics(promtool: Path, node: Node) -> None:
    page = web.get(node.metrics_address, "/metrics")
    lint = subprocess.run(
        [promtool, "check", "metrics"], input=page, text=True, capture_output=True, check=False
    )
    ours = {line.split("\t")[0].removeprefix("zk_") for line in node.word("mntr").splitlines()}
    # ZooKeeper has gauges whose names end as a histogram's would.
    excused = {name for name in ours if name.endswith("_count")}
    complaints = (lint.stdout + lint.stderr).splitlines()
    expect({line.split()[0] for line in complaints}, excused, "what promtool complains of")


def dashboard_queries() -> list[str]:
    panels = json.loads((CONFIGS / "dashboard.json").read_text())["panels"]
    queries = (target["expr"] for panel in panels for target in panel["targets"])
    return [it.replace("$job", JOB).replace("$__rate_interval", "1m") for it in queries]


class Prometheus(Daemon):
    def __init__(self, program: Path, directory: Path, nodes: list[Node]) -> None:
        self.address = f"{HOST}:{free_port()}"
        targets = [{"targets": [node.metrics_address for node in nodes]}]
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(CONFIGS / "alerts.yml")],
            "scrape_configs": [{"job_name": JOB, "static_configs": targets}],
        }
        (directory / "prometheus.json").write_text(json.dumps(config))
        options = ["--config.file=prometheus.json", f"--web.listen-address={self.address}"]
        options.append("--storage.tsdb.path=series")
        super().__init__([program, *options], directory / "prometheus.log")

    def query(self, query: str) -> list[Any]:
        self.assert_alive()
        answer = web.get(self.address, f"/api/v1/query?{urlencode({'query': query})}")
        return list(json.loads(answer)["data"]["result"])

    def await_answer(self, query: str) -> None:
        wait_for(f"an answer to {query}", lambda: self.query(query))


def run(context: Context) -> None:
    tools = programs.debian("prometheus") / "usr/bin"
    processes.run([tools / "promtool", "check", "rules", CONFIGS / "alerts.yml"])
    with context.ensemble() as ensemble, session(ensemble.connect_string) as client:
        client.create("/app", b"data")
        for node in ensemble.nodes:
            check_metrics(tools / "promtool", node)
        with Prometheus(tools / "prometheus", context.directory, ensemble.nodes) as prometheus:
            for query in dashboard_queries():
                prometheus.await_answer(query)
            # One may be pending if the leader was the last to be scraped.
            prometheus.await_answer("absent(ALERTS)")

            first, second = (node for node in ensemble.nodes if node is not ensemble.leader())
            for node, alerts in [
                (first, ["NodeDown", "MemberUnreachable"]),
                (second, ["NoLeader", "NodeNotServing"]),
            ]:
                node.kill()
                for alert in alerts:
                    prometheus.await_answer(f'ALERTS{{alertname="Ringkeeper{alert}"}}')
