"""Coverage of the intervals that a report states, with no option given and the choice included.

    python benchmarks/default_coverage.py [REPEATS [PART OF A SETTING'S NAME]]

It prints the table of docs/coverage.md. In every setting the true coefficient of d is zero.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import signal

import inferreg as ir
from inferreg.analysis.choosing import choose
from inferreg.models.dataset import Dataset
from inferreg.options.declared import split


def series(rng, n, rho):
    return signal.lfilter([1], [1, -rho], rng.normal(size=n + 100))[100:] * np.sqrt(1 - rho**2)


def rows(n, treated, spread):
    def draw(rng):
        d = 1.0 * (np.arange(n) < treated)
        y = rng.normal(size=n) * np.where(d, spread, 1)
        return "y ~ d + x", pd.DataFrame({"y": y, "d": d, "x": rng.normal(size=n)}), {}

    return draw


def skewed(rng):
    d = rng.lognormal(size=60)
    y = rng.normal(size=60) * np.sqrt(d)
    return "y ~ d", pd.DataFrame({"y": y, "d": d}), {}


def clusters(groups, treated, size, icc, formula="y ~ d + x", **options):
    def draw(rng):
        g = np.repeat(np.arange(groups), rng.integers(size // 2, size * 3 // 2 + 1, groups))
        y = rng.normal(size=groups)[g] * icc**0.5 + rng.normal(size=len(g)) * (1 - icc) ** 0.5
        frame = {"y": y, "d": 1.0 * (g < treated), "x": rng.normal(size=len(g)), "school": g}
        return formula, pd.DataFrame(frame), options

    return draw


def two_way(rng):
    a, b = np.divmod(np.arange(200), 8)
    d, y = (rng.normal(size=25)[a] + rng.normal(size=8)[b] + rng.normal(size=200) for _ in "dy")
    return "y ~ d", pd.DataFrame({"y": y, "d": d, "a": a, "b": b}), {"cluster": ["a", "b"]}


def panel(rho):
    def draw(rng):
        unit, period = np.divmod(np.arange(300), 10)
        y = np.concatenate([series(rng, 10, rho) for _ in range(30)])
        frame = {"y": y, "d": 1.0 * (unit < 10) * (period > 4), "unit": unit, "period": period}
        return "y ~ d | unit + period", pd.DataFrame(frame).sample(frac=1, random_state=0), {}

    return draw


def in_time(n, rho, is_trend=False, **options):
    def draw(rng):
        d = np.arange(n) / n if is_trend else series(rng, n, rho)
        frame = pd.DataFrame({"y": series(rng, n, rho), "d": d, "t": np.arange(n)})
        return "y ~ d", frame, {"time": "t"} | options

    return draw


def late_step(rng):
    frame = pd.DataFrame({"y": series(rng, 120, 0.7), "t": np.arange(120)})
    return "y ~ d", frame.eval("d = 1 * (t >= 105)"), {"time": "t"}


def rare_level(of_groups):
    def draw(rng):
        g = np.repeat(np.arange(30), 6)
        d = 1.0 * ((g < 3) if of_groups else rng.permutation(180) < 5)
        levels, noise = rng.normal(size=30)[g], rng.normal(size=180)
        y = levels * (1 + 3 * d) + noise if of_groups else levels + noise * (1 + 4 * d)
        return "y ~ d + (1 | g)", pd.DataFrame({"y": y, "d": d, "g": g}), {}

    return draw


def imputed(rng):
    g = np.repeat(np.arange(30), 12)
    x = 0.8 * rng.normal(size=30)[g] + 0.6 * rng.normal(size=360)
    d = 0.5 * x + rng.normal(size=30)[g]
    y = x + 1.5 * rng.normal(size=30)[g] + rng.normal(size=360)
    x[rng.random(360) < 1 / (1 + np.exp(0.5 - 0.5 * y))] = np.nan
    options = {"cluster": "g", "missing": "multiple", "imputations": 10}
    return "y ~ d + x", pd.DataFrame({"y": y, "d": d, "x": x, "g": g}), options


def stated(draw):
    """The row of d in `Analysis.table()`, without the report's other work."""

    def run(rng):
        formula, data, options = draw(rng)
        request, settings = split({"formula": formula, "data": data, "focus": "d", **options})
        chosen = choose(request, Dataset.of(request, settings), settings)[0]
        fit = ir.mixed if "(1 |" in formula else ir.ols
        usual = {"cov": "CR1"} if "cluster" in options else {}
        return chosen.fit.table().loc["d"], fit(formula, data, **options, **usual).table().loc["d"]

    return run


