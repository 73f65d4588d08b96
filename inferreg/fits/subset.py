"""The result of `best_subset`."""

import pandas as pd

from inferreg.fits.base import Fit
from inferreg.models.subset import SubsetModel


class SubsetFit(Fit[SubsetModel]):
    """Least squares on the best subset of the columns.

    Examples
    --------
    >>> import inferreg as ir
    >>> fit = ir.best_subset("progression ~ .", ir.datasets.diabetes())
    >>> fit.by_size.loc[2, "terms"]
    ['bmi', 'ltg']
    """

    @property
    def selected(self) -> list[str]:
        """The terms of the chosen subset, and any unpenalised ones."""
        return self._model.selected

    @property
    def by_size(self) -> pd.DataFrame:
        """The best subset of each size. `proven` is False where the search could not prove it."""
        return self._model.by_size()

    def table(self) -> pd.DataFrame:
        """The estimates. Selection invalidates the usual errors, so the other columns are NaN."""
        return self._model.table()
