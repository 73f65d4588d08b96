import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from penalized_support import least_squares, plain_fit, predicted, sample
from support import codes, message

import inferreg as ir


def candidates(model, x, y, w):
    """What a model chooses among on these rows, simplest first, as a function of training rows."""
    if model == "mean":
        return lambda x, y, w: [least_squares(x, y, [], w)]
    if model == "ols":
        return lambda x, y, w: [least_squares(x, y, w=w)]
    if model == "best_subset":
        return subsets
    spread = np.sqrt(np.cov(y, aweights=w, ddof=0))
    mix = {"ridge": 0, "lasso": 1, "elastic_net": spread / (spread + 1)}[model]
    grid = ir.elastic_net(X=x, y=y, weights=w, l1_ratio=mix).path.index[:100]
    return lambda x, y, w: [by_signs(x, y, w, lam, mix) for lam in grid]


SIGNS = np.array(list(itertools.product([0, -1, 1], repeat=3)))


def by_signs(x, y, w, lam, mix):
    """The elastic net on three columns, by trying every pattern of signs."""
    w = w / w.sum()
    scale = np.sqrt(w @ (x - w @ x) ** 2)
    z, used = (x - w @ x) / scale, SIGNS != 0
    gram, c = z.T * w @ z + lam * (1 - mix) * np.eye(3), z.T * w @ y
    systems = np.where(used[:, None] & used[:, :, None], gram, np.eye(3))
    b = np.linalg.solve(systems, ((c - lam * mix * SIGNS) * used)[..., None])[..., 0]
    slopes = b[np.argmin(np.sum(b @ gram * b / 2 - b * c + lam * mix * abs(b), axis=1))] / scale
    return np.r_[w @ (y - x @ slopes), slopes]


def subsets(x, y, w):
    return [
        min(
            (least_squares(x, y, s, w) for s in itertools.combinations(range(3), size)),
            key=lambda coef: w @ (y - predicted(coef, x)) ** 2,
        )
        for size in range(4)
    ]


def nested_losses(model, x, y, w, labels):
    losses = np.empty(len(y))
    for outer in np.unique(labels):
        seen = labels != outer
        fit, inner_errors = candidates(model, x[seen], y[seen], w[seen]), 0
        for inner in np.unique(labels[seen]):
            train, out = seen & (labels != inner), labels == inner
            coefs = fit(x[train], y[train], w[train])
            inner_errors += np.array([w[out] @ (y - predicted(c, x))[out] ** 2 for c in coefs])
        coef = fit(x[seen], y[seen], w[seen])[np.argmin(inner_errors)]
        losses[~seen] = (y - predicted(coef, x))[~seen] ** 2
    return losses


def loss_changes(model, x, y, w, labels):
    """[k, m]: what leaving out fold m too adds to fold k's loss, beyond its usual share."""
    fit, folds = candidates(model, x, y, w), np.unique(labels)

    def losses(k, m):
        train = (labels != k) & (labels != m)
        coefs = fit(x[train], y[train], w[train])
        return np.array([(w * (y - predicted(c, x)) ** 2)[labels == k].sum() for c in coefs])

    choice = np.argmin(sum(losses(k, k) for k in folds))
    changes = np.array([[(losses(k, m) - losses(k, k))[choice] for m in folds] for k in folds])
    for m in folds:
        shares = np.array([w[labels == k].sum() * (k != m) for k in folds])
        changes[:, m] -= changes[:, m].sum() * shares / shares.sum()
    return changes / w.sum()


def training_part(changes):
    k = len(changes)
    return np.linalg.norm(changes + changes.T) / 2 * np.sqrt((k - 1) / (k - 2))


def mean_with_error(losses, w, groups=None):
    """A weighted mean and its standard error, as a robust regression on a constant."""
    robust = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    fit = sm.WLS(losses, np.ones(len(w)), w).fit(
        **({"cov_type": "HC1"} if groups is None else robust)
    )
    return fit.params[0], fit.bse[0]


