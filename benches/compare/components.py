"""The programs to run. Those that the interop suite lacks are installed beside its own."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from rig.calve import cargo_artifacts
from rig.paths import INTEROP, installed

HERE = Path(__file__).resolve().parent
GO = "github.com/apache/iceberg-go/cmd/iceberg@v0.7.0"
ZAMBONI = ["iceberg-zamboni[sql,s3]==0.7.0", "pyiceberg[sql-sqlite]==0.12.0"]


@cache
def _release_build() -> dict[str, Path]:
    built = cargo_artifacts("build", "--release", "-p", "calve-cli", "-p", "calve-benches")
    return {artifact["target"]["name"]: Path(artifact["executable"]) for artifact in built}


def ours(name: str) -> Path:
    """`calve` or `calve-bench`."""
    given = os.environ.get(name.upper().replace("-", "_"))
    return Path(given).resolve(strict=True) if given else _release_build()[name]


@cache
def servers() -> None:
    """MinIO, and Iceberg's runtime for Spark."""
    subprocess.run([INTEROP / "run", "install"], check=True)


@cache
def java_classpath() -> str:
    jars, classes = f"{installed('jars')}/*", installed("classes") / "bench"
    subprocess.run(
        ["javac", "-proc:none", "-cp", jars, "-d", classes, HERE / "Expire.java"], check=True
    )
    return f"{classes}:{jars}"


def iceberg_go() -> Path:
    folder = installed(".") / "iceberg-go"
    if not (folder / "iceberg").exists():
        settings = {**os.environ, "GOBIN": str(folder), "CGO_ENABLED": "0"}
        subprocess.run(["go", "install", GO], env=settings, check=True)
    return folder / "iceberg"


def zamboni() -> Path:
    folder = installed(".") / "zamboni"
    if not (folder / "bin/zamboni").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *ZAMBONI], check=True)
    return folder / "bin/zamboni"
