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


def findings(analysis):
    return [line[2:] for line in repr(analysis).splitlines() if line.startswith("- ")]


def finding(analysis, variable):
    (sentence,) = (line for line in findings(analysis) if line.startswith(f"Where {variable} "))
    return sentence


def claimed(sentence):
    """The signed size and range that a finding states."""
    size, way, low, high = re.search(
        r"([\d.,]+)%? (higher|lower) \(range ([\d.,]+)%? to ([\d.,]+)%?\)", sentence
    ).groups()
    values = [float(text.replace(",", "")) for text in (size, low, high)]
    return values if way == "higher" else [-values[0], -values[2], -values[1]]


def run(*words, stdin=None):
    return CliRunner().invoke(app, [str(word) for word in words], stdin, catch_exceptions=False)


def section(page, name):
    return re.search(rf'<section id="{name}".*?</section>', page, re.S).group()


def text_of(markup):
    markup = re.sub(r"<svg.*?</svg>|<style.*?</style>|</?b>", "", markup, flags=re.S)
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", markup)).split())
