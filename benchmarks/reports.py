"""The time of whole commands, as multiples of `python -c "import statsmodels.api"` in the same run.

    python benchmarks/reports.py [WORK ...] [--runs N]

The best of the runs is kept. Ames and riboflavin are read from the folder in
INFERREG_REFERENCE_DATA, and left out without it. Prints a Markdown table, with the targets.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd

DIABETES = str(files("inferreg.datasets") / "diabetes.csv")
REFERENCE = Path(os.environ.get("INFERREG_REFERENCE_DATA", ""), "data").resolve()
AMES, RIBOFLAVIN = str(REFERENCE / "ames.csv"), str(REFERENCE / "riboflavin.csv")


@dataclass(frozen=True)
class Work:
    title: str
    arguments: tuple[str, ...]
    target: float
    is_first_use: bool = False


WORKS = {
    "fit": Work("`inferreg fit` on diabetes", ("fit", DIABETES, "-f", "progression ~ ."), 0.7),
    "focus": Work(
        "one focus, 500 rows", ("report", "trial.csv", "-f", "y ~ .", "--focus", "arm"), 1.3
    ),
    "demo": Work("`inferreg demo`", ("demo",), 1.5),
    "first": Work("the demo on first use", ("demo",), 2.5, is_first_use=True),
    "ames": Work("report on Ames", ("report", AMES, "-f", "log(SalePrice) ~ . - Order - PID"), 4),
    "riboflavin": Work("report on riboflavin", ("report", RIBOFLAVIN, "-f", "y ~ ."), 4),
    "columns": Work("report on 2,000 × 500", ("report", "columns.csv", "-f", "y ~ ."), 5),
    "labels": Work(
        "report on 5,000 rows, with a number and a column of 1,000 labels",
        ("report", "labels.csv", "-f", "y ~ x + label"),
        8,
    ),
    "subset": Work(
        "best subset of 30 columns with 10 folds",
        ("fit", "thirty.csv", "-f", "y ~ .", "--model", "best_subset"),
        2,
    ),
}


def correlated(rng, n, p, rho):
    columns = rng.standard_normal((p, n))
    for j in range(1, p):
        columns[j] = rho * columns[j - 1] + np.sqrt(1 - rho**2) * columns[j]
    return pd.DataFrame(columns.T).add_prefix("x")


def write_data(folder):
    rng = np.random.default_rng(0)
    x = correlated(rng, 2_000, 500, 0.5)
    signal = x.iloc[:, rng.choice(500, 20, replace=False)] @ rng.standard_normal(20)
    y = signal + signal.std() / 2 * rng.standard_normal(len(x))
    x.assign(y=y).to_csv(folder / "columns.csv", index=False)

    label, number = rng.permutation(5_000) % 1_000, rng.standard_normal(5_000)
    y = number + rng.standard_normal(1_000)[label] + rng.standard_normal(5_000)
    table = pd.DataFrame({"x": number, "label": [f"L{code:03d}" for code in label], "y": y})
    table.to_csv(folder / "labels.csv", index=False)

    # Every column matters equally, which leaves the bounds least to prune.
    x = correlated(rng, 200, 30, 0.9)
    x.assign(y=x.sum(axis=1) + rng.standard_normal(200)).to_csv(folder / "thirty.csv", index=False)

    table = correlated(rng, 500, 2, 0.3)
    table["arm"], table["site"] = rng.choice(["control", "drug"], 500), rng.choice([*"ABCD"], 500)
    y = 0.4 * (table["arm"] == "drug") + table["x0"] + rng.standard_normal(500)
    table.assign(y=y).to_csv(folder / "trial.csv", index=False)


def seconds(arguments, folder, cache):
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | {"NUMBA_CACHE_DIR": str(cache)},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode or "subset_not_proven" in done.stderr:
        sys.exit(done.stderr)
    return time.perf_counter() - start


def measure(work, folder, runs):
    """The work and the yardstick take turns, so that both meet the same machine."""
    command, kernels = ["-m", "inferreg", *work.arguments], folder / "kernels"
    if not work.is_first_use:
        seconds(command, folder, kernels)
    own, yardstick = [], []
    for run in range(runs):
        yardstick.append(seconds(["-c", "import statsmodels.api"], folder, kernels))
        cache = folder / f"empty-{run}" if work.is_first_use else kernels
        own.append(seconds(command, folder, cache))
    return min(own), min(yardstick)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", nargs="*", default=list(WORKS), help=f"any of: {', '.join(WORKS)}")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.work) - set(WORKS):
        parser.error(f"unknown work: {', '.join(sorted(unknown))}")
    print("| work | seconds | the import, s | multiple | target | |\n|---|--:|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory() as scratch:
        write_data(Path(scratch))
        for work in (WORKS[name] for name in options.work):
            if {AMES, RIBOFLAVIN} & set(work.arguments) and not REFERENCE.is_dir():
                print(f"| {work.title} | no data | | | {work.target:g} | |")
                continue
            own, yardstick = measure(work, Path(scratch), options.runs)
            verdict = "met" if own / yardstick <= work.target else "**missed**"
            figures = f"{own:.2f} | {yardstick:.2f} | {own / yardstick:.2f} | {work.target:g}"
            print(f"| {work.title} | {figures} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
