"""Makes the page of note codes from the catalogue: python docs/make_notes.py"""

from pathlib import Path

from inferreg.catalogue import CATALOGUE

TOP = """\
# Note codes

A [note](api.md#notes-warnings-and-errors) has one of these codes. A report lists its cautions in
the order of their rank, and shows the first three on its first screen. A slight
`normal_interval_short` comes last, since its cure is in the same table.

<!-- Made by make_notes.py from inferreg/catalogue.py. Edit those. -->
"""


def page() -> str:
    lines = [TOP, "## Cautions\n", "| Rank | Code | Meaning |", "|--:|---|---|"]
    for code, entry in CATALOGUE.items():
        if entry.severity == "caution":
            lines.append(f"| {entry.rank} | `{code}` | {entry.meaning} |")
    lines += ["\n## Infos\n", "| Code | Meaning |", "|---|---|"]
    lines += [
        f"| `{code}` | {e.meaning} |" for code, e in CATALOGUE.items() if e.severity == "info"
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("notes.md").write_text(page(), encoding="utf-8")
