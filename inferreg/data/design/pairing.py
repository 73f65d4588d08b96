"""The one rule by which values given beside a table are paired with its rows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from inferreg.errors import InferregError
from inferreg.notes import Note, remark


def shape_of(values: Any) -> tuple[int, ...]:
    try:
        return np.shape(values)
    except ValueError:  # ragged
        return ()


def _is_plain(index: pd.Index) -> bool:
    return index.equals(pd.RangeIndex(len(index)))


@dataclass
class Pairing:
    """pandas objects are paired by index, and all else by position.

    Where the table has no index, the first pandas object gives the rows theirs.
    """

    index: pd.Index | None
    owner: str = "the data"
    notes: list[Note] = field(default_factory=list)

    def paired(self, role: str, values: Any) -> Any:
        """A copy of one value for each row."""
        if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
            values = values.iloc[:, 0]
        if isinstance(values, pd.Series):
            return self._by_index(role, values).array.copy()
        if shape_of(values)[1:] == (1,):
            values = np.asarray(values)[:, 0]
        if len(shape_of(values)) != 1:
            raise InferregError(f"{role} must be a column's name, or have one value for each row.")
        return pd.Series(
            values if isinstance(values, np.ndarray) else list(values), copy=True
        ).array

    def _by_index(self, role: str, values: pd.Series) -> pd.Series:
        if self.index is None:
            self.index, self.owner = values.index, role
        if values.index.equals(self.index):
            return values
        differ = f"The index of {role} differs from that of {self.owner}"
        by_position = f"To pair them by position, pass {role} as an array, with .to_numpy()."
        if values.index.is_unique and self.index.isin(values.index).all():
            values = values.reindex(self.index)
            how = f"by label, not by position. If an index was reset, that is wrong. {by_position}"
        elif len(values) == len(self.index) and (_is_plain(self.index) or _is_plain(values.index)):
            how = (
                "by position. If they are in different orders, that is wrong: give both one index."
            )
        else:
            raise InferregError(f"{differ}, and does not match it. {by_position}")
        self.notes.append(remark("index_differs", f"{differ}, so the rows are paired {how}"))
        return values
