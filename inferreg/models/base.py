"""What every fit offers: coefficients, notes, predictions and a readable form."""

import html
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.design.blocks import Design
from inferreg.data.design.folds import make_folds
from inferreg.formatting import figure, p_value
from inferreg.inference.prediction.conformal import Conformal, HeldOut, calibrate
from inferreg.inference.prediction.predictor import Predictor
from inferreg.notes import Note, warn
from inferreg.tuning.nested import Procedure, outer_fits
from inferreg.tuning.pieces import Pieces, divide


def _as_text(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "i":
        return column.map("{:,}".format)
    return column.map(p_value if column.name == "p_value" else figure)


class Printable(ABC):
    """A heading, a table and notes, as text and as HTML."""

    @abstractmethod
    def table(self) -> pd.DataFrame: ...

    @property
    @abstractmethod
    def notes(self) -> tuple[Note, ...]: ...

    @abstractmethod
    def _heading(self) -> list[str]: ...

    def _shown(self) -> pd.DataFrame:
        table = self.table().dropna(axis=1, how="all")
        if "df" in table and table["df"].nunique() < 2:
            table = table.drop(columns="df")
        return table.apply(_as_text).rename_axis(None)

    def __repr__(self) -> str:
        table = self._shown().to_string(max_rows=60)
        parts = ("\n".join(self._heading()), table, "\n".join(map(str, self.notes)))
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        title, *lines = map(html.escape, self._heading())
        notes = "".join(f"<p>{html.escape(str(note))}</p>" for note in self.notes)
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><b>{title}</b><br>{'<br>'.join(lines)}</p>"
            f"{self._shown().to_html(max_rows=60, border=0)}{notes}</div>"
        )


@dataclass(frozen=True)
class Resampling:
    """The user's `folds` and `seed`, and the pieces that they give, made when first needed."""

    design: Design
    folds: Any = 10
    seed: int = 0

    @cached_property
    def pieces(self) -> Pieces:
        return divide(self.design, make_folds(self.design, self.folds, self.seed))


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Printable):
    _name: str
    _resampling: Resampling

    @property
    def _design(self) -> Design:
        return self._resampling.design

    @property
    @abstractmethod
    def _coef(self) -> Array:
        """Intercept first, with zeros for whatever the model lacks."""

    @property
    @abstractmethod
    def _procedure(self) -> Procedure:
        """How to make this fit again on part of the rows."""

    @property
    @abstractmethod
    def log_likelihood(self) -> float: ...

    @property
    def coef(self) -> pd.Series:
        """The coefficients, in the data's units."""
        encoding = self._design.encoding
        coef = pd.Series(
            self._coef,
            pd.Index(encoding.coefficient_names, name="term"),
            name="estimate",
            copy=True,
        )
        return coef.iloc[int(not encoding.intercept) :]

    @property
    def n_obs(self) -> int:
        """The number of rows used."""
        return self._design.n_obs

    def _rows_line(self) -> str:
        return f"{self.n_obs:,} of {self._design.origin.rows_read:,} rows used"

    @cached_property
    def _outer_coefs(self) -> Array:
        return outer_fits(self._resampling.pieces, self._procedure)

    @cached_property
    def _held_out(self) -> HeldOut:
        folds, seed = self._resampling.pieces.folds, self._resampling.seed
        return HeldOut.of(self._design, folds, self._outer_coefs, seed)

    @cached_property
    def _conformal(self) -> Conformal:
        pieces, seed = self._resampling.pieces, self._resampling.seed
        return calibrate(pieces, self._procedure, seed, lambda: self._held_out)

    def _predictor(self) -> Predictor:
        return Predictor(
            self._design.encoding, self._design.weights, self._coef, lambda: self._conformal
        )

    def predict(self, new: Any, *, read: Mapping[str, Any] | None = None) -> pd.Series:
        """Predict each row of `new`, on the scale of the formula's left side.

        Columns are matched by name. A row with a missing value or an unseen level gets NaN, and
        a warning says why.

        Examples
        --------
        >>> import inferreg as ir
        >>> fit = ir.ols("progression ~ bmi", ir.datasets.diabetes())
        >>> fit.predict({"bmi": [20, 30]}).round().tolist()
        [87.0, 189.0]
        """
        table, notes = self._predictor().table(new, None, read=read)
        warn(notes)
        return table["prediction"]

    def predict_interval(
        self,
        new: Any,
        level: float = 0.95,
        kind: str | None = None,
        *,
        weights: Any = None,
        read: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Predictions with intervals: the columns `prediction`, `low` and `high`.

        Parameters
        ----------
        kind
            "mean" is for the mean response and "observation" for a new row under Gaussian noise;
            both need `mle` or `ols`. "conformal" is for a new row under any noise, and
            "conformal_scaled" lets its width follow the noise. The default is "observation" for
            `mle` and `ols`, and "conformal" for the rest.
        weights
            For a weighted fit, the new rows' weights; by default, their column of the same name.

        Examples
        --------
        >>> import inferreg as ir
        >>> fit = ir.ols("progression ~ bmi", ir.datasets.diabetes())
        >>> fit.predict_interval({"bmi": [30]}, kind="mean").round()
           prediction    low   high
        0       189.0  182.0  197.0
        """
        return interval_table(self._predictor(), new, level, kind, weights, read)


def interval_table(
    predictor: Predictor, new: Any, level: float, kind: str | None, weights: Any, read: Any
) -> pd.DataFrame:
    table, notes = predictor.table(new, kind or predictor.usual_kind, level, weights, read)
    warn(notes, stacklevel=4)
    return table.drop(columns="outside")


def selected_names(design: Design, coef: Array) -> list[str]:
    return [design.encoding.names[j] for j in np.flatnonzero(coef[1:])]
