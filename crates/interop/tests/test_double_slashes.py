"""Tables whose location had a trailing slash, so that their keys hold `//`."""

import json
import time

import pytest

from rig.calve import properties
from rig.checks import EXPIRE_ALL, Before, write_with_java
from rig.stores import S3

SWEEP_ALL = ("--older-than=0s", "--allow-recent", "--yes")


@pytest.fixture(scope="module")
def s3(moto):
    """moto keeps such keys, as S3 does. MinIO and SeaweedFS do not."""
    return S3(moto, "slashes")


def with_trailing_slash(java, sqlite, store):
    """A table as Java left it before it learnt to strip the slash, and the snapshots that stay."""
    table = sqlite.table(java, store)
    location = table.where["location"]
    folders = {f"write.{name}.path": f"{location}//{name}" for name in ("data", "metadata")}
    kept = write_with_java(table.create(properties=folders))
    metadata = table.metadata()
    file = metadata.pop("metadata-file")
    metadata["location"] += "/"
    for name in folders:
        del metadata["properties"][name]
    store.put(file, json.dumps(metadata).encode())
    assert len(store.files(location) - store.files(f"{location}/")) == 1, "only the statistics file"
    return table, location, kept


def neighbour(path):
    scheme, rest = path.split("://")
    return f"{scheme}://{rest.replace('//', '/')}"


def test_h06_every_command_works_and_java_reads_on(java, calve, sqlite, s3):
    table, location, kept = with_trailing_slash(java, sqlite, s3)
    target = [table.where["name"], "--catalog", sqlite.uri, *properties(s3.properties)]
    rows, live = table.rows(), table.reachable()
    neighbours = set(map(neighbour, live)) - live
    for path in neighbours:
        s3.put(path, b"another file")
    before = s3.files(location)
    for command in ("verify", "usage"):
        calve(command, *target)
    assert calve("audit", *target, exits=1).json["status"] == "remains"
    calve("why", *target, min(live))

    run = calve("expire", *target, *EXPIRE_ALL)

    dead = live - table.reachable()
    assert before - s3.files(location) == dead
    assert (run.json["status"], run.json["kept"], run.file_count) == ("done", [], len(dead))
    assert table.rows() == {id: rows[id] for id in kept}
    assert table.metadata()["metadata-file"].startswith(f"{location}//metadata/")

    orphan = f"{location}//data/lost.parquet"
    s3.put(orphan, b"junk")
    before = s3.files(location)
    time.sleep(2)  # Stores keep times in whole seconds.
    calve("orphans", *target, *SWEEP_ALL)

    # Any form of a live path protects a file, so only the neighbours of dead files go.
    assert before - s3.files(location) == {orphan, *map(neighbour, dead)} - dead

    for id in (100, 101):
        table.append([id])
    rows = table.rows()[table.head()]
    head = table.head()
    calve("merge-manifests", *target, "--yes")
    assert table.head() != head
    assert table.rows()[table.head()] == rows


def test_a_location_with_a_double_slash_inside_has_its_journal_there(java, calve, sqlite, s3):
    location = f"{s3.new_location()}//t"
    table = java.table(catalog=sqlite.for_java(s3), name="db.t", location=location).create()
    kept = write_with_java(table)
    before = Before.of(table, s3)
    target = ["db.t", "--catalog", sqlite.uri, *properties(s3.properties)]

    calve("expire", *target, "--grace=1s", *EXPIRE_ALL)
    assert any(path.startswith(f"{location}/metadata/_calve/") for path in s3.files(location))
    time.sleep(3)
    calve("resume", *target, "--yes")

    before.assert_expired(kept)


def test_a_stale_registration_is_seen_after_the_table_dropped_the_slash(java, calve, sqlite, s3):
    table, location, _ = with_trailing_slash(java, sqlite, s3)
    stale = table.metadata()["metadata-file"]
    for id in (100, 101):
        table.append([id])
    assert table.metadata()["metadata-file"].startswith(f"{location}/metadata/")
    sqlite.point(table.where["name"], stale)
    before = s3.files(location)

    target = [table.where["name"], "--catalog", sqlite.uri, *properties(s3.properties)]
    calve("expire", *target, *EXPIRE_ALL, exits=3)

    assert s3.files(location) == before


@pytest.mark.parametrize("server", ["s3", "azurite", "gcs"])
def test_h06_a_file_system_table_on(server, request, calve):
    store = request.getfixturevalue(server)
    location = store.new_location()
    expected = store.put_fixture("v1", f"{location}//")
    dead = {f"{location}//{name}" for name in expected["deleted_files"]}
    for path in dead:
        store.put(neighbour(path), b"another file")
    old = expected["location"]
    maps = [f"{old}={location}", *(f"{old}/{it}={location}//{it}" for it in ("data", "metadata"))]
    target = [f"{location}/", *properties(store.properties), *(f"--map-path={it}" for it in maps)]
    before = store.files(location)

    calve("expire", *target, *EXPIRE_ALL)

    after = store.files(location)
    assert before - after == dead
    (version,) = after - before
    assert version.startswith(f"{location}//metadata/v")

    store.put(orphan := f"{location}//data//lost.parquet", b"junk")
    time.sleep(2)
    calve("orphans", *target, *SWEEP_ALL)
    assert (after | {orphan}) - store.files(location) == {orphan, *map(neighbour, dead)}
    calve("verify", *target)


@pytest.mark.parametrize("server", ["minio", "seaweed"])
def test_h06_a_store_that_drops_the_slash_keeps_the_neighbour(server, request, calve):
    """Asked to delete `t//data/f`, each of these deletes `t/data/f`."""
    store = request.getfixturevalue(server)
    store = S3(store.s3, "slashes") if server == "seaweed" else store
    location = store.new_location()
    expected = store.put_fixture("v1", f"{location}/")
    old, data = expected["location"], store.files(f"{location}/data")
    dead = [name for name in expected["deleted_files"] if name.startswith("data/")]
    maps = [f"{old}={location}", *(f"{old}/{name}={location}//{name}" for name in dead)]
    maps = [f"--map-path={it}" for it in maps]

    run = calve("expire", location, *properties(store.properties), *maps, *EXPIRE_ALL)

    assert store.files(f"{location}/data") == data
    assert [(it["code"], it["count"]) for it in run.json["kept"]] == [("unaddressable", len(dead))]
