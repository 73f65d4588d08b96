"""An output replaces nothing that it should not, and users' text in it stays text."""

import csv
import io
import os
import subprocess
import sys
import warnings
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from report_support import quick, rows_of, run, shops

import inferreg as ir
from inferreg import cli

SAFETY = Path(__file__).parents[1] / "cases" / "safety"


@pytest.fixture(scope="module")
def analysis():
    return quick("pay ~ tenure", SAFETY / "staff.csv", sections="data")


@pytest.fixture
def data(tmp_path):
    shops().to_csv(tmp_path / "shops.csv", index=False)
    return tmp_path / "shops.csv"


def held(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("name", ["contents.txt", "table-response.csv", "chart-findings.png"])
@pytest.mark.parametrize("was_exported", [False, True])
def test_an_export_refuses_to_replace_a_users_file(analysis, tmp_path, name, was_exported):
    if was_exported:
        analysis.export(tmp_path)
    with (tmp_path / name).open("ab") as file:
        file.write(b"my own work\n")
    before = held(tmp_path)
    with pytest.raises(ir.InferregError, match=f"would replace.*{name}"):
        analysis.export(tmp_path)
    assert held(tmp_path) == before


def test_an_export_replaces_its_own_files_and_removes_only_its_own_rows(analysis, tmp_path):
    (tmp_path / "table-examples.csv").write_text("my own work")
    analysis.export(tmp_path, show_rows=True)
    assert (tmp_path / "table-rows-left-out.csv").exists()
    analysis.export(tmp_path, sections="methods")
    assert (tmp_path / "table-response.csv").exists()
    quick("sales ~ area", shops()).export(tmp_path)
    files = held(tmp_path)
    assert files["table-examples.csv"] == b"my own work" and all(files.values())
    assert "table-rows-left-out.csv" not in files and b"sales" in files["table-response.csv"]


@pytest.mark.parametrize("flag", ["-o", "--json"])
def test_a_read_only_output_is_refused(data, tmp_path, flag, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (final := tmp_path / "final").write_text("signed")
    final.chmod(0o444)
    result = run("report", data, "-y", "sales", flag, final)
    assert (result.exit_code, final.read_text()) == (2, "signed") and "read-only" in result.stderr


def test_one_interaction_is_one_row_in_whatever_order_it_is_written():
    path = SAFETY / "interaction_order.csv"
    fits = {
        "A": ir.ols("trips ~ scheme:later | town + year", path),
        "B": ir.ols("trips ~ later:scheme + rain | town + year", path),
    }
    for options in (
        {},
        {"labels": {}},
        {"labels": {"later:scheme": "Z"}},
        {"keep": "later:scheme"},
    ):
        table = pd.read_csv(io.StringIO(ir.export_table(fits, "csv", **options)))
        found = table.loc[0, ["A_estimate", "B_estimate"]].tolist()
        assert found == pytest.approx([4.23866666667, 4.1649700797], rel=1e-10)
        assert len(table) == (1 if "keep" in options else 2)
    fits = [ir.ols(f"sales ~ {terms}", shops()) for terms in ("town * area", "area * C(town)")]
    assert len(ir.export_table(fits, "csv").splitlines()) == 1 + 6


def test_the_typical_value_of_an_even_number_of_rows_is_their_median():
    data = shops(8).assign(area=[-40, -30, -20, -7, -2, 10, 20, 30])
    assert rows_of(quick("sales ~ area", data).to_html(), "predictors")[0][2] == "-4.5"


def cells_of(folder, delimiter=","):
    tables = (path.read_text(encoding="utf-8-sig") for path in folder.glob("*.csv"))
    return [
        c for t in tables for row in csv.reader(io.StringIO(t), delimiter=delimiter) for c in row
    ]


def test_a_negative_number_reaches_a_spreadsheet_as_a_number(tmp_path, blank_charts):
    data = shops(121).assign(area=lambda d: -500 * d["area"], staff=lambda d: d["staff"] - 9.5)
    data = data.assign(sales=-data["sales"], area=data["area"].mask(data.index < 10))
    ir.analyze("sales ~ .", data, repeats=2).export(tmp_path)
    typical = pd.read_csv(tmp_path / "table-predictors.csv", index_col=0)["Typical"]
    medians = data.dropna()[["staff", "area"]].median().tolist()
    assert list(map(float, typical[["staff", "area"]])) == pytest.approx(medians, rel=1e-4)
    as_text = pd.Series(cells_of(tmp_path)).str.fullmatch(r"('-|'?−)[\d,.e+-]+%?")
    assert not as_text.any()


@pytest.mark.parametrize("name", ["x;=5+5", 'x;"=5+5', "x\n=5+5", "x\t@A1", "x; +A1"])
def test_no_formula_starts_wherever_a_spreadsheet_splits_a_line(name, tmp_path, blank_charts):
    data = shops().rename(columns={"area": name})
    quick("sales ~ .", data, sections="estimates").export(tmp_path)
    (tmp_path / "paper.csv").write_text(ir.export_table(ir.ols("sales ~ .", data), "csv"))
    for delimiter in ",;\t":
        cells = cells_of(tmp_path, delimiter)
        assert not any(cell.lstrip(' "').startswith(("=", "+", "@")) for cell in cells)


ESCAPES = "\x1b[2J\x1b]0;title\x07\x9b31m\u202e"


def test_control_characters_reach_no_terminal(tmp_path):
    data = shops().rename(columns={"area": f"area{ESCAPES}"})
    data = data.replace({"town": {"west": f"west{ESCAPES}"}}).assign(**{f"same{ESCAPES}": 1})
    data.to_csv(path := tmp_path / "t.csv", index=False)
    commands = [("fit", "-y", "sales", "--format", f) for f in ("text", "csv", "markdown", "latex")]
    commands += [("fit", "-y", "absent"), ("fit", "-y", "sales", "--show", "vif")]
    commands += [("report", "-y", "sales", "--sections", "data", "-o", tmp_path / "r.html")]
    texts = [run(command, path, *rest).output for command, *rest in commands]
    fit, analysis = ir.ols("sales ~ .", data), quick("sales ~ .", data, sections="estimates")
    with pytest.raises(ir.InferregError) as error:
        ir.ols("absent ~ .", data)
    with pytest.warns(ir.InferregWarning) as said:
        fit.predict(data.assign(town=f"south{ESCAPES}"))
    texts += [
        repr(fit),
        repr(analysis),
        str(error.value),
        str(said[0].message),
        ir.export_table(fit),
    ]
    for text in texts:
        assert "x1b" in text and not set(text) & set("\x1b\x07\x9b\u202e")
    for path in (path for path in analysis.export(tmp_path / "out") if path.suffix == ".svg"):
        ElementTree.parse(path)


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        (["-c", "import inferreg as ir; print(ir.ols('bmi ~ bp', ir.datasets.diabetes()))"], "R^2"),
        (["-m", "inferreg", "fit", "--help"], "--first-year"),
    ],
)
def test_a_console_that_lacks_a_character_gets_a_plainer_one(words, shown):
    environment = os.environ | {"PYTHONIOENCODING": "cp932", "COLUMNS": "200"}
    done = subprocess.run(
        [sys.executable, *words], env=environment, capture_output=True, check=True
    )
    assert shown in done.stdout.decode("cp932")


