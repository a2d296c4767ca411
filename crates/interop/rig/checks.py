"""A short standard history, and what must hold after it is expired."""

import re
from dataclasses import dataclass
from typing import Protocol, Self

from rig.calve import Run
from rig.engines import PyTable
from rig.java import JavaTable
from rig.stores import Store

EXPIRE_ALL = ("--older-than=0s", "--retain-last=1", "--yes")
# Expiry never answers for these: old and uncommitted versions are the orphan sweep's to remove.
VERSION_FILE = re.compile(r"\.metadata\.json$|/version-hint\.text$")


class Table(Protocol):
    """A table as an engine other than calve sees it."""

    def location(self) -> str: ...
    def head(self) -> int: ...
    def snapshot_ids(self) -> list[int]: ...
    def rows(self) -> dict[int, list[int]]: ...
    def reachable(self) -> set[str]: ...
    def append(self, ids: list[int]) -> None: ...


def content(store: Store, location: str) -> set[str]:
    """The stored files of a table, intents included, but for its metadata versions."""
    return {path for path in store.files(location) if not VERSION_FILE.search(path)}


def intents(store: Store, location: str) -> set[str]:
    return {path for path in store.files(location) if "/metadata/_calve/" in path}


def write_with_java(table: JavaTable, delete_files: bool = True) -> list[int]:
    """Writes garbage of every kind to an empty v2 or v3 table. Returns the snapshots that stay."""
    tagged = table("Writes.append", ids=[1, 2, 3, 4])
    table("Edits.createRef", type="tag", name="audited", snapshot=tagged)
    table("Edits.statistics", snapshot=table("Writes.append", ids=[5, 6, 7, 8, 9]))
    table("Writes.deletePositions" if delete_files else "Writes.overwrite", ids=[2, 5])
    table("Writes.deleteEqual" if delete_files else "Writes.overwrite", ids=[7])
    return [tagged, table("Writes.compact")]


def write_with_pyiceberg(table: PyTable) -> list[int]:
    """Writes garbage to an empty table. Returns the snapshots that stay."""
    table.append([1, 2, 3, 4])
    table.tag("audited")
    tagged = table.head()
    table.append([5, 6, 7, 8, 9])
    table.delete(5)
    return [tagged, table.head()]


@dataclass(frozen=True)
class Before:
    """A table's state before calve runs."""

    table: Table
    store: Store
    location: str
    rows: dict[int, list[int]]
    files: set[str]

    @classmethod
    def of(cls, table: Table, store: Store) -> Self:
        location = table.location()
        return cls(table, store, location, table.rows(), content(store, location))

    def deleted(self) -> set[str]:
        return self.files - content(self.store, self.location)

    def assert_unchanged(self) -> None:
        assert self.deleted() == set()
        assert self.table.rows() == self.rows

    def assert_expired(self, kept: list[int], run: Run | None = None) -> None:
        """Only `kept` remain, with their rows and exactly their files. Appends still work."""
        assert self.table.rows() == {id: self.rows[id] for id in kept}
        assert content(self.store, self.location) == self.table.reachable()
        deleted = self.deleted()
        assert any(path.endswith(".parquet") for path in deleted), "the history frees no data"
        if run:
            assert run.json["status"] == "done"
            assert set(map(int, run.json["expired_snapshot_ids"])) == set(self.rows) - set(kept)
            assert run.file_count == len(deleted)
        head = self.rows[self.table.head()]
        self.table.append([10**6])
        assert self.table.rows()[self.table.head()] == [*head, 10**6]
