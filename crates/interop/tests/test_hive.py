"""Real Hive metastores. `-m ""` adds the versions and transports that CI leaves out."""

import json
import os
import signal
import subprocess
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from rig import hive
from rig.calve import await_stop, properties
from rig.catalogs import new_name
from rig.checks import EXPIRE_ALL, Before, intents, write_with_java, write_with_pyiceberg
from rig.engines import PyTable
from rig.servers import SECRET_KEY, free_ports

ALTER = "alter_table_with_environment_context"
QUICK = {"commit.status-check.num-retries": 1, "commit.status-check.min-wait-ms": 10}
# Hive 3.1 is the one that ignores the expected pointer.
VERSIONS = ["3.1.3", *(pytest.param(it, marks=pytest.mark.slow) for it in ("2.3.10", "4.0.1"))]


@pytest.fixture(scope="module", params=VERSIONS)
def metastore(request, tmp_path_factory):
    with hive.metastore(request.param, tmp_path_factory.mktemp("hive")) as server:
        yield server


class Registered:
    """A table that Java wrote through SQLite, and that the metastore has taken over."""

    def __init__(self, metastore, java, sqlite, disk, **parameters):
        self.metastore, self.sqlite = metastore, sqlite
        self.java = sqlite.table(java, disk).create(properties=QUICK)
        self.name = self.java.where["name"]
        self.kept = write_with_java(self.java)
        self.before = Before.of(self.java, disk)
        metastore.register(self.name, self.java, **parameters)

    def follow(self):
        self.sqlite.point(self.name, self.metastore.pointer(self.name))
        assert self.metastore.locks(self.name) == []
        return self.before

    def append_meanwhile(self):
        """Commits as a writer does that takes no lock."""
        self.java.append([100])
        entry = self.metastore.table(self.name)
        entry.parameters["metadata_location"] = self.java.metadata()["metadata-file"]
        self.metastore.call("alter_table", *self.name.split("."), entry)
        return self.java.head()


@pytest.fixture
def table(metastore, java, sqlite, disk):
    return Registered(metastore, java, sqlite, disk, team="sales")


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_an_expiry_takes_the_lock_and_keeps_every_other_field(metastore, table, calve):
    old, (closed,) = metastore.table(table.name), free_ports(1)
    with metastore.front() as front:
        uris = f"thrift://127.0.0.1:{closed},{front.uri}"
        (calve.home / ".pyiceberg.yaml").write_text(
            f"catalog:\n  prod:\n    type: hive\n    uri: {uris}"
        )
        run = calve("expire", table.name.upper(), "--catalog", "prod", *EXPIRE_ALL)

    commit = front.calls[front.calls.index("lock") :]
    assert commit[:5] == ["lock", "get_table_req", "heartbeat", ALTER, "unlock"]
    new = metastore.table(table.name)
    assert new.parameters["previous_metadata_location"] == old.parameters["metadata_location"]
    assert (new.parameters["team"], new.parameters["snapshot-count"]) == ("sales", "2")
    new.parameters = old.parameters
    assert new == old
    assert run.json["warnings"] == []
    table.follow().assert_expired(table.kept, run)


def test_a_held_lock_names_its_holder_and_is_waited_for(metastore, table, calve):
    held, target = metastore.lock(table.name), [table.name, "--catalog", metastore.uri, *EXPIRE_ALL]

    run = calve("expire", *target, "--property=iceberg.hive.lock-timeout-ms=300", exits=1)
    assert f"etl on worker-7 (lock {held}, agent nightly)" in run.json["error"]["message"]
    assert metastore.locks(table.name) == [held]
    table.before.assert_unchanged()

    with calve.start("expire", *target) as waiting:
        wait_for(lambda: len(metastore.locks(table.name)) == 2)
        head = table.append_meanwhile()
        metastore.unlock(held)
        assert waiting.wait() == 0
    table.follow()
    assert table.java.rows()[head][-1] == 100


