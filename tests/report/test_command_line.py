import io
import json
import os
import re
import shlex
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from report_support import run, shops
from sklearn.linear_model import Lasso

from inferreg.registry import MODELS, TABLES

QUICK = ("--models", "ols", "--sections", "data")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shops().to_csv("shops.csv", index=False)
    return tmp_path


@pytest.fixture(scope="module")
def oracle():
    return smf.ols("sales ~ staff + area + town", shops()).fit()


def printed(*words, stdin=None):
    result = run(*words, stdin=stdin)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def csv(text):
    return pd.read_csv(io.StringIO(text), index_col=0)


def test_fit_prints_every_digit_as_csv_and_json(oracle):
    words = ("fit", "shops.csv", "-y", "sales", "--model", "ols", "--level", 0.9, "--format")
    table = csv(printed(*words, "csv")).loc[oracle.params.index]
    np.testing.assert_allclose(table[["conf_low", "conf_high"]], oracle.conf_int(0.1), rtol=1e-10)
    model = json.loads(printed(*words, "json"))["models"]["ols"]
    assert model["log_likelihood"] == pytest.approx(oracle.llf, rel=1e-12)


def test_flags_reach_the_model():
    words = ("fit", "shops.csv", "-f", "sales ~ staff + area", "--format", "csv")
    table = csv(printed(*words, "--model", "lasso", "--lam", 2, "--no-standardize"))
    theirs = Lasso(2, tol=1e-14).fit(shops()[["staff", "area"]], shops()["sales"])
    np.testing.assert_allclose(table["estimate"], [theirs.intercept_, *theirs.coef_], rtol=1e-8)
    robust = smf.wls("sales ~ staff + area", shops(), weights=shops()["staff"]).fit(cov_type="HC1")
    table = csv(printed(*words, "--cov", "hc1", "--weights", "staff"))
    np.testing.assert_allclose(table["std_error"], robust.bse, rtol=1e-10)


def test_standard_input_is_read_and_notes_go_to_stderr():
    data = shops()
    data.loc[3, "area"] = np.nan
    result = run("fit", "-", "-y", "sales", "--format", "csv", stdin=data.to_csv(index=False))
    assert len(csv(result.stdout)) == 5
    assert "1 of 120 rows" in result.stderr


@pytest.mark.parametrize("show", TABLES)
def test_each_further_table_prints(show):
    model = next(name for name in ("ols", "lasso", *MODELS) if show in MODELS[name].tables)
    solver = ("--solver", "gd") * (show == "trace")
    columns = {"means": "town", "contrasts": "town", "slopes": "area"}
    column = ("--column", columns[show]) if show in columns else ()
    column = ("--focus", "area") if show in ("bootstrap", "double_selection") else column
    grouped = {"ols": "sales ~ area | town", "mixed": "sales ~ area + (area | town)"}
    formula = grouped[model] if show == "group_effects" or model == "mixed" else "sales ~ ."
    formula = (
        "sales ~ area + ar1(I(area + sales / 1e4) | town)" if show.startswith("noise") else formula
    )
    words = ("fit", "shops.csv", "-f", formula, "--model", model, "--show", show, *solver, *column)
    rows = json.loads(printed(*words, "--format", "json"))
    assert len(printed(*words).splitlines()) >= len(rows) > 0


def test_questions_are_answered(oracle):
    words = ("fit", "shops.csv", "-y", "sales", "--model", "ols", "--format", "csv")
    table = csv(printed(*words, "--hypothesis", "staff = 8", "--against", "sales ~ staff"))
    ratio = oracle.compare_lr_test(smf.ols("sales ~ staff", shops()).fit())
    np.testing.assert_allclose(table["p_value"], [oracle.t_test("staff = 8").pvalue, ratio[1]])


