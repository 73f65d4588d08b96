"""Which files of a folder hold its data."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inferreg.data.sources.parts import Part, Placement, Stored, Wanted
from inferreg.errors import InferregError
from inferreg.notes import Note, remark

_READ = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".pq")
_EXPORT = "Export the table to Parquet with a tool that reads its log, or pass it as a DataFrame."


@dataclass(frozen=True)
class FilePart(Part):
    """A part that knows which of the folder's files it is from."""

    part: Part
    name: str

    def load(self, wanted: Wanted) -> tuple[Stored, Sequence[Note]]:
        return self.part.load(wanted)

    def placement(self) -> Placement:
        return self.part.placement()

    def only(self, names: Sequence[str]) -> Part:
        return FilePart(self.part.only(names), self.name)

    def places(self, rows: Sequence[int], size: int) -> list[str]:
        places = self.part.places(rows, size)
        return [f"{at} of {self.name}" if at else self.name for at in places]


def _numbered(path: Path) -> list[Any]:
    """A key that puts part-2 before part-10."""
    pieces = re.split(r"([0-9]+)", str(path))
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)]


def data_files(folder: Path) -> tuple[list[Path], list[Note]]:
    everything = sorted(sorted(folder.rglob("*")), key=_numbered)
    paths = [
        path
        for path in everything
        if path.is_file() and path.name.lower().endswith(_READ)
        if not any(name[0] in "._" for name in path.relative_to(folder).parts)
    ]
    if not paths:
        raise InferregError(f"The folder '{folder}' holds no CSV, TSV or Parquet files.")
    logs = {"_delta_log": "a Delta Lake", ".hoodie": "a Hudi", ".metadata.json": "an Iceberg"}
    kinds = (kind for path in everything for end, kind in logs.items() if path.name.endswith(end))
    if (kind := next(kinds, None)) is None:
        return paths, []
    what = f"The folder '{folder.resolve().name}' is {kind} table"
    for entry in (path for path in everything if path.match("_delta_log/*.json")):
        if re.search(rb'"remove"\s*:', entry.read_bytes()):
            raise InferregError(f"{what}, and still holds rows that were removed. {_EXPORT}")
    message = f"{what}. All its files are read, with any rows that its log has removed. {_EXPORT}"
    return paths, [remark("table_with_a_log", message)]
