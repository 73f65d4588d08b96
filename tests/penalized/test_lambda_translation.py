"""Each translated call is run in its own tool, and must give our fit."""

import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose
from penalized_support import sample
from scipy import optimize
from sklearn import linear_model
from statsmodels.regression.linear_model import OLS, WLS

import inferreg as ir

X, Y = sample()
W = np.random.default_rng(1).uniform(0.5, 6, len(Y))
MIXES = [0, 0.4, 1]
OPTIONS = [{}, {"weights": W}, {"standardize": False}, {"intercept": False}]
FREE = {"unpenalized": ["x2", "x5"]}
FACTORS = np.array([2, 0, 0.5, 1, 3, 1])


def setting(l1_ratio, options):
    """Our fit, its slopes on the columns Z, and the names that a call uses."""
    fit = ir.elastic_net(X=X, y=Y, lam=0.3, l1_ratio=l1_ratio, **options)
    w = options.get("weights", np.ones(len(Y)))
    centred = X - np.average(X, axis=0, weights=w)
    scale = np.sqrt(np.average(centred**2, axis=0, weights=w)) ** options.get("standardize", 1)
    z = (centred if options.get("intercept", True) else X) / scale
    return fit, fit.coef.to_numpy()[-6:] * scale, {"Z": z, "y": Y, "w": w, "np": np}


@pytest.mark.parametrize("l1_ratio", MIXES)
@pytest.mark.parametrize("options", OPTIONS)
def test_scikit_learn_gives_the_same_fit(l1_ratio, options):
    fit, slopes, names = setting(l1_ratio, options)
    translated = fit.lam_for("sklearn")
    call = translated.call.replace("alpha=", "tol=1e-14, max_iter=10**6, alpha=")
    theirs = eval(call, vars(linear_model) | names)
    assert_allclose(theirs.coef_, slopes, atol=1e-8)
    assert theirs.alpha == pytest.approx(translated)


@pytest.mark.parametrize("l1_ratio", MIXES)
@pytest.mark.parametrize("options", [*OPTIONS, FREE, {"penalty_factor": FACTORS}])
def test_statsmodels_gives_the_same_fit(l1_ratio, options):
    fit, slopes, names = setting(l1_ratio, options)
    # It fixes any coefficient that is zero early on, so it has to start from near the answer.
    start = "start_params=start, cnvrg_tol=1e-13, maxiter=2000, alpha="
    call = fit.lam_for("statsmodels").call.replace("alpha=", start)
    theirs = eval(call, names | {"OLS": OLS, "WLS": WLS, "start": slopes * 1.01, "f": FACTORS})
    assert_allclose(theirs.params, slopes, atol=1e-7)


@pytest.mark.parametrize("l1_ratio", MIXES)
def test_the_textbook_objective_has_the_same_minimum(l1_ratio):
    fit, slopes, names = setting(l1_ratio, {})
    k, z = fit.lam_for("textbook"), names["Z"]

    def objective(parts):
        b = parts[:6] - parts[6:]
        penalty = k.l1_ratio * parts.sum() + (1 - k.l1_ratio) * b @ b
        return np.sum((Y - Y.mean() - z @ b) ** 2) + k * penalty

    parts = optimize.minimize(objective, np.ones(12), bounds=[(0, None)] * 12, tol=1e-15).x
    assert_allclose(parts[:6] - parts[6:], slopes, atol=1e-6)


def test_glmnet_gives_the_same_fit(tmp_path):
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    every = [*OPTIONS, FREE, FREE | {"weights": W, "intercept": False}]
    every.append({"penalty_factor": np.r_[FACTORS[:-1], np.inf]})
    fits = [setting(mix, options)[0] for mix in MIXES for options in every]
    np.savetxt(tmp_path / "data.txt", np.column_stack([Y, W, X]))
    script = [
        "if (!suppressMessages(require(glmnet))) quit(status=77)",
        "d <- as.matrix(read.table('data.txt')); y <- d[, 1]; w <- d[, 2]; X <- d[, -(1:2)]",
        f"f <- c({', '.join(map(str, FACTORS[:-1]))}, Inf)",
        *(
            f"cat(sprintf('%.17g', as.numeric(coef({call[:-1]}, thresh=1e-22)))), '\\n')"
            for call in (fit.lam_for("glmnet").call for fit in fits)
        ),
    ]
    (tmp_path / "fit.R").write_text("\n".join(script))
    run = subprocess.run(["Rscript", "fit.R"], cwd=tmp_path, capture_output=True, text=True)
    if run.returncode == 77:
        pytest.skip("R has no glmnet")
    assert run.returncode == 0, run.stderr
    for fit, theirs in zip(fits, np.loadtxt(run.stdout.splitlines()), strict=True):
        assert_allclose(theirs[-len(fit.coef) :], fit.coef, atol=1e-7)


def test_a_tool_that_cannot_give_the_fit_is_refused():
    with pytest.raises(ir.InferregError, match="unpenalised"):
        setting(1, FREE)[0].lam_for("sklearn")
