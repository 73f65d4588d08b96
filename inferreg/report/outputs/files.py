"""A report's charts and tables, each in a file of its own."""

import hashlib
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path

from inferreg.formatting import escaped, quoted
from inferreg.notes import InferregError
from inferreg.progress import announce
from inferreg.results.output import Contents, file_errors
from inferreg.results.records import Results

_OF_SINGLE_ROWS = ("table-named-rows.csv", "table-rows-left-out.csv", "table-examples.csv")
_CONTENTS = "contents.txt"
_CHECKSUMS = b"\nA later export replaces only the files that still have these checksums:\n"


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _checksum_of(path: Path) -> str:
    with file_errors(path, "read"):
        return _checksum(path.read_bytes()) if path.is_file() else ""


def _with_checksums(captions: bytes, checksums: Mapping[str, str]) -> bytes:
    """The last is that of the text above it."""
    text = captions + _CHECKSUMS + "".join(f"{v}  {k}\n" for k, v in checksums.items()).encode()
    return text + f"{_checksum(text)}  {_CONTENTS}\n".encode()


def _exported_earlier(folder: Path) -> dict[str, str]:
    """The checksum of each file that an export wrote there, and that is still as it was."""
    text = (folder / _CONTENTS).read_bytes() if _checksum_of(folder / _CONTENTS) else b""
    captions, _, listed = text.rpartition(_CHECKSUMS)
    lines = (line.partition("  ") for line in listed.decode(errors="replace").splitlines()[:-1])
    checksums = {name: checksum for checksum, _, name in lines}
    if text != _with_checksums(captions, checksums):
        return {}
    checksums[_CONTENTS] = _checksum(text)
    return {name: was for name, was in checksums.items() if _checksum_of(folder / name) == was}


def _into(folder: Path, files: dict[str, bytes], captions: bytes) -> Contents:
    """An earlier export's tables of single rows go, so that the folder shows what was asked."""
    earlier = _exported_earlier(folder)
    stale = [name for name in _OF_SINGLE_ROWS if name in earlier and name not in files]
    checksums = {name: saved for name, saved in earlier.items() if name not in (*stale, _CONTENTS)}
    checksums |= {name: _checksum(content) for name, content in files.items()}
    files = files | {_CONTENTS: _with_checksums(captions, checksums)}
    others = (name for name in files if name not in earlier and (folder / name).exists())
    if in_the_way := [n for n in others if _checksum_of(folder / n) != _checksum(files[n])]:
        raise InferregError(
            f"The export would replace {quoted(in_the_way, 4)} in '{folder}', which it did not "
            "write, or which changed since. Move what is in the way, or choose another folder."
        )
    return {folder / name: files.get(name) for name in (*stale, *files)}


def report_files(results: Results, sections: Sequence[str], folder: Path) -> Contents:
    """What to write there. contents.txt has the captions, which say what scale each is on."""
    from inferreg.report.document import document  # which loads matplotlib

    announce("Exporting the charts and tables")
    parts, files, contents = document(results, sections), dict[str, bytes](), []
    taken: set[str] = set()

    def free(stem: str) -> str:
        """Some file systems do not tell capitals apart."""
        names = (f"{stem}-{i}" if i > 1 else stem for i in count(1))
        name = next(name for name in names if name.casefold() not in taken)
        taken.add(name.casefold())
        return name

    for chart in parts.charts:
        name = free(f"chart-{chart.file_name}")
        files |= {f"{name}.{format}": chart.file(format) for format in ("svg", "png")}
        contents.append(f"{name}.svg, {name}.png\n{chart.title}\n{chart.how_to_read}")
    for table in parts.tables:
        name = free(table.anchor)
        # Excel takes a CSV file for UTF-8 only if it starts with a byte order mark.
        files[f"{name}.csv"] = table.to_csv().encode("utf-8-sig", "replace")
        contents.append(f"{name}.csv\n{table.caption}\n{table.footnote}".strip())
    return _into(folder, files, escaped("\n\n".join(contents) + "\n").encode("utf-8", "replace"))
