"""The steps and records that are particular to absorbed and random effects."""

from dataclasses import replace

import numpy as np
import pandas as pd

from inferreg.analysis import recording
from inferreg.analysis.conversion import saved_geometry
from inferreg.analysis.kinds import Fits, Noted, Ols
from inferreg.data.design.blocks import Design
from inferreg.data.design.focus import Focus
from inferreg.data.design.grouping import label_terms
from inferreg.errors import InferregError
from inferreg.inference.mixed import shares
from inferreg.inference.mixed.profile import profile_work
from inferreg.inference.prediction.predictor import Geometry
from inferreg.models.base import Resampling
from inferreg.models.fitting import fit_smaller
from inferreg.models.mixed import MixedModel
from inferreg.notes import Note, remark
from inferreg.options.declared import Request, Settings
from inferreg.progress import announce
from inferreg.registry import MIXED
from inferreg.results import grouped as g
from inferreg.results import records as r
from inferreg.results.building import rows_of
from inferreg.results.statements import Estimate

_MANY_LEVELS, _MANY_NESTED = 30, 10
_DRAWN_LEVELS, _DRAWN_EFFECTS = 200, 6
_MOST_PROFILE_WORK = 1e12
_OF_MIXED = {
    "sensitivity": "A mixed model describes the dependence between rows itself, so it has no "
    "robust form to set beside it. Checks compares its errors with clustered ones.",
    "comparison": "There is no other model to compare with: ridge, the lasso and best subset "
    "cannot fit random effects. To test a smaller formula, name it with against= or --against.",
    "regularization": "Ridge, the lasso and best subset cannot fit random effects. The mixed "
    "model already shrinks each group's effects towards zero.",
    "selection": "No terms were selected, so no interval needs to allow for that.",
    "predictions": "Predictions were not tried on held-out rows. Their intervals come from the "
    "model: narrower for a known group, and wider for a new one.",
    "audit": "The audit does not simulate random effects, so it cannot judge a mixed model.",
}
_OF_ABSORBED = {
    "selection": "The debiased lasso does not allow for absorbed effects. The findings come from "
    "least squares on every term, so they involve no selection.",
    "audit": "The audit does not simulate absorbed effects. To audit this model, write them as "
    "C(g).",
}
_NOT_HELD_OUT = (
    "The imputations used every response, so no row can be held out to judge a prediction. For "
    'that, use missing="indicator" or --missing indicator.'
)
_OF_IMPUTED = {
    **dict.fromkeys(("comparison", "regularization", "predictions"), _NOT_HELD_OUT),
    "selection": _OF_MIXED["selection"],
    "audit": "The audit does not simulate missing values, so it cannot judge pooled intervals.",
}


def find_inapplicable(resampling: Resampling, asked: Settings) -> Noted[dict[str, str]]:
    """The sections that this kind of model does not have, and why."""
    design = resampling.design
    if design.random and asked.test is not None:
        raise InferregError("Held-out data is for comparing models, and a mixed model has none.")
    if resampling.imputations:
        if asked.test is not None:
            raise InferregError(
                "Held-out data is for comparing models, and an imputed fit has none."
            )
        return _OF_IMPUTED, []
    if design.absorbed and (obstacle := resampling.pieces.obstacle):
        return _OF_ABSORBED | dict.fromkeys(("regularization", "predictions"), obstacle), []
    return _OF_MIXED if design.random else _OF_ABSORBED if design.absorbed else {}, []


def find_folded(resampling: Resampling, focus: Focus) -> Noted[Focus]:
    """Without a focus, a factor of many levels that is in no other term is taken as a control."""
    design, encoding = resampling.design, resampling.design.encoding
    uses = [name for term in encoding.terms for name in encoding.columns_of(term)]
    many = {
        i: name
        for i, (name,) in label_terms(encoding).items()
        if uses.count(name) == 1
        and len(encoding.spans[i]) >= (_MANY_NESTED if i in design.nested_terms else _MANY_LEVELS)
    }
    if focus.names or len(many) == len(encoding.terms):
        return Focus(), []
    return Focus(tuple(many.values()), tuple(many.values()), tuple(many)), []


def absorbed_record(design: Design, ols: Ols) -> g.Absorbed | None:
    if not (within := design.within):
        return None
    return g.Absorbed(
        {grouping.name: grouping.size for grouping in design.absorbed},
        within.rank,
        [grouping.name for grouping in within.nested],
        [design.encoding.names[j] for j in within.lost if j < design.width],
        ols.regression.within_r_squared if ols else np.nan,
    )


def level_effects(table: pd.DataFrame) -> list[g.LevelEffects]:
    found = []
    for (group, term), rows in table.groupby(["group", "effect"], sort=False):
        at = np.unique(np.linspace(0, len(rows) - 1, _DRAWN_LEVELS).round().astype(int))
        rows = rows.sort_values("estimate", kind="stable").iloc[at]
        figures = (rows[name].to_numpy() for name in ("estimate", "conf_low", "conf_high"))
        if rows["std_error"].any():
            found.append(g.LevelEffects(str(group), str(term), rows["level"].tolist(), *figures))
    return found[:_DRAWN_EFFECTS]


def _variances(fit: MixedModel, level: float) -> tuple[list[g.Variance], list[Note]]:
    table, notes = shares.deviations(fit.estimated), []
    if profile_work(fit.estimated) <= _MOST_PROFILE_WORK:
        announce("Profiling the variances")
        table = fit.variance_components(level)
    else:
        message = (
            "Skipped the intervals of the standard deviations, which would take many minutes. The "
            "fit's variance_components has them, as does inferreg fit --show variance_components."
        )
        notes.append(remark("step_skipped", message))
    return [g.Variance(*row) for row in table.itertuples(index=False)], notes


def examine_mixed(fits: Fits, request: Request, settings: Settings) -> Noted[r.Mixed | None]:
    if not isinstance(fit := fits.get(MIXED), MixedModel):
        return None, []
    if settings.derive:
        raise InferregError("derive is for least squares. A mixed model takes a hypothesis.")
    variances, notes = _variances(fit, settings.level)
    announce("Examining the residuals")
    checks, asked = (
        fit.diagnostics.values(),
        [fit.test([t], settings.level) for t in settings.hypothesis],
    )
    record = r.Mixed(
        method=fit.method,
        levels={term.grouping.name: term.grouping.size for term in fit.design.random},
        variances=variances,
        correlations=[g.Correlation(*row) for row in shares.correlations(fit.estimated).values],
        icc=fit.shares.icc,
        marginal_r_squared=fit.shares.r_squared[0],
        conditional_r_squared=fit.shares.r_squared[1],
        effects=level_effects(fit.group_effects(settings.level)),
        aliased=fit.regression.aliased,
        anova=rows_of(r.TermTest, fit.anova()[0].assign(vif=np.nan)),
        requested=[row for table, _ in asked for row in rows_of(Estimate, table)],
        geometry=saved_geometry(Geometry.of(fit.regression)),
        diagnostics=recording.diagnostic_records(checks),
        residuals=recording.residuals_record(fit),
    )
    if settings.against is not None:
        table = fit.likelihood_ratio(fit_smaller(fit, request, settings))
        statistic, df, p_value = table.iloc[0]
        record = replace(
            record,
            against=r.TermTest(settings.against, int(df), statistic, np.nan, p_value),
            against_method="By {method} The p-value is from {distribution}".format(**table.attrs),
        )
    return record, [*notes, *(note for check in checks for note in check.notes())]
