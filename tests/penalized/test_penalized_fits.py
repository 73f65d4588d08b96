import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from penalized_support import least_squares, plain_fit, predicted, sample
from scipy import stats
from support import codes, message

import inferreg as ir

MIXES = [0, 0.4, 1]


def fitted(l1_ratio, **options):
    if 0 < l1_ratio < 1:
        return ir.elastic_net(l1_ratio=l1_ratio, **options)
    return (ir.lasso if l1_ratio else ir.ridge)(**options)


@pytest.mark.parametrize("l1_ratio", MIXES)
@pytest.mark.parametrize("p", [6, 300])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"standardize": False}, {"intercept": False, "standardize": False}]
)
def test_coefficients_match_scikit_learn(l1_ratio, p, weighted, options):
    x, y = sample(p=p)
    w = np.random.default_rng(1).uniform(0.1, 9, len(y)) if weighted else None
    fit = fitted(l1_ratio, X=x, y=y, lam=0.3, weights=w, **options)
    expected = plain_fit(x, y, 0.3, l1_ratio, w, **options)
    assert_allclose(fit.coef, expected[-len(fit.coef) :], atol=1e-9, rtol=1e-9)
    assert fit.optimality < 1e-8


@pytest.mark.parametrize("l1_ratio", MIXES)
def test_without_an_intercept_columns_are_scaled_but_not_centred(l1_ratio):
    x, y = sample()
    fit = fitted(l1_ratio, X=x, y=y, lam=0.3, intercept=False)
    assert_allclose(fit.coef, plain_fit(x, y, 0.3, l1_ratio, intercept=False)[1:], atol=1e-9)


@pytest.mark.parametrize("l1_ratio", MIXES)
def test_cross_validation_rescales_in_each_fold(l1_ratio):
    x, y = sample()
    labels, lambdas = np.arange(60) % 7, [2, 0.5, 0.1, 0.02, 0.001]
    w = np.random.default_rng(1).uniform(0.2, 4, 60)
    errors, share = np.zeros((7, 5)), np.bincount(labels, w) / w.sum()
    for fold, (at, lam) in itertools.product(range(7), enumerate(lambdas)):
        out = labels == fold
        coef = plain_fit(x[~out], y[~out], lam, l1_ratio, w[~out])
        errors[fold, at] = np.average((y[out] - predicted(coef, x[out])) ** 2, weights=w[out])
    mse = share @ errors
    error = np.sqrt(share @ (errors - mse) ** 2 / 6)
    fit = fitted(l1_ratio, X=x, y=y, weights=w, folds=labels, lambdas=lambdas[::-1], rule="1se")
    assert_allclose(fit.cv[["mse", "std_error"]], np.column_stack([mse, error]), rtol=1e-9)
    assert fit.lam_min == lambdas[mse.argmin()]
    assert fit.lam == fit.lam_1se == lambdas[np.argmax(mse <= mse.min() + error[mse.argmin()])]
    assert_allclose(fit.path.loc[fit.lam], fit.coef)


@pytest.mark.parametrize("model", [ir.ridge, ir.lasso, ir.elastic_net, ir.best_subset])
def test_whole_weights_are_repeated_rows(model):
    x, y = sample()
    w, labels = np.arange(60) % 4, np.arange(60) % 5
    rows = np.repeat(np.arange(60), w)
    weighted = model(X=x, y=y, weights=w, folds=labels)
    assert weighted.n_obs == 45
    assert_allclose(weighted.coef, model(X=x[rows], y=y[rows], folds=labels[rows]).coef, atol=1e-10)


@pytest.mark.parametrize("model", [ir.ridge, ir.lasso, ir.best_subset])
@pytest.mark.parametrize("size", [1e-9, 1e9])
def test_units_and_origins_do_not_matter(model, size):
    x, y = sample()
    units = size ** np.array([1, -1, 0, 1, -1, 0])
    moved = model(X=(x + 1e5) * units, y=(y + 1e5) * size, weights=np.full(60, size))
    assert_allclose(moved.coef[1:] * units / size, model(X=x, y=y).coef[1:], atol=1e-8)


