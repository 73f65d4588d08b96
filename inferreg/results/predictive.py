"""The records that let a saved analysis predict. As in `records`, fields may only be added."""

from dataclasses import dataclass
from math import nan

from inferreg.arrays import Array


@dataclass(frozen=True)
class Node:
    """An operation of a formula. docs/results-format.md says what a transform's numbers are."""

    op: str
    args: tuple["Node", ...] = ()
    text: str = ""
    numbers: tuple[float, ...] = ()
    learned: tuple[float, ...] = ()

    def columns(self) -> set[str]:
        own = {self.text} if self.op == "column" else set()
        return own.union(*(arg.columns() for arg in self.args))


def basis_width(op: str, settings: tuple[float, ...]) -> int:
    """The number of columns that a transform gives; 0 if it is not a basis."""
    if op in ("powers", "chebyshev", "orthonormal"):
        return int(settings[0])
    if op in ("bs", "ns", "cr"):
        return int(settings[1]) + {"bs": int(settings[0]), "ns": 1, "cr": 2}[op]
    return 0


@dataclass(frozen=True)
class Factor:
    label: str
    node: Node
    levels: tuple[str, ...] = ()
    counts: tuple[int, ...] = ()  # of the rows at each level
    pooled: tuple[str, ...] = ()  # the labels that make up the level "(other)"


@dataclass(frozen=True)
class Product:
    factors: tuple[int, ...]
    reduced: tuple[bool, ...]


@dataclass(frozen=True)
class Term:
    label: str
    factors: tuple[int, ...]
    products: tuple[Product, ...]


@dataclass(frozen=True)
class Input:
    name: str
    kind: str
    low: float = nan
    high: float = nan
    zone: str = ""  # of dates
    seconds: float = 0  # in one unit, of durations
    codes: tuple[float, ...] = ()  # of labels that were stored as numbers, with these names
    names: tuple[str, ...] = ()
    is_filled: bool = False  # a gap takes `fill`; or if that is NaN, the level "(missing)"
    fill: float = nan
    marks: str = ""  # the input whose gaps this one is 1 at
    stored: str = ""  # the data's kind, where numbers have become text to admit a further level


@dataclass(frozen=True)
class Shift:
    """A lag or a difference, which makes the input of its `name`."""

    name: str
    value: Node
    steps: int
    by: tuple[str, ...]
    is_difference: bool


@dataclass(frozen=True)
class Clock:
    column: str
    unit: str  # plain, months, weekdays or order
    step: float
    kind: str
    order: tuple[str, ...]


@dataclass(frozen=True)
class Encoding:
    response: Factor
    intercept: bool
    factors: tuple[Factor, ...]
    terms: tuple[Term, ...]
    inputs: tuple[Input, ...]
    names: tuple[str, ...] = ()  # of the columns; the intercept is not one
    shifts: tuple[Shift, ...] = ()
    clock: Clock | None = None

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def predictors(self) -> list[str]:
        """The input columns, less any that are only in an offset, or only mark gaps."""
        used = {name for f in self.factors if f.node.op != "offset" for name in f.node.columns()}
        return [item.name for item in self.inputs if item.name in used and not item.marks]

    @property
    def coefficient_names(self) -> tuple[str, ...]:
        return ("Intercept", *self.names) if self.intercept else self.names


@dataclass(frozen=True)
class Geometry:
    """Its arrays have a place for the intercept, whether or not there is one; `shift` has not."""

    shift: Array
    at_shift: float
    basis: Array
    relations: Array
    spreads: Array
    meat: Array | None  # None for classical errors
    blind: Array | None


@dataclass(frozen=True)
class GroupTable:
    """docs/results-format.md says how these give a prediction."""

    name: str
    inputs: tuple[Input, ...]
    labels: tuple[tuple[str, ...], ...]
    effects: tuple[str, ...]
    columns: tuple[int, ...]
    taken: Array
    own: Array
    shared: Array
    prior: Array | None
    null: Array | None


@dataclass(frozen=True)
class GroupEffects:
    tables: tuple[GroupTable, ...]
    centre: Array
    slopes: Encoding | None
    is_exact: bool
    noise_df: float


@dataclass(frozen=True)
class NoiseScale:
    base: float
    floor: float
    columns: tuple[int, ...] = ()
    centres: tuple[float, ...] = ()
    folded: tuple[bool, ...] = ()
    slopes: tuple[float, ...] = ()


@dataclass(frozen=True)
class Member:
    coef: Array
    scores: Array
    noise: NoiseScale
    scaled_scores: Array
