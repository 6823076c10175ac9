"""Formulas on NumPy arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from darknet_py.graph.formula import Formula, Maths, evaluate

Array = NDArray[Any]

_SAME_NAME = "add subtract multiply divide floor_divide remainder minimum maximum exp log less less_equal equal where"

NUMPY: Maths = {
    **{name: getattr(np, name) for name in _SAME_NAME.split()},
    "constant": lambda value: np.float32(value) if isinstance(value, float) else value,
    "both": np.logical_and,
    "to_float": lambda value: np.asarray(value, np.float32),
    "to_int": lambda value: np.asarray(value).astype(np.int64),
}


def calculate(formula: Formula, variables: Mapping[str, Any], inputs: Sequence[Array] = ()) -> Array:
    """A formula's values, broadcast over the arrays in `variables`."""

    def read(position: int, y: Array, x: Array, c: Array) -> Array:
        source = inputs[position]
        if x is variables.get("x") and c is variables.get("c") and np.ndim(x) == 3 and np.shape(y)[1:] == (1, 1):
            return source[y[:, 0, 0], : x.size, : c.size]  # whole rows, far quicker than indexing value by value
        return source[y, x, c].astype(np.float32, copy=False)

    return evaluate(formula, {**NUMPY, "variable": variables.__getitem__, "read": read})
