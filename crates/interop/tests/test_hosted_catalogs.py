"""Catalogs that cannot run here, as imitated by a proxy in front of Java's REST servlet and MinIO.

Vended keys are real: MinIO's STS issues them, for the prefixes that the catalog would allow.
"""

import json
import re
import uuid
from dataclasses import replace
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials

from rig.calve import properties
from rig.catalogs import java_catalog, new_name
from rig.checks import EXPIRE_ALL, Before, write_with_java
from rig.openapi import check_request
from rig.proxy import Proxy, Request, Response
from rig.servers import ACCESS_KEY, REGION, SECRET_KEY
from rig.stores import S3, aws_client

DELEGATION = "x-iceberg-access-delegation"
TABLE = "/v1/{prefix}/namespaces/{namespace}/tables/{table}"
READS = ["GET /v1/{prefix}/namespaces", "GET /v1/{prefix}/namespaces/{namespace}/tables"]
OWN_HEADERS = {"polaris-realm", "x-amz-date", "x-amz-content-sha256", "x-amz-security-token"}
CHANGES = [
    ["expire", *EXPIRE_ALL],
    ["merge-manifests", "--yes"],
    ["orphans", "--yes"],
    ["resume", "--yes"],
]


def error(status, kind):
    return Response.of_json(status, {"error": {"message": kind, "type": kind, "code": status}})


def s3_error(status, code):
    return Response(status, f"<Error><Code>{code}</Code></Error>".encode())


def key_of(request):
    return re.search(r"Credential=([^/]+)/", request.headers["authorization"])[1]


def is_commit(request):
    return request.method == "POST" and "/tables/" in request.path


class Hosted:
    """One table. A test sets `config`, `access` and `refuse` to say how its catalog behaves."""

    def __init__(self, java, calve, rest, store, catalog, bucket):
        self.calve, self.store, self.catalog, self.bucket = calve, store, catalog, bucket
        self.name = new_name(f"db{uuid.uuid4().hex[:8]}")
        self.namespace = self.name.partition(".")[0]
        self.location = store.new_location()
        where = java_catalog(rest, store, "rest")
        self.table = java.table(catalog=where, name=self.name, location=self.location)
        self.config = {"defaults": {}, "overrides": {}}
        self.access = lambda request: {}
        self.refuse = lambda request: None
        self.settings = {}
        self.endpoint = {"s3.endpoint": bucket.url, "s3.region": REGION}
        catalog.rule = self.answer

    def write(self, **table_properties):
        self.kept = write_with_java(self.table.create(properties=table_properties))
        self.before = Before.of(self.table, self.store)

    def keys(self, *folders):
        """New keys that may do anything below `folders`, and nothing else."""
        arns = [f"arn:aws:s3:::{folder.removeprefix('s3://')}/*" for folder in folders]
        prefixes = [f"{folder.removeprefix(f'{self.store.root}/')}/*" for folder in folders]
        listing = {
            "Effect": "Allow",
            "Action": ["s3:ListBucket"],
            "Resource": [f"arn:aws:s3:::{self.store.bucket}"],
            "Condition": {"StringLike": {"s3:prefix": prefixes}},
        }
        actions = ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"]
        statements = [{"Effect": "Allow", "Action": actions, "Resource": arns}, listing]
        keys = aws_client("sts", self.store.endpoint).assume_role(
            RoleArn="arn:aws:iam::123456789012:role/vended",
            RoleSessionName="catalog",
            Policy=json.dumps({"Version": "2012-10-17", "Statement": statements}),
        )["Credentials"]
        return {
            "s3.access-key-id": keys["AccessKeyId"],
            "s3.secret-access-key": keys["SecretAccessKey"],
            "s3.session-token": keys["SessionToken"],
        }

    def vend(self, *folders):
        """The same keys in `config` and under the label of the table's location."""
        keys = self.keys(*folders)
        labelled = [{"prefix": self.location, "config": keys}]
        return {"config": {**self.endpoint, **keys}, "storage-credentials": labelled}

    def answer(self, request, forward):
        if refusal := self.refuse(request):
            return refusal
        if request.path == "/v1/oauth/tokens":
            return Response.of_json(200, {"access_token": "issued", "expires_in": 3600})
        if request.path == "/v1/config":
            return Response.of_json(200, self.config)
        start = f"/v1/{self.config['overrides']['prefix']}/"
        assert request.target.startswith(start)
        if request.path == f"{start}namespaces" and "parent=" not in request.target:
            return Response.of_json(200, {"namespaces": [[self.namespace], ["hr"]]})
        if request.path.endswith("/credentials"):
            labelled = self.access(request)["storage-credentials"]
            return Response.of_json(200, {"storage-credentials": labelled})
        reply = forward(replace(request, target=f"/v1/{request.target.removeprefix(start)}"))
        if request.method == "GET" and "/tables/" in request.path and reply.status == 200:
            table = {key: reply.json()[key] for key in ("metadata", "metadata-location")}
            return Response.of_json(200, {**table, **self.access(request)})
        return reply

    def run(self, command, *flags, target=None, exits=0):
        catalog = ["--catalog", self.catalog.url, *properties(self.settings)]
        return self.calve(command, target or self.name, *catalog, *flags, exits=exits)

    def expires(self):
        self.before.assert_expired(self.kept, self.run("expire", *EXPIRE_ALL))

    def assert_only_vended_keys(self):
        assert ACCESS_KEY not in {key_of(request) for request in self.bucket.requests}

    def assert_refuses_changes(self, words):
        for command in CHANGES:
            assert words in self.run(*command, exits=3).json["error"]["message"]
        assert words in self.run("maintain", "--yes", exits=3).output
        sent = self.catalog.requests + self.bucket.requests
        assert {request.method for request in sent} <= {"GET", "HEAD"}
        self.before.assert_unchanged()

    def assert_answers_questions(self):
        live = next(path for path in self.table.reachable() if path.endswith(".parquet"))
        assert self.run("expire", *EXPIRE_ALL[:-1]).file_count > 0
        for command in (["merge-manifests"], ["resume"], ["usage"], ["verify"]):
            self.run(*command)
        assert self.run("audit", exits=1).json["status"] == "remains"
        for path in (live, f"{self.location}/data/absent.parquet"):
            assert path in self.run("why", path).stdout


