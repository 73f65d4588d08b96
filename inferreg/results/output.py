"""Writing output files: all of them whole or none at all, and never over an input."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from inferreg.notes import InferregError

PathLike = str | os.PathLike[str]
Contents = dict[PathLike, str | bytes | None]  # None removes the file
_NOT_DATA = (".html", ".json", ".docx")  # so these may go into a folder of data


def is_for_word(path: PathLike) -> bool:
    """A name with no extension, such as that of a pipe, gets the page."""
    suffix = Path(path).suffix.lower()
    if suffix not in ("", ".html", ".htm", ".docx"):
        hint = " For a PDF, print either." if suffix == ".pdf" else ""
        raise InferregError(f"'{path}' cannot be written: a report is .html or .docx.{hint}")
    return suffix == ".docx"


def check_target(path: PathLike, inputs: Iterable[PathLike] = ()) -> Path:
    target = Path(path).expanduser()
    if target.is_dir():
        raise InferregError(f"'{path}' is a folder. Name a file to write.")
    if not target.parent.is_dir():
        raise InferregError(f"'{path}' cannot be written: there is no folder '{target.parent}'.")
    for source in (Path(name).expanduser() for name in inputs):
        if target.exists() and source.exists():
            is_within = source.resolve() in target.resolve().parents
            if (is_within and target.suffix not in _NOT_DATA) or target.samefile(source):
                remedy = "Choose another name."
                raise InferregError(f"'{path}' is an input, and would be overwritten. {remedy}")
    # Renaming would replace it all the same, and the superuser may write to anything.
    if target.is_file() and not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        raise InferregError(f"'{path}' is read-only. Make it writable, or choose another name.")
    return target


@contextmanager
def file_errors(path: PathLike, verb: str = "written") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InferregError(f"'{path}' cannot be {verb}: {error.strerror}.") from None


def made_folder(path: PathLike, inputs: Iterable[PathLike] = ()) -> Path:
    """One to write files into."""
    folder = Path(path).expanduser()
    if any(part.exists() and not part.is_dir() for part in (folder, *folder.parents)):
        raise InferregError(f"'{path}' cannot be a folder, since a file has that name.")
    for source in (Path(name).expanduser().resolve() for name in inputs):
        if source in (folder.resolve(), *folder.resolve().parents):
            cause = f"'{path}' is within the data's folder, where its tables would be read as data."
            raise InferregError(f"{cause} Choose another.")
    with file_errors(path):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def _beside(target: Path, cleanup: ExitStack) -> Path:
    """An empty file, no more readable than the target, that is removed unless it is renamed."""
    spare = target.with_name(f".{target.name[:50]}.{uuid.uuid4().hex}.partial")
    cleanup.callback(spare.unlink, missing_ok=True)
    spare.touch(0o600 if target.exists() else 0o666)
    return spare


def write_texts(texts: Contents, inputs: Iterable[PathLike] = ()) -> None:
    targets = {path: check_target(path, inputs) for path in texts}
    kept = ((path, text) for path, text in texts.items() if text is not None)
    contents = {path: t.encode("utf-8", "replace") if isinstance(t, str) else t for path, t in kept}
    removed = {path: targets.pop(path) for path in texts if path not in contents}
    # A pipe or a device cannot be replaced, nor its writing undone.
    devices = [path for path, target in targets.items() if target.exists() and not target.is_file()]
    files = {path: target.resolve() for path, target in targets.items() if path not in devices}
    with ExitStack() as cleanup, ExitStack() as undo:
        ready = {}
        for path, target in files.items():
            with file_errors(path):
                ready[path] = _beside(target, cleanup)
                ready[path].write_bytes(contents[path])
                if target.exists():
                    shutil.copymode(target, ready[path])
        for path in devices:
            with file_errors(path):
                targets[path].write_bytes(contents[path])
        for number, (path, target) in enumerate(files.items(), 1):
            with file_errors(path):
                if number < len(files) and target.exists():
                    earlier = Path(shutil.copy2(target, _beside(target, cleanup)))
                    ready[path].replace(target)
                    undo.callback(earlier.replace, target)
                else:
                    ready[path].replace(target)
                    if number < len(files):
                        undo.callback(target.unlink)
        undo.pop_all()
    for path, target in removed.items():
        with file_errors(path):
            target.unlink(missing_ok=True)
