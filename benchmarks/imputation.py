"""How often 95% intervals cover when values are missing at random, imputed and dropped.

    python benchmarks/imputation.py [REPEATS [WORDS OF A CASE]]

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
    "a number, with 60 absorbed effects": ("y ~ x + z | unit", "x + z + u + v", "x"),
    "a number, with 60 random intercepts": ("y ~ x + z + (1 | unit)", "x + z + v", "x"),
}


def repeat(rng, name):
    formula, mean, term = CASES[name]
    data = pd.DataFrame({"z": rng.normal(size=ROWS)})
    data["x"], data["is_b"] = rng.normal(data["z"] / 2), rng.random(ROWS) < expit(data["z"])
    data["size"], data["g"] = np.exp(data["x"] / 2), np.where(data["is_b"], "b", "a")
    if "log" in formula:
        data["size"] **= 2
    if "unit" in formula:
        data["unit"] = np.arange(ROWS) // 5
        data["u"], data["v"] = 1.5 * rng.normal(size=(2, ROWS // 5))[:, data["unit"]]
        data["x"] += data["u"]
    y = data["y"] = rng.normal(data.eval(mean))
    is_gap = rng.random(ROWS) < expit(2 * (y - y.mean()) / y.std() - 1)
    data.loc[is_gap, ["x", "size", "g"]] = np.nan
    if "responses" in name:
        data.loc[rng.random(ROWS) < expit(data["z"] - 1), "y"] = np.nan
    seed = int(rng.integers(1 << 30))
    fit = ir.mixed if "(1 |" in formula else ir.ols
    fits = (fit(formula, data, missing=missing, seed=seed) for missing in ("multiple", "drop"))
    rows = [found.table().loc[term] for found in fits]
    return [
        value for r in rows for value in (r["conf_low"] < 1 < r["conf_high"], r["estimate"] - 1)
    ]


def main():
    warnings.simplefilter("ignore", ir.InferregWarning)
    repeats = int(sys.argv[1]) if sys.argv[1:] else 400
    print("| what is missing | imputed: covers, % | bias | complete rows: covers, % | bias |")
    print("|---|--:|--:|--:|--:|")
    for seed, name in enumerate(CASES):
        if " ".join(sys.argv[2:]) not in name:
            continue
        rng = np.random.default_rng(seed)
        means = np.mean([repeat(rng, name) for _ in range(repeats)], axis=0).reshape(2, 2)
        cells = (f"{100 * covers:.1f} | {bias:.3f}" for covers, bias in means)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
