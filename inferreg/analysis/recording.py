"""From fits and studies to their plain records."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from inferreg.analysis.contrasts import LOGS
from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, Design
from inferreg.errors import InferregError
from inferreg.inference.diagnostics.influence import row_table
from inferreg.inference.diagnostics.verdicts import diagnose
from inferreg.inference.likelihood import information_criteria, normal_coverage
from inferreg.inference.prediction.predictor import Geometry, prediction_df
from inferreg.inference.tables import with_adjusted_p
from inferreg.models.base import Fit
from inferreg.models.linear import LinearFit
from inferreg.models.penalized import PenalizedFit
from inferreg.models.subset import SubsetFit
from inferreg.notes import collected
from inferreg.results import records as r
from inferreg.studies.audit import Audit

T = TypeVar("T")
PLOTTED_ROWS = 2_000
_PLOTTED_PATHS = 40
_MOST_RESEEDED = 2e7  # values in the design; each seed costs a pass over them


def rows_of(record: type[T], table: pd.DataFrame) -> list[T]:
    """A record for each row; its first field is the table's index."""
    first, *rest = (field.name for field in fields(record))  # type: ignore[arg-type]
    columns = [name for name in rest if name in table]
    return [
        record(**{first: label}, **row)
        for label, row in zip(table.index, table[columns].to_dict("records") or [], strict=True)
    ]


def _block_digest(block: Block) -> bytes:
    return hashlib.sha256(np.column_stack([block.x, block.y, block.weights]).tobytes("C")).digest()


def data_record(
    design: Design, variables: list[r.Variable], sample: Block, deviations: Array
) -> r.Data:
    origin, response = design.origin, design.encoding.response.node
    logged = response.op in LOGS and response.args[0].op == "column"
    digest = (
        origin.digest()
        if origin.digest
        else hashlib.sha256(b"".join(design.map(_block_digest))).hexdigest()
    )
    return r.Data(
        label=origin.label,
        rows_read=origin.rows_read,
        rows_used=design.n_obs,
        rows_sampled=len(sample),
        dropped=list(origin.dropped),
        sha256=digest,
        hashed="file" if origin.digest else "values",
        weights=design.weights,
        clusters=[way.name for way in design.clusters],
        variables=variables,
        deviations=deviations,
        response_median=float(np.median(sample.y)),
        logged=r.Logged(response.args[0].text, LOGS[response.op]) if logged else None,
        notes=list(design.notes),
    )


def model_record(fit: Fit, level: float, calibrated: Fit | None, deviations: Array) -> r.Model:
    """`calibrated` is the fit whose conformal scores serve for this one."""
    conformal = calibrated._conformal if calibrated else None
    if isinstance(fit, SubsetFit):
        df = len(fit.selected) + fit._sized.problem.free_df
        criteria = information_criteria(fit.log_likelihood, df, fit.n_obs)
        terms, tuning = rows_of(r.Estimate, fit.table()), _subset_tuning(fit)
        return r.Model(terms, fit.log_likelihood, *criteria, df, conformal, tuning=tuning)
    assert isinstance(fit, LinearFit | PenalizedFit)
    table = fit.table(level) if isinstance(fit, LinearFit) else fit.table()
    model = r.Model(rows_of(r.Estimate, table), fit.log_likelihood, fit.aic, fit.bic, 0, conformal)
    descent = fit._regression.descent if isinstance(fit, LinearFit) else fit._descent
    if descent:
        model = replace(model, solver=descent.solver, trace=descent.trace)
    if isinstance(fit, PenalizedFit):
        tuning = _path_tuning(fit, deviations)
        return replace(
            model, effective_df=fit.effective_df, lam=fit.lam, l1_ratio=fit.l1_ratio, tuning=tuning
        )
    low, high = fit._sigma_interval(level)
    return replace(
        model,
        effective_df=len(fit.coef),
        sigma=fit.sigma,
        sigma_low=low,
        sigma_high=high,
        prediction_df=prediction_df(fit._regression),
    )


def _tuning(chosen_by: str, grid: Array, chosen: int, curve: Any, **more: Any) -> r.Tuning:
    errors = (curve.mse, curve.std_error, curve.one_se) if curve else (None, None, None)
    return r.Tuning(chosen_by, grid, chosen, *errors, **more)


def _subset_tuning(fit: SubsetFit) -> r.Tuning:
    sized, sizes = fit._sized, np.arange(len(fit._sized.b))
    subsets, proven = (
        [fit._terms(size) for size in sizes.tolist()],
        bool(sized.subsets.proven.all()),
    )
    return _tuning(fit._chosen_by, sizes, sized.size, sized.curve, subsets=subsets, proven=proven)


def translations(fit: PenalizedFit) -> dict[str, Any]:
    """Lambda for each tool that can make this fit."""
    found = {}
    for tool in ("scikit-learn", "statsmodels", "glmnet", "textbook"):
        with suppress(InferregError):
            found[tool] = fit.lam_for(tool)
    return found


