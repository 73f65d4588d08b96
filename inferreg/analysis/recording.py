"""From fits and studies to their plain records."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from inferreg.analysis.conversion import saved_geometry
from inferreg.arrays import Array
from inferreg.data.cells.zones import on_the_clock
from inferreg.data.design.blocks import Block, Design
from inferreg.data.design.inputs import InputRows
from inferreg.formatting import short
from inferreg.inference import expressions
from inferreg.inference.diagnostics.influence import row_table, variance_inflation
from inferreg.inference.diagnostics.verdicts import Diagnostic
from inferreg.inference.effects.columns import Inputs
from inferreg.inference.likelihood import normal_coverage
from inferreg.inference.prediction.predictor import Geometry
from inferreg.inference.regression import Regression
from inferreg.inference.selection.full_model import (
    Asked,
    debiased_table,
    double_selection_table,
    exact_table,
)
from inferreg.inference.selection.stating import Stated
from inferreg.models.base import Fitted, Resampling
from inferreg.models.imputed import ImputedModel
from inferreg.models.linear import LeastSquaresModel
from inferreg.models.wald import WaldModel
from inferreg.notes import Note
from inferreg.options.declared import Settings
from inferreg.results import records as r
from inferreg.results.building import rows_of, saved_notes
from inferreg.results.rows import Distribution
from inferreg.results.statements import Estimate
from inferreg.solvers.problem import Scaling
from inferreg.studies.audit.coverage import Audit
from inferreg.tuning.pieces import Pieces

PLOTTED_ROWS = 2_000
_LISTED_VARIABLES = 200
_OTHER_ROWS = ("other_estimate", "other_low", "other_high")  # a later step may fill them in


def _block_digest(block: Block) -> bytes:
    return hashlib.sha256(np.column_stack([block.x, block.y, block.weights]).tobytes("C")).digest()


def _total(name: str, rows: InputRows) -> float:
    return float(rows.numbers(name).sum())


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
        true = int(sum(inputs.map([name], partial(_total, name))))
        counts = {"False": inputs.design.n_obs - true, "True": true}
    return r.Variable(
        name, "categorical", typical, levels=len(levels), reference=reference, counts=counts
    )


def _distribution(values: Array) -> Distribution:
    quantiles = np.quantile(values, np.linspace(0, 1, 5))
    low, high, bins = quantiles[0], quantiles[-1], min(math.isqrt(len(values)) + 3, 30)
    edges = np.linspace(low, high, bins + 1)
    if not np.any(values % 1):  # each bar then holds as many whole numbers as the next
        width = math.ceil((high - low + 1) / bins)
        edges = low - 0.5 + width * np.arange(math.ceil((high - low + 1) / width) + 1.0)
    counts = np.histogram(values, edges)[0]
    return Distribution(quantiles, values.mean(), values.std(ddof=1), edges, counts)


def column_deviations(pieces: Pieces) -> Array:
    if not pieces.design.width:
        return np.zeros(0)
    return pieces.problem(pieces.everything, Scaling()).deviation


def logged(design: Design) -> r.Logged | None:
    response = design.encoding.response.node
    return r.Logged(response.args[0].text, response.log_base) if response.log_base else None


def data_record(
    resampling: Resampling, deviations: Array, labels: dict[str, str], balance: list[r.Balance]
) -> r.Data:
    design, inputs = resampling.design, resampling.inputs
    origin, response = design.origin, design.encoding.response.node
    sample = design.working_sample(resampling.seed)[0]
    listed = [name for name in inputs.factors if not inputs.item(name).marks]
    base = response.log_base
    rows = design.within.raw if design.within else design
    digest = (
        origin.digest()
        if origin.digest
        else hashlib.sha256(b"".join(rows.map(_block_digest))).hexdigest()
    )
    return r.Data(
        label=origin.label,
        rows_read=origin.rows_read,
        rows_used=design.n_obs,
        rows_sampled=len(sample),
        dropped=[r.Dropped(item.cause, item.rows, item.by_column) for item in origin.dropped],
        sha256=digest,
        hashed="file" if origin.digest else "values",
        weights=design.weights,
        clusters=[way.name for way in design.clusters],
        variables=[_variable(inputs, name) for name in listed[:_LISTED_VARIABLES]],
        deviations=deviations,
        response_median=float(np.median(sample.response)),
        logged=logged(design),
        notes=saved_notes(design.notes),
        labels=labels,
        time=design.time.grouping.name if design.time else "",
        missing=origin.missing,
        filled_rows=origin.filled.rows if origin.filled else 0,
        filled_by_column=origin.filled.by_column if origin.filled else {},
        balance=balance,
        response=_distribution(sample.response),
        unlogged=_distribution(np.exp(sample.response * base)) if base else None,
    )


def linear_record(
    fit: LeastSquaresModel, verdicts: list[Diagnostic], settings: Settings
) -> tuple[r.Linear, list[Note]]:
    regression, least, overall, level = (
        fit.regression,
        fit.regression.fit,
        fit.overall,
        settings.level,
    )
    asked = [fit.test([text], level) for text in settings.hypothesis]
    asked += [expressions.derive(regression, [text], level) for text in settings.derive]
    anova, untested = fit.anova()
    notes = [*(note for _, said in asked for note in said), *untested]
    linear = r.Linear(
        covariance=regression.covariance.label,
        rank=len(regression.shown),
        df_resid=least.df_resid,
        r_squared=regression.r_squared,
        adj_r_squared=regression.adj_r_squared,
        centred=bool(least.spans_constant),
        normal_coverage=normal_coverage(least.n, least.parameters, level),
        aliased=regression.aliased,
        overall=r.TermTest(
            "overall", overall.df_num, overall.statistic, overall.df_den, overall.p_value
        ),
        anova=rows_of(r.TermTest, anova.assign(vif=variance_inflation(fit.examined))),
        requested=[row for table, _ in asked for row in rows_of(Estimate, table)],
        geometry=saved_geometry(Geometry.of(regression)),
    )
    if isinstance(fit, ImputedModel):
        shares = fit.missing_information.tolist()
        linear = replace(linear, imputations=len(fit.pooled.fits), missing_information=shares)
    if not least.rss:
        return linear, notes
    view = fit.sensitivity
    linear = replace(
        linear,
        diagnostics=diagnostic_records(verdicts),
        sensitivity=rows_of(
            r.SensitivityRow, view.table(level).assign(**dict.fromkeys(_OTHER_ROWS, np.nan))
        ),
        robust=view.robust.label,
        small_sample="" if view.small_sample is view.robust else view.small_sample.label,
        trimmed_rows=(view.trimmed_rows + 1).tolist(),
        residuals=residuals_record(fit),
    )
    return linear, [*(note for verdict in verdicts for note in verdict.notes()), *notes]


def likelihood_ratio_record(fit: LeastSquaresModel, smaller: Fitted) -> r.TermTest:
    """The statistic is the likelihood ratio's; the p-value is the exact F test's."""
    row = fit.likelihood_ratio(smaller).iloc[0]
    formula, df_resid = smaller.design.origin.formula, fit.regression.fit.df_resid
    return r.TermTest(formula, int(row["df"]), row["statistic"], df_resid, row["p_exact"])


def thinned(size: int, seed: int) -> Array:
    """Positions of at most PLOTTED_ROWS of `size` rows."""
    return np.sort(np.random.default_rng(seed).permutation(size)[:PLOTTED_ROWS])


def diagnostic_records(checks: Iterable[Diagnostic]) -> list[r.Diagnostic]:
    return rows_of(r.Diagnostic, pd.DataFrame(map(vars, checks)).set_index("code"))


def residuals_record(fit: WaldModel) -> r.Residuals:
    regression, seed = fit.examined, fit.resampling.seed
    sample = regression.design.working_sample(seed)[0]
    influential = fit.residual_tests.influential.block
    sample = sample.take(thinned(len(sample), seed))
    missed = influential.take(np.flatnonzero(~np.isin(influential.rows, sample.rows)))
    table = row_table(regression.fit, Block.join([sample, missed]))
    columns = ("fitted", "residual", "standardized_residual", "leverage", "cooks_distance")
    return r.Residuals(
        len(sample), table.index.to_numpy() + 1, *(table[c].to_numpy() for c in columns)
    )


def _after_selection(fit: Fitted, stated: Stated, robust: bool) -> r.AfterSelection:
    assert fit.selection
    (table, notes), exact = stated, fit.selection.full is not None
    target, assumptions = table.attrs["target"], table.attrs["assumptions"]
    terms = rows_of(r.Debiased, table.assign(frequency=np.nan, false_selection_bound=np.nan))
    return r.AfterSelection(fit.name, target, assumptions, exact, terms, saved_notes(notes), robust)


def selection_record(fit: Fitted, tested: Regression | None, asked: Asked) -> r.AfterSelection:
    """Where the table is simply least squares, it takes the errors of the report's findings."""
    selection = fit.selection
    assert selection
    if selection.full and tested:
        stated = exact_table(selection, tested, Asked(asked.level))
        record = _after_selection(fit, stated, tested.covariance.meat is not None)
    else:
        record = _after_selection(fit, debiased_table(selection, asked), not selection.full)
    if not selection.tuned.path.penalty.selects:
        return record
    stability = selection.stability().reindex([term.term for term in record.terms])
    terms = [
        replace(term, frequency=frequency, false_selection_bound=bound)
        for term, (frequency, bound) in zip(
            record.terms, stability.to_numpy().tolist(), strict=True
        )
    ]
    return replace(record, terms=terms)


def double_selection_record(fit: Fitted, asked: Asked) -> r.AfterSelection:
    assert fit.selection
    return _after_selection(fit, double_selection_table(fit.selection, asked), robust=True)


def audit_record(audit: Audit, own: str, tabled: str, simulates: list[str]) -> r.AuditRecord:
    efficiency = audit.efficiency
    return r.AuditRecord(
        audit.truth,
        rows_of(r.AuditRow, audit.table()),
        rows_of(r.ErrorSplit, audit.estimation),
        audit.normality.to_numpy(float),
        (efficiency["variance"] / efficiency["bound"]).to_numpy()
        if len(efficiency)
        else np.zeros(0),
        audit.growth.to_numpy(float),
        rows_of(r.AuditVerdict, audit.verdicts),
        own,
        tabled,
        simulates,
    )
