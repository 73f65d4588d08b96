"""The settings of interval_coverage.py in which one figure's interval is what matters.

A setting is a generator. For each repeat and method it yields the method's name, the interval's
ends, its target, and whether the call gave a caution.
"""

import os
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal

import inferreg as ir
from inferreg.inference.selection.full_model import (
    IntervalOptions,
    debiased_table,
    double_selection_table,
)
from inferreg.inference.selection.intervals import DesignCache

EFFECT = 0.5
RESPONSES = 20  # on each wide design
ABOUT_HELD_OUT = {"heavy_tailed_losses", "training_variation_left_out", "folds_too_small"}
REFERENCE = os.environ.get("INFERREG_REFERENCE_DATA")


def standardized(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


def cautions(notes):
    return {note.code for note in notes if note.severity == "caution"}


def ends(table, term):
    return table.loc[term, "conf_low"], table.loc[term, "conf_high"]


@cache
def real_columns(name):
    """At most the 1,000 that vary most."""
    x = pd.read_csv(Path(REFERENCE, "data", f"{name}.csv")).drop(columns="y")
    return standardized(x[x.std().nlargest(1000).index].to_numpy())


@dataclass(frozen=True)
class Wide:
    """A treatment among more columns than rows."""

    columns: str
    treatment: str
    dense: bool = False

    def __str__(self):
        return f"{self.columns}{', dense' if self.dense else ''}: {self.treatment}"

    def design(self, rng):
        """The columns, the treatment first; the mean; each row's noise; and any clusters."""
        if self.columns == "simulated":  # neighbours are correlated 0.5
            x = standardized(signal.lfilter([1], [1, -0.5], rng.standard_normal((120, 200))))
        else:
            x = real_columns(self.columns)
        n, p = x.shape

        def index():
            return standardized(x[:, rng.choice(p, 60 if self.dense else 10, False)].sum(axis=1))

        drivers, scales, clusters = index(), np.ones(n), None
        if self.treatment == "randomised":
            d = rng.permutation(n) < n // 2
        elif self.treatment == "few noisy rows":
            d = rng.permutation(n) < round(n / 8)
            scales[d] = 3
        elif self.treatment == "by cluster":
            clusters = rng.permutation(n) % 20
            d = clusters < 10
        else:
            predictable = drivers if self.treatment == "confounded" else index()
            d = np.sqrt(0.8) * predictable + np.sqrt(0.2) * rng.standard_normal(n)
        return np.column_stack([d, x]), EFFECT * d + 2 * drivers, scales, clusters

    def run(self, rng):
        (x, mean, scales, clusters), known = self.design(rng), DesignCache()
        for _ in range(RESPONSES):
            noise = scales * rng.standard_normal(len(x))
            if clusters is not None:
                noise = (noise + rng.standard_normal(20)[clusters]) / np.sqrt(2)
            # These are the calls behind infer(), sharing the work that depends on X alone.
            fit = ir.lasso(X=x, y=mean + noise, cluster=clusters)
            selection = replace(fit.selection, of_columns=known)
            for method, (table, notes) in {
                "debiased": debiased_table(selection, IntervalOptions(0.95, focus=[0]), alone=True),
                "double selection": double_selection_table(
                    selection, IntervalOptions(0.95, focus=[0])
                ),
            }.items():
                yield method, *ends(table, "x1"), EFFECT, bool(cautions(notes))


@dataclass(frozen=True)
class Thin:
    """Least squares, where few rows or clusters may decide the term."""

    name: str
    treated: int = 0  # of 40 clusters

    def __str__(self):
        return self.name

    def data(self, rng):
        if self.treated:
            g = np.arange(400) // 10
            x, noise = g < self.treated, rng.standard_normal(400) + rng.standard_normal(40)[g]
            return pd.DataFrame({"x": x * 1.0, "g": g, "y": EFFECT * x + noise / np.sqrt(2)})
        if "treated" in self.name:
            x = (np.arange(200) < 5) * 1.0
            scales = 1 + 2 * x
        else:
            x = rng.lognormal(size=60) if "lognormal" in self.name else rng.standard_normal(60)
            scales = np.abs(x)
        return pd.DataFrame({"x": x, "y": EFFECT * x + scales * rng.standard_normal(len(x))})

    def run(self, rng):
        options = {"cluster": "g"} if self.treated else {}
        for seed in range(RESPONSES):
            data = self.data(rng)
            own = "CR1" if self.treated else "HC3"
            fit = ir.ols("y ~ x", data, cov=own, **options)
            yield own, *ends(fit.table(), "x"), EFFECT, bool(cautions(fit.notes))
            table = fit.bootstrap("x", seed=seed)
            yield "bootstrap", *ends(table, "x"), EFFECT, bool(table.attrs["notes"])


@dataclass(frozen=True)
class HeldOut:
    """The true RMSE, on new rows, of the model that was fitted to all the rows."""

    n: int
    p: int
    kind: str = "sparse"

    def __str__(self):
        return f"{self.n} rows, {self.p} columns, {self.kind}"

    def run(self, rng):
        n, p, is_real = self.n, self.p, self.kind == "eyedata"
        beta = np.full(p, 0.3) if self.kind == "dense" else np.r_[1, -0.8, 0.6, np.zeros(p - 3)]
        population = real_columns("eyedata")[:, :p] if is_real else None
        covariance = np.cov(population.T, ddof=0) if is_real else np.eye(p)
        for _ in range(RESPONSES):
            x = rng.choice(population, n) if is_real else rng.standard_normal((n, p))
            noise = rng.standard_normal(n)
            if self.kind == "lognormal noise":
                noise = (np.exp(noise) - np.exp(0.5)) / np.sqrt(np.e * (np.e - 1))
            y, models = x @ beta + noise, ["ols", "lasso"] if p < n else ["lasso"]
            result, truth = ir.compare(X=x, y=y, models=models), {}
            table, warned = result.table(), bool(cautions(result.notes) & ABOUT_HELD_OUT)
            for model in models:
                intercept, *slopes = getattr(ir, model)(X=x, y=y).coef
                miss = slopes - beta
                truth[model] = np.sqrt(1 + intercept**2 + miss @ covariance @ miss)
                rmse, margin = table.loc[model, "rmse"], 1.96 * table.loc[model, "std_error"]
                yield model, rmse - margin, rmse + margin, truth[model], warned
            if result.best in models and len(models) == 2:
                (other,) = set(models) - {result.best}
                gap, error = table.loc[other, ["difference", "difference_std_error"]]
                real = truth[other] - truth[result.best]
                yield "their gap", gap - 1.96 * error, gap + 1.96 * error, real, warned


TREATMENTS = ("randomised", "few noisy rows", "by cluster", "predictable", "confounded")
SOURCES = ("simulated", "eyedata", "riboflavin") if REFERENCE else ("simulated",)
# For each study: its repeats, and its settings.
STUDIES = {
    "wide": (
        200,
        [
            Wide(source, treatment, dense)
            for source in SOURCES
            for dense in (False, True)
            for treatment in (TREATMENTS[1::3] if dense else TREATMENTS)
        ],
    ),
    "thin": (
        1000,
        [
            *(Thin(f"{treated} treated clusters of 40", treated) for treated in (2, 4, 8, 20)),
            Thin("5 treated rows of 200"),
            Thin("lognormal x, 60 rows"),
            Thin("normal x, 60 rows"),
        ],
    ),
    "held_out": (
        400,
        [
            HeldOut(100, 5),
            HeldOut(60, 30),
            HeldOut(40, 20),
            HeldOut(40, 20, "dense"),
            HeldOut(60, 150),
            *([HeldOut(60, 20, "eyedata")] if REFERENCE else []),
            HeldOut(100, 5, "lognormal noise"),
        ],
    ),
}
