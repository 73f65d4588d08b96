"""Reports and tables in Word, and charts that stand alone."""

import io
import shutil
import subprocess
import warnings

import docx
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.image import imread
from numpy.testing import assert_allclose
from report_support import quick, run, shops

import inferreg as ir

FORMULA = "sales ~ staff + area + town"
THEIRS = smf.ols(FORMULA, shops()).fit()


def cells(table):
    return [[cell.text.strip() for cell in row.cells] for row in table.rows]


def number(text):
    return float(text.replace("−", "-"))


def styled(document, style):
    found = (p for p in document.paragraphs if p.style.name == style)
    return ["".join(t.text for t in p._p.xpath(".//w:t")).strip() for p in found]


@pytest.fixture(scope="module")
def analysis():
    return ir.analyze(FORMULA, shops(), focus="staff", cov="classical")


def test_a_report_has_real_headings_tables_and_captioned_charts(analysis, tmp_path):
    document = docx.Document(analysis.to_docx(tmp_path / "r.docx", title="Shops"))
    assert styled(document, "Title") == ["Shops"]
    assert styled(document, "Heading 1") == [
        "Summary", "Estimates", "Sensitivity", "Model checks", "Data", "Methods",
    ]  # fmt: skip
    assert analysis.findings["sentence"][0] in styled(document, "List Bullet")
    captions = [caption.split(". ")[0] for caption in styled(document, "Caption")]
    for kind, found in (("Table", document.tables), ("Figure", document.inline_shapes)):
        assert [c for c in captions if kind in c] == [f"{kind} {i + 1}" for i in range(len(found))]
        assert len(found) >= 4
    head, (name, estimate, error, interval, p), *_ = cells(document.tables[0])
    assert head == ["Term", "Estimate", "Std. error", "95% CI", "p"] and (name, p) == (
        "staff",
        "<0.001",
    )
    expected = [THEIRS.params["staff"], THEIRS.bse["staff"], *THEIRS.conf_int().loc["staff"]]
    assert_allclose(
        list(map(number, [estimate, error, *interval.split(" to ")])), expected, atol=0.005
    )
    assert ["Log-likelihood", f"−{-THEIRS.llf:.2f}", ""] in cells(document.tables[1])


