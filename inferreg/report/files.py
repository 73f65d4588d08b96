"""A report's charts and tables, each in a file of its own."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

from inferreg.progress import announce
from inferreg.results.output import PathLike
from inferreg.results.records import Results

_OF_SINGLE_ROWS = ("table-named-rows.csv", "table-rows-left-out.csv", "table-examples.csv")


def report_files(
    results: Results, sections: Sequence[str], folder: Path
) -> dict[PathLike, str | bytes]:
    """What to write there. contents.txt has the captions, which say what scale each is on."""
    from inferreg.report.document import document  # which loads matplotlib

    announce("Exporting the charts and tables")
    parts, files, contents = document(results, sections), dict[str, str | bytes](), []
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
    if not results.data.shows_rows:  # an earlier export must not go on showing them
        files |= {name: "" for name in _OF_SINGLE_ROWS if (folder / name).exists()}
    files["contents.txt"] = "\n\n".join(contents) + "\n"
    return {folder / name: content for name, content in files.items()}
