"""The estimates of a model whose noise has a structure, and their likelihood ratio."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse, special
from scipy.sparse.linalg import spsolve

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, Design, Noise, spans
from inferreg.data.design.group_effects import MOST_SHARED, GroupEffects, GroupTable
from inferreg.data.design.grouping import is_nested
from inferreg.data.formula.encoding import INTERCEPT
from inferreg.formatting import quoted
from inferreg.inference.covariance.base import Covariance, CovarianceChoice, FewestDegrees
from inferreg.inference.covariance.sandwich import covariance
from inferreg.inference.estimates import Estimates, residuals_of
from inferreg.inference.forecast import Forecast
from inferreg.inference.hypotheses import WRONG_WAY, require_nested
from inferreg.inference.regression import regress
from inferreg.inference.tables import explained
from inferreg.noise.degrees import MixedDegrees
from inferreg.noise.likelihood import Solution, maximise
from inferreg.noise.random_terms import RandomTerms
from inferreg.noise.residuals import SIMPLER
from inferreg.noise.structure import forecast_of
from inferreg.notes import InferregError, Note, Remedy
from inferreg.options.declared import KENWARD_ROGER
from inferreg.solvers.least_squares import LeastSquares


def _blocks(loadings: sparse.csr_array, inverse: Array | sparse.csr_array, q: int) -> Array:
    """Of loadings @ inverse @ loadings.T, the block of each level."""
    levels = loadings.shape[0] // q
    blocks, width = np.empty((levels, q, q)), len(inverse) if isinstance(inverse, np.ndarray) else 1
    for span in spans(levels, width):
        rows = [loadings[i * levels + span.start : i * levels + span.stop] for i in range(q)]
        for i, through in enumerate(row @ inverse for row in rows):
            for j, other in enumerate(rows):
                blocks[span, i, j] = other.multiply(through).sum(axis=1)
    return blocks


def _of_columns(plain: LeastSquares, means: Array) -> Array:
    """What the effects would be if each of [1, x, y], less its shift, were the response.

    `means` are those for the orthonormal columns of `plain`, and its residual at unit length.
    """
    taken = np.zeros((len(means), len(plain.shift)))
    taken[:, plain.kept] = np.linalg.solve(plain.basis[plain.kept].T, means[:, :-1].T).T
    taken[:, plain.aliased] = -taken[:, plain.kept] @ plain.relations[:, plain.kept].T
    taken[:, -1] = means[:, -1] * np.sqrt(plain.rss) + taken[:, :-1] @ plain.shifted_coef
    return taken


def without_effects(random: RandomTerms, effects: Array, block: Block) -> Block:
    """The response less its groups' effects, whose least-squares fit is the mixed model's."""
    taken = random.z(block) @ effects / np.sqrt(block.weights)
    return replace(block, y=block.y - taken, taken=taken)


class Predicted:
    """BLUPs. Unlike lme4's, their variances allow for estimated coefficients (Henderson, 1975)."""

    def __init__(self, fit: Solution) -> None:
        self.fit, self._posterior = fit, fit.marginal.posterior(fit.random.by_grouping(fit.factors))
        means = self._posterior.means  # a row for each column of `RandomTerms.z`
        self.effects = means[:, -1] * np.sqrt(fit.plain.fit.rss) - means[:, :-1] @ fit.shift

    def _by_level(self, values: Array) -> list[Array]:
        """From a row for each column of z to each grouping's levels, in the data's units."""
        random = self.fit.random
        parts = np.split(values, random.starts[1:-1])
        each = zip(parts, random.shapes, random.by_grouping(random.whitenings), strict=True)
        return [np.einsum("ij,jgk->gik", w, v.reshape(*shape, v.shape[1])) for v, shape, w in each]

    def _variances(self, are_apart: bool) -> list[Array]:
        """Given the coefficients. If `are_apart`, with each level's part of what they share."""
        random, posterior = self.fit.random, self._posterior
        blocks = [np.zeros((levels, q, q)) for q, levels in random.shapes]
        blocks[0] += posterior.variances.transpose(2, 0, 1)
        if are_apart and posterior.remainder and posterior.loadings is not None:
            inverse = posterior.remainder.inverse()
            for i, (q, _) in enumerate(random.shapes):
                rows = posterior.loadings[random.starts[i] : random.starts[i + 1]]
                blocks[i] += _blocks(rows, inverse, q)
        whitenings = random.by_grouping(random.whitenings)
        return [w @ v @ w.T for v, w in zip(blocks, whitenings, strict=True)]

    @cached_property
    def errors(self) -> list[Array]:
        """For each grouping, by level and effect."""
        root = self.fit.reduced.root[:-1, :-1]
        through = self._by_level(np.linalg.solve(root, self._posterior.means[:, :-1].T).T)
        pairs = zip(self._variances(True), through, strict=True)
        variances = (np.einsum("gii->gi", given) + np.sum(part**2, axis=2) for given, part in pairs)
        return [np.sqrt(self.fit.variance * np.maximum(v, 0)) for v in variances]

    @cached_property
    def groups(self) -> GroupEffects:
        random, posterior, fit = self.fit.random, self._posterior, self.fit.general
        size, others = random.starts[-1], random.starts[-1] - random.starts[1]
        shared, is_exact = np.zeros((size, 0)), bool(size * others <= MOST_SHARED)
        if posterior.remainder and posterior.loadings is not None and is_exact:
            inverse = posterior.remainder.solve(np.eye(others))
            shared = posterior.loadings @ np.linalg.cholesky(inverse)
        priors = random.by_grouping([c / self.fit.variance for c in self.fit.covariances])
        taken = _of_columns(self.fit.plain.fit, posterior.means)
        taken[:, -1] -= taken[:, 0] * fit.shifted_coef[0]  # from `centre`, and not the shift
        parts = self._by_level(taken), self._variances(not is_exact), self._by_level(shared)
        tables = []
        for term, *arrays in zip(random.merged, *parts, priors, strict=True):
            coding = term.grouping.coding
            assert coding
            names = term.grouping.name, coding.inputs, coding.labels(), term.names, term.columns
            tables.append(GroupTable(*names, *arrays))
        centre = np.r_[fit.shift[1:-1], fit.shift[-1] + fit.shifted_coef[0]]
        noise_df = max(fit.df_resid - random.starts[1], fit.df_resid / 10, 1)
        slopes = self.fit.plain.design.slopes
        return GroupEffects(tuple(tables), centre, slopes, is_exact, float(noise_df))


