"""Against R's glmnet, leaps and selectiveInference, and The Elements of Statistical Learning."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from penalized_support import reference_values

import inferreg as ir

DATA = ["diabetes", "prostate", "eyedata"]


@pytest.mark.parametrize("name", DATA)
def test_paths_match_glmnet(reference, name):
    values, x, y = reference_values(reference, f"glmnet_{name}")
    for block in values["fits"].values():
        lambdas = block.get("textbook_lambda", block["lambda"])
        mixes = block.get("textbook_alpha", [block["alpha"]] * len(lambdas))
        exact = zip(
            lambdas, mixes, block["exact"]["intercept"], block["exact"]["coef"], strict=True
        )
        for lam, mix, intercept, coef in exact:
            fit = ir.elastic_net(X=x, y=y, lam=lam, l1_ratio=mix)
            assert_allclose(fit.coef, [intercept, *coef], rtol=1e-7)


@pytest.mark.parametrize("name", DATA)
def test_cross_validation_matches_glmnet(reference, name):
    values, x, y = reference_values(reference, f"cvglmnet_{name}")
    block = values["fits"]["lasso"]
    fit = ir.lasso(X=x, y=y, lambdas=values["lambda"], folds=values["foldid"])
    assert (fit.lam_min, fit.lam_1se) == (block["lambda_min"], block["lambda_1se"])
    # Where there are no exact values, the limit is glmnet's own convergence.
    expected, tolerance = (block["exact"], 1e-7) if "exact" in block else (block, 1e-4)
    assert_allclose(fit.cv["mse"], expected["cvm"], rtol=tolerance)
    assert_allclose(fit.cv["std_error"], expected["cvsd"], rtol=tolerance)


@pytest.mark.parametrize("name", DATA[:2])
def test_subsets_match_leaps(reference, name):
    values, x, y = reference_values(reference, f"leaps_{name}")
    table = ir.best_subset(X=x, y=y).by_size
    assert table["proven"].all()
    assert table["terms"][1:].tolist() == [best["variables"] for best in values["best"]]
    assert_allclose(table["rss"], [values["tss"], *(b["rss"] for b in values["best"])], rtol=1e-10)


@pytest.mark.parametrize(
    ("column", "model", "options"),
    [
        ("ls", ir.ols, {}),
        ("best_subset", ir.best_subset, {"max_size": 2, "lam": 0}),
        ("lasso", ir.lasso, {"lam": 0.2092}),
    ],
)
def test_the_textbook_table_3_3(reference, column, model, options):
    tables = json.loads((reference / "values" / "esl_prostate_tables.json").read_text())
    expected, data = tables["table_3_3"][column], pd.read_csv(reference / "data" / "prostate.csv")
    x, y, train = data[tables["terms"][1:]], data["lpsa"], data["train"]
    x = (x - x.mean()) / x.std()
    fit = model(X=x[train], y=y[train], **options)
    errors = (y[~train] - fit.predict(x[~train])) ** 2
    assert_allclose(
        [*fit.coef, errors.mean(), errors.sem()],
        [*(c or 0 for c in expected["coef"]), expected["test_error"], expected["std_error"]],
        atol=5e-4,  # the book prints three decimals
    )


@pytest.mark.parametrize("name", DATA[1:])
def test_polyhedral_intervals_match_selective_inference(reference, name):
    values, x, y = reference_values(reference, f"selinf_{name}")
    scale = pd.Series(values["sx"], values["columns"])
    for case in values["cases"]:
        fit, exact = ir.lasso(X=x, y=y, lam=case["lambda"]), case["exact"]
        table = fit.infer("polyhedral", level=1 - case["alpha"], sigma=case["sigma"])
        assert table.index.tolist() == case["active"]
        assert_allclose(table["p_value"], exact["p_two_sided"], rtol=1e-6)
        table = table.mul(scale[table.index], axis=0)
        for ours, theirs in [
            ("estimate", "estimate"),
            ("std_error", "sd"),
            ("limit_low", "lower_limit"),
            ("limit_high", "upper_limit"),
            (["conf_low", "conf_high"], "ci"),
        ]:
            assert_allclose(table[ours], np.array(exact[theirs], dtype=float), rtol=1e-6)
