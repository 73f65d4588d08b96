import ast
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import message
from typer.testing import CliRunner

import inferreg as ir
from inferreg import catalogue
from inferreg.cli.commands import app
from inferreg.data.readers import delimited, files
from inferreg.registry import SECTIONS

ROOT = Path(__file__).parents[1]
SOURCES = [path.read_text(encoding="utf-8") for path in (ROOT / "inferreg").rglob("*.py")]


def codes_in_the_source():
    for node in (node for source in SOURCES for node in ast.walk(ast.parse(source))):
        called = isinstance(node, ast.Call) and ast.unparse(node.func) in ("remark", "Note")
        if called and isinstance(node.args[0], ast.Constant):
            yield node.args[0].value


def test_the_catalogue_has_just_the_codes_that_are_raised():
    rng, site = np.random.default_rng(0), np.arange(200) % 20
    data = {"site": site, "x": site % 2, "y": rng.normal(rng.normal(size=20)[site])}
    checked = ir.ols("y ~ x", data).diagnostics().index
    grouped = ir.mixed("bill_length_mm ~ sex + (1 | year)", ir.datasets.penguins()).diagnostics()
    raised = {*codes_in_the_source(), *checked, *grouped.index}
    assert raised == set(catalogue.CATALOGUE)
    assert raised >= catalogue.NARROW_INTERVALS | catalogue.DOUBTFUL_FIT


def test_the_manuals_table_is_the_catalogues():
    page = (ROOT / "docs" / "notes.md").read_text(encoding="utf-8")
    listed = [
        (code, severity, section)
        for severity, part in zip(("caution", "info"), page.split("## Infos"), strict=True)
        for code, section in re.findall(r"^\| `(\w+)` \| .+\. \| (.*) \|$", part, re.M)
    ]
    assert listed == [
        (code, entry.severity, SECTIONS[entry.section].title if entry.section else "")
        for code, entry in catalogue.CATALOGUE.items()
    ]


@pytest.fixture
def fanned(tmp_path):
    """A file whose noise grows with x."""
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 300)
    pd.DataFrame({"x": x, "y": x * rng.normal(1, 1, 300)}).to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


def on_the_command_line(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    return result.stdout + result.stderr


def test_a_remedy_is_spelt_for_its_reader(fanned):
    said = on_the_command_line("fit", fanned, "-y", "y", "--show", "diagnostics")
    assert "(--cov robust)" in said
    analysis = ir.analyze("y ~ x", fanned, models="ols", sections="data", cov="classical")
    assert '(cov="robust")' in message(analysis, "unequal_variance")


def test_a_remedy_for_reading_is_a_call_that_works(fanned):
    fanned.write_text(fanned.read_text() + "?,3\n")
    assert "pass --na '?' to" in on_the_command_line("fit", fanned, "-y", "y")
    with pytest.raises(ir.InferregError, match=r'pass read=\{"na": "\?"\} to'):
        ir.ols("y ~ x", fanned)
    assert ir.ols("y ~ x", fanned, read={"na": "?"}).n_obs == 300
    with pytest.warns(ir.InferregWarning, match=r'pass na="\?" to'):
        ir.read_table(fanned)
    assert ir.read_table(fanned, na="?")["x"].count() == 300


def test_a_remedy_found_on_another_thread_is_spelt_for_the_reader_too(fanned, monkeypatch):
    monkeypatch.setattr(files, "LARGE_BYTES", 0)
    monkeypatch.setattr(delimited, "PART_BYTES", 2000)
    fanned.write_text(fanned.read_text() + "1,2,3\n4,5\n")
    assert "check --sep and --header-row" in on_the_command_line("fit", fanned, "-y", "y")


def test_a_warning_points_at_the_users_file():
    data = ir.datasets.diabetes().assign(twice=lambda table: 2 * table["bmi"])
    with pytest.warns(ir.InferregWarning) as caught:
        ir.ols("progression ~ bmi + twice", data)
    assert {warning.filename for warning in caught} == {__file__}
