"""The Java 3.9.5 client over SASL DIGEST-MD5, with authentication optional and required."""

import re

from checks.zkcli import Step, play, shell
from harness.context import Context
from harness.security import jaas_options, sasl_settings

USERS = {"ann": "first secret", "bob": "second secret"}

AS_OWNER: list[Step] = [
    ("whoami", ".*sasl: ann.*"),
    ("create /ann secret auth::cdrwa", "Created /ann"),
    ("getAcl /ann", "'sasl,'ann\n: cdrwa"),
    ("get /ann", "secret"),
]
AS_OTHER: list[Step] = [("get /ann", "Insufficient permission : /ann")]


def run(context: Context) -> None:
    def login(name: str, password: str) -> list[str]:
        entries = {"username": name, "password": password}
        return jaas_options(context.directory / "client.jaas", "Client", entries)

    with context.ensemble(settings=sasl_settings(context.directory, USERS)) as ensemble:
        server = ensemble.nodes[0].address
        play(server, AS_OWNER, login("ann", USERS["ann"]))
        play(server, AS_OTHER, login("bob", USERS["bob"]))
        play(server, AS_OTHER)
        for name in ("ann", "nobody"):
            output = shell(server, "create /intruder\nversion\n", login(name, USERS["bob"]))
            # The shell's words depend on whether the refusal arrives before it sends the request.
            assert re.search("AuthFailed|Not connected", output), output
        play(server, [("stat /intruder", "Node does not exist: /intruder")])

    required = sasl_settings(context.directory, USERS, required=True)
    with context.ensemble(settings=required) as ensemble:
        server = ensemble.nodes[0].address
        play(server, AS_OWNER, login("ann", USERS["ann"]))
        play(server, [("ls /", ".*Session closed because client failed to authenticate.*")])