@pytest.fixture
def store(request, minio):
    return S3(minio.endpoint, request.param) if hasattr(request, "param") else minio


@pytest.fixture
def hosted(java, calve, rest, store):
    with Proxy(rest) as catalog, Proxy(store.endpoint) as bucket:
        # The host's own keys would work, and so would hide a fall back to them.
        calve.environment["AWS_ENDPOINT_URL"] = bucket.url
        yield Hosted(java, calve, rest, store, catalog, bucket)
    for request in catalog.requests:
        check_request(request, OWN_HEADERS)


@pytest.fixture
def polaris(hosted):
    """A realm of its own, and rights on one namespace alone."""

    def refuse(request):
        if request.headers.get("polaris-realm") != "prod":
            return error(404, "MissingOrInvalidRealm")
        if request.path == "/v1/oauth/tokens":
            is_valid = parse_qs(request.body.decode())["scope"] == ["PRINCIPAL_ROLE:ALL"]
            return None if is_valid else Response.of_json(400, {"error": "invalid_scope"})
        if request.headers["authorization"] != "Bearer issued":
            return error(401, "NotAuthorizedException")
        is_allowed = request.path == "/v1/config" or hosted.namespace in request.target
        return None if is_allowed else error(403, "ForbiddenException")

    hosted.refuse, hosted.config["overrides"] = refuse, {"prefix": "lake"}
    hosted.access = lambda _: hosted.vend(hosted.location)
    hosted.settings = {
        "warehouse": "lake",
        "credential": "id:secret",
        "scope": "PRINCIPAL_ROLE:ALL",
        "header.Polaris-Realm": "prod",
    }
    return hosted


def test_h27_polaris_renews_keys_for_a_data_path_outside_the_location(polaris):
    data, lapsed = polaris.store.new_location(), set()
    polaris.write(**{"write.data.path": data})
    files = polaris.store.files(data)
    polaris.access = lambda _: polaris.vend(polaris.location, data)

    def lapse_at_the_commit(request, forward):
        if not any(map(is_commit, polaris.catalog.requests)):
            lapsed.add(key_of(request))
        elif key_of(request) in lapsed:
            return s3_error(400, "ExpiredToken")
        return forward(request)

    polaris.bucket.rule = lapse_at_the_commit
    polaris.run("expire", *EXPIRE_ALL, "--allow-root", data)

    polaris.assert_only_vended_keys()
    assert polaris.store.files(data) == files & polaris.table.reachable() != files
    assert polaris.table.rows() == {id: polaris.before.rows[id] for id in polaris.kept}


