"""A report's charts and tables as files, and a fit's own charts."""

import pickle
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.image import imread
from numpy.testing import assert_allclose
from report_support import quick, run, shops
from scipy import sparse
from sklearn.linear_model import Lasso

import inferreg as ir


def test_every_chart_and_table_of_the_page_gets_its_files(tmp_path):
    analysis = ir.analyze("sales ~ .", shops(), models="ols,lasso", repeats=2)
    paths, page = analysis.export(tmp_path / "new" / "folder"), analysis.to_html()
    assert sorted(paths) == sorted((tmp_path / "new" / "folder").iterdir())
    by_kind = {kind: [p for p in paths if p.suffix == kind] for kind in (".svg", ".png", ".csv")}
    assert len(by_kind[".svg"]) == len(by_kind[".png"]) == page.count("<svg")
    assert len(by_kind[".csv"]) == page.count("<table")
    assert all(ElementTree.parse(path).getroot().tag.endswith("}svg") for path in by_kind[".svg"])
    assert all(imread(path).shape[1] == 1080 and imread(path).std() for path in by_kind[".png"])
    contents = paths[-1].read_text(encoding="utf-8")
    assert all(path.name in contents for path in paths[:-1])
    assert "table-coefficients.csv\nRegression coefficients, on the scale of" in contents


def test_a_table_has_one_row_of_headings_and_unrounded_numbers(tmp_path, blank_charts):
    data = shops().assign(twice=lambda d: 2 * d["area"])
    quick("sales ~ .", data, sections="estimates", intervals="t").export(tmp_path)
    table = pd.read_csv(tmp_path / "table-coefficients.csv", index_col="Term")
    theirs = smf.ols("sales ~ staff + area + town", data).fit()
    ours = table.loc[["Intercept", "town: north vs east", "town: west vs east", "staff", "area"]]
    assert_allclose(ours["Estimate"], theirs.params, rtol=1e-11)
    assert_allclose(ours["p"], theirs.pvalues, rtol=1e-9)
    assert_allclose(ours[["95% CI: low", "95% CI: high"]], theirs.conf_int(), 1e-10)
    assert table.loc["twice", "Remark"] == "Redundant: it follows from area."


def test_names_stay_text_and_stay_in_the_folder(tmp_path, blank_charts):
    names = {"staff": "=1+1", "area": "../../Size", "town": "size"}
    quick("sales ~ .", shops().rename(columns=names), sections="estimates").export(tmp_path / "a")
    assert [path.name for path in tmp_path.iterdir()] == ["a"]
    drawn = {path.stem.lower() for path in (tmp_path / "a").glob("chart-effect-*.svg")}
    assert drawn == {"chart-effect-1-1", "chart-effect-size", "chart-effect-size-2"}
    assert "'=1+1" in pd.read_csv(tmp_path / "a" / "table-coefficients.csv")["Term"].tolist()


def test_an_export_never_harms_the_data(tmp_path):
    (folder := tmp_path / "data").mkdir()
    shops().to_csv(data := folder / "table-levels.csv", index=False)
    before, page = data.read_bytes(), tmp_path / "r.html"
    flags = ["-y", "sales", "--models", "ols", "--sections", "data", "-o", page, "--export"]
    for source, into, cause in (
        (data, folder, "would replace 'table-levels.csv'"),
        (data, data, "a file has that name"),
        (folder, folder / "out", "within the data's folder"),
    ):
        result = run("report", source, *flags, into)
        assert result.exit_code == 2 and cause in " ".join(result.stderr.split())
    assert data.read_bytes() == before and list(folder.iterdir()) == [data] and not page.exists()


CHAINS = shops().assign(chain=lambda d: d.index // 10, sales=lambda d: d["sales"] + d.index // 10)
RESIDUALS = ["residuals", "qq", "scale"]
FITS = {
    "mle": (
        lambda: ir.mle("sales ~ area", CHAINS),
        ["intervals", "effect:area", *RESIDUALS, "leverage"],
    ),
    "absorbed": (
        lambda: ir.ols("sales ~ area | chain", CHAINS),
        ["intervals", "effect:area", *RESIDUALS, "leverage"],
    ),
    "mixed": (
        lambda: ir.mixed("sales ~ staff + (1 | chain)", CHAINS),
        ["intervals", "effect:staff", "groups:chain:Intercept", *RESIDUALS],
    ),
    "mean": (lambda: ir.ols("sales ~ 1", CHAINS), [*RESIDUALS, "leverage"]),
    "exact": (lambda: ir.ols("I(2 * area) ~ area", CHAINS), ["residuals"]),
    "ridge": (lambda: ir.ridge("sales ~ .", CHAINS), ["cv", "path", "bias_variance", "residuals"]),
    "group lasso": (lambda: ir.group_lasso("sales ~ .", CHAINS), ["cv", "path", "residuals"]),
    "subset": (lambda: ir.best_subset("sales ~ .", CHAINS), ["cv", "residuals"]),
    "sparse": (
        lambda: ir.lasso(X=sparse.random(120, 30, 0.2, random_state=0), y=CHAINS["sales"]),
        ["cv", "path", "residuals"],
    ),
}


@pytest.mark.parametrize("kind", FITS)
def test_every_fit_draws_its_own_charts(kind):
    make, names = FITS[kind]
    fit = make()
    assert fit.figures == names
    assert all(fit.plot(name)._repr_png_().startswith(b"\x89PNG") for name in names)
    drawn = fit.plot("residuals").axes[0].collections[0].get_offsets()
    assert_allclose(drawn[:, 1], fit.residuals, atol=1e-7)
    assert pickle.loads(pickle.dumps(fit)).figures == names
    with pytest.raises(ir.InferregError, match="residuals"):
        fit.plot("pie")


def test_a_fits_chart_has_its_own_intervals():
    theirs = smf.ols("sales ~ area", CHAINS).fit(cov_type="HC3", use_t=True)
    (bar,) = ir.ols("sales ~ area", CHAINS, cov="HC3").plot().axes[0].collections[0].get_segments()
    assert_allclose(bar[:, 0], theirs.conf_int().loc["area"])


def test_a_fits_path_is_the_lassos():
    x = CHAINS[["staff", "area"]]
    line = ir.lasso("sales ~ staff + area", CHAINS).plot("path").axes[0].lines[0]
    lam, drawn = line.get_xydata()[20]
    theirs = Lasso(lam, tol=1e-12).fit((x - x.mean()) / x.std(ddof=0), CHAINS["sales"])
    assert drawn == pytest.approx(np.max(theirs.coef_), rel=1e-7)