@pytest.mark.parametrize("clustered", [False, True])
def test_nested_cross_validation_equals_refitting_from_rows(clustered):
    x, y = sample(n=48)
    rng = np.random.default_rng(5)
    x, w = x[:, [0, 2, 5]], rng.uniform(0.3, 3, 48) if clustered else np.ones(48)
    labels, groups = np.arange(48) % 4, np.arange(48) % 12 if clustered else None
    result = ir.compare(X=x, y=y, weights=w, folds=labels, cluster=groups)
    table = result.table()
    assert table.index.tolist() == ["mean", "ols", "ridge", "lasso", "elastic_net", "best_subset"]
    losses = {model: nested_losses(model, x, y, w, labels) for model in table.index}
    rmse = {model: np.sqrt(np.average(loss, weights=w)) for model, loss in losses.items()}
    best = min(rmse, key=rmse.get)
    assert result.best == best
    changes = {model: loss_changes(model, x, y, w, labels) for model in table.index}
    for model, loss in losses.items():
        # To first order, a row moves an RMSE by its loss over twice that RMSE.
        own, bests = loss / (2 * rmse[model]), losses[best] / (2 * rmse[best])
        error, paired = (mean_with_error(v, w, groups)[1] for v in (own, own - bests))
        own, bests = (changes[m] / (2 * rmse[m]) for m in (model, best))
        error, paired = np.hypot([error, paired], [training_part(own), training_part(own - bests)])
        expected = {
            "rmse": rmse[model],
            "std_error": error,
            "difference": rmse[model] - rmse[best],
            "difference_std_error": paired,
        }
        assert_allclose(table.loc[model, list(expected)], list(expected.values()), atol=1e-8)
    residuals = y - predicted(least_squares(x, y, w=w), x)
    assert table.loc["ols", "train_rmse"] ** 2 == pytest.approx(np.average(residuals**2, weights=w))


def test_pure_noise_seldom_beats_the_baseline():
    rng, wins = np.random.default_rng(0), 0
    for _ in range(40):
        x, y = rng.standard_normal((50, 6)), rng.standard_normal(50)
        wins += "mean" not in ir.compare(X=x, y=y, folds=4).tied
    assert wins <= 4


def test_a_real_difference_is_found_and_a_tie_is_admitted():
    x, y = sample(n=80, p=60)
    result = ir.compare(X=x, y=y, models=["ols", "ridge", "lasso"], folds=5)
    assert result.tied == ["lasso"]
    assert "Use lasso: it is clearly best" in repr(result)
    tie = ir.compare("progression ~ .", ir.datasets.diabetes(), models="ols, ridge")
    assert sorted(tie.tied) == ["ols", "ridge"]
    assert "no clear winner" in repr(tie)
    assert tie.recommended == "ols"


def test_a_large_gap_that_is_unsure_is_no_tie():
    x, y = sample()
    result = ir.compare(X=x[3:], y=y[3:], models="ols", test=(x[:3], y[:3]))
    gap = result.table().drop(result.best).iloc[0]
    assert 0.1 * gap["rmse"] < gap["difference"] < 4.3 * gap["difference_std_error"]  # t(2)
    assert result.verdicts[gap.name] == "unsure"
    assert result.tied == [result.best]


def test_a_sure_but_trivial_gain_does_not_buy_a_harder_model():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((12000, 200))
    result = ir.compare(X=x, y=x[:, 0] + rng.standard_normal(12000), models="ols,lasso", folds=5)
    ols = result.table().loc["ols"]
    assert 2 * ols["difference_std_error"] < ols["difference"] < 0.02 * ols["rmse"]
    assert (result.best, result.verdicts["ols"], result.recommended) == ("lasso", "same", "ols")


def test_on_noise_the_mean_is_recommended():
    for seed in range(5):
        x = np.random.default_rng(seed).standard_normal((100, 6))
        assert ir.compare(X=x[:, 1:], y=x[:, 0], folds=5).recommended == "mean"


