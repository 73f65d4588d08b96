import itertools

import numpy as np
import pytest
import statsmodels.api as sm
from linear_support import close, sample

import inferreg as ir
from inferreg.inference.tables import COLUMNS


def by_refitting(data, null, groups, weights):
    """The p-value of a's coefficient being `null`, with a refit for every set of signs."""
    root = np.sqrt(weights)
    x, y = sm.add_constant(data[["a", "b"]].to_numpy()) * root[:, None], data["y"].to_numpy() * root
    others = x[:, [0, 2]]
    fitted = null * x[:, 1] + others @ np.linalg.lstsq(others, y - null * x[:, 1])[0]
    inverse = np.linalg.pinv(x)

    def t(response):
        coef = inverse @ response
        scores = np.bincount(groups, inverse[1] * (response - x @ coef))
        return abs(coef[1] - null) / np.linalg.norm(scores)

    signs = np.array(list(itertools.product([1, -1], repeat=groups.max() + 1)))
    return np.mean([t(fitted + v[groups] * (y - fitted)) >= t(y) * (1 - 1e-10) for v in signs])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("clustered", [False, True])
def test_the_p_value_and_the_ends_are_those_of_refitting_every_draw(clustered, weighted):
    data = sample(45 if clustered else 9).assign(y=lambda d: d["y"] - 1.7 * d["a"])
    groups, w = np.arange(len(data)) % 9, data["w"].to_numpy() ** weighted
    options = {"cluster": groups if clustered else None, "weights": w if weighted else None}
    table = ir.ols("y ~ a + b", data, **options).bootstrap("a", level=0.9)
    assert tuple(table.columns) == COLUMNS
    assert "all 512" in repr(table)
    row = table.loc["a"]
    close(row["p_value"], by_refitting(data, 0, groups, w))
    for end, outwards in [(row["conf_low"], -1e-6), (row["conf_high"], 1e-6)]:
        inside, outside = (by_refitting(data, end + s * outwards, groups, w) for s in (-1, 1))
        assert outside <= 0.1 < inside
    robust = sm.WLS(data["y"], sm.add_constant(data[["a", "b"]]), w).fit(
        cov_type="cluster", cov_kwds={"groups": groups}
    )
    close(row[["estimate", "std_error"]], [robust.params["a"], robust.bse["a"]])


def test_it_covers_where_hc3_falls_short():
    rng, hits = np.random.default_rng(0), []
    for _ in range(300):
        x = rng.lognormal(size=60)
        fit = ir.ols(X=x[:, None], y=x * rng.standard_normal(60), cov="HC3")
        tables = fit.bootstrap("x1", draws=199), fit.table().iloc[1:]
        hits.append([(t["conf_low"] * t["conf_high"]).item() < 0 for t in tables])
    bootstrap, hc3 = np.mean(hits, axis=0)
    assert bootstrap >= 0.92 > 0.9 > hc3


def test_five_clusters_can_reject_nothing():
    fit = ir.ols("y ~ a", sample(), cluster=np.arange(120) % 5)
    with pytest.warns(ir.InferregWarning, match="unbounded"):
        row = fit.bootstrap("a").loc["a"]
    # The data's own signs and their opposite are always as extreme as the data.
    assert row[["p_value", "conf_low", "conf_high"]].tolist() == [2 / 32, -np.inf, np.inf]


def test_two_treated_clusters_draw_a_caution():
    data = sample(400).assign(site=np.arange(400) // 10, treated=lambda d: d["site"] < 2)
    with pytest.warns(ir.InferregWarning, match="One or two clusters|unbounded"):
        ir.ols("y ~ a + treated", data, cluster="site").bootstrap("treated")


def test_a_term_gives_each_of_its_coefficients_and_the_seed_decides_the_draws():
    fit = ir.mle("y ~ a + g", sample())
    assert fit.bootstrap("g").index.tolist() == ["g[T.q]", "g[T.r]"]
    assert fit.bootstrap(["g[T.r]", "Intercept"]).index.tolist() == ["g[T.r]", "Intercept"]
    close(fit.bootstrap("g").iloc[1:], fit.bootstrap("g[T.r]"), 0)
    assert not fit.bootstrap("g").equals(fit.bootstrap("g", seed=1))


@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_units_change_nothing(unit):
    data = sample()
    plain, scaled = (
        ir.ols("y ~ a", d).bootstrap("a") for d in (data, data.eval(f"y = y * {unit}"))
    )
    close(scaled[["conf_low", "conf_high"]] / unit, plain[["conf_low", "conf_high"]], 1e-7)


@pytest.mark.parametrize(
    ("formula", "options", "call", "words"),
    [
        ("y ~ a", {"cov": "HAC"}, {}, "series"),
        ("y ~ a", {"cluster": ["site", "day"]}, {}, "one cluster column"),
        ("y ~ b", {}, {}, "not in the model"),
        ("y ~ I(2 * a) + a", {}, {}, "follows from other columns"),
        ("I(2 * a) ~ a", {}, {}, "exact"),
        ("y ~ a", {}, {"draws": 10}, "cannot give a 95% interval"),
        ("y ~ a", {}, {"level": 95}, "level"),
    ],
)
def test_what_cannot_be_bootstrapped_is_refused(formula, options, call, words):
    with pytest.raises(ir.InferregError, match=words):
        ir.ols(formula, sample(), **options).bootstrap("a", **call)


def test_no_name_is_passed_over_in_silence():
    fit = ir.ols("y ~ I(2 * a) + a + b", sample())
    table = fit.bootstrap(["a", "b"])
    assert table.index.tolist() == ["b"]
    assert "'a' follows from other columns" in table.attrs["notes"][0]
    with pytest.raises(ir.InferregError, match="needs the name of a term"):
        fit.bootstrap([])
