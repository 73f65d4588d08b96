"""The user's own candidates, each refitted and retuned as it was specified, on shared folds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, cast

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.catalogue import DOUBTFUL_FIT
from inferreg.data.design.blocks import Block, Design, Grouping, offsets
from inferreg.data.design.folds import Folds, make_folds
from inferreg.data.design.group_effects import GroupEffects
from inferreg.data.design.grouping import renumbered
from inferreg.data.design.new_rows import scored_rows
from inferreg.data.design.request import Pairing
from inferreg.formatting import count, listing, quoted
from inferreg.inference.estimates import less_groups
from inferreg.models.base import Fit
from inferreg.models.dataset import Dataset
from inferreg.models.fitting import fit_model
from inferreg.models.wald import WaldFit
from inferreg.moments.products import fold_of_rows
from inferreg.notes import InferregError, Note, Remedy, remark
from inferreg.options.checks import texts
from inferreg.options.declared import ForwardFolds, GivenFolds, Request, Settings, UsualFolds
from inferreg.progress import announce
from inferreg.registry import MEAN, MODELS
from inferreg.results.studies import ComparisonRecord
from inferreg.studies.scoring import Errors, errors_of, rescaled, scored, training_variation
from inferreg.tuning.fold_data import FoldData, fold_data
from inferreg.tuning.validation import outer_fits

Fits = Mapping[str, Fit]
Bases = Mapping[str, float]  # see `log_bases`
Shared = dict[str, Block]  # for each candidate, its shared rows in one order
_FEWEST_ROWS = 8


def _without_columns(block: Block) -> Block:
    return Block(block.x[:, :0], block.response, block.w, block.rows, block.groups, block.start)


def _rows_of(fit: Fit) -> Block:
    """The formula's left side, the weights and the groups of every row that has a response."""
    design = fit.design
    rows = design.sparse.rest if design.sparse else design.transformed(_without_columns).gather()
    has_response = ~np.isin(rows.rows, fit.dataset.incomplete_rows(of_response=True))
    return replace(rows, y=rows.y + offsets(design)).take(np.flatnonzero(has_response))


def in_common(blocks: Mapping[str, Block], labels: Mapping[str, pd.Index]) -> Shared:
    common = reduce(lambda a, b: a.intersection(b, sort=False), labels.values())
    if len(common) < _FEWEST_ROWS:
        rows = count(len(common), "row")
        raise InferregError(f"The candidates share {rows}, too few to compare them on.")
    return {name: blocks[name].take(labels[name].get_indexer(common)) for name in blocks}


def shared_rows(fits: Fits) -> Shared:
    """Rows are matched by a DataFrame's index if that tells them apart, and else by position."""
    blocks = {name: _rows_of(fit) for name, fit in fits.items()}
    labels = {name: fit.design.labels(blocks[name].rows) for name, fit in fits.items()}
    is_labelled = all(f.design.origin.index is not None for f in fits.values())
    if not (is_labelled and all(index.is_unique for index in labels.values())):
        if len({fit.design.origin.rows_read for fit in fits.values()}) > 1:
            raise InferregError(
                "The candidates were fitted to data of different lengths, whose rows cannot be "
                "matched. Fit them all to one table."
            )
        labels = {name: pd.Index(block.rows) for name, block in blocks.items()}
    return in_common(blocks, labels)


def require_every_level(fit: Fit, name: str) -> None:
    """Of a candidate that would be refitted without some of its rows."""
    if fit.dataset.kept_in_training:
        fault = f"{name} has absorbed effects, and rows that another candidate cannot use."
        raise InferregError(f"{fault} Fit them all to the rows that are complete for every one.")


