"""Clustered covariances. CR1 and its two-way form: Cameron, Gelbach and Miller (2011)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from inferreg.arrays import Array, row_squares
from inferreg.data.design.blocks import Block, Design, Grouping
from inferreg.data.formula.parsing import quote_name
from inferreg.data.formula.rewriting import with_absorbed
from inferreg.formatting import percent, quoted
from inferreg.inference.covariance import scores
from inferreg.inference.covariance.base import MOST_BLIND, Covariance, FewestDegrees, falls_short
from inferreg.inference.covariance.cr2 import Satterthwaite, bias_reduced, is_affordable, one_way
from inferreg.notes import InferregError, Note, Remedy, bootstrap_of, remark
from inferreg.solvers.least_squares import LeastSquares

FEW_CLUSTERS = 30
_ONE_CLUSTER = 1.5  # effective clusters, below which a term is all but that of one
_VERY_FEW = 2.5  # effective clusters, or degrees of freedom
_MANY_CLUSTERS = 5_000
_POOLS = 1009  # more clusters than this are pooled, which still shows whether a few dominate

WithHeavy = tuple[Covariance, scores.Whitened]  # with the rows of high leverage


def cr1_factor(design: Design, fit: LeastSquares, clusters: int) -> float:
    """As in fixest, absorbed effects that are nested in the clusters count only as one."""
    uncounted = max(design.within.nested_rank - 1, 0) if design.within else 0
    return clusters / max(clusters - 1, 1) * (fit.n - 1) / (fit.df_resid + uncounted)


def _cr1(design: Design, fit: LeastSquares, *ways: Grouping) -> Array:
    sizes = [way.size for way in ways]

    def sums(passes: int, turn: int, block: Block) -> scores.Sums:
        ids = np.ravel_multi_index([block.groups[:, way.position] for way in ways], sizes)
        mine = slice(None) if passes == 1 else np.flatnonzero(ids % passes == turn)
        return scores.sum_by(ids[mine], scores.Whitened.of(fit, block.take(mine)).scores)

    meat, clusters = scores.cluster_products(design, sums, min(fit.n, math.prod(sizes)) * fit.rank)
    return meat * cr1_factor(design, fit, clusters)


def _reach(block: Block, ways: Sequence[Grouping]) -> Array:
    """The lowest and highest cluster that a column is not 0 in, by way of clustering and column."""
    ends = np.empty((2, len(ways), block.x.shape[1]), dtype=np.int64)
    for way, codes in enumerate(block.groups[:, way.position] for way in ways):
        for j, column in enumerate(block.x.T):
            present = codes if column.all() else codes[column != 0]
            ends[:, way, j] = present.min(initial=2**62), present.max(initial=-1)
    return ends


def _cluster_survey(
    fit: LeastSquares, ways: Sequence[Grouping], block: Block
) -> tuple[list[Array], Array, scores.Whitened]:
    """The array sums each row's pull on each estimate, and then its square, by way and cluster."""
    rows, t = scores.Whitened.of(fit, block), fit.loadings[fit.kept]
    pulls = rows.u @ (t.T / np.sqrt(row_squares(t)))
    sums = np.zeros((2, len(ways), _POOLS, fit.rank))
    for i, way in enumerate(ways):
        pools = scores.membership(block.groups[:, way.position] % _POOLS, _POOLS)
        sums[:, i] = pools @ pulls, pools @ pulls**2
    return [_reach(block, ways)], sums, rows.heavy(fit)


def _confined_notes(names: Array) -> list[Note]:
    message = (
        f"{'Each of' if len(names) > 1 else 'The term'} {quoted(names, 4)} is nonzero in one "
        "cluster only, so its clustered standard error misses that cluster's variation and is "
        "far too small. Treat it as a control, and do not test it."
    )
    return [remark("term_within_cluster", message, names)] if len(names) else []


def _too_small_notes(kind: str, names: Array, effective: Array, remedy: str) -> list[Note]:
    if not len(names):
        return []
    if effective.min() < _ONE_CLUSTER:
        remedy += " If one cluster alone holds a level or a treatment, no clustered test exists."
    message = f"A few clusters decide the estimate of {quoted(names, 4)}, "
    message += f"so its {kind} standard error can be far too small.{remedy}"
    return [remark("few_effective_clusters", message, names)]