@pytest.mark.parametrize("l1_ratio", MIXES)
@pytest.mark.parametrize("p", [6, 300])
def test_unpenalized_terms_are_partialled_out(l1_ratio, p):
    x, y = sample(p=p)
    z, free = x / x.std(axis=0), np.column_stack([np.ones(60), x[:, :2]])
    left = np.eye(60) - free @ np.linalg.pinv(free)
    slopes = plain_fit(left @ z[:, 2:], left @ y, 0.1, l1_ratio, standardize=False)[1:]
    slopes /= x.std(axis=0)[2:]
    expected = np.r_[np.linalg.lstsq(free, y - x[:, 2:] @ slopes)[0], slopes]
    for names in (["x1", "x2"], [0, 1]):
        fit = fitted(l1_ratio, X=x, y=y, lam=0.1, unpenalized=names)
        assert_allclose(fit.coef, expected, atol=1e-8)


@pytest.mark.parametrize("model", [ir.lasso, ir.best_subset])
def test_an_unpenalized_factor_keeps_all_its_levels(model):
    data = ir.datasets.penguins()
    fit = model("body_mass_g ~ species + island", data, lam=1e9, unpenalized="species")
    expected = ir.ols("body_mass_g ~ species", data).coef
    assert fit.selected == expected.index[1:].tolist()
    assert_allclose(fit.coef[expected.index], expected, rtol=1e-10)


def test_the_relaxed_lasso_refits_in_each_fold():
    x, y = sample()
    labels = np.arange(60) % 4

    def relaxed(rows):
        chosen = np.flatnonzero(plain_fit(x[rows], y[rows], 0.4, 1)[1:])
        return least_squares(x[rows], y[rows], chosen)

    errors = [(y - predicted(relaxed(labels != k), x))[labels == k] for k in range(4)]
    fit = ir.lasso(X=x, y=y, relax=True, lambdas=[0.4], folds=labels)
    assert_allclose(fit.coef, relaxed(labels >= 0), atol=1e-10)
    assert_allclose(fit.cv["mse"], np.mean(np.square(errors)))


@pytest.mark.parametrize("l1_ratio", MIXES)
def test_no_penalty_is_the_mle(l1_ratio):
    x, y = sample()
    fit, expected = fitted(l1_ratio, X=x, y=y, lam=0), sm.OLS(y, sm.add_constant(x)).fit()
    assert_allclose(fit.coef, expected.params, rtol=1e-10)
    assert_allclose(
        [fit.log_likelihood, fit.aic, fit.bic], [expected.llf, expected.aic, expected.bic]
    )
    assert "aliased" in codes(fitted(l1_ratio, X=x[:, [0, 1, 0]], y=y, lam=0))
    with pytest.raises(ir.InferregError, match="does not exist"):
        fitted(l1_ratio, X=x[:5], y=y[:5], lam=0)


@pytest.mark.parametrize("l1_ratio", MIXES)
def test_effective_df_is_the_divergence_of_the_fitted_values(l1_ratio):
    x, y = sample(n=25)
    w = np.random.default_rng(2).uniform(0.5, 3, 25)

    def fit_to(response):
        return fitted(l1_ratio, X=x, y=response, weights=w, lam=0.2)

    fit = fit_to(y)
    base = predicted(fit.coef.to_numpy(), x)
    moved = [predicted(fit_to(y + 1e-4 * unit).coef.to_numpy(), x) for unit in np.eye(25)]
    assert fit.effective_df == pytest.approx(np.trace(moved - base) / 1e-4, abs=1e-7)
    likelihood = stats.norm.logpdf(y, base, np.sqrt(np.mean(w * (y - base) ** 2) / w)).sum()
    assert fit.log_likelihood == pytest.approx(likelihood, rel=1e-10)
    assert fit.aic == pytest.approx(2 * fit.effective_df - 2 * likelihood)


def test_the_elastic_net_takes_the_mix_of_least_error():
    x, y = sample()
    errors = {r: ir.elastic_net(X=x, y=y, l1_ratio=r).cv["mse"].min() for r in (0.1, 0.5, 0.9, 1)}
    assert ir.elastic_net(X=x, y=y, l1_ratio=list(errors)).l1_ratio == min(errors, key=errors.get)


@pytest.mark.parametrize("p", [6, 80])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_default_elastic_net_does_not_depend_on_the_units_of_the_response(p, unit):
    x, y = sample(p=p)
    expected = ir.elastic_net(X=x, y=y / y.std(), l1_ratio=[0.1, 0.5, 0.9, 1], folds=3)
    fit = ir.elastic_net(X=x, y=y / y.std() * unit, folds=3)
    assert_allclose(fit.coef / unit, expected.coef, rtol=1e-5)
    assert fit.optimality < 1e-6


