"""Correct digits on NIST's linear regression data sets, beside statsmodels, scikit-learn and R.

    python benchmarks/accuracy.py [FOLDER]

FOLDER is by default nist/ under $INFERREG_REFERENCE_DATA. It holds each set as NAME.csv, with the
columns y and x (or x1, x2, ...), and a certified.json with an entry for each set:

    {"Norris": {"formula": "y ~ x", "intercept": true,
                "coef": ["-0.262323073774029", "1.00211681802045"],
                "se": ["0.232818234301152", "0.429796848199937E-03"],
                "digits_required": {"coef": 13.5, "se": 13.4}}}

Each other tool runs with its defaults, and again with its cut-off for rank turned off. Prints
Markdown tables, and exits 1 if inferreg gets fewer than digits_required, which is about half a
digit below exact arithmetic.
"""

import argparse
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import warnings
from dataclasses import dataclass
from decimal import Decimal
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import mpmath
import numpy as np
import pandas as pd

import inferreg as ir

CERTIFIED_DIGITS = 15
QUANTITIES = {"coef": "Coefficients", "se": "Standard errors"}


@dataclass(frozen=True)
class Problem:
    path: Path
    certified: dict

    def columns(self):
        """The predictors, without a constant, and the response."""
        data = pd.read_csv(self.path, float_precision="round_trip").astype(float)
        x = data.drop(columns="y").to_numpy()
        powers = len(self.certified["coef"]) - self.certified["intercept"]
        return x ** np.arange(1, powers + 1) if x.shape[1] == 1 else x, data["y"].to_numpy()


def exactly(problem):
    """The exact solution for the float64 columns: the most that any tool can be asked for."""
    x, y = problem.columns()
    x = np.column_stack([np.ones(len(y)), x]) if problem.certified["intercept"] else x
    with mpmath.workdps(100):
        x, y = mpmath.matrix(x.tolist()), mpmath.matrix(y.tolist())
        inverse = (x.T * x) ** -1
        coef = inverse * (x.T * y)
        variance = mpmath.norm(y - x * coef) ** 2 / (x.rows - x.cols)
        errors = [mpmath.sqrt(variance * inverse[j, j]) for j in range(x.cols)]
    return {"coef": list(coef), "se": errors}


def with_inferreg(problem):
    fit = ir.ols(problem.certified["formula"], problem.path)
    return {"coef": fit.coef, "se": fit.std_error}


def with_statsmodels(problem, cutoff):
    from statsmodels.api import OLS, add_constant

    x, y = problem.columns()
    with warnings.catch_warnings(action="ignore"):  # importing it turns its warnings back on
        model = OLS(y, add_constant(x) if problem.certified["intercept"] else x)
        fit = model.fit(method="pinv" if cutoff else "qr")
    return {"coef": fit.params, "se": fit.bse}


def with_sklearn(problem, cutoff):
    from sklearn.linear_model import LinearRegression

    intercept, options = problem.certified["intercept"], {} if cutoff else {"tol": 0}
    fit = LinearRegression(fit_intercept=intercept, **options).fit(*problem.columns())
    return {"coef": [fit.intercept_, *fit.coef_] if intercept else fit.coef_}


def with_r(problem, cutoff):
    x, y = problem.columns()
    flags = str(problem.certified["intercept"]), str(cutoff)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"
        rows = np.column_stack([y, x]).tolist()
        path.write_text("".join(",".join(map(float.hex, row)) + "\n" for row in rows))
        lines = rscript(Path(__file__).with_suffix(".R"), path, *flags)
    values = ([float.fromhex(word) for word in line.split()] for line in lines.splitlines())
    return dict(zip(QUANTITIES, values, strict=True))


def rscript(*arguments):
    return subprocess.run(
        ["Rscript", *arguments], check=True, capture_output=True, text=True
    ).stdout


PEERS = {"statsmodels": with_statsmodels, "scikit-learn": with_sklearn, "R": with_r}


def versions():
    """Of the peers that are installed."""
    found = {}
    for name, module in (("statsmodels", "statsmodels"), ("scikit-learn", "sklearn")):
        if find_spec(module):
            found[name] = version(name)
    if shutil.which("Rscript"):
        found["R"] = rscript("-e", "cat(format(getRversion()))")
    return found


def digits(estimates, certified):
    """The least over the terms of -log10(relative error); absolute where the value is zero."""
    if not np.isfinite(np.array(estimates, float)).all():
        return 0.0
    pairs = zip(map(Decimal, map(float, estimates)), map(Decimal, certified), strict=True)
    error = max(abs(estimate - exact) / (abs(exact) or 1) for estimate, exact in pairs)
    return min(max(0.0, float(-error.log10())), CERTIFIED_DIGITS)


def measure(problem, peers):
    """For each column of the tables, its runs."""
    runs = {"exact": [exactly(problem)], "inferreg": [with_inferreg(problem)]}
    return runs | {peer: [PEERS[peer](problem, cut) for cut in (True, False)] for peer in peers}


def show(key, problems, results):
    tools = [tool for tool, runs in next(iter(results.values())).items() if key in runs[0]]
    print(f"### {QUANTITIES[key]}\n\n| data set | {' | '.join(tools)} |")
    print("|---|" + "---:|" * len(tools))
    for name, problem in problems.items():
        cells = (
            " / ".join(
                f"{digits(run[key], problem.certified[key]):.1f}" for run in results[name][tool]
            )
            for tool in tools
        )
        print(f"| {name} | {' | '.join(cells)} |")
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    usual = Path(os.environ.get("INFERREG_REFERENCE_DATA", ".")) / "nist"
    parser.add_argument("folder", nargs="?", type=Path, default=usual)
    folder = parser.parse_args().folder
    if not (folder / "certified.json").is_file():
        parser.error(f"{folder} has no certified.json; see docs/accuracy.md")
    warnings.simplefilter("ignore")
    listed = json.loads((folder / "certified.json").read_text(encoding="utf-8"))
    problems = {name: Problem(folder / f"{name}.csv", values) for name, values in listed.items()}
    installed = versions()
    results = {name: measure(problem, installed) for name, problem in problems.items()}
    for key in QUANTITIES:
        show(key, problems, results)
    peers = ", ".join(f"{peer} {installed.get(peer, 'not installed')}" for peer in PEERS)
    print(f"{peers}; NumPy {np.__version__}, {platform.system()} {platform.machine()}.")
    missed = [
        f"{name} ({QUANTITIES[key].lower()})"
        for name, values in listed.items()
        for key, required in values["digits_required"].items()
        if digits(results[name]["inferreg"][0][key], values[key]) < required
    ]
    if missed:
        sys.exit(f"Short of the required digits: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
