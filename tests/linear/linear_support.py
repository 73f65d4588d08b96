"""A table with every kind of column, and plain dense versions of the estimators."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

COVARIANCES = {
    **{kind: {"cov": kind} for kind in ("classical", "HC0", "HC1", "HC2", "HC3")},
    "HAC": {"lags": 3},
    "CR1": {"cluster": "site", "cov": "CR1"},
    "CR2": {"cluster": "site", "cov": "CR2"},
    "two-way": {"cluster": ["site", "day"], "cov": "CR1"},
}


def sample(n=120, seed=0):
    rng = np.random.default_rng(seed)
    a = rng.standard_normal(n)
    data = pd.DataFrame(
        {
            "a": a,
            "b": 0.5 * a + rng.standard_normal(n),
            "g": rng.choice(["p", "q", "r"], n),
            "w": rng.uniform(0.3, 4, n),
            "site": rng.integers(0, 12, n),
            "day": rng.integers(0, 20, n),
        }
    )
    return data.assign(y=1 + 2 * a - data["b"] + (data["g"] == "q") + rng.standard_normal(n))


def close(ours, theirs, rtol=1e-9, atol=0.0):
    assert_allclose(np.asarray(ours, float), np.asarray(theirs, float), rtol, atol)


def same_table(ours, theirs, rtol=1e-9):
    """`theirs` is a result of statsmodels, whose terms may come in another order."""
    columns = [theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues, theirs.conf_int()]
    close(ours.drop(columns="df"), pd.concat(columns, axis=1).loc[ours.index], rtol)


def dense_cr2(x, y, w, groups, contrasts):
    """Pustejovsky and Tipton (2018) with n-by-n matrices: the covariance and Hotelling's df."""
    bread = np.linalg.inv(x.T * w @ x)
    maker = np.eye(len(y)) - x @ bread @ x.T * w
    pieces = []
    for group in np.unique(groups):
        own = groups == group
        values, vectors = np.linalg.eigh(maker[own] @ maker[own].T)
        values, vectors = values[values > 1e-10], vectors[:, values > 1e-10]
        adjust = vectors / np.sqrt(values) @ vectors.T
        pieces.append(contrasts @ bread @ x[own].T * w[own] @ adjust @ maker[own])
    p = np.array(pieces)
    scores = p @ y
    values, vectors = np.linalg.eigh(np.einsum("gsn,gtn->st", p, p))
    p = np.einsum("st,gsn->gtn", vectors / np.sqrt(values), p)
    inner = np.einsum("gsn,htn->ghst", p, p)
    variance = np.einsum("ghst,ghts->", inner, inner) + np.einsum("ghss,ghtt->", inner, inner)
    return scores.T @ scores, len(contrasts) * (len(contrasts) + 1) / variance
