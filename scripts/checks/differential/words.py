"""Compares the four-letter words by their keys and line formats."""

import contextlib
import itertools
import re
from collections.abc import Iterator

from harness.ensembles import Ensemble, Node
from harness.expect import expect
from harness.processes import wait_for

from .codec import Op, Request
from .connection import Connection
from .requests import OPEN

#: The resets come last, since they empty what the others show.
SAME_SHAPE = "ruok isro srvr stat cons conf dirs wchs wchc wchp gtmk srst crst"
#: ZooKeeper has hundreds more, about its own insides. Monitoring tools rely on these.
MNTR_KEYS = """
    version server_state peer_state quorum_size uptime avg_latency min_latency max_latency
    packets_received packets_sent num_alive_connections outstanding_requests znode_count watch_count
    ephemerals_count approximate_data_size open_file_descriptor_count max_file_descriptor_count
    global_sessions local_sessions auth_failed_count learners synced_followers synced_observers
    last_proposal_size min_proposal_size max_proposal_size
"""
#: ZooKeeper dropped this key in 3.6, and tools still look for it.
MNTR_EXTRA = "zk_followers\tN"

VARIABLE_PARTS = (
    (r"\d+\.\d+\.\d+-[\w.-]+, built on \d{4}-\d\d-\d\d \d\d:\d\d UTC", "VERSION"),
    (r"(?<=Dir=).*", "PATH"),
    (r"(?<=^version=)[0-9a-f]+", "HEX"),
    (r"0x[0-9a-f]+", "HEX"),
    (r"-?\d+", "N"),
    # ZooKeeper prints a member's client address only if its config gave one.
    (r"(?<=participant);.*", ""),
)


def compare(subject: Ensemble, reference: Ensemble) -> None:
    for ours, theirs in zip(_one_of_each_mode(subject), _one_of_each_mode(reference), strict=True):
        with _busy_client(ours), _busy_client(theirs):
            _compare_nodes(ours, theirs)


def _compare_nodes(ours: Node, theirs: Node) -> None:
    def both(word: str) -> tuple[list[str], list[str]]:
        return _shape(ours.word(word)), _shape(theirs.word(word))

    mode = theirs.mode()
    for word in SAME_SHAPE.split():
        expect(*both(word), f"{word} on a {mode}")

    our_figures, their_figures = map(set, both("mntr"))
    expect(our_figures - their_figures - {MNTR_EXTRA}, set(), f"our own mntr lines on a {mode}")
    keys = {f"zk_{key}" for key in MNTR_KEYS.split()}
    missing = {line for line in their_figures - our_figures if line.split("\t")[0] in keys}
    expect(missing, set(), f"missing mntr lines on a {mode}")

    our_keys, their_keys = ({line.split("=")[0] for line in lines} for lines in both("envi"))
    expect(our_keys - their_keys, set(), f"our own envi keys on a {mode}")
    assert {"Environment:", "zookeeper.version"} <= our_keys, f"envi has only {our_keys}"

    our_dump, their_dump = map(_ephemerals_part, both("dump"))
    expect(our_dump, their_dump, f"dump on a {mode}")


def _one_of_each_mode(ensemble: Ensemble) -> list[Node]:
    leader = ensemble.leader()
    return [leader, *[node for node in ensemble.nodes if node is not leader][:1]]


@contextlib.contextmanager
def _busy_client(node: Node) -> Iterator[None]:
    """A session with an ephemeral node and a watch, so that no listing is empty."""
    with contextlib.closing(Connection(node.port)) as connection:
        connection.greet(0, 1, 0, bytes(16), modern=True)
        for request in (
            Request(Op.CREATE, ("/listed", b"", OPEN, 1)),
            Request(Op.GET_DATA, ("/listed", True)),
        ):
            connection.send([request])
            connection.receive()
        # ZooKeeper counts a reply just after it has sent it.
        wait_for("the read to show in cons", lambda: "lop=GETD" in node.word("cons"))
        yield
        connection.send([Request(Op.CLOSE_SESSION)])
        connection.receive()


def _shape(answer: str) -> list[str]:
    """The lines with their values masked, and with each form of client line once, in order."""
    for pattern, mask in VARIABLE_PARTS:
        answer = re.sub(pattern, mask, answer, flags=re.MULTILINE)
    runs = itertools.groupby(answer.split("\n"), lambda line: line.startswith(" /"))
    return [line for clients, run in runs for line in (sorted(set(run)) if clients else run)]


def _ephemerals_part(lines: list[str]) -> list[str]:
    """The other parts show ZooKeeper's expiry buckets, and differ between its own modes."""
    return lines[lines.index("ephemeral nodes dump:") : lines.index("Connections dump:")]