@pytest.mark.parametrize("unit", [1e2, 1e5, 1e7, 1e10])
@pytest.mark.parametrize("scaled", ["response", "column"])
def test_the_grid_reaches_a_good_fit_at_any_scale_or_says_that_it_cannot(scaled, unit):
    x, y = sample(n=200)
    least = np.mean((y - predicted(least_squares(x, y), x)) ** 2)
    if scaled == "response":
        fit = ir.elastic_net(X=x, y=y * unit, l1_ratio=0.5)
        prediction = fit.predict(x) / unit
    else:
        x[:, 5] *= unit
        fit = ir.lasso(X=x, y=y, standardize=False)
        prediction = fit.predict(x)
    good = np.mean((y - prediction) ** 2) < 1.02 * least
    assert good or unit > 1e5
    assert ("lambda_out_of_reach" in codes(fit)) != good


@pytest.mark.parametrize("model", [ir.ridge, ir.lasso, ir.best_subset])
def test_redundant_unpenalized_terms_are_cautioned(model):
    x, y = sample()
    x[:, 5] = x[:, 0] + x[:, 1]
    assert "unpenalized_redundant" in codes(model(X=x, y=y, unpenalized=["x1", "x2", "x6"]))
    assert "unpenalized_redundant" not in codes(model(X=x, y=y, unpenalized=["x1", "x2"]))


def test_an_exact_fit_says_why_it_has_no_likelihood_or_p_values():
    x = sample()[0]
    y = x[:, 0] - 2 * x[:, 3]
    for fit in (ir.best_subset(X=x, y=y), ir.lasso(X=x, y=y, relax=True)):
        assert np.isnan(fit.log_likelihood)
        assert "exact_fit" in codes(fit)
    with pytest.warns(ir.InferregWarning, match="no residual"):
        assert fit.infer("split")["p_value"].isna().all()


@pytest.mark.parametrize(("name", "l1_ratio"), [("lasso", 1), ("enet_half", 0.5), ("ridge", 0)])
def test_correlated_columns_with_a_large_intercept(cases, name, l1_ratio):
    case = cases["lasso_correlated"]
    fit = fitted(l1_ratio, formula=case["formula"], data=case["path"], lam=0.5, standardize=False)
    assert fit.coef.to_dict() == pytest.approx(case["expect"][name], rel=1e-9)


def test_a_column_constant_in_a_training_fold(cases):
    case = cases["constant_in_fold"]
    fit = ir.lasso(case["formula"], case["path"], folds="fold", lambdas=case["options"]["lambdas"])
    expect = case["expect"]
    assert_allclose(fit.cv["mse"], expect["cv_mse"], rtol=1e-10)
    assert (fit.lam_min, fit.lam_1se) == (expect["lambda_min"], expect["lambda_1se"])
    assert fit.coef.to_dict() == pytest.approx(expect["coef_at_lambda_min"], rel=1e-9)


def test_a_best_lambda_at_either_end_is_noted():
    x, y = sample()
    assert "lambda_at_edge" in codes(ir.lasso(X=x, y=y, lambdas=[3, 2, 1]))
    assert "no_penalty_best" in codes(ir.ridge(X=x, y=x.sum(axis=1) + 1e-6 * y))
    unrelated = y - predicted(least_squares(x, y), x)
    assert "empty_model_best" in codes(ir.ridge(X=x, y=unrelated))
    assert not ir.lasso("progression ~ .", ir.datasets.diabetes()).notes


def test_a_selection_among_duplicates_is_noted():
    x, y = sample()
    fit = ir.lasso(X=x[:, [0, 1, 2, 0]], y=y, lam=0.1)
    (left_out,) = {"x1", "x4"} - set(fit.selected)
    assert left_out in message(fit, "selection_not_unique")
    assert not ir.lasso(X=x, y=y, lam=0.1).notes


def test_ridge_cautions_when_rounding_outweighs_lambda():
    t = np.linspace(10, 12, 40)
    x = t[:, None] ** np.arange(1, 8)
    assert "ridge_ill_conditioned" in codes(ir.ridge(X=x, y=np.sin(5 * t), lam=1e-25))
    assert "ridge_ill_conditioned" not in codes(ir.ridge(X=x, y=np.sin(5 * t), lam=1e-4))


