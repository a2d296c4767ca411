"""After a repair, Java reads no row that was deleted, and lacks exactly the rows reported."""

import os
import random
import shutil
from collections import Counter
from pathlib import Path

import pytest

from rig.calve import properties
from rig.catalogs import java_catalog, new_name
from rig.compaction import Head, dump
from rig.disk import files
from rig.engines import PyTable
from rig.histories import History
from rig.servers import REGION
from rig.stores import S3

FIRST_SEED = int(os.environ.get("CALVE_FIRST_SEED", 0))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("CALVE_HISTORIES", 150)))
LOSSY = ("--accept-data-loss", "--yes")
SWEEP = ("--older-than=0s", "--allow-recent", "--yes")


def actions(report):
    return [action["action"] for action in report["actions"]]


def head_list(table):
    snapshots = {it["snapshot-id"]: it for it in table.metadata()["snapshots"]}
    return snapshots[table.head()]["manifest-list"]


def head_rows(table):
    return table.rows(snapshots=[table.head()])[table.head()]


def data_files(table):
    return {file["path"] for file in table("Outputs.head")["data"]}


def lose_random_files(table, chance):
    head = table("Outputs.head")
    pools = [
        sorted(table.reachable()),
        sorted(data_files(table)),
        head["manifests"],
        head["manifests"],
        [head_list(table)],
        [file["path"] for file in head["deletes"]],
    ]
    pools = [pool for pool in pools if pool]
    lost = {chance.choice(chance.choice(pools)) for _ in range(chance.choice([1, 1, 2, 3]))}
    # Statistics files have random names, so no seed is sure to find one in the first pool.
    if chance.random() < 0.2:
        lost |= {it["statistics-path"] for it in table.metadata().get("statistics", [])}
    for path in lost:
        print("lose", path)
        os.remove(path)


def repair_random_table(seed, java, calve, disk):
    chance, directory = random.Random(seed), Path(disk.new_location())
    table = java.table(location=str(directory))
    history = History(table, chance)
    history.write()
    print(history.steps)
    rows, before, data = table.rows(), table.head(), data_files(table)
    lose_random_files(table, chance)
    stored, verified = files(directory), calve("verify", directory, exits=1).json

    run = calve("repair", directory, "--assume-lost", *LOSSY, exits=(0, 3, 4))

    report = run.json
    assert stored <= files(directory)
    if "actions" not in report:
        assert files(directory) == stored
        assert verified["lost_rows"] is None
        return Counter(["refused deletes" if "would come back" in run.output else "refused"])
    old, new = Counter(rows[before]), Counter(head_rows(table))
    assert new <= old, "a deleted row is back"
    lost = (old - new).total()
    assert lost == report["lost_rows"] or (
        lost < report["lost_rows"] and not report["is_lost_rows_exact"]
    )
    assert verified["lost_rows"] == report["lost_rows"]
    if report["snapshot_id"]:
        Head.of(table).assert_totals()
    left = calve("verify", directory, exits=1 if report["unrepaired"] else 0).json
    assert set(left["damaged_refs"]) == {it["subject"] for it in report["unrepaired"]}
    whole = [
        id
        for id in table.snapshot_ids()
        if id in rows and str(id) not in left["damaged_snapshot_ids"]
    ]
    assert table.rows(snapshots=whole) == {id: rows[id] for id in whole}
    assert set(whole) >= rows.keys() - {int(id) for id in verified["damaged_snapshot_ids"]}

    if not report["unrepaired"]:
        given_up = {path for path in data - data_files(table) if Path(path).exists()}
        calve("expire", directory, "--older-than=0s", "--yes")
        calve("orphans", directory, *SWEEP)
        assert not lost or given_up <= set(report["unattached_files"])
        assert all(Path(path).exists() for path in report["unattached_files"])
    table.append([1000])
    assert Counter(head_rows(table)) == new + Counter([1000])
    return Counter([*actions(report), "exact" if report["is_lost_rows_exact"] and lost else ""])


