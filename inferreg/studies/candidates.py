"""The user's own candidates, each refitted and retuned as it was specified, on shared folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array, power_of_two
from inferreg.catalogue import DOUBTFUL_FIT
from inferreg.data.design.blocks import Block
from inferreg.data.design.folds import Folds
from inferreg.data.design.held_out import scored_rows
from inferreg.errors import InferregError
from inferreg.formatting import count, listing, quoted
from inferreg.inference.covariance.scores import sum_by
from inferreg.models.base import Fitted, Resampling
from inferreg.models.fitting import fit_model
from inferreg.moments.products import pieces_of
from inferreg.notes import Note, remark
from inferreg.options.checks import texts
from inferreg.options.declared import INDICATOR, Request, Settings
from inferreg.options.remedies import Remedy
from inferreg.progress import announce, counted
from inferreg.registry import MEAN, MODELS, OLS
from inferreg.results.records import ComparisonRecord
from inferreg.studies.losses import Largest, errors_of, weighted_losses
from inferreg.studies.scoring import Losses, scored, verdict_notes
from inferreg.studies.shared_rows import Shared, SharedFolds, log_bases, shared_rows
from inferreg.studies.training import left_out_note, obstacle, training_loadings
from inferreg.tuning.absorbed import pieces_for
from inferreg.tuning.nested import MeanProcedure, outer_fits
from inferreg.tuning.pieces import Pieces


def fitted_candidates(
    formulas: Sequence[str], request: Request, settings: Settings, rules: Sequence[str] = ()
) -> dict[str, Fitted]:
    """Each formula under each model and rule, and named by whichever of those differ."""
    models, fits = [name for name in settings.models or [OLS] if name != MEAN], {}
    if not (formulas and models):
        raise InferregError("There is no candidate to compare with the mean.")
    for formula in dict.fromkeys(texts("The formulas", formulas)):
        resampling = Resampling.of(replace(request, formula=formula), settings)
        for model in models:
            own = rules if "rule" in MODELS[model].options else ()
            for rule in own or [settings.rule]:
                how = f"{model} ({rule})" if own else model
                parts = [how] if own or models[1:] or not formulas[1:] else []
                name = ": ".join([*parts, formula] if formulas[1:] else parts)
                fits[name] = fit_model(model, resampling, replace(settings, rule=rule))
    return fits


def _check(fits: Mapping[str, Fitted]) -> None:
    if MEAN in fits:
        raise InferregError(f"'{MEAN}' is the baseline's name. Give that candidate another.")
    for name, fit in fits.items():
        if fit.design.random:
            raise InferregError(
                f"'{name}' has random effects, so it cannot be compared by held-out error. Test "
                "two mixed models by their likelihood ratio."
            )
        if fit.resampling.imputations:
            raise InferregError(
                f"The imputations of '{name}' used every response, so no row can be held out. Fit "
                f"it with {Remedy('missing', INDICATOR)}."
            )


def _smearing(errors: Array, weights: Array, base: float) -> float:
    """Duan's (1983) factor, which takes the exponential of a fitted logarithm to a mean."""
    return float(np.average(np.exp(errors * base), weights=weights)) if base else 1.0


def _rescaled(errors: Array, y: Array, base: float, smearing: float) -> Array:
    """Errors in a logarithm, as errors in the column itself."""
    if not base:
        return errors
    return np.exp(y * base) * (1 - smearing * np.exp(np.minimum(-errors * base, 100)))


def _errors_by_fit(folds: Folds, coefs: Array, block: Block) -> tuple[Array, ...]:
    return errors_of(coefs, block), pieces_of(folds, block), block.response, block.weights


def _gathered(pieces: Pieces, coefs: Array, as_held_out: bool) -> list[Array]:
    rows = pieces.tested if as_held_out else pieces.design
    parts = rows.map(partial(_errors_by_fit, pieces.folds, coefs))
    return list(map(np.concatenate, zip(*parts, strict=True)))


def _held_out_errors(pieces: Pieces, fit: Fitted, base: float) -> Array:
    """NaN for a row that no fold holds out. A smearing factor comes from training rows alone."""
    errors, piece, y, w = _gathered(pieces, outer_fits(pieces, fit.procedure), True)
    found = np.full(len(y), np.nan)
    for own, (training, tested) in zip(errors.T, pieces.folds.splits(), strict=True):
        trained, held = np.isin(piece, training), piece == tested
        found[held] = _rescaled(own[held], y[held], base, _smearing(own[trained], w[trained], base))
    return found


