"""The columns and terms that the user came to learn about, and the names to show them by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from inferreg.data.design.blocks import Design
from inferreg.data.formula.encoding import Encoding
from inferreg.data.sources.names import Names
from inferreg.errors import InferregError, suggestion
from inferreg.formatting import quoted
from inferreg.notes import Note, remark
from inferreg.options.remedies import Remedy


@dataclass(frozen=True)
class Focus:
    names: tuple[str, ...] = ()  # as the model spells them
    columns: tuple[str, ...] = ()  # those of the names that are the data's
    terms: tuple[int, ...] = ()  # each that was named, or that uses a column which was

    def design_columns(self, encoding: Encoding) -> list[int]:
        return [j for i in self.terms for j in encoding.spans[i]]

    def unpenalized(self, encoding: Encoding) -> tuple[int, ...]:
        """Its columns, and those of the terms within its interactions, which give them meaning."""
        own = [set(encoding.terms[i].factors) for i in self.terms]
        pairs = zip(encoding.terms, encoding.spans, strict=True)
        return tuple(j for t, span in pairs if any(set(t.factors) <= o for o in own) for j in span)


def _parts(label: str) -> list[str]:
    """A term's factors, whatever their order and spacing."""
    return sorted("".join(label.replace("`", "").split()).casefold().split(":"))


def focus_of(encoding: Encoding, asked: Sequence[str]) -> Focus:
    if not asked:
        return Focus()
    uses = list(map(encoding.columns_of, encoding.terms))
    predictors = list(dict.fromkeys(name for used in uses for name in sorted(used)))
    names, columns, terms = [], [], []
    for text in asked:
        if column := Names(predictors).get(text.strip("`")):
            names.append(column)
            columns.append(column)
            terms += [i for i, used in enumerate(uses) if column in used]
            continue
        for i, (term, span) in enumerate(zip(encoding.terms, encoding.spans, strict=True)):
            spellings = [term.label, ":".join(uses[i]), *(encoding.names[j] for j in span)]
            if _parts(text) in map(_parts, spellings):
                names.append(term.label)
                terms.append(i)
                break
        else:
            known = [*predictors, *(term.label for term in encoding.terms)]
            advice = suggestion(text, known) or f" The predictors are {quoted(predictors, 10)}."
            raise InferregError(f"focus names '{text}', which is not in the model.{advice}")
    return Focus(tuple(dict.fromkeys(names)), tuple(columns), tuple(sorted(set(terms))))


def display_names(design: Design, given: Mapping[str, str]) -> tuple[dict[str, str], list[Note]]:
    """The user's labels, over the file's own."""
    encoding = design.encoding
    used = [*encoding.response.node.columns(), *(item.name for item in encoding.inputs)]
    used += [*filter(None, [design.weights]), *(way.name for way in design.clusters)]
    finder, labels, unknown = Names(list(dict.fromkeys(used))), dict(design.origin.titles), []
    for name, text in given.items():
        if column := finder.get(name):
            labels[column] = text
        else:
            unknown.append(name)
    if not unknown:
        return labels, []
    hint = suggestion(unknown[0], [name for name in finder.all if name not in labels])
    message = f"{Remedy('labels')} names {quoted(unknown, 4)}, which the model does not use.{hint}"
    note = remark("option_unused", message)
    # A dictionary for the whole data set is no mistake.
    is_slip = hint or len(unknown) == len(given)
    return labels, [note if is_slip else replace(note, severity="info")]
