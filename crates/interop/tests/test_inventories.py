"""Inventories in each cloud's documented form, on real servers, with Parquet that pyarrow wrote."""

import csv
import gzip
import io
import json
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote_plus

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rig.calve import properties
from rig.catalogs import Sqlite
from rig.checks import write_with_pyiceberg
from rig.disk import files
from rig.engines import PyTable
from rig.paths import REPOSITORY
from rig.servers import AZURE_ACCOUNT
from rig.stores import BUCKET

OLD = datetime(2020, 1, 1, tzinfo=UTC)
ORPHANS = ["data/ts=10%3A00/a b+c=é.parquet", "data/lost, too.parquet"]
# It exists, but the inventory has only rows that are no files for it.
REWRITTEN = "data/rewritten.parquet"


def parquet(rows, **options):
    out = io.BytesIO()
    table = rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows)
    pq.write_table(table, out, **{"coerce_timestamps": "ms", "row_group_size": 7, **options})
    return out.getvalue()


def text(rows, **dialect):
    def cell(value):
        if isinstance(value, datetime):
            return value.strftime("%Y-%m-%dT%H:%M:%S.000Z")
        return str(value).lower() if isinstance(value, bool) else value

    out = io.StringIO()
    csv.writer(out, **dialect).writerows(map(cell, row) for row in rows)
    return out.getvalue().encode()


