"""Absorbed effects, mixed models and structured noise, beside their peers in R and Python.

    python benchmarks/groups.py [WORK ...] [--fixest RSCRIPT] [--mmrm RSCRIPT] [--pyfixest PYTHON]

Each contender runs in its own process, on a table that it already holds, after a small fit to warm
it up. Its best time is kept. Ours includes the table of estimates, with its degrees of freedom.
Needs R with lme4 and nlme, and Linux for the account of memory. Prints a Markdown table.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal

HERE = Path(__file__).parent
WORKERS, FIRMS, YEARS = 100_000, 5_000, 10
PANEL = "y ~ x1 + x2 + x3 + x4 + x5 | worker + firm + year"
EVENTS = "y ~ x1 + on | worker + year"
SLOPES = "y ~ x + (1 + x | g)"
VISITS = "y ~ base + arm * visit + us(visit | id)"
SERIES = "y ~ x + t + ar1(t)"
PATIENCE = 240  # seconds, after which a peer is stopped


def panel(movers: float, path: Path) -> None:
    """Each year every worker draws a firm afresh; or else a few move, to a firm nearby."""
    rng = np.random.default_rng(0)
    firm = rng.integers(FIRMS, size=(WORKERS, YEARS))
    if movers < 1:
        moves = (rng.random(firm.shape) < movers) * rng.integers(-10, 11, firm.shape)
        firm = (firm[:, :1] + np.cumsum(moves, axis=1)) % FIRMS
    worker, year = np.indices(firm.shape)
    table = pd.DataFrame({"worker": worker.ravel(), "firm": firm.ravel(), "year": year.ravel()})
    effects = sum(rng.standard_normal(ids.max() + 1)[ids] for _, ids in table.items())
    x = rng.standard_normal((len(table), 5)) + 0.3 * effects[:, None]
    table[[f"x{j}" for j in range(1, 6)]] = x
    table["y"] = x.sum(axis=1) + effects + rng.standard_normal(len(table))
    table.to_csv(path, index=False)


def staggered(path: Path) -> None:
    """Nine cohorts, and a tenth of the units never treated."""
    rng = np.random.default_rng(0)
    worker, year = (part.ravel() for part in np.indices((WORKERS, YEARS)))
    start = np.where(worker % YEARS, worker % YEARS, 10_000)
    x, noise = rng.standard_normal((2, len(year)))
    y = x + np.maximum(year - start + 1, 0) + rng.standard_normal(WORKERS)[worker] + noise
    table = pd.DataFrame({"worker": worker, "year": year, "start": start, "x1": x, "y": y})
    table.assign(on=1 * (year >= start)).to_csv(path, index=False)


def slopes(groups: int, path: Path) -> None:
    rng = np.random.default_rng(0)
    g, x = np.repeat(np.arange(groups), 10), rng.standard_normal(10 * groups)
    own = rng.multivariate_normal([1, 0.5], [[1, 0.15], [0.15, 0.25]], groups)[g]
    y = own[:, 0] + own[:, 1] * x + rng.standard_normal(len(g))
    pd.DataFrame({"g": g, "x": x, "y": y}).to_csv(path, index=False)


def visits(subjects: int, path: Path) -> None:
    """Ten visits, with a spread that grows. One subject in twenty leaves after each."""
    rng = np.random.default_rng(0)
    subject, visit = np.indices((subjects, 10))
    sizes, lags = 1 + np.arange(10) / 5, np.abs(np.subtract.outer(range(10), range(10)))
    covariance = np.outer(sizes, sizes) * (0.3 + 0.7 * 0.6**lags)
    base, arm = rng.standard_normal(subjects)[subject], subject % 2
    y = base + 0.1 * arm * visit + rng.multivariate_normal(np.zeros(10), covariance, subjects)
    seen = visit < rng.geometric(0.05, subjects)[subject]
    table = pd.DataFrame({"id": subject[seen], "base": base[seen], "arm": arm[seen], "y": y[seen]})
    table.assign(visit=[f"V{v}" for v in visit[seen]]).to_csv(path, index=False)


def series(periods: int, path: Path) -> None:
    x, noise = np.random.default_rng(0).standard_normal((2, periods))
    y = x + signal.lfilter([1], [1, -0.8], noise)
    pd.DataFrame({"t": np.arange(periods), "x": x, "y": y}).to_csv(path, index=False)


def ratings(path: Path) -> None:
    subprocess.run(["Rscript", HERE / "groups.R", "InstEval", path], check=True)


@dataclass(frozen=True)
class Work:
    make: Callable[[Path], None]
    formula: str
    peers: tuple[str, ...]
    target: float  # times faster than the fastest peer
    df: str = "satterthwaite"


WORKS = {
    "well-mixed": Work(partial(panel, 1), PANEL, ("fixest", "pyfixest"), 1.5),
    "few-movers": Work(partial(panel, 0.05), PANEL, ("fixest", "pyfixest"), 25),
    "event-study": Work(staggered, EVENTS, ("fixest",), 1),
    "slopes-20000": Work(partial(slopes, 20_000), SLOPES, ("lme4",), 15),
    "slopes-2000": Work(partial(slopes, 2_000), SLOPES, ("statsmodels",), 100),
    "InstEval": Work(ratings, "y ~ service + (1 | s) + (1 | d)", ("lme4",), 5),
    "visits": Work(partial(visits, 2_000), VISITS, ("mmrm",), 25),
    "kenward-roger": Work(partial(visits, 2_000), VISITS, ("mmrm",), 100, "kenward-roger"),
    "visits-20000": Work(partial(visits, 20_000), VISITS, (), 0),
    "series-5000": Work(partial(series, 5_000), SERIES, ("nlme",), 20),
    "series-100000": Work(partial(series, 100_000), SERIES, (), 0),
    "series-1000000": Work(partial(series, 1_000_000), SERIES, (), 0),
}


def fit(tool: str, formula: str, df: str, data: pd.DataFrame) -> list[float]:
    """The first slope, and its standard error."""
    if tool == "pyfixest":
        import pyfixest

        found = pyfixest.feols(formula, data, vcov={"CRV1": "worker"})
        return [found.coef().iloc[0], found.se().iloc[0]]
    if tool == "statsmodels":
        from statsmodels.formula.api import mixedlm

        found = mixedlm("y ~ x", data, groups="g", re_formula="~x").fit()
        return [found.params["x"], found.bse["x"]]
    import inferreg as ir

    if formula == EVENTS:
        overall = ir.event_study(formula, data, "on", cluster="worker", cov="CR1").overall
        return overall[["estimate", "std_error"]].iloc[0].tolist()
    found = (
        ir.ols(formula, data, cluster="worker", cov="CR1")
        if formula == PANEL
        else ir.mixed(formula, data, df=df)
    )
    table = found.table().drop("Intercept", errors="ignore")
    return table[["estimate", "std_error"]].iloc[0].tolist()


def memory(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def contend(tool: str, path: str, formula: str, df: str) -> None:
    warnings.simplefilter("ignore")
    data, times, extra = pd.read_csv(path), [], 0.0
    fit(tool, formula, df, data.head(500 if tool == "statsmodels" else 5_000))
    Path("/proc/self/clear_refs").write_text("5")
    before = memory("VmRSS")
    while sum(times) < 10 and len(times) < 5:
        start = time.perf_counter()
        figures = fit(tool, formula, df, data)
        times.append(time.perf_counter() - start)
        extra = extra or memory("VmHWM") - before
    print(min(times), *figures, extra)


def run(tool: str, path: Path, work: Work, programs: argparse.Namespace) -> list[float]:
    """Seconds, the slope and its error. A peer that fails, or is stopped, has no figures."""
    command = {
        "fixest": [programs.fixest, HERE / "groups.R"],
        "lme4": ["Rscript", HERE / "groups.R"],
        "nlme": ["Rscript", HERE / "groups.R"],
        "mmrm": [programs.mmrm, HERE / "groups.R"],
        "pyfixest": [programs.pyfixest, __file__, "--contend"],
    }.get(tool, [sys.executable, __file__, "--contend"])
    try:
        done = subprocess.run(
            [*command, tool, path, work.formula, work.df],
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
    except subprocess.TimeoutExpired:
        print(f"{tool} was stopped after {PATIENCE} s.", file=sys.stderr)
        return []
    if done.returncode:
        print(f"{tool} failed: {done.stderr.strip().splitlines()[-1]}", file=sys.stderr)
        return []
    return [float(word) for word in done.stdout.splitlines()[-1].split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("works", nargs="*", help=", ".join(WORKS))
    parser.add_argument("--fixest", default="Rscript", help="an Rscript that has fixest")
    parser.add_argument("--mmrm", default="Rscript", help="an Rscript that has mmrm")
    parser.add_argument("--pyfixest", default=sys.executable, help="a Python that has pyfixest")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--contend", nargs=4, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.contend:
        return contend(*given.contend)
    print("| work | ours (s) | extra MB | peer | its time (s) | ratio | target | slope | error |")
    print("|---|--:|--:|---|--:|--:|--:|--:|--:|")
    for name in given.works or WORKS:
        with tempfile.TemporaryDirectory() as folder:
            work, path = WORKS[name], Path(folder) / "data.csv"
            work.make(path)
            seconds, *ours, extra = run("inferreg", path, work, given)
            for peer in work.peers or ["–"]:
                cells = ["–", "–", f"{work.target or '–'}", "–", "–"]
                if theirs := work.peers and not given.no_peers and run(peer, path, work, given):
                    gaps = [f"{abs(a / b - 1):.0e}" for a, b in zip(theirs[1:3], ours, strict=True)]
                    cells = [f"{theirs[0]:.3g}", f"{theirs[0] / seconds:.3g}", cells[2], *gaps]
                row = [name, f"{seconds:.3g}", f"{extra:.0f}", peer, *cells]
                print(f"| {' | '.join(row)} |", flush=True)
    return None


if __name__ == "__main__":
    main()