@pytest.mark.parametrize("signals", [[signal.SIGHUP], [signal.SIGTERM, signal.SIGINT]])
@pytest.mark.parametrize("moment", ["lock", "check_lock", "heartbeat", ALTER])
def test_a_signal_leaves_no_lock(signals, moment, metastore, table, calve):
    held = metastore.lock(table.name) if moment == "check_lock" else None

    def interrupt(method):
        while method == moment and pending:
            process.send_signal(pending.pop())
            if len(pending) == len(signals) - 1:
                await_stop(process)
            time.sleep(0.2)

    with metastore.front() as front:
        pending, front.rule = list(signals), interrupt
        with calve.start("expire", table.name, "--catalog", front.uri, *EXPIRE_ALL) as process:
            assert process.wait(60) in (1, 4, 5)

    if held:
        metastore.unlock(held)
    assert table.follow().deleted() == set()
    assert (len(table.java.snapshot_ids()) == 2) == (moment == ALTER)


def test_the_lock_outlasts_a_slow_update(metastore, table, calve):
    held = []

    def stall(method):
        if method == ALTER:
            time.sleep(6.5)
            held.extend(metastore.locks(table.name))

    with metastore.front() as front:
        front.rule, impatient = stall, "--property=rest.client.socket-timeout-ms=1000"
        run = calve("expire", table.name, "--catalog", front.uri, impatient, *EXPIRE_ALL)

    assert len(held) == 1
    table.follow().assert_expired(table.kept, run)


def test_a_lock_that_timed_out_loses_no_commit(metastore, table, calve):
    heads = []

    def take_over(method):
        if method == "heartbeat" and not heads:
            metastore.unlock(*metastore.locks(table.name))
            heads.append(table.append_meanwhile())

    with metastore.front() as front:
        front.rule = take_over
        calve("expire", table.name, "--catalog", front.uri, *EXPIRE_ALL)

    table.follow()
    assert [table.java.head()] == heads


def test_the_expected_pointer_stops_an_update_where_the_server_checks_it(metastore, table, calve):
    heads = []
    with metastore.front() as front:
        front.rule = lambda it: (
            heads.append(table.append_meanwhile()) if it == ALTER and not heads else None
        )
        calve("expire", table.name, "--catalog", front.uri, *EXPIRE_ALL)

    table.follow()
    assert ([table.java.head()] == heads) == (metastore.version != "3.1.3")


def test_a_lost_reply_to_the_lock_request_leaves_no_lock(metastore, table, calve):
    with metastore.front() as front:
        front.rule = lambda it: "reply" if it == "lock" and front.calls.count(it) == 1 else None
        run = calve("expire", table.name, "--catalog", front.uri, *EXPIRE_ALL)

    table.follow().assert_expired(table.kept, run)


@pytest.mark.parametrize("lost", ["request", "reply"])
def test_an_update_without_an_answer_deletes_nothing(lost, metastore, table, calve, disk):
    def lose(method):
        if ALTER in front.calls and (lost, method) != ("request", "get_table_req"):
            return {ALTER: lost, "get_table_req": "request"}.get(method)

    with metastore.front() as front:
        front.rule, quickly = lose, "--property=retry.total-timeout-ms=200"
        calve("expire", table.name, "--catalog", front.uri, quickly, *EXPIRE_ALL, exits=5)

    assert front.calls.count(ALTER) == 1
    assert table.follow().deleted() == set() and intents(disk, table.before.location)
    calve("expire", table.name, "--catalog", metastore.uri, *EXPIRE_ALL)
    table.follow()
    assert table.java.snapshot_ids() == table.kept and table.before.deleted()


def test_other_formats_tables_keep_their_files_and_are_accounted_for(metastore, table, calve, disk):
    location, database = table.before.location, f"db{uuid.uuid4().hex}"
    for name in ("data/csv/part-0", "data/stray"):
        disk.put(f"{location}/{name}.parquet", b"rows")
    metastore.create(f"{database}.csv", f"file:{location}/data/csv")
    catalog, now = ["--catalog", metastore.uri], ["--older-than=0s", "--allow-recent", "--yes"]

    run = calve("orphans", table.name, *catalog, *now)
    assert run.file_count == 1 and f"{location}/data/csv/part-0.parquet" in disk.files(location)
    assert f"{database}.csv" in run.stdout
    assert "not an Iceberg table" in calve("usage", f"{database}.csv", *catalog, exits=1).output
    assert "no such table" in calve("usage", f"{database}.absent", *catalog, exits=1).output

    metastore.call("drop_table", *table.name.split("."), False)
    assert f"{database}.csv" in calve("warehouse", location, *catalog).stdout
    assert f"{database}.csv" in calve("purge", location, *catalog, *now, exits=3).output