def test_a_star_in_a_formula_is_never_a_pattern_of_file_names(monkeypatch):
    given = {}
    monkeypatch.setattr(cli, "whole_process", warnings.catch_warnings)
    monkeypatch.setattr(cli, "app", lambda **options: given.update(options))
    cli.main()
    assert given["windows_expand_args"] is False


@pytest.mark.parametrize(
    ("flags", "is_used"),
    [
        ((), True),
        (("--show", "sigma"), True),
        (("--show", "sensitivity"), True),
        (("--hypothesis", "area = 0"), True),
        (("--model", "lasso", "--show", "debiased"), True),
        (("--model", "lasso"), False),
        (("--show", "anova"), False),
        (("--hypothesis", "area = 0, staff = 0"), False),
        (("--model", "ols", "--model", "mle", "--format", "markdown"), False),
    ],
)
def test_a_level_either_changes_the_table_or_is_said_to_be_unused(data, flags, is_used):
    usual, other = (
        run("fit", data, "-y", "sales", *flags, *level) for level in ((), ("--level", 0.5))
    )
    assert (usual.stdout != other.stdout) == is_used == ("--level is not used" not in other.stderr)


def test_one_kind_of_warning_can_be_filtered_by_its_code():
    data = shops(12).assign(area=lambda d: d["area"].mask(d.index < 3))
    with warnings.catch_warnings(record=True, action="always") as said:
        warnings.filterwarnings("ignore", "normal_interval_short", ir.InferregWarning)
        fit = ir.mle("sales ~ area", data)
    assert {note.code for note in fit.notes} == {"normal_interval_short", "many_missing"}
    assert [warning.message.code for warning in said] == ["many_missing"]


def test_a_count_that_could_never_finish_is_refused_at_once():
    data = shops().assign(area=lambda d: d["area"].mask(d.index < 30))
    for call in (ir.ols, ir.analyze):
        with pytest.raises(ir.InferregError, match="imputations is 1,000,000, and the limit"):
            call("sales ~ area", data, missing="multiple", imputations=10**6)
    with pytest.raises(ir.InferregError, match="draws is .* the limit"):
        ir.ols("sales ~ area", data).bootstrap("area", draws=np.int64(10**10))
