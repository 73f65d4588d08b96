"""What people pass on holds no cell of a column that the model does not use, and no row's label."""

import copy
import json
import pickle
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from report_support import first_screen, quick, rows_of, run, shops
from support import codes, message

import inferreg as ir
from inferreg.data.readers import files
from inferreg.sklearn import GaussianMLE, LassoCV

TESTS = Path(__file__).parents[1]
STAFF, PANEL = (TESTS / "cases" / "safety" / f"{name}.csv" for name in ("staff", "staff_panel"))
SECRETS = (b"firm.example", b"private remark")


def leaks(*contents):
    contents = [item.encode() if isinstance(item, str) else item for item in contents]
    return any(secret in content for content in contents for secret in SECRETS)


def written(folder):
    return [path.read_bytes() for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    "words", [(STAFF, "-f", "pay ~ tenure"), (STAFF, "-y", "pay"), (PANEL, "-y", "output")]
)
def test_a_report_writes_and_prints_nothing_private(words, tmp_path):
    outputs = "-o", tmp_path / "r.html", "--json", tmp_path / "r.json", "--export", tmp_path / "out"
    result = run("report", *words, *outputs, "--models", "ols", "--repeats", 2)
    assert result.exit_code == 0 and not leaks(result.stdout, result.stderr, *written(tmp_path))
    assert ("Row 12 is at line 13." in result.stderr) == (words[0] == STAFF)


def test_a_row_that_needs_checking_is_named_by_its_line_and_shown_on_request():
    analysis = quick("pay ~ tenure", STAFF)
    assert "Row 12 is at line 13." in first_screen(analysis)
    assert [row[:2] for row in rows_of(analysis.to_html(), "named-rows")] == [["12", "line 13"]]
    assert leaks(analysis.to_html(show_rows=True))
    assert not leaks(analysis.to_json(), pickle.dumps(analysis))
    asked = quick("pay ~ tenure", STAFF, show_rows=True)
    assert leaks(asked.to_html()) and leaks(asked.to_json())
    assert not leaks(asked.to_html(show_rows=False))


def test_rows_that_were_not_saved_cannot_be_shown(tmp_path):
    quick("pay ~ tenure", STAFF).to_json(tmp_path / "r.json")
    with pytest.warns(ir.InferregWarning, match="saved without single rows"):
        ir.load(tmp_path / "r.json").to_html(show_rows=True)


def test_a_release_saved_rows_unasked_and_they_show_only_on_request(tmp_path):
    old = TESTS / "released" / "version-1" / "named_rows.json"
    run("render", old, "-o", tmp_path / "r.html", "--export", tmp_path / "out")
    assert len(written(tmp_path)) > 5 and not leaks(*written(tmp_path), ir.load(old).to_html())
    run("render", old, "-o", tmp_path / "r.html", "--show-rows")
    assert leaks(*written(tmp_path))


def test_an_index_label_is_in_no_output():
    analysis = quick("pay ~ tenure", pd.read_csv(STAFF, index_col="email"))
    assert "row 12" in first_screen(analysis)
    assert not leaks(analysis.to_html(), analysis.to_json(), repr(analysis), pickle.dumps(analysis))


def test_the_command_that_repeats_an_analysis_spells_out_no_list_of_rows():
    data = pd.read_csv(PANEL)[:100]
    analysis = quick("output ~ hours", data[["output", "hours"]], cluster=data["email"].tolist())
    assert "cluster=cluster" in analysis.to_json() and not leaks(analysis.to_json())


@pytest.mark.parametrize("groups", ["", "+ (1 | town)"])
def test_saved_dots_are_the_same_in_whatever_order_the_rows_come(groups):
    def dots(data):
        saved = json.loads(ir.analyze(f"sales ~ area {groups}", data, sections="checks").to_json())
        residuals, (curve,) = (saved["linear"] or saved["mixed"])["residuals"], saved["curves"]
        assert residuals["row"] == []
        return np.r_[residuals["residual"], curve["points_y"]]

    data = shops().assign(area=lambda d: d["area"] + d.index / 1e4)
    assert_allclose(dots(data), dots(data[::-1]), atol=1e-3)


def test_held_out_predictions_are_not_in_the_order_of_the_rows():
    held = json.loads(quick("sales ~ area", shops(), sections="predictions").to_json())
    assert held["predictions"]["predicted"] == sorted(held["predictions"]["predicted"])
    assert held["predictions"]["examples"] == []


