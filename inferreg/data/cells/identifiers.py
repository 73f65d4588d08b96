"""Columns that say who a row is about, known by their cells or by their heading."""

import re
from collections.abc import Sequence

from inferreg.data.cells.columns import Column
from inferreg.data.cells.survey import Tally

_SAMPLE = 200  # distinct cells
_FEWEST_PEOPLE = 5  # fewer labels under "customer" are more likely kinds of customer

_SHAPES = {
    "e-mail addresses": r".*[^\s@]@[^\s@]+\.[^\W\d]{2,}.*",
    "phone or account numbers": (
        r"(?=(\D*\d){7})(?!\d{4}[-/ ]+\d\d(\d\d)?$)"  # but not 2019-2020
        r"(?!(\d{4}-\d\d-\d\d|\d\d-\d\d-\d{4})\b)"  # nor a date that is stored as a label
        r"(\+(?!\d{,9}$)\d[-\d ./()]+|\(\d+\)[-\d .]+|0\d{8,}"
        r"|\d{3}-\d{4}(?<!00)|\d{3}\.\d{3}\.\d{4}"
        r"|\d+([- ]\d{2,}){2,}|0\d+[-/ ]\d{5,}|[A-Z]{2}\d\d( ?[A-Z\d]){11,30})"
    ),
    "network addresses": r"(\d{1,3}\.){3}\d{1,3}|([\da-f]{2}[:-]){5}[\da-f]{2}",
    "street addresses": (
        r".*\b\d+\w?,? (\S+ ){1,3}(st(reet)?|r(oa)?d|ave(nue)?|lane|ln|dr(ive)?|way|close|court"
        r"|ct|place|pl|boulevard|blvd|terrace|crescent|grove|gardens)\b.*"
        r"|\S*(straße|strasse|str\.|weg) \d+.*"
        r"|\d+,? (rue|avenue|calle|via) .*"
    ),
}
_PERSON = (
    "patient|person|participant|respondent|subject|employee|staff|worker|customer|client|member"
    "|user|student|pupil|teacher|doctor|physician|surgeon|nurse|clinician|therapist|owner|manager"
    "|agent|sales ?rep|salesperson|driver|author|applicant"
    "|donor|tenant|holder|buyer|seller|player|contact"
    "|emp|cust|child|parent|guest|candidate|supervisor|interviewer|assignee|reviewer"
)
_NUMBER = "id|identifier|uid|no|nr|num|number"
_HEADINGS = {
    "names": (
        rf"(.* )?(first|last|middle|full|given|family|maiden|sur|fore|nick|your|{_PERSON})s? ?name"
        r"|[fl]?name( full| first| last)?|login|nom|prénom|nombre|apellidos?|nome|naam"
        r"|(vor|nach)name|氏名|名前|姓名|이름"
    ),
    "addresses": r"(.* )?(e ?mail|address|addr|adresse|street|住所|地址)( line)?( ?\d)?",
    "phone or account numbers": (
        r"(.* )?((tele|cell)?phone|tel|telefon|mobile|fax|account|acct|(?<!graphics )card|iban"
        r"|ssn|passport|mrn"
        rf"|nhs|social security|national insurance|電話番号)( ?({_NUMBER}))?( ?\d)?"
        rf"|contact (details|info|information|{_NUMBER})"
    ),
    "identifiers": rf"id|(.* )?({_PERSON}|national|ni|tax|insurance|policy) ?({_NUMBER})",
}
_NAME = re.compile(r"[^\W\d_]+([-'’., ]+[^\W\d_]+){0,3}\.?")
# Places and firms are often named after people.
_PLACE = re.compile(
    r"\b(sant?a?|são|st|saint|fort|port|lake|mount|county|city|town|district|neighbou?rhood|school"
    r"|college|university|hospital|firm|company|brand|inc|ltd)\b"
)
# Given names, titles and surnames. Those that are also places, months or words are left out.
_COMMON_NAMES = frozenset(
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
    adams allen anderson baker brown campbell clark davies davis evans fernandez garcia garcía
    gonzalez harris hernandez hughes johnson jones khan kim kumar lee lewis liu lopez martinez
    miller moore müller murphy nguyen patel perez roberts robinson rodriguez rossi sanchez sato
    schmidt sharma silva singh smith suzuki taylor thompson walker wang williams wilson wright zhang
    """.split()  # noqa: SIM905
)


def _words(heading: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", heading).lower()))


def _are_names(cells: Sequence[str]) -> bool:
    """Names such as 'Anna Berg', 'Berg, Anna' or 'Dr Berg', among others that we do not know."""
    names = [cell for cell in cells if _NAME.fullmatch(cell) and not _PLACE.search(_words(cell))]
    known = [words & _COMMON_NAMES for words in (set(_words(name).split()) for name in names)]
    is_varied = len(set().union(*known)) > 1  # unlike the branches of one John Lewis
    return 2 * len(names) > len(cells) and is_varied and 4 * sum(map(bool, known)) >= len(names)


def _by_cells(heading: str, cells: Sequence[str]) -> str:
    for kind, shape in _SHAPES.items():
        found = sum(bool(re.fullmatch(shape, cell, re.IGNORECASE)) for cell in cells)
        if kind == "street addresses" and found < _FEWEST_PEOPLE:  # such as "4 wheel drive"
            continue
        if found > (0.1 if kind == "e-mail addresses" else 0.5) * len(cells):
            return kind
    return "names" if _are_names(cells) and not _PLACE.search(heading) else ""


def _numbers_identify(heading: str, tally: Tally) -> bool:
    """`phone` may also be 0 or 1, `account` a balance, and `staff_number` a count."""
    if re.fullmatch(r".*(id|identifier)", heading):
        return tally.high >= _FEWEST_PEOPLE
    if re.fullmatch(rf".*({_NUMBER})", heading):
        return tally.high >= 1000
    return tally.low >= 100_000 or (tally.high >= 1e6 and not heading.endswith(("account", "card")))


def _mostly(pattern: str, cells: Sequence[str]) -> bool:
    return 2 * sum(bool(re.search(pattern, cell)) for cell in cells) > len(cells)


def _by_heading(heading: str, column: Column, cells: Sequence[str]) -> str:
    """`card` may also be Visa, `name` that of a drug, and `subject` one taught at school."""
    kind = next((kind for kind, form in _HEADINGS.items() if re.fullmatch(form, heading)), "")
    if column.kind == "number":
        return kind if kind and _numbers_identify(heading, column.tally) else ""
    are_many = len(cells) >= _FEWEST_PEOPLE
    if kind == "phone or account numbers":
        return kind if _mostly(r"^(?![<>]|\d+0\D+\d+0$)(\D*\d){4}", cells) else ""
    if kind:
        are_common_nouns = heading == "name" and any(cell[0].islower() for cell in cells)
        are_proper = kind == "names" and not are_common_nouns
        return kind if are_many or are_proper or _mostly(r"\d", cells) else ""
    role = re.fullmatch(rf"(?:.* )?({_PERSON})|.+ by|assigned to", heading)
    if not (role and are_many) or (heading == "subject" and not _mostly(r"\d", cells)):
        return ""
    if _mostly(r"\d", cells):
        return "identifiers"
    if role[1] and _mostly(f"(?i){role[1]}", cells):  # such as "Second Owner"
        return ""
    is_in_full = _mostly(r"^[^\W\d_a-z]\S*,? [^\W\d_a-z]", cells)
    return "names" if is_in_full or (role[1] and len(cells) >= 2 * _FEWEST_PEOPLE) else ""


def identifying(column: Column) -> str:
    """What it holds, such as "e-mail addresses", if that identifies people."""
    tally, is_number = column.tally, column.kind == "number"
    is_whole = is_number and not (tally.low % 1 or tally.high % 1 or tally.total % 1)
    if not (column.kind == "text" or is_whole) or column.seconds:
        return ""
    cells = [cell[:200] for cell in column.examples[:: len(column.examples) // _SAMPLE + 1]]
    # Of numbers, only those that no measurement would be: with a plus sign or a zero in front.
    dialled = [cell for cell in cells if re.match(r"[+(]|0\d", cell)]
    shaped = cells if column.kind == "text" or column.fault else dialled
    is_measured = is_number and tally.low < 1e6
    heading = _words(column.name)
    found = _by_cells(heading, shaped) if 2 * len(shaped) > len(cells) and not is_measured else ""
    return found or _by_heading(heading, column, cells)
