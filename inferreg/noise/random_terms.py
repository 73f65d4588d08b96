"""A mixed model's random terms as the solver sees them: whitened, and gathered by grouping.

A term's covariance is unrestricted, so any change of basis among its columns is the same model.
Whitening them makes the search for it independent of their units and origins.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, sparse

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, Design, RandomEffects
from inferreg.formatting import count, quoted
from inferreg.inference.covariance.scores import Whitened
from inferreg.notes import InferregError
from inferreg.solvers.least_squares import LeastSquares
from inferreg.solvers.mixed import Marginal

MOST_PARAMETERS = 45  # of the covariances: nine correlated effects
_MOST_SUMS = 200_000_000


def effect_columns(columns: Sequence[int], block: Block) -> Array:
    ones = np.ones((len(block), 1))
    return (ones if block.z is None else np.hstack([block.z, ones]))[:, list(columns)]


def triangle(columns: Array) -> Array:
    """R of their QR decomposition, with no negative number on its diagonal."""
    root = np.asarray(np.linalg.qr(columns, mode="r"))
    return root * np.where(root.diagonal() < 0, -1, 1)[:, None]


def _whitening(term: RandomEffects, triangles: list[Array], rows: int) -> Array:
    root = triangle(np.vstack(triangles))
    if (repeats := root.diagonal() <= 1e-12 * np.linalg.norm(root, axis=0)).any():
        raise InferregError(
            f"{quoted(np.array(term.names)[repeats])} cannot vary by '{term.grouping.name}': it is "
            "constant, or follows from the other columns in its brackets. Leave it out there."
        )
    return linalg.solve_triangular(root, np.eye(len(root))) * np.sqrt(rows)


def _check(terms: Sequence[RandomEffects], rows: int) -> None:
    for term in terms:
        name, levels = term.grouping.name, term.grouping.size
        if levels < 2:
            raise InferregError(f"'{name}' has one level, so its variance cannot be estimated.")
        if levels * len(term.names) >= rows:
            remedy = "Leave out a random slope." if term.names[1:] else "Leave it out."
            raise InferregError(
                f"'{name}' has {count(levels * len(term.names), 'random effect')} for {rows:,} "
                f"rows, so their variance cannot be told from the residual variance. {remedy}"
            )
    if (size := sum(len(t.names) * (len(t.names) + 1) // 2 for t in terms)) > MOST_PARAMETERS:
        raise InferregError(
            f"The random effects have {size:,} variances and correlations, and the limit is "
            f"{MOST_PARAMETERS}. For a factor f within g, write (1 | g) + (1 | f:g)."
        )


def _members(terms: Sequence[RandomEffects]) -> list[list[int]]:
    """The terms of each grouping; that with most effects comes first."""
    by_grouping: dict[int, list[int]] = {}
    for i, term in enumerate(terms):
        by_grouping.setdefault(term.grouping.position, []).append(i)
    sizes = [len(term.names) * term.grouping.size for term in terms]
    return sorted(by_grouping.values(), key=lambda members: -sum(sizes[i] for i in members))


def _as_one(terms: Sequence[RandomEffects]) -> RandomEffects:
    names = tuple(name for term in terms for name in term.names)
    columns = tuple(column for term in terms for column in term.columns)
    return RandomEffects(terms[0].grouping, names, columns)


class RandomTerms:
    def __init__(self, design: Design) -> None:
        _check(terms := design.random, design.n_obs)
        self.terms, self.rows = terms, design.n_obs

        def triangles(block: Block) -> tuple[list[Array], ...]:
            root = np.sqrt(block.weights)[:, None]
            return tuple([triangle(effect_columns(term.columns, block) * root)] for term in terms)

        # A term's effects are its whitening times the solver's.
        pairs = zip(terms, design.total(triangles), strict=True)
        self.whitenings = [_whitening(*pair, design.n_obs) for pair in pairs]
        self._members = _members(terms)
        self.merged = [_as_one([terms[i] for i in members]) for members in self._members]
        self.groupings = [term.grouping for term in self.merged]
        self.shapes = [(len(term.names), term.grouping.size) for term in self.merged]
        self.starts = np.cumsum([0, *(q * levels for q, levels in self.shapes)])

    def by_grouping(self, matrices: Sequence[Array]) -> list[Array]:
        """From one for each term."""
        parts = ([matrices[i] for i in members] for members in self._members)
        return [linalg.block_diag(*part) if part[1:] else part[0] for part in parts]

    def z(self, block: Block) -> sparse.csr_array:
        """The whitened columns of all the effects, times the roots of the weights."""
        values, columns = [block.x[:, :0]], [block.groups[:, :0]]
        whitenings = self.by_grouping(self.whitenings)
        for term, whitening, start in zip(self.merged, whitenings, self.starts, strict=False):
            values.append(effect_columns(term.columns, block) @ whitening)
            first = start + term.grouping.size * np.arange(len(term.names))
            columns.append(block.groups[:, [term.grouping.position]] + first)
        table = np.hstack(values) * np.sqrt(block.weights)[:, None]
        random = np.hstack(columns).ravel(), table.shape[1] * np.arange(len(block) + 1)
        return sparse.csr_array((table.ravel(), *random), (len(block), self.starts[-1]))


def unit_rows(fit: LeastSquares, block: Block) -> Array:
    """m: the orthonormal columns of `fit`, and its residual at unit length."""
    rows = Whitened.of(fit, block)
    return np.column_stack([rows.u, rows.residual / np.sqrt(fit.rss)])


def marginal_of(design: Design, random: RandomTerms, fit: LeastSquares) -> Marginal:
    def of_block(block: Block) -> tuple[Array, ...]:
        m, z = unit_rows(fit, block), random.z(block)
        transposed = z.T.tocsr()
        present = np.flatnonzero(np.diff(transposed.indptr))
        return transposed @ z, present, transposed[present] @ m, m.T @ m

    size, width = random.starts[-1], fit.rank + 1
    if size * width > _MOST_SUMS:
        raise InferregError(
            f"The model needs a sum for each of {size:,} random effects and {width:,} columns, and "
            f"the limit is {_MOST_SUMS:,} in all. Use fewer terms."
        )
    zz, zm, mm = sparse.csr_array((size, size)), np.zeros((size, width)), np.zeros((width, width))
    for part, present, sums, products in design.map(of_block):
        zz, mm = zz + part, mm + products
        zm[present] += sums
    return Marginal(random.shapes, zz, zm, mm)
