"""Other tools' names for our options."""

from collections.abc import Iterable

from inferreg.errors import InferregError
from inferreg.options.remedies import Remedy

# Each with the options that it may stand for, and what they are.
_OURS = {
    "alpha": {
        "lam": "the penalty, as in scikit-learn",
        "l1_ratio": "the mix, as in glmnet",
        "level": "the confidence level, which is 1 - alpha",
    },
    "alphas": {"lambdas": ""},
    "cv": {"folds": ""},
    "nfolds": {"folds": ""},
    "foldid": {"folds": ""},
    "random_state": {"seed": ""},
    "sample_weight": {"weights": ""},
}


class ForeignKeyword(InferregError, TypeError):
    """A mistake in the request, and what Python raises for a keyword that does not exist."""


def refuse_foreign(given: Iterable[str]) -> None:
    for name in (name for name in given if name in _OURS):
        ours = (f"{Remedy(own)}{what and f' for {what}'}" for own, what in _OURS[name].items())
        raise ForeignKeyword(f"There is no {Remedy(name)} here. Use {'; or '.join(ours)}.")