def _whitened_block(
    random: RandomTerms, shift: Array, effects: Array, matrix: sparse.csr_array | None, block: Block
) -> Block:
    values = np.column_stack([np.ones(len(block)), block.x - shift[1:-1], block.y - shift[-1]])
    values = values * np.sqrt(block.weights)[:, None] - random.z(block) @ effects
    values = values if matrix is None else matrix @ values
    x, y = values[:, 1:-1] + shift[1:-1], values[:, -1] + shift[-1]
    return replace(block, x=x, y=y, w=None, constant=values[:, 0])


def whitened(fit: Solution) -> Design:
    """The rows times the inverse root of their fitted covariance V, so with independent noise.

    That root is a weighted mean of the inverses of V at smaller variances (Hale, Higham and
    Trefethen, 2008, method 3), and each of those takes out a set of predicted effects.
    """
    factors, marginal = fit.random.by_grouping(fit.factors), fit.marginal
    largest = 1 + fit.random.rows * sum(np.sum(factor**2) for factor in factors)  # eigenvalue
    nodes, m = math.ceil(2 * math.log(16 * largest)), 1 - 1 / min(largest, 1e14)
    _, cn, dn, _ = special.ellipj((np.arange(nodes) + 0.5) * special.ellipk(m) / nodes, m)
    each = (marginal.posterior([factor * size for factor in factors]).means for size in cn)
    means = sum(weight * part for weight, part in zip(dn / dn.sum(), each, strict=True))
    effects = _of_columns(fit.plain.fit, np.asarray(means))
    change = partial(_whitened_block, fit.random, fit.plain.fit.shift, effects)
    design = fit.plain.design
    if fit.residuals:  # their whitening reaches across blocks
        design = design.with_rows(change(fit.residuals.whitening(fit.rest)[0], design.gather()))
    else:
        design = design.transformed(partial(change, None))
    return replace(design, weights=None, nested_terms={})


