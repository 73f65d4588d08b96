"""Writing an output file: whole or not at all, and never over an input."""

import os
from collections.abc import Iterable
from pathlib import Path

from inferreg.errors import InferregError

PathLike = str | os.PathLike[str]


def check_target(path: PathLike, inputs: Iterable[PathLike] = ()) -> Path:
    target = Path(path).expanduser()
    if target.is_dir():
        raise InferregError(f"'{path}' is a folder. Name a file to write.")
    if not target.parent.is_dir():
        raise InferregError(f"'{path}' cannot be written: there is no folder '{target.parent}'.")
    for source in (Path(name).expanduser() for name in inputs):
        if target.exists() and source.exists():
            within = source.resolve() in target.resolve().parents and target.suffix not in (
                ".html",
                ".json",
            )
            if within or target.samefile(source):
                raise InferregError(
                    f"'{path}' is an input, and would be overwritten. Choose another name."
                )
    return target


def write_text(path: PathLike, text: str, inputs: Iterable[PathLike] = ()) -> None:
    target, content = check_target(path, inputs), text.encode("utf-8", "replace")
    partial = target.resolve().with_name(f".{target.name[:100]}.{os.getpid()}.partial")
    try:
        if target.exists() and not target.is_file():  # a pipe or a device cannot be replaced
            target.write_bytes(content)
            return
        try:
            partial.write_bytes(content)
            partial.replace(target.resolve())
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InferregError(f"'{path}' cannot be written: {error.strerror}.") from None
