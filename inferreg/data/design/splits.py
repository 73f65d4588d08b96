"""Pairs of training and test rows, as the folds that give the same pairs."""

from collections.abc import Iterable

import numpy as np

from inferreg.arrays import Array
from inferreg.errors import InferregError
from inferreg.options.declared import GivenFolds


def _are_rows(given: Array, mask: Array) -> bool:
    return np.array_equal(np.sort(given), np.flatnonzero(mask))


def folds_of_splits(splits: Iterable[tuple[Array, Array]], n: int) -> GivenFolds:
    """Either each row is tested once, on all the others; or each run, on all those before it."""
    every, labels = np.arange(n), np.zeros(n, dtype=int)
    pairs = [(every[np.asarray(training)], every[np.asarray(test)]) for training, test in splits]
    for fold, (_, test) in enumerate(pairs, 1):
        labels[test] = fold
    numbered = [(fold, training) for fold, (training, _) in enumerate(pairs, 1)]
    if sum(len(test) for _, test in pairs) == np.count_nonzero(labels):
        if labels.all() and all(_are_rows(rows, labels != fold) for fold, rows in numbered):
            return GivenFolds(labels)
        first = np.flatnonzero(labels == 0)
        if len(first) > 1 and all(_are_rows(rows, labels < fold) for fold, rows in numbered):
            labels[first[: len(first) // 2]] = -1  # the first run of forward folds is two pieces
            return GivenFolds(labels, forward=True)
    raise InferregError(
        "A splitter must test each row once and train on all the others, as KFold and GroupKFold "
        "do; or train on all earlier rows, as TimeSeriesSplit does without a gap. For any other, "
        "search over lam with GridSearchCV."
    )
