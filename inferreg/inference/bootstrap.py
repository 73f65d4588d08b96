"""The restricted wild bootstrap of one coefficient, by row or by cluster.

Cameron, Gelbach and Miller (2008); Roodman, MacKinnon, Nielsen and Webb (2019), "Fast and wild".
Each draw gives a random sign to each unit's residuals under the null hypothesis. Those residuals
are linear in the gap between the estimate and the null value. So a draw's t statistic, at every
gap, is five numbers, and inverting the test needs no refit.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from inferreg.arrays import Array, row_squares
from inferreg.data.design.blocks import Block, Design
from inferreg.data.design.focus import focus_of
from inferreg.formatting import count, level_text, quoted
from inferreg.inference.covariance.clustered import cr1_factor
from inferreg.inference.covariance.cr2 import with_dummies
from inferreg.inference.covariance.scores import Sums, Whitened, sum_by
from inferreg.inference.estimates import Estimates
from inferreg.inference.tables import Answer, estimates_table, explained
from inferreg.notes import InferregError, Note, Remedy, remark
from inferreg.solvers.least_squares import LeastSquares

_MOST_VALUES = 5e7  # units times coefficients
_BATCH = 2_000_000  # signs at a time
_TIE = 1e-9
_GAPS = np.r_[0, np.geomspace(0.05, 1e6, 500)]  # in standard errors; the last stands for infinity
_FEWEST_UNITS = 2.5  # effective ones; for one or two, see MacKinnon and Webb (2017)
_Fitted = tuple[Design, LeastSquares]


def _block_sums(fit: LeastSquares, by_cluster: bool, t: Array, block: Block) -> Sums:
    """Each unit's scores: of the residuals, and of the rows' weights in the estimate."""
    rows = Whitened.of(fit, block)
    scores = np.hstack([rows.scores, rows.u * (rows.u @ t)[:, None]])
    return sum_by(block.groups[:, 0] if by_cluster else block.rows, scores)


def _signs(units: int, draws: int, seed: int) -> Iterator[Array]:
    """A row for each draw, in batches. The first is the data itself, whose signs are all 1."""
    if _is_enumerated(units, draws):
        yield 1.0 - 2 * (np.arange(2**units)[:, None] >> np.arange(units) & 1)
        return
    yield np.ones((1, units))
    rng, step = np.random.default_rng(seed), max(_BATCH // units, 1)
    for done in range(0, draws, step):
        yield np.where(rng.random((min(step, draws - done), units)) < 0.5, -1.0, 1.0)


def _is_enumerated(units: int, draws: int) -> bool:
    return units <= np.log2(draws + 1)


class _Draws:
    """At a gap of g standard errors, a draw's t is (n0 + n1 g) / sqrt(d0 + 2 d1 g + d2 g²)."""

    def __init__(self, scores: Array, pulls: Array, t: Array, signs: Iterator[Array]) -> None:
        """`t` has unit length, and `scores` are in units of the standard error."""
        batches = []
        for v in signs:
            # Each unit's part in the estimate, less what refitting takes from its residuals.
            fixed, moving = (v * (part @ t) - (v @ part) @ pulls.T for part in (scores, pulls))
            mixed = np.einsum("ij,ij->i", fixed, moving)
            tops = v @ (scores @ t), v @ (pulls @ t)
            batches.append(np.array([*tops, row_squares(fixed), mixed, row_squares(moving)]))
        self.terms = np.hstack(batches)  # those five, as rows

    def p_value(self, gap: float) -> float:
        n0, n1, d0, d1, d2 = self.terms
        variance = d0 + gap * (2 * d1 + gap * d2)
        return float(np.mean((n0 + n1 * gap) ** 2 >= (1 - _TIE) * gap**2 * variance))

    def reach(self, side: int, alpha: float) -> float:
        """The largest gap on this side that is not rejected. Nearer ones may be."""
        last = max(i for i, gap in enumerate(_GAPS) if self.p_value(side * gap) > alpha)
        if last == len(_GAPS) - 1:
            return np.inf
        inside, outside = _GAPS[last : last + 2]
        for _ in range(40):
            middle = (inside + outside) / 2
            is_kept = self.p_value(side * middle) > alpha
            inside, outside = (middle, outside) if is_kept else (inside, middle)
        return float(inside)


