"""Simulated data, and small conveniences shared by the tests."""

import numpy as np


def ar_design(rng, n, p, rho=0.5):
    """Standard normal columns whose correlation is rho to the power of their distance."""
    x = rng.standard_normal((n, p))
    for j in range(1, p):
        x[:, j] = rho * x[:, j - 1] + np.sqrt(1 - rho**2) * x[:, j]
    return x


def codes(result):
    return {note.code for note in result.notes}


def message(result, code):
    return " ".join(note.message for note in result.notes if note.code == code)