@dataclass(frozen=True, eq=False, kw_only=True)
class MixedEstimates(Estimates):
    solution: Solution
    judges_rows = False

    @classmethod
    def of(cls, solution: Solution, is_adjusted: bool = False) -> "MixedEstimates":
        degrees, variance = MixedDegrees.at(solution, is_adjusted), solution.variance
        errors = Covariance("classical", "model-based", variance, solution.criterion.df)
        errors = replace(errors, satterthwaite=degrees, is_hotelling=False)
        if degrees.inflation is not None:
            meat = variance * degrees.inflation
            errors = replace(errors, label="Kenward-Roger", meat=meat, joint=degrees.joint)
        design, choice = solution.plain.design, CovarianceChoice()
        return cls(design, solution.general, errors, choice, solution=solution)

    def on(self, design: Design) -> Self:
        solution = replace(self.solution, plain=self.solution.plain.on(design))
        return replace(self, design=design, solution=solution)

    @cached_property
    def _whitened(self) -> tuple[Design, LeastSquares]:
        return whitened(self.solution), replace(self.fit, weight=self.fit.n)

    def under(self, choice: CovarianceChoice) -> Covariance:
        if choice == self.choice:
            return self.covariance
        if not choice.robust:
            return self.of(self.solution).covariance
        found = replace(covariance(*self._whitened, choice), variance=self.solution.variance)
        if choice.clustered or not found.satterthwaite:
            return found
        # Whitening takes the variances as known, so the df of their estimates still count.
        both = found.satterthwaite, MixedDegrees.at(self.solution)
        return replace(found, satterthwaite=FewestDegrees(both))

    @cached_property
    def _predicted(self) -> Predicted:
        return Predicted(self.solution)

    @cached_property
    def _within(self) -> Design:
        change = partial(without_effects, self.solution.random, self._predicted.effects)
        return self.design.transformed(change)

    def residuals(self) -> tuple[Array, Array, Array]:
        return residuals_of(self._within, self.fit.coef)

    @cached_property
    def examined(self) -> Estimates:
        """Least squares on the fit plus its whitened residuals. The effects count for their df."""
        design = self._within
        if rows := self.solution.residuals:
            block, residuals = design.gather(), self.residuals()[2]
            root, matrix = np.sqrt(block.weights), rows.whitening(self.solution.rest)[0]
            y = block.y - residuals + matrix @ (residuals * root) / root
            design = design.with_rows(replace(block, y=y))
        found = regress(design, CovarianceChoice())
        spare = found.fit.df_resid
        used = int(np.clip(spare - found.fit.rss / self.solution.variance, 0, spare - 1))
        return replace(found, fit=replace(found.fit, absorbed=used), choice=self.choice)

    @property
    def to_rows(self) -> Array:
        return self.solution.reduced.root[:-1, :-1].T

    @cached_property
    def groups(self) -> GroupEffects | None:
        return self._predicted.groups if self.design.random else None

    def redrawn(self, rng: np.random.Generator) -> Estimates:
        fit, block, random = self.solution, self.design.gather(), self.solution.random
        pairs = zip(random.by_grouping(fit.factors), random.shapes, strict=True)
        effects = [(factor @ rng.standard_normal(shape)).ravel() for factor, shape in pairs]
        noise = rng.standard_normal(len(block))
        noise = spsolve(fit.residuals.whitening(fit.rest)[0], noise) if fit.residuals else noise
        noise = (noise + random.z(block) @ np.concatenate([[], *effects])) * self.sigma
        y = block.x @ self.fit.coef[1:] + self.fit.coef[0] + noise / np.sqrt(block.weights)
        design = self.design.with_rows(replace(block, y=y))
        return fit_mixed(design, self.choice, fit.criterion.is_reml, bool(self.covariance.joint))

    @cached_property
    def forecast(self) -> Forecast | None:
        return forecast_of(self.solution, self.groups)

    @property
    def group_errors(self) -> list[Array] | None:
        return self._predicted.errors if self.design.random else None

    @property
    def sigma_variance(self) -> float:
        raise InferregError("This sigma has its interval in variance_components, or in noise.")

    @property
    def log_likelihood(self) -> float:
        return self.solution.log_likelihood

    @property
    def parameters(self) -> int:
        return self.fit.rank + len(self.solution.minimum.x)

    def notes(self) -> list[Note]:
        return [*self.alias_notes(), *self.covariance.notes, *self.solution.notes()]


def fit_mixed(
    design: Design, choice: CovarianceChoice, is_reml: bool, is_adjusted: bool
) -> MixedEstimates:
    """A sandwich takes its clusters as independent, so no group may span two of them."""
    if is_adjusted and (choice.robust or not is_reml):
        raise InferregError(f"{Remedy('df', KENWARD_ROGER)} is for REML, with model-based errors.")
    groupings = design.dependent
    if groupings and choice.robust and not (choice.clustered or choice.small_sample):
        outer = min(groupings, key=lambda g: g.size).name
        raise InferregError(
            f"{Remedy('cov', choice.kind)} does not allow for the groups. For robust errors in a "
            f"mixed model, use {Remedy('cluster', None if ':' in outer else outer)}."
        )
    for grouping in groupings if design.clusters else ():
        if not any(is_nested(design, grouping, way) for way in design.clusters):
            raise InferregError(
                f"Some levels of '{grouping.name}' lie in several clusters, so the clusters are "
                f"not independent. {Remedy('cluster')} must hold each grouping's levels whole."
            )
    return MixedEstimates.of(maximise(design, is_reml), is_adjusted).with_errors(choice)


