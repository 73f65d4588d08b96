"""How often 95% intervals cover when values are missing at random, imputed and dropped.

    python benchmarks/imputation.py [REPEATS]

There are 300 rows. About a third lack one predictor, more often where the response is high. Prints
a Markdown table.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import inferreg as ir

ROWS = 300
# A formula, its true mean, and a term whose coefficient is 1.
CASES = {
    "a number": ("y ~ x + z", "x + z", "x"),
    "a number, and 30% of the responses": ("y ~ x + z", "x + z", "x"),
    "a number in an interaction": ("y ~ x * z", "x + x * z", "x:z"),
    "a number with its square": ("y ~ x + I(x^2) + z", "x**2 + z", "I(x^2)"),
    "a logged number": ("y ~ log(size) + z", "x + z", "log(size)"),
    "labels in an interaction": ("y ~ g * z", "is_b * (1 + z)", "g[T.b]"),
    "a lognormal number, not logged": ("y ~ size + z", "size + z", "size"),
}


def repeat(rng, name):
    formula, mean, term = CASES[name]
    data = pd.DataFrame({"z": rng.normal(size=ROWS)})
    data["x"], data["is_b"] = rng.normal(data["z"] / 2), rng.random(ROWS) < expit(data["z"])
    data["size"], data["g"] = np.exp(data["x"] / 2), np.where(data["is_b"], "b", "a")
    if "log" in formula:
        data["size"] **= 2
    y = data["y"] = rng.normal(data.eval(mean))
    is_gap = rng.random(ROWS) < expit(2 * (y - y.mean()) / y.std() - 1)
    data.loc[is_gap, ["x", "size", "g"]] = np.nan
    if "responses" in name:
        data.loc[rng.random(ROWS) < expit(data["z"] - 1), "y"] = np.nan
    seed = int(rng.integers(1 << 30))
    fits = (ir.ols(formula, data, missing=missing, seed=seed) for missing in ("multiple", "drop"))
    rows = [fit.table().loc[term] for fit in fits]
    return [
        value for r in rows for value in (r["conf_low"] < 1 < r["conf_high"], r["estimate"] - 1)
    ]


def main():
    warnings.simplefilter("ignore", ir.InferregWarning)
    repeats = int(sys.argv[1]) if sys.argv[1:] else 400
    print("| what is missing | imputed: covers, % | bias | complete rows: covers, % | bias |")
    print("|---|--:|--:|--:|--:|")
    for seed, name in enumerate(CASES):
        rng = np.random.default_rng(seed)
        means = np.mean([repeat(rng, name) for _ in range(repeats)], axis=0).reshape(2, 2)
        cells = (f"{100 * covers:.1f} | {bias:.3f}" for covers, bias in means)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