def two_waves(rng):
    """The interval of one new row, less that row's response."""
    g = np.arange(201) % 100
    data = pd.DataFrame({"g": g, "d": rng.normal(size=201)})
    data["y"] = rng.normal(size=100)[g] + rng.normal(size=201)
    analysis = ir.analyze("y ~ d | g", data[:200], models="ols", sections="data")
    ours = analysis.predict_interval(data[200:])
    theirs = analysis.fits["ols"].predict_interval(data[200:], kind="observation")
    # RSS/n is about half of the variance here.
    theirs[["low", "high"]] = theirs["prediction"].item() + (
        theirs[["low", "high"]] - theirs["prediction"].item()
    ) * np.sqrt(99 / 200)
    return [
        (ends[["low", "high"]] - data["y"][200]).add_prefix("conf_").iloc[0]
        for ends in (ours, theirs)
    ]


def after_lasso(rng):
    data = rows(120, 15, 3)(rng)[1]
    fit = ir.lasso("y ~ d + x", data, lam=0.01)
    return fit.infer().loc["d"], fit.infer(cov="classical").loc["d"]


def confounded(rng):
    x = rng.normal(size=(100, 200))
    d = x[:, :10].sum(axis=1) * 0.5 + rng.normal(size=100)
    y = x[:, :10].sum(axis=1) * 0.5 + rng.normal(size=100)
    fit = ir.lasso("y ~ .", pd.DataFrame(x).add_prefix("x").assign(d=d, y=y))
    return fit.infer(focus="d").loc["d"], fit.infer("debiased").loc["d"]


SETTINGS = {
    "equal noise, 15 treated rows of 30": stated(rows(30, 15, 1)),
    "5 treated rows of 100, twice as noisy": stated(rows(100, 5, 2)),
    "15 treated rows of 120, three times as noisy": stated(rows(120, 15, 3)),
    "noise that grows with a skewed predictor, 60 rows": stated(skewed),
    "3 treated clusters of 6": stated(clusters(6, 3, 20, 0.3, cluster="school")),
    "2 treated clusters of 30": stated(clusters(30, 2, 20, 0.3, cluster="school")),
    "4 treated clusters of 50": stated(clusters(50, 4, 10, 0.3, cluster="school")),
    "two-way clusters, 25 by 8": stated(two_way),
    "undeclared clusters: 40 of 45 rows, correlation 0.07": stated(clusters(40, 20, 45, 0.07)),
    "undeclared clusters: 12 of 30 rows, correlation 0.05": stated(clusters(12, 6, 30, 0.05)),
    "undeclared clusters: a panel, correlation 0.7": stated(panel(0.7)),
    "undeclared clusters: a panel, correlation 0.3": stated(panel(0.3)),
    "a series of 100, correlation 0.3": stated(in_time(100, 0.3)),
    "a series of 100, correlation 0.7": stated(in_time(100, 0.7)),
    "a series of 100, correlation 0.3, a trend": stated(in_time(100, 0.3, True)),
    "a series of 100, correlation 0.8, a trend": stated(in_time(100, 0.8, True)),
    "a series of 120, correlation 0.7, a step for the last 15": stated(late_step),
    "mixed: 5 rows of 180, five times as noisy": stated(rare_level(False)),
    "mixed: 3 groups of 30, four times as varied": stated(rare_level(True)),
    "imputed, 30 clusters": stated(imputed),
    "a new row of a two-wave panel": two_waves,
    "`infer()`: 15 treated rows of 120, three times as noisy": after_lasso,
    "`infer(focus=)`: 10 confounders among 200 columns, 100 rows": confounded,
}


def main(repeats=1000, part=""):
    warnings.simplefilter("ignore", ir.InferregWarning)
    print(
        "| setting | the default covers, % | the textbook interval covers, % | width, as a ratio |"
    )
    print("|---|--:|--:|--:|")
    for name, run in SETTINGS.items():
        if part in name:
            found = [run(np.random.default_rng([26, i])) for i in range(int(repeats))]
            ends = np.array([[row[["conf_low", "conf_high"]] for row in pair] for pair in found])
            ours, theirs = 100 * np.mean(ends[..., 0] * ends[..., 1] < 0, axis=0)
            ratio = np.median(np.divide(*np.ptp(ends, axis=2).T))
            print(f"| {name} | {ours:.1f} | {theirs:.1f} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