@pytest.fixture(scope="module")
def outcomes():
    return {}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_table_loses_random_files(seed, outcomes, java, calve, disk):
    outcomes[seed] = Counter()
    outcomes[seed] = repair_random_table(seed, java, calve, disk)


def test_every_remedy_was_taken(outcomes, java, calve, disk):
    for seed in set(SEEDS) - outcomes.keys():
        outcomes[seed] = repair_random_table(seed, java, calve, disk)
    total = sum(outcomes.values(), Counter())
    print(total)
    remedies = "rebuild drop_data_file drop_manifest roll_back expire_snapshots remove_statistics"
    assert {*remedies.split(), "refused deletes"} <= total.keys()
    assert total["exact"] > len(SEEDS) / 5 > total["refused"]


@pytest.fixture
def three_appends(java, disk):
    table = java.table(location=disk.new_location()).create(3, partitioned=True)
    for ids in [[1, 2, 3], [4, 5, 6], [7, 8, 9]]:
        table("Writes.append", ids=ids, fast=True)
    return table


@pytest.mark.parametrize("lost", ["list", "merged manifest"])
def test_a_rebuild_keeps_every_row_and_its_id(lost, three_appends, calve):
    table = three_appends
    if lost != "list":
        table("Writes.deletePositions", ids=[2])
        table("Writes.rewriteManifests")
    rows = dump(table)
    os.remove(head_list(table) if lost == "list" else Head.of(table).snapshot["manifests"][0])

    report = calve("repair", table.location(), "--yes").json

    assert (actions(report), report["lost_rows"]) == (["rebuild", "expire_snapshots"], 0)
    assert dump(table) == rows
    assert Head.of(table).snapshot["operation"] == "replace"


def test_a_lost_data_file_needs_consent_and_takes_its_vector_along(three_appends, calve):
    table = three_appends
    table("Writes.deletePositions", ids=[2])
    table.append([11, 14])
    table("Writes.deletePositions", ids=[11])
    head = Head.of(table)
    (path,) = (path for path, file in head.data.items() if file["rows"] == 2)
    os.remove(path)
    stored = files(Path(table.location()))

    preview = calve("repair", table.location()).json
    refusal = calve("repair", table.location(), "--yes", exits=3).json["error"]
    assert files(Path(table.location())) == stored
    report = calve("repair", table.location(), *LOSSY).json

    assert "--accept-data-loss" in refusal["hint"]
    assert preview["actions"] == report["actions"]
    assert (report["lost_rows"], report["actions"][0]["partition"]) == (1, "region=asia: south")
    assert head_rows(table) == [1, 3, 4, 5, 6, 7, 8, 9]
    assert [file["target"] for file in Head.of(table).deletes if file["target"] == path] == []
    assert Head.of(table).snapshot["operation"] == "delete"


@pytest.mark.parametrize("lost", ["file", "manifest"])
def test_lost_deletes_are_refused_and_the_offered_rollback_works(lost, three_appends, calve):
    table, whole = three_appends, three_appends.head()
    table("Writes.deleteEqual", ids=[2])
    head = Head.of(table)
    os.remove(head.deletes[0]["path"] if lost == "file" else head.snapshot["manifests"][-1])

    error = calve("repair", table.location(), *LOSSY, exits=3).json["error"]

    assert f"back to snapshot {whole}" in error["hint"]
    table("Edits.setCurrent", snapshot=whole)
    assert actions(calve("repair", table.location(), "--yes").json) == ["expire_snapshots"]
    calve("verify", table.location())


def test_the_files_of_a_lost_manifest_stay_until_they_are_forgotten(three_appends, calve):
    table, location = three_appends, three_appends.location()
    newest = table("Merges.manifests")[0]["path"]
    before = set(Head.of(table).data)
    os.remove(newest)

    report = calve("repair", location, *LOSSY).json

    unattached = before - set(Head.of(table).data)
    assert (report["lost_rows"], set(report["unattached_files"])) == (3, unattached)
    assert calve("orphans", location, *SWEEP).json["kept"][0]["count"] == 3
    assert all(Path(path).exists() for path in unattached)
    calve("repair", location, "--forget-unattached", "--yes")
    calve("orphans", location, *SWEEP)
    assert not any(Path(path).exists() for path in unattached)


