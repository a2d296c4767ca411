"""Java and calve each expire the same random table, and must leave the same thing behind."""

import os
import random
import shutil
import time
from dataclasses import asdict
from pathlib import Path

import pytest

from rig.disk import DAY_MS, backdate, files, read_metadata
from rig.histories import History, Settings

FIRST_SEED = int(os.environ.get("CALVE_FIRST_SEED", 0))
HISTORIES = int(os.environ.get("CALVE_HISTORIES", 200))
# Java keeps these in hash maps.
UNORDERED = {"statistics", "partition-statistics"}


def outcome(table, directory, before):
    """The table's new metadata and the files that went and came."""
    path = Path(table.metadata()["metadata-file"])
    metadata = read_metadata(path)
    del metadata["last-updated-ms"]
    for key in UNORDERED:
        metadata[key] = sorted(metadata.get(key, []), key=lambda entry: entry["snapshot-id"])
    after = files(directory)
    current = str(path.relative_to(directory))
    return {
        "metadata": metadata,
        "deleted": before - after,
        "created": {
            "the new metadata file" if name == current else name for name in after - before
        },
    }


def compare(table, calve, sqlite, settings, backup):
    """Expires with Java, winds the table back, expires with calve. Returns the shared outcome."""
    directory = Path(table.where["location"])
    base, before = table.metadata()["metadata-file"], files(directory)
    shutil.copytree(directory, backup)
    table("Tables.expire", **asdict(settings))
    expected, rows = outcome(table, directory, before), table.rows()

    shutil.rmtree(directory)
    backup.rename(directory)
    target = [directory]
    if "catalog" in table.where:
        sqlite.point(table.where["name"], base)
        target = [table.where["name"], "--catalog", sqlite.uri]
    run = calve("expire", *target, *settings.flags(), "--yes")

    actual = outcome(table, directory, before)
    assert actual["deleted"] == expected["deleted"]
    assert actual["created"] == expected["created"]
    assert actual["metadata"] == expected["metadata"]
    assert run.file_count == sum(not name.endswith(".json") for name in actual["deleted"])
    assert table.rows() == rows
    head = rows[table.head()]
    table.append([10**6])
    assert table.rows(snapshots=[table.head()]) == {table.head(): [*head, 10**6]}
    return actual


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + HISTORIES))
def test_a_random_history_expires_as_in_java(seed, java, calve, sqlite, disk, tmp_path):
    chance = random.Random(seed)
    table = sqlite.table(java, disk) if seed % 3 == 0 else java.table(location=disk.new_location())
    history = History(table, chance)
    history.write()
    directory = Path(table.where["location"])
    # Ages in whole days then fall half a day from any snapshot, whenever each side reads its clock.
    backdate(directory, int(time.time() * 1000) - DAY_MS // 2)
    settings = Settings.random(table.metadata(), chance)
    print(f"v{history.version}", history.steps, settings)
    compare(table, calve, sqlite, settings, tmp_path / "backup")
    shutil.rmtree(directory)


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize(("tagged", "ids"), [(False, [2]), (True, [0, 2])])
def test_unused_schemas_and_specs_go_as_in_java(
    version, tagged, ids, java, calve, sqlite, tmp_path
):
    table = java.table(location=str(tmp_path / "orders")).create(version)
    first = table("Writes.append", ids=[1, 2])
    if tagged:
        table("Edits.createRef", type="tag", name="first", snapshot=first)
    for step in (1, 2):
        table("Edits.addColumn", name=f"note{step}")
        table("Edits.addPartitionField", width=100 * step)
        table("Writes.compact")
    table("Writes.append", ids=[3])  # Drops the old spec's manifest of tombstones.
    settings = Settings(int(time.time() * 1000), 1, clean_expired_metadata=True)

    metadata = compare(table, calve, sqlite, settings, tmp_path / "backup")["metadata"]

    assert [schema["schema-id"] for schema in metadata["schemas"]] == ids
    assert [spec["spec-id"] for spec in metadata["partition-specs"]] == ids
