"""Clustered covariances. CR1 and its two-way form: Cameron, Gelbach and Miller (2011)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from inferreg.arrays import Array, row_squares
from inferreg.data.design.blocks import Block, Design, Grouping
from inferreg.data.formula.parsing import quote_name
from inferreg.data.formula.rewriting import with_absorbed
from inferreg.errors import InferregError
from inferreg.formatting import percent, quoted
from inferreg.inference.covariance.base import Covariance, falls_short
from inferreg.inference.covariance.cr2 import Satterthwaite, bias_reduced
from inferreg.inference.covariance.scores import (
    Whitened,
    cluster_products,
    judged_terms,
    membership,
    sum_by,
)
from inferreg.notes import Note, remark
from inferreg.options.remedies import Remedy, bootstrap_of
from inferreg.solvers.least_squares import LeastSquares

FEW_CLUSTERS = 30
_ONE_CLUSTER = 1.5  # effective clusters, below which a term is all but that of one
_VERY_FEW = 2.5  # effective clusters, or degrees of freedom
_POOLS = 1009  # more clusters than this are pooled, which still shows whether a few dominate


def _cluster_sums(
    fit: LeastSquares, ways: Sequence[Grouping], passes: int, turn: int, block: Block
) -> tuple[Array, Array]:
    ids = np.ravel_multi_index([block.groups[:, w.position] for w in ways], [w.size for w in ways])
    mine = slice(None) if passes == 1 else np.flatnonzero(ids % passes == turn)
    rows = Whitened.of(fit, block.take(mine))
    return sum_by(ids[mine], rows.u * rows.residual[:, None])


def cr1_factor(design: Design, fit: LeastSquares, clusters: int) -> float:
    """As in fixest, absorbed effects that are nested in the clusters count only as one."""
    uncounted = max(design.within.nested_rank - 1, 0) if design.within else 0
    return clusters / max(clusters - 1, 1) * (fit.n - 1) / (fit.df_resid + uncounted)


def _cr1(design: Design, fit: LeastSquares, *ways: Grouping) -> Array:
    def parts(passes: int, turn: int) -> Iterator[tuple[Array, Array]]:
        return design.map(partial(_cluster_sums, fit, ways, passes, turn))

    most = min(fit.n, math.prod(way.size for way in ways)) * fit.rank
    meat, clusters = cluster_products(parts, most)
    return meat * cr1_factor(design, fit, clusters)


@dataclass(frozen=True)
class _Reach:
    """For each way of clustering and each column, the lowest and highest cluster it is not 0 in."""

    low: Array
    high: Array

    @classmethod
    def of(cls, block: Block, ways: int) -> "_Reach":
        ends = np.empty((2, ways, block.x.shape[1]), dtype=np.int64)
        for way, codes in enumerate(block.groups.T[:ways]):
            for j, column in enumerate(block.x.T):
                present = codes if column.all() else codes[column != 0]
                ends[:, way, j] = present.min(initial=2**62), present.max(initial=-1)
        return cls(*ends)

    def __add__(self, other: "_Reach") -> "_Reach":
        return _Reach(np.minimum(self.low, other.low), np.maximum(self.high, other.high))


def _cluster_survey(fit: LeastSquares, ways: int, block: Block) -> tuple[_Reach, Array, Whitened]:
    """The array sums each row's pull on each estimate, and then its square, by way and cluster."""
    rows, t = Whitened.of(fit, block), fit.loadings[fit.kept]
    pulls = rows.u @ (t.T / np.sqrt(row_squares(t)))
    sums = np.zeros((2, ways, _POOLS, fit.rank))
    for way in range(ways):
        pools = membership(block.groups[:, way] % _POOLS, _POOLS)
        sums[:, way] = pools @ pulls, pools @ pulls**2
    return _Reach.of(block, ways), sums, rows.heavy(fit)


def _confined_notes(names: Array) -> list[Note]:
    message = (
        f"{'Each of' if len(names) > 1 else 'The term'} {quoted(names, 4)} is nonzero in one "
        "cluster only, so its clustered standard error misses that cluster's noise and is far too "
        "small. Treat it as a control, and do not test it."
    )
    return [remark("term_within_cluster", message, names)] if len(names) else []


def _effective_clusters(pulls: Array) -> Array:
    """Carter, Schnepel and Steigerwald's (2017), for noise correlated by 1/2 within a cluster."""
    variances = pulls[0] ** 2 + pulls[1]
    return np.asarray((variances.sum(axis=1) ** 2 / (variances**2).sum(axis=1)).min(axis=0))


def _too_small_notes(kind: str, names: Array, effective: Array, remedy: str) -> list[Note]:
    if not len(names):
        return []
    if effective.min() < _ONE_CLUSTER:
        remedy += " If one cluster alone holds a level or a treatment, no clustered test exists."
    message = (
        f"A few clusters decide the estimate of {quoted(names, 4)} (in effect, "
        f"{effective.min():.1f}), so its {kind} standard error can be far too small.{remedy}"
    )
    return [remark("few_effective_clusters", message, names)]


