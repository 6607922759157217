"""Child processes that never outlive us, free ports, and waiting for conditions."""

import contextlib
import os
import random
import re
import shlex
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

HOST = "127.0.0.1"
PATIENCE_S = 90.0

Command = Sequence[str | Path]
T = TypeVar("T")

_reservations: list[socket.socket] = []


def free_port() -> int:
    """A port that is ours until we exit, even while the server that uses it is down."""
    while True:
        # Below the kernel's ephemeral range, so that no outgoing connection takes it. The
        # abstract socket keeps other runs of this harness away.
        port = random.SystemRandom().randrange(12000, 32000)
        reservation = socket.socket(socket.AF_UNIX)
        try:
            reservation.bind(f"\0ringkeeper-harness-{port}")
            socket.create_server((HOST, port)).close()
        except OSError:
            reservation.close()
        else:
            _reservations.append(reservation)
            return port


def wait_for(what: str, probe: Callable[[], T | None], timeout_s: float = PATIENCE_S) -> T:
    """The first true value of `probe`. A socket error counts as "not yet"."""
    deadline = time.monotonic() + timeout_s
    last_error = None
    while time.monotonic() < deadline:
        try:
            if value := probe():
                return value
        except OSError as error:
            last_error = error
        time.sleep(0.05)
    raise TimeoutError(f"waited {timeout_s:.0f} s for {what}") from last_error


def run(
    command: Command,
    *,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    timeout_s: float = PATIENCE_S,
) -> str:
    """Runs a command that must succeed, and returns its output and errors, interleaved."""
    result = subprocess.run(
        command,
        input=stdin,
        env={**os.environ, **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=timeout_s,
        check=False,
    )
    if result.returncode != 0:
        line = shlex.join(map(str, command))
        raise RuntimeError(f"`{line}` ended with {result.returncode}:\n{result.stdout}")
    return result.stdout


class Usage(NamedTuple):
    """What the scheduler has given one thread."""

    name: str
    seconds: float
    turns: int


class Daemon:
    """A server process that appends its output to `log`. As a context manager, it runs."""

    def __init__(self, command: Command, log: Path, env: Mapping[str, str] | None = None) -> None:
        self.command = command
        self.log = log
        self.env = {**os.environ, **(env or {})}
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def started(self) -> bool:
        return self._process is not None

    @property
    def ended(self) -> bool:
        """Whether the process ended by itself."""
        return self._process is not None and self._process.poll() is not None

    @property
    def pid(self) -> int:
        assert self._process, "the process is not running"
        return self._process.pid

    def memory_bytes(self, key: str = "VmRSS") -> int:
        """A line of /proc/PID/status. `VmHWM` is the peak of resident memory."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.findall(rf"{key}:\s*(\d+)", status)[0]) * 1024

    def threads(self) -> dict[int, Usage]:
        """By thread id."""
        usages = {}
        for task in Path(f"/proc/{self.pid}/task").iterdir():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                nanoseconds, _, turns = map(int, (task / "schedstat").read_text().split())
                name = (task / "comm").read_text().strip()
                usages[int(task.name)] = Usage(name, nanoseconds / 1e9, turns)
        return usages

    def used_since(self, before: Mapping[int, Usage]) -> list[Usage]:
        """The growth of `threads()`. A thread that has ended meanwhile is missed."""
        pairs = ((now, before.get(tid, Usage("", 0, 0))) for tid, now in self.threads().items())
        return [Usage(a.name, a.seconds - b.seconds, a.turns - b.turns) for a, b in pairs]

    def start(self) -> None:
        """Starts the process. The kernel kills it when the calling thread ends, come what may."""
        assert not self._process, "the process is running already"
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *self.command],
                cwd=self.log.parent,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def assert_alive(self) -> None:
        """Fails if the process ended by itself."""
        if self._process and (status := self._process.poll()) is not None:
            tail = "\n".join(self.log.read_text(errors="replace").splitlines()[-15:])
            raise RuntimeError(f"a server ended with {status}; {self.log} ends:\n{tail}")

    def kill(self) -> None:
        """Ends the process and its group as kill -9 does."""
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
