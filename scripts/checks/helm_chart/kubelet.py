"""Runs a StatefulSet's containers as local processes. Only addresses and mount points change."""

import base64
import contextlib
import os
import re
import sys
from collections import defaultdict
from pathlib import Path

from harness import programs, web
from harness.processes import HOST, Command, Daemon, free_port, run, wait_for

from .api_server import NAMESPACE, ApiServer, Json

SECCOMP: Command = [
    *(sys.executable, programs.SCRIPTS / "harness/seccomp.py"),
    programs.REPOSITORY / "packaging/seccomp.json",
]

#: Rendered objects, by kind and name.
Manifests = dict[tuple[str, str], Json]


class Kubelet(contextlib.ExitStack):
    def __init__(self, binary: Path, directory: Path, api: ApiServer) -> None:
        super().__init__()
        self.binary, self.directory, self.api = binary.resolve(), directory.resolve(), api
        #: The local stand-in for each port of each pod.
        self.ports: dict[tuple[str, str], int] = defaultdict(free_port)

    def address(self, pod: str, port: int | str) -> str:
        return f"{HOST}:{self.ports[pod, str(port)]}"


class Pod:
    def __init__(self, kubelet: Kubelet, manifests: Manifests, ordinal: int, zone: str) -> None:
        self.kubelet, self.manifests = kubelet, manifests
        ((self.set_name, owner),) = (
            (name, found) for (kind, name), found in manifests.items() if kind == "StatefulSet"
        )
        self.name = f"{self.set_name}-{ordinal}"
        (rule,) = manifests["Role", self.set_name]["rules"]
        kubelet.api.patchable = rule["resourceNames"]
        self.service, template = owner["spec"]["serviceName"], owner["spec"]["template"]
        self.spec = template["spec"]
        self.server = self.spec["containers"][0]
        self.given_labels = {**template["metadata"]["labels"], "topology.kubernetes.io/zone": zone}
        self.directory = kubelet.directory / self.name
        self.mounts = {
            mount["mountPath"]: self.directory / mount["name"]
            for container in self.spec["containers"]
            for mount in container["volumeMounts"]
        }
        for claim in owner["spec"]["volumeClaimTemplates"]:
            (self.directory / claim["metadata"]["name"] / "lost+found").mkdir(parents=True)
        for volume in self.spec["volumes"]:
            (self.directory / volume["name"]).mkdir()
            for name, text in self._files(volume).items():
                (self.directory / volume["name"] / name).write_text(self.localized(text))
        self.processes = [self._start(container) for container in self.spec["containers"]]

    @property
    def labels(self) -> dict[str, str]:
        return {**self.given_labels, **self.kubelet.api.labels[self.name]}

    def address(self, port_name: str) -> str:
        (port,) = (it["containerPort"] for it in self.server["ports"] if it["name"] == port_name)
        return self.kubelet.address(self.name, port)

    def await_probe(self, kind: str) -> None:
        def passes() -> str:
            for process in self.processes:
                process.assert_alive()
            probe = self.server[kind]["httpGet"]
            return web.get(self.address(probe["port"]), probe["path"])

        wait_for(f"the {kind} of {self.name}", passes)

    def cluster(self, *arguments: str) -> str:
        """`kubectl exec POD -- ringkeeper cluster ...`."""
        command = ["ringkeeper", "cluster", *map(self.localized, arguments)]
        command += ["--admin", self.address("admin")]
        return run([*SECCOMP, *command], env=self._environment(self.server))

    def localized(self, text: str) -> str:
        kubelet = self.kubelet
        pod_address = rf"({self.set_name}-\d+)\.{self.service}\.{NAMESPACE}\.svc\.cluster\.local"
        text = re.sub(rf"{pod_address}:(\d+)", lambda it: kubelet.address(it[1], it[2]), text)
        own_address = r"(?:0\.0\.0\.0|localhost):(\d+)"
        text = re.sub(own_address, lambda it: kubelet.address(self.name, it[1]), text)
        assert ".svc" not in text, f"a name that no pod has is in {text}"
        return re.sub("|".join(self.mounts), lambda it: str(self.mounts[it[0]]), text)

    def secret(self, name: str) -> dict[str, str]:
        data = self.manifests["Secret", name]["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def _files(self, volume: Json) -> dict[str, str]:
        match volume:
            case {"configMap": {"name": name}}:
                return dict(self.manifests["ConfigMap", name]["data"])
            case {"secret": {"secretName": name}}:
                return self.secret(name)
            case {"projected": {"sources": [{"serviceAccountToken": {"path": path}}, _]}}:
                api = self.kubelet.api
                return {path: api.token, "ca.crt": api.authority.certificate.read_text()}
        raise ValueError(f"an unknown kind of volume: {volume}")

    def _environment(self, container: Json) -> dict[str, str]:
        fields = {f"metadata.labels['{key}']": value for key, value in self.labels.items()}
        fields |= {"metadata.name": self.name, "metadata.namespace": NAMESPACE}
        environment = {
            "PATH": f"{self.kubelet.binary.parent}:{os.environ['PATH']}",
            "KUBERNETES_SERVICE_HOST": HOST,
            "KUBERNETES_SERVICE_PORT": str(self.kubelet.api.server_port),
            "no_proxy": HOST,
        }
        for variable in container["env"]:
            match variable.get("valueFrom"):
                case {"fieldRef": {"fieldPath": path}}:
                    value = fields[path]
                case {"secretKeyRef": {"name": name, "key": key}}:
                    value = self.secret(name)[key]
                case _:
                    value = self.localized(variable["value"])
            environment[variable["name"]] = value
        return environment

    def _start(self, container: Json) -> Daemon:
        environment = self._environment(container)
        command = [
            self.localized(re.sub(r"\$\((\w+)\)", lambda it: environment[it[1]], word))
            for word in container["command"]
        ]
        log = self.directory / f"{container['name']}.log"
        return self.kubelet.enter_context(Daemon([*SECCOMP, *command], log, environment))
