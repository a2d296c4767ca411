"""`maintain` night after night, beside writers and faults. `-m slow` runs 30 nights on 300 tables.

calve reaches Java's REST servlet and MinIO through proxies, which inject some of the faults.
A night is one run. Its cutoffs are the time at which the night before last began.
"""

import json
import random
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from itertools import takewhile
from pathlib import Path

import pytest

from rig.calve import properties
from rig.proxy import Proxy, Response, pass_through
from rig.soak import KEY_FILE, every_kind, sizes_below
from rig.stores import S3

# Nights 0 and 4 have no time limit, and set that of the later ones. Nor has the last night one.
SHARE_OF_THE_TIME = 0.7
FAULTS = {
    1: "locked",
    2: "typo",
    3: signal.SIGKILL,
    5: signal.SIGTERM,
    6: "flaky",
    7: "damage",
    8: "denied",
}
POLICY = """
[defaults]
older-than = "{cutoff}"
verify = true
compact = true
compact-apply-deletes = true
sweep = true
sweep-older-than = "{cutoff}"
allow-recent = true

[tables."*.h22_grace"]
grace = "1s"

[tables."*.h36_registered_twice"]
sweep = false

[tables."*_backup"]
skip = true
"""
TYPO = "[tables.'n0.h15_rfes']\nskip = true\n"


def lock_the_catalog(path):
    with closing(sqlite3.connect(path, timeout=60)) as database:
        database.execute("BEGIN EXCLUSIVE")
        time.sleep(0.3)


def is_delete(request):
    return request.method == "DELETE" or request.target.endswith(("?delete", "?delete="))


def deny_deletes(request, forward):
    denial = Response(403, b"<Error><Code>AccessDenied</Code></Error>")
    return denial if is_delete(request) else forward(request)


def flaky(chance, cut):
    """Throttles some requests, and carries others out but hangs up before the answer."""

    def rule(request, forward):
        is_commit = request.method == "POST" and "/tables/" in request.path
        luck = chance.random()
        if luck < 0.03:
            return Response(429)
        reply = forward(request)
        is_change = is_commit or is_delete(request)
        if luck >= (0.3 if is_change else 0.06):
            return reply
        cut.extend([request.path] * is_change)
        return None

    return rule


def size_of(tables):
    sizes = {path: size for it in tables for path, size in it.sizes().items()}
    for table in (it for it in tables if "h04" in it.name):
        sizes |= sizes_below(table.folder.parent / "h04_data")
    return len(sizes), sum(sizes.values())


@pytest.fixture
def for_java(sqlite, disk, minio):
    either = {"io-impl": "org.apache.iceberg.io.ResolvingFileIO"}
    return sqlite.for_java(disk) | minio.java_properties | either


@pytest.fixture
def proxies(java, for_java, minio):
    rest = f"http://127.0.0.1:{java.call('Rest.serve', catalog=for_java)}"
    with Proxy(rest) as catalog, Proxy(minio.endpoint) as store:
        yield catalog, store


def is_level(earlier, later):
    return all(last < 1.25 * first for first, last in zip(earlier, later, strict=True))