def _path_tuning(fit: PenalizedFit, deviations: Array) -> r.Tuning:
    tuned, names = fit._tuned, fit._design.encoding.names
    paths = tuned.path.coefs()[:, 1:] * deviations
    leading = np.lexsort((-np.abs(paths).max(axis=0), -np.abs(paths[tuned.index])))[:_PLOTTED_PATHS]
    more: dict[str, Any] = {
        "paths": {names[j]: paths[:, j] for j in leading},
        "translations": {tool: value.call for tool, value in translations(fit).items()},
    }
    if not fit.l1_ratio:
        # Where the noise cannot be estimated, neither can the variance.
        with suppress(InferregError), collected() as more["notes"]:
            more |= {
                name: column.to_numpy()
                for name, column in fit.bias_variance().drop(columns="lam").items()
            }
    size = fit.n_obs * fit._design.width
    if tuned.curve and fit._pieces.folds.random and size <= _MOST_RESEEDED:
        runs = fit.reseeded(10 if size <= 1e5 else 5)
        times = Counter(term for selected in runs["selected"] for term in selected)
        sometimes = [term for term, n in times.most_common() if n < len(runs)]
        more["reseeding"] = r.Reseeding(
            len(runs), runs["lam"].min(), runs["lam"].max(), len(times) - len(sometimes), sometimes
        )
    return _tuning(fit._chosen_by, tuned.path.lambdas, tuned.index, tuned.curve, **more)


def linear_record(
    fit: LinearFit, level: float, hypotheses: Sequence[str], derived: Sequence[str]
) -> r.Linear:
    regression, overall = fit._regression, fit._overall
    least = regression.fit
    tables = [
        *(fit.test(text, level) for text in hypotheses),
        *(fit.derive(text, level) for text in derived),
    ]
    linear = r.Linear(
        covariance=regression.covariance.label,
        rank=least.rank,
        df_resid=least.df_resid,
        r_squared=fit.r_squared,
        adj_r_squared=fit.adj_r_squared,
        centred=bool(least.spans_constant),
        normal_coverage=normal_coverage(least.n, least.rank, level),
        aliased=list(fit.aliased),
        overall=r.TermTest(
            "overall", overall.df_num, overall.statistic, overall.df_den, overall.p_value
        ),
        anova=rows_of(r.TermTest, fit.anova().assign(vif=fit.vif())),
        requested=[row for table in tables for row in rows_of(r.Estimate, table)],
        geometry=Geometry.of(regression),
    )
    if not least.rss:
        return linear
    view = fit._sensitivity
    return replace(
        linear,
        diagnostics=diagnose(regression, fit._residual_tests),
        sensitivity=rows_of(r.SensitivityRow, view.table(level)),
        robust=view.robust.label,
        trimmed_rows=(view.trimmed_rows + 1).tolist(),
        residuals=_residuals(fit),
    )


def likelihood_ratio_record(fit: LinearFit, smaller: LinearFit) -> r.TermTest:
    """The statistic is the likelihood ratio's; the p-value is the exact F test's."""
    row, formula = fit.likelihood_ratio(smaller).iloc[0], smaller._design.origin.formula
    return r.TermTest(formula, int(row["df"]), row["statistic"], fit.df_resid, row["p_exact"])


def thinned(size: int, seed: int) -> Array:
    """Positions of at most PLOTTED_ROWS of `size` rows."""
    return np.sort(np.random.default_rng(seed).permutation(size)[:PLOTTED_ROWS])


def _residuals(fit: LinearFit) -> r.Residuals:
    seed = fit._resampling.seed
    sample, influential = fit._design.working_sample(seed)[0], fit._residual_tests.influential.block
    sample = sample.take(thinned(len(sample), seed))
    missed = influential.take(np.flatnonzero(~np.isin(influential.rows, sample.rows)))
    table = row_table(fit._regression.fit, Block.join([sample, missed]))
    columns = ("fitted", "residual", "standardized_residual", "leverage", "cooks_distance")
    return r.Residuals(
        len(sample), table.index.to_numpy() + 1, *(table[c].to_numpy() for c in columns)
    )


def selection_record(
    name: str, fit: PenalizedFit, linear: LinearFit | None, level: float
) -> r.AfterSelection:
    exact = fit._selection.full is not None
    with collected() as notes:
        table = fit.infer("debiased", level)
        attrs = dict(table.attrs)
        if exact and linear and linear._regression.choice.kind != "classical":
            # These are the least-squares intervals, so they take the covariance that was chosen.
            table = with_adjusted_p(linear.table(level).reindex(table.index))
            notes[:] = [note for note in linear.notes if note.severity == "caution"]
            attrs["assumptions"] = (
                "a linear mean. There are rows enough to remove the lasso's bias exactly, so these "
                "are the least-squares estimates and intervals, with robust errors: "
                f"{linear._regression.covariance.label}."
            )
        if fit.l1_ratio:
            table = pd.DataFrame(table).join(pd.DataFrame(fit.stability()))
    return r.AfterSelection(
        name,
        attrs["target"],
        attrs["assumptions"],
        exact,
        rows_of(r.Debiased, table),
        list(dict.fromkeys(notes)),
    )


def audit_record(audit: Audit) -> r.AuditRecord:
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
    )