def test_notes_on_lines_that_are_not_data_quote_none_of_them(tmp_path):
    head, *rows = STAFF.read_text().splitlines()
    sums = pd.read_csv(STAFF)[["tenure", "pay"]].sum()
    lines = ["private remark", head, "(at firm.example),(text),years,thousands", *rows[:9]]
    lines += ["# staff99@firm.example has left", *rows[9:]]
    lines += [f"Total of firm.example,private remark,{sums['tenure']},{sums['pay']}"]
    (tmp_path / "t.csv").write_text("\n".join([*lines, "Source: staff00@firm.example"]))
    fit = ir.ols("pay ~ tenure", tmp_path / "t.csv")
    assert codes(fit) >= {"title_rows", "units_row", "footnote", "totals_row"}
    assert not leaks(repr(fit), pickle.dumps(fit))


PEOPLE = {
    "e-mail": ("who", "person{}@example.org"),
    "phone": ("c", "+44 20 7946 09{}"),
    "phone in brackets": ("c", "(555) 010-01{}"),
    "phone of digits": ("c", "077009001{}"),
    "phone stored as a number": ("Phone", "55501001{}"),
    "account": ("account_no", "481{}"),
    "IBAN": ("c", "GB82 WEST 1234 5698 7654 {}"),
    "social security": ("c", "078-05-11{}"),
    "street": ("c", "{} Mill Road, Leeds"),
    "network": ("c", "192.0.2.{}"),
    "patient": ("PatientID", "737{}"),
    "bare id": ("ID", "737{}"),
    "employee": ("employee", "E-{}"),
}


def with_column(name, labels):
    return shops().assign(**{name: np.resize(labels, 120)})


@pytest.mark.parametrize("kind", PEOPLE)
def test_the_dot_sets_aside_whatever_identifies_people(kind, tmp_path):
    name, form = PEOPLE[kind]
    with_column(name, [form.format(i) for i in range(10, 22)]).to_csv(
        tmp_path / "t.csv", index=False
    )
    fit = ir.ols("sales ~ .", tmp_path / "t.csv")
    assert list(fit.coef.index) == list(ir.ols("sales ~ .", shops()).coef.index)
    assert f"'{name}'" in message(fit, "column_set_aside") and form.format(10) not in repr(fit)
    assert len(ir.ols(f"sales ~ . + {name}", tmp_path / "t.csv").coef) > len(fit.coef)


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("c", ["Anna Berg", "Tom Okafor", "Xiu Lin", "Maria Silva"]),
        ("c", ["Berg, Anna", "Okafor, Tom", "Lin, Xiu"]),
        ("c", ["Keisha Brown", "Gareth Jones", "Ove Lund", "Noor Aziz"]),
        ("EMPNAME", ["Ngozi Eze", "Ove Lund"]),
        ("created_by", ["Ngozi Eze", "Ilse Brandt", "Ove Lund", "Taro Abe", "Noor Aziz"]),
        ("phone", [2025550143, 2025550144, -99]),
        ("contact_details", ["2025550143", "2025550144", "2025550145", "call Ove on 2025550146"]),
        ("Surname", ["Berg", "Okafor", "Lin"]),
        ("surgeon", ["Ngozi Eze", "Ilse Brandt", "Ove Lund", "Taro Sato", "Noor Aziz"]),
        ("phone", ["5550100", "5550101", "555 0102 (home)", "5550103", "5550104", "5550105"]),
    ],
)
def test_names_and_untidy_numbers_are_set_aside_too(name, labels):
    fit = ir.ols("sales ~ .", with_column(name, labels))
    assert "may identify people" in message(fit, "column_set_aside")


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("city", ["New York", "San Jose", "Los Angeles", "Fort Worth", "St Paul", "Santa Ana"]),
        ("firm", ["General Motors", "US Steel", "Union Oil", "John Deere", "Diamond Match"]),
        ("drive", ["2 wheel drive", "4 wheel drive"]),
        ("savings_account", ["<100", "100-500", "500-1000", ">1000", "none"]),
        ("owner", [f"{nth} Owner" for nth in ("First", "Second", "Third", "Fourth", "No")]),
        ("credit_card", ["Visa", "MasterCard", "Amex", "Diners", "Discover"]),
        ("name", ["control", "drug A", "drug B"]),
        ("staff_number", [3, 40, 150]),
        ("range", ["100-1000", "500-1000", "200-2000"]),
        ("gain", ["+1200000", "+3400000", "+5100000"]),
        ("drug_name", ["aspirin", "placebo"]),
        ("customer", ["Small Business", "Large Enterprise", "Retail"]),
        ("subject", ["maths", "physics", "history", "art", "music"]),
        ("phone", ["yes", "no"]),
        ("phone", [0, 1, 2]),
        ("account", [1200.5, 380.25, 97_000.0]),
        ("income", [1_200_000, 3_800_000, 9_700_000]),
        ("season", ["2019-2020", "2020-2021", "2021-22"]),
        ("band", ["100-1000", "1000-5000", "5000-10000"]),
        ("change", ["+1.25", "+0.75", "+2.5"]),
    ],
)
def test_other_columns_stay(name, labels):
    assert "column_set_aside" not in codes(ir.ols("sales ~ .", with_column(name, labels)))


