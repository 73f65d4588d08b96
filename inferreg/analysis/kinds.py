"""The types that the steps of an analysis pass between them."""

from collections.abc import Sequence
from typing import TypeVar

from inferreg.models.base import Fitted
from inferreg.models.linear import LeastSquaresModel
from inferreg.models.wald import WaldModel
from inferreg.notes import Note

T = TypeVar("T")
Noted = tuple[T, Sequence[Note]]
Fits = dict[str, Fitted]
Ols = LeastSquaresModel | None
Tested = WaldModel | None  # the fit that the findings come from
