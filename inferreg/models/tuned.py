"""What the models that penalise or select have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.blocks import Design
from inferreg.data.sources.names import Names
from inferreg.errors import InferregError, suggestion
from inferreg.inference.likelihood import log_likelihood
from inferreg.models.base import Fitted
from inferreg.options.declared import Settings
from inferreg.results import records as r
from inferreg.solvers.problem import Scaling
from inferreg.tuning.pieces import Pieces
from inferreg.tuning.validation import Curve


@dataclass(frozen=True, eq=False)
class TunedModel(Fitted):
    pieces: Pieces  # that it was tuned on

    @property
    def absorbed_df(self) -> int:
        return self.design.within.rank - 1 if self.design.within else 0

    def residual_sum(self, coef: Array) -> float:
        """From the moments, unless it is so small that they would give rounding."""
        pieces = self.pieces
        rss = sum(pieces.squared_errors(piece, coef[None])[0] for piece in pieces.everything)
        scale = pieces.response_moments().products[-1, -1]
        if rss > 1e-5 * scale:
            return float(rss)
        rss = self.design.total(lambda b: b.weights @ (b.y - b.x @ coef[1:] - coef[0]) ** 2)
        size = scale + pieces.weights.sum() * self.design.pivot[-1] ** 2
        return float(rss) if rss > 1e-28 * size else 0.0

    @cached_property
    def log_likelihood(self) -> float:
        rss = self.residual_sum(self.coef)
        return log_likelihood(rss, self.design.n_obs, self.pieces.log_weights)


def tuning_record(how: str, folds: str, grid: Array, chosen: int, curve: Curve | None) -> r.Tuning:
    if curve is None:
        return r.Tuning(how, grid, chosen, None, None, None, folds=folds)
    return r.Tuning(how, grid, chosen, curve.mse, curve.std_error, curve.one_se, folds=folds)


def scaling_of(design: Design, settings: Settings) -> Scaling:
    free = _free_columns(design, settings.unpenalized)
    if len(free) == design.width:
        raise InferregError("There is no term to penalise or select. Use mle or ols.")
    return Scaling(design.encoding.intercept, settings.standardize, free)


def _free_columns(design: Design, names: Sequence[str | int]) -> tuple[int, ...]:
    """Each name is a term of the formula, one of its columns, or a column's position."""
    if not names:
        return ()
    encoding = design.encoding
    known = {name: range(j, j + 1) for j, name in enumerate(encoding.names)}
    known |= {term.label: span for term, span in zip(encoding.terms, encoding.spans, strict=True)}
    finder, free = Names(list(known)), set[int]()
    for name in names:
        if isinstance(name, bool | np.bool_):
            raise InferregError("unpenalized takes the names of terms, not True or False.")
        if found := finder.get(str(name).strip("`")):
            free.update(known[found])
        elif isinstance(name, int | np.integer) and 0 <= name < design.width:
            free.add(int(name))
        elif name != "Intercept":
            hint = suggestion(str(name), known)
            raise InferregError(f"unpenalized names '{name}', which is not a term.{hint}")
    return tuple(sorted(free))