@pytest.mark.parametrize("place", ["same location", "link to data", "same metadata"])
def test_another_entry_around_the_data_folder_loses_no_file(place, metastore, table, calve, disk):
    location, other = table.before.location, f"db{uuid.uuid4().hex}.other"
    theirs = {f"{location}/data/dt=1/000000_0.parquet", f"{location}/data/h.parquet"}
    for path in theirs:
        disk.put(path, b"rows")
    if place == "link to data":
        Path(f"{location}-link").symlink_to(f"{location}/data")
        metastore.create(other, f"file:{location}-link")
        theirs = disk.files(f"{location}/data")
    elif place == "same metadata":
        metastore.create(other, location, metadata_location=metastore.pointer(table.name))
        theirs = disk.files(location)
    else:
        metastore.create(other, f"file:{location}")
    data, target = disk.files(f"{location}/data"), [table.name, "--catalog", metastore.uri]

    calve("expire", *target, *EXPIRE_ALL)
    run = calve("orphans", *target, "--older-than=0s", "--allow-recent", "--yes")

    assert theirs <= disk.files(location) and other in run.stdout
    assert (disk.files(f"{location}/data") < data) == (place == "same location")
    for path in disk.files(location):
        os.utime(path, (time.time() - 10 * 86_400,) * 2)
    (account,) = calve("warehouse", location, *target[1:]).json["tables"]
    assert account["parts"]["orphans"]["count"] == 0


def test_a_partition_of_a_table_that_lies_elsewhere_loses_no_file(metastore, table, calve, disk):
    location, other = table.before.location, f"db{uuid.uuid4().hex}.other"
    theirs, stray = f"{location}/data/dt=1/000000_0.parquet", f"{location}/data/stray.parquet"
    for path in (theirs, stray):
        disk.put(path, b"rows")
    # More than one call returns, and the last one counts.
    elsewhere = [f"file:{location}-apart/{day}" for day in range(300)]
    metastore.create_partitioned(other, [*elsewhere, f"file:{location}/data/dt=1"])
    catalog, now = ["--catalog", metastore.uri], ["--older-than=0s", "--allow-recent"]
    try:
        assert other in calve("orphans", table.name, *catalog, *now, "--yes").stdout
        assert {theirs, stray} & disk.files(location) == {theirs}
        assert calve("orphans", table.name, *catalog, *now, "--ignore-table", other).file_count == 1

        metastore.call("drop_table", *table.name.split("."), False)
        purge = ["purge", location, *catalog, *now, "--allow-empty-catalog", "--yes"]
        assert other in calve(*purge, exits=3).output
    finally:
        metastore.call("drop_table", *other.split("."), False)


def test_a_purge_is_refused_within_another_formats_table(metastore, table, calve, disk):
    location, other = table.before.location, f"db{uuid.uuid4().hex}.other"
    metastore.create(other, f"file:{disk.root}")
    metastore.call("drop_table", *table.name.split("."), False)
    purge = ["purge", location, "--catalog", metastore.uri, "--allow-empty-catalog"]
    purge += ["--older-than=0s", "--allow-recent"]
    try:
        assert other in calve(*purge, "--yes", exits=3).output
        assert calve(*purge, "--ignore-table", other).file_count > 0
    finally:
        metastore.call("drop_table", *other.split("."), False)


def test_an_encrypted_tables_hash_is_never_left_stale(metastore, java, sqlite, disk, calve):
    table = Registered(metastore, java, sqlite, disk, metadata_hash="c2VhbA==")
    assert (
        "hash"
        in calve("expire", table.name, "--catalog", metastore.uri, *EXPIRE_ALL, exits=3).output
    )
    table.follow().assert_unchanged()


def test_pyiceberg_writes_before_and_after(metastore, calve, disk):
    table = PyTable.open("prod", {"uri": metastore.uri}, new_name())
    with hive.pyiceberg_on_any_version():
        kept = write_with_pyiceberg(table.create(f"file:{disk.new_location()}"))
        rows = table.rows()
        calve("maintain", table.name, "--catalog", metastore.uri, *EXPIRE_ALL)
        assert {id: table.rows()[id] for id in kept} == {id: rows[id] for id in kept}
        assert set(rows) & set(table.snapshot_ids()) == set(kept)
        table.append([100])


