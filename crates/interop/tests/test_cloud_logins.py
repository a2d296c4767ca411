"""Google's and Microsoft's logins, against imitations of their token servers."""

import json
import subprocess
import time
from base64 import urlsafe_b64decode
from urllib.parse import parse_qs

import pytest

from rig.calve import properties
from rig.catalogs import java_catalog, new_name
from rig.proxy import Proxy, Response


class Issuer:
    """Issues `t1`, `t2` and so on, and keeps the form of each request."""

    def __init__(self):
        self.forms, self.life = [], 3600

    def __call__(self, request, _):
        is_json = request.body.startswith(b"{")
        text = request.body.decode() or request.target.partition("?")[2]
        form = request.json() if is_json else {k: v for k, (v,) in parse_qs(text).items()}
        if form.get("client_secret") == "hunter2":
            return Response.of_json(401, {"error_description": "hunter2 is wrong"})
        self.forms.append(form)
        token = {"access_token": f"t{len(self.forms)}", "token_type": "Bearer", "resource": "lake"}
        ends = {"expires_in": self.life, "expires_on": str(int(time.time()) + self.life)}
        kind = {"issued_token_type": "urn:ietf:params:oauth:token-type:access_token"}
        return Response.of_json(200, {**token, **ends, **kind})


@pytest.fixture
def issuer(calve, authority):
    calve.environment["SSL_CERT_FILE"] = str(authority[0])
    with Proxy("", Issuer(), authority[1]) as server:
        # Whatever goes wrong, no library may look for the host's own identity.
        calve.environment["GCE_METADATA_HOST"] = server.url.removeprefix("https://")
        calve.environment |= {"IDENTITY_ENDPOINT": server.url, "IDENTITY_HEADER": "proof"}
        calve.environment["AZURE_AUTHORITY_HOST"] = server.url
        yield server


@pytest.fixture
def logins(java, calve, rest, minio):
    """Previews an expiry with these settings, and returns the logins that the catalog saw."""
    name = new_name()
    java.table(catalog=java_catalog(rest, minio, "rest"), name=name).create()

    def run(settings, exits=0, pause=0):
        def slowly(request, forward):
            time.sleep(pause if request.path == "/v1/config" else 0)
            return forward(request)

        with Proxy(rest, slowly) as catalog:
            flags = properties({**minio.properties, **settings})
            done = calve("usage", name, "--catalog", catalog.url, "-v", *flags, exits=exits)
        assert "hunter2" not in done.output
        return [request.headers["authorization"] for request in catalog.requests]

    return run


def service_account():
    key = subprocess.check_output(["openssl", "genpkey", "-quiet", "-algorithm", "RSA"], text=True)
    account = {"type": "service_account", "client_email": "etl@lake.test", "project_id": "lake"}
    return account | {"private_key": key, "private_key_id": "1"}


def claims_of(token):
    return json.loads(urlsafe_b64decode(token.split(".")[1] + "=="))


def federation(calve, issuer):
    (calve.home / "pod").write_text("the pod's token")
    credentials = {
        "type": "external_account",
        "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"{issuer.url}/v1/token",
        "credential_source": {"file": str(calve.home / "pod")},
    }
    (calve.home / "google.json").write_text(json.dumps(credentials))
    calve.environment["GOOGLE_APPLICATION_CREDENTIALS"] = str(calve.home / "google.json")


def test_googles_workload_identity_federation_is_renewed(calve, issuer, logins):
    federation(calve, issuer)
    issuer.rule.life = 1

    first, *later = logins({"auth.type": "google"}, pause=1.5)

    assert first == "Bearer t1" and later and first not in later
    assert issuer.rule.forms[0]["subject_token"] == "the pod's token"


def test_the_same_federation_reaches_gcs(calve, issuer, authority, gcs):
    federation(calve, issuer)
    location = gcs.new_location()
    record = gcs.put_fixture("v1", f"{location}/")
    with Proxy(gcs.properties["gcs.service.host"], tls=authority[1]) as front:
        flags = [f"--map-path={record['location']}={location}"]
        calve("usage", location, *flags, *properties({"gcs.service.host": front.url}))

    assert {request.headers["authorization"] for request in front.requests} == {"Bearer t1"}


def test_a_google_user_and_a_service_account_by_javas_and_pyicebergs_names(calve, issuer, logins):
    user = {"type": "authorized_user", "client_id": "c", "client_secret": "s", "refresh_token": "r"}
    (calve.home / "user.json").write_text(json.dumps({**user, "token_uri": issuer.url}))
    settings = {"auth.type": "google", "auth.google.credentials_path": "user.json"}
    assert set(logins(settings)) == {"Bearer t1"}
    assert issuer.rule.forms[0]["refresh_token"] == "r"

    account = service_account()
    settings = {"rest.auth.type": "google", "gcp.auth.credentials-json": json.dumps(account)}
    (token,) = set(logins({**settings, "gcp.auth.scopes": "a,b"}))
    claims = claims_of(token)
    assert (claims["iss"], claims["scope"]) == ("etl@lake.test", "a b")


@pytest.mark.parametrize("suffix", ["", "_PATH", "_KEY"])
def test_the_variables_of_object_store_name_the_account_for_gcs(
    suffix, calve, issuer, authority, gcs
):
    account = json.dumps(service_account())
    (calve.home / "account.json").write_text(account)
    value = account if suffix == "_KEY" else "account.json"
    calve.environment[f"GOOGLE_SERVICE_ACCOUNT{suffix}"] = value
    location = gcs.new_location()
    record = gcs.put_fixture("v1", f"{location}/")
    with Proxy(gcs.properties["gcs.service.host"], tls=authority[1]) as front:
        flags = [f"--map-path={record['location']}={location}"]
        calve("usage", location, *flags, *properties({"gcs.service.host": front.url}))

    assert claims_of(front.requests[0].headers["authorization"])["iss"] == "etl@lake.test"


@pytest.mark.parametrize("source", ["secret", "workload", "managed"])
def test_entra_is_renewed(source, calve, issuer, logins):
    (calve.home / "pod").write_text("assertion")
    calve.environment |= {"AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "janitor"}
    calve.environment |= {
        "secret": {"AZURE_CLIENT_SECRET": "s3cr3t"},
        "workload": {"AZURE_FEDERATED_TOKEN_FILE": str(calve.home / "pod")},
        "managed": {},
    }[source]
    settings = {"auth.type": "entra", "auth.entra.scopes": "api://lake/.default"}
    assert set(logins(settings)) == {"Bearer t1"}
    (form,) = issuer.rule.forms
    assert form["client_id"] == "janitor" and "api://lake" in form.get(
        "scope", form.get("resource")
    )

    issuer.rule.life = 10
    seen = logins(settings)
    assert len(set(seen)) == len(seen) > 1


def test_a_secret_that_entra_rejects_is_not_printed(calve, issuer, logins):
    calve.environment |= {"AZURE_TENANT_ID": "t", "AZURE_CLIENT_ID": "c"}
    calve.environment["AZURE_CLIENT_SECRET"] = "hunter2"
    assert logins({"auth.type": "entra"}, exits=1) == []
