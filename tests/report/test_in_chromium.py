import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from report_support import shops

import inferreg as ir

GALLERY = sorted((Path(__file__).parents[2] / "reports").glob("*.html"))
SCRIPT = "<script>document.title='run'</script>"
IMAGE = '"><img src=x onerror=document.title=1>'
NAMES = [SCRIPT, "$\\frac{a$ {{ 7*7 }}", "売場面積（平方メートル）", "very_long_" * 12]


@pytest.fixture(scope="module")
def browser():
    path = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if not path:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    data = shops().assign(extra=np.random.default_rng(1).normal(size=120))
    data["town"] = data["town"].replace({"west": IMAGE, "north": "</svg>&amp;", "east": "!"})
    data = data.rename(columns=dict(zip(["staff", "area", "town", "extra"], NAMES, strict=True)))
    path = tmp_path_factory.mktemp("page") / "hostile.html"
    ir.analyze("sales ~ .", data, repeats=3, title=f"</title>{IMAGE}").to_html(path)
    return path


@pytest.mark.parametrize("width", [390, 1280])
@pytest.mark.parametrize("path", [None, *GALLERY], ids=lambda path: path.stem if path else "fresh")
def test_a_report_opens_cleanly(browser, hostile, path, width):
    address = (path or hostile).as_uri()
    page, trouble = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on(
        "request",
        lambda request: request.url.startswith((address, "data:")) or trouble.append(request.url),
    )
    page.goto(address)
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
    page.click("nav a[href='#comparison']")
    assert abs(page.locator("#comparison").bounding_box()["y"]) < 50
    assert not trouble
    page.close()


def test_hostile_names_are_shown_as_text(browser, hostile):
    page = browser.new_page()
    page.goto(hostile.as_uri())
    assert page.title() == f"</title>{IMAGE}"
    assert page.locator("script, img").count() == 0
    shown = page.inner_text("#estimates table")
    assert all(name in shown for name in [*NAMES, IMAGE, "</svg>&amp;"])
    assert NAMES[1] in page.locator("svg text").all_text_contents()


def test_no_label_runs_off_its_chart(browser, hostile):
    page = browser.new_page()
    page.goto(hostile.as_uri())
    cut = page.evaluate(
        """[...document.querySelectorAll('svg text')].filter(text => {
            const a = text.getBoundingClientRect(), b = text.closest('svg').getBoundingClientRect();
            return a.left < b.left - 2 || a.right > b.right + 2;
        }).map(text => text.textContent)"""
    )
    assert cut == []
