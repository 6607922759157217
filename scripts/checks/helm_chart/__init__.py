"""The Helm chart: lint, then real nodes and sidecars from what it renders. Needs `helm` and `curl`.

They run under packaging/seccomp.json, with a mock for Kubernetes' API.
"""

import json
import os
import shutil

import yaml
from kazoo.security import make_digest_acl

from checks.kazoo_client import session
from harness import processes, programs
from harness.context import Context
from harness.expect import expect
from harness.processes import HOST, wait_for

from .api_server import NAMESPACE, ApiServer
from .kubelet import Kubelet, Manifests, Pod

CHART = programs.REPOSITORY / "packaging/helm/ringkeeper"
NAME = "main-ringkeeper"
VALUES = {
    "seccompProfile": "ringkeeper.json",
    "config": {"storage": {"segment_mib": 1}, "auth": {"sasl_users": {"ann": "secret"}}},
}
NO_CLUSTER = {"KUBECONFIG": os.devnull}


def render(replicas: int, *options: str) -> Manifests:
    command = ["helm", "template", "main", str(CHART), "--namespace", NAMESPACE, "--values", "-"]
    command += ["--api-versions", "monitoring.coreos.com/v1", *options]
    text = processes.run(
        command, stdin=json.dumps({**VALUES, "replicas": replicas}), env=NO_CLUSTER
    )
    return {(it["kind"], it["metadata"]["name"]): it for it in yaml.safe_load_all(text) if it}


def selected(manifests: Manifests, kind: str, name: str, pods: list[Pod]) -> list[Pod]:
    selector = manifests[kind, name]["spec"]["selector"]
    wanted = selector.get("matchLabels", selector).items()
    return [pod for pod in pods if wanted <= pod.labels.items()]


def check_leader_service(manifests: Manifests, pods: list[Pod], ordinal: int) -> None:
    pods[0].cluster("reelect", str(ordinal + 1))
    wait_for(
        f"the leader's service to select only pod {ordinal}",
        lambda: selected(manifests, "Service", f"{NAME}-leader", pods) == [pods[ordinal]],
    )


def check_super_user(pod: Pod) -> None:
    with session(pod.address("client")) as client:
        client.add_auth("digest", "ann:secret")
        client.create("/private", b"hidden", acl=[make_digest_acl("ann", "secret", all=True)])
    with session(pod.address("client")) as client:
        client.add_auth("digest", pod.secret(NAME)["super-login"])
        expect(client.get("/private")[0], b"hidden", "what the super user reads")


def run_cluster(kubelet: Kubelet) -> None:
    manifests = render(3)
    pods = [Pod(kubelet, manifests, 0, "a")]
    # Alone it is not ready, so the others must not wait for it, and must find it by name.
    pods[0].await_probe("livenessProbe")
    expect(manifests["StatefulSet", NAME]["spec"]["podManagementPolicy"], "Parallel", "the policy")
    assert manifests["Service", pods[0].service]["spec"]["publishNotReadyAddresses"]
    pods += [Pod(kubelet, manifests, ordinal, zone) for ordinal, zone in [(1, "b"), (2, "c")]]
    for pod in pods:
        pod.await_probe("readinessProbe")
        assert "running on epoll" not in pod.processes[0].log.read_text(), "io_uring is forbidden"
        assert len(list((pod.directory / "log").iterdir())) > 1, "the log is not on its volume"
    for kind in ("Service", "PodDisruptionBudget", "PodMonitor"):
        expect(selected(manifests, kind, NAME, pods), pods, f"the pods of the {kind}")
    nodes = json.loads(pods[2].cluster("status", "--json"))["nodes"]
    expect([(it["id"], it["zone"]) for it in nodes], [(1, "a"), (2, "b"), (3, "c")], "the nodes")
    check_super_user(pods[0])
    for ordinal in (1, 2):
        check_leader_service(manifests, pods, ordinal)

    grown = upgrade(kubelet, manifests, replicas=4)
    expect(grown["Secret", NAME], manifests["Secret", NAME], "the secrets after an upgrade")
    before, after = (it["StatefulSet", NAME]["spec"]["template"] for it in (manifests, grown))
    expect(after, before, "the pods' template, which would restart them")
    newcomer = Pod(kubelet, grown, 3, "a")
    newcomer.await_probe("livenessProbe")
    pods[0].cluster("add", f"{NAME}-3.{NAME}-headless.{NAMESPACE}.svc.cluster.local:2888")
    newcomer.await_probe("readinessProbe")


def upgrade(kubelet: Kubelet, installed: Manifests, replicas: int) -> Manifests:
    """Renders the chart with the installed Secret there for it to look up."""
    api = kubelet.api
    api.discover(installed.values())
    api.objects[f"/api/v1/namespaces/{NAMESPACE}/secrets/{NAME}"] = installed["Secret", NAME]
    options = [
        *("--is-upgrade", "--dry-run=server", "--disable-openapi-validation"),
        *("--kube-token", api.token),
        *("--kube-apiserver", f"https://{HOST}:{api.server_port}"),
        *("--kube-ca-file", str(api.authority.certificate)),
    ]
    return render(replicas, *options)


def run(context: Context) -> None:
    assert context.binary, "the chart is for Ringkeeper"
    assert shutil.which("helm"), "this check needs helm on PATH"
    processes.run(["helm", "lint", "--strict", CHART], env=NO_CLUSTER)
    with (
        ApiServer(context.directory) as api,
        Kubelet(context.binary, context.directory, api) as kubelet,
    ):
        run_cluster(kubelet)
