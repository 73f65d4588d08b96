"""Formulas: their terms, transforms and traps."""

import io
import shutil
import subprocess

import formulaic
import numpy as np
import pandas as pd
import patsy
import pytest
from data_support import assert_as_statsmodels
from numpy.testing import assert_allclose
from support import message

import inferreg as ir
from inferreg.data.design.request import read_design
from inferreg.data.formula.parsing import quote_name
from inferreg.options.declared import Request


def matrix(formula, data):
    design = read_design(Request(formula, data))
    return pd.DataFrame(design.gather().x, columns=design.encoding.names)


def assert_as_expected(fit, expect):
    assert fit.n_obs == expect["nobs"]
    assert fit.coef.to_dict() == pytest.approx(expect["coef"], rel=1e-10)
    assert fit.std_error.to_dict() == pytest.approx(expect["se"], rel=1e-10)
    assert fit.log_likelihood == pytest.approx(expect["llf"], rel=1e-12)


@pytest.mark.parametrize(
    "name", ["unseen_level", "nullable_dtypes", "caret_power", "na_like_labels", "awkward_names"]
)
def test_cases_where_other_tools_go_wrong(name, cases):
    assert_as_expected(ir.ols(cases[name]["formula"], cases[name]["path"]), cases[name]["expect"])


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_nullable_columns(backend, cases):
    case = cases["nullable_dtypes"]
    frame = pd.read_csv(case["path"], dtype_backend=backend)
    assert_as_expected(ir.ols(case["formula"], frame), case["expect"])


def test_a_stray_cell_never_makes_a_categorical(cases):
    case = cases["stray_text_cell"]
    for data in (case["path"], pd.read_csv(case["path"])):
        with pytest.raises(ir.InferregError, match=r"'power'.*'\?' in row 12"):
            ir.ols(case["formula"], data)
        assert_as_expected(ir.ols(case["formula"], data, read={"na": "?"}), case["expect"])


@pytest.mark.parametrize(
    "right",
    ["g * h", "g:h", "0 + g + h", "x:g", "x * g - 1", "g / x", "(x + z + g)**2 - x:z", "g * h * x",
     "x + g:h:x", "C(k) * z", "g + g:h", "0 + g:h", "np.log(x):g + I(x * z)"],
)  # fmt: skip
def test_terms_are_coded_as_by_formulaic(right, table):
    expected = formulaic.model_matrix(right, table).drop(columns="Intercept", errors="ignore")
    found = matrix(f"y ~ {right}", table)
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected, dtype=float), check_like=True)


def test_terms_keep_the_formulas_order(table):
    assert list(matrix("y ~ x:z + h + x", table)) == ["x:z", "h[T.v]", "x"]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("I(x^2)", lambda t: t.x**2),
        ("I(-x^2 + 2^k)", lambda t: 2.0**t.k - t.x**2),
        ("{x / (k + 1)}", lambda t: t.x / (t.k + 1)),
        ("I(k %% 2)", lambda t: t.k % 2),
        ("sqrt(x)", lambda t: t.x**0.5),
        ("log(x, base=3)", lambda t: np.log(t.x) / np.log(3)),
        ("scale(x)", lambda t: (t.x - t.x.mean()) / t.x.std(ddof=1)),
        ("center(log(x))", lambda t: np.log(t.x) - np.log(t.x).mean()),
        ("I(g == 'a' & x > 2)", lambda t: (t.g == "a") & (t.x > 2)),
        ("I(g != “a”)", lambda t: t.g != "a"),
        ("ifelse(z > 0, x, 0)", lambda t: t.x * (t.z > 0)),
        ("pmax(x - 3, 0)", lambda t: (t.x - 3).clip(0)),
    ],
)
def test_calls(call, expected, table):
    assert_allclose(matrix(f"y ~ {call}", table)[call], expected(table), 1e-12, 1e-14)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "Int8", "int8[pyarrow]"])
def test_integers_never_wrap(dtype, table):
    frame = table.assign(k=(100 + table["k"]).astype(dtype))
    found = matrix("y ~ I(k^12) + I(k * k) + I(-k) + I(k^-1)", frame)
    k = 100.0 + table["k"]
    assert_allclose(found, np.c_[k**12, k * k, -k, 1 / k], 1e-14)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_polynomials_and_splines_are_those_of_r(table):
    right = "poly(x, 3) + ns(x, df=4) + bs(z, df=5) + ns(z, knots=c(-0.5, 0.5)) + scale(z)"
    script = (
        "library(splines); d <- read.csv('stdin');"
        f"m <- model.frame(~ {right}, d); new <- transform(d, x = 1.2 * x - 0.5, z = z / 2);"
        "write.csv(rbind(model.matrix(terms(m), d), model.matrix(terms(m), new))[, -1])"
    )
    text = subprocess.check_output(["Rscript", "-e", script], input=table.to_csv().encode())
    expected = pd.read_csv(io.BytesIO(text), index_col=0).to_numpy()
    assert_allclose(matrix(f"y ~ {right}", table), expected[:60], atol=1e-12)
    fit = ir.ridge(f"y ~ {right}", table, lam=0.1)
    predicted = fit.predict(table.assign(x=1.2 * table["x"] - 0.5, z=table["z"] / 2))
    assert_allclose(predicted, fit.coef.iloc[0] + expected[60:] @ fit.coef.iloc[1:], 1e-10)


