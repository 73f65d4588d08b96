"""Columns that say who a row is about, known by their cells or by their heading."""

import re
from collections.abc import Sequence

from inferreg.data.cells.columns import Column

_SAMPLE = 200  # distinct cells
_FEWEST_PEOPLE = 5  # fewer labels under "customer" are more likely kinds of customer

_SHAPES = {
    "e-mail addresses": r".*[^\s@]@[^\s@]+\.[^\W\d]{2,}.*",
    "phone or account numbers": (
        r"(?=(\D*\d){7})(?!\d{4}[-/ ]+\d\d(\d\d)?$)"  # but not 2019-2020
        r"(\+\d[-\d ./()]+|\(\d+\)[-\d .]+|0\d{8,}|\d{3}-\d{4}|\d{3}\.\d{3}\.\d{4}"
        r"|\d+([- ]\d{2,}){2,}|0\d+[-/ ]\d{5,}|[A-Z]{2}\d\d( ?[A-Z\d]){11,30})"
    ),
    "network addresses": r"(\d{1,3}\.){3}\d{1,3}|([\da-f]{2}[:-]){5}[\da-f]{2}",
    "street addresses": (
        r".*\b\d+\w?,? (\S+ ){1,3}(st(reet)?|r(oa)?d|ave(nue)?|lane|ln|dr(ive)?|way|close|court"
        r"|ct|place|pl|boulevard|blvd|terrace|crescent)\b.*|\S*(straße|strasse|str\.|weg) \d+.*"
        r"|\d+,? (rue|avenue|calle|via) .*"
    ),
}
_PERSON = (
    "patient|person|participant|respondent|subject|employee|staff|worker|customer|client|member"
    "|user|student|pupil|teacher|doctor|physician|surgeon|nurse|clinician|therapist|owner|manager"
    "|agent|rep|salesperson|driver|author|applicant|donor|tenant|holder|buyer|seller|player|contact"
)
_NUMBER = "id|identifier|uid|no|nr|num|number"
_HEADINGS = {
    "names": (
        rf"(.* )?((first|last|middle|full|given|family|maiden|sur|fore|nick|{_PERSON})s? ?names?)"
        r"|[fl]?name|login|nom|prénom|nombre|apellidos?|nome|naam|(vor|nach)name|氏名|名前|姓名|이름"
    ),
    "addresses": r"(.* )?(e ?mail|address|addr|adresse|street|住所|地址)( line)?( ?\d)?",
    "phone or account numbers": (
        r"(.* )?((tele|cell)?phone|tel|telefon|mobile|fax|account|acct|card|iban|ssn|passport|mrn"
        rf"|nhs|social security|national insurance|電話番号)( ?({_NUMBER}))?( ?\d)?"
    ),
    "identifiers": rf"id|(.* )?({_PERSON}|national|tax|insurance|policy) ?({_NUMBER})",
}
_NAME = re.compile(r"[^\W\d_]+([-'’., ]+[^\W\d_]+){0,3}\.?")
# Common in several languages. Those that are also places, months or words are left out.
_GIVEN_NAMES = frozenset(
    """
    adam ahmed aisha alan alex alexander ali alice amanda amy ana andrea andrew angela ann anna anne
    anthony antonio barbara ben benjamin betty bob brian carl carlos carol catherine charles chen
    chris christopher claire dan daniel dave david deborah donald donna dorothy edward elena
    elizabeth ella emily emma eric eva eve fatima frank fred gary george hannah hans harry heidi
    helen henry hiroshi ian ivan jack jacob james jane jason jean jeff jennifer jessica jim joe john
    jonathan jorge jose josé joseph joshua juan judy julia julie karen kate kenneth kevin laura li
    liam linda lisa lucas lucy luis margaret maria maría marie mark martin mary matthew melissa mia
    michael michelle mike mohamed mohammed muhammad nancy nicole noah olga oliver olivia omar
    patricia patrick paul pedro peter pierre priya rachel rahul raj rebecca richard robert ruth ryan
    sam samuel sandra sara sarah scott sharon sofia sophie stephen steve steven susan thomas tim
    timothy tom wei william yuki mr mrs ms miss dr prof
    """.split()  # noqa: SIM905
)


def _words(heading: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", heading).lower()))


def _are_names(cells: Sequence[str]) -> bool:
    """Names such as 'Anna Berg', 'Berg, Anna' or 'Dr Berg', among others that we do not know."""
    names = [cell for cell in cells if _NAME.fullmatch(cell)]
    firsts = {word for name in names for word in _words(name.rpartition(",")[2]).split()[:1]}
    known = len(firsts & _GIVEN_NAMES)
    return 2 * len(names) > len(cells) and known > 1 and 4 * known >= len(firsts)


def _by_cells(cells: Sequence[str]) -> str:
    for kind, shape in _SHAPES.items():
        found = sum(bool(re.fullmatch(shape, cell, re.IGNORECASE)) for cell in cells)
        if found > (0.1 if kind == "e-mail addresses" else 0.5) * len(cells):
            return kind
    return "names" if _are_names(cells) else ""


def _by_heading(heading: str, column: Column, cells: Sequence[str]) -> str:
    """`phone` may also be yes or no, `account` a balance, and `subject` one taught at school."""
    kind = next((kind for kind, form in _HEADINGS.items() if re.fullmatch(form, heading)), "")
    if column.kind == "number":
        tally = column.tally
        is_whole = not (tally.low % 1 or tally.high % 1 or tally.total % 1) and tally.low >= 0
        is_named = re.fullmatch(rf".*({_NUMBER})", heading) and tally.high >= _FEWEST_PEOPLE
        return kind if is_whole and (is_named or tally.low >= 100_000) else ""
    coded = 2 * sum(bool(re.search(r"\d", cell)) for cell in cells) > len(cells)
    if kind:
        return kind if kind == "names" or coded or len(cells) >= _FEWEST_PEOPLE else ""
    if len(cells) < _FEWEST_PEOPLE or not re.fullmatch(rf"(.* )?({_PERSON})", heading):
        return ""
    in_full = 2 * sum(" " in cell and bool(_NAME.fullmatch(cell)) for cell in cells) > len(cells)
    if coded:
        return "identifiers"
    return "names" if in_full or len(cells) >= 2 * _FEWEST_PEOPLE else ""


def identifying(column: Column) -> str:
    """What it holds, such as "e-mail addresses", if that identifies people."""
    if column.kind not in ("text", "number") or column.seconds:
        return ""
    cells = [cell[:200] for cell in column.examples[:: len(column.examples) // _SAMPLE + 1]]
    # Of numbers, only those that no measurement would be: with a plus sign or a zero in front.
    dialled = [cell for cell in cells if re.match(r"[+(]|0\d", cell)]
    shaped = cells if column.kind == "text" or column.fault else dialled
    is_measured = column.kind == "number" and (column.tally.low % 1 or column.tally.low < 1e6)
    found = _by_cells(shaped) if 2 * len(shaped) > len(cells) and not is_measured else ""
    return found or _by_heading(_words(column.name), column, cells)
