"""`analyze`, `load`, the `Analysis` that both return, and `export_table`."""

import html
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from inferreg.analysis.saved import as_asked, load_results, model_name, saved_predictor
from inferreg.data.formula.encoding import INTERCEPT
from inferreg.formatting import for_console
from inferreg.models.base import Fit
from inferreg.models.wald import WaldFit
from inferreg.notes import InferregError, Note, warn, warned
from inferreg.options.checks import choice
from inferreg.options.declared import checked, split
from inferreg.options.keywords import Read, Reported, Texts
from inferreg.options.public import public
from inferreg.registry import MLE, OLS
from inferreg.report.outputs.paper import FitColumn, TableOptions, paper_table, table_format
from inferreg.report.words import capital, with_titles
from inferreg.results.naming import Naming
from inferreg.results.output import PathLike, is_for_word, made_folder, write_texts
from inferreg.results.records import Results
from inferreg.results.storage import damage_in, to_json

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Analysis:
    """Everything that a report shows. Saved or pickled, it holds only a sample of the data."""

    _results: Results
    _inputs: tuple[PathLike, ...] = ()
    _loaded_from: PathLike | None = None
    _fits: Mapping[str, Fit] = field(default_factory=dict)
    _with_rows: Results | None = None  # like the fits, this is never saved

    def __reduce__(self) -> tuple[Any, ...]:
        return Analysis, (self._results, self._inputs, self._loaded_from)

    @property
    def fits(self) -> dict[str, Fit]:
        """The live fits by name, for further questions. There are none after `load`."""
        return dict(self._fits)

    @property
    def notes(self) -> tuple[Note, ...]:
        """What was decided on your behalf, and what to be careful about, in every step."""
        return tuple(self._results.notes)

    @property
    def checks(self) -> pd.DataFrame:
        """The cross-check: a `status` and a `difference` for each model and quantity."""
        return pd.DataFrame(map(vars, self._results.checks))

    @property
    def findings(self) -> pd.DataFrame:
        """A row for each statement weighed, in the report's order.

        `columns` is a tuple of the data's columns. `estimate`, `conf_low` and `conf_high` are on
        the scale of the formula's left side, and NaN for a test that no one figure sums up.
        `std_error` and `p_value` go with them. `p_adjusted` is Holm's, for the term as a whole.
        `claimed` says whether the report asserts the `sentence`.
        """
        from inferreg.report.sentences import sentence

        shown, found = self._shown(), self._results.findings
        with damage_in(self._loaded_from):
            said = [str(sentence(shown, finding)) for finding in found]
        figures = [finding.figures for finding in found]
        table = pd.DataFrame(figures, columns=["estimate", "conf_low", "conf_high"], dtype=float)
        table.insert(0, "columns", pd.Series([tuple(f.columns) for f in found], dtype=object))
        claimed = np.array([f.status == "found" for f in found], dtype=bool)
        table = table.assign(claimed=claimed, sentence=pd.Series(said, dtype=object))
        tests = [(f.std_error, f.own_p_value, f.p_adjusted) for f in found]
        return table.join(pd.DataFrame(tests, None, ["std_error", "p_value", "p_adjusted"], float))

    @property
    def recommended(self) -> str | None:
        """The model to predict with, which may be "mean"; None if none could be compared."""
        comparison = self._results.comparison
        return comparison.recommended if comparison else None

    def table(self, model: str | None = None) -> pd.DataFrame:
        """A model's table of estimates: by default the one that the page states."""
        return self._results.table(model_name(self._results, model))

    def _shown(self, show_rows: bool | None = None) -> Results:
        with damage_in(self._loaded_from):
            return as_asked(self._with_rows or self._results, show_rows)

    def to_html(
        self,
        path: PathLike | None = None,
        *,
        title: str | None = None,
        sections: Texts = None,
        templates: PathLike | None = None,
        show_rows: bool | None = None,
    ) -> str:
        """The report, which is also written to `path` if one is given.

        `templates` is a folder whose files replace the package's Jinja2 templates of the same name.
        Single rows are shown if `show_rows` says so; by default, if that of `analyze` did.
        """
        from inferreg.report.outputs.page import render

        if path is not None and is_for_word(path):
            raise InferregError(f"'{path}' is a Word file. Write it with to_docx.")
        results, shown = self._shown(show_rows), checked(sections=sections).sections
        with damage_in(self._loaded_from):
            page = render(results, title, shown, templates)
        if path is not None:
            write_texts({path: page}, self._inputs)
        return page

    def to_docx(
        self,
        path: PathLike,
        *,
        title: str | None = None,
        sections: Texts = None,
        show_rows: bool | None = None,
    ) -> Path:
        """Write the report for Word, with what a print of the page has; and return the path."""
        from inferreg.report.outputs.word import report_docx

        if not is_for_word(path):
            raise InferregError(f"'{path}' must end in .docx. For a page, use to_html.")
        results, shown = self._shown(show_rows), checked(sections=sections).sections
        with damage_in(self._loaded_from):
            content = report_docx(results, title, shown)
        write_texts({path: content}, self._inputs)
        return Path(path)

    def export(
        self, folder: PathLike, *, sections: Texts = None, show_rows: bool | None = None
    ) -> list[Path]:
        """Write each chart as SVG and PNG, and each table as CSV; and return the files' paths.

        The folder is made if need be. Its `contents.txt` has the captions. A file that is in the
        way is replaced only if an earlier export wrote it, and it has not been changed since.
        """
        from inferreg.report.outputs.files import report_files

        results, shown = self._shown(show_rows), checked(sections=sections).sections
        with damage_in(self._loaded_from):
            files = report_files(results, shown, made_folder(folder, self._inputs))
        write_texts(files, self._inputs)
        return [Path(path) for path, content in files.items() if content is not None]

    def to_json(self, path: PathLike | None = None) -> str:
        """The results as JSON, which `load` reads; also written to `path` if one is given."""
        text = to_json(self._results)
        if path is not None:
            write_texts({path: text}, self._inputs)
        return text

    @property
    def figures(self) -> list[str]:
        """The names that `figure` takes."""
        from inferreg.report.document import document

        return [chart.name for chart in document(self._shown()).charts]

    def figure(self, name: str) -> "Figure":
        """One of the report's charts, as a matplotlib figure."""
        from inferreg.report.document import document

        charts = {chart.name: chart for chart in document(self._shown()).charts}
        return charts[choice("The figure", name, list(charts))].figure()

    def predict(
        self,
        new: Any,
        model: str | None = None,
        *,
        read: Read = None,
        unseen: str | None = None,
        original: Any = None,
    ) -> pd.Series:
        """Predict each row of `new`, by the recommended model unless another is named.

        `unseen` and `original` are as for `LinearFit.predict`.
        """
        with damage_in(self._loaded_from):
            return saved_predictor(self._results, model).predictions(new, read, unseen, original)

    def predict_interval(
        self,
        new: Any,
        level: float = 0.95,
        kind: str | None = None,
        model: str | None = None,
        *,
        weights: Any = None,
        read: Read = None,
        unseen: str | None = None,
    ) -> pd.DataFrame:
        """Predictions with intervals, as from `LinearFit.predict_interval` with this `model`.

        By default they are the recommended model's, of the kind that did best on held-out rows; and
        not below zero, if no fitted response was. "mean" and "observation" are least squares'.
        """
        with damage_in(self._loaded_from):
            predictor = saved_predictor(self._results, model, kind)
            table = predictor.intervals(new, kind, level, weights, read, unseen)
        # Files of version 1 give the answers that they always gave.
        return table if self._results.usual_prediction else table.filter(regex="(?<!_original)$")

    def __repr__(self) -> str:
        from inferreg.report.summary import summarize

        return for_console("\n".join([self._results.title, *summarize(self._shown()).lines()]))

    def _repr_html_(self) -> str:
        # Without this, a link within the page would lead to the notebook's own address.
        page = html.escape(self.to_html().replace("<head>", '<head><base href="about:srcdoc">', 1))
        style = "width:100%;height:45em;border:0"
        return f'<iframe sandbox srcdoc="{page}" title="Report" style="{style}"></iframe>'


