"""Cross-validation folds, as a function of a row's position so that blocks do not matter."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.anchors import anchor_rows
from inferreg.data.design.blocks import Block, Design, Grouping
from inferreg.data.design.grouping import is_nested
from inferreg.data.design.time_order import date_order_notes
from inferreg.errors import InferregError
from inferreg.formatting import listing
from inferreg.notes import Note, remark
from inferreg.options.checks import whole_number
from inferreg.options.declared import USUAL_FOLDS, ForwardFolds, GivenFolds

MOST_FOLDS = 1000
_PAGE = 1 << 14  # rows for each fold in one shuffled page

Split = tuple[tuple[int, ...], int]  # the pieces to train on, and the piece to test on


@dataclass(frozen=True)
class Folds:
    """Rows divided into pieces, which are the folds unless time runs through them."""

    size: int
    piece_of: Callable[[Array, Array], Array]  # from positions among rows used, and groups
    description: str
    forward: bool = False
    random: bool = False
    notes: tuple[Note, ...] = ()
    anchored: bool = False  # piece 0 has a row of each group, and is never held out
    whole_clusters: bool = False

    @property
    def tested(self) -> tuple[int, ...]:
        """The first forward run is two pieces, so that it has an inner split too."""
        return tuple(range(2 if self.forward else self.anchored, self.size))

    def splits(self, pieces: tuple[int, ...] | None = None) -> list[Split]:
        """The splits of all pieces, or the inner splits of an outer training set."""
        if self.forward:
            tested = self.tested if pieces is None else pieces[1:]
            return [(tuple(range(piece)), piece) for piece in tested]
        pieces = tuple(range(self.size)) if pieces is None else pieces
        tested = pieces[self.anchored :]
        return [(tuple(other for other in pieces if other != piece), piece) for piece in tested]


def _one_piece(positions: Array, groups: Array) -> Array:
    return np.zeros_like(positions)


UNDIVIDED = Folds(1, _one_piece, "no folds")  # for a fit that holds nothing out


@lru_cache(maxsize=8)
def _shuffled(size: int, k: int, seed: int, page: int) -> Array:
    return np.random.default_rng([seed, page]).permutation(size) % k


def _random_pieces(n: int, k: int, seed: int, positions: Array, groups: Array) -> Array:
    """Balanced folds, shuffled a page at a time so that memory does not grow with n."""
    size = k * _PAGE
    pages, pieces = positions // size, np.empty(len(positions), dtype=np.int64)
    for page in range(pages[0], pages[-1] + 1) if len(positions) else ():
        here = slice(*np.searchsorted(pages, [page, page + 1]))
        shuffled = _shuffled(min(size, n - page * size), k, seed, page)
        pieces[here] = shuffled[positions[here] - page * size]
    return pieces


def _group_pieces(pieces: Array, column: int, positions: Array, groups: Array) -> Array:
    return pieces[groups[:, column]]


def _forward_pieces(edges: Array, positions: Array, groups: Array) -> Array:
    return np.searchsorted(edges, positions, side="right")


def random_folds(design: Design, k: int, seed: int) -> Folds:
    """`k` random folds, or as many as the rows or clusters allow. A cluster stays whole."""
    if not design.clusters:
        k = min(k, design.n_obs)
        return Folds(
            k, partial(_random_pieces, design.n_obs, k, seed), f"{k} random folds", random=True
        )
    first, *others = design.clusters
    if first.size < 2:
        raise InferregError(f"'{first.name}' has one cluster, so no cluster can be held out.")
    k = min(k, first.size)
    pieces = partial(_group_pieces, _shuffled(first.size, k, seed, 0), first.position)
    notes = [
        remark(
            "folds_one_way", f"Folds keep each '{first.name}' whole, but not each '{other.name}'."
        )
        for other in others
    ]
    description = f"{k} folds of whole '{first.name}' clusters"
    return Folds(k, pieces, description, random=True, notes=tuple(notes), whole_clusters=True)


def usual_folds(design: Design, is_series: bool) -> int | ForwardFolds:
    """A series is validated forwards, unless it is too short, or its later groups are new."""
    time, most = design.time, min(design.n_obs // 4 - 1, 5)
    if time:
        most = min(most, int(np.count_nonzero(time.counts)) - 2)
    is_series |= bool(time) or any(not shift.by for shift in design.encoding.shifts)
    if not is_series or most < 2 or _held_out_whole(design, _forward_folds(design, most)):
        return USUAL_FOLDS
    return ForwardFolds(most)


def _pieces_and_groups(folds: Folds, block: Block) -> tuple[Array, Array]:
    positions = np.arange(block.start, block.start + len(block))
    return folds.piece_of(positions, block.groups), block.groups


def _held_out_whole(design: Design, folds: Folds) -> Grouping | None:
    """An absorbed grouping of which these folds would leave many levels with no training row."""
    for grouping in design.absorbed:
        first, last = np.full(grouping.size, folds.size), np.full(grouping.size, -1)
        for pieces, groups in design.map(partial(_pieces_and_groups, folds)):
            np.minimum.at(first, groups[:, grouping.position], pieces)
            np.maximum.at(last, groups[:, grouping.position], pieces)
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
        return Folds(k + 2, partial(_forward_pieces, edges), description, True, notes=notes)
    used, steps = np.flatnonzero(time.counts), np.arange(k + 1)
    if len(used) < k + 2:
        raise InferregError(f"There are too few times ({len(used)}) for {k} forward folds.")
    # Rows of one time stay together, and each piece has at least one time.
    cuts = np.asarray(np.searchsorted(np.cumsum(time.counts[used]), edges)) + 1
    cuts = np.minimum(np.maximum.accumulate(cuts - steps), len(used) - k - 1) + steps
    of_times = np.searchsorted(used[cuts], np.arange(len(time.counts)), side="right")
    return Folds(k + 2, partial(_group_pieces, of_times, time.grouping.position), description, True)


def _anchored_pieces(anchors: Array, folds: Folds, positions: Array, groups: Array) -> Array:
    """Random folds are drawn among the other rows, which keeps them balanced."""
    before = np.searchsorted(anchors, positions)
    others = anchors[np.minimum(before, len(anchors) - 1)] != positions
    places = positions - before if folds.random else positions
    pieces = np.zeros(len(positions), dtype=np.int64)
    pieces[others] = folds.piece_of(places[others], groups[others]) + (not folds.forward)
    return pieces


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
    anchors = anchor_rows(design, kept, seed, plain.piece_of if plain.forward else None)
    is_nested_in = design.clusters and any(is_nested(design, g, design.clusters[0]) for g in kept)
    if plain.random and (is_nested_in or not design.clusters):
        if (spare := design.n_obs - len(anchors)) < 3:
            raise InferregError("Too few rows can be held out while each group keeps one.")
        plain = random_folds(replace(design, n_obs=spare, clusters=()), int(folds), seed)
    names = listing(f"'{grouping.name}'" for grouping in kept)
    return replace(
        plain,
        size=plain.size + (not plain.forward),
        piece_of=partial(_anchored_pieces, anchors, plain),
        description=f"{plain.description} that keep a row of each {names} in training",
        anchored=True,
    )


def _plain_folds(design: Design, folds: Any, seed: int) -> Folds:
    n = design.n_obs
    if n < 4:
        raise InferregError(f"There are too few rows to cross-validate: {n}, where 4 are needed.")
    if design.folds:
        size, name = design.folds.size, design.folds.name
        if not 2 <= size <= MOST_FOLDS:
            raise InferregError(
                f"'{name}' gives {size:,} folds; from 2 to {MOST_FOLDS:,} are allowed."
            )
        pieces = partial(_group_pieces, np.arange(size), design.folds.position)
        if isinstance(folds, GivenFolds) and folds.forward:
            return Folds(size, pieces, f"{size - 2} forward-in-time folds", True)
        notes = _split_clusters(design)
        is_whole = bool(design.clusters and not notes)
        return Folds(size, pieces, f"{size} given folds", notes=notes, whole_clusters=is_whole)
    if isinstance(folds, ForwardFolds):
        return _forward_folds(design, folds.k)
    if whole_number("folds", folds, 2) > MOST_FOLDS:
        raise InferregError(f"folds is {folds:,}, and the limit is {MOST_FOLDS:,}.")
    return random_folds(design, int(folds), seed)


def _split_clusters(design: Design) -> tuple[Note, ...]:
    if not design.clusters or not design.folds:
        return ()
    cluster, columns = design.clusters[0], [design.clusters[0].position, design.folds.position]
    pairs = design.map(lambda block: np.unique(block.groups[:, columns], axis=0))
    if len(np.unique(np.concatenate(list(pairs)), axis=0)) == cluster.size:
        return ()
    message = (
        f"The given folds split clusters of '{cluster.name}', so held-out errors may be too "
        "small. Give a number of folds to keep each cluster whole."
    )
    return (remark("folds_split_clusters", message),)
