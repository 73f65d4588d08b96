import re

import numpy as np
import pytest
import statsmodels.formula.api as smf
from linear_support import close, sample

import inferreg as ir

MARKUP = "<img src=x onerror=alert(1)>"


def test_the_text_form_shows_the_fit():
    data = sample()
    data.loc[0, "a"] = np.nan
    text, expected = repr(ir.ols("y ~ a + g", data)), smf.ols("y ~ a + g", data).fit()
    assert "119 of 120 rows used; standard errors: classical; 95% t intervals" in text
    assert "Note: 1 of 120 rows" in text
    shown = re.search(r"^a +(\S+) +(\S+) +(\S+) +<0.001 +(\S+) +(\S+)$", text, re.MULTILINE)
    row = [expected.params, expected.bse, expected.tvalues, *expected.conf_int().T.iloc]
    close(shown.groups(), [column["a"] for column in row], 5e-4)
    summary = [re.search(rf"{key} (\S+?),? ", text)[1] for key in ("R²", "AIC", "Overall F")]
    close(summary, [expected.rsquared, expected.aic, expected.fvalue], 5e-4)


def test_degrees_of_freedom_are_shown_when_they_differ_by_term():
    assert " df " in repr(ir.ols("y ~ a", sample(), cluster="site", cov="CR2")).split("\n\n")[1]
    assert "normal intervals" in repr(ir.mle("y ~ a", sample()))


@pytest.mark.parametrize(
    "shown",
    [
        lambda data: ir.ols(f"y ~ `{MARKUP}`", data),
        lambda data: ir.ols("y ~ g", data),
        lambda data: ir.ols("y ~ a", data, cluster=MARKUP),
        lambda data: ir.ols("y ~ a", data).sensitivity(),
        lambda data: ir.gaussian_mean(data[[MARKUP]]),
    ],
    ids=["column", "level", "cluster", "row label", "mean"],
)
def test_users_text_stays_text_in_a_notebook(shown):
    data = sample().rename(columns={"site": MARKUP}, index=lambda i: f"{MARKUP}{i}")
    data["g"] = data["g"].replace("q", f"q{MARKUP}")
    page = shown(data)._repr_html_()
    assert "<img" not in page
    assert "&lt;img" in page


def test_a_fit_cannot_be_changed_through_its_results():
    fit = ir.ols("y ~ a + b", sample(), cov="HC1")
    before = repr(fit)
    for result in (fit.coef, fit.std_error, fit.covariance, fit.table()):
        result.iloc[:] = 0
    assert repr(fit) == before
    with pytest.raises(AttributeError):
        fit.sigma = 1
