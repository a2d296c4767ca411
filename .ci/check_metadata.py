"""Checks that calve loads each file in FOLDER/valid, and that none in FOLDER/invalid crashes it.

Usage: check_metadata.py CALVE FOLDER
"""

import json
import subprocess
import sys
from pathlib import Path

OFFLINE = {
    "AWS_ACCESS_KEY_ID": "testkey",
    "AWS_SECRET_ACCESS_KEY": "testsecret",
    "AWS_REGION": "us-east-1",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
}
# These files lie far from their tables, which calve can only tell once it has loaded one.
LOADED = "the table keeps them in"


def problem(calve: str, file: Path, is_valid: bool) -> str | None:
    command = [calve, "expire", str(file), "--json"]
    run = subprocess.run(
        command, capture_output=True, text=True, env=OFFLINE, timeout=60, check=False
    )
    if run.returncode not in (1, 3):
        return f"exit {run.returncode}: {run.stderr}"
    message = str(json.loads(run.stdout)["error"]["message"])
    return message if is_valid and LOADED not in message else None


def main(calve: str, folder: Path) -> int:
    files = [
        (file, kind == "valid")
        for kind in ("valid", "invalid")
        for file in sorted((folder / kind).iterdir())
    ]
    problems = [
        (file, text)
        for file, is_valid in files
        if (text := problem(calve, file.resolve(), is_valid))
    ]
    for file, text in problems:
        print(f"{file.name}: {text}")
    print(f"{len(files) - len(problems)} passed, {len(problems)} failed")
    return 1 if problems or not files else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2])))
