"""Small analyses, the command run in this process, and pages read as a reader would."""

import re
from html import unescape

import numpy as np
import pandas as pd
from typer.testing import CliRunner

import inferreg as ir
from inferreg.cli.commands import app


def shops(n=120, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "staff": rng.integers(1, 6, n),
            "area": rng.uniform(20, 200, n).round(1),
            "town": rng.choice(["east", "north", "west"], n),
        }
    )
    mean = 50 + 8 * data["staff"] + 0.2 * data["area"] - 15 * (data["town"] == "west")
    return data.assign(sales=mean + rng.normal(0, 4, n))


def quick(formula, data, **options):
    """Enough for the summary: least squares against the mean."""
    return ir.analyze(formula, data, **{"models": ["ols"], "sections": "data", **options})


def claims(analysis, *columns):
    """The rows of `findings` that are claimed; if columns are given, those about just them."""
    table = about(analysis, *columns) if columns else analysis.findings
    return table[table["claimed"]]


def about(analysis, *columns):
    table = analysis.findings
    return table[table["columns"].map(set) == set(columns)]


def figures(rows):
    return rows[["estimate", "conf_low", "conf_high"]].to_numpy(float)


def interval(fit, contrast):
    """From statsmodels: an estimate, and the ends of its interval."""
    test = fit.t_test(contrast)
    return np.r_[test.effect, test.conf_int()[0]]


def first_screen(analysis):
    return text_of(section(analysis.to_html(sections="data"), "summary"))


def run(*words, stdin=None):
    return CliRunner().invoke(app, [str(word) for word in words], stdin, catch_exceptions=False)


def section(page, name):
    return re.search(rf'<section id="{name}".*?</section>', page, re.S).group()


def table_of(page, name):
    return re.search(rf'<figure [^>]*id="table-{name}".*?</figure>', page, re.S).group()


def rows_of(page, name):
    """The texts of each row's cells, headings aside."""
    rows = re.findall(r"<tr[^>]*>(<td.*?)</tr>", table_of(page, name), re.S)
    return [[text_of(cell) for cell in re.findall(r"<td.*?</td>", row, re.S)] for row in rows]


def text_of(markup):
    markup = re.sub(
        r"<svg.*?</svg>|<style.*?</style>|<script.*?</script>|</?b>", "", markup, flags=re.S
    )
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", markup)).split())