def log_bases(fits: Fits, responses: Mapping[str, Array]) -> dict[str, float]:
    """What takes each candidate's response to the scale of them all: a log's base, or 0."""

    def agree(bases: Bases) -> bool:
        values = [np.exp(y * bases[n]) if bases[n] else y for n, y in responses.items()]
        slack = 1e-9 * np.ptp(values[0])
        return all(np.allclose(values[0], other, rtol=1e-9, atol=slack) for other in values[1:])

    logs = {name: fit.design.encoding.response.node.log_base for name, fit in fits.items()}
    for bases in (dict.fromkeys(fits, 0.0), logs):
        if agree(bases):
            return bases
    if len(labels := {fit.design.encoding.response.label for fit in fits.values()}) == 1:
        raise InferregError(
            f"The candidates' values of {quoted(labels)} differ in the same rows, so they were not "
            "fitted to the same data. Fit them all to one table."
        )
    raise InferregError(
        f"The candidates have different responses, {quoted(sorted(labels))}, so their errors are "
        "not on one scale. A column can be compared with its log(), but with nothing else."
    )


def _leader(fits: Fits) -> str:
    """The candidate that says most of how rows may be held out."""

    def says(name: str) -> tuple[int, bool, bool, int]:
        dataset, design = fits[name].dataset, fits[name].design
        is_forward = isinstance(dataset.folds, ForwardFolds)
        return len(dataset.kept_in_training), bool(design.folds), is_forward, len(design.clusters)

    leader = max(fits, key=says)
    if fits[leader].dataset.kept_in_training:  # its folds must hold a shared row of each level
        leader = min((n for n in fits if says(n) == says(leader)), key=lambda n: fits[n].n_obs)
    kept = fits[leader].dataset.kept_in_training
    if any(fit.dataset.kept_in_training - kept for fit in fits.values()):
        raise InferregError("The candidates absorb different groups, so no folds suit them all.")
    return leader


def _fold_labels(design: Design, rows: Array, given: object) -> Any:
    """A column of the candidate's data, or a label for each row of that."""
    origin = design.origin
    if not isinstance(given, str):
        if len(labels := Pairing(origin.index).paired("folds", given)) != origin.rows_read:
            rows_read = f"{origin.rows_read:,} rows"
            raise InferregError(f"folds has {len(labels):,} values, but the data has {rows_read}.")
        return labels[rows]
    for table in (read(rows) for read in (origin.other_groups, origin.inputs) if read):
        if given in table:
            return table[given]
    remedy = "Give the labels themselves."
    raise InferregError(f"folds names '{given}', which cannot be found. {remedy}")


def _with_given_folds(design: Design, block: Block, given: GivenFolds) -> tuple[Design, Block]:
    if design.folds and isinstance(given.labels, str) and design.folds.name == given.labels:
        return design, block
    codes, distinct = pd.Series(_fold_labels(design, block.rows, given.labels)).factorize(True)
    if np.any(codes < 0):
        raise InferregError("folds has no label for some of the rows that the candidates share.")
    folds = Grouping("(folds)", len(distinct), block.groups.shape[1])
    block = replace(block, groups=np.column_stack([block.groups, codes]))
    return replace(design.with_rows(block), folds=folds), block


@dataclass(frozen=True)
class SharedFolds:
    folds: Folds
    numbers: Array  # the fold of each shared row
    clustered: str  # the candidate whose clusters are scored whole, if any has them

    @classmethod
    def of(cls, fits: Fits, shared: Shared, settings: Settings) -> "SharedFolds":
        """Those of the leading candidate, unless `settings` gives others."""
        leader = _leader(fits)
        for name, fit in fits.items():
            if fit.n_obs > len(shared[name]) and (name == leader or fit.dataset.by_cross_products):
                require_every_level(fit, f"'{name}'")
        dataset, order = fits[leader].dataset, np.argsort(shared[leader].rows)
        design, block = dataset.design, shared[leader].take(order)
        if len(block) < design.n_obs:
            design = renumbered(design, block)
            block = design.gather()
        asked, seed = settings.folds, settings.seed if "seed" in settings.given else dataset.seed
        if isinstance(asked, GivenFolds):
            design, block = _with_given_folds(design, block, asked)
        elif not isinstance(asked, UsualFolds):
            design = replace(design, folds=None)
        folds = make_folds(design, dataset.folds if isinstance(asked, UsualFolds) else asked, seed)
        fold_of = fold_of_rows(folds, block)[np.argsort(order)]
        if len(np.unique(fold_of)) < folds.size:
            raise InferregError("One of the folds has none of the rows that the candidates share.")
        clustered = next((name for name in (leader, *fits) if fits[name].design.clusters), "")
        return cls(folds, fold_of, clustered)

    def held_out(self, errors: Array) -> Array:
        """From a column for each split, each row's error in the split that tests it, if any."""
        split = self.numbers - self.folds.tested[0]
        return np.where(split >= 0, errors[np.arange(len(split)), np.maximum(split, 0)], np.nan)

    def at(self, positions: Array) -> Folds:
        """For a design of the shared rows, which has them in the order of these positions."""
        numbers = self.numbers[np.argsort(positions)]
        return replace(self.folds, fold_of=lambda at, _: numbers[at])


