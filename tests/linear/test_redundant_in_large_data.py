"""Large data takes the precise pass for a nearly redundant column, but not for a redundant one."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from linear_support import close

import inferreg as ir
from inferreg.inference import regression
from inferreg.solvers import least_squares


@pytest.fixture
def passes(monkeypatch):
    """Whether each pass was precise. All data counts as large."""
    made, moments = [], regression.moments

    def counted(design, precise):
        made.append(precise)
        return moments(design, precise)

    monkeypatch.setattr(least_squares, "_CHEAP", 0)
    monkeypatch.setattr(regression, "moments", counted)
    return made


def columns(seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((3_000, 8)) * [1, 1e6, 1e-6, 1, 1, 1, 1, 1] + [
        0,
        0,
        0,
        2020,
        0,
        0,
        0,
        0,
    ]
    return rng, x, x[:, 0] + x[:, 3] + rng.standard_normal(len(x))


def dummies(x):
    x[:, 4:7] = np.arange(len(x))[:, None] % 3 == np.arange(3)
    return x[:, 6]


REDUNDANT = {
    "sum": lambda x: x[:, 0] + x[:, 3],
    "other units": lambda x: 0.3 * x[:, 1] - 7e11 * x[:, 2],
    "copy": lambda x: x[:, 1],
    "constant": lambda x: 0.1,
    "zero": lambda x: 0,
    "last level": dummies,
}


@pytest.mark.parametrize("kind", REDUNDANT)
@pytest.mark.parametrize("weighted", [False, True])
def test_a_redundant_column_needs_no_precise_pass(passes, kind, weighted):
    rng, x, y = columns()
    x[:, 6] = REDUNDANT[kind](x)
    w = rng.uniform(0.1, 10, len(y)) if weighted else None
    fit = ir.ols(X=x, y=y, weights=w)
    assert passes == [False]
    assert "x7" not in fit.table().index
    others = np.delete(x, 6, axis=1)
    scale = others.std(axis=0)
    standard = sm.add_constant((others - others.mean(axis=0)) / scale)
    theirs = sm.WLS(y, standard, w if weighted else 1.0).fit()
    close(fit.table()["estimate"].iloc[1:], theirs.params[1:] / scale, 1e-9)
    close(fit.table()["std_error"].iloc[1:], theirs.bse[1:] / scale, 1e-10)
    broken = x[:5] + 1e3 * (np.arange(8) == 6) * (1 + np.abs(x[:, 6]).max())
    assert np.isfinite(fit.predict(x[:5])).all()
    assert np.isnan(fit.predict_interval(broken, kind="mean")["low"]).all()


@pytest.mark.parametrize("gap", [1e-4, 1e-7, 1e-10, 1e-13])
def test_a_nearly_redundant_column_is_kept(passes, gap):
    rng, x, y = columns()
    x[:, 6] = x[:, 0] + gap * rng.standard_normal(len(y))
    fit, apart = ir.ols(X=x, y=y), x.copy()
    assert passes == [False, True]
    apart[:, 6] -= x[:, 0]
    # The cross-products have about 32 digits, and the square of the gap uses some up.
    close(fit.coef["x7"], ir.ols(X=apart, y=y).coef["x7"], 1e-11 + 1e-30 / gap**2)


def test_the_relations_are_those_of_the_precise_form(passes, monkeypatch):
    rng, x, y = columns(1)
    data = pd.DataFrame(x[:, [0, 3, 4]], columns=list("abc")).assign(y=y, g=rng.choice(6, len(y)))
    formula = "y ~ a + b + I(a - b) + C(g) + I(g > 2) + c + I(2 * c + a)"
    quick = ir.ols(formula, data)
    monkeypatch.setattr(least_squares, "_CHEAP", np.inf)
    precise = ir.ols(formula, data)
    assert passes == [False, True]
    assert quick.notes == precise.notes
    close(quick.table(), precise.table(), 1e-9)