def _thin_under_cr1(design: Design, names: Array, effective: Array) -> list[Note]:
    """A clustered error is read off the clusters that decide the term, so it needs several."""
    clusters = min(way.size for way in design.clusters)
    thin = falls_short("CR1", np.maximum(effective - 1, 0.1), clusters - 1)
    if clusters < FEW_CLUSTERS:  # every term has that caution, so name only those far worse off
        thin &= effective < clusters / 3
    remedy = ""
    if len(helped := names[thin & (effective >= _ONE_CLUSTER)]):
        also = "" if design.clusters[1:] else f", or {bootstrap_of(helped[0])}"
        remedy = f" Use {Remedy('cov', 'CR2')}{also}."
    return _too_small_notes("CR1", names[thin], effective[thin], remedy)


def _thin_under_cr2(errors: Covariance, t: Array, names: Array, effective: Array) -> list[Note]:
    """CR2 answers a thin term with very few df, unless it cannot see the deciding cluster."""
    thin = np.flatnonzero(effective < _VERY_FEW)
    df = errors.degrees(t[thin])
    blind = (effective[thin] < _ONE_CLUSTER) & ~(df < _VERY_FEW)
    notes = _too_small_notes("CR2", names[thin[blind]], effective[thin[blind]], "")
    if (wide := df < _VERY_FEW).any():
        message = (
            f"A few clusters decide the estimate of {quoted(names[thin[wide]], 4)}. CR2 allows for "
            f"that with {df[wide].min():.1f} degrees of freedom, so its interval is very wide, "
            "and its test can miss even a large effect. Only more such clusters would help."
        )
        notes.append(remark("few_effective_clusters", message, names[thin]))
    return notes


def two_way(first: Array, second: Array, both: Array) -> Array:
    """The two-way meat, kept from falling below either way's own in any direction."""

    def beyond(meat: Array) -> Array:
        values, vectors = np.linalg.eigh(meat - both)
        return np.asarray((vectors * np.maximum(values, 0)) @ vectors.T)

    return both + beyond(first) + beyond(second)


def by_cr1(design: Design, fit: LeastSquares, base: Covariance) -> Covariance:
    ways, notes = design.clusters, []
    meat = sum((_cr1(design, fit, way) for way in ways), np.zeros(()))
    if len(ways) == 2:
        meat = meat - _cr1(design, fit, *ways)
        values = np.linalg.eigvalsh(meat[1:, 1:] if design.within else meat)
        if len(values) and values[0] < -1e-10 * abs(values).max():
            message = (
                "The two-way covariance is not positive semi-definite: some combinations of "
                f"coefficients get a negative variance, shown as NaN. Use {Remedy('cov', 'CR2')}."
            )
            notes.append(remark("covariance_not_psd", message))
    return replace(base, kind="CR1", meat=meat, notes=(*notes, *nesting_notes(design, fit)))


def _by_cr2(design: Design, fit: LeastSquares, base: Covariance, reduced: list[bool]) -> Covariance:
    """Of two ways, one that is not to be `reduced` keeps CR1."""
    parts: list[tuple[Array, Satterthwaite | float, Array]] = [
        bias_reduced(one_way(design, way), fit)
        if is_reduced
        else (_cr1(design, fit, way), way.size - 1.0, np.zeros((0, fit.rank)))
        for way, is_reduced in zip(design.clusters, reduced, strict=True)
    ]
    meats, degrees, blind = zip(*parts, strict=True)
    if not meats[1:]:
        return replace(base, meat=meats[0], satterthwaite=degrees[0], blind=blind[0])
    meat = two_way(meats[0], meats[1], _cr1(design, fit, *design.clusters))
    return replace(base, meat=meat, satterthwaite=FewestDegrees(degrees), blind=np.vstack(blind))


def _worth_reducing(design: Design, fit: LeastSquares, is_thin: bool) -> list[bool]:
    """For each way. With very many clusters CR2 is slow, and all but CR1 unless a few decide."""
    ways, most = design.clusters, math.inf if is_thin else _MANY_CLUSTERS
    worth = [way.size <= most and is_affordable(one_way(design, way), fit) for way in ways]
    if worth == [False] and ways[0].size < FEW_CLUSTERS:
        raise InferregError(
            f"The {ways[0].size} clusters of '{ways[0].name}' are so few that they need CR2, and "
            f"this model is too large for it. Absorb fewer effects; or accept intervals that are "
            f"too narrow, with {Remedy('cov', 'CR1')}."
        )
    return worth