Parameter = tuple[frozenset[str], frozenset[str]]  # a grouping, and one effect or a pair of them


def _parameters(design: Design) -> tuple[set[Parameter], set[Parameter]]:
    """Those that its noise has; and those too, with all that they can stand in for."""
    coded = ((term.grouping.coding, term.names) for term in design.random)
    effects = ((frozenset(coding.columns), each) for coding, each in coded if coding)
    own = {(group, frozenset([a, b])) for group, each in effects for a in each for b in each}
    noise, implied = design.noise or Noise(), set[Parameter]()
    variance = [*noise.on_fitted, *(noise.variance.names if noise.variance else ())]
    own |= {(frozenset(["the variance"]), frozenset([name, "SD"])) for name in variance}
    if noise.time:
        subject = frozenset(noise.subject.name.split(":") if noise.subject else ["the series"])
        time = noise.time.inputs[0].name
        own.add((subject, frozenset([noise.kind, time])))
        implied = {(subject, frozenset([kind, time])) for kind in SIMPLER.get(noise.kind, ())}
        implied |= {(subject, frozenset([INTERCEPT]))} if noise.kind != "ar1" else set()
        for visit in noise.visits if noise.kind == "us" else ():
            names = f"{time}[T.{visit}]", f"C({time})[T.{visit}]"
            implied |= {(frozenset(["the variance"]), frozenset([name, "SD"])) for name in names}
    return own, own | implied


def _tail(statistic: float, df: int) -> float:
    return float(special.chdtrc(df, statistic)) if df else float(statistic == 0)


def mixed_likelihood_ratio(fit: Estimates, smaller: Estimates) -> pd.DataFrame:
    """A variance of zero is on the boundary, so the usual chi-squared is too strict.

    With one variance more, the statistic is an even mixture of that and one with a degree of
    freedom less (Stram and Lee, 1994). With several, the same mixture is an upper bound on the
    p-value (Kodde and Palm, 1986).
    """
    if not isinstance(fit, MixedEstimates):
        raise InferregError(WRONG_WAY)
    larger, other = fit.solution, smaller.solution if isinstance(smaller, MixedEstimates) else None
    plain = other.plain if other else smaller
    (ours, held), (theirs, beyond) = _parameters(fit.design), _parameters(plain.design)
    if lacking := {":".join(sorted(group)) for group, _ in theirs - held}:
        if ours <= beyond:
            raise InferregError(WRONG_WAY)
        raise InferregError(
            f"The fits are not nested: the larger one lacks a random effect of {quoted(lacking)}, "
            "or that part of the residuals' structure. Compare their AIC."
        )
    require_nested(larger.plain, plain)
    terms = larger.plain.fit.rank - plain.fit.rank
    if not (df := terms + len(larger.minimum.x) - (len(other.minimum.x) if other else 0)):
        raise InferregError("The two fits are the same model, so there is nothing to test.")
    # REML compares only fits with the same terms. Each deviance is relative to least squares'.
    gain = plain.fit.n * np.log(plain.fit.rss / larger.plain.fit.rss)
    offsets_differ = abs(gain) > 1e-6
    is_reml = larger.criterion.is_reml and not (terms or offsets_differ)
    gain -= larger.by(is_reml).minimum.value
    gain += other.by(is_reml).minimum.value if other else 0
    statistic, variances = gain if gain > 1e-7 else 0.0, sum(len(e) == 1 for _, e in ours - theirs)
    p_value, law = _tail(statistic, df), f"chi-squared on {df} df"
    if variances:
        p_value = (p_value + _tail(statistic, df - 1)) / 2
        law = f"an even mixture of chi-squared on {df - 1} and {df} df, as a variance of zero is "
        law += "on the boundary"
        law += ". With several, that errs on the safe side" if variances > 1 else ""
    method = "REML" if is_reml else "ML"
    if larger.criterion.is_reml and not is_reml:
        method = "ML, refitted since REML cannot compare fits whose terms differ"
    row = {"statistic": statistic, "df": df, "p_value": p_value}
    table = pd.DataFrame([row], pd.Index(["likelihood ratio"], name="term"))
    return explained(table, method=f"{method}.", distribution=f"{law}.")
