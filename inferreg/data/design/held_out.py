"""Held-out data that the user gives, on which to score the models."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from inferreg.data.design.blocks import Block, Design
from inferreg.data.design.group_effects import absorbed_effects
from inferreg.data.design.new_blocks import Needs
from inferreg.data.design.new_rows import as_table, new_rows
from inferreg.data.design.pairing import Pairing
from inferreg.data.design.sparse import checked_copy
from inferreg.data.formula.encoding import Encoding, Product, Term
from inferreg.errors import InferregError
from inferreg.notes import Note, remark


def _sparse_rows(design: Design, x: Any, y: Any) -> Block:
    """Its `x` stays sparse, which serves for products with coefficients."""
    x, y = checked_copy(x), np.asarray(Pairing(None).paired("the held-out y", y), dtype=float)
    if x.shape != (len(y), design.width) or design.weights:
        raise InferregError(
            f"The held-out X is {x.shape[0]:,} by {x.shape[1]:,}, but must be {len(y):,} by "
            f"{design.width:,}, for a fit to a matrix."
        )
    rows = np.flatnonzero(np.isfinite(y))
    return Block(x[rows], y[rows], None, rows, np.empty((len(rows), 0), dtype=np.int64))


def scored_rows(design: Design, test: Any, read: Any, averages: bool) -> tuple[Block, list[Note]]:
    """The held-out rows that can be predicted. If `averages`, an unseen level is no obstacle."""
    if isinstance(test, tuple) and len(test) == 2 and sparse.issparse(test[0]):
        return _sparse_rows(design, *test), []
    encoding, response = design.encoding, design.encoding.response
    pairing = Pairing(None, "the held-out X")
    if isinstance(test, tuple) and len(test) == 2:
        x = pd.DataFrame(as_table(test[0], encoding)).rename(columns=str)
        pairing.index = x.index if isinstance(test[0], pd.DataFrame | pd.Series) else None
        if len(y := pairing.paired("the held-out y", test[1])) != len(x):
            raise InferregError(f"The held-out X has {len(x):,} rows, but its y has {len(y):,}.")
        left = response.node
        for _ in (factor for factor in encoding.factors if factor.node.op == "offset"):
            left = left.args[0]
        if left.op != "column":
            raise InferregError(
                f"To score '{response.label}', give the held-out rows as one table."
            )
        test = x.assign(**{left.text: y})
    own = Term("", (0,), (Product((0,), (False,)),))  # the response rides along as one more column
    extended = encoding.followed_by(
        Encoding(response, False, (response,), (own,), design.response_inputs)
    )
    groups = absorbed_effects(design)
    needs = Needs(frozenset(range(len(extended.factors))), averages=averages)
    rows = new_rows(extended, test, needs, read, design.weights or None, False, groups)
    blocks = list(rows.blocks())
    usable = (
        np.concatenate([[], *(b.usable if b.w is None else b.usable & (b.w > 0) for b in blocks)])
        > 0
    )
    if usable.sum() < 2:
        raise InferregError(
            " ".join(
                ["Too few held-out rows can be predicted.", *(n.message for n in rows.notes())]
            )
        )
    table = np.concatenate([b.x for b in blocks])[usable]
    w = np.concatenate([np.ones(len(b.x)) if b.w is None else b.w for b in blocks])[usable]
    notes = [
        replace(note, message=f"In the held-out data: {note.message}") for note in rows.notes()
    ]
    notes += pairing.notes
    if design.clusters:
        message = (
            "Held-out rows count as independent. If they are clustered, differences look too sure."
        )
        notes.append(remark("test_rows_independent", message))
    x, y, kept = table[:, :-1], table[:, -1], np.ones(len(w), dtype=bool)
    taken = np.concatenate([b.offset for b in blocks])[usable]
    if groups:
        levels = np.concatenate([b.levels for b in blocks])[usable]
        within = groups.adjusted(x, x[:, :0], levels)
        x, y, kept, taken = within.x, y - within.taken, within.estimable, taken + within.taken
    no_groups = np.empty((len(w), 0), dtype=np.int64)
    block = Block(x, y, w, np.flatnonzero(usable), no_groups, taken=taken)
    return block.take(np.flatnonzero(kept)), notes
