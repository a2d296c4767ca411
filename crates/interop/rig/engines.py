"""The engines besides Java that write and read tables: pyiceberg and DuckDB."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

import duckdb
import pyarrow
from pyiceberg.catalog import load_catalog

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


def connect_duckdb() -> Any:
    """A connection with the Iceberg extension, loaded from its wheel and never downloaded."""
    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    )
    for name in ("avro", "httpfs", "iceberg"):
        package = Path(str(files(f"duckdb_extension_{name}")))
        (extension,) = package.rglob(f"{name}.duckdb_extension")
        connection.load_extension(str(extension))
    return connection


def duckdb_rows(connection: Any, metadata_file: str, snapshot_id: int) -> list[int]:
    query = "SELECT id FROM iceberg_scan(?, snapshot_from_id = ?::UBIGINT) ORDER BY id"
    return [id for (id,) in connection.execute(query, [metadata_file, snapshot_id]).fetchall()]
