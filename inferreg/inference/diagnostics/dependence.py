"""Groups of related rows that the model was not told of, judged by their design effect.

That is the factor by which they change an estimate's variance (Kish, 1965; Moulton, 1986). A small
correlation within large groups can double it, and a large one within pairs can leave it alone.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from inferreg.arrays import Array, ratio, row_squares
from inferreg.data.design.blocks import Block, Design, Grouping
from inferreg.data.design.grouping import label_terms
from inferreg.data.formula.parsing import quote_name
from inferreg.data.formula.rewriting import with_added
from inferreg.data.rows.time_order import calendar_rank
from inferreg.inference.covariance.scores import Whitened, membership
from inferreg.inference.estimates import Estimates

_FEWEST_GROUPS, _ENOUGH_GROUPS = 5, 10  # to be seen; and to cluster by, if nothing is assigned
_LARGER, _SMALLER = 1.2, 1 / 1.5  # design effects that matter
_MOST_TERMS = 50
# P-values. Groups that share an effect or a treatment are suspect before the residuals are seen.
_CLEAR, _IN_THE_MODEL, _ASSIGNED, _PANEL = 0.005, 0.05, 0.1, 0.5
_IDENTIFIERS = {
    "id", "pid", "uid", "identifier", "code", "zip", "zipcode", "postcode", "fips", "subject",
}  # fmt: skip
_UNITS = {
    "animal", "batch", "block", "center", "centre", "class", "clinic", "cluster", "country",
    "county", "district", "farm", "firm", "hospital", "household", "lab", "machine", "operator",
    "participant", "patient", "person", "plate", "plot", "rater", "region", "rep", "replicate",
    "school", "site", "state", "store", "stratum", "unit", "village", "ward",
}  # fmt: skip


def words_of(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_named_like_a_code(name: str) -> bool:
    """As patient_id and block_no are, but not visits_per_subject or days_in_hospital."""
    *first, last = words_of(name) or [""]
    if last in ("no", "nr", "num", "number") and first:
        *first, last = first
    return "per" not in first and (last in _IDENTIFIERS or (last in _UNITS and not first))


def tamed(residuals: Array) -> Array:
    """With the most extreme drawn in, so that one outlier cannot stand for its group."""
    ends = max(len(residuals) // 200, 1)
    return np.clip(residuals, *np.partition(residuals, [ends, -ends - 1])[[ends, -ends - 1]])


@dataclass(frozen=True)
class Grouped:
    column: str  # or a:b, for the cells of a grouping and a factor
    test: str
    statistic: float
    p_value: float  # after Bonferroni's correction
    design_effect: float  # on the term that it changes most
    term: str
    are_units: bool  # the groups are labels, and enough of them to be a sample

    def added_to(self, formula: str) -> str:
        """With a random intercept for each group."""
        group = ":".join(map(quote_name, self.column.split(":")))
        return with_added(formula, f"(1 | {group})")


class _Rows:
    """A sample of the rows, with the weight of each in each estimate."""

    def __init__(self, estimates: Estimates, terms: Array, seed: int) -> None:
        design, fit = estimates.design, estimates.fit
        clarity = np.abs(fit.coef[terms]) / np.sqrt(row_squares(fit.loadings[terms]))
        terms = np.sort(terms[np.argsort(-clarity, kind="stable")[:_MOST_TERMS]])
        block = design.working_sample(seed)[0]
        if design.origin.counts:  # one copy of each row, or every label would look like a group
            block = block.take(np.unique(design.originals(block.rows), return_index=True)[1])
        rows = Whitened.of(fit, block)
        self.block, self.room, self.u = block, rows.room, rows.u
        self.pulls = rows.u @ fit.loadings[terms].T
        self.pulls /= np.where(self.pulls.any(axis=0), np.abs(self.pulls).max(axis=0), 1)
        self.terms = [design.encoding.coefficient_names[j] for j in terms]
        self.residuals = rows.residual / (np.abs(rows.residual).max() or 1)
        self.effects = fit.absorbed  # the df that groups' effects take
        self.scale = design.n_obs / len(block)  # from a group's size in the sample to the data's

    def by_shared_level(self, name: str, values: pd.Series, tests: int) -> Grouped | None:
        """One-way analysis of variance of the residuals, and Moulton's factor."""
        codes, distinct = pd.factorize(values)
        known, groups = codes >= 0, len(distinct)
        n, codes, a = int(known.sum()), codes[known], self.pulls[known]
        if groups < _FEWEST_GROUPS or n < groups + 10 or (self.scale == 1 and n < 1.5 * groups):
            return None
        e, sizes, curve = tamed(self.residuals[known]), np.bincount(codes), np.ones((n, 1))
        is_label = values.dtype.kind != "f" or is_named_like_a_code(name)
        if not is_label:
            # Numbered units come together, or in like sizes. A measurement heaps, with rare values.
            are_together = np.count_nonzero(np.diff(codes)) < 1.1 * len(sizes)
            if not (are_together or (sizes.std() < sizes.mean() and np.mean(sizes == 1) < 0.2)):
                return None
            # A smooth trend is that of an omitted predictor, not of groups.
            x = distinct.to_numpy()[codes]
            curve = np.vander((x - x.mean()) / x.std(), 3)
        e, trend = e - e.mean(), curve @ np.linalg.lstsq(curve, e - e.mean())[0]
        # A name like a:b is of the cells within a grouping that has effects.
        members, is_nested = membership(codes, groups), ":" in name and self.effects > 0
        taken = np.sum(row_squares(members @ self.u[known]) / sizes)
        taken += self.effects / self.scale * (1 if is_nested else groups / n)
        between = np.sum((members @ (e - trend)) ** 2 / sizes)
        spare = groups - len(curve.T) + 1 - taken
        left = n - groups - (self.u.shape[1] + self.effects / self.scale - taken)
        if min(spare, left) < 2:
            return None
        within = max(e @ e - trend @ trend - between, 1e-12 * between, 1e-300) / left
        statistic, typical = between / spare / within, (n - sizes @ sizes / n) / (groups - 1)
        correlation = max(statistic - 1, 0) / (statistic - 1 + typical)
        sums, alone = members @ a, row_squares(a.T)
        together = np.nan_to_num(ratio(row_squares(sums.T), alone) - 1)
        effects = 1 + correlation * self.scale * together
        worst = int(effects.argmax() if effects.max() > _LARGER else effects.argmin())
        p_value = float(special.fdtrc(spare, left, statistic))
        is_assigned = is_label and np.sum(sums[:, worst] ** 2 / sizes) > 0.8 * alone[worst]
        is_clear = p_value * tests < _CLEAR or (is_assigned and p_value < _ASSIGNED)
        is_clear |= is_nested and p_value < _IN_THE_MODEL
        if not is_clear or _SMALLER <= effects[worst] <= _LARGER:
            return None
        is_label |= trend @ trend < max(between / 4, 8 * between / spare)
        are_units = bool(known.all() and (is_assigned or (is_label and groups >= _ENOUGH_GROUPS)))
        p_value, effect = min(p_value * tests, 1), max(effects[worst], 1 - correlation)
        test = "analysis of variance"
        return Grouped(name, test, statistic, p_value, effect, self.terms[worst], are_units)

    def by_scores(self, name: str, codes: Array, threshold: float) -> Grouped | None:
        """For groups whose levels the model has: the clustered variance over the robust one."""
        if len(np.unique(codes)) < _ENOUGH_GROUPS:
            return None
        members = membership(codes, codes.max() + 1)
        scores = self.pulls * tamed(self.residuals)[:, None]
        shares = members @ self.pulls**2
        groups = np.fmax(ratio(shares.sum(axis=0) ** 2, row_squares(shares.T)), 1)
        apart = (1 / self.room) @ scores**2
        ratios = np.nan_to_num(ratio(row_squares((members @ scores).T), apart))
        p_values = np.minimum(special.chdtrc(groups, ratios * groups) * len(ratios), 1)
        worst = int(p_values.argmin())
        effect = 1 + (ratios[worst] - 1) * self.scale
        if p_values[worst] >= threshold or effect <= _LARGER:
            return None
        figures = float(ratios[worst]), float(p_values[worst]), float(effect)
        return Grouped(name, "clustered errors", *figures, self.terms[worst], True)


