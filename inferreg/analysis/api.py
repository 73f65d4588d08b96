"""`analyze`, `load`, and the `Analysis` that both return."""

import html
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from inferreg.analysis.command import rerun_command
from inferreg.errors import InferregError, choice, confidence_level, whole_number
from inferreg.inference.prediction.conformal import Conformal
from inferreg.inference.prediction.predictor import Predictor
from inferreg.models.base import Fit, interval_table
from inferreg.models.settings import LINEAR, MODELS, split_arguments
from inferreg.notes import Note, collected, warn
from inferreg.report.exports import export
from inferreg.results.output import PathLike, write_text
from inferreg.results.records import SECTIONS, Results
from inferreg.results.storage import as_saved, damage_in, from_json, to_json

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _listed(value: str | Sequence[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else list(value or ())


def _chosen(what: str, value: str | Sequence[str] | None, allowed: Sequence[str]) -> list[str]:
    return [
        choice(what, name.strip(), allowed)
        for item in _listed(value)
        for name in str(item).split(",")
    ]


@dataclass(frozen=True, repr=False, eq=False)
class Analysis:
    """Everything that a report shows. It holds no data beyond a bounded sample for its plots."""

    _results: Results
    _inputs: tuple[PathLike, ...] = ()
    _loaded_from: str | None = None

    @property
    def notes(self) -> tuple[Note, ...]:
        return tuple(self._results.notes)

    @property
    def checks(self) -> pd.DataFrame:
        """The cross-check: a `status` and a `difference` for each model and quantity."""
        return pd.DataFrame(map(vars, self._results.checks))

    def _model(self, model: str | None) -> str:
        """By default the MLE; where that does not exist, the model that predicts best."""
        results = self._results
        if model is not None:
            return choice("model", model, list(results.models))
        tied = results.comparison.tied if results.comparison else []
        return next(name for name in ("mle", *tied, *results.models) if name in results.models)

    def table(self, model: str | None = None) -> pd.DataFrame:
        """A model's table of estimates."""
        name = self._model(model)
        table = pd.DataFrame(map(vars, self._results.models[name].terms)).set_index("term")
        return table.assign(df=np.inf) if name == "mle" else table

    def to_html(
        self,
        path: PathLike | None = None,
        *,
        title: str | None = None,
        sections: str | Sequence[str] | None = None,
        templates: PathLike | None = None,
    ) -> str:
        """The report, which is also written to `path` if one is given.

        `templates` is a folder whose files replace the package's Jinja2 templates of the same name.
        """
        from inferreg.report.render import render

        with damage_in(self._loaded_from):
            page = render(self._results, title, _chosen("A section", sections, SECTIONS), templates)
        if path is not None:
            write_text(path, page, self._inputs)
        return page

    def to_json(self, path: PathLike | None = None) -> str:
        """The results as JSON, which `load` reads; also written to `path` if one is given."""
        text = to_json(self._results)
        if path is not None:
            write_text(path, text, self._inputs)
        return text

    @property
    def figures(self) -> list[str]:
        """The names that `figure` takes."""
        from inferreg.report.document import catalogue

        return list(catalogue(self._results))

    def figure(self, name: str) -> "Figure":
        """One of the report's charts, as a matplotlib figure."""
        from inferreg.report.document import catalogue

        charts = catalogue(self._results)
        return charts[choice("The figure", name, list(charts))].figure()

    def _predictor(self, model: str | None) -> Predictor:
        results, name = self._results, self._model(model)
        saved = results.models[name]
        estimates = {term.term: term.estimate for term in saved.terms}
        coef = np.array([estimates.get(term, 0.0) for term in results.encoding.coefficient_names])

        def conformal() -> Conformal:
            if saved.conformal is None:
                raise InferregError(
                    "These results have no conformal scores: those need 3 folds or more."
                )
            return saved.conformal

        geometry = results.linear.geometry if results.linear and name in LINEAR else None
        df = np.inf if name == "mle" else saved.prediction_df
        return Predictor(
            results.encoding, results.data.weights, coef, conformal, geometry, saved.sigma**2, df
        )

    def predict(
        self, new: Any, model: str | None = None, *, read: Mapping[str, Any] | None = None
    ) -> pd.Series:
        """As a fit's `predict`. The default model is "mle", or the best one if there is no MLE."""
        with damage_in(self._loaded_from):
            table, notes = self._predictor(model).table(new, None, read=read)
        warn(notes)
        return table["prediction"]

    def predict_interval(
        self,
        new: Any,
        level: float = 0.95,
        kind: str | None = None,
        model: str | None = None,
        *,
        weights: Any = None,
        read: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """As a fit's `predict_interval`."""
        with damage_in(self._loaded_from):
            return interval_table(self._predictor(model), new, level, kind, weights, read)

    def __repr__(self) -> str:
        from inferreg.report.summary import summarize

        return "\n".join([self._results.title, *summarize(self._results).lines()])

    def _repr_html_(self) -> str:
        page = html.escape(self.to_html())
        style = "width:100%;height:45em;border:0"
        return f'<iframe sandbox srcdoc="{page}" title="Report" style="{style}"></iframe>'


def analyze(
    formula: str | None = None,
    data: Any = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    weights: Any = None,
    cluster: Any = None,
    cov: str | None = None,
    lags: int | None = None,
    solver: str = "direct",
    models: Sequence[str] | None = None,
    lam: float | None = None,
    lambdas: Any = None,
    l1_ratio: Any = None,
    folds: Any = 10,
    rule: str = "min",
    standardize: bool = True,
    unpenalized: str | Sequence[str] | None = None,
    relax: bool = False,
    max_size: int | None = None,
    test: Any = None,
    hypothesis: str | Sequence[str] | None = None,
    derive: str | Sequence[str] | None = None,
    against: str | None = None,
    repeats: int | None = None,
    noise: str = "gaussian",
    level: float = 0.95,
    intervals: str = "normal",
    title: str | None = None,
    sections: str | Sequence[str] | None = None,
    seed: int = 0,
    read: Mapping[str, Any] | None = None,
) -> Analysis:
    """Fit, check and compare the models, and gather all that a report needs.

    Parameters
    ----------
    models
        By default mle and ols (which always come together), ridge, lasso, elastic_net and, for up
        to 15 columns, best_subset.
    hypothesis, derive
        Linear hypotheses to test, and functions of the coefficients to estimate.
    against
        A smaller formula, for a likelihood-ratio test.
    repeats, noise
        For the coverage audit. By default the repeats are scaled to the design's size.
    intervals
        "normal" or "t": which of the two leads in the table of estimates.
    sections
        The sections to compute and show after the summary; by default all.

    The other parameters are those of `mle`, `elastic_net`, `best_subset` and `compare`.

    Examples
    --------
    >>> import inferreg as ir
    >>> data = ir.datasets.diabetes()
    >>> analysis = ir.analyze("progression ~ bmi + bp", data, sections="estimates")
    >>> set(analysis.checks["status"])
    {'agrees'}
    """
    arguments = dict(locals())
    from inferreg.analysis.steps import Plan, run_analysis

    plan = Plan(
        models=_chosen("A model", models, MODELS),
        sections=_chosen("A section", sections, SECTIONS) or SECTIONS,
        level=confidence_level(level),
        intervals=choice("intervals", intervals, ("normal", "t")),
        title=None if title is None else str(title),
        test=test,
        hypotheses=_listed(hypothesis),
        derived=_listed(derive),
        against=against,
        repeats=None if repeats is None else whole_number("repeats", repeats, 2),
        noise=choice("noise", noise, ("gaussian", "wild")),
        command=rerun_command(arguments, analyze.__kwdefaults__ or {}),
    )
    with collected() as raised:
        results = run_analysis(*split_arguments(arguments), plan)
    results = as_saved(replace(results, notes=list(dict.fromkeys([*results.notes, *raised]))))
    warn(results.notes)
    paths = (Path(item).resolve() for item in (data, test) if isinstance(item, str | os.PathLike))
    return Analysis(results, tuple(paths))


def load(path: PathLike) -> Analysis:
    """Read results that `Analysis.to_json` or ``--json`` saved. The data is not needed.

    Examples
    --------
    >>> import inferreg as ir
    >>> path = getfixture("tmp_path") / "results.json"
    >>> analysis = ir.analyze("progression ~ bmi", ir.datasets.diabetes(), sections="data")
    >>> _ = analysis.to_json(path)
    >>> ir.load(path).predict({"bmi": [30]}).round().tolist()
    [189.0]
    """
    try:
        content = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise InferregError(f"'{path}' cannot be read: {error.strerror}.") from None
    return Analysis(from_json(content, f"'{path}'"), _loaded_from=f"'{path}'")


def export_table(
    fits: Fit | Analysis | Sequence[Fit] | Mapping[str, Fit], format: str = "markdown"
) -> str:
    """The estimates of one fit, or of several side by side, as "markdown", "latex" or "csv".

    Examples
    --------
    >>> import inferreg as ir
    >>> print(ir.export_table(ir.ridge("progression ~ bmi", ir.datasets.diabetes(), lam=1)))
    | term | estimate |
    |:--|--:|
    | Intercept | 17.18 |
    | bmi | 5.117 |
    <BLANKLINE>
    """
    if isinstance(fits, Analysis):
        return export({name: fits.table(name) for name in fits._results.models}, format)
    if not isinstance(fits, Mapping):
        listed = list(fits) if isinstance(fits, Sequence) else [fits]
        names = [getattr(fit, "_name", "fit") for fit in listed]
        if len(set(names)) < len(names):
            names = [f"{name} ({i})" for i, name in enumerate(names, 1)]
        fits = dict(zip(names, listed, strict=True))
    if not fits or not all(hasattr(fit, "coef") for fit in fits.values()):
        raise InferregError(
            "export_table takes a fit, an analysis, or a list or dictionary of fits."
        )
    return export({str(name): fit.table() for name, fit in fits.items()}, format)
