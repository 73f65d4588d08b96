"""What every fit offers: coefficients, notes, predictions and a readable form."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import pandas as pd

from inferreg.inference.prediction.predictor import Predictor
from inferreg.models.base import Fitted
from inferreg.models.display import Display, Printable
from inferreg.notes import Note, warn

Model = TypeVar("Model", bound=Fitted)


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Printable, Generic[Model]):
    """The public face of a fitted model."""

    _model: Model

    def _display(self) -> Display:
        return self._model.display()

    @property
    def coef(self) -> pd.Series:
        """The coefficients, in the data's units."""
        return self._model.table()["estimate"]

    @property
    def log_likelihood(self) -> float:
        """The Gaussian log-likelihood at these coefficients, with noise variance RSS/n.

        A penalty is no part of it. It is NaN if the fit is exact.
        """
        return self._model.log_likelihood

    @property
    def n_obs(self) -> int:
        """The number of rows used."""
        return self._model.design.n_obs

    @property
    def notes(self) -> tuple[Note, ...]:
        """What was decided on your behalf, and what to be careful about."""
        return self._model.notes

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
        table, notes = self._model.predictor().table(new, None, read=read)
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
        return interval_table(self._model.predictor(), new, level, kind, weights, read)


def interval_table(
    predictor: Predictor, new: Any, level: float, kind: str | None, weights: Any, read: Any
) -> pd.DataFrame:
    table, notes = predictor.table(new, kind or predictor.usual_kind, level, weights, read)
    warn(notes, stacklevel=4)
    return table[["prediction", "low", "high"]]


def model_of(fit: Fit[Model]) -> Model:
    return fit._model


def trace_table(model: Fitted) -> pd.DataFrame | None:
    if model.descent is None:
        return None
    table = pd.DataFrame(model.descent.trace, columns=["iteration", "objective", "gradient_norm"])
    return table.astype({"iteration": int})
