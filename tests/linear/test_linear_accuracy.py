"""Results that do not depend on units, offsets, row order or blocks, and match exact arithmetic."""

from fractions import Fraction

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from linear_support import COVARIANCES, close, sample
from support import ar_design

import inferreg as ir
from inferreg.moments import extended, uncompiled

FORMULA = "y ~ a + b + g"
seeds, covariances = st.integers(0, 10**6), st.sampled_from(list(COVARIANCES.values()))
weightings, powers = st.sampled_from([None, "w"]), st.floats(-30, 30)
quick = settings(max_examples=25)


def unit_free(fit):
    """What no change of units or origin may move."""
    slopes = fit.table().iloc[1:]
    overall = fit.test()["statistic"].item()
    return np.r_[slopes["statistic"].abs(), slopes["df"], fit.r_squared, overall, fit.vif()]


def exact(x, y, w):
    """Coefficients, classical errors and HC0 errors, at 100 digits."""
    with mpmath.workdps(100):
        x = mpmath.matrix(np.column_stack([np.ones(len(y)), x]).tolist())
        y, pull = mpmath.matrix(y.tolist()), x.T
        for j, i in np.ndindex(x.cols, x.rows):
            pull[j, i] *= w[i]
        bread = (pull * x) ** -1
        pull = bread * pull
        residual = y - x * (pull * y)
        variance = sum(wi * e**2 for wi, e in zip(w.tolist(), residual, strict=True))
        variance /= x.rows - x.cols
        classical = [mpmath.sqrt(variance * bread[j, j]) for j in range(x.cols)]
        robust = [
            mpmath.norm([pull[j, i] * residual[i] for i in range(x.rows)]) for j in range(x.cols)
        ]
        return np.array([list(pull * y), classical, robust], float)


@quick
@given(seeds, covariances, weightings, powers, powers, powers, powers)
def test_units_do_not_matter(seed, options, weights, a, b, y, w):
    data, units = sample(60, seed), {"a": -(10**a), "b": 10**b, "y": 10**y, "w": 10**w}
    scaled = data.assign(**{name: data[name] * unit for name, unit in units.items()})
    before, after = (ir.ols(FORMULA, d, weights=weights, **options) for d in (data, scaled))
    close(unit_free(after), unit_free(before), 1e-8)
    close(after.coef["a"], before.coef["a"] * units["y"] / units["a"])
    close(after.log_likelihood, before.log_likelihood - 60 * np.log(units["y"]))
    pd.testing.assert_series_equal(after.diagnostics().verdict, before.diagnostics().verdict)


@quick
@given(seeds, covariances, weightings, st.lists(st.integers(0, 14), min_size=3, max_size=3))
def test_offsets_do_not_matter(seed, options, weights, digits):
    data = sample(60, seed)
    data[["a", "b", "y"]] = (1000 * data[["a", "b", "y"]]).round()  # so that the sums are exact
    moved = data.assign(**{c: data[c] + 10.0**d for c, d in zip("aby", digits, strict=True)})
    before, after = (ir.ols(FORMULA, d, weights=weights, **options) for d in (data, moved))
    close(unit_free(after), unit_free(before))
    close(after.influence().iloc[:, 1:], before.influence().iloc[:, 1:])
    close(after.diagnostics()["statistic"], before.diagnostics()["statistic"], 1e-7)
    widths = [
        fit.predict_interval(d, kind="mean").eval("high - low")
        for fit, d in ((after, moved), (before, data))
    ]
    close(*widths, atol=4 * np.spacing(10.0 ** digits[2]))


@quick
@given(seeds, covariances.filter(lambda options: "lags" not in options), weightings)
def test_row_order_does_not_matter(seed, options, weights):
    data = sample(60, seed)
    shuffled = data.sample(frac=1, random_state=seed)
    before, after = (ir.ols(FORMULA, d, weights=weights, **options) for d in (data, shuffled))
    close(after.coef, before.coef, 1e-15)
    close(after.table(), before.table())
    close(after.influence().sort_index(), before.influence())


@pytest.fixture(params=["in NumPy", "compiled"])
def either_arithmetic(request, monkeypatch):
    if request.param == "compiled":
        monkeypatch.setattr(uncompiled, "MOST_COLUMNS", 0)


def assert_matches_exact_arithmetic(seed, p, closeness, weighted):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((25, 1)) + 10.0**-closeness * rng.standard_normal((25, p))
    y = x.sum(axis=1) + rng.standard_normal(25)
    x = (x + rng.uniform(-50, 50, p)) * 10 ** rng.uniform(-9, 9, p)
    w = 10 ** rng.uniform(-1, 1, 25) if weighted else None
    coef, classical, robust = exact(x, y, np.ones(25) if w is None else w)
    fit = ir.ols(X=x, y=y, weights=w)
    close(fit.coef, coef, 1e-15, atol=1e-30 * 100**closeness * np.abs(coef).max())
    close(fit.std_error, classical, 1e-11 if closeness > 7 else 1e-14)
    # A sandwich is summed from float64 rows, so it loses the digits that the columns share.
    close(ir.ols(X=x, y=y, weights=w, cov="HC0").std_error, robust, 1e-13 * 10**closeness)


