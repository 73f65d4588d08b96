"""`compare`, its result, and its usual case: the package's models on one design of any size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.catalogue import DOUBTFUL_FIT
from inferreg.data.design.blocks import Block
from inferreg.data.design.folds import Folds
from inferreg.data.design.grouping import nested_columns
from inferreg.data.design.new_rows import scored_rows
from inferreg.formatting import count, listing
from inferreg.inference.estimates import residuals_of
from inferreg.models.additive import curved_candidates
from inferreg.models.base import Fit
from inferreg.models.dataset import Dataset
from inferreg.models.display import Display, Printable
from inferreg.models.fitting import default_models, fit_model, fit_together, refuse_leave_one_out
from inferreg.moments.products import fold_of_rows
from inferreg.notes import InferregError, Note, Remedy, remark, warn
from inferreg.options.declared import USUAL_FOLDS, Request, Settings, is_default, split
from inferreg.options.keywords import Compared
from inferreg.options.public import public
from inferreg.progress import announce
from inferreg.registry import MEAN, MLE, MODELS, OLS
from inferreg.results.studies import VERDICTS, ComparisonRecord
from inferreg.studies.candidates import compare_candidates, fitted_candidates
from inferreg.studies.scoring import Errors, errors_of, rescaled, scored, training_variation
from inferreg.tuning.fold_data import FoldData
from inferreg.tuning.lambdas import INNER_FOLDS
from inferreg.tuning.validation import MeanProcedure, outer_fits

_COLUMNS = ("rmse", "std_error", "difference", "difference_std_error", "train_rmse")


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
        for verdict, words in VERDICTS.items():
            if names := [name for name, found in self.verdicts.items() if found == verdict]:
                lines.append(f"{words}: {listing(names)}.")
        return Display(lines, self.table(), self.notes)


@public
def compare(
    formula: str | Sequence[str] | Mapping[str, Any] | None = None,
    data: Any = None,
    **options: Unpack[Compared],
) -> Comparison:
    """Compare models by nested cross-validation: each is tuned again without each outer fold.

    For one formula, the default models are ols, ridge, lasso and elastic_net; group_lasso if a term
    has several columns; best_subset for up to 15 columns; and additive, if the rows are enough.
    Skewed, positive columns add log_predictors or log_response. This elastic net has one even mix,
    whereas `elastic_net` chooses among four. The mean alone is always there as a baseline.

    To compare your own candidates, give a dictionary of fits in place of the formula. Each is
    refitted and retuned as it was specified, on the rows that they share. A list of formulas
    makes a candidate of each, with each of the `models`, which by default is ols alone, or
    mixed for a formula with random effects.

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
    request, settings = split({"formula": formula, "data": data, **options})
    read = request.read
    if request.X is not None and isinstance(settings.test, np.ndarray):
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


def _own_fits(given: Mapping[str, Any], request: Request, settings: Settings) -> dict[str, Fit]:
    if not given or not all(isinstance(fit, Fit) for fit in given.values()):
        raise InferregError("The candidates must be fits, as in {'linear': ir.ols(...), ...}.")
    options = {**vars(request), "models": settings.models}
    for name in options.keys() - {"formula", "read", "names"}:
        if not is_default(name, options[name]):
            raise InferregError(f"Each candidate has its own {name}, so compare takes none.")
    return {str(name): fit for name, fit in given.items()}


def _of_one_formula(request: Request, settings: Settings) -> tuple[ComparisonRecord, list[Note]]:
    design = (dataset := Dataset.of(request, settings)).design
    if not dataset.by_cross_products:  # then each model is refitted as a user's candidate is
        names = [name for name in settings.models or default_models(dataset, ()) if name != MEAN]
        fits = {name: fit_model(name, dataset, settings) for name in names}
        record, said = compare_candidates(fits, replace(settings, folds=USUAL_FOLDS), request.read)
        return record, [*design.notes, *said]
    settings = replace(settings, unpenalized=nested_columns(design))
    curved, untried = ([], []) if settings.models else curved_candidates(dataset, settings.thorough)
    names = list(settings.models or [*default_models(dataset, nested_columns(design)), *curved])
    fits, missing = fit_together([name for name in names if name != MEAN], dataset, settings)
    repeated = DOUBTFUL_FIT | {"even_mix"}
    doubts = (note for fit in fits.values() for note in fit.notes if note.code in repeated)
    record, said = compare_fits(dataset, fits, settings, request.read)
    return record, [*design.notes, *missing, *untried, *dict.fromkeys(doubts), *said]


_FEW_SPARE_ROWS = 1  # with no more, the expected error of least squares is infinite


def _starved_folds(by_fold: FoldData, fits: Mapping[str, Fit]) -> list[Note]:
    """Least squares collapses as the rows run out, so a fold says little about the full fit."""
    trainings = (list(training) for training, _ in by_fold.folds.splits())
    fewest = min(int(by_fold.counts[training].sum()) for training in trainings)
    for name, fit in fits.items():
        if name in (MLE, OLS) and fewest - fit.effective_df <= _FEW_SPARE_ROWS:
            message = (
                f"A training fold has {count(fewest, 'row')} for {name}'s "
                f"{count(int(fit.effective_df), 'coefficient')}, so its held-out error is erratic "
                "and can far exceed that of the fit to all rows. Use fewer terms, or held-out data."
            )
            return [remark("folds_too_small", message)]
    return []


