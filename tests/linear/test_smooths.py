"""Smooths: against mgcv, against the penalised least squares written out, and by simulation."""

import io
import json
import pickle
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.interpolate import CubicSpline
from support import codes

import inferreg as ir

pytestmark = pytest.mark.filterwarnings("ignore::inferreg.InferregWarning")


def curves(n=300, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "x": rng.uniform(size=n),
            "z": rng.lognormal(size=n),
            "t": rng.normal(size=n),
            "g": rng.choice(list("abc"), n),
            "firm": np.arange(n) % 20,
            "w": rng.uniform(0.5, 2, n),
        }
    )
    signal = np.sin(6 * data.x) + np.log(data.z) + 0.5 * data.t + (data.g == "b") + data.firm % 3
    return data.assign(y=signal + 0.5 * rng.normal(size=n) / np.sqrt(data.w))


def along(curve, n=400, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, n)
    return pd.DataFrame({"x": x, "y": curve(x) + noise * rng.normal(size=n)})


@pytest.mark.parametrize("name", ["smooth_auto", "smooth_mcycle"])
def test_the_reference_fits_are_matched(reference, name):
    case = json.loads((reference / "values" / f"{name}.json").read_text())
    data = pd.read_csv(reference / "data" / case["data"])
    fit, first = ir.additive(case["formula"], data), case["first_rows"]
    assert fit.effective_df == pytest.approx(case["effective_df"], abs=1e-4)
    assert fit.sigma == pytest.approx(case["sigma"], rel=1e-6)
    assert_allclose(fit.fitted[:8], first["fitted"], atol=1e-5)
    one_error = 2 * stats.t.cdf(1, fit.df_resid) - 1
    band = fit.predict_interval(data[:8], one_error, "mean")
    assert_allclose(band.high - band.prediction, first["std_error"], rtol=1e-5)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R with mgcv")
@pytest.mark.parametrize(
    ("ours", "theirs", "weights"),
    [
        ("s(x) + s(z) + t + g", "s(x,bs='cr') + s(z,bs='cr') + t + g", None),
        ("s(x, k=6) + s(log(z)) + t", "s(x,bs='cr',k=6) + s(log(z),bs='cr') + t", "w"),
        ("s(x) + s(z) + t | firm", "s(x,bs='cr') + s(z,bs='cr') + t + factor(firm)", "w"),
        ("0 + g + s(x) + t", "0 + g + s(x,bs='cr') + t", None),
    ],
)
def test_mgcv_agrees(tmp_path, ours, theirs, weights):
    data = curves()
    data.to_csv(tmp_path / "d.csv", index=False)
    script = (
        f"d <- read.csv('d.csv'); f <- mgcv::gam(y ~ {theirs}, data=d, weights={weights or 'NULL'},"
        "method='REML'); p <- predict(f, transform(d, x=1.5 * x), se.fit=TRUE);"
        "write.csv(data.frame(df=sum(f$edf), fit=p$fit, se=p$se.fit, t=vcov(f)['t', 't']))"
    )
    printed = subprocess.check_output(["Rscript", "-e", script], cwd=tmp_path, text=True)
    expected = pd.read_csv(io.StringIO(printed))
    fit = ir.additive(f"y ~ {ours}", data, weights=weights)
    assert fit.effective_df == pytest.approx(expected.df[0], abs=3e-3)
    assert fit.std_error["t"] ** 2 == pytest.approx(expected.t[0], rel=1e-3)
    band = fit.predict_interval(data.assign(x=1.5 * data.x), kind="mean")
    assert_allclose(band.prediction, expected.fit, atol=1e-3)
    assert_allclose((band.high - band.prediction) / expected.se, 1.968, rtol=3e-3)


def test_the_fit_maximises_the_restricted_likelihood_of_the_curvature_penalty():
    data = along(np.sin, n=80, noise=0.5)
    knots = np.quantile(data.x, np.linspace(0, 1, 10))
    spline = CubicSpline(knots, np.eye(10), bc_type="natural")
    grid = np.linspace(knots[0], knots[-1], 200_001)
    x, bends = spline(data.x), spline((grid[1:] + grid[:-1]) / 2, 2)
    penalty = bends.T @ bends * (grid[1] - grid[0])

    def at(log):
        inverse = np.linalg.inv(x.T @ x + np.exp(log) * penalty)
        hat = x @ inverse @ x.T
        value = 78 * np.log(data.y @ (data.y - hat @ data.y)) - np.linalg.slogdet(inverse)[1]
        return value - 8 * log, hat

    hat = min(map(at, np.linspace(-3, 2, 2001)), key=lambda pair: pair[0])[1]
    fit = ir.additive("y ~ s(x)", data)
    assert_allclose(fit.fitted, hat @ data.y, atol=3e-4)
    assert fit.effective_df == pytest.approx(np.trace(hat), abs=3e-3)
    assert_allclose(fit.influence()["leverage"], hat.diagonal(), atol=3e-4)
    assert fit.coef["Intercept"] == pytest.approx(data.y.mean())


