import inspect
import re
from dataclasses import fields

import numpy as np
import pytest
from support import message

import inferreg as ir
from inferreg.options.declared import DEFAULTS, OPTIONS, ReadOptions, is_default, is_for_models
from inferreg.registry import LOG_PREDICTORS, LOG_RESPONSE, MODELS, READING, models_taking

DATA = ir.datasets.diabetes().head(60)
FORMULA = "progression ~ bmi + bp"
FITS = [name for name in MODELS if name not in (LOG_PREDICTORS, LOG_RESPONSE)]  # only candidates
CALLS = [*FITS, "compare", "audit", "analyze", "read_table"]


def parameters(call):
    return inspect.signature(getattr(ir, call)).parameters


def quick(**options):
    return ir.analyze(FORMULA, DATA, **{"sections": "data", **options})


@pytest.mark.parametrize("model", FITS)
def test_a_models_function_takes_the_options_of_its_row(model):
    assert {name for name in parameters(model) if models_taking(name)} == {*MODELS[model].options}


def test_an_analysis_takes_every_models_options_but_the_clock():
    assert set(filter(is_for_models, OPTIONS)) - set(parameters("analyze")) == {"time_limit"}


@pytest.mark.parametrize("call", CALLS)
def test_help_describes_every_parameter_with_the_declared_default(call):
    text = inspect.getdoc(getattr(ir, call))
    for name, parameter in parameters(call).items():
        assert re.search(rf"^{name}\n    \S", text, re.M), name
        if name in DEFAULTS and (call, name) != ("audit", "repeats"):
            assert is_default(name, parameter.default), name


@pytest.mark.parametrize("call", [*FITS, "compare", "audit", "analyze"])
def test_every_keyword_reaches_its_check(call):
    takes_anything = ("formula", "data", "intercept", "title")
    for name in (name for name in parameters(call) if name not in takes_anything):
        with pytest.raises(ir.InferregError):
            formula = (
                f"{FORMULA} + (1 | sex)" if call == "mixed" or name in ("method", "df") else FORMULA
            )
            getattr(ir, call)(formula, DATA, **{name: 2.5j})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"models": "ols", "rule": "banana"}, "rule= is not used: it is for ridge, lasso"),
        ({"models": "ols,ridge", "relax": True}, "relax= is not used"),
        (
            {"models": "lasso", "cov": "HC3"},
            "cov= is not used: it is for mle, ols, mixed, gls, additive",
        ),
        ({"models": "ols,lasso", "folds": "loo"}, 'folds="loo" is not used: it is for ridge'),
    ],
)
def test_an_option_that_no_chosen_model_uses_draws_a_caution(options, words):
    with pytest.warns(ir.InferregWarning) as raised:
        analysis = quick(**options)
    assert words in message(analysis, "option_unused")
    said = {warning.message.code: str(warning.message) for warning in raised}
    assert said["option_unused"] == f"option_unused: {message(analysis, 'option_unused')}"


def test_a_covariance_is_unused_where_least_squares_does_not_exist():
    x = np.random.default_rng(0).normal(size=(20, 31))
    analysis = ir.analyze(X=x[:, 1:], y=x[:, 0], cov="HC3", models="ols,ridge", sections="data")
    assert "cov= is not used" in message(analysis, "option_unused")


def test_an_option_in_use_is_checked_and_draws_no_note():
    with pytest.raises(ir.InferregError, match="banana"):
        quick(models="ols,lasso", rule="banana")
    assert not message(quick(models="ols,lasso", rule="1se", cov="HC3"), "option_unused")


def test_one_models_option_does_not_reach_another():
    together = quick(models="ridge,lasso", relax=True, solver="gd", lam=5)
    ridge, lasso = ir.ridge(FORMULA, DATA, lam=5), ir.lasso(FORMULA, DATA, lam=5, relax=True)
    np.testing.assert_allclose(together.table("ridge")["estimate"], ridge.coef, rtol=1e-9)
    np.testing.assert_allclose(together.table("lasso")["estimate"], lasso.coef, rtol=1e-12)


def test_an_option_of_a_section_that_is_left_out_is_noted_without_a_warning():
    notes = [note for note in quick(models="ols", repeats=3).notes if note.code == "option_unused"]
    assert [note.severity for note in notes] == ["info"]


def test_a_rule_beside_a_fixed_penalty_is_noted():
    for model in (ir.ridge, ir.best_subset):
        assert "rule= is not used" in message(
            model(FORMULA, DATA, lam=1, rule="1se"), "option_unused"
        )


def test_other_spellings_of_a_default_ask_for_nothing():
    analysis = quick(models="ols", hypothesis=False, unpenalized=[], standardize=1, relax=0)
    assert not message(analysis, "option_unused")
    assert "data, models='ols', sections='data')" in analysis.to_json()


def test_forward_folds_can_be_given_as_on_the_command_line():
    as_text = ir.ridge(FORMULA, DATA, folds="forward:5")
    assert "5 forward-in-time folds" in repr(as_text)
    assert as_text.cv.equals(ir.ridge(FORMULA, DATA, folds=ir.forward_folds(5)).cv)


def test_the_registry_lists_the_options_of_reading():
    assert tuple(field.name for field in fields(ReadOptions) if field.metadata) == READING
