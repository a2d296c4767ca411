"""The tables of the comparison. Their shapes are in ../src/tables/history.rs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    shape: str
    size: int
    """Files for batch, daily and rewrite; commits for the others."""
    is_remote: bool = False


WORKLOADS = {
    "batch-1m": Workload("batch", 1_000_000),
    "batch-10m": Workload("batch", 10_000_000),
    "stream-merged": Workload("merged", 5_000),
    "stream-unmerged": Workload("unmerged", 2_000),
    "rewrite-10m": Workload("rewrite", 10_000_000),
    "daily-10m": Workload("daily", 10_000_000),
    "long-history": Workload("long", 100_000),
    "remote-batch": Workload("batch", 100_000, is_remote=True),
    "remote-stream": Workload("merged", 5_000, is_remote=True),
}

# What Java's compiler is warmed on: large manifests, and many small files.
WARM_UPS = [Workload("batch", 100_000), Workload("merged", 1_000)]

# Benchmarks without a peer: the scenario of `calve-bench`, and its size.
SCENARIOS = {
    "memory-limit": 100_000_000,
    "deletes": 1_000_000,
    "incremental": 10_000_000,
    "history": 100_000,
    "sweep-few": 10_000_000,
    "sweep-all": 10_000_000,
}