@pytest.fixture
def one_wild_row():
    """The last column is noise, and is far out in the eighth row."""
    x, y = sample(n=100, p=10)
    x[7, -1] = 3000
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def test_a_model_that_one_row_blows_up_is_worse_and_the_row_is_named(one_wild_row):
    result = ir.compare("y ~ .", one_wild_row, models="ols,best_subset")
    ols = result.table().loc["ols"]
    assert ols["difference"] < 2.5 * ols["difference_std_error"]
    assert (result.verdicts["ols"], result.recommended) == ("worse", "best_subset")
    assert "data row 8," in message(result, "rows_blow_up_model")


def test_an_analysis_predicts_by_the_recommended_model_unless_another_is_named(one_wild_row):
    analysis = ir.analyze("y ~ .", one_wild_row, models="ols,best_subset", sections="data")
    x, rows = sm.add_constant(one_wild_row.drop(columns="y")), one_wild_row[:5]
    kept = ["const", *analysis.fits["best_subset"].selected]
    with warnings.catch_warnings(action="error"):
        for model, columns in (None, kept), ("mle", x.columns):
            theirs = sm.OLS(one_wild_row["y"], x[columns]).fit().predict(x[columns][:5])
            assert_allclose(analysis.predict(rows, model), theirs)


def test_the_error_of_a_large_difference_is_its_spread_over_samples():
    rng, rows = np.random.default_rng(0), []
    x, y = sample()
    for _ in range(150):
        new = x[rng.integers(60, size=300)]
        new_y = predicted(least_squares(x, y), new) + 0.3 * rng.standard_normal(300)
        table = ir.compare(X=x, y=y, test=(new, new_y), models=["ols"]).table()
        rows.append(table.loc["mean", ["difference", "difference_std_error"]])
    differences, errors = np.transpose(rows)
    assert errors.mean() == pytest.approx(differences.std(), rel=0.15)


def test_least_squares_that_runs_out_of_rows_is_clearly_worse_and_cautioned():
    x, y = sample(p=55)
    result = ir.compare(X=x, y=y, models=["ols", "ridge"])
    assert "ols" not in result.tied
    assert "folds_too_small" in codes(result)
    assert "folds_too_small" not in codes(ir.compare(X=x[:, :45], y=y, models=["ols"]))


def test_whole_firms_are_held_out():
    data = sm.datasets.grunfeld.load_pandas().data
    x, y = data[["value", "capital"]].to_numpy(), data["invest"].to_numpy()
    errors = [
        (y - predicted(least_squares(x[~out], y[~out]), x))[out]
        for out in (data["firm"].to_numpy() == firm for firm in data["firm"].unique())
    ]
    options = {"formula": "invest ~ value + capital", "data": data, "models": ["ols"], "folds": 11}
    by_firm, by_row = (
        ir.compare(cluster=cluster, **options).table().loc["ols", "rmse"]
        for cluster in ("firm", None)
    )
    assert by_firm == pytest.approx(np.sqrt(np.mean(np.square(errors))))
    assert by_firm > 1.15 * by_row