def _gives(values: pd.Series, y: Array) -> bool:
    """A column that all but gives the response is a copy of it, such as its rounded value."""
    if values.dtype.kind != "f":
        return False
    return bool(abs(pd.DataFrame({"x": values, "y": y}).dropna().rank().corr().iloc[0, 1]) > 0.9)


def _in_the_model(design: Design, terms: Array, rows: _Rows) -> Iterator[Grouped | None]:
    """Absorbed groupings, and factors that are not themselves of interest."""
    for grouping in (g for g in design.absorbed if g.coding and len(g.coding.columns) == 1):
        threshold = _IN_THE_MODEL if is_a_time(design, grouping.name) else _PANEL
        yield rows.by_scores(grouping.name, rows.block.groups[:, grouping.position], threshold)
    for at, (name,) in label_terms(design.encoding).items():
        span = np.array(design.encoding.spans[at])
        if len(span) >= _ENOUGH_GROUPS - 1 and not np.isin(span + 1, terms).any():
            assert design.origin.inputs
            codes = pd.factorize(design.origin.inputs(rows.block.rows)[name])[0]
            yield rows.by_scores(name, codes, _IN_THE_MODEL)


def _candidates(design: Design, sample: Block) -> dict[str, pd.Series]:
    assert design.origin.other_groups and design.origin.inputs
    table = design.origin.other_groups(sample.rows)
    found = {str(name): values for name, values in table.items() if not _gives(values, sample.y)}
    labels = [name for (name,) in label_terms(design.encoding).values()]
    coded = [i.name for i in design.encoding.inputs if is_named_like_a_code(i.name)]
    if not (design.random or set(coded) - set(labels)):
        return found
    inputs = design.origin.inputs(sample.rows).reset_index(drop=True)
    found |= {name: inputs[name] for name in coded if name not in labels}
    few = [str(name) for name, values in inputs.items() if name in labels or values.nunique() == 2]
    for grouping in design.groupings if design.random else ():
        for name in few:
            levels = pd.factorize(inputs[name])[0]
            codes = sample.groups[:, grouping.position] * len(sample) + levels
            cells = len(np.unique(codes))
            if all(cells != len(np.unique(sample.groups[:, g.position])) for g in design.groupings):
                found[f"{grouping.name}:{name}"] = pd.Series(codes)
    return found


