"""As much of Kubernetes' API as the chart uses: a pod's labels, and reading a Secret."""

import json
import secrets
import ssl
import threading
from collections import defaultdict
from collections.abc import Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self, cast

from harness.processes import HOST
from harness.security import issue

NAMESPACE = "keepers"
Json = dict[str, Any]


class ApiServer(ThreadingHTTPServer):
    def __init__(self, directory: Path) -> None:
        super().__init__((HOST, 0), Handler)
        self.token = secrets.token_hex()
        self.authority = issue(directory, "authority")
        #: What has been patched onto each pod.
        self.labels: dict[str, dict[str, str]] = defaultdict(dict)
        #: The pods that the service account may patch.
        self.patchable: list[str] = []
        #: What GET answers, by path.
        self.objects: dict[str, Json] = {}
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(issue(directory, "api", self.authority).key_store)
        self.socket = tls.wrap_socket(self.socket, server_side=True)

    def discover(self, examples: Iterable[Json]) -> None:
        """Tells clients that the kinds of these objects exist."""
        self.objects["/version"] = {"major": "1", "minor": "35", "gitVersion": "v1.35.0"}
        self.objects["/api"] = {"versions": ["v1"]}
        groups = {}
        for version, kind in {(it["apiVersion"], it["kind"]) for it in examples}:
            group, _, number = version.rpartition("/")
            path = f"/apis/{version}" if group else "/api/v1"
            known = self.objects.setdefault(path, {"groupVersion": version, "resources": []})
            resource = {"name": f"{kind.lower()}s", "kind": kind, "namespaced": True}
            known["resources"].append(resource)
            if group:
                groups[group] = [{"groupVersion": version, "version": number}]
        listed = [{"name": group, "versions": versions} for group, versions in groups.items()]
        self.objects["/apis"] = {"groups": listed}

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    @property
    def api(self) -> ApiServer:
        return cast(ApiServer, self.server)

    def do_GET(self) -> None:
        found = self.api.objects.get(self.path.partition("?")[0])
        self.answer(404 if found is None else 200, found or {})

    def do_PATCH(self) -> None:
        patch = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        pod = self.path.removeprefix(f"/api/v1/namespaces/{NAMESPACE}/pods/")
        allowed = (
            self.headers["Authorization"] == f"Bearer {self.api.token}"
            and self.headers["Content-Type"] == "application/merge-patch+json"
            and pod in self.api.patchable
        )
        if allowed:
            self.api.labels[pod].update(patch["metadata"]["labels"])
        self.answer(200 if allowed else 403, {})

    def answer(self, status: int, content: Json) -> None:
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """The sidecar logs each refusal itself."""