@pytest.mark.usefixtures("either_arithmetic")
@quick
@given(seeds, st.integers(1, 6), st.integers(0, 9), st.booleans())
def test_ill_conditioned_fits_match_exact_arithmetic(seed, p, closeness, weighted):
    assert_matches_exact_arithmetic(seed, p, closeness, weighted)


@pytest.mark.usefixtures("either_arithmetic")
@pytest.mark.xfail(raises=AssertionError, reason="A known limit: see docs/accuracy.md")
def test_a_coefficient_far_smaller_than_its_standard_error_keeps_as_many_digits():
    assert_matches_exact_arithmetic(seed=256, p=5, closeness=8, weighted=True)


@pytest.mark.usefixtures("either_arithmetic")
def test_a_quintic_in_the_year_keeps_every_term():
    year = np.arange(1950.0, 2025)
    x = year[:, None] ** np.arange(1, 6)
    y = np.sin(year / 9) + np.random.default_rng(0).normal(0, 0.1, len(year))
    coef, classical, _ = exact(x, y, np.ones(len(y)))
    close(ir.ols(X=x, y=y).table()[["estimate", "std_error"]].T, [coef, classical], 1e-9)


@quick
@given(seeds, powers, powers, st.integers(0, 9))
def test_rank_is_judged_free_of_units(seed, first, second, digits):
    data = sample(40, seed)
    total = (data["a"] + 3 * data["b"] + 10.0**digits) * 10**second
    data = data.assign(a=data["a"] * 10**first, total=total, near=data["b"] + 1e-9 * data["w"])
    fit = ir.ols("y ~ a + b + total", data)
    assert fit.aliased == ["total"]
    close(fit.table(), ir.ols("y ~ a + b", data).table())
    assert ir.ols("y ~ a + b + near", data).aliased == []


@pytest.mark.parametrize("closeness", [1, 1e-2, 1e-7])
def test_large_data_keeps_ten_digits_whichever_arithmetic_is_chosen(closeness):
    rng = np.random.default_rng(0)
    x = ar_design(rng, 40, 20)
    x[:, 1] = x[:, 0] + closeness * x[:, 1]
    x[:, 2] += 1e9
    y = x[:, 3] + rng.standard_normal(40)
    small = ir.ols(X=x, y=y)
    large = ir.ols(X=np.tile(x, (3000, 1)), y=np.tile(y, 3000))
    close((large.coef - small.coef) / small.std_error, 0, atol=1e-10)
    close(large.std_error, small.std_error * np.sqrt(small.df_resid / large.df_resid), 1e-10)


@pytest.mark.parametrize("options", COVARIANCES.values(), ids=COVARIANCES)
def test_blocks_of_rows_add_up_to_the_whole(options, monkeypatch):
    def results():
        fit = ir.ols(FORMULA, sample(), weights="w", **options)
        numbers = fit.diagnostics()[["statistic", "p_value"]]
        blocks = len(list(fit.design.blocks()))
        return blocks, fit.notes, fit.table(), fit.influence(), fit.sensitivity(), numbers

    whole = results()
    monkeypatch.setattr("inferreg.arrays.BLOCK_VALUES", 16)
    parts = results()
    assert parts[0] > whole[0] == 1
    assert parts[1] == whole[1]
    for ours, expected in zip(parts[2:], whole[2:], strict=True):
        close(ours, expected)


def test_robust_errors_on_a_block_too_large_for_the_cache_match_statsmodels():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((30_001, 30))
    y = x[:, 0] * rng.standard_normal(len(x))
    theirs = sm.OLS(y, sm.add_constant(x)).fit(cov_type="HC3")
    close(ir.ols(X=x, y=y, cov="HC3").table()["std_error"], theirs.bse)


@pytest.mark.parametrize("home", [extended, uncompiled])
@quick
@given(seeds, powers)
def test_precise_cross_products_keep_thirty_digits(home, seed, power):
    rng = np.random.default_rng(seed)
    z = (rng.standard_normal((150, 1)) + rng.standard_normal((150, 3))) * [1, 10**power, 1e-9]
    w, shift, total = rng.exponential(size=150) ** 4, 1.1 * z[0], np.zeros((2, 3, 3))
    home.add_cross_products(z, w, shift, total)
    exactly = np.vectorize(Fraction, otypes=[object])
    shifted = exactly(z) - exactly(shift)
    errors = (shifted.T * exactly(w)) @ shifted - exactly(total).sum(axis=0)
    norms = np.sqrt(total[0].diagonal())
    assert np.abs(np.tril(errors.astype(float)) / np.outer(norms, norms)).max() < 5e-30


def test_whole_weights_give_the_coefficients_of_repeated_rows():
    data = sample().assign(w=lambda d: np.ceil(d["w"]).astype(int))
    repeated = data.loc[data.index.repeat(data["w"])]
    weighted, plain = ir.ols(FORMULA, data, weights="w"), ir.ols(FORMULA, repeated)
    close([*weighted.coef, weighted.r_squared], [*plain.coef, plain.r_squared], 1e-14)
