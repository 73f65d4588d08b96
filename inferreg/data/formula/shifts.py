"""`lag` and `diff`. Each needs other rows, so it becomes a column of its own, named as typed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from inferreg.data.formula.expression import Node

SHIFTS = ("lag", "diff")


@dataclass(frozen=True)
class Shift:
    name: str
    value: Node  # it may use the shifts before this one, as columns
    steps: int
    by: tuple[str, ...]
    is_difference: bool

    def columns(self) -> list[str]:
        return [*self.value.columns(), *self.by]

    def renamed(self, names: Mapping[str, str]) -> "Shift":
        def moved(node: Node) -> Node:
            text = names[node.text] if node.op == "column" else node.text
            return replace(node, text=text, args=tuple(map(moved, node.args)))

        return replace(self, value=moved(self.value), by=tuple(names[name] for name in self.by))


@dataclass(frozen=True)
class Clock:
    """How a column of times is counted in periods."""

    column: str
    unit: str  # plain, months or weekdays; or order, where only the sequence is known
    step: float = 1  # one period, in that unit
    kind: str = "number"  # the column's; or the form of dates that are numbers, such as yyyymm
    order: tuple[str, ...] = ()  # of labels, if the data declares one


def lifted(node: Node, shifts: dict[str, Shift]) -> Node:
    """The node with a column in place of each shift, which joins `shifts`, innermost first."""
    args = tuple(lifted(arg, shifts) for arg in node.args)
    if node.op not in SHIFTS:
        return replace(node, args=args) if args else node
    by = tuple(column.text for column in args[1:])
    shift = Shift(node.text, args[0], int(node.numbers[0]), by, node.op == "diff")
    same = (name for name, known in shifts.items() if replace(known, name=shift.name) == shift)
    name = next(same, shift.name)
    shifts.setdefault(name, shift)
    return Node("column", text=name)


def stored_columns(names: Iterable[str], shifts: Sequence[Shift]) -> set[str]:
    """The data's own columns, whose values these are or are made from."""
    found = set(names)
    for shift in (shift for shift in reversed(shifts) if shift.name in found):
        found.remove(shift.name)
        found.update(shift.value.columns())
    return found
