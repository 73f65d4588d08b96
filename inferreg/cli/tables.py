"""What `fit`, `compare` and `predict` print."""

import inspect
import json
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from inferreg.analysis.recording import translations
from inferreg.errors import InferregError, choice, confidence_level
from inferreg.formatting import level_text, listing
from inferreg.models import fitting
from inferreg.models.base import Printable
from inferreg.models.settings import LINEAR, MODELS, PENALIZED, fit_model, split_arguments
from inferreg.notes import Note, info
from inferreg.report.exports import FORMATS, export, export_frame, readable
from inferreg.results.records import Results
from inferreg.results.storage import plain
from inferreg.studies.comparison import compare, model_names

_FORMATS = ("text", "json", *FORMATS)
_QUESTIONS = ("hypothesis", "derive", "against")
_METHODS = ("debiased", "polyhedral", "split")


def _sigma(fit: Any, level: float) -> pd.DataFrame:
    low, high = fit.sigma_interval(level)
    row = {"estimate": fit.sigma, "conf_low": low, "conf_high": high}
    return pd.DataFrame(row, pd.Index(["sigma"], name="term"))


def _translations(fit: Any, level: float) -> pd.DataFrame:
    rows = {tool: {"lam": float(v), "call": v.call} for tool, v in translations(fit).items()}
    return pd.DataFrame(rows.values(), pd.Index(rows, name="tool"))


def _influence(fit: Any, level: float) -> pd.DataFrame:
    table = fit.influence()
    return table.set_axis(pd.Index(table.index + 1, name="row"))


# For each table of --show, the models that have it and the way to get it at a level.
_VIEWS: dict[str, tuple[tuple[str, ...], Callable[[Any, float], Any]]] = {
    "anova": (LINEAR, lambda fit, _: fit.anova()),
    "diagnostics": (LINEAR, lambda fit, _: fit.diagnostics()),
    "vif": (LINEAR, lambda fit, _: fit.vif().to_frame("vif")),
    "influence": (LINEAR, _influence),
    "sensitivity": (LINEAR, lambda fit, level: fit.sensitivity(level)),
    "sigma": (LINEAR, _sigma),
    "covariance": (LINEAR, lambda fit, _: fit.covariance),
    "path": (PENALIZED, lambda fit, _: fit.path),
    "cv": (PENALIZED, lambda fit, _: fit.cv),
    "stability": (("lasso", "elastic_net"), lambda fit, _: fit.stability()),
    "seeds": (PENALIZED, lambda fit, _: fit.reseeded()),
    "translations": (PENALIZED, _translations),
    "bias_variance": (("ridge",), lambda fit, _: fit.bias_variance()),
    "by_size": (("best_subset",), lambda fit, _: fit.by_size),
    "trace": ((*LINEAR, "ridge"), lambda fit, _: fit.trace),
}


def _records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return table.reset_index(drop=table.index.name is None).to_dict("records")


def _json(document: Any) -> str:
    return json.dumps(plain(document), indent=1, allow_nan=False) + "\n"


def _frame_text(table: pd.DataFrame, format: str) -> str:
    if format == "json":
        return _json(_records(table))
    if format != "text":
        return export_frame(table, format)
    shown = readable(pd.DataFrame(table).dropna(axis=1, how="all"))
    if "finding" in shown:  # sentences do not fit in columns
        advice = (f" {r.consequence} {r.remedy}" * (r.verdict != "ok") for r in shown.itertuples())
        lines = zip(shown.itertuples(), advice, strict=True)
        return "".join(f"{r.check}: {r.verdict}. {r.finding}{more}\n" for r, more in lines)
    return shown.rename_axis(None).to_string(index=table.index.name is not None) + "\n"


def _printed(item: Printable, level: float = 0.95) -> str:
    heading = "\n".join(item._heading())
    if level == 0.95:
        return f"{heading}\n\n{item._shown().to_string()}\n"
    heading = heading.replace("; 95% ", f"; {level_text(level)} ")
    table = item.table(level)  # type: ignore[call-arg]
    return f"{heading}\n\n{_frame_text(table[item._shown().columns], 'text')}"


def _fits(names: list[str], options: dict[str, Any]) -> dict[str, Any]:
    """The models, on one reading of the data. A flag that none of them takes is a mistake."""
    takes = {name: inspect.signature(getattr(fitting, name)).parameters for name in names}
    for option in options:
        if not any(option in parameters for parameters in takes.values()):
            users = [
                m for m in MODELS if option in inspect.signature(getattr(fitting, m)).parameters
            ]
            raise InferregError(
                f"--{option.replace('_', '-')} is for {listing(users)}. Choose one with --model."
            )
    if len(names) == 1:
        return {names[0]: getattr(fitting, names[0])(**options)}
    request, settings = split_arguments(options)
    resampling = settings.resampling(request)
    return {name: fit_model(name, resampling, settings) for name in names}


