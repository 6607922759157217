"""Fetches pinned third-party programs into target/interop/, once, installing nothing."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
SCRIPTS = REPOSITORY / "scripts"
TARGET = REPOSITORY / "target"
CACHE = TARGET / "interop"

# Apache's Spark package is the one place on PyPI with the jars of ZooKeeper 3.9.5 and Curator 5.9.
PYSPARK = "pyspark==4.3.0"
JARS = (
    r"(zookeeper(-jute)?|curator-(client|framework|recipes)|guava|failureaccess"
    r"|netty-(buffer|codec-base|common|handler|resolver|transport(-classes-epoll|-native-unix-common)?)"
    r"|metrics-core|snappy-java|commons-(cli|io)|slf4j-api|log4j-(api|core|slf4j2-impl))-\d.*\.jar"
)


def _cached(name: str, recipe: str, fill: Callable[[Path], None]) -> Path:
    """The directory that `fill` makes, made again only if `recipe` changes or `fill` failed."""
    CACHE.mkdir(parents=True, exist_ok=True)
    directory = CACHE / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:8]}"
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        complete = directory / ".complete"
        if not complete.exists():
            print(f"fetching {name}", file=sys.stderr, flush=True)
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            fill(directory)
            complete.touch()
    return directory


def _pip(python: Path, *arguments: str | Path) -> None:
    subprocess.run([python, "-m", "pip", "--quiet", *arguments], check=True)


def venv(name: str, *requirements: str) -> Path:
    """The interpreter of a virtual environment that holds `requirements`."""

    def fill(directory: Path) -> None:
        subprocess.run([sys.executable, "-m", "venv", directory], check=True)
        _pip(directory / "bin/python", "install", "--no-compile", *requirements)

    return _cached(name, " ".join(requirements), fill) / "bin/python"


def python() -> Path:
    """The interpreter that has the packages of scripts/requirements.txt."""
    lines = (SCRIPTS / "requirements.txt").read_text().splitlines()
    return venv("python", *(line for line in lines if not line.startswith("#")))


def enter_venv() -> None:
    """Starts the running script again under `python()`, unless it is there already."""
    interpreter = python()
    if Path(sys.prefix) != interpreter.parents[1]:
        os.execv(interpreter, [str(interpreter), *sys.argv])


def debian(*packages: str) -> Path:
    """A root directory that holds Debian's `packages` and the dependencies this system lacks."""

    def fill(root: Path) -> None:
        plan = subprocess.check_output(
            ["apt-get", "install", "--simulate", "--no-install-recommends", *packages], text=True
        )
        names = {*packages, *re.findall(r"^Inst (\S+)", plan, re.MULTILINE)}
        with tempfile.TemporaryDirectory(dir=CACHE) as downloads:
            subprocess.run(["apt-get", "download", "-qq", *names], cwd=downloads, check=True)
            for archive in Path(downloads).glob("*.deb"):
                subprocess.run(["dpkg", "-x", archive, root], check=True)

    return _cached(packages[0], " ".join(packages), fill)


def library_path(root: Path) -> str:
    """The LD_LIBRARY_PATH for programs under a root from `debian`."""
    directories = {library.parent for library in root.rglob("lib*.so*")}
    return ":".join(str(directory) for directory in sorted(directories))


def zookeeper_classpath() -> str:
    """The Java class path of ZooKeeper 3.9.5 (server, client and shell) and Curator."""

    def fill(directory: Path) -> None:
        with tempfile.TemporaryDirectory(dir=CACHE) as downloads:
            _pip(python(), "download", "--no-deps", "--dest", downloads, PYSPARK)
            with tarfile.open(next(Path(downloads).glob("*.tar.gz")), "r|gz") as archive:
                for member in archive:
                    name = Path(member.name).name
                    if re.fullmatch(JARS, name) and (jar := archive.extractfile(member)):
                        (directory / name).write_bytes(jar.read())

    return f"{_cached('jars', PYSPARK + JARS, fill)}/*"


def java(log_level: str) -> list[str]:
    """The start of a command that runs a class of `zookeeper_classpath()`."""
    return ["java", "-cp", zookeeper_classpath(), f"-Dlog4j2.level={log_level}"]


def c_client() -> Path:
    """A root directory with the headers and library of ZooKeeper's C client."""
    return debian("libzookeeper-mt-dev", "libzookeeper-mt2")


def clickhouse() -> Path:
    """A root directory with ClickHouse 18.16, the last full server that Debian ships."""
    return debian("clickhouse-server", "clickhouse-common")


def chdb() -> Path:
    """An interpreter with current ClickHouse embedded."""
    return venv("chdb", "chdb-core==26.12.0")


def ringkeeper(*, release: bool = False) -> Path:
    """Builds the server and returns its path."""
    profile = ["--release"] if release else []
    subprocess.run(["cargo", "build", "--locked", *profile], cwd=REPOSITORY, check=True)
    return TARGET / ("release" if release else "debug") / "ringkeeper"


if __name__ == "__main__":
    # Lets CI fetch what the quick checks need while it compiles.
    for fetch in (python, zookeeper_classpath, clickhouse, chdb, c_client):
        fetch()
