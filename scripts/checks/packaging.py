"""Installs Ringkeeper in each documented way, and runs a server from each, outside the checkout.

The installs use the debug profile and the checkout's compiled dependencies. The one from git has
only what is committed.
"""

import os
import re
import shlex
import tempfile
from pathlib import Path

from kazoo.client import KazooClient

from harness import programs
from harness.context import Context
from harness.ensembles import Node
from harness.expect import expect, expect_in
from harness.processes import HOST, Command, free_port, wait_for
from harness.processes import run as run_command

BUILD_LIMIT_S = 800


def cargo(root: Path, *arguments: str | Path) -> None:
    """Its products go below `root`, since an install would take the checkout's binary away."""
    compiled = {"CARGO_BUILD_BUILD_DIR": os.getenv("CARGO_BUILD_BUILD_DIR", str(programs.TARGET))}
    command = ["cargo", *arguments, "--locked", "--target-dir", root / "target"]
    run_command(command, env=compiled, timeout_s=BUILD_LIMIT_S)


def install(root: Path, *source: str | Path) -> Path:
    cargo(root, "install", *source, "--debug", "--root", root)
    return root / "bin/ringkeeper"


def install_crate(root: Path) -> Path:
    manifest = programs.REPOSITORY / "Cargo.toml"
    cargo(root, "package", "--manifest-path", manifest, "--no-verify", "--allow-dirty")
    [crate] = root.glob("target/package/*.crate")
    run_command(["tar", "--extract", "--touch", "--file", crate, "--directory", root])
    return install(root, "--path", root / crate.stem)


def dpkg(root: Path, *arguments: str | Path) -> None:
    """Works on `root` alone, which has none of the package's dependencies."""
    (root / "var/lib/dpkg").mkdir(parents=True, exist_ok=True)
    options = [f"--root={root}", f"--log={root}/dpkg.log", "--force-script-chrootless,depends"]
    run_command(["dpkg", *options, *arguments])


def serves(command: Command, config: Path, root: Path) -> None:
    """Runs `command` on the package's default config, moved into `root` and onto free ports."""
    node = Node(1, root)
    node.directory.mkdir()
    text = (programs.REPOSITORY / "packaging/ringkeeper.toml").read_text()
    text = text.replace('"/var/lib/', f'"{root}/var/lib/').replace(f"{HOST}:2181", node.address)
    for port in (8080, 7000):
        text = text.replace(f"{HOST}:{port}", f"{HOST}:{free_port()}")
    config.write_text(text)
    node.command = command
    with node:
        wait_for(f"{command[0]} to serve", node.mode)
        client = KazooClient(node.address)
        client.start()
        client.create("/installed", b"yes")
        expect(client.get("/installed")[0], b"yes", "what was written")
        client.stop()


def check_program(binary: Path) -> None:
    version = run_command([binary, "--version"])
    assert re.fullmatch(r"ringkeeper \d+\.\d+\.\d+\S*\n", version), version
    expect_in("Examples:", run_command([binary, "--help"]), "--help")
    root = binary.parents[1]
    serves([binary, "serve", "--config", root / "node.toml"], root / "node.toml", root)


def check_deb(binary: Path, root: Path) -> None:
    built = run_command([programs.REPOSITORY / "packaging/build-deb", binary, root.parent])
    dpkg(root, "--install", built.splitlines()[-1])
    user = re.search(r"^ringkeeper:x:(\d+):", (root / "etc/passwd").read_text(), re.MULTILINE)
    data = root / "var/lib/ringkeeper"
    assert user, "the package made no user"
    expect(data.stat().st_uid, int(user[1]), "the owner of the data directory")

    unit = (root / "lib/systemd/system/ringkeeper.service").read_text()
    start = re.search(r"^ExecStart=(.*)", unit, re.MULTILINE)
    assert start, "the unit starts nothing"
    command = [f"{root}{word}" if word[0] == "/" else word for word in shlex.split(start[1])]
    expect_in('data_dir = "/var/lib/ringkeeper"', run_command([*command, "--check"]), "the config")
    serves(command, Path(command[-1]), root)

    script = root / "usr/share/bash-completion/completions/ringkeeper"
    typing = "COMP_WORDS=(ringkeeper ba); COMP_CWORD=1; _ringkeeper ringkeeper ba ringkeeper"
    offered = run_command(["bash", "-c", f'. "{script}"; {typing}; echo "${{COMPREPLY[@]}}"'])
    expect(offered, "backup\n", "the completion of `ba`")

    dpkg(root, "--purge", "ringkeeper")
    expect((Path(command[0]).exists(), (data / "identity").exists()), (False, True), "a purge")


def run(context: Context) -> None:
    assert context.binary, "this check is of Ringkeeper's own packages"
    with tempfile.TemporaryDirectory() as folder:
        outside = Path(folder)
        check_deb(context.binary, outside / "deb")
        check_program(install(outside / "git", "--git", programs.REPOSITORY.as_uri(), "ringkeeper"))
        check_program(install_crate(outside / "crate"))
