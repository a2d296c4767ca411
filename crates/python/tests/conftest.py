"""Tests of the installed wheel, which `crates/interop/run package` runs."""

import os
from pathlib import Path

import pytest

import calve
from rig import servers, stores
from rig.checks import write_with_pyiceberg
from rig.engines import PyTable
from rig.paths import REPOSITORY


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    assert not Path(calve.__file__).is_relative_to(REPOSITORY)
    with servers.no_real_credentials(tmp_path_factory.mktemp("nowhere")):
        # So that a store can only be reached by the properties that a test gives.
        os.environ["AWS_SECRET_ACCESS_KEY"] = "not-the-secret"
        yield


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with servers.minio(tmp_path_factory.mktemp("minio")) as url:
        yield stores.S3(url)


@pytest.fixture
def written(tmp_path):
    """A table with garbage, that pyiceberg wrote on the local disk."""
    table = PyTable.open("prod", {"uri": f"sqlite:///{tmp_path}/catalog.db"}, "db.orders")
    write_with_pyiceberg(table.create(str(tmp_path / "orders")))
    return table
