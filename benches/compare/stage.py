"""One table at one place, put back by hard links before each run and examined after it."""

import io
import json
import os
import shutil
import sqlite3
import subprocess
import tarfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import unquote

from components import ours, servers
from measure import Result
from workloads import Workload

from rig.servers import ACCESS_KEY, REGION, SECRET_KEY, free_ports, minio, running, status
from rig.stores import BUCKET, aws_client

TABLE = "events.page_views"
CATALOG = "local"
LATENCY_MS = 20
KEY = "production/events.db/page_views"


class Stage:
    """A table on local disk, in a SQLite catalog, which every tool can read."""

    def __init__(self, work: Path, workload: Workload, location: str = "") -> None:
        self.work = work
        self.size = workload.size
        self.folder = work / KEY
        self.location = location or f"file://{self.folder}"
        self.catalog = work / "catalog.db"
        self.pool = work / ("pool-remote" if workload.is_remote else "pool")
        self.storage: dict[str, str] = {}
        """Iceberg's storage properties."""
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(work),
            "CALVE_CACHE_DIR": str(work / "cache"),
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        generate = ["generate", workload.shape, str(workload.size), self.location, str(self.pool)]
        table = json.loads(subprocess.check_output([str(ours("calve-bench")), *generate]))
        self.version: str = table["version"]
        self.retain_last: int = table["retain_last"]
        self.garbage: set[str] = set(table["garbage"])
        self.newest: list[str] = table["newest"]
        """The manifests that the retained commits wrote, or the last two."""
        self.cache = work / "cache"
        self.warm_cache: Path | None = None
        self.files = self.garbage | set(table["metadata"])
        self._present: set[str] | None = None

    def reset(self, with_data: bool = True) -> None:
        """Puts back what the last run deleted. A run that only plans needs no data files."""
        self._restore(with_data)
        shutil.rmtree(self.cache, ignore_errors=True)
        # In place, since a running Spark keeps the file open.
        with closing(sqlite3.connect(self.catalog)) as database, database:
            database.executescript(
                """drop table if exists iceberg_tables;
                   drop table if exists iceberg_namespace_properties;
                   create table iceberg_tables (catalog_name, table_namespace, table_name,
                       metadata_location, previous_metadata_location, iceberg_type);
                   create table iceberg_namespace_properties (catalog_name, namespace,
                       property_key, property_value);"""
            )
            row = [CATALOG, *TABLE.split("."), f"{self.location}/{self.version}", None, "TABLE"]
            database.execute("insert into iceberg_tables values (?, ?, ?, ?, ?, ?)", row)

    def examine(self, result: Result) -> None:
        """Compares what a run deleted with the garbage that the generator planted."""
        self._present = self._list()
        self.judge(result, self.files - self._present)

    def judge(self, result: Result, deleted: set[str]) -> None:
        if live := deleted - self.garbage:
            result.error = f"deleted {len(live):,} live files"
        elif result.is_finished:
            result.left = len(self.garbage - deleted)

    def count_requests(self, result: Result) -> None:
        """Only a remote table has any."""

    def _list(self) -> set[str]:
        return {f"{folder}/{name}" for folder, names in _walk(self.folder) for name in names}

    def _restore(self, with_data: bool) -> None:
        present = self._list() if self._present is None else self._present
        for name in present - self.files:
            os.unlink(f"{self.folder}/{name}")
        missing = {n for n in self.files - present if with_data or n.startswith("metadata/")}
        for folder in {name.rpartition("/")[0] for name in missing}:
            (self.folder / folder).mkdir(parents=True, exist_ok=True)
        root, pool = str(self.folder), str(self.pool)
        for name in missing:
            if name.startswith("metadata/"):
                os.link(pool + name.removeprefix("metadata"), f"{root}/{name}")
            else:
                os.mknod(f"{root}/{name}")
        self._present = present & self.files | missing


