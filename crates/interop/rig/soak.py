"""Tables of every awkward kind, with writers that keep their size level and know their rows."""

import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from rig.catalogs import Sqlite
from rig.java import JavaTable, Json
from rig.stores import S3

TEST_KMS = {"encryption.kms-impl": "org.apache.iceberg.encryption.UnitestKMS"}
KEY_FILE = f"keyA={b'0123456789012345'.hex()}\n"
KEPT_ROWS = 6


def sizes_below(folder: Path) -> dict[str, int]:
    return {str(path): path.stat().st_size for path in folder.rglob("*") if path.is_file()}


@dataclass
class Written:
    """A table, and the rows that it must have."""

    java: JavaTable
    delete: str = "Writes.overwrite"
    # What its writer does besides appending and deleting.
    more: Callable[["Written"], object] = lambda _: None
    summary: Json = field(default_factory=dict)
    # Whether calve may free its garbage.
    levels_off: bool = True
    rows: list[int] = field(default_factory=list)
    # The rows of each snapshot that must never expire.
    tags: dict[int, list[int]] = field(default_factory=dict)
    last_id: int = 0
    twin: "Written | None" = None
    # Rows in another table's file, which this table never deletes.
    borrowed: list[int] = field(default_factory=list)
    # Files that no snapshot references, and that must stay all the same.
    bystanders: list[Path] = field(default_factory=list)
    # The bucket of a table that is not on local disk.
    bucket: S3 | None = None

    @property
    def name(self) -> str:
        return str(self.java.where["name"])

    @property
    def folder(self) -> Path:
        return Path(self.java.where["location"].removeprefix("file:"))

    def put(self, name: str, content: bytes) -> None:
        if self.bucket:
            self.bucket.put(f"{self.java.where['location']}/{name}", content)
        else:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(content)

    def sizes(self) -> dict[str, int]:
        """The size of every file in the table's location, by its whole path."""
        if not self.bucket:
            return sizes_below(self.folder)
        prefix = self.java.where["location"].removeprefix(f"{self.bucket.root}/")
        listing = self.bucket.client.list_objects_v2(Bucket=self.bucket.bucket, Prefix=f"{prefix}/")
        assert not listing["IsTruncated"]
        return {f"{self.bucket.root}/{it['Key']}": it["Size"] for it in listing["Contents"]}

    def has(self, name: str) -> bool:
        return (
            f"{self.java.where['location'] if self.bucket else self.folder}/{name}" in self.sizes()
        )

    def append(self, count: int = 1) -> None:
        ids = list(range(self.last_id + 1, self.last_id + 1 + count))
        self.java("Writes.append", ids=ids, fast=True, summary=self.summary)
        self.rows, self.last_id = self.rows + ids, ids[-1]

    def write(self) -> None:
        self.append(KEPT_ROWS if not self.rows else 2)
        if len(self.rows) > KEPT_ROWS:
            self.java(self.delete, ids=self.rows[:-KEPT_ROWS], summary=self.summary)
            self.rows = self.rows[-KEPT_ROWS:]
        self.more(self)

    def check_files(self) -> None:
        needed = [it.removeprefix("file:") for it in self.java.reachable()]
        exists = self.sizes().__contains__ if self.bucket else os.path.exists
        lost = [it for it in needed + list(map(str, self.bystanders)) if not exists(it)]
        assert lost == [], self.name

    def check_rows(self) -> None:
        expected = {**self.tags, self.java.head(): self.borrowed + self.rows}
        assert self.java.rows(snapshots=list(expected)) == expected, self.name
        if self.twin:
            self.twin.check_rows()


@dataclass
class PaimonView(Written):
    """Paimon writes the table and its Iceberg view, and points the catalog to the view."""

    catalog: Sqlite | None = None

    def paimon(self, command: str, **arguments: Any) -> Any:
        warehouse = str(self.folder.parent.parent)
        return self.java.java.call(f"Paimon.{command}", warehouse=warehouse, **arguments)

    def append(self, count: int = 1) -> None:
        self.last_id += 1
        if self.last_id == 1:
            self.paimon("create", options={"metadata.iceberg.storage": "table-location"})
        self.paimon("write", ids=[self.last_id], overwrite=True)
        self.rows, file = [self.last_id], f"{self.folder}/metadata/v{self.last_id}.metadata.json"
        if self.last_id == 1:
            self.java("Tables.register", metadata_file=file)
        assert self.catalog
        self.catalog.point(self.name, file)

    def check_rows(self) -> None:
        super().check_rows()
        assert self.paimon("read") == {str(it): [it] for it in range(1, self.last_id + 1)}


def borrow_once(lender: Written, table: Written) -> None:
    if not table.borrowed:
        table.java("Writes.borrow", source={"table": lender.java.where})
        table.borrowed = list(lender.rows)


def leave_once(table: Written) -> None:
    """Leaves what other programs keep in a table's location."""
    if table.bystanders:
        return
    version = Path(table.java.metadata()["metadata-file"])
    names = ["_checkpoints/offsets", "exports/report.csv", "data/from-a-fast-clock.parquet"]
    for name in names:
        table.put(name, b"x")
    os.utime(table.folder / names[-1], (time.time() + 86_400,) * 2)
    table.put("../h08_outside/file.parquet", b"x")
    (table.folder / "data/link").symlink_to("../../h08_outside")
    table.put("metadata/version-hint.text", version.name.encode())
    names += ["data/link/file.parquet", "metadata/version-hint.text"]
    table.bystanders = [version, *(table.folder / name for name in names)]