@dataclass(frozen=True)
class _Refitted:
    """A candidate on the shared rows."""

    pieces: Pieces
    order: Array  # takes its rows to the shared order
    coef: Array
    smearing: float
    training: Array  # its errors, on the common scale

    @classmethod
    def of(cls, fit: Fitted, rows: Block, at: Array, folds: Folds, base: float) -> "_Refitted":
        design, coef = fit.design, fit.coef
        if len(rows) < design.n_obs:
            design = design.only(np.sort(rows.rows))
        pieces, order = pieces_for(design, folds), np.argsort(np.argsort(at))
        if design is not fit.design:
            coef = fit.procedure.fit(pieces, pieces.everything)
        errors, _, y, w = _gathered(pieces, coef[None], False)
        smearing = _smearing(errors[:, 0], w, base)
        return cls(pieces, order, coef, smearing, _rescaled(errors[:, 0], y, base, smearing)[order])


def _mean_errors(y: Array, w: Array, folds: SharedFolds) -> Array:
    errors = np.full(len(y), np.nan)
    for training, tested in folds.folds.splits():
        trained, held = np.isin(folds.pieces, training), folds.pieces == tested
        errors[held] = y[held] - np.average(y[trained], weights=w[trained])
    return errors


def _common(shared: Shared, bases: Mapping[str, float]) -> tuple[Block, list[Note]]:
    """The rows on the common scale. They have weights only if every candidate has the same."""
    name, first = next(iter(shared.rows.items()))
    y = np.exp(first.y * bases[name]) if bases[name] else first.y
    relative = [rows.weights / rows.weights.mean() for rows in shared.rows.values()]
    if all(np.allclose(own, relative[0], rtol=1e-9, atol=0) for own in relative):
        return replace(first, y=y), []
    message = "The candidates' weights differ, so in their errors every row counts once."
    return replace(first, y=y, w=None), [remark("compared_unweighted", message)]


def _on_test_rows(
    fits: Mapping[str, Fitted],
    refitted: Mapping[str, _Refitted],
    bases: Mapping[str, float],
    settings: Settings,
    read: Any,
) -> tuple[Block, Array, list[Note]]:
    own, notes = {}, []
    for name, fit in fits.items():
        own[name], said = scored_rows(fit.design, settings.test, read, bool(settings.unseen))
        notes += said
    shared, errors = Shared.of(own, {name: pd.Index(b.rows) for name, b in own.items()}), []
    for name, block in shared.rows.items():
        found = errors_of(refitted[name].coef[None], block)[:, 0]
        errors.append(_rescaled(found, block.response, bases[name], refitted[name].smearing))
    responses = {name: replace(block, y=block.response) for name, block in shared.rows.items()}
    return _common(replace(shared, rows=responses), bases)[0], np.transpose(errors), notes


def _training_variation(
    fits: Mapping[str, Fitted], refitted: Mapping[str, _Refitted], is_common: bool, thorough: bool
) -> tuple[Array, list[Note]]:
    why = next(filter(None, (obstacle(own.pieces, thorough) for own in refitted.values())), "")
    why = why or ("" if is_common else "the candidates differ in scale, weights or groups")
    loadings = np.zeros((len(fits) + 1, 0))
    if not why:
        # Its mean stands for the baseline, so it is best one with no offset in its response.
        designs = sorted(
            refitted.values(), key=lambda own: own.pieces.design.encoding.response.node.op == "-"
        )
        first = designs[0].pieces
        rows = (training_loadings(refitted[n].pieces, [fit.settled]) for n, fit in fits.items())
        loadings = np.vstack([training_loadings(first, [MeanProcedure()]), *rows])
    n = len(next(iter(refitted.values())).order)
    return np.nan_to_num(loadings), left_out_note(list(fits), loadings, why, fits.values(), n)


