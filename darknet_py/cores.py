"""The processor cores that this process may use."""

import math
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import TypeVar

T = TypeVar("T")

CPU_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))  # cgroups 2 and 1
BYTES_PER_THREAD = 1 << 20  # less than this is not worth starting a thread for
MOST_COPYING_THREADS = 4  # more would only wait for memory and the GIL


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may run on, or fewer if its container's quota pays for fewer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in CPU_QUOTA_FILES:
        with suppress(OSError, ValueError):  # no such file, or a quota of "max"
            quota, period = (int(word) for name in names for word in (cgroup / name).read_text().split())
            if quota > 0:
                return min(cores, math.ceil(quota / period))
    return cores


def fill_in_parallel(fill: Callable[[T], None], parts: Sequence[T], size: int) -> None:
    """Call `fill` on each part of an array of `size` bytes. Each thread takes a run of neighbouring parts."""
    threads = min(MOST_COPYING_THREADS, len(parts), size // BYTES_PER_THREAD)
    threads = min(threads, usable_cores()) if threads > 1 else 1
    errors: list[Exception] = []

    def fill_run(number: int) -> None:
        try:
            for part in parts[number * len(parts) // threads : (number + 1) * len(parts) // threads]:
                fill(part)
        except Exception as error:
            errors.append(error)

    # Not a ThreadPoolExecutor, which refuses work once the main thread has ended, as in many camera scripts it has.
    others = [Thread(target=fill_run, args=(number,)) for number in range(1, threads)]
    for thread in others:
        thread.start()
    fill_run(0)
    for thread in others:
        thread.join()
    if errors:
        raise errors[0]
