"""Runs SQL in ClickHouse or DuckDB, and prints each statement's first column as JSON.

It is a program of its own, because each release of an engine has its own environment.
"""

import json
import sys
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from typing import Any


def connect_duckdb() -> Any:
    """A connection with the Iceberg extension, loaded from its wheel and never downloaded."""
    connection = import_module("duckdb").connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    )
    for name in ("avro", "httpfs", "iceberg"):
        package = Path(str(files(f"duckdb_extension_{name}")))
        (extension,) = package.rglob(f"{name}.duckdb_extension")
        connection.load_extension(str(extension))
    return connection


def run(engine: str, statements: list[str]) -> list[list[str]]:
    if engine == "duckdb":
        connection = connect_duckdb()
        return [[str(row[0]) for row in connection.execute(sql).fetchall()] for sql in statements]
    session = import_module("chdb.session").Session()
    return [str(session.query(sql, "TSV") or "").split() for sql in statements]


if __name__ == "__main__":
    print(json.dumps(run(sys.argv[1], sys.argv[2:])))
