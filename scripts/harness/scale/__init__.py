"""The parts of scripts/benchmark-scale. Each module has `measure(options, report)`."""