def test_libreoffice_opens_it_and_names_stay_text(tmp_path):
    if not (shutil.which("lowriter") and shutil.which("pdftotext")):
        pytest.skip("LibreOffice or pdftotext is not on PATH")
    name = "</w:t><b>&amp;\x1b"
    data = shops().assign(twice=lambda d: 2 * d["area"])
    ir.analyze("sales ~ .", data, focus="town", labels={"town": name}).to_docx(tmp_path / "r.docx")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    convert = ["lowriter", profile, "--headless", "--convert-to", "pdf", "r.docx"]
    subprocess.run(convert, cwd=tmp_path, capture_output=True, check=True)
    read = ["pdftotext", "-layout", "r.pdf", "-"]
    text = subprocess.run(read, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "</w:t><b>&amp;\\x1b" in text and "Redundant: it follows from area." in text
    assert "Seber, G. A. F." in text and 1 < text.count("\f") <= 6


def test_the_commands_write_word_and_refuse_what_they_cannot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shops().to_csv("shops.csv", index=False)
    words = "report", "shops.csv", "-y", "sales", "--focus", "staff", "--sections", "methods"
    assert run(*words, "-o", "r.DOCX", "--json", "r.json").exit_code == 0
    assert run("render", "r.json", "-o", "again.docx").exit_code == 0
    first, again = (styled(docx.Document(name), "Normal") for name in ("r.DOCX", "again.docx"))
    assert first == again and any(text.startswith("We regressed sales") for text in first)
    for command in (words, ("render", "r.json"), ("demo",)):
        result = run(*command, "-o", "r.pdf")
        assert result.exit_code == 2 and "a report is .html or .docx" in result.stderr
    assert "--templates is for a page" in run(*words, "-o", "t.docx", "--templates", ".").stderr
    assert not list(tmp_path.glob("*.pdf"))


def test_each_method_refuses_the_others_extension(analysis, tmp_path):
    for write, name, said in (
        (analysis.to_html, "r.docx", "to_docx"),
        (analysis.to_html, "r.pdf", "print either"),
        (analysis.to_docx, "r.html", "to_html"),
    ):
        with pytest.raises(ir.InferregError, match=said):
            write(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_table_shows_what_is_asked_in_every_format(tmp_path):
    fit, show = ir.ols(FORMULA, shops()), ["p_value", "conf_int"]
    ir.export_table(fit, show=show, keep="town", path=tmp_path / "t.docx")
    head, row, _ = cells(docx.Document(tmp_path / "t.docx").tables[0])
    name = "town[T.north]"
    (low, high), p = THEIRS.conf_int().loc[name], THEIRS.pvalues[name]
    assert head == ["Term", "Estimate", "95% CI", "p"]
    expected = [f"{THEIRS.params[name]:.2f}", f"{low:.2f} to {high:.2f}", f"{p:.3f}"]
    assert [text.replace("−", "-") for text in row[1:]] == expected
    assert " | ".join(expected) in ir.export_table(fit, show=show)
    assert f'<td style="text-align:right">{expected[1]}</td>' in ir.export_table(
        fit, "html", show=show
    )
    assert r"95\% CI & p" in ir.export_table(fit, show=show, path=tmp_path / "t.tex")
    assert (tmp_path / "t.tex").read_text().startswith(r"\begin{tabular}")
    table = pd.read_csv(io.StringIO(ir.export_table(fit, "csv", show=show)), index_col=0)
    assert list(table) == ["estimate", "conf_low", "conf_high", "p_value"]
    assert_allclose(table.loc[name].iloc[1:], [low, high, p])


def test_several_fits_keep_their_facts_under_their_estimates(tmp_path):
    fits = {"OLS": ir.ols(FORMULA, shops()), "Ridge": ir.ridge(FORMULA, shops(), lam=1)}
    show = ["std_error", "conf_int"]
    ir.export_table(fits, "docx", show=show, statistics=True, path=tmp_path / "t.docx")
    rows = {name: rest for name, *rest in cells(docx.Document(tmp_path / "t.docx").tables[0])}
    assert rows["Term"] == ["OLS", "OLS: 95% CI", "Ridge"] and rows["Rows"] == ["120", "", "120"]
    assert rows["staff"][0] == f"{THEIRS.params['staff']:.2f} ({THEIRS.bse['staff']:.2f})"


def test_an_analysis_gives_its_own_level():
    table = ir.export_table(quick(FORMULA, shops(), level=0.9, cov="classical"), show="conf_int")
    assert (
        "90% CI" in table and "{:.2f} to {:.2f}".format(*THEIRS.conf_int(0.1).loc["staff"]) in table
    )


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"format": "docx"}, "needs a file"),
        ({"path": "t.xlsx"}, "cannot be written"),
        ({"format": "latex", "path": "t.docx"}, "extension of the format"),
        ({"show": "stars"}, "conf_int"),
    ],
)
def test_a_table_that_cannot_be_written_is_refused(options, said):
    with pytest.raises(ir.InferregError, match=said):
        ir.export_table(ir.ols(FORMULA, shops()), **options)


def test_an_exported_chart_has_its_title_and_says_what_its_bars_are(tmp_path):
    quick(FORMULA, shops(), focus="town", sections="methods").export(tmp_path)
    drawn = (tmp_path / "chart-findings.svg").read_text(encoding="utf-8")
    for said in ("Estimated differences, by town", "Bars are 95% confidence", "hollow"):
        assert said in drawn


def test_chinese_in_a_png_is_drawn_in_a_font_that_has_it():
    if not shutil.which("fc-list") or not subprocess.check_output(["fc-list", ":lang=zh"]):
        pytest.skip("No Chinese font is installed")
    images = []
    for label in ("销售额", "血压值"):  # as boxes, the two would look the same
        figure = quick("sales ~ staff", shops(), labels={"sales": label}).figure("findings")
        with warnings.catch_warnings(action="error"):  # of a missing glyph
            figure.savefig(out := io.BytesIO(), format="png")
        images.append(imread(io.BytesIO(out.getvalue())))
    assert not np.array_equal(*images)
