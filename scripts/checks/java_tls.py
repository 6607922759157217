"""The Java 3.9.5 client over TLS: x509 identities, refusal of strangers, certificate reload."""

import socket
import ssl

from checks.zkcli import Step, play
from harness.context import Context
from harness.ensembles import Node
from harness.processes import HOST, wait_for
from harness.security import Credential, issue, tls_settings

REFUSED: list[Step] = [("ls /", "KeeperErrorCode = ConnectionLoss for /")]


def java_options(client: Credential | None, trusted: Credential) -> list[str]:
    options = [
        "-Dzookeeper.client.secure=true",
        "-Dzookeeper.clientCnxnSocket=org.apache.zookeeper.ClientCnxnSocketNetty",
        f"-Dzookeeper.ssl.trustStore.location={trusted.certificate}",
        "-Dzookeeper.ssl.trustStore.type=PEM",
    ]
    return (
        [*options, f"-Dzookeeper.ssl.keyStore.location={client.key_store}"] if client else options
    )


def shake_hands(node: Node, client: Credential, trusted: Credential) -> bool:
    """Raises `ssl.SSLError` unless the node's certificate is from `trusted`."""
    tls = ssl.create_default_context(cafile=trusted.certificate)
    tls.load_cert_chain(client.key_store)
    with (
        socket.create_connection((HOST, node.secure_port), timeout=5) as connection,
        tls.wrap_socket(connection, server_hostname=HOST),
    ):
        return True


def run(context: Context) -> None:
    keys = context.directory
    authority, other_authority = issue(keys, "authority"), issue(keys, "other-authority")
    ann, bob = issue(keys, "ann", authority), issue(keys, "bob", authority)
    stranger = issue(keys, "stranger", other_authority)
    settings = tls_settings(issue(keys, "server", authority), authority)
    with context.ensemble(settings=settings) as ensemble:
        node = ensemble.nodes[0]
        as_owner = [
            ("whoami", ".*x509: CN=ann.*"),
            ("create /ann secret auth::cdrwa", "Created /ann"),
            ("getAcl /ann", "'x509,'CN=ann\n: cdrwa"),
            # Larger than one TLS record.
            (f"set /ann {'x' * 100_000}", ""),
            ("get /ann", "x{100000}"),
        ]
        play(node.secure_address, as_owner, java_options(ann, authority))
        as_other = [("get /ann", "Insufficient permission : /ann")]
        play(node.secure_address, as_other, java_options(bob, authority))
        play(node.address, as_other)
        play(node.secure_address, REFUSED, java_options(stranger, authority))
        play(node.secure_address, REFUSED, java_options(None, authority))

        play(node.secure_address, REFUSED, java_options(ann, other_authority))
        issue(keys, "server", other_authority)
        wait_for("the new certificate", lambda: shake_hands(node, ann, other_authority))
        play(node.secure_address, [("get /ann", "x{100000}")], java_options(ann, other_authority))
