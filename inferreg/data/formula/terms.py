"""Fitting a formula to a source's columns: its dot, its categoricals and its comparisons."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from inferreg.data.cells.columns import Column
from inferreg.data.cells.identifiers import identifying
from inferreg.data.cells.survey import MOST_LABELS, sorted_labels
from inferreg.data.cells.zones import SEVERAL, from_the_clock, is_local
from inferreg.data.formula.encoding import MISSING_LEVEL, OTHER_LEVEL, Factor
from inferreg.data.formula.expression import CLOCK_DATE, Node
from inferreg.data.formula.parsing import Formula
from inferreg.data.formula.transforms import basis_width
from inferreg.data.readers.layout import TOTAL_LABEL
from inferreg.data.sources.source import Source
from inferreg.formatting import listing, quoted
from inferreg.notes import InferregError, Note, Remedy, remark, suggestion

MOST_LEVELS = 5_000


def _unusable(column: Column, gaps: int) -> str:
    """Why a column is of no use as a predictor under `.`, if it is not. `gaps` will be marked."""
    if kind := identifying(column):
        return f"{kind}, which may identify people"
    mostly_distinct = column.distinct >= 5 and column.distinct > 0.6 * (column.present + gaps)
    is_text = column.kind == "text" or (column.fault and column.seconds)
    if is_text and (mostly_distinct or column.distinct >= MOST_LABELS):
        return "identifier-like (most rows have a label of their own)"
    if column.fault:
        return ""
    if column.kind == "empty" or (column.constant and not gaps):
        return "empty" if column.kind == "empty" else "constant"
    if column.kind == "number" and column.name in ("unnamed_1", "Unnamed: 0"):
        return "unnamed row numbers"
    return ""


def dot_columns(
    source: Source, formula: Formula, reserved: Collection[str], marks_gaps: bool
) -> tuple[list[str], list[Note]]:
    """The columns that `.` stands for, and notes on those set aside."""
    usable: list[str] = []
    aside: dict[str, list[str]] = {}
    mentioned = set(formula.columns())
    excluded = {*formula.response.node.columns(), *reserved, *chain(*formula.groups)}
    excluded.update(*(a.node.columns() for a in formula.atoms.values() if a.node.op == "s"))
    for shift in reversed(formula.shifts):
        excluded.update(shift.columns() if shift.name in excluded else shift.by)
    for name in source.names if formula.has_dot else ():
        if name in excluded:
            continue
        column = source.columns[name]
        reason = "the saved index" if column.described.is_index else ""
        gaps = source.n_rows - column.present if marks_gaps else 0
        if not (reason := reason or (_unusable(column, gaps) if formula.sets_aside else "")):
            usable.append(name)
        elif name not in mentioned:
            aside.setdefault(reason, []).append(name)
    notes = []
    for reason, names in aside.items():
        remedy = " Name a column in the formula to use it." if "people" in reason else ""
        message = f"Set aside as {reason}: {quoted(names, 12)}.{remedy}"
        notes.append(remark("column_set_aside", message))
    return usable, notes


def column_uses(*nodes: Node) -> dict[str, bool]:
    """The nodes' columns: True for those that are only ever read as labels."""
    uses, waiting = dict[str, bool](), list(nodes[::-1])
    while waiting:
        if (node := waiting.pop()).op == "column":
            uses[node.text] = False
        elif node.op in ("C", "is") and node.args[0].op == "column":
            uses.setdefault(node.args[0].text, True)
        else:
            waiting += node.args[::-1]
    return uses


def require_numbers(column: Column, purpose: str) -> None:
    if column.fault:
        raise InferregError(column.fault)
    if column.kind == "text":
        raise InferregError(f"Column '{column.name}' is text, but {purpose} needs numbers.")


def require_numeric_uses(node: Node, columns: Mapping[str, Column], purpose: str) -> None:
    for name, as_labels in column_uses(node).items():
        if not as_labels:
            require_numbers(columns[name], purpose)


def check_response(atom: Factor, columns: Mapping[str, Column]) -> None:
    if atom.node.op in ("C", "offset") or basis_width(atom.node.op, atom.node.numbers):
        raise InferregError(f"The response '{atom.label}' must be a single column of numbers.")
    require_numeric_uses(atom.node, columns, "the response of a regression")


def less_offsets(response: Factor, offsets: Sequence[Factor]) -> tuple[Factor, list[Note]]:
    """What is fitted is the response less its offsets."""
    for offset in offsets:
        (value,), inside = offset.node.args, offset.label.partition("(")[2][:-1].strip()
        inside = f"({inside})" if value.op in ("+", "-") else inside
        response = Factor(f"{response.label} - {inside}", Node("-", (response.node, value)))
    message = (
        f"The offset is taken from the response, so R² and plots are those of "
        f"'{response.label}'. Fitted values and predictions add it back."
    )
    return response, [remark("offset", message)] if offsets else []


def predictor_factor(atom: Factor, columns: Mapping[str, Column], min_count: int | None) -> Factor:
    node = atom.node
    if node.op == "column" and columns[node.text].is_categorical:
        node = Node("C", (node,))
    if node.op == "C" and min_count and not node.numbers:
        node = replace(node, numbers=(float(min_count),))
    for name, as_labels in column_uses(node).items():
        if not as_labels:
            require_numbers(columns[name], f"'{atom.label}'")
        elif node.op == "C" and not node.numbers:
            check_levels(atom.label, columns[name].distinct)
    return Factor(atom.label, node)


