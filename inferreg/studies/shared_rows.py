"""Candidates that were fitted apart, brought to the same rows, the same folds and one scale."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, Design, Grouping, offsets
from inferreg.data.design.folds import Folds, make_folds
from inferreg.data.design.grouping import renumbered
from inferreg.data.design.request import Pairing
from inferreg.formatting import count, quoted
from inferreg.models.base import Fit
from inferreg.moments.products import fold_of_rows
from inferreg.notes import InferregError
from inferreg.options.declared import ForwardFolds, GivenFolds, Settings, UsualFolds

Fits = Mapping[str, Fit]
Bases = Mapping[str, float]  # see `log_bases`
Shared = dict[str, Block]  # for each candidate, its shared rows in one order
_FEWEST_ROWS = 8


def _without_columns(block: Block) -> Block:
    return Block(block.x[:, :0], block.response, block.w, block.rows, block.groups, block.start)


def _rows_of(fit: Fit) -> Block:
    """The formula's left side, the weights and the groups of every row that has a response."""
    design = fit.design
    rows = design.sparse.rest if design.sparse else design.transformed(_without_columns).gather()
    has_response = ~np.isin(rows.rows, fit.dataset.incomplete_rows(of_response=True))
    return replace(rows, y=rows.y + offsets(design)).take(np.flatnonzero(has_response))


def in_common(blocks: Mapping[str, Block], labels: Mapping[str, pd.Index]) -> Shared:
    common = reduce(lambda a, b: a.intersection(b, sort=False), labels.values())
    if len(common) < _FEWEST_ROWS:
        rows = count(len(common), "row")
        raise InferregError(f"The candidates share {rows}, too few to compare them on.")
    return {name: blocks[name].take(labels[name].get_indexer(common)) for name in blocks}


def shared_rows(fits: Fits) -> Shared:
    """Rows are matched by a DataFrame's index if that tells them apart, and else by position."""
    blocks = {name: _rows_of(fit) for name, fit in fits.items()}
    labels = {name: fit.design.labels(blocks[name].rows) for name, fit in fits.items()}
    is_labelled = all(f.design.origin.index is not None for f in fits.values())
    if not (is_labelled and all(index.is_unique for index in labels.values())):
        if len({fit.design.origin.rows_read for fit in fits.values()}) > 1:
            raise InferregError(
                "The candidates were fitted to data of different lengths, whose rows cannot be "
                "matched. Fit them all to one table."
            )
        labels = {name: pd.Index(block.rows) for name, block in blocks.items()}
    return in_common(blocks, labels)


def require_every_level(fit: Fit, name: str) -> None:
    """Of a candidate that would be refitted without some of its rows."""
    if fit.dataset.kept_in_training:
        fault = f"{name} has absorbed effects, and rows that another candidate cannot use."
        raise InferregError(f"{fault} Fit them all to the rows that are complete for every one.")


def log_bases(fits: Fits, responses: Mapping[str, Array]) -> dict[str, float]:
    """What takes each candidate's response to the scale of them all: a log's base, or 0."""

    def agree(bases: Bases) -> bool:
        values = [np.exp(y * bases[n]) if bases[n] else y for n, y in responses.items()]
        slack = 1e-9 * np.ptp(values[0])
        return all(np.allclose(values[0], other, rtol=1e-9, atol=slack) for other in values[1:])

    logs = {name: fit.design.encoding.response.node.log_base for name, fit in fits.items()}
    for bases in (dict.fromkeys(fits, 0.0), logs):
        if agree(bases):
            return bases
    if len(labels := {fit.design.encoding.response.label for fit in fits.values()}) == 1:
        raise InferregError(
            f"The candidates' values of {quoted(labels)} differ in the same rows, so they were not "
            "fitted to the same data. Fit them all to one table."
        )
    raise InferregError(
        f"The candidates have different responses, {quoted(sorted(labels))}, so their errors are "
        "not on one scale. A column can be compared with its log(), but with nothing else."
    )


