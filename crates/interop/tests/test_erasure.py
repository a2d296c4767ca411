"""Rows that Spark deleted are physically gone once the steps of `audit` are followed."""

import shutil
from pathlib import Path

import pyarrow.parquet
import pytest
from pyiceberg.avro.file import AvroFile
from pyiceberg.io.pyarrow import PyArrowFileIO

from rig.disk import files

# The lowest value of its column, so that the bounds in manifests hold it too.
SECRET = "aaa@erase.me"


def files_with_secret(directory):
    """Decodes each file, since compression would hide the value from a search of the bytes."""

    def content(path):
        if path.suffix == ".parquet":
            return repr(pyarrow.parquet.ParquetFile(path).read().to_pylist()).encode()
        if path.suffix == ".avro":
            with AvroFile(PyArrowFileIO().new_input(str(path))) as records:
                return repr(list(records)).encode()
        return path.read_bytes()

    return {name for name in files(directory) if SECRET.encode() in content(directory / name)}


def follow(steps, spark, calve):
    before = spark.catalog.currentCatalog()
    spark.sql("USE local")
    try:
        for step in steps:
            for statement in step["statements"]:
                spark.sql(statement).collect()
            if step["command"]:
                calve(*step["command"][1:])
    finally:
        spark.sql(f"USE {before}")


@pytest.mark.parametrize("version", [2, 3], ids=["position deletes", "deletion vectors"])
def test_a_merge_on_read_delete_is_erased(version, spark, calve, disk):
    directory, name = Path(disk.root) / "db" / f"users{version}", f"local.db.users{version}"
    spark.sql(
        f"CREATE TABLE {name} (id bigint, email string) USING iceberg TBLPROPERTIES"
        f" ('format-version' = '{version}', 'write.delete.mode' = 'merge-on-read')"
    )
    rows = f"SELECT id, if(id = 3, '{SECRET}', concat('user', id)) FROM range({{}}, {{}}, 1, 1)"
    spark.sql(f"INSERT INTO {name} {rows.format(0, 10)}")
    (base,) = directory.glob("data/*.parquet")
    spark.sql(f"ALTER TABLE {name} CREATE TAG `year-end`")
    spark.sql(f"INSERT INTO {name} {rows.format(10, 20)}")
    assert calve("audit", directory).json["status"] == "gone"
    shutil.copy(base, directory / "data/failed-job.parquet")
    spark.sql(f"DELETE FROM {name} WHERE email = '{SECRET}'")

    # An expiry alone does not do it.
    calve("expire", directory, "--older-than=0s", "--yes")
    audit = calve("audit", directory, exits=1).json

    assert f"data/{base.name}" in files_with_secret(directory)
    assert [Path(path).name for path in audit["masked"]["paths"]] == [base.name]
    assert [Path(path).name for path in audit["orphans"]["paths"]] == ["failed-job.parquet"]
    actions = [step["action"] for step in audit["steps"]]
    assert actions == ["compact", "rewrite_manifests", "drop_ref", "expire", "sweep"]

    follow(audit["steps"], spark, calve)

    assert calve("audit", directory, "--include-bounds").json["status"] == "gone"
    assert files_with_secret(directory) == set()
    assert calve("verify", directory).json["problems"] == []
    ids = [row.id for row in spark.sql(f"SELECT id FROM {name} ORDER BY id").collect()]
    assert ids == [id for id in range(20) if id != 3]


def test_the_bounds_of_a_removed_file_are_reported_and_erased(spark, calve, disk):
    directory, name = Path(disk.root) / "db" / "visitors", "local.db.visitors"
    spark.sql(f"CREATE TABLE {name} (email string) USING iceberg")
    spark.sql(f"INSERT INTO {name} SELECT if(id = 0, '{SECRET}', 'z') FROM range(0, 2, 1, 1)")
    spark.sql(f"DELETE FROM {name} WHERE email = '{SECRET}'")
    calve("expire", directory, "--older-than=0s", "--yes")

    audit = calve("audit", directory, "--include-bounds", exits=1).json

    reported = {f"metadata/{Path(path).name}" for path in audit["bounds"]["paths"]}
    assert files_with_secret(directory) == reported != set()
    follow(audit["steps"], spark, calve)
    assert calve("audit", directory, "--include-bounds").json["status"] == "gone"
    assert files_with_secret(directory) == set()


@pytest.mark.parametrize("partitioned", [False, True], ids=["unpartitioned", "partitioned"])
def test_equality_deletes_are_erased(partitioned, spark, java, calve, disk):
    directory = Path(disk.root) / "db" / f"keyed_{partitioned}"
    table = java.table(location=str(directory))
    table("Tables.create", partitioned=partitioned, properties={"format-version": "2"})
    table.append([1, 2, 3, 4])
    table("Writes.deleteEqual", ids=[3])
    audit = calve("audit", directory, exits=1).json
    assert [doubt["code"] for doubt in audit["unknown"]] == ["equality_deletes"]

    follow(audit["steps"], spark, calve)

    assert calve("audit", directory).json["status"] == "gone"
    stored = [pyarrow.parquet.ParquetFile(path).read() for path in directory.rglob("*.parquet")]
    assert sorted(id for rows in stored for id in rows["id"].to_pylist()) == [1, 2, 4]
