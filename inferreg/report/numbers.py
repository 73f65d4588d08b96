"""Numbers for tables: rounded for the reader, and in full for a spreadsheet."""

import math

from inferreg import formatting


class Number(str):
    value: float

    def __new__(cls, text: str, value: float | None) -> "Number":
        number = super().__new__(cls, text)
        number.value = math.nan if value is None else float(value)
        return number


def figure(value: float | None, digits: int = 4) -> Number:
    return Number(formatting.figure(value, digits), value)


def to_precision(value: float, uncertainty: float) -> Number:
    return Number(formatting.to_precision(value, uncertainty), value)


def rounded_alike(error: float, *values: float) -> list[Number]:
    return [to_precision(value, error) for value in values]


def p_value(value: float) -> Number:
    return Number(formatting.p_value(value), value)


def percent(share: float, places: int = 0) -> Number:
    return Number(formatting.percent(share, places), share)


def whole(n: int) -> Number:
    return Number(f"{n:,}", n)


def tiny(value: float) -> Number:
    if 0 < value < math.inf:
        return Number(f"{value:.0e}", value)
    return Number("0", 0) if value == 0 else Number(formatting.MISSING, None)
