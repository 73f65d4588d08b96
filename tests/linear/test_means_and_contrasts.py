import io
import json

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from linear_support import COVARIANCES, close, dense_cr2, sample
from patsy import dmatrix
from scipy import stats
from typer.testing import CliRunner

import inferreg as ir
from inferreg.cli.commands import app
from inferreg.data.formula.expression import FUNCTIONS, arity
from inferreg.inference.effects.multiplicity import Allowance

pytestmark = pytest.mark.filterwarnings("ignore::inferreg.InferregWarning")
COLUMNS = ["estimate", "std_error", "statistic", "df", "p_value", "conf_low", "conf_high"]


@pytest.mark.parametrize("name", ["anorexia", "injury_ky", "wage1", "warpbreaks"])
def test_the_values_are_emmeans(reference, name):
    case = json.loads((reference / "values" / f"effects_{name}.json").read_text())
    fit = ir.ols(case["formula"], reference / "data" / case["data"], cov=case["cov"])
    asked = case["factor"], case["by"]
    tables = {
        "means": fit.means(*asked),
        "balanced_means": fit.means(*asked, average="balanced"),
        "contrasts": fit.contrasts(*asked, adjust="none"),
        "slopes": case["slope"] and fit.slopes(case["slope"], case["by"]),
    }
    for key in (key for key in tables if case[key]):
        table, expected = tables[key], case[key]
        assert list(table.columns) == COLUMNS
        assert list(table.index) == expected.get("label", case["means"]["label"])
        assert (table["df"] == case["df"]).all()
        for column in {"estimate", "std_error", "p_value"} & set(expected):
            close(table[column], expected[column], 1e-9)
    # For two levels, where Tukey's p is the plain one, R's own pair differ by 2e-10.
    close(fit.contrasts(*asked)["p_value"], case["contrasts"]["p_tukey"], 0, atol=1e-9)


def average_row(formula, data, **fixed):
    info = dmatrix(formula.split("~")[1], data).design_info
    return np.average(dmatrix(info, data.assign(**fixed)), axis=0, weights=data["w"])


# Ours, and patsy's for the same span.
FORMULAS = {
    "y ~ g * a + b": "y ~ g * a + b",
    "y ~ g * poly(a, 3) + a:b": "y ~ g * (a + I(a**2) + I(a**3)) + a:b",
    "y ~ C(g, Sum) * bs(a, knots=c(0)) + b": "y ~ g * bs(a, knots=[0]) + b",
    "y ~ 0 + g + I(a * b):g + I(b > 0)": "y ~ 0 + g + I(a * b):g + I(b > 0)",
    "y ~ I(g == 'q') * a * b + log(w)": "y ~ I(g == 'q') * a * b + np.log(w)",
}


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("cov", ["classical", "HC3"])
def test_they_are_averages_of_statsmodels_rows(formula, cov):
    data, spelt = sample(), FORMULAS[formula]
    ours = ir.ols(formula, data, weights="w", cov=cov)
    theirs = smf.wls(spelt, data, weights=data["w"])
    theirs = theirs.fit(cov_type=cov.replace("classical", "nonrobust"), use_t=True)

    def check(table, rows, rtol=1e-8):
        test = theirs.t_test(np.array(rows))
        close(table[["estimate", "std_error"]], np.c_[test.effect, np.ravel(test.sd)], rtol)
        close(table[["conf_low", "conf_high"]], test.conf_int(), rtol, atol=rtol)

    def row(**fixed):
        return average_row(spelt, data, **fixed)

    check(ours.means("g"), [row(g=g) for g in "pqr"])
    check(ours.means("a", "g", at=[-1, 1]), [row(a=a, g=g) for g in "pqr" for a in (-1, 1)])
    gaps = [row(g="q", b=b) - row(g="p", b=b) for b in (-0.5, 1)]
    check(ours.contrasts("g", at={"g": ["p", "q"], "b": [-0.5, 1]}), gaps)
    if "bs" not in formula:  # patsy's has no value past the data
        up, down = data["a"] + 1e-5, data["a"] - 1e-5
        slopes = [(row(a=up, g=g) - row(a=down, g=g)) / 2e-5 for g in "pqr"]
        check(ours.slopes("a", by="g"), slopes, 1e-6)