def _setting_notes(fits: Mapping[str, Fitted], n: int, bases: Mapping[str, float]) -> list[Note]:
    notes, more = (
        [],
        [f"'{name}' ({f.design.n_obs:,})" for name, f in fits.items() if f.design.n_obs > n],
    )
    if more:
        message = (
            f"Every candidate is fitted and scored on the {count(n, 'row')} that they all can use. "
            f"Alone, some use more: {listing(more)}."
        )
        note, most = (
            remark("compared_on_fewer_rows", message),
            max(f.design.n_obs for f in fits.values()),
        )
        notes.append(note if n < 0.9 * most else replace(note, severity="info"))
    if logged := [name for name, base in bases.items() if base]:
        column = fits[logged[0]].design.encoding.response.node.args[0].text
        message = (
            f"Errors are in units of '{column}'. The predictions of {quoted(logged)} are taken "
            "back from the logarithm, and multiplied by Duan's smearing factor to be means."
        )
        notes.append(remark("compared_unlogged", message))
    for name, fit in fits.items():
        doubts = (note for note in fit.notes if note.code in DOUBTFUL_FIT)
        notes += [replace(note, message=f"For '{name}': {note.message}") for note in doubts]
    return notes


def _refit(
    fits: Mapping[str, Fitted], shared: Shared, folds: SharedFolds, bases: Mapping[str, float]
) -> dict[str, _Refitted]:
    refitted = {}
    for name, fit in fits.items():
        rows, at = shared.rows[name], shared.positions[name]
        refitted[name] = _Refitted.of(fit, rows, at, folds.at(at), bases[name])
    return refitted


def _losses(
    rows: Block,
    errors: Array,
    clusters: Array | None,
    training: Array,
    unit: float,
    loadings: Array,
) -> Losses:
    losses = weighted_losses(errors, unit, rows)
    is_scored = losses[:, -1] > 0
    sums = losses[is_scored]
    sums = sums if clusters is None else sum_by(clusters[is_scored], sums)[1]
    totals = losses.sum(axis=0), sums.T @ sums, len(sums), int(is_scored.sum())
    return Losses(unit, *totals, Largest.of(rows.rows, losses), training, losses, errors, loadings)


def compare_candidates(
    fits: Mapping[str, Fitted], settings: Settings, read: Any = None
) -> tuple[ComparisonRecord, list[Note]]:
    """Among those that are tied, the one with the fewest effective df is recommended."""
    _check(fits)
    shared = shared_rows(fits)
    bases = log_bases(fits, {name: block.y for name, block in shared.rows.items()})
    (rows, unlike), folds = _common(shared, bases), SharedFolds.of(fits, shared, settings)
    notes = [*_setting_notes(fits, len(rows), bases), *unlike, *folds.folds.notes]
    refitted, mean = _refit(fits, shared, folds, bases), np.average(rows.y, weights=rows.weights)
    unit = power_of_two(np.abs(rows.y - mean).mean())
    training = np.column_stack([rows.y - mean, *(own.training for own in refitted.values())])
    training = weighted_losses(training, unit, rows).sum(axis=0)

    if is_nested := settings.test is None:
        columns = [_mean_errors(rows.y, rows.weights, folds)]
        for name, own in counted(list(refitted.items())):
            announce(f"Cross-validating {name}")
            columns.append(_held_out_errors(own.pieces, fits[name], bases[name])[own.order])
        differ = unlike or any(bases.values()) or any(f.design.absorbed for f in fits.values())
        loadings, said = _training_variation(fits, refitted, not differ, settings.thorough)
        losses = _losses(rows, np.column_stack(columns), folds.clusters, training, unit, loadings)
        method = f"nested cross-validation on {folds.folds.description}"
    else:
        rows, errors, said = _on_test_rows(fits, refitted, bases, settings, read)
        errors, loadings = np.column_stack([rows.y - mean, errors]), np.zeros((len(fits) + 1, 0))
        losses = _losses(rows, errors, None, training, unit, loadings)
        method = f"{count(len(rows), 'row')} of held-out data"

    efforts = {name: 1 + fit.effective_df for name, fit in fits.items()}
    used = folds.folds if is_nested else None
    record, more = scored([MEAN, *fits], losses, method, used, 0, efforts)
    notes += [*said, *more, *verdict_notes(record, {name: f"'{name}'" for name in fits})]
    return replace(record, with_training=is_nested and not said), list(dict.fromkeys(notes))
