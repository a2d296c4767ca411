"""An account adds up to the store's own listing, and its commands harm no live table."""

import csv
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from rig import browser
from rig.calve import properties
from rig.catalogs import Sqlite
from rig.checks import write_with_pyiceberg
from rig.disk import files
from rig.engines import ROWS, PyTable
from rig.servers import REGION
from rig.stores import S3, aws_client

NOW = ("--older-than=0s", "--allow-recent")
TEN_DAYS_AGO = time.time() - 10 * 86400


@dataclass
class Lake:
    store: S3
    flags: list[str]
    catalog: object

    def objects(self):
        pages = self.store.client.get_paginator("list_objects_v2").paginate(
            Bucket=self.store.bucket
        )
        return {it["Key"]: it["Size"] for page in pages for it in page.get("Contents", [])}

    def rows(self):
        tables = {
            ".".join(it): self.catalog.load_table(it) for it in self.catalog.list_tables("db")
        }
        return {
            name: sorted(table.scan().to_arrow()["id"].to_pylist())
            for name, table in tables.items()
        }


def write_with_spark(spark, name, url, store):
    settings = {"": "org.apache.iceberg.spark.SparkCatalog", ".type": "rest", ".uri": url}
    settings |= {f".{key}": value for key, value in store.java_properties.items()}
    for key, value in {**settings, ".cache-enabled": "false"}.items():
        spark.conf.set(f"spark.sql.catalog.{name}{key}", value)
    statements = """
        CREATE NAMESPACE {db}
        CREATE TABLE {db}.orders (id bigint) USING iceberg
        ALTER TABLE {db}.orders SET TBLPROPERTIES ('history.expire.max-snapshot-age-ms' = '1')
        INSERT INTO {db}.orders VALUES (1), (2)
        INSERT OVERWRITE {db}.orders VALUES (3)
        ALTER TABLE {db}.orders RENAME TO db.old_orders
        CREATE TABLE {db}.orders USING iceberg AS SELECT 4L AS id
        CREATE TABLE {db}.dropped USING iceberg AS SELECT 5L AS id
        INSERT INTO {db}.dropped VALUES (6)
        DROP TABLE {db}.dropped
        CREATE TABLE {db}.again USING iceberg AS SELECT 7L AS id
        DROP TABLE {db}.again
        CREATE TABLE {db}.again USING iceberg AS SELECT 8L AS id
        CREATE VIEW {db}.recent AS SELECT * FROM {db}.orders
    """
    for statement in statements.strip().splitlines():
        spark.sql(statement.format(db=f"{name}.db"))


@pytest.fixture
def lake(spark, java, minio, tmp_path):
    store = S3.with_versioning(minio.endpoint)
    backing = {**Sqlite(tmp_path / "catalog.db").for_java(store), "jdbc.schema-version": "V1"}
    url = f"http://127.0.0.1:{java.call('Rest.serve', catalog=backing)}"
    write_with_spark(spark, store.bucket, url, store)

    events = PyTable.open("prod", {"uri": url, **store.properties}, "db.events")
    catalog, source, importer = events.catalog, "db.source", "db.importer"
    write_with_pyiceberg(events.create(None))
    catalog.register_table("db.twin", events.load().metadata_location)
    PyTable(catalog, source).create(None, partitioned=False).append([10])
    PyTable(catalog, source).append([11])
    tasks = catalog.load_table(source).scan("id = 10").plan_files()
    catalog.create_table(importer, ROWS).add_files([task.file.file_path for task in tasks])
    catalog.drop_table(source)
    staged = catalog.create_table_transaction("db.staged", ROWS)
    staged.append(pyarrow.table({"id": [12], "region": ["eu"]}, ROWS))

    others = ["delta/_delta_log/00000000000000000000.json", "delta/part-0.parquet", "stray/a.csv"]
    for name in [*others, "stray/a.csv", "db/orders/data/orphan.parquet"]:
        store.put(f"{store.root}/{name}", b"12345")
    upload = {"Bucket": store.bucket, "Key": "db/events/data/unfinished.parquet"}
    upload["UploadId"] = store.client.create_multipart_upload(**upload)["UploadId"]
    store.client.upload_part(**upload, PartNumber=1, Body=b"x" * 1000)
    time.sleep(2)  # MinIO keeps times in whole seconds.
    return Lake(store, ["--catalog", url, *properties(store.properties)], catalog), staged