@pytest.mark.parametrize("may_list", [True, False], ids=["pattern", "one table"])
def test_polaris_maintains_what_its_user_has_rights_on(may_list, polaris):
    polaris.write()
    if not may_list:
        refuse, forbidden = polaris.refuse, error(403, "ForbiddenException")
        polaris.refuse = lambda it: forbidden if it.path.endswith("/tables") else refuse(it)
    target = f"{polaris.namespace}.*" if may_list else polaris.name

    run = polaris.run("maintain", *EXPIRE_ALL, "--only=expire", target=target)

    assert "cannot check * " in run.stderr
    polaris.assert_only_vended_keys()
    polaris.before.assert_expired(polaris.kept)


def test_a_section_for_a_forbidden_namespace_stops_no_run(polaris, tmp_path):
    polaris.write()
    refuse, policy = polaris.refuse, tmp_path / "policy.toml"
    polaris.refuse = lambda it: (
        None if it.target.endswith("s?pageToken=") and "/hr" not in it.path else refuse(it)
    )
    flags = [*EXPIRE_ALL, "--only=expire", "--policy", policy]

    policy.write_text(f'[tables."{polaris.namespace}.misspelt"]\nretain-last = 100\n')
    polaris.run("maintain", *flags, target="*", exits=2)
    policy.write_text('[tables."hr.people"]\nretain-last = 100\n')
    run = polaris.run("maintain", *flags, target="*")

    assert run.stderr.count("cannot check hr.* ") == 1
    polaris.before.assert_expired(polaris.kept)


def test_polaris_without_sts_needs_the_users_own_keys(polaris):
    polaris.write()
    refuse, polaris.access = polaris.refuse, lambda _: {}
    no_keys = error(400, "IllegalArgumentException")
    polaris.refuse = lambda it: (
        no_keys if "/tables/" in it.path and DELEGATION in it.headers else refuse(it)
    )

    hint = polaris.run("expire", *EXPIRE_ALL, exits=1).json["error"]["hint"]
    assert f"header.{DELEGATION}=" in hint.lower()
    polaris.settings[f"header.{DELEGATION}"] = ""
    polaris.expires()


@pytest.fixture
def lakekeeper(hosted):
    hosted.config["overrides"] = {"prefix": str(uuid.uuid4())}
    hosted.config["idempotency-key-lifetime"] = "PT30M"
    hosted.config["endpoints"] = [
        *READS,
        f"GET {TABLE}",
        f"POST {TABLE}",
        f"GET {TABLE}/credentials",
    ]
    hosted.settings = {"warehouse": "lake", "token": "issued"}
    hosted.write()
    return hosted


def test_lakekeeper_with_sts_and_soft_deletion(lakekeeper):
    lakekeeper.config["defaults"] = {"s3.delete-enabled": "false"}
    lakekeeper.access = lambda _: lakekeeper.vend(lakekeeper.location)
    timeouts = [Response(408)]
    lakekeeper.refuse = lambda it: timeouts.pop() if is_commit(it) and timeouts else None

    assert "s3.delete-enabled=true" in lakekeeper.run("expire", *EXPIRE_ALL, exits=3).output
    lakekeeper.settings["s3.delete-enabled"] = "true"
    lakekeeper.expires()

    first, second = filter(is_commit, lakekeeper.catalog.requests)
    assert first.headers["idempotency-key"] == second.headers["idempotency-key"]
    lakekeeper.assert_only_vended_keys()


