"""Finding the table within a file, and its columns by name."""

import numpy as np
import pandas as pd
import pytest
from support import message

import inferreg as ir

BODY = "1,20\n3,41\n5,60\n"


@pytest.mark.parametrize(
    "text",
    [
        "Sales report\n\na,b\n" + BODY,
        "# exported by, on, at\n#units: cm,kg\na,b\n" + BODY,
        "a,b\ncm,kg\n" + BODY,
        "a,b\n-,[kg]\n" + BODY,
        "a,b\n" + BODY + "\nSource: the annual survey\n",
        "a,b\n" + BODY + "\x1a",
        "a,b\n" + BODY + "Total,121\n",
        "a,b\n" + BODY + "Average,40.33\n",
        "| a | b |\n|---|---:|\n| 1 | 20 |\n| 3 | 41 |\n| 5 | 60 |\n",
    ],
)
def test_what_surrounds_the_table_is_left_out(text, saved):
    assert ir.read_table(saved(text)).to_dict("list") == {"a": [1, 3, 5], "b": [20, 41, 60]}


def test_columns_lined_up_with_spaces(saved):
    path = saved('  a    b   c\n  1   20  "x  y" \n 13    4   z\r\n', "table.dat")
    with pytest.raises(ir.InferregError, match='sep.*"space"'):
        ir.ols("a ~ b", path)
    expected = {"a": [1, 13], "b": [20, 4], "c": ["x  y", "z"]}
    assert ir.read_table(path, sep="space").to_dict("list") == expected


@pytest.mark.parametrize("first", ["<0.1,<0.1", "?,?", "missing,", "NA,NA"])
def test_a_first_row_of_gaps_is_not_taken_for_units(first, saved):
    assert len(ir.read_table(saved(f"a,b\n{first}\n" + BODY))) == 4


def test_a_first_row_of_dashes_is_data_only_where_dashes_mark_gaps(saved):
    assert len(ir.read_table(saved("a,b\n-,-\n" + BODY))) == 3
    assert len(ir.read_table(saved("a,b\n-,-\n" + BODY + "-,4\n"))) == 5


def test_subtotals_are_left_out(saved):
    rows = ["g,a,b", "x,1,2", "x,3,4", "Subtotal,4,6", "y,5,6", "y,7,9", "Subtotal,12,15"]
    with pytest.warns(ir.InferregWarning, match="summarises other rows"):
        frame = ir.read_table(saved("\n".join([*rows, "Grand total,16,21"])))
    assert frame["a"].tolist() == [1, 3, 5, 7]


def test_a_totals_row_without_a_label_is_left_out(table):
    numbers = table[["x", "k", "y"]]
    fit = ir.ols("y ~ x + k", pd.concat([numbers, numbers.sum().to_frame().T]))
    assert fit.n_obs == 60
    assert "sum of the rows" in message(fit, "totals_row")


def test_total_and_average_can_be_ordinary_labels(table, saved):
    labelled = table.replace({"g": {"a": "Total", "b": "Average"}})[["g", "x", "y"]]
    assert ir.ols("y ~ g + x", saved(labelled.to_csv(index=False))).n_obs == 60


def test_a_header_that_was_passed_over_is_pointed_out(saved):
    path = saved("Exported by,Ann\nDate,2024-01-01\n\na,b\n" + BODY)
    with pytest.raises(ir.InferregError, match='"header_row": 4'):
        ir.ols("b ~ a", path)
    assert ir.ols("b ~ a", path, read={"header_row": 4}).coef["a"] == pytest.approx(10)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("1.5,2\n" + BODY, "no header"),
        ("a\n1,5\n2\n3,25\n", 'decimal commas, pass read={"sep": ";"}'),
        ("a,b, a\n1,2,3\n", "duplicate column names: 'a'"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3 has 2 fields where the header has 3"),
        ("a,b\n1,2\n3,4\0\n", "Line 3 .* NUL"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3 has 3 fields"),
        ('"a","b"\n"1",1,2\n"2",3,4\n', "give that column a heading"),
        ('a,b,c\n1,2,x\n3,4,"y\n5,6,z\n7,8,z\n', "quote in line 3 is never closed"),
    ],
)
def test_a_broken_file_gets_its_cause(text, cause, saved):
    with pytest.raises(ir.InferregError, match=cause):
        ir.ols("a ~ b", saved(text))


def test_quoted_cells_keep_their_separators_and_line_ends(saved):
    frame = ir.read_table(saved('a,b\n1,"x, ""y""\nz"\n2,5" pipe\n'))
    assert frame["b"].tolist() == ['x, "y"\nz', '5" pipe']


def test_names_match_loosely_only_where_that_is_unambiguous(table):
    expected = ir.ols("y ~ x", table, weights="k").coef.tolist()
    loud = table.rename(columns=lambda name: f" {name.upper()} ")
    assert ir.ols("y ~ x", loud, weights="k").coef.tolist() == expected
    twins = table.rename(columns={"x": "Age", "z": "AGE"})
    assert ir.ols("y ~ Age", twins, weights="k").coef.tolist() == expected
    with pytest.raises(ir.InferregError, match="could be column 'Age' and 'AGE'"):
        ir.ols("y ~ age", twins)


def test_duplicate_names_are_refused_only_where_they_are_used(table, saved):
    twice = table.rename(columns={"z": "x"})
    for data in (twice, saved(twice.to_csv(index=False))):
        assert ir.ols("y ~ k", data).coef["k"] == pytest.approx(np.polyfit(twice.k, twice.y, 1)[0])
        for formula in ("y ~ x", "y ~ ."):
            with pytest.raises(ir.InferregError, match="duplicate column names: 'x'"):
                ir.ols(formula, data)


def test_ames_keeps_its_na_labels_and_counts_its_gaps(reference):
    path = reference / "data" / "ames.csv"
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
    for name in frame.select_dtypes("str"):
        numbers = pd.to_numeric(frame[name], errors="coerce")
        if (numbers.notna() | frame[name].isna() | (frame[name] == "NA")).all():
            frame[name] = numbers
    assert ir.ols("log(SalePrice) ~ . - Order - PID", path).n_obs == len(frame.dropna()) > 2000