def test_forward_folds_predict_from_earlier_rows_only():
    x, y = sample()
    errors = [
        (y - predicted(least_squares(x[:at], y[:at]), x))[at : at + 15] for at in (15, 30, 45)
    ]
    table = ir.compare(X=x, y=y, folds=ir.forward_folds(3)).table()
    assert table.loc["ols", "rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))))
    assert table.notna().all(axis=None)


def test_held_out_data_scores_the_full_fits(tmp_path):
    x, y = sample(n=90)
    data = pd.DataFrame(x).add_prefix("x").assign(y=np.exp(y))
    data[60:].to_csv(tmp_path / "test.csv", index=False)
    lam = ir.lasso(X=x[:60], y=y[:60]).lam
    coefs = [least_squares(x[:60], y[:60], []), plain_fit(x[:60], y[:60], lam, 1)]
    expected = [np.sqrt(np.mean((y - predicted(coef, x))[60:] ** 2)) for coef in coefs]
    for result in (
        ir.compare(X=x[:60], y=y[:60], test=(x[60:], y[60:]), models=["lasso"]),
        ir.compare("log(y) ~ .", data[:60], test=tmp_path / "test.csv", models=["lasso"]),
    ):
        assert_allclose(result.table()["rmse"], expected, rtol=1e-9)
    grouped = ir.compare("y ~ .", data[:60], test=data[60:], cluster=np.arange(60) // 6)
    assert "test_rows_independent" in codes(grouped)


def test_a_level_absent_from_a_training_fold_leaks_nothing():
    x, y = sample()
    labels = np.arange(60) % 4
    data = pd.DataFrame({"x": x[:, 0], "g": np.where(np.arange(60) < 1, "rare", "common"), "y": y})
    data.loc[0, "y"] = 1e4
    table = ir.compare("y ~ x + g", data, folds=labels).table()
    assert (table["rmse"] > 0.99 * 1e4 / np.sqrt(60)).all()
    assert table.loc["ols", "train_rmse"] < 5


def test_wide_data_is_compared_without_least_squares():
    x, y = sample(n=40, p=60)
    result = ir.compare(X=x, y=y, folds=3)
    assert result.table().index.tolist() == ["mean", "ridge", "lasso", "elastic_net"]
    assert "mle_does_not_exist" in codes(result)


def test_the_interval_of_held_out_error_holds_the_true_risk_when_columns_are_many():
    rng, hits, errors, misses = np.random.default_rng(0), [], [], []
    for _ in range(100):
        x, y = rng.standard_normal((60, 30)), rng.standard_normal(60)
        risk = np.sqrt(1 + np.sum(least_squares(x, y) ** 2))  # every true coefficient is zero
        rmse, error = ir.compare(X=x, y=y, models="ols").table().loc["ols", ["rmse", "std_error"]]
        hits.append(abs(rmse - risk) <= 1.96 * error)
        errors.append(error)
        misses.append(rmse - risk)
    assert np.mean(hits) >= 0.92
    assert np.median(errors) < 1.4 * np.sqrt(np.mean(np.square(misses)))


@pytest.mark.parametrize(
    ("n", "folds", "why", "severity"),
    [(40, 3, "needs 4 folds", "caution"), (400, ir.forward_folds(4), "forward folds", "info")],
)
def test_where_the_training_rows_variation_is_left_out_that_is_said(n, folds, why, severity):
    x, y = sample(n=n)
    notes = {note.code: note for note in ir.compare(X=x, y=y, models="ols", folds=folds).notes}
    assert why in notes["training_variation_left_out"].message
    assert notes["training_variation_left_out"].severity == severity
    assert "training_variation_left_out" not in codes(ir.compare(X=x, y=y, models="ols"))


def test_heavy_tailed_losses_are_cautioned_and_gaussian_ones_are_not():
    rng = np.random.default_rng(0)
    x, noise = rng.standard_normal((150, 2)), rng.standard_normal(150)
    for y, expected in [(x[:, 0] + np.exp(noise), True), (x[:, 0] + noise, False)]:
        assert ("heavy_tailed_losses" in codes(ir.compare(X=x, y=y, models="ols"))) == expected


def test_leaving_out_one_row_at_a_time_gives_about_the_error_of_ten_folds():
    x, y = sample(n=50, p=12)
    ten, fifty = (ir.compare(X=x, y=y, models="ols", folds=k).table() for k in (10, 50))
    assert fifty.loc["ols", "std_error"] == pytest.approx(ten.loc["ols", "std_error"], rel=0.3)


def test_a_model_that_cannot_spare_a_second_fold_keeps_a_sane_error_and_is_named():
    rng = np.random.default_rng(1)
    x = rng.standard_normal((60, 47))
    result = ir.compare(X=x, y=x.sum(axis=1) + rng.standard_normal(60), models=["ols", "lasso"])
    assert result.table().loc["ols", "std_error"] < result.table().loc["ols", "rmse"] / 2
    (note,) = (note for note in result.notes if note.code == "training_variation_left_out")
    assert note.severity == "caution"
    assert "error for ols" in note.message
    exact = ir.compare(X=x[:, :3], y=x[:, :3].sum(axis=1), models="ols")
    assert "training_variation_left_out" not in codes(exact)
