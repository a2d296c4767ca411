"""Real Hive metastores on Derby, and a Kerberos realm for one."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self
from unittest.mock import patch
from xml.sax.saxutils import escape

from hive_metastore import ThriftHiveMetastore, ttypes
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.transport import THttpClient, TSocket, TTransport

from rig.java import JavaTable
from rig.paths import INTEROP, installed
from rig.relay import Filter, relay
from rig.servers import SECRET_KEY, free_ports, running

JAVA = ("java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx1g")
PACKAGE = "org.apache.hadoop.hive.metastore"
REALM = "CALVE.TEST"
LOGGING = """rootLogger.level=warn
rootLogger.appenderRef.out.ref=out
appender.out.type=Console
appender.out.name=out
"""

Rule = Callable[[str], str | None]
"""Sees the name of each method that is called. It may say to lose the "request" or the "reply"."""


def archive(version: str) -> Path:
    return installed(f"hive/apache-hive-metastore-{version}-bin")


def class_path(version: str) -> str:
    if version == "2.3.10":
        spark = find_spec("pyspark")
        assert spark and spark.origin
        return f"{Path(spark.origin).parent}/jars/*"
    hadoop = sorted(installed("jars").glob("hadoop-client-*.jar"))
    return ":".join(map(str, [*hadoop, archive(version) / "lib/*", installed("hive/lib") / "*"]))


def empty_database(version: str) -> Path:
    """It is made once, from Hive's own script."""
    database = installed("hive") / f"database-{version}"
    if not database.exists():
        release, schema = ("4.0.1", "4.0.0") if version == "4.0.1" else ("3.1.3", "3.1.0")
        script = (
            archive(release) / f"scripts/metastore/upgrade/derby/hive-schema-{schema}.derby.sql"
        )
        with tempfile.TemporaryDirectory(dir=database.parent) as scratch:
            program = [*JAVA, "-cp", class_path(version), INTEROP / "java/HiveSchema.java", script]
            subprocess.run(list(map(str, program)), cwd=scratch, check=True)
            Path(scratch, "db").rename(database)
    return database


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Front:
    """A port on loopback that leads to a metastore. Assign `rule` to interfere."""

    def __init__(self, connect: Callable[[], socket.socket]) -> None:
        self.rule: Rule = lambda _: None
        self.calls: list[str] = []
        self._connect = connect
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self.uri = f"thrift://127.0.0.1:{self.port}"

    def __enter__(self) -> Self:
        arguments = (self._listener, self._connect, self._filters)
        threading.Thread(target=relay, args=arguments, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _filters(self) -> tuple[Filter, Filter]:
        lost = None

        def request(piece: bytes) -> bytes | None:
            nonlocal lost
            if piece.startswith(b"\x80\x01\x00\x01"):
                method = piece[8 : 8 + int.from_bytes(piece[4:8])].decode()
                self.calls.append(method)
                lost = self.rule(method)
            return None if lost == "request" else piece

        return request, lambda piece: None if lost == "reply" else piece


@dataclass(frozen=True)
class Metastore:
    version: str
    port: int
    is_http: bool

    @property
    def uri(self) -> str:
        return f"{'http' if self.is_http else 'thrift'}://127.0.0.1:{self.port}"

    def front(self) -> Front:
        return Front(lambda: socket.create_connection(("127.0.0.1", self.port)))

    def call(self, method: str, *arguments: Any) -> Any:
        """Through the client that Thrift has generated for pyiceberg."""
        if self.is_http:
            transport = THttpClient.THttpClient(f"{self.uri}/metastore")
            transport.setCustomHeaders({"x-actor-username": "tester"})
        else:
            transport = TTransport.TBufferedTransport(TSocket.TSocket("127.0.0.1", self.port))
        transport.open()
        try:
            return getattr(ThriftHiveMetastore.Client(TBinaryProtocol(transport)), method)(
                *arguments
            )
        finally:
            transport.close()

    def table(self, name: str) -> Any:
        return self.call("get_table_req", ttypes.GetTableRequest(*name.split("."))).table

    def create(self, name: str, location: str, **parameters: str) -> None:
        """An external table of any format."""
        self.call("create_table", self._entry(name, location, parameters))

    def _entry(self, name: str, location: str | None, parameters: dict[str, str]) -> Any:
        database, table = name.split(".")
        if database not in self.call("get_all_databases"):
            self.call("create_database", ttypes.Database(database))
        columns = [ttypes.FieldSchema("id", "bigint", "the key")]
        serializer = ttypes.SerDeInfo(serializationLib="a.SerDe", parameters={"kept": "yes"})
        storage = ttypes.StorageDescriptor(columns, location, serdeInfo=serializer)
        entry = ttypes.Table(table, database, "etl", sd=storage, tableType="EXTERNAL_TABLE")
        entry.parameters = {"EXTERNAL": "TRUE", **parameters}
        entry.ownerType = ttypes.PrincipalType.ROLE
        return entry

    def create_partitioned(self, name: str, partitions: list[str], **parameters: str) -> None:
        """A table in the warehouse folder, with a partition at each of these locations."""
        entry = self._entry(name, None, parameters)
        entry.partitionKeys = [ttypes.FieldSchema("day", "string")]
        self.call("create_table", entry)
        rows = []
        for day, location in enumerate(partitions):
            storage = copy(entry.sd)
            storage.location = location
            values = [f"{day:05} 0:00/é"]
            rows.append(ttypes.Partition(values, entry.dbName, entry.tableName, sd=storage))
        self.call("add_partitions", rows)

    def register(self, name: str, table: JavaTable, **parameters: str) -> None:
        pointer = {"table_type": "iceberg", "metadata_location": table.metadata()["metadata-file"]}
        self.create(name, table.location(), **pointer, **parameters)

    def pointer(self, name: str) -> str:
        return str(self.table(name).parameters["metadata_location"])

    def lock(self, name: str) -> int:
        part = ttypes.LockComponent(
            ttypes.LockType.EXCLUSIVE, ttypes.LockLevel.TABLE, *name.split(".")
        )
        request = ttypes.LockRequest([part], user="etl", hostname="worker-7", agentInfo="nightly")
        return int(self.call("lock", request).lockid)

    def unlock(self, id: int) -> None:
        self.call("unlock", ttypes.UnlockRequest(id))

    def locks(self, name: str) -> list[int]:
        found = self.call("show_locks", ttypes.ShowLocksRequest(*name.split("."))).locks
        return [lock.lockid for lock in found or []]


def write_site(file: Path, settings: Mapping[str, object]) -> None:
    rows = (
        f"<property><name>{name}</name><value>{escape(str(value))}</value></property>"
        for name, value in settings.items()
    )
    file.write_text(f"<configuration>{''.join(rows)}</configuration>")


@contextmanager
def metastore(
    version: str, directory: Path, more: Mapping[str, object] = {}, options: tuple[str, ...] = ()
) -> Iterator[Metastore]:
    """The database in `directory` is used again if there is one."""
    (port,) = free_ports(1)
    if not (directory / "db").exists():
        shutil.copytree(empty_database(version), directory / "db")
    settings = {
        "javax.jdo.option.ConnectionURL": "jdbc:derby:db",
        "hive.metastore.warehouse.dir": (directory / "warehouse").as_uri(),
        "hive.metastore.schema.verification": "false",
        "datanucleus.connectionPoolingType": "HikariCP",
        "metastore.expression.proxy": f"{PACKAGE}.DefaultPartitionExpressionProxy",
        "metastore.task.threads.always": f"{PACKAGE}.events.EventCleanerTask",
        "metastore.thrift.bind.host": "127.0.0.1",
        **more,
    }
    for site in ("hive", "metastore", "core"):
        write_site(directory / f"{site}-site.xml", settings)
    (directory / "log4j2.properties").write_text(LOGGING)
    command = [
        *(*JAVA, *options, "-Dlog4j.configurationFile=log4j2.properties"),
        *("-cp", f".:{class_path(version)}"),
        *(f"{PACKAGE}.HiveMetaStore", "-p", str(port)),
    ]
    is_http = more.get("metastore.server.thrift.transport.mode") == "http"
    if version == "4.0.1" and not is_http:
        with running(command, directory, lambda: is_listening(port), stop=signal.SIGTERM):
            yield Metastore(version, port, is_http)
        return

    # These listen on every interface, so they get a network of their own.
    with ExitStack() as stack:
        path = f"{stack.enter_context(tempfile.TemporaryDirectory())}/socket"
        alone = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child"]
        command = [*alone, sys.executable, str(INTEROP / "rig/relay.py"), path, str(port), *command]

        def connect() -> socket.socket:
            connection = socket.socket(socket.AF_UNIX)
            connection.connect(path)
            return connection

        def answers() -> bool:
            try:
                return bool(server.call("get_all_databases"))
            except (OSError, TTransport.TTransportException):
                return False

        server = Metastore(version, stack.enter_context(Front(connect)).port, is_http)
        stack.enter_context(running(command, directory, answers))
        yield server


@dataclass(frozen=True)
class Realm:
    """It has the principals `hive/localhost` and `etl`, each with a keytab of that first name."""

    directory: Path

    @property
    def environment(self) -> dict[str, str]:
        return {
            "KRB5_CONFIG": str(self.directory / "krb5.conf"),
            "KRB5_KDC_PROFILE": str(self.directory / "krb5.conf"),
            "KRB5CCNAME": str(self.directory / "tickets"),
        }

    def run(self, program: str, *arguments: str) -> None:
        command = [str(installed(f"databases/{program}")), *arguments]
        environment = {**os.environ, **self.environment}
        subprocess.run(
            command, cwd=self.directory, env=environment, check=True, capture_output=True
        )


@contextmanager
def kerberos(directory: Path) -> Iterator[Realm]:
    (port,), realm = free_ports(1), Realm(directory)
    (directory / "krb5.conf").write_text(f"""[libdefaults]
default_realm = {REALM}
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
qualify_shortname = ""
udp_preference_limit = 1
[realms]
{REALM} = {{
    kdc = 127.0.0.1:{port}
    kdc_listen = 127.0.0.1:{port}
    kdc_tcp_listen = 127.0.0.1:{port}
    database_name = {directory}/principals
    key_stash_file = {directory}/stash
}}
""")
    realm.run("sbin/kdb5_util", "create", "-s", "-P", SECRET_KEY)
    for principal in ("hive/localhost", "etl"):
        realm.run("sbin/kadmin.local", "addprinc", "-randkey", principal)
        realm.run(
            "sbin/kadmin.local", "ktadd", "-k", f"{principal.split('/')[0]}.keytab", principal
        )
    command = [installed("databases/sbin/krb5kdc"), "-n"]
    with running(command, directory, lambda: is_listening(port), realm.environment):
        yield realm


@contextmanager
def pyiceberg_on_any_version() -> Iterator[None]:
    """Lets pyiceberg talk to any version. It uses a call that Hive 4 has dropped."""

    def get_table(client: Any, dbname: str, tbl_name: str) -> Any:
        return client.get_table_req(ttypes.GetTableRequest(dbname, tbl_name)).table

    with patch.object(ThriftHiveMetastore.Client, "get_table", get_table):
        yield
