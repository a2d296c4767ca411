"""What one run used."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

NO_LIMIT_S = 86_400.0


@dataclass
class Result:
    wall: float
    cpu: float | None = None
    mib: float | None = None
    is_over: bool = False
    """It was stopped at its limit, so its figures are lower bounds."""
    error: str = ""
    """It failed, or deleted a live file."""
    left: int = 0
    """Garbage files that it missed."""
    requests: dict[str, int] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)

    @property
    def is_finished(self) -> bool:
        return not self.is_over and not self.error


def measure(
    command: Sequence[object], environment: Mapping[str, str], limit: float = NO_LIMIT_S
) -> tuple[Result, str]:
    """Runs `command` in a folder of its own. Also returns what it printed."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report")
        launch = [sys.executable, "-I", "-S", Path(__file__).with_name("launch.py"), report, limit]
        done = subprocess.run(
            list(map(str, [*launch, *command])),
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if done.returncode != 0:
            raise RuntimeError(f"cannot start {command[0]}:\n{done.stderr}")
        used = json.loads(report.read_text())
    result = Result(used["wall"], used["cpu"], used["mib"], used["is_over"])
    result.figures["read_bytes"] = used["read_bytes"]
    if used["status"] != 0 and not result.is_over:
        result.error = f"exit {used['status']}"
        print(
            f"{command[0]}: {result.error}\n{(done.stdout + done.stderr)[-2000:]}", file=sys.stderr
        )
    return result, done.stdout
