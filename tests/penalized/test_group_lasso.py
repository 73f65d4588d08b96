import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from penalized_support import sample
from support import ar_design, codes

import inferreg as ir

LABELS = np.array([0, 0, 0, 1, 1, 2])


def spans(x, labels, w):
    """For each group, orthonormal columns that span its centred and weighted ones."""
    z = (x - w @ x / w.sum()) * np.sqrt(w / w.sum())[:, None]
    for label in np.unique(labels):
        left, sizes, _ = np.linalg.svd(z[:, labels == label], full_matrices=False)
        yield label, z[:, labels == label], left[:, sizes > 1e-7 * sizes[0]]


def violation(x, y, labels, coef, lam, w=None, factors=None):
    """Of the conditions for the least of RSS/(2n) + lam sum sqrt(rank) |X_g b_g| / sqrt(n)."""
    w, coef = np.ones(len(y)) if w is None else w, np.asarray(coef)
    residual, worst = (y - coef[0] - x @ coef[1:]) * np.sqrt(w / w.sum()), 0
    for label, z, basis in spans(x, labels, w):
        limit = lam * np.sqrt(basis.shape[1]) * (factors or {}).get(label, 1)
        pull, part = residual @ basis, z @ coef[1:][labels == label] @ basis
        if part.any():
            off = np.linalg.norm(pull - limit * part / np.linalg.norm(part))
        else:
            off = np.linalg.norm(pull) - limit
        worst = max(worst, off / (limit or lam))
    return worst


