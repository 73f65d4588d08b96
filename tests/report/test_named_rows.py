"""On request, the rows that a report names or leaves out are shown, at their place in the file."""

import gzip
import json
import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import report_support
from report_support import first_screen, rows_of, run, shops, table_of, text_of
from scipy import sparse
from statsmodels.datasets import grunfeld

import inferreg as ir
from inferreg.data.readers import delimited, files

SAVED_FILES = Path(__file__).parents[1] / "cases" / "saved-files"
quick = partial(report_support.quick, show_rows=True)
ODD, GAPS = 83, [4, 61, 117]


def table():
    data = shops().assign(shop=[f"shop {i}" for i in range(120)], owner="kept private")
    data = data[["shop", "staff", "area", "town", "sales", "owner"]].round(2)
    data.loc[ODD, "sales"], data.loc[GAPS, "area"] = 987.25, np.nan
    return data


def saved_data(source):
    return json.loads(quick("sales ~ staff + area", source).to_json())["data"]


def places(source):
    """Of the outlier, and then of the rows left out."""
    data = saved_data(source)
    (odd,) = (row for row in data["named"] if "check" in row["reasons"])
    assert (odd["row"], odd["cells"]["sales"], odd["cells"]["shop"]) == (84, "987.25", "shop 83")
    assert [row["row"] - 1 for row in data["left_out"]] == GAPS
    return [row["place"] for row in (odd, *data["left_out"])]


def lines_of(text):
    found = {line.partition(",")[0]: number for number, line in enumerate(text.splitlines(), 1)}
    return [f"line {found[f'shop {row}']}" for row in (ODD, *GAPS)]


CHANGES = {
    "plain": lambda text: text,
    "windows": lambda text: text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "titles": lambda text: f"Shops of the region\n\n{text}\nSource: the annual survey of shops\n",
    "blank lines": lambda text: text.replace("shop 3,", "\n\nshop 3,"),
    "empty rows": lambda text: text.replace("shop 70,", ",,,,,\nshop 70,"),
    "comments": lambda text: text.replace("shop 50,", "# checked up to here\nshop 50,"),
    "line breaks in cells": lambda text: text.replace("kept private", '"kept\nprivate"', 70),
}


@pytest.mark.parametrize("in_parts", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_the_line_is_the_files_own(tmp_path, monkeypatch, change, in_parts):
    monkeypatch.setattr(delimited, "PART_BYTES", 700)
    if in_parts:
        monkeypatch.setattr(files, "LARGE_BYTES", 0)
    text = CHANGES[change](table().to_csv(index=False))
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert places(tmp_path / "t.csv") == lines_of(text)


def test_a_cut_between_the_two_bytes_of_a_line_end_adds_no_line(tmp_path, monkeypatch):
    text = table().to_csv(index=False, lineterminator="\r\n").replace("shop 0,", '"shop 0",')
    body = text.partition("\n")[2]
    monkeypatch.setattr(files, "LARGE_BYTES", 0)
    monkeypatch.setattr(delimited, "PART_BYTES", body.index("\r", 700) + 1)
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert places(tmp_path / "t.csv") == lines_of(text)


def test_other_sources_have_their_own_kind_of_place(tmp_path):
    data, rows = table(), [ODD, *GAPS]
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(data.to_csv(index=False).encode()))
    assert places(tmp_path / "t.csv.gz") == [f"line {row + 2}" for row in rows]
    data.to_excel(tmp_path / "t.xlsx", index=False, startrow=3, startcol=1)
    assert places(tmp_path / "t.xlsx") == [f"sheet row {row + 5}" for row in rows]
    assert places(data.set_axis(data.index * 10)) == [f"index {row * 10}" for row in rows]
    data.to_parquet(tmp_path / "t.parquet")
    assert places(tmp_path / "t.parquet") == ["", "", "", ""]
    (folder := tmp_path / "parts").mkdir()
    data[:60].to_csv(folder / "a.csv", index=False)
    data[60:].to_csv(folder / "b.csv", index=False)
    expected = ["line 25 of b.csv", "line 6 of a.csv", "line 3 of b.csv", "line 59 of b.csv"]
    assert places(folder) == expected


@pytest.mark.parametrize("name", ["title-rows", "separator-rows", "units-row", "markdown-fence"])
def test_in_files_as_people_save_them_the_line_holds_the_rows_cells(name):
    path = SAVED_FILES / f"{name}.csv"
    lines = path.read_text(encoding="utf-8").splitlines()
    named = json.loads(quick("revenue ~ staff + ad_spend", path).to_json())["data"]["named"]
    assert len(named) == 3
    for row in named:
        line = lines[int(row["place"].removeprefix("line ")) - 1]
        assert all(cell in line for cell in row["cells"].values())


