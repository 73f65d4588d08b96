"""The keywords that public functions share, with the types that a caller may give."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

Texts = str | Sequence[str] | None
Read = Mapping[str, Any] | None  # options of `read_table`


class Rows(TypedDict, total=False):
    intercept: bool
    weights: Any
    weight_type: str | None
    where: str | None
    cluster: Any
    time: Any
    seed: int
    read: Read


class Gaps(Rows, total=False):
    missing: str
    min_count: int | None


class Arrays(TypedDict, total=False):
    X: Any
    y: Any


class Errors(Gaps, total=False):
    cov: str | None
    imputations: int


class Linear(Errors, Arrays, total=False):
    strata: Any
    lags: int | None
    solver: str


class Additive(Gaps, Arrays, total=False):
    cov: str | None
    lags: int | None


class Tuning(Gaps, Arrays, total=False):
    lam: float | None
    folds: Any
    rule: str
    unpenalized: Texts


class Path(Tuning, total=False):
    lambdas: Any
    penalty_factor: Any


class Ridge(Path, total=False):
    standardize: bool
    solver: str


class Lasso(Path, total=False):
    standardize: bool
    relax: bool


class Compared(Gaps, Arrays, total=False):
    models: Sequence[str] | None
    folds: Any
    test: Any
    unseen: str | None
    thorough: bool


class Audited(Rows, Arrays, total=False):
    variance: str | None
    method: str
    df: str
    cov: str | None
    lags: int | None
    focus: Texts
    level: float
    noise: str | None


class Reported(Linear, Ridge, Lasso, Compared, Audited, total=False):
    purpose: str | None
    labels: Mapping[str, str] | None
    l1_ratio: Any
    groups: Any
    max_size: int | None
    candidates: Texts
    hypothesis: Texts
    derive: Texts
    against: str | None
    repeats: int | None
    intervals: str | None
    title: str | None
    sections: Texts
    show_rows: bool
