"""One .pyiceberg.yaml, with which pyiceberg and calve must log in to one server in the same way."""

import subprocess
import sys
from base64 import b64encode
from urllib.parse import parse_qs

import pytest

from rig.catalogs import java_catalog, new_name
from rig.proxy import Proxy, Response

LOGINS = {
    "token": "token: issued",
    "credential": """
    credential: "janitor:s3:cr3t&="
    header.Polaris-Realm: prod""",
    "credential with options": """
    credential: s3cr3t
    oauth2-server-uri: {issuer}/realms/lake/token
    scope: PRINCIPAL_ROLE:ALL
    audience: lake
    resource: urn:lake
    header.Polaris-Realm: prod""",
    "oauth2": """
    header.Polaris-Realm: prod
    auth:
      type: oauth2
      oauth2:
        client_id: janitor
        client_secret: "s3:cr3t&="
        token_url: {issuer}/token""",
    "oauth2 with a scope": """
    scope: ignored
    auth:
      type: oauth2
      oauth2:
        client_id: janitor
        client_secret: s3cr3t
        token_url: {issuer}/token
        scope: lake:read lake:write""",
    "basic": """
    auth:
      type: basic
      basic:
        username: janitor
        password: s3cr3t""",
}
IDENTITIES = {"Bearer issued", f"Basic {b64encode(b'janitor:s3cr3t').decode()}"}
PYICEBERG = "import sys, pyiceberg.catalog as it; it.load_catalog('prod').load_table(sys.argv[1])"


def issue(*_):
    token = {"access_token": "issued", "token_type": "bearer", "expires_in": 3600}
    return Response.of_json(200, token)


def guard(request, forward):
    if request.path == "/v1/oauth/tokens":
        return issue()
    return forward(request) if request.headers["authorization"] in IDENTITIES else Response(401)


def how_it_logged_in(*servers):
    """The first request for a token, and the identity with which the table was loaded."""
    requests = [request for server in servers for request in server.requests]
    for server in servers:
        server.requests.clear()
    posts = [request for request in requests if request.method == "POST"]
    loads = [request for request in requests if "/tables/" in request.path]
    return [
        (
            request.path,
            parse_qs(request.body.decode()),
            *map(request.headers.get, ("host", "authorization", "polaris-realm")),
        )
        for request in [*posts[:1], loads[0]]
    ]


@pytest.mark.parametrize("login", LOGINS)
def test_calve_logs_in_as_pyiceberg_does(login, java, calve, rest, minio):
    name = new_name()
    java.table(catalog=java_catalog(rest, minio, "rest"), name=name).create()
    with Proxy(rest, guard) as catalog, Proxy("", issue) as issuer:
        settings = {"uri": catalog.url, **minio.properties}
        lines = "".join(f"    {key}: {value}\n" for key, value in settings.items())
        lines += f"    {LOGINS[login].strip().format(issuer=issuer.url)}\n"
        (calve.home / ".pyiceberg.yaml").write_text(f"catalog:\n  prod:\n{lines}")

        environment = {"HOME": str(calve.home), **calve.environment}
        subprocess.run([sys.executable, "-c", PYICEBERG, name], env=environment, check=True)
        of_pyiceberg = how_it_logged_in(catalog, issuer)
        run = calve("usage", name, "--catalog", "prod")

    assert how_it_logged_in(catalog, issuer) == of_pyiceberg
    assert run.stderr == ""