def test_dates_that_are_stored_as_labels_stay():
    data = with_column("day", ["2020-01-31", "2020-02-29"]).astype({"day": "category"})
    assert "day[T.2020-02-29]" in ir.ols("sales ~ .", data).coef


def as_file(data, path):
    path = path.with_suffix(".csv") if path.suffix == ".large" else path
    writer = {".csv": "to_csv", ".xlsx": "to_excel", ".parquet": "to_parquet"}[path.suffix]
    getattr(data, writer)(path, index=False)
    return path


@pytest.mark.parametrize("formula", ["pay ~ tenure", "pay ~ ."])
@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, pa.table, "csv", "xlsx", "large"])
def test_a_pickled_fit_holds_only_its_own_columns(form, formula, tmp_path, monkeypatch):
    data = pd.read_csv(STAFF)
    data.loc[4, ["tenure", "pay"]] = np.nan  # a row of text alone might have been the header
    monkeypatch.setattr(files, "LARGE_BYTES", 0 if form == "large" else files.LARGE_BYTES)
    source = as_file(data, tmp_path / f"t.{form}") if isinstance(form, str) else form(data)
    for fit in (ir.ols(formula, source), ir.lasso(formula, source)):
        fit.predict_interval(data.head(3), kind="conformal")  # whatever it has cached goes too
        assert not leaks(saved := pickle.dumps(fit))
        assert pickle.loads(saved).residuals.equals(fit.residuals)
    ols = ir.ols(formula, source)
    assert pickle.loads(pickle.dumps(ols)).slopes("tenure").equals(ols.slopes("tenure"))


def test_a_pickled_fit_keeps_an_index_only_if_that_just_numbers_the_rows():
    data = pd.read_csv(STAFF)
    fit = ir.ols("pay ~ tenure", data[::-2])
    assert pickle.loads(pickle.dumps(fit)).fitted.equals(fit.fitted)
    fit = ir.ols("pay ~ tenure", labelled := data.set_index("email"))
    assert not leaks(saved := pickle.dumps(fit))
    with pytest.warns(ir.InferregWarning, match="index_not_kept"):
        fitted = pickle.loads(saved).fitted
    assert fitted.set_axis(labelled.index[fitted.index]).equals(fit.fitted)


def test_nor_does_it_keep_the_index_of_a_series_though_a_copy_does():
    data = pd.read_csv(STAFF, index_col="email").assign(fold=np.arange(40) % 4)
    fit = ir.ridge("pay ~ tenure", data, folds=data["fold"], weights=data["fold"] + 1)
    assert not leaks(pickle.dumps(fit))
    assert copy.deepcopy(fit).residuals.index[0] == data.index[0]


def test_the_fit_of_one_sample_can_be_pickled():
    for fit in (ir.proportion([0, 1, 1] * 9), ir.gaussian_mean(shops()["area"])):
        assert pickle.loads(pickle.dumps(fit)).table(0.9).equals(fit.table(0.9))


def test_a_pickled_fit_leaves_a_dask_table_behind():
    fit = ir.ols("pay ~ tenure", dd.from_pandas(pd.read_csv(STAFF), npartitions=2))
    assert not leaks(saved := pickle.dumps(fit))
    assert pickle.loads(saved).predict({"tenure": [3]}).equals(fit.predict({"tenure": [3]}))
    with pytest.raises(ir.InferregError, match="does not keep a Dask DataFrame"):
        pickle.loads(saved).influence()


@pytest.mark.parametrize("estimator", [LassoCV, GaussianMLE])
def test_a_pickled_estimator_holds_no_row(estimator):
    x = np.random.default_rng(0).normal(size=(20_000, 5))
    fitted = estimator().fit(x[:, 1:], x[:, 0] + x[:, 1])
    assert len(saved := pickle.dumps(fitted)) < 12_000
    again = pickle.loads(pickle.dumps(pickle.loads(saved)))
    assert again.fit_.table().equals(fitted.fit_.table())
    assert_allclose(again.predict(x[:9, 1:]), fitted.predict(x[:9, 1:]))
    assert len(fitted.fit_.residuals) == 20_000
    with pytest.raises(AttributeError, match="keeps no rows"):
        _ = again.fit_.residuals
