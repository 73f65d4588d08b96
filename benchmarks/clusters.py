"""What CR2 costs beside CR1, and what all pairwise contrasts cost beside their fit.

    python benchmarks/clusters.py [WORK ...]

The two sides of a ratio take turns in one process, on a table in memory, and the best time of each
is kept. Rows come in random order. Prints a Markdown table.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

import inferreg as ir

LEVELS = 100
REPEAT_SECONDS, MOST_RUNS = 10, 7


def simulate(rows: int, clusters: int, predictors: int) -> pd.DataFrame:
    """The predictors and the noise each have a part that a cluster shares. Sizes vary."""
    rng = np.random.default_rng(0)
    g = rng.permutation(np.r_[np.arange(clusters), rng.integers(clusters, size=rows - clusters)])
    own, shared = (rng.standard_normal((n, predictors + 1)) for n in (rows, clusters))
    values, level = own + shared[g] / 2, rng.integers(LEVELS, size=rows)
    table = pd.DataFrame(values[:, 1:]).add_prefix("x")
    arm = pd.Categorical.from_codes(level, [f"a{j:02}" for j in range(LEVELS)])
    return table.assign(g=g, arm=arm, y=values.sum(axis=1) + level / LEVELS)


def timed(task: Callable[[], object]) -> tuple[float, object]:
    start = time.perf_counter()
    found = task()
    return time.perf_counter() - start, found


def errors(cov: str | None, terms: str, data: pd.DataFrame) -> tuple[float, float]:
    """With no `cov`, more than 5,000 clusters get CR1 unless a few of them decide a term."""
    ours, _ = timed(lambda: ir.ols(f"y ~ {terms}", data, cluster="g", cov=cov).table())
    return ours, timed(lambda: ir.ols(f"y ~ {terms}", data, cluster="g", cov="CR1").table())[0]


def pairs(is_mixed: bool, terms: str, data: pd.DataFrame) -> tuple[float, float]:
    """Each pair has its own df, and Tukey's p-value and interval. The fit includes its table."""

    def fitted() -> ir.LinearFit | ir.MixedFit:
        formula = f"y ~ arm + {terms}"
        if is_mixed:
            fit = ir.mixed(f"{formula} + (1 | g)", data)
        else:
            fit = ir.ols(formula, data, cluster="g")
        fit.table()
        return fit

    seconds, fit = timed(fitted)
    level = np.random.default_rng().uniform(0.9, 0.99)  # so that no critical value is remembered
    return timed(lambda: fit.contrasts("arm", level=level))[0], seconds


@dataclass(frozen=True)
class Work:
    measure: Callable[[str, pd.DataFrame], tuple[float, float]]
    rows: int
    clusters: int
    predictors: int
    beside: str
    target: float  # the most that the ratio may be


WORKS = {
    "large-5": Work(partial(errors, None), 1_000_000, 1_000, 5, "CR1", 2),
    "large-10": Work(partial(errors, None), 1_000_000, 1_000, 10, "CR1", 2),
    "small-default": Work(partial(errors, None), 1_000_000, 100_000, 10, "CR1", 2),
    "small-5": Work(partial(errors, "CR2"), 1_000_000, 100_000, 5, "CR1", 2),
    "small-10": Work(partial(errors, "CR2"), 1_000_000, 100_000, 10, "CR1", 2),
    "pairs-cr2-5000": Work(partial(pairs, False), 5_000, 50, 2, "the fit", 3),
    "pairs-cr2-100000": Work(partial(pairs, False), 100_000, 1_000, 2, "the fit", 3),
    "pairs-mixed-5000": Work(partial(pairs, True), 5_000, 50, 2, "the fit", 3),
    "pairs-mixed-100000": Work(partial(pairs, True), 100_000, 1_000, 2, "the fit", 3),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("works", nargs="*", default=list(WORKS), help=", ".join(WORKS))
    given = parser.parse_args()
    if unknown := set(given.works) - set(WORKS):
        parser.error(f"unknown work: {', '.join(sorted(unknown))}")
    warnings.simplefilter("ignore")
    print("| work | rows | clusters | seconds | beside | its seconds | ratio | target | |")
    print("|---|--:|--:|--:|---|--:|--:|--:|---|")
    for name in given.works:
        work, times = WORKS[name], []
        data = simulate(work.rows, work.clusters, work.predictors)
        terms = " + ".join(data.columns[: work.predictors])
        while np.sum(times) < REPEAT_SECONDS and len(times) < MOST_RUNS:
            times.append(work.measure(terms, data))
        ours, other = np.min(times, axis=0)
        verdict = "met" if ours <= work.target * other else "**missed**"
        sizes = f"{work.rows:,} | {work.clusters:,}"
        figures = f"{ours:.3g} | {work.beside} | {other:.3g} | {ours / other:.3g} | {work.target}"
        print(f"| {name} | {sizes} | {figures} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
