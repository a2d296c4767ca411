"""Java's REST servlet behind a proxy that adds authentication and rare faults."""

import threading
from dataclasses import replace
from urllib.parse import parse_qs

import pytest

from rig.calve import properties
from rig.catalogs import java_catalog, new_name
from rig.checks import EXPIRE_ALL, Before, intents, write_with_java
from rig.openapi import check_request
from rig.proxy import Proxy, Response, pass_through

QUICK_RETRIES = {
    "commit.retry.min-wait-ms": 10,
    "commit.status-check.min-wait-ms": 10,
}


def is_commit(request):
    return request.method == "POST" and "/tables/" in request.path


def error(status, kind="RESTException", message="injected"):
    return Response.of_json(status, {"error": {"message": message, "type": kind, "code": status}})


class Scene:
    """A table with garbage, which calve reaches through `proxy`."""

    def __init__(self, table, store, calve, proxy):
        self.table, self.calve, self.proxy = table, calve, proxy
        self.kept = write_with_java(table)
        self.before = Before.of(table, store)
        self.settings = dict(store.properties)

    def run(self, command, *flags, exits=0):
        target = [self.table.where["name"], "--catalog", self.proxy.url]
        return self.calve(command, *target, *properties(self.settings), *flags, exits=exits)

    def expire(self, *flags, exits=0):
        return self.run("expire", *EXPIRE_ALL, *flags, exits=exits)

    def commits(self):
        return [request.json() for request in self.proxy.requests if is_commit(request)]

    def on_first_commit(self, rule):
        def first_only(request, forward):
            applies = is_commit(request) and len(self.commits()) == 1
            return rule(request, forward) if applies else forward(request)

        self.proxy.rule = first_only


@pytest.fixture
def scene(java, calve, rest, minio):
    table = java.table(catalog=java_catalog(rest, minio, "rest"), name=new_name())
    with Proxy(rest) as proxy:
        scene = Scene(table.create(properties=QUICK_RETRIES), minio, calve, proxy)
        yield scene
    # A field that the specification lacks, or one of the wrong type, would not survive Java.
    for commit in scene.commits():
        assert java.call("Rest.rewriteCommit", body=commit) == commit
    for request in proxy.requests:
        check_request(request)


def test_every_kind_of_update_and_requirement_is_understood(scene):
    table, first = scene.table, scene.kept[0]
    table("Edits.addColumn", name="note")
    table("Edits.addPartitionField", width=100)
    table("Edits.setRetention", name="audited", max_ref_age_ms=1)
    table("Edits.partitionStatistics", snapshot=table("Writes.compact"))
    head = table("Writes.append", ids=[20])
    table("Edits.createRef", type="branch", name="next", snapshot=head)
    before, uuid = Before.of(table, scene.before.store), table.metadata()["table-uuid"]

    run = scene.expire("--clean-expired-metadata")

    (commit,) = scene.commits()
    assert {update["action"] for update in commit["updates"]} == {
        "remove-snapshot-ref",
        "remove-statistics",
        "remove-partition-statistics",
        "remove-snapshots",
        "remove-partition-specs",
        "remove-schemas",
    }
    refs = {"main": head, "next": head, "audited": first}
    expected = [
        {"type": "assert-table-uuid", "uuid": uuid},
        {"type": "assert-current-schema-id", "current-schema-id": 1},
        {"type": "assert-default-spec-id", "default-spec-id": 1},
        *({"type": "assert-ref-snapshot-id", "ref": r, "snapshot-id": s} for r, s in refs.items()),
    ]
    assert sorted(commit["requirements"], key=str) == sorted(expected, key=str)
    assert run.json["removed_refs"] == ["audited"]
    before.assert_expired([head], run)


@pytest.mark.parametrize("answer", [error(504), error(500), None], ids=["504", "500", "hang-up"])
def test_h20_a_commit_that_lands_without_saying_so_is_found_and_not_repeated(answer, scene):
    def land(request, forward):
        assert forward(request).status == 200
        return answer

    scene.on_first_commit(land)
    run = scene.expire()

    assert len(scene.commits()) == 1
    scene.before.assert_expired(scene.kept, run)


def test_h20_our_own_success_comes_back_as_a_conflict(scene):
    def land(request, forward):
        assert forward(request).status == 200
        return error(409, "CommitFailedException")

    scene.on_first_commit(land)
    scene.before.assert_expired(scene.kept, scene.expire())


def test_h20_a_commit_that_lands_after_calve_gave_up_is_finished_by_resume(scene):
    delayed = []

    def delay(request, forward):
        delayed.append(lambda: forward(request))
        return error(504)

    scene.on_first_commit(delay)
    scene.expire(exits=5)
    scene.before.assert_unchanged()
    assert intents(scene.before.store, scene.before.location)

    assert delayed[0]().status == 200
    scene.run("resume", "--yes")
    scene.before.assert_expired(scene.kept)


def test_a_real_409_is_planned_again_and_spares_the_new_snapshot(scene):
    statuses = []

    def append_first(request, forward):
        scene.before.rows[scene.table("Writes.append", ids=[20])] = [1, 3, 4, 6, 8, 9, 20]
        statuses.append((reply := forward(request)).status)
        return reply

    scene.on_first_commit(append_first)
    run = scene.expire()

    assert statuses == [409]
    scene.before.assert_expired([*scene.kept, scene.table.head()], run)


