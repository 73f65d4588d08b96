"""Makes the gallery, and with Chromium the README's picture: python reports/make.py"""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright
from statsmodels.datasets import anes96, grunfeld, longley

import inferreg as ir

HERE = Path(__file__).resolve().parent


def wide(rows: int = 100, columns: int = 500) -> pd.DataFrame:
    """AR(0.5) columns, of which x010, x020, ..., x050 carry the signal; the noise has sd 1."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns))
    for j in range(1, columns):
        x[:, j] = 0.5 * x[:, j - 1] + np.sqrt(0.75) * x[:, j]
    y = x[:, 10:60:10] @ [2, -1.5, 1.2, -1, 0.8] + rng.normal(size=rows)
    return pd.DataFrame(x).rename(columns="x{:03}".format).assign(y=y).round(4)


def guide(name: str) -> tuple:
    """The entry for a guide, read from its command so that the two cannot drift apart."""
    page = (HERE.parent / "docs" / "guides" / f"{name}.md").read_text(encoding="utf-8")
    command = re.search(r"^inferreg report (.*?)^```", page, re.S | re.M)[1]
    path, *flags = shlex.split(command.replace("\\\n", " "))
    at = flags.index("--title")
    # Read as text, so that the copy keeps each cell as it is written, "NA" included.
    load = partial(pd.read_csv, HERE.parent / path, dtype=str, keep_default_na=False)
    return load, flags[at + 1], flags[:at] + flags[at + 2 :]


PENGUINS = {
    "body_mass_g": "weight (g)",
    "flipper_length_mm": "flipper length (mm)",
    "sex[male]": "males",
    "sex[female]": "females",
}
# For each report: its data, its title, and its other flags.
GALLERY = {
    "diabetes": (
        ir.datasets.diabetes,
        "What goes with the progression of diabetes?",
        ["-y", "progression"],
    ),
    "penguins": (
        ir.datasets.penguins,
        "How much heavier are male penguins?",
        ["-f", "body_mass_g ~ sex + species + flipper_length_mm", "--focus", "sex"]
        + [*(f"--label={name}={text}" for name, text in PENGUINS.items())],
    ),
    "grunfeld": (
        lambda: grunfeld.load_pandas().data,
        "Investment in eleven US firms, 1935 to 1954",
        ["-f", "invest ~ value + capital", "--cluster", "firm", "--cov", "CR2"],
    ),
    "longley": (
        lambda: longley.load_pandas().data,
        "US employment, 1947 to 1962",
        ["-y", "TOTEMP"],
    ),
    "curves": (
        lambda: anes96.load_pandas().data[["income", "age", "educ"]],
        "Household income by age, in the US election study of 1996",
        ["-f", "income ~ s(age) + s(educ)", "--focus", "age"]
        + ["--label=income=income bracket", "--label=educ=level of education"],
    ),
    "wide": (wide, "Five signals among 500 simulated predictors", ["-y", "y"]),
    "experiment": guide("experiment"),
    "trial": guide("trial"),
    "survey": guide("survey"),
    "panel": guide("panel"),
    "repeated-measures": guide("repeated-measures"),
    "messy-prediction": guide("messy-prediction"),
}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name, (load, title, flags) in GALLERY.items():
            load().to_csv(Path(folder, f"{name}.csv"), index=False)
            command = ["report", f"{name}.csv", *flags, "--title", title]
            subprocess.run(
                [sys.executable, "-m", "inferreg", *command, "-o", HERE / f"{name}.html"],
                cwd=folder,
                check=True,
            )
    if chromium := shutil.which("chromium"):
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium)
            page = browser.new_page(viewport={"width": 1280, "height": 720})
            page.goto((HERE / "penguins.html").as_uri())
            page.screenshot(path=HERE.parent / "docs" / "report.png")


if __name__ == "__main__":
    main()
