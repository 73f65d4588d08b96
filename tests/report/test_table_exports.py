import csv
import io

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
    assert float(rows[1]["ols_std_error"]) == pytest.approx(theirs.bse["area"], rel=1e-13)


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
    with pytest.raises(ir.InferregError, match="markdown, latex, csv"):
        ir.export_table(named("x"), "word")
