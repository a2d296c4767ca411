"""Partition values and summaries of every type survive a merge, for every engine's filters."""

from decimal import Decimal
from typing import Any

import pytest
from pyiceberg.expressions import EqualTo, IsNaN, IsNull
from pyiceberg.table import StaticTable

from rig.calve import Calve
from rig.java import Java
from rig.run_sql import connect_duckdb
from rig.stores import Disk

TIMES = ["2024-02-29T23:59:59.999999", "1969-12-31T23:59:59.5", "1999-01-01T00:00:00.000001"]
NANOS = [f"{time.split('.')[0]}.00000000{n + 1}" for n, time in enumerate(TIMES)]
DATES = [time[:10] for time in TIMES]
TEXTS = ["\U0001f600 face", "", "\uff5e tilde"]
DECIMALS = ["1.28", "-1.29", "0.00"]

# A column is its type, its transform, and its values in three rows. In a fourth row all are null.
GROUPS = {
    "identity": [
        ("boolean", "identity", [True, False, True]),
        ("int", "identity", [256, -1, 3]),
        ("long", "identity", [2**40, -(2**40), 255]),
        ("float", "identity", [1.5, -2.25, 0.25]),
        ("double", "identity", [2.5, -1e300, 0.5]),
        ("decimal(9, 2)", "identity", DECIMALS),
        ("decimal(38, 2)", "identity", ["9" * 36 + ".99", "-" + "9" * 36 + ".99", "0.01"]),
        ("date", "identity", DATES),
        ("time", "identity", [time[11:] for time in TIMES]),
        ("timestamp", "identity", TIMES),
        ("timestamptz", "identity", [f"{time}+00:00" for time in TIMES]),
        ("string", "identity", TEXTS),
        ("binary", "identity", ["FF00", "00", "7F"]),
    ],
    "fixed": [("fixed[2]", "identity", ["8000", "0001", "7FFF"])],
    "truncated decimal": [("decimal(9, 2)", "truncate[10]", DECIMALS)],
    "transforms": [
        ("string", "bucket[16]", TEXTS),
        ("string", "truncate[1]", TEXTS),
        ("long", "truncate[10]", [15, -1, 3]),
        ("date", "year", DATES),
        ("date", "month", DATES),
        ("timestamp", "day", TIMES),
        ("timestamp", "hour", TIMES),
        ("int", "void", [1, 2, 3]),
    ],
    "nanoseconds": [
        ("timestamp_ns", "identity", NANOS),
        ("timestamptz_ns", "identity", [f"{time}+00:00" for time in NANOS]),
    ],
    "uuids of one sign": [
        ("uuid", "identity", [f"{n}0000000-0000-4000-8000-{n:012}" for n in (7, 1, 3)])
    ],
    "uuids of both signs": [
        ("uuid", "identity", [f"{n}0000000-0000-4000-8000-{n:012}" for n in (9, 1, 3)])
    ],
}


def create(java, location, columns, version):
    fields = [{"id": 1, "name": "id", "type": "long", "required": True}]
    spec = []
    for n, (kind, transform, _) in enumerate(columns):
        fields.append({"id": n + 2, "name": f"c{n}", "type": kind, "required": False})
        # Not a name that Avro allows.
        name = f"{n} of {transform}"
        spec.append(
            {"source-id": n + 2, "field-id": 1000 + n, "name": name, "transform": transform}
        )
    table = java.table(location=location)
    table(
        "Typed.create",
        schema={"type": "struct", "fields": fields},
        spec={"spec-id": 0, "fields": spec},
        properties={"format-version": version},
    )
    return table


def append(table, id, values):
    table("Typed.append", row={"id": id, **{f"c{n}": value for n, value in enumerate(values)}})


def with_pyiceberg(file):
    table = StaticTable.from_metadata(file)

    def where(column, kind, value):
        if value is None or value == "NaN":
            predicate = IsNull(column) if value is None else IsNaN(column)
        elif kind == "binary" or kind.startswith("fixed"):
            predicate = EqualTo(column, bytes.fromhex(value))
        else:
            predicate = EqualTo(column, Decimal(value) if kind.startswith("decimal") else value)
        # The plan is all that a manifest decides, and each file holds one row.
        files = [task.file for task in table.scan(predicate).plan_files()]
        return sorted(int.from_bytes(file.lower_bounds[1], "little") for file in files)

    return where


def with_duckdb(file):
    duckdb = connect_duckdb()

    def where(column, kind, value):
        if kind == "binary" or kind.startswith("fixed"):
            kind, value = "blob", value and bytes.fromhex(value)
        test = "IS NULL" if value is None else f"= ?::{kind}"
        query = f"SELECT id FROM iceberg_scan(?) WHERE {column} {test} ORDER BY id"
        return [id for (id,) in duckdb.execute(query, [file, value][: query.count("?")]).fetchall()]

    return where


# The engines beside Java that can filter these groups as Java writes them, before any merge.
LIMITED = {"fixed": [], "truncated decimal": [with_pyiceberg], "nanoseconds": []}


def filtered(table, columns, engines):
    """What each engine finds for each value of each column."""
    file = table.metadata()["metadata-file"]
    readers = {engine.__name__: engine(file) for engine in engines}
    readers["java"] = lambda column, _, value: table("Typed.where", column=column, value=value)
    return {
        (name, n, value): where(f"c{n}", kind, value)
        for name, where in readers.items()
        for n, (kind, _, values) in enumerate(columns)
        for value in {*values, None}
    }


