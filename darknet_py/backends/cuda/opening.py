"""Opening a card. Each is checked once in a process."""

from functools import cache

from darknet_py.backends.cuda import trials
from darknet_py.backends.cuda.driver import Card
from darknet_py.backends.cuda.program import CudaBackend


@cache
def checked_card(index: int) -> Card:
    card = Card(index)
    trials.require_fp32(card)
    return card


_why_not_half = cache(trials.why_not_half)


def checked_backend(index: int, precision: str) -> CudaBackend:
    card = checked_card(index)
    if precision == "fp32":
        return CudaBackend(card, "fp32")
    reason = _why_not_half(card)
    return CudaBackend(card, "fp32" if reason else "half", reason)
