"""How often the intervals of grouped models cover, and how often their checks cry wolf.

    python benchmarks/group_coverage.py [REPEATS]

Groups have 2 to 10 rows. The noise and the effects are Gaussian. Prints a Markdown table.
"""

import sys
import warnings
from collections import defaultdict

import numpy as np
import pandas as pd

import inferreg as ir

LEVEL, SLOPE = 1.0, 0.5  # the deviations between groups; the noise's is 1


def holds(table: pd.DataFrame, truth: object) -> np.ndarray:
    low, high = (table[name] for name in table if name.endswith(("low", "high")))
    return ((low <= truth) & (truth <= high)).to_numpy()


def repeat(rng: np.random.Generator, groups: int) -> dict[str, float]:
    g = np.repeat(np.arange(groups), 2 + np.arange(groups) * 4 % 9)
    rows = pd.DataFrame({"g": g, "x": rng.normal(size=len(g)), "treated": g % 2})
    levels, slopes = rng.normal(size=(2, groups + 1)) * [[LEVEL], [SLOPE]]
    noise = rng.normal(size=len(g))
    plain = rows.assign(y=rows["x"] + levels[g] + noise)
    sloped = plain.assign(y=plain["y"] + slopes[g] * rows["x"])
    one, two = ir.mixed("y ~ x + treated + (1 | g)", plain), ir.mixed("y ~ x + (x | g)", sloped)
    new = pd.DataFrame({"g": np.arange(groups + 1), "x": 1.0, "treated": 0})
    means = holds(one.predict_interval(new, kind="mean"), 1 + levels)
    seen = holds(one.predict_interval(new), 1 + levels + rng.normal(size=groups + 1))
    ungrouped = rows.assign(y=rows["x"] + noise)
    ratio = ir.mixed("y ~ x + (1 | g)", ungrouped).likelihood_ratio(ir.ols("y ~ x", ungrouped))
    absorbed = ir.ols("y ~ x | g", sloped, cluster="g", cov="CR2")
    return {
        "a treatment given to whole groups": holds(one.table(), 0)[2],
        "the mean of a random slope": holds(two.table(), 1)[1],
        "the same, absorbed, with CR2": holds(absorbed.table(), 1)[0],
        "the groups' standard deviation": holds(one.variance_components, LEVEL)[0],
        "a group's effect": holds(one.group_effects(), levels[:-1]).mean(),
        "the mean of a known group": means[:-1].mean(),
        "the mean of a new group": means[-1],
        "a row of a known group": seen[:-1].mean(),
        "a row of a new group": seen[-1],
        "a variance of zero is not rejected": ratio["p_value"].item() >= 0.05,
        "no false caution of a varying slope": (
            one.diagnostics().loc["slope_varies", "verdict"] != "problem"
        ),
        "no false caution of grouped residuals": (
            "grouped_residuals" not in ir.ols("y ~ x", ungrouped).diagnostics().index
        ),
    }


def main() -> None:
    warnings.simplefilter("ignore", ir.InferregWarning)
    repeats, sizes = int(sys.argv[1]) if sys.argv[1:] else 1000, (6, 12, 40)
    shares = defaultdict(list)
    for groups in sizes:
        rng = np.random.default_rng(groups)
        for name, share in pd.DataFrame(repeat(rng, groups) for _ in range(repeats)).mean().items():
            shares[name].append(f"{100 * share:.1f}")
    print(f"| percent of {repeats:,} repeats | {' | '.join(f'{n} groups' for n in sizes)} |")
    print("|---|--:|--:|--:|")
    for name, cells in shares.items():
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
