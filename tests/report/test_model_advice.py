"""The sentence that says which model to predict with."""

from dataclasses import replace

import inferreg as ir
from inferreg.report.accuracy import model_sentence


def test_the_chosen_model_is_named_again_after_another_has_been():
    analysis = ir.analyze("progression ~ bmi + bp", ir.datasets.diabetes(), sections="comparison")
    results = analysis._results
    verdicts = {"lasso": "best", "elastic_net": "same", "mean": "unsure"}
    scores = [replace(s, verdict=verdicts.get(s.model, "worse")) for s in results.comparison.scores]
    comparison = replace(results.comparison, scores=scores, best="lasso", recommended="lasso")
    assert model_sentence(results, comparison).endswith(
        "The elastic net predicts about the same. "
        "There are too few rows to tell the lasso from the mean alone."
    )