@pytest.mark.parametrize("kind", COVARIANCES)
@pytest.mark.parametrize("fitter", [ir.ols, ir.mle])
def test_under_every_covariance_a_contrast_is_the_coefficient_that_it_equals(kind, fitter):
    fit = fitter("y ~ a + g", sample(), **COVARIANCES[kind])
    close(fit.contrasts("g", against="p", adjust="none"), fit.table().iloc[2:])
    close(fit.slopes("a", level=0.9), fit.table(0.9).loc[["a"]])


def test_each_contrast_has_its_own_degrees_of_freedom_under_cr2():
    data = sample()
    table = ir.ols("y ~ a + g", data, cluster="site", cov="CR2").contrasts("g")
    x = np.column_stack([np.ones(120), data["a"], data["g"] == "q", data["g"] == "r"])
    y, sites = data["y"].to_numpy(), data["site"].to_numpy()
    variance, df = dense_cr2(x, y, np.ones(120), sites, np.array([[0, 0, -1, 1]]))
    row = table.loc["r - q"]
    close([row["std_error"] ** 2, row["df"]], [variance.item(), df])
    margin = stats.studentized_range.ppf(0.95, 3, df) * np.sqrt(variance.item() / 2)
    close(row["conf_high"] - row["estimate"], margin, 1e-7)


def call(op):
    if arity(op) == 1:
        return {"negative": "I(-u^3)", "!": "I(u * !(b > 0))"}.get(op, f"{op}(u)")
    if op.isidentifier():
        return "ifelse(b > 0, u^2, u)" if op == "ifelse" else f"{op}(u, b)"
    return f"I(u {op} (u^2 + w))" if op in ("+", "-", "*", "/", "**") else "I((5 * u) %% 2)"


STEPS = ("sign", "floor", "ceil", "round")
TERMS = sorted({call(op) for op in FUNCTIONS if op not in STEPS})
TERMS += ["scale(u)", "poly(log(u), 3)", "poly(u, 2, raw=TRUE)", "bs(u, 5)", "ns(u, 4)", "cr(u, 4)"]


@pytest.mark.parametrize("term", TERMS)
def test_a_slope_is_the_derivative_of_the_predictions(term):
    data = sample().assign(u=np.random.default_rng(1).uniform(0.1, 0.9, 120))
    fit = ir.ols(f"y ~ {term} * g + offset(u^2)", data)
    up, down = (fit.predict(data.assign(u=data["u"] + h)).mean() for h in (1e-6, -1e-6))
    close(fit.slopes("u")["estimate"], [(up - down) / 2e-6], 1e-6)
    close(fit.means("g")["estimate"], [fit.predict(data.assign(g=g)).mean() for g in "pqr"])


def test_balanced_means_weigh_levels_equally_and_put_numbers_at_their_means():
    data = sample().eval("h = site > 2")
    fit = smf.ols("y ~ g * h + I(a**2) * h", data).fit()
    cells = pd.DataFrame([(g, h) for g in "pqr" for h in (False, True)], columns=["g", "h"])
    expected = fit.predict(cells.assign(a=data["a"].mean())).groupby(cells["g"]).mean()
    ours = ir.ols("y ~ g * C(h) + I(a^2) * C(h)", data)
    close(ours.means("g", average="balanced")["estimate"], expected)


def test_bonferroni_against_one_level():
    fit = ir.ols("y ~ a + g", sample())
    plain, adjusted = (
        fit.contrasts("g", against="q", adjust="none"),
        fit.contrasts("g", against="q", adjust="bonferroni"),
    )
    assert list(adjusted.index) == ["p - q", "r - q"]
    close(adjusted["p_value"], 2 * plain["p_value"])
    close(adjusted["conf_high"] - plain["estimate"], stats.t.isf(0.0125, 116) * plain["std_error"])


def test_dunnett_is_the_default_against_one_level():
    data = sample()
    groups = [data.loc[data["g"] == level, "y"] for level in "qpr"]
    theirs = stats.dunnett(*groups[1:], control=groups[0], random_state=0)
    ours = ir.ols("y ~ g", data).contrasts("g", against="q")
    close(ours["p_value"], theirs.pvalue, 0, 2e-4)
    close(ours["conf_low"], theirs.confidence_interval().low, 0, 5e-3)


