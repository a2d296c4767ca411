"""The binary under test."""

import json
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from rig.paths import REPOSITORY

# Generous: it only keeps a hung run from hanging the suite.
TIMEOUT_S = 180


def cargo_artifacts(*arguments: str) -> list[dict[str, Any]]:
    """Runs a cargo build command and returns its messages about executables."""
    command = ["cargo", *arguments, "--quiet", "--message-format=json-render-diagnostics"]
    output = subprocess.run(command, cwd=REPOSITORY, stdout=subprocess.PIPE, check=True).stdout
    return [
        message for line in output.splitlines() if (message := json.loads(line)).get("executable")
    ]


@cache
def binary() -> Path:
    """$CALVE, or else a debug build of this checkout."""
    if "CALVE" in os.environ:
        return Path(os.environ["CALVE"]).resolve(strict=True)
    (built,) = cargo_artifacts("build", "--package", "calve-cli")
    return Path(built["executable"])


def await_stop(process: subprocess.Popen[str]) -> None:
    """Waits until calve has heard its first signal."""
    assert process.stderr
    next(line for line in process.stderr if "stopping after the requests in flight" in line)


def properties(values: Mapping[str, object]) -> list[str]:
    """`--property` flags."""
    return [f"--property={key}={value}" for key, value in values.items()]


@dataclass(frozen=True)
class Run:
    """What one run with `--json` printed."""

    stdout: str
    stderr: str

    @property
    def json(self) -> dict[str, Any]:
        report: dict[str, Any] = json.loads(self.stdout)
        return report

    @property
    def output(self) -> str:
        return self.stdout + self.stderr

    @property
    def file_count(self) -> int:
        return sum(kind["count"] for kind in self.json["files"].values())


@dataclass
class Calve:
    """Runs calve in `home`, with nothing of the user's configuration or credentials."""

    home: Path
    environment: dict[str, str]

    def start(self, *arguments: object, as_json: bool = True) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [binary(), *map(str, arguments), *(["--json"] if as_json else [])],
            cwd=self.home,
            env={"HOME": str(self.home), "TMPDIR": str(self.home), **self.environment},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )

    def text(self, *arguments: object) -> str:
        """What a successful run prints for people."""
        with self.start(*arguments, as_json=False) as process:
            stdout, stderr = process.communicate(timeout=TIMEOUT_S)
        assert process.returncode == 0, stdout + stderr
        return stdout

    def __call__(self, *arguments: object, exits: int | tuple[int, ...] = 0) -> Run:
        """Runs to the end, and checks the exit code."""
        with self.start(*arguments) as process:
            try:
                run = Run(*process.communicate(timeout=TIMEOUT_S))
            finally:
                process.kill()
        allowed = (exits,) if isinstance(exits, int) else exits
        assert process.returncode in allowed, f"exit {process.returncode}\n{run.output}"
        return run
