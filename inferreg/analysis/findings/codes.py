"""Numbers that stand for labels or name rows, and yet are fitted as slopes."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from inferreg.analysis.findings.axes import sampled_values
from inferreg.analysis.findings.evidence import MarginalMeans
from inferreg.data.formula.parsing import quote_name
from inferreg.data.formula.rewriting import with_replaced
from inferreg.formatting import listing, percent
from inferreg.inference.diagnostics.dependence import is_named_like_a_code, tamed, words_of
from inferreg.inference.effects.grids import Inputs
from inferreg.notes import Note, Remedy, remark

_ROW_NAMES = {"order", "row", "index", "obs", "case", "record", "serial", "no", "nr", "rownames"}
_MOST_LEVELS = 300  # of a factor that nobody asked for
_FEW = 12  # values
_CLEAR = 0.001  # a p-value, after Bonferroni's correction
_LARGE = 0.1  # of the variation that the model leaves unexplained


@dataclass(frozen=True)
class Code:
    name: str
    reason: str
    is_identifier: bool  # most rows have a value of their own
    is_steady: bool = False  # the response runs one way along it, so its slope is not false

    @property
    def spelling(self) -> str:
        return "" if self.is_identifier else f"C({quote_name(self.name)})"


def _by_name(inputs: Inputs, name: str, distinct: int) -> Code | None:
    unique = distinct > 0.6 * inputs.sample.size
    if is_named_like_a_code(name) or (unique and " ".join(words_of(name)) in _ROW_NAMES):
        kind = "an identifier" if unique else "a code"
        return Code(name, f"'{name}' is named like {kind}", unique)
    return None


def _by_fit(margins: MarginalMeans, name: str, tests: int) -> Code | None:
    """The residuals' own means by value: a lower bound on what labels would explain."""
    x, e, w = margins.inputs.sample.numbers(name), margins.residuals, margins.sample.weights
    is_usual = e == tamed(e)  # or one outlier would stand for its value
    x, e, w = x[is_usual], e[is_usual], w[is_usual]
    fit = margins.evidence.estimates.fit
    values, level = np.unique(x, return_inverse=True)
    k, spare = len(values), len(x) - fit.rank - len(values) + 2
    if spare < k or k < 3 or (k > _FEW and np.mean(np.bincount(level) == 1) > 0.1):
        return None  # many values of which some occur once are a measurement's
    design = margins.inputs.design
    for way in (*design.clusters, *design.groupings):
        # If it is constant within groups, the differences may be those of the groups.
        groups = margins.sample.groups[is_usual, way.position]
        cells = len(np.unique(np.c_[level, groups], axis=0))
        if way.name != name and cells == len(np.unique(groups)):
            return None
    e = e - np.polynomial.Polynomial.fit(x, e, 1, w=np.sqrt(w))(x)  # what an outlier tilted
    weights = np.bincount(level, w)
    means = np.bincount(level, w * e) / weights
    between, total = weights @ means**2, w @ e**2
    within = max(total - between, 1e-300)
    share = (between - (k - 2) * within / spare) / total
    if special.fdtrc(k - 2, spare, between / (k - 2) / (within / spare)) * tests > _CLEAR:
        return None
    line = margins.changes({name: values[[0, -1]]}).values[1] / np.ptp(values)
    sloped = line**2 * (w @ (x - np.average(x, weights=w)) ** 2)
    if share < _LARGE or not between > sloped / 4:
        return None
    heights = line * values + means
    slack = 2 * np.sqrt(within / spare * (1 / weights[1:] + 1 / weights[:-1]))
    steady = bool(np.all(np.sign(line) * np.diff(heights) > -slack))
    reason = f"The {k:,} values of '{name}' fit far better as labels than along a straight line: "
    reason += f"that would explain {percent(share)} of what the model leaves"
    return Code(name, reason, False, steady)


def _whole_numbers(inputs: Inputs) -> dict[str, int]:
    """Those that are fitted as slopes, and how many values each has."""
    time = inputs.design.time
    return {
        name: len(sampled_values(inputs, name))
        for name, factors in inputs.factors.items()
        if inputs.item(name).kind == "number"
        and not (time and time.grouping.name == name)
        and all(f.node.op == "column" and not f.label.startswith("I(") for f in factors)
        and not np.any(inputs.sample.numbers(name) % 1)
    }


def grouping_codes(inputs: Inputs, focus: Collection[str]) -> Iterator[Code]:
    """Those whose name says that they number groups, and which are in one term alone."""
    uses = [name for term in inputs.encoding.terms for name in inputs.encoding.columns_of(term)]
    for name, distinct in _whole_numbers(inputs).items():
        is_control = name not in focus and uses.count(name) == 1 and len(set(uses)) > 1
        if is_control and 2 < distinct <= min(_MOST_LEVELS, inputs.sample.size / 2):
            yield from filter(None, [_by_name(inputs, name, distinct)])


def number_codes(margins: MarginalMeans) -> Iterator[Code]:
    whole = _whole_numbers(margins.inputs)
    for name, distinct in (item for item in whole.items() if item[1] > 2):
        named = _by_name(margins.inputs, name, distinct)
        fitted = _by_fit(margins, name, len(whole))
        if code := (Code(name, fitted.reason, False) if named and fitted else named or fitted):
            yield code


def code_notes(inputs: Inputs, codes: Collection[Code]) -> list[Note]:
    if not codes:
        return []
    origin, labels = inputs.design.origin, [code.spelling for code in codes if code.spelling]
    remedy = f"Write {listing(labels)} in a formula." if labels else "Leave it out."
    if origin.has_formula:
        formula = with_replaced(origin.formula, {code.name: code.spelling for code in codes})
        remedy = f"Use {Remedy('formula', formula)}."
    reasons = [f"{code.reason}." for code in codes]
    more = [f"The like holds for {len(reasons) - 3:,} more."] if len(reasons) > 3 else []
    fitted = "It is" if len(codes) == 1 else "Each is"
    consequence = f"{fitted} fitted as a slope, which means nothing if the numbers are only names."
    return [remark("number_codes", " ".join([*reasons[:3], *more, consequence, remedy]))]
