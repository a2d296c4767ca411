"""Catalogs, as each client is configured to reach them."""

import sqlite3
import uuid
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from rig.java import Java, JavaTable, Json
from rig.stores import S3, Store

CATALOG_NAME = "prod"


def new_name(namespace: str = "db") -> str:
    return f"{namespace}.t{uuid.uuid4().hex[:12]}"


def java_catalog(uri: str, store: Store, kind: str = "jdbc", **more: str) -> Json:
    """Java's properties for a catalog whose tables live in `store`."""
    storage = store.java_properties if isinstance(store, S3) else {}
    own = {"name": CATALOG_NAME, "type": kind, "uri": uri, "warehouse": store.root}
    return {**own, **storage, **more}


@dataclass(frozen=True)
class Sqlite:
    """A SQL catalog in one file."""

    path: Path

    @property
    def uri(self) -> str:
        return f"sqlite:///{self.path}"

    def for_java(self, store: Store) -> Json:
        return java_catalog(f"jdbc:sqlite:{self.path}?busy_timeout=60000&synchronous=OFF", store)

    def table(self, java: Java, store: Store, **more: object) -> JavaTable:
        """A new name and location. The table is not created yet."""
        return java.table(
            catalog=self.for_java(store), name=new_name(), location=store.new_location(), **more
        )

    def point(self, name: str, metadata_file: str) -> None:
        """Winds a table back to an earlier metadata file."""
        with closing(sqlite3.connect(self.path)) as database, database:
            database.execute(
                "UPDATE iceberg_tables SET metadata_location = ?"
                " WHERE table_namespace || '.' || table_name = ?",
                (metadata_file, name),
            )
