"""Tables on local disk."""

import gzip
import json
from bisect import bisect_right
from pathlib import Path
from typing import Any

DAY_MS = 86_400_000


def files(root: Path) -> set[str]:
    """Every file below `root`, relative to it."""
    return {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()}


def read_metadata(path: Path) -> dict[str, Any]:
    raw = path.read_bytes()
    document: dict[str, Any] = json.loads(gzip.decompress(raw) if _gzipped(path) else raw)
    return document


def backdate(table: Path, newest_ms: int) -> None:
    """Moves a fresh table's snapshots a day apart, the newest to `newest_ms`.

    Java stamps a snapshot with the clock and offers no other. The order of all times is kept.
    """
    documents = {path: read_metadata(path) for path in table.glob("metadata/*.metadata.json")}
    stamps: list[int] = sorted(
        {snapshot["timestamp-ms"] for d in documents.values() for snapshot in d["snapshots"]}
    )

    def move(holder: dict[str, Any], key: str) -> None:
        index = max(bisect_right(stamps, holder[key]) - 1, 0)
        holder[key] += newest_ms - (len(stamps) - 1 - index) * DAY_MS - stamps[index]

    for path, document in documents.items():
        move(document, "last-updated-ms")
        for entry in document["snapshots"] + document["snapshot-log"] + document["metadata-log"]:
            move(entry, "timestamp-ms")
        raw = json.dumps(document, separators=(",", ":")).encode()
        path.write_bytes(gzip.compress(raw, 1) if _gzipped(path) else raw)


def _gzipped(path: Path) -> bool:
    return path.name.endswith(".gz.metadata.json")
