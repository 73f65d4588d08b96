"""Cross-validation folds, as a function of a row's position so that blocks do not matter."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, Design, Grouping
from inferreg.data.design.grouping import is_nested, joining_rows
from inferreg.data.rows.time_order import date_order_notes
from inferreg.formatting import listing
from inferreg.notes import InferregError, Note, remark
from inferreg.options.checks import whole_number
from inferreg.options.declared import USUAL_FOLDS, ForwardFolds, GivenFolds

MOST_FOLDS = 1000
_PAGE = 1 << 14  # rows for each fold in one shuffled page

Split = tuple[tuple[int, ...], int]  # the folds to train on, and the fold to test on
_POSITION_BITS, _RANDOM_BITS = 36, 16
PieceOf = Callable[[Array, Array], Array]  # from positions among the rows used, and groups


@dataclass(frozen=True)
class Folds:
    """Rows divided into folds. Those of a series that only ever train are among them."""

    size: int
    fold_of: PieceOf
    description: str
    forward: bool = False
    random: bool = False
    notes: tuple[Note, ...] = ()
    anchored: bool = False  # fold 0 has a row of each group, and is never held out
    whole_clusters: bool = False

    @property
    def tested(self) -> tuple[int, ...]:
        """The first forward run is two folds, so that it has an inner split too."""
        return tuple(range(2 if self.forward else self.anchored, self.size))

    def splits(self, numbers: tuple[int, ...] | None = None, most: int = 0) -> list[Split]:
        """The splits of all folds, or the inner splits of an outer training set.

        Given `most`, folds are held out together so as to need only that many training sets.
        """
        if self.forward:
            tested = self.tested if numbers is None else numbers[1:]
            return [(tuple(range(fold)), fold) for fold in tested]
        numbers = tuple(range(self.size)) if numbers is None else numbers
        tested = numbers[self.anchored :]
        runs = [tested[k :: most or len(tested)] for k in range(most or len(tested))]
        return [(tuple(k for k in numbers if k not in run), fold) for run in runs for fold in run]


@lru_cache(maxsize=8)
def _shuffled(size: int, k: int, seed: int, page: int) -> Array:
    return np.random.default_rng([seed, page]).permutation(size) % k


def _random_fold_of(n: int, k: int, seed: int, positions: Array, groups: Array) -> Array:
    """Balanced folds, shuffled a page at a time so that memory does not grow with n."""
    size = k * _PAGE
    pages, numbers = positions // size, np.empty(len(positions), dtype=np.int64)
    for page in range(pages[0], pages[-1] + 1) if len(positions) else ():
        here = slice(*np.searchsorted(pages, [page, page + 1]))
        shuffled = _shuffled(min(size, n - page * size), k, seed, page)
        numbers[here] = shuffled[positions[here] - page * size]
    return numbers


def _group_fold_of(numbers: Array, column: int, positions: Array, groups: Array) -> Array:
    return numbers[groups[:, column]]


def _forward_fold_of(edges: Array, positions: Array, groups: Array) -> Array:
    return np.searchsorted(edges, positions, side="right")


UNDIVIDED = Folds(1, partial(_forward_fold_of, np.zeros(0, int)), "no folds")  # nothing is held out


def random_folds(design: Design, k: int, seed: int) -> Folds:
    """`k` random folds, or as many as the rows or clusters allow. A cluster stays whole."""
    if not design.clusters:
        k = min(k, design.n_obs)
        numbers = partial(_random_fold_of, design.n_obs, k, seed)
        return Folds(k, numbers, f"{k} random folds", random=True)
    first, *others = design.clusters
    if first.size < 2:
        raise InferregError(f"'{first.name}' has one cluster, so no cluster can be held out.")
    k = min(k, first.size)
    numbers = partial(_group_fold_of, _shuffled(first.size, k, seed, 0), first.position)
    kept = f"Folds keep each '{first.name}' whole"
    notes = [remark("folds_one_way", f"{kept}, but not each '{other.name}'.") for other in others]
    description = f"{k} folds of whole '{first.name}' clusters"
    return Folds(k, numbers, description, random=True, notes=tuple(notes), whole_clusters=True)


def usual_folds(design: Design, is_series: bool) -> int | ForwardFolds:
    """A series is validated forwards, unless it is too short, or its later groups are new."""
    time, most = design.time, min(design.n_obs // 4 - 1, 5)
    if time:
        most = min(most, int(np.count_nonzero(time.counts)) - 2)
    is_series |= bool(time) or any(not shift.by for shift in design.encoding.shifts)
    if not is_series or most < 2 or _held_out_whole(design, _forward_folds(design, most)):
        return USUAL_FOLDS
    return ForwardFolds(most)


def _held_out_whole(design: Design, folds: Folds) -> Grouping | None:
    """An absorbed grouping of which these folds would leave many levels with no training row."""
    for grouping in design.absorbed:
        first, last = np.full(grouping.size, folds.size), np.full(grouping.size, -1)
        parts = design.map(lambda b: (folds.fold_of(b.positions, b.groups), b.groups))
        for numbers, groups in parts:
            np.minimum.at(first, groups[:, grouping.position], numbers)
            np.maximum.at(last, groups[:, grouping.position], numbers)
        if np.mean(first >= folds.tested[0] if folds.forward else first == last) >= 0.5:
            return grouping
    return None


def _forward_folds(design: Design, k: int) -> Folds:
    n, time, description = design.n_obs, design.time, f"{k} forward-in-time folds"
    if n < 4 * (k + 1):
        raise InferregError(f"There are too few rows ({n}) for {k} forward folds.")
    edges = np.arange(1, k + 1) * n // (k + 1)
    edges = np.r_[edges[0] // 2, edges]
    if not time:
        notes = tuple(date_order_notes(design.origin.date_orders(), ["rising"], "Forward folds"))
        return Folds(k + 2, partial(_forward_fold_of, edges), description, True, notes=notes)
    used, steps = np.flatnonzero(time.counts), np.arange(k + 1)
    if len(used) < k + 2:
        raise InferregError(f"There are too few times ({len(used)}) for {k} forward folds.")
    # Rows of one time stay together, and each fold has at least one time.
    cuts = np.asarray(np.searchsorted(np.cumsum(time.counts[used]), edges)) + 1
    cuts = np.minimum(np.maximum.accumulate(cuts - steps), len(used) - k - 1) + steps
    of_times = np.searchsorted(used[cuts], np.arange(len(time.counts)), side="right")
    numbers = partial(_group_fold_of, of_times, time.grouping.position)
    return Folds(k + 2, numbers, description, True)


def _anchored_fold_of(anchors: Array, folds: Folds, positions: Array, groups: Array) -> Array:
    """Random folds are drawn among the other rows, which keeps them balanced."""
    before = np.searchsorted(anchors, positions)
    others = anchors[np.minimum(before, len(anchors) - 1)] != positions
    places = positions - before if folds.random else positions
    numbers = np.zeros(len(positions), dtype=np.int64)
    numbers[others] = folds.fold_of(places[others], groups[others]) + (not folds.forward)
    return numbers


def make_folds(design: Design, folds: Any, seed: int) -> Folds:
    """A group that has an effect of its own is never held out whole: it could not be predicted."""
    plain = _plain_folds(design, folds, seed)
    is_by_cluster = plain.random and plain.whole_clusters
    kept = [*design.absorbed, *(design.nested_terms.values() if is_by_cluster else ())]
    if not kept:
        return plain
    if not plain.random and (whole := _held_out_whole(design, plain)):
        raise InferregError(
            f"These folds hold out whole levels of '{whole.name}', whose absorbed effects could "
            "then not be estimated. Give a number of folds, or do not absorb it."
        )
    anchors = _anchors(design, kept, seed, plain.fold_of if plain.forward else None)
    is_nested_in = design.clusters and any(is_nested(design, g, design.clusters[0]) for g in kept)
    if plain.random and (is_nested_in or not design.clusters):
        if (spare := design.n_obs - len(anchors)) < 3:
            raise InferregError("Too few rows can be held out while each group keeps one.")
        plain = random_folds(replace(design, n_obs=spare, clusters=()), int(folds), seed)
    names = listing(f"'{grouping.name}'" for grouping in kept)
    description = f"{plain.description} that keep a row of each {names} in training"
    size = plain.size + (not plain.forward)
    fold_of = partial(_anchored_fold_of, anchors, plain)
    return replace(plain, size=size, fold_of=fold_of, description=description, anchored=True)


def _plain_folds(design: Design, folds: Any, seed: int) -> Folds:
    n = design.n_obs
    if n < 4:
        raise InferregError(f"There are too few rows to cross-validate: {n}, where 4 are needed.")
    if design.folds:
        size, name = design.folds.size, design.folds.name
        if not 2 <= size <= MOST_FOLDS:
            message = f"'{name}' gives {size:,} folds; from 2 to {MOST_FOLDS:,} are allowed."
            raise InferregError(message)
        numbers = partial(_group_fold_of, np.arange(size), design.folds.position)
        if isinstance(folds, GivenFolds) and folds.forward:
            return Folds(size, numbers, f"{size - 2} forward-in-time folds", True)
        given = Folds(size, numbers, f"{size} given folds")
        if not design.clusters or is_nested(design, cluster := design.clusters[0], design.folds):
            return replace(given, whole_clusters=bool(design.clusters))
        message = (
            f"The given folds split clusters of '{cluster.name}', so held-out errors may be too "
            "small. Give a number of folds to keep each cluster whole."
        )
        return replace(given, notes=(remark("folds_split_clusters", message, [cluster.name]),))
    if isinstance(folds, ForwardFolds):
        return _forward_folds(design, folds.k)
    return random_folds(design, whole_number("folds", folds, 2, MOST_FOLDS), seed)


def _random_keys(seed: int, first: PieceOf | None, block: Block) -> Array:
    """A key for each row, whose last bits are its position."""
    positions = block.positions
    mixed = positions.astype(np.uint64) + np.uint64(seed % 2**24 << _POSITION_BITS)
    for _ in range(3):
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    rank = (mixed >> np.uint64(64 - _RANDOM_BITS)).astype(np.int64)
    if first:
        rank += first(positions, block.groups) << _RANDOM_BITS
    return rank << _POSITION_BITS | positions


def _anchors(design: Design, groupings: list[Grouping], seed: int, first: PieceOf | None) -> Array:
    """Rows that are never held out, so that each group's effect can be estimated in every fold.

    They are rising positions among the rows used: at random, but from the lowest fold of `first`.
    With several groupings, they also keep connected whatever levels the whole data connects.
    """
    largest, *others = ordered = sorted(groupings, key=lambda grouping: -grouping.size)
    at = [grouping.position for grouping in ordered]
    parts = design.map(lambda b: [_random_keys(seed, first, b), *(b.groups[:, j] for j in at)])
    if not others:
        least = np.full(largest.size, np.iinfo(np.int64).max)
        for keys, codes in parts:
            np.minimum.at(least, codes, keys)
        return np.sort(least % 2**_POSITION_BITS)
    keys, levels, *other_levels = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(keys)
    joining = [joining_rows(levels[order], codes[order]) for codes in other_levels]
    return np.unique(order[np.concatenate(joining)])


def _are_rows(given: Array, mask: Array) -> bool:
    return np.array_equal(np.sort(given), np.flatnonzero(mask))


def folds_of_splits(splits: Iterable[tuple[Array, Array]], n: int) -> GivenFolds:
    """Either each row is tested once, on all the others; or each run, on all those before it."""
    every, labels = np.arange(n), np.zeros(n, dtype=int)
    pairs = [(every[np.asarray(training)], every[np.asarray(test)]) for training, test in splits]
    for fold, (_, test) in enumerate(pairs, 1):
        labels[test] = fold
    numbered = [(fold, training) for fold, (training, _) in enumerate(pairs, 1)]
    if sum(len(test) for _, test in pairs) == np.count_nonzero(labels):
        if labels.all() and all(_are_rows(rows, labels != fold) for fold, rows in numbered):
            return GivenFolds(labels)
        first = np.flatnonzero(labels == 0)
        if len(first) > 1 and all(_are_rows(rows, labels < fold) for fold, rows in numbered):
            labels[first[: len(first) // 2]] = -1  # the first run of forward folds is two folds
            return GivenFolds(labels, forward=True)
    raise InferregError(
        "A splitter must test each row once and train on all the others, as KFold and GroupKFold "
        "do; or train on all earlier rows, as TimeSeriesSplit does without a gap. For any other, "
        "search over lam with GridSearchCV."
    )
