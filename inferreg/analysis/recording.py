"""From fits and studies to their plain records."""

import hashlib
import math
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from inferreg.arrays import Array, row_squares
from inferreg.data.cells.zones import on_the_clock
from inferreg.data.design.blocks import Block
from inferreg.formatting import short
from inferreg.inference.conformal import HeldOut
from inferreg.inference.diagnostics.influence import row_table, variance_inflation
from inferreg.inference.effects.grids import Inputs
from inferreg.inference.predictor import Geometry
from inferreg.inference.tables import critical_value
from inferreg.models.base import Fit
from inferreg.models.dataset import Dataset
from inferreg.models.wald import WaldFit
from inferreg.notes import Diagnostic, Note, collected
from inferreg.options.declared import Settings
from inferreg.registry import LOG_RESPONSE
from inferreg.results import records as r
from inferreg.results.records import Distribution, rows_of
from inferreg.results.statements import Estimate
from inferreg.results.studies import Coverage, Example, Predictions
from inferreg.solvers.least_squares import least_squares
from inferreg.solvers.problem import Scaling
from inferreg.tuning.fold_data import FoldData

PLOTTED_ROWS = 2_000
_LISTED_VARIABLES = 200
# Where there is a note of the first code, one of the second would only repeat it.
_SAID_BY = {
    "grouped_residuals": "serial_correlation",
    "too_few_lags": "serial_correlation",
    "term_within_cluster": "no_test",
    "leverage_one": "no_test",
}
_OTHER_ROWS = ("other_estimate", "other_low", "other_high")  # a later step may fill them in


def _block_digest(block: Block) -> bytes:
    return hashlib.sha256(np.column_stack([block.x, block.y, block.weights]).tobytes("C")).digest()


def _variable(inputs: Inputs, name: str) -> r.Variable:
    """Its typical value is the commonest label, or the median."""
    item, values, factor = inputs.item(name), inputs.sample.values[name], inputs.labelled(name)
    if not inputs.is_categorical(name):
        low, high = (on_the_clock(days, item.zone) for days in (item.low, item.high))
        median = float(np.median(values))
        if item.kind == "date":
            return r.Variable(name, item.kind, inputs.show(name, median), low, high)
        return r.Variable(name, item.kind, short(median, 5), low, high, median=median)
    levels = factor.levels if factor else [inputs.show(name, v) for v in sorted(set(values))]
    reference = "" if factor and factor.summed else levels[0]
    typical = inputs.show(name, pd.Series(values).mode()[0])
    counts = {}
    if item.kind == "boolean" and not factor:
        true = int(sum(inputs.map([name], lambda rows: float(rows.numbers(name).sum()))))
        counts = {"False": inputs.design.n_obs - true, "True": true}
    size = len(levels)
    return r.Variable(name, "categorical", typical, levels=size, reference=reference, counts=counts)


def _distribution(values: Array) -> Distribution:
    quantiles = np.quantile(values, np.linspace(0, 1, 5))
    low, high, bins = quantiles[0], quantiles[-1], min(math.isqrt(len(values)) + 3, 30)
    edges = np.linspace(low, high, bins + 1)
    if not np.any(values % 1):  # each bar then holds as many whole numbers as the next
        width = math.ceil((high - low + 1) / bins)
        edges = low - 0.5 + width * np.arange(math.ceil((high - low + 1) / width) + 1.0)
    counts = np.histogram(values, edges)[0]
    return Distribution(quantiles, values.mean(), values.std(ddof=1), edges, counts)


def column_deviations(by_fold: FoldData) -> Array:
    if not by_fold.design.width:
        return np.zeros(0)
    return by_fold.problem(by_fold.everything, Scaling()).deviation


