"""A Dask DataFrame as parts that give the same rows, in the same order, on every pass.

After a shuffle or a merge, Dask may order a partition's rows differently each time. So the hash of
each row is kept where it was computed, and later passes put the rows back in that order.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arrays import Array
from inferreg.data.sources.names import checked_names
from inferreg.data.sources.parts import Part, Placement, Stored, Wanted
from inferreg.data.sources.source import Source
from inferreg.data.sources.tables import Slice, frame_columns
from inferreg.errors import InferregError
from inferreg.notes import Note
from inferreg.options.declared import ReadOptions


@dataclass(frozen=True)
class _DaskPart(Part):
    place: Placement

    def load(self, wanted: Wanted) -> tuple[Stored, Sequence[Note]]:
        assert self.place.pending is not None
        return self.place.pending.compute().load(wanted)

    def placement(self) -> Placement:
        return self.place

    def only(self, names: Sequence[str]) -> Part:
        return _LeftBehind()  # a task holds whatever its partition was made from


class _LeftBehind(Part):
    def load(self, wanted: Wanted) -> tuple[Stored, Sequence[Note]]:
        raise InferregError(
            "That needs the rows, and a pickled fit does not keep a Dask DataFrame. Ask before "
            "pickling, or fit the model again."
        )


def _row_hashes(positions: list[int], frame: pd.DataFrame) -> Array:
    used = frame.iloc[:, positions]
    used = used.astype(dict.fromkeys(used.columns[used.dtypes == "object"], str))  # such as lists
    return pd.util.hash_pandas_object(used, index=False).to_numpy()


def _fingerprint(hashes: Array) -> tuple[int, int]:
    return len(hashes), int(hashes @ np.arange(1, 2 * len(hashes), 2, dtype=np.uint64))


def _as_first_seen(
    names: Sequence[str], positions: list[int], expected: tuple[int, int], first: Array, frame: Any
) -> Slice:
    hashes = _row_hashes(positions, frame)
    if len(hashes) == len(first) and not np.array_equal(hashes, first):
        order = np.empty(len(first), dtype=np.int64)
        order[np.argsort(first, kind="stable")] = np.argsort(hashes, kind="stable")
        frame, hashes = frame.iloc[order], hashes[order]
    if _fingerprint(hashes) != expected:
        raise InferregError(
            "The Dask DataFrame gives different rows than when the fit began. Call .persist() on "
            "it, and fit the model again."
        )
    return Slice(frame_columns(frame, names), slice(None))


def _parts(data: Any, names: Sequence[str], used: Sequence[str]) -> list[Part]:
    import dask

    positions = [j for j, name in enumerate(names) if name in set(used)]
    partitions = data.to_delayed()
    hashes = dask.persist(*map(dask.delayed(partial(_row_hashes, positions)), partitions))
    prints = dask.compute(*map(dask.delayed(_fingerprint), hashes))
    restore = (dask.delayed(partial(_as_first_seen, names, positions, p)) for p in prints)
    return [
        _DaskPart(Placement(pending=task(first, partition)))
        for task, first, partition in zip(restore, hashes, partitions, strict=True)
    ]


def dask_source(data: Any, options: ReadOptions) -> Source:
    names = checked_names(data.columns, "The table")
    label, parts_for = "a Dask DataFrame", partial(_parts, data, names)
    return Source(names, (), options, label, in_memory=False, parts_for=parts_for)
