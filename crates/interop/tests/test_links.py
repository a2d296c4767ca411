"""Local tables with symbolic links in them."""

import json
from pathlib import Path

import pyarrow.parquet
import pytest
from pyiceberg.catalog.sql import SqlCatalog

ROWS = pyarrow.table({"id": [1]})


@pytest.mark.parametrize("flags", [[], ["--no-cache"]])
def test_a_file_that_was_added_back_through_a_linked_folder_stays(flags, calve, tmp_path):
    uri = f"sqlite:///{tmp_path}/catalog.db"
    catalog = SqlCatalog("default", uri=uri, warehouse=f"file://{tmp_path}")
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", ROWS.schema, location=f"file://{tmp_path}/t")
    data = tmp_path / "t/data"
    data.mkdir()
    for name in ["back", "dead"]:
        pyarrow.parquet.write_table(ROWS, data / f"{name}.parquet")
        table.add_files([f"file://{data}/{name}.parquet"])
    table.delete()
    (tmp_path / "t/latest").symlink_to("data")
    table.add_files([f"file://{tmp_path}/t/latest/back.parquet"])

    calve("expire", "db.t", "--catalog", uri, "--older-than=0s", "--yes", *flags)

    assert [path.name for path in data.iterdir()] == ["back.parquet"]
    assert table.refresh().scan().to_arrow().to_pylist() == [{"id": 1}]


class TwoPaths:
    """A catalog in a folder with two paths. `db.owner` uses one, and all else uses the other."""

    def __init__(self, folder, owner):
        (folder / "real").mkdir()
        (folder / "link").symlink_to("real")
        self.uri, self.folder = f"sqlite:///{folder}/catalog.db", folder
        self.catalog = SqlCatalog("default", uri=self.uri, warehouse=f"file://{folder}")
        self.catalog.create_namespace("db")
        self.other_path = folder / ("real" if owner == "link" else "link") / "t"
        self.owner = self.create("owner", folder / owner / "t")
        self.owner.append(ROWS)
        (self.data_file,) = self.other_path.glob("data/*")
        self.flags = ["--catalog", self.uri, "--catalog-name=default", "--older-than=0s", "--yes"]

    def create(self, name, location, **properties):
        return self.catalog.create_table(
            f"db.{name}", ROWS.schema, location=f"file://{location}", properties=properties
        )


@pytest.fixture(params=["real", "link"])
def two(request, tmp_path):
    return TwoPaths(tmp_path, request.param)


@pytest.mark.parametrize("command", ["expire", "maintain"])
@pytest.mark.parametrize("user", ["same folder", "elsewhere", "other catalog", "unreadable"])
def test_a_table_that_reaches_the_files_by_the_other_path_keeps_them(user, command, two, calve):
    if user == "other catalog":
        file = f"file://{two.other_path}/metadata/{Path(two.owner.metadata_location).name}"
        other = SqlCatalog("other", uri=two.uri)
        other.create_namespace("db")
        other.register_table("db.reader", file)
    else:
        reader = two.create("reader", two.folder / "far" if user == "elsewhere" else two.other_path)
        reader.add_files([f"file://{two.data_file}"])
    if user == "unreadable":
        file = Path(reader.metadata_location.removeprefix("file://"))
        file.write_text(json.dumps(json.loads(file.read_text()) | {"format-version": 9}))
    two.owner.delete()

    calve(command, "db.owner", *two.flags, exits=3 if user == "unreadable" else 0)

    assert len(two.owner.refresh().snapshots()) == (2 if user == "unreadable" else 1)
    assert two.data_file.exists()


def test_orphan_removal_and_purge_see_a_writer_that_comes_by_the_other_path(two, calve):
    properties = {"write.data.path": f"file://{two.other_path}/data", "gc.enabled": "false"}
    two.create("writer", two.folder / "far", **properties)
    flags = [*two.flags, "--allow-recent"]

    assert "db.writer" in calve("orphans", "db.owner", *flags, exits=3).stderr
    two.catalog.drop_table("db.owner")
    assert "db.writer" in calve("purge", two.owner.location(), *flags, exits=3).stderr
