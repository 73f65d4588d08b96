"""How well the models and the user's formulas predict, and which to use, in words."""

import math

from inferreg.formatting import count, figure, listing, row_list
from inferreg.registry import LOG_RESPONSE, MEAN
from inferreg.report import words
from inferreg.report.description import described
from inferreg.report.messages import with_places
from inferreg.results.records import Results
from inferreg.results.studies import Candidates, ComparisonRecord, Score

_BENT = 1.5  # effective degrees of freedom
_MOST_NAMED = 2  # rival models; more are only counted
_UNSEEN = {
    "rows": "On held-out rows",
    "clusters": "On held-out clusters",
    "later": "On rows later than those it was fitted to",
}


def _units(results: Results, comparison: ComparisonRecord) -> str:
    return "clusters" if results.data.clusters and comparison.nested else "rows"


def _median_errors(results: Results, quoted: Score, mean: Score) -> list[str]:
    errors = [quoted.median_error, mean.median_error]
    if not (logged := results.data.logged):
        return [figure(error, 3) for error in errors]
    factors = [words.unlogged(error, logged.base) for error in errors]
    if max(factors) >= 2:  # nothing can be too low by 100% or more
        return [f"a factor of {figure(factor, 3)}" for factor in factors]
    return [f"{figure(100 * score.median_share, 2)}%" for score in (quoted, mean)]


def accuracy_sentence(results: Results, comparison: ComparisonRecord) -> str:
    quoted, mean = comparison.score(comparison.quoted), comparison.score(MEAN)
    model, usual = words.model_phrase(quoted.model), _UNSEEN[_units(results, comparison)]
    unseen = _UNSEEN.get(comparison.held_out, usual)  # held-out data has no folds to say
    if quoted.rmse <= 1e-10 * mean.rmse:
        return f"{unseen}, {model} predicts {words.outcome(results, True)} exactly."
    weighted = "weighted " if results.data.weights is not None else ""
    said = (
        f"{unseen}, {model} has a {weighted}root mean squared error (RMSE) of "
        f"{figure(quoted.rmse, 3)}{' on the log scale' if results.data.logged else ''}, against "
        f"{figure(mean.rmse, 3)} for {described(results).baseline}."
    )
    if math.isnan(quoted.median_error):
        return said
    ours, baseline = _median_errors(results, quoted, mean)
    return f"{said} Its median absolute error is {ours}, against {baseline}."


def penalty_sentence(results: Results) -> str:
    """Of the model that is quoted; or if that has no penalty, of those that were tried."""
    lams = {name: model.lam for name, model in results.models.items() if model.lam is not None}
    if not (lams and results.comparison):
        return ""
    name, terms = results.comparison.quoted, count(results.encoding.width, "term")
    kept = f"keeps {words.terms_kept(results, name):,} of the {terms}"
    if name in lams:
        how = "cross-validated" if (t := results.models[name].tuning) and t.folds else "given"
        does = kept if words.model_entry(name).selects else "shrinks the coefficients towards zero"
        model = words.model_phrase(name)
        return f"With the {how} penalty λ = {figure(lams[name], 3)}, {model} {does}."
    tried = listing(f"{figure(lam, 3)} for {words.model_phrase(n)}" for n, lam in lams.items())
    if name not in results.alike:
        return f"For the penalised linear models, λ is {tried}."
    start = words.capital(words.model_phrase(name))
    start += f" {kept}, and" if words.model_entry(name).selects else ""
    return f"{start} has no penalty. For the alternatives, λ is {tried}."


def _phrases(scores: list[Score], baseline: str) -> str:
    models = [words.model_phrase(score.model) for score in scores if score.model != MEAN]
    means = [baseline for score in scores if score.model == MEAN]
    if len(models) > _MOST_NAMED:
        models = [f"{words.spelt(len(models))} other models"]
    return listing([*models, *means])


