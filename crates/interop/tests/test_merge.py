"""After a merge, other engines see the same table, and Java would have made the same bins."""

import json
import random

import pytest
from pyiceberg.table import StaticTable

from rig.calve import properties
from rig.catalogs import java_catalog, new_name
from rig.checks import EXPIRE_ALL, content
from rig.engines import PyTable
from rig.proxy import Proxy, Response
from rig.run_sql import connect_duckdb
from rig.servers import REGION, SECRET_KEY

NO_MERGING = {"commit.manifest-merge.enabled": "false"}


def entries(table, **where):
    manifests = table("Merges.manifests", **where)
    return sorted(json.dumps(entry) for manifest in manifests for entry in manifest["entries"])


def in_eu(table):
    return table("Typed.where", column="region", value="eu")


def views(table, with_pyiceberg=True):
    """The ids that each engine reads: of the whole table, and of one partition."""
    file = table.metadata()["metadata-file"]
    query = "SELECT id FROM iceberg_scan(?) WHERE {} ORDER BY id"
    duckdb = connect_duckdb()
    seen = {
        "java": table.rows(snapshots=[table.head()])[table.head()],
        "java eu": in_eu(table),
    }
    for name, where in [("", "true"), (" eu", "region = 'eu'")]:
        seen[f"duckdb{name}"] = [
            id for (id,) in duckdb.execute(query.format(where), [file]).fetchall()
        ]
        if with_pyiceberg:
            rows = StaticTable.from_metadata(file).scan(where).to_arrow()
            seen[f"pyiceberg{name}"] = sorted(rows["id"].to_pylist())
    return seen


def upgrade(table, version):
    table("Edits.setProperties", properties={"format-version": version})


def v1(table):
    table.create(1, True, NO_MERGING)
    for first in range(0, 12, 4):
        table.append(list(range(first, first + 4)))
    table("Writes.overwrite", ids=[3, 4])


