"""Linear hypotheses, analysis of variance, the likelihood ratio, sigma and derived quantities."""

import numpy as np
import patsy
import pytest
import statsmodels.formula.api as smf
from linear_support import close, sample
from scipy import optimize, stats
from statsmodels.stats.anova import anova_lm

import inferreg as ir

FORMULA = "y ~ a + b + g"
DATA = sample()


def pair(formula=FORMULA, cov="classical", model=ir.ols):
    kind = "nonrobust" if cov == "classical" else cov
    theirs = smf.wls(formula, DATA, weights=DATA["w"]).fit(cov_type=kind, use_t=model is ir.ols)
    return model(formula, DATA, weights="w", cov=cov), theirs


@pytest.mark.parametrize(
    ("cov", "model"), [("classical", ir.ols), ("HC3", ir.ols), ("HC0", ir.mle)]
)
def test_one_restriction_is_a_t_test_and_several_an_f_test(cov, model):
    ours, theirs = pair(cov=cov, model=model)
    for text, constant in {"a = b": 0, "2*a + b/3 = 3.5": 3.5, "g[T.q] = 1": 1, "b": 0}.items():
        expected = theirs.t_test(text).summary_frame(alpha=0.1)
        expected.iloc[:, [0, 4, 5]] -= constant  # ours estimates left minus right
        close(ours.test(text, 0.9).drop(columns=["df", "restrictions"]), expected)
    for text in ("a = 2, b = -1", "g[T.q] = g[T.r] = 0", "a + b = 1, g[T.r] = 0, Intercept = 1"):
        expected, row = theirs.f_test(text), ours.test(text).iloc[0]
        close(row[["statistic", "restrictions"]], [expected.fvalue, expected.df_num])
        close(row["p_value"], theirs.wald_test(text, use_f=model is ir.ols, scalar=True).pvalue)
    close(ours.test()["statistic"], theirs.f_test(np.eye(5)[1:]).fvalue)


@pytest.mark.parametrize(
    "spelling",
    [
        ["a = 2", "b = -1"],
        "(a = 2), (b = -1)",
        "a == 2; b + 1",
        "`a` = 2 and -b = 1",
        "a+b=1,a-b=3",
    ],
)
def test_a_hypothesis_can_be_written_in_many_ways(spelling):
    fit = ir.ols(FORMULA, DATA)
    close(fit.test(spelling), fit.test("a = 2, b = -1"))


def test_every_coefficient_can_be_named_as_the_table_prints_it():
    data = DATA.assign(
        g=DATA["g"].map({"p": "a, b", "q": "c = d", "r": "e]+(f"}), sigma=DATA["day"]
    )
    data = data.rename(columns={"b": "net cost ($)"})
    fit = ir.ols("y ~ a*g + I(a^2) + log(w) + `net cost ($)` + poly(site, 2) + sigma", data)
    for name, row in fit.table().iterrows():
        close(fit.test(f"{name} = 0").iloc[0, :7], row)
        close(fit.derive(f"2 * {name}")["std_error"], 2 * row["std_error"])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("aa = 0", "Did you mean 'a'"),
        ("g = 0", "anova"),
        ("g[T.p] = 0", "reference level"),
        ("I(a^2) = 0", "no term"),
        ("a:b = 0", "no term 'a:b'"),
        ("twice = 0", "aliased"),
        ("a * b = 0", "derive"),
        ("a > 0", "two-sided"),
        ("1 = 1", "not a linear"),
        ("a = 1, 2*a = 2", "follows from the others"),
        ("sigma = 1", "sigma_interval"),
        ("", "Expected text"),
        ([[0, 1, -1]], "Expected text"),
    ],
)
def test_a_hypothesis_that_cannot_be_tested_is_refused(text, words):
    with pytest.raises(ir.InferregError, match=words):
        ir.ols(f"{FORMULA} + twice", DATA.assign(twice=2 * DATA["a"])).test(text)


