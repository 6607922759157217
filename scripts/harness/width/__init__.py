"""The parts of scripts/benchmark-width."""