class Signer:
    """Signs with botocore, and as Lakekeeper does: only within the table, and no other listing."""

    def __init__(self, hosted, path, signs_bulk_deletes=True):
        self.hosted, self.path, self.signs_bulk_deletes = hosted, path, signs_bulk_deletes
        self.signed = set()
        hosted.refuse = self.answer
        hosted.calve.environment["AWS_ACCESS_KEY_ID"] = "unknown"

    def keys(self, request):
        url = urlsplit(request["uri"])
        key, query = unquote(url.path).split("/", 2)[2:], parse_qs(url.query, True)
        if "delete" in query:
            return re.findall("<Key>(.*?)</Key>", request["body"]) * self.signs_bulk_deletes
        assert "body" not in request
        return key or (query.get("prefix") if "list-type" in query else [])

    def answer(self, http):
        if not http.path.endswith("/sign"):
            return None
        assert (http.path, http.headers["authorization"]) == (self.path, "Bearer issued")
        request, folder = http.json(), self.hosted.location.split("/", 3)[3]
        keys = self.keys(request)
        if not keys or not all(key.startswith(f"{folder}/") for key in keys):
            return error(400, "RequestUriMismatch")
        headers = {name: value for name, (value,) in request["headers"].items()}
        aws = AWSRequest(request["method"], request["uri"], headers, request.get("body"))
        aws.context["client_config"] = Config(s3={"payload_signing_enabled": "body" in request})
        S3SigV4Auth(Credentials(ACCESS_KEY, SECRET_KEY), "s3", request["region"]).add_auth(aws)
        self.signed.add(request["method"])
        signed = {name: [value] for name, value in aws.headers.items()}
        return Response.of_json(200, {"uri": request["uri"], "headers": signed})


@pytest.mark.parametrize("endpoint", ["the table's", "older", "older, without bulk deletes"])
def test_lakekeeper_without_sts_signs_every_request(lakekeeper, endpoint):
    config = {**lakekeeper.endpoint, "s3.remote-signing-enabled": "true"}
    if endpoint == "the table's":
        namespace, name = lakekeeper.name.split(".")
        prefix = lakekeeper.config["overrides"]["prefix"]
        path = f"/v1/{prefix}/namespaces/{namespace}/tables/{name}/sign"
        lakekeeper.access = lambda _: {"config": config, "remote-signing-config": {}}
    else:
        path = "/v1/signer/7/v1/aws/s3/sign"
        config |= {"s3.signer.uri": f"{lakekeeper.catalog.url}/", "s3.signer.endpoint": path[1:]}
        lakekeeper.access = lambda _: {"config": config}
    signer = Signer(lakekeeper, path, "bulk" not in endpoint)
    stray = f"{lakekeeper.location}/data/a b+c%.parquet"
    lakekeeper.store.put(stray, b"stray")

    lakekeeper.run("orphans", "--older-than=0s", "--allow-recent", "--yes")
    assert stray not in lakekeeper.store.files(lakekeeper.location)
    lakekeeper.expires()
    rows = lakekeeper.table.rows()[lakekeeper.table.head()]
    assert lakekeeper.run("compact", "--min-files=2", "--yes").json["snapshot_id"]

    assert lakekeeper.table.rows()[lakekeeper.table.head()] == rows
    assert signer.signed >= {"GET", "PUT", "DELETE" if "bulk" in endpoint else "POST"}
    # The generated client knows no signer.
    requests = lakekeeper.catalog.requests
    requests[:] = [request for request in requests if request.path != path]


def test_a_signers_expired_headers_are_renewed_by_a_load(lakekeeper):
    config = {**lakekeeper.endpoint, "s3.remote-signing-enabled": "true"}
    namespace, name = lakekeeper.name.split(".")
    prefix = lakekeeper.config["overrides"]["prefix"]
    path = f"/v1/{prefix}/namespaces/{namespace}/tables/{name}/sign"
    signer, tickets = Signer(lakekeeper, path), []

    def access(_):
        # Loads give a fresh ticket only once the signer has turned the old one down.
        headers = {"x-ticket": ["fresh" if tickets else "expired"]}
        return {"config": config, "remote-signing-config": {"headers": headers}}

    def answer(http):
        if http.path == path:
            tickets.append(http.headers["x-ticket"])
            if http.headers["x-ticket"] == "expired":
                return error(403, "ForbiddenException")
        return signer.answer(http)

    lakekeeper.access, lakekeeper.refuse = access, answer
    lakekeeper.run("verify")

    assert (tickets[0], tickets[-1]) == ("expired", "fresh")
    requests = lakekeeper.catalog.requests
    requests[:] = [request for request in requests if request.path != path]


def test_remote_signing_gives_way_to_the_users_own_keys(lakekeeper):
    lakekeeper.access = lambda _: {"config": {"s3.remote-signing-enabled": "true"}}
    lakekeeper.settings["s3.remote-signing-enabled"] = "false"
    lakekeeper.expires()