class RemoteStage(Stage):
    """A table on MinIO, behind a delay. It is uploaded once; MinIO's own files are then linked."""

    def __init__(self, work: Path, workload: Workload, direct: str, delayed: str) -> None:
        super().__init__(work, workload, f"s3://{BUCKET}/{KEY}")
        self.folder = work / "minio/data" / BUCKET / KEY
        self.storage = {
            "s3.endpoint": delayed,
            "s3.region": REGION,
            "s3.access-key-id": ACCESS_KEY,
            "s3.secret-access-key": SECRET_KEY,
            "s3.path-style-access": "true",
        }
        self.environment |= {"AWS_ENDPOINT_URL": delayed, "AWS_S3_ENDPOINT": delayed}
        self._log = work / "minio/requests.log"
        self._uploaded = self.pool / f"{workload.shape}-{workload.size}"
        if not self._uploaded.exists():
            self._upload(direct)

    def count_requests(self, result: Result) -> None:
        counts, read = Counter[str](), set[str]()
        for line in self._log.read_text().splitlines():
            method, target, keys = line.split()
            path, _, query = unquote(target).partition("?")
            counts["LIST" if "prefix=" in query else method] += 1
            if method == "GET" and path.endswith(".avro"):
                read.add(path)
                result.figures["avro_gets"] = result.figures.get("avro_gets", 0) + 1
            result.figures["most_keys"] = max(result.figures.get("most_keys", 0), int(keys))
        result.figures["avro_files"] = len(read)
        result.requests = dict(sorted(counts.items()))

    def examine(self, result: Result) -> None:
        # MinIO goes on with the deletes of a tool that was stopped.
        before = None
        while result.is_over and before != (before := self._list()):
            time.sleep(2)
        super().examine(result)

    def _list(self) -> set[str]:
        return {folder for folder, names in _walk(self.folder) if "xl.meta" in names}

    def _restore(self, with_data: bool) -> None:
        if self._present != self.files:
            shutil.rmtree(self.folder, ignore_errors=True)
            self.folder.parent.mkdir(parents=True, exist_ok=True)
            subprocess.run(["cp", "--archive", "--link", self._uploaded, self.folder], check=True)
            self._present = self.files
        self._log.write_text("")

    def _upload(self, endpoint: str) -> None:
        (self.work / "minio/data" / BUCKET).mkdir(exist_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
            for name in self.files:
                folder, _, rest = name.partition("/")
                body = (self.pool / rest).read_bytes() if folder == "metadata" else b""
                member = tarfile.TarInfo(f"{KEY}/{name}")
                member.size, member.mtime = len(body), int(time.time())
                tar.addfile(member, io.BytesIO(body))
        # MinIO unpacks this itself, which is much faster than a request for each file.
        unpack = {"snowball-auto-extract": "true"}
        aws_client("s3", endpoint).put_object(
            Bucket=BUCKET, Key="table.tar", Body=archive.getvalue(), Metadata=unpack
        )
        if self._list() != self.files:
            raise RuntimeError("MinIO does not hold the files that were uploaded")
        self.folder.rename(self._uploaded)


@contextmanager
def staged(work: Path, workload: Workload) -> Iterator[Stage]:
    if not workload.is_remote:
        yield Stage(work, workload)
        return
    servers()
    home = work / "minio"
    (home / "data" / BUCKET).mkdir(parents=True, exist_ok=True)
    with minio(home) as direct:
        (port,) = free_ports(1)
        delayed, upstream = f"http://127.0.0.1:{port}", direct.rpartition(":")[2]
        delay = [ours("calve-bench"), "delay", port, upstream, LATENCY_MS, "requests.log"]
        with running(delay, home, lambda: status(f"{delayed}/minio/health/live") == 200):
            yield RemoteStage(work, workload, direct, delayed)


def _walk(root: Path) -> Iterable[tuple[str, list[str]]]:
    start = len(str(root)) + 1
    return ((folder[start:], names) for folder, _, names in os.walk(root))