def _few_cluster_notes(kind: str, way: Grouping) -> list[Note]:
    enough, effect = 5, "even CR2 intervals are rough. More clusters are the only remedy."
    if kind == "CR1":
        remedy = f"Use CR2 ({Remedy('cov', 'CR2')}), which is made for few clusters."
        enough, effect = FEW_CLUSTERS, f"CR1 intervals tend to be too narrow. {remedy}"
    message = f"There are only {way.size} clusters of '{way.name}', so {effect}"
    return [remark("few_clusters", message, [way.name])] if way.size < enough else []


def _alone_notes(design: Design, terms: Array) -> list[Note]:
    """Of dummies for the clusters themselves, that is no news."""
    encoding = design.encoding
    nested = [j + 1 for i in design.nested_terms for j in encoding.spans[i]]
    others = np.setdiff1d(terms, [0, *nested] if nested else [])
    names = [encoding.coefficient_names[j] for j in (others if len(others) else terms)]
    message = (
        f"One cluster alone decides the estimate of {quoted(names, 4)}, as when one cluster is "
        "treated. That cluster's own variation cannot be told from the effect, so no valid "
        "interval or test exists, and none is given."
    )
    note = remark("term_within_cluster", message, names)
    return [note if len(others) else replace(note, severity="info")] if len(terms) else []


def clustered(design: Design, fit: LeastSquares, base: Covariance, small_sample: bool) -> WithHeavy:
    ways = design.clusters
    fewest = min(ways, key=lambda way: way.size)
    if fewest.size < 2:
        raise InferregError(f"'{fewest.name}' has one cluster; clustered errors need several.")
    reaches, pulls, heavy = design.total(partial(_cluster_survey, fit, ways))
    low, high = np.min(reaches, axis=0)[0], np.max(reaches, axis=0)[1]
    names, t = np.array(design.encoding.coefficient_names)[fit.kept], fit.loadings[fit.kept]
    confined = np.r_[False, (low == high).any(axis=0)][fit.kept]
    judged = ~confined & np.isin(fit.kept, scores.judged_terms(design, fit))
    # Carter, Schnepel and Steigerwald's (2017), for noise correlated by 1/2 within a cluster.
    variances = pulls[0] ** 2 + pulls[1]
    effective = (variances.sum(axis=1) ** 2 / (variances**2).sum(axis=1)).min(axis=0)
    reduced = [base.kind == "CR2"] * len(ways)
    if small_sample:
        is_thin = confined.any() or _thin_under_cr1(design, names[judged], effective[judged])
        reduced = _worth_reducing(design, fit, bool(is_thin))
    if any(reduced) or (small_sample and ways[1:]):
        result = _by_cr2(design, fit, base, reduced)
    else:
        alone = t[confined | (effective < _ONE_CLUSTER)]
        result = replace(by_cr1(design, fit, base), blind=np.linalg.qr(alone.T)[0].T)
    if small_sample:
        result = replace(result, most_blind=MOST_BLIND)
        confined = result.unseen(t) & (fit.kept >= design.first_shown)
        notes, judged = _alone_notes(design, fit.kept[confined]), judged & ~confined
    else:
        result, notes = replace(result, blind=None), _confined_notes(names[confined])
    few, thin = _few_cluster_notes(result.kind, fewest), []
    if result.satterthwaite is None:
        thin = _thin_under_cr1(design, names[judged], effective[judged])
    elif not few:
        thin = _thin_under_cr2(result, t[judged], names[judged], effective[judged])
    by = " and ".join(f"{way.name} ({way.size:,})" for way in ways)
    label = f"{result.kind if any(reduced) else 'CR1'}, clustered by {by}"
    result = replace(result, label=label, notes=(*few, *notes, *thin, *result.notes))
    return replace(result, df=fewest.size - 1, confined=tuple(fit.kept[confined].tolist())), heavy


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
