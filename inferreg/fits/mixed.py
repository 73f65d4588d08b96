"""The result of `mixed`."""

import pandas as pd

from inferreg.fits.wald import WaldFit
from inferreg.inference.mixed.shares import correlations
from inferreg.models.mixed import MixedModel
from inferreg.options.checks import confidence_level
from inferreg.status import with_progress


class MixedFit(WaldFit[MixedModel]):
    """A linear mixed model. Its tests and intervals have Satterthwaite's degrees of freedom.

    Examples
    --------
    >>> import inferreg as ir
    >>> fit = ir.mixed("body_mass_g ~ sex + (1 | species:island)", ir.datasets.penguins())
    >>> fit.variance_components["group"].tolist()
    ['species:island', 'Residual']
    >>> len(fit.group_effects())
    5
    """

    @property
    def log_likelihood(self) -> float:
        """The maximum of the likelihood; for REML, of the restricted likelihood."""
        return self._model.log_likelihood

    @property
    def variance_components(self) -> pd.DataFrame:
        """A row for each variance: its `group`, `term` and `sd`, with a 95% profile interval.

        The intervals are calculated on first use, and take several times as long as the fit.
        """
        return self._model.variance_components(0.95)

    @with_progress
    def variance_intervals(self, level: float) -> pd.DataFrame:
        """`variance_components`, at another confidence level."""
        return self._model.variance_components(confidence_level(level))

    @property
    def correlations(self) -> pd.DataFrame:
        """For each pair of one group's effects, `term` and `other`, their `correlation`."""
        return correlations(self._model.estimated)

    @property
    def icc(self) -> float:
        """The intraclass correlation: the groups' share of the variance that the terms leave.

        It is that of all groupings together. With random slopes it is averaged over the rows.
        """
        return sum(self._model.shares.icc.values())