def fitted_candidates(
    formulas: Sequence[str], request: Request, settings: Settings, rules: Sequence[str] = ()
) -> dict[str, Fit]:
    """Each formula under each model and rule, and named by whichever of those differ."""
    named, fits = [name for name in settings.models or () if name != MEAN], {}
    if not formulas or (settings.models and not named):
        raise InferregError("There is no candidate to compare with the mean.")
    for formula in dict.fromkeys(texts("The formulas", formulas)):
        dataset = Dataset.of(replace(request, formula=formula), settings)
        for model in (models := named or [dataset.unpenalized_model]):
            its_rules = rules if "rule" in MODELS[model].options else ()
            for rule in its_rules or [settings.rule]:
                how = f"{model} ({rule})" if its_rules else model
                parts = [how] if its_rules or models[1:] or not formulas[1:] else []
                name = ": ".join([*parts, formula] if formulas[1:] else parts)
                its_settings = replace(settings.for_models([model]), rule=rule)
                fits[name] = fit_model(model, dataset, its_settings)
    return fits


@dataclass(frozen=True)
class _Refits:
    """A candidate fitted again: without each fold, and last, to all the shared rows."""

    errors: Array  # a column for each of those fits
    beta: Array  # of the last
    groups: GroupEffects | None
    by_fold: FoldData | None = None
    smearing: float = 1.0

    @classmethod
    def by_cross_products(cls, fit: Fit, rows: Array, folds: Folds, nested: bool) -> "_Refits":
        is_whole = len(rows) == fit.n_obs
        by_fold = fold_data(fit.design if is_whole else fit.design.only(rows), folds)
        beta = fit.beta if is_whole else fit.procedure.fit(by_fold, by_fold.everything)
        parts = [by_fold.design.map(partial(errors_of, beta[None]))]
        if nested:
            coefs = outer_fits(by_fold, fit.procedure)
            parts.insert(0, by_fold.tested.map(partial(errors_of, coefs)))
        return cls(np.hstack([np.vstack(list(part)) for part in parts]), beta, fit.groups, by_fold)

    @classmethod
    def by_rows(cls, fit: WaldFit, rows: Array, trainings: Iterable[Array]) -> "_Refits":
        """Variances are found, and gaps imputed, from each set of training rows alone."""
        block, columns = fit.design.as_read.only(rows).gather(), []
        for training in trainings:
            (beta, groups), left = fit.refitted(training), block
            if groups:
                within = less_groups(fit.design, groups, block)
                left = replace(block, x=within.x, y=block.y - within.taken)
            columns.append(errors_of(beta[None], left))
        errors = np.hstack(columns)
        errors[np.isin(rows, fit.dataset.incomplete_rows())] = np.nan
        return cls(errors, beta, groups)


def _spare_rows(fit: Fit, rows: Array, folds: Folds) -> Array:
    """Incomplete rows that only imputation can use. They train every fit, if rows are unrelated."""
    incomplete = fit.dataset.incomplete_rows()
    are_unrelated = folds.random and not folds.whole_clusters
    return incomplete[~np.isin(incomplete, rows) & are_unrelated]


