"""The manifest cache in a bucket, beside Java's writes."""

from rig.calve import properties
from rig.checks import EXPIRE_ALL, Before
from rig.proxy import Proxy


def test_a_cache_in_a_bucket_spares_the_unchanged_manifests(java, sqlite, minio, calve):
    table = sqlite.table(java, minio).create(properties={"commit.manifest-merge.enabled": "false"})
    for id in range(12):
        table.append([id])
    cache = minio.new_location()

    def expire_after_deleting(id):
        head = table("Writes.overwrite", ids=[id])
        before = Before.of(table, minio)
        with Proxy(minio.endpoint) as proxy:
            settings = properties({**minio.properties, "s3.endpoint": proxy.url})
            target = [table.where["name"], "--catalog", sqlite.uri, *settings]
            run = calve("expire", *target, "--cache-dir", cache, *EXPIRE_ALL)
        before.assert_expired([head], run)
        assert run.json["warnings"] == []
        paths = [it.target for it in proxy.requests if it.method == "GET"]
        manifests = [path for path in paths if path.endswith(".avro") and "/snap-" not in path]
        return len(manifests), sum(path.endswith(".summaries-1") for path in paths)

    cold, warm = expire_after_deleting(0), expire_after_deleting(1)

    # Two manifests are new, counting the append with which the check ends, and two have expired.
    assert (cold, warm) == ((13, 0), (4, 1))
    assert len(minio.files(cache)) > 0
