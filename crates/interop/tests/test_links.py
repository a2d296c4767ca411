"""Local tables with symbolic links in them."""

import pyarrow.parquet
import pytest
from pyiceberg.catalog.sql import SqlCatalog


@pytest.mark.parametrize("flags", [[], ["--no-cache"]])
def test_a_file_that_was_added_back_through_a_linked_folder_stays(flags, calve, tmp_path):
    uri = f"sqlite:///{tmp_path}/catalog.db"
    catalog = SqlCatalog("default", uri=uri, warehouse=f"file://{tmp_path}")
    catalog.create_namespace("db")
    rows = pyarrow.table({"id": [1]})
    table = catalog.create_table("db.t", rows.schema, location=f"file://{tmp_path}/t")
    data = tmp_path / "t/data"
    data.mkdir()
    for name in ["back", "dead"]:
        pyarrow.parquet.write_table(rows, data / f"{name}.parquet")
        table.add_files([f"file://{data}/{name}.parquet"])
    table.delete()
    (tmp_path / "t/latest").symlink_to("data")
    table.add_files([f"file://{tmp_path}/t/latest/back.parquet"])

    calve("expire", "db.t", "--catalog", uri, "--older-than=0s", "--yes", *flags)

    assert [path.name for path in data.iterdir()] == ["back.parquet"]
    assert table.refresh().scan().to_arrow().to_pylist() == [{"id": 1}]


@pytest.mark.parametrize("linked", ["owner", "reader"])
@pytest.mark.parametrize("command", ["expire", "maintain"])
def test_a_table_that_reaches_the_same_folder_by_a_link_keeps_its_files(
    command, linked, calve, tmp_path
):
    uri = f"sqlite:///{tmp_path}/catalog.db"
    catalog = SqlCatalog("default", uri=uri, warehouse=f"file://{tmp_path}")
    catalog.create_namespace("db")
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    rows = pyarrow.table({"id": [1]})
    folders = {it: tmp_path / ("link" if it == linked else "real") for it in ("owner", "reader")}
    owner, reader = (
        catalog.create_table(f"db.{name}", rows.schema, location=f"file://{folder}")
        for name, folder in folders.items()
    )
    owner.append(rows)
    reader.add_files([f"file://{it}" for it in folders["reader"].glob("data/*")])
    owner.delete()

    calve(command, "db.owner", "--catalog", uri, "--older-than=0s", "--yes")

    assert len(owner.refresh().snapshots()) == 1
    assert reader.refresh().scan().to_arrow().to_pylist() == [{"id": 1}]