def _blow_up(results: Results, comparison: ComparisonRecord) -> str:
    """Of the model that single rows hurt most."""
    if not (blown := [score for score in comparison.scores if score.rows]):
        return ""
    worst = max(blown, key=lambda score: score.rmse)
    rows = row_list(row - 1 for row in worst.rows)
    where = f"data {rows}" if comparison.nested else f"held-out {rows}"
    name = words.capital(words.model_phrase(worst.model))
    text = f"{name} has an RMSE of {figure(worst.rmse, 3)}, because it badly mispredicts {where}."
    return with_places(results, text, worst.rows if comparison.nested else ())


def _advice(comparison: ComparisonRecord, units: str, baseline: str) -> list[str]:
    choice, mean = comparison.score(comparison.recommended), comparison.score(MEAN)
    others = [score for score in comparison.scores if score.model != choice.model]
    best = comparison.score(comparison.best)
    if choice is mean:
        if all(score.verdict == "worse" for score in others):
            better = f"{words.capital(baseline)} predicts better than every model."
            return [f"{better} Do not use them to predict."]
        if mean.verdict == "unsure":
            return [f"There are too few {units} to tell whether any model beats {baseline}."]
        return [f"No model predicts usefully better than {baseline}."]
    start = f"To predict, use {words.model_phrase(choice.model)}"
    if all(score.verdict == "worse" for score in others):
        return [f"{start}: it beats {'every other model' if others[1:] else baseline}."]
    said = [f"{start}, which has the least error." if choice is best else f"{start}."]
    # Verdicts are against the best, so they carry over only to a choice that is level with it.
    same = [s for s in others if s.verdict in ("best", "same") and choice.verdict != "unsure"]
    unsure = [s for s in others if s.verdict != "worse" and s not in same]
    if same:
        verb = "predict" if same[1:] else "predicts"
        harder = "" if choice is best else f", and {'are' if same[1:] else 'is'} harder to explain"
        rivals = words.capital(_phrases(same, baseline))
        said.append(f"{rivals} {verb} about the same{harder}.")
    if unsure:
        simplest = "" if choice is best or same else "It is the simplest of those that come close. "
        rivals = _phrases(unsure, baseline)
        chosen = words.model_phrase(choice.model) if same else "it"
        said.append(f"{simplest}There are too few {units} to tell {chosen} from {rivals}.")
    return said


def model_sentence(results: Results, comparison: ComparisonRecord) -> str:
    advice = _advice(comparison, _units(results, comparison), described(results).baseline)
    advice.insert(1, _own_terms(results, comparison.recommended))
    return " ".join(filter(None, [*advice, _blow_up(results, comparison)]))


def _own_terms(results: Results, name: str) -> str:
    """Of a recommended model that has more to it than the formula's terms."""
    if name == MEAN or name in results.alike:
        return ""
    own = results.of_model(name)
    clear = (s for s in own.structure.smooths if not s.p_value >= 1 - results.level)
    bent = [s.variable for s in sorted(clear, key=lambda s: s.p_value) if s.effective_df > _BENT]
    said = [f"fits the log of {words.outcome(own, True)}"] * (name == LOG_RESPONSE)
    said += [f"is curved in {words.names(own, bent, 4)}"] if bent else []
    return f"It {', and '.join(said)}." if said else ""


def candidates_sentence(found: Candidates) -> str:
    record = found.comparison
    choice = record.score(record.recommended)
    reported = next(score for score in record.scores if score.model != MEAN)
    start = f"Of {len(record.scores) - 1} formulas"
    start += f" fitted by {words.model_phrase(found.model)}" if found.model else ""
    if choice.model == MEAN:
        return f"{start}, none is shown to predict usefully better than the mean alone."
    if choice is not reported:
        errors = f"an RMSE of {figure(choice.rmse, 3)}, against {figure(reported.rmse, 3)}"
        errors += " for this report's"
        if choice.rmse > reported.rmse:
            return f"{start}, {choice.model} is simpler, and comes close: {errors}."
        doubt = "" if reported.verdict == "worse" else " That gap is small, or could be chance."
        return f"{start}, use {choice.model}: it has {errors}.{doubt}"
    close = [score.model for score in record.scores if score.verdict != "worse"]
    if not (others := [model for model in close if model not in (reported.model, MEAN)]):
        return f"{start}, this report's predicts best."
    rivals = listing(others)
    return f"{start}, keep this report's. These rows do not show {rivals} to be usefully better."
