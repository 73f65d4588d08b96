"""The dates and labels that a formula compares columns with."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from inferreg.data.cells.columns import Column
from inferreg.data.cells.survey import sorted_labels
from inferreg.data.cells.zones import SEVERAL, from_the_clock, is_local
from inferreg.data.formula.expression import CLOCK_DATE, Node
from inferreg.formatting import quoted
from inferreg.notes import Note, remark


def _dated_columns(node: Node, columns: Mapping[str, Column]) -> list[Column]:
    """Those that this node compares with a date that was typed without a zone."""
    if not any(arg.op == "number" and arg.text == CLOCK_DATE for arg in node.args):
        return []
    return [columns[name] for name in node.columns()]


def in_column_zones(node: Node, columns: Mapping[str, Column]) -> Node:
    """The node with each typed date taken on the clock of the column that it is compared with."""
    if not node.args:
        return node
    args = [in_column_zones(arg, columns) for arg in node.args]
    for column in [c for c in _dated_columns(node, columns) if is_local(c.zone)][:1]:
        days = float(from_the_clock(args[1].numbers[0], column.zone)[0])
        args[1] = Node("number", numbers=(days,))
    return replace(node, args=tuple(args))


def date_notes(label: str, node: Node, columns: Mapping[str, Column]) -> Iterator[Note]:
    for compared in filter(None, (_dated_columns(part, columns) for part in node.walk())):
        name = compared[0].name
        if all(column.kind != "date" for column in compared):
            problem = f"'{name}' holds no dates, so the date counts as its days since 1970"
            yield remark("typed_date", f"In '{label}', {problem}. Compare it with a number.")
        elif any(column.zone == SEVERAL for column in compared):
            problem = f"the date is taken in UTC, since '{name}' has several offsets from it"
            remedy = "Give the date its own, as in '2024-05-16 00:00+02:00'."
            yield remark("typed_date", f"In '{label}', {problem}. {remedy}")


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
    return [remark("absent_label", message)] if absent else []
