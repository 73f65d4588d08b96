"""Time and peak memory of the full report as the rows grow, from CSV and from Parquet.

    python benchmarks/scale.py [--rows 1000000 10000000] [--formats csv parquet] [--folder DIR]

The files have 30 columns: a response, 27 correlated numbers and two categoricals, with a few
missing cells. Ten million rows need about 3 GB of disk as CSV. Each report runs in a process of
its own. As a yardstick, another process reads the same file once with Arrow and does nothing else.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

NUMBERS = 27
BATCH = 500_000
WRITERS = {"csv": pyarrow.csv.CSVWriter, "parquet": pyarrow.parquet.ParquetWriter}
READ_ONCE = {
    "csv": "import sys, pyarrow.csv as m\nfor _ in m.open_csv(sys.argv[1]): pass",
    "parquet": "import sys, pyarrow.parquet as m\n"
    "for _ in m.ParquetFile(sys.argv[1]).iter_batches(): pass",
}


def batch(number: int, n: int) -> pa.Table:
    rng = np.random.default_rng(number)
    x = rng.standard_normal((NUMBERS, n))
    for j in range(1, NUMBERS):
        x[j] = 0.5 * x[j - 1] + np.sqrt(0.75) * x[j]
    region, plan = rng.integers(0, 8, n), rng.integers(0, 3, n)
    y = 0.5 ** np.arange(12) @ x[:12] + 0.1 * region - 0.3 * plan + rng.standard_normal(n)
    columns = {f"x{j + 1}": pa.array(x[j].round(5)) for j in range(NUMBERS)}
    columns["x2"] = pa.array(x[1].round(5), mask=rng.random(n) < 0.001)
    columns["region"] = pa.array([f"region {letter}" for letter in "ABCDEFGH"]).take(region)
    columns["plan"] = pa.array(["basic", "plus", "pro"]).take(plan)
    return pa.table({"y": y.round(5), **columns})


def write(path: Path, rows: int) -> None:
    with WRITERS[path.suffix[1:]](path, batch(0, 1).schema) as writer:
        for number, start in enumerate(range(0, rows, BATCH)):
            writer.write_table(batch(number, min(BATCH, rows - start)))


def measure(*arguments: object) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of processor time and peak megabytes of a Python process."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{arguments} failed with status {os.waitstatus_to_exitcode(status)}.")
    peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak


def report(path: Path, scratch: Path) -> tuple[float, float, float]:
    saved = scratch / "results.json"
    outputs = ["-o", scratch / "report.html", "--json", saved]
    figures = measure("-m", "inferreg", "report", path, "-y", "y", *outputs)
    statuses = {check["status"] for check in json.loads(saved.read_text())["checks"]}
    if not statuses or "disagrees" in statuses:
        sys.exit(f"The cross-check of {path.name} gave {statuses}.")
    return figures


def made(folder: Path, kind: str, rows: int) -> Path:
    """The file, written by another process: a child's peak memory starts from its parent's."""
    path = folder / f"rows-{rows}.{kind}"
    if not path.exists():
        measure(__file__, "--write", path, "--rows", rows)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--formats", nargs="+", choices=WRITERS, default=list(WRITERS))
    parser.add_argument("--folder", type=Path, help="keep the data here, to use it again")
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write:
        return write(options.write, *options.rows)
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    print("| format | rows | file, MB | time, s | processor, s | one read, s | peak memory, MB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        report(made(scratch, "csv", 200_000), scratch)  # compiles the kernels
        for kind in options.formats:
            for rows in options.rows:
                path = made(options.folder or scratch, kind, rows)
                once = measure("-c", READ_ONCE[kind], path)[0]
                clock, processor, peak = report(path, scratch)
                print(
                    f"| {kind} | {rows:,} | {path.stat().st_size / 1e6:,.0f} | {clock:.0f} "
                    f"| {processor:.0f} | {once:.1f} | {peak:.0f} |",
                    flush=True,
                )
    return None


if __name__ == "__main__":
    main()