def tally(rows):
    return {key: sum(row[key] for row in rows) for key in ("count", "bytes")}


def inventory(folder, sizes):
    """Says that all files are ten days old."""
    with open(folder / "inventory.csv", "w") as file:
        rows = [(path, int(TEN_DAYS_AGO * 1000), size) for path, size in sizes.items()]
        csv.writer(file).writerows([("file_path", "last_modified", "size"), *rows])
    return folder / "inventory.csv"


def by_folder(rows):
    return {row["location"].split("/", 3)[-1]: row for row in rows}


def test_a_warehouse_of_spark_and_pyiceberg_adds_up_and_survives_its_cleaning(
    calve, lake, tmp_path
):
    lake, staged = lake
    root, objects, rows = lake.store.root, lake.objects(), lake.rows()

    account = calve("warehouse", root, *lake.flags).json

    assert lake.objects() == objects
    listed = {"count": len(objects), "bytes": sum(objects.values())}
    assert account["listed"] == listed
    assert tally([*account["tables"], *account["dropped"], *account["other"]]) == listed
    tables = {table["name"]: table for table in account["tables"]}
    assert tables.keys() == rows.keys()
    assert (tables["db.twin"]["same_as"], tables["db.twin"]["count"]) == ("db.events", 0)
    assert tables["db.importer"]["parts"]["current"]["count"] == 1
    assert tables["db.old_orders"]["parts"]["history"]["count"] > 0
    assert by_folder(account["dropped"]).keys() == {"db/dropped", "db/again", "db/source"}
    assert {folder: row["kind"] for folder, row in by_folder(account["other"]).items()} == {
        "db/recent": "view",
        "db/staged": "unowned",
        "delta": "other_format",
        "stray": "unowned",
    }
    assert account["old_versions"] == {"count": 1, "bytes": 5}
    assert [row["command"][1] for row in account["freeable"]] == ["expire"], "the rest is too young"

    for folder in ["db/recent", "db/staged", "delta", "stray", "db/orders", "db/again", "db", ""]:
        calve("purge", f"{root}/{folder}", *lake.flags, *NOW, "--yes", exits=3)
    calve("purge", f"{root}/db/dropped", *lake.flags, "--yes", exits=3)
    assert lake.objects() == objects
    # MinIO's objects cannot be made older, but an inventory's can.
    aged = inventory(tmp_path, {f"{root}/{key}": size for key, size in objects.items()})
    freeable = calve("warehouse", root, *lake.flags, "--file-list", aged).json["freeable"]
    assert {row["command"][1] for row in freeable} == {"expire", "orphans", "purge"}
    for _, name, *arguments in (row["command"] for row in freeable):
        calve(
            name, *arguments, *properties(lake.store.properties), *([] if name == "expire" else NOW)
        )

    assert lake.rows() == rows
    left = lake.objects()
    assert "db/orders/data/orphan.parquet" not in left
    assert not any(key.startswith("db/dropped/") for key in left)
    assert sum(key.startswith("db/source/") for key in left) == 1
    others = ("delta/", "stray/", "db/recent/", "db/staged/")
    assert {key for key in objects if key.startswith(others)} <= left.keys()
    verified = calve("verify", "db.*", *lake.flags).json["tables"]
    assert [it["status"] for it in verified] == ["whole"] * len(rows)
    assert calve("warehouse", root, *lake.flags).json["dropped"] == []
    staged.commit_transaction()
    assert lake.rows()["db.staged"] == [12]


def test_unfinished_uploads_are_counted(calve, seaweed, sqlite, java, disk):
    store = S3(seaweed.s3, bucket="uploads")
    sqlite.table(java, disk).create()
    upload = {"Bucket": store.bucket, "Key": "t/data/unfinished.parquet"}
    upload["UploadId"] = store.client.create_multipart_upload(**upload)["UploadId"]
    store.client.upload_part(**upload, PartNumber=1, Body=b"x" * 1000)
    flags = ["--catalog", sqlite.uri, *properties(store.properties)]
    account = calve("warehouse", store.root, *flags).json
    assert account["unfinished_uploads"] == {"count": 1, "bytes": 1000}


