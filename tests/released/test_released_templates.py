"""A user's copy of any of a release's templates still renders, beside today's others."""

import shutil
from pathlib import Path

import pytest

import inferreg as ir

HERE = Path(__file__).parent


@pytest.mark.parametrize("names", [["base.html"], ["macros.html"], ["base.html", "macros.html"]])
def test_a_copy_of_a_released_template_renders(tmp_path, names):
    for name in names:
        shutil.copy(HERE / "templates-1" / name, tmp_path)
    analysis = ir.load(HERE / "version-1" / "penguins.json")
    page = analysis.to_html(templates=tmp_path, sections="data,estimates")
    assert "Gentoo vs Adelie" in page and "333 of 344 rows" in page and "<svg" in page