def _thin_under_cr1(design: Design, names: Array, effective: Array) -> list[Note]:
    """A clustered error is read off the clusters that decide the term, so it needs several."""
    clusters = min(way.size for way in design.clusters)
    thin = falls_short("CR1", np.maximum(effective - 1, 0.1), clusters - 1)
    if clusters < FEW_CLUSTERS:  # every term has that caution, so name only those far worse off
        thin &= effective < clusters / 3
    remedy = ""
    if len(helped := names[thin & (effective >= _ONE_CLUSTER)]):
        also = "clustering one way" if design.clusters[1:] else f"or {bootstrap_of(helped[0])}"
        remedy = f" Use {Remedy('cov', 'CR2')}, {also}."
    return _too_small_notes("CR1", names[thin], effective[thin], remedy)


def _thin_under_cr2(degrees: Satterthwaite, t: Array, names: Array, effective: Array) -> list[Note]:
    """CR2 answers a thin term with very few df, unless it cannot see the deciding cluster."""
    thin = np.flatnonzero(effective < _VERY_FEW)
    df = np.array([degrees.of(row[None]) for row in t[thin]])
    blind = (effective[thin] < _ONE_CLUSTER) & ~(df < _VERY_FEW)
    notes = _too_small_notes("CR2", names[thin[blind]], effective[thin[blind]], "")
    if (wide := df < _VERY_FEW).any():
        message = (
            f"A few clusters decide the estimate of {quoted(names[thin[wide]], 4)} (in effect, "
            f"{effective[thin[wide]].min():.1f}). CR2 allows for that with "
            f"{df[wide].min():.1f} degrees of freedom, so its interval is very wide, and its test "
            "can miss even a large effect. Only more such clusters would help."
        )
        notes.append(remark("few_effective_clusters", message, names[thin]))
    return notes


def clustered(design: Design, fit: LeastSquares, base: Covariance) -> tuple[Covariance, Whitened]:
    ways = design.clusters
    fewest = min(ways, key=lambda way: way.size)
    if fewest.size < 2:
        raise InferregError(f"'{fewest.name}' has one cluster; clustered errors need several.")
    reach, pulls, heavy = design.total(partial(_cluster_survey, fit, len(ways)))
    notes, degrees = [], None
    if base.kind == "CR2":
        meat, degrees = bias_reduced(design, fit)
    else:
        meat = sum((_cr1(design, fit, way) for way in ways), np.zeros(()))
    if len(ways) == 2:
        meat = meat - _cr1(design, fit, *ways)
        values = np.linalg.eigvalsh(meat[1:, 1:] if design.within else meat)
        if len(values) and values[0] < -1e-10 * abs(values).max():
            message = (
                "The two-way covariance is not positive semi-definite: some combinations of "
                "coefficients get a negative variance, shown as NaN. Cluster one way instead."
            )
            notes.append(remark("covariance_not_psd", message))
    if are_few := fewest.size < (FEW_CLUSTERS if base.kind == "CR1" else 5):
        remedy = f"Use CR2 ({Remedy('cov', 'CR2')}), which" if len(ways) == 1 else "One-way CR2"
        message = f"There are only {fewest.size} clusters of '{fewest.name}', so " + (
            f"CR1 intervals tend to be too narrow. {remedy} is made for few clusters."
            if base.kind == "CR1"
            else "even CR2 intervals are rough. More clusters are the only remedy."
        )
        notes.append(remark("few_clusters", message, [fewest.name]))
    names = np.array(design.encoding.coefficient_names)[fit.kept]
    confined = np.r_[False, (reach.low == reach.high).any(axis=0)][fit.kept]
    judged = ~confined & np.isin(fit.kept, judged_terms(design, fit))
    terms, thin = (names[judged], _effective_clusters(pulls)[judged]), []
    if degrees is None:
        thin = _thin_under_cr1(design, *terms)
    elif not are_few:
        thin = _thin_under_cr2(degrees, fit.loadings[fit.kept[judged]], *terms)
    notes += [*_confined_notes(names[confined]), *thin]
    notes += nesting_notes(design, fit) if base.kind == "CR1" else []
    label = f"{base.kind}, clustered by " + " and ".join(f"{w.name} ({w.size:,})" for w in ways)
    result = replace(base, label=label, df=fewest.size - 1, meat=meat, satterthwaite=degrees)
    is_rough = base.kind == "CR1" and (are_few or bool(thin))
    untestable = tuple(fit.kept[confined].tolist())
    return replace(result, notes=tuple(notes), is_rough=is_rough, confined=untestable), heavy


_NOTABLE = 0.05  # by which CR1's errors are inflated


def nesting_notes(design: Design, fit: LeastSquares) -> Iterator[Note]:
    """For CR1, whose small-sample factor counts dummies that cost a cluster no information."""
    encoding = design.encoding
    columns = [j + 1 for i in design.nested_terms for j in encoding.spans[i]]
    if not (counted := len(np.intersect1d(columns, fit.kept))) or fit.rank - counted < 2:
        return
    excess = np.sqrt((fit.df_resid + counted) / fit.df_resid) - 1
    labels = {encoding.terms[i].label: g.name for i, g in design.nested_terms.items()}
    remedy = f"Absorb it after a bar, as in y ~ x | {quote_name(next(iter(labels.values())))}."
    if design.origin.has_formula and (formula := with_absorbed(design.origin.formula, labels)):
        remedy = f"Use {Remedy('formula', formula)}, which has the same estimates."
    message = (
        f"Each level of {quoted(labels)} lies within one cluster, but CR1 counts those "
        f"{counted:,} coefficients, which makes the standard errors {percent(excess)} larger than "
        f"they need be. {remedy}"
    )
    note = remark("nested_dummies", message, labels)
    yield note if excess >= _NOTABLE else replace(note, severity="info")
