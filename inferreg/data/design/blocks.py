"""A model's data: blocks of float64 rows that can be read again, and the account of the rest."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from inferreg.arrays import Array, block_rows
from inferreg.data.formula.encoding import Encoding, Input
from inferreg.data.rows.inputs import Origin
from inferreg.data.rows.levels import Coding
from inferreg.data.sources.source import added
from inferreg.notes import InferregError, Note
from inferreg.parallel import in_order

T = TypeVar("T")

UNTYPED = "untyped"
MOST_COLUMNS = 5_000  # when there are more rows than columns: cross-products grow as its square
MOST_WIDE_COLUMNS = 100_000
MOST_WIDE_VALUES = 250_000_000
MOST_EXPANDED = 10_000_000  # values of a sparse X
HELD_VALUES = 1 << 21  # a design this small is encoded once and kept


@dataclass(frozen=True)
class Block:
    """Consecutive rows of those used. `x` has no column for the intercept."""

    x: Array
    y: Array
    w: Array | None
    rows: Array  # positions in the source
    groups: Array  # a column of codes for each of the design's groupings
    start: int = 0  # position among the rows used
    z: Array | None = None  # the columns whose slopes are random, and then those of `Noise`
    # With absorbed effects: what they took from y, and their part of each row's leverage.
    taken: Array | None = None
    effect_leverage: Array | None = None
    constant: Array | None = None  # the intercept's column, once the rows are whitened

    def __len__(self) -> int:
        return len(self.y)

    @property
    def positions(self) -> Array:
        """Among the rows used."""
        return np.arange(self.start, self.start + len(self))

    @property
    def weights(self) -> Array:
        return np.ones(len(self)) if self.w is None else self.w

    def take(self, rows: Array | slice) -> "Block":
        start = self.start + (rows.start or 0) if isinstance(rows, slice) else 0
        taken = {name: values[rows] for name, values in self._arrays().items()}
        return replace(self, start=start, **taken)

    def _arrays(self) -> dict[str, Any]:
        parts = vars(self).items()
        return {name: part for name, part in parts if hasattr(part, "shape") and part.shape}

    @property
    def response(self) -> Array:
        """As it was before any effects were absorbed."""
        return self.y if self.taken is None else self.y + self.taken

    @property
    def rest(self) -> "Block":
        """The same rows, with no column of x."""
        return replace(self, x=np.empty((len(self), 0)))

    def with_columns(self, columns: Array) -> "Block":
        return replace(self, x=self.x[:, columns])

    @staticmethod
    def join(blocks: Sequence["Block"]) -> "Block":
        names = blocks[0]._arrays() if len(blocks) > 1 else ()
        joined: Any = {name: np.concatenate([getattr(b, name) for b in blocks]) for name in names}
        return replace(blocks[0], start=0, **joined)


Task = Callable[[Block], Any]
BlockMap = Callable[[Task], Iterator[Any]]  # a task on each block, in order


@dataclass(frozen=True)
class Grouping:
    """Labels that tie rows together."""

    name: str
    size: int  # distinct labels
    position: int  # in Block.groups
    coding: Coding | None = None


@dataclass(frozen=True)
class RandomEffects:
    """One term of a mixed model: effects that vary together over the levels of a grouping."""

    grouping: Grouping
    names: tuple[str, ...]
    columns: tuple[int, ...]  # in Block.z; -1 for the intercept


@dataclass(frozen=True, eq=False)
class Noise:
    """A structure of the residuals. Its columns are a time or each visit's dummy, then the SD's."""

    kind: str = ""  # of correlation
    subject: Grouping | None = None
    time: Encoding | None = None
    variance: Encoding | None = None
    on_fitted: tuple[str, ...] = ()
    visits: tuple[str, ...] = ()  # in the order of time; none if the time is a number

    @property
    def encoding(self) -> Encoding | None:
        both = [part for part in (self.time, self.variance) if part]
        return reduce(Encoding.followed_by, both) if both else None

    @property
    def variance_terms(self) -> list[str]:
        return [*(t.label for t in (self.variance.terms if self.variance else ())), *self.on_fitted]

    @property
    def places(self) -> Array:
        """A row's time is the sum of its first columns, times these."""
        levels = self.time.factors[0].levels if self.time else ()
        return np.array([self.visits.index(level) for level in levels] or [1] * bool(self.time))

    def columns(self, block: Block) -> list[Array]:
        """Those of the time, and those of the variance."""
        z = block.x[:, :0] if block.z is None else block.z
        width = self.encoding.width if self.encoding else 0
        return np.hsplit(z[:, z.shape[1] - width :], [len(self.places)])

    def subjects(self, block: Block) -> Array:
        position = self.subject.position if self.subject else None
        return np.zeros(len(block), int) if position is None else block.groups[:, position]


