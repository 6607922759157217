"""ZooKeeper 3.9.5's shell, the program behind zkCli.sh: nodes, ACLs, watches and quotas."""

import re
from collections.abc import Sequence

from harness import processes, programs
from harness.context import Context

#: A command, and a pattern that its whole output must match.
Step = tuple[str, str]

NODES: list[Step] = [
    ("create /app first", "Created /app"),
    ("create /app again", "Node already exists: /app"),
    ("create -s /app/job- a", "Created /app/job-0000000000"),
    ("create -s -e /app/job- b", "Created /app/job-0000000001"),
    ("create /app/job-0000000001/child", "Ephemerals cannot have children: .*"),
    ("create -c /app/box", "Created /app/box"),
    ("create -t 600000 /app/lease", "Created /app/lease"),
    ("ls /app", r"\[box, job-0000000000, job-0000000001, lease\]"),
    ("getEphemerals /app", r"\[/app/job-0000000001\]"),
    ("getAllChildrenNumber /app", "4"),
    ("set -v 0 /app second", ""),
    ("set -v 0 /app third", "version No is not valid : /app"),
    ("sync /app", "Sync is OK"),
    ("get -s /app", "second\n.*cversion = 4\ndataVersion = 1\n.*dataLength = 6\nnumChildren = 4"),
    ("delete /app", "Node not empty: /app"),
    ("deleteall /app", ""),
    ("stat /app", "Node does not exist: /app"),
]

ACLS: list[Step] = [
    ("create /private secret auth::cdrwa", ".*Acl is not valid : /private"),
    ("addauth digest ann:password", ""),
    ("whoami", ".*digest: ann.*"),
    ("create /private secret auth::cdrwa", "Created /private"),
    ("getAcl /private", r"'digest,'ann:\S{28}\n: cdrwa"),
    ("setAcl /private ip:127.0.0.1:r", ""),
    ("get /private", "secret"),
    ("set /private other", "Insufficient permission : /private"),
]

QUOTAS: list[Step] = [
    ("create /soft", "Created /soft"),
    ("setquota -n 2 /soft", ""),
    ("create /soft/a 12", "Created /soft/a"),
    ("create /soft/b 345", "Created /soft/b"),
    ("listquota /soft", r".*quota for /soft count=2,bytes=-1.*stat for /soft count=3,bytes=5\b.*"),
    ("create /count", "Created /count"),
    ("setquota -N 2 /count", ""),
    ("create /count/a", "Created /count/a"),
    ("create /count/b", "Quota has exceeded : /count/b"),
    ("delquota /count", ""),
    ("create /count/b", "Created /count/b"),
    ("create /bytes 1234", "Created /bytes"),
    ("setquota -B 8 /bytes", ""),
    ("set /bytes 123456789", "Quota has exceeded : /bytes"),
    ("set /bytes 12345678", ""),
    ("listquota /bytes", r".*byteHardLimit=8.*stat for /bytes count=1,bytes=8\b.*"),
]

WATCHES: list[Step] = [
    ("create /seen", "Created /seen"),
    ("addWatch -m PERSISTENT_RECURSIVE /seen", ""),
    ("create /seen/a", "Created /seen/a"),
    ("set /seen/a 1", ""),
    ("removewatches /seen -a", ""),
    ("removewatches /seen -a", "KeeperErrorCode = No such watcher for /seen"),
    ("delete /seen/a", ""),
    # The shell prints this answer on the thread that prints events, so none is left behind.
    ("sync /seen", "Sync is OK"),
]


def shell(server: str, commands: str, java_options: Sequence[str] = ()) -> str:
    """All that the shell prints for `commands`."""
    return processes.run(
        [
            *programs.java(log_level="OFF"),
            *java_options,
            *("org.apache.zookeeper.ZooKeeperMain", "-server", server),
        ],
        stdin=commands,
    )


def play(server: str, steps: Sequence[Step], java_options: Sequence[str] = ()) -> list[str]:
    """Runs the steps in one session, checks each output, and returns the events it printed."""
    # `version` is answered by the shell itself, and marks where each output ends.
    commands = "version\n" + "".join(f"{command}\nversion\n" for command, _ in steps)
    output = shell(server, commands, java_options)
    # Another thread prints each event in two pieces, and an answer may come between them.
    event = re.compile(r"\nWatchedEvent state:\w+ type:(\w+ path:\S+).*\n")
    plain = event.sub("", output).replace("\nWATCHER::\n", "")
    answers = re.split(r"ZooKeeper CLI version.*\n", plain)[1:-1]
    assert len(answers) == len(steps), f"the shell stopped early:\n{output}"
    for (command, pattern), answer in zip(steps, answers, strict=True):
        assert re.fullmatch(pattern, answer.strip(), re.DOTALL), (
            f"`{command}`: expected {pattern!r}, got {answer.strip()!r}"
        )
    return event.findall(output)


def run(context: Context) -> None:
    with context.ensemble() as ensemble:
        events = play(ensemble.connect_string, [*NODES, *ACLS, *QUOTAS, *WATCHES])
    changes = [event for event in events if event.startswith("Node")]
    assert changes == ["NodeCreated path:/seen/a", "NodeDataChanged path:/seen/a"], events