def test_a_smooth_that_is_not_needed_is_the_line_of_least_squares():
    data = along(lambda x: 2 * x, noise=1)
    data = pd.concat([data, data.assign(y=4 * data.x - data.y)])  # the noise has no curve in it
    fit, line = ir.additive("y ~ s(x)", data), ir.ols("y ~ x", data)
    assert fit.smooths.loc["s(x)", "effective_df"] == pytest.approx(1, abs=1e-4)
    assert fit.smooths.loc["s(x)", "shape"] == "rises in a straight line"
    assert_allclose(fit.slopes("x"), line.slopes("x"), rtol=1e-4, atol=1e-100)
    assert fit.smooths["statistic"].item() == pytest.approx(line.anova()["statistic"].item(), 1e-4)


@pytest.mark.parametrize(
    ("curve", "pattern"),
    [
        (lambda x: -((x - 4) ** 2) / 10, r"rises until about (3\.\d|4|4\.\d), then falls$"),
        (lambda x: np.minimum(x, 3), r"rises until about (2\.[5-9]|3|3\.\d), then levels off$"),
        (
            lambda x: -np.maximum(x, 6),
            r"is nearly level up to about (5\.[5-9]|6|6\.\d), then falls$",
        ),
        (lambda x: np.log(x + 1), "rises, more steeply at first$"),
        (lambda x: -(x**2) / 50 - x / 20, "falls, more slowly at first$"),
        (lambda x: np.cos(x), r"falls until about 3\S*, then rises until about 6\S*, then falls"),
        (lambda x: 0 * x, "has no clear trend$"),
    ],
)
def test_the_shape_is_told_as_it_is(curve, pattern):
    assert ir.additive("y ~ s(x)", along(curve)).smooths["shape"].str.match(pattern).item()


def test_questions_go_through_the_smooth():
    data = curves()
    fit = ir.additive("y ~ s(x) + s(log(z)) + g", data)

    def mean_at(**values):
        return fit.predict(data.assign(**values)).mean()

    assert_allclose(fit.means("x", at=[0.2, 0.7])["estimate"], [mean_at(x=0.2), mean_at(x=0.7)])
    gap = fit.contrasts("z", at=[1, 2])["estimate"].item()
    assert gap == pytest.approx(mean_at(z=2) - mean_at(z=1))
    for name in "xz":
        step = mean_at(**{name: data[name] + 1e-6}) - mean_at(**{name: data[name] - 1e-6})
        assert fit.slopes(name)["estimate"].item() == pytest.approx(step / 2e-6, rel=1e-5)


@pytest.mark.parametrize("errors", ["classical", "unequal", "clustered"])
def test_bands_hold_along_the_curve(errors):
    rng, held, firm = np.random.default_rng(3), [], np.repeat(np.arange(25), 6)
    options = {"unequal": {"cov": "robust"}, "clustered": {"cluster": firm}}.get(errors, {})
    for _ in range(60):
        x = 0.6 * rng.uniform(size=25)[firm] + 0.4 * rng.uniform(size=150)
        noise = rng.normal(size=150) * (0.1 + x if errors == "unequal" else 0.6)
        noise += 0.5 * rng.normal(size=25)[firm] * (errors == "clustered")
        fit = ir.additive("y ~ s(x)", {"x": x, "y": np.sin(6 * x) + noise}, **options)
        band = fit.predict_interval({"x": x}, kind="mean")
        held.append(np.mean((band.low <= np.sin(6 * x)) & (np.sin(6 * x) <= band.high)))
    assert 0.92 < np.mean(held) < 0.99


def test_the_test_of_a_flat_smooth_has_its_level():
    fits = (ir.additive("y ~ s(x)", along(np.zeros_like, 100, 1, seed)) for seed in range(300))
    assert 0.02 < np.mean([fit.anova()["p_value"].item() < 0.05 for fit in fits]) < 0.08


def test_beyond_the_data_it_is_straight_and_flagged():
    data = along(np.sin)
    fit, end = ir.additive("y ~ s(x)", data), data.x.max()
    with pytest.warns(ir.InferregWarning, match="extrapolation: In 3 rows"):
        found = fit.predict({"x": end + np.array([0, 0.1, 0.2, 50])}).to_numpy()
    slope = fit.slopes("x", at=[end])["estimate"].item()
    assert_allclose(found[1:] - found[0], slope * np.array([0.1, 0.2, 50]))


def test_units_and_origins_change_nothing():
    data = curves()
    moved = data.assign(x=1e9 + 1e4 * data.x, z=data.z * 1e-9, y=1e6 + data.y)
    one, other = (ir.additive("y ~ s(x) + s(z)", rows) for rows in (data, moved))
    assert_allclose(other.fitted - 1e6, one.fitted, atol=1e-5)
    assert other.effective_df == pytest.approx(one.effective_df, abs=1e-4)


