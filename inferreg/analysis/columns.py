"""A fit, live or saved, as one column of a table for a paper."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from inferreg.models.base import Fit
from inferreg.models.wald import WaldFit
from inferreg.notes import InferregError
from inferreg.report.outputs.paper import FitColumn
from inferreg.results.naming import Naming
from inferreg.results.records import Results


def by_name(fits: Any) -> dict[str, Fit]:
    if not isinstance(fits, Mapping):
        listed = list(fits) if isinstance(fits, Sequence) else [fits]
        names = [fit.name if isinstance(fit, Fit) else "fit" for fit in listed]
        if len(set(names)) < len(names):
            names = [f"{name} ({i})" for i, name in enumerate(names, 1)]
        fits = dict(zip(names, listed, strict=True))
    if not fits or not all(hasattr(fit, "coef") for fit in fits.values()):
        wanted = "a fit, an analysis, or a list or dictionary of fits"
        raise InferregError(f"export_table takes {wanted}.")
    return {str(name): fit for name, fit in fits.items()}


def live_column(fit: Any) -> FitColumn:
    if not isinstance(fit, Fit):  # the estimate of one sample
        return FitColumn(fit.table())
    design = fit.design
    naming = Naming(design.encoding, design.origin.titles)
    table = fit.table().drop(design.encoding.smooth_names, errors="ignore")
    column = FitColumn(table, naming, fit.n_obs, design.weights, fit.structure()[0])
    if not isinstance(fit, WaldFit):
        return column
    found = fit.estimates
    errors, is_centred = found.covariance.label, bool(found.fit.spans_constant)
    return replace(column, errors=errors, r_squared=found.r_squared, is_centred=is_centred)


def saved_column(results: Results, name: str) -> FitColumn:
    data, table = results.data, results.table(name)
    table = table.drop(results.encoding.smooth_names, errors="ignore")
    column = FitColumn(table, results.naming, data.rows_used, data.weights, results.structure)
    if not (linear := results.linear_of(name)):
        return column
    errors = results.covariance_of(name)
    return replace(column, errors=errors, r_squared=linear.r_squared, is_centred=linear.centred)