def designs(kind):
    rng = np.random.default_rng(1)
    n, p, rho = {"wide": (40, 1200, 0.5), "collinear": (80, 30, 0.9999)}.get(kind, (80, 30, 0.5))
    x, labels = ar_design(rng, n, p, rho), rng.integers(p // 3, size=p)
    if kind == "redundant":
        x[:, 1], x[:, 2], labels[:3] = x[:, 0], x[:, 3] + x[:, 4], [0, 0, 1]
    y = x[:, :6] @ rng.normal(size=6) + rng.normal(size=n)
    return x * rng.uniform(0.01, 100, p) + 50, y, labels


@pytest.mark.parametrize("kind", ["plain", "wide", "collinear", "redundant"])
def test_the_whole_path_is_optimal_on_the_rows(kind):
    x, y, labels = designs(kind)
    w = np.random.default_rng(0).uniform(0.5, 2, len(y))
    fit = ir.group_lasso(X=x, y=y, groups=labels, weights=w, folds=3)
    assert fit.optimality < 1e-6
    assert not fit.path.iloc[0, 1:].any()
    for lam, coef in fit.path.iloc[::11].iterrows():
        assert violation(x, y, labels, coef, lam, w) < 1e-6
        kept = pd.Series(coef.to_numpy()[1:] != 0).groupby(labels).mean()
        assert set(kept) <= {0, 1}


def test_factors_and_unpenalised_terms_weigh_whole_groups():
    x, y = sample()
    fit = ir.group_lasso(X=x, y=y, groups=LABELS, lam=0.3, penalty_factor=[2, 0.25, 0])
    assert violation(x, y, LABELS, fit.coef, 0.3, factors={0: 2, 1: 0.25, 2: 0}) < 1e-7
    with pytest.raises(ir.InferregError, match="one group"):
        ir.group_lasso(X=x, y=y, groups=LABELS, penalty_factor={"x1": 2})
    with pytest.raises(ir.InferregError, match="for rows, use cluster"):
        ir.group_lasso(X=x, y=y, groups=np.arange(60) % 3)


def test_groups_of_one_column_give_the_lasso():
    x, y = sample()
    group, plain = ir.group_lasso(X=x, y=y), ir.lasso(X=x, y=y)
    assert_allclose(group.coef, plain.coef, rtol=1e-7, atol=1e-9)
    assert_allclose(group.cv["mse"], plain.cv["mse"], rtol=1e-4)
    assert group.effective_df == pytest.approx(plain.effective_df)


def test_the_reference_level_changes_nothing_even_where_a_fold_lacks_a_level():
    rng = np.random.default_rng(0)
    g = np.r_[["a"], ["b"], rng.choice(list("cde"), 78)]
    data = pd.DataFrame({"g": g, "x": rng.normal(size=80)})
    data["y"] = (
        data["x"] + data["g"].map({"a": 3, "b": -2, "c": 0, "d": 1, "e": 2}) + rng.normal(size=80)
    )
    first, *others = (
        ir.group_lasso(f"y ~ {term} + x", data) for term in ("g", "C(g, 'd')", "C(g, Sum)")
    )
    for other in others:
        assert other.lam == pytest.approx(first.lam)
        assert_allclose(other.cv["mse"], first.cv["mse"], rtol=1e-6)
        assert_allclose(other.fitted, first.fitted, rtol=1e-7)
    assert "group_depends_on_coding" in codes(ir.group_lasso("y ~ g * x", data, lam=0.1))


def test_the_effective_df_is_the_divergence_of_the_fit():
    x, y = sample(n=25)

    def fitted(y):
        return ir.group_lasso(X=x, y=y, groups=LABELS, lam=0.1, lambdas=[0.1]).fitted

    nudges = 1e-4 * np.eye(25)
    divergence = sum(fitted(y + d)[i] - fitted(y - d)[i] for i, d in enumerate(nudges)) / 2e-4
    fit = ir.group_lasso(X=x, y=y, groups=LABELS, lam=0.1)
    assert fit.effective_df == pytest.approx(divergence, rel=1e-4)
    assert fit.effective_df < 1 + len(fit.selected)


def test_it_is_a_default_where_a_term_has_several_columns():
    data, quick = ir.datasets.penguins(), {"sections": "regularization", "folds": 4}
    analysis = ir.analyze("body_mass_g ~ species + bs(bill_length_mm, 4)", data, **quick)
    assert analysis.checks.query("model == 'group_lasso'")["status"].tolist() == ["agrees"]
    assert "Group lasso: coefficient paths" in analysis.to_html()
    assert "group_lasso" in ir.compare("body_mass_g ~ species", data, folds=4).verdicts
    assert "group_lasso" not in ir.compare("body_mass_g ~ sex + year", data, folds=4).verdicts


def test_the_cross_check_notices_a_fit_that_is_not_optimal(monkeypatch):
    monkeypatch.setattr("inferreg.solvers.group_lasso.small_path", _too_small)
    x, y = sample()
    analysis = ir.analyze(X=x, y=y, groups=LABELS, models="group_lasso", lam=0.2, sections="data")
    assert analysis.checks["status"].tolist() == ["disagrees"]


def _too_small(*arguments):
    from inferreg.solvers.small import small_path

    theta, worst = small_path(*arguments)
    return 0.999 * theta, worst


@pytest.mark.parametrize("start", [10, 200, 2000])
def test_raw_powers_draw_a_caution_and_no_false_alarm(start):
    rng, x = np.random.default_rng(0), np.linspace(0, 30, 80)
    data = {"x": start + x, "y": np.sin(x / 6) + rng.normal(0, 0.1, 80)}
    analysis = ir.analyze("y ~ poly(x, 4, raw=True)", data, models="group_lasso", sections="data")
    assert analysis.checks["status"].tolist() == ["agrees"]
    assert ("group_ill_conditioned" in codes(analysis)) == (start > 10)


def test_redundant_dummies_leave_every_fold_optimal(reference):
    data = pd.read_csv(reference / "data" / "ames.csv").drop(columns=["Order", "PID"])
    order = np.random.default_rng(5).permutation(len(data))
    data, folds = data[order >= 586], order[order >= 586] % 10
    fit = ir.group_lasso("log(SalePrice) ~ .", data, folds=folds, missing="indicator", min_count=10)
    assert "not_optimal" not in codes(fit)
    assert fit.cv["mse"].notna().all()
