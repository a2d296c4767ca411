"""Times `calve merge-manifests` beside Java's `rewriteManifests`, and Java's planning around them.

CALVE=target/release/calve crates/interop/run python benches/merge_manifests.py [MANIFESTS]
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from statistics import median

from rig.calve import binary
from rig.java import Java, JavaTable

RUNS = 3


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def report_planning(label: str, table: JavaTable, files: int) -> None:
    assert table("Merges.plan") == files
    whole = median(seconds(partial(table, "Merges.plan")) for _ in range(RUNS))
    one = median(seconds(partial(table, "Merges.plan", region="r42")) for _ in range(RUNS))
    print(f"planning {label}: {whole:.3f} s for the table, {one:.3f} s for one partition of 100")


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
    # The harness turns the optimising compiler off to start faster, which would be unfair here.
    os.environ["_JAVA_OPTIONS"] = "-XX:TieredStopAtLevel=4"
    with tempfile.TemporaryDirectory() as location, Java() as java:
        table = java.table(location=location).create(2, partitioned=True)
        table("Merges.smallManifests", count=count)
        head = table.head()
        report_planning("before", table, 2 * count)

        command = [str(binary()), "merge-manifests", location, "--yes", "--quiet"]
        contenders: dict[str, Callable[[], object]] = {
            "Java rewriteManifests": partial(table, "Writes.rewriteManifests"),
            "calve": partial(subprocess.run, command, check=True),
            "calve --cluster": partial(subprocess.run, [*command, "--cluster"], check=True),
        }
        for label, merge in contenders.items():
            times = []
            for _ in range(RUNS):
                table("Edits.setCurrent", snapshot=head)
                times.append(seconds(merge))
            manifests = table.metadata()["snapshots"][-1]["summary"]["manifests-created"]
            spread = f"{min(times):.3f} to {max(times):.3f}"
            print(f"{label}: {median(times):.3f} s ({spread}), manifests left: {manifests}")
            report_planning(f"after {label}", table, 2 * count)


if __name__ == "__main__":
    main()
