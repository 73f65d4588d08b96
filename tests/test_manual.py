"""The examples in the README and docs/ run, and their links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import inferreg as ir
from inferreg.cli.commands import app

ROOT = Path(__file__).parents[1]
PAGES = [
    *sorted(ROOT.glob("*.md")),
    *sorted((ROOT / "docs").rglob("*.md")),
    ROOT / "reports" / "README.md",
]
GUIDES = sorted((ROOT / "docs" / "guides").glob("*.md"))
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.S | re.M)
# Pages whose commands use only the checkout's data, and whose text blocks quote their output.
SELF_CONTAINED = (ROOT / "docs" / "tutorial.md", ROOT / "docs" / "command-line.md", *GUIDES)


def text_of(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", text_of(page)), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in text_of(page) or page in SELF_CONTAINED],
    ids=lambda page: page.stem,
)  # fmt: skip
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    for name in ("diabetes.csv", "penguins.csv"):
        shutil.copy(ROOT / "inferreg" / "datasets" / name, tmp_path)
    shutil.copytree(ROOT / "docs" / "guides" / "data", tmp_path / "docs" / "guides" / "data")
    monkeypatch.chdir(tmp_path)
    names, printed = {}, ""
    for language, code in BLOCK.findall(text_of(page)):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            printed = capsys.readouterr().out
        elif language == "sh" and page in SELF_CONTAINED:
            for line in code.replace("\\\n", " ").splitlines():
                result = CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False)
                assert result.exit_code == 0, (line, result.stderr)
                printed = result.stdout
        elif language == "text" and page in SELF_CONTAINED:
            # pandas pads the line that names a table's index.
            assert set(code.splitlines()) <= {line.rstrip() for line in printed.splitlines()}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", BLOCK.sub("", text_of(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)\)", text_of(ROOT / "README.md")))
    assert listed == {page.name for page in (ROOT / "docs").glob("*.md")}


def test_the_api_page_has_every_public_name():
    words = set(re.findall(r"`(\w+)", text_of(ROOT / "docs" / "api.md")))
    listed = text_of(ROOT / "tests" / "released" / "interface.txt")
    members = re.findall(r"^(?:method|attribute) (?:Analysis|\w+Fit)\.(\w+)", listed, re.M)
    assert len(members) > 100
    assert {*ir.__all__, *members} <= words
