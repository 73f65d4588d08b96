"""Smooths and default predictions, beside mgcv and boosted trees.

    python benchmarks/smooths.py [WORK ...]

Needs R with mgcv, and Linux for the account of memory. Real data is read from the folder in
INFERREG_REFERENCE_DATA. Each work prints a Markdown table.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import inferreg as ir

DATA = Path(os.environ.get("INFERREG_REFERENCE_DATA", ""), "data")
REAL = {"concrete": "compressive_strength", "auto": "mpg", "college": "Apps", "diamonds": "price"}
COLUMNS = list("abcdefgh")
SMOOTHS = "y ~ " + " + ".join(f"s({name}, bs='cr')" for name in COLUMNS)
Rows = Iterator[list[object]]


def mgcv(task: str, table: pd.DataFrame, formula: str) -> list[float]:
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        table.to_csv(file.name, index=False)
        command = ["Rscript", Path(__file__).with_suffix(".R"), task, file.name, formula]
        return list(map(float, subprocess.check_output(command, text=True).split()))


def best_time(work: Callable[[], object], runs: int = 7) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def eight_curves(n: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(n, 8))
    y = np.sin(x * np.arange(8)).sum(axis=1) + rng.standard_normal(n)
    return pd.DataFrame(x, columns=COLUMNS).assign(y=y)


def real(name: str, folds: int) -> pd.DataFrame:
    table = pd.read_csv(DATA / f"{name}.csv").dropna()
    return table.assign(fold=np.random.default_rng(0).permutation(len(table)) % folds)


def speed() -> Rows:
    yield ["100,000 rows by 8 smooths", "seconds", "times ours", "effective df"]
    table = eight_curves(100_000)
    ours = best_time(lambda: ir.additive(SMOOTHS, table).table())
    yield ["inferreg", ours, 1, ir.additive(SMOOTHS, table).effective_df]
    for peer in ("bam", "gam"):
        seconds, df = mgcv(peer, table, SMOOTHS)
        yield [peer, seconds, seconds / ours, df]


def memory() -> Rows:
    """Least squares gets as many columns, from a file that holds them."""
    yield ["3 million rows from Parquet", "seconds", "peak MB"]
    peak = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    table = eight_curves(3_000_000)
    with tempfile.TemporaryDirectory() as folder:
        table.to_parquet(f"{folder}/8.parquet", row_group_size=100_000)
        wide = {f"{c}{j}": np.cos(3 * j * table[c]) for c in COLUMNS for j in range(1, 9)}
        table.assign(**wide).to_parquet(f"{folder}/72.parquet", row_group_size=100_000)
        for model, formula, file in (("additive", SMOOTHS, 8), ("ols", "y ~ .", 72)):
            call = f"import inferreg; inferreg.{model}({formula!r}, '{folder}/{file}.parquet')"
            start = time.perf_counter()
            size = subprocess.check_output([sys.executable, "-W", "ignore", "-c", f"{call};{peak}"])
            yield [model, time.perf_counter() - start, int(size) / 1024]


def cost() -> Rows:
    """The whole command, with the default models and with the straight ones alone."""
    yield ["report", "straight models, s", "with curves, s", "added, %"]
    straight = "ols,ridge,lasso,elastic_net"
    works = {
        "the demo": (files("inferreg.datasets") / "diabetes.csv", "progression ~ .", "best_subset"),
        "Ames": (DATA / "ames.csv", "log(SalePrice) ~ . - Order - PID", "group_lasso"),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, (data, formula, last) in works.items():
            command = [sys.executable, "-m", "inferreg", "report", str(data), "-f", formula]
            commands = [[*command, "--models", f"{straight},{last}"], command]
            runs = [
                lambda c=c: subprocess.run(c, cwd=folder, capture_output=True) for c in commands
            ]
            before, after = np.min([[best_time(run, 1) for run in runs] for _ in range(5)], axis=0)
            yield [name, before, after, 100 * (after / before - 1)]


def held_out() -> Rows:
    """Every tool gets the same ten folds. mgcv gets the additive model's smooths."""
    yield ["data", "least squares", "additive", "recommended", "which", "mgcv", "boosted trees"]
    for name, y in REAL.items():
        table = real(name, 10)
        ours = ir.compare(f"{y} ~ .", table, folds="fold")
        x = table.drop(columns=[y, "fold"])
        sizes = {c: min(x[c].nunique(), 10) for c in x.select_dtypes("number")}
        terms = [f"s({c}, bs='cr', k={sizes[c]})" if sizes.get(c, 0) >= 5 else c for c in x]
        trees, split = HistGradientBoostingRegressor(random_state=0), PredefinedSplit(table.fold)
        missed = table[y] - cross_val_predict(trees, pd.get_dummies(x), table[y], cv=split)
        theirs = *mgcv("held-out", table, f"{y} ~ {' + '.join(terms)}"), np.mean(missed**2) ** 0.5
        errors = ours.table()["rmse"][["ols", "additive", ours.recommended]]
        yield [name, *errors, ours.recommended, *theirs]


