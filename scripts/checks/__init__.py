"""The checks of `scripts/interop`: one module each, with a function `run(context)`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    #: The module's name, with `-` for `_`.
    name: str
    #: Whether `--quick` includes it.
    quick: bool = False


CHECKS = (Check("differential", quick=True),)
