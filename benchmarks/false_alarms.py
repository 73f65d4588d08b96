"""How often reports on data that meets the assumptions raise an alarm, and a false clear winner.

python benchmarks/false_alarms.py [REPEATS]
"""

import sys
import warnings
from collections import Counter

import numpy as np
import pandas as pd
from scipy import signal

import inferreg as ir

# For each setting: its rows, the rows in a group, its formula, and the options of the report.
SETTINGS = {
    "a slope, 20 rows": (20, 2, "y ~ x", {}),
    "a factor, numbers and an interaction, 200 rows": (200, 10, "y ~ h * x + age + d", {}),
    "dummies for groups of two": (80, 2, "y ~ x + C(g)", {"focus": "x"}),
    "dummies for groups of four": (120, 4, "y ~ x + C(g)", {"focus": "x"}),
    "a panel of two waves": (200, 2, "y ~ x | g", {}),
    "a clustered panel": (300, 10, "y ~ x | g + wave", {"cluster": "g"}),
    "a series": (100, 1, "y ~ x + t", {"time": "t"}),
    "a mixed model": (180, 6, "y ~ x + d + h + (1 | g)", {}),
}


def cautions(setting, seed):
    n, size, formula, options = SETTINGS[setting]
    rng, (g, wave) = np.random.default_rng([26, seed]), np.divmod(np.arange(n), size)
    data = pd.DataFrame({"g": g, "wave": wave, "t": np.arange(n), "x": rng.normal(size=n)})
    data = data.assign(d=g % 2, h=rng.choice(list("abc"), n), age=rng.integers(20, 45, n))
    has_effects = "| g" in formula or "C(g)" in formula
    data["y"] = data["x"] + rng.normal(size=n) + rng.normal(size=n)[g] * has_effects
    models = "mixed" if "(1 |" in formula else "ols"
    analysis = ir.analyze(formula, data, models=models, sections="data", **options)
    return {note.code for note in analysis.notes if note.severity == "caution"}


def has_winner(seed, n=150, rho=0.9):
    shocks = np.random.default_rng([26, seed]).normal(size=(3, n + 100))
    a, b, noise = signal.lfilter([1], [1, -rho], shocks)[:, 100:]
    data = pd.DataFrame({"y": a + b + noise, "a": a, "b": b, "t": np.arange(n)})
    verdicts = ir.compare(["y ~ a", "y ~ b"], data, time="t").verdicts
    return "worse" in (verdicts["y ~ a"], verdicts["y ~ b"])


def main(repeats=400):
    warnings.simplefilter("ignore", ir.InferregWarning)
    seeds = range(int(repeats))
    print("| setting | any caution | the commonest |\n|---|--:|---|")
    for setting in SETTINGS:
        found = [cautions(setting, seed) for seed in seeds]
        commonest = Counter(code for codes in found for code in codes).most_common(1)
        said = "".join(f"`{code}`, {times / len(seeds):.1%}" for code, times in commonest)
        print(f"| {setting} | {np.mean(list(map(bool, found))):.1%} | {said} |", flush=True)
    print(
        f"Equal models of a series have a clear winner in {np.mean([*map(has_winner, seeds)]):.1%}."
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