def test_dunnett_matches_multcomp(reference):
    case = json.loads((reference / "values/dunnett_litter.json").read_text())
    table = ir.ols(case["formula"], reference / "data/litter.csv").contrasts("dose", against=0)
    close(table["estimate"], case["estimate"])
    close(table["p_value"], case["p_value"], 0, 2e-4)


@pytest.mark.parametrize("arms", [2, 5, 12])
@pytest.mark.parametrize("size", [0.3, 1, 3])
def test_dunnetts_p_value_is_the_integral_for_equal_arms(arms, size):
    """Given the control's mean and the residual SD, the arms are independent."""
    rng = np.random.default_rng(arms)
    data = pd.DataFrame({"g": np.repeat(np.arange(arms + 1), 8)})
    data["y"] = rng.normal(size=len(data)) + size * (data["g"] == 1)
    row = ir.ols("y ~ C(g)", data).contrasts("g", against=0).iloc[0]
    z, s = np.linspace(-12, 12, 601)[:, None], np.linspace(1e-3, 3, 600)
    reach = abs(row["statistic"]) * s * np.sqrt(2)
    out = np.minimum(stats.norm.sf(reach - z) + stats.norm.cdf(-reach - z), 1 - 1e-16)
    given = np.average(-np.expm1(arms * np.log1p(-out)), 0, stats.norm.pdf(z[:, 0]))
    expected = np.average(given, weights=stats.chi.pdf(s * np.sqrt(row["df"]), row["df"]))
    close(row["p_value"], expected, 2e-3)


def tukey_p(statistic, k, df):
    return np.vectorize(Allowance.for_pairs(k).p_value)(statistic, df)


@pytest.mark.parametrize("k", [3, 10, 200])
@pytest.mark.parametrize("df", [1, 2.5, 30, 5_000, np.inf])
def test_tukeys_distribution_is_scipys(k, df):
    t = np.array([0.3, 2, 4])
    close(tukey_p(t, k, df), stats.studentized_range.sf(t * np.sqrt(2), k, df), 1e-6, 1e-10)
    critical = Allowance.for_pairs(k).critical(0.9, df)
    close(stats.studentized_range.cdf(critical * np.sqrt(2), k, df), 0.9, 1e-7)


def test_a_tiny_tukey_p_value_keeps_its_digits():
    """So far out, two pairs almost never stand out together, and Bonferroni's bound is exact."""
    one_pair = mpmath.erfc(20 / mpmath.sqrt(2))
    close(tukey_p(20, 4, np.inf), float(6 * one_pair), 1e-6)
    close(tukey_p(20, 4, 1e7), 12 * stats.t.sf(20, 1e7), 1e-6)


def test_an_empty_cell_is_nan_with_a_caution_whatever_the_reference():
    data = sample().eval("h = site > 5").query("not (g == 'p' and h)")
    cells = data.groupby(["h", "g"])["y"].mean()
    for formula in ("y ~ g * h", "y ~ C(h) * C(g, Sum)", "y ~ 0 + g:C(h)"):
        fit = ir.ols(formula, data)
        with pytest.warns(ir.InferregWarning, match="cannot estimate the mean for 'p . True'"):
            means = fit.means("g", by="h")
        assert means.loc["p | True"].isna().all()
        close(means["estimate"].dropna(), cells)
        assert fit.contrasts("g")["estimate"].isna().tolist() == [True, True, False]


def test_a_large_offset_in_the_data_costs_no_digits():
    data = sample()
    shifted = ir.ols("y ~ g + a", data.assign(y=data["y"] + 2.0**30, a=data["a"] + 2.0**20))
    close(shifted.contrasts("g"), ir.ols("y ~ g + a", data).contrasts("g"), 1e-5)


def test_dates_and_booleans_are_set_as_they_are_written():
    data = sample().assign(on=lambda d: pd.Timestamp("2024-01-01") + pd.to_timedelta(d["day"], "D"))
    data["flag"] = data["site"] > 5
    fit = ir.ols("y ~ on * flag", data)
    table = fit.means("on", at={"on": ["2024-01-05"], "flag": True})
    assert list(table.index) == ["2024-01-05 | True"]
    expected = smf.ols("y ~ day * flag", data).fit().predict({"day": [4], "flag": [True]})
    close(table["estimate"], expected)


