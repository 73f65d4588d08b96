"""What every fit offers: to users, its coefficients and predictions; to later layers, more."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, Design, offsets
from inferreg.data.design.group_effects import GroupEffects
from inferreg.formatting import listing
from inferreg.inference.conformal import Conformal, HeldOut, calibrate
from inferreg.inference.estimates import residuals_of
from inferreg.inference.predictor import Predictor
from inferreg.inference.selection.intervals import Selection
from inferreg.inference.tables import estimates_table, information_criteria
from inferreg.models.dataset import Dataset
from inferreg.models.display import Display, Printable
from inferreg.notes import InferregError, Note, remark, warn
from inferreg.options.checks import choice
from inferreg.options.declared import Settings
from inferreg.options.keywords import Read
from inferreg.progress import showing_progress
from inferreg.registry import FIT_CHARTS, MODELS
from inferreg.results import records as r
from inferreg.results.statements import Estimate
from inferreg.results.structure import Absorbed, Structure
from inferreg.solvers.gradient import Descent
from inferreg.tuning.validation import Procedure, outer_fits

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Printable):
    """A fitted model. Its public members are those that `dir` lists."""

    _public: ClassVar[str] = (
        "coef figures fitted log_likelihood n_obs notes plot predict predict_interval residuals "
        "table"
    )

    name: str  # its key in `MODELS`
    dataset: Dataset
    beta: Array  # intercept first, with zeros for whatever the model lacks
    procedure: Procedure  # how to make this fit again from some folds' cross-products
    descent: Descent | None  # if an iterative solver found it

    def __dir__(self) -> list[str]:
        listed = (vars(kind).get("_public", "") for kind in type(self).__mro__)
        return " ".join(listed).split()

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it is read-only, and a copy by pickling's rules would lose its index

    @classmethod
    @abstractmethod
    def of(cls, name: str, dataset: Dataset, settings: Settings) -> "Fit":
        """`settings` has the options that the model's row names, and defaults for the others."""

    @property
    @abstractmethod
    def log_likelihood(self) -> float: ...

    @property
    @abstractmethod
    def effective_df(self) -> float: ...

    @abstractmethod
    def cross_check(self, level: float) -> list[r.Check]: ...

    @property
    def design(self) -> Design:
        return self.dataset.design

    def has_terms_of(self, dataset: Dataset) -> bool:
        """Or else it has made smooths of them, or taken the response's log."""
        return self.design.encoding is dataset.design.encoding

    @property
    def title(self) -> str:
        return MODELS[self.name].title

    @property
    def coef(self) -> pd.Series:
        """The coefficients, in the data's units."""
        return self.table()["estimate"]

    def table(self) -> pd.DataFrame:
        """The estimates. A penalty or a selection biases them, so the other columns are NaN."""
        first = self.design.first_shown
        return estimates_table(self.design.encoding.coefficient_names[first:], self.beta[first:])

    def table_at(self, level: float) -> pd.DataFrame:
        return self.table()

    @property
    def n_obs(self) -> int:
        """The number of rows used."""
        return self.design.n_obs

    @property
    def notes(self) -> tuple[Note, ...]:
        """What was decided on your behalf, and what to be careful about."""
        return self.design.notes

    @property
    def selected(self) -> list[str]:
        """The terms whose coefficient is not zero, the intercept aside."""
        return selected_names(self.design, self.beta)

    @property
    def aic(self) -> float:
        """Akaike's criterion. It does not count the noise's variance, so R's is 2 more.

        A penalised fit counts its `effective_df`, with no charge for choosing lambda.
        """
        return information_criteria(self.log_likelihood, self.effective_df, self.n_obs)[0]

    @property
    def bic(self) -> float:
        """Schwarz's criterion, with the same count as `aic`."""
        return information_criteria(self.log_likelihood, self.effective_df, self.n_obs)[1]

    @property
    def trace(self) -> pd.DataFrame | None:
        """The objective and the gradient's norm along the way, for solver "gd" or "sgd"."""
        if self.descent is None:
            return None
        columns = ["iteration", "objective", "gradient_norm"]
        return pd.DataFrame(self.descent.trace, columns=columns).astype({"iteration": int})

    def at_rows(self) -> tuple[Array, Array, Array]:
        return residuals_of(self.design, self.beta)

    def _labels(self, rows: Array) -> pd.Index:
        message = (
            "A pickled fit does not keep the labels of its rows, so these are positions from 0. "
            "data.index[positions] gives the labels."
        )
        warn([remark("index_not_kept", message)] if self.design.origin.lost_index else [])
        return self.design.labels(rows)

    def _by_row(self, rows: Array, values: Array, name: str) -> pd.Series:
        """Once for a row that a frequency weight repeats."""
        first = np.diff(self.design.originals(rows), prepend=-1) != 0
        return pd.Series(values[first], self._labels(rows[first]), name=name)

    @property
    def fitted(self) -> pd.Series:
        """The fit at each row used, with any offset and any effects of its groups."""
        rows, fitted, _ = self.at_rows()
        return self._by_row(rows, fitted + offsets(self.design), "fitted")

    @property
    def residuals(self) -> pd.Series:
        """The formula's left side less `fitted`. They are not weighted."""
        rows, _, residuals = self.at_rows()
        return self._by_row(rows, residuals, "residual")

    @property
    def figures(self) -> list[str]:
        """The names that `plot` takes."""
        return list(resolve_name(FIT_CHARTS)(self))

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
        charts = resolve_name(FIT_CHARTS)(self)
        chosen = next(iter(charts)) if name is None else choice("The figure", name, list(charts))
        return charts[chosen].figure()

    def predict(
        self, new: Any = None, *, read: Read = None, unseen: str | None = None, original: Any = None
    ) -> pd.Series:
        """Predict each row of `new`, on the scale of the formula's left side; or give `fitted`.

        Columns are matched by name, and only those that the model uses are needed. A row with a
        missing value or an unseen level gets NaN, and a warning says why. With
        ``unseen="average"``, such a level gets the mix of levels of the fitted rows. For
        ``log(y)``, ``original="mean"`` or ``"median"`` predicts that of y itself.

        Examples
        --------
        >>> import inferreg as ir
        >>> fit = ir.ols("progression ~ bmi", ir.datasets.diabetes())
        >>> fit.predict({"bmi": [20, 30]}).round().tolist()
        [87.0, 189.0]
        """
        if new is None and original is not None:
            raise InferregError("original needs the rows to predict.")
        if new is None:
            return self.fitted
        return self.predictor().predictions(new, read, unseen, original)

    @showing_progress()
    def predict_interval(
        self,
        new: Any,
        level: float = 0.95,
        kind: str | None = None,
        *,
        weights: Any = None,
        read: Read = None,
        unseen: str | None = None,
    ) -> pd.DataFrame:
        """Predictions with intervals: the columns `prediction`, `low` and `high`.

        If the fit fills in missing values, or `unseen` is given, `filled` marks the rows affected.
        For ``log(y)``, columns that end in `_original` are on the scale of y.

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
        return self.predictor().intervals(new, kind, level, weights, read, unseen)

    @cached_property
    def smearing(self) -> float:
        """Duan's (1983) factor, from the exponential of a fitted logarithm to a mean."""
        base, beta = self.design.encoding.response.node.log_base, self.beta
        if not (base and self.dataset.by_cross_products):
            return np.nan

        def sums(block: Block) -> Array:
            sizes = np.exp(np.minimum((block.y - block.x @ beta[1:] - beta[0]) * base, 100))
            return np.array([block.weights @ sizes, block.weights.sum()])

        return float(np.divide(*self.design.total(sums)))

    @property
    def groups(self) -> GroupEffects | None:
        return self.dataset.absorbed_effects

    def predictor(self) -> Predictor:
        parts = self.design.encoding, self.design.weights, self.beta, lambda: self.conformal
        return Predictor(*parts, groups=self.groups, smearing=self.smearing)

    @property
    def selection(self) -> Selection | None:
        """What intervals after selection start from, if this model has them."""
        return None

    @property
    def settled(self) -> Procedure:
        """The procedure, with whatever it tunes held at this fit's choice."""
        return self.procedure

    @cached_property
    def outer_coefs(self) -> Array:
        """The model fitted again without each fold."""
        return outer_fits(self.dataset.by_fold, self.procedure)

    @cached_property
    def held_out(self) -> HeldOut:
        by_fold, seed = self.dataset.by_fold, self.dataset.seed
        return HeldOut.of(by_fold.tested, by_fold.folds, self.outer_coefs, seed)

    @cached_property
    def conformal(self) -> Conformal:
        if why := self.dataset.lacks.get("conformal"):
            raise InferregError(why)
        by_fold, seed = self.dataset.by_fold, self.dataset.seed
        return calibrate(by_fold, self.procedure, seed, lambda: self.held_out, self.beta)

    @property
    def rows_used(self) -> str:
        design = self.design
        said = [f"{design.n_obs:,} of {design.origin.rows_read:,} rows used"]
        if sizes := listing(f"{g.name} ({g.size:,})" for g in design.groupings):
            said.append(f"{'groups' if design.random else 'absorbed effects'}: {sizes}")
        return "; ".join(said)

    def summary_lines(self, level: float) -> list[str]:
        """What is printed between the title and the table."""
        return [self.rows_used]

    def printed_table(self, level: float) -> pd.DataFrame:
        return self.table_at(level)

    def display(self, level: float = 0.95) -> Display:
        title = f"{self.title.capitalize()}: {self.design.origin.formula[:200]}"
        return Display([title, *self.summary_lines(level)], self.printed_table(level), self.notes)

    def _display(self) -> Display:
        return self.display()

    def statistics(self) -> dict[str, float]:
        """The figures of `inferreg fit --format json`."""
        return {"log_likelihood": self.log_likelihood}

    def record(self, level: float, deviations: Array) -> r.Model:
        """`deviations` are the columns'. The analysis adds the conformal scores."""
        terms = r.rows_of(Estimate, self.table_at(level))
        solved = (self.descent.solver, self.descent.trace) if self.descent else ("direct", None)
        figures = (self.log_likelihood, self.aic, self.bic, self.effective_df)
        model = r.Model(terms, *figures, conformal=None, solver=solved[0], trace=solved[1])
        return replace(model, smearing=self.smearing)

    def structure(self, level: float | None = None) -> tuple[Structure, list[Note]]:
        """What is particular to this fit, for the page. Intervals that are slow need a `level`."""
        design = self.design
        if not (within := design.within):
            return Structure(), []
        sizes = {grouping.name: grouping.size for grouping in design.absorbed}
        nested = [grouping.name for grouping in within.nested]
        lost = [design.encoding.names[j] for j in within.lost if j < design.width]
        return Structure(Absorbed(sizes, within.rank, nested, lost)), []


def selected_names(design: Design, coef: Array) -> list[str]:
    return [design.encoding.names[j] for j in np.flatnonzero(coef[1:])]
