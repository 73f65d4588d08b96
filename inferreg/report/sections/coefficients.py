"""What the tables and charts of coefficients share, whichever model they are of."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress, groupby

import numpy as np

from inferreg.arrays import Array
from inferreg.data.formula.encoding import Factor
from inferreg.formatting import level_text, listing
from inferreg.inference.predictor import Geometry
from inferreg.registry import MLE
from inferreg.report import words
from inferreg.report.blocks import Block, Fold
from inferreg.report.charts.canvas import Chart
from inferreg.report.charts.intervals import Range, range_chart
from inferreg.report.description import described, estimate_cells
from inferreg.report.sentences import relative
from inferreg.report.tables import Row, Table, figure, p_value, table
from inferreg.results.records import Results
from inferreg.results.statements import Estimate
from inferreg.results.studies import Debiased

_Terms = Sequence[Estimate | Debiased]
_LEADING = 20  # terms in a chart
_TOGETHER = 12  # coefficients, up to which one table has them all
_IN_ORDER = 25  # rows, up to which a table keeps the formula's order


def leading(priority: Sequence[float], most: int = _LEADING) -> list[int]:
    """Positions of the highest priorities, highest first; one that does not exist comes last."""
    return np.argsort(-np.array(priority), kind="stable")[:most].tolist()


def term_tables(
    results: Results,
    name: str,
    caption: str,
    rows: Mapping[str, Row],
    footnote: str = "",
    mark: str = "",
    order: tuple[Mapping[str, float], str] | None = None,
) -> list[Block]:
    """A row for each coefficient, with a term's rows together under its name.

    If some terms are of interest, they come first. `order` is the priority by which a
    long table is sorted, and the sentence that says so.
    """
    naming, labels = results.naming, held_labels(results)
    known, headings = naming.coefficients, dict(naming.terms)
    for main in (t for t in results.encoding.terms if len(t.factors) == 1 and t.products):
        factor = results.encoding.factors[main.factors[0]]
        if factor.levels and main.products[0].reduced[0] and not factor.node.text:
            headings[main.label] += f" (reference: {naming.levels(factor)[0]})"

    def listed(name: str, coefficients: Sequence[str]) -> Table:
        by_term = groupby(coefficients, lambda each: known[each].term if each in known else each)
        runs, title, named = [(term, list(run)) for term, run in by_term], caption, []
        if order and len(coefficients) > _IN_ORDER:
            highest = [np.fmax.reduce([order[0][each] for each in run]) for _, run in runs]
            runs, title = [runs[i] for i in leading(highest, len(runs))], f"{caption} {order[1]}"
        for term, run in runs:
            for each in run:
                cells = {"Term": labels[each], **rows[each].cells}
                group, prefix = (headings[term], known[each].prefix) if run[1:] else ("", "")
                named.append(replace(rows[each], cells=cells, group=group, prefix=prefix))
        return table(name, title, named, footnote, mark)

    names = [each for each in results.encoding.shown_names if each in rows]
    focus = words.in_focus(results, names)
    if all(focus) or not any(focus):
        return [listed(name, names)]
    rest = [each for each, is_of_interest in zip(names, focus, strict=True) if not is_of_interest]
    if name == "coefficients" and len(names) <= _TOGETHER:
        return [listed(name, [*compress(names, focus), *rest])]
    others = listed(f"{name}-controls", rest)
    others = replace(others, caption=f"The other terms. {others.caption}")
    controls = Fold(f"The other terms ({len(rest):,})", [others], printed=name == "coefficients")
    return [listed(name, list(compress(names, focus))), controls]


def _equal_to(results: Results, geometry: Geometry, place: int, relation: Array) -> str:
    """`relation` makes zero of [1, x - shift]. `place` is the redundant column's in it."""
    sizes = np.abs(relation) * geometry.spreads
    others = np.setdiff1d(np.flatnonzero(sizes > 1e-7 * sizes.max()), [0, place])
    names = words.terms(results, (results.encoding.names[j - 1] for j in others))
    return f"follows from {names}" if names else "is constant"


def redundancies(results: Results, aliased: list[str], geometry: Geometry) -> dict[str, str]:
    found, fit = {}, described(results)
    for name, relation in zip(aliased, geometry.relations, strict=True):
        place = results.encoding.names.index(name) + 1
        found[name] = fit.why_lost(name) or (
            f"Redundant: it {_equal_to(results, geometry, place, relation)}{fit.within}."
        )
    return found


