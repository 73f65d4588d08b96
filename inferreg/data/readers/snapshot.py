"""Files that are read more than once, and must not change meanwhile."""

import hashlib
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

from inferreg.notes import InferregError


class Snapshot:
    """A file with its size and time of change. A temporary one is deleted when no longer used."""

    def __init__(self, path: Path, temporary: bool = False) -> None:
        self.path, self.temporary = path.resolve(), temporary
        self._state = self._current()
        if temporary:
            weakref.finalize(self, self.path.unlink, missing_ok=True)

    def _current(self) -> tuple[int, int] | None:
        status = self.path.stat() if self.path.exists() else None
        return status and (status.st_size, status.st_mtime_ns)

    def mark_written(self) -> None:
        """What the file holds now is what must not change."""
        self._state = self._current()

    def check(self) -> None:
        if self._current() != self._state:
            raise InferregError(
                f"'{self.path.name}' has changed or gone since the fit began. Fit the model "
                "again. On a cluster, every worker must see the file at the same path."
            )

    @contextmanager
    def open(self) -> Iterator[BufferedReader]:
        self.check()
        with self.path.open("rb") as stream:
            yield stream
        self.check()


def digest(files: Sequence[Snapshot]) -> str:
    """The SHA-256 of the files' bytes, one after another."""
    total = hashlib.sha256()
    for file in files:
        with file.open() as stream:
            hashlib.file_digest(stream, lambda: total)
    return total.hexdigest()


@contextmanager
def decoding(where: str, kind: str) -> Iterator[None]:
    """A damaged file can make its format's library raise nearly anything."""
    try:
        yield
    except InferregError:
        raise
    except Exception as error:
        raise InferregError(
            f"{where} cannot be read as {kind} data: {str(error).rstrip('.')}. It may be damaged, "
            "or its content may not be what its name says."
        ) from error
