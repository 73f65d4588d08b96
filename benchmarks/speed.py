"""Time, peak memory and optimality, beside the peers, on the same data, folds and lambdas.

    python benchmarks/speed.py [WORK ...] [--adelie PYTHON] [--no-peers]

Each contender runs in its own process, at its default tolerance, and its best time is kept.
Optimality is recomputed here from the rows. Needs Linux, for the account of memory. Prints
Markdown tables. group-ames reads data/ames.csv from the folder in INFERREG_REFERENCE_DATA.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from contenders import MISSING, Data

HERE = Path(__file__).parent
SIGNALS, FOLDS, LAMBDAS = 20, 10, 100
GROUP_SIZE, FILLED = 5, 0.005
LASSO_PEERS = ("sklearn", "glmnet", "adelie")
# Other ways to give us the data, and the most that each may cost beside the clean arrays.
VARIANTS = {"formula": 1.5, "redundant": 2.5, "dummies": 2.5, "categorical": 5}
TITLES = {
    "sklearn": "scikit-learn",
    "bare": "bare `X.T @ X`",
    "formula": "inferreg, formula",
    "redundant": "inferreg, a sum column",
    "dummies": "inferreg, 10 dummies for 10 levels",
    "categorical": "inferreg, formula with a text column",
}


@dataclass(frozen=True)
class Work:
    kind: str
    n: int
    p: int
    rho: float
    peers: tuple[str, ...]
    target: float  # times faster than the fastest peer
    variants: tuple[str, ...] = ()


WORKS = {
    "ols": Work(
        "ols", 1_000_000, 100, 0.5, ("bare", "sklearn", "pyfixest", "statsmodels"), 1 / 1.4,
        tuple(VARIANTS),
    ),
    "hc3": Work("hc3", 1_000_000, 100, 0.5, ("pyfixest", "statsmodels"), 8),
    "lasso-tall": Work("lasso", 200_000, 200, 0.5, LASSO_PEERS, 20, ("formula", "redundant")),
    "lasso-correlated": Work("lasso", 5_000, 400, 0.95, LASSO_PEERS, 6),
    "lasso-small": Work("lasso", 442, 20, 0.8, LASSO_PEERS, 3),
    "lasso-wide": Work("lasso", 500, 10_000, 0.5, LASSO_PEERS, 6),
    "lasso-sparse": Work("sparse", 5_000, 20_000, 0, ("glmnet",), 1),
    "group-tall": Work("group", 20_000, 1_000, 0.5, ("adelie",), 1),
    "group-ames": Work("group", 0, 0, 0, ("adelie",), 1),
    "ridge-loo": Work("ridge", 200_000, 200, 0.5, ("sklearn",), 15),
}  # fmt: skip


@dataclass(frozen=True)
class Answer:
    seconds: float
    extra_bytes: float
    lambdas: np.ndarray
    slopes: np.ndarray


def orthonormal(blocks):
    """adelie penalises a group's coefficients, which is our objective on such columns."""
    bases = []
    for block in blocks:
        left, sizes, _ = np.linalg.svd(block - block.mean(axis=0), full_matrices=False)
        bases.append(left[:, sizes > 1e-7 * sizes[0]] * np.sqrt(len(block)))
    return np.hstack(bases), np.repeat(np.arange(len(bases)), [basis.shape[1] for basis in bases])


def ames():
    """Each number with its median filled in, its mark of gaps, and each categorical's levels."""
    data = pd.read_csv(Path(os.environ["INFERREG_REFERENCE_DATA"], "data", "ames.csv"))
    y, blocks = np.log(data.pop("SalePrice").to_numpy()), []
    for _, column in data.drop(columns=["Order", "PID"]).items():
        if column.dtype.kind not in "if":
            blocks.append(pd.get_dummies(column.fillna("none")))
        else:
            blocks += [column.fillna(column.median()), *([column.isna()] if column.hasnans else [])]
    return *orthonormal(np.asarray(own, float).reshape(len(y), -1) for own in blocks), y