@pytest.fixture
def aged(tmp_path):
    """A warehouse on the disk whose files are ten days old, with its catalog's flags."""
    root, uri = tmp_path / "lake", f"sqlite:///{tmp_path}/catalog.db"
    first = PyTable.open("prod", {"uri": uri, "warehouse": f"file://{root}"}, "db.events")
    catalog = first.catalog
    for name in ("db.events", "db.dropped", "db.again", "db.<img src=x>&amp;"):
        write_with_pyiceberg(PyTable(catalog, name).create(None))
    catalog.drop_table("db.dropped")
    catalog.drop_table("db.again")
    PyTable(catalog, "db.again").create(None).append([1])
    twice = catalog.load_table("db.<img src=x>&amp;")
    short = {"history.expire.max-snapshot-age-ms": "1"}
    twice = twice.transaction().set_properties(short).commit_transaction()
    catalog.register_table("db.twin", twice.metadata_location)
    first.load().transaction().set_properties(short).commit_transaction()
    (root / "db/events/data/orphan.parquet").write_bytes(b"x" * 9000)
    age(root)
    return root, ["--catalog", uri], catalog


def age(root):
    for name in files(root):
        os.utime(root / name, (TEN_DAYS_AGO, TEN_DAYS_AGO))


def size(root):
    return sum((root / name).stat().st_size for name in files(root))


def test_each_suggested_command_frees_what_it_says(calve, aged):
    root, flags, catalog = aged
    rows = Lake(None, flags, catalog).rows()

    freeable = calve("warehouse", root, *flags).json["freeable"]

    assert sorted(it["command"][1] for it in freeable) == ["expire", "orphans", "orphans", "purge"]
    assert [it["bytes"] for it in freeable] == sorted(
        (it["bytes"] for it in freeable), reverse=True
    )
    for row in freeable:
        before = {name: (root / name).stat().st_size for name in files(root)}
        calve(*row["command"][1:], *([] if "--yes" in row["command"] else ["--yes"]))
        assert sum(before[name] for name in before.keys() - files(root)) == row["bytes"], row
    assert Lake(None, flags, catalog).rows() == rows
    after = calve("warehouse", root, *flags).json
    assert (after["freeable"], after["dropped"]) == ([], [])
    assert after["listed"]["bytes"] == size(root)


@pytest.mark.parametrize("way", ["data path", "history", "dropped"])
def test_no_command_is_suggested_that_would_break_a_table_of_another_catalog(
    way, calve, aged, tmp_path
):
    root, flags, catalog = aged
    uri = f"sqlite:///{tmp_path}/staging.db"
    other = PyTable.open("staging", {"uri": uri}, "db.x").create(str(root / "x"), partitioned=False)
    if way == "data path":
        path = {"write.data.path": f"{root}/db/events/data"}
        other.load().transaction().set_properties(path).commit_transaction()
        other.append([7])
    else:
        lender = PyTable(catalog, "db.events" if way == "history" else "db.again")
        live = {task.file.file_path for task in lender.load().scan().plan_files()}
        found = {
            f"file://{it}" for it in (root / lender.name.replace(".", "/")).rglob("0*.parquet")
        }
        copy = min(found - live if way == "dropped" else (found & lender.reachable()) - live)
        rows = pyarrow.parquet.read_table(copy.removeprefix("file://"), partitioning=None)
        pyarrow.parquet.write_table(rows.cast(ROWS), copy.removeprefix("file://"))
        other.load().add_files([copy])
    age(root)
    rows = other.rows()

    account = calve("warehouse", root, *flags, "--catalog", uri).json

    assert [it["used_by"] for it in account["tables"] if it["name"] != "db.x"].count("db.x") == 1
    for row in account["freeable"]:
        calve(*row["command"][1:])
    assert other.rows() == rows


def test_an_ignored_table_that_is_damaged_still_keeps_its_own_location(calve, aged):
    root, flags, catalog = aged
    os.remove(catalog.load_table("db.events").snapshots()[0].manifest_list.removeprefix("file://"))
    run = calve("purge", root / "db/events", *flags, "--ignore-table=db.events", "--yes", exits=3)
    assert "db.events has its UUID" in run.json["error"]["message"]


