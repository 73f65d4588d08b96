"""The charts of one fit: those of a report, from as much of its records as they need."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from inferreg.analysis import recording
from inferreg.analysis.findings.gathering import from_least_squares
from inferreg.data.design.focus import Focus
from inferreg.models.base import Fit
from inferreg.models.wald import WaldFit
from inferreg.report.charts.canvas import Chart
from inferreg.report.charts.effects import effect_charts
from inferreg.report.charts.residuals import residual_charts
from inferreg.report.charts.tuning import tuning_charts
from inferreg.report.description import described
from inferreg.report.sections.coefficients import interval_chart
from inferreg.results import records as r
from inferreg.results.storage import as_saved

_LEVEL = 0.95
_known: WeakKeyDictionary[Fit, dict[str, Chart]] = WeakKeyDictionary()


def _results(model: Fit) -> r.Results:
    design, origin = model.design, model.design.origin
    deviations = recording.column_deviations(model.dataset.divided(False))
    data = r.Data(
        origin.label, origin.rows_read, design.n_obs, 0, [], "", "", design.weights, [], [],
        deviations, np.nan, r.Logged.of(design.encoding.response.node), [], dict(origin.titles),
    )  # fmt: skip
    results = r.Results(
        r.FORMAT_VERSION, "", origin.formula, _LEVEL, "t", [], data,
        models={model.name: model.record(_LEVEL, deviations)},
        checks=[], notes=[], linear=None, curves=[], comparison=None, selection=None,
        predictions=None, audit=None, provenance=r.Provenance(0, "", {}, ""),
        encoding=design.shown_encoding, skipped={},
        structure=model.structure()[0],
    )  # fmt: skip
    return as_saved(results)


def _of_residuals(results: r.Results, model: Fit) -> list[Chart]:
    if isinstance(model, WaldFit) and model.sigma:
        return residual_charts(results, recording.residuals_record(model), [])
    at = recording.thinned(model.design.n_obs, model.dataset.seed)
    row, fitted, residual = (values[at] for values in model.at_rows())
    unknown = np.full(len(at), np.nan)
    rows = r.Residuals(len(at), row + 1, fitted, residual, unknown, unknown, unknown)
    return residual_charts(results, rows, [])[:1]


def charts_of(model: Fit) -> dict[str, Chart]:
    if model not in _known:
        results, charts = _results(model), []
        slopes = results.models[model.name].terms[results.encoding.intercept :]
        if isinstance(model, WaldFit) and model.sigma and slopes:
            curves = from_least_squares(model, Focus(), Focus(), _LEVEL)[0].curves
            charts += [] if model.dataset.has_smooths else [interval_chart(results, model.name)]
            charts += effect_charts(replace(results, curves=curves))
        charts += described(results).charts()
        tuning = tuning_charts(results, model.name)  # named after the model, which goes unsaid here
        charts += [replace(chart, name=chart.name.partition(":")[0]) for chart in tuning]
        _known[model] = {chart.name: chart for chart in (*charts, *_of_residuals(results, model))}
    return _known[model]
