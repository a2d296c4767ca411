"""The engines besides Java that write and read tables: pyiceberg, DuckDB and ClickHouse."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pyarrow
from pyiceberg.catalog import load_catalog

from rig.paths import INTEROP, installed

ROWS = pyarrow.schema([("id", pyarrow.int64()), ("region", pyarrow.string())])
REGIONS = ["eu", "us", "asia: south"]


@dataclass(frozen=True)
class PyTable:
    """A table as pyiceberg sees it, with the reading methods of `JavaTable`."""

    catalog: Any
    name: str

    @classmethod
    def open(cls, catalog_name: str, properties: dict[str, str], name: str) -> Self:
        return cls(load_catalog(catalog_name, **properties), name)

    def create(self, location: str | None, partitioned: bool = True) -> Self:
        self.catalog.create_namespace_if_not_exists(self.name.rpartition(".")[0])
        table = self.catalog.create_table(self.name, ROWS, location=location)
        if partitioned:
            table.update_spec().add_identity("region").commit()
        return self

    def load(self) -> Any:
        return self.catalog.load_table(self.name)

    def append(self, ids: list[int]) -> None:
        rows = {"id": ids, "region": [REGIONS[id % len(REGIONS)] for id in ids]}
        self.load().append(pyarrow.table(rows, ROWS))

    def delete(self, id: int) -> None:
        self.load().delete(f"id = {id}")

    def tag(self, name: str) -> None:
        self.load().manage_snapshots().create_tag(self.head(), name).commit()

    def head(self) -> int:
        return int(self.load().metadata.current_snapshot_id)

    def location(self) -> str:
        return str(self.load().location())

    def snapshot_ids(self) -> list[int]:
        return [snapshot.snapshot_id for snapshot in self.load().snapshots()]

    def rows(self) -> dict[int, list[int]]:
        table = self.load()
        scans = {s.snapshot_id: table.scan(snapshot_id=s.snapshot_id) for s in table.snapshots()}
        return {id: sorted(scan.to_arrow()["id"].to_pylist()) for id, scan in scans.items()}

    def reachable(self) -> set[str]:
        table = self.load()
        paths = {statistics.statistics_path for statistics in table.metadata.statistics}
        for snapshot in table.snapshots():
            paths.add(snapshot.manifest_list)
            for manifest in snapshot.manifests(table.io):
                paths.add(manifest.manifest_path)
                entries = manifest.fetch_manifest_entry(table.io, discard_deleted=True)
                paths.update(entry.data_file.file_path for entry in entries)
        return paths


def run_sql(release: str, folder: Path, *statements: str) -> list[list[str]]:
    """The first column of each result. `release` is an environment that install.sh makes."""
    python = installed(f"{release}/bin/python")
    engine = "clickhouse" if release.startswith("clickhouse") else "duckdb"
    command = [str(python), "-P", str(INTEROP / "rig/run_sql.py"), engine, *statements]
    output = subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, check=True, timeout=120
    ).stdout
    results: list[list[str]] = json.loads(output)
    return results


def duckdb_rows(connection: Any, metadata_file: str, snapshot_id: int) -> list[int]:
    query = "SELECT id FROM iceberg_scan(?, snapshot_from_id = ?::UBIGINT) ORDER BY id"
    return [id for (id,) in connection.execute(query, [metadata_file, snapshot_id]).fetchall()]
