"""A table of estimates for a paper: the rows to show, their names, and what each column is."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from inferreg.errors import InferregError, suggestion
from inferreg.formatting import listing, quoted
from inferreg.notes import Note, remark
from inferreg.options import checks
from inferreg.report.exports import FORMATS, export
from inferreg.results.naming import Naming

_ERRORS = "Standard errors"


@dataclass(frozen=True)
class FitColumn:
    table: pd.DataFrame
    naming: Naming | None = None
    rows: int | None = None
    errors: str = ""  # their kind, if the fit has any
    r_squared: float = math.nan
    within_r_squared: float = math.nan
    is_centred: bool = True
    absorbed: Sequence[str] = ()
    random: Sequence[tuple[str, str]] = ()  # each effect's group and term
    method: str = ""  # of a mixed model
    weights: str | None = None
    imputations: int = 0

    def meaning_of(self, coefficient: str) -> object:
        known = self.naming.coefficients.get(coefficient) if self.naming else None
        return known.meaning if known else coefficient

    def names_of(self, coefficient: str) -> set[str]:
        """Its own, its term's, and those of the columns behind it."""
        known = self.naming.coefficients.get(coefficient) if self.naming else None
        return {coefficient, known.term, *known.columns} if known else {coefficient}


@dataclass(frozen=True)
class Layout:
    keep: tuple[str, ...] | None
    drop: tuple[str, ...]
    labels: Mapping[str, str] | None
    statistics: bool

    @classmethod
    def checked(cls, keep: Any, drop: Any, labels: Any, statistics: Any) -> "Layout":
        return cls(
            None if keep is None else checks.texts("keep", keep),
            () if drop is None else checks.texts("drop", drop),
            None if labels is None else checks.text_mapping("labels", labels),
            checks.true_or_false("statistics", statistics),
        )

    def rank(self, names: set[str]) -> int | None:
        """Of a row with these names; None if it is not shown."""
        if not names.isdisjoint(self.drop):
            return None
        if self.keep is None:
            return 0
        return next((i for i, name in enumerate(self.keep) if name in names), None)


def _check_names(columns: Mapping[str, FitColumn], layout: Layout) -> list[Note]:
    known = sorted({n for c in columns.values() for row in c.table.index for n in c.names_of(row)})
    for option, names in (("keep", layout.keep or ()), ("drop", layout.drop)):
        if unknown := [name for name in names if name not in known]:
            raise InferregError(
                f"{option} names {quoted(unknown)}, but no fit has such a coefficient, term or "
                f"column.{suggestion(unknown[0], known)}"
            )
    # Labels for a whole data set are no mistake, but one that differs only slightly may be.
    unlabelled = [name for name in known if name not in (layout.labels or ())]
    return [
        remark("option_unused", f"labels names '{name}', which is in no row.{hint}")
        for name in layout.labels or ()
        if name not in known and (hint := suggestion(name, unlabelled))
    ]


def _row_names(column: FitColumn, labels: Mapping[str, str] | None) -> list[str]:
    names = column.table.index.tolist()
    if labels is None:
        return names
    naming = column.naming
    shown = [naming.label(name) if naming else labels.get(name, name) for name in names]
    shown = [labels.get(name, label) for name, label in zip(names, shown, strict=True)]
    for label in (label for label, times in Counter(shown).items() if times > 1):
        raise InferregError(f"labels gives two coefficients of one fit the name '{label}'.")
    return shown


def _named(column: FitColumn, names: Sequence[str]) -> str:
    return listing((column.naming.column(n) if column.naming else n for n in names), len(names))


def _random(column: FitColumn) -> str:
    terms: dict[str, list[str]] = {}
    for group, term in column.random:
        terms.setdefault(group, []).append(column.naming.label(term) if column.naming else term)
    return "; ".join(f"{listing(own)} by {_named(column, [group])}" for group, own in terms.items())


def _facts(column: FitColumn) -> dict[str, Any]:
    naming, weights = column.naming, column.weights
    return {
        "Response": naming.factor(naming.encoding.response) if naming else "",
        "Rows": column.rows or "",
        "R²": column.r_squared if column.is_centred else math.nan,
        "R², about zero": math.nan if column.is_centred else column.r_squared,
        "Within R²": column.within_r_squared,
        _ERRORS: column.errors,
        "Absorbed effects": _named(column, column.absorbed),
        "Random effects": _random(column),
        "Fitted by": column.method,
        "Weights": "" if weights is None else _named(column, [weights or "given"]),
        "Imputations": column.imputations or "",
    }


def _foot(columns: Sequence[FitColumn]) -> dict[str, list[Any]]:
    """Only the facts that some fit has."""
    each = [_facts(column) for column in columns]
    rows = {name: [facts[name] for facts in each] for name in each[0]}
    return {name: row for name, row in rows.items() if any(v != "" and v == v for v in row)}


def paper_table(
    columns: Mapping[str, FitColumn], format: str, layout: Layout
) -> tuple[str, list[Note]]:
    format = checks.choice("format", format, FORMATS)
    notes = _check_names(columns, layout)
    tables, ranks, shown = {}, dict[str, int](), []
    # One fit's a:b is another's b:a. Their row has the first's name, and answers to both.
    spellings, first_names = defaultdict[object, set[str]](set), dict[object, str]()
    for column in columns.values():
        for row in column.table.index:
            spellings[column.meaning_of(row)] |= column.names_of(row)
            if layout.labels and row in layout.labels:
                first_names.setdefault(column.meaning_of(row), layout.labels[row])
    for title, column in columns.items():
        if column.naming and layout.labels:
            labels = {**column.naming.labels, **layout.labels}
            column = replace(column, naming=replace(column.naming, labels=labels))
        meanings = list(map(column.meaning_of, column.table.index))
        own_names = _row_names(column, layout.labels)
        names = list(map(first_names.setdefault, meanings, own_names))
        names = names if len(set(names)) == len(names) else own_names
        own = (layout.rank(spellings[meaning]) for meaning in meanings)
        kept = {name: rank for name, rank in zip(names, own, strict=True) if rank is not None}
        table = column.table.set_axis(pd.Index(names, name=column.table.index.name))
        tables[title], ranks = table.loc[sorted(kept, key=kept.__getitem__)], ranks | kept
        shown.append(column)
    if not ranks and (layout.drop or layout.keep is not None):
        raise InferregError("keep and drop leave no coefficient to show.")
    foot = _foot(shown)
    kinds = list(dict.fromkeys(column.errors for column in shown if column.errors))
    if not layout.statistics:
        # A program may be reading the CSV, so that gets a caution rather than another row.
        foot = {_ERRORS: foot[_ERRORS]} if kinds[1:] and format != "csv" else {}
        message = (
            f"These fits have different kinds of standard errors: {'; '.join(kinds)}. To say so in "
            "the table, pass statistics=True."
        )
        notes += [remark("errors_differ", message)] if kinds[1:] and not foot else []
    return export(tables, format, foot, sorted(ranks, key=ranks.__getitem__)), notes