def test_a_wrong_catalog_purges_nothing(calve, aged, tmp_path):
    root, flags, _ = aged
    empty = f"sqlite:///{tmp_path}/empty.db"
    PyTable.open("prod", {"uri": empty}, "db.t")
    run = calve("purge", root / "db/events", "--catalog", empty, "--yes", exits=3)
    assert "--allow-empty-catalog" in run.json["error"]["hint"]
    calve("purge", root / "db/dropped", *flags, "--catalog", empty, "--allow-empty-catalog")

    PyTable.open("staging", {"uri": flags[1]}, "db.x").create(str(root / "x"))
    run = calve("purge", root / "db/events", *flags, "--catalog-name=staging", "--yes", exits=3)
    assert "prod.db.events has its UUID" in run.json["error"]["message"]


def test_a_purge_leaves_the_files_that_were_imported_in_place_and_hidden_ones(calve, aged):
    root, flags, catalog = aged
    location = root / "migrated"
    theirs = ["part-0.parquet", "region=eu/part-1.parquet", "data/_checkpoints/0"]
    for name in theirs:
        (location / name).parent.mkdir(parents=True, exist_ok=True)
        rows = pyarrow.table({"id": [1], "region": ["eu"]}, ROWS)
        pyarrow.parquet.write_table(rows, location / name)
    table = PyTable(catalog, "db.migrated").create(str(location))
    table.load().add_files([str(location / theirs[0])])
    table.append([2])
    catalog.drop_table(table.name)
    age(root)
    calve("purge", location, *flags, "--yes")
    assert files(location) == set(theirs)


def test_a_purge_refuses_a_location_that_glue_has_a_hive_table_at(calve, moto, minio):
    settings = {"glue.endpoint": moto, "glue.region": REGION, **minio.properties}
    location = minio.new_location()
    table = PyTable.open("prod", {"type": "glue", **settings}, "purged.t").create(location)
    table.catalog.drop_table(table.name)
    hive = {"Name": "t_backup_", "StorageDescriptor": {"Location": location}}
    aws_client("glue", moto).create_table(DatabaseName="purged", TableInput=hive)
    # Other tests leave damaged tables in this catalog.
    flags = ["--catalog=glue", *properties(settings), "--ignore-table=*", *NOW]
    run = calve("purge", location, *flags, exits=3)
    assert "purged.t_backup_ lies in or around" in run.json["error"]["message"]


def test_a_glue_partition_keeps_its_files_in_a_live_table_and_a_dropped_one(calve, moto, minio):
    settings = {"glue.endpoint": moto, "glue.region": REGION, **minio.properties}
    location, glue = minio.new_location(), aws_client("glue", moto)
    table = PyTable.open("prod", {"type": "glue", **settings}, "parted.t").create(location)
    theirs, stray = f"{location}/data/dt=1/000000_0.parquet", f"{location}/data/stray.parquet"
    for path in (theirs, stray):
        minio.put(path, b"rows")
    hive = {"Name": "hive", "PartitionKeys": [{"Name": "dt", "Type": "int"}]}
    glue.create_table(DatabaseName="parted", TableInput=hive)
    partition = {"Values": ["1"], "StorageDescriptor": {"Location": f"{location}/data/dt=1/"}}
    glue.create_partition(DatabaseName="parted", TableName="hive", PartitionInput=partition)
    # Other tests leave damaged tables in this catalog.
    others = {it["Name"] for it in glue.get_databases()["DatabaseList"]} - {"parted"}
    flags = ["--catalog=glue", *properties(settings), *NOW, "--yes"]
    flags += [f"--ignore-table={database}.*" for database in others]

    assert "parted.hive" in calve("orphans", table.name, *flags).stdout
    assert {theirs, stray} & minio.files(location) == {theirs}

    table.catalog.drop_table(table.name)
    run = calve("purge", location, *flags, "--allow-empty-catalog", exits=3)
    assert "parted.hive lies in or around" in run.json["error"]["message"]


