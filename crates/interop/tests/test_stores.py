"""A full expiry on each real store, with another engine writing before and reading after."""

import json

import pytest

from rig.calve import properties
from rig.catalogs import Sqlite
from rig.checks import EXPIRE_ALL, Before, write_with_java, write_with_pyiceberg
from rig.disk import files
from rig.engines import PyTable, duckdb_rows
from rig.paths import REPOSITORY
from rig.proxy import Proxy, Response
from rig.run_sql import connect_duckdb
from rig.servers import ACCESS_KEY, REGION, SECRET_KEY


@pytest.mark.parametrize("version", [2, 3])
def test_minio_then_java_and_duckdb_read(version, java, calve, sqlite, minio):
    table = sqlite.table(java, minio).create(version, partitioned=True)
    kept = write_with_java(table)
    before = Before.of(table, minio)
    target = [table.where["name"], "--catalog", sqlite.uri, *properties(minio.properties)]

    run = calve("expire", *target, *EXPIRE_ALL)

    duckdb = connect_duckdb()
    duckdb.execute(
        f"CREATE SECRET (TYPE s3, KEY_ID '{ACCESS_KEY}', SECRET '{SECRET_KEY}', REGION '{REGION}',"
        f" ENDPOINT '{minio.endpoint.removeprefix('http://')}', USE_SSL false, URL_STYLE 'path')"
    )
    for id in kept:
        assert duckdb_rows(duckdb, table.metadata()["metadata-file"], id) == before.rows[id]
    before.assert_expired(kept, run)


def test_the_aws_environment_variables_are_enough(java, calve, sqlite, minio):
    table = sqlite.table(java, minio).create()
    kept = write_with_java(table)
    before = Before.of(table, minio)
    calve.environment["AWS_ENDPOINT_URL"] = minio.endpoint

    run = calve("expire", table.where["name"], "--catalog", sqlite.uri, *EXPIRE_ALL)

    before.assert_expired(kept, run)


@pytest.mark.parametrize("server", ["azurite", "gcs"])
def test_a_pyiceberg_table_on(server, request, calve, tmp_path):
    store, catalog = request.getfixturevalue(server), Sqlite(tmp_path / "catalog.db")
    table = PyTable.open("prod", {"uri": catalog.uri, **store.pyiceberg_properties}, "db.orders")
    kept = write_with_pyiceberg(table.create(store.new_location()))
    before = Before.of(table, store)

    run = calve(
        "expire", "db.orders", "--catalog", catalog.uri, *properties(store.properties), *EXPIRE_ALL
    )

    before.assert_expired(kept, run)


@pytest.mark.parametrize("server", ["minio", "azurite", "gcs", "hdfs"])
def test_a_file_system_table_copied_to(server, request, calve):
    store, fixture = request.getfixturevalue(server), REPOSITORY / "fixtures/v1"
    expected = json.loads(fixture.with_suffix(".expected.json").read_text())
    location = store.new_location()
    for name in files(fixture):
        store.put(f"{location}/{name}", (fixture / name).read_bytes())
    before = store.files(location)
    target = [location, *properties(store.properties)]
    moved = f"--map-path={expected['location']}={location}"

    calve("expire", *target, *EXPIRE_ALL, exits=3)
    calve("expire", *target, moved, *EXPIRE_ALL)

    after = store.files(location)
    version = int((fixture / "metadata/version-hint.text").read_text())
    assert before - after == {f"{location}/{name}" for name in expected["deleted_files"]}
    assert after - before == {f"{location}/metadata/v{version + 1}.metadata.json"}


def test_a_file_system_table_on_hdfs(java, calve, hdfs):
    table = java.table(location=hdfs.new_location()).create(partitioned=True)
    kept = write_with_java(table)
    before = Before.of(table, hdfs)

    run = calve("expire", before.location, *EXPIRE_ALL)

    before.assert_expired(kept, run)


def test_hadoop_checksums_go_with_their_files_and_stay_true(java, calve, tmp_path):
    table = java.table(location=str(tmp_path), checksums=True).create()
    kept = write_with_java(table)
    rows = table.rows()

    calve("expire", tmp_path, *EXPIRE_ALL)

    sidecars = [tmp_path / name for name in files(tmp_path) if name.endswith(".crc")]
    assert sidecars
    assert [path for path in sidecars if not path.with_name(path.stem[1:]).exists()] == []
    assert table.rows() == {id: rows[id] for id in kept}
    # Hadoop checks the hint against its sidecar, and would fall back to a listing in silence.
    assert not (tmp_path / "metadata/.version-hint.text.crc").exists()


def test_h26_one_refused_key_holds_back_its_manifest_until_the_next_run(java, calve, sqlite, minio):
    table = sqlite.table(java, minio).create()
    kept = write_with_java(table)
    before = Before.of(table, minio)
    target = [table.where["name"], "--catalog", sqlite.uri, *properties(minio.properties)]
    refused = []

    def refuse_one_data_file(request, forward):
        keys = [key.split("</Key>")[0] for key in request.body.decode("latin-1").split("<Key>")[1:]]
        if not refused and b"_calve-probe" not in request.body:
            refused.extend([key for key in keys if key.endswith(".parquet")][:1])
        if not refused or refused[0] not in keys:
            return forward(request)
        others = [{"Key": key} for key in keys if key != refused[0]]
        if others:
            minio.client.delete_objects(Bucket=minio.bucket, Delete={"Objects": others})
        error = (
            f"<Error><Key>{refused[0]}</Key><Code>AccessDenied</Code><Message>No</Message></Error>"
        )
        deleted = "".join(f"<Deleted><Key>{other['Key']}</Key></Deleted>" for other in others)
        return Response(200, f"<DeleteResult>{deleted}{error}</DeleteResult>".encode())

    with Proxy(minio.endpoint, refuse_one_data_file) as proxy:
        run = calve("expire", *target, f"--property=s3.endpoint={proxy.url}", *EXPIRE_ALL, exits=4)

    deleted = before.deleted()
    assert run.json["status"] == "incomplete"
    assert refused[0] in run.output
    assert run.file_count == len(deleted)
    assert {path.rpartition(".")[2] for path in deleted} == {"parquet"}
    garbage = {path for path in before.files - table.reachable() if path.endswith(".parquet")}
    assert garbage - deleted == {f"{minio.root}/{refused[0]}"}

    calve("resume", *target, "--yes")
    before.assert_expired(kept)


def test_h26_throttled_deletes_are_sent_again(java, calve, sqlite, minio):
    table = sqlite.table(java, minio).create()
    kept = write_with_java(table)
    before = Before.of(table, minio)
    faults = [Response(503, b"<Error><Code>SlowDown</Code></Error>")] * 2

    def throttle(request, forward):
        return faults.pop() if faults and "delete" in request.target else forward(request)

    with Proxy(minio.endpoint, throttle) as proxy:
        settings = properties({**minio.properties, "s3.endpoint": proxy.url})
        run = calve("expire", table.where["name"], "--catalog", sqlite.uri, *settings, *EXPIRE_ALL)

    assert not faults
    before.assert_expired(kept, run)