def check_merge(table, calve, columns, engines, has_summaries=True):
    found, head = filtered(table, columns, engines), table.head()
    for (engine, n, value), ids in found.items():
        expected = [id for id, held in enumerate([*columns[n][2], None]) if held == value]
        assert engine != "java" or ids == expected, (columns[n], value)
    assert all(any(ids for key, ids in found.items() if key[0] == e.__name__) for e in engines)

    calve("merge-manifests", table.where["location"], "--yes")

    assert filtered(table, columns, engines) == found
    (ours,) = table("Merges.manifests")
    table("Edits.setCurrent", snapshot=head)
    table("Writes.rewriteManifests")
    (javas,) = table("Merges.manifests")
    assert ours["partitions"] == (javas["partitions"] if has_summaries else None)
    assert sorted(map(str, ours["entries"])) == sorted(map(str, javas["entries"]))


@pytest.mark.parametrize("group", GROUPS)
def test_every_partition_type(group, java, calve, disk):
    columns = GROUPS[group]
    table = create(java, disk.new_location(), columns, 3 if group == "nanoseconds" else 2)
    for id in range(4):
        append(table, id, [[*values, None][id] for _, _, values in columns])
    engines = LIMITED.get(group, [with_pyiceberg, with_duckdb])
    check_merge(table, calve, columns, engines, has_summaries=group != "uuids of both signs")


def test_manifests_from_before_and_after_a_promotion(java, calve, disk):
    narrow = ["int", "float", "decimal(3, 2)"]
    columns = [
        ("long", "identity", [-5, 7, 2**40]),
        ("double", "identity", [-1.5, 2.25, 1e300]),
        ("decimal(20, 2)", "identity", ["-1.29", "1.28", "123456789012.00"]),
    ]
    table = create(java, disk.new_location(), [(kind, "identity", []) for kind in narrow], 2)
    for id in range(4):
        if id == 2:
            for n, (kind, _, _) in enumerate(columns):
                table("Typed.promote", column=f"c{n}", type=kind)
        append(table, id, [[*values, None][id] for _, _, values in columns])
    check_merge(table, calve, columns, [with_pyiceberg, with_duckdb])


WITH_NAN = ["NaN", 1.5, None, -2.0, "NaN", 3.0]
# Each filter in SQL and in pyiceberg's syntax, with its rows where NaN is above every number.
NAN_FILTERS = [
    ("c0 = CAST('NaN' AS {})", "c0 IS NAN", [0, 4]),
    ("c0 <> CAST('NaN' AS {})", "c0 IS NOT NAN", [1, 3, 5]),
    ("c0 IN (CAST('NaN' AS {}), 7)", "c0 IS NAN OR c0 = 7", [0, 4]),
    ("c0 > 5", "c0 > 5", [0, 4]),
    ("c0 >= 1.5", "c0 >= 1.5", [0, 1, 4, 5]),
    ("NOT (c0 <= 5)", "NOT (c0 <= 5)", [0, 4]),
    ("c0 < 2", "c0 < 2", [1, 3]),
    ("c0 <> 1.5", "c0 != 1.5", [0, 3, 4, 5]),
    ("c0 IS NULL", "c0 IS NULL", [2]),
    ("c0 IS NOT NULL", "c0 IS NOT NULL", [0, 1, 3, 4, 5]),
]


@pytest.mark.parametrize(
    ("kind", "flags"), [("float", []), ("double", ["--cluster", "--target-size=20KB"])]
)
def test_filters_find_the_same_nan_partitions(
    kind: str, flags: list[str], java: Java, calve: Calve, disk: Disk, spark: Any
) -> None:
    location = f"{disk.root}/db/nan_{kind}"
    table = create(java, location, [(kind, "identity", [])], 2)
    for id, value in enumerate(WITH_NAN):
        append(table, id, [value])
    duckdb = connect_duckdb()

    def answers() -> dict[tuple[str, str], list[int]]:
        file, found = table.metadata()["metadata-file"], {}
        for sql, expression, _ in NAN_FILTERS:
            query = f"SELECT id FROM {{}} WHERE {sql.format(kind)}"
            scan = StaticTable.from_metadata(file).scan(expression)
            rows = {
                "duckdb": duckdb.execute(query.format("iceberg_scan(?)"), [file]).fetchall(),
                "spark": spark.sql(query.format(f"local.db.nan_{kind}")).collect(),
                "pyiceberg": [(id,) for id in scan.to_arrow()["id"].to_pylist()],
            }
            found |= {(name, sql): sorted(id for (id,) in ids) for name, ids in rows.items()}
        return found

    before = answers()
    assert [before["duckdb", sql] for sql, _, _ in NAN_FILTERS] == [f[2] for f in NAN_FILTERS]

    run = calve("merge-manifests", location, "--yes", *flags)

    assert run.json["manifests_after"] == (3 if flags else 2)
    assert answers() == before
    summaries = [manifest["partitions"][0] for manifest in table("Merges.manifests")]
    assert [bounds for _, has_nan, *bounds in summaries if has_nan] == [[None, None]]


def test_a_manifest_with_nan_beside_numbers_stays(java: Java, calve: Calve, disk: Disk) -> None:
    location = disk.new_location()
    table = create(java, location, [("double", "identity", [])], 2)
    append(table, 0, ["NaN"])
    append(table, 1, [1.5])
    table("Writes.rewriteManifests")
    (mixed,) = table("Merges.manifests")
    append(table, 2, [7.0])
    append(table, 3, [8.0])

    assert calve("merge-manifests", location, "--yes").json["manifests_after"] == 2

    assert mixed in table("Merges.manifests")
