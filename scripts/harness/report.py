"""What every benchmark script shares: its options, the build, and its report.

def measure(options: Options, report: Report) -> None:
    report.add(table(["Case", "Seconds"], [["start", 0.95]]), start_seconds=0.95)

script = Script("start", __doc__)
script.number("--rounds", 3, "turns of each kind")
script.run(measure)   # prints the report, and writes start.md and start.json
"""

import argparse
import json
import os
import platform
import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from harness import programs

SERVER = programs.TARGET / "release/ringkeeper"
LOADGEN = programs.TARGET / "release/ringkeeper-loadgen"
NODES = programs.TARGET / "benchmark-nodes"

Json = dict[str, Any]
Options = argparse.Namespace
Cell = str | float | None


def figure(value: float | None) -> str:
    """At least three digits, with no exponent for a large value."""
    return "-" if value is None else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def table(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> str:
    """Markdown. Numbers go through `figure`, and a column with no words is set to the right."""
    body = [[cell if isinstance(cell, str) else figure(cell) for cell in row] for row in rows]
    rule = [
        "---" if any(re.match(r"[^\d-]", row[column]) for row in body) else "--:"
        for column in range(len(header))
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *body])


def hardware() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    file_system = subprocess.check_output(["df", "--output=fstype", programs.TARGET], text=True)
    java = subprocess.check_output(["java", "--version"], text=True)
    return (
        f"{len(os.sched_getaffinity(0))} CPUs ({model[1] if model else platform.machine()}), "
        f"{memory / 2**30:.0f} GiB, {file_system.split()[-1]}, Linux {platform.release()}, "
        f"{java.splitlines()[0]}"
    )


def progress(what: str) -> None:
    print(f"{what} ...", file=sys.stderr, flush=True)


class Report:
    """NAME.md and NAME.json. Each addition is saved, so a run that fails keeps what it has."""

    def __init__(self, name: str, directory: Path) -> None:
        #: Charts go here too.
        self.directory = directory
        self.failures: list[str] = []
        self._stem = directory / name
        self._sections: list[str] = []
        command = shlex.join([f"scripts/{Path(sys.argv[0]).name}", *sys.argv[1:]])
        self._data: Json = {"command": command, "hardware": hardware()}

    def add(self, *paragraphs: str, **data: object) -> None:
        """Appends Markdown, and sets keys of the JSON."""
        self._sections += paragraphs
        self._data |= data
        self._stem.with_suffix(".md").write_text(self.markdown())
        self._stem.with_suffix(".json").write_text(json.dumps(self._data, indent=1) + "\n")

    def fail(self, why: str) -> None:
        """Lets the run go on, but notes `why` in the report and ends the script with an error."""
        self.failures.append(why)
        self.add(failures=self.failures)

    def markdown(self) -> str:
        notes = [
            f"- Command: `{self._data['command']}`\n",
            f"- Hardware, shared by the nodes and the load: {self._data['hardware']}\n",
            *(f"- Failed: {why}\n" for why in self.failures),
        ]
        return "\n\n".join([*self._sections, "".join(notes)])


class Script(argparse.ArgumentParser):
    """The command line of a benchmark, with `--no-build` and `--output`."""

    def __init__(self, name: str, description: str | None) -> None:
        super().__init__(description=description)
        self._name = name
        self.add_argument("--no-build", action="store_true", help="use target/release as it is")
        self.add_argument(
            "--output",
            type=Path,
            default=programs.TARGET / "benchmark",
            metavar="FOLDER",
            help=f"where {name}.md and {name}.json go (default: target/benchmark)",
        )

    def number(self, flag: str, default: float, meaning: str) -> None:
        """An option above zero, which is an integer if its default is."""

        def positive(text: str) -> float:
            if (number := type(default)(text)) <= 0:
                raise argparse.ArgumentTypeError("must be above 0")
            return number

        explanation = f"{meaning} (default: {default})"
        self.add_argument(flag, type=positive, default=default, metavar="N", help=explanation)

    def cases(self, names: Collection[str], default: Collection[str] = ()) -> None:
        """Any of `names`, as `options.cases`. With none given, `default` or else all of them."""

        def case(text: str) -> str:
            if text not in names:
                raise argparse.ArgumentTypeError(f"{text} is not one of {', '.join(names)}")
            return text

        self.add_argument(
            "cases",
            nargs="*",
            type=case,
            default=list(default or names),
            metavar="CASE",
            help=f"any of {', '.join(names)} (default: {', '.join(default) or 'all'})",
        )

    def run(self, measure: Callable[[Options, Report], None]) -> None:
        options = self.parse_args()
        # Unwind on SIGTERM as on Ctrl-C, so that every `with` block ends its servers.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            if not options.no_build:
                build = ["cargo", "build", "--locked", "--release", "--workspace"]
                subprocess.run(build, cwd=programs.REPOSITORY, check=True)
            for binary in (SERVER, LOADGEN):
                if not binary.exists():
                    sys.exit(f"error: {binary} is missing; leave out --no-build")
            options.output.mkdir(parents=True, exist_ok=True)
            report = Report(self._name, options.output.resolve())
            measure(options, report)
        except subprocess.CalledProcessError as failure:
            sys.exit(f"error: {failure.cmd[0]} ended with status {failure.returncode}")
        print(report.markdown())
        if report.failures:
            sys.exit(f"error: {'; '.join(report.failures)}")
