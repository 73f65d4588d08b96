"""Data, and plain refits from rows by scikit-learn, for the tests of penalised models."""

import json

import numpy as np
import pandas as pd
from sklearn.linear_model import ElasticNet, Ridge
from support import ar_design


def sample(seed=0, n=60, p=6):
    """Correlated columns of unlike scale and level, three of which matter."""
    rng = np.random.default_rng(seed)
    z = ar_design(rng, n, p)
    y = 5 + z[:, :3] @ [2, -1.5, 1] + rng.standard_normal(n)
    return z * rng.uniform(0.5, 5, p) + rng.uniform(-3, 3, p), y


def plain_fit(x, y, lam, l1_ratio, w=None, standardize=True, intercept=True):
    """The coefficients in the data's units, intercept first."""
    w = np.ones(len(y)) if w is None else w / w.mean()
    scale = np.sqrt(np.diag(np.cov(x.T, aweights=w, ddof=0))) if standardize else 1
    if l1_ratio:
        model = ElasticNet(lam, l1_ratio=l1_ratio, tol=1e-14, max_iter=1_000_000)
    else:
        model = Ridge(len(y) * lam, solver="svd")
    model.set_params(fit_intercept=intercept).fit(x / scale, y, sample_weight=w)
    return np.r_[model.intercept_, model.coef_ / scale]


def least_squares(x, y, columns=None, w=None):
    """The same for least squares, with zeros outside `columns`."""
    columns = np.arange(x.shape[1]) if columns is None else np.array(columns, dtype=int)
    root, coef = np.ones(len(y)) if w is None else np.sqrt(w), np.zeros(x.shape[1] + 1)
    design = np.column_stack([np.ones(len(y)), x[:, columns]])
    coef[np.r_[0, columns + 1]] = np.linalg.lstsq(design * root[:, None], y * root)[0]
    return coef


def predicted(coef, x):
    return coef[0] + x @ coef[1:]


def reference_values(reference, name):
    """A file of outside values, with the X and y that it is about."""
    values = json.loads((reference / "values" / f"{name}.json").read_text(encoding="utf-8"))
    path = reference / "data" / values["data"]
    if values["data"] == "diabetes.csv":
        from inferreg.datasets import diabetes

        data = diabetes()
    else:
        data = pd.read_csv(path)
    return values, data[values["columns"]], data[values["formula"].split(" ~")[0]]
