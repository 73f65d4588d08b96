"""What `fit`, `compare` and `predict` print."""

import json
from dataclasses import replace
from itertools import chain
from typing import Any

import pandas as pd

from inferreg.analysis.request import unused_options
from inferreg.formatting import listing, quoted
from inferreg.inference.effects.grids import Inputs, predictor_named
from inferreg.inference.tables import legend
from inferreg.models.base import Fit
from inferreg.models.dataset import Dataset
from inferreg.models.display import display_of
from inferreg.models.fitting import fit_model, fit_smaller, refuse_leave_one_out, suited_models
from inferreg.noise.structure import noise_table
from inferreg.notes import InferregError, Note, Remedy, remark
from inferreg.options.checks import choice, choices
from inferreg.options.declared import OPTIONS, USUAL_FOLDS, Request, Settings, split
from inferreg.registry import MODELS, TABLES, models_taking
from inferreg.report.outputs.exports import FORMATS, export, export_frame, readable
from inferreg.results.storage import plain
from inferreg.studies.candidates import compare_candidates, fitted_candidates
from inferreg.studies.compare import Comparison, compare, comparison_of

_Options = dict[str, Any]
_FORMATS = ("text", "json", *FORMATS)
# The flags of each table of --show. A model's row in `MODELS` names the tables that it has.
_QUESTION, _FULL_MODEL = ("column", "by", "at"), ("sigma", "cov", "focus")
_FLAGS = {
    "means": (*_QUESTION, "average"),
    "contrasts": (*_QUESTION, "average", "adjust", "against"),
    "slopes": _QUESTION,
    "debiased": _FULL_MODEL,
    "double_selection": _FULL_MODEL,
    "polyhedral": ("sigma",),
    "split": ("sigma",),
    "bootstrap": ("focus", "draws"),
    "anova": ("type",),
    "effect_sizes": ("type",),
}
_ALSO_OF_MODELS = ("against", "cov")  # with another table, these keep their usual meaning


def _records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return table.reset_index(drop=table.index.name is None).to_dict("records")


def _json(document: Any) -> str:
    return json.dumps(plain(document), indent=1, allow_nan=False) + "\n"


def _frame_text(table: pd.DataFrame, format: str) -> str:
    if format == "json":
        return _json(_records(table))
    if format != "text":
        return export_frame(table, format)
    if not len(table):
        return "The table has no rows.\n"
    shown = readable(pd.DataFrame(table).dropna(axis=1, how="all"))
    if "finding" in shown:  # sentences do not fit in columns
        lines = []
        for row in shown.itertuples():
            advice = "" if row.verdict == "ok" else f" {row.consequence} {row.remedy}"
            lines.append(f"{row.check}: {row.verdict}. {row.finding}{advice}\n")
        return "".join(lines)
    return shown.rename_axis(None).to_string(index=table.index.name is not None) + "\n"


def _take_flags(show: str | None, options: _Options) -> _Options:
    """Those of this table, which are removed from `options`."""
    found = {name: options.pop(name, None) for name in _FLAGS.get(show or "", ())}
    for name in dict.fromkeys(chain(*_FLAGS.values())):
        if name not in _ALSO_OF_MODELS and options.pop(name, None) is not None:
            tables = [table for table, taken in _FLAGS.items() if name in taken]
            raise InferregError(f"--{name} is for --show {listing(tables)}.")
    return {name: value for name, value in found.items() if value is not None}


def _at(inputs: Inputs, column: str, texts: list[str]) -> dict[str, list[str]]:
    """Each text is VALUES or COLUMN=VALUES. A level may itself hold a comma or an equals sign."""

    def is_level(name: str, text: str) -> bool:
        return inputs.item(name).kind == "text" and text in inputs.distinct(name).tolist()

    at: dict[str, list[str]] = {}
    for text in texts:
        name = column
        if "=" in text and not is_level(column, text):
            named, _, text = text.partition("=")
            name = predictor_named(inputs, named)
        at.setdefault(name, []).extend([text] if is_level(name, text) else text.split(","))
    return at


