"""What a formula's offsets took from the response."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.blocks import Design
from inferreg.data.design.inputs import InputRows
from inferreg.data.formula.encoding import Factor


def _total(factors: Sequence[Factor], rows: InputRows) -> Array:
    return sum((factor.values(rows) for factor in factors), np.zeros(rows.size))


def offsets(design: Design) -> Array:
    """In each row used."""
    encoding = design.encoding
    at = [i for i, factor in enumerate(encoding.factors) if factor.node.op == "offset"]
    if not (at and design.origin.map_inputs):
        return np.zeros(design.n_obs)
    task = partial(_total, [encoding.factors[i] for i in at])
    return np.concatenate(list(design.origin.map_inputs(encoding.inputs_of(at), task)))
