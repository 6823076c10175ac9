"""Arrays of positions that suit scripts from both sides of OpenCV 4.5.4, where they went from N by 1 to flat."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


class Position(int):
    """Both `i` and `i[0]` are the number."""

    def __getitem__(self, index: int) -> int:
        return (int(self),)[index]


class Positions(np.ndarray[Any, Any]):
    """A flat array that gives a Position for each step of a loop."""

    def __iter__(self) -> Iterator[Any]:
        if self.ndim == 1 and self.dtype.kind == "i":
            return map(Position, self.tolist())
        return iter(np.asarray(self))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """The results of arithmetic are plain arrays."""
        return np.asarray(array)[()]

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def positions(values: ArrayLike) -> Positions:
    return np.ravel(values).astype(np.int32).view(Positions)
