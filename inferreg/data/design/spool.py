"""Arrays kept in a temporary file, so that a large file is not parsed again on every pass."""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Any

import numpy as np

from inferreg.arrays import Array

_SHARE = 0.25  # the most of the temporary folder's free space to take


def has_room(size: int) -> bool:
    try:
        return size <= _SHARE * shutil.disk_usage(tempfile.gettempdir()).free
    except OSError:
        return False


class Spool:
    """Lists of arrays by key. The file has no name, so it goes however the process ends."""

    def __init__(self) -> None:
        self._file: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()
        self._places: dict[int, tuple[int, list[tuple[tuple[int, ...], Any]]]] = {}
        weakref.finalize(self, _discard, self._file)

    def __len__(self) -> int:
        return len(self._places)

    def put(self, key: int, arrays: Sequence[Array]) -> None:
        """If the disk fills, the key is simply not kept."""
        with self._lock, suppress(OSError):
            if key not in self._places:
                start = self._file.seek(0, 2)
                for array in arrays:
                    self._file.write(np.ascontiguousarray(array).data)
                self._file.flush()
                self._places[key] = start, [(array.shape, array.dtype) for array in arrays]

    def get(self, key: int) -> list[Array]:
        start, forms = self._places[key]
        arrays = [np.empty(*form) for form in forms]
        with self._lock:
            self._file.seek(start)
            for array in arrays:
                self._file.readinto(array.data)  # type: ignore[attr-defined]
        return arrays


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # closing flushes, which fails again on a full disk
        file.close()
