"""CR2 takes clusters in stacks, and contrasts in runs. Each way must give the dense formula."""

import numpy as np
import pandas as pd
import pytest
from linear_support import close, dense_cr2
from scipy import stats

import inferreg as ir
from inferreg.inference.covariance import cr2
from inferreg.inference.effects.multiplicity import Allowance

pytestmark = pytest.mark.filterwarnings("ignore::inferreg.InferregWarning")


@pytest.fixture(params=["at once", "in pieces"])
def pieces(request, monkeypatch):
    if request.param == "in pieces":
        monkeypatch.setattr("inferreg.arrays.BLOCK_VALUES", 256)
        for name in ("BLOCK_VALUES", "_STACK_VALUES", "_RUN_VALUES"):
            monkeypatch.setattr(cr2, name, 100)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("clusters", [5, 20, 150])
def test_cr2_is_the_dense_formula_whatever_the_leverage(clusters, weighted, pieces):
    """Of 150 clusters most have little leverage, but one has a row far out."""
    rng = np.random.default_rng(clusters)
    x, y, g = (
        rng.standard_normal((500, 5)),
        rng.standard_normal(500),
        rng.integers(0, clusters, 500),
    )
    x[0, 0], w = 40, rng.uniform(0.5, 2, 500) if weighted else np.ones(500)
    fit = ir.ols(X=x, y=y, cluster=g, weights=w if weighted else None, cov="CR2")
    rows, units = (np.c_[np.ones(500), x], y, w, g), np.eye(6)
    expected = [dense_cr2(*rows, unit[None]) for unit in units]
    close(fit.table()[["std_error", "df"]], [(np.sqrt(v.item()), df) for v, df in expected])
    joint = fit.test(", ".join(f"{name} = 0" for name in fit.coef.index[1:4]))
    close(joint["df"], dense_cr2(*rows, units[1:4])[1] - 2)


def test_each_of_many_pairs_has_its_own_df_and_tukeys_interval(pieces):
    rng = np.random.default_rng(0)
    arm, g, y = rng.integers(0, 12, 400), rng.integers(0, 30, 400), rng.standard_normal(400)
    data = pd.DataFrame({"arm": [f"a{j:02}" for j in arm], "g": g, "y": y + arm / 8})
    table = ir.ols("y ~ arm", data, cluster="g").contrasts("arm")
    units, (first, second) = np.eye(12), np.triu_indices(12, 1)
    for at in (0, 17, 49, 65):
        gap, row = units[second[at]] - units[first[at]], table.iloc[at]
        variance, df = dense_cr2(units[arm], data["y"].to_numpy(), np.ones(400), g, gap[None])
        close(row[["std_error", "df"]], [np.sqrt(variance.item()), df])
        reach = (row["conf_high"] - row["estimate"]) / row["std_error"]
        tails = stats.studentized_range.sf(np.sqrt(2) * np.abs([row["statistic"], reach]), 12, df)
        close([row["p_value"], 0.05], tails, 1e-6)


def test_interpolated_critical_values_are_right_to_rounding():
    df = np.r_[np.geomspace(1, 4096, 600), np.inf, np.nan]
    close(Allowance("Bonferroni", 4950).criticals(0.95, df), stats.t.isf(0.025 / 4950, df), 1e-10)
