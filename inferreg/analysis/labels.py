"""The names that a report shows columns by."""

from collections.abc import Mapping
from dataclasses import replace

from inferreg.data.design.blocks import Design
from inferreg.data.sources.names import Names
from inferreg.errors import suggestion
from inferreg.formatting import quoted
from inferreg.notes import Note, remark
from inferreg.options.remedies import Remedy


def display_names(design: Design, given: Mapping[str, str]) -> tuple[dict[str, str], list[Note]]:
    """The user's labels, over the file's own."""
    encoding = design.encoding
    used = [*encoding.response.node.columns(), *(item.name for item in encoding.inputs)]
    used += [encoding.response.label, *(f.label for f in encoding.factors if f.node.columns()[1:])]
    used += [*filter(None, [design.weights]), *(way.name for way in design.clusters)]
    used += [name for shift in encoding.shifts for name in shift.columns()]
    used += [design.time.grouping.name] if design.time else []
    groupings = (*design.absorbed, *(term.grouping for term in design.random))
    used += [name for g in groupings if g.coding for name in g.coding.columns]
    used += [item.name for item in design.slopes.inputs] if design.slopes else []
    finder, labels, unknown = Names(list(dict.fromkeys(used))), dict(design.origin.titles), []
    for name, text in given.items():
        if column := finder.get(name):
            labels[column] = text
        else:
            unknown.append(name)
    if not unknown:
        return labels, []
    hint = suggestion(unknown[0], [name for name in finder.all if name not in labels])
    message = (
        f"{Remedy('labels')} names {quoted(unknown, 4)}, but the model has no such column.{hint}"
    )
    note = remark("option_unused", message)
    # A dictionary for the whole data set is no mistake.
    is_slip = hint or len(unknown) == len(given)
    return labels, [note if is_slip else replace(note, severity="info")]