def test_a_dot_smooths_each_number_with_enough_values():
    data = curves().assign(few=np.arange(300) % 4, some=np.arange(300) // 50).drop(columns="firm")
    fit = ir.additive("y ~ . - w - t + abs(t)", data)
    spelt = ir.additive("y ~ s(x) + s(z) + g + few + s(some, k=6) + abs(t)", data)
    assert fit.smooths.index.tolist() == ["s(x)", "s(z)", "s(some)"]
    assert_allclose(fit.fitted, spelt.fitted, atol=1e-6)
    assert "s(x)" not in ir.additive("y ~ s(x, k=4) + .", data).smooths.index


def test_few_values_or_rows_get_a_smaller_basis():
    data = curves()
    fit = ir.additive("y ~ s(x)", data.assign(x=np.ceil(4 * data.x)))
    assert "tied_knots" in codes(fit) and len(fit.coef) == 4
    assert ir.additive("y ~ .", data[["y", "x", "z"]][:30]).smooths.index[0] == "s(x, k=5)"
    assert "no_smooth" in codes(ir.additive("y ~ x", data))


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ s(I(x > 0.5))", {}, "needs 3 distinct values"),
        ("y ~ s(x) + s(z)", {"where": "firm == 1"}, "too few rows: 15, for 19"),
        ("y ~ s(g)", {}, "is text"),
        ("y ~ s(x, z)", {}, "of one column"),
        ("y ~ s(x, bs='tp')", {}, "one basis"),
        ("y ~ s(x, k=2)", {}, "from 3"),
        ("y ~ s(x) * g", {}, "interaction"),
        ("y ~ s(x) + (1 | firm)", {}, "random effects"),
        ("y ~ s(x)", {"weights": "w", "weight_type": "sampling"}, "survey"),
        ("s(y) ~ x", {}, "single column"),
        ("y ~ log(s(x))", {}, "inside a calculation"),
    ],
)
def test_what_cannot_be_smoothed_is_refused(formula, options, cause):
    with pytest.raises(ir.InferregError, match=cause):
        ir.additive(formula, curves(), **options)


def test_no_other_model_fits_a_smooth_unpenalised():
    data = curves()
    for model in (ir.ols, ir.mle, ir.lasso, ir.best_subset, ir.gls):
        with pytest.raises(ir.InferregError, match="has smooths, which .* Use additive"):
            model("y ~ s(x)", data)
    fit = ir.additive("y ~ s(x) + t", data)
    for ask in (lambda: fit.bootstrap("t"), lambda: fit.likelihood_ratio(ir.ols("y ~ t", data))):
        with pytest.raises(ir.InferregError, match="choice of smoothness"):
            ask()


def test_a_term_that_the_smooth_holds_is_aliased():
    data = curves()
    both = ir.additive("y ~ s(x) + x", data)
    assert both.aliased == ["x"]
    assert_allclose(both.fitted, ir.additive("y ~ s(x)", data).fitted, atol=1e-7)


def test_an_exact_line_and_an_absorbed_smooth_do_not_break_the_search():
    data = curves()
    exact = ir.additive("y ~ s(x)", data.assign(y=3 * data.x))
    assert_allclose(exact.fitted, 3 * data.x, atol=1e-9)
    lost = ir.additive("y ~ s(x) + s(I(firm / 2)) | firm", data)
    assert_allclose(lost.fitted, ir.additive("y ~ s(x) | firm", data).fitted, atol=1e-6)
    assert lost.smooths["effective_df"].iloc[1] == pytest.approx(0, abs=1e-6)


def test_counts_are_repeated_rows():
    data = curves().assign(n=lambda rows: 1 + rows.firm % 3)
    counted = ir.additive("y ~ s(x) + t", data, weights="n", weight_type="frequency")
    repeated = ir.additive("y ~ s(x) + t", data.loc[data.index.repeat(data.n)])
    assert_allclose(counted.table(), repeated.table(), rtol=1e-6, atol=1e-12)


def test_blocks_a_file_and_a_pickle_give_the_same_fit(tmp_path, monkeypatch):
    data, formula = curves(3000), "y ~ t + s(x) + g + s(z)"
    whole = ir.additive(formula, data, cov="HC3")
    data.to_parquet(tmp_path / "d.parquet")
    monkeypatch.setattr("inferreg.data.design.smooths.HELD_VALUES", 0)
    monkeypatch.setattr("inferreg.arrays.BLOCK_VALUES", 4096)
    parts = ir.additive(formula, tmp_path / "d.parquet", cov="HC3")
    assert len(list(parts.design.blocks())) > 10
    for fit in (parts, pickle.loads(pickle.dumps(parts))):
        assert_allclose(fit.std_error, whole.std_error, rtol=1e-6)
        assert_allclose(fit.residuals, whole.residuals, atol=1e-8)


def test_arrays_dense_or_sparse_get_smooths_as_under_a_dot():
    data = curves()[["x", "z", "y"]]
    x, expected = data[["x", "z"]].to_numpy(), ir.additive("y ~ .", data)
    for given in (x, sparse.csr_array(x)):
        fit = ir.additive(X=given, y=data.y.to_numpy())
        assert_allclose(fit.fitted, expected.fitted, atol=1e-8)
        assert_allclose(fit.predict(given[:3]), expected.predict(data[:3]), atol=1e-8)