def test_a_sweep_keeps_a_predecessors_files_and_refuses_a_contemporary(calve, aged, tmp_path):
    root, flags, catalog = aged
    before = files(root / "db/again")
    (root / "db/again/data/orphan.parquet").touch()
    assert calve("orphans", "db.again", *flags, *NOW, "--yes").json["sharing_table_uuids"]
    assert files(root / "db/again") == before

    elsewhere = PyTable.open("staging", {"uri": f"sqlite:///{tmp_path}/staging.db"}, "db.again")
    elsewhere.create(catalog.load_table("db.again").location()).append([5])
    calve("orphans", "db.again", *flags, *NOW, "--yes", exits=3)


def test_a_table_that_writes_here_through_a_link_keeps_its_files(calve, aged, tmp_path):
    root, flags, catalog = aged
    (tmp_path / "link").symlink_to(root)
    other = PyTable(catalog, "db.linked").create(None)
    path = {"write.data.path": f"{tmp_path}/link/db/events/data"}
    other.load().transaction().set_properties(path).commit_transaction()
    other.append([7])
    age(root)
    rows = other.rows()

    tables = calve("warehouse", root, *flags).json["tables"]
    calve("orphans", "db.events", *flags, "--yes")

    assert [it["name"] for it in tables if it["used_by"] == "db.linked"] == ["db.events"]
    assert not (root / "db/events/data/orphan.parquet").exists()
    assert other.rows() == rows


def test_a_map_in_another_spelling_does_not_leave_a_run_on_the_original(calve, aged, tmp_path):
    root, flags, _ = aged
    before, copy = files(root), shutil.copytree(root, tmp_path / "copy")
    for command in ("expire", "orphans", "compact"):
        run = calve(command, "db.events", *flags, f"--map-path={root}={copy}", "--yes", exits=3)
        assert f"records its location as file://{root}" in run.json["error"]["message"]
    assert files(root) == before


def test_an_inventory_gives_the_same_account(calve, aged, tmp_path):
    root, flags, _ = aged
    file = inventory(tmp_path, {root / it: (root / it).stat().st_size for it in files(root)})
    listed = calve("warehouse", root, *flags).json
    read = calve("warehouse", root, *flags, "--file-list", file).json
    for key in ("listed", "tables", "other", "freeable"):
        assert read[key] == listed[key]


def test_usage_counts_metadata_files_and_takes_a_pattern(calve, aged):
    root, flags, _ = aged
    versions = list((root / "db/events/metadata").glob("*.metadata.json"))
    usage = {it["table"]: it for it in calve("usage", "db.*", *flags).json["tables"]}
    assert len(usage) == 4
    assert usage["db.events"]["metadata_files"] == {
        "count": len(versions),
        "bytes": sum(it.stat().st_size for it in versions),
    }
    audits = calve("audit", "db.e*", *flags, exits=1).json["tables"]
    assert [(it["table"], it["orphans"]["count"]) for it in audits] == [("db.events", 1)]


def test_a_browser_draws_the_treemap_to_scale_and_shows_names_as_text(calve, aged, tmp_path):
    root, flags, _ = aged
    page = Path(tmp_path, "page.html")
    account = calve("warehouse", root, *flags, "--html", page).json

    seen = browser.evaluate(
        page,
        """{
            tiles: [...page.querySelectorAll(".treemap section")].map(it => {
                const box = it.getBoundingClientRect();
                return [it.querySelector("bdi").textContent, box.width * box.height];
            }),
            active: page.querySelectorAll("script, img, link, iframe, object").length,
            fetched: page.defaultView.performance.getEntriesByType("resource").length,
            text: page.body.innerText,
        }""",
    )

    sizes = {it["name"]: it["bytes"] for it in account["tables"] if it["bytes"]}
    sizes |= {it["location"].removeprefix(f"{root}/"): it["bytes"] for it in account["dropped"]}
    whole = sum(area for _, area in seen["tiles"])
    assert whole > 200_000
    shares = {name: area / whole for name, area in seen["tiles"]}
    expected = {name: it / account["listed"]["bytes"] for name, it in sizes.items()}
    assert shares == pytest.approx(expected, abs=0.01)
    assert (seen["active"], seen["fetched"]) == (0, 0)
    assert "db.<img src=x>&amp;" in shares
    assert f"calve purge {root}/db/dropped" in seen["text"]
