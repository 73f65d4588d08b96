"""Saves analyses, and the answers that they give, for later releases to be held to.

Run it once for each format version, with the release that writes that version:
python tests/released/freeze_results.py tests/released/version-N [CASE ...]
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import inferreg as ir

FEW = {"models": "ols,lasso", "lambdas": [0.5, 0.1, 0.02], "sections": "data,estimates"}
WHOLE = {"lambdas": [2, 0.5, 0.1, 0.02, 0.004], "repeats": 3}
MIXED = {"sections": "data,estimates,checks,methods"}
IMPUTED = {"missing": "multiple", "imputations": 5}
WIDE = " + ".join(f"v{j}" for j in range(30))

# For each file: its formula, its number of rows, and its options.
CASES = {
    "scales": ("y ~ scale(a) + center(b) + scale(log(c), center=False)", 40, FEW),
    "polynomials": ("y ~ poly(a, 3) + poly(b, 2, raw=True) + I(scale(c)^2)", 40, FEW),
    "splines": ("y ~ bs(a, df=5) + ns(b, df=3) + cr(c, df=4)", 60, FEW),
    "given_knots": ("y ~ bs(a, knots=[45, 55], degree=2) + ns(b, knots=[0]):h", 60, FEW),
    "kinds": ("log(y) ~ C(g, ref='mid') * a + day + flag + I(h == 'v') + C(k)", 60, FEW),
    "weights": ("y ~ a + b + g", 50, WHOLE | {"weights": "w", "cov": "HC3", "l1_ratio": 0.5}),
    "cr2": ("y ~ a + b + g", 60, FEW | {"cluster": "firm", "cov": "CR2", "weights": "w"}),
    "two_way": ("y ~ a + b", 60, FEW | {"cluster": ["firm", "k"], "level": 0.9}),
    "series": ("y ~ a + b", 60, FEW | {"lags": 2, "folds": ir.forward_folds(3), "solver": "gd"}),
    "aliased": ("y ~ a + b + total + g + lone", 40, FEW | {"cov": "HC2"}),
    "wide": (f"y ~ a + {WIDE}", 24, WHOLE | {"models": "ols,ridge,lasso"}),
    "no_intercept": ("y ~ 0 + a + b", 40, WHOLE),
    "no_intercept_levels": ("y ~ 0 + g + scale(a)", 40, FEW),
    "skipped_steps": ("y ~ a + b", 7, WHOLE | {"folds": 2, "models": "ols,ridge"}),
    "questions": (
        "y ~ a + b + c",
        40,
        FEW | {"hypothesis": ["a = b", "a = 0, c = 0"], "derive": "a / b", "against": "y ~ a"},
    ),
    "held_out": ("y ~ a + b", 40, {"lam": 0.1, "sections": "comparison,regularization,methods"}),
    "absorbed": ("y ~ a + b + lot | firm", 60, WHOLE | {"weights": "w", "models": "ols,ridge"}),
    "absorbed_twice": ("y ~ a + b | firm + k", 60, FEW | {"cluster": "firm", "focus": "a"}),
    "mixed": ("z ~ a + g + total + b + (1 | firm)", 60, {"hypothesis": "a = 0"}),
    "mixed_slopes": ("z ~ b + (1 + b | firm)", 60, MIXED | {"against": "z ~ b", "method": "ml"}),
    "mixed_crossed": ("z ~ a + (1 | firm) + (1 | k)", 60, MIXED | {"weights": "w"}),
    "imputed": ("y ~ a + gappy + g", 60, IMPUTED | {"derive": "a / gappy"}),
    "imputed_robust": ("y ~ a + gappy", 60, IMPUTED | {"cov": "HC3", "focus": "gappy"}),
    "incomplete": ("y ~ a + gappy", 60, {"models": "ols", "repeats": 3}),
    "filled": ("y ~ gappy + C(firm)", 62, FEW | {"missing": "indicator", "min_count": 3}),
    "lagged": ("y ~ lag(a) + diff(b)", 60, FEW | {"time": "t"}),
    "grouped_penalty": ("y ~ a + b + g", 50, FEW | {"models": "group_lasso,lasso", "relax": True}),
    "adaptive": ("y ~ a + b + c", 50, FEW | {"penalty_factor": "adaptive"}),
    "candidates": ("y ~ a + b", 40, {"models": "ols", "candidates": "log(y) ~ a", "repeats": 3}),
    "wide_focus": (f"y ~ a + {WIDE}", 30, WHOLE | {"models": "lasso", "focus": "a"}),
}


def table(n, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "a": rng.normal(50, 8, n).round(2),
            "b": rng.normal(0, 2, n).round(2),
            "c": rng.uniform(1, 9, n).round(2),
            "g": np.resize(["low", "mid", "top"], n),
            "h": rng.choice(["u", "v"], n),
            "k": rng.integers(0, 4, n),
            "flag": rng.random(n) < 0.5,
            "day": (np.datetime64("2024-01-01") + rng.integers(0, 400, n)).astype(str),
            "w": rng.integers(1, 5, n),
            "firm": np.arange(n) // 5,
            "lone": (np.arange(n) == 3).astype(int),
            **{f"v{j}": rng.normal(size=n).round(2) for j in range(30)},
        }
    )
    mean = 20 + 0.5 * data["a"] - 1.5 * data["b"] + np.sqrt(data["c"]) + 3 * (data["g"] == "top")
    data = data.assign(total=data["a"] + data["b"], y=(mean + rng.normal(0, 1, n)).round(3))
    return data.assign(
        t=np.arange(n),
        lot=data["firm"] % 3,
        gappy=data["b"].where(rng.random(n) > 0.2),
        z=(data["y"] + 3 * np.sin(data["firm"]) + np.cos(data["firm"]) * data["b"]).round(3),
    )


def new_rows():
    """Ordinary rows; then one far outside, one with a gap, one unseen, one against `total`.

    One is of a new firm.
    """
    new = table(9, seed=1)
    new.loc[5, ["a", "b", "c", "total"]] = 90, -9, 14, 81
    new.loc[6, "a"], new.loc[7, "g"], new.loc[8, "total"] = np.nan, "other", 0
    new.loc[4, "firm"] = 99
    return new


def answers(analysis, new):
    """Each model's table, predictions and intervals, or 'refused'."""
    found = {}
    for model in json.loads(analysis.to_json())["models"]:
        found[f"{model} table"] = analysis.table(model).to_dict("split")
        found[f"{model} prediction"] = analysis.predict(new, model).to_frame().to_dict("split")
        for kind in ("mean", "observation", "conformal", "conformal_scaled"):
            try:
                intervals = analysis.predict_interval(new, 0.8, kind, model).to_dict("split")
            except ir.InferregError:
                intervals = "refused"
            found[f"{model} {kind}"] = intervals
    return found


def main(folder, names):
    warnings.simplefilter("ignore", ir.InferregWarning)
    new_rows().to_csv(folder / "new.csv", index=False)
    for name in names or CASES:
        formula, n, options = CASES[name]
        test = table(15, seed=2) if name == "held_out" else None
        analysis = ir.analyze(formula, table(n, seed=0), test=test, **options)
        analysis.to_json(folder / f"{name}.json")
        frozen = json.dumps(answers(analysis, folder / "new.csv"))
        (folder / f"{name}.answers").write_text(frozen + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
