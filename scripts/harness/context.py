"""What `scripts/interop` hands to a check."""

from dataclasses import dataclass
from pathlib import Path

from harness.ensembles import DEFAULTS, Ensemble, Ringkeeper, Settings, ZooKeeper


@dataclass(frozen=True)
class Context:
    #: The Ringkeeper under test, or None when the check itself is being tried on ZooKeeper.
    binary: Path | None
    #: An empty directory for this check, kept afterwards for its logs.
    directory: Path
    #: Whether to keep the run short.
    quick: bool

    def ensemble(self, size: int = 3, settings: Settings = DEFAULTS) -> Ensemble:
        """The server under test, to be entered with `with`."""
        directory = self.directory / "ensemble"
        if self.binary:
            return Ringkeeper(self.binary, directory, size, settings)
        return ZooKeeper(directory, size, settings)

    def reference(self, size: int = 1, settings: Settings = DEFAULTS) -> Ensemble:
        """Real ZooKeeper, to compare with."""
        return ZooKeeper(self.directory / "reference", size, settings)
