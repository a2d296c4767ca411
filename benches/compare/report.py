"""The results as Markdown."""

from collections.abc import Iterable, Sequence

from measure import Result
from targets import Results, verdicts


def table(header: Sequence[str], rule: str, rows: Iterable[Sequence[str]]) -> str:
    head, *body = ["| " + " | ".join(row) + " |" for row in [header, *rows]]
    return "\n".join([head, rule, *body])


def cells(result: Result) -> list[str]:
    bound = "> " if result.is_over else ""
    wall = f"over the limit of {result.wall:.0f}" if result.is_over else f"{result.wall:.2f}"
    notes = [
        result.error and f"**failed**: {result.error}",
        f"left {result.left:,} of the garbage" if result.left else "",
        ", ".join(f"{count:,} {method}" for method, count in result.requests.items()),
    ]
    if "procedure" in result.figures:
        notes.append(f"{result.figures['procedure']:.1f} s in the procedure")
    return [
        wall,
        "" if result.cpu is None else f"{bound}{result.cpu:.2f}",
        "" if result.mib is None else f"{bound}{result.mib:,.0f}",
        "; ".join(filter(None, notes)),
    ]


def measurements(results: Results) -> str:
    rows = [
        ["" if index else case, tool, *cells(result)]
        for case, runs in results.items()
        for index, (tool, result) in enumerate(runs.items())
    ]
    header = ["Workload", "Tool", "Wall, s", "CPU, s", "Peak MiB", "Requests and notes"]
    return table(header, "|---|---|--:|--:|--:|---|", rows)


def targets(results: Results) -> str:
    groups: dict[str, dict[str, list[str]]] = {}
    for verdict in verdicts(results):
        outcomes = groups.setdefault(verdict.target, {})
        outcomes.setdefault(verdict.outcome, []).append(f"{verdict.case}: {verdict.figure}")
    rows = [
        ["" if index else target, outcome, "; ".join(cases)]
        for target, outcomes in groups.items()
        for index, (outcome, cases) in enumerate(outcomes.items())
    ]
    return table(["Target", "Outcome", "Measured"], "|---|---|---|", rows)