@public
def analyze(formula: str | None = None, data: Any = None, **options: Unpack[Reported]) -> Analysis:
    """Fit, check and compare the models, and gather all that a report needs.

    With a focus, the purpose is to estimate it, and penalised models are fitted only if the data
    is wide or you ask for them. mle and ols always come together. best_subset is a default for up
    to 15 columns, group_lasso where a term has several, and additive where the rows are enough. A
    formula with random effects gets a mixed model alone. An unused option draws a caution.

    Examples
    --------
    >>> import inferreg as ir
    >>> data = ir.datasets.diabetes()
    >>> analysis = ir.analyze("progression ~ bmi + bp", data, sections="estimates")
    >>> set(analysis.checks["status"])
    {'agrees'}
    """
    from inferreg.analysis.steps import run_analysis

    unpenalized = options.get("unpenalized")
    is_empty = isinstance(unpenalized, list | tuple) and not unpenalized
    if is_empty and options.get("focus") is not None:
        options["unpenalized"] = INTERCEPT  # which says that the focus is to be penalised too
    results, fits = run_analysis(*split({"formula": formula, "data": data, **options}))
    warn(results.notes)
    sources = data, options.get("test")
    paths = (Path(item).resolve() for item in sources if isinstance(item, str | os.PathLike))
    return Analysis(as_asked(results), tuple(paths), _fits=fits, _with_rows=results)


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
    return Analysis(load_results(path), _loaded_from=path)


