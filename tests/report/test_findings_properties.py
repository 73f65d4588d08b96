"""Findings belong to the data and the model, and not to how either was written down."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from report_support import claims, figures, first_screen, quick

pytestmark = pytest.mark.usefixtures("blank_charts")

# Each model's terms, and a response on which its last term has an effect.
MODELS = {
    "factor": (["x", "g"], "g == 'c'"),
    "two factors": (["g", "h", "g:h"], "(g == 'c') * 1 * (h == 'v')"),
    "slopes by level": (["z", "g", "x", "g:x"], "(g == 'b') * x"),
    "two numbers": (["h", "x", "z", "x:z"], "x * z"),
    "parabola": (["g", "x", "I(x^2)"], "x ** 2"),
    "spline": (["h", "ns(x, 3)"], "sin(2 * x)"),
    "a curve with slopes by level": (["ns(x, 3)", "h", "x:h"], "(h == 'u') * x"),
    "three ways": (["g", "h", "x", "g:h", "g:x", "h:x", "g:h:x"], "(g == 'a') * x * (h == 'u')"),
}
models, seeds = st.sampled_from(list(MODELS)), st.integers(0, 10_000)


def simulated(model, seed, size, n=90):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"g": rng.choice(list("abc"), n), "h": rng.choice(list("uv"), n)})
    data["x"], data["z"], noise = rng.normal(size=(3, n))
    return data.assign(y=noise + size * data.eval(MODELS[model][1], engine="python"))


def facts(terms, data, **options):
    """Each statement's columns, verdict and figures, in an order that ties cannot change."""
    table = quick(f"y ~ {' + '.join(terms)}", data, **options).findings
    keys = list(zip(map(sorted, table["columns"]), table["claimed"], strict=True))
    values = np.nan_to_num(figures(table))
    order = sorted(range(len(table)), key=lambda i: (keys[i], values[i, 0]))
    return [keys[i] for i in order], values[order]


def assert_same(one, other, unit=1):
    assert one[0] == other[0]
    assert_allclose(one[1], other[1] / unit, rtol=1e-6, atol=1e-7)


@settings(max_examples=20)
@given(models, seeds, st.sampled_from([0, 1, 3]), st.sampled_from([None, "HC3"]), st.data())
def test_spelling_reference_levels_and_the_order_of_terms_change_nothing(
    model, seed, size, cov, draw
):
    data, terms = simulated(model, seed, size), MODELS[model][0]
    labels = draw.draw(st.permutations(["Zed", "alpha", "10 mg"]))
    respelt = data.assign(
        g=data["g"].map(dict(zip("abc", labels, strict=True))),
        h=pd.Categorical(data["h"], draw.draw(st.permutations("uv"))),
    )
    reordered = [":".join(term.split(":")[::-1]) for term in draw.draw(st.permutations(terms))]
    assert_same(facts(terms, data, cov=cov), facts(reordered, respelt, cov=cov))


@settings(max_examples=15)
@given(models, seeds, st.sampled_from([0, 1, 3]), *[st.sampled_from([1e-4, 2.54, 1e5])] * 2)
def test_units_change_nothing(model, seed, size, x_unit, y_unit):
    data, terms = simulated(model, seed, size), MODELS[model][0]
    converted = data.assign(x=(data["x"] + 32) * x_unit, y=(data["y"] - 5) * y_unit)
    assert_same(facts(terms, data), facts(terms, converted), y_unit)


@settings(max_examples=20)
@given(models, seeds, st.sampled_from([None, "HC3"]))
def test_an_overwhelming_term_is_claimed(model, seed, cov):
    terms = MODELS[model][0]
    analysis = quick(f"y ~ {' + '.join(terms)}", simulated(model, seed, 10), cov=cov)
    assert not claims(analysis, *(name for name in "ghxz" if name in terms[-1])).empty
    assert "No association" not in first_screen(analysis)


@pytest.mark.parametrize("right", ["g * h + poly(x, 2) + z * g", ". + g:x"])
def test_pure_noise_seldom_gives_a_claim(right):
    """At a rate of 5%, six of 50 would happen 4% of the time; unadjusted tests give about 14."""
    reports = (quick(f"y ~ {right}", simulated("factor", seed, 0)) for seed in range(50))
    assert sum(not claims(analysis).empty for analysis in reports) <= 5