def test_a_429_is_sent_again(scene):
    scene.on_first_commit(lambda *_: replace(error(429), headers={"retry-after": "0"}))
    run = scene.expire()

    assert len(scene.commits()) == 2
    scene.before.assert_expired(scene.kept, run)


def test_a_403_changes_nothing_and_leaves_no_intent(scene):
    scene.on_first_commit(lambda *_: error(403, "ForbiddenException", "read-only principal"))
    run = scene.expire(exits=1)

    assert "read-only principal" in run.output
    scene.before.assert_unchanged()
    assert not intents(scene.before.store, scene.before.location)


def test_h30_a_server_that_takes_one_id_per_update(scene):
    def old_server(request, forward):
        updates = request.json()["updates"] if is_commit(request) else []
        if any(len(update.get("snapshot-ids", [])) > 1 for update in updates):
            return error(400, "IllegalArgumentException", "Invalid set of snapshot ids to remove")
        return forward(request)

    scene.proxy.rule = old_server
    run = scene.expire()

    assert len(scene.commits()) == 2
    scene.before.assert_expired(scene.kept, run)


@pytest.mark.parametrize("status", [401, 419])
def test_h27_a_token_that_expires_at_the_commit_is_renewed(status, scene):
    tokens = []

    def oauth(request, forward):
        if request.path == "/v1/oauth/tokens":
            assert parse_qs(request.body.decode()) == {
                "grant_type": ["client_credentials"],
                "client_id": ["janitor"],
                "client_secret": ["s3cr3t&="],
                "scope": ["catalog"],
            }
            tokens.append(f"token-number-{len(tokens)}")
            token = {"access_token": tokens[-1], "token_type": "bearer", "expires_in": 3600}
            return Response.of_json(200, token)
        expired = len(tokens) == 1 and scene.commits()
        if expired or request.headers["authorization"] != f"Bearer {tokens[-1]}":
            return error(status, "NotAuthorizedException")
        return forward(request)

    scene.proxy.rule = oauth
    scene.settings["credential"] = "janitor:s3cr3t&="
    run = scene.expire("-v")

    assert len(tokens) == 2
    assert "s3cr3t" not in run.output
    assert "token-number" not in run.output
    scene.before.assert_expired(scene.kept, run)


def test_h27_vended_credentials_open_the_store(scene):
    keys = {key: scene.settings.pop(key) for key in ("s3.access-key-id", "s3.secret-access-key")}
    scene.calve.environment["AWS_SECRET_ACCESS_KEY"] = "not-the-key"

    def vend(request, forward):
        reply = forward(request)
        if "vended-credentials" not in request.headers.get("x-iceberg-access-delegation", ""):
            return reply
        credentials = [{"prefix": scene.before.location, "config": keys}]
        return Response.of_json(reply.status, {**reply.json(), "storage-credentials": credentials})

    scene.proxy.rule = vend
    scene.before.assert_expired(scene.kept, scene.expire())


def test_h18_a_tag_made_during_the_commit_keeps_its_files(scene, java):
    table, before = scene.table, scene.before
    victim = table.snapshot_ids()[1]
    versions = []

    def tag_first(request, forward):
        table("Edits.createRef", type="tag", name="just-in-time", snapshot=victim)
        versions.append(table.metadata()["metadata-file"])
        return forward(request)

    scene.on_first_commit(tag_first)
    run = scene.expire(exits=4)

    assert "just-in-time" not in table.metadata()["refs"], "Java's server drops the tag in silence"
    assert "just-in-time" in run.output
    assert str(victim) in run.output
    scene.proxy.rule = pass_through
    scene.expire(exits=3)  # Nor may a later run take the files.
    rescued = java.table(catalog=table.where["catalog"], name=new_name())
    rescued("Tables.register", metadata_file=versions[0])
    assert rescued.rows(snapshots=[victim]) == {victim: before.rows[victim]}


def test_a_verification_that_fills_the_time_limit_is_named(scene, minio):
    released = threading.Event()

    def hang_on_manifests(request, forward):
        if request.path.endswith(".avro"):
            released.wait()
        return forward(request)

    (scene.calve.home / "p.toml").write_text("[defaults]\nverify = true")
    with Proxy(minio.endpoint, hang_on_manifests) as store:
        scene.settings["s3.endpoint"] = store.url
        try:
            run = scene.run("maintain", "--policy=p.toml", "--time-limit=20s", "--yes")
        finally:
            released.set()

    assert run.json["status"] == "postponed"
    assert any("verify took most of the time limit" in it for it in run.json["warnings"]), (
        run.output
    )


@pytest.mark.parametrize(
    ("status", "start", "exits"), [(400, "*", 1), (400, "db", 0), (403, "*", 0)]
)
def test_tables_that_cannot_be_listed_never_pass_for_verified(status, start, exits, scene):
    replace(scene.table, where={**scene.table.where, "name": new_name("unlisted")}).create()

    def fail_one_listing(request, forward):
        return error(status) if request.path.endswith("/unlisted/tables") else forward(request)

    scene.proxy.rule = fail_one_listing
    pattern = scene.table.where["name"].replace("db", start, 1) + "*"
    flags = ["--catalog", scene.proxy.url, *properties(scene.settings)]
    run = scene.calve("verify", pattern, *flags, exits=exits)

    assert ("unlisted.*" in [it["table"] for it in run.json["tables"]]) == bool(exits)