def halves(rows):
    return [rows[: len(rows) // 2], rows[len(rows) // 2 :]]


def s3_inventory(folder, keys, gone, form):
    def row(key, is_latest=True, is_delete_marker=False):
        return {
            "bucket": BUCKET,
            "key": quote_plus(key, safe="/") if form == "csv" else key,
            "is_latest": is_latest,
            "is_delete_marker": is_delete_marker,
            "size": None if is_delete_marker else 4,
            "last_modified_date": OLD,
        }

    def pack(rows):
        if form == "parquet":
            return parquet(rows)
        return gzip.compress(text(map(dict.values, rows), quoting=csv.QUOTE_ALL))

    rows = [*map(row, keys), row(gone, is_latest=False), row(gone, is_delete_marker=True)]
    parts = {f"{folder}/data/{n}.{form}": pack(half) for n, half in enumerate(halves(rows))}
    schema = "Bucket, Key, IsLatest, IsDeleteMarker, Size, LastModifiedDate"
    manifest = {
        "sourceBucket": BUCKET,
        "destinationBucket": f"arn:aws:s3:::{BUCKET}",
        "creationTimestamp": "4102444800000",
        "fileFormat": {"csv": "CSV", "parquet": "Parquet"}[form],
        "fileSchema": schema if form == "csv" else "message s3.inventory {}",
        "files": [{"key": key, "size": len(body)} for key, body in parts.items()],
    }
    return f"{folder}/2100-01-01T00-00Z/manifest.json", manifest, parts


def gcs_inventory(folder, keys, gone, form):
    def row(name, deleted=None):
        return {"bucket": BUCKET, "name": name, "timeDeleted": deleted, "updated": OLD, "size": 4}

    def pack(rows):
        return parquet(rows) if form == "parquet" else text(map(dict.values, rows))

    rows = [*map(row, keys), row(gone, deleted=OLD)]
    parts = {f"{folder}/id_T00:54_{n}.{form}": pack(half) for n, half in enumerate(halves(rows))}
    manifest = {
        "report_config": {
            f"{form}Options": {},
            "objectMetadataReportOptions": {"metadataFields": list(rows[0])},
        },
        "records_processed": len(rows),
        "snapshot_time": "2100-01-01T00:00:00Z",
        "shard_count": len(parts),
        "report_shards_file_names": [Path(key).name for key in parts],
    }
    return f"{folder}/id_T00:54_manifest.json", manifest, parts


def azure_inventory(folder, keys, gone, form):
    def row(name, **more):
        blank = dict.fromkeys(["Snapshot", "VersionId", "IsCurrentVersion", "Deleted"])
        blob = {"Name": f"{BUCKET}/{name}", "Last-Modified": OLD, "Content-Length": 4}
        return blob | blank | more

    def pack(rows):
        return parquet(rows) if form == "parquet" else text([rows[0], *map(dict.values, rows)])

    rows = [row(key, VersionId="2", IsCurrentVersion=True) for key in keys]
    rows += [row(gone, VersionId="1"), row(gone, Snapshot="2020-01-01"), row(gone, Deleted=True)]
    parts = {f"{folder}/Rule_{n}.{form}": pack(half) for n, half in enumerate(halves(rows))}
    manifest = {
        "destinationContainer": BUCKET,
        "endpoint": f"https://{AZURE_ACCOUNT}.blob.core.windows.net",
        "files": [{"blob": key, "size": len(body)} for key, body in parts.items()],
        "inventoryStartTime": "2100-01-01T00:00:00Z",
        "ruleDefinition": {"format": form, "objectType": "blob", "schemaFields": list(rows[0])},
        "status": "Succeeded",
    }
    return f"{folder}/Rule-manifest.json", manifest, parts


WRITERS = {"minio": s3_inventory, "gcs": gcs_inventory, "azurite": azure_inventory}


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("server", WRITERS)
def test_an_inventory_as_delivered(server, form, request, calve, tmp_path):
    store, catalog = request.getfixturevalue(server), Sqlite(tmp_path / "catalog.db")
    location = store.new_location()
    table = PyTable.open("prod", {"uri": catalog.uri, **store.pyiceberg_properties}, "db.t")
    write_with_pyiceberg(table.create(location))
    target = ["db.t", "--catalog", catalog.uri, *properties(store.properties)]
    orphans, rewritten = {f"{location}/{name}" for name in ORPHANS}, f"{location}/{REWRITTEN}"
    for path in [*orphans, rewritten]:
        store.put(path, b"junk")
    rows, before = table.rows(), store.files(location)

    def key(path):
        return path.removeprefix(f"{store.root}/")

    keys = sorted(map(key, before - {rewritten}))
    name, manifest, parts = WRITERS[server](key(store.new_location()), keys, key(rewritten), form)
    first, last = parts
    in_bucket = f"--file-list={store.root}/{name}"
    store.put(f"{store.root}/{name}", json.dumps(manifest).encode())
    store.put(f"{store.root}/{first}", parts[first])

    missing = calve("orphans", *target, in_bucket, "--yes", exits=1).json["error"]["message"]
    assert missing == f"{store.root}/{last}: this part of the inventory is missing"
    store.put(f"{store.root}/{last}", parts[last][: len(parts[last]) // 2])
    calve("orphans", *target, in_bucket, "--yes", exits=1)
    assert store.files(location) == before

    store.put(f"{store.root}/{last}", parts[last])
    for path, body in {name: json.dumps(manifest).encode(), **parts}.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(body)
    preview = calve("orphans", *target, f"--file-list={tmp_path / name}", "--save-plan=plan")
    assert preview.json["funnel"]["listed"] == {"count": len(keys), "bytes": 4 * len(keys)}
    assert preview.file_count == len(orphans)
    calve("apply", "plan", *properties(store.properties), in_bucket, "--yes")

    assert store.files(location) == before - orphans
    assert table.rows() == rows


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "gzip", "coerce_timestamps": "us", "use_dictionary": False},
        {"compression": "zstd", "data_page_version": "2.0", "write_page_checksum": True},
        {"compression": "none", "use_deprecated_int96_timestamps": True},
        {"row_group_size": 1000, "data_page_size": 64, "write_batch_size": 5},
    ],
)
def test_a_list_in_parquet(options, calve):
    fixture = REPOSITORY / "fixtures/v2"
    location = json.loads(fixture.with_suffix(".expected.json").read_text())["location"]
    lost = [f"data/lost-{n}.parquet" for n in range(300)]
    schema = pa.schema(
        [
            pa.field("tags", pa.list_(pa.string())),
            pa.field("file_path", pa.string(), nullable=False),
            pa.field("last_modified", pa.timestamp("us", "UTC")),
        ]
    )
    times = dict.fromkeys(files(fixture), OLD) | dict(
        zip(lost, [OLD, None, datetime.now(UTC).replace(microsecond=0)] * 100, strict=True)
    )
    rows = [
        {"tags": ["a", "b"], "file_path": f"{location}/{name}", "last_modified": time}
        for name, time in times.items()
    ]
    (calve.home / "list").write_bytes(parquet(pa.Table.from_pylist(rows, schema), **options))

    calve("orphans", fixture, f"--map-path={location}={fixture}", "--file-list=list", "--list=out")

    planned = (json.loads(line)["path"] for line in (calve.home / "out").read_text().splitlines())
    assert set(planned) == {f"{fixture}/{name}" for name in lost[::3]}


@pytest.mark.parametrize("server", WRITERS)
def test_a_list_that_takes_several_requests(server, request, calve):
    store, fixture = request.getfixturevalue(server), REPOSITORY / "fixtures/v2"
    location = json.loads(fixture.with_suffix(".expected.json").read_text())["location"]
    names = [*files(fixture), *(f"data/lost-{n}.parquet" for n in range(200))]
    rows = [(f"{location}/{name}", OLD, "x" * 100_000) for name in names]
    large, empty = store.new_location(), store.new_location()
    store.put(large, text([("file_path", "last_modified", "notes"), *rows]))
    store.put(empty, b"")
    target = [fixture, f"--map-path={location}={fixture}", *properties(store.properties)]

    assert calve("orphans", *target, f"--file-list={large}").file_count == 200
    assert "has no header" in calve("orphans", *target, f"--file-list={empty}", exits=1).stderr
