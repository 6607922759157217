"""More real sockets than the host may allow, in a QEMU guest that has no network device."""

import json
import re
import shutil
import subprocess
from pathlib import Path

from harness import programs
from harness.load import checked
from harness.processes import Daemon, run, wait_for
from harness.report import LOADGEN, NODES, SERVER, Options, Report, progress, table

PACKAGES = ["qemu-system-x86", "busybox-static", "linux-image-cloud-amd64", "cpio"]
SESSION_SECONDS = 120
#: Longer than a session lasts without pings.
HOLD_SECONDS = 130
PAGE_BYTES = 4096


def _pack_initramfs(debian: Path, directory: Path) -> Path:
    root, archive = directory / "root", directory / "initramfs.cpio"
    libraries = set(re.findall(r"(/\S+) \(0x", run(["ldd", SERVER, LOADGEN])))
    files = {f"bin/{it.name}": it for it in (SERVER, LOADGEN, debian / "bin/busybox")}
    files |= {library.lstrip("/"): Path(library) for library in libraries}
    files["init"] = Path(__file__).with_name("guest-init")
    for name, source in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / name)
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    pack = [str(debian / "bin/cpio"), "--create", "--format=newc", "--quiet", f"--file={archive}"]
    subprocess.run(pack, input=names, text=True, cwd=root, check=True)
    return archive


def _boot(connections: int, limit_seconds: float, console: Path) -> str:
    """Returns what the guest printed before it powered off."""
    debian = programs.debian(*PACKAGES)
    arguments = (
        f"console=ttyS0 quiet panic=-1 mitigations=off connections={connections} "
        f"session_seconds={SESSION_SECONDS} hold_seconds={HOLD_SECONDS}"
    )
    command: list[str | Path] = [
        debian / "usr/bin/qemu-system-x86_64",
        *("-L", debian / "usr/share/qemu", "-L", debian / "usr/share/seabios"),
        *("-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot"),
        # The guest's clock counts its instructions and skips idle time. So no timeout in it
        # depends on how slowly the host emulates it, or on a host that stops it for a while.
        *("-accel", "tcg", "-icount", "shift=0,sleep=off"),
        *("-m", f"{1024 + connections // 64}M"),
        *("-kernel", next(debian.glob("boot/vmlinuz-*"))),
        *("-initrd", _pack_initramfs(debian, console.parent), "-append", arguments),
    ]
    with Daemon(command, console, {"LD_LIBRARY_PATH": programs.library_path(debian)}) as qemu:
        wait_for(f"the guest to power off (see {console})", lambda: qemu.ended, limit_seconds)
    return console.read_text(errors="replace")


def _sample(console: str, name: str) -> dict[str, int]:
    lines = re.findall(rf"^{name} (\S+) (\d+)$", console, re.MULTILINE)
    return {key: int(value) for key, value in lines}


def measure(options: Options, report: Report) -> None:
    log = NODES / "guest/console.log"
    shutil.rmtree(log.parent, ignore_errors=True)
    log.parent.mkdir(parents=True)
    progress(f"the guest writes to {log}")
    console = _boot(options.guest_connections, options.guest_minutes * 60, log)
    if not (ending := re.search(r"^load (.*)\nkernel (.*)", console, re.MULTILINE)):
        raise RuntimeError(f"the guest did not finish; {log} ends:\n{console[-2000:]}")

    load, before, held = json.loads(ending[1]), _sample(console, "before"), _sample(console, "held")
    grown = {key: held[key] - before[key] for key in before}
    connections = grown["zk_num_alive_connections"]
    kernel_bytes = grown["Slab"] * 1024 + grown["tcp_pages"] * PAGE_BYTES
    start_line = re.findall(r"Ringkeeper \S+ is starting.*", console)[0]
    cells = {
        "Connections": connections,
        "Sessions": held["zk_global_sessions"],
        "The node's resident memory, MiB": held["VmRSS"] / 1024,
        "Its growth per connection, B": grown["VmRSS"] * 1024 / connections,
        "The kernel's per socket, B": kernel_bytes / grown["tcp_sockets"],
        "Errors": sum(load["errors"].values()),
        "Reconnects": load["reconnects"],
    }
    backend = "epoll" if "running on epoll" in console else "io_uring"
    report.add(
        "## Real sockets in a guest",
        f"One node on {backend} and Linux {ending[2]}, on one emulated CPU, after {HOLD_SECONDS} s "
        f"of the guest's time with sessions of {SESSION_SECONDS} s. One connection is busy. Both "
        "ends of each are in the guest, and the kernel's figure is the mean of its slabs and TCP "
        "buffers over both.",
        table(list(cells), [list(cells.values())]),
        f"The node's first line: `{start_line}`",
        guest={"backend": backend, "before": before, "held": held, "load": load},
    )
    if connections < options.guest_connections:
        report.fail(f"guest: only {connections:,} connections were held")
    checked(load, report, "guest")
