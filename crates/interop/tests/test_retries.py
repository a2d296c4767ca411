"""Java's REST servlet and MinIO, behind proxies that make them busy, dead or silent."""

import signal
import threading
from collections import Counter
from dataclasses import replace

import pytest

from rig.calve import properties
from rig.catalogs import java_catalog, new_name
from rig.checks import EXPIRE_ALL, Before, write_with_java
from rig.proxy import Proxy, Response, pass_through
from rig.servers import free_ports

SLOW_DOWN = Response(503, b"<Error><Code>SlowDown</Code></Error>")
IMPATIENT = {
    "retry.total-timeout-ms": 8000,
    "rest.client.socket-timeout-ms": 4000,
    "s3.request-timeout": 4,
}


class Scene:
    def __init__(self, java, calve, rest, minio, catalog, bucket):
        self.calve, self.catalog, self.bucket = calve, catalog, bucket
        self.name = new_name(new_name().replace(".", "_"))
        self.table = java.table(catalog=java_catalog(rest, minio, "rest"), name=self.name).create()
        self.kept = write_with_java(self.table)
        self.before = Before.of(self.table, minio)
        settings = {**minio.properties, "s3.endpoint": bucket.url}
        self.flags = ["--catalog", catalog.url, *properties(settings)]
        self.expire = ["expire", self.name, *self.flags, *EXPIRE_ALL]


@pytest.fixture
def scene(java, calve, rest, minio):
    with Proxy(rest) as catalog, Proxy(minio.endpoint) as bucket:
        yield Scene(java, calve, rest, minio, catalog, bucket)


def test_every_request_of_an_expiry_fails_twice(scene):
    def after(*faults):
        tries = Counter()

        def rule(request, forward):
            key = (request.method, request.target, request.body)
            tries[key] += 1
            return faults[tries[key] - 1] if tries[key] <= len(faults) else forward(request)

        return rule

    invited = Response(503, headers={"retry-after": "0"})
    scene.catalog.rule, scene.bucket.rule = after(Response(429), invited), after(SLOW_DOWN, None)
    run = scene.calve(*scene.expire)

    scene.before.assert_expired(scene.kept, run)
    assert "/v1/config: the catalog answered 429" in run.stderr
    assert "SlowDown" in run.stderr
    assert run.stderr.count("waiting") < len(scene.bucket.requests) / 4


def test_a_busy_token_server_is_waited_for(scene):
    answers = [Response.of_json(200, {"access_token": "t"}), Response(503), Response(429)]
    scene.catalog.rule = lambda it, forward: answers.pop() if "oauth" in it.path else forward(it)

    scene.calve("usage", scene.name, *scene.flags, "--property=credential=id:secret")

    assert not answers


@pytest.mark.parametrize("is_silent", [False, True], ids=["busy", "silent"])
def test_deletes_that_never_work_end_the_run_and_are_resumed(is_silent, scene):
    ended = threading.Event()

    def fail(request, forward):
        if b".parquet" not in request.body or b"_calve-probe" in request.body:
            return forward(request)
        return (ended.wait() and None) if is_silent else SLOW_DOWN

    scene.bucket.rule = fail
    try:
        scene.calve(*scene.expire, *properties(IMPATIENT), exits=4)
    finally:
        ended.set()

    scene.bucket.rule = pass_through
    scene.calve("resume", scene.name, *scene.flags, "--yes")
    scene.before.assert_expired(scene.kept)


def test_h20_a_catalog_that_falls_silent_at_the_commit_gets_it_once(scene):
    ended = threading.Event()

    def commits():
        return [request for request in scene.catalog.requests if request.method == "POST"]

    scene.catalog.rule = lambda it, forward: (ended.wait() and None) if commits() else forward(it)
    try:
        scene.calve(*scene.expire, *properties(IMPATIENT), exits=5)
    finally:
        ended.set()

    assert len(commits()) == 1
    scene.before.assert_unchanged()


@pytest.mark.parametrize(
    ("server", "method", "part"),
    [
        ("catalog", "GET", "/v1/config"),
        ("catalog", "POST", "/tables/"),
        ("bucket", "GET", ".avro"),
        ("bucket", "PUT", "/_calve/"),
    ],
)
def test_ctrl_c_ends_a_wait(server, method, part, scene):
    refused = []

    def ask_for_a_wait(request, forward):
        if request.method != method or part not in request.path:
            return forward(request)
        refused.append(request.target)
        return replace(SLOW_DOWN, status=429, headers={"retry-after": "100"})

    getattr(scene, server).rule = ask_for_a_wait
    with scene.calve.start(*scene.expire) as process:
        try:
            assert any("waiting 100.0 s" in line for line in process.stderr)
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=90)
        finally:
            process.kill()

    assert process.returncode == 1
    assert len(refused) == len(set(refused))
    scene.before.assert_unchanged()


@pytest.mark.parametrize("uri", ["http://{closed}", "https://{plain}", "postgresql://a@{closed}/b"])
def test_a_wrong_address_is_not_waited_for(uri, calve, minio):
    closed, plain = f"127.0.0.1:{free_ports(1)[0]}", minio.endpoint.removeprefix("http://")

    run = calve("usage", "db.t", "--catalog", uri.format(closed=closed, plain=plain), "-v", exits=1)

    assert run.stderr.count("waiting") == 2


def test_maintain_waits_once_for_deletes_that_fail_in_every_table(scene, java):
    namespace = scene.name.partition(".")[0]
    for _ in range(2):
        table = java.table(catalog=scene.table.where["catalog"], name=new_name(namespace))
        write_with_java(table.create())

    def is_garbage(request):
        return b".parquet" in request.body and b"_calve-probe" not in request.body

    scene.bucket.rule = lambda it, forward: SLOW_DOWN if is_garbage(it) else forward(it)
    flags = [*scene.flags, *EXPIRE_ALL, "--only=expire", "--concurrency=1"]
    scene.calve(
        "maintain", f"{namespace}.*", *flags, "--property=retry.total-timeout-ms=8000", exits=4
    )

    tries = Counter(request.body for request in scene.bucket.requests if is_garbage(request))
    assert list(tries.values())[1:] == [1, 1]
