"""What every fit offers: coefficients, notes, predictions and a readable form."""

from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import pandas as pd

from inferreg.arrays import Array
from inferreg.data.design.offsets import offsets
from inferreg.inference.prediction.predictor import Predictor
from inferreg.models.base import Fitted
from inferreg.models.display import Display, Printable
from inferreg.notes import Note, remark, warn
from inferreg.options.checks import choice
from inferreg.registry import FIT_CHARTS
from inferreg.status import with_progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Model = TypeVar("Model", bound=Fitted)


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Printable, Generic[Model]):
    """The public face of a fitted model."""

    _model: Model

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it is read-only, and a copy by pickling's rules would lose its index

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

    def _labels(self, rows: Array) -> pd.Index:
        message = (
            "A pickled fit does not keep the labels of its rows, so these are positions from 0. "
            "data.index[positions] gives the labels."
        )
        warn([remark("index_not_kept", message)] if self._model.design.origin.lost_index else [])
        return self._model.design.labels(rows)

    def _by_row(self, rows: Array, values: Array, name: str) -> pd.Series:
        return pd.Series(values, self._labels(rows), name=name)

    @property
    def fitted(self) -> pd.Series:
        """The fit at each row used, with any offset and any effects of its groups."""
        rows, fitted, _ = self._model.residuals()
        return self._by_row(rows, fitted + offsets(self._model.design), "fitted")

    @property
    def residuals(self) -> pd.Series:
        """The formula's left side less `fitted`. They are not weighted."""
        rows, _, residuals = self._model.residuals()
        return self._by_row(rows, residuals, "residual")

    @property
    def figures(self) -> list[str]:
        """The names that `plot` takes."""
        return list(resolve_name(FIT_CHARTS)(self._model))

    def plot(self, name: str | None = None) -> "Figure":
        """One of this fit's charts, as a matplotlib figure; by default the first of `figures`.

        Examples
        --------
        >>> import inferreg as ir
        >>> fit = ir.lasso("progression ~ .", ir.datasets.diabetes())
        >>> fit.figures
        ['cv', 'path', 'residuals']
        >>> fit.plot("path").savefig(getfixture("tmp_path") / "path.png")
        """
        charts = resolve_name(FIT_CHARTS)(self._model)
        chosen = next(iter(charts)) if name is None else choice("The figure", name, list(charts))
        return charts[chosen].figure()

    def predict(
        self, new: Any = None, *, read: Mapping[str, Any] | None = None, unseen: str | None = None
    ) -> pd.Series:
        """Predict each row of `new`, on the scale of the formula's left side; or give `fitted`.

        Columns are matched by name, and only those that the model uses are needed. A row with a
        missing value or an unseen level gets NaN, and a warning says why. With
        ``unseen="average"``, such a level gets the mix of levels of the fitted rows.

        Examples
        --------
        >>> import inferreg as ir
        >>> fit = ir.ols("progression ~ bmi", ir.datasets.diabetes())
        >>> fit.predict({"bmi": [20, 30]}).round().tolist()
        [87.0, 189.0]
        """
        return (
            self.fitted if new is None else predictions(self._model.predictor(), new, read, unseen)
        )

    @with_progress
    def predict_interval(
        self,
        new: Any,
        level: float = 0.95,
        kind: str | None = None,
        *,
        weights: Any = None,
        read: Mapping[str, Any] | None = None,
        unseen: str | None = None,
    ) -> pd.DataFrame:
        """Predictions with intervals: the columns `prediction`, `low` and `high`.

        If the fit fills in missing values, or `unseen` is given, `filled` marks the rows affected.

        Parameters
        ----------
        kind
            "mean" is for the mean response and "observation" for a new row under Gaussian noise;
            both need `mle`, `ols` or `mixed`. "conformal" is for a new row under any noise, and
            "conformal_scaled" lets its width follow the noise. The default is "observation" for
            `mle`, `ols` and `mixed`, and "conformal" for the rest.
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
        return interval_table(self._model.predictor(), new, level, kind, weights, read, unseen)


def predictions(predictor: Predictor, new: Any, read: Any, unseen: str | None) -> pd.Series:
    table, notes = predictor.table(new, None, read=read, unseen=unseen)
    warn(notes)
    return table["prediction"]


def interval_table(
    predictor: Predictor,
    new: Any,
    level: float,
    kind: str | None,
    weights: Any,
    read: Any,
    unseen: str | None,
) -> pd.DataFrame:
    table, notes = predictor.table(new, kind or predictor.usual_kind, level, weights, read, unseen)
    warn(notes)
    return table.filter(["prediction", "low", "high", "filled"])


def model_of(fit: Fit[Model]) -> Model:
    return fit._model


def trace_table(model: Fitted) -> pd.DataFrame | None:
    if model.descent is None:
        return None
    table = pd.DataFrame(model.descent.trace, columns=["iteration", "objective", "gradient_norm"])
    return table.astype({"iteration": int})