def test_a_mean_alone_has_no_overall_test():
    with pytest.raises(ir.InferregError, match="only a mean"):
        ir.ols("y ~ 1", DATA).test()


@pytest.mark.parametrize("cov", ["classical", "HC3"])
@pytest.mark.parametrize("formula", [FORMULA, "y ~ a * g + b", "y ~ a * b * g"])
def test_anova_is_of_type_two(formula, cov):
    data = DATA.assign(a=DATA["a"] + 3)  # away from zero, type III would differ
    robust = None if cov == "classical" else "hc3"
    expected = anova_lm(smf.ols(formula, data).fit(), typ=2, robust=robust).iloc[:-1]
    ours = ir.ols(formula, data, cov=cov).anova()
    assert set(ours.index) == set(expected.index)
    close(ours.loc[expected.index, ["df", "statistic", "p_value"]], expected[["df", "F", "PR(>F)"]])


def test_a_sum_of_squares_is_the_gain_over_the_model_without_the_term():
    def rss(formula):
        return pair(formula)[1].ssr

    table = pair("y ~ a * g + b")[0].anova()["sum_sq"]
    close(table["g"], rss("y ~ a + b") - rss("y ~ a + g + b"))
    close(table["a:g"], rss("y ~ a + g + b") - rss("y ~ a * g + b"))


@pytest.mark.parametrize("model", [ir.ols, ir.mle])
@pytest.mark.parametrize("smaller", ["y ~ a + b", "y ~ 1", "y ~ 0 + I(a - b) + g"])
def test_the_likelihood_ratio_of_nested_fits(model, smaller):
    (big, their_big), (small, their_small) = (pair(f, model=model) for f in (FORMULA, smaller))
    statistic, p_value, df = their_big.compare_lr_test(their_small)
    exact = their_big.compare_f_test(their_small)[1]
    close(big.likelihood_ratio(small).iloc[0], [statistic, df, p_value, exact])


@pytest.mark.parametrize(
    ("smaller", "words"),
    [
        (lambda: ir.ols("y ~ a", DATA[1:]), "different rows"),
        (lambda: ir.ols("y ~ a", sample(seed=1)), "different rows"),
        (lambda: ir.ols("exp(y) ~ a", DATA), "responses"),
        (lambda: ir.ols("y ~ a", DATA, weights="w"), "weights"),
        (lambda: ir.ols("y ~ a + day", DATA), "lacks 'day'"),
        (lambda: ir.ols("y ~ a", DATA.assign(a=DATA["a"] + 0.01 * DATA["w"])), "not nested"),
        (lambda: ir.ols(f"{FORMULA} + day", DATA), "larger fit"),
        (lambda: ir.ols("y ~ a", DATA, cov="HC3"), "classical"),
        (lambda: "y ~ a", "another fit"),
    ],
)
def test_a_likelihood_ratio_between_unlike_fits_is_refused(smaller, words):
    with pytest.raises(ir.InferregError, match=words):
        ir.ols(FORMULA, DATA).likelihood_ratio(smaller())


def test_the_mle_maximises_the_weighted_likelihood_and_inverts_its_curvature():
    fit, x = ir.mle("y ~ a", DATA, weights="w"), np.column_stack([np.ones(120), DATA["a"]])

    def loss(point):
        return -stats.norm.logpdf(DATA["y"], x @ point[:2], point[2] / np.sqrt(DATA["w"])).sum()

    best, steps = np.r_[fit.coef, fit.sigma], 1e-3 * np.eye(3)
    close(-loss(best), fit.log_likelihood)
    close(optimize.approx_fprime(best, loss), 0, atol=1e-5)
    hessian = [
        [
            loss(best + i + j) - loss(best + i - j) - loss(best - i + j) + loss(best - i - j)
            for i in steps
        ]
        for j in steps
    ]
    errors = np.sqrt(np.linalg.inv(np.array(hessian) / 4e-6).diagonal())
    close(fit.derive(["Intercept", "a", "sigma"])["std_error"], errors, 1e-5)
    close(fit.sigma_interval(0.9), stats.norm.interval(0.9, fit.sigma, errors[2]), 1e-5)