def _view(show: str, name: str, fit: Any, level: float, sigma: float | None) -> pd.DataFrame:
    table = fit.infer(show, level, sigma) if show in _METHODS else _VIEWS[show][1](fit, level)
    if table is None:
        need = "--solver gd or sgd" if show == "trace" else "a lambda that is not fixed"
        raise InferregError(f"--show {show} needs {need}.")
    return table


def _answers(
    fit: Any, asked: dict[str, Any], level: float, options: dict[str, Any]
) -> pd.DataFrame:
    tables = [fit.test(text, level) for text in asked.get("hypothesis", ())]
    tables += [fit.derive(text, level) for text in asked.get("derive", ())]
    if "against" in asked:
        tables.append(
            fit.likelihood_ratio(
                getattr(fitting, fit._name)(**options | {"formula": asked["against"]})
            )
        )
    return pd.concat(tables).rename_axis("term")


def fit_text(
    models: list[str], format: str, show: str | None, options: dict[str, Any], notes: list[Note]
) -> str:
    names, format = model_names(",".join(models), MODELS), choice("--format", format, _FORMATS)
    options = {name: value for name, value in options.items() if value is not None}
    level, sigma = confidence_level(options.pop("level", 0.95)), options.pop("sigma", None)
    asked = {name: options.pop(name) for name in _QUESTIONS if name in options}
    show = show and choice("--show", show, [*_VIEWS, *_METHODS])
    if sigma is not None and show not in _METHODS:
        raise InferregError("--sigma is for --show debiased, polyhedral or split.")
    if show and asked:
        raise InferregError(
            f"--show and --{next(iter(asked))} each print a table. Give one of them."
        )
    if show or asked:
        able = LINEAR if not show else PENALIZED if show in _METHODS else _VIEWS[show][0]
        if len(names) > 1 or names[0] not in able:
            flag = f"--show {show}" if show else f"--{next(iter(asked))}"
            raise InferregError(f"{flag} needs one --model, of: {', '.join(able)}.")
    fits = _fits(names, options)
    notes += [note for fit in fits.values() for note in fit.notes]
    first = fits[names[0]]
    if show or asked:
        table = (
            _view(show, names[0], first, level, sigma)
            if show
            else _answers(first, asked, level, options)
        )
        notes += [info(key, f"{key.capitalize()}: {text}") for key, text in table.attrs.items()]
        return _frame_text(table, format)
    if format == "text":
        return "\n".join(
            _printed(fit, level if name in LINEAR else 0.95) for name, fit in fits.items()
        )
    tables = {
        name: fit.table(level) if name in LINEAR else fit.table() for name, fit in fits.items()
    }
    if format != "json":
        return export(tables, format)
    figures = (
        "log_likelihood",
        "aic",
        "bic",
        "sigma",
        "r_squared",
        "lam",
        "l1_ratio",
        "effective_df",
    )
    return _json({
        "formula": first._design.origin.formula,
        "data": {"rows_read": first._design.origin.rows_read, "rows_used": first.n_obs},
        "models": {
            name: {key: getattr(fit, key) for key in figures if hasattr(fit, key)}
            | {"terms": _records(tables[name])}
            for name, fit in fits.items()
        },
        "notes": list(dict.fromkeys(notes)),
    })  # fmt: skip


def comparison_text(format: str, options: dict[str, Any], notes: list[Note]) -> str:
    format = choice("--format", format, _FORMATS)
    if "models" in options:
        options["models"] = ",".join(options["models"])
    result = compare(**options)
    notes += result.notes
    if format == "json":
        scores = _records(result.table())
        return _json(
            {"best": result.best, "tied": result.tied, "scores": scores, "notes": result.notes}
        )
    return _printed(result) if format == "text" else export_frame(result.table(), format)


def prediction_text(results: Results, table: pd.DataFrame, intervals: bool) -> str:
    """A logged response is also given on its own scale, where the prediction is a median."""
    columns = ["prediction", "low", "high"] if intervals else ["prediction"]
    shown = table[[*columns, "outside"]].reset_index(drop=True)
    if logged := results.data.logged:
        with np.errstate(over="ignore"):
            shown = shown.join(np.exp(shown[columns] * logged.base).add_suffix("_original"))
    return export_frame(shown, "csv")