def _question(show: str, fit: Any, level: float, column: str = "", **flags: Any) -> Any:
    inputs = fit.dataset.inputs
    if not column and len(inputs.factors) != 1:
        raise InferregError(f"--show {show} needs --column, one of {quoted(inputs.factors, 10)}.")
    column = predictor_named(inputs, column or next(iter(inputs.factors)))
    if "at" in flags:
        flags["at"] = _at(inputs, column, flags["at"])
    return getattr(fit, show)(column, **flags, level=level)


def _view(show: str, fit: Any, level: float, flags: _Options) -> pd.DataFrame:
    """For --show. Unless it is listed here, a table is the fit's attribute of that name."""
    table: Any
    match show:
        case "means" | "contrasts" | "slopes":
            table = _question(show, fit, level, **flags)
        case "debiased" | "double_selection" | "polyhedral" | "split":
            table = fit.infer(show, level, **flags)
        case "anova" | "diagnostics" | "vif" | "stability" | "bias_variance" | "noise_covariance":
            table = getattr(fit, show)(**flags)
        case "sensitivity" | "group_effects" | "effect_sizes":
            table = getattr(fit, show)(level=level, **flags)
        case "bootstrap":
            if "focus" not in flags:
                raise InferregError("--show bootstrap needs --focus, the term to test.")
            draws = flags.get("draws", 999)
            table = fit.bootstrap(flags["focus"], draws, fit.dataset.seed, level=level)
        case "sigma":
            low, high = fit.sigma_interval(level)
            row = {"estimate": fit.sigma, "conf_low": low, "conf_high": high}
            table = pd.DataFrame(row, pd.Index(["sigma"], name="term"))
        case "translations":
            rows = {k: {"lam": float(v), "call": v.call} for k, v in fit.translations().items()}
            table = pd.DataFrame(rows.values(), pd.Index(rows, name="tool"))
        case "influence":
            table = fit.influence()
            table = table.set_axis(pd.Index(table.index + 1, name="row"))
        case "variance_components":
            table = fit.variance_intervals(level)
        case "noise":
            table = noise_table(fit.solutions[0], level)
        case "factors":
            table = fit.penalty_factor
        case "seeds":
            table = fit.reseeded()
        case _:
            table = getattr(fit, show)
    if table is None:
        need = "--solver gd or sgd" if show == "trace" else "a lambda that is not fixed"
        raise InferregError(f"--show {show} needs {need}.")
    return table.to_frame() if isinstance(table, pd.Series) else table


def _check_flags(
    names: tuple[str, ...], show: str | None, given: list[str], suited: list[str]
) -> None:
    """A flag that would do nothing is a mistake."""
    asked = [f"--{name}" for name in ("hypothesis", "derive", "against") if name in given]
    if show and asked:
        raise InferregError(f"--show and {asked[0]} each print a table. Give one of them.")
    if show or asked:
        flag, table = f"--show {show}" if show else asked[0], show or "anova"
        if not (able := [name for name in suited if table in MODELS[name].tables]):
            having = listing(name for name in MODELS if table in MODELS[name].tables)
            problem = f"{flag} is for the model {having}, which does not suit the formula."
            raise InferregError(problem)
        if len(names) > 1 or names[0] not in able:
            raise InferregError(f"{flag} needs one --model, of: {', '.join(able)}.")
    for option in given:
        if (users := models_taking(option)) and not set(users) & set(names):
            problem = f"{Remedy(option)} is for {listing(users)}."
            raise InferregError(f"{problem} Choose one with --model.")


def _answers(model: Any, request: Request, settings: Settings, notes: list[Note]) -> pd.DataFrame:
    tables = [model.test(text, settings.level) for text in settings.hypothesis]
    tables += [model.derive(text, settings.level) for text in settings.derive]
    if settings.against is not None:
        smaller = fit_smaller(model, request, settings)
        notes += [note for note in smaller.notes if note.severity == "caution"]
        tables.append(model.likelihood_ratio(smaller))
        notes += [remark("table_legend", line) for line in legend(tables[-1])]
    return pd.concat(tables).rename_axis("term")