def keep_data_files(table: Written, below: str = "") -> None:
    """The data files are someone else's too, and must outlast their snapshots."""
    files = (
        it for it in table.java.reachable() if it.startswith(below) and it.endswith(".parquet")
    )
    table.bystanders = list({*table.bystanders, *map(Path, files)})


def pause_stream(table: Written) -> None:
    """The writer commits no more checkpoints, and will look for its last one."""
    if table.summary:
        table.tags[table.java.head()], table.summary = list(table.rows), {}


def move_data_path(table: Written) -> None:
    """The files in the earlier data path are no longer the table's to delete."""
    path = f"{table.folder}_data_{table.last_id}"
    keep_data_files(table, below=f"{table.folder}_data_")
    table.java("Edits.setProperties", properties={"write.data.path": path})


def tag_once(table: Written) -> None:
    if not table.tags:
        table.tags[table.java.head()] = list(table.rows)
        for kind in ("tag", "branch"):
            table.java("Edits.createRef", type=kind, name=f"old-{kind}", snapshot=table.java.head())


def roll_back(table: Written) -> None:
    head = table.java.head()
    table.java("Writes.overwrite", ids=table.rows[:1])
    table.java("Edits.setCurrent", snapshot=head)
    table.java("Writes.append", ids=[0], stage=True)


def add_back(table: Written) -> None:
    ids = [table.last_id + 1]
    table.append()
    with_file = table.java.head()
    table.java("Writes.overwrite", ids=ids)
    table.java("Writes.addBack", snapshot=with_file)


def add_statistics(table: Written) -> None:
    for command in ("Edits.statistics", "Edits.partitionStatistics"):
        table.java(command, snapshot=table.java.head())


def register_once(table: Written) -> None:
    """The second name stays on the first snapshot, and needs its files."""
    if table.twin is None:
        twin = replace(table.java, where={**table.java.where, "name": f"{table.name}_backup"})
        twin("Tables.register", metadata_file=table.java.metadata()["metadata-file"])
        table.twin = Written(twin, rows=list(table.rows))


def miscount(table: Written) -> None:
    file = Path(table.java.metadata()["metadata-file"])
    metadata = json.loads(file.read_text())
    summary = metadata["snapshots"][-1]["summary"]
    summary["total-data-files"] = str(int(summary["total-data-files"]) + 1)
    file.write_text(json.dumps(metadata))


def every_kind(
    new: Callable[..., JavaTable],
    namespace: str,
    folder: Path,
    catalog: Sqlite,
    buckets: tuple[S3, S3],
) -> list[Written]:
    """`new` describes a table of `catalog`. The second of the `buckets` is versioned.

    Each name begins with a hazard of docs/safety.md.
    """

    def make(
        name: str,
        at: str = "",
        version: int = 2,
        properties: Json | None = None,
        where: Json | None = None,
        **more: Any,
    ) -> Written:
        table = new(name=f"{namespace}.{name}", location=at or f"{folder}/{name}", **(where or {}))
        short_log = {"write.metadata.previous-versions-max": 3, "commit.retry.num-retries": 50}
        table.create(version, name.startswith(("h07", "h11")), short_log | (properties or {}))
        return Written(table, **more)

    (folder / "h35_mirror/_delta_log").mkdir(parents=True)
    (folder / "h35_mirror/_delta_log/00000000000000000000.json").write_text("{}")
    hashed = {"write.object-storage.enabled": "true", "write.data.path": f"{folder}/h04_data"}
    flink = {
        "flink.job-id": "j",
        "flink.operator-id": "o",
        "flink.max-committed-checkpoint-id": "1",
    }
    lender, (plain, versioned) = make("h03_lender"), buckets
    paimon = new(name=f"{namespace}.h35_paimon", location=f"{folder}/paimon/db.db/t")
    return [
        make("h01_first", f"{folder}/h01", delete="Writes.deletePositions"),
        make("h01_second", f"{folder}/h01"),
        make("h02_outer", f"{folder}/h02"),
        make("h02_inner", f"{folder}/h02/inner"),
        make("h02_similar", f"{folder}/h02_old", version=1),
        lender,
        make("h03_borrower", more=partial(borrow_once, lender), last_id=1000),
        make(
            "h03_no_gc", properties={"gc.enabled": "false"}, more=keep_data_files, levels_off=False
        ),
        make("h04_data_path", properties=hashed),
        make("h05_scheme", f"file:{folder}/h05", delete="Writes.deleteEqual"),
        make("h06_slashes", f"{folder}//h06/"),
        make("h07_escapes", f"{folder}/h07 ts=10%3A00+é"),
        make("h08_bystanders", more=leave_once),
        make("h09_added_back", more=add_back),
        make("h10_rolled_back", more=roll_back),
        make("h11_statistics", more=add_statistics),
        make("h12_vectors", version=3, delete="Writes.deletePositions"),
        make("h14_encrypted", "", 3, {"encryption.key-id": "keyA"}, {"kms": TEST_KMS}),
        make("h15_refs", more=tag_once),
        make("h21_flink", summary=flink),
        make("h21_paused", summary=flink, more=pause_stream, levels_off=False),
        make("h22_grace"),
        make("h26_bucket", plain.new_location(), bucket=plain),
        make("h30_gzip", properties={"write.metadata.compression-codec": "gzip"}),
        make("h35_mirror", more=keep_data_files, levels_off=False),
        PaimonView(paimon, levels_off=False, catalog=catalog),
        make("h36_registered_twice", more=register_once, levels_off=False),
        make("h40_moved_data_path", more=move_data_path, levels_off=False),
        make("h41_miscounted", more=miscount),
        make("h42_versioned", versioned.new_location(), bucket=versioned),
    ]