def _refitted(fit: Fit, block: Block, folds: SharedFolds, masks: Array, base: float) -> _Refits:
    """To each of these sets of rows. Its errors are on the common scale, in the shared order."""
    rows = np.sort(block.rows)
    if fit.dataset.by_cross_products:
        refits = _Refits.by_cross_products(fit, rows, folds.at(block.rows), nested=len(masks) > 1)
    else:
        if not len(spare := _spare_rows(fit, rows, folds.folds)) and len(rows) < fit.n_obs:
            require_every_level(fit, "It")
        trainings = (np.union1d(block.rows[mask], spare) for mask in masks)
        refits = _Refits.by_rows(cast(WaldFit, fit), rows, trainings)
    errors = refits.errors[np.searchsorted(rows, block.rows)]
    if not base:
        return replace(refits, errors=errors)
    # Duan's (1983) factor takes the exponential of a fitted logarithm to a mean.
    used = masks.T & ~np.isnan(errors)
    factors = np.average(np.exp(np.where(used, errors, 0) * base), 0, used * block.weights[:, None])
    errors = rescaled(errors, block.y[:, None], base, factors)
    return replace(refits, errors=errors, smearing=factors[-1])


def _common(shared: Shared, bases: Bases) -> tuple[Block, list[Note]]:
    """The rows on the common scale. They have weights only if every candidate has the same."""
    name, first = next(iter(shared.items()))
    y = np.exp(first.y * bases[name]) if bases[name] else first.y
    relative = [rows.weights / rows.weights.mean() for rows in shared.values()]
    if all(np.allclose(weights, relative[0], rtol=1e-9, atol=0) for weights in relative):
        return replace(first, y=y), []
    message = "The candidates' weights differ, so in their errors every row counts once."
    return replace(first, y=y, w=None), [remark("compared_unweighted", message)]


def _on_test_rows(
    fits: Fits, candidates: Mapping[str, _Refits], bases: Bases, settings: Settings, read: Any
) -> tuple[Block, list[Array], list[Note]]:
    blocks, notes = {}, []
    for name, fit in fits.items():
        groups, averages = candidates[name].groups, bool(settings.unseen)
        blocks[name], said = scored_rows(fit.design, groups, settings.test, read, averages)
        notes += said
    shared, errors = in_common(blocks, {name: pd.Index(b.rows) for name, b in blocks.items()}), []
    for name, block in shared.items():
        found = errors_of(candidates[name].beta[None], block)[:, 0]
        errors.append(rescaled(found, block.response, bases[name], candidates[name].smearing))
    responses = {name: replace(block, y=block.response) for name, block in shared.items()}
    return _common(responses, bases)[0], errors, notes


def _setting_notes(fits: Fits, shared: Shared, folds: Folds, bases: Bases) -> list[Note]:
    notes, n = [], len(next(iter(shared.values())))
    used = {name: n + len(_spare_rows(f, shared[name].rows, folds)) for name, f in fits.items()}
    more = [f"'{name}' ({fit.n_obs:,})" for name, fit in fits.items() if fit.n_obs > used[name]]
    if pooled := [name for name, fit in fits.items() if len(fit.dataset.incomplete_rows())]:
        also = [f"'{name}' ({used[name] - n:,})" for name in pooled if used[name] > n]
        message = (
            f"For {quoted(pooled)}, gaps are imputed again within each training set. An imputed "
            "fit predicts only complete rows, so only those are scored."
        )
        if also:
            message += f" Incomplete rows that are not shared also train {listing(also)}."
        notes.append(remark("compared_imputed", message))
    modelled = [n for n, fit in fits.items() if fit.groups and not fit.dataset.kept_in_training]
    if modelled and folds.random and not (folds.whole_clusters or folds.anchored):
        message = (
            f"Rows of a group that is in the training set are predicted with its effects by "
            f"{quoted(modelled)}. To judge predictions for new groups, give folds that hold out "
            f"whole groups, with {Remedy('folds')}."
        )
        notes.append(remark("compared_within_groups", message))
    if more:
        message = (
            f"Every candidate is fitted and scored on the {count(n, 'row')} that they all can use. "
            f"Alone, some use more: {listing(more)}."
        )
        note, most = remark("compared_on_fewer_rows", message), max(f.n_obs for f in fits.values())
        notes.append(note if n < 0.9 * most else replace(note, severity="info"))
    if logged := [name for name, base in bases.items() if base]:
        column = fits[logged[0]].design.encoding.response.node.args[0].text
        message = (
            f"Errors are in units of '{column}'. The predictions of {quoted(logged)} are taken "
            "back from the logarithm, and multiplied by Duan's smearing factor to be means."
        )
        notes.append(remark("compared_unlogged", message, [column]))
    for name, fit in fits.items():
        doubts = (note for note in fit.notes if note.code in DOUBTFUL_FIT)
        notes += [replace(note, message=f"For '{name}': {note.message}") for note in doubts]
    return notes


