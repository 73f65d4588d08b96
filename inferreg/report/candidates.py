"""Which of the user's formulas predicts best, in words."""

from inferreg.formatting import figure, listing
from inferreg.registry import MEAN
from inferreg.report import words
from inferreg.results.records import Candidates


def candidates_sentence(found: Candidates) -> str:
    record = found.comparison
    choice = record.score(record.recommended)
    own = next(score for score in record.scores if score.model != MEAN)
    start = f"Of {len(record.scores) - 1} formulas fitted by {words.model_phrase(found.model)}"
    if choice.model == MEAN:
        return f"{start}, none is shown to predict usefully better than the mean alone."
    if choice is not own:
        errors = f"an RMSE of {figure(choice.rmse, 3)}, against {figure(own.rmse, 3)}"
        if choice.rmse > own.rmse:
            return (
                f"{start}, {choice.model} is simpler, and comes close: {errors} for this report's."
            )
        doubt = "" if own.verdict == "worse" else " That gap is small, or could be chance."
        return f"{start}, use {choice.model}: it has {errors} for this report's.{doubt}"
    close = [s for s in record.scores if s.verdict != "worse" and s.model not in (own.model, MEAN)]
    if not close:
        return f"{start}, this report's predicts best."
    rivals = listing(score.model for score in close)
    return f"{start}, keep this report's. These rows do not show {rivals} to be usefully better."