@pytest.fixture(scope="module")
def for_spark(metastore, tmp_path_factory):
    """Spark's client cannot talk to Hive 4, so it gets a Hive 2.3 instead."""
    if metastore.version != "4.0.1":
        yield metastore
        return
    with hive.metastore("2.3.10", tmp_path_factory.mktemp("hive")) as server:
        yield server


def test_spark_appends_while_calve_expires_merges_and_compacts(for_spark, spark, calve, disk):
    catalog, name, target = f"hms{for_spark.port}", new_name(), ["--catalog", for_spark.uri]
    settings = {"": "org.apache.iceberg.spark.SparkCatalog", ".type": "hive", ".uri": for_spark.uri}
    for key, value in {**settings, ".cache-enabled": "false"}.items():
        spark.conf.set(f"spark.sql.catalog.{catalog}{key}", value)
    spark.sql(f"CREATE NAMESPACE IF NOT EXISTS {catalog}.db")
    spark.sql(
        f"CREATE TABLE {catalog}.{name} (id bigint) PARTITIONED BY (bucket(2, id))"
        f" LOCATION '{disk.new_location()}' TBLPROPERTIES ('gc.enabled' = 'true',"
        " 'commit.retry.num-retries' = 50, 'commit.retry.max-wait-ms' = 500)"
    )
    done, written = threading.Event(), []

    def append():
        while not done.is_set():
            spark.sql(f"INSERT INTO {catalog}.{name} VALUES ({len(written)})")
            written.append(len(written))

    with ThreadPoolExecutor() as pool:
        writer, commits = pool.submit(append), 0
        try:
            while commits < 12 and not writer.done():
                # Spark reads the head that it commits on, so a few snapshots stay.
                expiry = ["expire", "--older-than=0s", "--retain-last=8"]
                for command in (["merge-manifests"], ["compact", "--min-files=2"], expiry):
                    result = calve(command[0], name, *target, *command[1:], "--yes").json
                    commits += bool(result.get("snapshot_id") or result.get("expired_snapshot_ids"))
        finally:
            done.set()
        writer.result()

    assert sorted(row.id for row in spark.table(f"{catalog}.{name}").collect()) == written
    spark.sql(f"INSERT INTO {catalog}.{name} VALUES (-1)")
    calve("merge-manifests", name, *target, "--yes")
    calve("expire", name, *target, *EXPIRE_ALL)
    calve("verify", name, *target)

    # A commit of Java's that changes nothing else shows what Java would have written.
    def parameters():
        found = for_spark.table(name).parameters
        fixed = {k: v for k, v in found.items() if not k.endswith(("location", "DdlTime", "probe"))}
        return {k: json.loads(v) if v.startswith("{") else v for k, v in fixed.items()}

    by_calve = parameters()
    spark.sql(f"ALTER TABLE {catalog}.{name} SET TBLPROPERTIES ('probe' = '1')")
    assert by_calve == parameters()


@contextmanager
def secured(directory, java, sqlite, disk, settings, options=()):
    """A table in a Hive 4 that was then restarted with `settings`."""
    with hive.metastore("4.0.1", directory) as server:
        table = Registered(server, java, sqlite, disk)
    with hive.metastore("4.0.1", directory, settings, options) as server:
        yield table.name, server


def assert_expires(calve, name, uri, settings):
    run = calve("expire", name, "--catalog", uri, *properties(settings), *EXPIRE_ALL)
    assert run.json["status"] == "done" and run.file_count > 0
    calve("verify", name, "--catalog", uri, *properties(settings))


def keystore(authority, directory):
    folder, file = Path(authority[0]).parent, directory / "server.p12"
    export = f"openssl pkcs12 -export -in server.pem -inkey server.key -out {file}"
    subprocess.run([*export.split(), "-passout", f"pass:{SECRET_KEY}"], cwd=folder, check=True)
    return {"metastore.use.SSL": "true", "metastore.keystore.path": file} | {
        "metastore.keystore.password": SECRET_KEY
    }


