"""Tests of coefficients, and smooth functions of them."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from inferreg.arrays import Array, root, row_squares
from inferreg.data.design import Block
from inferreg.data.expression import SMOOTH, Node, evaluate
from inferreg.data.syntax import Token, parse_expression, tokenize
from inferreg.errors import InferregError, suggestion
from inferreg.formatting import quoted
from inferreg.inference.regression import Regression
from inferreg.inference.scores import Whitened
from inferreg.inference.tables import estimates_table, f_test_p

_STEP = 1e-150  # complex-step differentiation has no cancellation, so any tiny step is exact


@dataclass(frozen=True)
class Wald:
    """An F test. For the MLE, `df_den` is infinite and F times `df_num` is chi-squared."""

    statistic: float
    df_num: int
    df_den: float
    p_value: float
    sum_sq: float


def wald(regression: Regression, values: Array, t: Array) -> Wald:
    """That the contrasts `t`, estimated as `values`, are all zero. NaN if no test exists."""
    q, covariance = len(t), regression.covariance
    if not q:
        return Wald(np.nan, 0, covariance.df, np.nan, 0.0)
    basis, triangle = np.linalg.qr(t.T)  # so that the covariance's rank is judged free of units
    values = np.linalg.solve(triangle.T[::-1, ::-1], values[::-1])[::-1]
    matrix, df, sum_sq = covariance.matrix(basis.T), covariance.df, float(values @ values)
    too_few = covariance.kind.startswith("CR") and q >= min(
        w.size for w in regression.design.clusters
    )
    if (
        too_few
        or np.isnan(matrix).any()
        or np.linalg.eigvalsh(matrix)[0] <= 1e-11 * np.trace(matrix)
    ):
        return Wald(np.nan, q, df, np.nan, sum_sq)
    statistic = float(values @ np.linalg.solve(matrix, values)) / q
    if covariance.satterthwaite and not regression.is_mle:
        hotelling = covariance.satterthwaite.of(basis.T)
        df = hotelling - q + 1 if hotelling > q - 1 else np.nan
        statistic *= df / hotelling
    return Wald(statistic, q, df, f_test_p(statistic, q, df), sum_sq)


def overall_test(regression: Regression) -> Wald:
    """Against the mean alone; or against zero, if the model does not span a constant."""
    fit = regression.fit
    t = np.eye(fit.rank)
    if regression.design.encoding.intercept:
        t = t[1:]
    elif fit.spans_constant:
        constant = regression.design.total(lambda b: np.sqrt(b.weights) @ Whitened.of(fit, b).u)
        t = np.linalg.qr(constant[:, None], mode="complete")[0][:, 1:].T
    return wald(regression, t @ fit.effects, t)


def term_columns(regression: Regression) -> list[Array]:
    """For each term of the formula, its positions among the estimated coefficients."""
    kept = regression.fit.kept
    return [
        np.flatnonzero((kept > span.start) & (kept <= span.stop))
        for span in regression.design.encoding.spans
    ]


def anova(regression: Regression) -> pd.DataFrame:
    """Type II: each term after all others except those that contain it, as in car's Anova."""
    terms, columns = regression.design.encoding.terms, term_columns(regression)
    interactions = [
        (set(term.factors), at)
        for term, at in zip(terms, columns, strict=True)
        if len(term.factors) > 1
    ]
    tests = []
    for term, own in zip(terms, columns, strict=True):
        values, t = regression.coef[own], regression.loadings[own]
        higher = [j for factors, at in interactions if factors > set(term.factors) for j in at]
        if higher:
            both = regression.covariance.matrix(regression.loadings[np.r_[higher, own]])
            if not np.all(both.diagonal() > 0):
                both = np.inner(*[regression.loadings[np.r_[higher, own]]] * 2)
            m, scale = len(higher), np.sqrt(both.diagonal()[: len(higher)])[:, None]
            slopes = (
                np.linalg.lstsq(both[:m, :m] / scale / scale.T, both[:m, m:] / scale)[0] / scale
            )
            values = values - slopes.T @ regression.coef[higher]
            t = t - slopes.T @ regression.loadings[higher]
        tests.append(wald(regression, values, t))
    return pd.DataFrame(
        [(w.sum_sq, w.df_num, w.statistic, w.df_den, w.p_value) for w in tests],
        pd.Index([term.label for term in terms], name="term"),
        ["sum_sq", "df", "statistic", "df_resid", "p_value"],
    )