def export_table(
    fits: Fit | Analysis | Sequence[Fit] | Mapping[str, Fit],
    format: str | None = None,
    keep: Texts = None,
    drop: Texts = None,
    labels: Mapping[str, str] | None = None,
    statistics: bool = False,
    show: Texts = None,
    path: PathLike | None = None,
) -> str:
    """The estimates of one fit, or of several side by side with standard errors in brackets.

    Parameters
    ----------
    format
        "markdown", "latex", "html", "csv" or "docx". By default that of `path`, or Markdown.
    keep, drop
        Coefficients, terms or columns. `keep` also gives the order of the rows.
    labels
        Names to show, for columns or for single coefficients. With any mapping, even an empty one,
        every row is in words: "species: Gentoo vs Adelie".
    statistics
        Whether to add each fit's rows, R², kind of standard errors, and absorbed or random
        effects. Fits whose errors are of different kinds are marked in any case.
    show
        What stands beside each estimate: any of "std_error", "conf_int" and "p_value".
    path
        A file to write as well. Word needs one, and then the path is what is returned.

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
    format, level, inputs = table_format(format, path), 0.95, tuple[PathLike, ...]()
    if isinstance(fits, Analysis):
        results, level, inputs = fits._results, fits._results.level, fits._inputs
        others = {MLE, OLS} - {results.stated} if results.linear else set()
        columns = {n: _saved_column(results, n) for n in results.alike if n not in others}
    else:
        columns = {name: _live_column(fit) for name, fit in _by_name(fits).items()}
    if labels is not None and not isinstance(fits, Mapping):
        columns = {capital(with_titles(name)): column for name, column in columns.items()}
    options = TableOptions.checked(keep, drop, labels, statistics, show)
    content = warned(*paper_table(columns, format, options, level))
    if path is not None:
        write_texts({path: content}, inputs)
    return content if isinstance(content, str) else str(path)


def _by_name(fits: Any) -> dict[str, Fit]:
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


def _live_column(fit: Any) -> FitColumn:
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


def _saved_column(results: Results, name: str) -> FitColumn:
    data, table = results.data, results.table(name)
    table = table.drop(results.encoding.smooth_names, errors="ignore")
    column = FitColumn(table, results.naming, data.rows_used, data.weights, results.structure)
    if not (linear := results.linear_of(name)):
        return column
    errors = results.covariance_of(name)
    return replace(column, errors=errors, r_squared=linear.r_squared, is_centred=linear.centred)
