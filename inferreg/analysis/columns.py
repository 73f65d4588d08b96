"""A fit, live or saved, as one column of a table for a paper."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from inferreg.analysis.conversion import saved_encoding
from inferreg.errors import InferregError
from inferreg.fits.base import Fit, model_of
from inferreg.models.linear import LeastSquaresModel
from inferreg.models.mixed import MixedModel
from inferreg.registry import MLE, OLS
from inferreg.report.papers import FitColumn
from inferreg.results.naming import Naming
from inferreg.results.records import Results

_OF_MIXED = "model-based"


def by_name(fits: Any) -> dict[str, Fit[Any]]:
    if not isinstance(fits, Mapping):
        listed = list(fits) if isinstance(fits, Sequence) else [fits]
        names = [model_of(fit).name if isinstance(fit, Fit) else "fit" for fit in listed]
        if len(set(names)) < len(names):
            names = [f"{name} ({i})" for i, name in enumerate(names, 1)]
        fits = dict(zip(names, listed, strict=True))
    if not fits or not all(hasattr(fit, "coef") for fit in fits.values()):
        raise InferregError(
            "export_table takes a fit, an analysis, or a list or dictionary of fits."
        )
    return {str(name): fit for name, fit in fits.items()}


def live_column(fit: Any) -> FitColumn:
    if not isinstance(fit, Fit):  # the estimate of one sample
        return FitColumn(fit.table())
    model = model_of(fit)
    design = model.design
    column = FitColumn(
        model.table(),
        Naming(saved_encoding(design.encoding, design.encoding.names), design.origin.titles),
        design.n_obs,
        absorbed=[grouping.name for grouping in design.absorbed],
        random=[(term.grouping.name, name) for term in design.random for name in term.names],
        weights=design.weights,
        imputations=len(model.resampling.imputations or ()),
    )
    if isinstance(model, MixedModel):
        return replace(column, errors=_OF_MIXED, method=model.method)
    if not isinstance(model, LeastSquaresModel):
        return column
    found = model.regression
    return replace(
        column,
        errors=found.covariance.label,
        r_squared=found.r_squared,
        is_centred=bool(found.fit.spans_constant),
        within_r_squared=found.within_r_squared,
    )


def saved_column(results: Results, name: str, table: pd.DataFrame) -> FitColumn:
    absorbed, mixed = results.absorbed, results.mixed
    column = FitColumn(
        table,
        results.naming,
        results.data.rows_used,
        errors=_OF_MIXED if mixed else "",
        absorbed=list(absorbed.levels if absorbed else ()),
        random=[(v.group, v.term) for v in mixed.variances[:-1]] if mixed else [],
        method=mixed.method if mixed else "",
        weights=results.data.weights,
        imputations=results.imputations,
    )
    if not (results.linear and name in (MLE, OLS)):
        return column
    return replace(
        column,
        errors=results.linear.covariance,
        r_squared=results.linear.r_squared,
        is_centred=results.linear.centred,
        within_r_squared=absorbed.within_r_squared if absorbed else math.nan,
    )
