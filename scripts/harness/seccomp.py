"""Runs a command under a container's seccomp profile: seccomp.py PROFILE COMMAND...

A call that the profile does not allow kills the command, so that no fallback can hide it.
"""

import ctypes
import errno
import json
import os
import sys
from pathlib import Path

# From seccomp.h.
KILL_PROCESS, ALLOW, ERRNO = 0x80000000, 0x7FFF0000, 0x00050000
OPERATORS = {"SCMP_CMP_MASKED_EQ": 7}


class Comparison(ctypes.Structure):
    _fields_ = (
        ("index", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("first", ctypes.c_uint64),
        ("second", ctypes.c_uint64),
    )


def confine(profile: Path) -> None:
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(ctypes.c_uint32(KILL_PROCESS)))

    def add(action: int, name: str, comparisons: list[Comparison]) -> None:
        number = library.seccomp_syscall_resolve_name(name.encode())
        array = (Comparison * len(comparisons))(*comparisons)
        failure = library.seccomp_rule_add_array(
            context, ctypes.c_uint32(action), number, len(comparisons), array
        )
        assert not failure, f"libseccomp refuses the rule for {name}"

    for rule in json.loads(profile.read_text())["syscalls"]:
        assert rule["action"] == "SCMP_ACT_ALLOW"
        comparisons = [
            Comparison(it["index"], OPERATORS[it["op"]], it["value"], it["valueTwo"])
            for it in rule.get("args", [])
        ]
        for name in rule["names"]:
            add(ALLOW, name, comparisons)
    # The one refusal that the profile counts on.
    add(ERRNO | errno.ENOSYS, "clone3", [])
    assert library.seccomp_load(context) == 0, "the kernel refuses the filter"


if __name__ == "__main__":
    confine(Path(sys.argv[1]))
    os.execvp(sys.argv[2], sys.argv[2:])
