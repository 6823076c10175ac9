"""Formulas: scalar expressions that are written once and evaluated by every back end.

A formula gives one value of a tensor, in terms of that value's coordinates `Y`, `X` and `C` and of values read from
other tensors. A back end supplies the maths, a function for each of these ops:

    constant(value)  variable(name)  read(source, y, x, c)  to_float  to_int (towards zero)
    add  subtract  multiply  divide  floor_divide  remainder (the last two on integers that are not negative)
    minimum  maximum  exp  log  less  less_equal  equal  both  where

Floats are 32 bits wide. Both sides of a `where` are computed, so every read must be in bounds by itself.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

from darknet_py.graph.order import sources_first

T = TypeVar("T")
Maths: TypeAlias = Mapping[str, Callable[..., Any]]
Operand: TypeAlias = "Formula | float"


def _operator(op: str, kind: type | None = None, swap: bool = False) -> Callable[[Formula, Operand], Formula]:
    return lambda a, b: _binary(op, b, a, kind) if swap else _binary(op, a, b, kind)


@dataclass(eq=False, repr=False)
class Formula:
    op: str
    kind: type  # float, int or bool
    args: tuple[Formula, ...] = ()
    payload: tuple[Any, ...] = ()  # a constant's value, a variable's name or a read's source

    __add__, __radd__ = _operator("add"), _operator("add", swap=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", swap=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", swap=True)
    __floordiv__, __mod__ = _operator("floor_divide"), _operator("remainder")
    __lt__, __gt__ = _operator("less", bool), _operator("less", bool, swap=True)
    __le__, __ge__ = _operator("less_equal", bool), _operator("less_equal", bool, swap=True)
    __and__, equals = _operator("both"), _operator("equal", bool)

    def __truediv__(self, other: Operand) -> Formula:
        return _binary("divide", to_float(self), other)

    def __rtruediv__(self, other: Operand) -> Formula:
        return _binary("divide", other, to_float(self))

    def __neg__(self) -> Formula:
        return self * -1

    def __bool__(self) -> bool:
        raise TypeError("a formula has no truth value: use where() and &")

    def __repr__(self) -> str:
        """The same text for formulas that compute the same thing in the same way."""
        return self._listing

    @cached_property
    def _listing(self) -> str:
        lines: dict[str, int] = {}
        fold(self, lambda part, args: lines.setdefault(f"{part.op}{[*part.payload, *args]}", len(lines)))
        return " ".join(lines)

    @property
    def parts(self) -> tuple[Formula, ...]:
        """Every subformula once, each after its arguments."""
        return *self._inner_parts, self

    @cached_property
    def _inner_parts(self) -> tuple[Formula, ...]:
        """Without the formula itself: a cycle would keep a released model's weights until the collector ran."""
        return tuple(sources_first(self.args, lambda part: part.args))

    @property
    def reads(self) -> list[Formula]:
        return [part for part in self.parts if part.op == "read"]


def fold(formula: Formula, visit: Callable[[Formula, list[T]], T]) -> T:
    results: dict[Formula, T] = {}
    for part in formula.parts:
        results[part] = visit(part, [results[arg] for arg in part.args])
    return results[formula]


def evaluate(formula: Formula, maths: Maths) -> Any:
    return fold(formula, lambda part, args: maths[part.op](*part.payload, *args))


def substitute(formula: Formula, replace: Callable[[Formula], Formula | None]) -> Formula:
    """Rebuild a formula from the leaves up, with `replace(part)` in place of each part for which it gives one."""

    def visit(part: Formula, args: list[Formula]) -> Formula:
        if tuple(args) != part.args:
            part = Formula(part.op, part.kind, tuple(args), part.payload)
        replacement = replace(part)
        return part if replacement is None else replacement

    return fold(formula, visit)


def variable(name: str, kind: type = float) -> Formula:
    return Formula("variable", kind, payload=(name,))


Y, X, C = (variable(name, int) for name in "yxc")
TOTAL = variable("total")
"""In an epilogue, what the convolution or pool computed at these coordinates."""


def literal(value: Operand) -> Formula:
    if isinstance(value, Formula):
        return value
    kind = type(value) if isinstance(value, int) else float
    return Formula("constant", kind, payload=(kind(value),))


def read(source: object, y: Operand, x: Operand, c: Operand) -> Formula:
    return Formula("read", float, (literal(y), literal(x), literal(c)), (source,))


def to_float(value: Operand) -> Formula:
    if not isinstance(value, Formula):
        return literal(float(value))
    return value if value.kind is float else Formula("to_float", float, (value,))


def to_int(value: Formula) -> Formula:
    return Formula("to_int", int, (value,))


def minimum(a: Operand, b: Operand) -> Formula:
    return _binary("minimum", a, b)


def maximum(a: Operand, b: Operand) -> Formula:
    return _binary("maximum", a, b)


def clip(value: Operand, low: Operand, high: Operand) -> Formula:
    return minimum(maximum(value, low), high)


def exp(value: Formula) -> Formula:
    return Formula("exp", float, (value,))


def log(value: Formula) -> Formula:
    return Formula("log", float, (value,))


def power(base: Formula, exponent: Operand) -> Formula:
    return exp(log(maximum(base, 1e-37)) * exponent)


def where(condition: Formula, then: Operand, otherwise: Operand) -> Formula:
    then, otherwise = _same_kind(then, otherwise)
    return Formula("where", then.kind, (condition, then, otherwise))


def _same_kind(a: Operand, b: Operand) -> tuple[Formula, Formula]:
    if any(isinstance(value, float) or (isinstance(value, Formula) and value.kind is float) for value in (a, b)):
        return to_float(a), to_float(b)
    return literal(a), literal(b)


_NEUTRAL = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1, "floor_divide": 1}


def _binary(op: str, a: Operand, b: Operand, kind: type | None = None) -> Formula:
    a, b = _same_kind(a, b)
    if b.op == "constant" and b.payload[0] == _NEUTRAL.get(op):
        return a
    return Formula(op, kind or a.kind, (a, b))
