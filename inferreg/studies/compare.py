"""`compare`, and its result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from inferreg.catalogue import DOUBTFUL_FIT
from inferreg.data.design.grouping import nested_columns
from inferreg.errors import InferregError
from inferreg.fits.base import Fit, model_of
from inferreg.formatting import listing
from inferreg.models.base import Fitted, Resampling
from inferreg.models.display import Display, Printable
from inferreg.models.fitting import default_models, fit_together, refuse_leave_one_out
from inferreg.notes import Note, warn
from inferreg.options.declared import (
    INDICATOR,
    MULTIPLE,
    USUAL_FOLDS,
    Request,
    Settings,
    checked,
    is_default,
)
from inferreg.options.public import public
from inferreg.options.remedies import Remedy
from inferreg.registry import MEAN
from inferreg.results.records import ComparisonRecord
from inferreg.studies.candidates import compare_candidates, fitted_candidates
from inferreg.studies.comparison import compare_fits

_COLUMNS = ("rmse", "std_error", "difference", "difference_std_error", "train_rmse")
_VERDICTS = {"same": "About the same", "unsure": "Too few rows to tell", "worse": "Worse"}


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Printable):
    """The result of `compare`.

    Attributes
    ----------
    recommended : str
        The model to use: the easiest to explain of those that are tied. It may be "mean".
    best : str
        The model of least held-out error.
    tied : list of str
        The best model and those whose gap from it is small, from the least error up.
    verdicts : dict
        For each model: "best", "same", "unsure" (too few rows to tell) or "worse".
    notes : tuple of Note
        What was decided on your behalf, and what to be careful about.
    """

    _record: ComparisonRecord
    recommended: str
    best: str
    tied: list[str]
    verdicts: dict[str, str]
    notes: tuple[Note, ...]

    def table(self) -> pd.DataFrame:
        """By model: held-out `rmse`, its `difference` from the best's, and `train_rmse`."""
        return pd.DataFrame(map(vars, self._record.scores)).set_index("model")[list(_COLUMNS)]

    def _display(self) -> Display:
        advice = f"Use {self.recommended}, the simplest that comes close to {self.best}."
        if self.recommended == self.best:
            is_clear = set(self.verdicts.values()) <= {"best", "worse"}
            advice = f"Use {self.best}: it {'is clearly best' if is_clear else 'has least error'}."
        lines = [f"Prediction error, by {self._record.method}", advice]
        if self._record.baseline != MEAN:
            lines.append(f"Here '{MEAN}' is the absorbed effects alone.")
        for verdict, words in _VERDICTS.items():
            if names := [name for name, found in self.verdicts.items() if found == verdict]:
                lines.append(f"{words}: {listing(names)}.")
        return Display(lines, self.table(), self.notes)


@public
def compare(
    formula: str | Sequence[str] | Mapping[str, Any] | None = None,
    data: Any = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    models: Sequence[str] | None = None,
    folds: Any = USUAL_FOLDS,
    test: Any = None,
    unseen: str | None = None,
    thorough: bool = False,
    weights: Any = None,
    cluster: Any = None,
    time: Any = None,
    missing: str = "drop",
    min_count: int | None = None,
    seed: int = 0,
    read: Mapping[str, Any] | None = None,
) -> Comparison:
    """Compare models by nested cross-validation: each is tuned again without each outer fold.

    For one formula, the default models are ols, ridge, lasso and elastic_net; group_lasso if a term
    has several columns; and best_subset for up to 15 columns. This elastic net has one even mix,
    whereas `elastic_net` chooses among four. The mean alone is always there as a baseline.

    To compare your own candidates, give a dictionary of fits in place of the formula. Each is
    refitted and retuned as it was specified, on the rows that they share. A list of formulas
    makes a candidate of each, with each of the `models`, which by default is ols alone.

    Parameters
    ----------
    {options}

    Examples
    --------
    >>> import inferreg as ir
    >>> result = ir.compare("progression ~ .", ir.datasets.diabetes(), models=["ols", "lasso"])
    >>> sorted(result.tied), result.recommended
    (['lasso', 'ols'], 'ols')
    >>> data = ir.datasets.diabetes()
    >>> fits = {"one": ir.ols("progression ~ bmi", data), "all": ir.lasso("progression ~ .", data)}
    >>> ir.compare(fits).recommended
    'all'
    """
    text = cast(str, formula)  # or else the candidates, which take its place
    request = Request(
        text, data, X, y, intercept, weights, cluster, read, None, time, missing, min_count
    )
    settings = checked(
        models=models, folds=folds, test=test, unseen=unseen, thorough=thorough, seed=seed
    )
    if X is not None and isinstance(test, np.ndarray):
        raise InferregError("test needs the responses too: give it as a pair, (X, y).")
    refuse_leave_one_out(settings)
    if isinstance(formula, list | tuple) and any(isinstance(item, Fit) for item in formula):
        raise InferregError("Give the fits names, as in compare({'linear': a, 'splines': b}).")
    if isinstance(formula, Mapping):
        record, notes = compare_candidates(_own_fits(formula, request, settings), settings, read)
    elif isinstance(formula, list | tuple):
        fits = fitted_candidates(formula, request, settings)
        record, notes = compare_candidates(fits, replace(settings, folds=USUAL_FOLDS), read)
    else:
        record, notes = _of_one_formula(request, settings)
    return comparison_of(record, notes)


def comparison_of(record: ComparisonRecord, notes: Sequence[Note]) -> Comparison:
    warn(notes)
    verdicts = {score.model: score.verdict for score in record.scores}
    tied = list(record.tied)
    return Comparison(record, record.recommended, record.best, tied, verdicts, tuple(notes))


def _own_fits(given: Mapping[str, Any], request: Request, settings: Settings) -> dict[str, Fitted]:
    if not given or not all(isinstance(fit, Fit) for fit in given.values()):
        raise InferregError("The candidates must be fits, as in {'linear': ir.ols(...), ...}.")
    options = {**vars(request), "models": settings.models}
    for name in options.keys() - {"formula", "read", "names"}:
        if not is_default(name, options[name]):
            raise InferregError(f"Each candidate has its own {name}, so compare takes none.")
    return {str(name): model_of(fit) for name, fit in given.items()}


def _of_one_formula(request: Request, settings: Settings) -> tuple[ComparisonRecord, list[Note]]:
    if request.missing == MULTIPLE:
        raise InferregError(
            "Imputation uses every response, so no row could be held out. To compare models on "
            f"incomplete rows, use {Remedy('missing', INDICATOR)}."
        )
    resampling = Resampling.of(request, settings)
    design = resampling.design
    if design.random:
        raise InferregError(
            "A formula with random effects cannot be compared by held-out error. Absorb the groups "
            "instead, as in y ~ x | g; or test two mixed models by their likelihood ratio."
        )
    settings = replace(settings, unpenalized=nested_columns(design))
    usual = default_models(design, nested_columns(design))
    names = usual if settings.models is None else settings.models
    fits, missing = fit_together([name for name in names if name != MEAN], resampling, settings)
    repeated = DOUBTFUL_FIT | {"even_mix"}
    doubts = (note for fit in fits.values() for note in fit.notes if note.code in repeated)
    record, said = compare_fits(resampling, fits, settings, request.read)
    return record, [*design.notes, *missing, *dict.fromkeys(doubts), *said]
