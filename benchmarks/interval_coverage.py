"""How often each kind of 95% interval covers its target, by simulation.

    python benchmarks/interval_coverage.py [--studies average wide thin held_out] [--share 1]

`average` takes coverage over terms. A cell is one shape of design and one kind of noise. It has
50 matrices X, with 20 responses drawn on each, and every repeat chooses lambda again, except for
the conformal intervals and the first polyhedral one, which fix it at sqrt(log(p) / n). The exit
status is 1 if a method is more than three standard errors short there under Gaussian noise.

The other studies follow one figure: see one_term.py. A cell misses if it covers under 92% without
a caution in most of its repeats. Their real columns need INFERREG_REFERENCE_DATA.
"""

import argparse
import sys
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import one_term
import pandas as pd
from threadpoolctl import threadpool_limits

import inferreg as ir
from inferreg.inference.selection.full_model import IntervalOptions, debiased_estimates
from inferreg.inference.selection.intervals import DesignCache

DESIGNS, RESPONSES = 50, one_term.RESPONSES
NEW_ROWS = 100
SIGNALS = (1.0, -0.8, 0.6, 0.5, -0.4)


@dataclass(frozen=True)
class Shape:
    n: int
    p: int
    rho: float  # the correlation of neighbouring columns

    @cached_property
    def covariance(self):
        return self.rho ** np.abs(np.arange(self.p)[:, None] - np.arange(self.p))

    def draw(self, rng, rows):
        x = rng.standard_normal((rows, self.p))
        for j in range(1, self.p):
            x[:, j] = self.rho * x[:, j - 1] + np.sqrt(1 - self.rho**2) * x[:, j]
        return x


SHAPES = {
    "tall": Shape(100, 50, 0.5),
    "correlated": Shape(100, 80, 0.9),
    "wide": Shape(100, 300, 0.5),
    "long": Shape(400, 10, 0.5),
}
# Each has variance 1 on average. `driver` is the column of the largest signal.
NOISES = {
    "Gaussian": lambda rng, driver: rng.standard_normal(len(driver)),
    "heavy": lambda rng, driver: rng.standard_t(3, len(driver)) / np.sqrt(3),
    "unequal": lambda rng, driver: rng.standard_normal(len(driver)) * np.abs(driver),
}

LEAST_COVERAGE = {
    "OLS (t)": 0.95,
    "debiased, signals": 0.93,
    "debiased, nulls": 0.93,
    "polyhedral, lambda and sigma given": 0.93,
    "split": 0.93,
    "conformal": 0.93,
    "conformal_scaled": 0.93,
}


def positions(table):
    return np.array([int(term[1:]) - 1 for term in table.index], dtype=int)


def projection(x, mean, columns):
    """The slopes of the true mean on some columns: the target of the selected model."""
    return np.linalg.lstsq(np.column_stack([np.ones(len(x)), x[:, columns]]), mean)[0][1:]


def population_projection(shape, beta, columns):
    """The same over all the rows that might be drawn, which is what a split estimates."""
    covariance = shape.covariance[columns]
    return np.linalg.solve(covariance[:, columns], covariance @ beta)


def ends(table):
    return table["conf_low"].to_numpy(), table["conf_high"].to_numpy()


def intervals(shape, x, y, beta, new_x, new_y, known, seed):
    """For each method: its name, the intervals' two ends, and their targets."""
    (n, p), mean, signal = x.shape, x @ beta, beta != 0
    if p < n:
        yield "MLE (normal)", *ends(ir.mle(X=x, y=y).table()[1:]), beta
        yield "OLS (t)", *ends(ir.ols(X=x, y=y).table()[1:]), beta
        yield "HC3", *ends(ir.ols(X=x, y=y, cov="HC3").table()[1:]), beta

    fit = ir.lasso(X=x, y=y, seed=seed)
    chosen = np.flatnonzero(fit.coef.to_numpy()[1:])
    if 0 < len(chosen) < n - 1:
        refit = ir.ols(X=x[:, chosen], y=y).table()[1:]
        yield "naive refit", *ends(refit), projection(x, mean, chosen)

    # This is infer("debiased"), sharing the work that depends on X alone.
    selection = replace(fit.selection, of_columns=known)
    low, high = ends(
        fit.infer("debiased", cov="classical")
        if selection.full
        else debiased_estimates(selection, IntervalOptions(0.95))
    )
    for name, terms in [("signals", signal), ("nulls", ~signal)]:
        yield f"debiased, {name}", low[terms], high[terms], beta[terms]
    largest = [np.argmax(beta)]
    yield "debiased, largest signal", low[largest], high[largest], beta[largest]

    fixed = ir.lasso(X=x, y=y, lam=np.sqrt(np.log(p) / n), seed=seed)
    for name, table in [
        ("polyhedral, lambda and sigma given", fixed.infer("polyhedral", sigma=1.0)),
        ("polyhedral, both estimated", fit.infer("polyhedral")),
    ]:
        yield name, *ends(table), projection(x, mean, positions(table))
    table = fit.infer("split")
    yield "split", *ends(table), population_projection(shape, beta, positions(table))

    # This is predict_interval, without reading the new rows as a table.
    driver = np.abs(new_x[:, largest[0]])
    noisiest = driver > np.quantile(driver, 0.8)
    for name, scaled in [("conformal", False), ("conformal_scaled", True)]:
        low, high = fixed.conformal.interval(new_x, np.ones(NEW_ROWS), 0.95, scaled)
        yield name, low, high, new_y
        yield f"{name}, noisiest fifth", low[noisiest], high[noisiest], new_y[noisiest]
    # The ideal under Gaussian noise: it knows the true mean square of the same fit's errors.
    intercept, slopes = fixed.coef.iloc[0], fixed.coef.to_numpy()[1:]
    missed = (slopes - beta) @ shape.covariance @ (slopes - beta) + intercept**2
    centre, reach = intercept + new_x @ slopes, 1.96 * np.sqrt(1 + missed)
    yield "oracle for a new row", centre - reach, centre + reach, new_y


