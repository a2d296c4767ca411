"""A full expiry through each real catalog, with another engine writing before and reading after."""

import json

import pyarrow
import pytest
from pyiceberg.catalog.sql import SqlCatalog

from rig.calve import properties
from rig.catalogs import java_catalog, new_name
from rig.checks import EXPIRE_ALL, Before, write_with_java, write_with_pyiceberg
from rig.engines import PyTable
from rig.proxy import Proxy, Response
from rig.servers import REGION, SECRET_KEY
from rig.stores import S3, aws_client


def test_rest_with_nothing_but_a_pyiceberg_yaml(java, calve, rest, minio):
    name = new_name("sales.europe")
    table = java.table(catalog=java_catalog(rest, minio, "rest"), name=name)
    kept = write_with_java(table.create(partitioned=True))
    before = Before.of(table, minio)
    settings = {"uri": rest, **minio.properties}
    lines = "".join(f"    {key}: {value}\n" for key, value in settings.items())
    (calve.home / ".pyiceberg.yaml").write_text(f"catalog:\n  prod:\n{lines}")

    run = calve("expire", name, "--catalog", "prod", *EXPIRE_ALL)

    assert PyTable.open("prod", settings, name).rows() == {id: before.rows[id] for id in kept}
    before.assert_expired(kept, run)


def test_seaweedfs_rest_with_sigv4(calve, seaweed):
    store = S3(seaweed.s3, bucket="ordinary")
    settings = {**seaweed.catalog_properties, **store.properties}
    table = PyTable.open("prod", {"uri": seaweed.rest, **settings}, new_name())
    kept = write_with_pyiceberg(table.create(f"{store.root}/{table.name.replace('.', '/')}"))
    before = Before.of(table, store)

    run = calve("expire", table.name, "--catalog", seaweed.rest, *properties(settings), *EXPIRE_ALL)

    before.assert_expired(kept, run)


def test_a_seaweedfs_table_bucket_refuses_calves_files_so_nothing_changes(calve, seaweed):
    store = S3(seaweed.s3, seaweed.bucket, create=False)
    settings = {**seaweed.catalog_properties, **store.properties}
    table = PyTable.open("prod", {"uri": seaweed.rest, **settings}, new_name())
    write_with_pyiceberg(table.create(None))
    before = Before.of(table, store)
    target = [table.name, "--catalog", seaweed.rest, *properties(settings)]

    run = calve("expire", *target, *EXPIRE_ALL, exits=1)

    assert "/metadata/_calve-probe" in run.json["error"]["message"]
    before.assert_unchanged()


@pytest.mark.parametrize("layout", ["V0", "V1"])
def test_postgresql_as_javas_jdbc_catalog(layout, java, calve, postgres, disk):
    uri = f"jdbc:postgresql://{postgres.new_database()}?user=postgres&password={SECRET_KEY}"
    catalog = java_catalog(uri, disk, **{"jdbc.schema-version": layout})
    table = java.table(catalog=catalog, name=new_name("sales.europe")).create(3)
    kept = write_with_java(table)
    before = Before.of(table, disk)

    run = calve("expire", table.where["name"], "--catalog", uri, "-v", *EXPIRE_ALL)

    assert SECRET_KEY not in run.output
    before.assert_expired(kept, run)


def test_postgresql_as_pyicebergs_sql_catalog(calve, postgres, minio):
    uri = f"postgresql+psycopg2://postgres:{SECRET_KEY}@{postgres.new_database()}"
    table = PyTable.open("prod", {"uri": uri, **minio.properties}, new_name())
    kept = write_with_pyiceberg(table.create(minio.new_location()))
    before = Before.of(table, minio)
    for key, value in {"uri": uri, **minio.properties}.items():
        variable = key.upper().replace(".", "__").replace("-", "_")
        calve.environment[f"PYICEBERG_CATALOG__PROD__{variable}"] = value

    run = calve("expire", table.name, "--catalog", "prod", "-v", *EXPIRE_ALL)

    assert SECRET_KEY not in run.output
    before.assert_expired(kept, run)


