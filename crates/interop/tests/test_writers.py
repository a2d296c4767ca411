"""Tables as ClickHouse, DuckDB and Java write them, wrong counts and all."""

import json
import os
import time
from pathlib import Path

import pytest

from rig.catalogs import new_name
from rig.checks import EXPIRE_ALL
from rig.engines import run_sql


def age(root):
    last_week = time.time() - 7 * 86_400
    for path in Path(root).rglob("*"):
        os.utime(path, (last_week, last_week))


def faults(run):
    return {note["code"] for note in run.json["notes"]}


def maintain(calve, target, root, read):
    """Every command runs without a flag, and the writer reads the same rows after each."""
    rows = read()
    verified = calve("verify", *target)
    assert calve("expire", *target, *EXPIRE_ALL).file_count > 0
    assert read() == rows

    orphan = Path(root) / "data" / "lost.parquet"
    orphan.write_bytes(b"PAR1")
    age(root)
    calve("orphans", *target, "--yes")
    assert (read(), orphan.exists()) == (rows, False)

    assert calve("merge-manifests", *target, "--yes").json["snapshot_id"]
    assert read() == rows
    calve("expire", *target, *EXPIRE_ALL)
    assert read() == rows
    assert calve("verify", *target).json["notes"] == []
    return rows, verified


@pytest.mark.parametrize(
    ("release", "table_settings", "insert_settings"),
    [
        ("clickhouse25", "", ""),
        ("clickhouse26", "settings iceberg_format_version = 1", ""),
        (
            "clickhouse26",
            "",
            "settings iceberg_insert_max_rows_in_data_file = 1",
        ),
    ],
    ids=["too-many", "too-many-v1", "too-few"],
)
def test_h41_clickhouse(release, table_settings, insert_settings, calve, tmp_path):
    root = tmp_path / "t"
    engine = f"IcebergLocal('{root}/')"
    start = "set allow_experimental_insert_into_iceberg = 1"
    unsquashed = "set min_insert_block_size_rows = 1, max_block_size = 1"

    def insert(first):
        return f"insert into t {insert_settings} select number + {first} from numbers(3)"

    create = f"create table t (id Int64) engine = {engine} {table_settings}"
    run_sql(release, tmp_path, start, unsquashed, create, *map(insert, [0, 10, 20]))
    attach = f"create table t engine = {engine}"
    queries = ["select id from t order by id", "select count() from t"]

    def read():
        # 25.8 hangs on any table from which the snapshot that added a live file has been removed.
        return run_sql("clickhouse26", tmp_path, attach, *queries)[1:]

    (ids, count), verified = maintain(calve, [root], root, read)

    assert (len(ids), count) == (9, ["9"])
    assert "wrong_count" in faults(verified)
    after = run_sql("clickhouse26", tmp_path, start, attach, insert(30), *queries)[3:]
    assert after == [[*ids, "30", "31", "32"], ["12"]]


@pytest.mark.parametrize("release", ["duckdb14", "venv"], ids=["1.4", "1.5"])
def test_h41_duckdb(release, java, sqlite, disk, calve, tmp_path):
    url = f"http://127.0.0.1:{java.call('Rest.serve', catalog=sqlite.for_java(disk))}"
    name = new_name()
    root = Path(disk.root, *name.split("."))
    for folder in ("data", "metadata"):
        (root / folder).mkdir(parents=True)

    def sql(*statements):
        attach = f"attach '' as lake (type iceberg, endpoint '{url}', authorization_type 'none')"
        return run_sql(release, tmp_path, attach, *statements)[-1]

    def read():
        return sql(f"select id from lake.{name} order by id")

    has_vectors = release == "venv"
    version = "with ('format-version' = 3)" if has_vectors else ""
    sql(
        "create schema lake.db",
        f"create table lake.{name} (id bigint) {version}",
        f"insert into lake.{name} from range(5)",
        *(f"delete from lake.{name} where id = {id}" for id in [1, 2, 3] if has_vectors),
        f"insert into lake.{name} values (7)",
    )

    ids, verified = maintain(calve, [name, "--catalog", url], root, read)

    assert ids == (["0", "4", "7"] if has_vectors else ["0", "1", "2", "3", "4", "7"])
    assert ("wrong_total" in faults(verified)) == has_vectors
    if has_vectors:
        latest = max((root / "metadata").glob("*.metadata.json"))
        (head,) = json.loads(latest.read_text())["snapshots"]
        totals = [head["summary"][f"total-{it}"] for it in ("delete-files", "position-deletes")]
        assert totals == ["1", "3"]
    sql(f"insert into lake.{name} values (8)")
    assert read() == [*ids, "8"]


def test_h41_java_after_it_removed_a_file_that_was_added_twice(java, sqlite, disk, calve):
    table = sqlite.table(java, disk).create(properties={"commit.manifest.min-count-to-merge": "2"})
    for _ in range(2):
        table("Writes.appendNames", files=1, manifests=1)
    table.append([1])
    table("Writes.deleteName")
    table.append([2])
    target = [table.where["name"], "--catalog", sqlite.uri]
    assert table.metadata()["snapshots"][-1]["summary"]["total-data-files"] == "3"
    # The duplicate itself is damage, for as long as a snapshot has it.
    calve("expire", *target, "--older-than=0s", "--retain-last=2", "--yes")

    def read():
        return table.rows(snapshots=[table.head()])[table.head()]

    ids, verified = maintain(calve, target, table.location().removeprefix("file://"), read)

    assert (ids, faults(verified)) == ([1, 2], {"wrong_total"})


def cut_after_first_block(path):
    content = Path(path).read_bytes()
    sync = content[-16:]
    header, first, *rest = content.split(sync)
    assert len(rest) > 1, "the file has only one block"
    Path(path).write_bytes(header + sync + first + sync)
    return content


@pytest.mark.parametrize("kind", ["list", "manifest"])
def test_h14_a_file_of_javas_that_is_cut_between_two_blocks(kind, java, sqlite, disk, calve):
    table = sqlite.table(java, disk).create(properties={"commit.manifest-merge.enabled": "false"})
    table.append([1])
    table("Writes.overwrite", ids=[1])
    table("Writes.appendNames", files=900, manifests=900 if kind == "list" else 1)
    target = [table.where["name"], "--catalog", sqlite.uri]
    metadata = Path(table.location().removeprefix("file://")) / "metadata"
    head = table.metadata()["snapshots"][-1]["manifest-list"]
    largest = max(metadata.glob("*-m*.avro"), key=lambda path: path.stat().st_size)
    path = Path(head.removeprefix("file://")) if kind == "list" else largest
    whole = cut_after_first_block(path)
    age(metadata.parent)
    files = set(metadata.parent.rglob("*.*"))

    for command in (["expire", *EXPIRE_ALL], ["orphans", "--yes"], ["merge-manifests", "--yes"]):
        assert path.name in calve(*command, *target, exits=(1, 3)).json["error"]["message"]
    assert path.name in str(calve("verify", *target, exits=1).json["problems"])
    assert set(metadata.parent.rglob("*.*")) == files

    path.write_bytes(whole)
    assert calve("expire", *target, *EXPIRE_ALL).file_count > 0
