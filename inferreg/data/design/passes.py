"""Passes over a source's usable rows, encoded as blocks."""

import pickle
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import IO, Any

import numpy as np

from inferreg.arrays import Array
from inferreg.data.design.blocks import Block, BlockMap, Task, map_held, spans, typical_row
from inferreg.data.formula.encoding import Encoding
from inferreg.data.rows.levels import Coding
from inferreg.data.rows.periods import TimeColumn
from inferreg.data.rows.screening import Screen
from inferreg.data.sources.source import Chunk, Source
from inferreg.parallel import in_order

_SHARE = 0.25  # the most of the temporary folder's free space to take


def has_room(size: int) -> bool:
    try:
        return size <= _SHARE * shutil.disk_usage(tempfile.gettempdir()).free
    except OSError:
        return False


class Spool:
    """Lists of arrays by key, on disk, so that a large file is not parsed again on every pass."""

    def __init__(self) -> None:
        # The file has no name, so it goes however the process ends.
        self._file: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()
        self._places: dict[int, int] = {}
        weakref.finalize(self, _discard, self._file)

    def __len__(self) -> int:
        return len(self._places)

    def put(self, key: int, arrays: Sequence[Array]) -> None:
        """If the disk fills, the key is simply not kept."""
        with self._lock, suppress(OSError):
            if key not in self._places:
                start = self._file.seek(0, 2)
                pickle.dump(arrays, self._file, protocol=5)  # which makes no copy of them
                self._file.flush()
                self._places[key] = start

    def get(self, key: int) -> list[Array]:
        with self._lock:
            self._file.seek(self._places[key])
            return list(pickle.load(self._file))


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # closing flushes, which fails again on a full disk
        file.close()


@dataclass(frozen=True)
class Encoder:
    encoding: Encoding
    screen: Screen
    codings: Sequence[Coding | TimeColumn]
    starts: Mapping[int, int]  # a part's offset in the source, and among the rows used
    width: int  # of x; any further columns of the encoding are z

    def arrays(self, chunk: Chunk) -> list[Array]:
        """A part's usable rows: positions, groups, weights, response, and each factor's values."""
        kept = np.flatnonzero(self.screen.keep(chunk))
        rows = slice(None) if len(kept) == chunk.size else kept
        groups = np.empty((len(self.codings), len(kept)), dtype=np.int64).T
        for i, coding in enumerate(self.codings):
            groups[:, i] = coding.codes(chunk, rows)
        weights = self.screen.weights
        w = np.empty(0) if weights is None else chunk.numbers(weights)[rows]
        factors = (self.encoding.response, *self.encoding.factors)
        values = (factor.values(chunk)[rows] for factor in factors if len(kept))
        return [kept + chunk.offset, groups, w, *values]

    def blocks(self, offset: int, arrays: Sequence[Array]) -> Iterator[Block]:
        rows, groups, w, *values = arrays
        for span in spans(len(rows), self.encoding.width):
            columns = self.encoding.matrix(values[1:], span, span.stop - span.start)
            x, z = columns[:, : self.width], columns[:, self.width :]
            y, weights = values[0][span], w[span] if len(w) else None
            start = self.starts[offset] + span.start
            yield Block(x, y, weights, rows[span], groups[span], start, z if z.shape[1] else None)

    def run(self, task: Task, spool: Spool | None, chunk: Chunk) -> list[Any]:
        arrays = self.arrays(chunk)
        if spool is not None and chunk.size:
            spool.put(chunk.offset, arrays)
        return [task(block) for block in self.blocks(chunk.offset, arrays)]

    def pivot(self, chunk: Chunk) -> Array:
        return typical_row(next(self.blocks(chunk.offset, self.arrays(chunk))))


class _Passes:
    """A design's `map`. A file that is asked for twice is spooled, if the disk has room."""

    def __init__(self, source: Source, encoder: Encoder) -> None:
        self.source, self.encoder = source, encoder
        self._asked = False
        self._spool: Spool | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Passes, (self.source, self.encoder)

    def __call__(self, task: Task) -> Iterator[Any]:
        source, encoder = self.source, self.encoder
        if source.in_memory or source.on_cluster:
            return chain.from_iterable(source.map(partial(encoder.run, task, None)))
        if self._asked and self._spool is None:
            widths = (1 if f.categorical else f.width(False) for f in encoder.encoding.factors)
            if has_room(8 * source.n_rows * (sum(widths) + 3 + len(encoder.codings))):
                self._spool = Spool()
        self._asked, spool = True, self._spool
        offsets = sorted(set(encoder.starts) - {source.n_rows})
        if spool is None or len(spool) < len(offsets):
            return chain.from_iterable(source.map(partial(encoder.run, task, spool)))
        parts = in_order(lambda at: [task(b) for b in encoder.blocks(at, spool.get(at))], offsets)
        return chain.from_iterable(parts)


def design_passes(
    source: Source, encoder: Encoder, kept: Sequence[int], hold: bool
) -> tuple[BlockMap, Array]:
    """A design's `map` and `pivot`. If `hold`, the rows are encoded once and kept."""
    passes = _Passes(source, encoder)
    if hold:
        copied = passes(lambda b: replace(b, y=b.y.copy(), w=None if b.w is None else b.w.copy()))
        rows = Block.join(list(copied))
        return partial(map_held, rows), typical_row(rows)
    enough = min(max(kept), 1000)
    (pivot,) = source.map(encoder.pivot, only=[next(i for i, n in enumerate(kept) if n >= enough)])
    return passes, pivot