def _leader(fits: Fits) -> str:
    """The candidate that says most of how rows may be held out."""

    def says(name: str) -> tuple[int, bool, bool, int]:
        dataset, design = fits[name].dataset, fits[name].design
        is_forward = isinstance(dataset.folds, ForwardFolds)
        return len(dataset.kept_in_training), bool(design.folds), is_forward, len(design.clusters)

    leader = max(fits, key=says)
    if fits[leader].dataset.kept_in_training:  # its folds must hold a shared row of each level
        leader = min((n for n in fits if says(n) == says(leader)), key=lambda n: fits[n].n_obs)
    kept = fits[leader].dataset.kept_in_training
    if any(fit.dataset.kept_in_training - kept for fit in fits.values()):
        raise InferregError("The candidates absorb different groups, so no folds suit them all.")
    return leader


def _fold_labels(design: Design, rows: Array, given: object) -> Any:
    """A column of the candidate's data, or a label for each row of that."""
    origin = design.origin
    if not isinstance(given, str):
        if len(labels := Pairing(origin.index).paired("folds", given)) != origin.rows_read:
            rows_read = f"{origin.rows_read:,} rows"
            raise InferregError(f"folds has {len(labels):,} values, but the data has {rows_read}.")
        return labels[rows]
    for table in (read(rows) for read in (origin.other_groups, origin.inputs) if read):
        if given in table:
            return table[given]
    remedy = "Give the labels themselves."
    raise InferregError(f"folds names '{given}', which cannot be found. {remedy}")


def _with_given_folds(design: Design, block: Block, given: GivenFolds) -> tuple[Design, Block]:
    if design.folds and isinstance(given.labels, str) and design.folds.name == given.labels:
        return design, block
    codes, distinct = pd.Series(_fold_labels(design, block.rows, given.labels)).factorize(True)
    if np.any(codes < 0):
        raise InferregError("folds has no label for some of the rows that the candidates share.")
    folds = Grouping("(folds)", len(distinct), block.groups.shape[1])
    block = replace(block, groups=np.column_stack([block.groups, codes]))
    return replace(design.with_rows(block), folds=folds), block


@dataclass(frozen=True)
class SharedFolds:
    folds: Folds
    numbers: Array  # the fold of each shared row
    clustered: str  # the candidate whose clusters are scored whole, if any has them

    @classmethod
    def of(cls, fits: Fits, shared: Shared, settings: Settings) -> "SharedFolds":
        """Those of the leading candidate, unless `settings` gives others."""
        leader = _leader(fits)
        for name, fit in fits.items():
            if fit.n_obs > len(shared[name]) and (name == leader or fit.dataset.by_cross_products):
                require_every_level(fit, f"'{name}'")
        dataset, order = fits[leader].dataset, np.argsort(shared[leader].rows)
        design, block = dataset.design, shared[leader].take(order)
        if len(block) < design.n_obs:
            design = renumbered(design, block)
            block = design.gather()
        asked, seed = settings.folds, settings.seed if "seed" in settings.given else dataset.seed
        if isinstance(asked, GivenFolds):
            design, block = _with_given_folds(design, block, asked)
        elif not isinstance(asked, UsualFolds):
            design = replace(design, folds=None)
        folds = make_folds(design, dataset.folds if isinstance(asked, UsualFolds) else asked, seed)
        fold_of = fold_of_rows(folds, block)[np.argsort(order)]
        if len(np.unique(fold_of)) < folds.size:
            raise InferregError("One of the folds has none of the rows that the candidates share.")
        clustered = next((name for name in (leader, *fits) if fits[name].design.clusters), "")
        return cls(folds, fold_of, clustered)

    def held_out(self, errors: Array) -> Array:
        """From a column for each split, each row's error in the split that tests it, if any."""
        split = self.numbers - self.folds.tested[0]
        return np.where(split >= 0, errors[np.arange(len(split)), np.maximum(split, 0)], np.nan)

    def at(self, positions: Array) -> Folds:
        """For a design of the shared rows, which has them in the order of these positions."""
        numbers = self.numbers[np.argsort(positions)]
        return replace(self.folds, fold_of=lambda at, _: numbers[at])
