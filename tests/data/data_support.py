"""A small mixed table, and comparisons of fits, for the tests of the data layer."""

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose


def mixed_table(n=60, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": rng.uniform(1, 5, n).round(4),
            "z": rng.standard_normal(n).round(4),
            "k": rng.integers(0, 4, n),
            "g": rng.choice(["a", "b", "c"], n),
            "h": rng.choice(["u", "v"], n),
        }
    )
    noise = rng.standard_normal(n) * (0.5 + frame["x"] / 4)
    return frame.assign(y=(9 + frame["x"] - frame["z"] + (frame["g"] == "b") + noise).round(4))


def assert_same_fit(fit, other, rtol=1e-9):
    assert fit.n_obs == other.n_obs
    pd.testing.assert_frame_equal(fit.table(), other.table(), rtol=rtol, atol=1e-300)
    assert_allclose(fit.log_likelihood, other.log_likelihood, rtol)


def assert_as_statsmodels(fit, formula, frame):
    """The same coefficients and errors, whatever the terms are called or their order."""
    expected = smf.ols(formula, frame).fit()
    assert fit.n_obs == expected.nobs
    assert_allclose(np.sort(fit.coef), np.sort(expected.params), 1e-8)
    assert_allclose(np.sort(fit.std_error), np.sort(expected.bse), 1e-8)


def long_table():
    """1,200 rows with gaps, weights and clusters. Its first level comes only in the last rows."""
    frame = mixed_table(1200, seed=1)
    frame["w"], frame["firm"] = frame["k"] + 0.5, [f"f{i * i % 53}" for i in range(1200)]
    frame.loc[1190:, "g"] = "A late one"
    frame.loc[7::97, "x"] = frame.loc[11::201, "firm"] = None
    frame.loc[13::301, "w"] = 0
    return frame
