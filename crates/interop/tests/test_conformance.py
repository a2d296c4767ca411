"""The conformance suite of calve-fake, run by the adapters' own Rust tests on real servers."""

import json
import subprocess

import pytest

from rig.calve import cargo_artifacts
from rig.catalogs import java_catalog, new_name
from rig.engines import PyTable
from rig.servers import REGION, SECRET_KEY
from rig.stores import S3

TEST = "conformance_on_a_real_server"


@pytest.fixture(scope="session")
def rust_tests():
    """By crate folder, the test binary that holds TEST and the test's full name."""
    found = {}
    # The arguments of the workspace's own test run, so that nothing is compiled twice.
    for built in cargo_artifacts("test", "--no-run"):
        crate = built["manifest_path"].split("/")[-2]
        if crate in ("store", "catalog") and built["profile"]["test"]:
            listing = subprocess.check_output([built["executable"], "--list", TEST], text=True)
            for line in listing.splitlines():
                if line.endswith(f"{TEST}: test"):
                    found[crate] = [built["executable"], line.removesuffix(": test")]
    return found


@pytest.fixture
def conform(rust_tests, calve):
    def run(crate, properties, **variables):
        environment = {
            **calve.environment,
            "HOME": str(calve.home),
            "CALVE_TEST_PROPERTIES": json.dumps(properties),
            **{f"CALVE_TEST_{name.upper()}": value for name, value in variables.items()},
        }
        command = [*rust_tests[crate], "--exact", "--ignored"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert "1 passed" in done.stdout, done.stdout + done.stderr

    return run


@pytest.mark.parametrize("server", ["minio", "azurite", "gcs", "hdfs"])
def test_store(server, request, conform):
    store = request.getfixturevalue(server)
    conform("store", store.properties, root=store.new_location())


def with_history(table):
    for id in range(3):
        table.append([id])


def test_rest(java, rest, minio, conform):
    name = new_name("sales.europe")
    with_history(java.table(catalog=java_catalog(rest, minio, "rest"), name=name).create())
    conform("catalog", minio.properties, catalog=rest, table=name)


def test_seaweedfs_rest(seaweed, conform):
    settings = {**seaweed.catalog_properties, **S3(seaweed.s3, create=False).properties}
    table = PyTable.open("prod", {"uri": seaweed.rest, **settings}, new_name())
    with_history(table.create(None, partitioned=False))
    conform("catalog", settings, catalog=seaweed.rest, table=table.name)


def test_postgresql(java, postgres, disk, conform):
    uri = f"jdbc:postgresql://{postgres.new_database()}?user=postgres&password={SECRET_KEY}"
    with_history(java.table(catalog=java_catalog(uri, disk), name="db.orders").create())
    conform("catalog", {}, catalog=uri, table="db.orders")


def test_glue(moto, minio, conform):
    settings = {"glue.endpoint": moto, "glue.region": REGION, **minio.properties}
    table = PyTable.open("prod", {"type": "glue", **settings}, new_name())
    with_history(table.create(minio.new_location(), partitioned=False))
    conform("catalog", settings, catalog="glue", table=table.name)
