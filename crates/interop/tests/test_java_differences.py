"""Where calve departs from Java on purpose. Each test shows both sides, on twin tables."""

import time
from pathlib import Path

import pytest

from rig.checks import EXPIRE_ALL, Before, write_with_java
from rig.java import JavaError


@pytest.fixture
def twins(java, disk):
    return [java.table(location=disk.new_location()).create() for _ in range(2)]


def expire_with_java(table, **settings):
    table("Tables.expire", older_than_ms=int(time.time() * 1000) + 1, **settings)


def test_h21_a_flink_checkpoint_is_pinned(twins, calve):
    checkpoint = {"flink.job-id": "a1", "flink.max-committed-checkpoint-id": "7"}
    for table in twins:
        table("Writes.append", ids=[1])
        table("Writes.append", ids=[2], summary=checkpoint)
        table("Writes.compact")
    theirs, ours = twins
    _, marker, head = ours.snapshot_ids()

    expire_with_java(theirs)
    assert theirs.snapshot_ids() == [theirs.head()]
    calve("expire", ours.location(), *EXPIRE_ALL)
    assert ours.snapshot_ids() == [marker, head]
    calve("expire", ours.location(), "--writer-pin=0s", *EXPIRE_ALL)
    assert ours.snapshot_ids() == [head]


def test_h03_a_file_outside_the_table_is_kept(twins, calve, disk):
    outside = [disk.new_location() for _ in twins]
    for table, folder in zip(twins, outside, strict=True):
        table("Edits.setProperties", properties={"write.data.path": folder})
        table.append([1])
        table("Edits.setProperties", properties={"write.data.path": None})
        table("Writes.compact")

    expire_with_java(twins[0])
    calve("expire", twins[1].location(), *EXPIRE_ALL)

    assert [table.snapshot_ids() == [table.head()] for table in twins] == [True, True]
    assert [len(disk.files(folder)) for folder in outside] == [0, 1]


def test_h03_without_gc_only_metadata_may_go(twins, calve, disk):
    for table in twins:
        kept = write_with_java(table)
        table("Edits.setProperties", properties={"gc.enabled": False})
    before = Before.of(twins[1], disk)

    with pytest.raises(JavaError, match="GC is disabled"):
        expire_with_java(twins[0], cleanup="metadata")
    calve("expire", before.location, *EXPIRE_ALL, exits=3)
    before.assert_unchanged()
    calve("expire", before.location, "--cleanup=metadata", *EXPIRE_ALL)

    assert twins[1].snapshot_ids() == kept
    assert {Path(path).suffix for path in before.deleted()} == {".avro", ".stats"}


def test_h25_a_missing_expired_manifest_stops_the_run(twins, calve):
    for table in twins:
        table.append([1])
        (manifest,) = Path(table.location()).glob("metadata/*-m0.avro")
        table("Writes.compact")
        manifest.unlink()
    theirs, ours = twins

    expire_with_java(theirs)
    assert theirs.snapshot_ids() == [theirs.head()]
    run = calve("expire", ours.location(), *EXPIRE_ALL, exits=1)
    assert manifest.name in run.output
    assert len(ours.snapshot_ids()) == 2
    calve("expire", ours.location(), "--skip-missing", *EXPIRE_ALL)
    assert ours.rows() == {ours.head(): [1]}


def test_the_schema_of_a_snapshot_expired_by_id_goes_one_run_sooner(twins, calve):
    for table in twins:
        table.append([1])
        table("Edits.addColumn", name="note")
        table.append([2])
    theirs, ours = twins

    def schemas(table):
        return [schema["schema-id"] for schema in table.metadata()["schemas"]]

    # Java counts the snapshot as retained, since it is young, although it removes it.
    theirs("Tables.expire", snapshot_ids=theirs.snapshot_ids()[:1], clean_expired_metadata=True)
    assert (theirs.snapshot_ids(), schemas(theirs)) == ([theirs.head()], [0, 1])
    theirs("Tables.expire", clean_expired_metadata=True)
    first = f"--snapshot-id={ours.snapshot_ids()[0]}"
    calve("expire", ours.location(), first, "--clean-expired-metadata", "--yes")

    assert schemas(ours) == schemas(theirs) == [1]
    assert ours.rows() == {ours.head(): [1, 2]}