def position_deletes(table, version=2):
    table.create(version, True, NO_MERGING)
    for first in range(0, 27, 9):
        table.append(list(range(first, first + 9)))
        table("Writes.deletePositions", ids=[first, first + 1, first // 3 + 2])


def equality_deletes(table):
    """Row 0 comes back after its delete and row 3 does not, which only sequence numbers tell."""
    position_deletes(table)
    table("Writes.deleteEqual", ids=[0, 3, 12])
    table.append([0, 30])
    table("Writes.deleteEqual", ids=[30])


def deletion_vectors(table):
    position_deletes(table, 3)


def evolved_specs(table):
    position_deletes(table)
    table("Edits.addPartitionField", width=10)
    table.append([30, 33, 41])
    table.append([42, 50])


def upgraded_to_v2(table):
    v1(table)
    upgrade(table, 2)
    table.append([30, 33])
    table("Writes.deletePositions", ids=[0, 30])


def upgraded_to_v3(table):
    upgraded_to_v2(table)
    upgrade(table, 3)
    table.append([60, 61])


HISTORIES = [
    v1,
    position_deletes,
    equality_deletes,
    deletion_vectors,
    evolved_specs,
    upgraded_to_v2,
    upgraded_to_v3,
]


@pytest.mark.parametrize(
    "flags", [[], ["--cluster", "--target-size=16KB"]], ids=["packed", "clustered"]
)
@pytest.mark.parametrize("history", HISTORIES)
def test_h32_every_engine_reads_the_same_rows(history, flags, java, calve, disk):
    location = disk.new_location()
    table = java.table(location=location)
    history(table)
    # pyiceberg cannot read equality deletes at all.
    with_pyiceberg = history is not equality_deletes
    # Java is the reference: until the merge, DuckDB cannot read the upgraded tables.
    whole, eu = table.rows(snapshots=[table.head()])[table.head()], in_eu(table)
    engines = ["java", "duckdb", "pyiceberg"][: 2 + with_pyiceberg]
    rows = {name: whole for name in engines} | {f"{name} eu": eu for name in engines}
    files, count = entries(table), len(table("Merges.manifests"))
    assert 0 < len(eu) < len(whole)
    has_lineage = table.metadata()["format-version"] == 3
    row_ids = table("Merges.rowIds") if has_lineage else {}

    preview = calve("merge-manifests", location, *flags)
    run = calve("merge-manifests", location, "--yes", *flags)

    assert run.json["snapshot_id"] == str(table.head())
    assert run.json["specs"] == preview.json["specs"]
    assert run.json["manifests_after"] == len(table("Merges.manifests")) < count
    assert entries(table) == files
    assert views(table, with_pyiceberg) == rows
    assert content(disk, location) == table.reachable()
    if has_lineage:
        assert table("Merges.rowIds") == row_ids and None not in row_ids.values()

    table("Edits.setProperties", properties=dict.fromkeys(NO_MERGING))
    table.append([999])
    calve("expire", location, *EXPIRE_ALL)
    assert views(table, with_pyiceberg) == {name: [*ids, 999] for name, ids in rows.items()}
    if has_lineage:
        now = table("Merges.rowIds")
        assert now.items() > row_ids.items() and len(set(now.values())) == len(now)


def test_the_first_commit_after_an_upgrade_gives_each_row_an_id(java, calve, disk):
    location = disk.new_location()
    table = java.table(location=location)
    evolved_specs(table)
    upgrade(table, 3)

    calve("merge-manifests", location, "--spec-id=1", "--yes")

    ids = list(table("Merges.rowIds").values())
    metadata = table.metadata()
    assert len(set(ids)) == len(ids) and min(ids) >= 0 and max(ids) < metadata["next-row-id"]
    assert metadata["next-row-id"] == int(metadata["snapshots"][-1]["summary"]["total-records"])
    assert [m["spec"] for m in table("Merges.manifests") if m["content"] == "DATA"] == [1, 0, 0, 0]


@pytest.mark.parametrize("seed", range(6))
def test_bins_equal_those_of_javas_merging_append(seed, java, calve, disk):
    rng, location = random.Random(seed), disk.new_location()
    table = java.table(location=location).create(2, True, NO_MERGING)
    for step in range(18):
        if step == 11:
            table("Edits.addPartitionField", width=5)
        command = "Writes.deleteEqual" if step % 3 == 2 else "Writes.append"
        table(command, ids=rng.sample(range(40), rng.randint(1, 5)))
    before, head = table("Merges.manifests"), table.head()
    # At the exact sum of a run of manifests, where an off-by-one would show.
    oldest = [manifest["length"] for manifest in before if manifest["content"] == "DATA"][::-1]
    target, min_count = sum(oldest[: 2 + seed // 2]) - seed % 2, rng.randint(2, 4)
    settings = {"target-size-bytes": target, "min-count-to-merge": min_count}
    settings = {f"commit.manifest.{key}": value for key, value in settings.items()}
    table("Edits.setProperties", properties=settings | dict.fromkeys(NO_MERGING))

    def bins():
        unique = {"path": None, "length": None}
        return sorted(json.dumps(manifest | unique) for manifest in table("Merges.manifests"))

    calve("merge-manifests", location, f"--min-count={min_count}", "--yes")
    ours = bins()
    table("Edits.setCurrent", snapshot=head)
    table("Merges.mergingAppend")

    assert ours == bins() and len(ours) < len(before)


@pytest.mark.parametrize("codec", ["zstd", "snappy", "uncompressed"])
def test_a_branch_in_the_tables_codec(codec, java, calve, disk):
    location = disk.new_location()
    table = java.table(location=location)
    table.create(2, True, NO_MERGING | {"write.manifest.compression-codec": codec}).append([1])
    main = table.head()
    table("Edits.createRef", type="branch", name="audit", snapshot=main, min_snapshots_to_keep=7)
    table("Writes.append", ids=[2], branch="audit")
    files = entries(table, branch="audit")

    run = calve("merge-manifests", location, "--branch=audit", "--yes")

    (manifest,) = table("Merges.manifests", branch="audit")
    name = {"zstd": b"zstandard", "snappy": b"snappy", "uncompressed": b"null"}[codec]
    with open(manifest["path"], "rb") as file:
        assert b"avro.codec" + bytes([2 * len(name)]) + name in file.read()
    assert entries(table, branch="audit") == files and table.head() == main
    expected = {"snapshot-id": int(run.json["snapshot_id"]), "min-snapshots-to-keep": 7}
    assert table.metadata()["refs"]["audit"] == {"type": "branch", **expected}
    assert calve("merge-manifests", location, "--branch=audit", "--yes").json["snapshot_id"] is None


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("event", ["append", "append to a branch", "lost reply"])
def test_h33_rest_with_a_writer_or_a_fault_during_the_commit(
    version, event, java, calve, rest, minio
):
    table = java.table(catalog=java_catalog(rest, minio, "rest"), name=new_name())
    table.create(version, True, NO_MERGING).append([1, 2])
    table("Edits.createRef", type="branch", name="side", snapshot=table.head())
    table.append([3])
    commits = []

    def interfere(request, forward):
        is_first = request.method == "POST" and not commits
        if request.method == "POST":
            commits.append(request)
        if is_first and event == "lost reply":
            forward(request)
            return Response(504)
        if is_first:
            table("Writes.append", ids=[4], branch="main" if event == "append" else "side")
        return forward(request)

    with Proxy(rest, interfere) as proxy:
        catalog = ["--catalog", proxy.url, *properties(minio.properties)]
        run = calve("merge-manifests", table.where["name"], *catalog, "--yes")

    extra = [4] if event == "append" else []
    assert run.json["snapshot_id"] == str(table.head())
    assert table.rows()[table.head()] == [1, 2, 3, *extra]
    assert len(table("Merges.manifests")) == 1 + len(extra)
    assert content(minio, table.location()) == table.reachable()


@pytest.mark.parametrize("kind", ["postgresql", "glue"])
def test_tables_of_pyiceberg_in_other_catalogs(kind, request, calve, minio):
    settings = dict(minio.properties)
    if kind == "glue":
        settings |= {"glue.endpoint": request.getfixturevalue("moto"), "glue.region": REGION}
        catalog, where = "glue", {"type": "glue"}
    else:
        database = request.getfixturevalue("postgres").new_database()
        catalog = f"postgresql+psycopg2://postgres:{SECRET_KEY}@{database}"
        where = {"uri": catalog}
    table = PyTable.open("prod", where | settings, new_name()).create(minio.new_location())
    table.append([1, 2])
    table.append([3, 4])
    table.delete(3)

    run = calve("merge-manifests", table.name, "--catalog", catalog, *properties(settings), "--yes")

    assert (run.json["snapshot_id"], run.json["manifests_after"]) == (str(table.head()), 1)
    table.append([5])
    assert table.rows()[table.head()] == [1, 2, 4, 5]
    assert content(minio, table.location()) == table.reachable()