def compare_candidates(
    fits: Fits, settings: Settings, read: Any = None
) -> tuple[ComparisonRecord, list[Note]]:
    """Among those that are tied, the one with the fewest effective df is recommended."""
    if MEAN in fits:
        raise InferregError(f"'{MEAN}' is the baseline's name. Give that candidate another.")
    shared, is_nested = shared_rows(fits), settings.test is None
    bases = log_bases(fits, {name: block.y for name, block in shared.items()})
    (rows, unlike), folds = _common(shared, bases), SharedFolds.of(fits, shared, settings)
    notes = [*_setting_notes(fits, shared, folds.folds, bases), *unlike, *folds.folds.notes]
    trainings = [training for training, _ in folds.folds.splits() if is_nested]
    masks = np.array([np.isin(folds.numbers, t) for t in (*trainings, range(folds.folds.size))])
    candidates, means = {}, [np.average(rows.y[mask], weights=rows.weights[mask]) for mask in masks]
    for name, fit in fits.items():
        announce(f"Cross-validating {name}")
        try:
            candidates[name] = _refitted(fit, shared[name], folds, masks, bases[name])
        except InferregError as error:
            message = f"'{name}' cannot be refitted to its training rows. {error}"
            raise InferregError(message) from None

    def design_of(block: Block, errors: list[Array], clustered: Fit | None = None) -> Design:
        design = (clustered or next(iter(fits.values()))).design
        block = replace(block, x=np.column_stack(errors))
        return replace(design.with_rows(block), clusters=design.clusters if clustered else ())

    by_model = [rows.y[:, None] - means, *(refits.errors for refits in candidates.values())]
    training = design_of(rows, [errors[:, -1] for errors in by_model])
    if is_nested:
        by_fold = {name: refits.by_fold for name, refits in candidates.items() if refits.by_fold}
        differ = unlike or any(bases.values()) or any(fit.groups for fit in fits.values())
        why = "the candidates differ in scale, weights or groups" if differ else ""
        why = why if len(by_fold) == len(fits) else "measuring it would take too many refits"
        loadings, said = training_variation(fits, by_fold, settings.thorough, why)
        if name := folds.clustered:
            rows = replace(rows, groups=shared[name].groups)
        held_out = design_of(rows, list(map(folds.held_out, by_model)), fits.get(name))
        errors = Errors(held_out, training, folds.folds, loadings)
    else:
        rows, held, said = _on_test_rows(fits, candidates, bases, settings, read)
        errors = Errors(design_of(rows, [rows.y - means[-1], *held]), training)
    titles = {name: f"'{name}'" for name in fits}
    efforts = {name: 1 + fit.effective_df for name, fit in fits.items()}
    record, verdicts = scored(titles, errors, settings.seed, efforts=efforts)
    notes = list(dict.fromkeys([*notes, *said, *verdicts]))
    return replace(record, with_training=is_nested and not said), notes
