"""A report's charts and tables, each in a file of its own."""

from collections.abc import Sequence
from itertools import count

from inferreg.progress import announce
from inferreg.report.document import document
from inferreg.results.records import Results


def report_files(results: Results, sections: Sequence[str]) -> dict[str, str | bytes]:
    """By the file's name. contents.txt has the captions, which say what scale each is on."""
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
    return files | {"contents.txt": "\n\n".join(contents) + "\n"}
