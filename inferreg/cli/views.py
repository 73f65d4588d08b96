"""The tables of `inferreg fit --show`. A model's row in `MODELS` names those that it has."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from inferreg.fits.base import trace_table
from inferreg.fits.linear import LinearFit
from inferreg.fits.penalized import PenalizedFit

AFTER_SELECTION = ("debiased", "polyhedral", "split")  # the methods of `infer`


def _sigma(model: Any, level: float) -> pd.DataFrame:
    low, high = LinearFit(model).sigma_interval(level)
    row = {"estimate": model.sigma, "conf_low": low, "conf_high": high}
    return pd.DataFrame(row, pd.Index(["sigma"], name="term"))


def _translations(model: Any, level: float) -> pd.DataFrame:
    rows = {tool: {"lam": float(v), "call": v.call} for tool, v in model.translations().items()}
    return pd.DataFrame(rows.values(), pd.Index(rows, name="tool"))


def _influence(model: Any, level: float) -> pd.DataFrame:
    table = LinearFit(model).influence()
    return table.set_axis(pd.Index(table.index + 1, name="row"))


VIEWS: dict[str, Callable[[Any, float], pd.DataFrame | None]] = {
    "anova": lambda model, _: LinearFit(model).anova(),
    "diagnostics": lambda model, _: LinearFit(model).diagnostics(),
    "vif": lambda model, _: LinearFit(model).vif().to_frame("vif"),
    "influence": _influence,
    "sensitivity": lambda model, level: LinearFit(model).sensitivity(level),
    "sigma": _sigma,
    "covariance": lambda model, _: LinearFit(model).covariance,
    "path": lambda model, _: PenalizedFit(model).path,
    "cv": lambda model, _: PenalizedFit(model).cv,
    "stability": lambda model, _: PenalizedFit(model).stability(),
    "seeds": lambda model, _: PenalizedFit(model).reseeded(),
    "translations": _translations,
    "bias_variance": lambda model, _: PenalizedFit(model).bias_variance(),
    "by_size": lambda model, _: model.by_size(),
    "trace": lambda model, _: trace_table(model),
}
