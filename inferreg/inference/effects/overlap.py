"""Where a predictor's levels are compared, if not on average over the rows."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special

from inferreg.arrays import Array
from inferreg.data.design.blocks import Grouping
from inferreg.inference.effects.grids import Inputs, label_at
from inferreg.notes import Note, remark

_REASONS = ("apart", "cut", "overlap", "")  # apart: the levels share no value, nor meet
_BY_CHANCE = 1e-3
_MOST_OUTSIDE = 0.05  # of the rows, beyond the range of one level's
_WIDEST_GAP = 3  # at a cut, in units of the widest between the values near it


@dataclass(frozen=True)
class Held:
    """Other predictors, each at one value."""

    why: str = ""
    values: dict[str, Array] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits from `low` to `high`; of several, the highest."""
    places = range(-math.ceil(math.log10(max(abs(low), abs(high)) or 1)) - 1, 300)
    rounded = (round(math.floor(high * 10.0**place) / 10.0**place, place) for place in places)
    return next((value + 0.0 for value in rounded if low <= value <= high), high)


def units_of(inputs: Inputs, level: Array) -> Grouping | None:
    """The finest grouping of which each group has one level: in a trial, the patients."""
    ways, rows = (*inputs.design.dependent, *inputs.design.clusters), pd.Series(level)
    whole = (w for w in ways if rows.groupby(inputs.groups[:, w.position]).nunique().max() == 1)
    finer = (way for way in whole if way.size > level.max() + 1) if inputs.is_whole else ()
    return max(finer, key=lambda way: (":" not in way.name, way.size), default=None)


def _along(inputs: Inputs, factor: str, level: Array, name: str, interacts: bool) -> Held:
    """If the levels cover other stretches of this number than chance would give them."""
    rows = pd.DataFrame({"level": level, "x": inputs.sample.numbers(name)})
    if unit := units_of(inputs, level):  # a subject's baseline counts once
        rows = rows.assign(unit=inputs.groups[:, unit.position]).drop_duplicates()
    x, compared = rows["x"].to_numpy(), rows[rows["level"] >= 0]
    levels = compared.groupby("level")["x"].agg(["min", "max", "size"])
    low, high, both = levels["min"].max(), levels["max"].min(), [factor, name]
    covered = np.array([np.mean((a <= x) & (x <= b)) for a, b, _ in levels.to_numpy()])
    chance = special.betainc(levels["size"].to_numpy() - 1, 2, covered) * len(levels)
    if not np.any((chance < _BY_CHANCE) & (covered < 1 - _MOST_OUTSIDE)):
        return Held()
    steps = np.r_[np.diff(np.unique(x[x <= high])[-20:]), np.diff(np.unique(x[x >= low])[:20])]
    if len(levels) == 2 and 0 < low - high <= _WIDEST_GAP * steps.max(initial=0):
        cut = low if inputs.item(name).kind == "date" else roundest(high, low)
        message = (
            f"A threshold in '{name}', at {label_at(inputs, name, cut)}, wholly decides "
            f"'{factor}', so the data supports only the jump there."
        )
        return Held("cut", {name: np.array([cut])}, [remark("threshold", message, both)])
    if low > high and (interacts or len(levels) == 2):
        message = f"The levels of '{factor}' have no value of '{name}' in common, so any "
        message += "comparison of them on average is an extrapolation."
        return Held("apart" * interacts, {}, [remark("no_overlap", message, both)])
    if not interacts:
        return Held()
    centre, room = x[(low <= x) & (x <= high)].mean(), (high - low) / 40
    message = (
        f"The levels of '{factor}' share '{name}' only from {inputs.show(name, low)} to "
        f"{inputs.show(name, high)}, so they are compared there, and not on average."
    )
    value = np.array([roundest(centre - room, centre + room)])
    return Held("overlap", {name: value}, [remark("partial_overlap", message, both)])


def held_for(
    inputs: Inputs, factor: str, level: Array, partners: Collection[str], is_focus: bool = False
) -> Held:
    """`partners` are those that it interacts with. A focus may have a threshold in any other."""
    others, found = inputs.factors if is_focus and level.max() == 1 else partners, [Held()]
    for name in (name for name in others if name != factor):
        if not inputs.is_categorical(name) and len(pd.unique(inputs.sample.values[name])) > 2:
            found.append(_along(inputs, factor, level, name, name in partners))
    found.sort(key=lambda held: _REASONS.index(held.why))
    values = {name: value for held in found for name, value in held.values.items()}
    return Held(found[0].why, values, [note for held in found for note in held.notes])
