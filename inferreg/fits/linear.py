"""The result of `mle` and `ols`."""

from collections.abc import Sequence

import pandas as pd

from inferreg.data.design.offsets import offsets
from inferreg.fits.base import trace_table
from inferreg.fits.wald import WaldFit, as_texts
from inferreg.formatting import row_list
from inferreg.inference import expressions
from inferreg.inference.bootstrap import wild_bootstrap
from inferreg.inference.diagnostics.influence import influence, variance_inflation
from inferreg.inference.tables import explained
from inferreg.models.imputed import needs_one_data_set
from inferreg.models.linear import LeastSquaresModel
from inferreg.notes import remark, warn
from inferreg.options import checks
from inferreg.status import with_progress


class LinearFit(WaldFit[LeastSquaresModel]):
    """A Gaussian linear model, from `mle` (normal intervals) or `ols` (Student's t).

    Examples
    --------
    >>> import inferreg as ir
    >>> fit = ir.ols("progression ~ bmi + bp", ir.datasets.diabetes())
    >>> round(fit.r_squared, 3), fit.df_resid
    (0.396, 439)
    >>> fit.test("bmi = bp")["p_value"].item() < 0.001
    True
    """

    @property
    def r_squared(self) -> float:
        """Centred, unless the model does not span a constant; a note then says so."""
        return self._regression.r_squared

    @property
    def within_r_squared(self) -> float:
        """The share that the terms explain of what absorbed effects leave; NaN without any."""
        return self._regression.within_r_squared

    @property
    def adj_r_squared(self) -> float:
        """R², less what this many coefficients would explain by chance."""
        return self._regression.adj_r_squared

    @property
    def df_resid(self) -> int:
        """The rows used, less the coefficients and the absorbed effects that are estimated."""
        return self._regression.fit.df_resid

    @property
    def trace(self) -> pd.DataFrame | None:
        """The objective and the gradient's norm along the way, for solver "gd" or "sgd"."""
        return trace_table(self._model)

    def sigma_interval(self, level: float = 0.95) -> tuple[float, float]:
        """Asymptotic for `mle`, and exact for `ols`. Both lean heavily on Gaussian noise."""
        if self._regression.choice.robust:
            message = (
                "The interval for sigma assumes independent Gaussian noise of one size, whatever "
                "the covariance, and is otherwise too narrow."
            )
            warn([remark("sigma_assumes_equal_noise", message)])
        return self._model.sigma_interval(level)

    @with_progress
    def bootstrap(
        self, term: str | Sequence[str], draws: int = 999, seed: int = 0, *, level: float = 0.95
    ) -> pd.DataFrame:
        """A coefficient's p-value and interval by the restricted wild bootstrap.

        It is for a term that few rows or clusters decide, where robust intervals are too narrow.
        Signs are drawn for whole clusters if the fit has them. An end can be infinite.

        Parameters
        ----------
        term
            A coefficient; or a term or a column, for a row for each of its coefficients.
        draws
            The number of random sets of signs. If there are no more in all, each is used once.

        Examples
        --------
        >>> import inferreg as ir
        >>> fit = ir.ols("progression ~ bmi + bp", ir.datasets.diabetes())
        >>> fit.bootstrap("bmi")[["conf_low", "conf_high"]].round().to_numpy().tolist()
        [[7.0, 10.0]]
        """
        if self._model.resampling.imputations:
            raise needs_one_data_set("bootstrap")
        table, notes = wild_bootstrap(
            self._regression,
            checks.texts("term", term),
            checks.whole_number("draws", draws, 1, 1_000_000),
            checks.whole_number("seed", seed),
            checks.confidence_level(level),
        )
        warn(notes)
        return table

    def derive(self, expression: str | Sequence[str], level: float = 0.95) -> pd.DataFrame:
        """A smooth function of the coefficients and `sigma`, with its delta-method interval.

        Examples
        --------
        >>> import inferreg as ir
        >>> fit = ir.mle("progression ~ bmi + bp", ir.datasets.diabetes())
        >>> fit.derive("bmi / bp")["estimate"].round(1).item()
        6.2
        """
        table, notes = expressions.derive(self._regression, as_texts(expression), level)
        warn(notes)
        return table

    def influence(self) -> pd.DataFrame:
        """For each row used: fitted value, residuals, leverage and Cook's distance."""
        table, design = influence(self._model.examined), self._model.design
        if len(pinned := table.index[table["leverage"] == 1]):
            message = (
                f"The fit passes exactly through data {row_list(pinned)}, counting from 1. A row "
                "of leverage 1 has no standardised residual or Cook's distance."
            )
            warn([remark("leverage_one", message)])
        table["fitted"] += pd.Series(offsets(design), self._model.residuals()[0])
        return table.set_axis(self._labels(table.index.to_numpy()))

    def vif(self) -> pd.Series:
        """The generalised variance inflation factor of each term."""
        return variance_inflation(self._model.examined)

    def sensitivity(self, level: float = 0.95) -> pd.DataFrame:
        """Each t interval under classical and robust errors, and without influential rows.

        The `small_sample` columns give a fourth view: HC3, or CR2 for clusters, on each term's
        effective degrees of freedom. `changes` marks the terms for which the views do not agree on
        whether zero is excluded.
        """
        view = self._model.sensitivity
        rows = ", ".join(map(str, self._labels(view.trimmed_rows)))
        return explained(
            view.table(level),
            robust=view.robust.label,
            trimmed=f"without the rows labelled {rows}" if rows else "none, after imputation",
            small_sample=view.small_sample.label,
        )