def _estimates_text(fits: dict[str, Fit], format: str, level: float, notes: list[Note]) -> str:
    if format == "text":
        return "\n".join(fit.display(level).without_notes() + "\n" for fit in fits.values())
    tables = {name: fit.table_at(level) for name, fit in fits.items()}
    if format not in ("json", "csv"):  # for a reader, who can make nothing of a smooth's columns
        shown = {n: fit for n, fit in fits.items() if fit.design.encoding.smooths}
        tables |= {name: fit.printed_table(level) for name, fit in shown.items()}
        notes += [remark("table_legend", "For the smooths, use --show smooths.")] * bool(shown)
    if format != "json":
        return export(tables, format)
    design = next(iter(fits.values())).design
    models = {name: fits[name].statistics() | {"terms": _records(tables[name])} for name in fits}
    rows = {"rows_read": design.origin.rows_read, "rows_used": design.n_obs}
    said = list(dict.fromkeys(notes))
    return _json({"formula": design.origin.formula, "data": rows, "models": models, "notes": said})


def _unused_level(settings: Settings, tables: list[pd.DataFrame]) -> list[Note]:
    has_interval = any(t.filter(regex="_low$").notna().any(axis=None) for t in tables)
    message = "--level is not used: this table has no confidence interval."
    is_unused = "level" in settings.given and not has_interval
    return [remark("option_unused", message)] if is_unused else []


def fit_text(
    models: list[str] | None, format: str, show: str | None, options: _Options, notes: list[Note]
) -> str:
    if options.pop("candidates", None):
        message = "Only the last -f is fitted. To set formulas side by side, use inferreg compare."
        notes.append(remark("option_unused", message))
    suited = suited_models(options)
    models = models or suited[:1]
    names, format = choices("A model", models, MODELS), choice("--format", format, _FORMATS)
    show = show and choice("--show", show, TABLES)
    flags = _take_flags(show, options)
    given = [name for name, value in options.items() if value is not None]
    _check_flags(names, show, given, suited)
    request, settings = split(options)
    if len(names) == 1:
        refuse_leave_one_out(settings, names)
    settings = settings.for_models(names)
    dataset = Dataset.of(request, settings)
    fits = {name: fit_model(name, dataset, settings) for name in names}
    notes += [note for fit in fits.values() for note in fit.notes]
    notes += unused_options(settings, fits, () if dataset.by_cross_products else ["comparison"])
    if show:
        table = _view(show, fits[names[0]], settings.level, flags)
    elif settings.hypothesis or settings.derive or settings.against is not None:
        table = _answers(fits[names[0]], request, settings, notes)
    else:
        shown = len(fits) == 1 or format in ("text", "json", "csv")  # side by side, only errors are
        notes += _unused_level(settings, [fit.table() for fit in fits.values() if shown])
        return _estimates_text(fits, format, settings.level, notes)
    notes += _unused_level(settings, [table])
    notes += [remark("table_legend", line) for line in legend(table)]
    return _frame_text(table, format)


def _compared(rules: list[str], options: _Options) -> Comparison:
    if not (rules or "candidates" in options):
        return compare(**options)
    request, settings = split(options)
    if rules and not set(settings.models or ()) & set(models_taking("rule")):
        raise InferregError("--rule is for a model that is tuned. Name one, as in --models lasso.")
    refuse_leave_one_out(settings)
    rules = [OPTIONS["rule"].check("rule", rule) for rule in rules]
    fits = fitted_candidates([*settings.candidates, options["formula"]], request, settings, rules)
    settings = replace(settings, folds=USUAL_FOLDS)
    return comparison_of(*compare_candidates(fits, settings, request.read))


def comparison_text(format: str, rules: list[str], options: _Options, notes: list[Note]) -> str:
    format = choice("--format", format, _FORMATS)
    result = _compared(rules, options)
    notes += result.notes
    if format == "json":
        verdict = {key: getattr(result, key) for key in ("recommended", "best", "tied", "verdicts")}
        return _json(verdict | {"scores": _records(result.table()), "notes": result.notes})
    if format == "text":
        return display_of(result).without_notes() + "\n"
    return export_frame(result.table(), format)


def prediction_text(table: pd.DataFrame, intervals: bool) -> str:
    shown = table if intervals else table.filter(regex="^(?!low|high)")
    return export_frame(shown.reset_index(drop=True), "csv")
