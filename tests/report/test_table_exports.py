import csv
import io
from xml.etree import ElementTree

import pytest
import statsmodels.formula.api as smf
from report_support import quick, shops

import inferreg as ir


def named(name):
    return ir.ols("sales ~ .", shops()[["sales", "area"]].rename(columns={"area": name}))


def test_models_go_side_by_side_with_errors_in_brackets():
    fits = {"small": ir.ols("sales ~ staff", shops()), "large": ir.ols("sales ~ .", shops())}
    theirs = smf.ols("sales ~ staff + area + town", shops()).fit()
    lines = ir.export_table(fits).splitlines()
    assert lines[:2] == ["| term | small | large |", "|:--|--:|--:|"]
    assert f"| area |  | {theirs.params['area']:.4f} ({theirs.bse['area']:.4f}) |" in lines


def test_csv_keeps_every_digit():
    rows = list(csv.DictReader(io.StringIO(ir.export_table(quick("sales ~ area", shops()), "csv"))))
    theirs = smf.ols("sales ~ area", shops()).fit()
    assert float(rows[1]["std_error"]) == pytest.approx(theirs.bse["area"], rel=1e-13)


@pytest.mark.parametrize("name", ["=1+1", "+A1", "-2+3", "@SUM(A1)"])
def test_no_csv_cell_is_a_live_formula(name):
    assert list(csv.reader(io.StringIO(ir.export_table(named(name), "csv"))))[2][0] == "'" + name


@pytest.mark.parametrize(
    ("format", "name", "written"),
    [
        ("markdown", "<b>a|b</b> [x](y) *z*", r"| &lt;b&gt;a\|b&lt;/b&gt; \[x\](y) \*z\* |"),
        (
            "latex",
            r"\input{a} 5% $x_1^2$ & #",
            r"\textbackslash{}input\{a\} 5\% \$x\_1\textasciicircum{}2\$ \& \# &",
        ),
    ],
)
def test_names_stay_text(format, name, written):
    assert written in ir.export_table(named(name), format)


def test_an_unknown_format_lists_the_known():
    with pytest.raises(ir.InferregError, match="markdown, latex, html, csv"):
        ir.export_table(named("x"), "word")


def panel_fits():
    data = shops().assign(chain=lambda d: d.index // 3)
    return data, {
        "pooled": ir.ols("sales ~ staff + area + town", data, cov="HC1"),
        "within": ir.ols("sales ~ staff + area | chain", data, cluster="chain", cov="CR1"),
    }


def cells(text):
    lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()]
    return {name: rest for name, *rest in lines[2:]}


def test_statistics_say_what_each_column_is():
    data, fits = panel_fits()
    rows = cells(ir.export_table(fits, statistics=True))
    pooled, dummies, alone = (
        smf.ols(f"sales ~ {right}", data).fit()
        for right in ("staff + area + town", "staff + area + C(chain)", "C(chain)")
    )
    assert rows["Rows"] == ["120", "120"]
    assert rows["R²"] == [f"{pooled.rsquared:.3f}", f"{dummies.rsquared:.3f}"]
    assert rows["Within R²"] == ["", f"{1 - dummies.ssr / alone.ssr:.3f}"]
    assert rows["Standard errors"] == ["HC1", "CR1, clustered by chain (40)"]
    assert rows["Absorbed effects"] == ["", "chain"]


def test_an_analysis_has_the_statistics_of_its_live_fits():
    analysis = quick("sales ~ area | chain", panel_fits()[0], cluster="chain")
    saved, live = (
        ir.export_table(each, statistics=True) for each in (analysis, {"ols": analysis.fits["ols"]})
    )
    assert saved == live and "Within R²" in saved


def test_unlike_errors_are_never_mixed_in_silence():
    _, fits = panel_fits()
    assert list(cells(ir.export_table(fits)))[-1] == "Standard errors"
    with pytest.warns(ir.InferregWarning, match="HC1; CR1, clustered by chain"):
        assert len(ir.export_table(fits, "csv").splitlines()) == 6
    assert "Standard errors" not in ir.export_table([fits["pooled"], fits["pooled"]])


def test_csv_has_the_statistics_beneath_the_estimates():
    text = ir.export_table(panel_fits()[1], "csv", statistics=True)
    rows = {row["term"]: row for row in csv.DictReader(io.StringIO(text))}
    assert (rows["Rows"]["within_estimate"], rows["Rows"]["within_std_error"]) == ("120", "")
    assert rows["Standard errors"]["pooled_estimate"] == "HC1"


def test_keep_drop_and_labels_choose_order_and_name_the_rows():
    _, fits = panel_fits()

    def names(**options):
        return list(cells(ir.export_table(fits, **options)))[:-1]

    assert names(keep=["town", "staff"]) == ["town\\[T.north\\]", "town\\[T.west\\]", "staff"]
    assert names(drop=["Intercept", "town"]) == ["staff", "area"]
    labels = {"area": "Floor", "town": "Town", "town[T.west]": "In the west"}
    assert names(drop="Intercept", labels=labels) == [
        "staff",
        "Floor",
        "Town: north vs east",
        "In the west",
    ]
    level = {"town[west]": "Westside"}
    assert len(names(keep=["town", "staff"], labels=level)) == 3
    assert names(drop=["Intercept", "town"], labels=level) == ["staff", "area"]
    with pytest.raises(ir.InferregError, match="keep names 'aera'.*'area'"):
        names(keep="aera")
    with pytest.raises(ir.InferregError, match="two coefficients"):
        names(labels={"area": "x", "staff": "x"})
    with pytest.raises(ir.InferregError, match="no coefficient"):
        names(keep="area", drop="area")


def test_html_is_a_table_in_which_names_stay_text():
    text = ir.export_table({"<i>": named("<b>&")}, "html", statistics=True)
    table = ElementTree.fromstring(text)
    assert [cell.text for cell in table.find("thead/tr")] == ["term", "<i>"]
    assert [row[0].text for row in table.find("tbody")] == ["Intercept", "<b>&"]
    assert [row[0].text for row in table.find("tfoot")] == [
        "Response",
        "Rows",
        "R²",
        "Standard errors",
    ]


def test_a_column_stands_for_its_lags_and_its_marks_of_gaps():
    data = shops().assign(area=lambda d: d["area"].where(d.index % 9 > 0))
    fit = ir.ols("sales ~ area + lag(staff) + town", data, missing="indicator")
    assert list(cells(ir.export_table(fit, drop=["area", "staff", "town"]))) == ["Intercept"]


def test_statistics_tell_apart_fits_whose_figures_do_not_compare():
    data, _ = panel_fits()
    fits = [
        ir.mixed("sales ~ staff + (1 | chain)", data),
        ir.mixed("sales ~ staff + (1 + staff | chain)", data, method="ml"),
        ir.ols("sales ~ 0 + staff", data),
    ]
    rows = cells(ir.export_table(fits, statistics=True))
    assert rows["Random effects"] == ["Intercept by chain", "Intercept and staff by chain", ""]
    assert rows["Fitted by"] == ["REML", "ML", ""] and "R²" not in rows
    assert rows["R², about zero"][2] == f"{smf.ols('sales ~ 0 + staff', data).fit().rsquared:.3f}"


def test_labels_keep_unlike_splines_apart_and_warn_of_a_slip():
    fits = [ir.ols(f"sales ~ 0 + {right}", shops()) for right in ("ns(area, 3)", "bs(area, df=3)")]
    with pytest.warns(ir.InferregWarning, match="labels names 'aera'.*'area'"):
        assert len(cells(ir.export_table(fits, labels={"aera": "Floor"}))) == 6
