"""Opening saved results, choosing what they show, and predicting from them."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from inferreg.data.formula.expression import Node
from inferreg.data.formula.transforms import TRANSFORMS
from inferreg.formatting import figure
from inferreg.inference.conformal import Conformal
from inferreg.inference.predictor import KINDS, Predictor
from inferreg.notes import InferregError, Note, Remedy, remark, warn
from inferreg.options.checks import choice, true_or_false
from inferreg.registry import LOG_RESPONSE, MEAN, MLE, OLS
from inferreg.results.consistency import check_agreement, require
from inferreg.results.output import PathLike, file_errors
from inferreg.results.records import Results, UsualPrediction
from inferreg.results.storage import damage_in, from_json
from inferreg.results.studies import Predictions

_CALIBRATING_ROWS = 40
_WORSE = 1.03  # times another kind's interval score
_SIGN_ROWS = 20  # if none of so many is negative, a bound at zero costs under 2% of coverage


def _is_taught(node: Node) -> bool:
    if node.op not in TRANSFORMS:
        return True
    learned = list(node.learned)
    if not (learned and all(map(math.isfinite, learned))):
        return False
    if node.op == "scale":
        return learned[1] > 0
    if node.op == "s":
        return len(learned) == node.numbers[0] ** 2
    return node.op == "orthonormal" or learned == sorted(learned)  # knots, or a range


def load_results(path: PathLike) -> Results:
    with file_errors(path, "read"):
        content = Path(path).expanduser().read_bytes()
    results = from_json(content, path)
    with damage_in(path):
        encoding = results.encoding
        used = (name for factor in encoding.factors for name in factor.node.columns())
        inputs = [item.name for item in encoding.inputs]
        require(list(dict.fromkeys(used)) == inputs, "its factors are not of its input columns")
        slopes = results.groups.slopes if results.groups else None
        others = [slopes, *(model.own and model.own.encoding for model in results.models.values())]
        factors = (factor for each in (encoding, *others) if each for factor in each.factors)
        for node in (node for factor in factors for node in factor.node.walk()):
            require(_is_taught(node), f"what '{node.op}' learned is missing or impossible")
        check_agreement(results)
    return results


def as_asked(results: Results, show_rows: bool | None = None) -> Results:
    """With single rows only if they are asked for: now, or else when the analysis was made."""
    if show_rows is not None and true_or_false("show_rows", show_rows):
        message = (
            "These results were saved without single rows. To show them, run the analysis again "
            f"with {Remedy('show_rows', True)}."
        )
        warn([] if results.data.shows_rows else [remark("option_unused", message)])
    is_asked = results.data.rows_asked if show_rows is None else show_rows
    return results if is_asked and results.data.shows_rows else results.without_rows()


def model_name(results: Results, model: str | None) -> str:
    """By default the one whose table the page states; without that, the one that predicts best."""
    if model is not None:
        return choice("model", model, results.models)
    if results.linear:
        return results.stated
    scores = sorted(results.comparison.scores if results.comparison else [], key=lambda s: s.rmse)
    close = [s.model for s in scores if s.verdict != "worse"]
    if results.comparison:
        close = [*results.comparison.tied, *close]
    return next(name for name in (*close, *results.models) if name in results.models)


def _failed(results: Results, code: str) -> bool:
    checks = results.linear.diagnostics if results.linear else ()
    return any(check.code == code and check.verdict != "ok" for check in checks)


def usual_prediction(results: Results, held: Predictions | None, least: float) -> UsualPrediction:
    """The recommended model, with the simplest kind of interval that does as well as any.

    `held` has the kinds' scores on held-out rows, and `least` is the least response.
    """
    name = results.linear.model if results.linear else model_name(results, None)
    if results.comparison and results.comparison.quoted in results.models:
        name = results.comparison.quoted
    rows, kind = results.data.rows_used, ""
    if results.models[name].conformal and rows >= _CALIBRATING_ROWS:
        scores = {item.kind: item.score for item in held.coverage} if held else {}
        plain, scaled = (scores.get(kind, math.inf) for kind in KINDS[2:])
        is_unequal, classical = _failed(results, "unequal_variance"), scores.get("observation", 0)
        is_doubtful = _failed(results, "non_normality") or classical > _WORSE * min(plain, scaled)
        if is_unequal or is_doubtful or not results.linear_of(name):
            kind = "conformal_scaled" if is_unequal or scaled < plain else "conformal"
    is_column = results.encoding.response.node.op == "column"
    return UsualPrediction(name, kind, is_column and least >= 0 and rows >= _SIGN_ROWS)


def _if_worse(results: Results, name: str) -> tuple[Note, ...]:
    """On the default model, where the comparison found that another predicts better."""
    record, scored = results.comparison, OLS if name == MLE else name
    if not record or not any(s.model == scored and s.verdict == "worse" for s in record.scores):
        return ()
    error, better = (figure(record.score(model).rmse, 3) for model in (scored, record.recommended))
    message = f"These predictions are those of {name}, whose held-out error (RMSE) is {error}. "
    if record.recommended == MEAN:
        baseline = "The mean alone does" if record.baseline == MEAN else "The effects alone do"
        message += f"{baseline} better, with {better}."
    else:
        remedy = Remedy("model", record.recommended)
        message += f"That of {record.recommended} is {better}: to use it, pass {remedy}."
    return (remark("model_predicts_worse", message),)


def saved_predictor(results: Results, model: str | None, kind: str | None = None) -> Predictor:
    usual = results.usual_prediction
    if model is not None:
        name = model_name(results, model)
    elif not usual:  # files of version 1 predict with the MLE
        name = MLE if MLE in results.models else model_name(results, None)
    else:  # only least squares has t intervals
        name = results.linear.model if results.linear and kind in KINDS[:2] else usual.model
    saved, whole, results = results.models[name], results, results.of_model(name)
    encoding = results.encoding
    estimates = {term.term: term.estimate for term in saved.terms}
    coef = np.array([estimates.get(term, 0.0) for term in encoding.coefficient_names])

    def conformal() -> Conformal:
        if saved.conformal is None:
            lacking = "These results have no conformal scores, which need 3 folds."
            raise InferregError(results.inapplicable.get("conformal", lacking))
        return saved.conformal

    notes = _if_worse(whole, name) if model is None else ()
    weights, groups = results.data.weights, results.groups
    predictor = Predictor(encoding, weights, coef, conformal, notes=notes, groups=groups)
    predictor = replace(predictor, smearing=saved.smearing, unlogs=name == LOG_RESPONSE)
    if usual and name == usual.model:
        is_cut = usual.never_negative and model is None and kind not in KINDS[:2]
        predictor = replace(predictor, kind=usual.kind, never_negative=is_cut)
    if not (linear := results.linear_of(name)):
        return predictor
    geometry = linear.geometry
    if results.covariance_of(name) == "classical":
        geometry = replace(geometry, meat=None, blind=None)
    is_equal = bool(usual and linear.diagnostics) and not _failed(results, "unequal_variance")
    predictor = replace(
        predictor,
        weights=None if results.structure.survey else predictor.weights,
        geometry=geometry,
        has_equal_noise=is_equal,
        forecast=results.forecast,
        is_modelled=linear.covariance == "Kenward-Roger",
    )
    if math.isnan(saved.prediction_df):  # its intervals are normal
        return replace(predictor, variance=saved.sigma**2, df=np.inf)
    variance = results.tested.sigma**2
    return replace(predictor, variance=variance, df=saved.prediction_df, noise_df=saved.noise_df)
