"""The tables of `inferreg fit --show`. A model's row in `MODELS` names those that it has."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from inferreg.errors import InferregError
from inferreg.fits.base import trace_table
from inferreg.fits.linear import LinearFit
from inferreg.fits.mixed import MixedFit
from inferreg.fits.penalized import PenalizedFit
from inferreg.fits.wald import WaldFit
from inferreg.formatting import listing

_FLAGS = {
    "debiased": ("sigma", "cov", "focus"),
    "double_selection": ("sigma", "cov", "focus"),
    "polyhedral": ("sigma",),
    "split": ("sigma",),
    "bootstrap": ("focus", "draws"),
}


@dataclass(frozen=True)
class Intervals:
    """A table of intervals that takes flags of its own."""

    table: str
    flags: dict[str, Any]

    @classmethod
    def take(cls, show: str | None, options: dict[str, Any]) -> "Intervals | None":
        """Removes its flags from `options`. For least squares, --cov is the model's own."""
        own = _FLAGS.get(show or "", ())
        flags = {name: value for name in own if (value := options.pop(name, None)) is not None}
        for name in ("sigma", "focus", "draws"):
            if options.pop(name, None) is not None:
                tables = [table for table, taken in _FLAGS.items() if name in taken]
                raise InferregError(f"--{name} is for --show {listing(tables)}.")
        return cls(show, flags) if show and own else None

    def answer(self, model: Any, level: float) -> pd.DataFrame:
        if self.table != "bootstrap":
            return PenalizedFit(model).infer(self.table, level, **self.flags)
        flags, seed = dict(self.flags), model.resampling.seed
        if "focus" not in flags:
            raise InferregError("--show bootstrap needs --focus, the term to test.")
        return LinearFit(model).bootstrap(flags.pop("focus"), **flags, seed=seed, level=level)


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
    "anova": lambda model, _: WaldFit(model).anova(),
    "diagnostics": lambda model, _: WaldFit(model).diagnostics(),
    "vif": lambda model, _: LinearFit(model).vif().to_frame("vif"),
    "influence": _influence,
    "sensitivity": lambda model, level: LinearFit(model).sensitivity(level),
    "sigma": _sigma,
    "covariance": lambda model, _: WaldFit(model).covariance,
    "group_effects": lambda model, level: WaldFit(model).group_effects(level),
    "variance_components": lambda model, level: MixedFit(model).variance_intervals(level),
    "correlations": lambda model, _: MixedFit(model).correlations,
    "path": lambda model, _: PenalizedFit(model).path,
    "cv": lambda model, _: PenalizedFit(model).cv,
    "stability": lambda model, _: PenalizedFit(model).stability(),
    "factors": lambda model, _: PenalizedFit(model).penalty_factor.to_frame(),
    "seeds": lambda model, _: PenalizedFit(model).reseeded(),
    "translations": _translations,
    "bias_variance": lambda model, _: PenalizedFit(model).bias_variance(),
    "by_size": lambda model, _: model.by_size(),
    "trace": lambda model, _: trace_table(model),
}