def test_compare_scores_a_test_file(oracle):
    shops(40, seed=1).to_csv("new.csv", index=False)
    words = ("compare", "shops.csv", "-y", "sales", "--test", "new.csv", "--format", "csv")
    errors = shops(40, seed=1)["sales"] - oracle.predict(shops(40, seed=1))
    assert csv(printed(*words)).loc["ols", "rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_report_then_predict_and_render_without_the_data(folder):
    formula = "log(sales) ~ staff + town"
    printed("report", "shops.csv", "-f", formula, "--json", "results.json", *QUICK)
    (folder / "shops.csv").unlink()
    (folder / "new.csv").write_text("town,staff\nwest,2\nsouth,2\neast,40\n")
    result = run("predict", "results.json", "new.csv", "--model", "ols", "--interval", "mean")
    table = pd.read_csv(io.StringIO(result.stdout))
    fit = smf.ols("np.log(sales) ~ staff + town", shops()).fit()
    ends = fit.get_prediction(pd.DataFrame({"town": ["west"], "staff": [2]})).conf_int()
    np.testing.assert_allclose(table.loc[:0, ["low", "high"]], ends, rtol=1e-10)
    np.testing.assert_allclose(table.loc[:0, ["low_original", "high_original"]], np.exp(ends))
    assert table["prediction"].isna().tolist() == [False, True, False]
    assert table["outside"][2]
    assert "south" in result.stderr
    printed("render", "results.json", "-o", "again.html")
    assert (folder / "again.html").read_bytes() == (folder / "report.html").read_bytes()


def test_the_recorded_command_makes_the_same_report(folder):
    flags = ("--cov", "HC1", "--folds", "forward:4", "--seed", 3, "--na=-99", "--title", "It's")
    printed("report", "shops.csv", "-y", "sales", "--json", "first.json", *flags, *QUICK)
    first = (folder / "first.json").read_text()
    printed(*shlex.split(json.loads(first)["provenance"]["command"])[1:], "--json", "second.json")
    assert (folder / "second.json").read_text() == first


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["absent.csv", "-y", "sales"], "absent.csv"),
        (["shops.csv", "-y", "slaes"], "Did you mean 'sales'"),
        (["shops.csv", "-y", "town"], "text"),
        (["tiny.csv", "-y", "y"], "too few rows"),
        (["shops.csv"], "-y COLUMN or -f FORMULA"),
        (["shops.csv", "-y", "sales", "--level", "95"], "between 0 and 1"),
        (["shops.csv", "-y", "sales", "--sections", "plots"], "estimates, sensitivity"),
        (["shops.csv", "-y", "sales", "--templates", "nowhere"], "report.html"),
        (["shops.csv", "-y", "sales", "-o", "shops.csv"], "is an input"),
        (["shops.csv", "-y", "sales", "--json", "report.html"], "same file"),
        (["shops.csv", "-y", "sales", "--json", "no/results.json"], "no folder"),
    ],
)
def test_a_mistake_exits_2_and_loses_nothing(folder, words, cause):
    (folder / "report.html").write_text("earlier")
    (folder / "tiny.csv").write_text("x,y\n1,2\n2,5\n")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = run("report", *words)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
    assert len(result.stderr) < 400
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize("command", ["fit", "report", "render", "predict"])
def test_a_missing_argument_is_named(command):
    result = run(command)
    assert result.exit_code == 2
    assert "Missing argument" in result.stderr


def test_a_flag_that_the_model_would_ignore_is_refused():
    result = run("fit", "shops.csv", "-y", "sales", "--lam", 1)
    assert result.exit_code == 2
    assert "--lam is for ridge" in result.stderr


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "inferreg", "report", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--formula" in result.stdout
    assert "inferreg.cli" in result.stderr
    assert "numpy" not in result.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_shows_progress_and_ctrl_c_leaves_no_file(folder):
    ours, theirs = os.openpty()
    long_work = ["report", "shops.csv", "-y", "sales", "--repeats", "3000"]
    command = [sys.executable, "-m", "inferreg", *long_work, "--json", "results.json"]
    with subprocess.Popen(
        command,
        stderr=theirs,
        env=os.environ | {"TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(theirs)
        seen = b""
        while not re.search(rb"Auditing the intervals' coverage: \d+ s so far", seen):
            seen += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
    os.close(ours)
    assert process.returncode == 130
    assert [path.name for path in folder.iterdir()] == ["shops.csv"]
