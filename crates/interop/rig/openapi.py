"""The REST catalog's OpenAPI document, through the client that Polaris generates from it."""

import importlib
import inspect
import re
import sys
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import parse_qs, urlsplit

from rig.paths import installed
from rig.proxy import Request

# Those that the document leaves to HTTP, to its security schemes, or to the user.
GENERAL_HEADERS = {
    "accept",
    "authorization",
    "content-length",
    "content-type",
    "host",
    "user-agent",
}
# Java and pyiceberg send it with every request, too.
DELEGATION = "x-iceberg-access-delegation"


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    query: set[str]
    headers: set[str]
    form: set[str]

    def matches(self, request: Request) -> bool:
        pattern = re.sub(r"\{.*?\}", "[^/]+", self.path.replace("/{prefix}", "(/.+)?"))
        return request.method == self.method and bool(re.fullmatch(pattern, request.path))


@cache
def _client() -> Any:
    sys.path.append(str(installed("openapi")))
    return importlib.import_module("apache_polaris.sdk.catalog")


@cache
def _operations() -> list[Operation]:
    """Has the client build each of its requests with every parameter, and keeps their names."""
    sdk, operations = _client(), []
    transport = sdk.ApiClient()
    transport.param_serialize = lambda **parts: parts
    for api in (sdk.IcebergCatalogAPI, sdk.IcebergConfigurationAPI, sdk.IcebergOAuth2API):
        for name, build in inspect.getmembers(api(transport), inspect.ismethod):
            if name.endswith("_serialize"):
                names = inspect.signature(build).parameters
                parts = build(**{it: None if it.startswith("_") else it for it in names})
                operation = Operation(
                    parts["method"],
                    parts["resource_path"],
                    {key for key, _ in parts["query_params"]},
                    {key.lower() for key in parts["header_params"]},
                    {key for key, _ in parts["post_params"]},
                )
                operations.append(operation)
    return operations


def check_request(request: Request, own_headers: frozenset[str] = frozenset()) -> None:
    """Fails unless the document has this operation, its parameters and every field of its body."""
    matching = [operation for operation in _operations() if operation.matches(request)]
    assert matching, f"no operation is {request.method} {request.path}"
    operation = max(matching, key=lambda it: len(it.path))
    query = parse_qs(urlsplit(request.target).query, keep_blank_values=True)
    assert set(query) <= operation.query, request.target
    assert set(request.headers) <= {DELEGATION, *GENERAL_HEADERS, *operation.headers, *own_headers}
    if operation.form:
        assert request.headers["content-type"] == "application/x-www-form-urlencoded"
        assert set(parse_qs(request.body.decode())) <= operation.form
    elif request.body:
        assert request.headers["content-type"] == "application/json"
        # The models reject a missing field or a wrong type, and drop an unknown field.
        assert _client().CommitTableRequest.from_dict(request.json()).to_dict() == request.json()
