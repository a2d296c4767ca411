"""Each way to install the last commit runs the README's expiry, away from the checkout."""

import json
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from rig.checks import Before, write_with_pyiceberg
from rig.docs import snippets
from rig.engines import PyTable
from rig.paths import REPOSITORY
from rig.stores import Disk

pytestmark = pytest.mark.timeout(3600)

URL = REPOSITORY.as_uri()
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", REPOSITORY / "target/installs"))
EXPIRE = ["expire", "db.orders", "--catalog", "prod", "--older-than", "7d", "--yes"]
MONTH_MS = 30 * 86_400_000


def build(folder, *command):
    """Unoptimised and in one target folder, which takes a quarter of the time."""
    settings = {"CARGO_TARGET_DIR": str(TARGET), "MATURIN_PEP517_ARGS": "--profile dev"}
    settings |= {"CARGO_PROFILE_DEV_DEBUG": "false", "CARGO_INCREMENTAL": "0"}
    subprocess.run(command, cwd=folder, env=os.environ | settings, check=True)


def assert_expires(folder, *command):
    home = folder / "home"
    home.mkdir()
    uri = f"sqlite:///{home}/catalog.db"
    (home / ".pyiceberg.yaml").write_text(f"catalog:\n  prod:\n    uri: {uri}\n")
    table = PyTable.open("prod", {"uri": uri}, "db.orders").create(str(home / "orders"))
    kept = write_with_pyiceberg(table)
    file = Path(table.load().metadata_location)
    metadata = json.loads(file.read_text())
    for entry in metadata["snapshots"] + metadata["snapshot-log"]:
        entry["timestamp-ms"] -= MONTH_MS
    file.write_text(json.dumps(metadata))
    before = Before.of(table, Disk(home))

    environment = {"HOME": str(home), "AWS_EC2_METADATA_DISABLED": "true"}
    subprocess.run(command, cwd=home, env=environment, check=True)

    before.assert_expired(kept)


def test_cargo_install_from_git(tmp_path):
    build(
        tmp_path, "cargo", "install", "--locked", "--debug", "--root=.", f"--git={URL}", "calve-cli"
    )
    assert_expires(tmp_path, tmp_path / "bin/calve", *EXPIRE)


def test_the_packaged_crates(tmp_path):
    build(tmp_path, "git", "clone", "--quiet", URL, "clone")
    packed = tmp_path / "packed"
    build(
        tmp_path / "clone", "cargo", "package", "--locked", "--no-verify", f"--target-dir={packed}"
    )
    patches = []
    for crate in packed.glob("package/*.crate"):
        with tarfile.open(crate) as archive:
            assert f"{crate.stem}/LICENSE" in archive.getnames()
        build(tmp_path, "tar", "--extract", f"--file={crate}")
        name = crate.stem.rpartition("-")[0]
        patches.append(f"--config=patch.crates-io.{name}.path='{tmp_path / crate.stem}'")
    (tmp_path / "clone").rename(tmp_path / "gone")

    (cli,) = tmp_path.glob("calve-cli-*")
    build(tmp_path, "cargo", "install", "--debug", "--root=.", f"--path={cli}", *patches)
    assert_expires(tmp_path, tmp_path / "bin/calve", *EXPIRE)
    subprocess.run([tmp_path / "bin/calve", "demo"], check=True)


def test_pip_install_from_git(tmp_path):
    build(tmp_path, sys.executable, "-m", "venv", "venv")
    build(tmp_path, "venv/bin/pip", "install", f"git+{URL}#subdirectory=crates/python")
    code = snippets("README.md", "python")[0].replace(", retain_last=20", "")
    assert_expires(tmp_path, tmp_path / "venv/bin/python", "-c", code)


def test_a_new_project_runs_the_readmes_example(tmp_path):
    build(tmp_path, "cargo", "init", "--vcs=none", "--name=newcomer")
    (tmp_path / "src/main.rs").write_text(snippets("README.md", "rust,no_run")[0])
    for line in re.findall("^cargo add .*", "".join(snippets("README.md", "sh")), re.MULTILINE):
        build(tmp_path, *line.replace("REPOSITORY_URL", URL).split())
    build(tmp_path, "cargo", "build")
    assert_expires(tmp_path, TARGET / "debug/newcomer")
