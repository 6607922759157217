"""ZooKeeper's multithreaded C client: nodes of each kind, multi, ACLs and a watch."""

from harness import processes, programs
from harness.context import Context
from harness.expect import expect

EXPECTED = [
    "create: ok",
    "create again: node exists",
    "set: ok",
    "set an old version: bad version",
    "get: second, version 1",
    "sequential: /c/n-0000000000",
    "length of null data: -1",
    "container: ok",
    "ttl: ok",
    "children: 3, cversion 3",
    "multi: bad version (0 -103 -2)",
    "multi: ok (0 0 0)",
    "private ephemeral: ok",
    "read by another: not authenticated",
    "owner closed: event 4 on /",
    "ephemeral: no node",
]


def run(context: Context) -> None:
    root = programs.c_client()
    libraries = programs.library_path(root)
    search = {"LIBRARY_PATH": libraries, "LD_LIBRARY_PATH": libraries}
    source = programs.SCRIPTS / "checks/clients/tour.c"
    tour = context.directory / "tour"
    options = ["-Wall", "-DTHREADED", "-pthread", f"-I{root}/usr/include"]
    processes.run(["cc", *options, source, "-lzookeeper_mt", "-o", tour], env=search)
    with context.ensemble() as ensemble:
        output = processes.run([tour, ensemble.connect_string], env=search)
    expect(output.splitlines(), EXPECTED, "what the client saw")
