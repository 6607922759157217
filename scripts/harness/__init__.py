"""Fetches real programs and runs ensembles on loopback, for `interop` and `benchmark`."""