def test_a_file_that_is_listed_twice_survives_javas_incremental_cleanup(java, calve, disk):
    table = java.table(location=disk.new_location()).create()
    first = table("Writes.append", ids=[1, 2])
    (path,) = Head.of(table).data
    table("Writes.deleteEqual", ids=[1])
    table("Writes.addAgain", snapshot=first)
    assert head_rows(table) == [1, 2, 2]
    calve("repair", table.location(), "--yes", exits=3)

    report = calve("repair", table.location(), *LOSSY).json

    assert actions(report) == ["drop_duplicate", "expire_snapshots"]
    assert head_rows(table) == [1, 2]
    for manifest in Head.of(table).snapshot["manifests"]:
        assert [it for it in table("Merges.avro", path=manifest) if it["status"] == 2] == []
    assert Path(path).exists()


def test_a_table_that_seems_to_be_elsewhere_is_refused(three_appends, calve):
    shutil.rmtree(Path(three_appends.location(), "data"))
    error = calve("repair", three_appends.location(), *LOSSY, exits=3).json["error"]
    assert "9 of 9 data files" in error["message"]
    assert "--map-path" in error["hint"]


def test_pyicebergs_merged_manifest_is_rebuilt_on_glue(calve, moto, minio):
    settings = {"glue.endpoint": moto, "glue.region": REGION, **minio.properties}
    table = PyTable.open("prod", {"type": "glue", **settings}, new_name())
    merging = {"commit.manifest-merge.enabled": "true", "commit.manifest.min-count-to-merge": "2"}
    table.create(minio.new_location()).load().transaction().set_properties(
        merging
    ).commit_transaction()
    for ids in [[1, 2], [3], [4, 5]]:
        table.append(ids)
    (manifest,) = table.load().current_snapshot().manifests(table.load().io)
    minio.remove(manifest.manifest_path)

    report = calve("repair", table.name, "--catalog=glue", *properties(settings), "--yes").json

    assert (actions(report), table.rows()[table.head()]) == (
        ["rebuild", "expire_snapshots"],
        [1, 2, 3, 4, 5],
    )


@pytest.mark.parametrize("has_stale_manifests", [False, True])
def test_a_lost_list_whose_parent_pyiceberg_has_cleared(has_stale_manifests, calve, disk, sqlite):
    table = PyTable.open("prod", {"uri": sqlite.uri}, new_name()).create(disk.new_location())
    table.append([1, 2])
    if has_stale_manifests:
        table.delete(1)
    table.append([3])
    table.load().maintenance.expire_snapshots().by_ids(table.snapshot_ids()[:-1]).commit()
    rows = table.rows()[table.head()]
    os.remove(table.load().current_snapshot().manifest_list)
    repair = ["repair", table.name, "--catalog", sqlite.uri, "--assume-lost", *LOSSY]

    if has_stale_manifests:
        assert "do not show which rows" in calve(*repair, exits=3).output
    else:
        assert calve(*repair).json["lost_rows"] == 0
        assert table.rows() == {table.head(): rows}


def test_a_file_of_the_wrong_size_is_dropped_and_kept(three_appends, calve):
    path = Path(min(data_files(three_appends)))
    path.write_bytes(path.read_bytes() + b"more")
    report = calve("repair", three_appends.location(), *LOSSY).json
    calve("orphans", three_appends.location(), *SWEEP)
    assert (report["lost_rows"], report["unattached_files"], path.exists()) == (
        1,
        [str(path)],
        True,
    )


def test_rest(java, calve, rest, minio):
    table = java.table(catalog=java_catalog(rest, minio, "rest"), name=new_name()).create()
    table("Edits.statistics", snapshot=table("Writes.append", ids=[1]))
    kept = table.reachable()
    table.append([2, 3])
    minio.remove(table.metadata()["statistics"][0]["statistics-path"])
    minio.remove(*(Head.of(table).data.keys() - kept))
    target = [table.where["name"], "--catalog", rest, *properties(minio.properties)]

    report = calve("repair", *target, *LOSSY).json

    assert actions(report) == ["remove_statistics", "drop_data_file", "expire_snapshots"]
    table.append([4])
    assert sorted(table.rows().values()) == [[1], [1], [1, 4]]
    calve("verify", *target)


