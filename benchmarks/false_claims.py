"""How often a report on pure noise claims anything: python benchmarks/false_claims.py [repeats]"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

import inferreg as ir

MIXED = "y ~ g * h + poly(x0, 2) + x1 * g + x2"
# For each setting: its rows, its formula, its kind of noise, and the options of the report.
SETTINGS = {
    "one number, 30 rows": (30, "y ~ x0", "gaussian", {}),
    "20 numbers, 60 rows": (60, "y ~ . - g - h - site", "gaussian", {}),
    "factors, a curve and interactions, 120 rows": (120, MIXED, "gaussian", {}),
    "the same, with lognormal noise": (120, MIXED, "lognormal", {}),
    "the same, with a rare level three times as noisy": (120, MIXED, "unequal", {}),
    'that again, with `cov="HC3"` named': (120, MIXED, "unequal", {"cov": "HC3"}),
    "the same model, with 30 clusters": (240, MIXED, "clustered", {"cluster": "site"}),
    "a focus and 19 controls, 60 rows": (60, "y ~ . - g - h - site", "gaussian", {"focus": "x0"}),
}


def claims_something(setting: str, seed: int) -> bool:
    rows, formula, kind, options = SETTINGS[setting]
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(rows, 20))).add_prefix("x")
    data["g"] = rng.choice(list("abc"), rows, p=[0.15, 0.35, 0.5])
    data["h"], data["site"] = rng.choice(list("uv"), rows), np.arange(rows) % 30
    noise = rng.normal(size=rows)
    data["y"] = {
        "gaussian": noise,
        "lognormal": np.exp(noise),
        "unequal": noise * np.where(data["g"] == "a", 3, 1),
        "clustered": noise + rng.normal(size=30)[data["site"]],
    }[kind]
    with warnings.catch_warnings(action="ignore", category=ir.InferregWarning):
        analysis = ir.analyze(formula, data, models="ols", sections="data", **options)
    return bool(analysis.findings["claimed"].any())


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if sys.argv[1:] else 1000
    with ProcessPoolExecutor() as pool:
        for name in SETTINGS:
            claimed = pool.map(partial(claims_something, name), range(repeats), chunksize=20)
            print(f"| {name} | {sum(claimed) / repeats:.1%} |", flush=True)
