"""What to tell the user of absorbed effects: their estimates, and what they leave no room for."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.design.blocks import Design
from inferreg.data.design.group_effects import GroupEffects
from inferreg.data.formula.encoding import Encoding
from inferreg.data.formula.parsing import quote_name
from inferreg.data.formula.rewriting import with_absorbed
from inferreg.formatting import listing, percent, quoted
from inferreg.inference.tables import estimates_table
from inferreg.notes import Note, remark
from inferreg.options.remedies import Remedy
from inferreg.solvers.least_squares import LeastSquares

_NOTABLE = 0.05  # by which CR1's errors are inflated


def effect_names(design: Design) -> str:
    return listing(f"'{grouping.name}'" for grouping in design.absorbed)


def level_effects(groups: GroupEffects, coef: Array) -> list[Array]:
    """For each table, its levels' effects under these coefficients, intercept first."""
    effects = [t.taken[..., -1] - t.taken[..., 1:-1] @ coef[1:] for t in groups.tables]
    if not groups.are_random:
        effects[0] = effects[0] + groups.centre[-1] - groups.centre[:-1] @ coef[1:]
    return effects


def effects_table(
    groups: GroupEffects, coef: Array, errors: list[Array] | None, df: float, level: float
) -> pd.DataFrame:
    """The standard columns, and then the `group`, `level` and `effect` of each row.

    A variance of zero gives errors of zero, which would claim a certainty that no data has.
    """
    errors = [np.where(part > 0, part, np.nan) for part in errors or ()]
    tables = []
    for i, (table, values) in enumerate(
        zip(groups.tables, level_effects(groups, coef), strict=True)
    ):
        levels = table.level_names
        for j, effect in enumerate(table.effects):
            slope = "" if table.columns[j] < 0 else f":{effect}"
            names = [f"{table.name}[{name}]{slope}" for name in levels]
            found = estimates_table(
                names, values[:, j], errors[i][:, j] if errors else np.nan, df, level
            )
            tables.append(found.assign(group=table.name, level=levels, effect=effect))
    return pd.concat(tables)


def _only_interact(encoding: Encoding, lost: Array) -> bool:
    """As in a difference in differences, where the effects stand in for an interaction's parts."""
    pairs = list(zip(encoding.terms, encoding.spans, strict=True))
    kept = [set(term.factors) for term, span in pairs if not set(span) <= set(lost.tolist())]
    gone = (set(term.factors) for term, span in pairs if set(span) & set(lost.tolist()))
    return all(any(own < other for other in kept) for own in gone)


def absorbed_notes(design: Design) -> Iterator[Note]:
    if design.within and len(lost := design.within.lost[design.within.lost < design.width]):
        names, several = [design.encoding.names[j] for j in lost], len(lost) > 1
        why = "does not vary within a group" if len(design.absorbed) == 1 else "follows from them"
        message = (
            f"The effects of {effect_names(design)} absorb {quoted(names, 4)}: "
            f"{'each' if several else 'it'} {why}, so it has no coefficient. The other estimates "
            "allow for it. To estimate it, absorb fewer effects, or fit a mixed model."
        )
        note = remark("absorbed_predictor", message)
        yield replace(note, severity="info") if _only_interact(design.encoding, lost) else note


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
    note = remark("nested_dummies", message)
    yield note if excess >= _NOTABLE else replace(note, severity="info")