def simulated(work, rng):
    """Standardised columns, so that a tool that does not scale them solves the same problem."""
    columns = rng.standard_normal((work.p, work.n))
    for j in range(1, work.p):
        columns[j] = work.rho * columns[j - 1] + np.sqrt(1 - work.rho**2) * columns[j]
    for column in columns:
        if work.kind == "sparse":
            column *= rng.random(work.n) < FILLED
        column[:] = (column - (0 if work.kind == "sparse" else column.mean())) / column.std()
    signal = rng.standard_normal(SIGNALS) @ columns[rng.choice(work.p, SIGNALS, replace=False)]
    y = signal + signal.std() / 2 * rng.standard_normal(work.n)
    if work.kind == "group":
        return *orthonormal(np.hsplit(columns.T, work.p // GROUP_SIZE)), y
    return columns.T, np.arange(work.p), y


def lengths(values, groups):
    """Of each group, along the last axis."""
    return np.sqrt(np.add.reduceat(values**2, np.unique(groups, return_index=True)[1], axis=-1))


def simulate(work):
    rng = np.random.default_rng(0)
    x, groups, y = simulated(work, rng) if work.n else ames()
    top = np.max(lengths((y - y.mean()) @ x, groups) / np.sqrt(np.bincount(groups))) / len(y)
    ends = (1e2, 1e-6) if work.kind == "ridge" else (top, top * (1e-2 if work.p > work.n else 1e-4))
    folds = rng.permutation(len(y)) % FOLDS
    return Data(np.ascontiguousarray(x), y, folds, np.geomspace(*ends, LAMBDAS), groups)


def optimality(kind, data, answer):
    """The worst violation, over lambda for a lasso and otherwise over the gradient at zero."""
    centred, b, lam = data.y - data.y.mean(), answer.slopes, answer.lambdas[:, None]
    residuals = centred - b @ data.x.T
    gradient = (residuals - residuals.mean(axis=1, keepdims=True)) @ data.x / len(centred)
    if kind in ("ols", "hc3", "ridge"):
        return np.abs(gradient - lam * b).max() / np.abs(centred @ data.x / len(centred)).max()
    sizes, limits = lengths(b, data.groups), lam * np.sqrt(np.bincount(data.groups))
    pulls = (limits / np.where(sizes > 0, sizes, np.inf))[:, data.groups] * b
    return max((lengths(gradient - pulls, data.groups) / limits - (sizes == 0)).max(), 0)


def contend(name, kind, folder, adelie):
    """None if the contender is not installed."""
    command = [adelie if name == "adelie" else sys.executable, HERE / "contenders.py", name, kind]
    command = ["Rscript", HERE / "glmnet.R", kind] if name == "glmnet" else command
    try:
        done = subprocess.run([*command, folder], stdout=subprocess.DEVNULL, check=False)
    except FileNotFoundError:
        return None
    if done.returncode == MISSING:
        return None
    done.check_returncode()
    head, rest = np.split(np.fromfile(folder / "answer"), [3])
    lambdas, slopes = np.split(rest, [int(head[2])])
    return Answer(head[0], head[1], lambdas, slopes.reshape(len(lambdas) or 1, -1))


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def compare(label, work, options):
    """Print a row for each contender, and return the work's verdicts."""
    data, answers = simulate(work), {}
    peers = [name for name in work.peers if name == "bare" or not options.no_peers]
    with tempfile.TemporaryDirectory() as scratch:
        for name, values in vars(data).items():
            np.asarray(values, dtype=float).tofile(Path(scratch, name))
        for name in ("inferreg", *work.variants, *peers):
            answer = contend(name, work.kind, Path(scratch), options.adelie)
            if answer is None:
                row(label, TITLES.get(name, name), "missing", "", "")
                continue
            answers[name] = answer
            same_data = name not in ("bare", "redundant", "dummies", "categorical")
            reached = f"{optimality(work.kind, data, answer):.0e}" if same_data else ""
            memory = f"{answer.extra_bytes / 1e6:,.0f}"
            row(label, TITLES.get(name, name), f"{answer.seconds:.3g}", memory, reached)
    return list(verdicts(label, work, data, answers))


def verdicts(label, work, data, answers):
    """Each is what was measured, its value, the target, and whether the target is a ceiling."""
    ours = answers["inferreg"]
    peers = {name: answers[name].seconds for name in work.peers if name in answers}
    if "bare" in peers:
        yield (
            f"{label}: time over {TITLES['bare']}",
            ours.seconds / peers["bare"],
            1 / work.target,
            True,
        )
    elif peers:
        best = min(peers, key=peers.get)
        what = f"{label}: times faster than {TITLES.get(best, best)}"
        yield what, peers[best] / ours.seconds, work.target, False
    for name in work.variants:
        what = f"{label}: time of '{TITLES[name]}' over clean arrays"
        yield what, answers[name].seconds / ours.seconds, VARIANTS[name], True
    if label == "group-tall":
        yield f"{label}: extra memory, MB", ours.extra_bytes / 1e6, 150, True
    if work.n >= 200_000:
        yield f"{label}: extra memory over X", ours.extra_bytes / data.x.nbytes, 0.25, True


def main():
    known = list(WORKS)
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", nargs="*", default=known, help=f"any of: {', '.join(known)}")
    parser.add_argument("--adelie", default=sys.executable, help="a Python that has adelie")
    parser.add_argument("--no-peers", action="store_true", help="time inferreg alone")
    options = parser.parse_args()
    if unknown := set(options.work) - set(known):
        parser.error(f"unknown work: {', '.join(sorted(unknown))}")
    row("work", "contender", "seconds", "extra memory, MB", "optimality")
    row("---", "---", "--:", "--:", "--:")
    found = []
    for label in options.work:
        found += compare(label, WORKS[label], options)
    print()
    row("measure", "value", "target", "")
    row("---", "--:", "---", "---")
    for what, value, target, ceiling in found:
        met = value <= target if ceiling else value >= target
        bound = f"at {'most' if ceiling else 'least'} {target:g}"
        row(what, f"{value:.3g}", bound, "met" if met else "**missed**")


if __name__ == "__main__":
    main()
