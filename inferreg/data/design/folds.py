"""Cross-validation folds, as a function of a row's position so that blocks do not matter."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.blocks import Design
from inferreg.data.design.time_order import date_order_notes
from inferreg.errors import InferregError
from inferreg.notes import Note, remark
from inferreg.options.checks import whole_number
from inferreg.options.declared import ForwardFolds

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

    def splits(self, pieces: tuple[int, ...] | None = None) -> list[Split]:
        """The splits of all pieces, or the inner splits of an outer training set."""
        if self.forward:  # the first run is two pieces, so that it has an inner split too
            tested = range(2, self.size) if pieces is None else pieces[1:]
            return [(tuple(range(piece)), piece) for piece in tested]
        pieces = tuple(range(self.size)) if pieces is None else pieces
        return [(tuple(other for other in pieces if other != piece), piece) for piece in pieces]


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
    return Folds(
        k, pieces, f"{k} folds of whole '{first.name}' clusters", random=True, notes=tuple(notes)
    )


def make_folds(design: Design, folds: Any, seed: int) -> Folds:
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
        return Folds(size, pieces, f"{size} given folds", notes=_split_clusters(design))
    if isinstance(folds, ForwardFolds):
        if n < 4 * (folds.k + 1):
            raise InferregError(f"There are too few rows ({n}) for {folds.k} forward folds.")
        edges = np.arange(1, folds.k + 1) * n // (folds.k + 1)
        pieces = partial(_forward_pieces, np.r_[edges[0] // 2, edges])
        notes = tuple(date_order_notes(design.origin.date_orders(), ["rising"], "Forward folds"))
        return Folds(folds.k + 2, pieces, f"{folds.k} forward-in-time folds", True, notes=notes)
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