@dataclass(frozen=True, eq=False)
class Survey:
    """A sample's design, counted over all rows of the data, in use or not."""

    strata: Grouping | None
    units: Array  # that were drawn in each stratum


@dataclass(frozen=True, eq=False)
class Timeline:
    """The grouping's levels are the distinct times."""

    grouping: Grouping
    periods: Array  # of each level, from 0; a gap leaves some out
    counts: Array  # of the rows used at each
    units: tuple[Grouping, ...]  # groupings that may tell apart the rows of one time

    @property
    def repeats(self) -> bool:
        return bool(self.counts.max() > 1)

    def of(self, block: Block) -> Array:
        return self.periods[block.groups[:, self.grouping.position]]


@dataclass(frozen=True, eq=False)
class Design:
    encoding: Encoding
    n_obs: int
    origin: Origin
    map: BlockMap
    pivot: Array  # a typical value of each column, then of the response, to subtract
    weights: str | None = None  # the column's name; "" if they came as an array
    clusters: tuple[Grouping, ...] = ()
    folds: Grouping | None = None
    notes: tuple[Note, ...] = ()
    response_inputs: tuple[Input, ...] = (Input("y", "number"),)  # as held-out rows must have them
    absorbed: tuple[Grouping, ...] = ()
    within: "Within | None" = None  # once those effects have been taken out of the blocks
    random: tuple[RandomEffects, ...] = ()
    slopes: Encoding | None = None  # of Block.z
    time: Timeline | None = None
    noise: Noise | None = None
    weight_type: str = ""  # as it was given; or `UNTYPED`, for weights that may not be precisions
    survey: Survey | None = None
    # For each term that is a categorical nested in the first clusters, its position and levels.
    nested_terms: Mapping[int, Grouping] = field(default_factory=dict)
    sparse: Block | None = None  # all the rows, with x as a CSR array, which `map` only expands
    _samples: dict[tuple[int, int], tuple[Block, Array]] = field(default_factory=dict, init=False)

    @property
    def width(self) -> int:
        return self.encoding.width

    @property
    def first_shown(self) -> int:
        """The first coefficient that is reported. Absorbed effects take the intercept's place."""
        return int(bool(self.absorbed) or not self.encoding.intercept)

    @property
    def shown_encoding(self) -> Encoding:
        return replace(self.encoding, intercept=not self.first_shown)

    @property
    def groupings(self) -> list[Grouping]:
        """Those whose levels have effects, of any kind."""
        every = (*self.absorbed, *(term.grouping for term in self.random))
        return list({grouping.name: grouping for grouping in every}.values())

    @property
    def dependent(self) -> list[Grouping]:
        """With the subjects of a correlation."""
        return self.groupings + ([self.noise.subject] if self.noise and self.noise.subject else [])

    @property
    def is_modelled(self) -> bool:
        """Whether the rows' covariance has parameters, beyond the noise's size."""
        return bool(self.random or self.noise)

    @property
    def is_within_groups(self) -> bool:
        """Differences between groups have no say in the coefficients."""
        return bool(self.absorbed)

    @property
    def as_read(self) -> "Design":
        return self.within.raw if self.within else self

    @property
    def level_is_unseen(self) -> bool:
        """Each cluster has effects of its own, so clustered errors see no noise in its level."""
        return bool(self.nested_terms or (self.within and self.within.nested))

    @cached_property
    def is_binary(self) -> bool:
        """Whether the response is 0 or 1 in every row, and not all one of them."""
        if not np.isin(self.as_read.pivot[-1], (0, 1)) or self.sparse:
            return False
        counts = self.as_read.total(lambda block: np.sum(block.y == [[0], [1]], axis=1))
        return bool(counts.sum() == self.n_obs and counts.all())

    def total(self, task: Callable[[Block], T]) -> T:
        """The sum of `task` over the blocks; a tuple is summed item by item."""
        return reduce(added, self.map(task))

    def blocks(self) -> Iterator[Block]:
        return self.map(lambda block: block)

    def gather(self) -> Block:
        return Block.join(list(self.blocks()))

    def check_expandable(self, size: int) -> None:
        """That so many rows can be held in dense form."""
        if self.sparse and min(size, self.n_obs) * self.width > MOST_EXPANDED:
            raise InferregError(
                "A report, and intervals after selection, need the rows in dense form. A sparse X "
                f"is expanded only up to {MOST_EXPANDED:,} values. The fit itself has its path, "
                "predictions and conformal intervals, and compare takes it too."
            )

    def sample(self, size: int, seed: int) -> tuple[Block, Array]:
        """At most `size` rows drawn at random, in order, and their positions among those used."""
        key = (self.n_obs, 0) if size >= self.n_obs else (size, seed)
        self.check_expandable(size)
        if key not in self._samples:
            if size >= self.n_obs:
                self._samples[key] = self.gather(), np.arange(self.n_obs)
            else:
                chosen = np.sort(np.random.default_rng(seed).choice(self.n_obs, size, False))
                self._samples[key] = Block.join(list(self.map(partial(_pick, chosen)))), chosen
        return self._samples[key]

    def working_sample(self, seed: int) -> tuple[Block, Array]:
        """The rows for whatever needs rows but not all of them: plots, scores, simulation."""
        return self.sample(self.working_size, seed)

    @property
    def working_size(self) -> int:
        size = min(max(4_000_000 // max(self.width, 1), 2_000), 20_000)
        return self.n_obs if self.width >= self.n_obs else min(size, self.n_obs)

    def with_rows(self, block: Block) -> "Design":
        """The same model on rows held in memory."""
        rows = partial(map_held, replace(block, start=0))
        return replace(self, n_obs=len(block), map=rows, sparse=None)

    def only(self, rows: Array) -> "Design":
        """The same model on some of its rows, which are rising positions in the source."""
        held = self.sparse and self.sparse.take(np.searchsorted(self.sparse.rows, rows))
        return replace(self, n_obs=len(rows), map=partial(_map_some, self.map, rows), sparse=held)

    def regrouped(self, rows: Array) -> "Design":
        """As `only`, before any effects are absorbed, and without the groups that have no row."""
        design, clusters = self.as_read.only(rows), () if self.survey else self.clusters
        if not (ways := {way.position: way for way in (*clusters, *self.absorbed)}):
            return design
        block = design.gather()
        for at, way in ways.items():
            levels, codes = np.unique(block.groups[:, at], return_inverse=True)
            ways[at] = Grouping(way.name, len(levels), block.groups.shape[1])
            block = replace(block, groups=np.column_stack([block.groups, codes]))
        clusters = tuple(ways[g.position] for g in clusters) or self.clusters
        absorbed = tuple(ways[g.position] for g in self.absorbed)
        return replace(design.with_rows(block), clusters=clusters, absorbed=absorbed)

    def held(self) -> "Design":
        """The same blocks, read once and kept."""
        return replace(self, map=partial(in_order, items=list(self.blocks())))

    def transformed(self, change: Callable[[Block], Block]) -> "Design":
        """The same rows, changed as each block is read."""
        return replace(self, map=partial(_map_changed, self.map, change), sparse=None)

    def labels(self, rows: Array) -> pd.Index:
        """The user's labels for rows: a DataFrame's index, or else positions from 0."""
        if self.origin.index is None:
            return pd.Index(self.originals(rows))
        return self.origin.index[rows]

    def originals(self, rows: Array) -> Array:
        """Their positions in the data, before frequency weights repeated them."""
        copied = self.origin.copied
        return rows if copied is None else np.searchsorted(copied, rows, side="right")


def _map_changed(blocks: BlockMap, change: Callable[[Block], Block], task: Task) -> Iterator[Any]:
    return blocks(lambda block: task(change(block)))


def _map_some(blocks: BlockMap, rows: Array, task: Task) -> Iterator[Any]:
    def on_some(block: Block) -> list[Any]:
        start, end = np.searchsorted(rows, [block.rows[0], block.rows[-1] + 1]).tolist()
        some = replace(block.take(np.searchsorted(block.rows, rows[start:end])), start=start)
        return [task(some)] if len(some) else []

    return chain.from_iterable(blocks(on_some))


def _pick(chosen: Array, block: Block) -> Block:
    first, end = np.searchsorted(chosen, [block.start, block.start + len(block)])
    return block.take(chosen[first:end] - block.start)


def spans(n_rows: int, width: int) -> list[slice]:
    step = block_rows(width)
    return [slice(at, min(at + step, n_rows)) for at in range(0, n_rows, step)]


def map_held(block: Block, task: Callable[[Block], T]) -> Iterator[T]:
    return in_order(lambda rows: task(block.take(rows)), spans(*block.x.shape))


def typical_row(block: Block) -> Array:
    """A median of each column, and of the response, over some of the rows.

    It is one of the data's own values, so a constant or a dummy column is shifted exactly.
    """
    rows = slice(None, None, max(1, len(block) // (128 if block.x.shape[1] < 2000 else 8)))
    values = np.column_stack([block.x[rows], block.y[rows]])
    largest = np.abs(values).max(axis=0)
    if np.any((largest > 1e140) | ((largest < 1e-140) & (largest > 0)) | np.isnan(largest)):
        raise InferregError("A column's values are beyond 1e140 or below 1e-140. Rescale it.")
    return np.partition(values, len(values) // 2, axis=0)[len(values) // 2]


def check_size(n_rows: int, width: int) -> None:
    if n_rows > width > MOST_COLUMNS:
        limit = f"{MOST_COLUMNS:,} when there are more rows than columns"
    elif width >= n_rows and (width > MOST_WIDE_COLUMNS or n_rows * width > MOST_WIDE_VALUES):
        limit = f"{MOST_WIDE_COLUMNS:,}, and {MOST_WIDE_VALUES:,} values in all"
    else:
        return
    raise InferregError(
        f"The model has {width:,} columns on {n_rows:,} rows, and the limit is {limit}. "
        "Use fewer terms, or merge rare levels."
    )


@dataclass(frozen=True, eq=False)
class Within:
    """What is known of absorbed effects, once they have been taken out of a design's columns.

    Each column becomes its residual on the effects, plus a constant: the weighted mean of what
    they took. Least squares with an intercept then has the slopes of the fit with dummies (Frisch,
    Waugh and Lovell), and its intercept is the average effect, so adjusted means are that fit's.
    Arrays over levels hold those of each grouping in turn.
    """

    raw: Design
    effects: Array  # for each level, what it takes from [x, y]
    solve: Callable[[Array], Array]  # for effects, from each level's weighted sums
    weights: Array  # of each level's rows
    # A sum of one effect from each grouping has a variance, in units of the noise's, of the sum of
    # `variances` plus the squared length of the sum of `shared`, which is None if it is too large.
    variances: Array
    shared: Array | None
    null: Array  # its sum over a row's levels is zero only if their effect can be estimated
    rank: int  # of the dummies
    nested: tuple[Grouping, ...]  # in a way of clustering
    nested_rank: int
    lost: Array  # positions in [x, y] of the columns that the effects give exactly
    spreads: Array  # of each of [x, y], before absorbing
    error: Array  # how far each of [x, y] may be from its exact residual
    tss: float  # of the response about its mean, before absorbing
    shortfall: float  # the largest group mean that is left, relative to its column's spread


def level_starts(groupings: Sequence[Grouping]) -> Array:
    return np.cumsum([0, *(grouping.size for grouping in groupings)])


def levels_of(groupings: Sequence[Grouping], block: Block) -> Array:
    """A column for each grouping: each row's position among the levels of all of them."""
    levels = np.empty((len(block), len(groupings)), dtype=np.int64)
    for i, (grouping, start) in enumerate(zip(groupings, level_starts(groupings), strict=False)):
        np.add(block.groups[:, grouping.position], start, out=levels[:, i])
    return levels


def offsets(design: Design) -> Array:
    """What the formula's offsets took from the response, in each row used."""
    encoding = design.encoding
    at = [i for i, factor in enumerate(encoding.factors) if factor.node.op == "offset"]
    if not (at and design.origin.map_inputs):
        return np.zeros(design.n_obs)
    factors = [encoding.factors[i] for i in at]
    totals = design.origin.map_inputs(
        encoding.inputs_of(at), lambda rows: sum(factor.values(rows) for factor in factors)
    )
    return np.concatenate(list(totals))
