"""Makes the page of note codes from the catalogue: python docs/make_notes.py"""

from pathlib import Path

from inferreg.catalogue import CATALOGUE, NoteEntry
from inferreg.registry import SECTIONS

TOP = """\
# Note codes

A [note](api.md#notes-warnings-and-errors) has one of these codes. A report lists its cautions in
the order of their rank, and shows the first three on its first screen. A slight
`normal_interval_short` comes last, since its cure is in the same table. Evidence is the section
of a report that the note links to.

<!-- Made by make_notes.py from inferreg/catalogue.py. Edit those. -->
"""


def section(entry: NoteEntry) -> str:
    return SECTIONS[entry.section].title if entry.section else ""


def page() -> str:
    lines = [TOP, "## Cautions\n", "| Rank | Code | Meaning | Evidence |", "|--:|---|---|---|"]
    for code, entry in CATALOGUE.items():
        if entry.severity == "caution":
            lines.append(f"| {entry.rank} | `{code}` | {entry.meaning} | {section(entry)} |")
    lines += ["\n## Infos\n", "| Code | Meaning | Evidence |", "|---|---|---|"]
    lines += [
        f"| `{code}` | {e.meaning} | {section(e)} |"
        for code, e in CATALOGUE.items()
        if e.severity == "info"
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("notes.md").write_text(page(), encoding="utf-8")
