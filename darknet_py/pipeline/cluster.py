"""Running a job on Ray."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cluster:
    address: str = "local"
    workers: int | None = None
    device: str = "auto"
    precision: str = "auto"
    threads: int | None = None