def data_record(
    dataset: Dataset, deviations: Array, labels: dict[str, str], balance: list[r.Balance]
) -> r.Data:
    design, inputs = dataset.design, dataset.inputs
    origin, response = design.origin, design.encoding.response.node
    sample = design.working_sample(dataset.seed)[0]
    listed = [name for name in inputs.factors if not inputs.item(name).marks]
    base = response.log_base
    if of_files := origin.lookup and origin.lookup.source.digest:
        digest = of_files()
    else:
        digest = hashlib.sha256(b"".join(design.as_read.map(_block_digest))).hexdigest()
    return r.Data(
        label=origin.label,
        rows_read=origin.rows_read,
        rows_used=design.n_obs,
        rows_sampled=len(sample),
        dropped=list(origin.dropped),
        sha256=digest,
        hashed="file" if of_files else "values",
        weights=design.weights,
        counts=origin.counts,
        clusters=[way.name for way in design.clusters],
        variables=[_variable(inputs, name) for name in listed[:_LISTED_VARIABLES]],
        deviations=deviations,
        response_median=float(np.median(sample.response)),
        logged=r.Logged.of(response),
        notes=list(dict.fromkeys(design.notes)),
        labels=labels,
        is_binary=design.is_binary,
        time=design.time.grouping.name if design.time else "",
        missing=origin.missing,
        filled_rows=origin.filled.rows if origin.filled else 0,
        filled_by_column=origin.filled.by_column if origin.filled else {},
        balance=balance,
        response=_distribution(sample.response),
        unlogged=_distribution(np.exp(sample.response * base)) if base else None,
    )


def linear_record(
    fit: WaldFit, declared: WaldFit, verdicts: list[Diagnostic], settings: Settings
) -> tuple[r.Linear, list[Note]]:
    """`declared` has the errors that were asked for, and sigma has no robust one."""
    estimates, least, level = fit.estimates, fit.estimates.fit, settings.level
    with collected() as notes:
        asked = [fit.test(text, level) for text in settings.hypothesis]
        of_sigma = {text for text in settings.derive if re.search(r"\bsigma\b", str(text))}
        asked += [(declared if x in of_sigma else fit).derive(x, level) for x in settings.derive]
    with collected() as untested:  # a finding says so itself, where the term is of interest
        anova = fit.anova()
    notes += [replace(note, severity="info") for note in untested]
    wald = fit.overall
    linear = r.Linear(
        model=fit.dataset.unpenalized_model,
        covariance=estimates.covariance.label,
        rank=len(estimates.shown),
        df_resid=round(least.df_resid),
        r_squared=estimates.r_squared,
        adj_r_squared=estimates.adj_r_squared,
        centred=bool(least.spans_constant),
        normal_coverage=estimates.normal_coverage(level),
        aliased=estimates.aliased,
        overall=r.TermTest("overall", wald.df_num, wald.statistic, wald.df_den, wald.p_value),
        anova=rows_of(r.TermTest, anova.assign(vif=variance_inflation(estimates.examined))),
        requested=[row for table in asked for row in rows_of(Estimate, table)],
        geometry=Geometry.of(estimates),
    )
    if not least.rss:
        return linear, notes
    linear = replace(linear, diagnostics=verdicts, residuals=residuals_record(fit))
    if "sensitivity" not in fit.dataset.lacks:
        view = fit.views
        table = view.table(level).assign(**dict.fromkeys(_OTHER_ROWS, np.nan))
        robust, small_sample = view.robust.label, view.small_sample.label
        linear = replace(
            linear,
            sensitivity=rows_of(r.SensitivityRow, table),
            robust=robust,
            small_sample=small_sample if small_sample != robust else "",
            trimmed_rows=(view.trimmed_rows + 1).tolist(),
        )
    notes = [*(note for verdict in verdicts for note in verdict.notes()), *notes]
    said = {_SAID_BY[note.code] for note in (*fit.notes, *notes) if note.code in _SAID_BY}
    return linear, [note for note in notes if note.code not in said]


def with_likelihood_ratio(linear: r.Linear, fit: WaldFit, smaller: WaldFit) -> r.Linear:
    """The statistic is the likelihood ratio's; the p-value is any exact F test's."""
    row = (table := fit.likelihood_ratio(smaller)).iloc[0]
    formula = smaller.design.origin.formula
    test = r.TermTest(formula, int(row["df"]), row["statistic"], np.nan, row["p_value"])
    if "p_exact" in row:
        test = replace(test, df_resid=linear.df_resid, p_value=row["p_exact"])
        return replace(linear, against=test)
    method = "By {method} The p-value is from {distribution}".format(**table.attrs)
    return replace(linear, against=test, against_method=method)