def _one_term(
    estimates: Estimates, whole: _Fitted, at: int, draws: int, seed: int, level: float
) -> dict[str, float]:
    """`whole` is the same fit, with any absorbed effects that refitting a draw would move."""
    fit, estimate = estimates.fit, float(estimates.coef[at])
    length = float(np.linalg.norm(estimates.loadings[at]))
    t = np.pad(estimates.loadings[at] / length, (0, whole[1].rank - fit.rank))
    parts = whole[0].map(partial(_block_sums, whole[1], bool(estimates.design.clusters), t))
    scores, pulls = np.hsplit(sum_by(*map(np.concatenate, zip(*parts, strict=True)))[1], 2)
    units, spread = len(scores), float(np.linalg.norm(scores @ t))
    if not spread > 1e-7 * np.sqrt(fit.rss / fit.n):
        raise InferregError(
            f"'{estimates.names[at]}' has no robust standard error, so it has no bootstrap: the "
            "fit passes exactly through the rows or clusters that decide it."
        )
    found = _Draws(scores / spread, pulls, t, _signs(units, draws, seed))
    # The small-sample factor is the same in every draw, so it changes only the error shown.
    error, alpha = spread * length, round(1 - level, 12)
    return {
        "estimate": estimate,
        "std_error": error * np.sqrt(cr1_factor(estimates.design, fit, units)),
        "p_value": found.p_value(estimate / error),
        "conf_low": estimate - error * found.reach(1, alpha),
        "conf_high": estimate + error * found.reach(-1, alpha),
        "effective": 1 / float(np.sum((pulls @ t) ** 2)),
    }


def _coefficients(estimates: Estimates, terms: Sequence[str]) -> list[str]:
    """A name is that of a coefficient; or of a term or a column, for all its coefficients."""
    if not terms:
        raise InferregError("The bootstrap needs the name of a term to test.")
    encoding, names = estimates.design.encoding, []
    for text in terms:
        if text in (*estimates.names, *estimates.aliased):
            names.append(text)
        else:
            columns = focus_of(encoding, [text], "bootstrap").design_columns(encoding)
            names += [encoding.names[j] for j in columns]
    return list(dict.fromkeys(names))


def _checked_units(estimates: Estimates, draws: int, level: float) -> int:
    design, fit = estimates.design, estimates.fit
    if estimates.choice.kind == "HAC":
        raise InferregError(
            "The wild bootstrap takes rows or clusters as independent, so it does not suit a "
            f"series. Cluster by long runs of rows instead, with {Remedy('cluster')}."
        )
    if len(design.clusters) > 1:
        raise InferregError("The wild bootstrap is for one cluster column. Choose one of the two.")
    if not fit.rss:
        raise InferregError("The fit is exact, so there are no residuals to bootstrap.")
    if (draws + 1) * round(1 - level, 12) < 1:
        raise InferregError(f"{count(draws, 'draw')} cannot give a {level_text(level)} interval.")
    units = design.clusters[0].size if design.clusters else fit.n
    if units * fit.rank > _MOST_VALUES:
        raise InferregError(
            f"A bootstrap of {units:,} rows or clusters with {fit.rank:,} coefficients needs too "
            f"much memory: their product may be up to {_MOST_VALUES:,.0f}."
        )
    return units


def _notes(rows: pd.DataFrame, unit: str) -> Iterator[Note]:
    if (unbounded := np.isinf(rows["conf_high"] - rows["conf_low"])).any():
        message = (
            f"The bootstrap interval of {quoted(rows.index[unbounded], 4)} is unbounded: with so "
            f"few {unit}s behind the estimate, no value is extreme enough to be rejected. More "
            "draws will not help."
        )
        yield remark("bootstrap_unbounded", message, rows.index)
    if (thin := (rows["effective"] < _FEWEST_UNITS) & ~unbounded).any():
        message = (
            f"One or two {unit}s decide the estimate of {quoted(rows.index[thin], 4)}, so their "
            "signs give the bootstrap little to go on. Its interval can be far too wide, or too "
            f"narrow if those {unit}s are much noisier than the rest."
        )
        yield remark("bootstrap_few_units", message, rows.index)


def wild_bootstrap(
    estimates: Estimates, terms: Sequence[str], draws: int, seed: int, level: float
) -> Answer:
    units, asked = _checked_units(estimates, draws, level), _coefficients(estimates, terms)
    names = [name for name in asked if name in estimates.names]
    lost = [name for name in asked if name not in names]
    no_estimate = f"{quoted(lost)} follows from other columns, so it has no estimate."
    if not names:
        raise InferregError(no_estimate)
    positions = map(estimates.names.index, names)
    remedy = f"Cluster by the largest of the effects, with {Remedy('cluster')}."
    whole = with_dummies(estimates.design, estimates.fit, True, "The wild bootstrap", remedy)
    found = [_one_term(estimates, whole, at, draws, seed, level) for at in positions]
    rows = pd.DataFrame(found, names)
    table = estimates_table(names, rows["estimate"], rows["std_error"])
    table = table.assign(**{c: rows[c].to_numpy() for c in ("p_value", "conf_low", "conf_high")})
    unit, kind = ("cluster", "CR1") if estimates.design.clusters else ("row", "HC1")
    signs = f"all {2**units:,}" if _is_enumerated(units, draws) else f"{draws:,} random"
    method = (
        f"the restricted wild bootstrap of the {kind} t statistic, with {signs} sets of signs for "
        f"{count(units, unit)}. The interval holds the values that the test does not reject."
    )
    notes = list(_notes(rows, unit)) + ([remark("aliased", no_estimate, lost)] if lost else [])
    return explained(table, method=method, notes=tuple(map(str, notes))), notes