def test_the_ols_interval_for_sigma_is_exact():
    ours, theirs = pair()
    close(ours.sigma_interval(0.9), np.sqrt(theirs.ssr / stats.chi2.ppf([0.95, 0.05], 115)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("cov", ["classical", "HC1"])
@pytest.mark.parametrize(
    ("text", "value", "gradient"),
    [
        ("a / b", lambda a, b: a / b, lambda a, b: [1 / b, -a / b**2]),
        ("b^3", lambda a, b: b**3, lambda a, b: [0, 3 * b**2]),
        ("exp(a) - 1", lambda a, b: np.expm1(a), lambda a, b: [np.exp(a), 0]),
        ("log(-a * b)", lambda a, b: np.log(-a * b), lambda a, b: [1 / a, 1 / b]),
    ],
)
def test_derive_is_the_delta_method(text, value, gradient, cov):
    ours, theirs = pair(cov=cov)
    point, covariance = theirs.params[["a", "b"]], theirs.cov_params().loc[["a", "b"], ["a", "b"]]
    error = np.sqrt(gradient(*point) @ covariance.to_numpy() @ gradient(*point))
    expected = [value(*point), error, *stats.t.interval(0.95, 115, value(*point), error)]
    close(ours.derive(text).iloc[0][["estimate", "std_error", "conf_low", "conf_high"]], expected)


def test_a_standardised_effect_adds_the_error_of_sigma():
    fit = ir.mle(FORMULA, DATA)
    effect = fit.coef["a"] / fit.sigma
    error = np.sqrt((fit.std_error["a"] / fit.sigma) ** 2 + effect**2 / 240)
    close(fit.derive("a / sigma").iloc[0, :2], [effect, error])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a / day", "cannot be told from zero"),
        ("a * day^-1", "cannot be told from zero"),
        ("day^2", "far from straight"),
        ("exp(10 * a)", "far from straight"),
    ],
)
def test_a_function_that_the_delta_method_cannot_follow_is_cautioned(text, words):
    with pytest.warns(ir.InferregWarning, match=words):
        ir.ols(f"{FORMULA} + day", DATA).derive(text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("abs(a)", "not smooth"),
        ("log(b)", "not defined"),
        ("b^200", "not defined"),
        ("a / sigma", "classical"),
        ("__import__('os')", "__import__"),
    ],
)
def test_what_cannot_be_derived_is_refused(text, words):
    with pytest.raises(ir.InferregError, match=words):
        ir.ols(FORMULA, DATA, cov="HC3").derive(text)


@pytest.mark.parametrize(
    "terms", [["g", "near", "a"], ["g", "k", "g:k", "a"], ["g", "a", "g:a", "near"]]
)
@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_type_two_tests_of_overlapping_terms_are_model_comparisons_in_any_order(terms, cov):
    data = sample()
    data["near"] = np.where(data["g"] == "p", "p", np.where(data["b"] > 0, "u", "v"))
    data["k"] = np.where((data["b"] > 0) & (data["g"] != "p"), "high", "low")

    def fitted(used):
        x = patsy.dmatrix(" + ".join(["1", *used]), data)
        return np.sum(
            (data["y"] - x @ np.linalg.lstsq(x, data["y"])[0]) ** 2
        ), np.linalg.matrix_rank(x)

    table = ir.ols("y ~ " + " + ".join(terms), data, cov=cov).anova()
    for term in terms:
        others = [t for t in terms if not set(term.split(":")) <= set(t.split(":"))]
        without, present = fitted(others), fitted([*others, term])
        close(table.loc[term, ["sum_sq", "df"]], [without[0] - present[0], present[1] - without[1]])
    close(ir.ols("y ~ " + " + ".join(terms[::-1]), data, cov=cov).anova().loc[terms], table)
