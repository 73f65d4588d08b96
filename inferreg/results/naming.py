"""What readers call the model's columns, terms and coefficients, in place of formula syntax."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain, product

from inferreg.data.formula.encoding import Encoding, Factor, Input, Term
from inferreg.data.formula.transforms import basis_width
from inferreg.formatting import short

_BASES = {
    "powers": "power", "orthonormal": "polynomial term", "chebyshev": "polynomial term",
    "bs": "B-spline term", "ns": "spline term", "cr": "cubic spline term", "s": "smooth term",
}  # fmt: skip
_POWERS = {"2": "²", "3": "³"}
_TOKEN = re.compile(
    r"""`(?P<ticked>[^`]+)`|Q\((?P<q>["'])(?P<quoted>.+?)(?P=q)\)|"[^"]*"|'[^']*'"""
    r"|\s*(?:\^|\*\*)\s*(?P<power>[23])(?![\w.])"
    r"|(?P<name>(?<![\w.])[^\W\d][\w.]*+)(?!\()"
)


def _is_balanced(text: str) -> bool:
    return min(accumulate((c == "(") - (c == ")") for c in f" {text}")) == 0


@dataclass(frozen=True)
class Coefficient:
    term: str  # as the formula has it
    columns: frozenset[str]  # the inputs, and the data's columns behind those
    prefix: str  # what it shares with the rest of its term, such as "species: "
    part: str  # such as "Gentoo vs Adelie"
    is_of_levels: bool  # alone, with no number in it
    meaning: frozenset[object]  # the same however the formula orders or spaces its factors

    @property
    def label(self) -> str:
        return self.prefix + self.part


@dataclass(frozen=True, eq=False)
class Naming:
    encoding: Encoding
    labels: Mapping[str, str]  # the user's or the file's, for columns

    @cached_property
    def _derived(self) -> dict[str, str]:
        """Inputs that are made from the data's columns."""
        marking = (item for item in self.encoding.inputs if item.marks)
        found = {i.name: f"{self.labels.get(i.marks, i.marks)} missing" for i in marking}
        for shift in self.encoding.shifts:
            inner = shift.value.args[0] if len(shift.value.args) == 1 else shift.value
            if inner.op != "column" or shift.value.op not in ("column", "log", "sqrt"):
                continue  # it keeps the name that it was typed with
            of = self.labels.get(inner.text) or found.get(inner.text, inner.text)
            of = of if inner is shift.value else f"{shift.value.op}({of})"
            if shift.is_difference:
                periods = "" if shift.steps == 1 else f" over {shift.steps} periods"
                found[shift.name] = f"change in {of}{periods}"
            elif shift.steps > 0:
                periods = "1 period" if shift.steps == 1 else f"{shift.steps} periods"
                found[shift.name] = f"{of} ({periods} earlier)"
        return found

    @cached_property
    def _columns(self) -> set[str]:
        return {*self.encoding.response.node.columns(), *(i.name for i in self.encoding.inputs)}

    @cached_property
    def _calculated(self) -> dict[str, Factor]:
        factors = (self.encoding.response, *self.encoding.factors)
        return {factor.label: factor for factor in factors if factor.label not in self._columns}

    def column(self, name: str) -> str:
        """Of a column, or of anything else that findings take as one predictor."""
        if name in self._calculated and name not in self.labels:
            return self.factor(self._calculated[name])
        return self.labels.get(name) or self._derived.get(name, name)

    def level(self, column: str, value: str) -> str:
        return self.labels.get(f"{column}[{value}]", value)

    def levels(self, factor: Factor) -> list[str]:
        """Also of a flag; and of a number whose two ends are a unit apart and have labels."""
        levels, (column, *others) = factor.levels, factor.node.columns() or [""]
        if factor.node.op == "column" and not (item := self._inputs[column]).marks:
            ends = short(item.low), short(item.high)
            is_named = item.high - item.low == 1 and f"{column}[{ends[1]}]" in self.labels
            levels = ("False", "True") if item.kind == "boolean" else ends if is_named else ()
        return [level if others else self.level(column, level) for level in levels]

    def expression(self, text: str) -> str:
        """As it was typed, with labels for its columns and without its I()."""

        def token(match: re.Match[str]) -> str:
            if match["power"]:
                return _POWERS[match["power"]]
            name = match["ticked"] or match["quoted"] or match["name"]
            return self.column(name) if name in self._columns else name or match[0]

        inner = re.fullmatch(r"I\((.*)\)|\{(.*)\}", text, re.S)
        if inner and _is_balanced(inner[1] or ""):  # unlike that of I(a) - log(b)
            text = inner[1] or inner[2]
        return _TOKEN.sub(token, re.sub(r"\b(?:np|numpy)\.(?=\w+\()", "", text))

    def factor(self, factor: Factor) -> str:
        node = factor.node
        if factor.label in self.labels:
            return self.labels[factor.label]
        if node.op == "column":
            return self.column(node.text)
        while node.op in _BASES and node.args[0].op in _BASES:  # poly() is made of two
            node = node.args[0]
        if node.op in ("C", "scale", *_BASES) and node.args[0].op == "column":
            name = self.column(node.args[0].text)
            if node.op != "scale":
                return name
            return f"{name} ({'centred' if node.learned[1] == 1 else 'standardised'})"
        is_smooth = re.fullmatch(r"s\((.*?)(,\s*(\w+\s*=[^,]*|\d+))*\)", factor.label, re.S)
        return self.expression(is_smooth[1] if is_smooth else factor.label)

    def _names(self, factors: Sequence[Factor]) -> list[str]:
        """In a product, arithmetic needs its brackets."""
        names = []
        for factor in factors:
            op = (factor.node.args[0] if factor.node.op == "C" else factor.node).op
            is_bare = len(factors) > 1 and op != "**" and (op == "is" or not op.isidentifier())
            names.append(f"({self.factor(factor)})" if is_bare else self.factor(factor))
        return names

    @cached_property
    def _inputs(self) -> dict[str, Input]:
        return {item.name: item for item in self.encoding.inputs}

    def _behind(self, name: str) -> set[str]:
        shifts = (shift for shift in self.encoding.shifts if shift.name == name)
        sources = {column for shift in shifts for column in shift.value.columns()}
        if name in self._inputs and self._inputs[name].marks:
            sources.add(self._inputs[name].marks)
        return {name}.union(*map(self._behind, sources))

    def _is_flag(self, factor: Factor) -> bool:
        return factor.node.op == "column" and self._inputs[factor.node.text].kind == "boolean"

    @cached_property
    def terms(self) -> dict[str, str]:
        terms, factors = self.encoding.terms, self.encoding.factors
        return {t.label: " × ".join(self._names([factors[i] for i in t.factors])) for t in terms}

    def _parts(self, factor: Factor, is_reduced: bool) -> list[str]:
        """What tells a factor's columns apart."""
        if factor.node.op in _BASES:
            width = basis_width(factor.node.op, factor.node.numbers)
            return [f"{_BASES[factor.node.op]} {i} of {width}" for i in range(1, width + 1)]
        levels = self.levels(factor)
        if not levels or (factor.levels and not is_reduced):
            return levels or [""]
        if factor.summed:
            return [f"{level} vs the mean of the levels" for level in levels[:-1]]
        return [f"{level} vs {levels[0]}" for level in levels[1:]]

    def _coefficients(self, term: Term) -> list[Coefficient]:
        """In the order of the design's columns: within a product, the first factor is fastest."""
        all_factors, found = self.encoding.factors, []
        inputs = (column for i in term.factors for column in all_factors[i].node.columns())
        columns = frozenset(name for column in inputs for name in self._behind(column))
        for item in term.products:
            factors = [all_factors[i] for i in item.factors]
            names, parts = self._names(factors), map(self._parts, factors, item.reduced)
            is_of_levels = all(self.levels(factor) or self._is_flag(factor) for factor in factors)
            for chosen in product(*reversed(list(parts))):
                pairs = list(zip(names, reversed(chosen), strict=True))
                if len(pairs) == 1 and chosen[0]:
                    prefix, own = f"{names[0]}: ", chosen[0]
                else:
                    prefix, own = "", " × ".join(f"{n}: {part}" if part else n for n, part in pairs)
                meaning = frozenset(zip((f.node for f in factors), reversed(chosen), strict=True))
                found.append(Coefficient(term.label, columns, prefix, own, is_of_levels, meaning))
        return found

    @cached_property
    def coefficients(self) -> dict[str, Coefficient]:
        found = chain.from_iterable(map(self._coefficients, self.encoding.terms))
        return dict(zip(self.encoding.names, found, strict=True))

    def label(self, name: str) -> str:
        """Of a coefficient, a term or a column. Anything else is left as it is."""
        if name in self.coefficients:
            return self.coefficients[name].label
        return self.terms.get(name) or self.column(name)