def check_levels(label: str, n_levels: int) -> None:
    if n_levels > MOST_LEVELS:
        raise InferregError(
            f"'{label}' has more than {MOST_LEVELS:,} levels, which is the limit. Absorb it after "
            f"a bar, as in y ~ x | g; pool its rare levels, with {Remedy('min_count')}; or use it "
            f"as {Remedy('cluster')}."
        )


def _pooled(factor: Factor) -> Factor:
    """A level that the formula names is kept; so is a lone rare one, having none to join."""
    (least,), named = factor.node.numbers, {node.text for node in factor.node.args[1:]}
    counts = dict(zip(factor.levels, factor.counts, strict=True))
    rare = [level for level, n in counts.items() if n < least and level not in named]
    if len(rare) < 2:
        return factor
    together = sum(counts.pop(level) for level in rare)
    counts[OTHER_LEVEL] = counts.get(OTHER_LEVEL, 0) + together
    return replace(factor, levels=tuple(counts), counts=tuple(counts.values()), pooled=tuple(rare))


def with_levels(
    factor: Factor, labels: Mapping[str, int], columns: Mapping[str, Column]
) -> tuple[Factor, list[Note]]:
    """`labels` counts the rows of each."""
    subject, *first = factor.node.args
    for node in first[:1]:
        if node.text not in labels:
            advice = suggestion(node.text, labels) or f" Its levels are {quoted(sorted(labels))}."
            raise InferregError(f"'{factor.label}' has no level '{node.text}' in use.{advice}")
    declared = columns[subject.text].order if subject.op == "column" else ()
    order = [*(node.text for node in first), *declared]
    last = [MISSING_LEVEL] if MISSING_LEVEL in labels and MISSING_LEVEL not in order else []
    levels = [*sorted_labels(labels.keys() - last, order), *last]
    notes = []
    factor = replace(factor, levels=tuple(levels), counts=tuple(labels[name] for name in levels))
    factor = _pooled(factor) if factor.node.numbers else factor
    check_levels(factor.label, len(factor.levels))
    if totals := list(filter(TOTAL_LABEL.fullmatch, levels)):
        message = (
            f"'{factor.label}' has the level {quoted(totals)}, which is fitted as data. If those "
            "rows sum other rows, remove them."
        )
        notes.append(remark("total_level", message, [factor.label]))
    if len(factor.levels) == 1:
        only = factor.levels[0]
        message = f"'{factor.label}' is '{only}' in every row used, so it has no effect."
        notes.append(remark("single_level", message, [factor.label]))
    return factor, notes


def pooling_notes(factors: Sequence[Factor]) -> list[Note]:
    pooled = [f"{len(f.pooled):,} of '{f.label}'" for f in factors if f.pooled]
    message = f"Rare levels are pooled as '{OTHER_LEVEL}': {listing(pooled, 12)}."
    return [remark("levels_pooled", message, [f.label for f in factors])] if pooled else []


def in_column_zones(factor: Factor, columns: Mapping[str, Column]) -> tuple[Factor, list[Note]]:
    """With each date that was typed without a zone taken on its compared column's clock."""
    label, notes = factor.label, list[Note]()

    def settled(node: Node) -> Node:
        args = list(map(settled, node.args))
        is_dated = any(arg.op == "number" and arg.text == CLOCK_DATE for arg in args)
        compared = [columns[name] for name in node.columns()] if is_dated else []
        notes.extend(_date_notes(label, compared) if compared else ())
        for zone in [column.zone for column in compared if is_local(column.zone)][:1]:
            args[1] = Node("number", numbers=(float(from_the_clock(args[1].numbers[0], zone)[0]),))
        return replace(node, args=tuple(args))

    return replace(factor, node=settled(factor.node)) if factor.node.args else factor, notes


def _date_notes(label: str, compared: Sequence[Column]) -> Iterator[Note]:
    name = compared[0].name
    if all(column.kind != "date" for column in compared):
        problem = f"'{name}' holds no dates, so the date counts as its days since 1970"
        remedy = "Compare it with a number."
        yield remark("typed_date", f"In '{label}', {problem}. {remedy}", [label, name])
    elif any(column.zone == SEVERAL for column in compared):
        problem = f"the date is taken in UTC, since '{name}' has several offsets from it"
        remedy = "Give the date its own, as in '2024-05-16 00:00+02:00'."
        yield remark("typed_date", f"In '{label}', {problem}. {remedy}", [label, name])


def tested_labels(nodes: Sequence[Node]) -> dict[str, list[str]]:
    """For each column, the labels that it is compared with."""
    tested: dict[str, list[str]] = {}
    for part in (part for node in nodes for part in node.walk() if part.op == "is"):
        tested.setdefault(part.args[0].text, []).append(part.text)
    return tested


def absent_label_notes(name: str, tested: Sequence[str], levels: Collection[str]) -> list[Note]:
    absent = [label for label in dict.fromkeys(tested) if label not in levels]
    message = (
        f"The formula compares '{name}' with {quoted(absent)}, which no row in use has. Its "
        f"levels are {quoted(sorted_labels(levels), 12)}."
    )
    return [remark("absent_label", message, [name])] if absent else []
