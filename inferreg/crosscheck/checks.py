"""One line of the cross-check, and the measures that all of them share."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, Design
from inferreg.parallel import process_settings, warnings_ignored
from inferreg.results.records import Check

AGREEMENT = 1e-8
_MOST_WORK = 6e8  # rows times columns squared that statsmodels is given
_MOST_ROWS = 50_000


@contextmanager
def statsmodels_quietly() -> Iterator[None]:
    import statsmodels.regression.linear_model  # noqa: F401  (it changes the warning filters)

    with process_settings, warnings_ignored(), np.errstate(all="ignore"):
        yield


def judged(model: str, what: str, gap: float, detail: str = "", limit: float = AGREEMENT) -> Check:
    status = "agrees" if gap <= limit else "disagrees"
    against = "rows" if what == "optimality" else "statsmodels"
    return Check(model, what, status, float(gap), detail, against)


def relative(ours: Array | float, theirs: Array | float, floor: Array | float = 0.0) -> float:
    """The largest relative difference; a value near zero is measured against `floor`."""
    gap, size = np.abs(np.subtract(ours, theirs)), np.maximum(np.abs(theirs), floor)
    return float(np.max(np.where(gap == 0, 0, gap / np.maximum(size, 1e-300)), initial=0))


def matrix_power(matrix: Array, power: float) -> Array:
    """Of a symmetric matrix, where it is not singular."""
    values, vectors = np.linalg.eigh(matrix)
    seen = values > 1e-10
    return np.asarray((vectors[:, seen] * values[seen] ** power) @ vectors[:, seen].T)


def checked_rows(design: Design, seed: int) -> tuple[Block, str]:
    """The rows that statsmodels gets, and words for them if they are not all."""
    p = max(design.width, 1)
    size = max(min(int(_MOST_WORK / p**2), _MOST_ROWS, 2_000_000 // p), 2 * p)
    block = design.sample(size, seed)[0]
    subset = f"Both refitted to a random subset of {len(block):,} of the {design.n_obs:,} rows."
    return block, subset if len(block) < design.n_obs else ""