def thinned(size: int, seed: int, most: int = PLOTTED_ROWS) -> Array:
    """Positions of at most `most` of `size` rows."""
    return np.sort(np.random.default_rng(seed).permutation(size)[:most])


def residuals_record(fit: WaldFit) -> r.Residuals:
    estimates, seed = fit.estimates.examined, fit.dataset.seed
    sample = estimates.design.working_sample(seed)[0]
    influential = fit.residual_tests.influential.block
    sample = sample.take(thinned(len(sample), seed))
    missed = influential.take(np.flatnonzero(~np.isin(influential.rows, sample.rows)))
    table = row_table(estimates.fit, Block.join([sample, missed]))
    columns = ("fitted", "residual", "standardized_residual", "leverage", "cooks_distance")
    figures = (table[name].to_numpy() for name in columns)
    return r.Residuals(len(sample), table.index.to_numpy() + 1, *figures)


def _classical_margins(fit: WaldFit, level: float) -> Array:
    held, by_fold = fit.held_out, fit.dataset.by_fold
    margins, ridge = np.full(len(held.block), np.nan), fit.estimates.fit.ridge
    for split, (training, _) in enumerate(by_fold.folds.splits()):
        sums, tested = partial(by_fold.moments, training), held.split == split
        least = least_squares(sums, fit.design.encoding.intercept, np.inf, ridge=ridge)
        if least.df_resid > 0:
            shifted = held.block.x[tested] - least.shift[1:-1]
            reach = row_squares(shifted @ least.basis[1:] + least.basis[0])
            variance = least.rss / least.df_resid * (reach + 1 / held.block.weights[tested])
            margins[tested] = critical_value(level, least.df_resid) * np.sqrt(variance)
    return margins


def _conformal_margins(held: HeldOut, level: float, scaled: bool) -> Array:
    """Each fold is judged by the scores of the others."""
    scale = np.ones(len(held.block))
    for split in np.unique(held.split) if scaled else ():
        tested = held.split == split
        scale[tested] = held.members[split].noise.at(held.block.x[tested], held.prediction[tested])
    scores, margins = held.sizes / scale, np.full(len(scale), np.inf)
    for split in np.unique(held.split):
        others = np.sort(scores[held.split != split])
        if (rank := math.ceil(level * (len(others) + 1))) <= len(others):
            margins[held.split == split] = others[rank - 1]
    return margins * scale / np.sqrt(held.block.weights)


def _shown(fit: Fit, margins: Array) -> Array:
    """Held-out rows on the formula's scale: the response, its prediction, and the two ends."""
    y, centre = fit.held_out.block.response, fit.held_out.predicted
    found = np.array([y, centre, centre - margins, centre + margins])
    if fit.name != LOG_RESPONSE:
        return found
    return np.asarray(np.exp(np.minimum(found, 300)) * np.c_[[1, fit.smearing, 1, 1]])


def _coverage(kind: str, fit: Fit, margins: Array, level: float) -> list[Coverage]:
    if not np.isfinite(margins).all():
        return []
    y, centre, low, high = _shown(fit, margins)
    misses = np.maximum(np.maximum(low - y, y - high), 0)
    fifths = np.array_split(misses[np.argsort(centre, kind="stable")] == 0, 5)
    shares, score = np.array([p.mean() for p in fifths]), high - low + 2 * misses / (1 - level)
    figures = np.mean(misses == 0), shares, float(np.median(high - low)), score.mean()
    return [Coverage(kind, fit.name, *figures)]


def held_out_predictions(fit: Fit, linear: WaldFit | None, level: float) -> Predictions:
    held, coverage = fit.held_out, []
    if linear and not linear.groups:  # whose effects are not kept for each fold
        coverage += _coverage("observation", linear, _classical_margins(linear, level), level)
    for kind in ("conformal", "conformal_scaled"):
        margins = _conformal_margins(held, level, kind != "conformal")
        coverage += _coverage(kind, fit, margins, level)
    y, centre, *_ = rows = _shown(fit, margins)
    at = np.argsort(centre, kind="stable")[np.arange(1, 10, 2) * len(y) // 10]
    examples = [Example(held.block.rows[i] + 1, *rows[:, i]) for i in at]
    shown = thinned(len(y), fit.dataset.seed)
    return Predictions(fit.name, len(y), coverage, examples, y[shown], centre[shown])
