"""Curator 5.9's mutex, leader latch, cache and TTL recipes, on the Java 3.9.5 client."""

from harness import processes, programs
from harness.context import Context
from harness.ensembles import Settings
from harness.expect import expect

EXPECTED = [
    "mutex: counted to 100, containers gone",
    "latch: first leads, false",
    "latch: second leads, true",
    "cache: NODE_CREATED /cached root",
    "cache: NODE_CREATED /cached/a one",
    "cache: NODE_CREATED /cached/a/b two",
    "cache: NODE_CHANGED /cached/a/b three",
    "cache: NODE_DELETED /cached/a/b three",
    "ttl: short one gone, kept one up",
    "ttl: kept one gone once closed, long one there: true",
]

# By default ZooKeeper looks for empty containers and expired nodes once a minute.
PROMPT_REAPING = Settings(java_options=["-Dznode.container.checkIntervalMs=500"])


def run(context: Context) -> None:
    source = programs.SCRIPTS / "checks/clients/Recipes.java"
    with context.ensemble(settings=PROMPT_REAPING) as ensemble:
        output = processes.run([*programs.java(log_level="OFF"), source, ensemble.connect_string])
    expect(output.splitlines(), EXPECTED, "what the recipes did")
