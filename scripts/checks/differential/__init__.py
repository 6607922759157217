"""Plays seeded random scripts on the server under test and on ZooKeeper, and compares the answers.

Replies, error codes, Stats and watch events must agree, in their order on each connection, apart
from ids and clocks. A script keeps clear of the differences that docs/compatibility.md lists.

DIFFERENTIAL_SEEDS=7 or DIFFERENTIAL_SEEDS=100-199 plays other seeds than the usual ones.
"""

import os
from dataclasses import replace
from pathlib import Path

from harness.context import Context
from harness.ensembles import Ensemble, Settings
from harness.security import sasl_settings

from . import words
from .referee import Coverage, Referee
from .requests import digest
from .script import SUPER_LOGIN, TIMEOUT_MS_MAX, TIMEOUT_MS_MIN, Script
from .side import Side

SCENES_PER_SEED = 300
QUICK_SEEDS = range(1, 4)
FULL_SEEDS = range(1, 11)


def run(context: Context) -> None:
    settings = _settings(context.directory)
    seeds = _chosen_seeds() or (QUICK_SEEDS if context.quick else FULL_SEEDS)
    coverage = Coverage()
    # One ZooKeeper is the better oracle: it is quick, and survives writes that do not parse.
    with context.reference(1, settings) as reference:
        with context.ensemble(3, settings) as subject:
            _play(subject, reference, seeds, coverage, context.directory / "steps.log")
        with replace(context, directory=context.directory / "alone").ensemble(1, settings) as alone:
            words.compare(alone, reference)
    if not context.quick:
        context = replace(context, directory=context.directory / "replicated")
        with context.reference(3, settings) as reference, context.ensemble(3, settings) as subject:
            _play(subject, reference, seeds[:2], coverage, context.directory / "steps.log")
            words.compare(subject, reference)
    print(coverage.report())
    # A seed or two, played to look into a difference, need not reach everything.
    if len(seeds) >= len(QUICK_SEEDS):
        assert not coverage.gaps(), f"the scripts never reached {', '.join(coverage.gaps())}"


def _play(
    subject: Ensemble, reference: Ensemble, seeds: range, coverage: Coverage, log: Path
) -> None:
    with log.open("w") as steps:
        referee = Referee(Side(subject), Side(reference), coverage, steps)
        for seed in seeds:
            Script(referee, seed).play(SCENES_PER_SEED)


def _chosen_seeds() -> range | None:
    first, _, last = os.environ.get("DIFFERENTIAL_SEEDS", "").partition("-")
    return range(int(first), int(last or first) + 1) if first else None


def _settings(directory: Path) -> Settings:
    users, super_digest = {"ann": "secret"}, digest(SUPER_LOGIN)
    timeouts = {"min_session_timeout_ms": TIMEOUT_MS_MIN, "max_session_timeout_ms": TIMEOUT_MS_MAX}
    return sasl_settings(directory, users) | Settings(
        toml={
            "auth": {"sasl_users": users, "super_digest": super_digest},
            "clients": {**timeouts, "words": ["*"]},
        },
        zoo_cfg={
            "minSessionTimeout": str(TIMEOUT_MS_MIN),
            "maxSessionTimeout": str(TIMEOUT_MS_MAX),
            "DigestAuthenticationProvider.superDigest": super_digest,
            "authProvider.x509": "org.apache.zookeeper.server.auth.X509AuthenticationProvider",
            "forceSync": "no",
            # The cache goes by a node's Stat, so it would serve stale quota statistics.
            "maxResponseCacheSize": "0",
        },
        java_options=["-XX:TieredStopAtLevel=1", f"-Dznode.container.checkIntervalMs={2**31 - 1}"],
    )
