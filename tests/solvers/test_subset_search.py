from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from solver_support import FLAWS, awkward
from support import ar_design, codes

import inferreg as ir
from inferreg.solvers import subset


def rss(x, y, columns):
    z = x[:, list(columns)] - x[:, list(columns)].mean(axis=0)
    z = z[:, np.ptp(z, axis=0) > 0]
    z, centred = z / np.linalg.norm(z, axis=0), y - y.mean()
    return np.sum((centred - z @ np.linalg.lstsq(z, centred, rcond=1e-9)[0]) ** 2)


def assert_best(fit, x, y, free=()):
    table, others = fit.by_size, [j for j in range(x.shape[1]) if j not in free]
    assert table["proven"].all()
    for size, row in table.iterrows():
        least = min(rss(x, y, (*free, *columns)) for columns in combinations(others, size))
        found = [int(name[1:]) - 1 for name in row["terms"]]
        assert len(found) <= size
        assert rss(x, y, (*free, *found)) == pytest.approx(least, rel=1e-8, abs=1e-9)
        assert row["rss"] == pytest.approx(least, rel=1e-7, abs=1e-9)


@pytest.fixture(params=["trying all", "branch and bound"])
def either_search(request, monkeypatch):
    if request.param == "branch and bound":
        monkeypatch.setattr(subset, "_MOST_TRIED", 0)


@pytest.mark.usefixtures("either_search")
@pytest.mark.parametrize("flaw", [flaw for flaw in FLAWS if flaw != "near_duplicate"])
@settings(max_examples=6)
@given(st.integers(0, 2**32), st.integers(8, 40), st.integers(5, 9), st.sampled_from([0, 0.95]))
def test_every_size_equals_brute_force(flaw, seed, n, p, rho):
    x, y = awkward(seed, n, p, rho, flaw)
    assert_best(ir.best_subset(X=x, y=y, lam=0), x, y)


@pytest.mark.parametrize("seed", range(6))
def test_the_proof_finds_what_swaps_miss(seed):
    rng = np.random.default_rng(seed)
    x = ar_design(rng, 14, 18, 0.9)
    y = rng.standard_normal(14)
    assert_best(ir.best_subset(X=x, y=y, lam=0, max_size=4), x, y)


@pytest.mark.parametrize("seed", range(8))
def test_a_deep_tree_finds_what_trying_all_does(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    x = ar_design(rng, 24 + 10 * seed, 19, 0.9)
    y = seed % 2 * x.sum(axis=1) + rng.standard_normal(len(x))
    by_tree = ir.best_subset(X=x, y=y, lam=0).by_size
    monkeypatch.setattr(subset, "_MOST_TRIED", 19)
    assert by_tree["terms"].tolist() == ir.best_subset(X=x, y=y, lam=0).by_size["terms"].tolist()


@pytest.mark.usefixtures("either_search")
def test_unpenalized_columns_are_in_every_subset():
    x, y = awkward(0, 30, 9, 0.9, "none")
    assert_best(ir.best_subset(X=x, y=y, lam=0, unpenalized=[2, 5]), x, y, free=(2, 5))


@pytest.mark.parametrize("signal", [0, 1])
def test_thirty_correlated_predictors_are_proven_in_every_fold(signal):
    rng = np.random.default_rng(0)
    x = ar_design(rng, 200, 30, 0.9)
    y = signal * x.sum(axis=1) + rng.standard_normal(200)
    fit = ir.best_subset(X=x, y=y, folds=2, time_limit=600)  # speed is for the benchmarks
    assert fit.by_size["proven"].tolist() == [True] * 31
    assert "subset_not_proven" not in codes(fit)


@pytest.mark.parametrize("p", [90, 400])
def test_past_the_time_limit_no_single_swap_improves_the_subset(p):
    rng = np.random.default_rng(1)
    x, y = ar_design(rng, 60, p, 0.8), rng.standard_normal(60)
    fit = ir.best_subset(X=x, y=y, max_size=6, lam=0, time_limit=1e-9)
    assert not fit.by_size.loc[6, "proven"]
    assert "subset_not_proven" in codes(fit)
    found = [int(name[1:]) - 1 for name in fit.by_size.loc[6, "terms"]]
    swaps = (rss(x, y, [*kept, j]) for kept in combinations(found, 5) for j in range(p))
    assert min(swaps) == pytest.approx(fit.by_size.loc[6, "rss"], rel=1e-8)


def test_nothing_is_proven_among_columns_too_collinear_to_tell_apart():
    rng = np.random.default_rng(0)
    t = rng.uniform(10, 12, 200)
    x = np.column_stack([np.vander(t, 7)[:, :-1], rng.standard_normal((200, 14))])
    fit = ir.best_subset(X=x, y=np.sin(3 * t) + 0.01 * rng.standard_normal(200), lam=0, max_size=4)
    assert fit.by_size["proven"].tolist() == [True, True, False, False, False]
    assert any("too nearly collinear" in note.message for note in fit.notes)


@pytest.mark.usefixtures("either_search")
@pytest.mark.parametrize("scale", [1, -0.3])
def test_of_two_duplicates_the_first_is_kept(scale):
    for seed in range(20):
        x, y = awkward(seed, 40, 5, 0.8, "none")
        alone = ir.best_subset(X=x, y=y, lam=0, max_size=3)
        doubled = ir.best_subset(X=np.hstack([x, scale * x]), y=y, lam=0, max_size=3)
        assert doubled.selected == alone.selected