@pytest.fixture
def glue_table(moto, minio):
    settings = {"glue.endpoint": moto, "glue.region": REGION, **minio.properties}
    table = PyTable.open("prod", {"type": "glue", **settings}, new_name())
    return table.create(minio.new_location()), settings


def test_glue_keeps_every_field_of_its_table(calve, moto, minio, glue_table):
    table, settings = glue_table
    kept = write_with_pyiceberg(table)
    before = Before.of(table, minio)
    glue, (database, name) = aws_client("glue", moto), table.name.split(".")

    def entry():
        found = glue.get_table(DatabaseName=database, Name=name)["Table"]
        set_by_glue = {"CatalogId", "CreateTime", "DatabaseName", "UpdateTime", "VersionId"}
        return {key: value for key, value in found.items() if key not in set_by_glue}

    expected = {**entry(), "Description": "All orders", "Owner": "sales", "Retention": 7}
    expected["Parameters"]["classification"] = "confidential"
    glue.update_table(DatabaseName=database, TableInput=expected)

    run = calve("expire", table.name, "--catalog", "glue", *properties(settings), *EXPIRE_ALL)

    pointers = expected["Parameters"]
    pointers["previous_metadata_location"] = pointers["metadata_location"]
    pointers["metadata_location"] = table.load().metadata_location
    assert entry() == expected
    before.assert_expired(kept, run)


def test_h18_glue_version_lock_saves_a_tag_made_during_the_commit(calve, moto, minio, glue_table):
    table, settings = glue_table
    first, head = write_with_pyiceberg(table)
    table.append([20])
    table.delete(20)
    before = Before.of(table, minio)
    glue, conflicts = aws_client("glue", moto), []

    def check_version(request, forward):
        """moto ignores VersionId."""
        if not request.headers["x-amz-target"].endswith(".UpdateTable"):
            return forward(request)
        if not conflicts:
            table.load().manage_snapshots().create_tag(head, "late").commit()
        update = json.loads(request.body)
        now = glue.get_table(DatabaseName=update["DatabaseName"], Name=update["TableInput"]["Name"])
        if update["VersionId"] == now["Table"]["VersionId"]:
            return forward(request)
        conflicts.append(update)
        return Response.of_json(400, {"__type": "ConcurrentModificationException"})

    with Proxy(moto, check_version) as proxy:
        flags = properties({**settings, "glue.endpoint": proxy.url})
        run = calve("expire", table.name, "--catalog", "glue", *flags, *EXPIRE_ALL)

    assert len(conflicts) == 1
    before.assert_expired([first, head, table.head()], run)


@pytest.mark.parametrize("sign", ["data path", "manifests"])
def test_a_purge_loses_no_file_of_a_busy_table_of_another_catalog(sign, calve, minio, tmp_path):
    uri, rows = f"sqlite:///{tmp_path}/catalog.db", pyarrow.table({"id": [1]})
    root, (prod, old) = (
        minio.new_location(),
        (SqlCatalog(it, uri=uri, **minio.properties) for it in ("prod", "old")),
    )
    for catalog in (prod, old):
        catalog.create_namespace("db")
    for name in ("live", "dropped"):
        prod.create_table(f"db.{name}", rows.schema, location=f"{root}/{name}")
    prod.drop_table("db.dropped")
    settings = {
        "write.data.path": f"{root}/dropped/data",
        "write.metadata.delete-after-commit.enabled": "true",
        "write.metadata.previous-versions-max": "1",
    }
    theirs = old.create_table("db.t", rows.schema, location=f"{root}/busy", properties=settings)
    theirs.append(rows)
    if sign == "manifests":
        theirs.transaction().remove_properties("write.data.path").commit_transaction()
    commits = []

    def commit_first(request, forward):
        # The listed metadata file is gone by the time that calve asks for it.
        if not commits and request.path.endswith(theirs.metadata_location.rsplit("/")[-1]):
            for commit in "12":
                commits.append(theirs.transaction().set_properties(n=commit).commit_transaction())
        return forward(request)

    with Proxy(minio.endpoint, commit_first) as proxy:
        flags = ["--catalog", uri, "--catalog-name=prod", "--older-than=0s", "--allow-recent"]
        flags += properties(minio.properties | {"s3.endpoint": proxy.url})
        run = calve("purge", f"{root}/dropped", *flags, "--yes", exits=3)

    assert commits and "old.db.t lies in or around" in run.json["error"]["message"]