def _rows_and_response(block: Block) -> bytes:
    return np.column_stack([block.y, block.weights]).tobytes()


def likelihood_ratio(larger: Regression, smaller: Regression) -> pd.DataFrame:
    def fingerprint(regression: Regression) -> bytes:
        digest = hashlib.sha256()
        for part in regression.design.map(_rows_and_response):
            digest.update(part)
        return digest.digest()

    big, small = larger.fit, smaller.fit
    if big.n != small.n or fingerprint(larger) != fingerprint(smaller):
        raise InferregError(
            f"The two fits are on different rows, responses or weights ({big.n:,} and {small.n:,} "
            "rows), so their likelihoods cannot be compared. Drop incomplete rows before fitting."
        )
    if {larger.choice.kind, smaller.choice.kind} != {"classical"}:
        raise InferregError("A likelihood ratio assumes classical errors. Use test() or anova().")
    if small.rank >= big.rank:
        raise InferregError("Call likelihood_ratio on the larger fit, and pass the smaller one.")
    # Nested: the larger model reproduces each of the smaller one's columns, on a sample of rows.
    outer, inner = (
        Whitened.of(r.fit, r.design.sample(10 * big.rank + 2000, 0)[0]).u for r in (larger, smaller)
    )
    if np.abs(inner - outer @ np.linalg.lstsq(outer, inner)[0]).max() > 1e-6 * np.abs(inner).max():
        extra = [name for name in smaller.names if name not in larger.names]
        raise InferregError(
            f"The fits are not nested: the larger one lacks {quoted(extra) or 'a term'}."
        )
    statistic, df = 2 * (larger.log_likelihood - smaller.log_likelihood), big.rank - small.rank
    f = (small.rss / big.rss - 1) * big.df_resid / df if big.rss else np.nan
    row = {"statistic": statistic, "df": df, "p_value": special.chdtrc(df, max(statistic, 0))}
    row["p_exact"] = f_test_p(max(f, 0), df, big.df_resid)
    return pd.DataFrame([row], pd.Index(["likelihood ratio"], name="term"))


class _Point:
    """Values of the coefficients and sigma, for `evaluate`."""

    def __init__(self, regression: Regression) -> None:
        self.values = dict(zip(regression.names, regression.coef, strict=True))
        self.has_sigma = "sigma" not in self.values
        self.values.setdefault("sigma", np.sqrt(regression.covariance.variance))
        self.aliased = [
            regression.design.encoding.coefficient_names[j] for j in regression.fit.aliased
        ]
        self.nudged = ""

    def numbers(self, name: str) -> Any:
        return self.values[name] + 1j * _STEP if name == self.nudged else self.values[name]

    def find(self, name: str, required: bool) -> str | None:
        if name in self.aliased:
            raise InferregError(f"'{name}' is aliased, so it has no coefficient of its own.")
        if name in self.values or not required:
            return name if name in self.values else None
        raise InferregError(f"The fit has no term '{name}'.{suggestion(name, self.values)}")

    def tokens(self, text: Any) -> list[Token]:
        """Terms such as g[T.b] or log(x) are taken whole, with or without backticks."""
        if not isinstance(text, str):
            raise InferregError(f"Expected text such as 'a = b' or 'a / b', not {text!r}.")
        names = sorted([*self.values, *self.aliased], key=len, reverse=True)
        known = (
            "|".join(re.escape(name) for name in names if name in text and not name.isdigit())
            or "$^"
        )
        tokens = []
        for i, piece in enumerate(
            re.split(rf"(`(?:{known})`|(?<![\w.`])(?:{known})(?![\w.\[:(]))", text)
        ):
            name = piece if piece in names else piece[1:-1]
            tokens += [Token("quoted", f"`{name}`", 0, 0)] if i % 2 else tokenize(piece)
        return tokens

    def linearised(self, node: Node, label: str) -> tuple[float, Array]:
        """The value, and the gradient over the coefficients and then sigma."""
        if any(part.op not in (*SMOOTH, "column", "number") for part in node.walk()):
            raise InferregError(f"'{label}' is not smooth, so the delta method does not apply.")
        used, gradient = node.columns(), np.zeros(len(self.values) + (not self.has_sigma))
        for j, name in enumerate(self.values):
            self.nudged = name
            gradient[j] = evaluate(node, self).imag / _STEP if name in used else 0
        self.nudged = ""
        value = float(evaluate(node, self))
        if not np.isfinite([value, *gradient]).all():
            raise InferregError(f"'{label}' is not defined at the estimates.")
        return value, gradient