def test_grunfelds_row_20_is_general_motors_in_1954(tmp_path):
    grunfeld.load_pandas().data.to_csv(tmp_path / "g.csv", index=False)
    analysis = quick("invest ~ value + capital", tmp_path / "g.csv", cluster="firm", cov="CR2")
    assert "Row 20 is at line 21." in first_screen(analysis)
    row, place, _, values = rows_of(analysis.to_html(), "named-rows")[0]
    assert (row, place) == ("20", "line 21")
    assert "invest = 1486.7" in values and "firm = General Motors; year = 1954" in values


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_row_of_a_large_model_shows_the_predictor_that_is_odd_and_no_more_than_ten(form):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(200, 30)), rng.normal(size=200)
    x[17, 25], y[17] = 60, 40
    saved = json.loads(
        ir.analyze(X=form(x), y=y, models="ols", sections="data", show_rows=True).to_json()
    )
    (cells,) = (row["cells"] for row in saved["data"]["named"] if row["row"] == 18)
    assert (cells["y"], cells["x26"], len(cells)) == ("40", "60", 11)


def test_each_row_left_out_has_its_first_cause_and_that_causes_columns():
    data = shops().assign(w=1.0, staff=lambda d: d["staff"].astype(float))
    data.loc[[2, 5], "area"], data.loc[5, "staff"] = np.nan, np.nan
    data.loc[[5, 9], "w"], data.loc[11, "area"] = 0, -1
    page = quick("sales ~ staff + log(area)", data, weights="w").to_html()
    assert rows_of(page, "rows-left-out") == [
        ["3", "index 2", "Missing values", "area"],
        ["6", "index 5", "Missing values", "staff and area"],
        ["10", "index 9", "A weight of zero", "w"],
        ["12", "index 11", "A transform that is undefined there", "log(area)"],
    ]


def test_a_long_list_of_rows_left_out_says_that_it_is_cut():
    data = shops(3000).assign(area=lambda d: d["area"].where(d.index % 2 == 0))
    page = quick("sales ~ area", data).to_html()
    assert "The first 1,000 of the 1,500 rows left out" in table_of(page, "rows-left-out")


def test_columns_outside_the_model_show_only_for_a_row_that_needs_checking():
    for row in saved_data(table().assign(fourth="never shown"))["named"]:
        others = set(row["cells"]) - {"sales", "staff", "area"}
        assert others == ({"shop", "town", "owner"} if row["row"] == ODD + 1 else set())


def test_the_switch_leaves_single_rows_out_of_the_page_the_json_and_the_exports(tmp_path):
    table().to_csv(data := tmp_path / "t.csv", index=False)
    report = ["report", data, "-f", "sales ~ staff + area", "--models", "ols"]
    report += ["--sections", "data,predictions"]
    run(
        *report,
        "--show-rows",
        "-o",
        tmp_path / "all.html",
        "--json",
        saved := tmp_path / "all.json",
    )
    shown = text_of((tmp_path / "all.html").read_text(encoding="utf-8"))
    secrets = ("kept private", "shop 83", "line 63", "Five rows")
    assert all(secret in shown for secret in secrets) and "--show-rows" in shown
    out = tmp_path / "out"  # which --export makes
    switch = ["--no-show-rows", "--export"]
    run(*report, *switch, out / "a", "-o", out / "a.html", "--json", out / "a.json")
    run("render", saved, *switch, out / "b", "-o", out / "b.html")
    ir.load(saved).to_html(out / "c.html", show_rows=False)
    ir.load(saved).export(out / "c")
    ir.load(saved).export(out / "c", show_rows=False)
    for path in (path for path in out.rglob("*.*") if path.suffix != ".png"):
        assert not any(secret in path.read_text(encoding="utf-8") for secret in secrets)
    for folder in "abc":
        assert pd.read_csv(out / folder / "table-left-out.csv")["Rows"].tolist() == [3]


def test_the_switch_also_leaves_out_a_mean_of_one_dropped_row():
    data = shops(12).assign(area=lambda d: d["area"].where(d.index != 4))
    value = f"{data['sales'][4]:.4g}"
    assert value in text_of(quick("sales ~ area", data).to_html()).split()
    assert value not in text_of(quick("sales ~ area", data, show_rows=False).to_html()).split()


def test_a_row_of_the_held_out_file_is_not_mistaken_for_one_of_the_data():
    held = shops(40, seed=1).assign(area=lambda d: d["area"].where(d.index != 7, 1e5))
    options = {"models": "ols,ridge", "lam": 1e9, "sections": "data,comparison"}
    page = quick("sales ~ poly(area, 3)", shops(), test=held, **options).to_html()
    link = re.search(r"row 8 of the held-out data.*?<a [^>]*href=.([^>]*).>", page)[1]
    assert link == "#table-comparison"


def test_a_mixed_models_outlier_has_the_share_that_its_caution_gives():
    data = table().assign(chain=lambda d: d.index // 10)
    analysis = ir.analyze("sales ~ staff + (1 | chain)", data, sections="data", show_rows=True)
    share = re.search(r"alone accounts for (\d+%)", first_screen(analysis))[1]
    assert f"{share} of the residual" in rows_of(analysis.to_html(), "named-rows")[0][2]
