"""Tables on local disk."""

import json
from bisect import bisect_right
from pathlib import Path
from typing import Any

DAY_MS = 86_400_000


def files(root: Path) -> set[str]:
    """Every file below `root`, relative to it."""
    return {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()}


def backdate(table: Path, newest_ms: int) -> None:
    """Moves a fresh table's snapshots a day apart, the newest to `newest_ms`.

    Java stamps a snapshot with the clock and offers no other. The order of all times is kept.
    """
    documents = {
        path: json.loads(path.read_text()) for path in table.glob("metadata/*.metadata.json")
    }
    stamps = sorted({s["timestamp-ms"] for d in documents.values() for s in d["snapshots"]})

    def moved(time: int) -> int:
        index = max(bisect_right(stamps, time) - 1, 0)
        return newest_ms - (len(stamps) - 1 - index) * DAY_MS + time - stamps[index]

    def move(holder: dict[str, Any], key: str) -> None:
        holder[key] = moved(holder[key])

    for path, document in documents.items():
        move(document, "last-updated-ms")
        for entry in document["snapshots"] + document["snapshot-log"] + document["metadata-log"]:
            move(entry, "timestamp-ms")
        path.write_text(json.dumps(document, separators=(",", ":")))