@pytest.mark.parametrize("has_old_files", [True, False], ids=["moved", "copied"])
def test_a_table_with_the_same_uuid_in_another_catalog_keeps_only_the_files_that_it_has(
    has_old_files, calve, tmp_path
):
    uri, rows = f"sqlite:///{tmp_path}/catalog.db", pyarrow.table({"id": [1]})
    prod, old = SqlCatalog("prod", uri=uri), SqlCatalog("old", uri=uri)
    for catalog in (prod, old):
        catalog.create_namespace("db")
        catalog.create_table("db.u", rows.schema, location=f"file://{tmp_path}/u-{catalog.name}")
    ours = prod.create_table("db.t", rows.schema, location=f"file://{tmp_path}/t")
    apart = ours.metadata.model_copy(update={"location": f"file://{tmp_path}/apart"})
    ours.append(rows)
    (garbage,) = tmp_path.glob("t/data/*")
    (file,) = [task.file for task in ours.scan().plan_files()]
    ours.delete()
    pointer = tmp_path / "apart/metadata/00000-apart.metadata.json"
    pointer.parent.mkdir(parents=True)
    pointer.write_text(apart.model_dump_json())
    theirs = old.register_table("db.t", f"file://{pointer}")
    if has_old_files:
        with theirs.transaction() as change, change.update_snapshot().fast_append() as append:
            append.append_data_file(file)
    else:
        theirs.append(rows)
    flags = ["--catalog", uri, "--catalog-name=prod", "--older-than=0s", "--yes"]

    calve("expire", "db.t", *flags)
    calve("maintain", "db.t", *flags)
    assert garbage.exists() == has_old_files

    prod.drop_table("db.t")
    assert "old.db.t" in calve("purge", tmp_path / "t", *flags, "--allow-recent", exits=3).output
    assert theirs.scan().to_arrow().to_pylist() == [{"id": 1}]


@pytest.mark.parametrize("layout", ["location", "data path", "import", "unrelated"])
def test_an_overlapping_table_of_another_catalog_in_the_database_loses_no_file(
    layout, calve, tmp_path
):
    uri, rows = f"sqlite:///{tmp_path}/catalog.db", pyarrow.table({"id": [1]})
    location = f"file://{tmp_path}/t"

    def create(name, location, **settings):
        catalog = SqlCatalog(name, uri=uri)
        catalog.create_namespace("db")
        return catalog.create_table("db.t", rows.schema, location=location, properties=settings)

    ours = create("prod", location)
    ours.append(rows)
    (garbage,) = tmp_path.glob("t/data/*")
    settings = {"write.metadata.path": f"file://{tmp_path}/apart"}
    if layout == "data path":
        settings["write.data.path"] = f"{location}/data"
    theirs = create("old", location if layout == "location" else f"{location}2", **settings)
    theirs.add_files([f"file://{garbage}"]) if layout == "import" else theirs.append(rows)
    ours.delete()

    flags = ["db.t", "--catalog", uri, "--catalog-name=prod", "--older-than=0s", "--yes"]
    calve("expire", *flags)
    calve("orphans", *flags, "--allow-recent")

    assert theirs.scan().to_arrow().to_pylist() == [{"id": 1}]
    assert garbage.exists() == (layout != "unrelated")

    ours.catalog.drop_table("db.t")
    purge = ["purge", location, *flags[1:], "--allow-recent"]
    ours.catalog.create_table("db.u", rows.schema, location=f"{location}3")
    calve(*purge, exits=0 if layout == "unrelated" else 3)
    assert theirs.scan().to_arrow().to_pylist() == [{"id": 1}]
