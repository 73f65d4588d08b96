"""How far lambda, and the selection, move when the folds are drawn again."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from inferreg.models.base import selected_names
from inferreg.models.penalized import PenalizedModel
from inferreg.progress import counted
from inferreg.results.records import Reseeding


def reseeded(fits: Sequence[PenalizedModel], repeats: int, afresh: bool) -> list[pd.DataFrame]:
    """A table for each of these fits, which have the same rows and folds.

    The path on all rows depends on the folds only by rounding, so need not be solved `afresh`.
    """
    resampling, runs = fits[0].resampling, [[fit.tuned for fit in fits]]
    seeds = range(resampling.seed, resampling.seed + repeats)
    for seed in counted(seeds[1:]):
        pieces = replace(resampling, seed=seed).pieces
        with pieces.remembering():
            paths = [(fit.refitting, None if afresh else fit.tuned.path) for fit in fits]
            runs.append([search.tune(pieces, known=path) for search, path in paths])
    tables = []
    for own in zip(*runs, strict=True):
        terms = [selected_names(resampling.design, tuned.coef) for tuned in own]
        columns = {"lam": [tuned.lam for tuned in own], "n_selected": list(map(len, terms))}
        tables.append(pd.DataFrame(columns | {"selected": terms}, pd.Index(seeds, name="seed")))
    return tables


def reseeding_record(runs: pd.DataFrame) -> Reseeding:
    times = Counter(term for selected in runs["selected"] for term in selected)
    sometimes = [term for term, n in times.most_common() if n < len(runs)]
    always = len(times) - len(sometimes)
    return Reseeding(len(runs), runs["lam"].min(), runs["lam"].max(), always, sometimes)