def bands() -> Rows:
    """300 samples of 200 rows, with noise of SD 0.7."""
    yield ["truth", "inferreg, %", "mgcv, %"]
    curves = {
        "a line": lambda x: x,
        "a parabola": lambda x: 4 * (x - 0.5) ** 2,
        "a sine of height 1": lambda x: np.sin(2 * np.pi * x),
        "a narrow bump of height 2": lambda x: 2 * np.exp(-50 * (x - 0.4) ** 2),
        "a sine of height 0.3": lambda x: 0.3 * np.sin(2 * np.pi * x),
    }
    rng = np.random.default_rng(0)
    for name, curve in curves.items():
        table = pd.DataFrame({"x": rng.uniform(size=60_000), "fold": np.arange(60_000) % 300})
        table["truth"] = curve(table.x)
        table["y"] = table.truth + 0.7 * rng.standard_normal(len(table))
        samples = (rows for _, rows in table.groupby("fold"))
        found = (
            ir.additive("y ~ s(x)", rows).predict_interval(rows, kind="mean") for rows in samples
        )
        band = pd.concat(found).sort_index()
        theirs = mgcv("bands", table, "y ~ s(x, bs='cr')")[0]
        yield [name, 100 * table.truth.between(band.low, band.high).mean(), 100 * theirs]


def straight() -> Rows:
    """200 samples each, of five predictors with straight effects and equal, normal noise."""
    yield ["rows", "a curved model is recommended, %", "extra width of the default interval, %"]
    rng = np.random.default_rng(0)
    for n in (100, 400):
        curved, widths = [], []
        for _ in range(200):
            x = np.c_[rng.standard_normal((n + 200, 4)), rng.lognormal(0, 0.7, n + 200)]
            table = pd.DataFrame(x, columns=COLUMNS[:5])
            table["y"] = x @ [1, 0.5, 0.3, 0, 0.5] + rng.standard_normal(len(x))
            report = ir.analyze("y ~ .", table[:n], purpose="predict", sections="comparison")
            curved.append(report.recommended in ("additive", "log_predictors", "log_response"))
            both = (report.predict_interval(table[n:], kind=k) for k in (None, "observation"))
            widths.append(np.divide(*((t.high - t.low).mean() for t in both)))
        yield [n, 100 * np.mean(curved), 100 * (np.mean(widths) - 1)]


def intervals() -> Rows:
    """The default 95% interval, from reports that did not see the row."""
    yield ["data", "lowest fifth, %", "2nd", "3rd", "4th", "highest", "classical, at worst"]
    for name, y in REAL.items():
        table, parts = real(name, 5), {None: [], "observation": []}
        for fold, new in table.groupby("fold"):
            report = ir.analyze(f"{y} ~ . - fold", table[table.fold != fold], purpose="predict")
            for kind, found in parts.items():
                found.append(report.predict_interval(new, kind=kind))
        default, classical = (
            100 * table[y].between(t.low, t.high).groupby(pd.qcut(t.prediction.rank(), 5)).mean()
            for t in (pd.concat(found).sort_index() for found in parts.values())
        )
        yield [name, *default, classical.min()]


WORKS = {
    work.__name__: work for work in (speed, memory, cost, held_out, bands, straight, intervals)
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for work in sys.argv[1:] or WORKS:
        for at, row in enumerate(WORKS[work]()):
            cells = (f"{cell:,.4g}" if isinstance(cell, float) else str(cell) for cell in row)
            print(f"| {' | '.join(cells)} |" + f"\n|{'---|' * len(row)}" * (at == 0), flush=True)
        print()
