"""Serves from a zoo.cfg with keytool's JKS and PKCS12 stores, quorum TLS and a JAAS file."""

from pathlib import Path

from checks.java_tls import REFUSED, java_options, shake_hands
from checks.zkcli import play
from harness import processes
from harness.context import Context
from harness.ensembles import Node, Settings, ZooKeeper
from harness.processes import Command, wait_for
from harness.security import Credential, issue, jaas_options, sasl_settings

PASSWORD = "store password"


class FromZooCfg(ZooKeeper):
    """Ringkeeper, on the files and JVM flags that ZooKeeper would get."""

    def __init__(self, binary: Path, directory: Path, settings: Settings) -> None:
        super().__init__(directory, 3, settings)
        self.binary = binary.resolve()

    def _configure(self, node: Node) -> Command:
        config = super()._configure(node)[-1]
        flags = " ".join(self.settings.java_options)
        return ["env", f"SERVER_JVMFLAGS={flags}", self.binary, "serve", "--config", config]


def write_key_store(path: Path, kind: str, credential: Credential) -> None:
    bundle, draft = path.with_suffix(".bundle"), path.with_suffix(".draft")
    export = ["openssl", "pkcs12", "-export", "-passout", f"pass:{PASSWORD}"]
    processes.run([*export, "-in", credential.key_store, "-out", bundle])
    convert = ["keytool", "-importkeystore", "-srcstorepass", PASSWORD, "-deststorepass", PASSWORD]
    processes.run(
        [*convert, "-srckeystore", bundle, "-destkeystore", draft, "-deststoretype", kind]
    )
    draft.rename(path)


def write_trust_store(path: Path, kind: str, authority: Credential) -> None:
    add = ["keytool", "-importcert", "-noprompt", "-storepass", PASSWORD, "-storetype", kind]
    processes.run([*add, "-file", authority.certificate, "-keystore", path])


def check(binary: Path, keys: Path, kind: str) -> None:
    keys.mkdir()
    authority, other_authority = issue(keys, "authority"), issue(keys, "other-authority")
    ann, stranger = issue(keys, "ann", authority), issue(keys, "stranger", other_authority)
    server = issue(keys, "server", authority)
    write_trust_store(keys / "trust", kind, authority)
    zoo_cfg = {"sslQuorum": "true"}
    for prefix in ("ssl", "ssl.quorum"):
        write_key_store(keys / f"{prefix}-key", kind, server)
        for store, name in (("keyStore", f"{prefix}-key"), ("trustStore", "trust")):
            values = {"location": str(keys / name), "password": PASSWORD, "type": kind}
            zoo_cfg |= {f"{prefix}.{store}.{key}": value for key, value in values.items()}
    settings = Settings(zoo_cfg=zoo_cfg, tls=True) | sasl_settings(keys, {"bob": "his secret"})

    with FromZooCfg(binary, keys / "ensemble", settings) as ensemble:
        node = ensemble.nodes[0]
        play(node.secure_address, [("whoami", ".*x509: CN=ann.*")], java_options(ann, authority))
        play(node.secure_address, REFUSED, java_options(stranger, authority))
        login = {"username": "bob", "password": "his secret"}
        as_bob = jaas_options(keys / "client.jaas", "Client", login)
        play(node.address, [("whoami", ".*sasl: bob.*")], as_bob)
        write_key_store(keys / "ssl-key", kind, issue(keys, "server", other_authority))
        wait_for("the new certificate", lambda: shake_hands(node, ann, other_authority))


def run(context: Context) -> None:
    if context.binary:
        for kind in ("JKS", "PKCS12"):
            check(context.binary, context.directory.resolve() / kind, kind)