def is_a_time(design: Design, name: str) -> bool:
    is_declared = design.time and design.time.grouping.name == name
    return bool(is_declared or calendar_rank(name) is not None)


def is_one_run(estimates: Estimates) -> bool:
    """Whether its errors take the rows as one series, and so allow for groups of neighbours."""
    time = estimates.design.time
    return estimates.choice.kind == "HAC" and not (time and time.repeats)


def shared_by_neighbours(design: Design) -> Grouping | None:
    """The grouping within which the check of serial correlation pairs the rows."""
    if design.time:
        units = (g for g in design.time.units if not is_a_time(design, g.name))
        return max(units, key=lambda grouping: grouping.size, default=None)
    if not design.absorbed:
        return None
    shares = design.total(lambda b: np.sum(b.groups[1:] == b.groups[:-1], axis=0)) / design.n_obs
    shared = (grouping for grouping in design.absorbed if shares[grouping.position] > 0.4)
    return max(shared, key=lambda grouping: grouping.size, default=None)


def undeclared_groups(estimates: Estimates, terms: Array, seed: int) -> Grouped | None:
    """Those that matter most to these coefficients, if the errors take the rows as independent."""
    design = estimates.design
    is_settled = design.clusters or design.survey
    if not (design.origin.other_groups and len(terms)) or is_settled or is_one_run(estimates):
        return None
    rows = _Rows(estimates, terms, seed)
    columns = {n: v for n, v in _candidates(design, rows.block).items() if n not in rows.terms}
    found = [rows.by_shared_level(name, values, len(columns)) for name, values in columns.items()]
    found += [] if design.random else _in_the_model(design, terms, rows)
    # Beside random effects, groups that only make an interval too wide are not worth another.
    kept = [g for g in found if g and (g.design_effect > 1 or not design.random)]

    def rank(item: Grouped) -> tuple[bool, bool, bool, float]:
        is_named, is_time = is_named_like_a_code(item.column), is_a_time(design, item.column)
        return item.are_units, not is_time, is_named, round(item.design_effect, 6)

    return max(kept, key=rank, default=None)
