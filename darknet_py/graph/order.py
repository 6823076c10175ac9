"""Walking a graph without recursion, since networks are deeper than Python's stack."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def sources_first(ends: Iterable[T], sources: Callable[[T], Iterable[T]]) -> list[T]:
    """`ends` and all that they need, each once and after its sources."""
    ordered: dict[T, None] = {}
    pending = list(ends)[::-1]
    while pending:
        waiting = [source for source in sources(pending[-1]) if source not in ordered]
        if waiting:
            pending += reversed(waiting)
        else:
            ordered[pending.pop()] = None
    return list(ordered)