def in_units(results: Results) -> str:
    """The scale of a coefficient, to end a caption."""
    return f"on the scale of {words.response(results, again=True)}"


def _where_held(results: Results) -> dict[str, str]:
    """For each coefficient that is part of an interaction, the values of its partners."""

    def at_zero(factor: Factor) -> str:
        name = results.naming.factor(factor)
        if factor.summed:
            return f"averaged evenly over {name}"
        return f"where {name} is {results.naming.levels(factor)[0] if factor.levels else 0}"

    encoding, found = results.encoding, dict[str, str]()
    products = [p.factors for term in encoding.terms for p in term.products if p.factors[1:]]
    for term, span in zip(encoding.terms, encoding.spans, strict=True):
        larger = (factors for factors in products if set(term.factors) < set(factors))
        partners = dict.fromkeys(i for factors in larger for i in factors if i not in term.factors)
        if said := [at_zero(encoding.factors[i]) for i in partners]:
            where = listing(said, 3).replace(" and where ", " and ")
            found |= {encoding.names[j]: where for j in span}
    return found


def held_labels(results: Results) -> dict[str, str]:
    """Each coefficient's label, with where it holds if it is part of an interaction."""
    held, label = _where_held(results), results.naming.label
    names = results.encoding.coefficient_names
    return {n: f"{label(n)}, {held[n]}" if n in held else label(n) for n in names}


def scale_footnote(results: Results) -> str:
    said = ""
    if results.data.logged:
        rise, outcome = figure(relative(results, 0.1), 3), words.outcome(results, again=True)
        said += f" On this scale, a difference of 0.1 means that {outcome} is {rise}% higher."
    if _where_held(results):
        said += " A term within an interaction holds only where its row says."
    return said


def chart(results: Results, name: str, title: str, how: str, terms: _Terms, model: str) -> Chart:
    """Largest first. Among several, a number's is for one standard deviation, so they compare."""
    deviations, ranges, is_scaled, held = results.deviations, [], False, _where_held(results)
    for t in terms:
        coefficient, k = results.naming.coefficients[t.term], 1.0
        label = coefficient.label
        if len(terms) > 1 and not coefficient.is_of_levels:
            label, k, is_scaled = f"{label}, per SD", deviations[t.term], True
        label += f", {held[t.term]}" if t.term in held else ""
        ranges.append(Range(label, t.estimate * k, t.conf_low * k, t.conf_high * k, model))
    ranges.sort(key=lambda item: -abs(item.centre))
    if is_scaled:
        how += f" Per SD is for one standard deviation of the term{described(results).within}."
    axis = f"Coefficient for {words.response(results)}"
    return range_chart(name, title, how, ranges, axis, 0)


def fragile(results: Results) -> set[str]:
    """The terms whose conclusion changes in the sensitivity table."""
    if not results.linear:
        return set()
    valid = {term.term for term in results.tested.terms if term.conf_low < term.conf_high}
    return {row.term for row in results.linear.sensitivity if row.changes} & valid


def clarity(results: Results, terms: _Terms) -> list[float]:
    """How many standard errors each is from zero; a fragile term counts as barely clear."""
    doubtful = fragile(results)
    distances = [abs(term.estimate) / (term.std_error or 1) for term in terms]
    return [min(z, 2) if t.term in doubtful else z for t, z in zip(terms, distances, strict=True)]


def interval_chart(results: Results, model: str) -> Chart:
    terms = results.models[model].terms[results.encoding.intercept :]
    of_interest = list(compress(terms, words.in_focus(results, (term.term for term in terms))))
    pool = of_interest or terms
    chosen, which = [pool[i] for i in leading(clarity(results, pool))], ""
    if len(chosen) < len(pool):
        which = f", for the {len(chosen)} most significant terms"
    kind = "normal " if model == MLE else ""
    how = f"Bars are {level_text(results.level)} {kind}confidence intervals."
    return chart(results, "intervals", f"Coefficients{which}", how, chosen, model)


def requested_table(results: Results, requested: Sequence[Estimate]) -> Table:
    rows = [
        {"Quantity": t.term, **estimate_cells(results, t)}
        | {"Statistic": figure(t.statistic, 3), "p": p_value(t.p_value)}
        for t in requested
    ]
    footnote = "A hypothesis is shown as its left side less its right."
    footnote += " A joint one has an F statistic only."
    return table("hypotheses", "Hypotheses and derived quantities.", rows, footnote)
