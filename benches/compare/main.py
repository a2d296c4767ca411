"""Runs calve and its peers on the same generated tables, and judges the targets."""

import argparse
import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import report
from components import ours
from measure import NO_LIMIT_S, Result, measure
from stage import staged
from targets import Results
from tools import TOOLS, WARM_JAVA, Tool
from workloads import SCENARIOS, WORKLOADS

from rig.paths import REPOSITORY

MOST_RUNS = 3
MARGIN = 1.1


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("benches/run", description=__doc__)
    cases = [*WORKLOADS, *SCENARIOS]
    for flag, names in [("--workloads", cases), ("--tools", list(TOOLS))]:
        text = f"any of {', '.join(names)} (default: all)"
        parser.add_argument(
            flag, nargs="*", choices=names, default=names, metavar="NAME", help=text
        )
    parser.add_argument(
        "--work",
        type=Path,
        default=REPOSITORY / "target/compare",
        help="where the tables are kept between runs, about 10 GB (default: target/compare)",
    )
    parser.add_argument(
        "--limit",
        nargs=2,
        type=float,
        default=[120, 900],
        metavar=("LEAST", "MOST"),
        help="a peer is stopped once it is slow enough to decide its target, "
        "but within these bounds in seconds (default: 120 900)",
    )
    parser.add_argument(
        "--repeat-within",
        type=float,
        default=60,
        metavar="SECONDS",
        help=f"report the fastest of up to {MOST_RUNS} runs that fit in this time (default: 60)",
    )
    parser.add_argument(
        "--shrink", type=int, default=1, metavar="N", help="for a trial: tables 1/N the size"
    )
    return parser.parse_args()


def fastest(run: Callable[[], Result], within: float) -> Result:
    """A run that goes wrong is never hidden behind a faster one."""
    start, runs = time.monotonic(), list[Result]()
    while len(runs) < MOST_RUNS:
        runs.append(last := run())
        if last.error or last.left:
            return last
        if last.is_over or (time.monotonic() - start) / len(runs) * (len(runs) + 1) > within:
            break
    return min(runs, key=lambda result: result.wall)


def limit(tool: Tool, earlier: dict[str, Result], least: float, most: float) -> float:
    if not tool.rival:
        return NO_LIMIT_S
    rival = earlier.get(tool.rival)
    return min(most, max(least, MARGIN * tool.factor * rival.wall)) if rival else most


def scenario(name: str, size: int) -> Result:
    result, output = measure([ours("calve-bench"), "scenario", name, size], os.environ)
    return replace(result, figures=json.loads(output)) if result.is_finished else result


def main() -> int:
    options = arguments()
    work = options.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    results: Results = {}

    def record(case: str, tool: str, result: Result) -> None:
        results.setdefault(case, {})[tool] = result
        print(time.strftime("%T"), case, tool, *report.cells(result), sep="  ", file=sys.stderr)
        (work / "results.json").write_text(json.dumps(results, default=asdict, indent=1))

    try:
        for case in options.workloads:
            if case in SCENARIOS:
                record(case, "calve", scenario(case, SCENARIOS[case] // options.shrink))
                continue
            workload = replace(WORKLOADS[case], size=WORKLOADS[case].size // options.shrink)
            with staged(work, workload) as stage:
                for name, tool in TOOLS.items():
                    if name in options.tools and (not tool.only or case in tool.only):
                        seconds = limit(tool, results.get(case, {}), *options.limit)
                        run = partial(tool.run, stage, seconds)
                        record(case, name, fastest(run, options.repeat_within))
    finally:
        WARM_JAVA.stop()

    print(report.measurements(results), report.targets(results), sep="\n\n")
    runs = [(TOOLS[name], run) for case in results.values() for name, run in case.items()]
    return int(any(run.error or (run.left and not tool.rival) for tool, run in runs))


if __name__ == "__main__":
    sys.exit(main())
