"""Times `calve maintain` over many small tables in a SQLite catalog.

CALVE=target/release/calve crates/interop/run python benches/maintain.py [TABLES]
"""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
import uuid
import warnings
from contextlib import closing
from pathlib import Path

import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog

from rig.calve import binary

POLICY = '[defaults]\nolder-than = "0s"\nwhen-snapshots = 3\n'


def build(root: Path, count: int) -> None:
    """pyiceberg writes one table. The others are copies with their own paths and UUIDs."""
    catalog = SqlCatalog("lake", uri=f"sqlite:///{root}/catalog.db", warehouse=f"file://{root}")
    catalog.create_namespace("db")
    rows = pa.table({"id": [1, 2, 3]})
    # Uncompressed manifests stay valid when a path is replaced by one of the same length.
    properties = {"write.avro.compression-codec": "null"}
    first = root / "table00000"
    table = catalog.create_table("db.t0", rows.schema, f"file://{first}", properties=properties)
    with warnings.catch_warnings(action="ignore"):
        for write in (table.append, table.append, table.overwrite, table.append, table.append):
            write(rows)
    files = {
        path.relative_to(first): path.read_bytes() for path in first.rglob("*") if path.is_file()
    }
    old_uuid = str(table.metadata.table_uuid).encode()
    with closing(sqlite3.connect(root / "catalog.db")) as database, database:
        for number in range(1, count):
            name, new_uuid = f"table{number:05}", str(uuid.uuid4()).encode()
            for relative, content in files.items():
                path = root / name / relative
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(
                    content.replace(first.name.encode(), name.encode()).replace(old_uuid, new_uuid)
                )
            database.execute(
                "INSERT INTO iceberg_tables"
                " (catalog_name, table_namespace, table_name, metadata_location)"
                " VALUES ('lake', 'db', ?, ?)",
                (f"t{number}", table.metadata_location.replace(first.name, name)),
            )


def measure(label: str, root: Path, count: int, status: str) -> None:
    flags = [
        f"--catalog=sqlite:///{root}/catalog.db",
        f"--policy={root}/policy.toml",
        "--yes",
        "--json",
    ]
    start, before = time.perf_counter(), os.times()
    run = subprocess.run(
        [str(binary()), "maintain", "*", *flags], stdout=subprocess.PIPE, check=True
    )
    seconds, after = time.perf_counter() - start, os.times()
    cpu = (
        after.children_user + after.children_system - before.children_user - before.children_system
    )
    result = json.loads(run.stdout)
    assert [table["status"] for table in result["tables"]] == [status] * count
    merged = sum(table["manifests_replaced"] for table in result["tables"])
    expired = sum(table["snapshots_expired"] for table in result["tables"])
    deleted = sum(kind["count"] for kind in result["files"].values())
    print(f"{label}: {seconds:.2f} s, {cpu:.2f} s of CPU")
    print(f"  {merged} manifests merged, {expired} snapshots, {deleted} files")


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 500
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        build(root, count)
        (root / "policy.toml").write_text(POLICY)
        measure(f"{count} due tables", root, count, "done")
        measure(f"{count} quiet tables", root, count, "quiet")


if __name__ == "__main__":
    main()