def _merged_folds(fits: Mapping[str, Fit]) -> list[Note]:
    names = [name for name, fit in fits.items() if getattr(fit.procedure, "inner_folds", 0)]
    message = (
        f"To save time, the comparison tunes {listing(MODELS[name].title for name in names)} on "
        f"{INNER_FOLDS} inner folds. {Remedy('thorough', True)} uses them all."
    )
    return [remark("work_reduced", message)] if names else []


def _as_fold_errors(folds: Folds, coefs: Array, block: Block) -> Block:
    """`coefs` is by model and split."""
    split = fold_of_rows(folds, block) - folds.tested[0]
    errors = np.full((len(block), len(coefs)), np.nan)
    for at in np.unique(split[split >= 0]):
        errors[split == at] = errors_of(coefs[:, at], block.take(np.flatnonzero(split == at)))
    return replace(block, x=errors)


def _own_errors(fit: Fit, base: float) -> tuple[Array, float]:
    """Of a model with other columns, on each row as it was held out.

    With a `base`, its response is the log of the others'. Each fit is then taken back with the
    smearing factor of its own training rows; and last comes the ratio of losses on the two scales.
    """
    by_fold, coefs, folds = fit.dataset.by_fold, fit.outer_coefs, fit.dataset.by_fold.folds
    trains = np.transpose([np.isin(range(folds.size), training) for training, _ in folds.splits()])

    def smeared(block: Block) -> Array:
        weights = trains[fold_of_rows(folds, block)] * block.weights[:, None]
        sizes = np.exp(np.minimum(errors_of(coefs, block) * base, 100))
        return np.array([np.sum(weights * sizes, axis=0), weights.sum(axis=0)])

    def held_out(block: Block) -> Array:
        errors = _as_fold_errors(folds, coefs[None], block).x[:, 0]
        split = np.maximum(fold_of_rows(folds, block) - folds.tested[0], 0)
        taken_back = rescaled(errors, block.response, base, factors[split])
        return np.array([taken_back, errors, block.weights])

    factors = np.divide(*fit.design.total(smeared)) if base else np.ones(len(coefs))
    held, as_fitted, w = np.hstack(list(by_fold.tested.map(held_out)))
    return held, np.nansum(w * held**2) / (np.nansum(w * as_fitted**2) or 1)


def _beside(more: Sequence[Array], block: Block) -> Block:
    return replace(block, x=np.column_stack([block.x, *(each[block.positions] for each in more)]))


def compare_fits(
    dataset: Dataset, fits: Mapping[str, Fit], settings: Settings, read: Any = None
) -> tuple[ComparisonRecord, list[Note]]:
    design, by_fold = dataset.design, dataset.by_fold
    own = {name: fit for name, fit in fits.items() if not fit.has_terms_of(dataset)}
    alike = {n: fit for n, fit in fits.items() if n not in own and (n != MLE or OLS not in fits)}
    fits, log_base = alike | own, design.encoding.response.node.log_base
    bases = {n: fit.design.encoding.response.node.log_base - log_base for n, fit in own.items()}
    mean, is_nested = MeanProcedure().fit(by_fold, by_fold.everything), settings.test is None
    coefs, apart = np.array([mean, *(fit.beta for fit in alike.values())]), []
    for name, fit in own.items():
        _, fitted, residuals = residuals_of(fit.design, fit.beta)
        apart.append(rescaled(residuals, fitted + residuals, bases[name], fit.smearing))
    training = design.transformed(lambda b: _beside(apart, replace(b, x=errors_of(coefs, b))))
    if is_nested:
        with by_fold.remembering():
            refits = [outer_fits(by_fold, MeanProcedure())]
            for fit in fits.values():
                announce(f"Cross-validating {fit.title}")
                refits.append(fit.outer_coefs)
            rows_of = {name: fit.dataset.by_fold for name, fit in fits.items()}
            loadings, said = training_variation(fits, rows_of, settings.thorough)
        of_own = [_own_errors(fit, bases[name]) for name, fit in own.items()]
        shared = np.array(refits[: len(coefs)])
        held_out = by_fold.tested.transformed(partial(_as_fold_errors, by_fold.folds, shared))
        held_out = held_out.transformed(partial(_beside, [held for held, _ in of_own]))
        if loadings is not None:
            loadings[len(coefs) :] *= np.array([ratio for _, ratio in of_own])[:, None]
        errors = Errors(held_out, training, by_fold.folds, loadings)
        notes = [*_starved_folds(by_fold, fits), *_merged_folds(fits), *said]
    else:
        groups, averages = dataset.absorbed_effects, bool(settings.unseen)
        rows, notes = scored_rows(design, groups, settings.test, read, averages)
        columns = [errors_of(coefs, rows)]
        for name, fit in own.items():
            encoding = replace(fit.design.encoding, response=design.encoding.response)
            unlogged = replace(fit.design, encoding=encoding)
            its, more = scored_rows(unlogged, fit.groups, settings.test, read, averages)
            found = errors_of(fit.beta[None], its)[:, 0]
            if bases[name]:
                found = its.response - fit.smearing * np.exp(np.minimum(its.response - found, 300))
            columns.append(pd.Series(found, its.rows).reindex(rows.rows).to_numpy())
            notes += more if len(its) < len(rows) else []
        held_out = replace(design.with_rows(replace(rows, x=np.column_stack(columns))), clusters=())
        errors = Errors(held_out, training)
    record, verdicts = scored({n: MODELS[n].title for n in fits}, errors, dataset.seed, log_base)
    baseline = "effects" if dataset.kept_in_training else MEAN
    record = replace(record, with_training=is_nested and not said, baseline=baseline)
    return record, list(dict.fromkeys([*by_fold.folds.notes, *notes, *verdicts]))