@pytest.mark.parametrize(
    "protection",
    [
        "privacy",
        *(pytest.param(it, marks=pytest.mark.slow) for it in ("integrity", "authentication")),
    ],
)
def test_kerberos_within_tls(protection, java, sqlite, disk, calve, authority, tmp_path):
    (tmp_path / "kdc").mkdir()
    with hive.kerberos(tmp_path / "kdc") as realm:
        server = {
            **keystore(authority, tmp_path),
            "metastore.sasl.enabled": "true",
            "metastore.kerberos.principal": f"hive/localhost@{hive.REALM}",
            "metastore.kerberos.keytab.file": realm.directory / "hive.keytab",
            "hadoop.security.authentication": "kerberos",
            "hadoop.rpc.protection": protection,
        }
        options = (f"-Djava.security.krb5.conf={realm.directory}/krb5.conf",)
        with secured(tmp_path, java, sqlite, disk, server, options) as (name, metastore):
            calve.environment |= realm.environment
            uri, tls = f"thrift://localhost:{metastore.port}", {"hive.metastore.use.SSL": "true"}
            trusted = {**tls, "ssl.cabundle": authority[0]}
            login = {**trusted, "hive.kerberos-authentication": "true"}
            for settings, exits, hint in [
                ({}, 1, "hive.metastore.use.ssl"),
                (tls, 2, "ssl.cabundle"),
                (trusted, 1, "hive.kerberos-authentication"),
                (login, 1, "kinit"),
            ]:
                run = calve("usage", name, "--catalog", uri, *properties(settings), exits=exits)
                assert hint in run.json["error"]["hint"]

            realm.run("bin/kinit", "-kt", "etl.keytab", "etl")
            calve("usage", name, "--catalog", uri, *properties(login))
            (realm.directory / "tickets").unlink()
            calve.environment["KRB5_CLIENT_KTNAME"] = str(realm.directory / "etl.keytab")
            principal = {"hive.metastore.kerberos.principal": f"hive/_HOST@{hive.REALM}"}
            assert_expires(
                calve, name, uri, {**trusted, "hive.metastore.sasl.enabled": "true", **principal}
            )


@pytest.mark.slow
def test_a_low_limit_on_partition_requests_stops_nothing(java, sqlite, disk, calve, tmp_path):
    with hive.metastore("4.0.1", tmp_path, {"metastore.limit.partition.request": 10}) as metastore:
        table = Registered(metastore, java, sqlite, disk)
        location = table.before.location
        disk.put(f"{location}/data/24/000000_0.parquet", b"rows")
        metastore.create_partitioned("h.t", [f"file:{location}/data/{day}" for day in range(25)])
        target = [table.name, "--catalog", metastore.uri, "--older-than=0s", "--allow-recent"]
        assert [it["code"] for it in calve("orphans", *target).json["kept"]] == ["other_table"]


@pytest.mark.slow
def test_http(java, sqlite, disk, calve, tmp_path):
    with hive.metastore(
        "4.0.1", tmp_path, {"metastore.server.thrift.transport.mode": "http"}
    ) as server:
        table = Registered(server, java, sqlite, disk)
        assert_expires(calve, table.name, server.uri, {"type": "hive"})
        table.follow().assert_expired(table.kept)


@pytest.mark.slow
def test_frames_and_a_second_catalog(java, sqlite, disk, calve, tmp_path):
    framed = {"hive.metastore.thrift.framed.transport.enabled": "true"}
    with hive.metastore("4.0.1", tmp_path) as server:
        table = Registered(server, java, sqlite, disk)
        entry = server.table(table.name)
        entry.catName, entry.id = "other", None
        server.call("drop_table", *table.name.split("."), False)
        place = hive.ttypes.Catalog("other", "", (tmp_path / "other").as_uri())
        server.call("create_catalog", hive.ttypes.CreateCatalogRequest(place))
        server.call("create_database", hive.ttypes.Database("db", catalogName="other"))
        server.call("create_table", entry)
    with hive.metastore("4.0.1", tmp_path, framed) as server:
        settings = {**framed, "metastore.catalog.default": "other"}
        calve("usage", table.name, "--catalog", server.uri, *properties(framed), exits=1)
        calve("usage", "db.*", "--catalog", server.uri, *properties(settings))
        assert_expires(calve, table.name, server.uri, settings)
