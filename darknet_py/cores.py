"""The processor cores that this process may use."""

import math
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

CPU_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))  # cgroups 2 and 1


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may run on, or fewer if its container's quota pays for fewer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in CPU_QUOTA_FILES:
        with suppress(OSError, ValueError):  # no such file, or a quota of "max"
            quota, period = (int(word) for name in names for word in (cgroup / name).read_text().split())
            if quota > 0:
                return min(cores, math.ceil(quota / period))
    return cores


def map_in_threads(function: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """Each thread, this one included, takes a run of neighbouring items.

    A ThreadPoolExecutor would refuse the work once the main thread has ended, as in many camera scripts it has.
    """
    runs: list[list[R]] = [[] for _ in range(max(1, min(threads, len(items))))]
    errors: list[Exception] = []

    def work(number: int) -> None:
        try:
            runs[number] += map(
                function, items[number * len(items) // len(runs) : (number + 1) * len(items) // len(runs)]
            )
        except Exception as error:
            errors.append(error)

    others = [Thread(target=work, args=(number,)) for number in range(1, len(runs))]
    for thread in others:
        thread.start()
    work(0)
    for thread in others:
        thread.join()
    if errors:
        raise errors[0]
    return [result for run in runs for result in run]
