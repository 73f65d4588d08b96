"""One contender on one piece of work, in a process of its own. speed.py runs this.

    python contenders.py NAME KIND FOLDER

FOLDER holds the data, and receives the answer. adelie's interpreter runs this file too, so
nothing but NumPy is imported until a contender asks for it.
"""

import re
import sys
import time
import warnings
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

MISSING = 3  # the exit status when the contender is not installed
REPEAT_SECONDS = 3.0  # a run is repeated until this much time is spent, and the best is kept
MOST_RUNS = 50


@dataclass
class Data:
    x: np.ndarray
    y: np.ndarray
    folds: np.ndarray
    lambdas: np.ndarray
    groups: np.ndarray  # a rising label for each column

    def frame(self):
        import pandas as pd

        names = [f"x{j}" for j in range(self.x.shape[1])]
        return pd.DataFrame(self.x, columns=names).assign(y=self.y)


# A contender prepares its inputs untimed, and returns the function to time. That gives lambdas
# (0 for least squares) and a row of slopes for each.


def inferreg(kind, data, table=None):
    import inferreg as ir

    given = {"X": data.x, "y": data.y} if table is None else {"formula": "y ~ .", "data": table}

    if kind == "sparse":
        from scipy import sparse

        given["X"] = sparse.csc_array(data.x)
    if kind == "group":
        given["groups"] = data.groups

    def linear():
        fit = ir.ols(**given, cov="HC3" if kind == "hc3" else None)
        estimates = fit.table()["estimate"]
        return [0], [estimates.to_numpy()[1:]]

    def penalized():
        model = {"ridge": ir.ridge, "group": ir.group_lasso}.get(kind, ir.lasso)
        folds = "loo" if kind == "ridge" else data.folds
        path = model(**given, lambdas=data.lambdas, folds=folds).path
        return path.index, path.to_numpy()[:, 1:]

    return linear if kind in ("ols", "hc3") else penalized


def formula(kind, data):
    return inferreg(kind, data, data.frame())


def redundant(kind, data):
    data.x[:, -1] = data.x[:, 0] + data.x[:, 1]
    return inferreg(kind, data)


def dummies(kind, data):
    """Every level of a categorical has a column, so one is redundant beside the intercept."""
    data.x[:, -10:] = data.folds[:, None] == np.arange(10)
    return inferreg(kind, data)


def categorical(kind, data):
    table = data.frame().iloc[:, 9:]
    return inferreg(kind, data, table.assign(g=np.array(list("abcdefghij"))[data.folds]))


def bare(kind, data):
    return lambda: ([], (data.x.T @ data.x)[:0])


def statsmodels(kind, data):
    import statsmodels.api as sm

    x = sm.add_constant(data.x)

    def run():
        fit = sm.OLS(data.y, x).fit(cov_type="HC3" if kind == "hc3" else "nonrobust")
        fit.conf_int()
        return [0], [fit.params[1:]]

    return run


def pyfixest(kind, data):
    from pyfixest import feols

    table = data.frame()
    model = "y ~ " + " + ".join(table.columns[:-1])

    def run():
        fit = feols(model, table, vcov="HC3" if kind == "hc3" else "iid")
        return [0], [fit.tidy()["Estimate"][table.columns[:-1]].to_numpy()]

    return run


def sklearn(kind, data):
    from sklearn.linear_model import LassoCV, LinearRegression, RidgeCV
    from sklearn.model_selection import PredefinedSplit

    n = len(data.y)

    def run():
        if kind == "ols":
            return [0], [LinearRegression().fit(data.x, data.y).coef_]
        if kind == "ridge":
            fit = RidgeCV(n * data.lambdas).fit(data.x, data.y)
            return [fit.alpha_ / n], [fit.coef_]
        fit = LassoCV(alphas=data.lambdas, cv=PredefinedSplit(data.folds), n_jobs=-1)
        return [fit.fit(data.x, data.y).alpha_], [fit.coef_]

    return run


def adelie(kind, data):
    """cv_grpnet draws its own folds and grids, so the folds are run here, as it runs them."""
    import os

    import adelie as ad

    x, threads = np.asfortranarray(data.x), len(os.sched_getaffinity(0))
    matrix = ad.matrix.dense(x, method="naive", n_threads=threads)

    def path(used):
        family = ad.glm.gaussian(data.y, weights=used / used.sum())
        options = {"early_exit": False, "progress_bar": False, "n_threads": threads}
        starts = np.unique(data.groups, return_index=True)[1]
        return ad.grpnet(matrix, family, groups=starts, lmda_path=data.lambdas, **options)

    def run():
        for fold in np.unique(data.folds):
            out, fit = data.folds == fold, path(data.folds != fold)
            np.square(fit.betas @ x[out].T + fit.intercepts[:, None] - data.y[out]).sum(axis=1)
        fit = path(np.ones(len(x)))
        return fit.lmdas, fit.betas.toarray()

    return run


def memory(field):
    """In bytes, from Linux's account of this process."""
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def load(folder):
    x, y, folds, lambdas, groups = (np.fromfile(folder / field.name) for field in fields(Data))
    return Data(x.reshape(len(y), -1), y, folds.astype(int), lambdas, groups.astype(int))


def main(name, kind, folder):
    warnings.simplefilter("ignore")
    contender, data = globals()[name], load(folder)
    p = 400 if kind == "sparse" else 30  # enough to reach the sparse solver
    few = Data(
        data.x[:300, :p].copy(), data.y[:300], data.folds[:300], data.lambdas[:3], data.groups[:p]
    )
    try:
        contender(kind, few)()  # imports, and loads compiled code
    except ModuleNotFoundError:
        sys.exit(MISSING)
    run, times = contender(kind, data), []
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    before = memory("VmRSS")
    while sum(times) < REPEAT_SECONDS and len(times) < MOST_RUNS:
        start = time.perf_counter()
        lambdas, slopes = run()
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            extra = memory("VmHWM") - before
    np.r_[min(times), extra, len(lambdas), lambdas, np.ravel(slopes)].tofile(folder / "answer")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
