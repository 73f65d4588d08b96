"""Readers see labels, on the true scale, and can find any term."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from report_support import first_screen, quick, rows_of, section, shops, table_of, text_of
from statsmodels.datasets import longley

import inferreg as ir

pytestmark = pytest.mark.usefixtures("blank_charts")


def page_of(formula, data, sections="data,estimates", **options):
    return quick(formula, data, sections=sections, **options).to_html()


def chart_texts(figure):
    return " ".join(label.get_text() for label in figure.axes[0].get_yticklabels())


@pytest.mark.parametrize(
    ("right", "labels"),
    [
        ("town", ["Town: north vs east", "Town: west vs east"]),
        ("C(town, ref='west')", ["Town: east vs west", "Town: north vs west"]),
        ("C(town, Sum)", [f"Town: {t} vs the mean of the levels" for t in ("east", "north")]),
        ("0 + town", ["Town: east", "Town: north", "Town: west"]),
        ("town:area", [f"Town: {town} × Floor" for town in ("east", "north", "west")]),
        ("log(area) + I(area^2)", ["log(Floor)", "Floor²"]),
        ("poly(area, 2)", ["Floor: polynomial term 1 of 2", "Floor: polynomial term 2 of 2"]),
        ("ns(area, 2)", ["Floor: spline term 1 of 2", "Floor: spline term 2 of 2"]),
        ("I(area - staff):I(staff > 2)", ["(Floor - staff) × (staff > 2)"]),
        ("lag(log(area))", ["log(Floor) (1 period earlier)"]),
        ("scale(area)", ["Floor (standardised)"]),
        ("I(area / `open days`)", ["Floor / open days"]),
        ("lag(area) + diff(staff)", ["Floor (1 period earlier)", "change in staff"]),
    ],
)
def test_each_kind_of_term_is_named_in_words(right, labels):
    data = shops().assign(**{"open days": np.arange(120) % 7 + 1})
    page = page_of(f"sales ~ {right}", data, labels={"town": "Town", "area": "Floor"})
    assert [row[0] for row in rows_of(page, "coefficients") if row[0] != "Intercept"] == labels


def test_a_label_goes_with_its_own_coefficient():
    data = shops().assign(size=lambda d: np.array(["s", "m", "l"])[d.index % 3])
    theirs = smf.ols("sales ~ town * size", data).fit()
    rows = {row[0]: row[1] for row in rows_of(page_of("sales ~ town * size", data), "coefficients")}
    for town in ("north", "west"):
        for size in ("m", "s"):
            shown = float(rows[f"town: {town} vs east × size: {size} vs l"].replace("−", "-"))
            assert shown == pytest.approx(theirs.params[f"town[T.{town}]:size[T.{size}]"], abs=0.05)


def test_the_api_and_the_json_keep_their_names():
    analysis = quick("sales ~ town", shops(), labels={"town": "Town"})
    assert analysis.table().index.tolist() == ["Intercept", "town[T.north]", "town[T.west]"]
    assert '"town[T.west]"' in analysis.to_json()


def test_a_caution_has_labels_but_its_remedy_is_as_it_must_be_typed():
    labels = {"GNP": "Gross national product"}
    screen = first_screen(quick("TOTEMP ~ .", longley.load_pandas().data, labels=labels))
    assert "the interval of 'Gross national product' 42 times" in screen
    assert 'formula="TOTEMP ~ . - GNP"' in screen


def test_a_long_label_is_whole_in_a_chart():
    data = shops().replace({"town": {"west": "Upper Slaughter and the Western Cotswolds"}})
    drawn = chart_texts(quick("sales ~ town", data, sections="estimates").figure("intervals"))
    assert "town: east vs Upper Slaughter and the Western Cotswolds" in drawn


def test_levels_stay_together_under_their_name_even_in_a_sorted_table():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({name: rng.choice(list("abcdefghijklmno"), 600) for name in "gh"})
    data["y"] = data["h"].map(ord) % 2 + (data["g"] == "c") / 2 + rng.normal(size=600)
    page = page_of("y ~ g + h", data, "estimates,regularization", models="ols,lasso")
    for name in ("coefficients", "side-by-side"):
        listed = [row[0] for row in rows_of(page, name) if row[0] != "Intercept"]
        for factor in "gh":
            start = listed.index(f"{factor}: b vs a")
            assert listed[start : start + 14] == [f"{factor}: {c} vs a" for c in "bcdefghijklmno"]
            assert f"{factor} (reference: a)" in table_of(page, name)


@pytest.mark.parametrize(
    ("column", "equals"),
    [
        (lambda d: d["area"] + d["staff"], "it follows from staff and area."),
        (lambda d: 32 + 1.8 * d["area"] - 2 * d["staff"], "it follows from staff and area."),
        (lambda d: 1.0 * (d["town"] != "west"), "it follows from “town: west vs east”."),
        (lambda d: 7.5, "it is constant."),
    ],
)
@pytest.mark.parametrize("groups", ["", " + (1 | chain)"])
def test_a_redundant_column_keeps_a_row_that_says_what_it_follows_from(column, equals, groups):
    data = shops().assign(extra=column, chain=lambda d: d.index // 10)
    formula = f"sales ~ staff + area + town + extra{groups}"
    page = page_of(formula, data, models=None if groups else "ols")
    assert rows_of(page, "coefficients")[-1] == ["extra", f"Redundant: {equals}"]


def test_captions_give_the_scale_of_a_logged_response():
    page = ir.analyze("log(sales) ~ .", shops(), models="ols,lasso", repeats=2).to_html()
    for name in ("coefficients", "sensitivity", "side-by-side", "debiased", "comparison"):
        assert "log(sales)" in re.search("<figcaption>.*", table_of(page, name))[0]
    assert "data's units" not in text_of(page)
    assert "0.1 means that sales is 10.5% higher" in text_of(table_of(page, "coefficients"))


@pytest.mark.parametrize(("shift", "noise"), [(3, 0.1), (-7, 0.1), (-0.4, 9)])
def test_a_ratio_too_far_from_one_for_a_percentage_is_given_as_a_factor(shift, noise):
    treated = np.arange(16) % 2
    logs = shift * treated + noise * np.repeat(np.linspace(-1, 1, 8), 2)
    data = pd.DataFrame({"y": np.exp(logs), "treated": treated})
    (sentence,) = quick("log(y) ~ treated", data, focus="treated", cov="classical").findings[
        "sentence"
    ]
    said = re.search(r"(\S+) times as high .*: 95% CI (\S+) to (\S+), p", sentence).groups()
    theirs = smf.ols("np.log(y) ~ treated", data).fit()
    expected = np.exp([shift, *theirs.conf_int().loc["treated"]])
    assert [float(text.replace(",", "")) for text in said] == pytest.approx(expected, rel=5e-3)


def test_the_data_section_describes_the_response_and_counts_the_levels():
    data = ir.datasets.penguins()
    used, page = data.dropna(subset="sex"), page_of("log(body_mass_g) ~ species + sex", data)
    grams, logged = rows_of(page, "response")
    for row, values in ((grams, used["body_mass_g"]), (logged, np.log(used["body_mass_g"]))):
        shown = [float(text.replace(",", "")) for text in row[1:]]
        assert shown == pytest.approx(values.describe().iloc[1:].tolist(), rel=5e-4)
    counts = {f"{c}: {k}": n for c in ("species", "sex") for k, n in used[c].value_counts().items()}
    assert {row[0]: int(row[1]) for row in rows_of(page, "levels")} == counts


@pytest.mark.parametrize(("right", "is_printed"), [("staff + area", False), ("staff + town", True)])
def test_the_table_of_whole_terms_is_printed_where_there_are_factors(right, is_printed):
    before = page_of(f"sales ~ {right}", shops()).partition('id="table-terms"')[0]
    assert before.rpartition("<details")[2].startswith(' class="printed"') == is_printed


def test_a_cut_list_of_predictors_says_how_many_it_holds():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 251))).add_prefix("x")
    page = ir.analyze("x0 ~ .", data, models="ridge", lam=1, sections="data").to_html()
    assert "The first 200 of the 250 predictors." in table_of(page, "predictors")
    assert len(rows_of(page, "predictors")) == 200


def test_the_first_screen_charts_the_figures_that_it_states():
    theirs = smf.ols("np.log(sales) ~ staff", shops()).fit()
    analysis = quick("log(sales) ~ staff", shops(), focus="staff")
    assert "<svg" in section(analysis.to_html(), "summary")
    figure = analysis.figure("findings")
    (bar,) = figure.axes[0].collections[0].get_segments()
    np.testing.assert_allclose(bar[:, 0], 100 * np.expm1(theirs.conf_int().loc["staff"]))
    assert chart_texts(figure) == "staff, per unit"
    assert figure.axes[0].get_xlabel() == "Difference in sales, in percent"


def test_the_first_screen_counts_the_rival_models_and_the_comparison_names_them():
    page = ir.analyze("sales ~ staff + area", shops(), sections="comparison").to_html()
    assert "Five other models predict about the same" in section(page, "summary")
    assert section(page, "comparison").count("About the same</td>") == 5


def test_a_failed_check_is_named_by_its_fault():
    data = shops()
    data.loc[7, "sales"] += 200
    conclusion = text_of(section(page_of("sales ~ .", data, "checks"), "checks")).partition(".")[0]
    assert "an influential row" in conclusion and "no dominant row" not in conclusion.lower()


@pytest.mark.parametrize("rows", [30, 120])
def test_a_caption_speaks_only_of_lines_that_are_drawn(rows):
    analysis = ir.analyze("sales ~ .", shops(rows), sections="checks,regularization")
    page = analysis.to_html()

    def caption(name):
        return re.search(rf'data-name="{name}">\s*<figcaption>.*', page)[0]

    trends = [line for line in analysis.figure("scale").axes[0].lines if len(line.get_xdata()) > 2]
    assert ("dark line" in caption("scale")) == bool(trends) == (rows == 120)
    for name in (name for name in analysis.figures if name.startswith("cv:")):
        lines = analysis.figure(name).axes[0].lines[1:]
        styles, said = {line.get_linestyle() for line in lines}, caption(re.sub("[:_]", "-", name))
        assert ("dashed" in said, "solid" in said) == ("--" in styles, "-" in styles)


def test_only_dropped_terms_are_grey_in_the_lassos_path():
    fit = ir.lasso("progression ~ .", ir.datasets.diabetes(), lam=1)
    paths = fit.plot("path").axes[0].lines[:10]
    assert sum(line.get_color() == "#d55e00" for line in paths) == len(fit.selected) == 7


def test_a_true_or_false_column_is_named_and_counted_like_a_factor():
    data = shops().assign(large=lambda d: d["area"] > 150)
    page = page_of("sales ~ large", data)
    assert rows_of(page, "coefficients")[1][0] == "large: True vs False"
    assert rows_of(page, "levels")[1][:2] == ["large: True", str(data["large"].sum())]


def test_a_level_with_an_apostrophe_is_labelled_in_a_caution():
    data = shops().replace({"town": {"west": "kings' cross"}})
    screen = first_screen(quick("sales ~ i + town", data.assign(i=data["town"] == "kings' cross")))
    assert "'town: kings' cross vs east' follows from 'i: True vs False'" in screen


def test_the_chart_of_coefficients_scales_numbers_and_says_so_but_not_levels():
    data = shops()
    theirs = smf.ols("sales ~ area + town", data).fit().params
    figure = ir.ols("sales ~ area + town", data).plot("intervals")
    assert chart_texts(figure) == "town: west vs east area, per SD town: north vs east"
    expected = theirs["town[T.west]"], theirs["area"] * data["area"].std(ddof=0)
    np.testing.assert_allclose(figure.axes[0].collections[1].get_offsets()[:2, 0], expected)


def test_a_term_that_has_a_coefficient_is_not_said_to_have_no_estimate():
    data = shops().assign(chain=lambda d: d.index // 10, total=lambda d: d["area"] + d.index // 10)
    assert "area has no estimate" not in page_of("sales ~ area + total | chain", data)


def test_a_choice_at_the_edge_of_a_path_is_still_drawn():
    fit = ir.lasso("sales ~ staff + area", shops(), lambdas=[8, 4, 2])
    figure = fit.plot("path")
    (choice,) = (line for line in figure.axes[0].lines if list(line.get_xdata()) == [2, 2])
    assert min(figure.axes[0].get_xlim()) == pytest.approx(fit.lam) and not choice.get_clip_on()