def test_gravitino_takes_one_mode_of_delegation(hosted):
    hosted.write()
    hosted.config["overrides"] = {"prefix": "lake"}
    hosted.access = lambda _: {"config": hosted.vend(hosted.location)["config"]}
    hosted.refuse = lambda it: (
        None
        if it.headers.get(DELEGATION, "vended-credentials") == "vended-credentials"
        else error(400, "IllegalArgumentException")
    )

    hosted.run("merge-manifests", "--yes")
    hosted.run("expire", *EXPIRE_ALL)

    hosted.assert_only_vended_keys()
    assert hosted.before.deleted()
    assert hosted.table.rows()[hosted.table.head()] == hosted.before.rows[hosted.kept[-1]]


def test_r2_names_a_signer_but_vends_keys_for_each_table(hosted):
    hosted.write()
    signer = {"s3.signer": "S3V4RestSigner", "s3.remote-signing-enabled": "true"}
    hosted.config["overrides"] = {"prefix": str(uuid.uuid4()), **signer}
    hosted.settings = {"warehouse": "account_bucket", "token": "issued"}
    no_signing = {**hosted.endpoint, "s3.remote-signing-enabled": "false"}
    hosted.access = lambda _: {"config": {**no_signing, **hosted.keys(hosted.location)}}

    hosted.expires()

    hosted.assert_only_vended_keys()


def test_unity_is_read_only(hosted):
    hosted.write()
    hosted.config["overrides"] = {"prefix": "catalogs/main"}
    hosted.config["endpoints"] = [*READS, f"GET {TABLE}", f"HEAD {TABLE}", f"POST {TABLE}/metrics"]
    hosted.access = lambda _: {"config": hosted.vend(hosted.location)["config"]}

    hosted.assert_answers_questions()
    hosted.run("orphans")
    hosted.assert_refuses_changes("the catalog is read-only")


@pytest.mark.parametrize("store", ["0a1b2c--table-s3"], indirect=True)
def test_s3_tables_is_refused_by_name_and_answers_questions(hosted):
    hosted.write()
    arn = "arn:aws:s3tables:us-east-1:123456789012:bucket/lake"
    hosted.config["overrides"] = {"prefix": arn.replace(":", "%3A").replace("/", "%2F")}
    hosted.settings = {
        "warehouse": arn,
        "rest.sigv4-enabled": "true",
        "rest.signing-name": "s3tables",
        "rest.signing-region": REGION,
    }
    unsigned = error(403, "ForbiddenException")
    hosted.refuse = lambda it: (
        None if "/s3tables/aws4_request" in it.headers["authorization"] else unsigned
    )

    def no_listing(request, forward):
        assert "list-type" not in request.target
        return forward(request)

    hosted.bucket.rule = no_listing
    hosted.assert_answers_questions()
    assert "S3 Tables" in hosted.run("orphans", exits=1).output
    hosted.assert_refuses_changes("S3 Tables")

    lost = next(path for path in hosted.table.reachable() if path.endswith(".parquet"))
    hosted.store.client.delete_object(Bucket=hosted.store.bucket, Key=lost.split("/", 3)[3])
    assert lost in hosted.run("verify", exits=1).stdout


@pytest.mark.parametrize(
    ("target", "update"),
    [
        ("/v1/namespaces/a/table/b", {"action": "remove-snapshots", "snapshot-ids": [1]}),
        ("/v1/namespaces/a/tables/b?all=1", {"action": "remove-snapshots", "snapshot-ids": [1]}),
        ("/v1/namespaces/a/tables/b", {"action": "remove-snapshots", "snapshot-ids": ["1"]}),
        ("/v1/namespaces/a/tables/b", {"action": "remove-snapshots", "snapshot-ids": [], "x": 1}),
        ("/v1/namespaces/a/tables/b", {"action": "remove-snapshot", "snapshot-ids": [1]}),
    ],
)
def test_the_check_of_requests_finds_a_wrong_one(target, update):
    body = json.dumps({"requirements": [], "updates": [update]}).encode()
    with pytest.raises((AssertionError, ValueError)):
        check_request(Request("POST", target, {"content-type": "application/json"}, body))