@pytest.mark.parametrize(
    ("ask", "said"),
    [
        (lambda f: f.means("gg"), "not one of the model's predictors. Did you mean 'g'"),
        (lambda f: f.means("a"), r"say which to use, as in at=\[-0"),
        (lambda f: f.means("g", at=["s"]), "no level 's'. Its levels are 'p', 'q' and 'r'"),
        (lambda f: f.means("a", at="high"), "takes a number"),
        (lambda f: f.means("g", by="g"), "cannot be both"),
        (lambda f: f.means("g", average="equal"), "rows, balanced"),
        (lambda f: f.contrasts("g", at="p"), "needs two values"),
        (lambda f: f.contrasts("g", adjust="holm"), "tukey, dunnett, bonferroni, none"),
        (lambda f: f.contrasts("g", adjust="dunnett"), "needs a control"),
        (lambda f: f.slopes("g"), "has no slope. Use contrasts"),
    ],
)
def test_a_mistaken_question_says_what_to_do(ask, said):
    with pytest.raises(ir.InferregError, match=said):
        ask(ir.ols("y ~ a + g", sample()))


def test_extrapolation_and_jumps_draw_cautions():
    fit = ir.ols("y ~ a + I(a > 0)", sample())
    with pytest.warns(ir.InferregWarning, match="set to 40, but the data runs from"):
        fit.means("a", at=[0, 40])
    with pytest.warns(ir.InferregWarning, match="leaves out the jumps"):
        close(fit.slopes("a")["estimate"], [fit.coef["a"]])


@pytest.mark.parametrize("form", ["csv", "dask"])
def test_a_large_table_is_averaged_over_every_row_and_not_a_sample(tmp_path, form):
    data = sample(45_000)
    data.loc[::7, "b"] = np.nan
    data.loc[44_000, "g"] = "rare"
    data.to_csv(source := tmp_path / "large.csv", index=False)
    if form == "dask":
        source = pytest.importorskip("dask.dataframe").from_pandas(data, npartitions=4)
    formula, used = "y ~ I(g == 'q') * b + I(a**2):b + I(a * w)", data.dropna()
    fit, theirs = ir.ols(formula, source), smf.ols(formula, used).fit()
    means = fit.means("g")
    assert list(means.index) == ["p", "q", "r", "rare"]
    close(means["estimate"], [theirs.predict(used.assign(g=g)).mean() for g in means.index])
    up, down = (theirs.predict(used.assign(a=used["a"] + h)).mean() for h in (0.5, -0.5))
    close(fit.slopes("a")["estimate"], [up - down])


def test_arrays_answer_too():
    rng = np.random.default_rng(0)
    x = np.c_[rng.integers(0, 2, 25_000), rng.normal(size=25_000)]
    fit = ir.ols(X=x, y=x @ [1, 2] + rng.normal(size=25_000))
    close(fit.contrasts("x1"), fit.table().loc[["x1"]])
    close(fit.means("x1", average="balanced"), fit.means("x1"))


def test_the_command_line_gives_the_same_tables(tmp_path):
    sample().to_csv(path := tmp_path / "data.csv", index=False)
    fit = ir.ols("y ~ a * g", path)

    def run(words):
        start = ["fit", str(path), "-f", "y ~ a * g", "--model", "ols", "--format", "csv"]
        return CliRunner().invoke(app, [*start, *words.split()])

    for words, expected in {
        "--show means --column g --average balanced": fit.means("g", average="balanced"),
        "--show means --column a --at -1,1 --at g=q": fit.means("a", at={"a": [-1, 1], "g": "q"}),
        "--show contrasts --column g --against r": fit.contrasts("g", against="r"),
        "--show slopes --column a --by g --level 0.9": fit.slopes("a", "g", level=0.9),
    }.items():
        close(pd.read_csv(io.StringIO(run(words).stdout), index_col=0), expected)
    assert "needs --column" in run("--show means").output
    assert "--adjust is for --show contrasts" in run("--show means --adjust none").output