@pytest.mark.parametrize(
    ("copies", "nights"),
    [(1, 10), pytest.param(10, 30, marks=[pytest.mark.slow, pytest.mark.timeout(7200)])],
)
def test_nights(copies, nights, java, sqlite, disk, minio, for_java, proxies, calve):
    new, chance = partial(java.table, catalog=for_java), random.Random(1)
    (catalog, store), buckets = proxies, (minio, S3.with_versioning(minio.endpoint))
    tables = [
        table
        for n in range(copies)
        for table in every_kind(new, f"n{n}", Path(disk.new_location()), sqlite, buckets)
    ]
    (calve.home / "keys").write_text(KEY_FILE)
    maintain = ["maintain", "--catalog", catalog.url, "--policy=calve.toml", "--yes"]
    maintain += ["--property=encryption.key-file=keys", "--log-format=json"]
    maintain += properties(minio.properties | {"s3.endpoint": store.url})
    starts, sizes, served_in_time, postponed = [datetime.now(UTC)] * 2, [], set(), 0
    cut, waited, not_freed = [], set(), set()

    def run(*more, fault=None, pattern="*"):
        """Writers go on meanwhile. A fault strikes once the run has begun its first step."""
        began = time.monotonic()
        with calve.start(*maintain, pattern, *more) as process, ThreadPoolExecutor() as pool:
            log = "".join(takewhile(lambda line: ": started" not in line, process.stderr))
            if fault == signal.SIGKILL:
                # Well into the run, when some tables are between their commit and their deletes.
                next(line for line in process.stderr if "merge: started" in line)
                process.kill()
            ended = pool.submit(
                lambda: (process.stdout.read(), process.wait(), time.monotonic() - began)
            )
            rest = pool.submit(process.stderr.read)
            for table in chance.sample(tables, 2 * copies):
                table.append()
            if fault == "locked":
                lock_the_catalog(sqlite.path)
            elif fault == signal.SIGTERM:
                process.send_signal(fault)
            stdout, code, seconds = ended.result()
            errors = [it for it in (log + rest.result()).splitlines() if '"level":"error"' in it]
        return code, json.loads(stdout or "{}").get("tables", []), seconds, errors

    for night in range(nights):
        starts.append(datetime.now(UTC))
        for table in tables:
            table.write()
            table.put(f"metadata/{night}-of-a-failed-writer-m0.avro", b"x" * 1000)
        policy = POLICY.format(cutoff=starts[-2].isoformat())
        (calve.home / "calve.toml").write_text(policy)

        fault = FAULTS.get(night % 10)
        for proxy in proxies:
            proxy.rule = flaky(random.Random(night), cut) if fault == "flaky" else pass_through
            proxy.requests.clear()
        if night in (0, 4, nights - 1):
            code, results, whole, errors = run()
            assert code == 0, errors
            waited |= {it["table"] for it in results if it["waiting"]["count"]}
            not_freed |= {it["table"] for it in results if it["not_freed"]["count"]}
        elif fault == "typo":
            (calve.home / "calve.toml").write_text(policy + TYPO)
            assert run()[0] == 2
        elif fault == "denied":
            store.rule, victims = deny_deletes, [it for it in tables if "h26" in it.name]
            histories = [set(it.java.snapshot_ids()) for it in victims]
            code, results, _, errors = run(pattern="*.h2*")
            failed = {it["table"] for it in results if it["exit_code"]}
            assert (code, failed) == (1, {it.name for it in victims}), errors
            for victim, history in zip(victims, histories, strict=True):
                assert set(victim.java.snapshot_ids()) >= history
        elif fault == "damage":
            victim = chance.choice([it for it in tables if "h09" in it.name])
            victim.append()
            file = max(
                (it for it in map(Path, victim.java.reachable()) if it.suffix == ".parquet"),
                key=lambda it: it.stat().st_mtime,
            )
            backup, history = file.rename(calve.home / "backup"), victim.java.snapshot_ids()
            code, results, _, errors = run(pattern=victim.name.replace("h09_added_back", "h0*"))
            assert (code, [it["table"] for it in results if it["exit_code"]]) == (
                3,
                [victim.name],
            ), errors
            assert set(victim.java.snapshot_ids()) >= set(history)
            backup.rename(file)
        else:
            # Nights differ in speed, so one is far too short. A kill must come before the limit.
            share = {1: 0.4}.get(night, 100 if fault == signal.SIGKILL else SHARE_OF_THE_TIME)
            limit = f"--time-limit={whole * share * 1000:.0f}ms"
            code, results, _, errors = run(limit, fault=fault)
            assert code == (-fault if fault == signal.SIGKILL else 0), errors
            served_in_time |= {it["table"] for it in results if not it["postponed"]}
            postponed += sum(it["postponed"] for it in results if fault != signal.SIGTERM)

        for table in tables:
            table.check_files()
            # For all that calve knows, this writer may yet commit.
            assert table.has(f"metadata/{night}-of-a-failed-writer-m0.avro"), table.name
            if night % 5 == 4:
                table.check_rows()
        sizes.append(size_of([it for it in tables if it.levels_off]))
        print(f"night {night}: {postponed} postponed, {len(served_in_time)} served, {sizes[-1]}")

    assert postponed > 0 and cut
    assert waited == {it.name for it in tables if "h22" in it.name}
    assert not_freed == {it.name for it in tables if "h42" in it.name}
    assert is_level(sizes[4], sizes[-1]), sizes
    if nights >= 30:
        assert is_level(sizes[18], sizes[28]), sizes
        assert served_in_time >= {it.name for it in tables}
    for table in (it for it in tables if it.levels_off):
        assert not table.has(f"metadata/{nights - 5}-of-a-failed-writer-m0.avro"), table.name