def derive(regression: Regression, expressions: Sequence[str], level: float) -> pd.DataFrame:
    """The function of the estimates, by the MLE's invariance; its error, by the delta method."""
    point, covariance = _Point(regression), regression.covariance
    nodes = [parse_expression(point.tokens(text), text, point.find) for text in expressions]
    values, gradients = map(np.array, zip(*map(point.linearised, nodes, expressions), strict=True))
    if gradients[:, -1].any() and covariance.kind != "classical":
        raise InferregError(
            "An error for sigma assumes equal, Gaussian noise: use cov='classical'."
        )
    t = gradients[:, :-1] @ regression.loadings
    rows = regression.fit.n if regression.is_mle else regression.fit.df_resid
    variances = covariance.variances(t) + gradients[:, -1] ** 2 * covariance.variance / (2 * rows)
    return estimates_table(expressions, values, root(variances), covariance.degrees(t), level)


def _degree(node: Node) -> int:
    """0 for a constant, 1 for a linear expression, and more for any other."""
    degrees = [_degree(arg) for arg in node.args]
    if node.op in ("+", "-", "negative"):
        return max(degrees)
    if node.op == "*" or (node.op == "/" and not degrees[1]):
        return sum(degrees)
    return 1 if node.op == "column" else 2 * any(degrees)


def _split(tokens: Sequence[Token], *marks: str) -> list[list[Token]]:
    pieces: list[list[Token]] = [[]]
    for token in tokens:
        if token.text in marks:
            pieces.append([])
        else:
            pieces[-1].append(token)
    return pieces


def linear_test(regression: Regression, hypotheses: Sequence[str], level: float) -> pd.DataFrame:
    point, nodes = _Point(regression), []
    for text in hypotheses:
        for equation in _split(point.tokens(text), ",", ";"):
            sides = [
                parse_expression(side, text, point.find) for side in _split(equation, "=", "==")
            ]
            nodes += [Node("-", pair) for pair in zip(sides, sides[1:], strict=False)] or sides
    label = ", ".join(hypotheses)
    if not nodes or any(_degree(node) != 1 for node in nodes):
        raise InferregError(
            f"'{label}' is not a linear hypothesis. For a ratio or product, use derive()."
        )
    values, gradients = map(
        np.array, zip(*(point.linearised(n, label) for n in nodes), strict=True)
    )
    t = gradients[:, :-1] @ regression.loadings
    unit = gradients / np.sqrt(row_squares(gradients) + 1e-300)[:, None]
    if gradients[:, -1].any() or np.linalg.matrix_rank(unit) < len(nodes):
        raise InferregError(f"'{label}' must be independent restrictions on the coefficients.")
    if len(nodes) == 1:
        return regression.contrast_table([label], values, t, level).assign(restrictions=1)
    return joint_table(label, wald(regression, values, t))


def joint_table(label: str, joint: Wald) -> pd.DataFrame:
    return estimates_table([label], [np.nan]).assign(
        statistic=joint.statistic, df=joint.df_den, p_value=joint.p_value, restrictions=joint.df_num
    )