def test_the_lasso_cautions_when_collinear_powers_put_a_good_fit_out_of_reach():
    year = np.arange(1990.0, 2025)
    y = (year - 2007) ** 3 + np.random.default_rng(0).standard_normal(35)
    fit = ir.lasso(X=year[:, None] ** [1, 2, 3], y=y)
    assert "collinear" in message(fit, "lambda_out_of_reach")
    assert "lambda_out_of_reach" in codes(ir.compare(X=year[:, None] ** [1, 2, 3], y=y))
    for seed in range(10):  # a straight line needs no more than the path reaches
        line = year + np.random.default_rng(seed).standard_normal(35)
        assert "lambda_out_of_reach" not in codes(ir.lasso(X=year[:, None] ** [1, 2, 3], y=line))


def test_best_subset_keeps_its_digits_on_collinear_columns():
    year = np.arange(1990.0, 2025)
    x = year[:, None] ** [1, 2, 3]
    fit = ir.best_subset(X=x, y=x @ [3 * 2007**2, -3 * 2007, 1] - 2007**3, lam=1e-3)
    assert_allclose(fit.coef, [-(2007**3), 3 * 2007**2, -3 * 2007, 1], rtol=1e-11)


def test_the_l0_penalty_picks_the_least_objective():
    x, y = sample()
    subsets = [s for size in range(7) for s in itertools.combinations(range(6), size)]
    mse = np.array([np.mean((y - predicted(least_squares(x, y, s), x)) ** 2) for s in subsets])
    for lam in (0.001, 0.05, 0.5, 5):
        best = subsets[np.argmin(mse / 2 + lam * np.array(list(map(len, subsets))))]
        fit = ir.best_subset(X=x, y=y, lam=lam)
        assert_allclose(fit.coef, least_squares(x, y, best), atol=1e-10)
        expected = sm.OLS(y, np.column_stack([np.ones(60), x[:, list(best)]])).fit()
        assert_allclose(
            fit.by_size.loc[len(best), ["rss", "bic"]].tolist(), [expected.ssr, expected.bic]
        )


def test_a_search_that_runs_out_of_time_is_not_proven():
    x, y = sample(n=100, p=60)
    fit = ir.best_subset(X=x, y=y, time_limit=1e-6, folds=3)
    assert not fit.by_size["proven"].all()
    assert "subset_not_proven" in codes(fit)
    assert fit.by_size.loc[3, "terms"] == ["x1", "x2", "x3"]


def test_reseeding_repeats_the_fit_under_each_seed():
    x, y = sample(p=20)
    table = ir.lasso(X=x, y=y, seed=3).reseeded(3)
    fits = [ir.lasso(X=x, y=y, seed=seed) for seed in (3, 4, 5)]
    assert table["lam"].tolist() == [fit.lam for fit in fits]
    assert table["selected"].tolist() == [fit.selected for fit in fits]
    assert table["lam"].nunique() > 1


def test_a_fold_column_is_not_a_predictor():
    x, y = sample()
    data = pd.DataFrame(x).add_prefix("x").assign(y=y, fold=np.arange(60) % 3)
    assert "fold" not in ir.lasso("y ~ .", data, folds="fold").coef


def test_folds_that_share_each_block_give_the_held_out_errors_of_refitting(monkeypatch):
    monkeypatch.setattr("inferreg.arrays.BLOCK_VALUES", 64)
    rng = np.random.default_rng(0)
    x, y, w = rng.standard_normal((200, 10)), rng.standard_normal(200), rng.uniform(1, 3, 200)
    folds = np.sort(rng.integers(0, 5, 200))  # so most blocks lack some fold
    fit = ir.ridge(X=x, y=y, weights=w, folds=folds, lambdas=[1, 0])
    squares = 0
    for out in (folds == fold for fold in range(5)):
        theirs = sm.WLS(y[~out], sm.add_constant(x[~out]), w[~out]).fit()
        squares += w[out] @ (y[out] - theirs.predict(sm.add_constant(x[out]))) ** 2
    assert fit.cv["mse"].iloc[-1] == pytest.approx(squares / w.sum(), 1e-10)
