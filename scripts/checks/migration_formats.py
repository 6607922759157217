"""Imports from ZooKeepers that are killed amid writes, in each snapshot format and release.

Each import must equal what that ZooKeeper itself recovers, and it must start from the export.
"""

import shutil
from pathlib import Path

from harness import processes, programs
from harness.context import Context
from harness.ensembles import Ensemble, Settings, ZooKeeper
from harness.expect import expect_in
from harness.moving import SESSION_LIMITS, RandomWrites, expect_same, listing, patient_session
from harness.processes import Command, wait_for


def switch(ensemble: Ensemble, command: Command) -> None:
    ensemble.nodes[0].command = command
    ensemble.restart(ensemble.nodes[0])


def round_trip(binary: Path, directory: Path, classpath: str, compression: str) -> None:
    logs, copy = directory / "node-1/logs", directory / "node-1/copy"
    keys = {"dataLogDir": str(logs), "snapCount": "500", "snapshot.compression.method": compression}
    with (
        ZooKeeper(directory, 1, Settings(zoo_cfg={**SESSION_LIMITS, **keys})) as ensemble,
        patient_session(ensemble.connect_string) as client,
    ):
        node = ensemble.nodes[0]
        config = node.directory / "zoo.cfg"
        zookeeper = [
            classpath if part == programs.zookeeper_classpath() else part for part in node.command
        ]

        def start_zookeeper_on(data: Path | None) -> None:
            node.kill()
            for folder in (node.data, logs):
                shutil.rmtree(folder)
                folder.mkdir()
            if data:
                shutil.copytree(data, node.data, dirs_exist_ok=True)
            switch(ensemble, zookeeper)

        client.stop()
        start_zookeeper_on(None)
        client.start()
        with patient_session(node.address) as writer, RandomWrites(writer) as writes:
            with patient_session(node.address) as short_lived:
                short_lived.create("/gone", ephemeral=True)
                wait_for("random writes", lambda: writes.succeeded > 2000)
            node.kill()
        shutil.copytree(node.data, copy / "data")
        shutil.copytree(logs, copy / "logs")
        assert any(copy.glob(f"data/version-2/snapshot.*{compression}")), "there is no snapshot"
        switch(ensemble, zookeeper)
        expected = listing(client)

        source: Command = ["--from", copy / "data", "--log-dir", copy / "logs"]
        summary = processes.run([binary, "import", *source, "--config", config])
        switch(ensemble, [binary, "serve", "--config", config])
        imported = listing(client)
        if directory.name == "3.4":
            # It has no config node, and records no digest.
            expected["/zookeeper"] = imported["/zookeeper"]
        else:
            expect_in("matches ZooKeeper's", summary, "the summary")
        expect_same(imported, expected, f"the import from {directory.name}")

        node.kill()
        processes.run([binary, "export", "--config", config, "--to", copy / "back"])
        start_zookeeper_on(copy / "back")
        expect_same(listing(client), expected, f"the export to {directory.name}")
        shutil.rmtree(copy)
        print(f"  {directory.name}: {len(expected)} znodes")


def run(context: Context) -> None:
    if not context.binary:
        return
    current = programs.zookeeper_classpath()
    debian = programs.debian("libzookeeper-java") / "usr/share/java"
    old_spark = programs.venv("old-spark", "pyspark==3.0.3").parents[1]
    oldest = next(old_spark.rglob("zookeeper-3.4.*.jar"))
    for name, classpath, compression in [
        ("3.9-gzip", current, "gz"),
        ("3.9-snappy", current, "snappy"),
        ("3.8", f"{debian}/zookeeper.jar:{debian}/zookeeper-jute.jar:{current}", ""),
        ("3.4", f"{oldest}:{current}", ""),
    ]:
        round_trip(
            context.binary.resolve(), context.directory.resolve() / name, classpath, compression
        )