def on_one_design(name, design):
    """For each repeat, noise and method: the design, hits, count and median width."""
    shape, rng = SHAPES[name], np.random.default_rng([list(SHAPES).index(name), design])
    x, beta, known, records = shape.draw(rng, shape.n), np.zeros(shape.p), DesignCache(), []
    where = rng.choice(shape.p, len(SIGNALS), replace=False)
    beta[where] = SIGNALS
    for seed in range(RESPONSES):
        new_x = shape.draw(rng, NEW_ROWS)
        for noise, draw in NOISES.items():
            y, new_y = (rows @ beta + draw(rng, rows[:, where[0]]) for rows in (x, new_x))
            found = intervals(shape, x, y, beta, new_x, new_y, known, seed)
            for method, low, high, target in found:
                if len(target):
                    hits = np.sum((low <= target) & (target <= high))
                    records.append(
                        (noise, method, design, hits, len(target), np.median(high - low))
                    )
    return records


def summary(records):
    """Coverage, its standard error across designs, the median width, and the repeats answered."""
    table = pd.DataFrame(records, columns=["design", "hits", "count", "width"])
    sums = table.groupby("design")[["hits", "count"]].sum()
    coverage = sums["hits"].sum() / sums["count"].sum()
    error = (sums["hits"] - coverage * sums["count"]).sem() / sums["count"].mean()
    return coverage, error, table["width"].median(), len(table)


def show(name, records, total):
    shape = SHAPES[name]
    print(f"\n{name}: n = {shape.n}, p = {shape.p}, neighbours correlated {shape.rho}\n")
    print(f"| interval | {' | '.join(NOISES)} | width | answered |\n|---|{'---:|' * 5}")
    for method in dict.fromkeys(method for _, method in records):
        cells = [summary(records[noise, method]) for noise in NOISES]
        shown = " | ".join(f"{100 * cell[0]:.1f} ± {100 * cell[1]:.1f}" for cell in cells)
        answered = min(cell[3] for cell in cells) / total
        print(f"| {method} | {shown} | {cells[0][2]:.2f} | {answered:.1%} |", flush=True)


def shortfalls(records):
    for (noise, method), found in records.items():
        coverage, error = summary(found)[:2]
        if noise == "Gaussian" and coverage + 3 * error < LEAST_COVERAGE.get(method, 0):
            yield f"{method} covers {coverage:.1%}"


def average_study(pool, name, designs):
    records = defaultdict(list)
    for found in pool.map(partial(on_one_design, name), range(designs)):
        for noise, method, *record in found:
            records[noise, method].append(record)
    show(name, records, designs * RESPONSES)
    return [f"{name}: {line}" for line in shortfalls(records)]


def one_batch(setting, batch):
    return list(setting.run(np.random.default_rng([batch, *str(setting).encode()])))


def one_term_study(pool, name, share):
    """A row for each setting; and for each method its coverage, width and share of cautions."""
    repeats, settings = one_term.STUDIES[name]
    batches, rows, misses = range(max(round(share * repeats / RESPONSES), 1)), {}, []
    for setting in settings:
        found = [row for rows in pool.map(partial(one_batch, setting), batches) for row in rows]
        table = pd.DataFrame(found, columns=["method", "low", "high", "target", "cautioned"])
        table = table.eval("covered = low <= target <= high").eval("width = high - low")
        for method, cell in table.groupby("method", sort=False):
            covered, width, cautioned = (
                cell.covered.mean(),
                cell.width.median(),
                cell.cautioned.mean(),
            )
            text = f"{100 * covered:.1f}, {width:.2f}, {100 * cautioned:.0f}"
            if covered < 0.92 and cautioned <= 0.5:
                text = f"**{text}**"
                misses.append(f"{setting} ({method})")
            rows.setdefault(str(setting), {})["table" if method in ("CR1", "HC3") else method] = (
                text
            )
        print(setting, rows[str(setting)], file=sys.stderr, flush=True)
    table = pd.DataFrame(rows).T.fillna("")
    print(
        f"\n{name}: coverage (%), width and cautions (%), over {len(batches) * RESPONSES} repeats\n"
    )
    print(f"| setting | {' | '.join(table)} |\n|---|{'---:|' * table.shape[1]}")
    for setting, cells in table.iterrows():
        print(f"| {setting} | {' | '.join(cells)} |")
    print(f"\nMisses: {'; '.join(misses) or 'none'}", flush=True)


def quietly():
    warnings.simplefilter("ignore", ir.InferregWarning)
    threadpool_limits(1)


def main():
    studies = ["average", *one_term.STUDIES]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--studies", nargs="+", choices=studies, default=studies)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--share", type=float, default=1, help="of the usual repeats")
    options, short = parser.parse_args(), []
    with ProcessPoolExecutor(initializer=quietly) as pool:
        for name in options.studies:
            if name != "average":
                one_term_study(pool, name, options.share)
                continue
            for shape in options.shapes:
                short += average_study(pool, shape, max(round(options.share * DESIGNS), 2))
    sys.exit("\n".join(short) or 0)


if __name__ == "__main__":
    main()
