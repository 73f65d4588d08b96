"""One table, saved in 58 ways."""

import csv
from pathlib import Path

import pytest
from support import codes, message

import inferreg as ir
from inferreg.data.readers import delimited, files

FOLDER = Path(__file__).parents[1] / "cases" / "saved-files"
FORMULA = "revenue ~ region + opened + staff + ad_spend + margin"
LISTED = [row["file"] for row in csv.DictReader((FOLDER / "index.csv").read_text().splitlines())]
MISTYPED = {
    "value-case.csv": "WEST",
    "value-period.csv": "West.",
    "fullwidth-letters.csv": "Ｗｅｓｔ",
}
READABLE = [name for name in LISTED if name not in (*MISTYPED, "header-words.csv")]


def assert_right(fit):
    assert fit.n_obs == 36
    assert fit.log_likelihood == pytest.approx(-307.84804545948, abs=1e-9)
    assert fit.coef["opened"] == pytest.approx(-0.85131554982, abs=1e-10)


def test_the_index_lists_every_file():
    assert len(LISTED) == 58
    assert {path.name for path in FOLDER.iterdir()} == {*LISTED, "index.csv"}


@pytest.mark.parametrize("name", READABLE)
def test_gives_the_clean_result(name):
    assert_right(ir.mle(FORMULA, FOLDER / name))


@pytest.mark.parametrize("name", [name for name in READABLE if not name.endswith(".xlsx")])
def test_gives_the_clean_result_when_read_in_parts(name, monkeypatch):
    monkeypatch.setattr(files, "LARGE_BYTES", 0)
    monkeypatch.setattr(delimited, "PART_BYTES", 600)
    assert_right(ir.mle(FORMULA, FOLDER / name))


@pytest.mark.parametrize("name", MISTYPED)
def test_a_mistyped_label_gives_the_clean_result_and_is_noted(name):
    assert_right(fit := ir.mle(FORMULA, FOLDER / name))
    assert MISTYPED[name].casefold() in message(fit, "labels_merged").casefold()


def test_a_renamed_column_is_suggested():
    with pytest.raises(ir.InferregError, match="Did you mean 'Ad Spend'"):
        ir.mle(FORMULA, FOLDER / "header-words.csv")
    assert_right(ir.mle("revenue ~ .", FOLDER / "header-words.csv"))


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("title-rows.csv", "title_rows"),
        ("total-row.csv", "totals_row"),
        ("total-row.xlsx", "totals_row"),
        ("units-row.csv", "units_row"),
        ("semicolons.csv", "separator"),
        ("decimal-comma.csv", "number_format"),
        ("date-day-first.csv", "dates"),
        ("later-sheet.xlsx", "sheet"),
        ("numbers-as-text.xlsx", "numbers_as_text"),
    ],
)
def test_each_decision_is_a_note(name, code):
    assert code in codes(ir.ols(FORMULA, FOLDER / name))


@pytest.mark.parametrize("name", ["decimal-comma.csv", "date-dots.csv", "title-rows.xlsx"])
def test_read_table_gives_the_clean_table(name):
    assert ir.read_table(FOLDER / name).equals(ir.read_table(FOLDER / "original.csv"))
