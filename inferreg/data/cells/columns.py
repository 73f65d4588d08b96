"""Deciding, from its survey, what a column holds and how its cells are to be read."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import islice

from inferreg.data.cells import values as reading
from inferreg.data.cells.survey import FEW_NUMBERS, Survey, Tally
from inferreg.data.cells.values import MISSING_TOKENS, PLACEHOLDER, POSIX_YEAR, TIME_FORMS
from inferreg.data.cells.zones import SEVERAL
from inferreg.formatting import count, quoted
from inferreg.notes import Note, Remedy, remark
from inferreg.options.declared import ReadOptions

_FEW_LABELS = 10  # up to this many, cells such as '10mg' are labels rather than measurements
_WHOLE_MINUTE = re.compile(r"\d+:\d\d(:00)?(?![:.\d])")
_QUARTER_HOUR = re.compile(r"[012]?\d:(00|15|30|45)(:00)?(?![:.\d])")
_FORMS = {"boolean": ("boolean",), "number": (".", ","), "date": ("dmy", "mdy"), "time": TIME_FORMS}
_OPTIONS = {"number": "decimal", "date": "date_order", "time": "time_format"}  # that choose a form
_AHEAD = 10  # years that a column which starts in the past may plausibly run into the future
_FAR_AHEAD = 30  # dates that could all lie within so many years may be maturities, say
_LEAST_GAP = 5  # years without a date, to tell where a column ends and where it begins
_BIRTH = re.compile(r"birth|born|(?<![a-z])dob(?![a-z])|geburt|naissance|nacimiento", re.IGNORECASE)


@dataclass(frozen=True)
class ColumnMetadata:
    """What a file says of a column, beyond its values."""

    title: str = ""
    is_index: bool = False
    categorical: bool = False  # although its values are not text
    ordered: bool = True  # any stored order of its levels means something
    order: tuple[str, ...] = ()
    value_names: Mapping[float, str] = field(default_factory=dict)
    codes: Mapping[str, float] = field(default_factory=dict)  # that its labels were stored as
    seconds: float = 0  # in one unit, of durations
    notes: tuple[Note, ...] = ()
    fault: str = ""


@dataclass(frozen=True)
class Column:
    """A column's kind: number, boolean, date, text or empty.

    `fault` says why it cannot be used as it stands. It is raised only if the column is used,
    and `C(column)` can still take the cells as labels.
    """

    name: str
    kind: str
    present: int
    form: str = "."  # the reader of its text
    tally: Tally = Tally()
    distinct: int = 0  # of a text column
    examples: tuple[str, ...] = ()  # distinct cells; of labels, all up to `MOST_LABELS`
    respelled: Mapping[str, str] = field(default_factory=dict)  # labels that are read as others
    order: tuple[str, ...] = ()
    fault: str = ""
    notes: tuple[Note, ...] = ()
    plain: bool = False  # its text is ordinary numbers, which a parser can read directly
    digits: bool = False  # its text is digits alone
    numeric_form: str = ""  # of labels that could all be read as numbers
    na_label: str = ""  # one of its labels, if that looks like a missing value
    from_text: bool = False
    spelled: bool = False  # as labels, its numbers are taken as they were typed
    value_names: Mapping[float, str] = field(default_factory=dict)  # likewise, by these names
    single: bool = False  # stored as float32
    zone: str = ""  # of its dates
    first_year: int = POSIX_YEAR  # of the hundred that two-digit years stand for
    lacks_century: bool = False  # which is all that `fault` is
    seconds: float = 0  # in one unit, if it holds durations
    described: ColumnMetadata = ColumnMetadata()
    is_derived: bool = False  # calculated, so none of its values is a code for a missing one
    # Numbers or labels. A gap in row i takes the one at i, counting round and round.
    fills: tuple[float | str, ...] = ()
    marks: str = ""  # the column whose gaps this one is 1 at; it has no cells of its own
    # For new rows, which must be brought to the fit's terms: a zone for their dates, and a unit.
    clock: str = ""
    rescale: float = 1

    @property
    def is_categorical(self) -> bool:
        return not self.fault and (self.kind == "text" or self.described.categorical)

    @property
    def is_unsettled(self) -> bool:
        """Every cell is a date, but the order of day and month, or the century, is not known."""
        return bool(self.fault) and self.kind == "date" and self.tally.count == self.present

    @property
    def fills_labels(self) -> bool:
        return bool(self.fills) and isinstance(self.fills[0], str)

    @property
    def constant(self) -> bool:
        if self.kind == "text":
            return self.distinct == 1
        return self.tally.low == self.tally.high


def marker_of(name: str) -> Column:
    return Column(f"missing({name})", "boolean", 0, tally=Tally(low=0, high=1), marks=name)


@dataclass(frozen=True)
class TableContext:
    """What the rest of the table says about a column that could be read two ways."""

    options: ReadOptions
    sep: str | None  # of a text file
    typed: bool  # the source stores types, so text may be text on purpose
    evidence: Callable[[], frozenset[str]]  # the forms that other columns can only be read in
    described: Mapping[str, ColumnMetadata]


def infer_column(name: str, survey: Survey, context: TableContext) -> Column:
    column, about = _by_its_cells(name, survey, context), context.described.get(name)
    if not (about or survey.stored_as or column.seconds or column.kind == "date"):
        return column
    about = about or column.described
    seconds = 86_400 if "duration" in survey.stored_as else about.seconds or column.seconds
    notes = [*column.notes, *about.notes]
    if seconds and column.kind == "number" and not column.fault:
        unit = "seconds" if seconds == 1 else "days"
        notes.append(remark("durations", f"Column '{name}' holds times, counted in {unit}."))
    if column.kind == "date" and not column.from_text:
        notes += _reading_notes(name, column.kind, column.form, survey, context.typed)
    return replace(
        column,
        notes=tuple(notes),
        order=(about.order or column.order) if about.ordered else (),
        value_names=about.value_names,
        single="float32" in survey.stored_as,
        zone=SEVERAL if len(survey.zones) > 1 else "".join(survey.zones),
        seconds=seconds,
        described=about,
        fault=about.fault or column.fault,
    )


def _by_its_cells(name: str, survey: Survey, context: TableContext) -> Column:
    filled = survey.present - survey.tokens
    kinds = survey.kinds
    if kinds == {"number", "text"} or kinds == {"category", "text"}:
        kinds = frozenset(["category" if "category" in kinds else "text"])
    if len(kinds) > 1:
        both = " and ".join(sorted(kinds))
        fault = f"Column '{name}' holds {both} in different parts of the data. Give it one type."
        return Column(name, "text", survey.present, fault=fault)
    if not filled:
        return Column(name, "empty", 0)
    (kind,) = kinds
    if kind == "category":
        return _labels(name, survey)
    if kind == "unreadable":
        fault = (
            f"Column '{name}' has a type that cannot be fitted, such as complex numbers or an "
            "unknown time zone. Convert it to real numbers, dates or text."
        )
        return Column(name, "text", filled, fault=fault)
    if kind != "text":
        return _finite(Column(name, kind, filled, tally=survey.tally(".")))
    words = survey.words.keys() - MISSING_TOKENS
    only_gaps = all(map(PLACEHOLDER.fullmatch, words))
    varied = len(survey.values) >= max(5, 2 * len(words))
    for kind, forms in _FORMS.items():
        understood = max(survey.tally(form).count for form in forms)
        commonest = understood == max(tally.count for tally in survey.tallies.values())
        likely = 2 * understood > filled or (understood and commonest and (varied or only_gaps))
        if likely and kind == "time":
            return _times(name, survey, context)
        if likely and not (kind == "number" and _are_labels(survey, context)):
            column = _finite(_values(name, kind, survey, context))
            return _in_its_century(column, survey, context) if kind == "date" else column
    return _labels(name, survey)


def _times(name: str, survey: Survey, context: TableContext) -> Column:
    """Durations or times of day. Slots that repeat, such as the starts of shifts, are labels."""
    column = replace(_values(name, "time", survey, context), kind="number", seconds=1)
    distinct = len(survey.words) + len(survey.values)
    slot = _WHOLE_MINUTE if distinct <= _FEW_LABELS else _QUARTER_HOUR
    if distinct > survey.present // 2 or not all(map(slot.match, survey.values)):
        return replace(column, distinct=distinct)
    form = "" if column.fault else column.form
    return replace(_labels(name, survey), numeric_form=form, notes=())


def _in_its_century(column: Column, survey: Survey, context: TableContext) -> Column:
    if column.fault or not survey.short_years:
        return column
    name, years = column.name, survey.short_years
    if not (first := context.options.first_year or first_year_of(years, name)):
        fault = (
            f"Column '{name}' has two-digit years, from {min(years):02} to {max(years):02}, whose "
            f"century is not clear. Give the earliest year that it can hold with "
            f"{Remedy('first_year')}, or write four digits, as you must if the year comes first."
        )
        return replace(column, fault=fault, lacks_century=True)
    read = [first + (year - first) % 100 for year in years]
    cause = f"The two-digit years of '{name}' are read as {min(read)} to {max(read)}."
    remedy = f"For another century, pass {Remedy('first_year')}."
    notes = (*column.notes, remark("two_digit_years", f"{cause} {remedy}"))
    return replace(column, first_year=first, notes=notes)


def _are_labels(survey: Survey, context: TableContext) -> bool:
    """Whether cells that could be read as numbers are better taken as labels."""
    if any(unit and not reading.is_symbol(unit) for unit in survey.units):
        are_few = len(survey.values) <= _FEW_LABELS
        return "" not in survey.units and (are_few or len(survey.units) > 3)
    # `frame["year"].astype(str)` is how pandas users ask for a categorical.
    if not context.typed or "number" in survey.kinds or survey.words.keys() - set(MISSING_TOKENS):
        return False
    are_few = len(survey.values) <= min(FEW_NUMBERS, survey.present // 3)
    return are_few and all(map(str.isdigit, survey.values))


def _labels(name: str, survey: Survey) -> Column:
    notes = []
    if survey.values and not survey.words:
        message = (
            f"Column '{name}' is text such as '{next(iter(survey.values))}' with few distinct "
            "values, so they are taken as labels. Store plain numbers to fit a slope instead."
        )
        notes.append(remark("numbers_as_labels", message))
    whole = [f for f in ".," if survey.tally(f).count == survey.present - survey.tokens]
    numeric = whole and len(survey.units) == 1 and not survey.two_ways
    return Column(
        name,
        "text",
        survey.present,
        distinct=len(survey.words) + len(survey.values),
        examples=(*survey.words, *survey.values),
        order=survey.order,
        notes=tuple(notes),
        numeric_form=whole[0] if numeric else "",
        na_label=next((token for token in MISSING_TOKENS if token in survey.words), ""),
    )


def _values(name: str, kind: str, survey: Survey, context: TableContext) -> Column:
    forms = _FORMS[kind]
    filled = survey.present - survey.tokens
    asked = getattr(context.options, _OPTIONS[kind]) if kind in _OPTIONS else None
    allowed = [asked] if asked else forms
    whole = [form for form in allowed if survey.tally(form).count == filled]
    form = whole[0] if whole else max(allowed, key=lambda f: survey.tally(f).count)
    examples = (*islice(survey.words, FEW_NUMBERS), *islice(survey.values, FEW_NUMBERS))
    column = Column(name, kind, filled, form, survey.tally(form), 0, examples, from_text=True)
    if not whole:
        return replace(column, fault=_stray(column))
    if kind == "number" and len(survey.units) > 1:
        return replace(column, fault=_mixed_units(name, survey))
    notes = []
    if len(whole) == 2 and survey.two_ways:
        shown = [form for form in forms if form in context.evidence()]
        row, cell = survey.two_ways
        if len(shown) == 1:
            form = shown[0]
        elif kind == "number" and context.sep != ";" and "." in cell:
            form = "."
        elif kind == "number" and context.sep == ",":
            cause = f"In column '{name}', '{cell}' is read with a thousands comma."
            remedy = f"If it is a decimal comma, pass {Remedy('decimal', ',')}."
            notes.append(remark("thousands_assumed", f"{cause} {remedy}", [name]))
        else:
            flags = " or ".join(str(Remedy(_OPTIONS[kind], form)) for form in forms)
            fault = f"Column '{name}' has '{cell}' in row {row + 1}, which can be read two ways."
            return replace(column, fault=f"{fault} Pass {flags} to say which.")
    tally, digits = survey.tally(form), all(map(str.isdigit, survey.values))
    plain = form == "." and not survey.formatted and not tally.inexact
    notes += _reading_notes(name, kind, form, survey, context.typed)
    return replace(column, form=form, tally=tally, plain=plain, digits=digits, notes=tuple(notes))


def _as_labels(name: str) -> str:
    if "`" in name:
        return f"C(Q({name!r}))"
    return f"C({name})" if name.isidentifier() else f"C(`{name}`)"


def _stray(column: Column) -> str:
    words = {"number": "numeric", "date": "dates", "time": "times", "boolean": "true or false"}
    described = words[column.kind]
    if not column.tally.stray:
        return f"Column '{column.name}' is {described} in only some parts of the data."
    row, cell = column.tally.stray
    others = column.present - column.tally.count - 1
    more = f" (and {count(others, 'more cell')})" if others else ""
    return (
        f"Column '{column.name}' is {described} except for '{cell[:60]}' in row {row + 1}{more}. "
        f"Correct it, pass {Remedy('na', cell[:60])} to treat it as missing, or write "
        f"{_as_labels(column.name)} in the formula to use the cells as labels."
    )


def _mixed_units(name: str, survey: Survey) -> str:
    if survey.formatted and "" in survey.units:
        row, cell = survey.formatted
        problem = f"has plain numbers and others with a unit, such as '{cell}' in row {row + 1}"
    else:
        problem = f"mixes units ({quoted(sorted(survey.units))})"
    return (
        f"Column '{name}' {problem}. Convert them to one unit, or write {_as_labels(name)} "
        "in the formula to use the cells as labels."
    )


def _reading_notes(name: str, kind: str, form: str, survey: Survey, typed: bool) -> list[Note]:
    if kind == "date":
        cell = survey.two_ways[1] if survey.two_ways else ""
        order = "day first" if form == "dmy" else "month first"
        how = f" ('{cell}' is read {order})" if cell else ""
        return [remark("dates", f"Column '{name}' holds dates{how}, counted in days since 1970.")]
    if kind != "number":
        return []
    if survey.formatted or form == ",":
        cell = (survey.formatted or survey.two_ways or (0, next(iter(survey.values), "")))[1]
        how = "a decimal comma" if form == "," else "a decimal point"
        unit = "".join(survey.units)
        how += f", in units of {unit}" if unit else ""
        message = f"Column '{name}' has cells such as '{cell}', read as numbers with {how}."
        return [remark("number_format", message)]
    if typed:
        message = f"Column '{name}' holds numbers stored as text; they are read as numbers."
        remedy = f"Write {_as_labels(name)} for labels."
        return [remark("numbers_as_text", f"{message} {remedy}", [name])]
    codes = (cell for cell in survey.values if cell[0] == "0" and cell[1:])
    if all(map(str.isdigit, survey.values)) and (code := next(codes, "")):
        message = (
            f"Column '{name}' has cells such as '{code}', read as numbers. If they are codes, "
            f"write {_as_labels(name)} or leave the column out."
        )
        return [remark("leading_zeros", message)]
    return []


def _finite(column: Column) -> Column:
    if column.fault or not column.tally.infinite:
        return column
    row, cell = column.tally.infinite
    cause = f"Column '{column.name}' has an infinite value ({cell}) in row {row + 1}."
    remedy = f"Correct it, or pass {Remedy('na', cell)} to treat it as missing."
    return replace(column, fault=f"{cause} {remedy}")


def column_notes(columns: list[Column], labelled: Collection[str] = ()) -> list[Note]:
    """The reader's decisions about these columns, with those on NA-like labels as one note."""
    # How a column reads as numbers is of no interest if it is `labelled`: used only as labels.
    unread = {c.name for c in columns if c.kind == "number" and c.name in labelled}
    noted = ((column.name, note) for column in columns for note in column.notes)
    notes = [note for name, note in noted if name not in unread or note.code == "level_order"]
    if tokens := {column.name: column.na_label for column in columns if column.na_label}:
        words = list(dict.fromkeys(tokens.values()))
        message = (
            f"{quoted(words)} in {quoted(tokens)} {'is' if len(words) == 1 else 'are'} kept as "
            f"text: in a text column only an empty cell is missing. Pass {Remedy('na', words[0])} "
            "to treat it as missing."
        )
        notes.append(remark("na_label", message))
    return notes


def first_year_of(years: Collection[int], name: str) -> int | None:
    """The year of the earliest date, or None if the column would make sense in several ways."""
    # The dates are taken to lie as close together as they can, and to end as late as is plausible.
    now, rising = date.today().year, sorted(years)
    gap, first = max((b - a, b) for a, b in zip([rising[-1] - 100, *rising], rising, strict=False))
    is_past, span = _BIRTH.search(name), 100 - gap
    latest = now if is_past else now + _AHEAD
    start = latest - span - (latest - span - first) % 100
    are_days = 1 <= rising[0] <= 3 and 28 <= rising[-1] <= 31  # as in 24-01-31
    if are_days or (not is_past and start + 100 + span <= now + _FAR_AHEAD):
        return None
    return start if now - 100 < start <= now + 1 and gap >= _LEAST_GAP else None