@pytest.mark.parametrize("call", ["bs(x, df=6)", "bs(x, knots=[2, 3], degree=1)", "cr(x, df=4)"])
def test_splines_are_those_of_patsy(call, table):
    assert_allclose(
        matrix(f"y ~ 0 + {call}", table), patsy.dmatrix(f"0 + {call}", table), atol=1e-12
    )


def test_poly_is_orthonormal_and_spans_the_powers(table):
    basis = matrix("y ~ poly(x, 3)", table.assign(x=table["x"] + 2000)).to_numpy()
    q, r = np.linalg.qr(np.vander(table["x"], 4, increasing=True))
    assert_allclose(basis, (q * np.sign(np.diag(r)))[:, 1:], atol=1e-10)


@pytest.mark.parametrize(
    "call",
    ["C(g, ref='b')", "C(g, Treatment('b'))", "C(g, contr.treatment(base='b'))",
     "relevel(factor(g), ref='b')", "factor(g, levels=c('b', 'a', 'c'))"],
)  # fmt: skip
def test_a_chosen_reference_level(call, table):
    means = table.groupby("g")["y"].mean()
    expected = [means["b"], means["a"] - means["b"], means["c"] - means["b"]]
    assert_allclose(ir.ols(f"y ~ {call}", table).coef, expected)


def test_levels_are_sorted_by_value_or_as_declared(table):
    assert list(matrix("y ~ factor(k)", table.assign(k=table["k"] * 5.0)))[:2] == [
        "factor(k)[T.5]",
        "factor(k)[T.10]",
    ]
    declared = table.assign(g=pd.Categorical(table["g"], ["unused", "c", "b", "a"]))
    assert list(matrix("y ~ g", declared)) == ["g[T.b]", "g[T.a]"]


def test_a_level_with_no_rows_left_is_dropped_before_coding(table):
    table.loc[table["g"] == "a", "x"] = np.nan
    fit = ir.ols("y ~ x + g", table)
    assert list(fit.coef.index) == ["Intercept", "x", "g[T.c]"]
    assert not fit.aliased


def test_transforms_learn_from_the_rows_in_use(table):
    table.loc[:9, "z"] = np.nan
    used = table[10:].query("k > 0")
    scaled = matrix("y ~ scale(x) + z + log(k)", table)["scale(x)"]
    assert_allclose(scaled, (used["x"] - used["x"].mean()) / used["x"].std())


@pytest.mark.parametrize("left", ["scale(y)", "log(y)", "I(y / 2)", "Y"])
def test_the_response_is_not_among_the_dots_columns(left, table):
    assert list(matrix(f"{left} ~ .", table)) == ["x", "z", "k", "g[T.b]", "g[T.c]", "h[T.v]"]


def test_dot_sets_aside_what_cannot_predict(table):
    extra = {"name": [f"person {i}" for i in range(60)], "blank": np.nan, "one": 1, "same": "s"}
    fit = ir.ols("y ~ .", table.assign(**extra))
    assert_as_statsmodels(fit, "y ~ x + z + k + g + h", table)
    assert all(f"'{name}'" in message(fit, "column_set_aside") for name in extra)


def test_weights_clusters_and_folds_are_not_predictors(table):
    fit = ir.ridge("y ~ .", table, weights="x", cluster="g", folds="k")
    assert list(fit.coef.index) == ["Intercept", "z", "h[T.v]"]


@pytest.mark.parametrize(
    "name",
    ["C", "log", "Intercept", "I", "np", "class", "pi", "T", "dot", "v0", "a.b", "2020", "größe",
     "a b", "a:b", "x[1]", "a`b", "a~b", "it's", ".", "a\\b`"],
)  # fmt: skip
def test_any_column_name_works(name, table):
    frame, spelled = table.rename(columns={"x": name}), quote_name(name)
    fit = ir.ols(f"y ~ {spelled} + log({spelled}) + C(k)", frame)
    assert_as_statsmodels(fit, "y ~ x + I(x * 0 + logged) + C(k)", table.eval("logged = log(x)"))
    assert fit.coef.index.is_unique
    assert len(ir.ols(f"{spelled} ~ .", frame).coef) == 7


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("y = x", "needs one '~'"),
        ("y ~ x^2", r"I\(x\^2\)"),
        ("y ~ 2 * x", r"inside I\(\)"),
        ("y ~ xx", "Did you mean 'x'"),
        ("y ~ sqr(x)", "Did you mean 'sqrt'"),
        ("y ~ x:offset(z)", "can only be added"),
        ("y ~ x - offset(z)", "can only be added"),
        ("y ~ log(offset(z))", "inside a calculation"),
        ("y ~ x + z > 1", r"I\(x > 12\)"),
        ("y ~ I(1 < x < 2)", "two comparisons"),
        ("y ~ C(g, contr.helmert)", "codings are Treatment and Sum"),
        ("y ~ x + (1 | g)", "Use mixed"),
        ("y + z ~ x", "one response"),
        ("y ~ y + x", "both the response and a predictor"),
        ("g ~ x", "'g' is text"),
        ("y ~ log(g)", "'g' is text"),
        ("y ~ C(g, ref='d')", "no level 'd'"),
        ("y ~ poly(k, 4)", "distinct values"),
        ("y ~ ns(k, knots=7)", "inside them"),
        ("y ~ (x + z", "bracket"),
        ("y ~ 0", "no terms"),
    ],
)
def test_a_mistake_gets_advice(formula, advice, table):
    with pytest.raises(ir.InferregError, match=advice):
        ir.ols(formula, table)