@pytest.mark.parametrize("catalog", ["rest", "sql"])
def test_a_lost_metadata_file_is_named(catalog, java, calve, rest, sqlite, minio):
    by_rest = java.table(catalog=java_catalog(rest, minio, "rest"), name=new_name())
    table = (by_rest if catalog == "rest" else sqlite.table(java, minio)).create()
    file = table.metadata()["metadata-file"]
    key = {"Bucket": minio.bucket, "Key": file.removeprefix(f"{minio.root}/")}
    content = minio.client.get_object(**key)["Body"].read()
    minio.remove(file)
    uri = rest if catalog == "rest" else sqlite.uri
    try:
        run = calve(
            "verify", table.where["name"], "--catalog", uri, *properties(minio.properties), exits=1
        )
    finally:
        # Other tests look at every table of the REST catalog.
        minio.put(file, content)
    assert "metadata file" in run.json["error"]["message"]
    assert file in run.json["error"]["message"]
    assert "Restore that file" in run.json["error"]["hint"]


def test_a_versioned_bucket_gives_everything_back(java, calve, sqlite, minio):
    store = S3.with_versioning(minio.endpoint)
    table = sqlite.table(java, store).create()
    table.append([1, 2])
    table("Writes.deleteEqual", ids=[1])
    rows, metadata, reachable = table.rows(), table.metadata(), table.reachable()
    store.remove(*reachable)
    target = [table.where["name"], "--catalog", sqlite.uri, *properties(store.properties)]
    assert "--undelete" in calve("repair", *target, exits=3).json["error"]["hint"]

    report = calve("repair", *target, "--undelete", "--yes").json

    assert {it["subject"] for it in report["actions"]} == reachable
    assert (table.rows(), table.metadata()) == (rows, metadata)


def test_spark_reads_and_writes_a_repaired_table(spark, calve, disk):
    directory, name = Path(disk.root) / "db" / "repaired", "local.db.repaired"
    spark.sql(f"CREATE TABLE {name} (id bigint) USING iceberg PARTITIONED BY (truncate(10, id))")
    spark.sql(f"INSERT INTO {name} VALUES (1), (11), (12), (21)")
    spark.sql(f"DELETE FROM {name} WHERE id = 11")
    ((path,),) = spark.sql(
        f"SELECT manifest_list FROM {name}.snapshots ORDER BY committed_at DESC LIMIT 1"
    ).collect()
    os.remove(path.removeprefix("file:"))
    shutil.rmtree(directory / "data/id_trunc=20")

    report = calve("repair", directory, *LOSSY).json

    assert (actions(report), report["lost_rows"]) == (
        ["rebuild", "drop_data_file", "expire_snapshots"],
        1,
    )
    spark.sql(f"REFRESH TABLE {name}")
    spark.sql(f"INSERT INTO {name} VALUES (2)")
    spark.sql(f"DELETE FROM {name} WHERE id = 1")
    assert [row.id for row in spark.sql(f"SELECT id FROM {name} ORDER BY id").collect()] == [2, 12]


def test_a_corrupt_manifest_that_only_a_pending_cleanup_reaches_has_a_way_out(java, calve, disk):
    directory = disk.new_location()
    table = java.table(location=directory).create()
    table.append([1])
    (manifest,) = table("Outputs.head")["manifests"]
    table("Writes.append", ids=[2], fast=True)
    calve("expire", directory, "--older-than=0s", "--grace=1h", "--yes")
    Path(manifest).write_bytes(b"")
    calve("repair", directory, *LOSSY)

    error = calve("orphans", directory, *SWEEP, exits=1).json["error"]

    assert manifest in error["message"]
    assert "delete it" in error["hint"]
    os.remove(manifest)
    calve("orphans", directory, *SWEEP)
    assert head_rows(table) == [2]
