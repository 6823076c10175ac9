import numpy as np
import pytest

from darknet_py.backends.reference.maths import calculate
from darknet_py.graph.formula import C, X, clip, exp, power, substitute, to_int, variable, where

A = variable("a")


def test_integers_stay_whole_until_they_meet_a_float():
    assert [(X // 2).kind, (X % 2 + C).kind, to_int(A).kind] == [int] * 3
    assert [(X / 2).kind, (X + 0.5).kind, (X * A).kind, where(X < 1, 0, A).kind] == [float] * 4


def test_a_formula_computes_what_it_says():
    a = np.array([-2.5, 0.5, 4], np.float32)
    formula = where((A > 0) & (A <= 1), 1 / A, clip(-A, -3, 2) + to_int(A)) + power(exp(A), 0.5)
    np.testing.assert_allclose(calculate(formula, {"a": a}), np.exp(a / 2) + np.array([0, 2, 1]), rtol=1e-6)


def test_neutral_operands_vanish():
    assert (A + 0) * 1 / 1 - 0 is A


def test_equal_formulas_have_equal_text():
    assert repr(exp(A) + exp(A)) == repr((shared := exp(variable("a"))) + shared) != repr(exp(A) * exp(A))


def test_parts_come_once_and_after_their_arguments_however_deep():
    formula = A
    for _ in range(3000):
        formula = formula + formula
    assert len(formula.parts) == 3001
    assert (formula.parts[0], formula.parts[-1]) == (A, formula)


def test_substitution_replaces_every_use():
    assert repr(substitute(A * A + X, lambda part: exp(A) if part is A else None)) == repr(exp(A) * exp(A) + X)


def test_a_formula_cannot_steer_an_if():
    with pytest.raises(TypeError, match="use where"):
        bool(A > 0)
